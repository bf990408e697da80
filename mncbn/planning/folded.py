"""Runs cases through plans with slots: folds their absent findings, and gathers their links."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mncbn.ir.parameters import ParameterLayout
from mncbn.ir.plan.executable import FLOAT64
from mncbn.ir.values import Floats, Ints
from mncbn.planning.seating import Findings, Seating, in_span
from mncbn.planning.slot_plans import SlotJob, SlotPlans
from mncbn.runtime.evidence import Evidence
from mncbn.runtime.executor import Shared
from mncbn.runtime.masks import MaskLayout, Masks, Result

#: The arrays around a plan take so many bytes for each entry of a case's masks, causes or links,
_BYTES_PER_ENTRY = 96
#: and at most so many in all.
_MOST_BYTES = 2**28
#: A likelihood whose log is below the first loses digits as a float. That cannot matter to a plan
#: whose total has a log above the second.
_LEAST_LOG, _SAFE_LOG = -700.0, -600.0


class Outcome(NamedTuple):
    """What one job gave. Every array but the job's `results` has a leading axis of cases."""

    job: SlotJob
    cases: Ints
    log_evidence: Floats
    results: list[Result]
    #: Over the layer's columns: the posterior of each free cause, if no positive finding has it.
    unseated: Floats
    #: The layer's columns of the job's seats, end to end.
    seated: Ints
    #: As `Findings.folded` and `Seating.draws` give them.
    folded: Floats
    draws: Ints


class Folded:
    """Plans with slots, and a set of parameters."""

    def __init__(self, plans: SlotPlans, params: Mapping[str, Floats]) -> None:
        from scipy import sparse

        self._plans, self._params, layer = plans, params, plans.layer
        values, width = layer.layout.flatten(params), layer.ranked.shape[1]
        #: The findings' rows, weakest state first, and the sum of each span of their states.
        self.rows = layer.layout.pick(values, layer.ranked)
        self.spans = np.einsum("rs,abs->rab", self.rows, in_span(width))
        findings, columns = np.nonzero(layer.rows)
        #: For each link and last state: its place among the marks of folding, its column and row.
        self.marks = (findings[:, np.newaxis] * width + np.arange(width)).ravel()
        self.columns = np.repeat(columns, width)
        self.linked_rows = layer.rows[findings, columns]
        self._priors = np.zeros(layer.starts[-1])
        with np.errstate(divide="ignore"):
            logs = np.log(self.spans[self.linked_rows, 0, 1:]).ravel()
            self._priors[layer.first_free :] = np.log(
                layer.layout.pick(values, layer.priors)
            ).ravel()
        # Both sides of the product are sparse, so that no minus infinity is multiplied by zero.
        shape = (len(layer.findings) * width, layer.starts[-1])
        self._logs = sparse.csr_array((logs, (self.marks, self.columns)), shape)

    def run(
        self, evidence: Evidence, otherwise: Floats, weights: Floats | None = None
    ) -> Iterator[Outcome]:
        """Answer some of the cases, or count them by their `weights`.

        Those that are left out cost less `otherwise`, or need what slots or floats cannot hold.
        """
        layer = self._plans.layer
        masks = Masks(MaskLayout(layer.masked, evidence.variables), evidence)
        padded = layer.finding_places.size
        for block in self._blocks(np.arange(len(evidence)), masks.shape[0] + padded // 4):
            own = masks[:, block]
            logs = np.pad(own.logarithms(FLOAT64).T, [(0, 0), (0, 2)])
            logs[:, -2] = -np.inf
            found = Findings.of(logs[:, layer.finding_places], np)
            scales = own.log_scale() + found.log_scale(np)
            costs = np.where(found.uneven, 0, otherwise[block])
            for job, among in self._plans.routes(found.positive, costs):
                # Every cause is weighed and seated, even one that no slot has.
                seating = int(layer.starts[-1]) + job.slots * len(layer.free) // 8
                for part in self._blocks(among, len(job.places) + seating):
                    cases = block[part]
                    yield from self._answer(
                        job,
                        cases,
                        Findings(*(array[part] for array in found)),
                        logs[part],
                        scales[part],
                        None if weights is None else weights[cases],
                    )

    def _blocks(self, cases: Ints, entries: int) -> list[Ints]:
        room = min(_MOST_BYTES, self._plans.options.limits().memory)
        size = max(room // (_BYTES_PER_ENTRY * entries), 1)
        return [cases[start : start + size] for start in range(0, len(cases), size)]

    def _answer(
        self,
        job: SlotJob,
        cases: Ints,
        found: Findings,
        logs: Floats,
        scales: Floats,
        weights: Floats | None,
    ) -> Iterator[Outcome]:
        layer = self._plans.layer
        folded = found.folded(layer.ranked.shape[1], np)
        causes, taken = self._causes(folded, logs[:, layer.column_places])
        seating = Seating.of(layer, found.positive, job.slots, np)
        seated = seating.columns(layer, np)[:, 1 : layer.starts[job.seats]]
        draws = seating.draws(layer, job.links, found, np)[..., :2].reshape(len(cases), -1)
        slots = seating.log_masks(found, np).reshape(len(cases), -1)
        likelihoods = np.hstack(
            [np.take_along_axis(causes, seated, 1), logs[:, layer.other_places], slots]
        )
        masks = np.hstack([np.exp(likelihoods), self.spans.take(draws)]).T[job.places]
        factors = job.job.signature.factors
        layout = ParameterLayout.of(self._params, (factor.family for factor in factors))
        shared = Shared([layout.pick(layout.flatten(self._params), layout.index(factors))])
        operands = [masks] if weights is None else [masks, weights[np.newaxis]]
        (totals,), *results = job.job.run(shared, operands, self._plans.options.backend)
        lost = ((likelihoods < _LEAST_LOG) & (likelihoods > -np.inf)).any(1) & (totals < _SAFE_LOG)
        if not lost.any():
            totals = totals + scales + taken
            yield Outcome(job, cases, totals, results, np.exp(causes), seated, folded, draws)
        elif len(rest := np.flatnonzero(~lost)):  # Counts are sums, so the others run again.
            found = Findings(*(array[rest] for array in found))
            weights = None if weights is None else weights[rest]
            yield from self._answer(job, cases[rest], found, logs[rest], scales[rest], weights)

    def _causes(self, folded: Floats, masks: Floats) -> tuple[Floats, Floats]:
        """Return the log weight of each column, scaled, and the log of what that took out.

        A free cause's weights take in its prior and sum to 1. The largest of any other's is 1.
        """
        from scipy import sparse

        layer = self._plans.layer
        logs = (sparse.csr_array(folded, dtype=float) @ self._logs).toarray()
        logs += masks + self._priors
        starts, sizes = np.append(0, layer.starts[:-1]), np.diff(layer.starts, prepend=0)
        scales = np.maximum.reduceat(logs, starts, axis=1)
        logs -= np.repeat(np.where(scales > -np.inf, scales, 0), sizes, axis=1)
        sums = np.log(np.maximum(np.add.reduceat(np.exp(logs), starts, axis=1), 1))
        sums[:, : 1 + len(layer.tied)] = 0
        return logs - np.repeat(sums, sizes, axis=1), (scales + sums).sum(axis=1)
