"""When a case's result shows that underflow cannot have changed it, and what runs otherwise."""

from __future__ import annotations

import math

import numpy as np

from mncbn.ir.plan.executable import FLOAT32, FLOAT64, Attempt, Numbers, Target
from mncbn.ir.plan.packed import PackedPlan

#: Up to this size, logs in float32 tell probabilities apart that differ by one part in 100,000.
_LARGEST_LOG_IN_FLOAT32 = 128.0


def attempts(packed: PackedPlan, target: Target) -> tuple[Attempt, ...]:
    """List the numbers to run a plan in, from those of `target` to some that cannot fail."""
    if packed.signed or not (larger := _larger(packed, target)):
        return (Attempt(target, -math.inf),)
    return (Attempt(target, _floor(packed, target)), *attempts(packed, larger))


def _floor(packed: PackedPlan, target: Target) -> float:
    """Return the log of the least P(evidence) that can be trusted.

    With every mask scaled to at most 1, each intermediate value and the derivative of P(evidence)
    by it are at most 1. So each operation that underflows costs at most the smallest float.
    """
    if target.numbers is Numbers.LOGARITHMIC:
        return -_LARGEST_LOG_IN_FLOAT32
    plan = packed.plan
    info, flops = np.finfo(target.dtype), max(plan.flops * plan.size(plan.sliced), 1)
    return math.log(flops * float(info.tiny) / float(info.eps))


def _larger(packed: PackedPlan, target: Target) -> Target | None:
    """Return where the cases go that `target` could not hold, if there can be any."""
    backend, numbers, narrow = target.backend, target.numbers, target.dtype == FLOAT32
    wide = target._replace(numbers=Numbers.WIDE, dtype=FLOAT64, sparsity=None)
    if backend == "called":  # One tape serves all numbers, and wide floats are twice as fast.
        if numbers is Numbers.LINEAR:
            return target._replace(dtype=FLOAT64) if narrow else wide._replace(dtype=FLOAT32)
        return wide if narrow else None
    if numbers is not Numbers.LINEAR:
        return Target("numpy", numbers) if narrow and numbers is Numbers.LOGARITHMIC else None
    if backend == "traced":
        return (target._replace(dtype=FLOAT64) if narrow else wide)._replace(rescue=True)
    # A few cases would not repay XLA's compiling, but all the steps of a loop would.
    if backend == "jax" and not packed.loop:
        return _larger(packed, Target("numpy", numbers, target.dtype))
    if narrow:
        return target._replace(dtype=FLOAT64)
    return Target("numpy", Numbers.LOGARITHMIC) if packed.chooses and not packed.loop else wide
