"""The local model of highest BIC for one family, given its counts."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from mncbn.ir.models.table import Table
from mncbn.learning.families.counts import Counts, Scored, best_log_likelihood, ratios
from mncbn.learning.families.nats import likeliest_nat
from mncbn.learning.families.noisy_max import MOST_ROWS, likeliest_noisy_max
from mncbn.learning.families.structures import is_noisy_max
from mncbn.learning.families.tree_counts import likeliest_tree

#: A less plain model must gain this many nats. Less is the rounding of the same distribution.
TIE = 1e-3
#: The most entries of a full table that is built, as a model or to seek a NAT.
MOST_ENTRIES = 2**20

#: "table" takes the full table. "quick" also tries a greedy tree, and noisy-MAXes whose effect has
#: its states in the declared order or the reverse. "trees" searches trees thoroughly. "all" adds
#: NATs, and any order.
Effort = Literal["table", "quick", "trees", "all"]


def choose(counts: Counts, smoothing: float, effort: Effort) -> Scored:
    """Return the best model found, with numbers for `fit` to start from."""
    if effort == "table":
        return _full_table(counts, smoothing)
    # The plainest come first, and win ties.
    candidates = list(_tables(counts, smoothing))
    if counts.parents and not counts.weights.any():
        candidates = list(_tables(counts.over(()), smoothing))
    elif counts.parents:
        tree = likeliest_tree(counts, smoothing, thorough=effort != "quick")
        margins = [counts]
        if len(tree.model.parents) < len(counts.parents):
            margins.insert(0, counts.over(tree.model.parents))
            candidates += _tables(margins[0], smoothing)
        if _causal_may_win(counts, [*candidates, tree], every_cause=False):
            candidates += noisy_maxes(counts)
        for own in margins if effort == "all" else ():
            if _entries(own) <= MOST_ENTRIES and _causal_may_win(own, [*candidates, tree]):
                candidates += _nats(own, smoothing)
        candidates.append(tree)
    top = max(candidate.bic for candidate in candidates)
    best = next(candidate for candidate in candidates if candidate.bic >= top - TIE)
    return best._replace(counts=counts)


def _full_table(counts: Counts, smoothing: float) -> Scored:
    table = Table(ratios(counts.table(), smoothing), counts.parents)
    return Scored(table, table_bic(counts), counts)


def table_bic(counts: Counts) -> float:
    """Return the full table's BIC, without building it."""
    rows = min(math.prod(counts.sizes), 1e300)
    return float(best_log_likelihood(counts.weights).sum()) - rows * counts.row_price


def noisy_maxes(
    counts: Counts, naming: float = 0, required: Collection[str] = (), most: int = MOST_ROWS
) -> Iterator[Scored]:
    """Yield the best noisy-MAX for the declared order of the child's states, and the reverse."""
    if len(counts.parents) > 1 and sum(counts.sizes) - len(counts.sizes) <= MOST_ROWS:
        states = list(range(counts.weights.shape[1]))
        for order in (states, states[::-1]):
            found = likeliest_noisy_max(counts, order, naming=naming, required=required, most=most)
            if found:
                yield found


def _tables(counts: Counts, smoothing: float) -> Iterator[Scored]:
    if _entries(counts) <= MOST_ENTRIES:
        yield _full_table(counts, smoothing)


def _nats(counts: Counts, smoothing: float) -> Iterator[Scored]:
    """Yield the likeliest NAT, after the noisy-MAX whose states are ranked alike."""
    table, causes = counts.table(), counts.parents
    best = likeliest_nat(table)
    if found := likeliest_noisy_max(counts, best.form.order, best.form.inactive, required=causes):
        yield found
    if not is_noisy_max(best.form.structure):
        fit = float(np.vdot(table, np.log(np.maximum(best.table(), 1e-300))))
        # A NAT has the rows of a noisy-MAX, but about n ** (n - 1) structures. Without a charge
        # for the choice, one of them would always win by chance.
        price = len(best.rows) * counts.row_price + (len(causes) - 1) * math.log(len(causes))
        start = replace(best, rows=ratios(best.rows * table.sum(), smoothing))
        yield Scored(start.model(counts.child, causes, counts.variables), fit - price, counts)


def _causal_may_win(counts: Counts, rivals: list[Scored], every_cause: bool = True) -> bool:
    """Say whether a perfect fit would repay the rows of every cause, or else of just two."""
    rows = sum(counts.sizes) - len(counts.sizes) + 1 if every_cause else 3
    ceiling = best_log_likelihood(counts.weights).sum() - rows * counts.row_price
    return len(counts.parents) > 1 and ceiling > max(rival.bic for rival in rivals) + TIE


def _entries(counts: Counts) -> int:
    return math.prod(counts.sizes) * len(counts.variables[counts.child])
