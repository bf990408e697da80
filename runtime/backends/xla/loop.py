"""A loop over time as one `lax.scan`, compiled for rectangles of steps and sequences."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from mncbn.ir.plan.executable import Executable, Numbers
from mncbn.ir.plan.packed import Kind, Port
from mncbn.ir.values import Ints
from mncbn.runtime.backends.interpreter import run
from mncbn.runtime.backends.numpy.executor import NumpyExecutor, as_numbers, as_rows
from mncbn.runtime.backends.xla.arithmetic import Xla, XlaCpu, XlaWide
from mncbn.runtime.executor import first_columns
from mncbn.runtime.masks import Masks, Operand, Result

#: A call takes this many steps, unless their operands would have more than so many entries.
_STEPS, _ENTRIES = 256, 2**18


class XlaLoop(NumpyExecutor):
    """Parameters, masks and lengths are arguments, so none of them compiles again."""

    def __init__(self, executable: Executable, device: Any) -> None:
        super().__init__(executable)
        assert executable.loop
        self._loop, self._device, target = executable.loop, device, executable.target
        plain = Xla if target.hardware.accelerated else XlaCpu
        self._traced = (XlaWide if target.numbers is Numbers.WIDE else plain)(target.dtype)
        rows = sum(sum(port.sizes) for port in self._ports)
        self._steps = min(max(_ENTRIES // (rows * executable.chunk), 1), _STEPS)
        self._scan = jax.jit(self._trace)

    def prepare(self, shared: Sequence[Operand]) -> Any:
        with jax.enable_x64(True):
            return jax.device_put(super().prepare(shared), self._device)

    @np.errstate(all="ignore")
    def loop(
        self, prepared: Any, cases: Sequence[Operand], out: Sequence[Result], counts: Ints
    ) -> None:
        chunk, results = self.executable.chunk, self.executable.results
        dtype, starts = self.executable.target.dtype, first_columns(counts)
        arrays = [a.linear(dtype) if isinstance(a, Masks) else a for a in cases]
        for first in range(0, counts[0], chunk):
            order = np.flatnonzero(counts > first)[:: -1 if self._loop.reverse else 1]
            for steps in np.split(order, range(self._steps, len(order), self._steps)):
                lanes = first + np.arange(chunk)
                alive = np.zeros((self._steps, chunk), bool)
                alive[: len(steps)] = lanes < counts[steps, np.newaxis]
                columns = [(s[steps, np.newaxis] + lanes)[alive[: len(steps)]] for s in starts]
                given = [np.zeros((self._steps, len(a), chunk), a.dtype) for a in arrays]
                for padded, array, port in zip(given, arrays, self._ports, strict=True):
                    padded.swapaxes(0, 1)[:, alive] = array[:, columns[port.lagged]]
                with jax.enable_x64(True), jax.default_device(self._device):
                    found = self._scan(prepared, given, alive)
                for whole, part, port in zip(out, map(np.asarray, found), results, strict=True):
                    if port.per_case:
                        whole[:, columns[port.lagged]] = part.swapaxes(0, 1)[:, alive]
                    else:
                        whole += part.sum(axis=0)
        for whole, port in zip(out, results, strict=True):
            if port.kind is Kind.NORMALISED:
                self.normalise(whole, whole)

    def _trace(self, prepared: Any, given: list[jax.Array], alive: jax.Array) -> Any:
        """The carried operand is read from `given` at a sequence's first step in this call."""
        carried, arithmetic = self._loop.operand, self._traced

        def step(state: Any, now: Any) -> Any:
            (carry, was_alive), (operands, is_alive) = state, now
            operands[carried] = jnp.where(was_alive & is_alive, carry, operands[carried])
            numbers = list(map(partial(as_numbers, arithmetic), self._ports, operands))
            found = run(self._code.per_case, arithmetic, numbers, prepared, self.executable.chunk)
            results = list(map(partial(self._floats, found[0]), found, self.executable.results))
            return (results[-1][: len(carry)], is_alive), results

        return lax.scan(step, (given[carried][0], jnp.zeros_like(alive[0])), (given, alive))[1]

    def _floats(self, total: Any, result: Any, port: Port) -> Any:
        arithmetic, chunk = self._traced, self.executable.chunk
        if result is None:
            return jnp.zeros((0, chunk) if port.per_case else 0, np.int32)
        if port.kind is Kind.LOG_TOTAL:
            return arithmetic.logarithm(result)
        if port.kind in (Kind.CARRY, Kind.STATES):
            return as_rows(arithmetic, result)
        return arithmetic.floats(result, total if port.kind is Kind.NORMALISED else None)
