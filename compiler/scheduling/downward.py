"""The downward sweep, which is the derivative of the upward one and so needs no division."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from mncbn.compiler.transforms.autodiff import dependents, pull_back
from mncbn.compiler.transforms.builder import PlanBuilder
from mncbn.ir.plan.factors import Mask, Scope
from mncbn.ir.plan.steps import Plan

#: An array of at most so many entries may stay alive a while longer, if that spares a step.
_SMALL = 64


def with_beliefs(upward: Plan, scopes: Sequence[Scope], leaves: Sequence[int] = ()) -> Plan:
    """Extend an upward sweep: after P(evidence), it outputs P(scope, evidence) for each scope.

    Any value times its downward message is the joint over that value's variables, so each belief
    is read off the cheapest value that has its scope, as soon as that message is made.
    The last outputs are the messages to the steps `leaves`.
    """
    if not (scopes or leaves):
        return upward
    builder, readings = PlanBuilder(upward.sizes, upward.steps), _where_to_read(upward, scopes)
    beliefs: dict[Scope, int] = {}

    def read_off(value: int, message: int) -> None:
        for scope in readings.get(value, ()):
            beliefs[scope] = builder.contract(value, message, scope)

    (total,) = upward.outputs
    seed = (total, builder.ones())
    messages = pull_back(builder, [seed], dependents(builder, [*readings, *leaves]), read_off)
    outputs = [total, *(beliefs[scope] for scope in scopes), *map(messages.__getitem__, leaves)]
    return builder.whole(outputs)


def _where_to_read(upward: Plan, scopes: Sequence[Scope]) -> dict[int, list[Scope]]:
    """Return the scopes to read off each value. Of equally cheap values, the last is taken."""
    steps, entries = upward.steps, upward.entries
    masks = {number for number in upward.inputs if isinstance(steps[number].source, Mask)}
    prices = list(map(operator.add, entries, _detours(upward, masks)))
    holders: dict[int, list[int]] = defaultdict(list)
    for value in sorted(range(len(prices) - 1, -1, -1), key=prices.__getitem__):
        for label in steps[value].scope:
            holders[label].append(value)
    users = {operand: number for number, step in enumerate(steps) for operand in step.operands}
    readings: dict[int, list[Scope]] = {}
    for scope in dict.fromkeys(scopes):
        options: Iterable[int] = holders[scope[0]]
        if len(scope) > 1:
            options = (value for value in options if set(scope) <= set(steps[value].scope))
        value = next(iter(options))
        # The message to a mask is a step that nothing else needs, and as costly as this reading.
        user = users.get(value, value)
        if value in masks and entries[user] <= _SMALL and set(scope) <= set(steps[user].scope):
            value = user
        readings.setdefault(value, []).append(scope)
    return readings


def _detours(upward: Plan, masks: Collection[int]) -> list[int]:
    """For each value, count the entries on the way down to it from those that `masks` reach.

    Upward, those are computed once. Their downward messages would be computed for each case.
    """
    varying = dependents(PlanBuilder(upward.sizes, upward.steps), masks)
    detours = [0] * len(upward.steps)
    for number in reversed(range(len(upward.steps))):
        if number not in varying:
            for operand in upward.steps[number].operands:
                detours[operand] = detours[number] + upward.entries[number]
    return detours
