"""What the interpreter needs of a kind of number."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mncbn.ir.plan.circuit import Circuit
from mncbn.ir.plan.steps import SLACK, Op, Top
from mncbn.ir.values import Floats, Ints
from mncbn.runtime.masks import Masks, Operand


class Arithmetic:
    """Operations on arrays that can be sliced, reshaped and transposed. See `ir.plan.routine`.

    What is written out here suits plain floats. The compiler gives each kind of number only the
    kernels that it has.
    """

    #: The array library.
    xp: Any = np

    def __init__(self, dtype: np.dtype[np.floating]) -> None:
        self._dtype = dtype

    def numbers(self, operand: Operand) -> Any:
        """Convert an operand or a constant."""
        if isinstance(operand, Masks):
            return operand.linear(self._dtype)
        return self.xp.asarray(operand, self._dtype)

    def floats(self, a: Any, total: Any = None) -> Floats:
        """Convert a result. Given the `total`, it may be scaled by any factor for each case."""
        converted: Floats = a
        return converted

    def logarithm(self, total: Any) -> Any:
        """Convert P(evidence) to its log."""
        return self.xp.log(total)

    def join(self, arrays: Sequence[Any]) -> Any:
        """Concatenate along the first axis."""
        return self.xp.concatenate(arrays)

    def scatter(self, a: Any, index: Ints, rows: int, maximum: bool = False) -> Any:
        """Add each row of floats to its place among `rows`, or keep the largest there."""
        out = np.full((rows, *a.shape[1:]), -np.inf if maximum else 0, a.dtype)
        (np.maximum if maximum else np.add).at(out, index, a)
        return out

    def apply(self, op: Op, *operands: Any) -> Any:
        """Work entry by entry."""
        xp = self.xp
        if op is Op.INVERT:
            return xp.where(operands[0] == 0, 0, 1 / operands[0])
        functions = {Op.ADD: xp.add, Op.NEGATE: xp.negative, Op.LOG: xp.log, Op.EXP: xp.exp}
        return functions[op](*operands)

    def repeat(self, a: Any, copies: int) -> Any:
        """Stack several copies along a new first axis."""
        return a if copies == 1 else self.xp.broadcast_to(a, (copies, *a.shape))

    def gate(self, a: Any, key: Any, fill: float) -> Any:
        return self.xp.where(key == 0, fill, a)

    def top(self, a: Any, how: Top) -> Any:
        xp, most = self.xp, a.max(axis=1)
        nothing, unit = (-np.inf, 0) if how.logs else (0, 1)
        most = xp.where(most == nothing, np.nan if how.strict else unit, most)
        most = xp.floor(most) if how.whole else most
        return most if how.logs else xp.where(a.min(1) < -(SLACK * a).sum(1), np.nan, most)

    def fuse(self, a: Any, b: Any, axes: tuple[int, ...], maximum: bool) -> Any:
        raise NotImplementedError

    def matmul(self, a: Any, b: Any) -> Any:
        raise NotImplementedError

    def project(self, a: Any, axes: tuple[int, ...], maximum: bool) -> Any:
        raise NotImplementedError

    def circuit(self, circuit: Circuit, operands: Sequence[Any], cases: int) -> Any:
        raise NotImplementedError

    def choose(self, factors: Sequence[tuple[Any, Ints, Any]], uniform: Any, cases: int) -> Any:
        """Each factor comes with each candidate's row, and what each case adds to that."""
        raise NotImplementedError

    def _max(self, a: Any, axes: tuple[int, ...]) -> Any:
        return a.max(axes)

    def _sum(self, a: Any, axes: tuple[int, ...]) -> Any:
        return a.sum(axes)
