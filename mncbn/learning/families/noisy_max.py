"""The noisy-MAX of highest BIC, given a family's counts: which causes it has, and their numbers.

A noisy-MAX is a noisy-OR for each rank of the effect: that the effect has that rank, given that it
has no higher. The chance of that is 1 - exp(-sum of the active causes' hazards). The log-likelihood
is concave in the hazards, so Newton's method fits them in a few steps, with no full table.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from mncbn.ir.values import Bools, Floats
from mncbn.learning.families.causal import CausalFit, CausalForm
from mncbn.learning.families.counts import Counts, Scored, distinct
from mncbn.learning.families.structures import join

#: A noisy-MAX is fitted only if it has at most so many rows.
MOST_ROWS = 256
#: So many causes are tried at first, of those that seem to repay this share of their price.
_FIRST_CAUSES, _PROMISING = 3, 0.25
_LEAST_HAZARD, _NEWTON_STEPS = 1e-6, 30
#: A float holds so many bits. Merging rows repays itself from so many entries on.
_EXACT_BITS, _WORTH_MERGING = 53, 4000


def likeliest_noisy_max(
    counts: Counts,
    order: Sequence[int],
    inactive: Sequence[int] | None = None,
    *,
    naming: float = 0,
    required: Collection[str] = (),
    most: int = MOST_ROWS,
) -> Scored | None:
    """Choose up to `most` causes, each at `naming` nats beside BIC's charge. None may be worth it.

    `order` has the effect's states, weakest first. By default, each cause's `inactive` state is the
    one in which the effect is weakest on average. There is always a leak: without one, a new case
    with the effect and no active cause would be impossible.
    """
    if inactive is None:
        margins = counts.margins[:, list(order)]
        means = (margins @ np.arange(len(order)) + len(order) - 1) / (margins.sum(axis=1) + 1)
        causes, firsts = np.repeat(np.arange(len(counts.sizes)), counts.sizes), counts.starts[:-1]
        inactive = (np.lexsort((means, causes))[firsts] - firsts).tolist()
    selection = _Selection(counts, order, inactive, naming)
    fit = selection.run(np.array([*(name in required for name in counts.parents), True]), most)
    if not (axes := np.flatnonzero(selection.kept[:-1]).tolist()):
        return None
    form = CausalForm(
        join("dual", range(len(axes))), tuple(inactive[a] for a in axes), tuple(order), True
    )
    rows = selection.rows()[:, np.argsort(order)]
    causal = CausalFit(form, tuple(counts.sizes[axis] for axis in axes), rows)
    model = causal.model(counts.child, [counts.parents[axis] for axis in axes], counts.variables)
    return Scored(model, fit - counts.row_price * len(rows) - naming * len(axes), counts)


class _Level(NamedTuple):
    """The cases that bear on the noisy-OR of one rank."""

    #: Which hazards are active in each row whose effect has that rank, and those rows' weights.
    present: Floats
    weights: Floats
    #: For each hazard, the weight of the cases in which it is active and the effect is weaker.
    absent: Floats

    def of(self, hazards: Bools) -> _Level:
        """Keep only some hazards, and merge the rows that they do not tell apart."""
        present, weights = self.present[hazards], self.weights
        if len(present) <= _EXACT_BITS and present.size > _WORTH_MERGING:
            numbers = 2.0 ** np.arange(len(present)) @ present
            rows, examples = distinct(numbers.astype(np.int64)[np.newaxis], [2 ** len(present)])
            present, weights = present[:, examples], np.asarray(np.bincount(rows, weights), float)
        return _Level(present, weights, self.absent[hazards])


class _Selection:
    """Adds and drops causes. The leak counts as the last cause, and always stays."""

    def __init__(
        self, counts: Counts, order: Sequence[int], inactive: Sequence[int], naming: float
    ) -> None:
        active = np.delete(np.arange(counts.starts[-1]), counts.starts[:-1] + inactive)
        features = np.vstack([counts.indicators[active], np.ones(len(counts.weights), bool)])
        margins = np.vstack([counts.margins[active], counts.weights.sum(axis=0)])
        self._levels = []
        for rank in range(1, len(order)):
            rows = np.flatnonzero(weights := counts.weights[:, order[rank]])
            present = features.take(rows, axis=1).astype(np.float64)
            self._levels.append(
                _Level(present, weights[rows], margins[:, order[:rank]].sum(axis=1))
            )
        rows_of = np.append(np.subtract(counts.sizes, 1), 1)
        #: The cause of each hazard, and the price of each cause.
        self._owners = np.repeat(np.arange(len(rows_of)), rows_of)
        self._prices = counts.row_price * rows_of + naming + 1e-9
        self.kept = np.zeros(len(rows_of), bool)
        self._hazards = np.full((len(self._levels), len(self._owners)), 0.01)
        for own, level in zip(self._hazards, self._levels, strict=True):
            own[-1] = np.log1p((level.weights.sum() + 0.5) / (level.absent[-1] + 0.5))

    def run(self, needed: Bools, most: int) -> float:
        """Try the most promising causes, ever more at a time, until none of them stays.

        Return the log-likelihood.
        """
        self.kept, tried = needed.copy(), needed.copy()
        fit = self._fit()[0]
        while True:
            promise = self._by_price(self._promise()) * ~tried
            new = np.argsort(-promise, kind="stable")[: max(_FIRST_CAUSES, self.kept.sum())]
            if not len(new := new[promise[new] > _PROMISING]):
                return fit
            self.kept[new] = tried[new] = True
            fit = self._thin(needed, most)
            if not self.kept[new].any():
                return fit

    def rows(self) -> Floats:
        """Return the distributions over the ranks. A floor keeps `fit` from being stuck at zero."""
        hazards = np.maximum(self._hazards[:, self.kept[self._owners]], 1e-3)
        at_most = np.exp(-hazards[::-1].cumsum(axis=0)[::-1].clip(max=30))
        return np.asarray(np.diff(at_most, axis=0, prepend=0, append=1).T)

    def _thin(self, needed: Bools, most: int) -> float:
        """Drop the causes that seem not to pay. Return the log-likelihood."""
        while True:
            fit, worth = self._fit()
            shares = np.where(self.kept & ~needed, self._by_price(worth), np.inf)
            if shares.min() == np.inf or (shares.min() > 1 and self.kept.sum() - 1 <= most):
                return fit
            # Causes that say the same each seem worthless beside the others, so few go at a time.
            self.kept[shares.argsort(kind="stable")[: max((shares < 0.3).sum() // 2, 1)]] = False

    def _by_price(self, nats: Floats) -> Floats:
        """Add up what each cause's hazards bring, as a share of its price."""
        return np.asarray(np.bincount(self._owners, nats, len(self._prices)) / self._prices)

    def _promise(self) -> Floats:
        """Estimate what each hazard would add to the log-likelihood, by one step of Newton's."""
        kept, total = self.kept[self._owners], np.zeros(len(self._owners))
        for own, (present, weights, absent) in zip(self._hazards, self._levels, strict=True):
            odds = 1 / np.expm1(np.minimum(own[kept] @ present[kept], 500))
            slope = present @ (weights * odds) - absent
            curvature = present @ (weights * odds * (1 + odds))
            # The leak, which every case has, would give way.
            curvature *= 1 - curvature / (curvature[-1] + 1e-3)
            total += np.maximum(slope, 0) ** 2 / (2 * curvature + 1e-3)
        return total

    def _fit(self) -> tuple[float, Floats]:
        """Update the hazards. Return the log-likelihood, and about what it owes to each."""
        kept, total, worth = self.kept[self._owners], 0.0, np.zeros(len(self._owners))
        for own, level in zip(self._hazards, self._levels, strict=True):
            own[kept], fit, owed = _newton(level.of(kept), own[kept])
            total, worth[kept] = total + fit, worth[kept] + owed
        return total, worth


