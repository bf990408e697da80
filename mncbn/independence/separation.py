"""Separation in a network's graph, read off the components of its ancestors' factor graph."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from mncbn.ir.errors import ModelError, listing
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.networks.dynamic import DynamicNetwork, split_index
from mncbn.ir.networks.kinds import Compilable, checked_kind
from mncbn.ir.networks.resolution import parents_first
from mncbn.ir.traversal import reached
from mncbn.options import checked_names

Names: TypeAlias = frozenset[str]
#: Each variable's neighbours.
Graph: TypeAlias = dict[str, set[str]]


@dataclass(frozen=True)
class Dependencies:
    """A network without its numbers."""

    #: Each variable's parents, parents first. Those of a decision are all that it knows.
    parents: Mapping[str, tuple[str, ...]]
    #: The variables of each factor of a Markov network.
    factors: tuple[tuple[str, ...], ...]

    @classmethod
    def of(cls, net: BaseNetwork) -> Dependencies:
        """Return the structure of a network that has no steps."""
        model = net._model
        parents = dict.fromkeys(net.variables, tuple[str, ...]())
        parents |= {name: family.parents for name, family in model.families.items()}
        parents |= net._known
        factors = tuple(potential.scope for potential in model.potentials.values())
        return cls({name: parents[name] for name in parents_first(parents)}, factors)


def independent(
    net: Compilable, xs: Iterable[str], ys: Iterable[str], given: Iterable[str] = ()
) -> bool:
    """Say whether the graph makes `xs` independent of `ys` once the states of `given` are known.

    This is d-separation, or plain separation in a `MarkovNetwork`. Each argument is one name or
    several. True holds for any parameters; False means that the graph does not promise it.
    In a diagram it holds for any policy too. Over time, a name has its step, as in `wear[3]`.

    >>> mncbn.independent(net, "flu", "cold"), mncbn.independent(net, "flu", "cold", given="cough")
    (True, False)
    """
    checked_kind(net, "independent", BaseNetwork)
    named = {"xs": _listed(xs), "ys": _listed(ys), "given": () if given is None else _listed(given)}
    if isinstance(net, DynamicNetwork):
        net = _unrolled(net, named.values())
    groups = {what: checked_group(names, net, what) for what, names in named.items()}
    for first, second in itertools.combinations(groups, 2):
        if both := groups[first] & groups[second]:
            raise ModelError(
                f"Both {first} and {second} hold {listing(sorted(both))}. "
                "Put each variable in only one of xs, ys and given.",
                min(both),
            )
    return separated(Dependencies.of(net), *groups.values())


def _listed(names: Any) -> Any:
    """Make a list of one name or several. Anything else is left for its check to refuse."""
    if isinstance(names, str):
        return [names]
    return list(names) if isinstance(names, Iterable) else names


def _unrolled(net: DynamicNetwork, groups: Iterable[object]) -> Any:
    """Unroll up to the last step that is named. Later ones are no ancestors, so play no part."""
    names = [str(name) for group in groups if isinstance(group, list) for name in group]
    if final := [name for name in names if name in net.final]:
        raise ModelError(
            f"{final[0]!r} is final, so what it depends on varies with the number of steps. Ask "
            "of net.unroll(steps).",
            final[0],
        )
    return net.unroll(1 + max([0, *(split_index(name)[1] or 0 for name in names)]))


def checked_group(names: object, net: BaseNetwork, what: str) -> Names:
    """Check one name or several. Unlike in `compile`, None does not stand for all."""
    if names is None:
        raise ModelError(f"{what} must be a variable's name or a list of names, not None.")
    return frozenset(checked_names(names, net.variables, what))


def separated(net: Dependencies, xs: Names, ys: Names, given: Names) -> bool:
    """Say whether `given` separates `xs` from `ys`. The three are disjoint."""
    # `networkx.is_d_separator` visits a node once for each path, which takes exponential time.
    groups = _connected(net, xs | ys | given, cut=given)
    return all(xs.isdisjoint(group) or ys.isdisjoint(group) for group in groups)


def marginal_graph(net: Dependencies, names: Names) -> Graph:
    """Return the independence graph of the marginal over `names`."""
    graph: Graph = {name: set() for name in sorted(names)}
    # Summing out a connected group of variables joins all of its neighbours.
    for group in _connected(net, names, cut=names):
        neighbours = group & names
        for name in neighbours:
            graph[name] |= neighbours
            graph[name].remove(name)
    return graph


def on_paths(net: BaseNetwork, names: Iterable[str]) -> set[str]:
    """Return `names`, and those of their ancestors that lie on a path from one to another."""
    import networkx as nx

    graph, hub = net.to_networkx(), ()
    graph.add_edges_from((name, hub) for name in names)
    if graph.is_directed():
        graph = nx.Graph(graph.subgraph({hub, *nx.ancestors(graph, hub)}).edges)
    # Such a path, and the hub that joins its ends, make a cycle.
    cycles = (part for part in nx.biconnected_components(graph) if hub in part)
    return set().union(*cycles) - {hub}


def equivalent(first: Dependencies, second: Dependencies) -> bool:
    """Say whether two graphs have the same separations: the same links, and open colliders."""
    return first.parents.keys() == second.parents.keys() and _pattern(first) == _pattern(second)


def _pattern(net: Dependencies) -> tuple[set[Names], set[tuple[str, str]]]:
    """Return the links, and the arcs into colliders. With the links, those fix the colliders."""
    parents = net.parents
    links = {frozenset((parent, child)) for child in parents for parent in parents[child]}
    links |= {frozenset(pair) for scope in net.factors for pair in itertools.combinations(scope, 2)}
    return links, {
        (parent, child)
        for child, names in parents.items()
        for parent in names
        if any(other != parent and frozenset((parent, other)) not in links for other in names)
    }


def _connected(net: Dependencies, names: Names, cut: Names) -> Iterator[set[str]]:
    """Yield the variables of each group of factors that are linked by variables outside `cut`.

    Families that sum to one in the marginal over `names` are left out.
    """
    import networkx as nx

    kept = reached(net.parents, names)
    scopes = [*((*net.parents[name], name) for name in net.parents if name in kept), *net.factors]
    graph = nx.empty_graph(len(scopes))
    last: dict[str, int] = {}  # A chain through each variable's factors connects them all.
    for number, scope in enumerate(scopes):
        for name in scope:
            if name in last and name not in cut:
                graph.add_edge(last[name], number)
            last[name] = number
    for component in nx.connected_components(graph):
        yield {name for number in component for name in scopes[number]}
