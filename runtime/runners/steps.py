"""The loop driver: runs an executor over consecutive steps in time, and checks what it made.

A carry is normalised at each step, but that does not make it safe. When findings long favour one
state, its rival is flushed to zero before it can recover. So every entry of a carry must be sound.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from mncbn.ir.plan.executable import FLOAT64, Executable, Numbers, Target
from mncbn.ir.plan.packed import Kind, Port
from mncbn.ir.values import Ints
from mncbn.runtime import pages
from mncbn.runtime.executor import Executor, Shared
from mncbn.runtime.masks import Masks, Operand, Result
from mncbn.runtime.runners.chunks import result_type

#: A wide carry goes back to floats once its exponents are all above this.
_NARROW_EXPONENT = -400


class Carried(NamedTuple):
    """A carry, with a column for each case. It holds floats, wide numbers, or states."""

    rows: Result
    wide: bool = False

    def columns(self, start: int, count: int) -> Carried:
        """Copy some cases, as floats if those hold them well."""
        rows = self.rows[:, start : start + count]
        if self.wide:
            mantissas, exponents = np.split(rows, 2)
            if exponents.min(where=mantissas != 0, initial=0) > _NARROW_EXPONENT:
                return Carried(mantissas * np.exp2(np.where(mantissas == 0, 0, exponents)))
        return Carried(rows.copy(), self.wide)

    def large_enough(self, target: Target) -> Target:
        """Return `target`, in larger numbers if it could not hold this carry."""
        if self.wide:
            return target._replace(numbers=Numbers.WIDE, dtype=FLOAT64, sparsity=None)
        too_narrow = target.dtype != FLOAT64 and self.rows.dtype == FLOAT64
        return target._replace(dtype=FLOAT64) if too_narrow else target

    def rows_for(self, target: Target) -> Result:
        """Return the array in the numbers of a target that is `large_enough`."""
        if self.wide or self.rows.dtype.kind != "f":
            return self.rows
        rows = self.rows.astype(target.dtype, copy=False)
        if target.numbers is not Numbers.WIDE:
            return rows
        mantissas, exponents = np.frexp(rows)
        return np.concatenate([mantissas, np.where(mantissas == 0, -np.inf, exponents)])


class Looped(NamedTuple):
    """What some steps made."""

    #: All results but the last.
    results: list[Result]
    #: What each step was handed, and what it handed on. The one that faces the past is lagged.
    taken: Carried
    handed: Carried


def run_steps(
    executor: Executor, shared: Shared, cases: Sequence[Operand | Carried], counts: Ints
) -> Looped | None:
    """Run steps of `counts` sequences each. Return None if the numbers may have been too small.

    The operand that the loop carries has just the columns that come from outside these steps.
    """
    executable, width, last = executor.executable, int(counts[0]), int(counts[-1])
    total = width * len(counts) if width == last else int(counts.sum())
    target, loop, (*ports, handing) = executable.target, executable.loop, executable.results
    assert loop
    wide = target.numbers is Numbers.WIDE
    order: Literal["C", "F"] = "F" if target.cases == 1 else "C"

    def room(port: Port, columns: int) -> Result:
        """Keep together what the kernels take at once: a case's entries, or an entry's cases."""
        return pages.matrix(_rows(port, wide), columns, result_type(port, target), order)

    operands: list[Any] = [a.rows_for(target) if isinstance(a, Carried) else a for a in cases]
    start, taking = operands[loop.operand], executable.case_ports[loop.operand]
    handed = room(handing, total + width * (len(counts) > 1))
    # Each step reads what its neighbour wrote, so both are one array, shifted by a step.
    if len(counts) == 1:
        taken = room(taking, width)
    elif loop.reverse:
        taken = handed[: _rows(taking, wide), width:]
    else:
        taken, handed = handed, handed[:, width:]
    first = total - last if loop.reverse else 0
    if loop.reverse and not start.shape[1] == last == width:
        # No sequence ends before the last step that has them all.
        whole = len(counts) if width == last else np.count_nonzero(counts == width)
        _fill_with_no_future(taken[:, (whole - 1) * width :], wide)
    if start.shape[1]:
        taken[:, first : first + start.shape[1]] = start[: len(taken)]
    operands[loop.operand] = taken
    results = [
        room(port, total) if port.per_case else np.zeros(sum(port.sizes), target.dtype)
        for port in ports
    ]
    executor.loop(shared.prepared_by(executor), operands, [*results, handed], counts)
    handed = handed[:, : first + width] if loop.reverse else handed
    if executable.attempts[1:] and not _is_sound(executable, shared, operands, [*results, handed]):
        return None
    wide = wide and handing.kind is not Kind.STATES
    return Looped(results, Carried(taken, wide), Carried(handed, wide))


def _rows(port: Port, wide: bool) -> int:
    if port.kind is Kind.STATES:
        return len(port.sizes)
    return sum(port.sizes) * (2 if wide and port.kind is Kind.CARRY else 1)


def _fill_with_no_future(carry: Result, wide: bool) -> None:
    """Write what follows a sequence's last step: any state (-1), or likelihoods of 1."""
    carry[:] = 1 if carry.dtype.kind == "f" else -1
    if wide and carry.dtype.kind == "f":
        carry[: len(carry) // 2] = 0.5  # As a wide number, 1 is 0.5 * 2**1.


def _is_sound(
    executable: Executable, shared: Shared, operands: Sequence[Any], results: Sequence[Result]
) -> bool:
    """Say whether underflow cannot have changed the totals, or any entry of the carry.

    Either all of those are far above the smallest float, or no product can come near it, even of
    the least entry of each factor and of each operand.
    """
    floor, logs, handed = executable.attempts[0].floor, results[0], results[-1]
    least = 0.0
    if results[1].ndim == 1:  # Expected counts, of steps that the last operand weighs.
        if not np.isfinite(results[1]).all():
            return False
        least = math.log(weight) if (weight := operands[-1].min()) > 0 else -math.inf
    smallest = handed.min() if handed.dtype.kind == "f" else 1
    if smallest > 0 and math.log(smallest) + logs.min() + least > floor:
        return True
    entries, sizes = np.asarray(shared.operands[0]), executable.operands[0].sizes
    if sizes:
        starts = np.cumsum([0, *sizes[:-1]])
        least += np.log(np.minimum.reduceat(np.where(entries > 0, entries, 1), starts)).sum()
    for array, port in zip(operands, executable.case_ports, strict=True):
        if isinstance(array, Masks):
            least += sum(array.least_logs())
        elif port.kind is Kind.CARRY:
            least += math.log(array.min(where=array > 0, initial=1))
    return bool(least > floor)
