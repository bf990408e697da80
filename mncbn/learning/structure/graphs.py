"""The search for a graph on cases as they are given: with blanks, and resampled."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

import numpy as np

from mncbn.ir.errors import TooLargeError
from mncbn.ir.networks.network import Network
from mncbn.learning.families.choice import MOST_ENTRIES
from mncbn.learning.parameters.progress import Show
from mncbn.learning.structure import blanks
from mncbn.learning.structure.constraints import Constraints
from mncbn.learning.structure.found import Found
from mncbn.learning.structure.models import uniform
from mncbn.learning.structure.pruning import pruned_by_observed
from mncbn.learning.structure.scores import Kind, Scores, arc_cost
from mncbn.learning.structure.search import Search
from mncbn.learning.structure.settings import LearnSettings
from mncbn.learning.weighted import Weighted

#: The share of a full search that each round of structural EM, and each resample, gets.
_ROUGH = 0.1

#: Searches filled cases, given the last result and whether this search is the final one.
Searcher = Callable[[Scores, Found | None, bool], Found]


def find_graph(
    cases: Weighted,
    kind: Kind,
    search: Searcher,
    rng: np.random.Generator,
    settings: LearnSettings,
    prior: float = 0,
) -> tuple[Found, Scores, blanks.Filled]:
    """Return the graph, and the filled cases that it was found on. An arc costs `prior` nats."""
    variables, last = cases.evidence.variables, None

    def empty() -> Network:
        return Network(variables, {name: uniform(states) for name, states in variables.items()})

    def quick(filled: Weighted) -> Network:
        nonlocal last
        last = search(scores := Scores(filled, kind, prior), last, False)
        return last.network(scores)

    filled = blanks.structural_em(cases, empty, quick, rng, settings)
    found = search(scores := Scores(filled.cases, kind, prior), last, True)
    if blanks.has_blanks(cases):
        found = pruned_by_observed(found, scores, cases, settings)
    return found, scores, filled


class Discovery:
    """`discover`'s searches on one table."""

    def __init__(
        self,
        cases: Weighted,
        constraints: Constraints,
        kind: Kind,
        compact: bool,
        seed: int,
        settings: LearnSettings,
        show: Show,
    ) -> None:
        self._cases, self._kind, self._compact = cases, kind, compact
        self._rng, self._settings, self._show = np.random.default_rng(seed), settings, show
        self._prior = arc_cost(len(cases.evidence.variables), float(cases.weights.sum()))
        if blanks.has_blanks(cases):
            # Earlier steps depend on each other. Blanks that were filled as if they did not would
            # make false arcs into the present, so the search links them too.
            past = constraints.past
            permitted = [
                past & ~(1 << child) if past >> child & 1 else group
                for child, group in enumerate(constraints.permitted)
            ]
            constraints = constraints._replace(permitted=permitted)
        self._constraints = constraints

    def run(self) -> tuple[Found, Scores]:
        """Return the graph, and the scores of the filled cases, without the prior over graphs."""
        found, scores, self._filled = find_graph(
            self._cases, self._kind, self._search, self._rng, self._settings, self._prior
        )
        return found, Scores(scores.cases, self._kind) if self._prior else scores

    def confidence(self, resamples: int) -> dict[frozenset[str], float]:
        """After `run`, return the share of resampled tables that link each pair of variables."""
        (filled, origins), weights = self._filled, self._cases.weights
        count, seen = int(np.clip(round(weights.sum()), 1, 2**62)), Counter[frozenset[str]]()
        for number in range(resamples):
            times = self._rng.multinomial(count, weights / weights.sum())[origins]
            if (weights == 1).all():
                cases = filled[np.repeat(np.arange(len(filled)), times)]
            else:
                cases = Weighted(filled.evidence, filled.weights / weights[origins] * times)
            scores = Scores(cases.where(cases.weights > 0), self._kind, self._prior)
            found = self._search(scores, None, False, f"resample {number + 1}")
            for name, own in zip(scores.names, found.parents, strict=True):
                seen.update(frozenset((parent, name)) for parent in scores.named(own.group))
        return {pair: times / resamples for pair, times in seen.items()}

    def _search(self, scores: Scores, last: Found | None, final: bool, text: str = "") -> Found:
        for child, group in enumerate(self._constraints.required):
            if scores.rows(group | 1 << child) > MOST_ENTRIES:
                raise TooLargeError(
                    f"The required parents of {scores.names[child]!r} make a table of more than "
                    f"{MOST_ENTRIES:,} entries. Require fewer, or give the graph to learn."
                )
        text = text or ("searching" if final else "filling blanks")
        start, effort = last.order if last else self._constraints.order, 1 if final else _ROUGH
        search = Search(scores, self._constraints, self._compact, self._rng)
        return search.run(start, effort, lambda share: self._show(share, text))
