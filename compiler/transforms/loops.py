"""Packs one step in time as the body of a loop.

Its upward sweep is linear in the factor from the past and in that from the future. The message to
either is what the next step in that direction is handed, so no array need join all of the one's
variables to all of the other's.

The operands are the factors, the masks, the past, and going back the future and any weights or
uniform numbers. The results are the log of the total, then any posteriors or counts, and last what
is handed on.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from mncbn.compiler.compilation import Compilation
from mncbn.compiler.transforms.backtracking import backtracked
from mncbn.compiler.transforms.batching import batched
from mncbn.compiler.transforms.builder import PlanBuilder, rewritten
from mncbn.compiler.transforms.packing import MASKS, Signature, slotted, with_counts
from mncbn.ir.plan.factors import FUTURE, PAST, Carry, Constant, Scope
from mncbn.ir.plan.packed import Kind, Loop, PackedPlan, Port
from mncbn.ir.plan.steps import Op, Plan, Slot, Step

#: Extends a sweep by the beliefs of some scopes, and by the messages to some of its steps.
Downward: TypeAlias = Callable[[Plan, Sequence[Scope], Sequence[int]], Plan]

_PAST, _FUTURE = MASKS + 1, MASKS + 2


def pack_step(step: Compilation, signature: Signature, downward: Downward) -> PackedPlan:
    """Return the loop's body, for the way that the question asks."""
    packed = _body(step, signature, downward)
    reverse = step.question.way == "back"
    loop = Loop((_FUTURE if reverse else _PAST) - MASKS, reverse)
    return replace(packed, plan=_without_ones(packed.plan), loop=loop)


def _without_ones(plan: Plan) -> Plan:
    """Drop the products with 1 that start a downward sweep. A small step has few others."""

    def is_one(step: Step) -> bool:
        return isinstance(step.source, Constant) and not step.scope and step.source.values == 1

    def rule(builder: PlanBuilder, step: Step) -> int:
        others = [value for value in step.operands if not is_one(builder.steps[value])]
        if step.op is Op.CONTRACT and len(step.operands) == 2 and len(others) == 1:
            return builder.project(others[0], step.scope)
        return builder.append(step)

    builder, outputs = rewritten(plan, rule)
    return builder.finish(outputs, keep_inputs=True)


def _body(step: Compilation, signature: Signature, downward: Downward) -> PackedPlan:
    question, upward = step.question, step.upward
    if question.way != "back":
        scopes = step.scopes if question.way == "filter" else ()
        plan = message_to(FUTURE, upward, scopes, downward, maximum=bool(question.maximized))
        builder, (*beliefs, message) = PlanBuilder(plan.sizes, plan.steps), plan.outputs
        op = Op.MAXIMIZE if question.maximized else Op.CONTRACT
        total, carry = builder.normalised(message, (), op)
        plan = builder.whole([total, *beliefs, carry])
        return _handing_on(_with_carries(plan, signature, None), lagged=False)
    if question.chooses:
        return _backtracking(step, signature)
    if question.use == "count":
        packed = _with_carries(upward, signature, "numbers")
        return with_counts(packed, signature, question.counted, _PAST)
    plan = downward(upward, step.scopes, [leaf(upward, PAST)])
    builder = PlanBuilder(plan.sizes, plan.steps)
    plan = builder.finish([*plan.outputs[:-1], builder.normalised(plan.outputs[-1])[1]])
    return _handing_on(_with_carries(plan, signature, "numbers", upward), lagged=True)


def message_to(
    end: Carry, upward: Plan, scopes: Sequence[Scope], downward: Downward, *, maximum: bool = False
) -> Plan:
    """With nothing known of one `end`, give some beliefs and then the message to it."""
    unknown = leaf(upward, end)
    plan = _maximum_to(upward, unknown) if maximum else downward(upward, scopes, [unknown])
    builder = PlanBuilder(plan.sizes, plan.steps)
    ones = Constant("ones", functools.partial(np.ones, plan.shape(builder.scope(unknown))))
    builder.steps[unknown] = builder.steps[unknown]._replace(source=ones)
    return builder.finish(plan.outputs[1:])


def leaf(plan: Plan, carry: Carry) -> int:
    """Find the input that takes the past or the future."""
    return next(number for number in plan.inputs if plan.steps[number].source == carry)


def _maximum_to(upward: Plan, value: int) -> Plan:
    """Give the total, and the message to `value` with maxima in place of sums."""
    builder = PlanBuilder(upward.sizes, upward.steps)
    readers = {operand: n for n, step in enumerate(upward.steps) for operand in step.operands}
    path = [value]
    while path[-1] in readers:
        path.append(readers[path[-1]])
    message = builder.ones()
    for reader, operand in itertools.pairwise(reversed(path)):
        scope = builder.scope(operand)
        for other in set(upward.steps[reader].operands) - {operand}:
            message = builder.contract(message, other, scope, Op.MAXIMIZE)
        message = builder.project(message, scope, Op.MAXIMIZE)
    return builder.whole([*upward.outputs, message])


def _with_carries(
    plan: Plan,
    signature: Signature,
    future: Literal["numbers", "states"] | None,
    upward: Plan | None = None,
) -> PackedPlan:
    """Make operands of the past and of any future, and add the case axis.

    `upward` gives their sizes, if `plan` does not read both.
    """
    whole = upward or plan
    scopes = {s.source: s.scope for s in map(whole.steps.__getitem__, whole.inputs)}
    ports = [Port((plan.size(scopes[PAST]),), kind=Kind.CARRY, lagged=True)]
    labels = [label for label in scopes.get(FUTURE, ()) if plan.sizes[label] > 1]
    if future == "states":
        ports.append(Port(plan.shape(labels), kind=Kind.STATES))
    elif future:
        ports.append(Port((plan.size(labels),), kind=Kind.CARRY))

    def rule(builder: PlanBuilder, step: Step) -> int:
        if not isinstance(step.source, Carry):
            return builder.append(step)
        if step.source == PAST or future == "numbers":
            return builder.input(step.scope, Slot(_PAST if step.source == PAST else _FUTURE, 0))
        product, start = builder.ones(), 0
        for label in labels:
            mask = builder.input((label,), Slot(_FUTURE, start))
            product = builder.contract(product, mask, (*builder.scope(product), label))
            start += plan.sizes[label]
        return builder.project(product, step.scope)

    builder, outputs = rewritten(plan, rule)
    packed = slotted(builder.whole(outputs), signature)
    packed = replace(packed, operands=(*packed.operands, *ports))
    return batched(packed, range(MASKS, len(packed.operands)))


def _handing_on(packed: PackedPlan, *, lagged: bool) -> PackedPlan:
    """Give the last output a result of its own."""
    total, beliefs = packed.results
    carry = Port(beliefs.sizes[-1:], True, Kind.CARRY, lagged=lagged)
    return replace(packed, results=(total, beliefs._replace(sizes=beliefs.sizes[:-1]), carry))


def _backtracking(step: Compilation, signature: Signature) -> PackedPlan:
    """The one result holds the chosen states, of which the first are the past's."""
    packed = _with_carries(step.upward, signature, "states")
    packed = backtracked(replace(packed, results=packed.results[:1]), step)
    return replace(packed, results=(packed.results[0], packed.results[1]._replace(lagged=True)))
