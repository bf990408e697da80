"""A job: one plan within its limits, and the choice of the backend that runs it."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mncbn.compiler.codegen.arrays.chunks import chunk_size
from mncbn.compiler.codegen.tape.terms import sparsity_of
from mncbn.compiler.collector import collector_paused
from mncbn.compiler.compilation import Compilation
from mncbn.compiler.driver import Compiler
from mncbn.compiler.transforms.packing import Signature, pack_differentiable
from mncbn.ir.plan.executable import Executable, Target
from mncbn.ir.plan.lazy import cached_property
from mncbn.ir.plan.packed import PackedPlan
from mncbn.ir.plan.tape import Sparsity
from mncbn.ir.values import Ints, Variables
from mncbn.options import Backend
from mncbn.planning.economy import Economy
from mncbn.runtime import host
from mncbn.runtime.autodiff.function import Function
from mncbn.runtime.backends import registry
from mncbn.runtime.evidence import Evidence
from mncbn.runtime.executor import Shared
from mncbn.runtime.masks import MaskLayout, Masks, Operand, Result
from mncbn.runtime.runners.runner import Runner, usual_cases
from mncbn.runtime.runners.steps import Carried, Looped

#: `warmup` prepares an accelerator if a batch of this many cases would not be small.
_LARGE_BATCH = 2**14
#: XLA compiles a loop over time for so many sequences side by side.
_LOOP_WIDTHS = (1, 8, 64, 512)


class Job:
    """Joins the compiler's last stages to a runner. It holds no parameters."""

    @collector_paused()
    def __init__(
        self,
        whole: Compilation,
        compiler: Compiler,
        observed: Variables,
        dtype: np.dtype[np.floating],
    ) -> None:
        """`whole` is the plan before it is fitted to the memory. `observed` may have findings."""
        self.compiler, self._whole, self._observed, self._dtype = compiler, whole, observed, dtype
        self.compilation = compiler.within_memory(whole, dtype.itemsize)
        self.signature, self.runner = Signature(whole.plan), Runner(self._emit)
        question = whole.question
        # Maxima, draws, counts and steps in time gain steps in packing, so are measured after it.
        grows = question.chooses or question.use == "count" or question.carried
        measured = self.packed if grows else self.compilation
        self.footprint = needs = measured.footprint
        chunk = chunk_size(
            needs.case_entries * dtype.itemsize, compiler.limits.memory - needs.fixed_bytes
        )
        self._economy = Economy(needs, chunk)
        self._may_be_sparse = question.only_sums and not self.compilation.in_order
        self._sparsity: Sparsity | None = None

    @cached_property
    def packed(self) -> PackedPlan:
        """The plan with its operands and results."""
        return self.compiler.pack(self.compilation, self.signature, self._dtype.itemsize)

    @cached_property
    def function(self) -> Function:
        """The plan as a differentiable function of its factors and of one case's log masks."""
        packed = pack_differentiable(self.compilation.plan, self.signature)
        return Function(packed, self.compiler)

    @cached_property
    def advancing(self) -> Job:
        """The job that takes the same step in time forward, and only hands on the carry."""
        whole = replace(self._whole, question=replace(self._whole.question, way="advance"))
        return Job(whole, self.compiler, self._observed, self._dtype)

    def check_limits(self) -> None:
        """Refuse the plan if one case would take too much."""
        self.compiler.limits.check(self.compilation.tree, self.footprint, self._dtype.itemsize)

    def will_do_for(self, asked: Backend, cases: int) -> bool:
        """Say whether this quick plan is to answer `cases` more cases, and not a thorough one."""
        # Past a limit, more search may help, unless the plan is so costly that it has had it all.
        if self.compilation.in_order or not self.compiler.limits.allow(
            self.footprint, self._dtype.itemsize
        ):
            return self.footprint.flops > self.compiler.settings.all_effort_flops
        return not self._economy.prefers_thorough(registry.on_host(asked), cases)

    def masks(self, evidence: Evidence) -> Masks:
        """Return the operand for some cases."""
        return Masks(self._layout, evidence)

    def run(
        self, shared: Shared, cases: Sequence[Operand], backend: Backend, usual: int | None = None
    ) -> list[Result]:
        """Return the packed plan's results. Chunks may be cut to suit `usual` cases a call."""
        count = cases[0].shape[1]
        asked = self.target(backend, shared, count, usual)
        target = self.runner.likely_enough(asked, shared, cases)
        logs, *results = self.runner.run(target, shared, cases, count)
        if target is not asked:
            results = [a.astype(asked.dtype) if a.dtype.kind == "f" else a for a in results]
        return [logs, *results]

    def loop(
        self, shared: Shared, cases: Sequence[Operand | Carried], backend: Backend, counts: Ints
    ) -> Looped:
        """Run consecutive steps in time, of `counts` sequences each."""
        width = int(counts[0])
        usual = _LOOP_WIDTHS[bisect.bisect_left(_LOOP_WIDTHS, min(width, _LOOP_WIDTHS[-1]))]
        steps = len(counts) if counts[-1] == width else int(counts.sum()) // width
        target = self.target(backend, shared, width, usual, steps)
        return self.runner.loop(target, shared, cases, counts)

    def target(
        self, asked: Backend, shared: Shared, count: int, usual: int | None = None, steps: int = 1
    ) -> Target:
        """Choose the backend for `count` cases, or for a loop of so many `steps` over them."""
        here = registry.on_host(asked)
        if (
            count
            and (steps > 1 or not self.packed.loop)
            and self._may_use_jax(asked, count * steps)
            and (asked == "jax" or self._economy.prefers_jax(here, count, steps))
            and (target := self._on_jax(here, usual))
        ):
            return target
        cases = usual_cases(count)
        if here == "numpy":
            return Target(here, dtype=self._dtype, cases=cases).for_arrays(self.packed)
        if not cases and not shared.sparsity:
            self._look_for_zeros(shared, count * steps)
        return Target(
            here, dtype=self._dtype, cases=cases, sparsity=None if cases else shared.sparsity
        )

    def warm_up(self, asked: Backend, shared: Shared, masks: Masks) -> None:
        """Make, and run on some cases, all the code that later calls could choose."""
        here = registry.on_host(asked)
        if self._may_use_jax(asked, _LARGE_BATCH) and (target := self._on_jax(here, None)):
            self.runner.run(target, shared, [masks], masks.shape[1])
        if here == "native":
            self._look_for_zeros(shared)
            shared.prepared_by(
                self.runner.executor(Target(here, dtype=self._dtype, sparsity=shared.sparsity))
            )
        self.run(shared, [masks], asked)

    def _may_use_jax(self, asked: Backend, count: int) -> bool:
        """On a CPU, XLA beats only NumPy. On a GPU, its first call claims most of the memory."""
        if not self.compilation.pattern.thorough or self.compilation.in_order:
            return False
        here, accelerated = registry.on_host(asked), registry.may_have_accelerator()
        helps = not self._economy.is_small(here, count) if accelerated else here == "numpy"
        return (asked == "jax" or (asked == "auto" and helps)) and host.jax_is_usable()

    def _on_jax(self, here: str, usual: int | None) -> Target | None:
        """Return JAX's target, unless it cannot hold the plan, or has only a CPU to offer."""
        device = registry.default_device()
        if here == "native" and not registry.hardware("jax", device).accelerated:
            return None
        target = Target("jax", dtype=self._dtype, cases=usual, device=device)
        target = target.for_arrays(self.packed)
        if (executable := self.runner.executor(target).executable).target.backend != "jax":
            return None
        self._economy.compiled(executable)
        return target

    def _look_for_zeros(self, shared: Shared, count: int | None = None) -> None:
        """Let the kernels skip the parameters' zeros, if a tape for those exists or would pay."""
        if not self._may_be_sparse:
            return
        entries, known = np.asarray(shared.operands[0]), self._sparsity
        if known and known.holds_in(entries):
            shared.sparsity = known
        elif count is None or self._economy.prefers_sparse(count):
            sizes = self.signature.ports[0].sizes
            shared.sparsity = self._sparsity = sparsity_of(entries, sizes)

    @cached_property
    def _layout(self) -> MaskLayout:
        return MaskLayout(self.signature.masked, self._observed)

    def _emit(self, target: Target) -> Executable:
        """Larger numbers may need another plan to keep the memory limit."""
        compiler, packed, itemsize = self.compiler, self.packed, target.itemsize
        if not compiler.limits.allow(self.footprint, itemsize):
            packed = compiler.pack(
                compiler.within_memory(self._whole, itemsize), self.signature, itemsize
            )
            compiler.limits.check(self.compilation.tree, packed.footprint, itemsize)
        executable = compiler.emit(packed, target)
        # A backend may hand the plan to NumPy, whose numbers can be larger again.
        return (
            self._emit(executable.target) if executable.target.itemsize > itemsize else executable
        )
