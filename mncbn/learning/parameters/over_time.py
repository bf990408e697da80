"""Sequences, and their expected counts. Every step adds its counts to the same parameters."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from mncbn.ir.errors import EvidenceError, ImpossibleEvidenceError
from mncbn.ir.networks.dynamic import DynamicNetwork, split_index
from mncbn.ir.networks.slices import Slices
from mncbn.ir.request import Pattern, Question
from mncbn.ir.values import Bools, Floats, Ints
from mncbn.learning.parameters.decisions import with_every_decision
from mncbn.learning.parameters.rows import Rows
from mncbn.learning.weighted import Statistics, Weighted, read
from mncbn.options import Options
from mncbn.planning.job import Job
from mncbn.planning.steps import Steps, TimeStep
from mncbn.queries.temporal import sequences
from mncbn.queries.temporal.known import Unrolling, unrolling_of
from mncbn.queries.temporal.passes import Passes
from mncbn.runtime.cache import Cache
from mncbn.runtime.executor import Shared


@dataclass(frozen=True, eq=False)
class WeightedSequences(Weighted):
    """A row for each step. Its length and its indexing, and so a minibatch, go by sequences."""

    #: The number of each row's sequence.
    codes: Ints

    def __len__(self) -> int:
        return int(self.codes.max(initial=-1)) + 1

    def __getitem__(self, among: Ints) -> WeightedSequences:
        if len(among) == len(self):
            return self
        numbers = np.full(len(self), -1)
        numbers[among] = np.arange(len(among))
        rows = np.flatnonzero((codes := numbers[self.codes]) >= 0)
        return WeightedSequences(self.evidence[rows], self.weights[rows], codes[rows])


class SequenceData:
    """`TrainingData` in which each row is a step of a sequence."""

    def __init__(
        self, net: DynamicNetwork, cases: object, by: str | None, weights: object, options: Options
    ) -> None:
        memory, self.steps = options.limits().memory, Steps(net, options)
        self.source = source = sequences.read(cases, by, net, net.variables, memory, narrow=False)
        self.table, given = read(source.cases, weights, net.variables)
        self.weights, codes = given.weights, source.order.codes
        self._by_sequence = own = np.empty(len(source.order.labels))
        own[codes] = self.weights
        if (uneven := own[codes] != self.weights).any():
            raise EvidenceError(
                f"A weight counts a whole sequence, so all its rows need the same. That of "
                f"{source.place(int(uneven.argmax()))} differs from its last row's."
            )
        whole = source.sequences  # With the steps that the table skips.
        evidence, by_step = whole.evidence, own[whole.codes]
        self.confounded: set[str] = set()
        if net.decisions:
            evidence, self.confounded = with_every_decision(net, whole, by_step, self._place)
        self.cases = WeightedSequences(evidence, by_step, whole.codes)

    def _place(self, row: int) -> str:
        """Name a step, which the table may have skipped."""
        order, whole = self.source.order, self.source.sequences
        label = "" if order.by is None else f" of {order.by}={order.labels[whole.codes[row]]!r}"
        return f"step {whole.steps[row] + order.first_step}{label}"

    def select(self, counted: Bools) -> WeightedSequences:
        held = np.bincount(self.source.order.codes, counted) > 0
        shares = self._by_sequence / self.weights.sum()  # A tiny weight may round to zero.
        return self.cases[np.flatnonzero(held * shares)]

    def relevant(self, masked: Collection[str]) -> set[str]:
        names = Slices(self.steps.net, masked).names
        return {key for key in self.steps.net._model.families if split_index(key)[0] in names}

    def e_step(self, rows: Rows, pattern: Pattern, cases: Weighted, batch: int) -> SequenceEStep:
        return SequenceEStep(self, rows, pattern.masked)


class SequenceEStep:
    """An `EStep` that runs forward and backward through the plans of the steps."""

    def __init__(self, data: SequenceData, rows: Rows, masked: tuple[str, ...]) -> None:
        self._data, self._rows, self._masked = data, rows, masked
        self._indices = Cache[tuple[Ints, Ints]](4096)
        self._unrollings = Cache[Unrolling](2)  # `predict` takes two sets of sequences in turn.

    def statistics(self, values: Floats, cases: WeightedSequences) -> Statistics:
        counts, question = np.zeros(len(values)), Question(use="count", counted=self._rows.learned)

        def add(step: TimeStep, job: Job, found: Floats) -> None:
            counts[:] += self._rows.layout.add_up(found, self._index(step, job)[1])

        logs = self._passes(values, cases, question).count(cases.weights, add)
        logs += sequences.log_scale(cases.evidence)
        return Statistics(float((logs * cases.weights).sum()), counts)

    def impossible(self, counted: Bools) -> tuple[Bools, ImpossibleEvidenceError | None]:
        cases, source = self._data.cases, self._data.source
        logs = self._passes(self._rows.start, cases, Question()).filter()[0]
        logs[~np.isin(cases.codes, source.order.codes[counted])] = 0
        places, impossible = sequences.impossible(source, logs)
        if not places:
            return impossible, None
        return impossible, ImpossibleEvidenceError(
            f"They make up {len(places):,} sequence(s), of which the first fails at {places[0]}."
        )

    def _passes(self, values: Floats, cases: WeightedSequences, question: Question) -> Passes:
        steps, layout = self._data.steps, self._rows.layout

        def unrolling() -> Unrolling:
            own = sequences.Sequences(cases.evidence.of(self._masked), cases.codes)
            return unrolling_of(steps, Question(use="count"), own)

        passes = Passes(steps, question, self._unrollings.get(cases, unrolling))
        passes.shared = lambda step, job: Shared([layout.pick(values, self._index(step, job)[0])])
        return passes

    def _index(self, step: TimeStep, job: Job) -> tuple[Ints, Ints]:
        """Say where in the parameters a job's factors are, and those of them that it counts."""

        def build() -> tuple[Ints, Ints]:
            keys, layout = step.slice.keys, self._rows.layout
            factors = [replace(f, family=keys[f.family]) for f in job.signature.factors]
            counted = [factor for factor in factors if factor.family in self._rows.learned]
            return layout.index(factors), layout.index(counted)

        return self._indices.get(job, build)
