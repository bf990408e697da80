"""What the formats of influence diagrams share: a decision's memory, and sums of utilities."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from mncbn.ir.errors import ModelError, ParseError, listing, warn
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.networks.decisions import InfluenceDiagram
from mncbn.ir.networks.dynamic import DynamicNetwork
from mncbn.ir.networks.resolution import parents_first


class Sum(NamedTuple):
    """A node that adds up other utilities, each with its weight."""

    terms: Sequence[tuple[str, float]]
    line: int


def weights(utilities: Iterable[str], sums: Mapping[str, Sum]) -> dict[str, float]:
    """Return each utility's weight in the total of the utilities and sums that are in no sum."""
    total = dict.fromkeys([*utilities, *sums], 1.0)
    graph = {name: [term for term, _ in node.terms] for name, node in sums.items()}
    for name, terms in graph.items():
        if others := [term for term in terms if term not in total]:
            raise ParseError(
                f"{name!r} combines utilities, so {listing(others)} cannot be among its "
                "parents. Put what depends on a variable in a table of utilities.",
                line=sums[name].line,
            )
        total.update(dict.fromkeys(terms, 0.0))
    try:
        order = parents_first(graph)
    except ModelError as error:
        raise ParseError(str(error), line=sums[str(error.variable)].line) from None
    for name in filter(sums.__contains__, reversed(order)):
        for term, weight in sums[name].terms:
            total[term] += total[name] * weight
    return total


def warn_of_open_order(net: BaseNetwork, path: str) -> None:
    """Warn of decisions that the file's program would put in an order, if that can matter."""
    if len(net.decisions) < 2:
        return
    # Steps order their decisions, so two of them show all that is open.
    diagram = net.unroll(2) if isinstance(net, DynamicNetwork) else net
    recalled = diagram._known
    seen = {name: set(recalled[name]) - recalled.keys() for name in diagram.decisions}
    unordered = [
        name
        for name in seen
        if any(
            seen[name] != seen[other] and name not in known and other not in recalled[name]
            for other, known in recalled.items()
        )
    ]
    if unordered:
        warn(
            f"{path}: No path of arcs orders the decisions {listing(unordered)}, so they do not "
            "recall each other. Add an arc from an earlier one to a later one if they should."
        )


def forgotten(diagram: BaseNetwork) -> dict[str, list[str]]:
    """Return what decisions do not know, and would gain from recalling."""
    if not (isinstance(diagram, InfluenceDiagram) and diagram.forgetting):
        return {}
    recalled, lost = replace(diagram, forgetting=False)._known, {}
    for name, known in recalled.items():
        sure = set(diagram.decisions[name])
        # A choice can be worked out again by anyone who knows all that it rested on.
        for earlier, its in recalled.items():
            if sure.issuperset(its):
                sure.add(earlier)
        if missing := [other for other in known if other not in sure]:
            lost[name] = missing
    return lost
