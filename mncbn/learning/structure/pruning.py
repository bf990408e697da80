"""Takes out arcs that the data do not need, also where others must turn first.

This is the backward step of greedy equivalence search (Chickering, 2002). Trees need it, since they
can save parameters by an arc that is no dependence: for `total = a + b`, a tree for `b` given `a`
and `total` is smaller than any model of `total`. So do blanks, whose draws overstate weak arcs.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from mncbn.ir.request import Question
from mncbn.ir.values import Floats
from mncbn.learning.families.choice import MOST_ENTRIES, TIE
from mncbn.learning.structure.candidates import Found, Parents, compact_families
from mncbn.learning.structure.constraints import Constraints, compelled, group_of, members
from mncbn.learning.structure.scores import Scores
from mncbn.learning.structure.settings import LearnSettings
from mncbn.learning.weighted import Weighted
from mncbn.queries.beliefs import beliefs
from mncbn.runtime.evidence import UNOBSERVED, Evidence

#: The most entries of a family's posteriors, over all cases and in one chunk of them.
_MOST_WORK, _CHUNK = 2**28, 2**23


class Deletion(NamedTuple):
    """The claim that a child is independent of a parent, `given` some others."""

    child: int
    parent: int
    given: int
    #: Their other shared neighbours, which become children of both.
    colliders: int


class Pruning:
    """Judges deletions, and makes them."""

    def __init__(self, scores: Scores, constraints: Constraints, compact: bool) -> None:
        self._scores, self._constraints, self._compact = scores, constraints, compact
        count = len(scores.sizes)
        self._free = constraints._replace(required=[0] * count, permitted=[-1] * count)
        self.family = functools.cache(self._family)

    def gains(self, found: Found, deletions: list[Deletion]) -> dict[Deletion, float]:
        """Judge the arcs in doubt: each may be there only to give a compact family its form."""
        compact = found.compact
        return {
            d: self.gain(d)
            for d in deletions
            if d.colliders and compact & (d.colliders | 1 << d.child | 1 << d.parent)
        }

    def pruned(self, found: Found) -> Found:
        """Delete the arcs in doubt that gain nothing, the worst first."""
        while True:
            deletions, undirected = self._deletions(found)
            judged, touched = self.gains(found, deletions), 0
            for deletion in sorted((d for d in judged if judged[d] < 1e-6), key=judged.__getitem__):
                # Of two arcs that stand in for each other, the second is judged anew.
                ends = 1 << deletion.child | 1 << deletion.parent
                if ends & touched or deletion not in deletions:
                    continue
                if smaller := self._deleted(found, deletion, undirected):
                    found, touched = smaller, touched | ends
                    deletions, undirected = self._deletions(found)
            if not touched:
                return found

    def gain(self, deletion: Deletion) -> float:
        """Return what the link adds to the score, in the direction in which that is more."""
        child, parent, given, _ = deletion
        return max(
            self.family(a, given | 1 << b).score - self.family(a, given).score
            for a, b in ((child, parent), (parent, child))
        )

    def _family(self, child: int, group: int) -> Parents:
        """Return the best family with just these parents."""
        table = self._scores.of(child, group)
        pool = group if self._compact else 0
        others = compact_families(self._scores, child, pool, group, pool.bit_count())
        best = max(others, key=lambda other: other.score, default=None)
        return best if best and best.score > table + TIE else Parents(table, group)

    def _deletions(self, found: Found) -> tuple[list[Deletion], nx.Graph]:
        """List those from any equivalent graph. Also return the arcs that can turn."""
        groups = [own.group for own in found.parents]
        sure, undirected = compelled(groups, self._free), nx.empty_graph(len(groups))
        arcs = [(parent, child) for child, group in enumerate(groups) for parent in members(group)]
        undirected.add_edges_from(arc for arc in arcs if arc not in sure)
        deletions = []
        for parent, child in arcs:
            fixed = groups[child] & ~group_of(undirected[child]) & ~(1 << parent)
            shared = [
                n for n in undirected[child] if groups[n] >> parent & 1 or groups[parent] >> n & 1
            ]
            cliques = nx.enumerate_all_cliques(undirected.subgraph(shared)) if shared else []
            deletions += [
                Deletion(child, parent, fixed | clique, group_of(shared) & ~clique)
                for clique in (0, *map(group_of, cliques))
            ]
        return deletions, undirected

    def _deleted(self, found: Found, deletion: Deletion, undirected: nx.Graph) -> Found | None:
        """Return the graph without the arc, unless the constraints or a table's size forbid it."""
        child, parent, given, _ = deletion
        groups, earlier = [own.group for own in found.parents], 0
        first = [n for n in (*members(given), parent) if n in undirected[child]]
        for variable in _without_colliders(undirected, [*first, child], found.order):
            near = group_of(undirected[variable])
            groups[variable] = groups[variable] & ~near | near & earlier
            earlier |= 1 << variable
        groups[child] = given

        parents = list(found.parents)
        required, permitted, most, *_ = self._constraints
        for variable, group in enumerate(groups):
            if group != parents[variable].group:
                if required[variable] & ~group or group & ~permitted[variable]:
                    return None
                parents[variable] = self.family(variable, group)
                if parents[variable].score == -math.inf or group.bit_count() > most:
                    return None
        arcs = nx.from_dict_of_lists(dict(enumerate(map(members, groups))), nx.DiGraph).reverse()
        places = {variable: place for place, variable in enumerate(found.order)}
        order = list(nx.lexicographical_topological_sort(arcs, places.__getitem__))
        return found._replace(parents=parents, order=order)