def _newton(level: _Level, hazards: Floats) -> tuple[Floats, float, Floats]:
    """Maximise the log-likelihood over hazards of at least zero, by Newton's steps.

    Return the hazards, the log-likelihood, and about what it owes to each hazard.
    """
    present, weights, absent = level

    def fit_of(values: Floats) -> float:
        return float(np.log(-np.expm1(-(values @ present))) @ weights - values @ absent)

    fit, ridge = fit_of(hazards), 1e-3 * np.eye(len(hazards))
    for _ in range(_NEWTON_STEPS):
        odds = 1 / np.expm1(np.minimum(hazards @ present, 500))
        slope = present @ (weights * odds) - absent
        curvature = (present * (weights * odds * (1 + odds))) @ present.T + ridge
        # Near a hazard of zero, the ridge is lost in rounding, and equal causes would be singular.
        curvature.flat[:: len(hazards) + 1] *= 1 + 1e-10
        free = (hazards > 2 * _LEAST_HAZARD) | (slope > 0)
        inverse, step = np.linalg.inv(curvature[free][:, free]), np.zeros(len(hazards))
        step[free] = inverse @ slope[free]
        if step @ slope < 0.01:
            break
        for halvings in range(0, 16, 2):
            tried = np.minimum(np.maximum(hazards + step / 2**halvings, _LEAST_HAZARD), 30)
            if (gain := fit_of(tried) - fit) > 0:
                hazards, fit = tried, fit + gain
                break
        if gain < 0.01:
            break
    owed = np.zeros(len(hazards))
    owed[free] = hazards[free] ** 2 / (2 * inverse.diagonal())
    # That estimate fails for a cause that is all but certain, whose hazard has no curvature.
    for row in np.flatnonzero(hazards > 2):
        owed[row] = fit - fit_of(np.where(np.arange(len(hazards)) == row, _LEAST_HAZARD, hazards))
    return hazards, fit, owed
