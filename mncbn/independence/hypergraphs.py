"""Acyclic hypergraphs: their jointrees, the independences that they state, and their reduction."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from mncbn.independence.separation import Names


def jointree(hyperedges: Sequence[Names]) -> list[tuple[Names, Names]]:
    """Return a spanning tree of the largest separators: each parent and child, from the top."""
    # Prim's algorithm. networkx needs an edge for each pair, and then takes 20 times as long.
    root, *others = hyperedges
    parents = dict.fromkeys(others, root)
    shared = {hyperedge: len(root & hyperedge) for hyperedge in others}
    links = []
    while shared:
        joined = max(shared, key=shared.__getitem__)
        del shared[joined]
        links.append((parents[joined], joined))
        for hyperedge, count in shared.items():
            if len(joined & hyperedge) > count:
                parents[hyperedge], shared[hyperedge] = joined, len(joined & hyperedge)
    return links


def separations(hyperedges: Sequence[Names]) -> Iterator[tuple[Names, Names, Names]]:
    """Yield the two sides of each link of the jointree, and then its separator."""
    links = jointree(hyperedges)
    below = {hyperedge: hyperedge for hyperedge in hyperedges}
    for parent, child in reversed(links):
        below[parent] |= below[child]
    for parent, child in links:
        yield below[child] - parent, below[hyperedges[0]] - below[child], parent & child


def reduced(hyperedges: Sequence[Names], kept: Names) -> list[Names]:
    """Return the hypergraph of a marginal that holds `kept`, without the parts that sum to one."""
    current = list(hyperedges)
    while True:
        uses = Counter(name for hyperedge in current for name in hyperedge)
        lonely = {name for name, count in uses.items() if count == 1} - kept
        trimmed = dict.fromkeys(hyperedge - lonely for hyperedge in current)
        maximal = [one for one in trimmed if not any(one < other for other in trimmed)]
        if maximal == current:
            return current
        current = maximal
