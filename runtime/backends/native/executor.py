"""Feeds a tape to the kernels. NumPy owns all large memory."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from mncbn.ir.plan.executable import Executable, Numbers
from mncbn.ir.plan.packed import Kind
from mncbn.ir.plan.tape import Tape
from mncbn.ir.values import Floats, Ints
from mncbn.runtime import pages
from mncbn.runtime.backends.native import _kernels
from mncbn.runtime.backends.numpy.executor import ARITHMETICS
from mncbn.runtime.executor import Executor
from mncbn.runtime.masks import Masks, Operand, Result

_LINE_BYTES = 64
_NO_ROWS = np.zeros(0, np.intp)
#: The process keeps one scratch region up to this size, since fresh pages are slow to touch.
_SPARE_BYTES = 2**27
_spare = deque[Result](maxlen=1)


class NativeExecutor(Executor):
    """Holds a checked tape."""

    def __init__(self, executable: Executable) -> None:
        assert isinstance(executable.code, Tape)
        super().__init__(executable)
        self._tape, target = executable.code, executable.target
        self._dtype, self._wide = target.dtype, target.numbers is Numbers.WIDE
        # The kernels make wide numbers of floats themselves.
        numbers = Numbers.LINEAR if self._wide else target.numbers
        self._numbers = ARITHMETICS[numbers](target.dtype).numbers
        ports = (*self._ports, *executable.results)
        self._loop_flags = np.array([(p.lagged, p.kind is Kind.CARRY) for p in ports], np.uint8)
        tape, itemsize, isa = self._tape, target.dtype.itemsize, target.hardware.instruction_set
        self._loaded = _kernels.load(tape.words, tape.terms, itemsize, isa, self._wide)
        self._arena_bytes, self._once_bytes = tape.arena_size * itemsize, tape.once_size * itemsize

    def prepare(self, shared: Sequence[Operand]) -> Floats:
        tape = self._tape
        with np.errstate(all="ignore"):
            parts = [self._numbers(operand).ravel() for operand in (*shared, tape.constants)]
        if self._wide:
            return np.concatenate(parts)
        values = pages.aligned(tape.shared_size * self._dtype.itemsize).view(self._dtype)
        np.concatenate(parts, out=values[: sum(map(len, parts))])
        _kernels.prepare(self._loaded, values, pages.aligned(self._once_bytes), tape.threads)
        return values

    def run(self, prepared: Floats, cases: Sequence[Operand], out: Sequence[Result]) -> None:
        self._call(prepared, cases, out, out[0].shape[1])

    def loop(
        self, prepared: Floats, cases: Sequence[Operand], out: Sequence[Result], counts: Ints
    ) -> None:
        assert self.executable.loop
        loop = (self._loop_flags, counts, self.executable.loop.reverse)
        self._call(prepared, cases, out, int(counts[0]), loop)

    def _call(
        self, values: Any, cases: Sequence[Operand], out: Sequence[Result], width: int, *loop: Any
    ) -> None:
        """Run the tape on `width` cases side by side."""
        tape, rows, exponents = self._tape, [_NO_ROWS], 0
        operands: list[Result] = []
        # Hard findings and states go as integers, with the row in which each mask finds its own.
        for operand, port in zip(cases, self._ports, strict=False):
            if type(operand) is Masks and not operand.evidence.weights:
                rows.append(operand.layout.variables)
                operands.append(operand.evidence.indices.T)
            elif not isinstance(operand, Masks) and port.kind is Kind.STATES:
                rows.append(np.arange(len(port.sizes)))
                operands.append(operand)
            else:
                rows.append(np.zeros(len(port.sizes), np.intp))
                operands.append(self._floats(operand, port.kind))
        results = [array if array.ndim == 2 else array[:, np.newaxis] for array in out]
        workers = 1 if width <= tape.lanes else min(tape.workers, -(-width // tape.lanes))
        if self._wide:
            values, scratch, exponents = self._wide_regions(values, workers)
        else:
            scratch = _scratch(workers * self._arena_bytes, tape.alignment)
        masks, count = rows[1] if len(rows) == 2 else np.concatenate(rows), out[0].shape[1]
        sizes = (count, workers, tape.threads, exponents)
        _kernels.run(self._loaded, values, scratch, operands, masks, results, *sizes, *loop)
        if len(scratch) <= _SPARE_BYTES and not self._wide:
            _spare.append(scratch)

    def _wide_regions(self, values: Floats, workers: int) -> tuple[Result, Result, int]:
        """Put both regions in one block, so that one offset leads to every exponent."""
        shared = _in_lines(self._tape.shared_size * values.itemsize)
        plane = shared + _in_lines(max(self._once_bytes, workers * self._arena_bytes))
        block = pages.aligned(2 * plane)
        mantissas, exponents = block.view(values.dtype).reshape(2, -1)[:, : len(values)]
        mantissas[:], exponents[:] = np.frexp(values)
        exponents[values == 0] = -np.inf
        _kernels.prepare(self._loaded, block, block[shared:], self._tape.threads, plane)
        return block, block[shared:], plane

    def _floats(self, operand: Operand, kind: Kind) -> Floats:
        if kind is not Kind.PLAIN:
            return np.asarray(operand, self._dtype)
        with np.errstate(all="ignore"):
            return np.asarray(self._numbers(operand), self._dtype)


def _in_lines(size: int) -> int:
    return -(-size // _LINE_BYTES) * _LINE_BYTES


def _scratch(size: int, alignment: int) -> Result:
    """NumPy asks the system for huge pages from 4 MiB on, which aligning to one reaches."""
    with contextlib.suppress(IndexError):
        if len(spare := _spare.pop()) >= size:
            return spare
    return pages.aligned(size + -size % alignment, alignment)
