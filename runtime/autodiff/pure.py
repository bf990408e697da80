"""Inference as pure JAX functions of parameters and masks."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mncbn.compiler.compilation import Compilation
from mncbn.compiler.driver import Compiler
from mncbn.compiler.lowering.potentials import Scaling
from mncbn.compiler.transforms.backtracking import backtracked
from mncbn.compiler.transforms.pure import Answer, Argument, pack_masks, pack_pure
from mncbn.ir.errors import warn
from mncbn.ir.model import Model
from mncbn.ir.values import Variables
from mncbn.runtime.autodiff import primitive
from mncbn.runtime.autodiff.function import Chooser, Function, Host
from mncbn.runtime.cache import Cache
from mncbn.runtime.evidence import UNOBSERVED

Arguments = Mapping[Argument, Any]


class PureFunction:
    """A plan, wrapped to take and give JAX arrays."""

    def __init__(
        self,
        compilation: Compilation,
        model: Model,
        compiler: Compiler,
        host: Host,
        scaling: Scaling | None,
        logs: Collection[Argument],
        answer: Answer,
    ) -> None:
        """The arguments in `logs` come as logarithms. Potentials take `scaling`."""
        self._compilation, self._scaling = compilation, scaling
        self._logs, self._names = logs, tuple(model.variables)
        self._pack = partial(pack_pure, compilation.plan, model, logs, answer)
        self._compiler, self._host = compiler, host
        self._packings = Cache[tuple[Function, list[Argument]]]()

    def log_total(self, given: Arguments) -> jax.Array:
        """Return log P(evidence)."""
        (log,), log_scale = self._call(given)
        if self._scaling:
            return jnp.asarray(log + log_scale)
        # With no masks this is the log of 1, unrounded. NaN stays.
        return log if self._compilation.pattern.masked else log - log

    def beliefs(self, given: Arguments) -> list[jax.Array]:
        """Return an array for each of the question's groups of variables."""
        return self._call(given)[0]

    def states(self, given: Arguments, key: Any = None) -> tuple[dict[str, jax.Array], jax.Array]:
        """Return the best states or, given a `key`, drawn ones; and the log of the plan's total."""
        given = {argument: lax.stop_gradient(array) for argument, array in given.items()}
        (log, chosen), log_scale = self._call(given, key)
        possible, nothing = log[0] > -jnp.inf, np.int32(UNOBSERVED)
        found = jnp.unstack(jnp.where(possible, chosen[0], nothing))
        # A variable of one state is not among those chosen.
        states = dict.fromkeys(self._names, jnp.where(possible, np.int32(0), nothing))
        return states | dict(zip(self._compilation.chosen, found, strict=True)), log[0] + log_scale

    def _packed(self, apart: frozenset[Argument]) -> tuple[Function, list[Argument]]:
        packed, arguments = self._pack(apart)
        function = Function(packed, self._compiler, self._host)
        return choosing(function, self._compilation), arguments

    def _call(self, given: Arguments, key: Any = None) -> tuple[list[jax.Array], Any]:
        apart = _transformed(given)
        function, arguments = self._packings.get(apart, partial(self._packed, apart))
        dtype = np.dtype(jnp.result_type(float))
        log_scale: Any = 0.0
        arrays = {k: as_floats(given[k], dtype) for k in arguments if k in given}
        if scaling := self._scaling:
            log_scale = scaling.log_loose
            for name in scaling.axes:
                own = Argument("params", name)
                fixed = lax.stop_gradient(jnp.asarray(arrays[own]))
                spread = scaling.spread(name, fixed, jnp, as_logs=own in self._logs)
                arrays[Argument("spreads", name)] = spread.astype(dtype).reshape(1)
                log_scale += jnp.log(spread)
        operands = [*map(arrays.__getitem__, arguments), *uniforms_for(function, key)]
        return primitive.call(function, dtype, operands), log_scale


def choosing(sweep: Function, compilation: Compilation) -> Function:
    """Return a sweep with the way back through it, if its question chooses states."""
    if not compilation.question.chooses:
        return sweep
    return Chooser(sweep, partial(backtracked, sweep=compilation))


def uniforms_for(function: Function, key: Any) -> list[jax.Array]:
    """Return the last operand of a function that draws, or nothing if there is no `key`."""
    shapes = () if key is None else function.packed.operands[-1].arrays
    return [jax.random.uniform(key, (1, *shape), jnp.result_type(float)) for shape in shapes]


