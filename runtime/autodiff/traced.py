"""Lowers a plan to plain XLA: in chunks of cases, and in larger numbers after underflow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mncbn.ir.plan.executable import FLOAT64, Executable, Hardware, Numbers, Target
from mncbn.ir.plan.packed import Kind, PackedPlan
from mncbn.ir.plan.routine import Routines
from mncbn.runtime.arithmetic.base import Arithmetic
from mncbn.runtime.autodiff.arrays import cases_in, joined, parted
from mncbn.runtime.autodiff.function import Function
from mncbn.runtime.backends.interpreter import run
from mncbn.runtime.backends.xla.arithmetic import Xla, XlaCpu, XlaWide

Arrays = Sequence[jax.Array]
#: Takes one chunk's operands, and marks for the cases that only pad it, which may give anything.
_Chunk = Callable[[Arrays, jax.Array], Arrays]


def lowered(
    function: Function, dtype: Any, accelerated: bool, devices: int, *arrays: jax.Array
) -> Arrays:
    """Return a call's results."""
    ports, cases = function.packed.results[1:], cases_in(arrays, function.packed)
    operands = joined(jnp, arrays, function.packed.operands, cases)
    hardware = Hardware(devices=devices, accelerated=accelerated)
    target = Target("traced", Numbers.LINEAR, dtype, hardware=hardware)
    if function.packed.selects:
        target = target._replace(numbers=Numbers.WIDE, dtype=FLOAT64)
    results = _Lowering(function, dtype).attempt(target, operands, jnp.zeros(cases, bool))
    return parted(results if function.has_cases else [a[:, 0] for a in results], ports)


class _Lowering:
    def __init__(self, function: Function, dtype: Any) -> None:
        self._function = function if function.has_cases else function.batched(())
        self._packed, self._dtype = self._function.packed, dtype

    def attempt(self, target: Target, operands: Arrays, spare: jax.Array) -> Arrays:
        """Run in a target's numbers. A chunk in which they may have failed goes on to the next."""
        executable = self._function.emit(target._replace(cases=len(spare)))
        plain = Xla if target.hardware.accelerated else XlaCpu
        arithmetic = (XlaWide if target.numbers is Numbers.WIDE else plain)(target.dtype)
        evaluate = self._prepared(executable, arithmetic, operands)
        own, *larger = executable.attempts

        def one_chunk(pieces: Arrays, spare: jax.Array) -> Arrays:
            guard, found = evaluate(pieces)
            results = [a.astype(self._dtype) if a.dtype.kind == "f" else a for a in found]
            if not larger:
                return results
            trusted = jnp.all((guard > np.exp(own.floor)) | spare)
            for result, port in zip(found, self._packed.results[1:], strict=True):
                trusted &= jnp.all(jnp.isfinite(result) | (spare if port.per_case else False))
            rescued: Arrays = lax.cond(
                trusted, lambda: results, lambda: self.attempt(larger[0].target, pieces, spare)
            )
            return rescued

        return _in_chunks(one_chunk, self._packed, operands, spare, executable.chunk, self._dtype)

    def _prepared(
        self, executable: Executable, arithmetic: Arithmetic, operands: Arrays
    ) -> Callable[[Arrays], tuple[Any, Arrays]]:
        """Run what cases share. Return what gives a chunk's first result, and its other ones."""
        code, packed, chunk = executable.code, self._packed, executable.chunk
        assert isinstance(code, Routines)

        def numbers(arrays: Sequence[Any], per_case: bool) -> Any:
            # The barrier keeps XLA from repeating the caller's transposes inside every step.
            return lax.optimization_barrier(
                [
                    array if port.kind is Kind.UNIFORM else arithmetic.numbers(array)
                    for array, port in zip(arrays, packed.operands, strict=True)
                    if port.per_case == per_case
                ]
            )

        shared = run(code.once, arithmetic, numbers(operands, False))

        def evaluate(pieces: Arrays) -> tuple[Any, Arrays]:
            guard, *outputs = run(code.per_case, arithmetic, numbers(pieces, True), shared, chunk)
            outputs = [jnp.zeros((0, chunk), np.int32) if a is None else a for a in outputs]
            results: list[Any] = [
                a if port.kind is Kind.STATES else arithmetic.floats(a)
                for a, port in zip(outputs, packed.results[1:], strict=True)
            ]
            return guard, varying_alike(results, pieces)

        return evaluate


def _in_chunks(
    one_chunk: _Chunk,
    packed: PackedPlan,
    operands: Arrays,
    spare: jax.Array,
    chunk: int,
    dtype: Any,
) -> Arrays:
    if chunk == (count := len(spare)):
        return one_chunk(operands, spare)
    spare = jnp.pad(spare, (0, -count % chunk), constant_values=True)
    # A result without the cases is a sum over them, and linear in an operand that idles at zero.
    padded = [
        jnp.pad(a, [(0, 0), (0, -count % chunk)], constant_values=port.idle) if port.per_case else a
        for a, port in zip(operands, packed.operands, strict=True)
    ]
    ports, turns = packed.results[1:], -(-count // chunk)

    def turn(number: jax.Array, results: list[jax.Array]) -> list[jax.Array]:
        start = number * chunk
        pieces = [
            lax.dynamic_slice_in_dim(a, start, chunk, axis=1) if port.per_case else a
            for a, port in zip(padded, packed.operands, strict=True)
        ]
        parts = one_chunk(pieces, lax.dynamic_slice_in_dim(spare, start, chunk))
        return [
            lax.dynamic_update_slice_in_dim(result, new, start, 1)
            if port.per_case
            else result + new
            for result, new, port in zip(results, parts, ports, strict=True)
        ]

    zeros = [
        jnp.zeros(
            packed.shape(port, turns * chunk), np.int32 if port.kind is Kind.STATES else dtype
        )
        for port in ports
    ]
    results = lax.fori_loop(0, turns, turn, varying_alike(zeros, operands))
    return [a[:, :count] if port.per_case else a for a, port in zip(results, ports, strict=True)]


def varying_alike(arrays: Arrays, others: Arrays) -> list[jax.Array]:
    """Under `shard_map`, mark `arrays` as differing along each mesh axis that `others` do."""

    def axes(array: jax.Array) -> frozenset[Any]:
        return frozenset(jax.typeof(array).manual_axis_type.varying)

    if not (every := frozenset().union(*map(axes, others))):
        return list(arrays)
    return [
        lax.pcast(array, tuple(missing), to="varying")
        if (missing := every - axes(array))
        else array
        for array in arrays
    ]
