"""What `fit` maximises: the mean log-likelihood of the cases, plus the log of the prior.

A kind of network supplies only its `TrainingData`, which reads the table, and its `EStep`.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from mncbn.evidence.cases import Cases
from mncbn.ir.errors import EvidenceError, ImpossibleEvidenceError, listing, warn
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.request import Pattern
from mncbn.ir.values import Bools, Floats
from mncbn.learning import weighted
from mncbn.learning.parameters import processes
from mncbn.learning.parameters.rows import Rows, Ties
from mncbn.learning.parameters.settings import FitSettings
from mncbn.learning.weighted import Statistics, Weighted


class EStep(Protocol):
    """Inference on the cases of some `TrainingData`."""

    def statistics(self, values: Floats, cases: Any) -> Statistics:
        """Return the log-likelihood of possible cases, and a count for each entry of `values`."""

    def impossible(self, counted: Bools) -> tuple[Bools, ImpossibleEvidenceError | None]:
        """Mark those of the rows `counted` that zeros rule out, and explain the first."""


class TrainingData(Protocol):
    """A checked table, and the weight of each of its rows."""

    table: Cases
    weights: Floats
    #: The decisions that knew something which the cases do not give.
    confounded: set[str]

    def select(self, counted: Bools) -> Weighted:
        """Return the cases, or the whole sequences, that hold the rows `counted`."""

    def relevant(self, masked: Collection[str]) -> set[str]:
        """Name the families that findings on `masked` bear on, by their keys in `params`."""

    def e_step(self, rows: Rows, pattern: Pattern, cases: Weighted, batch: int) -> EStep:
        """Plan for calls of about `batch` cases, whose findings are at least those of `cases`."""


class Iterate(NamedTuple):
    """Parameters, and what all the cases say of them. Every figure is per case."""

    values: Floats
    log_likelihood: float
    #: The log-likelihood plus the log of the prior.
    score: float
    #: The expected counts plus the prior's.
    counts: Floats


class LogPosterior:
    """Evaluates parameters on all of the cases, or on a minibatch, of every process."""

    def __init__(
        self,
        net: BaseNetwork,
        data: TrainingData,
        ties: Ties,
        frozen: Collection[str],
        settings: FitSettings,
    ) -> None:
        self._predict = settings.predict
        with processes.failing_together():
            counted = _counted(data, settings.predict)
            cases = data.select(counted)
            pattern = weighted.pattern_of(cases.evidence, settings.predict)
        pattern = processes.common_pattern(pattern, net.variables)
        with processes.failing_together():
            if not (relevant := data.relevant(pattern.masked)):
                raise EvidenceError(
                    f"No case has a finding{' but on decisions' * bool(net.decisions)}, so there "
                    "is nothing to learn from."
                )
            self.rows = Rows(net, ties, relevant.difference(frozen))
            share = -(-settings.minibatch // processes.count())
            batch = len(cases) if settings.method == "em" else min(len(cases), share)
            barest = cases.without(self._predict) if self._predict else cases
            self._e_step = data.e_step(self.rows, pattern, barest, batch)
            #: The rows of the table that the network's zeros rule out.
            self.impossible = self._impossible(data.table, counted)
        if self.impossible.any():
            cases = data.select(counted := counted & ~self.impossible)
        #: The variables that bear on the findings, and are never observed.
        self.hidden = relevant.intersection(net.variables).difference(pattern.masked)

        total = float(processes.total(data.weights[counted].sum()))
        self.cases = replace(cases, weights=cases.weights / total)
        self._given = self.cases.without(self._predict) if self._predict else None
        pseudo_counts = float(settings.smoothing) + float(settings.prior_weight) * self.rows.start
        self._prior = self.rows.free * pseudo_counts / total
        if processes.count() > 1:
            with processes.failing_together():  # A case may be refused only when it is first met.
                for own in filter(None, (self.cases, self._given)):
                    self._e_step.statistics(self.rows.start, own)

    def at(self, values: Floats) -> Iterate:
        """Evaluate `values` on every case."""
        log_likelihood, counts = self._statistics(values, self.cases, self._given)
        held = self._prior > 0
        with np.errstate(divide="ignore"):
            log_prior = float(self._prior[held] @ np.log(values[held]))
        return Iterate(values, log_likelihood, log_likelihood + log_prior, counts + self._prior)

    def gradient(self, values: Floats, batch: Weighted, batches: int) -> Floats:
        """Estimate the score's derivative by the logits from one of several `batches`."""
        given = batch.without(self._predict) if self._predict else None
        counts = self._statistics(values, batch, given).counts * batches + self._prior
        return counts - values * self.rows.sums(counts)

    def random_start(self, rng: np.random.Generator) -> Floats:
        """Draw the free rows anew, but for those that no case bears on."""
        start = self.rows.start
        reached = self.rows.sums(self._statistics(start, self.cases, None).counts) > 0
        draws = rng.standard_exponential(len(start))
        return self.rows.normalised(draws * (self.rows.free & reached), start)

    def _statistics(self, values: Floats, cases: Weighted, given: Weighted | None) -> Statistics:
        """P(predicted | given) is a ratio of two likelihoods, so its statistics are differences."""
        log_likelihood, counts = self._e_step.statistics(values, cases)
        if given is not None:
            part = self._e_step.statistics(values, given)
            log_likelihood, counts = log_likelihood - part.log_likelihood, counts - part.counts
        sums = processes.total(np.append(log_likelihood, counts))
        return Statistics(float(sums[0]), sums[1:])

    def _impossible(self, table: Cases, counted: Bools) -> Bools:
        """Warn of the rows that no parameters with these zeros allow, or refuse if all are such."""
        if self.rows.start.all():
            return np.zeros_like(counted)
        impossible, first = self._e_step.impossible(counted)
        if first:
            reason = f"{first} Fitting keeps every zero at zero."
            if impossible[counted].all():
                raise ImpossibleEvidenceError(f"Every case is impossible. {reason}", first.conflict)
            labels = weighted.row_labels(table, np.flatnonzero(impossible))
            warn(
                f"{len(labels):,} of {len(table):,} cases are impossible, and are left out: rows "
                f"{listing(labels)}. {reason}"
            )
        return impossible


def _counted(data: TrainingData, predict: Collection[str]) -> Bools:
    """Mark the rows that are cases: those with a weight and, under `predict`, a finding on it."""
    counted = data.weights > 0
    if predict:
        counted &= weighted.with_findings(data.table.evidence, predict)
        if not counted.any():
            raise EvidenceError(f"No case has a finding on {listing(predict)}, to be predicted.")
    return counted
