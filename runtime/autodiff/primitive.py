"""The JAX primitive that runs a packed plan on a caller's arrays.

Its rules for `vmap`, `jvp` and transposition rewrite the plan. So a plan sees a whole batch at
once, and every derivative is one call again.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from inspect import signature
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import ad, batching, mlir

from mncbn.ir.errors import ModelError
from mncbn.runtime.autodiff import custom_call, traced
from mncbn.runtime.autodiff.arrays import by_port, cases_in, joined, parted, result_types
from mncbn.runtime.autodiff.function import Chooser, Function

_plan_p = Primitive("mncbn_plan")
#: What that becomes without the kernels. JAX caches its lowering, and has one for each platform.
_traced_p = Primitive("mncbn_traced")
_plan_p.multiple_results = _traced_p.multiple_results = True


def call(function: Function, dtype: Any, arrays: Sequence[jax.Array]) -> list[jax.Array]:
    """Return the arrays of a plan's results, given those of its operands.

    They are of `dtype`, but that an operand may hold integers.
    """
    arrays = traced.varying_alike(list(map(_whole, arrays)), arrays)
    return list(_plan_p.bind(*arrays, function=function, dtype=dtype))


def _whole(array: jax.Array) -> jax.Array:
    """One case's array is small, so each device gets all of it."""
    sharding = jax.typeof(array).sharding
    if not any(sharding.spec):
        return array
    whole: jax.Array = jax.sharding.reshard(array, sharding.update(spec=jax.P()))
    return whole


def _eagerly(*arrays: jax.Array, function: Function, dtype: Any) -> list[jax.Array]:
    """Outside `jit`, the host answers in less time than XLA would take to compile."""
    packed, cases = function.packed, cases_in(arrays, function.packed)
    results = function(*joined(np, list(map(np.asarray, arrays)), packed.operands, cases))
    pairs = zip(
        parted(results, packed.results[1:]), result_types(packed, cases, dtype), strict=True
    )
    with np.errstate(all="ignore"):
        found = [np.asarray(array, kind) for array, (_, kind) in pairs]
    return list(jax.device_put(found, _placement(arrays)))


def _placement(arrays: Sequence[Any]) -> jax.sharding.Sharding | None:
    """Return where results belong: whole, on the devices that the arguments are committed to."""
    shardings = [a.sharding for a in arrays if isinstance(a, jax.Array) and a.committed]
    if len(places := {frozenset(sharding.device_set) for sharding in shardings}) > 1:
        devices = " and ".join(sorted(str(sorted(map(str, place))) for place in places))
        raise ModelError(f"The arguments lie on {devices}. Bring them together with device_put.")
    meshed = [s.update(spec=jax.P()) for s in shardings if isinstance(s, jax.NamedSharding)]
    return next(iter(meshed or shardings), None)


def _abstractly(*arrays: Any, function: Function, dtype: Any) -> list[Any]:
    model = arrays[0] if arrays else jax.typeof(np.float32(0))
    whole = model.sharding.update(spec=jax.P())
    return [
        model.update(shape=shape, dtype=kind, sharding=whole, weak_type=False)
        for shape, kind in result_types(function.packed, cases_in(arrays, function.packed), dtype)
    ]


def _devices(context: Any) -> tuple[int, bool]:
    """Count the devices that a program runs on, and say whether each of them runs on its own."""
    axes = context.module_context.axis_context
    manual = getattr(axes, "manual_axes", ())
    devices = axes.mesh.size if manual else getattr(axes, "num_devices", 1)
    return devices, devices == 1 or (bool(manual) and set(manual) == set(axes.mesh.axis_names))


def _lowered(context: Any, *values: Any, function: Function, dtype: Any) -> Any:
    """Call the native kernels where each CPU runs on its own, and else write XLA operations."""
    (devices, apart), cases = _devices(context), cases_in(context.avals_in, function.packed)
    if apart and tuple(context.module_context.platforms) == ("cpu",):
        results = custom_call.lowered(context, values, function, dtype, cases, devices)
        if results is not None:
            return results

    def bind(*arrays: jax.Array) -> Any:
        return _traced_p.bind(*(a.astype(dtype) for a in arrays), function=function, dtype=dtype)

    return mlir.lower_fun(bind)(context, *values)


def _as_xla(on_cpu: bool, context: Any, *values: Any, function: Function, dtype: Any) -> Any:
    devices, apart = _devices(context)
    operations = partial(traced.lowered, function, dtype, not on_cpu, 1 if apart else devices)
    with jax.enable_x64(True):  # Wide numbers have 64 bits, whatever the caller's have.
        # An export for several platforms passes their index on, in the default type of integer.
        long = ir.RankedTensorType.get((), ir.IntegerType.get_signless(64))
        indices = [stablehlo.convert(long, index) for index in context.dim_var_values]
        return mlir.lower_fun(operations)(context.replace(dim_var_values=indices), *values)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, function: Function, dtype: Any) -> Any:
    groups = by_port(tangents, function.packed.operands)
    moving = tuple(
        n for n, group in enumerate(groups) if any(type(t) is not ad.Zero for t in group)
    )
    given = [ad.instantiate_zeros(tangent) for number in moving for tangent in groups[number]]
    results = call(function, dtype, primals)
    return results, call(function.linearized(moving), dtype, [*primals, *given])


