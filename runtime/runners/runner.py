"""Runs a packed plan: fast where that is safe, and exactly always.

Cases run unscaled. Those whose P(evidence) is so small that underflow could have mattered run
again in larger numbers, unless they are found to be impossible. The executable lists the attempts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from mncbn.ir.plan.executable import FLOAT32, FLOAT64, Executable, Hardware, Numbers, Target
from mncbn.ir.plan.packed import Kind
from mncbn.ir.values import Bools, Ints
from mncbn.runtime.backends import registry
from mncbn.runtime.cache import Cache
from mncbn.runtime.executor import Executor, Shared
from mncbn.runtime.ledger import room_for
from mncbn.runtime.masks import Masks, Operand, Result
from mncbn.runtime.runners.chunks import run_chunks
from mncbn.runtime.runners.steps import Carried, Looped, run_steps

_FEW_CASES = 4
#: So many cases of a batch are tried first,
_SAMPLED = 32
#: if they have so many findings on average. The numbers are passed over if this share is in doubt.
_SAMPLING = {FLOAT32: (24, 1 / 4), FLOAT64: (288, 3 / 4)}
#: No likelihood whose log is above this loses digits as a float.
_LEAST_LOG_AS_FLOAT = -690.0


class Runner:
    """Holds a plan's executors. `emit` hands over the code for a target when it is first needed."""

    def __init__(self, emit: Callable[[Target], Executable]) -> None:
        self._emit, self._executors = emit, Cache[Executor]()

    def executor(self, target: Target) -> Executor:
        """Return the executor for a target, on this machine's hardware."""

        def load() -> Executor:
            hardware = registry.hardware(target.backend, target.device)
            return registry.load(self._emit(target._replace(hardware=hardware)))

        return self._executors.get(target._replace(hardware=Hardware()), load)

    def run(
        self, target: Target, shared: Shared, cases: Sequence[Operand], count: int
    ) -> list[Result]:
        """Return the results of `count` cases. The posteriors of an impossible one are NaN."""
        executor = self.executor(_for_masks(target, [*shared.operands, *cases]))
        with room_for(executable := executor.executable, count):
            results = run_chunks(executor, shared, cases, count)
        if not executable.attempts[1:]:
            return results
        doubtful, sums_hold = _doubts(executable, results)
        if sums_hold and not doubtful.any():
            return results
        if isinstance(cases[0] if cases else None, Masks):
            # An impossible case need not run again. Among logarithms, only those give zero.
            zeros = np.flatnonzero(results[0][0] == -np.inf)
            doubtful[zeros] = False
            if executable.target.numbers is not Numbers.LOGARITHMIC:
                doubtful[zeros] = self.possible(shared, cases[0][:, zeros], target.backend)
        if not (sums_hold or doubtful.any()):  # A sum has overflowed, and no one case is to blame.
            doubtful[:] = True
        again, others = np.flatnonzero(doubtful), np.flatnonzero(~doubtful)
        if not len(again):
            return results

        def rerun(target: Target, among: Ints) -> list[Result]:
            return self.run(target, shared, [operand[:, among] for operand in cases], len(among))

        larger = executable.attempts[1].target
        usual = usual_cases(len(again)) if larger.backend == "native" else None
        mended = rerun(larger._replace(cases=usual), again)
        # A sum over cases has taken in the doubtful ones, so the others' part is made again too.
        rest = [] if all(port.per_case for port in executable.results) else rerun(target, others)
        with np.errstate(all="ignore"):
            for number, port in enumerate(executable.results):
                if port.per_case:
                    results[number][:, again] = mended[number]
                else:
                    results[number][...] = rest[number] + mended[number]
        return results

    def loop(
        self, target: Target, shared: Shared, cases: Sequence[Operand | Carried], counts: Ints
    ) -> Looped:
        """As `run`, for steps in time of `counts` sequences each. Any doubt reruns them all."""
        for operand in cases:
            target = operand.large_enough(target) if isinstance(operand, Carried) else target
        executor = self.executor(_for_masks(target, cases))
        with room_for(executor.executable, int(counts[0])):
            looped = run_steps(executor, shared, cases, counts)
        return looped or self.loop(executor.executable.attempts[1].target, shared, cases, counts)

    def likely_enough(self, target: Target, shared: Shared, cases: Sequence[Operand]) -> Target:
        """Return `target`, or a later attempt if a sample says that many cases would need that.

        Otherwise a batch with hundreds of findings in each case would run two or three times.
        """
        masks, count = cases[0], cases[0].shape[1]
        if target.backend == "jax" or target.numbers is not Numbers.LINEAR or count < _SAMPLED * 16:
            return target
        among, (least, share) = slice(None, None, count // _SAMPLED), _SAMPLING[target.dtype]
        if not isinstance(masks, Masks) or masks[:, among].findings() < least:
            return target
        executor, sample = self.executor(target), [operand[:, among] for operand in cases]
        (_, floor), *larger = executor.executable.attempts
        doubtful = run_chunks(executor, shared, sample, sample[0].shape[1])[0][0] <= floor
        if target.dtype != FLOAT32:  # Wide numbers are too dear to spend on impossible cases.
            doubtful &= self.possible(shared, sample[0], target.backend)
        if larger and doubtful.mean() > share:
            return self.likely_enough(larger[0].target, shared, cases)
        return target

    def possible(self, shared: Shared, masks: Operand, backend: str = "numpy") -> Bools:
        """Say which cases have a probability above zero, however small."""
        if not (count := masks.shape[1]):
            return np.zeros(0, dtype=bool)
        target = Target(registry.on_host(backend), Numbers.SUPPORT, FLOAT32, usual_cases(count))
        (logs,) = self.run(target, shared, [masks], count)
        possible: Bools = logs[0] > -np.inf
        return possible


def _doubts(executable: Executable, results: Sequence[Result]) -> tuple[Bools, bool]:
    """Mark the cases that may have underflowed or overflowed, and say if all sums are finite."""
    sound, sums_hold = np.all(results[0] > executable.attempts[0].floor, axis=0), True
    for port, result in zip(executable.results, results, strict=True):
        if port.kind is Kind.PLAIN and port.per_case:
            sound &= np.isfinite(result).all(axis=0)
        elif port.kind is Kind.PLAIN:
            sums_hold &= bool(np.isfinite(result).all())
    return ~sound, sums_hold


def _for_masks(target: Target, operands: Sequence[object]) -> Target:
    """Leave to NumPy the likelihoods that no float holds. Only it makes wide numbers of them."""
    if target.numbers is Numbers.WIDE and target.backend != "numpy":
        logs = [log for masks in operands if isinstance(masks, Masks) for log in masks.least_logs()]
        if min(logs, default=0) < _LEAST_LOG_AS_FLOAT:
            return Target("numpy", Numbers.WIDE)
    return target


def usual_cases(count: int) -> int | None:
    """Return `Target.cases` for a backend on the host, which takes a few cases one by one."""
    return 1 if count <= _FEW_CASES else None
