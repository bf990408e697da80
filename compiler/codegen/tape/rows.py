"""Orders the axes of one case's arrays, so that the kernels can vectorise along variables.

A contraction needs a *row*: last axes that its result and one operand share, and that the other
operand shares too or wholly lacks. An array that has only part of the row is copied to have all of
it, which is cheap for a small table. The other axes of a result are ordered by how soon they are
summed out, so that a row lasts for many steps.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mncbn.compiler.transforms.builder import PlanBuilder
from mncbn.ir.plan.factors import Scope
from mncbn.ir.plan.packed import PackedPlan
from mncbn.ir.plan.steps import Op, Plan, Step

#: A step of fewer multiply-adds is over before it would repay the search for a row.
_WORTH_A_ROW = 2048
#: Under this many, its arrays are so small that any order of their axes will do.
_WORTH_AN_ORDER = 64
#: Cycles for a multiply-add, for writing a result, and for copying an entry without vectors.
_PRODUCT, _RESULT, _COPY = 1.2, 2.0, 2.5
#: The share of that which counts for a copy that is made once, for all cases.
_HOISTED = 0.1
_VECTOR_BYTES, _NARROWEST_BYTES, _AMPLE_BYTES, _LONGEST_BYTES = 64, 16, 256, 512
#: A sum of this many products to a small result is taken in parts, which threads can share.
_WORTH_SHARING, _PARTS = 2**18, 16
_CONTRACTIONS, _IN_ANY_ORDER = (Op.CONTRACT, Op.MAXIMIZE), (Op.INPUT, Op.CHOOSE)


def with_rows(packed: PackedPlan, itemsize: int) -> PackedPlan:
    """Return a plan of the same operands and results, for blocks of one case."""
    plan = packed.plan
    if max(plan.work) < _WORTH_A_ROW:
        return packed
    writer = _RowWriter(plan, plan.per_case(in_order=packed.in_order), itemsize)
    outputs = [writer.project(writer.moved[n], plan.steps[n].scope) for n in plan.outputs]
    return replace(packed, plan=Plan(plan.sizes, tuple(writer.steps), tuple(outputs)))


def _lifetimes(plan: Plan) -> list[dict[int, int]]:
    """For each label of each array, count the steps that it lasts along the array's first use."""
    lives: list[dict[int, int]] = [{} for _ in plan.steps]
    for number in reversed(range(len(plan.steps))):
        if plan.work[number] < _WORTH_AN_ORDER:
            continue
        _, operands, scope, _ = plan.steps[number]
        later = {label: lives[number].get(label, 0) + 1 for label in scope}
        for operand in operands:
            if not lives[operand] or plan.entries[number] * 4 >= plan.entries[operand]:
                lives[operand] = later
    return lives


