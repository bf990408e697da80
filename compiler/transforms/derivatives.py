"""The JVP and the transpose of a packed plan, which are packed plans again.

So every derivative is exact at zeros, and can run in wide arithmetic when floats would underflow.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mncbn.compiler.transforms.autodiff import dependents, pull_back, push_forward, repeated_reads
from mncbn.compiler.transforms.builder import PlanBuilder
from mncbn.ir.plan.packed import PackedPlan, Port
from mncbn.ir.plan.steps import Op, Plan, Step


def linearized(packed: PackedPlan, moving: Sequence[int]) -> PackedPlan:
    """Return the plan of the results' tangents. It also takes those of the operands `moving`."""
    plan = packed.plan
    builder = PlanBuilder(plan.sizes, plan.steps)
    ports = [packed.operands[operand] for operand in moving]
    groups = [packed.operand_steps[operand] for operand in moving]
    seeds = dict(_add_operands(builder, groups, ports, len(packed.operands)))
    outputs = _or_zeros(builder, plan.outputs[1:], push_forward(builder, seeds, len(plan.steps)))
    plan = builder.finish([plan.outputs[0], *outputs], keep_inputs=True)
    return replace(packed, plan=plan, operands=(*packed.operands, *ports))


def transposed(packed: PackedPlan, linear: Sequence[int]) -> PackedPlan:
    """Return the plan of the cotangents of the operands in which `packed` is linear.

    It takes the other operands, and then a cotangent for each result but the first.
    """
    plan, (total, *results) = packed.plan, packed.results
    builder = PlanBuilder(plan.sizes, plan.steps)
    wanted = [number for operand in linear for number in packed.operand_steps[operand]]
    active = dependents(builder, wanted)
    others = [operand for operand in range(len(packed.operands)) if operand not in linear]
    for position, operand in enumerate(others):
        slots = packed.operands[operand].slots(position)
        for number, slot in zip(packed.operand_steps[operand], slots, strict=True):
            builder.steps[number] = plan.steps[number]._replace(source=slot)
    seeds = _add_operands(builder, packed.result_steps[1:], results, len(others))
    seeds = [seed for seed in seeds if seed[0] in active]
    adjoints = pull_back(builder, seeds, active, alike=repeated_reads(builder, active))
    outputs = _or_zeros(builder, wanted, adjoints)
    for number in wanted:
        # No longer an input, and nothing that is kept reads it.
        builder.steps[number] = plan.steps[number]._replace(op=Op.CONTRACT, source=None)
    return replace(
        packed,
        plan=builder.finish([plan.outputs[0], *outputs], keep_inputs=True),
        operands=(*(packed.operands[operand] for operand in others), *results),
        results=(total, *(packed.operands[operand] for operand in linear)),
    )


def merged(first: PackedPlan, second: PackedPlan) -> PackedPlan | None:
    """Return one plan for the results of both, or None if they do not share their upward sweep.

    The operands of `first` must be the first ones of `second`. What both compute is done once.
    """
    sizes = {**first.plan.sizes, **second.plan.sizes}
    alike = first.operands == second.operands[: len(first.operands)]
    if first.selects or second.selects or not (alike and first.plan.sizes.items() <= sizes.items()):
        return None
    numbers: dict[Step, int] = {}
    outputs = []
    for plan in (first.plan, second.plan):
        moved: list[int] = []
        for op, operands, scope, source in plan.steps:
            step = Step(op, tuple([moved[operand] for operand in operands]), scope, source)
            moved.append(numbers.setdefault(step, len(numbers)))
        outputs.append([moved[number] for number in plan.outputs])
    if outputs[0][0] != outputs[1][0]:
        return None
    plan = Plan(sizes, tuple(numbers), (*outputs[0], *outputs[1][1:]))
    return replace(second, plan=plan, results=(*first.results, *second.results[1:]))


def _add_operands(
    builder: PlanBuilder, groups: Sequence[Sequence[int]], ports: Sequence[Port], first: int
) -> list[tuple[int, int]]:
    """Add an operand in the shape of each group of steps; pair each step with its new input."""
    return [
        (number, builder.input(builder.scope(number), slot))
        for operand, (steps, port) in enumerate(zip(groups, ports, strict=True), first)
        for number, slot in zip(steps, port.slots(operand), strict=True)
    ]


def _or_zeros(builder: PlanBuilder, steps: Sequence[int], found: Mapping[int, int]) -> list[int]:
    scopes = map(builder.scope, steps)
    return [
        builder.project(found[n], scope) if n in found else builder.zeros(scope)
        for n, scope in zip(steps, scopes, strict=True)
    ]
