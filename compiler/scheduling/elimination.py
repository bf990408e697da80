"""Triangulation: greedy elimination orders on the moral graph."""

from __future__ import annotations

import heapq
import itertools
import math
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mncbn.ir.cancellation import checkpoint
from mncbn.ir.plan.factors import FactorGraph, Product, Scope

#: No machine holds cliques of this many states, so it is the highest ceiling of a triangulation.
HOPELESS = 2**62
#: Eliminating one variable takes the planner as long as running this many clique states, so the
#: search ends once it has taken as long as its best order would on all the cases.
_STATES_PER_TRY = 30_000
#: A further try seldom gains much, and one case has no others to make up for it.
_STATES_PER_QUICK_TRY = 200_000
#: The tries also end after this many eliminations in all, or if the first few all hit the ceiling.
_MOST_STEPS = 40_000
_FIRST_TRIES = 3
#: An order whose cliques pass this many states waits until another has been tried.
_PROMISING = 2**28


class Elimination(NamedTuple):
    """A variable, and its neighbours at the time that it is summed out."""

    variable: int
    neighbours: Scope


def triangulate(
    graph: FactorGraph, last: frozenset[int], cases: int, most_orders: int, ceiling: int
) -> tuple[list[Elimination], int]:
    """Return the cheapest of several orders, and the states of its cliques.

    The costlier `cases` cases are, the more orders are tried, but always alike. The variables
    `last` go after all others. An order ends early if its cliques reach `ceiling` states.
    """
    best: list[Elimination] = []
    least = ceiling
    for tries, order in enumerate(itertools.islice(_orders(graph, last), most_orders), 1):
        candidate, cost = _complete(graph, order, least)
        if cost < least or tries == 1:
            best, least = candidate, min(cost, ceiling)
        steps = tries * len(best)
        price = _STATES_PER_TRY if cases > 1 else _STATES_PER_QUICK_TRY
        enough = least * cases < steps * price or steps > _MOST_STEPS
        if tries >= _FIRST_TRIES if least == ceiling else enough:
            break
    return best, least


def _orders(graph: FactorGraph, last: frozenset[int]) -> Iterator[Iterator[Elimination]]:
    stages = [int(variable in last) for variable in range(len(graph.variables))]
    uneven = len(set(graph.sizes)) > 1
    least_fill = _greedy(graph, stages, weighted=uneven)
    begun, cost = _complete(graph, least_fill, _PROMISING)
    if cost < _PROMISING:
        yield iter(begun)
    times = _sweep_times(graph)
    yield _greedy(
        graph, [s * len(times) + t for s, t in zip(stages, times, strict=True)], weighted=False
    )
    if cost >= _PROMISING:  # Huge cliques are slow to eliminate, so it goes on under a bound.
        yield itertools.chain(begun, least_fill)
    if uneven:
        yield _greedy(graph, stages, weighted=False)
    for seed in itertools.count():
        yield _greedy(graph, stages, weighted=uneven and seed % 2 == 1, seed=seed)


def _sweep_times(graph: FactorGraph) -> list[int]:
    """Return when a sweep over the causes, in order, has met every factor of each variable.

    On a two-layer noisy-OR model the sweep holds one node of each finding's chain at a time. Least
    fill works on the chains one by one instead, and gets cliques several times as wide.
    """
    # The causes of slots come one by one, even if they have a parent in common.
    born = {
        scope[0]: scope[0]
        for scope, source in graph.factors
        if isinstance(source, Product) and source.name == "link"
    }
    times = [0] * len(graph.variables)
    for scope, _ in graph.factors:
        causes = [v for v in scope if not graph.variables[v].auxiliary]
        time = max((born[v] for v in scope if v in born), default=max(causes, default=0))
        for variable in scope:
            born.setdefault(variable, time)
            times[variable] = max(times[variable], time)
    return times


