"""A sequence as pure JAX functions: `lax.scan` over strides of steps.

JAX can differentiate the scan itself by logarithms, since those move each entry of a carry in
proportion to its size. A plain probability can move an entry that is zero or tiny by more than a
float holds. So the derivative by one is taken within each stride, between the carry from its past
and that from its future, and no tangent travels from stride to stride.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from mncbn.compiler.transforms.pure import Argument
from mncbn.compiler.transforms.strides import PARTS, Way
from mncbn.ir.plan.factors import FUTURE, PAST
from mncbn.runtime.autodiff.pure import Arguments, as_floats
from mncbn.runtime.autodiff.step import PureStep
from mncbn.runtime.evidence import UNOBSERVED

#: The random key of each step is cut from its array as the masks are.
_KEYS = Argument("masks", "keys[0]")


class _Strides(NamedTuple):
    """A stride of `turns` steps from the step `start` on, or `repeats` such strides in a scan."""

    step: PureStep
    start: int
    turns: int
    repeats: int | None = None

    def scan(
        self, body: Callable[..., Any], carry: Any, given: Arguments, others: Any, way: Way
    ) -> Any:
        """Call `body` on each stride, with the carry and its share of `given` and of `others`."""
        steps, lead = self.turns * (self.repeats or 1), (self.repeats,) * bool(self.repeats)
        rows = {}
        for key, array in given.items():
            if key.role == "masks" or array.ndim == 3:  # It has a leading axis of steps.
                own = (self.turns, -1) if key.role == "masks" else array.shape[1:]
                rows[key] = array[self.start : self.start + steps].reshape(*lead, *own)
        run = partial(self.step, turns=self.turns, way=way)
        if not self.repeats:
            return body(run, carry, {**given, **rows, **others})
        return lax.scan(
            lambda carry, own: body(run, carry, {**given, **own}),
            carry,
            {**rows, **others},
            reverse=way == "backward",
        )


class Scan:
    """The functions of a sequence of one length. Masks have a leading axis of steps."""

    def __init__(
        self, steps: Sequence[PureStep], logs: frozenset[Argument], length: int, strides: bool
    ) -> None:
        """Each of `steps` runs once, and the last for the rest. `logs` come as logarithms.

        Steps that have parameters of their own, or that choose states, cannot run in `strides`.
        """
        self._logs, self._length, steady = logs, length, steps[-1]
        self._parts = [_Strides(step, n, 1) for n, step in enumerate(steps[:-1][:length])]
        start, stride = len(self._parts), steady.stride if strides else 1
        # The last stride takes what is left over, so that at most two strides' turns are compiled.
        left = max(length - start, 0)
        last = left if left < 2 * stride else left % stride or stride * (stride > 1)
        repeats = (left - last) // stride
        self._parts += [_Strides(steady, start, stride, repeats)] * bool(repeats)
        self._parts += [_Strides(steady, length - last, last)] * bool(last)

    def log_evidence(self, given: Arguments) -> jax.Array:
        """Return the log of the probability of all the findings."""

        def derivative(point: Any, direction: Any) -> Any:
            (at,), moving = point, _nonzero(*direction)
            if self._logs >= moving.keys():
                return _jvp(self._log, at, moving)
            return self._within_strides(at, moving)

        function = jax.custom_jvp(self._log)
        function.defjvp(derivative, symbolic_zeros=True)
        return function(_as_floats(given))

    def marginals(self, given: Arguments, sizes: Mapping[str, int]) -> dict[str, jax.Array]:
        """Return the posteriors of variables of these `sizes`, each of which must have a mask.

        A posterior is the derivative of the log evidence by the log of a mask.
        """
        dtype = jnp.result_type(float)
        zeros = {name: jnp.zeros((self._length, size), dtype) for name, size in sizes.items()}

        def tilted(given: Arguments, tilts: Mapping[str, jax.Array]) -> Arguments:
            keyed = {Argument("masks", name): tilt for name, tilt in tilts.items()}
            return {**given} | {
                key: given[key] + tilt if key in self._logs else given[key] * jnp.exp(tilt)
                for key, tilt in keyed.items()
            }

        def posteriors(given: Arguments) -> dict[str, jax.Array]:
            log, found = jax.value_and_grad(lambda t: self._log(tilted(given, t)))(zeros)
            # On the way back, rounding adds up to a factor that the states of a step share.
            possible = log > -jnp.inf
            totals = {n: lax.stop_gradient(rows.sum(1, keepdims=True)) for n, rows in found.items()}
            return {
                name: jnp.where(possible, rows / jnp.where(possible, totals[name], 1), jnp.nan)
                for name, rows in found.items()
            }

        def derivative(point: Any, direction: Any) -> Any:
            (at,), moving = point, _nonzero(*direction)
            if self._logs >= moving.keys():
                return _jvp(posteriors, at, moving)

            # Derivatives commute. The caller's is taken first, so only tilts move the carries.
            def slope(tilts: Mapping[str, jax.Array]) -> Any:
                return self._within_strides(at, moving, partial(tilted, tilts=tilts))[1]

            return differentiable(at), jax.grad(slope)(zeros)

        differentiable: Any = jax.custom_jvp(posteriors)
        differentiable.defjvp(derivative, symbolic_zeros=True)
        found = differentiable(_as_floats(given))
        return {name: found[name] for name in sizes}

    def filtered(self, given: Arguments) -> list[jax.Array]:
        """Return the posteriors that the steps' plans ask for, given the findings so far."""
        beliefs = _swept(self._parts, _ones(1), _as_floats(given), "forward").beliefs
        return [
            jnp.concatenate([rows.reshape(-1, rows.shape[-1]) for rows in parts])
            for parts in zip(*beliefs, strict=True)
        ]

    def path(self, given: Arguments, key: Any = None) -> dict[str, jax.Array]:
        """Return the best states or, given a `key`, drawn ones. If there are none, they are -1."""
        log, pasts = self._forward(given := lax.stop_gradient(_as_floats(given)))
        if key is not None:
            given = {**given, _KEYS: jax.random.key_data(jax.random.split(key, self._length))}
        future, found = jnp.int32(UNOBSERVED), []
        for part, past in zip(self._parts[::-1], pasts[::-1], strict=True):

            def body(_: Any, future: Any, own: Arguments, step: PureStep = part.step) -> Any:
                kind = None if key is None else jax.random.key_impl(key)
                turn = kind and jax.random.wrap_key_data(own[_KEYS][0], impl=kind)
                return step.choose(own, future, turn)[::-1]

            future, states = part.scan(body, future, given, past, "backward")
            found.append(states)
        return {
            name: jnp.where(
                log > -jnp.inf,
                jnp.concatenate([jnp.ravel(states[name]) for states in found[::-1]]),
                UNOBSERVED,
            )
            for name in (found[0] if found else ())
        }

    def _within_strides(
        self, at: Arguments, tangents: Arguments, change: Callable[[Arguments], Arguments] = dict
    ) -> Any:
        """Return the log evidence of `change(at)`, and its derivative along `tangents`."""
        log, pasts = self._forward(given := change(at))
        futures = _swept(self._parts[::-1], self._no_future, given, "backward").taken[::-1]

        def between(moved: Arguments) -> Any:
            def body(run: Any, total: Any, arguments: Arguments) -> Any:
                return total, run(arguments)[0]

            logs = (
                part.scan(body, (), change(moved), past | future, "between")[1].sum()
                for part, past, future in zip(self._parts, pasts, futures, strict=True)
            )
            return sum(logs, 0.0)

        return log, _jvp(between, at, tangents)[1]

    def _log(self, given: Arguments) -> jax.Array:
        return self._forward(given)[0]

    def _forward(self, given: Arguments) -> tuple[jax.Array, list[dict[Argument, Any]]]:
        """Return the log evidence, and the carries into each part's strides."""
        # A last stride gives the log itself, so its value and its gradient can share a sweep.
        closes = bool(self._parts) and not self._parts[-1].repeats
        parts = self._parts[: len(self._parts) - closes]
        carry, pasts, log_scale, _ = _swept(parts, _ones(1), given, "forward")
        if closes:
            past = dict(zip(PARTS[PAST], carry, strict=True))
            ends = past | dict(zip(PARTS[FUTURE], self._no_future, strict=True))
            log = self._parts[-1].scan(lambda run, _, own: run(own)[0], (), given, ends, "between")
            return log + log_scale, [*pasts, past]
        impossible = (total := (carry[0] * jnp.exp(carry[1])).sum()) == 0
        log = jnp.log(jnp.where(impossible, 1, total)) + log_scale
        return jnp.where(impossible & ~jnp.isnan(log), -jnp.inf, log), pasts

    @property
    def _no_future(self) -> tuple[jax.Array, jax.Array]:
        return _ones(self._parts[-1].step.handed if self._parts else 1)


