"""Probability blocks of BIF, XMLBIF and DSC: labelled rows, a default or a noisy-MAX."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from mncbn.compiler.formats.common.builder import NetworkBuilder
from mncbn.compiler.formats.common.tables import Block, Row, Scope
from mncbn.ir.errors import ParseError, listing
from mncbn.ir.models.base import LocalModel
from mncbn.ir.models.causal import NoisyMax
from mncbn.ir.values import Floats

_LEAK_ASSUMPTION = (
    "The 'function max' rows of {names} are read as a noisy-MAX in which each cause's row "
    "excludes the leak. The format does not say whether it does."
)


def check_state_count(name: str, count: int, states: Sequence[str], line: int) -> None:
    """Refuse a declaration that contradicts itself."""
    if len(states) != count:
        raise ParseError(
            f"{name!r} is declared with {count} states, but lists {len(states)}: "
            f"{listing(states)}. Make them agree.",
            line=line,
        )


def local_model(
    builder: NetworkBuilder,
    scope: Scope,
    rows: Sequence[Row],
    default: Block | None,
    *,
    is_max: bool = False,
) -> LocalModel | Floats:
    """Return the model that a block's rows describe. `is_max` if it says `function max`."""
    if scope.parents and is_max:
        if default:
            raise scope.error("'function max' takes no default row; remove it.", default.line)
        builder.assume(_LEAK_ASSUMPTION, scope)
        return _noisy_max(scope, rows)
    if default:
        if scope.parents:
            return scope.default_table(rows, default)
        return scope.table([*rows, Row((), default)])
    return scope.table(rows) if rows else builder.missing_table(scope)


def _noisy_max(scope: Scope, rows: Iterable[Row]) -> NoisyMax:
    """Read a leak, with every parent in its first state, and rows with one parent active."""
    blocks = scope.by_label(rows)
    off = tuple(scope.variables[parent][0] for parent in scope.parents)

    def take(states: tuple[str, ...]) -> Block:
        if states not in blocks:
            raise scope.error(f"'function max' needs the row for {scope.describe(states)}; add it.")
        return blocks.pop(states)

    leak = scope.distributions([take(off)])[0]
    causals = {
        parent: scope.distributions(
            [take((*off[:axis], state, *off[axis + 1 :])) for state in scope.variables[parent][1:]]
        )
        for axis, parent in enumerate(scope.parents)
    }
    for states, block in blocks.items():
        raise scope.error(
            f"'function max' lists rows with at most one parent active, unlike "
            f"{scope.describe(states)}. Remove the row, or the property.",
            block.line,
        )
    # The format fixes these, even where a first state is called "Yes".
    inactive, order = dict(zip(scope.parents, off, strict=True)), scope.variables[scope.child]
    return NoisyMax(causals, leak, inactive=inactive, order=order)
