"""Gives a plan the operands and the results of one use.

The first operand holds the entries of the parameters' factors, and the second the masks.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from mncbn.compiler.transforms.autodiff import dependents, pull_back
from mncbn.compiler.transforms.batching import batched
from mncbn.compiler.transforms.builder import PlanBuilder, rewritten
from mncbn.ir.plan.factors import Mask, Parameters, Scope
from mncbn.ir.plan.packed import Kind, PackedPlan, Port
from mncbn.ir.plan.steps import CASE, Op, Plan, Slot, Source, Step

FACTORS, MASKS = 0, 1
_TOTAL = Port((1,), kind=Kind.LOG_TOTAL)


class Signature:
    """Where a plan's inputs stand in those two operands. It holds for rewrites of the plan too."""

    def __init__(self, plan: Plan) -> None:
        inputs = dict.fromkeys((plan.steps[n].source, plan.steps[n].scope) for n in plan.inputs)
        factors = [(source, scope) for source, scope in inputs if isinstance(source, Parameters)]
        masks = {source.variable: scope for source, scope in inputs if type(source) is Mask}
        self.factors = [source for source, _ in factors]
        self.masked = list(masks)
        self.slots: dict[tuple[Source, Scope], Slot] = {}
        self.ports: list[Port] = []
        operands: list[Sequence[tuple[Source, Scope]]]
        operands = [factors, [(Mask(name), masks[name]) for name in self.masked]]
        for operand, members in enumerate(operands):
            self.ports.append(Port(tuple(plan.size(scope) for _, scope in members)))
            self.slots.update(zip(members, self.ports[operand].slots(operand), strict=True))


def slotted(plan: Plan, signature: Signature, *, log_masks: bool = False) -> PackedPlan:
    """Pack a plan for one case. Its beliefs, if it has any, are normalised."""
    loaded: dict[Slot, int] = {}

    def rule(builder: PlanBuilder, step: Step) -> int:
        if (slot := signature.slots.get((step.source, step.scope))) is None:
            return builder.append(step)
        if slot not in loaded:  # A hard finding's mask is read by each factor that it is cut from.
            value = builder.input(step.scope, slot)
            if log_masks and isinstance(step.source, Mask):
                value = builder.apply(Op.EXP, value)
            loaded[slot] = value
        return loaded[slot]

    builder, outputs = rewritten(plan, rule, only=set(plan.inputs))
    whole = builder.whole(outputs)
    if not log_masks and len(whole.steps) == len(plan.steps):
        whole.take_counts(plan)
    beliefs = Port(tuple([plan.entries[n] for n in plan.outputs[1:]]), kind=Kind.NORMALISED)
    return PackedPlan(whole, tuple(signature.ports), (_TOTAL, beliefs))


def pack_beliefs(plan: Plan, signature: Signature) -> PackedPlan:
    """The masks vary by case. The second result holds the posteriors."""
    return batched(slotted(plan, signature), {MASKS})


def with_counts(
    packed: PackedPlan,
    signature: Signature,
    counted: Collection[str],
    carried: int | None = None,
    *,
    masks: bool = False,
) -> PackedPlan:
    """Add to an upward sweep an operand that weighs the cases, and a result of expected counts.

    Those are of the entries of the factors of `counted`, summed over the cases. P(case) is linear
    in each factor, so an entry times the derivative of log P(case) by it is the probability that
    the case used that entry. In a step in time, a last result is the normalised message to the
    operand `carried`. With `masks`, it is instead each case's counts of the masks' entries.
    """
    builder, (total,) = PlanBuilder(packed.plan.sizes, packed.plan.steps), packed.plan.outputs
    factors = zip(packed.operand_steps[FACTORS], signature.factors, strict=True)
    wanted = [value for value, factor in factors if factor.family in counted]
    pasts = [] if carried is None else packed.operand_steps[carried]
    own = packed.operand_steps[MASKS] if masks else []
    active = dependents(builder, [*wanted, *own, *pasts])
    weights = builder.input((CASE,), Slot(len(packed.operands), 0))
    seed = builder.contract(weights, builder.apply(Op.INVERT, total), (CASE,))
    derivatives = pull_back(builder, [(total, seed)], active)
    # Multiplying inside the plan keeps the counts finite where a derivative alone would overflow.
    counts = [builder.contract(v, derivatives[v], builder.scope(v)) for v in (*wanted, *own)]
    carries = [builder.normalised(derivatives[past], (CASE,))[1] for past in pasts]
    results = [packed.results[0], Port(tuple(map(builder.size, wanted)))]
    results += [packed.operands[MASKS]] * masks
    return PackedPlan(
        builder.finish([total, *counts, *carries]),
        (*packed.operands, Port((1,), per_case=True)),
        tuple(results if carried is None else [*results, packed.operands[carried]]),
    )


def pack_differentiable(plan: Plan, signature: Signature) -> PackedPlan:
    """For one case. The results after the first are log P(evidence) and any posteriors, as steps.

    The masks come as logarithms of at most 0.
    """
    packed = slotted(plan, signature, log_masks=True)
    builder, (total, *beliefs) = PlanBuilder(plan.sizes, packed.plan.steps), packed.plan.outputs
    inverse = builder.apply(Op.INVERT, total)
    posteriors = [builder.contract(belief, inverse, builder.scope(belief)) for belief in beliefs]
    whole = builder.finish([total, builder.apply(Op.LOG, total), *posteriors], keep_inputs=True)
    return replace(packed, plan=whole, results=(_TOTAL, Port((1,)), Port(packed.results[1].sizes)))


def total_alone(packed: PackedPlan) -> PackedPlan:
    """Keep only the upward sweep."""
    plan = PlanBuilder(packed.plan.sizes, packed.plan.steps).finish(packed.plan.outputs[:1])
    return replace(packed, plan=plan, results=packed.results[:1])
