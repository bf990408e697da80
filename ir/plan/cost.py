"""What running a plan takes."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import NamedTuple

from mncbn.ir.plan.steps import Op, Plan
from mncbn.ir.text import byte_size, quantity

#: The steps that run once may be in float64.
_FIXED_ITEMSIZE = 8


@dataclass(frozen=True)
class Cost:
    """What one case takes.

    Attributes:
        flops: Multiply-adds, without those that no evidence reaches, which are done once.
        peak_bytes: The most memory that the plan's arrays hold at one time.
        largest_clique: The states of the junction tree's largest clique.
        steps: The contractions that run for each case.

    >>> program.cost.largest_clique
    8
    """

    flops: int
    peak_bytes: int
    largest_clique: int
    steps: int

    def __str__(self) -> str:
        return (
            f"{quantity(self.flops)} multiply-adds in {self.steps:,} steps, "
            f"{byte_size(self.peak_bytes)} at the peak, "
            f"largest clique of {quantity(self.largest_clique)} states"
        )


class Footprint(NamedTuple):
    """The work and the memory of the steps that run once, and of those that run for each case."""

    once_flops: int
    fixed_bytes: int
    case_flops: int
    case_steps: int
    #: The most entries that a case has alive, with room to transpose each step's operands.
    case_entries: int

    @classmethod
    def of(cls, plan: Plan, *, in_order: bool) -> Footprint:
        """Measure a plan whose case axis, if it has one, is of length 1."""
        steps, entries, per_case = plan.steps, plan.entries, plan.per_case(in_order=in_order)
        once = {number for number, mark in enumerate(per_case) if not mark}
        read = itertools.chain.from_iterable(
            [s.operands for s in itertools.compress(steps, per_case)]
        )
        # Going backward, an array comes alive at its last use, unless it is there to the end.
        seen = {*plan.inputs, *plan.outputs, *once.intersection(read)}
        flops, count, alive, peak = [0, 0], [0, 0], [0, 0], [0, 0]
        work, choose = plan.work, Op.CHOOSE
        for number in reversed(range(len(steps))):
            step, part, room = steps[number], int(per_case[number]), 0
            if not step.operands:
                continue
            for operand in step.operands:
                room += entries[operand]
                if operand not in seen:
                    seen.add(operand)
                    alive[part] += entries[operand]
            if step.op is choose:
                room = 2 * work[number]
            if alive[part] + room > peak[part]:
                peak[part] = alive[part] + room
            alive[part] -= entries[number]
            flops[part] += work[number]
            count[part] += 1
        # Those counts are relative to the end. At the start, just the inputs are alive.
        peak = [most - first for most, first in zip(peak, alive, strict=True)]
        for number in plan.inputs:
            peak[per_case[number]] += entries[number]
        slices = plan.size(plan.sliced)
        fixed = peak[0] * _FIXED_ITEMSIZE
        return cls(flops[0], fixed, flops[1] * slices, count[1] * slices, max(peak[1], 1))

    @property
    def flops(self) -> int:
        """The multiply-adds of a first case, which include those that are done once."""
        return self.once_flops + self.case_flops

    def once_bytes(self, itemsize: int) -> int:
        """Return the memory of the steps that run once, in numbers that may be larger still."""
        return self.fixed_bytes * max(itemsize // _FIXED_ITEMSIZE, 1)

    def peak_bytes(self, itemsize: int) -> int:
        """Return the memory that one case takes."""
        return self.once_bytes(itemsize) + self.case_entries * itemsize
