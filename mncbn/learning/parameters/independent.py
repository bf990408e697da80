"""Independent cases, and their expected counts.

A family that the cases observe in full is simply counted. The others go through one plan: its
upward sweep gives each case's probability, and its downward sweep the derivative of the log by each
parameter. A parameter times that derivative is its expected count. In a causal model, the counts
are those of each cause's own draw.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from mncbn.compiler.lowering.folding import Layer
from mncbn.compiler.lowering.prune import prune
from mncbn.ir.errors import ImpossibleEvidenceError, TooLargeError
from mncbn.ir.family import ContextFamily, Family, TableFamily
from mncbn.ir.model import Model
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.parameters import ParameterLayout
from mncbn.ir.plan.factors import Parameters
from mncbn.ir.request import Pattern, Question
from mncbn.ir.values import Bools, Floats, Ints
from mncbn.learning.parameters.decisions import with_every_decision
from mncbn.learning.parameters.rows import Rows
from mncbn.learning.weighted import Statistics, Weighted, read, row_labels
from mncbn.options import Options
from mncbn.planning.job import Job
from mncbn.planning.plans import Plans
from mncbn.queries.impossible import impossible_case
from mncbn.queries.temporal.sequences import Sequences
from mncbn.runtime.evidence import UNOBSERVED, Evidence
from mncbn.runtime.executor import Shared
from mncbn.runtime.masks import Operand

if TYPE_CHECKING:
    from mncbn.learning.parameters.folded import FoldedCounts

#: Planning slots is weighed against so many passes over the cases.
_PASSES = 5
#: A tree or rules with a larger full table stay in the plan, which keeps them compact.
_LARGEST_LOOKUP, _MOST_PARENTS = 2**20, 32


class IndependentData:
    """`TrainingData` in which each row stands alone."""

    def __init__(self, net: BaseNetwork, cases: object, weights: object, options: Options) -> None:
        self.table, self.cases = read(cases, weights, net.variables, quiet=net.utilities)
        self.weights, self.plans = self.cases.weights, Plans(net._model, options)
        self.confounded: set[str] = set()
        if net.decisions:
            alone = Sequences(self.cases.evidence, np.arange(len(self.cases)))
            evidence, self.confounded = with_every_decision(net, alone, self.weights, self.place)
            self.cases = Weighted(evidence, self.weights)

    def place(self, row: int) -> str:
        """Name a row of the table."""
        return f"row {row_labels(self.table, np.array([row]))[0]!r}"

    def select(self, counted: Bools) -> Weighted:
        return self.cases.where(counted)

    def relevant(self, masked: Collection[str]) -> set[str]:
        return {family.child for family in prune(self.plans.model, masked)}

    def e_step(self, rows: Rows, pattern: Pattern, cases: Weighted, batch: int) -> IndependentEStep:
        return IndependentEStep(self, rows, pattern, cases.evidence, batch)


class IndependentEStep:
    """An `EStep` that counts what is observed, and leaves the rest to a plan."""

    def __init__(
        self, data: IndependentData, rows: Rows, pattern: Pattern, cases: Evidence, batch: int
    ) -> None:
        families = prune(data.plans.model, pattern.masked)
        others = {f.child: f for f in families if not (countable(f) and {*f.scope} <= pattern.hard)}
        self._data = data
        #: The families that every case observes.
        self._always = _ObservedCounts((f for f in families if f.child not in others), rows)
        #: The other families: counted in the complete cases if those are most, and else planned.
        self._mostly: _ObservedCounts | None = None
        self._planned: ExpectedCounts | None = None
        if not others:
            return
        if all(map(countable, others.values())):
            mostly = _ObservedCounts(others.values(), rows)
            if (incomplete := int((~mostly.complete(cases)).sum())) < len(cases) / 2:
                self._mostly, batch = mostly, min(batch, max(incomplete, 1))
        # A parent whose family is left out is observed in every case.
        names = {name for family in others.values() for name in family.scope}
        plans = Plans(Model(data.plans.model.variables, others), data.plans.options)
        pattern = Pattern(tuple(n for n in pattern.masked if n in names), pattern.hard & names)
        self._planned = ExpectedCounts(plans, pattern, rows.layout, rows.learned, batch)

    def statistics(self, values: Floats, cases: Weighted) -> Statistics:
        parts = [self._always.statistics(values, cases)]
        if self._mostly:
            complete = self._mostly.complete(cases.evidence)
            parts.append(self._mostly.statistics(values, cases.where(complete)))
            cases = cases.where(~complete)
        if self._planned:
            parts.append(self._planned.statistics(values, cases))
        logs, counts = zip(*parts, strict=True)
        return Statistics(sum(logs), np.sum(counts, axis=0))

    def impossible(self, counted: Bools) -> tuple[Bools, ImpossibleEvidenceError | None]:
        evidence, impossible = self._data.select(counted).evidence, np.zeros_like(counted)
        impossible[counted] = ~self._always.possible(evidence)
        if self._planned:
            impossible[counted] |= ~self._planned.possible(evidence)
        if not impossible.any():
            return impossible, None
        first = int(impossible.argmax())
        error = impossible_case(self._data.plans, self._data.table.evidence[first : first + 1])
        error.args = (f"In {self._data.place(first)}: {error}",)
        return impossible, error


class ExpectedCounts:
    """Infers counts under any parameters: by one plan or, where that is cheaper, with slots."""

    def __init__(
        self,
        plans: Plans,
        pattern: Pattern,
        layout: ParameterLayout,
        learned: Collection[str],
        batch: int,
    ) -> None:
        """Only the families `learned` are counted. XLA compiles once, for `batch` cases a call."""
        self._question = Question(use="count", counted=frozenset(learned))
        self._plans, self._layout, self._batch = plans, layout, batch
        self._places: WeakKeyDictionary[Job, tuple[Ints, Ints]] = WeakKeyDictionary()
        self._pattern = pattern
        self._folded: FoldedCounts | None = None
        cases = batch * _PASSES
        if plans.foldable and (cost := plans.cost_to_beat(self._question, pattern, cases, False)):
            from mncbn.learning.parameters.folded import FoldedCounts

            layer = Layer(plans.model, pattern.masked, (), ())
            if layer.findings:
                self._folded = FoldedCounts(
                    plans, layer, pattern.hard, layout, learned, cost, _PASSES
                )
        if not self._folded and isinstance(self._job, TooLargeError):
            raise self._job

    @cached_property
    def _job(self) -> Job | TooLargeError:
        """The one plan for all cases, or why there is none."""
        try:
            job = self._plans.job(self._question, self._pattern, ceiling=self._plans.reach)
            job.check_limits()
        except TooLargeError as refusal:
            return refusal
        return job

    def possible(self, evidence: Evidence) -> Bools:
        """Mark the cases that the network's zeros allow."""
        plans, possible = self._plans, np.ones(len(evidence), bool)
        left = np.arange(len(evidence))
        if self._folded:
            cases = Weighted(evidence, np.ones(len(evidence)))
            logs, _ = self._folded.run(plans.model.params, cases)
            possible, left = logs > -np.inf, np.flatnonzero(np.isnan(logs))
        for job, among in self._routes(evidence[left]):
            masks = job.masks(evidence[left[among]])
            shared = plans.binding.shared(job)
            possible[left[among]] = job.runner.possible(shared, masks, plans.options.backend)
        return possible

    def statistics(self, values: Floats, cases: Weighted) -> Statistics:
        """Return the log-likelihood of possible cases, and a count for each entry of `values`."""
        log_likelihood = 0.0
        counts: Floats = np.zeros(len(values))
        if self._folded:
            logs, counts = self._folded.run(self._layout.unflatten(values), cases)
            log_likelihood = float(np.nansum(logs * cases.weights))
            cases = cases.where(np.isnan(logs))
        for job, among in self._routes(cases.evidence):
            read, counted = self._places_of(job)
            masks, weights = job.masks(cases.evidence[among]), cases.weights[among]
            operands: list[Operand] = [masks, weights[np.newaxis]]
            shared = Shared([self._layout.pick(values, read)])
            (logs,), found = job.run(shared, operands, self._plans.options.backend, self._batch)
            # A dot product would leave BLAS's threads spinning on the cores that the kernels need.
            log_likelihood += float(((logs + masks.log_scale()) * weights).sum())
            counts += self._layout.add_up(found, counted)
        return Statistics(log_likelihood, counts)

    def _routes(self, evidence: Evidence) -> Iterable[tuple[Job, Ints | slice]]:
        """Without one plan for all, a case that no slots serve gets a plan for its findings."""
        if not len(evidence):  # A process with few cases has none in some minibatches.
            return []
        if isinstance(self._job, Job):
            return [(self._job, slice(None))]
        return self._plans.routes(self._question, evidence, general=False)

    def _places_of(self, job: Job) -> tuple[Ints, Ints]:
        """Return where the entries that a job reads, and those that it counts, are."""
        if job not in self._places:
            factors = job.signature.factors
            counted = (f for f in factors if f.family in self._question.counted)
            self._places[job] = self._layout.index(factors), self._layout.index(counted)
        return self._places[job]


