"""The models of a dynamic network's steps, each with the plans that any model has."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from mncbn.ir.errors import TooLargeError, listing
from mncbn.ir.networks.dynamic import DynamicNetwork, split_index
from mncbn.ir.networks.slices import Slice, Slices
from mncbn.ir.request import Question
from mncbn.options import Options
from mncbn.planning.job import Job
from mncbn.planning.patterns import always_hard
from mncbn.planning.plans import Plans
from mncbn.runtime.cache import Cache
from mncbn.runtime.evidence import Evidence

#: Blanks among many lagged variables can give each step of a sequence a model of its own.
_MOST_MODELS = 2048
_FEW_CASES = 64


class StepKind(NamedTuple):
    """All that the model of a step depends on. Steps of one kind share their plans."""

    #: The variables that may have findings. With their ancestors, the `wanted` ones are kept.
    masked: tuple[str, ...]
    wanted: tuple[str, ...]
    #: The step's number, or that of the first step that is like it.
    number: int
    #: The variables of the carry that it is handed, and of the one that it hands on.
    before: tuple[str, ...]
    after: tuple[str, ...]


class TimeStep(NamedTuple):
    """The model of a step, and its plans."""

    slice: Slice
    plans: Plans
    #: For a few cases, to find their job again takes longer than to run it.
    recent: Cache[Job]

    def job(self, question: Question, evidence: Evidence, *, thorough: bool) -> Job:
        """Return the job that answers a question about the network, for these steps' findings."""

        def find() -> Job:
            return self.plans.one_route(self.asked(question), evidence, thorough=thorough)

        if len(evidence) > _FEW_CASES:
            return find()
        return self.recent.get((question, thorough, always_hard(evidence)), find)

    def asked(self, question: Question) -> Question:
        """Return a question about the whole network as this step is to answer it."""
        own = self.slice
        everything = tuple(own.model.variables)
        return replace(
            question,
            maximized=everything if question.maximized else (),
            drawn=everything if question.use == "draw" else (),
            counted=frozenset(name for name, key in own.keys.items() if key in question.counted),
            carried=(own.before, own.after),
        )


class Steps:
    """The steps for one set of parameters. Those that `with_params` derives share their plans."""

    def __init__(self, net: DynamicNetwork, options: Options, origin: Steps | None = None) -> None:
        self.net, self.options, self.limits = net, options, options.limits().for_step()
        self._bits_of = functools.cache(lambda n: math.log2(len(net.variables[split_index(n)[0]])))
        self._slices, self._steps = Cache[Slices](), Cache[TimeStep](_MOST_MODELS)
        self._kinds: Cache[list[StepKind]] = origin._kinds if origin else Cache()
        self._origins: Cache[Plans] = origin._origins if origin else Cache(_MOST_MODELS)

    def wanted(self, masked: Iterable[str], question: Question) -> tuple[str, ...]:
        """Name the variables that a question needs."""
        if question.chooses:
            return tuple(self.net.variables)
        return tuple(dict.fromkeys((*masked, *question.names))) or tuple(self.net.variables)[:1]

    def slices(self, wanted: tuple[str, ...]) -> Slices:
        """Return the part of the network that some variables depend on."""
        return self._slices.get(wanted, lambda: Slices(self.net, wanted))

    def at(self, kind: StepKind) -> TimeStep:
        """Return a step. Its plans take findings on the masked variables, and then on the known."""

        def build() -> TimeStep:
            self.check_carry(max(kind.before, kind.after, key=self.bits))
            step = self.slices(kind.wanted).at(kind.number, kind.before, kind.after)
            observed = tuple(dict.fromkeys((*kind.masked, *step.known)))
            options = replace(self.options, observed=observed)
            plans = Plans(step.model, options, self._origins.peek(kind))
            self._origins.get(kind, lambda: plans)
            return TimeStep(step, plans, Cache())

        return self._steps.get(kind, build)

    def kinds(
        self, masked: tuple[str, ...], question: Question, known: frozenset[str] = frozenset()
    ) -> list[StepKind]:
        """List the kinds of the first steps, with the `known` never carried. The last repeats."""

        def build() -> list[StepKind]:
            slices = self.slices(wanted := self.wanted(masked, question))
            numbers = range(slices.steady + 2)
            carried = [tuple(v for v in slices.interface(n) if v not in known) for n in numbers]
            return [StepKind(masked, wanted, n, *carried[n : n + 2]) for n in numbers[:-1]]

        return self._kinds.get((masked, question, known), build)

    def bits(self, carried: Iterable[str]) -> float:
        """Return the binary log of the number of entries in a carry."""
        return math.fsum(map(self._bits_of, carried))

    def most_bits(self) -> float:
        """Return the `bits` of the largest carry that a plan could hold."""
        return math.log2(min(self.limits.memory / 16, self.limits.flops))

    def check_carry(self, carried: tuple[str, ...], step: str = "A step") -> None:
        """Refuse a carry that no plan could hold."""
        if (bits := self.bits(carried)) > self.most_bits():
            raise TooLargeError(
                f"{step} would hand on the joint of {listing(carried)}, which has about "
                f"2**{bits:.0f} entries. Observe more of those or cut the sequence there, name "
                "fewer targets, query net.unroll(steps), or raise memory_limit and max_flops."
            )
