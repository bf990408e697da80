"""A quick lower bound on the width, which spares a dense network the planner's search.

Under any lowering, a family's factors connect its child to each parent. So the network's own graph
is a minor of every moral graph, and the least degree of any minor of it bounds their widths.
That takes every arc to matter, though a tree or rules may ignore a parent.
"""

from __future__ import annotations

import heapq
from collections.abc import Collection, Sequence

from mncbn.compiler.limits import too_dense
from mncbn.compiler.scheduling.elimination import HOPELESS
from mncbn.ir.family import ContextFamily, Family

#: On fewer ends of arcs than this, the search itself is quick.
_MANY_ARCS = 4000


def refuse_if_dense(families: Sequence[Family], sliced: Collection[str], ceiling: int) -> None:
    """Contract the variable with the fewest neighbours into one, until all have too many.

    Too many make a clique of `ceiling` states, or a hopeless one where an arc may not matter.
    """
    if 2 * sum(len(family.parents) for family in families) < _MANY_ARCS:
        return
    sure = not any(isinstance(family, ContextFamily) for family in families)
    widest = (ceiling if sure else HOPELESS).bit_length()
    graph: dict[str, set[str]] = {f.child: set() for f in families if f.shape[-1] > 1}
    for family in families:
        for parent in family.parents:
            if family.child in graph and parent in graph and parent not in sliced:
                graph[family.child].add(parent)
                graph[parent].add(family.child)
    heap = sorted((len(neighbours), name) for name, neighbours in graph.items())
    while len(graph) > widest:
        degree, name = heapq.heappop(heap)
        if name not in graph or degree != len(graph[name]):
            continue
        if degree >= widest:
            raise too_dense(list(graph), degree)
        neighbours = graph.pop(name)
        heir = min(neighbours, key=lambda other: (len(graph[other]), other), default=name)
        for other in neighbours:
            graph[other].remove(name)
            if other != heir:
                graph[other].add(heir)
                graph[heir].add(other)
        for other in neighbours:
            heapq.heappush(heap, (len(graph[other]), other))
