"""Walks an upward sweep backwards, and chooses a state for each variable that it removed."""

from __future__ import annotations

from dataclasses import replace

from mncbn.compiler.compilation import Compilation
from mncbn.compiler.transforms.batching import batched
from mncbn.compiler.transforms.builder import PlanBuilder
from mncbn.compiler.transforms.packing import MASKS, Signature, slotted
from mncbn.ir.plan.packed import Kind, PackedPlan, Port
from mncbn.ir.plan.steps import CASE, Choice, Digit, Op, Slot, Step


def pack_states(sweep: Compilation, signature: Signature) -> PackedPlan:
    """The second result holds the chosen states. Draws that are not `apart` share the masks."""
    apart = sweep.question.apart or sweep.question.use != "draw"
    packed = batched(slotted(sweep.upward, signature), {MASKS} if apart else ())
    return backtracked(replace(packed, results=packed.results[:1]), sweep)


def backtracked(packed: PackedPlan, sweep: Compilation) -> PackedPlan:
    """Add a last result to a packed `sweep` that has the case axis: the states of its `chosen`.

    They are those that reach the maximum in each case, unless they are drawn. Then a last operand
    has a row of uniform numbers for each choice.
    """
    plan, source, drawn = packed.plan, len(packed.operands), sweep.question.use == "draw"
    labels, variables = sweep.upward.sizes, sweep.chosen.values()
    builder, states, choices = PlanBuilder(plan.sizes, plan.steps), dict[int, int](), 0
    # When a step is reached, the variables of its result have their states.
    for op, factors, scope, _ in reversed(plan.steps):
        own = dict.fromkeys(v for f in factors for v in builder.scope(f) if plan.sizes[v] > 1)
        removed = tuple(label for label in own if label in labels and label not in scope)
        if op is not (Op.CONTRACT if drawn else Op.MAXIMIZE) or not removed:
            continue
        given = tuple(label for label in own if label in scope)
        uniform = [builder.input((CASE,), Slot(source, choices))] if drawn else []
        operands = (*factors, *(states[label] for label in given), *uniform)
        joint = builder.append(
            Step(Op.CHOOSE, operands, (CASE,), Choice(len(factors), given, removed))
        )
        choices += 1
        for position, label in enumerate(removed):
            digit = Digit(plan.size(removed[position + 1 :]), plan.sizes[label])
            part = Step(Op.DIGIT, (joint,), (CASE,), digit)
            states[label] = builder.append(part) if removed[1:] else joint
    uniforms = Port((1,) * choices, True, Kind.UNIFORM, ((choices,),))
    return PackedPlan(
        builder.finish([*plan.outputs, *(states[variable] for variable in variables)]),
        (*packed.operands, *[uniforms] * drawn),
        (*packed.results, Port((1,) * len(variables), True, Kind.STATES, ((len(variables),),))),
    )
