"""Arithmetic that cannot underflow: every entry carries an exponent of its own.

Scaling whole messages would not do. When many findings favour one state and many others its rival,
the loser would be flushed to zero inside one array before it could recover.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mncbn.ir.plan.steps import LEAST_LOG, Op, Top
from mncbn.ir.values import Floats, Ints
from mncbn.runtime.arithmetic.base import Arithmetic
from mncbn.runtime.arithmetic.logarithmic import Logarithmic
from mncbn.runtime.arithmetic.pieces import Arrays, in_pieces
from mncbn.runtime.masks import Masks, Operand

#: The exponent of infinity and NaN, which no float in a sum with them then outweighs.
ABOVE_FLOATS = 1025


@dataclass(frozen=True, slots=True)
class Wide:
    """The numbers `mantissa * 2**exponent`. The exponent of zero is minus infinity."""

    mantissa: Any
    exponent: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.mantissa.shape)

    def reshape(self, shape: tuple[int, ...]) -> Wide:
        return Wide(self.mantissa.reshape(shape), self.exponent.reshape(shape))

    def transpose(self, axes: tuple[int, ...]) -> Wide:
        return Wide(self.mantissa.transpose(axes), self.exponent.transpose(axes))

    def __getitem__(self, index: Any) -> Wide:
        return Wide(self.mantissa[index], self.exponent[index])


class WideArithmetic(Arithmetic):
    """Sums, maxima and products of `Wide` arrays."""

    #: Makes the choices.
    logarithmic: type[Logarithmic] = Logarithmic

    def numbers(self, operand: Operand) -> Wide:
        if not isinstance(operand, Masks):
            return self._wide(operand)
        values, scales = operand.allowed().astype(self._dtype), np.ones(operand.shape)
        for rows, weights, top in operand.likelihoods():
            values[rows] *= weights
            scales[rows] = top
        return self.fuse(self._wide(values), self.apply(Op.INVERT, self._wide(scales)), (), False)

    def floats(self, a: Wide, total: Wide | None = None) -> Floats:
        exponent = a.exponent if total is None else a.exponent - total.exponent
        exponent = self.xp.clip(self.xp.nan_to_num(exponent), -2000, 2000).astype(np.int32)
        values: Floats = self.xp.ldexp(a.mantissa, exponent)
        return values

    def logarithm(self, total: Wide) -> Floats:
        logs: Floats = self.xp.log(total.mantissa) + total.exponent * math.log(2)
        return logs

    def join(self, arrays: Sequence[Any]) -> Any:
        if not isinstance(arrays[0], Wide):  # States are plain integers.
            return self.xp.concatenate(arrays)
        parts = zip(*((a.mantissa, a.exponent) for a in arrays), strict=True)
        return Wide(*map(self.xp.concatenate, parts))

    def fuse(self, a: Wide, b: Wide, axes: tuple[int, ...], maximum: bool) -> Wide:
        def reduce(m: Any, e: Any, n: Any, f: Any) -> Arrays:
            total = self.project(Wide(m * n, e + f), axes, maximum)
            return total.mantissa, total.exponent

        def join(first: Arrays, second: Arrays) -> Arrays:
            both = Wide(*map(np.stack, zip(first, second, strict=True)))
            total = self.project(both, (0,), maximum)
            return total.mantissa, total.exponent

        parts = a.mantissa, a.exponent, b.mantissa, b.exponent
        return Wide(*(in_pieces(reduce, join, parts, axes) if self.xp is np else reduce(*parts)))

    def project(self, a: Wide, axes: tuple[int, ...], maximum: bool) -> Wide:
        if not axes:
            return self._wide(a.mantissa, a.exponent)
        top = _finite(self.xp, self._max(a.exponent, axes))
        terms = a.mantissa * self._exp2(a.exponent - self.xp.expand_dims(top, axes))
        return self._wide(terms.max(axes) if maximum else self._sum(terms, axes), top)

    def add(self, terms: Sequence[Wide]) -> Wide:
        """Add arrays entry by entry."""
        top = _finite(self.xp, functools.reduce(self.xp.maximum, (a.exponent for a in terms)))
        first, *others = (a.mantissa * self._exp2(a.exponent - top) for a in terms)
        return self._wide(sum(others, first), top)

    def repeat(self, a: Wide, copies: int) -> Wide:
        return Wide(super().repeat(a.mantissa, copies), super().repeat(a.exponent, copies))

    def scatter(self, a: Wide, index: Ints, rows: int, maximum: bool = False) -> Wide:
        plain = super().scatter
        top = _finite(self.xp, plain(a.exponent, index, rows, maximum=True))
        return self._wide(plain(a.mantissa * self._exp2(a.exponent - top[index]), index, rows), top)

    def gate(self, a: Wide, key: Wide, fill: float) -> Wide:
        xp, closed = self.xp, key.mantissa == 0
        exponent = xp.where(closed, 0.0 if fill else -np.inf, a.exponent)
        return Wide(xp.where(closed, fill, a.mantissa), exponent)

    def top(self, a: Wide, how: Top) -> Wide:
        return self._wide(super().top(self.floats(a), how))

    def choose(self, factors: Sequence[tuple[Any, Ints, Any]], uniform: Any, cases: int) -> Any:
        logs = [(self.logarithm(a), rows, start) for a, rows, start in factors]
        return self.logarithmic(self._dtype).choose(logs, uniform, cases)

    def apply(self, op: Op, *operands: Wide) -> Wide:
        xp, a = self.xp, operands[0]
        if op is Op.ADD:
            return self.add(operands)
        if op is Op.NEGATE:
            return Wide(-a.mantissa, a.exponent)
        if op is Op.INVERT:
            return self._wide(xp.where(a.mantissa == 0, 0, 1 / a.mantissa), -a.exponent)
        if op is Op.LOG:
            return self._wide(self.logarithm(a))
        logs = self.floats(a)
        power = xp.where(logs < LEAST_LOG, -np.inf, logs) / math.log(2)
        whole = xp.floor(xp.where(xp.isfinite(power), power, 0))
        return self._wide(xp.exp2(power - whole), whole)

    def _wide(self, values: Any, exponent: Any = 0.0) -> Wide:
        """Return `values * 2**exponent`, with mantissas from a half to one."""
        mantissa, shift = self._frexp(self.xp.asarray(values, dtype=np.float64))
        return Wide(mantissa, self.xp.where(mantissa == 0, -np.inf, exponent + shift))

    def _exp2(self, whole: Any) -> Any:
        """Return two to the power of whole numbers, none of which is positive."""
        return np.exp2(whole)

    def _frexp(self, values: Any) -> Any:
        mantissa, shift = np.frexp(values)
        return mantissa, np.where(np.isfinite(values), shift, ABOVE_FLOATS)


def _finite(xp: Any, exponent: Any) -> Any:
    return xp.where(exponent == -np.inf, 0, exponent)
