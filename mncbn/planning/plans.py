"""A program's plans: made when first needed, specialised when that pays, and kept in a cache."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from mncbn.compiler.driver import Compiler
from mncbn.compiler.lowering.folding import Layer, foldable
from mncbn.compiler.scheduling.elimination import HOPELESS
from mncbn.compiler.transforms.pure import Answer, Argument
from mncbn.ir.errors import TooLargeError
from mncbn.ir.model import Model
from mncbn.ir.plan.lazy import cached_property
from mncbn.ir.request import Pattern, Question
from mncbn.ir.values import Bools, Ints
from mncbn.options import Options
from mncbn.planning.binding import Binding
from mncbn.planning.job import Job
from mncbn.planning.patterns import always_hard, by_states, by_variables, variety
from mncbn.planning.zeros import Zeros
from mncbn.runtime.backends import registry
from mncbn.runtime.cache import Cache
from mncbn.runtime.evidence import Evidence

if TYPE_CHECKING:
    from mncbn.planning.slot_plans import SlotPlans
    from mncbn.runtime.autodiff.pure import PureFunction

#: A varied batch needs many specialised plans, which makes a general one worth a longer search.
#: At most this many cases are looked at to judge the variety.
_MOST_SAMPLED = 64
#: A search is not expected to make a plan this many times cheaper than its first orders.
_BEYOND_SEARCH = 1000
#: Plans with slots are not considered for a batch, or for cases, of fewer multiply-adds.
_WORTH_SLOTS, _WORTH_SLOTS_A_CASE = 10**9, 10**5
#: A plan of so many clique states costs more a case than planning its positives alone.
_NO_RIVAL = 2 * 10**8
#: The questions for which plans with slots are kept.
_MOST_LAYERS = 8


class _Refusal(NamedTuple):
    """Why there is no plan, which takes as long to find out as making one.

    It holds for any ceiling up to the one that was tried.
    """

    message: str
    ceiling: int


class Plans:
    """The plans for one set of parameters. Those that `with_params` derives share its caches."""

    def __init__(self, model: Model, options: Options, origin: Plans | None = None) -> None:
        self.model, self.options, self.binding = model, options, Binding(model)
        self._jobs: Cache[Job | _Refusal] = origin._jobs if origin else Cache()
        self._functions: Cache[PureFunction] = origin._functions if origin else Cache()
        self._slots: Cache[SlotPlans] = origin._slots if origin else Cache(_MOST_LAYERS)
        self._zeros = Zeros(model)
        #: The zeros that the plan for any evidence relies on: those of `origin`, while they hold.
        self._skipped: Zeros = self._zeros
        if origin and (not origin._skipped.rule_out_states or origin._skipped.hold_in(model)):
            self._skipped = origin._skipped

    @cached_property
    def anything(self) -> Pattern:
        """The pattern of any evidence at all."""
        return Pattern(self.options.observed, sparse=self._skipped.rule_out_states)

    @cached_property
    def reach(self) -> int:
        """The clique states from which no search would bring a plan within `max_flops`."""
        beyond = _BEYOND_SEARCH * self.options.limits().flops
        return min(max(beyond, self.options.settings.states_per_plan), HOPELESS)

    @cached_property
    def foldable(self) -> frozenset[str]:
        """The noisy-MAX findings that may be folded into their causes, or put in slots."""
        options = self.options
        if options.method.nat != "auto" or options.settings.specialise != "any":
            return frozenset()
        return foldable(self.model, options.observed)

    def with_options(self, **changes: Any) -> Plans:
        """Return the plans under other options."""
        return Plans(self.model, replace(self.options, **changes), self)

    def job(
        self,
        question: Question,
        pattern: Pattern,
        *,
        signed: bool = False,
        cases: int | None = None,
        ceiling: int = HOPELESS,
    ) -> Job:
        """Return the job of one plan. Only a `signed` one may be factorised, and so can cancel.

        Given the number of `cases` at hand, a quick plan serves until a thorough one would pay.
        A plan that is not made yet is refused if its first orders reach `ceiling` clique states.
        """
        options, method = self.options, self.options.method
        if method.nat == "factorize" and not signed:
            method = replace(method, nat="decausalize")
        zeros = self._skipped if pattern.allowed is None else self._zeros
        digest = zeros.digest if pattern.sparse else None
        key = (question, pattern, method, digest, options.observed, options.dtype)

        def build(thorough: bool) -> Job | _Refusal:
            model = zeros.model if pattern.sparse else self.model
            limits = options.limits().for_step() if question.carried else options.limits()
            compiler = Compiler(method, limits, options.settings)
            try:
                plan = compiler.compile_plan(
                    model, question, replace(pattern, thorough=thorough), ceiling
                )
            except TooLargeError as refusal:
                return _Refusal(str(refusal), ceiling)
            return Job(
                plan, compiler, {n: model.variables[n] for n in options.observed}, options.dtype
            )

        def stale(found: Job | _Refusal) -> bool:
            return isinstance(found, _Refusal) and found.ceiling < ceiling

        def made(thorough: bool) -> Job:
            found = self._jobs.get((key, thorough), partial(build, thorough), stale)
            if isinstance(found, _Refusal):
                raise TooLargeError(found.message)
            return found

        ready = isinstance(self._jobs.peek((key, True)), Job)
        if (
            cases is not None
            and options.backend != "jax"
            and not ready
            and (quick := made(False)).will_do_for(options.backend, cases)
        ):
            return quick
        return made(True)

    def routes(
        self,
        question: Question,
        evidence: Evidence,
        *,
        general: bool,
        signed: bool = False,
        invalid: Bools | None = None,
    ) -> Iterator[tuple[Job, Ints | slice]]:
        """Yield jobs, each with the cases that it is to answer.

        The plan for any evidence, if `general`, serves all cases unless it is too costly. Then a
        case gets the plan for its observed variables or, if that is too costly too, for its states.
        The `invalid` cases need no answer, so no plan is made for them.
        """
        settings, plan = self.options.settings, partial(self._job_or_refusal, question, signed)

        def if_promising(pattern: Pattern, cases: Evidence) -> Job | TooLargeError:
            """Give up early on a plan that is costlier than specialising for these cases."""
            ceiling = min(settings.states_per_plan * variety(cases, _MOST_SAMPLED), self.reach)
            return _within_limits(plan(pattern, len(cases), ceiling))

        def suffices(job: Job) -> bool:
            return (
                job.footprint.flops <= settings.specialise_flops and not job.compilation.plan.sliced
            )

        for_any = for_variables = None
        if general and settings.specialise == "any":
            for_any = if_promising(self.anything, evidence)
            if isinstance(for_any, Job) and suffices(for_any):
                yield for_any, slice(None)
                return
        wanted = np.arange(len(evidence)) if invalid is None else np.flatnonzero(~invalid)
        for pattern, group in by_variables(evidence[wanted]):
            cases = wanted[group]
            if settings.specialise != "states":
                for_variables = _cheaper(for_any, if_promising(pattern, evidence[cases]))
                if isinstance(for_variables, Job) and suffices(for_variables):
                    yield for_variables, cases
                    continue
            for narrow, among in by_states(evidence[cases], pattern.masked):
                planned = plan(narrow, len(among), self.reach)
                best = _cheaper(for_variables, _within_limits(planned))
                if isinstance(best, TooLargeError) and isinstance(planned, Job):
                    # After a near miss, a full search of the wider plan may have better luck.
                    wider = plan(pattern, len(among), self.reach)
                    best = _cheaper(_within_limits(wider), best)
                if isinstance(best, TooLargeError):
                    raise best
                yield best, cases[among]

    def with_slots(self, question: Question, evidence: Evidence) -> tuple[SlotPlans, float] | None:
        """Return plans with slots if they may pay, and what a case costs without them."""
        options = self.options
        if len(evidence) < 2 or not self.foldable or question.maximized:
            return None
        if question.beliefs != tuple((name,) for name in dict.fromkeys(question.names)):
            return None  # Slots give only marginals, each once.
        if not (cost := self.cost_to_beat(question, self.anything, len(evidence), True)):
            return None
        if hard := always_hard(evidence) - self.foldable:
            sliced = Pattern(options.observed, hard)
            if not (cost := min(cost, self.cost_to_beat(question, sliced, len(evidence), True))):
                return None

        def build() -> SlotPlans:
            from mncbn.planning.slot_plans import SlotPlans

            layer = Layer(self.model, options.observed, question.names, ())
            return SlotPlans(layer, question, hard, options, self.reach)

        slots = self._slots.get((question, hard, options), build)
        return (slots, cost) if slots.layer.findings else None

    def cost_to_beat(self, question: Question, pattern: Pattern, cases: int, quick: bool) -> float:
        """Return what a case costs by one plan, or 0 if that is too little for slots to pay."""
        settings, ceiling = self.options.settings, min(_NO_RIVAL, self.reach)
        found = self._job_or_refusal(question, False, pattern, 1 if quick else None, ceiling)
        rival = _within_limits(found)
        cost = rival.footprint.case_flops if isinstance(rival, Job) else math.inf
        cost *= settings.without_slots
        return cost if cost > max(_WORTH_SLOTS / max(cases, 1), _WORTH_SLOTS_A_CASE) else 0

    def one_route(self, question: Question, evidence: Evidence, *, thorough: bool) -> Job:
        """Return one job for all the cases, as the steps of a loop need.

        If the plan for any findings is costly, it slices out those that are hard in every case.
        """
        settings, masked = self.options.settings, tuple(evidence.variables)

        def plan(pattern: Pattern, ceiling: int) -> Job | TooLargeError:
            cases = None if thorough else len(evidence)
            return _within_limits(self._job_or_refusal(question, False, pattern, cases, ceiling))

        best = None
        if settings.specialise == "any":
            best = plan(Pattern(masked), min(settings.states_per_plan, self.reach))
            most = settings.specialise_flops / max(len(evidence), 1)
            if isinstance(best, Job) and best.footprint.flops <= most:
                return best
        best = _cheaper(best, plan(Pattern(masked, always_hard(evidence)), self.reach))
        if isinstance(best, TooLargeError):
            raise best
        return best

    def _job_or_refusal(
        self, question: Question, signed: bool, pattern: Pattern, cases: int | None, ceiling: int
    ) -> Job | TooLargeError:
        try:
            return self.job(question, pattern, signed=signed, cases=cases, ceiling=ceiling)
        except TooLargeError as refusal:
            return refusal

    def pure(
        self, question: Question, masked: Sequence[str], logs: frozenset[Argument], answer: Answer
    ) -> PureFunction:
        """Return the JAX function of masks on `masked`. The arguments `logs` are logarithms."""
        from mncbn.runtime.autodiff.pure import PureFunction

        pattern = Pattern(tuple(sorted(masked)))

        def build() -> PureFunction:
            use: Literal["draw", "derive"] = "draw" if question.drawn else "derive"
            job = self.job(replace(question, use=use), pattern, ceiling=self.reach)
            job.check_limits()
            host, scaling = registry.on_host(self.options.backend), self.binding.scaling
            return PureFunction(
                job.compilation, self.model, job.compiler, host, scaling, logs, answer
            )

        return self._functions.get((question, pattern, logs, answer), build)


def _within_limits(found: Job | TooLargeError) -> Job | TooLargeError:
    try:
        if isinstance(found, Job):
            found.check_limits()
    except TooLargeError as refusal:
        return refusal
    return found


def _cheaper(rival: Job | TooLargeError | None, found: Job | TooLargeError) -> Job | TooLargeError:
    if isinstance(rival, Job) and (
        isinstance(found, TooLargeError) or rival.footprint.flops < found.footprint.flops
    ):
        return rival
    return found
