"""A packed plan as a function that can be batched and differentiated, without JAX."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from typing import Any, Literal

import numpy as np

from mncbn.compiler.collector import collector_paused
from mncbn.compiler.driver import Compiler
from mncbn.compiler.transforms.batching import batched
from mncbn.compiler.transforms.derivatives import linearized, merged, transposed
from mncbn.ir.plan.executable import Executable, Numbers, Target
from mncbn.ir.plan.packed import PackedPlan
from mncbn.ir.plan.steps import CASE
from mncbn.ir.values import Floats
from mncbn.runtime.cache import Cache
from mncbn.runtime.executor import Shared
from mncbn.runtime.runners.runner import Runner, usual_cases

Host = Literal["native", "numpy"]


class Function:
    """It keeps what is derived from it, so that JAX sees the same function and compiles once."""

    def __init__(
        self, packed: PackedPlan, compiler: Compiler, host: Host = "numpy", copies: int = 1
    ) -> None:
        """A plan with further batch axes holds so many `copies` of a case."""
        self.packed, self.compiler, self.host, self._copies = packed, compiler, host, copies
        self._runner, self._derived = Runner(self._emit_for_host), Cache[Function]()
        self._code = Cache[Executable]()

    @property
    def has_cases(self) -> bool:
        """Whether it has been batched."""
        return CASE in self.packed.plan.sizes

    def batched(self, operands: tuple[int, ...], size: int = 1) -> Function:
        """Add a batch axis to some operands and to every result: that of the cases, or a last."""
        size = size if self.has_cases else 1
        return self._derive(batched, operands, size, copies=size)

    def linearized(self, moving: tuple[int, ...]) -> Function:
        """Return the results' tangents, as a function of the operands and of some tangents."""
        return self._derive(linearized, moving)

    def transposed(self, linear: tuple[int, ...]) -> Function:
        """Return the cotangents of some operands, given the others and those of the results."""
        return self._derive(transposed, linear)

    def after(self, earlier: Function) -> Function | None:
        """Return what gives the results of `earlier` and then these, if the two share a sweep."""
        if not (plan := merged(earlier.packed, self.packed)):
            return None
        return self._derived.get(earlier, partial(Function, plan, self.compiler, self.host))

    def emit(self, target: Target) -> Executable:
        """Return the code for a target."""
        return self._code.get(target, partial(self.compiler.emit, self.packed, target))

    def __call__(self, *operands: Any) -> list[Floats]:
        """Run on the host in float64, exactly however small P(evidence) is.

        An operand has a row for each entry, and a column for each case if it varies by case. So
        has each result but the first, which is left out.
        """
        if not self.has_cases:
            return [result[:, 0] for result in self.batched(())(*operands)]
        arrays = [np.asarray(operand, np.float64) for operand in operands]
        pairs = list(zip(arrays, self.packed.operands, strict=True))
        shared = Shared([array for array, port in pairs if not port.per_case])
        cases = [array for array, port in pairs if port.per_case]
        count = cases[0].shape[1] if cases else 1
        return self._runner.run(self._target(count), shared, cases, count)[1:]

    def _emit_for_host(self, target: Target) -> Executable:
        """The limits were checked for floats. The kernels keep them in wide numbers themselves."""
        executable, limits = self.emit(target), self.compiler.limits
        if executable.target.numbers is Numbers.WIDE and executable.target.backend == "numpy":
            needed = self.packed.footprint.peak_bytes(executable.target.itemsize)
            limits.check_wide(needed // self._copies)
        return executable

    def _target(self, count: int) -> Target:
        if self.packed.selects:
            return Target("numpy", Numbers.WIDE)
        return Target(self.host, cases=usual_cases(count) if self.host == "native" else None)

    def _derive(
        self, rewrite: Callable[..., PackedPlan], *arguments: Any, copies: int = 1
    ) -> Function:
        @collector_paused()
        def build() -> Function:
            packed = rewrite(self.packed, *arguments)
            return Function(packed, self.compiler, self.host, self._copies * copies)

        return self._derived.get((rewrite, arguments), build)

    def __repr__(self) -> str:
        return repr(self.packed)


class Chooser(Function):
    """A sweep, and the way back through it that chooses states. It always has the case axis."""

    def __init__(
        self,
        sweep: Function,
        backtrack: Callable[[PackedPlan], PackedPlan],
        per_case: Collection[int] = (),
    ) -> None:
        packed = backtrack(batched(sweep.packed, per_case))
        super().__init__(packed, sweep.compiler, sweep.host)
        self._sweep, self._backtrack = sweep, backtrack

    def varying(self, operands: tuple[int, ...]) -> Function:
        """Return the function in which just these operands vary by case."""
        return self._derived.get(operands, partial(Chooser, self._sweep, self._backtrack, operands))
