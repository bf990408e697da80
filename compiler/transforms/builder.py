"""Writes the steps of a plan."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence

import numpy as np

from mncbn.ir.cancellation import checkpoint
from mncbn.ir.plan.factors import Constant, Scope
from mncbn.ir.plan.steps import Fill, Op, Plan, Source, Step

_ZERO, _ONE = Constant.of("zero", np.zeros(())), Constant.of("one", np.ones(()))
#: Looking up a member of an enum takes as long as a call, which tells in what runs for each step.
_INPUT, _CONTRACT = Op.INPUT, Op.CONTRACT


class PlanBuilder:
    """Appends steps, each of which is then known by its number."""

    def __init__(self, sizes: Mapping[int, int], steps: Iterable[Step] = ()) -> None:
        checkpoint()  # Nearly every stage of the compiler starts here.
        self.sizes = sizes
        self._own_sizes: dict[int, int] = {}
        self._next_label = 0
        self.steps = list(steps)

    def scope(self, value: int) -> Scope:
        """Return the labels of a value's axes."""
        return self.steps[value].scope

    def size(self, value: int) -> int:
        """Count a value's entries."""
        return math.prod(map(self.sizes.__getitem__, self.steps[value].scope))

    def label(self, size: int) -> int:
        """Return a new label."""
        if self.sizes is not self._own_sizes:
            self.sizes = self._own_sizes = dict(self.sizes)
            self._next_label = max(self.sizes, default=0) + 1
        self._own_sizes[self._next_label] = size
        self._next_label += 1
        return self._next_label - 1

    def append(self, step: Step) -> int:
        """Add a step as it is."""
        self.steps.append(step)
        return len(self.steps) - 1

    def input(self, scope: Scope, source: Source = None) -> int:
        """Add an argument."""
        return self.append(Step(_INPUT, (), scope, source))

    def apply(self, op: Op, *operands: int) -> int:
        """Add an entry-by-entry step, whose operands have the same labels."""
        return self.append(Step(op, operands, self.scope(operands[0])))

    def project(self, value: int, scope: Scope, op: Op = Op.CONTRACT) -> int:
        """Sum, repeat or transpose a value so that its axes are `scope`. `op` may maximise."""
        if self.steps[value].scope == scope:
            return value
        return self.append(Step(op, (value,), scope))

    def contract(self, a: int, b: int, scope: Scope, op: Op = Op.CONTRACT) -> int:
        """Multiply two values and project the product on `scope`."""
        left, right, kept = set(self.steps[a].scope), set(self.steps[b].scope), set(scope)
        if not left ^ right <= kept:
            a = self.project(a, _among(self.scope(a), right | kept), op)
            b = self.project(b, _among(self.scope(b), left | kept), op)
        if op is not _CONTRACT and left & right <= kept:
            op = _CONTRACT
        if kept <= left | right:
            return self.append(Step(op, (a, b), scope))
        return self.project(self.append(Step(op, (a, b), _among(scope, left | right))), scope)

    def normalised(self, value: int, kept: Scope = (), op: Op = Op.CONTRACT) -> tuple[int, int]:
        """Return a value's sum or maximum over all labels but `kept`, and the value over that."""
        total = self.project(value, kept, op)
        return total, self.contract(value, self.apply(Op.INVERT, total), self.scope(value))

    def join(self, values: Sequence[int]) -> int:
        """Put the entries of values end to end. None of them may have the cases."""
        return self.append(Step(Op.JOIN, tuple(values), (self.label(sum(map(self.size, values))),)))

    def gate(self, value: int, key: int, fill: float) -> int:
        """Put `fill` where `key` is zero. That also stops any infinite or NaN cotangent there."""
        return self.append(Step(Op.GATE, (value, key), self.scope(value), Fill(fill)))

    def zeros(self, scope: Scope) -> int:
        """Add an array of zeros."""
        return self.project(self.input((), _ZERO), scope)

    def ones(self, scope: Scope = ()) -> int:
        """Add an array of ones."""
        return self.project(self.input((), _ONE), scope)

    def combine(self, values: Sequence[int], scope: Scope) -> int:
        """Project one value, or contract two."""
        if len(values) == 1:
            return self.project(values[0], scope)
        return self.contract(values[0], values[1], scope)

    def whole(self, outputs: Sequence[int]) -> Plan:
        """Return the plan of all the steps."""
        return Plan(self.sizes, tuple(self.steps), tuple(outputs))

    def finish(self, outputs: Sequence[int], *, keep_inputs: bool = False) -> Plan:
        """Return the plan of the steps that `outputs` need, and of every input if asked."""
        read = itertools.chain.from_iterable([step.operands for step in self.steps])
        if len({*read, *outputs}) == len(self.steps):
            return self.whole(outputs)
        live = set(outputs)
        for number in reversed(range(len(self.steps))):
            if number in live:
                live.update(self.steps[number].operands)
            elif keep_inputs and self.steps[number].op is Op.INPUT:
                live.add(number)
        if len(live) == len(self.steps):
            return self.whole(outputs)
        renumbered = {old: new for new, old in enumerate(sorted(live))}
        steps = [
            Step(op, tuple(map(renumbered.__getitem__, operands)), scope, source)
            for op, operands, scope, source in map(self.steps.__getitem__, renumbered)
        ]
        return Plan(self.sizes, tuple(steps), tuple(renumbered[value] for value in outputs))


def _among(scope: Scope, labels: set[int]) -> Scope:
    return tuple([label for label in scope if label in labels])


def rewritten(
    plan: Plan, rule: Callable[[PlanBuilder, Step], int], only: Container[int] | None = None
) -> tuple[PlanBuilder, list[int]]:
    """Copy a plan, and return the copy and its outputs.

    `rule` gets each step, or `only` some, with its operands renumbered, and adds its stand-in.
    """
    builder, moved = PlanBuilder(plan.sizes), list[int]()
    steps, shifted = builder.steps, False
    for number, step in enumerate(plan.steps):
        if shifted and step.operands:
            step = Step(step.op, tuple([moved[o] for o in step.operands]), step.scope, step.source)
        if only is None or number in only:
            moved.append(rule(builder, step))
            shifted = shifted or not moved[number] == number == len(steps) - 1
        else:
            moved.append(len(steps))
            steps.append(step)
    return builder, [moved[number] for number in plan.outputs]
