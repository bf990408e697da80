"""Scheduling: from a factor graph to a junction tree with lazy cliques."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mncbn.compiler.limits import hopeless
from mncbn.compiler.scheduling.elimination import HOPELESS, Elimination, triangulate
from mncbn.ir.plan.factors import FactorGraph
from mncbn.ir.plan.junction import Clique, JunctionTree


def schedule(
    graph: FactorGraph, last: frozenset[int], cases: int, most_orders: int, ceiling: int = HOPELESS
) -> JunctionTree:
    """Triangulate `graph`, with the variables `last` eliminated last, and build the tree.

    The search takes as long as `cases` cases repay. It gives up at cliques of `ceiling` states.
    """
    for scope, _ in graph.factors:
        if graph.size(scope) >= ceiling:
            raise hopeless(graph, scope, graph.size(scope))
    order, states = triangulate(graph, last, cases, most_orders, ceiling)
    if states >= ceiling:
        cliques = ((variable, *neighbours) for variable, neighbours in order)
        raise hopeless(graph, max(cliques, key=graph.size), states)
    return _junction_tree(graph, order, last)


def _junction_tree(
    graph: FactorGraph, order: Sequence[Elimination], last: frozenset[int]
) -> JunctionTree:
    """Build the tree of an elimination order. Separate components meet in an empty root."""
    root = len(order)
    time = {step.variable: number for number, step in enumerate(order)}.__getitem__
    scopes = [*((step.variable, *step.neighbours) for step in order), ()]
    parents = [min(map(time, step.neighbours), default=root) for step in order]

    # A bucket that lies wholly in one of its children is no maximal clique: it takes that child in.
    home, widened = list(range(root + 1)), set()
    for number, (step, parent) in enumerate(zip(order, parents, strict=True)):
        only_child_of_root = parent == root and number == root - 1 and parents.count(root) == 1
        covers = parent != root and len(step.neighbours) == len(scopes[parent])
        # No clique may both sum and maximise.
        alike = covers and (step.variable in last) == (order[parent].variable in last)
        if (alike and parent not in widened) or only_child_of_root:
            home[number], scopes[parent] = parent, scopes[number]
            widened.add(parent)
    for number in reversed(range(root)):
        home[number] = home[home[number]]

    kept = {number: position for position, number in enumerate(sorted(set(home)))}
    factors: list[list[int]] = [[] for _ in kept]
    for number, bucket in enumerate(_buckets(graph, time, root)):
        factors[kept[home[bucket]]].append(number)
    cliques = [
        Clique(scopes[n], tuple(factors[position]), kept[home[parents[n]]], order[n].neighbours)
        for n, position in kept.items()
        if n != root
    ]
    return JunctionTree(graph, (*cliques, Clique(scopes[root], tuple(factors[-1]), None, ())))


def _buckets(graph: FactorGraph, time: Callable[[int], int], root: int) -> list[int]:
    """Place each factor where its first variable is eliminated.

    A factor of one variable, such as a mask, goes instead beside the smallest factor that shares
    the variable, where it is cheapest to multiply in.
    """
    first = [min(map(time, scope), default=root) for scope, _ in graph.factors]
    smallest: dict[int, tuple[int, int]] = {}
    for (scope, _), bucket in zip(graph.factors, first, strict=True):
        if len(scope) > 1:
            option = (graph.size(scope), bucket)
            for variable in scope:
                if option <= smallest.get(variable, option):
                    smallest[variable] = option
    return [
        smallest[scope[0]][1] if len(scope) == 1 and scope[0] in smallest else bucket
        for (scope, _), bucket in zip(graph.factors, first, strict=True)
    ]