def _transpose(cotangents: Sequence[Any], *arrays: Any, function: Function, dtype: Any) -> Any:
    ports = function.packed.operands
    groups = by_port(arrays, ports)
    linear = tuple(n for n, group in enumerate(groups) if any(map(ad.is_undefined_primal, group)))
    known = [array for n, group in enumerate(groups) if n not in linear for array in group]
    given = [*known, *map(ad.instantiate_zeros, cotangents)]
    results = by_port(call(function.transposed(linear), dtype, given), [ports[n] for n in linear])
    found = dict(zip(linear, results, strict=True))
    return [
        found[n][place] if ad.is_undefined_primal(array) else None
        for n, group in enumerate(groups)
        for place, array in enumerate(group)
    ]


def _batch(arrays: Sequence[Any], axes: Sequence[Any], *, function: Function, dtype: Any) -> Any:
    """If the new axis is spread over explicit axes of a mesh, each device takes its own share."""
    place = -1 if function.has_cases and not isinstance(function, Chooser) else 0
    types = result_types(function.packed, 1, dtype)
    out_axes = [place % (len(shape) + 1) for shape, _ in types]
    local = partial(_mapped, function, dtype, axes, place)
    for array, axis in zip(arrays, axes, strict=True):
        sharding = jax.typeof(array).sharding
        if axis is not None and (names := sharding.spec[axis]):
            specs = [jax.P() if at is None else jax.P(*[None] * at, names) for at in axes]
            spread = jax.shard_map(
                local,
                mesh=sharding.mesh,
                in_specs=tuple(specs),
                out_specs=[jax.P(*[None] * at, names) for at in out_axes],
                axis_names={names} if isinstance(names, str) else set(names),
            )
            shardings = [sharding.update(spec=spec) for spec in specs]
            return spread(*jax.sharding.reshard(list(arrays), shardings)), out_axes
    return local(*arrays), out_axes


def _mapped(
    function: Function, dtype: Any, axes: Sequence[Any], place: int, *arrays: jax.Array
) -> list[jax.Array]:
    """Run on arrays that have a new axis, which the results get at `place`."""
    pairs, ports = list(zip(arrays, axes, strict=True)), function.packed.operands
    size = next(array.shape[axis] for array, axis in pairs if axis is not None)
    shapes = (a.shape if at is None else a.shape[:at] + a.shape[at + 1 :] for a, at in pairs)
    cases = cases_in([jax.ShapeDtypeStruct(shape, dtype) for shape in shapes], function.packed)
    if not size:
        types = result_types(function.packed, cases, dtype)
        return [jnp.moveaxis(jnp.zeros((0, *shape), kind), 0, place) for shape, kind in types]
    groups = by_port(pairs, ports)
    mapped = tuple(n for n, group in enumerate(groups) if any(at is not None for _, at in group))

    def aligned(array: jax.Array, axis: int | None) -> jax.Array:
        if axis is None:
            array, axis = jax.lax.broadcast(array, (size,)), 0
        return array if axis == place % array.ndim else jnp.moveaxis(array, axis, place)

    if not isinstance(function, Chooser):
        given = [aligned(*p) if n in mapped else p[0] for n, g in enumerate(groups) for p in g]
        return call(function.batched(mapped, size), dtype, given)

    # Nothing is summed over the cases of a choice, so the new axis can simply join theirs.
    varying = tuple(n for n, port in enumerate(ports) if port.per_case or n in mapped)
    given = []
    for number, (group, port) in enumerate(zip(groups, ports, strict=True)):
        for (array, axis), shape in zip(group, port.arrays, strict=True):
            if number in varying:
                array = aligned(array, axis).reshape(size, cases if port.per_case else 1, *shape)
                array = jnp.broadcast_to(array, (size, cases, *shape)).reshape(size * cases, *shape)
            given.append(array)
    results = call(function.varying(varying), dtype, given)
    return [result.reshape(size, cases, *result.shape[1:]) for result in results]


_plan_p.def_impl(_eagerly)
_plan_p.def_abstract_eval(_abstractly)
_traced_p.def_abstract_eval(_abstractly)
mlir.register_lowering(_traced_p, partial(_as_xla, False))
mlir.register_lowering(_traced_p, partial(_as_xla, True), platform="cpu")
# A rule that JAX caches sees no earlier call, and so merges none. JAX calls this flag temporary.
if "cacheable" in signature(mlir.register_lowering).parameters:
    mlir.register_lowering(_plan_p, _lowered, cacheable=False)
else:
    mlir.register_lowering(_plan_p, _lowered)
ad.primitive_jvps[_plan_p] = _jvp
ad.primitive_transposes[_plan_p] = _transpose
batching.primitive_batchers[_plan_p] = _batch
