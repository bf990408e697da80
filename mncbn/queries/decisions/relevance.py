"""What the graph says of decisions: which observations matter, and which other policies do."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from mncbn.ir.networks.decisions import InfluenceDiagram
from mncbn.ir.traversal import descendants, reached

Graph = Mapping[str, tuple[str, ...]]


class Requisite(NamedTuple):
    """What one decision needs to be solved."""

    #: The observations that can change the best choice, and the utilities that it can change.
    observations: tuple[str, ...]
    utilities: tuple[str, ...]
    #: The variables whose models or policies can change the best choice.
    families: frozenset[str]


def graph_of(diagram: InfluenceDiagram, sees: Graph) -> dict[str, tuple[str, ...]]:
    """Return every node's parents. A decision that is not in `sees` has none."""
    graph = {name: diagram.parents(name) for name in (*diagram.models, *diagram.utilities)}
    return graph | {name: sees.get(name, ()) for name in diagram.decisions}


def requisites(
    diagram: InfluenceDiagram,
    sees: Graph,
    undecided: Collection[str],
    hard: Collection[str],
    soft: Collection[str],
) -> dict[str, Requisite]:
    """Drop observations that do not matter, until none is left to drop.

    Every decision knows the findings: the states of the variables `hard`, and any findings on those
    `soft`. With the last decision first in `undecided`, one round usually drops them all.
    """
    graph = graph_of(diagram, sees)
    while True:
        found, changed = {}, False
        for name in undecided:
            found[name] = requisite = _requisite(graph, name, diagram.utilities, hard, soft)
            changed |= requisite.observations != graph[name]
            graph[name] = requisite.observations
        if not changed:
            return found


def _requisite(
    graph: Graph, name: str, utilities: Iterable[str], hard: Collection[str], soft: Collection[str]
) -> Requisite:
    """Find what is d-connected to the decision's utilities, given all that it knows.

    That is what they reach through the families of the ancestral graph, up to known variables.
    """
    known = set(graph[name])
    below = descendants({node: graph[node] for node in graph.keys() - known}, name)
    own, cut = tuple(filter(below.__contains__, utilities)), {name, *known, *hard}
    holders: dict[str, list[str]] = {}  # The families that hold each unknown variable.
    for child in reached(graph, [*own, *cut, *soft]):
        for member in {child, *graph[child]} - cut:
            holders.setdefault(member, []).append(child)
    families, waiting = set(own), list(own)
    while waiting:
        child = waiting.pop()
        for member in (child, *graph[child]):
            waiting += (linked := set(holders.pop(member, ())) - families)
            families |= linked
    met = families.union(*(graph[child] for child in families)).difference(hard)
    return Requisite(tuple(filter(met.__contains__, graph[name])), own, frozenset(families))
