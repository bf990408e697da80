"""The expected counts of cases whose noisy-MAX findings are mostly absent, by plans with slots."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from mncbn.compiler.lowering.folding import Layer
from mncbn.ir.parameters import ParameterLayout
from mncbn.ir.plan.factors import Parameters
from mncbn.ir.request import Question
from mncbn.ir.values import Floats
from mncbn.learning.weighted import Weighted
from mncbn.planning.folded import Folded, Outcome
from mncbn.planning.plans import Plans
from mncbn.planning.seating import in_span
from mncbn.planning.slot_plans import SlotPlans


class FoldedCounts:
    """Counts the cases that slots serve at less than the cost `otherwise`."""

    def __init__(
        self,
        plans: Plans,
        layer: Layer,
        hard: frozenset[str],
        layout: ParameterLayout,
        learned: Collection[str],
        otherwise: float,
        passes: int,
    ) -> None:
        self._layer, self._layout, self._otherwise = layer, layout, otherwise
        self._learned = frozenset(learned)
        question = Question(use="count", counted=self._learned, masks_counted=True)
        self._plans = SlotPlans(layer, question, hard, plans.options, plans.reach, passes)
        spans = layer.layout.spans
        #: For each of the layer's parameters, its place in `layout`, and whether it is learned.
        self._places = layout.index(map(Parameters, spans))
        sizes = [span.stop - span.start for span in spans.values()]
        self._counted = np.repeat([name in learned for name in spans], sizes)

    def run(self, params: Mapping[str, Floats], cases: Weighted) -> tuple[Floats, Floats]:
        """Return each case's log probability, or NaN if it is left out, and the others' counts."""
        layer, layout = self._layer, self._layout
        folded = Folded(self._plans, params)
        logs, counts = np.full(len(cases), np.nan), np.zeros(layout.size)
        spans, causes = np.zeros_like(folded.spans), np.zeros(layer.starts[-1])
        costs = np.full(len(cases), self._otherwise)
        for outcome in folded.run(cases.evidence, costs, cases.weights):
            logs[outcome.cases], factors = outcome.log_evidence, outcome.job.job.signature.factors
            counted = layout.index(f for f in factors if f.family in self._learned)
            counts += layout.add_up(outcome.results[0], counted)
            causes += _count_draws(folded, outcome, cases.weights[outcome.cases], spans)
        # A draw that is known to lie in a span is shared among its states by their chances.
        sums = folded.spans[..., np.newaxis]
        within = folded.rows[:, np.newaxis, np.newaxis] * in_span(folded.rows.shape[1])
        rows = np.einsum("rab,rabs->rs", spans, within / np.where(sums > 0, sums, 1))
        priors = causes[layer.first_free :]
        places = np.append(layer.ranked, layer.priors)
        own = layer.layout.add_up(np.append(rows, priors)[places >= 0], places[places >= 0])
        return logs, counts + layout.add_up(own * self._counted, self._places)


def _count_draws(folded: Folded, outcome: Outcome, weights: Floats, spans: Floats) -> Floats:
    """Add to `spans` the expected draws of the slots and the folded findings. Count each column."""
    masks = np.empty(outcome.results[1].shape[::-1])
    masks[:, outcome.job.places] = outcome.results[1].T
    causes = outcome.unseated * weights[:, np.newaxis]
    np.put_along_axis(causes, outcome.seated, masks[:, : outcome.seated.shape[1]], 1)
    links = masks[:, masks.shape[1] - outcome.draws.shape[1] :]
    spans += np.bincount(outcome.draws.ravel(), links.ravel(), spans.size).reshape(spans.shape)
    met = (outcome.folded.T @ causes)[folded.marks, folded.columns]
    spans[folded.linked_rows, 0, 1:] += met.reshape(len(folded.linked_rows), -1)
    totals: Floats = causes.sum(axis=0)
    return totals