def _complete(
    graph: FactorGraph, order: Iterator[Elimination], bound: int
) -> tuple[list[Elimination], int]:
    """Follow an order and add up its cliques, but give up once they reach `bound`."""
    taken, cost = [], 0
    for step in order:
        checkpoint()
        taken.append(step)
        cost += graph.size((step.variable, *step.neighbours))
        if cost >= bound:
            break
    return taken, cost


def _greedy(
    graph: FactorGraph, stages: Sequence[int], *, weighted: bool, seed: int | None = None
) -> Iterator[Elimination]:
    """Eliminate by stage, then by least fill, then by least size. A seed perturbs the fill."""
    sizes = graph.sizes
    moral = _MoralGraph(sizes, sizes if weighted else [1] * len(sizes))
    for scope, _ in graph.factors:
        if len(scope) > 1:
            moral.connect(scope)
    noise = [1.0] * len(sizes)
    if seed is not None:
        rng = random.Random(seed)
        noise = [rng.uniform(1.0, 1.6) for _ in sizes]
    fill, bits = moral.fill, moral.bits

    def score(variable: int) -> tuple[int, float, int, int]:
        return stages[variable], fill[variable] * noise[variable], bits[variable], variable

    # The heap keeps outdated scores too. The latest of each variable that is left is in `waiting`.
    waiting = {v: score(v) for v in {v for scope, _ in graph.factors for v in scope}}
    heap = sorted(waiting.values())
    while waiting:
        entry = heapq.heappop(heap)
        variable = entry[-1]
        if waiting.get(variable) is entry:
            del waiting[variable]
            yield Elimination(variable, tuple(sorted(moral.neighbours[variable])))
            for changed in moral.eliminate(variable):
                if changed in waiting:
                    waiting[changed] = entry = score(changed)
                    heapq.heappush(heap, entry)


class _MoralGraph:
    """A graph that keeps each variable's fill up to date, so that hubs cost no more than others."""

    def __init__(self, sizes: Sequence[int], weights: Sequence[int]) -> None:
        self.neighbours: list[set[int]] = [set() for _ in sizes]
        #: Over the pairs of neighbours that are not joined, the sum of their weights' products.
        self.fill = [0] * len(sizes)
        self._own_bits = [round(1024 * math.log2(size)) for size in sizes]
        #: The logarithm of the states of a variable and its neighbours, in fixed point.
        self.bits = list(self._own_bits)
        self._weights = weights
        self._around = [0] * len(sizes)

    def connect(self, variables: Sequence[int]) -> set[int]:
        """Join every pair of `variables`, and return the variables whose scores changed."""
        neighbours, weights, fill = self.neighbours, self._weights, self.fill
        around, bits, own_bits = self._around, self.bits, self._own_bits
        changed = set(variables)
        for a, b in itertools.combinations(variables, 2):
            if b in neighbours[a]:
                continue
            common = neighbours[a] & neighbours[b]
            shared, pair = 0, weights[a] * weights[b]
            for other in common:
                shared += weights[other]
                fill[other] -= pair
            changed |= common
            fill[a] += weights[b] * (around[a] - shared)
            fill[b] += weights[a] * (around[b] - shared)
            around[a] += weights[b]
            around[b] += weights[a]
            bits[a] += own_bits[b]
            bits[b] += own_bits[a]
            neighbours[a].add(b)
            neighbours[b].add(a)
        return changed

    def eliminate(self, variable: int) -> set[int]:
        """Join a variable's neighbours and remove it; return the variables whose scores changed."""
        clique = list(self.neighbours[variable])
        changed = self.connect(clique) if self.fill[variable] else set(clique)
        weight = self._weights[variable]
        for other in clique:
            self.neighbours[other].remove(variable)
            self._around[other] -= weight
            self.bits[other] -= self._own_bits[variable]
            outside = self._around[other] - (self._around[variable] - self._weights[other])
            self.fill[other] -= weight * outside
        return changed
