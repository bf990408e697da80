"""The hyperedges of one level of a hierarchy: the atoms of a marginal's graph.

An atom is a maximal piece that no complete separator splits. Every complete minimal separator
survives in any minimal triangulation, which MCS-M finds. networkx has MCS-M too, but searches for a
path between each pair of vertices.
"""

from __future__ import annotations

from collections.abc import Iterator

from mncbn.independence.separation import Dependencies, Graph, Names, marginal_graph, separated
from mncbn.ir.traversal import reached


def nest(net: Dependencies, names: Names) -> frozenset[Names]:
    """Return the hyperedges of the network in `names`, or none if no independence holds there.

    Wong, Butz and Wu recurse on the sub-graph that a hyperedge induces. That forgets common causes
    outside it, and so can state false independences. Here every level consults the whole network.
    """
    while len(names) > 1:
        graph = marginal_graph(net, names)
        if len(pieces := atoms(graph)) > 1:
            return pieces
        if not (removable := _removable(net, graph)):
            break
        names -= removable
    return frozenset()


def atoms(graph: Graph) -> frozenset[Names]:
    """Return the atoms, which form an acyclic hypergraph. The empty set counts as complete."""
    import networkx as nx

    cuts = [
        (vertex, separator)
        for vertex, separator in _minimal_separators(graph)
        if all(len(graph[name] & separator) == len(separator) - 1 for name in separator)
    ]
    if not cuts:
        return frozenset([frozenset(graph)])
    left, found = nx.Graph(graph), []
    for vertex, separator in reversed(cuts):
        piece = nx.node_connected_component(nx.restricted_view(left, separator, ()), vertex)
        found.append(frozenset(piece | separator))
        left.remove_nodes_from(piece)
    return frozenset([*found, frozenset(left)])


def _removable(net: Dependencies, graph: Graph) -> Names:
    """Return the sinks that take part in no independence, but may hide one among their causes."""
    names = frozenset(graph)
    sinks = names - reached(net.parents, (p for name in names for p in net.parents[name]))

    def separable(sink: str, other: str) -> bool:
        given = (names & reached(net.parents, (sink, other))) - {sink, other}
        return separated(net, frozenset([sink]), frozenset([other]), given)

    return frozenset(
        sink
        for sink in sinks
        if len(graph[sink]) == len(names) - 1
        and not any(separable(sink, other) for other in graph[sink] - set(net.parents[sink]))
    )


def _minimal_separators(graph: Graph) -> Iterator[tuple[str, set[str]]]:
    """Yield the separators of a minimal triangulation, each with a vertex that it cuts off."""
    # For each vertex still to visit, its visited neighbours in the triangulation.
    earlier: Graph = {name: set() for name in graph}
    weights = dict.fromkeys(graph, 0)
    previous = -1
    while weights:
        vertex = max(weights, key=weights.__getitem__)
        weight = weights.pop(vertex)
        if weight <= previous:
            yield vertex, earlier[vertex]
        previous = weight
        for name in _over_lighter_paths(graph, vertex, weights):
            earlier[name].add(vertex)
            weights[name] += 1


def _over_lighter_paths(graph: Graph, start: str, weights: dict[str, int]) -> list[str]:
    """Return the vertices of `weights` that `start` reaches through lighter ones only."""
    unseen, found = set(weights), []
    # The vertices to go on from, by the heaviest weight on the way to them.
    waiting = {-1: [start]}
    while waiting and unseen:
        level = min(waiting)
        stack = waiting.pop(level)
        while stack and unseen:
            for name in graph[stack.pop()] & unseen:
                unseen.remove(name)
                if weights[name] > level:
                    found.append(name)
                    waiting.setdefault(weights[name], []).append(name)
                else:
                    stack.append(name)
    return found