def _without_colliders(links: nx.Graph, first: list[int], order: Sequence[int]) -> Iterator[int]:
    """Order the component of the clique `first` so that it gets no open collider.

    This is maximum cardinality search. Ties go by `order`, so that few arcs turn.
    """
    component = nx.node_connected_component(links, first[0])
    placed_neighbours = {n: 0 for n in order if n in component}
    while placed_neighbours:
        variable = (
            first.pop(0) if first else max(placed_neighbours, key=placed_neighbours.__getitem__)
        )
        del placed_neighbours[variable]
        for other in links[variable].keys() & placed_neighbours.keys():
            placed_neighbours[other] += 1
        yield variable


class ObservedPruning(Pruning):
    """Judges weak arcs by the likelihood of the cells that were observed.

    Blanks are drawn from a network that has the arc, so they repeat whatever chance put into it,
    and count as further evidence. The exact posterior of a family's variables tells how likely each
    case would be under any other model of that family, so one pass judges all the arcs.
    """

    def __init__(
        self,
        scores: Scores,
        constraints: Constraints,
        compact: bool,
        cases: Weighted,
        settings: LearnSettings,
    ) -> None:
        """`scores` has the `cases` with their blanks filled."""
        super().__init__(scores, constraints, compact)
        self._evidence, self._weights, self._settings = cases.evidence, cases.weights, settings
        self._tables = functools.cache(self._table)

    def gains(self, found: Found, deletions: list[Deletion]) -> dict[Deletion, float]:
        """Return the gains in doubt, with the observed cells' fit in place of the filled cells'."""
        gains, by_family = {}, dict[tuple[int, int], list[Deletion]]()
        for deletion in deletions:
            child, group = deletion.child, deletion.given | 1 << deletion.parent
            axes, entries = [*members(group), child], self._scores.rows(group | 1 << child)
            if entries > min(_MOST_WORK // len(self._evidence), MOST_ENTRIES):
                continue
            ratios = self._tables(child, group, group) / self._tables(child, deletion.given, group)
            filled = float(np.vdot(self._scores.counts(child, group).table(), np.log(ratios)))
            price = filled - self.gain(deletion)
            # The cases that have the whole family give about their share of the fit.
            whole = (self._evidence.indices[:, axes] != UNOBSERVED).all(axis=1)
            if not whole.all() and filled * np.average(whole, weights=self._weights) ** 2 < price:
                gains[deletion] = -price
                by_family.setdefault((child, group), []).append(deletion)

        for (child, group), likelihoods, weights in self._likelihoods(found, list(by_family)):
            own = by_family[child, group]
            tables = [
                self._tables(child, g, group).ravel() for g in (group, *(d.given for d in own))
            ]
            fit, *without = np.log(np.array(tables) @ likelihoods) @ weights
            for deletion, other in zip(own, without, strict=True):
                gains[deletion] += fit - other
        return gains

    def _table(self, child: int, group: int, over: int) -> Floats:
        """Return the best model with the parents `group`, as a table with the parents `over`."""
        name, variables = self._scores.names[child], self._evidence.variables
        model = self.family(child, group).local_model(self._scores, child)
        family, axes = model._resolve(name, variables), (*self._scores.named(over), name)
        table = family.table().transpose([family.scope.index(n) for n in axes if n in family.scope])
        absent = [axis for axis, other in enumerate(axes) if other not in family.scope]
        table = np.maximum(np.expand_dims(table, absent), 1e-12)
        return np.broadcast_to(table, [len(variables[other]) for other in axes])

    def _likelihoods(
        self, found: Found, families: list[tuple[int, int]]
    ) -> Iterator[tuple[tuple[int, int], Floats, Floats]]:
        """Yield each family with a matrix for each chunk of cases, and those cases' weights.

        Any table of the family, times the matrix, is proportional to each case's likelihood.
        """
        if not families:
            return
        evidence, plans = self._evidence, self._settings.plans(found.network(self._scores))
        scopes = [(*members(group), child) for child, group in families]
        question = Question(beliefs=tuple(tuple(self._scores.names[n] for n in s) for s in scopes))
        ends = np.cumsum([self._scores.sizes[list(scope)].prod() for scope in scopes])

        def posteriors(cases: Evidence) -> list[Floats]:
            return np.split(
                np.asarray(beliefs(plans, question, cases, general=True).values), ends[:-1]
            )

        present = [self._tables(child, group, group) for child, group in families]
        step = max(_CHUNK // int(ends[-1]), 1)
        for start in range(0, len(evidence), step):
            chunk = posteriors(evidence[rows := slice(start, start + step)])
            for family, posterior, table in zip(families, chunk, present, strict=True):
                yield family, posterior / table.reshape(-1, 1), self._weights[rows]
