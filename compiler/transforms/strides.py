"""Packs a stride, which is some steps in time, as one pure function.

A call into the kernels takes longer than a small step does, and normalises the parameters again.
The steps of a stride share that cost. Each is one *turn* of the plan that it repeats.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from itertools import chain
from typing import Literal, TypeAlias

from mncbn.compiler.limits import Limits
from mncbn.compiler.settings import Settings
from mncbn.compiler.transforms.pure import Argument, Packed, PureWriter
from mncbn.ir.model import Model
from mncbn.ir.plan.circuit import Piece
from mncbn.ir.plan.factors import FUTURE, PAST, Carry, Scope
from mncbn.ir.plan.steps import Op, Plan, Step, Top

#: A stride takes the carry from the past, that from the future, or both.
Way: TypeAlias = Literal["forward", "backward", "between"]

#: Between calls, a carry is `digits * exp(powers)`, so the caller's floats hold any range.
PARTS = {
    end: (Argument("carry", f"{end.variable} digits"), Argument("carry", f"{end.variable} powers"))
    for end in (PAST, FUTURE)
}
#: Beside this many multiply-adds, the cost of a call is slight.
_ENOUGH_FLOPS = 2**14
#: Each entry of the parameters or of the carry that a call takes is worth this many more.
_FLOPS_PER_ENTRY = 32
#: An entry in wide numbers, with its copies in a derivative, and along a second axis of `vmap`.
_BYTES_PER_ENTRY = 128 * 1024


def longest_stride(plan: Plan, limits: Limits, settings: Settings) -> int:
    """Count the steps in time that are worth running as one. `plan` is that of one of them."""
    varying = plan.per_case(in_order=False)
    entries = sum(size for size, own in zip(plan.entries, varying, strict=True) if own)
    fitting = limits.memory // (_BYTES_PER_ENTRY * entries)
    taken = sum(plan.entries[number] for number in plan.inputs)
    cheap = (_ENOUGH_FLOPS + _FLOPS_PER_ENTRY * taken) // max(plan.flops, 1)
    return max(min(settings.stride_plan_length // len(plan.steps), cheap, fitting), 1)


def pack_stride(
    plan: Plan, model: Model, logs: Collection[Argument], turns: int, way: Way
) -> Packed:
    """As `pack_pure`, for some `turns` of a plan that gives one step's message to its neighbour.

    Each mask has a row for each turn. The results are the two parts of the last carry, and the log
    of what it was divided by. That divisor counts as a constant in derivatives, where a true
    normalisation would cancel digits. `between` gives only the log of the two carries' product.
    Any beliefs that `plan` gives first are more results, as posteriors.
    """
    writer = _StrideWriter(plan, model, logs, turns)
    varying, moved = plan.per_case(in_order=False), [0] * len(plan.steps)
    messages, posteriors = list[int](), list[list[int]]()
    for turn in reversed(range(turns)) if way == "backward" else range(turns):
        for number, step in enumerate(plan.steps):
            if not isinstance(step.source, Carry):
                if varying[number] or not messages:
                    moved[number] = writer.copy(step, moved, turn)
            elif messages:
                moved[number] = writer.rescaled(messages[-1], step.scope)
            else:
                moved[number] = writer.carry(step.source, step.scope)
        *beliefs, message = (moved[number] for number in plan.outputs)
        messages.append(message)
        posteriors.append(
            [writer.posteriors(b, writer.project(b, ()), as_logs=False) for b in beliefs]
        )
    # Every turn's message is checked for underflow.
    flat = (writer.label(size := writer.size(messages[-1])),)
    carry = writer.rescaled(messages[-1], flat)
    if way == "between":
        total = writer.contract(carry, writer.carry(FUTURE, flat), ())
        log = writer.log_total(total, maximised=False)
        return writer.packed(writer.join([*messages, total]), log, ((),))
    by_variable = list(zip(*posteriors, strict=True))
    log_scale = writer.with_scales(writer.zeros(()))
    result = writer.join([*writer.parted(carry), log_scale, *chain(*by_variable)])
    shapes = [(turns, writer.size(own[0])) for own in by_variable]
    return writer.packed(writer.join(messages), result, ((size,), (size,), (), *shapes))


def pack_between(upward: Plan, model: Model, logs: Collection[Argument]) -> Packed:
    """As `pack_pure`, for one step's whole sweep between both carries, to choose its states by."""
    writer, moved = _StrideWriter(upward, model, logs, 1), list[int]()
    for step in upward.steps:
        end = step.source
        own = writer.carry(end, step.scope) if isinstance(end, Carry) else writer.copy(step, moved)
        moved.append(own)
    total = moved[upward.outputs[0]]
    return writer.packed(total, writer.log_total(total, maximised=True), ((),))


class _StrideWriter(PureWriter):
    def __init__(self, plan: Plan, model: Model, logs: Collection[Argument], turns: int) -> None:
        super().__init__(plan, model, logs, (turns,))
        self._scales: list[int] = []

    def carry(self, end: Carry, scope: Scope) -> int:
        """Return a carry that the caller gives."""
        shape = (math.prod(map(self.sizes.__getitem__, scope)),)
        digits, powers = (self._operand(scope, {part: shape}, idle=0) for part in PARTS[end])
        return self.contract(digits, self.apply(Op.EXP, powers), scope)

    def rescaled(self, message: int, scope: Scope) -> int:
        """Return a message divided by its largest entry."""
        row = (self.label(1), self.label(size := self.size(message)))
        flat = self.append(Step(Op.JOIN, (message,), row))
        top = self.append(Step(Op.TOP, (flat,), row[:1], Top(logs=False, strict=False)))
        self._scales.append(top)
        carry = self.contract(flat, self.apply(Op.INVERT, top), row)
        return self.append(Step(Op.PIECE, (carry,), scope, Piece(0, size)))

    def with_scales(self, log: int) -> int:
        """Add the log of all that the masks and the messages were divided by."""
        if self._scales:
            logs = self.apply(Op.LOG, self.join(self._scales))
            log = self.apply(Op.ADD, log, self.project(logs, ()))
        return super().with_scales(log)

    def parted(self, carry: int) -> tuple[int, int]:
        """Return the two arrays of a flat carry. The powers are whole, and so stored exactly."""
        scope = self.scope(carry)
        logs = self.project(self.apply(Op.LOG, carry), (*scope, self.label(1)))
        powers = self.append(Step(Op.TOP, (logs,), scope, Top(logs=True, strict=False, whole=True)))
        digits = self.contract(carry, self.apply(Op.EXP, self.apply(Op.NEGATE, powers)), scope)
        return digits, powers
