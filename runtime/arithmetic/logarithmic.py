"""Arithmetic on logarithms in NumPy, for maxima and for sampling. It cannot underflow."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mncbn.ir.values import Floats, Ints
from mncbn.runtime.arithmetic.base import Arithmetic
from mncbn.runtime.arithmetic.pieces import FEWEST_TERMS, Arrays, in_pieces
from mncbn.runtime.masks import Masks, Operand


class Logarithmic(Arithmetic):
    """Products are sums of logs."""

    def numbers(self, operand: Operand) -> Floats:
        if isinstance(operand, Masks):
            return operand.logarithms(self._dtype)
        return np.asarray(np.log(operand), self._dtype)

    def logarithm(self, total: Floats) -> Floats:
        return total

    def fuse(self, a: Floats, b: Floats, axes: tuple[int, ...], maximum: bool) -> Floats:
        return self._reduced(operator.add, (a, b), axes, maximum) if axes else a + b

    def project(self, a: Floats, axes: tuple[int, ...], maximum: bool) -> Floats:
        return self._reduced(lambda terms: terms, (a,), axes, maximum) if axes else a

    def choose(self, factors: Sequence[tuple[Any, Ints, Any]], uniform: Any, cases: int) -> Any:
        terms = self._candidates(factors, cases)
        if uniform is not None:
            # A plan has room for two arrays of this size, so each replaces the last.
            terms = terms - terms.max(axis=0)
            terms = self.xp.exp(terms)
            terms = self.xp.cumsum(terms, axis=0)
            # A weight of zero is never drawn.
            return (terms[:-1] < (1 - uniform) * terms[-1]).sum(axis=0, dtype=np.int32)
        if len(terms) > 8:
            return terms.argmax(axis=0).astype(np.int32)
        # Over a few rows, comparisons are several times as fast, since they run along the cases.
        best, row = terms[0], self.xp.zeros(terms.shape[1], np.int32)
        for number in range(1, len(terms)):
            row = self.xp.maximum(row, (terms[number] > best) * np.int32(number))
            best = self.xp.maximum(best, terms[number])
        return row

    def _candidates(self, factors: Sequence[tuple[Any, Ints, Any]], cases: int) -> Any:
        """Return the log weight of each candidate in each case."""
        xp, flat, count = self.xp, [a.reshape(-1) for a, _, _ in factors], len(factors[0][1])

        def weights(among: slice) -> Any:
            terms = 0
            for entries, (a, rows, start) in zip(flat, factors, strict=True):
                places = rows[among, np.newaxis] + start
                if a.shape[1] > 1:
                    places = places * cases + xp.arange(cases, dtype=np.int32)
                terms = terms + entries.take(places, mode="clip")
            return terms

        if xp is not np or count <= (step := max(FEWEST_TERMS // cases, 1)):
            return xp.broadcast_to(weights(slice(None)), (count, cases))
        whole = np.empty((count, cases), self._dtype)
        for first in range(0, count, step):
            whole[first : first + step] = weights(slice(first, first + step))
        return whole

    def _reduced(
        self, terms: Callable[..., Floats], operands: Arrays, axes: tuple[int, ...], maximum: bool
    ) -> Floats:
        reduce, join = (self._max, np.maximum) if maximum else (self._log_sum, np.logaddexp)
        if self.xp is not np:
            return reduce(terms(*operands), axes)
        return in_pieces(
            lambda *parts: [reduce(terms(*parts), axes)],
            lambda first, second: [join(*first, *second)],
            operands,
            axes,
        )[0]

    def _log_sum(self, a: Floats, axes: tuple[int, ...]) -> Floats:
        xp, top = self.xp, self._max(a, axes)
        top = xp.where(top == -np.inf, 0, top)
        total: Floats = xp.log(self._sum(xp.exp(a - xp.expand_dims(top, axes)), axes)) + top
        return total
