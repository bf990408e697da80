"""Lowers a plan to one call from XLA into the native kernels, which handle underflow themselves."""

from __future__ import annotations

import hashlib
import weakref
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir

from mncbn.ir.plan.executable import Numbers, Target
from mncbn.ir.plan.packed import Port
from mncbn.ir.plan.tape import Tape
from mncbn.runtime.autodiff import merging
from mncbn.runtime.autodiff.function import Function
from mncbn.runtime.backends import registry
from mncbn.runtime.runners.runner import usual_cases

#: Compiled code may outlive a release, so a change to the tape's format needs a new name.
_NAME = "mncbn_tape_2"
#: The tape's words, terms and constants come before the operands.
_TAPE_PARTS = 3
#: What each call that has been written runs.
_FUNCTIONS = weakref.WeakValueDictionary[str, Function]()


def lowered(
    context: Any, values: Sequence[Any], function: Function, dtype: Any, cases: int, devices: int
) -> Any:
    """Return the call's results, or None if the kernels are not to be had or have no room."""
    if function.host != "native" or not _registered():
        return None
    function = function if function.has_cases else function.batched(())
    write = partial(_written, values=values, dtype=dtype, cases=cases, devices=devices)
    for call in merging.earlier_calls(_NAME, values, _TAPE_PARTS):
        theirs = call.attributes["mhlo.backend_config"]
        earlier = theirs["cases"].value == cases and _FUNCTIONS.get(theirs["digest"].value)
        if not earlier or (readers := merging.dependents(call, values)) is None:
            continue
        both, count = function.after(earlier), len(call.results)
        types = [jax.core.ShapedArray(result.type.shape, dtype) for result in call.results]
        if both and (found := write(context, both, [*types, *context.avals_out])):
            tape = [part.owner for part in call.operands[:_TAPE_PARTS]]
            merging.replace(call, found[:count], readers)
            for part in tape:
                part.erase()
            return merging.replaceable(found[count:])
    found = write(context, function, context.avals_out)
    return found and merging.replaceable(found)


def _written(
    context: Any,
    function: Function,
    results: Sequence[Any],
    *,
    values: Sequence[Any],
    dtype: Any,
    cases: int,
    devices: int,
) -> list[Any] | None:
    hardware = registry.hardware("native")
    target = Target("called", dtype=dtype, cases=usual_cases(cases), hardware=hardware)
    if not isinstance(tape := (executable := function.emit(target)).code, Tape):
        return None
    attempts = [
        (own.dtype.itemsize, own.numbers is Numbers.WIDE, np.exp(floor))
        for own, floor in executable.attempts
        if own.dtype.itemsize >= dtype.itemsize
    ]
    # As 32-bit words, since the caller's JAX may have no wider ones.
    code = [part.view(np.uint32) for part in (tape.words, tape.terms, tape.constants)]
    packed = function.packed
    digest = hashlib.sha256(repr([*map(len, code), packed.operands, packed.results]).encode())
    for part in code:
        digest.update(part.data)
    _FUNCTIONS[digest.hexdigest()] = function
    found = jax.ffi.ffi_lowering(_NAME)(
        context.replace(avals_in=[*map(jax.typeof, code), *context.avals_in], avals_out=results),
        *map(mlir.ir_constant, code),
        *values,
        digest=digest.hexdigest(),
        operands=_words(packed.operands),
        results=_words(packed.results[1:]),
        itemsize=np.int64(dtype.itemsize),
        cases=np.int64(cases),
        threads=np.int64(max(tape.threads // devices, 1)),
        room=np.int64(min(function.compiler.limits.memory, 2**62) // devices),
        attempts=np.ravel(attempts),
    )
    return list(found)


def _words(ports: Sequence[Port]) -> Any:
    words = [word for port in ports for word in (port.per_case, port.idle, len(port.arrays))]
    return np.array(words, np.int64)


@cache
def _registered() -> bool:
    from mncbn.runtime.backends.native import _kernels

    if handler := _kernels.xla_handler():
        jax.ffi.register_ffi_target(_NAME, handler, platform="cpu")
    return handler is not None