class _Swept(NamedTuple):
    """The last carry, those that each part took, the log of the last one's scale, and beliefs."""

    carry: Any
    taken: list[dict[Argument, Any]]
    log_scale: Any
    beliefs: list[list[jax.Array]]


def _swept(parts: Sequence[_Strides], carry: Any, given: Arguments, way: Way) -> _Swept:
    def body(run: Any, carry: Any, arguments: Arguments) -> Any:
        into = dict(zip(PARTS[PAST if way == "forward" else FUTURE], carry, strict=True))
        digits, powers, log, *beliefs = run({**arguments, **into})
        digits = jnp.where(digits == 0, _finite_p.bind(digits), digits)
        return (digits, lax.stop_gradient(powers)), (into, lax.stop_gradient(log), beliefs)

    taken, log_scale, beliefs = [], 0.0, []
    for part in parts:
        carry, (into, logs, own) = part.scan(body, carry, given, {}, way)
        taken.append(into)
        beliefs.append(own)
        log_scale += logs.sum()
    return _Swept(carry, taken, log_scale, beliefs)


def _ones(size: int) -> tuple[jax.Array, jax.Array]:
    """Return the digits and the powers of a carry that tells nothing."""
    return jnp.ones(size, float), jnp.zeros(size, float)


def _as_floats(given: Arguments) -> Arguments:
    dtype = np.dtype(jnp.result_type(float))
    return {key: jnp.asarray(as_floats(array, dtype)) for key, array in given.items()}


def _jvp(function: Callable[[Arguments], Any], at: Arguments, tangents: Arguments) -> Any:
    """As `jax.jvp`, with tangents for only some arguments."""
    point = {key: at[key] for key in tangents}
    return jax.jvp(lambda moved: function({**at, **moved}), (point,), (tangents,))


def _nonzero(tangents: Arguments) -> Arguments:
    return {key: tangent for key, tangent in tangents.items() if type(tangent) is not SymbolicZero}


def _finite(array: jax.Array) -> jax.Array:
    largest = np.finfo(array.dtype).max
    return jnp.clip(array, -largest, largest)


# The identity, but it keeps a value and all its derivatives from being infinite. The derivative by
# a zero in a carry can grow without bound, and what it is multiplied by must then still give zero.
_finite_p = Primitive("mncbn_finite")
_finite_p.def_impl(_finite)
_finite_p.def_abstract_eval(lambda array: array)
mlir.register_lowering(_finite_p, mlir.lower_fun(_finite, multiple_results=False))
ad.deflinear2(_finite_p, lambda cotangent, _: [_finite_p.bind(cotangent)])
batching.defvectorized(_finite_p)
