"""Decisions in the cases that `fit` learns from. Each is an observed parent, with no model.

A decision matters in a case if some finding descends from it. It must then be given, since nothing
says how likely its options were. Where it does not matter, every option gives the same likelihood.

A decision is confounded if it matters in a case that lacks something which it knew. The choice is
then evidence of what is missing, so its policy is learned with the rest, and then dropped.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mncbn.ir.errors import EvidenceError, ModelError
from mncbn.ir.models.table import Table
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.networks.decisions import InfluenceDiagram
from mncbn.ir.networks.dynamic import DynamicNetwork, lag_of, split_index
from mncbn.ir.values import Bools, Floats, Ints
from mncbn.learning.weighted import with_findings
from mncbn.queries.temporal.sequences import Sequences
from mncbn.runtime.evidence import UNOBSERVED, Evidence

#: The most entries in a policy that is learned.
_LARGEST_POLICY = 2**20


def with_every_decision(
    net: BaseNetwork, cases: Sequences, weights: Floats, place: Callable[[int], str]
) -> tuple[Evidence, set[str]]:
    """Fill in the blank decisions that do not matter, refuse the others, and name the confounded.

    An independent case is a sequence of one step. `place` names a row for a message.
    """
    evidence = replace(cases.evidence, indices=cases.evidence.indices.copy(order="K"))
    columns = evidence.columns()
    matters = _ancestors_of_findings(net, cases, weights > 0)
    taken = [name for name in net.decisions if name not in net.final]
    for name in taken:
        column = columns[name]
        if name in net.static:  # Any row may give it.
            given = np.full(len(cases.lengths), UNOBSERVED)
            np.maximum.at(given, cases.codes, column)
            column[:] = np.where(column == UNOBSERVED, given[cases.codes], column)
        blank = column == UNOBSERVED
        if len(rows := np.flatnonzero(blank & matters[name])):
            raise EvidenceError(
                f"The decision {name!r} is not given in {len(rows):,} case(s) whose findings "
                f"depend on it, the first at {place(rows[0])}. A decision has no probabilities: "
                "give the one option that was taken, or drop those cases.",
                name,
            )
        column[blank] = max(column.max(), 0)  # One that was taken, so no other row is reached.
    confounded = {
        name
        for name in taken
        for known, rows in _parents(net, cases, name, np.flatnonzero(matters[name]))
        if known in net.models and _is_unseen(net, cases, known, rows)
    }
    soft = {name: rows for name, rows in evidence.weights.items() if name not in taken}
    return replace(evidence, weights=soft), confounded


def with_policies(net: BaseNetwork, decisions: Iterable[str]) -> BaseNetwork:
    """Turn `decisions` into chance variables, each with an even table of what it knows."""

    def even(name: str, known: Sequence[str]) -> Table:
        over_time = isinstance(net, DynamicNetwork)
        names = [split_index(each)[0] if over_time else each for each in known]
        shape = [len(net.variables[each]) for each in (*names, name)]
        if math.prod(shape) > _LARGEST_POLICY:
            raise ModelError(
                f"The decision {name!r} knew something that the cases do not give, so its policy "
                f"must be learned, but that has more than {_LARGEST_POLICY:,} entries. With "
                "with_model, give it a model of what the choices rested on. If they rested on "
                "nothing that is missing, name it in frozen (--frozen).",
                name,
            )
        return Table(np.full(shape, 1 / shape[-1]), known)

    changed = net
    for name in decisions:
        if isinstance(net, InfluenceDiagram):
            changed = changed.with_model(name, even(name, net._known[name]))
            continue
        assert isinstance(net, DynamicNetwork)
        initial = [even(name, _parents_at(net, name, step)) for step in range(net._lag(name))]
        changed = changed.with_model(name, even(name, net.parents(name)), initial=initial or None)
    return changed


def _is_unseen(net: BaseNetwork, cases: Sequences, name: str, rows: Ints) -> bool:
    """Say whether a variable has no state in some of `rows`."""
    seen = cases.evidence.of([name]).indices[:, 0] != UNOBSERVED
    if name in net.static:
        seen = (np.bincount(cases.codes, seen) > 0)[cases.codes]
    return not seen[rows].all()


def _ancestors_of_findings(net: BaseNetwork, cases: Sequences, among: Bools) -> dict[str, Bools]:
    """Mark the rows in which each variable has a finding on a chance variable at or below it."""
    marks = {name: np.zeros(len(among), bool) for name in net.variables}
    for found in net.models:
        rows = np.flatnonzero(with_findings(cases.evidence, [found]) & among)
        waiting = [(found, cases.last[rows] if found in net.final else rows)]
        while waiting:
            name, rows = waiting.pop()
            rows = rows[~marks[name][rows]]
            marks[name][rows] = True
            if len(rows) and name in net.models:
                waiting += _parents(net, cases, name, rows)
    return marks


def _parents(
    net: BaseNetwork, cases: Sequences, name: str, rows: Ints
) -> Iterator[tuple[str, Ints]]:
    """Yield the parents that a variable has in some rows, each with the rows that it stands in."""
    if isinstance(net, InfluenceDiagram):  # A decision's include all that it recalls.
        yield from ((parent, rows) for parent in net._known.get(name) or net.parents(name))
        return
    assert isinstance(net, DynamicNetwork)
    steps = np.minimum(cases.steps[rows], net._lag(name))  # All later steps are alike.
    for step in np.unique(steps).tolist():
        for parent in _parents_at(net, name, step):
            own = rows[steps == step]
            for _ in range(lag_of(parent)):
                own = cases.previous[own]
            yield split_index(parent)[0], own


def _parents_at(net: DynamicNetwork, name: str, step: int) -> list[str]:
    """Return a node's parents at a step, less any that would come before the first step."""
    return [parent for parent in net.parents(net._key(name, step)) if lag_of(parent) <= step]
