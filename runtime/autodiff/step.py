"""One step in time as pure JAX functions, for `lax.scan` to repeat."""

from __future__ import annotations

import math
from collections.abc import Collection
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mncbn.compiler.compilation import Compilation
from mncbn.compiler.driver import Compiler
from mncbn.compiler.scheduling.downward import with_beliefs
from mncbn.compiler.transforms.loops import message_to
from mncbn.compiler.transforms.pure import Argument
from mncbn.compiler.transforms.strides import PARTS, Way, longest_stride, pack_between, pack_stride
from mncbn.ir.networks.dynamic import split_index
from mncbn.ir.networks.slices import Slice
from mncbn.ir.plan.factors import FUTURE, PAST
from mncbn.ir.plan.steps import Plan
from mncbn.runtime.autodiff import primitive
from mncbn.runtime.autodiff.function import Function, Host
from mncbn.runtime.autodiff.pure import Arguments, choosing, uniforms_for
from mncbn.runtime.cache import Cache


class PureStep:
    """Runs some turns of one step's plan. Arguments go by their keys in the network's `params`."""

    def __init__(
        self,
        step: Slice,
        compilation: Compilation,
        compiler: Compiler,
        host: Host,
        logs: Collection[Argument],
    ) -> None:
        """The arguments in `logs` come as logarithms."""
        self._keys = {Argument("params", n): Argument("params", k) for n, k in step.keys.items()}
        self._logs = {a for a in (*self._keys, *logs) if self._keys.get(a, a) in logs}
        self._step, self._compilation = step, compilation
        self._compiler, self._host = compiler, host
        self._strides = Cache[tuple[Function, list[Argument]]]()
        #: The entries of the carry that it hands on.
        self.handed = math.prod(len(step.model.variables[name]) for name in step.after)
        #: The most turns to run in one call.
        self.stride = 1
        # Elsewhere the plan may become XLA operations, and every turn would have to be compiled.
        if host == "native" and jax.default_backend() == "cpu" and jax.device_count() == 1:
            self.stride = longest_stride(self._plan("forward"), compiler.limits, compiler.settings)

    def __call__(self, given: Arguments, turns: int, way: Way) -> list[jax.Array]:
        """Return the results of `pack_stride`."""
        function, arguments = self._strides.get((turns, way), partial(self._stride, turns, way))
        return self._call(function, arguments, given)

    def choose(self, given: Arguments, future: Any, key: Any) -> tuple[dict[str, Any], Any]:
        """Return the best states or, given a `key`, drawn ones; and the joint state of the past.

        `future` is the joint state that the next step chose for what it was handed, or -1.
        """
        function, arguments = self._strides.get("choose", self._chooser)
        step, dtype = self._step, jnp.result_type(float)
        digits = ((np.arange(self.handed) == future) | (future < 0)).astype(dtype)
        given = {**given, **dict(zip(PARTS[FUTURE], (digits, 0 * digits), strict=True))}
        _, (found,) = self._call(function, arguments, given, *uniforms_for(function, key))
        # A variable of one state is not among those chosen.
        states: dict[str, Any] = dict.fromkeys(step.model.variables, np.int32(0))
        states |= dict(zip(self._compilation.chosen, jnp.unstack(found), strict=True))
        past = jnp.int32(0)
        for name in step.before:
            past = past * len(step.model.variables[name]) + states[name]
        return {name: s for name, s in states.items() if split_index(name)[1] is None}, past

    def _call(
        self, function: Function, arguments: list[Argument], given: Arguments, *others: Any
    ) -> list[jax.Array]:
        arrays = [given[self._keys.get(argument, argument)] for argument in arguments]
        return primitive.call(function, np.dtype(arrays[-1].dtype), [*arrays, *others])

    def _plan(self, way: Way) -> Plan:
        own, end = self._compilation, PAST if way == "backward" else FUTURE
        maximum = bool(own.question.maximized)
        return message_to(end, own.upward, own.scopes, with_beliefs, maximum=maximum)

    def _stride(self, turns: int, way: Way) -> tuple[Function, list[Argument]]:
        packed, arguments = pack_stride(self._plan(way), self._step.model, self._logs, turns, way)
        return Function(packed, self._compiler, self._host), arguments

    def _chooser(self) -> tuple[Function, list[Argument]]:
        own = self._compilation
        packed, arguments = pack_between(own.upward, self._step.model, self._logs)
        return choosing(Function(packed, self._compiler, self._host), own), arguments
