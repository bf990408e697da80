"""What every backend provides, and the keeping of what it has prepared."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

from mncbn.ir.plan.executable import Executable
from mncbn.ir.plan.packed import Port
from mncbn.ir.plan.tape import Sparsity
from mncbn.ir.values import Ints
from mncbn.runtime.masks import Operand, Result


class Executor(abc.ABC):
    """Runs one executable, for any parameters. Several threads may call it at once."""

    def __init__(self, executable: Executable) -> None:
        self.executable, self._ports = executable, executable.case_ports

    @abc.abstractmethod
    def prepare(self, shared: Sequence[Operand]) -> Any:
        """Do the work that no case bears on, given the operands that all cases share."""

    @abc.abstractmethod
    def run(self, prepared: Any, cases: Sequence[Operand], out: Sequence[Result]) -> None:
        """Write the results of at most one chunk of cases into `out`."""

    @np.errstate(all="ignore")
    def loop(
        self, prepared: Any, cases: Sequence[Operand], out: Sequence[Result], counts: Ints
    ) -> None:
        """Write the results of consecutive steps in time. A backend may have a faster way.

        Each step has a column for each of `counts` sequences: the first so many, since the longest
        come first. A lagged port starts with as many more columns as the first step has. The last
        result shares its memory with an operand, and so carries on to the next step.
        """
        executable = self.executable
        assert executable.loop
        results = list(zip(out, executable.results, strict=True))
        sums = [whole for whole, port in results if not port.per_case]
        steps = np.transpose([*first_columns(counts), counts])
        for *starts, count in steps[::-1] if executable.loop.reverse else steps:
            for first in range(0, count, executable.chunk):
                last = min(first + executable.chunk, count)
                columns = [slice(start + first, start + last) for start in starts]
                given = [_part(*pair, columns) for pair in zip(cases, self._ports, strict=True)]
                parts = [_part(*pair, columns) for pair in results]
                self.run(prepared, given, parts)
                for whole, part in zip(sums, (p for p in parts if p.ndim == 1), strict=True):
                    whole += part


class Shared:
    """The operands that all cases share, and what each executor has made of them.

    Keep one for as long as the parameters stay the same.
    """

    def __init__(self, operands: Sequence[Operand]) -> None:
        self.operands = operands
        #: The zeros and equal entries of the first of them, once those have been looked for.
        self.sparsity: Sparsity | None = None
        self._prepared: dict[Executor, Any] = {}

    def prepared_by(self, executor: Executor) -> Any:
        """Return what `executor.prepare` gives."""
        if executor not in self._prepared:
            self._prepared[executor] = executor.prepare(self.operands)
        return self._prepared[executor]


def first_columns(counts: Ints) -> tuple[Ints, Ints]:
    """Return each step's first column: in a plain port, and in a lagged one."""
    lagged = np.append(counts[:1], counts[:-1])
    return counts.cumsum() - counts, lagged.cumsum() - lagged


def _part(array: Any, port: Port, columns: Sequence[slice]) -> Any:
    return array[:, columns[port.lagged]] if port.per_case else np.zeros_like(array)
