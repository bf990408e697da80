"""Independent cases, and the local models that they give a graph. That is all of `learn`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np

from mncbn.ir.models.base import LocalModel
from mncbn.ir.models.table import Table
from mncbn.ir.networks.dynamic import DynamicNetwork, split_index
from mncbn.ir.networks.network import Network
from mncbn.learning.blas import one_blas_thread
from mncbn.learning.families.choice import Effort, choose, table_bic
from mncbn.learning.families.counts import Counts, Scored
from mncbn.learning.families.parents import with_parents
from mncbn.learning.parameters.fit import Fit
from mncbn.learning.structure import blanks
from mncbn.learning.structure.settings import LearnSettings
from mncbn.learning.weighted import Weighted
from mncbn.runtime.evidence import UNOBSERVED

#: Each variable's parents.
Graph = Mapping[str, tuple[str, ...]]

#: It takes many cases to tell a NAT from a noisy-MAX, and long to fit one. So NATs are tried for
#: this many families, the strongest, or for one in so many cases if that is more.
_NAT_FAMILIES, _CASES_EACH = 12, 25


class Sample:
    """Chooses models on some cases. The result depends on nothing else but the graph."""

    def __init__(self, cases: Weighted, settings: LearnSettings) -> None:
        self.variables, self.settings, self._rows = cases.evidence.variables, settings, cases
        self._known: dict[tuple[str, tuple[str, ...], Effort], Scored] = {}

    def cases(self, names: Iterable[str]) -> Weighted:
        """Return the cases that have any weight, on the variables `names`."""
        return self._rows.of(names).where(self._rows.weights > 0)

    def choices(self, graph: Graph, tables: bool = False) -> dict[str, Scored]:
        """Choose each family's model, or with `tables` only count it."""
        return self._choices(graph, graph, tables)

    def whole_graph(self, graph: Graph) -> Graph:
        """Add the families that a graph implies."""
        return graph

    def network(self, graph: Graph, models: Mapping[str, LocalModel]) -> Network | DynamicNetwork:
        """Put back the arcs that `models` do without. A variable with none gets equal chances."""
        return Network(self.variables, self._on_graph(graph, models))

    def fit(self, graph: Graph, choices: Mapping[str, Scored]) -> Fit:
        """Fit the parameters to the cases as they were given."""
        # Arcs of no effect could only make the plans larger.
        sparse = Network(self.variables, {name: own.model for name, own in choices.items()})
        fitted = self.settings.fit(sparse, self._rows)
        return replace(fitted, network=self.network(graph, fitted.network.models))

    def _on_graph(self, graph: Graph, models: Mapping[str, LocalModel]) -> dict[str, LocalModel]:
        names = {name for child, parents in graph.items() for name in (child, *parents)}
        scope = {n: self.variables.get(n) or self.variables[split_index(n)[0]] for n in names}
        return {
            name: with_parents(models.get(name) or uniform(scope[name]), name, parents, scope)
            for name, parents in graph.items()
        }

    @one_blas_thread()
    def _choices(self, graph: Graph, wanted: Collection[str], tables: bool) -> dict[str, Scored]:
        """Return the choices for the variables `wanted`. Those that `graph` lacks are roots."""
        # The draws that fill blanks go by the order of the variables, which must play no part.
        given = filled = self.cases(sorted(self.variables))
        if blanks.has_blanks(given):
            filled = _filled(graph, given, self.settings)
        known = self._known if filled is given else {}
        counts = {name: counted(filled, name, graph[name]) for name in wanted}

        def choice(name: str, effort: Effort) -> Scored:
            if (key := (name, graph[name], effort)) not in known:
                known[key] = choose(counts[name], self.settings.smoothing, effort)
            return known[key]

        def strength(name: str) -> tuple[float, str]:
            return choice(name, "quick").bic - table_bic(counts[name].over(())), name

        if tables:
            return {name: choice(name, "table") for name in wanted}
        strong = [name for name in wanted if len(counts[name].parents) > 1]
        if len(strong) > (most := max(_NAT_FAMILIES, int(given.weights.sum() // _CASES_EACH))):
            strong = sorted(strong, key=strength)[-most:]
        return {name: choice(name, "all" if name in strong else "trees") for name in wanted}


def _filled(graph: Graph, given: Weighted, settings: LearnSettings) -> Weighted:
    """Fill the blanks by structural EM. A family that has none is chosen just once."""
    families = {name: graph.get(name, ()) for name in given.evidence.variables}
    models: dict[str, LocalModel] = {}

    def quick(cases: Weighted) -> Network:
        for name, parents in families.items():
            if name not in models or blanks.has_blanks(given.of([*parents, name])):
                models[name] = choose(counted(cases, name, parents), 0.5, "quick").model
        return Network(given.evidence.variables, dict(models))

    return blanks.structural_em(given, quick(given), quick, np.random.default_rng(0), settings)


def counted(cases: Weighted, child: str, parents: tuple[str, ...]) -> Counts:
    """Count the cases that show the whole family, scaled up to the weight of all cases.

    Fewer counts would choose too small a model, and blanks filled from it would confirm it.
    A variable of one state can neither tell nor be told anything, so its arcs are left out.
    """
    variables = cases.evidence.variables
    parents = tuple(p for p in parents if min(len(variables[p]), len(variables[child])) > 1)
    codes, weights = cases.evidence.of([*parents, child]).indices.T, cases.weights
    if not (whole := (codes != UNOBSERVED).all(axis=0)).all():
        codes, weights = codes[:, whole], weights[whole]
        weights = weights / weights.sum() * cases.weights.sum()
    return Counts.of_cases(child, parents, variables, codes, weights)


def uniform(states: tuple[str, ...]) -> Table:
    """Return the model of a root whose states are equally likely."""
    return Table(np.full(len(states), 1 / len(states)))
