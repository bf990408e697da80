"""Which plan with slots answers which case.

A *template* has k slots, each linked to d more free causes than the one before. It serves every
case whose positives are at most k, and have at most d free causes on average. A case with many
positives may do better with a plan for its own links. Costs are counted in multiply-adds.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mncbn.compiler.driver import Compiler
from mncbn.compiler.lowering.folding import Layer, Wiring
from mncbn.compiler.lowering.segment import case_mask
from mncbn.compiler.lowering.slots import SLOT_STATES
from mncbn.compiler.settings import Settings
from mncbn.ir.errors import TooLargeError
from mncbn.ir.request import Pattern, Question
from mncbn.ir.values import Bools, Floats, Ints
from mncbn.options import Options
from mncbn.planning.job import Job
from mncbn.planning.seating import Links, Seating
from mncbn.runtime.backends.registry import on_host
from mncbn.runtime.cache import Cache

#: Planning one link takes as long as so many multiply-adds on each host,
_PLANNING = {"native": 4e6, "numpy": 4e5}
#: and gathering its numbers for one case as long as so many.
_GATHERING = 500
#: The sizes of templates step by this ratio, so that later batches find the same ones.
_RUNG = 1.25
#: No machine sweeps more slots than this.
_MOST_SLOTS = 32
#: After so many cases in a row whose own plans are too costly, the wider ones are not tried.
_MOST_MISSES = 3
#: The plans that are kept for cases that come again.
_MOST_KEPT = 2048


class _Template(NamedTuple):
    slots: int
    causes: int


def for_slots(settings: Settings) -> Settings:
    """The second order that is tried is the sweep over the causes, which no search improves on."""
    return replace(settings, most_orders=min(settings.most_orders, 2), most_moves=0)


class SlotJob:
    """A job for some wiring. Its masks are those of the seats, the others, the slots and links."""

    def __init__(
        self,
        layer: Layer,
        question: Question,
        hard: frozenset[str],
        options: Options,
        ceiling: int,
        wiring: Wiring,
        thorough: bool,
    ) -> None:
        self.slots, self.links = len(wiring), Links.of(layer, wiring)
        tied = len(layer.tied)
        #: The seats that some slot is linked to, and those of the causes that are not free.
        self.seats = max([tied, *(seat + 1 for linked in wiring for seat in linked)])
        free = [layer.seat(number) for number in range(tied, self.seats)]
        slots = [layer.name("positive", number) for number in range(self.slots)]
        model = replace(layer.model(wiring, self.seats), per_case=frozenset([*free, *slots]))
        if question.beliefs:
            staying = [group for group in question.beliefs if group[0] in model.variables]
            question = replace(question, beliefs=(*((name,) for name in free), *staying))
        settings = for_slots(options.settings) if thorough else options.settings
        compiler = Compiler(options.method, options.limits(), settings)
        masked = (*layer.tied, *layer.other_masks, *slots)
        pattern = Pattern(masked, hard.intersection(layer.other_masks), thorough=thorough)
        plan = compiler.compile_plan(model, question, pattern, ceiling)
        self.job, self.question = Job(plan, compiler, {}, options.dtype), question
        self.job.check_limits()

        sizes = {name: len(model.variables[name]) for name in layer.tied}
        sizes |= {case_mask(name, 0): layer.states for name in free}
        sizes |= {name: len(model.variables[name]) for name in layer.other_masks}
        sizes |= dict.fromkeys(slots, len(SLOT_STATES))
        for name in slots:
            rows = [*model.families[name].shape[:-1], 1]
            sizes |= {case_mask(name, number): 2 * count for number, count in enumerate(rows)}
        ends = dict(zip(sizes, np.cumsum(list(sizes.values())).tolist(), strict=True))
        #: For each row of the job's operand, its place among those masks.
        self.places = np.concatenate(
            [np.arange(ends[name] - sizes[name], ends[name]) for name in self.job.signature.masked]
        )


class SlotPlans:
    """The jobs with slots for one question. It holds no parameters."""

    def __init__(
        self,
        layer: Layer,
        question: Question,
        hard: frozenset[str],
        options: Options,
        ceiling: int,
        passes: int = 1,
    ) -> None:
        """Every case has hard findings on `hard`. If it makes many `passes`, its plan is kept."""
        self.layer, self.options = layer, options
        self._make = partial(SlotJob, layer, question, hard, options, ceiling)
        self._per_link = _PLANNING[on_host(options.backend)] / passes
        #: The least that a case costs if the whole model is planned for its findings.
        self.planning_whole = self._per_link * layer.linked.sum() * options.settings.without_slots
        self._jobs: Cache[SlotJob | TooLargeError] = Cache() if passes == 1 else Cache(_MOST_KEPT)
        #: What a case costs by each template that has been planned.
        self._known: dict[_Template, float] = {}

    def routes(self, positive: Bools, otherwise: Floats) -> Iterator[tuple[SlotJob, Ints]]:
        """Yield jobs and their cases, but for the cases that cost less `otherwise`, or fit none."""
        layer, counts = self.layer, positive.sum(axis=1)
        means = (positive * layer.degrees).sum(axis=1) / np.maximum(counts, 1)
        rungs = np.ceil(_RUNG ** np.ceil(np.log(np.maximum(means, 1)) / np.log(_RUNG)))
        needs = np.stack([np.maximum(counts, 1), np.minimum(rungs, len(layer.free))], 1).astype(int)
        _, firsts, patterns, repeats = np.unique(
            np.packbits(positive, axis=1),
            axis=0,
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        links = (positive * layer.linked.sum(axis=1)).sum(axis=1) + 1
        planning = links * self._per_link / repeats[patterns]
        # A guess is too rough to rule a case out. Its plan is made, and then tells the cost.
        running = np.minimum(self._costs_alone(needs, links), otherwise / 2)
        alone = (planning + running) * self.options.settings.own_slots
        templates = self._plan_templates(needs, np.minimum(alone, otherwise))
        options = [np.where(_serves(t, needs), cost, np.inf) for t, cost in templates.items()]
        best = np.argmin([otherwise, alone, *options], axis=0)
        for number, template in enumerate(templates, 2):
            if len(cases := np.flatnonzero(best == number)) and (job := self._template(template)):
                yield job, cases
        # The guess knows nothing of the rest of the model, which may make all of these too costly.
        misses = 0
        for first in sorted(firsts[np.unique(patterns[best == 1])], key=links.__getitem__):
            cases = np.flatnonzero((patterns == patterns[first]) & (best == 1))
            job = self._job(self._own_wiring(positive[first]), thorough=False)
            if job and job.job.footprint.case_flops <= otherwise[cases].min():
                misses = 0
                yield job, cases
            elif (misses := misses + 1) == _MOST_MISSES:
                return

    def _plan_templates(self, needs: Ints, costs: Floats) -> dict[_Template, float]:
        """Plan the template that saves the most, until none repays its planning."""
        slots, causes = (np.unique(column).tolist() for column in needs.T)
        wanted = [_Template(k, d) for k in slots for d in causes if k <= _MOST_SLOTS]
        while True:
            known = self._known.copy()
            for template, cost in known.items():
                costs = np.where(_serves(template, needs), np.minimum(costs, cost), costs)
            # The rest of the model makes every template dearer than its slots alone.
            planned = [cost / self._estimate(t)[0] for t, cost in known.items() if cost < math.inf]
            surprise = max(min(planned, default=1), 1)
            refused = min(
                (t.slots for t, cost in known.items() if cost == math.inf), default=math.inf
            )
            gains = {}
            for template in (t for t in wanted if t not in known and t.slots < refused):
                cost, links = self._estimate(template)
                saved = np.maximum(costs[_serves(template, needs)] - cost * surprise, 0).sum()
                gains[template] = saved - links * self._per_link
            if max(gains.values(), default=0) <= 0:
                return known
            best = max(gains, key=gains.__getitem__)
            found = self._template(best)
            gathering = self._estimate(best)[1] * _GATHERING
            self._known[best] = found.job.footprint.case_flops + gathering if found else math.inf

    def _estimate(self, template: _Template) -> tuple[float, int]:
        """Return what a case costs by a template, up and down, and the template's links."""
        layer, open_slots = self.layer, np.arange(template.slots, 0, -1)
        seats = len(layer.tied) + np.minimum(_reach(template), len(layer.free))
        steps = np.diff(seats, prepend=0) * open_slots
        entries = steps * 2.0 ** np.minimum(open_slots, 2 * _MOST_SLOTS)
        links = int(steps.sum()) + 1
        return 4 * max(layer.states, 2) * float(entries.sum()) + links * _GATHERING, links

    def _costs_alone(self, needs: Ints, links: Ints) -> Floats:
        """Guess from the share of a template's links that a case has. Few make a narrow plan."""
        kinds, which = np.unique(needs, axis=0, return_inverse=True)
        estimates = np.array([self._estimate(_Template(*kind)) for kind in kinds.tolist()])
        cost, most = estimates[which].T
        costs: Floats = cost * np.minimum(links / most, 1) ** 2
        return costs

    def _own_wiring(self, positive: Bools) -> Wiring:
        layer, tied = self.layer, len(self.layer.tied)
        seating = Seating.of(layer, positive, max(int(positive.sum()), 1), np)
        seated = np.append(np.arange(tied), tied + seating.order)
        linked = layer.linked[np.ix_(seating.findings, seated)] & seating.used[:, np.newaxis]
        return tuple(tuple(np.flatnonzero(row).tolist()) for row in linked)

    def _template(self, template: _Template) -> SlotJob | None:
        return self._job(self.layer.wiring(_reach(template).tolist()), thorough=True)

    def _job(self, wiring: Wiring, *, thorough: bool) -> SlotJob | None:
        def build() -> SlotJob | TooLargeError:
            try:
                return self._make(wiring, thorough)
            except TooLargeError as refusal:
                return refusal.with_traceback(None)

        found = self._jobs.get((wiring, thorough), build)
        return found if isinstance(found, SlotJob) else None


def _reach(template: _Template) -> Ints:
    return template.causes * np.arange(1, template.slots + 1)


def _serves(template: _Template, needs: Ints) -> Bools:
    return np.asarray((needs <= template).all(axis=1))