def _transformed(given: Arguments) -> frozenset[Argument]:
    """Name the few arguments that a `vmap` or a derivative seems to have singled out.

    They are traced in another way than most of their role. A wrong guess only costs time.
    """
    ways = {key: type(a) if isinstance(a, jax.core.Tracer) else None for key, a in given.items()}
    counts = Counter((key.role, way) for key, way in ways.items())
    usual = dict(pair for pair, _ in reversed(counts.most_common()))
    return frozenset(key for key, way in ways.items() if way is not usual[key.role])


def as_floats(array: Any, dtype: np.dtype[Any]) -> Any:
    """Convert an argument. NumPy converts its own arrays, with no compiling."""
    if isinstance(array, np.ndarray):
        with np.errstate(over="ignore"):
            return array.astype(dtype)
    return array if array.dtype == dtype else array.astype(dtype)


def in_range(given: Arguments, logs: Collection[Argument]) -> tuple[Arguments, frozenset[Argument]]:
    """Turn into logarithms the NumPy arrays that the caller's precision cannot hold."""
    info = np.finfo(jnp.result_type(float))

    def holds(values: Any) -> bool:
        return not ((values > 0) & ((values < info.tiny) | (values > info.max))).any()

    plain = {k: a for k, a in given.items() if isinstance(a, np.ndarray) and k not in logs}
    if not plain or holds(np.concatenate(list(plain.values()), None)):
        return given, frozenset(logs)
    with np.errstate(divide="ignore", invalid="ignore"):
        taken = {k: np.log(a, dtype=np.float64) for k, a in plain.items() if not holds(a)}
    return {**given, **taken}, frozenset([*logs, *taken])


def masks_of(indices: jax.Array, observed: Variables, host: Host) -> dict[str, jax.Array]:
    """Return masks for traced positions of states. Those of a position out of range are NaN."""
    sizes = [len(states) for states in observed.values()]
    dtype = np.dtype(jnp.result_type(float))
    if not sizes:
        return {}
    if host == "native" and jax.default_backend() == "cpu":  # XLA then has nothing to compile.
        encode: Any = partial(primitive.call, _encoder(tuple(sizes)), dtype)
        for _ in indices.shape[:-1]:
            encode = jax.vmap(encode)
        return dict(zip(observed, encode([indices]), strict=True))
    columns = np.repeat(np.arange(len(sizes)), sizes)
    found = indices[..., columns].astype(jnp.result_type(int))
    allowed = (found == np.concatenate(list(map(np.arange, sizes)))) | (found == UNOBSERVED)
    valid = (found >= UNOBSERVED) & (found < np.array(sizes, int)[columns])
    masks = jnp.where(valid, allowed.astype(dtype), jnp.nan)
    return dict(zip(observed, lax.split(masks, sizes, masks.ndim - 1), strict=True))


@functools.lru_cache
def _encoder(sizes: tuple[int, ...]) -> Function:
    return Function(pack_masks(sizes), Compiler(), "native")


def from_logits(logits: Mapping[str, Any], model: Model) -> dict[str, jax.Array]:
    """Return parameters with the zeros of the model's. Warn, if it can be seen, of any new zero."""
    convert, params, lost = _exp_within if model.potentials else _softmax_within, {}, []
    for name, rows in logits.items():
        support = model.params[name] > 0
        params[name] = found = convert(rows, support)
        if not isinstance(found, jax.core.Tracer):
            lost += [name] * bool((support & np.isfinite(rows) & (np.asarray(found) == 0)).any())
    if lost:
        warn(
            f"Some probabilities of {lost[0]!r} are too small for {jnp.result_type(float)}, and "
            "became zero. Give the logits themselves to the pure functions, with log_params=True."
        )
    return params


@jax.jit
def _softmax_within(logits: Any, support: Any) -> jax.Array:
    """Return rows of probabilities that are zero outside `support`."""
    rows = jax.nn.softmax(jnp.where(support, logits, -jnp.inf), axis=-1)
    # The derivative by a zero may overflow, and must then not be multiplied by that zero.
    return jnp.where(rows == 0, 0, rows)


def _exp_within(logits: Any, support: Any) -> jax.Array:
    """Return a factor's entries, which are zero outside `support`."""
    return jnp.exp(jnp.where(support, jnp.asarray(logits), -jnp.inf))
