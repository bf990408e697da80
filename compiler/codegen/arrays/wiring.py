"""Writes contractions out entry by entry, as the levels of a circuit."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from mncbn.ir.plan.circuit import ONE_ROW, Level, Piece
from mncbn.ir.plan.steps import CASE, Fill, Op, Picks, Plan
from mncbn.ir.values import Ints

#: The node that is the row of ones.
_ONE = -1


class _Sums(NamedTuple):
    """The terms of a node's rows, as positions within its two operands."""

    factors: Ints
    counts: Ints


class _Node(NamedTuple):
    """Those that a step needs besides its own are numbered past the plan's steps."""

    number: int
    a: int
    b: int
    sums: _Sums


class Wiring:
    """Collects nodes, each a run of rows: the values of a plan, and partial sums on the way."""

    def __init__(self, plan: Plan, terms: int) -> None:
        self._plan, self._terms = plan, terms
        self._starts, self._length = {_ONE: ONE_ROW}, ONE_ROW + 1
        #: The second operand of each sum or gate. Every other term reads it in place of the first.
        self._addends: dict[int, int] = {}
        self._depths: dict[int, int] = {}
        #: By depth: the nodes under each operation, and the pieces, which take no new rows.
        self._levels: defaultdict[int, dict[Op | Fill | None, list[_Node]]] = defaultdict(dict)
        self._pieces: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)

    def given(self, value: int) -> None:
        """Take the next rows for a value that comes from outside."""
        self._starts[value] = self._length
        self._length += self._plan.entries[value]

    def add(self, number: int) -> None:
        """Add a step, whose operands are given or added already."""
        plan = self._plan
        op, operands, scope, source = plan.steps[number]
        depth = max(self._depths.get(operand, 0) for operand in operands) + 1
        a, b, rows = operands[0], (*operands, _ONE)[1], np.arange(plan.entries[number])
        if op is Op.CONTRACT and b == _ONE and scope == (*plan.steps[a].scope, CASE):
            op, source = Op.PIECE, Piece(0, len(rows))  # Every row has the cases already.
        if op is Op.CONTRACT:
            stages = self._stages(number)
            for remaining, sums in zip(reversed(range(len(stages))), stages, strict=True):
                self._place(depth, _Node(node := number + remaining * len(plan.steps), a, b, sums))
                a, b, depth = node, _ONE, depth + 1
        elif isinstance(source, Piece):
            self._pieces[depth - 1].append((number, a, source.start))
            self._depths[number] = depth - 1
        elif op in (Op.ADD, Op.GATE):
            sums = _Sums(_copies(rows.repeat(2)).factors, np.full(len(rows), 2))
            self._place(
                depth, _Node(number, a, _ONE, sums), source if type(source) is Fill else None
            )
            self._addends[number] = b
        elif op is Op.JOIN:
            for place, part in enumerate(operands):
                copies = _copies(np.arange(plan.entries[part]))
                self._place(depth, _Node(number + place * len(plan.steps), part, _ONE, copies))
        elif isinstance(source, Picks):
            self._place(depth, _Node(number, a, _ONE, _copies(source.index)))
        else:
            self._place(depth, _Node(number, a, _ONE, _copies(rows)), op)

    def finish(self) -> tuple[tuple[Level, ...], dict[int, int], int]:
        """Return the levels, the first row of each value, and the number of rows."""
        starts, levels = self._starts, []
        for depth in range(max(self._levels, default=0) + 1):
            levels += [self._level(nodes, op) for op, nodes in self._levels[depth].items()]
            for piece, whole, start in self._pieces[depth]:
                starts[piece] = starts[whole] + start
        return tuple(levels), starts, self._length

    def _place(self, depth: int, node: _Node, operation: Op | Fill | None = None) -> None:
        self._depths[node.number] = depth
        self._levels[depth].setdefault(operation, []).append(node)

    def _stages(self, number: int) -> list[_Sums]:
        plan, axes = self._plan, dict[int, int]()
        steps, sizes = plan.steps, plan.sizes
        _, first, second, *_ = [
            tuple([axes.setdefault(v, len(axes)) for v in labels if sizes[v] > 1])
            for labels in (*[steps[n].scope for n in (number, *steps[number].operands)], ())
        ]
        return _stages(plan.shape(axes), plan.entries[number], first, second, self._terms)

    def _level(self, nodes: list[_Node], operation: Op | Fill | None) -> Level:
        starts = self._starts
        for node, _, _, sums in nodes:
            starts[node] = self._length
            self._length += len(sums.counts)
        bases = np.array([(starts[a], starts[b]) for _, a, b, _ in nodes]).T
        factors = np.concatenate([sums.factors for *_, sums in nodes], axis=1)
        factors += bases.repeat([sums.factors.shape[1] for *_, sums in nodes], axis=1)
        end = 0
        for node, a, _, sums in nodes if self._addends else ():
            terms = slice(end + 1, end := end + sums.factors.shape[1], 2)
            factors[0, terms] += starts[self._addends.get(node, a)] - starts[a]
        counts = np.concatenate([sums.counts for *_, sums in nodes])
        return Level(factors, counts.cumsum() - counts, operation)


def _copies(rows: Ints) -> _Sums:
    return _Sums(rows * np.array([[1], [0]]), np.ones_like(rows))


@functools.lru_cache(maxsize=256)
def _states(shape: tuple[int, ...]) -> Ints:
    """List the joint states of some axes, a column each."""
    return np.indices(shape).reshape(len(shape), math.prod(shape))


@functools.lru_cache(maxsize=1024)
def _stages(
    shape: tuple[int, ...], rows: int, first: tuple[int, ...], second: tuple[int, ...], most: int
) -> list[_Sums]:
    """Wire a contraction whose kept axes, of `rows` states, lead `shape`."""
    strides = [[0] * len(shape), [0] * len(shape)]
    for own, axes in zip(strides, (first, second), strict=True):
        stride = 1
        for axis in reversed(axes):
            own[axis], stride = stride, stride * shape[axis]
    factors = np.array(strides, np.intp) @ _states(shape)
    stages: list[_Sums] = []
    while True:
        terms = factors.shape[1] // rows
        runs = [min(most, terms - start) for start in range(0, terms, most)]
        stages.append(_Sums(factors, np.array(runs * rows)))
        if len(runs) == 1:
            return stages
        factors = np.arange(rows * len(runs)) * np.array([[1], [0]])
