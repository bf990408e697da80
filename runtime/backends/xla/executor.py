"""The JAX executor: one compiled function, for chunks of one size that local devices share."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from mncbn.ir.plan.executable import FLOAT64, Executable
from mncbn.ir.values import Floats
from mncbn.runtime import pages
from mncbn.runtime.backends.interpreter import run
from mncbn.runtime.backends.numpy.executor import NumpyExecutor
from mncbn.runtime.backends.xla.arithmetic import for_own_jit
from mncbn.runtime.masks import Operand, Result

#: XLA:CPU allocates its working memory at each call. Mapping it afresh would double the time.
_WORKING_BYTES = 31 * 2**20


class XlaExecutor(NumpyExecutor):
    """Parameters and masks are arguments, so neither compiles again.

    NumPy runs the steps that all cases share, in float64, and converts operands and results. Each
    device gets all that is shared and its own cases, and their results stand side by side. The
    devices never wait for each other, so several threads may call at once.
    """

    def __init__(self, executable: Executable, devices: Sequence[Any]) -> None:
        super().__init__(executable)
        target = executable.target
        self._once = NumpyExecutor(replace(executable, target=target._replace(dtype=FLOAT64)))
        self._share = executable.chunk // target.hardware.devices
        self._x64 = target.dtype == np.float64
        self._traced = for_own_jit(target, self._share)
        self._mesh = Mesh(np.array(devices[: target.hardware.devices]), ("cases",))
        self._whole = NamedSharding(self._mesh, jax.P())
        self._split = NamedSharding(self._mesh, jax.P(None, "cases"))
        self._compiled: Any = None
        self._lock = threading.Lock()
        if not target.hardware.accelerated:
            pages.expect(_WORKING_BYTES)

    def prepare(self, shared: Sequence[Operand]) -> Any:
        dtype = self.executable.target.dtype
        values = [np.array(a, dtype, order="C") for a in self._once.prepare(shared)]
        with jax.enable_x64(self._x64):
            return jax.device_put(values, self._whole)

    @np.errstate(all="ignore")
    def run(self, prepared: Any, cases: Sequence[Operand], out: Sequence[Result]) -> None:
        count, ports, operands = out[0].shape[1], self.executable.results, self.converted(cases)
        if missing := self.executable.chunk - count:  # Zeros add nothing to a sum over cases.
            operands = [np.pad(a, [(0, 0), (0, missing)]) for a in operands]
        results = [
            a if a is None else a[:, :count] if port.per_case else a.sum(axis=1)
            for a, port in zip(self._call(prepared, *operands), ports, strict=True)
        ]
        self.deliver(results, out)

    def _call(self, prepared: Any, *cases: Floats) -> Any:
        """Run one whole chunk. The first call compiles."""
        with jax.enable_x64(self._x64), jax.disable_jit(False):
            if self._mesh.size > 1:  # Under `jax.distributed`, a call would not split them itself.
                cases = jax.device_put(cases, self._split)
            with self._lock:
                if self._compiled is None:
                    self._compiled = self._compile(prepared, *cases)
            return jax.tree.map(np.asarray, self._compiled(prepared, *cases))

    def _compile(self, prepared: Any, *cases: Floats) -> Any:
        function: Callable[..., list[Any]] = self._trace
        shardings = (self._whole, *[self._split] * len(cases))
        if self._mesh.size > 1:
            specs = tuple(sharding.spec for sharding in shardings)
            function = jax.shard_map(
                function, in_specs=specs, out_specs=self._split.spec, check_vma=False
            )
        with jax.set_mesh(self._mesh):
            lowered = jax.jit(function, in_shardings=shardings).lower(prepared, *cases)
            return lowered.compile(dict(self._traced.compiler_options))

    def _trace(self, prepared: Sequence[jax.Array], *cases: jax.Array) -> list[Any]:
        """A sum over the cases gets one column on each device."""
        results = run(self._code.per_case, self._traced, cases, prepared, self._share)
        return [a if a is None else a.reshape(len(a), -1) for a in results]
