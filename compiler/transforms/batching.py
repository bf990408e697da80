"""Rewrites for many cases: adding a batch axis, and hoisting what all cases share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from mncbn.compiler.transforms.builder import PlanBuilder, rewritten
from mncbn.ir.plan.circuit import Piece
from mncbn.ir.plan.factors import Scope
from mncbn.ir.plan.packed import PackedPlan, Port
from mncbn.ir.plan.steps import CASE, Hoisted, Op, Picks, Plan, Slot, Source, Step

#: If one operand of these has a batch axis, all must.
_ALIKE = (Op.ADD, Op.GATE, Op.JOIN)


def batched(packed: PackedPlan, operands: Collection[int], size: int = 1) -> PackedPlan:
    """Add a batch axis to some operands, to what they reach, and to every result.

    The first such axis is that of the cases, whose length is left open. A further one, of `size`,
    is an ordinary label that comes after all but the cases'.
    """
    plan, first = packed.plan, CASE not in packed.plan.sizes
    label, size = (CASE, 1) if first else (max(0, *plan.sizes) + 1, size)

    def seeded(step: Step) -> bool:
        return isinstance(step.source, Slot) and step.source.operand in operands

    def wider(port: Port) -> Port:
        if first:
            return port._replace(per_case=True)
        arrays = tuple((*shape, size) for shape in port.arrays)
        return port._replace(sizes=tuple(n * size for n in port.sizes), arrays=arrays)

    builder, outputs = _spread(plan, label, size, seeded)
    scopes = (_with(plan.steps[number].scope, label) for number in plan.outputs)
    whole = builder.finish(list(map(builder.project, outputs, scopes)), keep_inputs=True)
    if size == 1 and len(plan.steps) == len(builder.steps) == len(whole.steps):
        whole.take_counts(plan)
    return replace(
        packed,
        plan=whole,
        operands=tuple(wider(p) if n in operands else p for n, p in enumerate(packed.operands)),
        results=tuple(map(wider, packed.results)),
    )


def without_hoisting(packed: PackedPlan) -> PackedPlan:
    """Let each case do the work that all could share, and sum over the cases last of all.

    That is the same, since all that follows such a sum is linear.
    """

    def copied(builder: PlanBuilder, step: Step) -> int:
        number = builder.append(step)
        scope = _with(step.scope, CASE) if type(step.source) is Slot else step.scope
        return builder.project(number, scope)

    builder, outputs = rewritten(packed.plan, copied)
    builder, outputs = _spread(builder.whole(outputs), CASE, 1, lambda step: CASE in step.scope)
    scopes = (packed.plan.steps[number].scope for number in packed.plan.outputs)
    return replace(packed, plan=builder.finish(list(map(builder.project, outputs, scopes))))


def with_pieces_in_cases(packed: PackedPlan, largest: int) -> PackedPlan:
    """Let each case do the shared work on pieces of up to `largest` entries.

    Their cotangents are then summed over the cases once they are joined. So the steps that lack
    the cases are few: those on whole operands, and on large pieces.
    """
    plan, builder = packed.plan, PlanBuilder(packed.plan.sizes, packed.plan.steps)
    per_case = plan.per_case(in_order=False)
    # The steps' copies: those that have the cases, and those that follow a sum over them.
    spread, summed = dict[int, int](), dict[int, int]()

    @functools.cache
    def with_cases(number: int) -> int:
        return builder.project(spread.get(number, number), _with(builder.scope(number), CASE))

    @functools.cache
    def as_it_was(number: int) -> int:
        if not per_case[number]:
            return number
        return summed.get(number) or builder.project(spread[number], builder.scope(number))

    for number, (op, operands, scope, source) in enumerate(plan.steps):
        small = plan.entries[number] <= largest or op is Op.JOIN
        reached = op is Op.PIECE or not spread.keys().isdisjoint(operands)
        if CASE in scope or (small and reached and summed.keys().isdisjoint(operands)):
            if op is Op.CONTRACT:
                values = tuple(spread.get(operand, operand) for operand in operands)
            else:
                values = tuple(map(with_cases, operands))
            step = Step(op, values, _with(scope, CASE), source)
            spread[number] = builder.append(step) if operands else number
            if op is Op.JOIN and per_case[number] and CASE not in scope:
                summed[number] = builder.project(spread[number], scope)
        elif per_case[number]:
            values = tuple(map(as_it_was, operands))
            summed[number] = builder.append(Step(op, values, scope, source))
    return replace(packed, plan=builder.finish(list(map(as_it_was, plan.outputs))))


def _spread(
    plan: Plan, label: int, size: int, seeded: Callable[[Step], bool]
) -> tuple[PlanBuilder, list[int]]:
    """Copy a plan with `label` in the seeded steps and in all that they reach."""
    builder, moved, reached = PlanBuilder({**plan.sizes, label: size}), list[int](), set[int]()
    steps = builder.steps
    for step in plan.steps:
        op, values, scope, source = step
        if len(steps) > len(moved):
            step = Step(op, values := tuple([moved[value] for value in values]), scope, source)
        if not reached.isdisjoint(values) or seeded(step):
            if op in _ALIKE:
                values = tuple(builder.project(v, _with(builder.scope(v), label)) for v in values)
            source = source if size == 1 else _interleaved(source, size)
            step = Step(op, values, _with(scope, label), source)
            reached.add(len(steps))
        moved.append(len(steps))
        steps.append(step)
    return builder, [moved[number] for number in plan.outputs]


def _with(scope: Scope, label: int) -> Scope:
    if label in scope:
        return scope
    return (*scope[:-1], label, CASE) if CASE in scope else (*scope, label)


def _interleaved(source: Source, size: int) -> Source:
    """Move a step's positions, for arrays in which each entry becomes `size` of them."""
    match source:
        case Slot(operand, start):
            return Slot(operand, start * size)
        case Piece(start, stop):
            return Piece(start * size, stop * size)
        case Picks(index):
            return Picks((index[:, np.newaxis] * size + np.arange(size)).ravel())
    return source


def with_dotted_sums(packed: PackedPlan) -> PackedPlan:
    """Turn each plain sum over the cases into a product with ones, which XLA can partition."""

    def rule(builder: PlanBuilder, step: Step) -> int:
        op, operands, scope, _ = step
        alone = op is Op.CONTRACT and len(operands) == 1
        if alone and CASE in builder.scope(operands[0]) and CASE not in scope:
            return builder.contract(operands[0], builder.ones((CASE,)), scope)
        return builder.append(step)

    builder, outputs = rewritten(packed.plan, rule)
    return replace(packed, plan=builder.finish(outputs))


def per_case_part(packed: PackedPlan) -> PackedPlan:
    """Return the steps that evidence reaches. What they need of the others is `Hoisted`."""
    plan, builder = packed.plan, PlanBuilder(packed.plan.sizes)
    per_case, moved = plan.per_case(in_order=packed.in_order), dict[int, int]()

    def value(number: int) -> int:
        if number not in moved:
            moved[number] = builder.input(plan.steps[number].scope, Hoisted((number,)))
        return moved[number]

    for number, (op, operands, scope, source) in enumerate(plan.steps):
        if per_case[number]:
            moved[number] = builder.append(Step(op, tuple(map(value, operands)), scope, source))
    outputs = tuple(map(value, plan.outputs))
    return replace(packed, plan=builder.whole(outputs))
