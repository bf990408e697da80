"""The compiler's stages, in order.

`compile_plan` takes a model to a plan, `pack` gives that the operands and results of its use, and
`emit` makes code of it for one target. The last two run again if a case needs larger numbers.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from mncbn.compiler.codegen.arrays import generators
from mncbn.compiler.codegen.tape import generator
from mncbn.compiler.codegen.underflow import attempts
from mncbn.compiler.collector import collector_paused
from mncbn.compiler.compilation import Compilation
from mncbn.compiler.limits import Limits
from mncbn.compiler.lowering.graph import lower
from mncbn.compiler.lowering.prune import prune
from mncbn.compiler.scheduling.choice import cheapest
from mncbn.compiler.scheduling.downward import with_beliefs
from mncbn.compiler.scheduling.elimination import HOPELESS
from mncbn.compiler.scheduling.memory import recomputed_within, within_memory
from mncbn.compiler.scheduling.polish import polish
from mncbn.compiler.scheduling.presum import presum
from mncbn.compiler.scheduling.schedule import schedule
from mncbn.compiler.scheduling.upward import upward
from mncbn.compiler.scheduling.width import refuse_if_dense
from mncbn.compiler.settings import Settings
from mncbn.compiler.transforms import loops, packing
from mncbn.compiler.transforms.backtracking import pack_states
from mncbn.compiler.transforms.restrict import restrict
from mncbn.compiler.transforms.slicing import slice_graph
from mncbn.ir.model import Model
from mncbn.ir.plan.executable import Executable, Numbers, Target
from mncbn.ir.plan.factors import FUTURE, PAST, Constant, Factor, FactorGraph, Mask
from mncbn.ir.plan.packed import PackedPlan
from mncbn.ir.request import Method, Pattern, Question

#: Every plan makes a few passes over a joint, so one within this many leaves little to search for.
_FLOPS_PER_JOINT_STATE = 8
_GENERATORS = {
    "native": generator.for_native,
    "called": generator.for_native,
    "numpy": generators.for_numpy,
    "jax": generators.for_xla,
    "traced": generators.for_tracing,
}


@dataclass(frozen=True)
class Compiler:
    """The stages, under one choice of lowerings, limits and settings."""

    method: Method = field(default_factory=Method)
    limits: Limits = field(default_factory=lambda: Limits(HOPELESS, HOPELESS))
    settings: Settings = field(default_factory=Settings)

    @collector_paused()
    def compile_plan(
        self, model: Model, question: Question, pattern: Pattern, ceiling: int = HOPELESS
    ) -> Compilation:
        """Plan the answer to `question` for evidence of `pattern`.

        It is refused, with no further search, if the first orders all reach `ceiling` states.
        """
        enough = 0  # A plan of so few multiply-adds is not worth improving.
        for group in (group for group in question.beliefs if len(group) > 1):
            states = math.prod(len(model.variables[name]) for name in group)
            self.limits.check_joint(group, states)
            enough += _FLOPS_PER_JOINT_STATE * states
        families = prune(model, [*question.names, *pattern.masked] or list(model.families)[:1])
        if pattern.allowed is None:
            refuse_if_dense(families, pattern.hard, HOPELESS if pattern.sparse else ceiling)
        is_mpe = len(question.maximized) == len(model.variables)
        # Sums must come before maxima, which is costly. These lowerings leave only auxiliary
        # variables that their parents determine, and so may be maximised too.
        method = Method(nat="normalize", tree="leaf") if is_mpe else self.method

        def plan(choices: Mapping[str, str], on_trial: bool) -> Compilation:
            effort = replace(pattern, thorough=False) if on_trial else pattern
            graph = lower(model, families, choices, pattern.masked)
            graph = self._specialised(graph, model, pattern)
            numbers = graph.numbers
            scopes = tuple(tuple(numbers[name] for name in group) for group in question.beliefs)
            carries = zip(question.carried, (PAST, FUTURE), strict=False)
            ends = [Factor(tuple(map(numbers.__getitem__, names)), end) for names, end in carries]
            graph = _with_joint_cliques(replace(graph, factors=(*graph.factors, *ends)), scopes)
            maximized = _maximized(graph, set(question.maximized), is_mpe)
            tree = schedule(graph, maximized, effort.cases, self.settings.most_orders, ceiling)
            sweep = upward(tree, maximized, effort.cases)
            steps = with_beliefs(sweep, scopes)
            return Compilation(question, effort, choices, tree, sweep, steps, scopes)

        refined = partial(polish, enough=enough, most_moves=self.settings.most_moves)
        best = cheapest(families, method, plan, refined, enough)
        # Only beliefs gain: counts, choices and derivatives go back through every step anyway.
        if pattern.thorough and question.beliefs and not question.carried:
            best = presum(best, pattern.cases, self.limits, self.settings)
        return best

    def within_memory(self, whole: Compilation, itemsize: int) -> Compilation:
        """Make a plan of sums recompute, or run in slices, if it would pass the memory limit."""
        if not whole.question.only_sums or whole.question.carried:
            return whole
        return within_memory(whole, self.limits, itemsize, self.settings.comfortable_bytes)

    @collector_paused()
    def pack(self, plan: Compilation, signature: packing.Signature, itemsize: int) -> PackedPlan:
        """Give a plan the case axis, and the operands and results of its question's use."""
        question = plan.question
        if question.carried:
            return loops.pack_step(plan, signature, with_beliefs)
        if question.use == "count":
            sweep = packing.pack_beliefs(plan.upward, signature)
            packed = packing.with_counts(
                sweep, signature, question.counted, masks=question.masks_counted
            )
            return recomputed_within(packed, plan.upward, self.limits, itemsize)
        if question.chooses:
            return pack_states(plan, signature)
        packed = packing.pack_beliefs(plan.plan, signature)
        return replace(packed, in_order=plan.in_order, signed="factorize" in plan.choices.values())

    @collector_paused()
    def emit(self, packed: PackedPlan, target: Target) -> Executable:
        """Hoist what cases share, size the chunks, stack small steps, and select the kernels."""
        if target.numbers in (Numbers.SUPPORT, Numbers.ABSOLUTE):
            packed = packing.total_alone(packed)
        target = target._replace(hardware=self.settings.hardware or target.hardware)
        generated = _GENERATORS[target.backend](packed, target, self.limits, self.settings)
        code, target, chunk, threads = generated
        return Executable(
            target,
            code,
            packed.operands,
            packed.results,
            tuple(packed.shape(result, 1) for result in packed.results),
            chunk,
            threads,
            attempts(packed, target),
            generated.memory(packed, self.limits.memory),
            packed.loop,
        )

    def _specialised(self, graph: FactorGraph, model: Model, pattern: Pattern) -> FactorGraph:
        """Remove the states that the pattern rules out, or slice out its hard findings."""
        numbers = graph.numbers
        if pattern.sparse:
            allowed = zip(
                map(numbers.__getitem__, pattern.masked), pattern.allowed or (), strict=False
            )
            return restrict(graph, dict(allowed), model.params, self.settings.largest_inspected)
        masks = {numbers[name]: Mask(name) for name in pattern.hard}
        return slice_graph(graph, masks) if masks else graph


def _with_joint_cliques(graph: FactorGraph, scopes: tuple[tuple[int, ...], ...]) -> FactorGraph:
    """Add factors of ones, which bring the variables of each joint belief into one clique."""
    ones = [
        Factor(scope, Constant("ones", partial(np.ones, graph.shape(scope))))
        for scope in scopes
        if len(scope) > 1
    ]
    return replace(graph, factors=(*graph.factors, *ones))


def _maximized(graph: FactorGraph, names: set[str], is_mpe: bool) -> frozenset[int]:
    return frozenset(
        number
        for number, variable in enumerate(graph.variables)
        if (variable.determined and is_mpe if variable.auxiliary else variable.name in names)
    )
