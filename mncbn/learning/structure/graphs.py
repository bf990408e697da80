"""The search for a graph on cases as they are given, and what `discover` says of that graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from mncbn.ir.errors import TooLargeError
from mncbn.ir.models.table import Table
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.networks.network import Network
from mncbn.learning.blas import one_blas_thread
from mncbn.learning.families.choice import MOST_ENTRIES, choose
from mncbn.learning.families.counts import Scored, parameter_price
from mncbn.learning.parameters.progress import Show
from mncbn.learning.structure import blanks
from mncbn.learning.structure.candidates import Found, compact_families
from mncbn.learning.structure.constraints import Constraints, compelled, members
from mncbn.learning.structure.pruning import ObservedPruning
from mncbn.learning.structure.samples import Graph, Sample, uniform
from mncbn.learning.structure.scores import Kind, Scores, arc_cost, table_bdeu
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
) -> tuple[Found, Scores]:
    """Return the graph, and the scores of the filled cases. An arc costs `prior` nats."""
    if not blanks.has_blanks(cases):
        return search(scores := Scores(cases, kind, prior), None, True), scores
    variables, last = cases.evidence.variables, None
    empty = Network(variables, {name: uniform(states) for name, states in variables.items()})

    def quick(filled: Weighted) -> Network:
        nonlocal last
        last = search(scores := Scores(filled, kind, prior), last, False)
        return last.network(scores)

    filled = blanks.structural_em(cases, empty, quick, rng, settings)
    found = search(scores := Scores(filled, kind, prior), last, True)
    if found.constraints:
        pruning = ObservedPruning(scores, found.constraints, bool(found.compact), cases, settings)
        found = pruning.pruned(found)
    return found, scores


class Discovery:
    """Searches one sample for its graph. The methods then work from that graph."""

    def __init__(
        self,
        sample: Sample,
        names: list[str],
        constraints: Constraints,
        kind: Kind,
        compact: bool,
        seed: int,
        show: Show,
    ) -> None:
        """`names` are the variables of `constraints`: the sample's, and any of earlier steps."""
        self._sample, self._kind, self._compact, self._show = sample, kind, compact, show
        self._cases = cases = sample.cases(names)
        self._rng = rng = np.random.default_rng(seed)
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
        self._found, scores = find_graph(
            cases, kind, self._search, rng, sample.settings, self._prior
        )
        #: Those of the filled cases, without the prior over graphs.
        self._scores = Scores(scores.cases, kind) if self._prior else scores

    def confidence(self, resamples: int) -> dict[frozenset[str], float]:
        """Return the share of resampled tables that link each pair of variables."""
        filled, weights = self._scores.cases, self._cases.weights
        copies = 1 if filled is self._cases else blanks.copies_of(self._cases)
        origins = np.repeat(np.arange(len(weights)), copies)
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

    def models(self) -> tuple[Graph, dict[str, Scored]]:
        """Return the graph, less the arcs that its models have no use for, and those models."""
        sample, scores = self._sample, self._scores
        number = {name: scores.names.index(name) for name in sample.variables}
        groups = [own.group for own in self._found.parents]
        graph = {name: scores.named(groups[child]) for name, child in number.items()}
        smoothing = sample.settings.smoothing
        if not self._compact and self._constraints.past:
            return (whole := sample.whole_graph(graph)), sample.choices(whole, tables=True)
        if not self._compact:  # The search's own cases will do, whose blanks are filled already.
            counts = (scores.counts(child, groups[child]) for child in number.values())
            return graph, {own.child: choose(own, smoothing, "table") for own in counts}
        while True:
            choices, used = sample.choices(whole := sample.whole_graph(graph)), {}
            for name, child in number.items():
                # The choice went by BIC, and under BDeu the table may still score more.
                if scores.kind == "bdeu" and table_bdeu(choices[name].counts) >= choices[name].bic:
                    choices[name] = choose(choices[name].counts, smoothing, "table")
                group = scores.group(choices[name].model.parents)
                used[name] = scores.named(group | self._constraints.required[child])
            if used == graph:
                return whole, choices
            graph = used

    def score(self, net: BaseNetwork, choices: Mapping[str, Scored]) -> float:
        """Add up the scores. That of a model that is no table is its BIC under either kind."""
        score = 0.0
        for key, (model, bic, counts) in choices.items():
            family = net._model.families[key]
            if self._kind == "bdeu" and isinstance(model, Table):
                score += table_bdeu(counts.over(model.parents))
            else:
                # A required cause has parameters, even if the model has no use for it.
                idle = family.num_parameters - model._resolve(key, family.variables).num_parameters
                score += bic - parameter_price(counts.weights.sum()) * idle
        return score

    @one_blas_thread()
    def arcs(self, graph: Graph) -> pd.DataFrame:
        """List the arcs by their children's names, and then their parents'."""
        scores, names = self._scores, self._scores.names
        groups = [scores.group(graph.get(name, ())) for name in names]
        sure, rows = compelled(groups, self._constraints), []

        def best(child: int, group: int) -> float:
            pool = group if self._found.parents[child].model else 0
            others = compact_families(scores, child, pool, 0, len(names))
            return max([scores.of(child, group), *(other.score for other in others)])

        for child, group in enumerate(groups):
            whole = best(child, group)
            for parent in members(group):
                gain = whole - best(child, group ^ 1 << parent)
                rows.append((names[parent], names[child], gain, (parent, child) in sure))
        table = pd.DataFrame(rows, columns=["parent", "child", "gain", "directed"])
        return table.astype({"gain": float, "directed": bool})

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
