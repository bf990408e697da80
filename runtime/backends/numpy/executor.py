"""The executor that needs no compiling, and runs in every kind of number."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mncbn.ir.plan.executable import Executable, Numbers
from mncbn.ir.plan.packed import Kind, Port
from mncbn.ir.plan.routine import Routines
from mncbn.ir.plan.steps import Op
from mncbn.ir.values import Floats, Ints
from mncbn.runtime.arithmetic.base import Arithmetic
from mncbn.runtime.arithmetic.linear import Absolute, Linear, Support
from mncbn.runtime.arithmetic.logarithmic import Logarithmic
from mncbn.runtime.arithmetic.wide import Wide, WideArithmetic
from mncbn.runtime.backends.interpreter import run
from mncbn.runtime.executor import Executor
from mncbn.runtime.masks import Masks, Operand, Result

ARITHMETICS = {
    Numbers.LINEAR: Linear,
    Numbers.LOGARITHMIC: Logarithmic,
    Numbers.WIDE: WideArithmetic,
    Numbers.SUPPORT: Support,
    Numbers.ABSOLUTE: Absolute,
}


class NumpyExecutor(Executor):
    """Interprets routines."""

    def __init__(self, executable: Executable) -> None:
        assert isinstance(executable.code, Routines)
        super().__init__(executable)
        self._code, target = executable.code, executable.target
        self._arithmetic: Arithmetic = ARITHMETICS[target.numbers](target.dtype)
        #: Runs of posteriors of one size, each of which is normalised in one operation.
        sizes = (n for r in executable.results if r.kind is Kind.NORMALISED for n in r.sizes)
        self._blocks = [(len(list(same)), size) for size, same in itertools.groupby(sizes)]

    def prepare(self, shared: Sequence[Operand]) -> list[Any]:
        with np.errstate(all="ignore"):
            return run(
                self._code.once, self._arithmetic, list(map(self._arithmetic.numbers, shared))
            )

    def run(self, prepared: list[Any], cases: Sequence[Operand], out: Sequence[Result]) -> None:
        arithmetic, sliced, results = self._arithmetic, self._code.sliced, None
        with np.errstate(all="ignore"):
            operands = self.converted(cases)
            for picks in itertools.product(*map(np.eye, sliced.values())):
                selected = dict(zip(sliced, map(arithmetic.numbers, picks), strict=True))
                part = run(
                    self._code.per_case, arithmetic, operands, prepared, out[0].shape[1], selected
                )
                results = list(map(partial(_added, arithmetic), results, part)) if results else part
            assert results is not None
            self.deliver(results, out)

    @np.errstate(all="ignore")
    def loop(
        self, prepared: Any, cases: Sequence[Operand], out: Sequence[Result], counts: Ints
    ) -> None:
        if (target := self.executable.target).numbers is Numbers.LINEAR:  # For all steps at once.
            cases = [a.linear(target.dtype) if isinstance(a, Masks) else a for a in cases]
        super().loop(prepared, cases, out, counts)

    def converted(self, cases: Sequence[Operand]) -> list[Any]:
        """Return the operands in this executor's numbers."""
        pairs = zip(cases, self._ports, strict=False)
        return [as_numbers(self._arithmetic, port, operand) for operand, port in pairs]

    def deliver(self, results: Sequence[Any], out: Sequence[Result]) -> None:
        """Write a routine's outputs as their kinds ask."""
        for port, result, place in zip(self.executable.results, results, out, strict=True):
            if port.kind is Kind.LOG_TOTAL:
                place[...] = self._arithmetic.logarithm(result)
            elif port.kind is Kind.NORMALISED and port.sizes:
                self.normalise(self._arithmetic.floats(result, results[0]), place)
            elif port.kind is Kind.CARRY:
                place[...] = as_rows(self._arithmetic, result)
            elif port.sizes:
                place[...] = result if port.kind is Kind.STATES else self._arithmetic.floats(result)

    def normalise(self, beliefs: Floats, out: Floats) -> None:
        """Divide each posterior by its sum."""
        start = 0
        for count, size in self._blocks:
            rows = slice(start, start := start + count * size)
            block = beliefs[rows].reshape(count, size, -1)
            np.divide(block, block.sum(axis=1, keepdims=True), out=out[rows].reshape(block.shape))


def as_numbers(arithmetic: Arithmetic, port: Port, operand: Any) -> Any:
    """Convert an operand as its kind asks."""
    if port.kind is Kind.STATES:
        found = operand[np.repeat(np.arange(len(port.sizes)), port.sizes)]
        states = np.concatenate([np.zeros(0, int), *map(np.arange, port.sizes)])
        operand = ((found == states[:, np.newaxis]) | (found < 0)).astype(np.float64)
    elif port.kind is Kind.CARRY and isinstance(arithmetic, WideArithmetic):
        return Wide(operand[: len(operand) // 2], operand[len(operand) // 2 :])
    return operand if port.kind is Kind.UNIFORM else arithmetic.numbers(operand)


def as_rows(arithmetic: Arithmetic, carry: Any) -> Any:
    """Convert a carry to floats that lose nothing."""
    if isinstance(carry, Wide):
        return arithmetic.xp.concatenate([carry.mantissa, carry.exponent])
    return carry


def _added(arithmetic: Arithmetic, a: Any, b: Any) -> Any:
    return None if a is None else arithmetic.apply(Op.ADD, a, b)
