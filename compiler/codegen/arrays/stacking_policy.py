"""Which steps each backend stacks. The figures are measured, and change no answer."""

from __future__ import annotations

import math

import numpy as np

from mncbn.compiler.codegen.arrays.stacking import operations
from mncbn.compiler.settings import Stacking
from mncbn.ir.plan.steps import Plan

NOTHING = Stacking(largest=0, fewest=1, terms=2)
#: Up to this many multiply-adds, a step costs NumPy less in a circuit than in a call of its own.
_LARGEST = 2048
#: Code that runs only after underflow stacks steps up to this size, to compile sooner.
_LARGEST_IN_RESCUE = 8192
#: XLA runs a circuit several times slower than its steps, but compiles it as fast as this many.
_STEPS_PER_CIRCUIT = 12
#: So circuits take small steps until this many operations are left,
_FEW_OPERATIONS = 100
#: or until they hold this share of the multiply-adds and no more than `MOST_OPERATIONS` are left.
_SHARE_OF_WORK = 0.05
MOST_OPERATIONS = 1500
#: A wide row takes the memory of this many plain ones.
WIDE_ROWS = 2


def for_one_case(plan: Plan, room: int) -> Stacking:
    """Return how NumPy answers one case soonest, in `room` bytes."""
    return _within(room, plan, 1, Stacking(_LARGEST, fewest=3, terms=_LARGEST))


def for_xla(plan: Plan, chunk: int, room: int) -> Stacking:
    """Return how XLA compiles soonest, at little cost to the speed of its code."""
    # A loop that takes this many terms a turn wastes few on padding: most sums are over a variable.
    terms = 3 if np.median([n for label, n in plan.sizes.items() if label >= 0]) == 3 else 4
    work, how = np.array(plan.work), NOTHING
    for largest in (2**power for power in range(3, _LARGEST.bit_length())):
        left = operations(plan, how)
        costly = work[work <= largest].sum() > _SHARE_OF_WORK * work.sum()
        if left <= (MOST_OPERATIONS if costly else _FEW_OPERATIONS):
            break
        how = Stacking(largest, _STEPS_PER_CIRCUIT, terms)
    return _within(room, plan, chunk, how)


def for_rescue(plan: Plan, chunk: int, room: int, *, wide: bool) -> Stacking:
    """Return how XLA compiles soonest. This code seldom runs, so speed comes second."""
    steps = zip(plan.entries, plan.work, strict=True)
    sums = [(rows, work // rows) for rows, work in steps if 0 < work <= _LARGEST_IN_RESCUE]

    def cost(terms: int) -> int:
        """Longer sums take stages. A row is padded to `terms`, and costs one more to store."""
        stages = (rows * max(math.ceil((length - 1) / (terms - 1)), 1) for rows, length in sums)
        return sum(stages) * (terms + 1)

    fewest = 2 if wide else _STEPS_PER_CIRCUIT  # XLA is slow to compile a wide step.
    how = Stacking(_LARGEST_IN_RESCUE, fewest, min((2, 3, 4), key=cost), entrywise=wide)
    return _within(room // WIDE_ROWS if wide else room, plan, chunk, how)


def circuit_rows(plan: Plan, how: Stacking) -> int:
    """Estimate the entries of a case in circuits, which free no value before they end."""
    steps = zip(plan.entries, plan.work, strict=True)
    return sum(n for n, work in steps if max(n, work) <= how.largest)


def _within(room: int, plan: Plan, chunk: int, how: Stacking) -> Stacking:
    """A circuit holds two indices for each multiply-add, and up to three rows."""
    terms = sum(each for each in plan.work if each <= how.largest)
    return how if terms * 8 * (2 + 3 * chunk) <= room else NOTHING
