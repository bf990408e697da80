"""Fuses the step that makes a large array with those that read it, so that it stays in the cache.

Fused steps share a loop over some labels of the array, and each turn makes and uses one slice of
it. A downward message does not depend on its own upward twin. So the steps can often be put in an
order in which both sweeps read an upward array at once, and it is never held whole.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from mncbn.compiler.codegen.tape.terms import Listed
from mncbn.ir.plan.factors import Scope
from mncbn.ir.plan.packed import PackedPlan
from mncbn.ir.plan.steps import CASE, Op, Plan

#: Prices count multiply-adds. Touching an entry costs one in the cache, and at most this in memory.
_IN_MEMORY = 12
#: The price of starting a step, and that of an entry which all cases share.
_START, _SHARED = 300, 0.25
#: Only so many of the largest arrays are tried.
_MOST_TRIED = 64


class Nest(NamedTuple):
    """Steps that all run for each joint state of `labels`. Arrays `inside` hold one slice."""

    steps: tuple[int, ...]
    labels: Scope
    inside: frozenset[int]


class Schedule(NamedTuple):
    """A plan, with the steps that are lists of terms and those that are fused."""

    packed: PackedPlan
    listed: Mapping[int, Listed]
    #: The steps of each are consecutive. One that lies within another comes after it.
    nests: tuple[Nest, ...] = ()


def fused(packed: PackedPlan, listed: Mapping[int, Listed], cached: int) -> Schedule:
    """Fuse steps where that pays, for a cache of so many entries."""
    plan, nests = packed.plan, list[Nest]()
    if max(plan.entries) <= cached:
        return Schedule(packed, listed)

    def ordered(plan: Plan, whole: Nest) -> Iterator[int]:
        """A turn of a nest is a smaller plan, whose steps may be fused in turn."""
        for nest in _Fuser(plan, whole, listed, cached).parts():
            if nest.labels:
                nests.append(nest)
                turn = replace(plan, sizes={**plan.sizes, **dict.fromkeys(nest.labels, 1)})
                yield from ordered(turn, nest)
            else:
                yield from nest.steps

    numbers = range(len(plan.steps))
    whole = Nest(tuple(numbers), (), frozenset(numbers).difference(plan.outputs))
    moved = {old: new for new, old in enumerate(ordered(plan, whole))}

    def renumbered(numbers: Collection[int]) -> tuple[int, ...]:
        return tuple([moved[number] for number in numbers])

    steps = [plan.steps[n]._replace(operands=renumbered(plan.steps[n].operands)) for n in moved]
    return Schedule(
        replace(packed, plan=Plan(plan.sizes, tuple(steps), renumbered(plan.outputs))),
        {moved[n]: old._replace(operands=renumbered(old.operands)) for n, old in listed.items()},
        tuple(
            Nest(tuple(sorted(renumbered(members))), labels, frozenset(renumbered(inside)))
            for members, labels, inside in nests
        ),
    )


class _Fuser:
    """Finds the nests within `whole`, from the largest array down."""

    def __init__(self, plan: Plan, whole: Nest, listed: Collection[int], cached: int) -> None:
        self._plan, self._whole, self._listed, self._cached = plan, whole, listed, cached
        self._readers: dict[int, set[int]] = {number: set() for number in whole.steps}
        self._operands = {n: self._readers.keys() & plan.steps[n].operands for n in whole.steps}
        for number, operands in self._operands.items():
            for operand in operands:
                self._readers[operand].add(number)
        self._nests = {number: Nest((number,), (), frozenset()) for number in whole.steps}
        large = (number for number in whole.steps if plan.entries[number] > cached)
        for number in heapq.nlargest(_MOST_TRIED, large, key=plan.entries.__getitem__):
            self._try_array(number)

    def parts(self) -> Iterator[Nest]:
        """Yield nests and lone steps in the plan's order, but for those that must wait."""
        waiting = {
            nest: {o for number in nest.steps for o in self._operands[number]} - {*nest.steps}
            for nest in dict.fromkeys(self._nests.values())
        }
        ready = [nest for nest, needs in waiting.items() if not needs]
        while ready:
            yield (nest := heapq.heappop(ready))
            for number in nest.steps:
                for later in {self._nests[reader] for reader in self._readers[number]} - {nest}:
                    waiting[later].remove(number)
                    if not waiting[later]:
                        heapq.heappush(ready, later)

    def _try_array(self, number: int) -> None:
        """Join the nests that make and read an array, if that is cheaper and leaves an order."""
        parts = {self._nests[n] for n in (number, *self._readers[number])}
        members = {member for part in parts for member in part.steps}
        if len(parts) == 1 or not all(map(self._is_dense, members)):
            return
        passed = {n for n in members if not self._readers[n].isdisjoint(members)}
        inside = frozenset(n for n in passed & self._whole.inside if self._readers[n] <= members)
        common = set.intersection(*(set(self._plan.steps[n].scope) for n in passed))
        ever_finer = [nest := Nest(tuple(sorted(members)), (), inside)]
        while left := sorted(v for v in common - {*nest.labels} if self._plan.sizes[v] > 1):
            finer = (nest._replace(labels=(*nest.labels, label)) for label in left)
            ever_finer.append(nest := min(finer, key=self._price))
        nest = min(ever_finer, key=self._price)
        pays = nest.labels and self._price(nest) < sum(map(self._price, parts))
        if pays and not self._needs_itself(members):
            self._nests.update(dict.fromkeys(members, nest))

    def _is_dense(self, number: int) -> bool:
        op, _, scope, _ = self._plan.steps[number]
        return op in (Op.CONTRACT, Op.MAXIMIZE) and CASE in scope and number not in self._listed

    def _price(self, nest: Nest) -> float:
        """Price the moving of entries. An array that lacks a label is touched in every turn."""
        plan, labels = self._plan, set(nest.labels)
        price = float(_START * plan.size(labels) * len(nest.steps))
        for member in nest.steps:
            for array in (member, *plan.steps[member].operands):
                scope = set(plan.steps[array].scope)
                just_made = array in nest.inside or (array != member and array in nest.steps)
                held = plan.size(scope - labels if just_made else scope)
                each = min(max(math.sqrt(4 * held / self._cached), 1), _IN_MEMORY)
                price += plan.size(scope | labels) * (each if CASE in scope else _SHARED)
        return price

    def _needs_itself(self, members: set[int]) -> bool:
        """Say whether a step outside `members` both needs one of them and is needed by one."""
        seen = {operand for member in members for operand in self._operands[member]} - members
        stack = list(seen)
        while stack:
            for number in self._nests[stack.pop()].steps:
                stack += (fresh := self._operands[number] - seen)
                seen |= fresh
        return not seen.isdisjoint(members)
