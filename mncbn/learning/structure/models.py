"""The local models of a given graph. `learn` is this stage, and `discover` ends with it."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from mncbn.ir.models.table import Table
from mncbn.ir.networks.network import Network
from mncbn.learning.blas import one_blas_thread
from mncbn.learning.families.choice import Effort, choose, table_bic
from mncbn.learning.families.counts import Counts, Scored
from mncbn.learning.structure import blanks
from mncbn.learning.structure.settings import LearnSettings
from mncbn.learning.weighted import Weighted
from mncbn.runtime.evidence import UNOBSERVED

#: Each variable's parents.
Graph = Mapping[str, tuple[str, ...]]

#: It takes many cases to tell a NAT from a noisy-MAX, and long to fit one. So NATs are tried for
#: this many families, the strongest, or for one in so many cases if that is more.
_NAT_FAMILIES, _CASES_EACH = 12, 25


class LocalModels:
    """Chooses models on some cases. The result depends on nothing else but the graph."""

    def __init__(self, cases: Weighted, settings: LearnSettings) -> None:
        # The draws that fill blanks go by the order of the variables, which must play no part.
        self._cases = Weighted(cases.evidence.of(sorted(cases.evidence.variables)), cases.weights)
        self._settings = settings
        self._known: dict[tuple[str, tuple[str, ...], Effort], Scored] = {}

    def of(self, graph: Graph, wanted: Collection[str], tables: bool) -> dict[str, Scored]:
        """Return the choices for the variables `wanted`. Those that `graph` lacks are roots."""
        rng, given = np.random.default_rng(0), self._cases
        filled = blanks.structural_em(
            given,
            lambda: self._quick(graph, given),
            lambda c: self._quick(graph, c),
            rng,
            self._settings,
        ).cases
        known = self._known if filled is given else {}

        def choice(name: str, effort: Effort) -> Scored:
            if (key := (name, graph[name], effort)) not in known:
                known[key] = choose(counts[name], self._settings.smoothing, effort)
            return known[key]

        def strength(name: str) -> tuple[float, str]:
            return choice(name, "quick").bic - table_bic(counts[name].over(())), name

        with one_blas_thread():
            counts = {name: counted(filled, name, graph[name]) for name in wanted}
            if tables:
                return {name: choice(name, "table") for name in wanted}
            strong = [name for name in wanted if len(counts[name].parents) > 1]
            if len(strong) > (most := max(_NAT_FAMILIES, int(given.weights.sum() // _CASES_EACH))):
                strong = sorted(strong, key=strength)[-most:]
            return {name: choice(name, "all" if name in strong else "trees") for name in wanted}

    def _quick(self, graph: Graph, cases: Weighted) -> Network:
        variables = cases.evidence.variables
        with one_blas_thread():
            counts = (counted(cases, name, graph.get(name, ())) for name in variables)
            return Network(variables, {c.child: choose(c, 0.5, "quick").model for c in counts})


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
