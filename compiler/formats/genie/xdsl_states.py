"""The states of an XDSL node: their order, and their intervals or point values."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from mncbn.compiler.formats.common import numeric
from mncbn.compiler.formats.syntax.xml_escapes import Unescaper
from mncbn.compiler.formats.syntax.xml_tree import Element
from mncbn.ir.text import plain_number

#: XDSL dictates the order of nodes, and of a noisy-MAX's states. This property of the network or
#: of a node lists their identifiers as they were declared.
DECLARED_ORDER = "mncbn_order"
#: XDSL needs two states. This property of a node names the one that was added to its only state.
PADDING = "mncbn_padding"


def states_of(node: Element, unescape: Unescaper) -> tuple[Sequence[str], tuple[str, ...]]:
    """Return a node's states, and their names in the order that the file's tables follow."""
    elements, properties = node.all("state"), properties_of(node)
    edges = _numbers(node, "intervals", len(elements) + 1)
    values = _numbers(node, "pointvalues", len(elements))
    identifiers = [
        state.attributes.get("id", "") if edges or values else state.attribute("id")
        for state in elements
    ]
    spans = ["..".join(map(plain_number, sorted(pair))) for pair in itertools.pairwise(edges)]
    defaults = spans or list(map(plain_number, values))
    if not (defaults and len(set(defaults)) == len(defaults)):
        defaults = [f"#{at}" for at in range(len(elements))]
    listed = tuple(map(unescape.identifier, numeric.with_names(identifiers, defaults)))
    scale = properties[numeric.SCALE].text() if numeric.SCALE in properties else ""
    if edges:
        step = -1 if edges[0] > edges[-1] else 1
        closed = "right" if scale.startswith("right") else "left"
        return numeric.as_intervals(listed[::step], edges[::step], closed), listed
    order = declared_order(elements, node)
    padding = properties.get(PADDING)
    if padding and [identifiers[at] for at in order[1:]] == [padding.text()]:
        del order[1]
    states = [listed[at] for at in order]
    if values:
        return numeric.as_values(states, [values[at] for at in order]), listed
    return numeric.as_property_says(states, scale), listed


def properties_of(element: Element) -> dict[str | None, Element]:
    """Return an element's properties by their identifiers."""
    return {child.attributes.get("id"): child for child in element.all("property")}


def declared_order(elements: Sequence[Element], owner: Element) -> list[int]:
    """Return positions in the owner's `DECLARED_ORDER`, unless an editor has changed the set."""
    order = properties_of(owner).get(DECLARED_ORDER)
    rank = {word: number for number, word in enumerate(order.text().split() if order else ())}
    if set(rank) != {element.attributes.get("id") for element in elements}:
        return list(range(len(elements)))
    return sorted(range(len(elements)), key=lambda at: rank[elements[at].attribute("id")])


def _numbers(node: Element, tag: str, count: int) -> list[float]:
    element = node.optional(tag)
    numbers = [numeric.number(word) for word in element.text().split()]
    if numbers and (len(numbers) != count or any(map(math.isnan, numbers))):
        raise element.error(
            f"<{tag}> needs {count:,} number(s) for the states of {node.attribute('id')!r}, but "
            f"holds {element.text()!r:.60}."
        )
    return numbers
