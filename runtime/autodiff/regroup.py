"""Joins and cuts many small arrays in one call. XLA would compile a kernel for each of them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mncbn.compiler.driver import Compiler
from mncbn.compiler.transforms.builder import PlanBuilder
from mncbn.ir.plan.factors import Constant
from mncbn.ir.plan.packed import Kind, PackedPlan, Port
from mncbn.ir.plan.steps import Slot
from mncbn.runtime.autodiff import primitive
from mncbn.runtime.autodiff.function import Function, Host

Shapes = tuple[tuple[int, ...], ...]


def joined(arrays: Sequence[Any], host: Host) -> jax.Array:
    """Return the entries of arrays of one type, end to end."""
    return regrouped(arrays, [(sum(array.size for array in arrays),)], host)[0]


def regrouped(
    arrays: Sequence[Any], shapes: Sequence[tuple[int, ...]], host: Host
) -> list[jax.Array]:
    """Return the entries of arrays of one type, in order, as arrays of other `shapes`."""
    if host != "native" or jax.default_backend() != "cpu":
        pieces = jax.lax.split(jnp.concatenate(arrays, None), list(map(math.prod, shapes)))
        return list(map(jnp.reshape, pieces, shapes))
    arrays = [array for array in arrays if array.size]
    copy = _copy(tuple(array.shape for array in arrays), tuple(shapes))
    return primitive.call(copy, np.dtype(arrays[0].dtype), arrays)


@functools.lru_cache
def _copy(before: Shapes, after: Shapes) -> Function:
    builder, size = PlanBuilder({}), sum(map(math.prod, before))
    whole = builder.input((builder.label(size),), Slot(0, 0))
    guard = builder.input((), Constant.of("one", np.ones(())))
    results = (Port((1,), kind=Kind.LOG_TOTAL), Port((size,), arrays=after))
    packed = PackedPlan(builder.whole([guard, whole]), (Port((size,), arrays=before),), results)
    return Function(packed, Compiler(), "native")