class _RowWriter(PlanBuilder):
    def __init__(self, plan: Plan, per_case: Sequence[bool], itemsize: int) -> None:
        super().__init__(plan.sizes)
        self._size, self._per_case, self._itemsize = plan.size, per_case, itemsize
        #: The latest order of each set of labels. A downward message meets its upward twin.
        self._twins: dict[frozenset[int], Scope] = {}
        self.moved: list[int] = []
        for step, work, life in zip(plan.steps, plan.work, _lifetimes(plan), strict=True):
            values = tuple([self.moved[operand] for operand in step.operands])
            contracts = step.op in _CONTRACTIONS
            if contracts and work >= _WORTH_AN_ORDER:
                self.moved.append(self._contraction(step, work, life))
            elif contracts or step.op in _IN_ANY_ORDER:
                self.moved.append(self.append(Step(step.op, values, step.scope, step.source)))
            elif step.op in (Op.PIECE, Op.JOIN, Op.GATHER, Op.SCATTER, Op.TOP):
                given = (plan.steps[operand].scope for operand in step.operands)
                values = tuple(map(self.project, values, given))
                self.moved.append(self.append(step._replace(operands=values)))
            else:
                scope = self.scope(values[0])
                values = tuple(self.project(value, scope) for value in values)
                self.moved.append(self.append(Step(step.op, values, scope, step.source)))

    def _contraction(self, step: Step, work: int, life: dict[int, int]) -> int:
        labels = frozenset(step.scope)
        natural = tuple(sorted(step.scope, key=lambda label: life.get(label, 0)))
        twin, row = self._twins.get(labels), Scope()
        scopes = [self.scope(self.moved[operand]) for operand in step.operands]
        if work >= _WORTH_A_ROW and not (row := self._free_row(labels, scopes, twin)):
            fresh = [tuple(label for label in natural if label in scope) for scope in scopes]
            rows = dict.fromkeys(r for s in (*scopes, twin or (), *fresh) for r in self._rows(s))
            row = min(((), *rows), key=lambda row: self._cycles(step, work, twin, row))
        values = tuple([self._having(operand, row) for operand in step.operands])
        order = twin or natural
        if not labels.issuperset(row):
            kept = (*self._parts(values, order, row, work), *order)
            values = (self.append(Step(step.op, values, _ending_in(kept, row))),)
            row = ()
        scope = self._twins[labels] = _ending_in(order, row)
        return self.append(Step(step.op, values, scope))

    def _free_row(self, kept: frozenset[int], scopes: Sequence[Scope], twin: Scope | None) -> Scope:
        """Return a long row that needs no copy, and so spares the search, or else none."""
        for row in reversed(list(self._rows(max(scopes, key=self._size)))):
            if self._size(row) * self._itemsize < _AMPLE_BYTES:
                break
            if kept.issuperset(row) and all(self._suits(s, row) for s in (*scopes, twin or ())):
                return row
        return ()

    def _rows(self, scope: Scope) -> Iterator[Scope]:
        """Yield the ends of a scope that could be a row."""
        row, length = Scope(), self._itemsize
        for label in reversed(scope):
            if self.sizes[label] > 1 and length < _LONGEST_BYTES:
                row, length = (label, *row), length * self.sizes[label]
                if length >= _NARROWEST_BYTES:
                    yield row

    def _cycles(self, step: Step, work: int, twin: Scope | None, row: Scope) -> float:
        result = self._size({*step.scope, *row})
        cycles = _PRODUCT * work + _RESULT * result
        if not row:
            return cycles
        length = self._size(row)
        width = min(_VECTOR_BYTES // self._itemsize, 1 << length.bit_length() - 1)
        cycles *= (math.ceil(length / width) + 1) / length
        if result > self._size(step.scope) or (twin and not self._suits(twin, row)):
            cycles += _COPY * result
        for operand in step.operands:
            if not self._suits(scope := self.scope(self.moved[operand]), row):
                share = 1 if self._per_case[operand] else _HOISTED
                cycles += _COPY * share * self._size({*scope, *row})
        return cycles

    def _suits(self, scope: Scope, row: Scope) -> bool:
        if not row or set(row).isdisjoint(scope):
            return True
        return tuple([label for label in scope if self.sizes[label] > 1])[-len(row) :] == row

    def _having(self, operand: int, row: Scope) -> int:
        """Return an operand that suits a row. A mere transposition serves its later uses too."""
        value = self.moved[operand]
        if self._suits(scope := self.scope(value), row):
            return value
        copy = self.project(value, _ending_in(scope, row))
        if set(row) <= set(scope):
            self.moved[operand], self._twins[frozenset(scope)] = copy, self.scope(copy)
        return copy

    def _parts(self, values: Sequence[int], kept: Scope, row: Scope, work: int) -> list[int]:
        """Choose leading axes to keep a while longer."""
        parts: list[int] = []
        for label in self.scope(max(values, key=self.size)) if work >= _WORTH_SHARING else ():
            if self._size({*parts, *kept} - {*row}) < _PARTS and label not in (*kept, *row):
                parts += [label] * (self.sizes[label] > 1)
        return parts


def _ending_in(scope: Scope, row: Scope) -> Scope:
    return (*[label for label in scope if label not in row], *row)
