"""Ordinary arithmetic in JAX, written so that XLA compiles it well on each kind of device."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mncbn.ir.plan.circuit import Circuit
from mncbn.ir.plan.executable import Numbers, Target
from mncbn.ir.plan.steps import Fill, Op
from mncbn.ir.values import Ints
from mncbn.runtime.arithmetic.base import Arithmetic
from mncbn.runtime.arithmetic.logarithmic import Logarithmic
from mncbn.runtime.arithmetic.wide import Wide, WideArithmetic
from mncbn.runtime.backends.xla.circuit import run_circuit

#: XLA:CPU unrolls a sum of up to this many terms and vectorises across the cases.
_LONGEST_SUM = 32
#: A longer sum is not unrolled if its operands are transposed in the same loop.
_LONGEST_TRANSPOSING_SUM = 4
#: Below this many multiply-adds a chunk, it matters more that steps fuse into few kernels.
_SMALL = 8192


class _Traced(Arithmetic):
    xp = jnp
    #: For the `jit` that traces this arithmetic.
    compiler_options: ClassVar[Mapping[str, Any]] = {}

    def scatter(self, a: Any, index: Ints, rows: int, maximum: bool = False) -> Any:
        place = jnp.full((rows, *a.shape[1:]), -np.inf if maximum else 0, a.dtype).at[index]
        return place.max(a) if maximum else place.add(a)

    def _max(self, a: Any, axes: tuple[int, ...]) -> Any:
        """As `_sum`, for a maximum."""
        return lax.reduce(a, np.array(-np.inf, a.dtype), lambda x, y: lax.select(x < y, y, x), axes)

    def _sum(self, a: Any, axes: tuple[int, ...]) -> Any:
        """Sum over `axes`, in a form that XLA:CPU compiles itself.

        By default it hands a plain sum or maximum to the YNN library, which is ten times slower on
        our shapes and has given wrong results.
        """
        return lax.reduce(a, np.zeros((), a.dtype), _add, axes) if axes else a


class Xla(_Traced):
    """Sums and products of traced arrays, left to XLA to fuse, as suits an accelerator."""

    def fuse(self, a: jax.Array, b: jax.Array, axes: tuple[int, ...], maximum: bool) -> jax.Array:
        return self._sum_of_products([a, b], axes)

    def matmul(self, a: jax.Array, b: jax.Array) -> jax.Array:
        # A GPU would otherwise round float32 operands to 10 bits.
        return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)

    def project(self, a: jax.Array, axes: tuple[int, ...], maximum: bool) -> jax.Array:
        return self._sum_of_products([a], axes)

    def circuit(self, circuit: Circuit, operands: Sequence[jax.Array], cases: int) -> jax.Array:
        def level(_: Op | Fill | None, terms: Sequence[jax.Array]) -> jax.Array:
            return functools.reduce(lax.add, terms)

        rows: jax.Array = run_circuit(circuit, operands, cases, self.numbers, lax.mul, level)
        return rows

    def _sum_of_products(self, arrays: Sequence[jax.Array], axes: tuple[int, ...]) -> jax.Array:
        return functools.reduce(jnp.multiply, arrays).sum(axes)


class XlaCpu(Xla):
    """For a CPU under default options, which are all that a caller's `jit` leaves us."""

    def _sum_of_products(self, arrays: Sequence[jax.Array], axes: tuple[int, ...]) -> jax.Array:
        """Take a long sum in stages of short ones."""
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        room, runs = _LONGEST_SUM, {}
        for axis in reversed(axes):
            runs[axis] = max(run for run in range(1, room + 1) if shape[axis] % run == 0)
            room //= runs[axis]
        if math.prod(runs.values()) in (1, math.prod(shape[axis] for axis in axes)):
            total: jax.Array = self._sum(functools.reduce(jnp.multiply, arrays), axes)
            return total

        def in_runs(array: jax.Array) -> jax.Array:
            sizes = enumerate(array.shape)
            parts = [(n // runs[axis], runs[axis]) if axis in runs else (n,) for axis, n in sizes]
            return array.reshape([extent for part in parts for extent in part])

        product = functools.reduce(jnp.multiply, map(in_runs, arrays))
        partial = self._sum(product, tuple(axis + n + 1 for n, axis in enumerate(axes)))
        # The barrier keeps XLA from joining the stages again.
        return self._sum_of_products([lax.optimization_barrier(partial)], axes)


class XlaCpuTuned(XlaCpu):
    """For a CPU under our own `jit`, where sums run as fast as matrix products."""

    compiler_options: ClassVar[Mapping[str, Any]] = {
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
        "xla_cpu_prefer_vector_width": 512,
        # This pass would remove the barriers before steps are fused.
        "xla_disable_hlo_passes": "cse_barrier_expander",
    }

    def _sum_of_products(self, arrays: Sequence[jax.Array], axes: tuple[int, ...]) -> jax.Array:
        """Keep XLA from fusing a sum with its neighbours: it would repeat work, unvectorised."""
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        if math.prod(shape) < _SMALL:
            return super()._sum_of_products(arrays, axes)
        if math.prod(arrays[0].shape[axis] for axis in axes) > _LONGEST_TRANSPOSING_SUM:
            arrays = list(map(lax.optimization_barrier, arrays))
        result = super()._sum_of_products(arrays, axes)
        return lax.optimization_barrier(result) if axes else result

    def _sum(self, a: Any, axes: tuple[int, ...]) -> Any:
        return a.sum(axes)


class XlaCpuSerial(XlaCpuTuned):
    """For chunks that our own threads spread over the cores. XLA's would only add waits."""

    compiler_options: ClassVar[Mapping[str, Any]] = {
        **XlaCpuTuned.compiler_options,
        "xla_disable_hlo_passes": "cse_barrier_expander,cpu-parallel-task-assigner",
    }


def for_own_jit(target: Target, share: int) -> Xla | XlaLogarithmic:
    """Return the fastest arithmetic on JAX's devices. A case too large to share may come alone."""
    if target.numbers is Numbers.LOGARITHMIC:
        return XlaLogarithmic(target.dtype)
    kind = Xla if target.hardware.accelerated else XlaCpuSerial if share > 1 else XlaCpuTuned
    return kind(target.dtype)


class XlaLogarithmic(Logarithmic, _Traced):
    """Arithmetic on traced logarithms."""


class XlaWide(WideArithmetic, _Traced):
    """Traced numbers that cannot underflow."""

    logarithmic = XlaLogarithmic

    def circuit(self, circuit: Circuit, operands: Sequence[Wide], cases: int) -> Any:
        def multiply(a: Wide, b: Wide) -> Wide:
            return Wide(a.mantissa * b.mantissa, a.exponent + b.exponent)

        def level(operation: Op | Fill | None, terms: Sequence[Wide]) -> Wide:
            if isinstance(operation, Fill):
                return self.gate(terms[0], terms[1], operation.value)
            return self.apply(operation, terms[0]) if operation else self.add(terms)

        return run_circuit(circuit, operands, cases, self.numbers, multiply, level)

    def _max(self, a: Any, axes: tuple[int, ...]) -> Any:
        return a.max(axes) if _may_be_spread(a, axes) else super()._max(a, axes)

    def _sum(self, a: Any, axes: tuple[int, ...]) -> Any:
        return a.sum(axes) if _may_be_spread(a, axes) else super()._sum(a, axes)

    def _exp2(self, whole: Any) -> Any:
        """Adding 2**52 leaves a whole number in the lowest bits, which become the exponent's."""
        field = lax.bitcast_convert_type(jnp.maximum(whole + (2.0**52 + 1023), 2.0**52), np.int64)
        return lax.bitcast_convert_type(field << 52, np.float64)

    def _frexp(self, values: Any) -> Any:
        """XLA has no subnormal numbers, so this takes far fewer operations than `jnp.frexp`."""
        bits = lax.bitcast_convert_type(values, np.int64)
        field = (bits >> 52) & 0x7FF
        mantissa = lax.bitcast_convert_type(bits & ~(0x7FF << 52) | 1022 << 52, np.float64)
        mantissa = jnp.where(field == 0, 0, jnp.where(field == 0x7FF, values, mantissa))
        return mantissa, (field - 1022).astype(np.float64)


jax.tree_util.register_dataclass(Wide, ["mantissa", "exponent"], [])


def _may_be_spread(a: jax.Array, axes: tuple[int, ...]) -> bool:
    """The cases come last. They may lie on several devices, across which only XLA can reduce."""
    return a.ndim - 1 in axes


def _add(x: jax.Array, y: jax.Array) -> jax.Array:
    return lax.select(y == 0, x, x + y)