def countable(family: Family) -> bool:
    """Say whether a state of each of its variables picks one parameter, with no hidden draw."""
    small = family.table_size <= _LARGEST_LOOKUP and len(family.parents) <= _MOST_PARENTS
    return isinstance(family, TableFamily) or (isinstance(family, ContextFamily) and small)


class _ObservedCounts:
    """Counts `countable` families, in cases that have a state for each of their variables."""

    def __init__(self, families: Iterable[Family], rows: Rows) -> None:
        self._rows = rows
        #: For each cell of a family's full table, its place among the parameters.
        self._places: dict[Family, Ints] = {}
        for family in families:
            numbers = np.arange(family.rows.size, dtype=np.float64).reshape(family.rows.shape)
            cells = replace(family, rows=numbers).table().astype(np.intp)
            self._places[family] = rows.layout.index([Parameters(family.child, cells)])

    def complete(self, evidence: Evidence) -> Bools:
        """Mark the cases that can be counted."""
        names = {name for family in self._places for name in family.scope}
        found = evidence.indices[:, [name in names for name in evidence.variables]]
        return np.asarray((found != UNOBSERVED).all(axis=1))

    def possible(self, evidence: Evidence) -> Bools:
        """Mark the cases that meet no zero."""
        possible = np.ones(len(evidence), dtype=bool)
        for places in self._met(evidence):
            possible &= self._rows.start[places] > 0
        return possible

    def statistics(self, values: Floats, cases: Weighted) -> Statistics:
        """Return these families' share of the log-likelihood, and the counts of free entries."""
        counts = np.zeros(len(values))
        for places in self._met(cases.evidence):
            np.add.at(counts, places, cases.weights)
        met = counts > 0
        with np.errstate(divide="ignore"):
            return Statistics(float(counts[met] @ np.log(values[met])), counts * self._rows.free)

    def _met(self, evidence: Evidence) -> Iterator[Ints]:
        """Yield, for each family, the place of the parameter that each case meets."""
        columns = evidence.columns()
        for family, places in self._places.items():
            cells = np.zeros(len(evidence), np.intp)
            for name, size in zip(family.scope, family.shape, strict=True):
                cells *= size
                cells += columns[name]
            yield places[cells]
