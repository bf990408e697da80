"""Many cases of one diagram: which of them are sound, and which can be solved together."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mncbn.evidence.cases import Cases
from mncbn.ir.errors import EvidenceError, warn
from mncbn.ir.networks.decisions import InfluenceDiagram
from mncbn.ir.traversal import descendants
from mncbn.ir.values import Bools, Floats, Ints
from mncbn.queries.decisions.relevance import graph_of
from mncbn.queries.decisions.solver import Solver
from mncbn.queries.decisions.values import Evaluator, Expectations, Policy, distinct_rows
from mncbn.queries.variants import in_each_state
from mncbn.runtime.evidence import UNOBSERVED, Evidence

#: Cases that leave different observations blank share a policy of at most so many situations.
_MOST_SITUATIONS = 2**8
UNPROVEN = (
    "The decisions cannot be solved one at a time, and have too many policies to try. The values "
    "are those of the best that a search found."
)


def misplaced(diagram: InfluenceDiagram, cases: Evidence) -> Iterator[tuple[Bools, EvidenceError]]:
    """Yield each kind of finding that cannot have been made, and mark the cases that have it."""
    fixed = dict(zip(cases.variables, (cases.indices != UNOBSERVED).T, strict=True))
    loose = {name: (weights != 1).any(axis=1) for name, weights in cases.weights.items()}
    for name in filter(loose.__contains__, diagram.decisions):
        if loose[name].any():
            message = f"A finding on the decision {name!r} fixes it, so it must be one option."
            yield loose[name], EvidenceError(message, name)
    graph = graph_of(diagram, {})
    for decision in diagram._known:
        for name in sorted(descendants(graph, decision) & fixed.keys()):
            early = (fixed[name] | loose.get(name, False)) & ~fixed.get(decision, np.False_)
            if early.any():
                message = (
                    f"{name!r} has a finding, but it depends on the decision {decision!r}, which "
                    "is still open. Give that decision's choice too, or drop the finding."
                )
                yield early, EvidenceError(message, name)


def checked(diagram: InfluenceDiagram, batch: Cases, errors: str) -> Cases:
    """Refuse a case with a misplaced finding, or flag it as invalid."""
    invalid = batch.invalid
    for rows, error in misplaced(diagram, batch.evidence.of(batch.mentioned)):
        if errors == "raise":
            row = int(rows.argmax())
            (label,) = [row] if batch.index is None else batch.index[row : row + 1].tolist()
            raise EvidenceError(f"In row {label!r}: {error}", error.variable, row=label)
        invalid = invalid | rows
    return replace(batch, invalid=invalid)


def groups(
    diagram: InfluenceDiagram, batch: Cases, scored: str | None = None
) -> Iterator[tuple[Ints, Evidence]]:
    """Yield the rows and the findings of the valid cases that fix the same decisions.

    If a policy would otherwise grow large, they also leave the same observations blank. The
    decision `scored` needs no policy.
    """
    valid = np.flatnonzero(~batch.invalid)
    if not len(valid):
        return
    cases = batch.evidence.of(batch.mentioned)
    cases = cases[valid] if batch.invalid.any() else cases
    found = cases.indices != UNOBSERVED
    varies = dict(zip(cases.variables, (found != found[:1]).any(axis=0), strict=True))
    seen = {name for other, known in diagram._known.items() if other != scored for name in known}
    partly_blank = set(filter(varies.get, seen))
    large = math.prod(len(diagram.variables[name]) for name in partly_blank) > _MOST_SITUATIONS
    telling = {*diagram.decisions, *(partly_blank if large else ())}
    for rows in _alike(found[:, [varies[name] and name in telling for name in varies]]):
        group = cases[rows]
        weights = {name: soft for name, soft in group.weights.items() if (soft != 1).any()}
        yield valid[rows], replace(group, weights=weights)


def strategies(evaluator: Evaluator, cases: Evidence) -> Iterator[tuple[Ints, dict[str, Policy]]]:
    """Yield each distinct best strategy of a group, and the rows of the cases that follow it."""
    solution, left = Solver(evaluator, cases).exactly()
    fixed = fixed_policies(evaluator.diagram, cases)
    if left:
        for rows, policies in _searched(evaluator, cases):
            yield rows, _of_case(fixed, rows[0]) | policies
        return
    policies = fixed | solution.policies
    choices = [np.empty((len(cases), 0), int), *(policy.choices for policy in policies.values())]
    for rows in _alike(np.hstack(choices)):
        yield rows, _of_case(policies, rows[0])


def fixed_policies(diagram: InfluenceDiagram, cases: Evidence) -> dict[str, Policy]:
    """Return the decisions that findings fix in all these cases, as policies that see nothing."""
    return {
        name: Policy((), column[:, np.newaxis])
        for name, column in zip(cases.variables, cases.indices.T, strict=True)
        if name in diagram.decisions and (column != UNOBSERVED).all()
    }


def scores(evaluator: Evaluator, decision: str, cases: Evidence) -> tuple[Floats, Ints]:
    """Return each option's expected utility in each case of a group, and each one's best option."""
    options = evaluator.diagram.variables[decision]
    forced, size = in_each_state(cases, {decision: options}), len(options)
    solution, left = Solver(evaluator, forced).exactly()
    if left:
        parts, which = list[Expectations](), np.empty(len(forced), int)
        for rows, policies in _searched(evaluator, forced):
            which[rows] = len(parts)
            parts.append(evaluator.values(forced[rows[:1]], policies))
        values = Expectations.joined(parts).each(lambda array: array[..., which])
    else:
        values = evaluator.values(forced, solution.policies)
    summed = values.of(evaluator.at_stake([decision, *solution.policies, *left]))
    best = summed.each(lambda array: array.reshape(-1, size)).best().argmax(axis=1)
    return evaluator.total(values).reshape(-1, size), best


def _searched(evaluator: Evaluator, cases: Evidence) -> Iterator[tuple[Ints, dict[str, Policy]]]:
    """Search for the policies of each distinct case."""
    optimal = True
    for rows in _alike(np.hstack([cases.indices, *cases.weights.values()])):
        solution = Solver(evaluator, cases[rows[:1]]).solve()
        optimal &= solution.optimal
        yield rows, solution.policies
    if not optimal:
        warn(UNPROVEN)


def _of_case(policies: dict[str, Policy], row: int) -> dict[str, Policy]:
    return {
        name: Policy(sees, choices[row : row + 1]) for name, (sees, choices) in policies.items()
    }


def _alike(rows: Bools | Ints | Floats) -> list[Ints]:
    """Return the numbers of the rows that are equal, for each distinct one."""
    if not rows.shape[1]:
        return [np.arange(len(rows))]
    which = distinct_rows(rows)[1]
    return np.split(which.argsort(kind="stable"), np.bincount(which).cumsum()[:-1])
