"""Causal models from the entries of the `.mncbn` language, which may come in any order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mncbn.compiler.formats.common.tables import Block, Scope
from mncbn.ir.errors import warn
from mncbn.ir.models.binary import NoisyAnd, NoisyOr
from mncbn.ir.models.causal import CausalModel, Nat, NoisyMax, NoisyMin
from mncbn.ir.models.chances import from_text

#: The model that each keyword names.
KEYWORDS: dict[str, type[CausalModel]] = {
    "noisy_or": NoisyOr,
    "noisy_and": NoisyAnd,
    "noisy_max": NoisyMax,
    "noisy_min": NoisyMin,
    "nat": Nat,
}


class CauseRow(NamedTuple):
    """The entry `cause = state: ...`. Its block is None for `idle`."""

    cause: str
    state: str
    block: Block | None
    line: int


def causal_model(
    kind: str, rows: Sequence[CauseRow], entries: Mapping[str, Any], scope: Scope
) -> CausalModel:
    """Return the model of the keyword `kind`. Its other `entries` are named as its fields are."""

    def read(blocks: Sequence[Block]) -> Any:
        if kind in ("noisy_or", "noisy_and"):
            return [_chance(kind, block, scope) for block in blocks]
        return scope.distributions(blocks)

    fields, child = dict(entries), scope.child
    active, substitutes = _placed(kind, rows, entries.get("inactive", {}), scope)
    fields["causals"] = {cause: read(blocks) for cause, blocks in active.items()}
    if "leak" in entries:
        (fields["leak"],) = read([entries["leak"]])
    if substitutes:
        fields["substitutes"] = {cause: read([block])[0] for cause, block in substitutes.items()}
    model = KEYWORDS[kind](**fields)
    # The rows say which states of a cause are active, but nothing says it of the effect.
    if child in model._doubtful_defaults(child, scope.variables):
        warn(
            f"The causal model of {child!r} takes {scope.variables[child][0]!r} as its weakest "
            "state. Say which is meant, with 'order: weakest, ...'."
        )
    return model._with_first_states(child, scope.variables)


def _placed(
    kind: str, rows: Sequence[CauseRow], inactive: Mapping[str, str], scope: Scope
) -> tuple[dict[str, list[Block]], dict[str, Block]]:
    """Return the rows of each cause's active states, as declared, and those of inactive states."""
    if kind == "noisy_min" and inactive:
        raise scope.error("noisy_min has no inactive states; give a row for every state.")
    off: dict[str, str] = {}
    for cause in scope.parents if kind != "noisy_min" else ():
        off[cause] = inactive.get(cause, scope.variables[cause][0])
        scope.check_state(cause, off[cause], scope.line)

    blocks: dict[str, dict[str, Block]] = {cause: {} for cause in scope.parents}
    lines: dict[tuple[str, str], int] = {}
    for cause, state, block, line in rows:
        scope.check_state(cause, state, line)
        if first := lines.get((cause, state)):
            problem = f"The row for {cause}={state} is already on line {first}; keep one."
            raise scope.error(problem, line)
        lines[cause, state] = line
        if block is None:
            if state != off.get(cause) or kind == "noisy_and":
                raise scope.error(f"{cause}={state} cannot be idle; give its probabilities.", line)
        elif state == off.get(cause) and kind != "noisy_and":
            raise scope.error(
                f"{cause}={state} is the inactive state, which takes no probabilities. "
                f"Remove the row, or name another state with 'inactive: {cause} = ...'.",
                line,
            )
        else:
            blocks[cause][state] = block

    active = {}
    for cause, own in blocks.items():
        states = [state for state in scope.variables[cause] if state != off.get(cause)]
        if missing := [state for state in states if state not in own]:
            raise scope.error(f"The row for {cause}={missing[0]} is missing; add it.")
        active[cause] = [own[state] for state in states]
    return active, {cause: blocks[cause][s] for cause, s in off.items() if s in blocks[cause]}


def _chance(kind: str, block: Block, scope: Scope) -> float:
    numbers = block.numbers()
    if len(numbers) != 1:
        graded = "noisy_max" if kind == "noisy_or" else "noisy_min"
        problem = f"A row of {kind} is one probability. For distributions, use {graded}."
        raise scope.error(problem, block.line)
    return from_text(block.text)
