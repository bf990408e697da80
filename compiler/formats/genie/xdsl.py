"""The reader of GeNIe's XDSL: chance, decision and utility nodes, and the temporal plate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mncbn.compiler.formats.common.builder import NetworkBuilder, refuse_nodes
from mncbn.compiler.formats.common.diagrams import warn_of_open_order
from mncbn.compiler.formats.common.draws import certain, noisy_max
from mncbn.compiler.formats.common.files import Source
from mncbn.compiler.formats.common.skipped import unread
from mncbn.compiler.formats.common.stages import Stage, define_stages
from mncbn.compiler.formats.common.tables import Scope
from mncbn.compiler.formats.genie.xdsl_states import declared_order, properties_of, states_of
from mncbn.compiler.formats.genie.xdsl_time import CHANCE, Plate
from mncbn.compiler.formats.genie.xdsl_utilities import UtilityNodes
from mncbn.compiler.formats.syntax.xml_escapes import MARK, Unescaper
from mncbn.compiler.formats.syntax.xml_tree import Element, parse
from mncbn.ir.errors import listing
from mncbn.ir.models.causal import NoisyMax
from mncbn.ir.networks.dynamic import split_index
from mncbn.ir.networks.kinds import Compilable
from mncbn.ir.scales import Scale
from mncbn.ir.values import Floats, Ints

#: The rectangle that SMILE gives to a node that was never placed.
UNPLACED = "-38 -18 38 18"
#: The network's identifier, which is required, where it has no name.
UNNAMED = "Unnamed"
#: How GeNIe draws a new node.
PLAIN_LOOK = {
    "interior": {"color": "e5f6f7"},
    "outline": {"color": "000080"},
    "font": {"color": "000000", "name": "Arial", "size": "8"},
}

_READ = {
    *("nodes", "extensions", "properties", "property", "genie", "node", "id", "state", "parents"),
    *("probabilities", "resultingstates", "strengths", "parameters", "name", "comment", "position"),
    *("utilities", "weights", "expression", "dynamic", "plate"),
}
_VALUED = ("utility", "mau", "maux")
_AGRUM_ORDER = (
    "aGrUM wrote this file, so the tables of {names} are read in its order: the first parent "
    "fastest. GeNIe and other programs read them differently."
)


def read(source: Source) -> Compilable:
    """Read an XDSL file."""
    root = parse(source, "smile")
    reader = _XdslReader(source.path, Unescaper(MARK in properties_of(root.optional("properties"))))
    net = reader.network(root)
    source.skipped.update(_skipped(root) - {"intervals", "pointvalues"} | reader.unscaled)
    if root.optional("extensions").optional("genie").attributes.get("app") != "mncbn":
        warn_of_open_order(net, source.path)
    return net


def _skipped(root: Element) -> set[str]:
    nodes, genie = root.one("nodes").children, root.optional("extensions").optional("genie")
    owners = [root, root.optional("properties"), genie, *nodes, *genie.descendants("node")]
    parts = [part for owner in owners for part in owner.children]
    keys = {part.tag for part in parts if part.attributes != PLAIN_LOOK.get(part.tag)}
    keys.update(part.attributes.get("id", "") for part in parts if part.tag == "property")
    keys.update(key for node in nodes for key in node.attributes)
    states = (state for node in nodes for state in node.all("state"))
    keys.update("statelabel" if k == "label" else k for state in states for k in state.attributes)
    return unread(keys, _READ)


class _XdslReader:
    def __init__(self, path: str, unescape: Unescaper) -> None:
        self._builder = NetworkBuilder(path, zero_rows=True)
        self._unescape = unescape
        #: Each variable's states in the order that the file's numbers follow.
        self._listed: dict[str, tuple[str, ...]] = {}
        self._looks: dict[str | None, Element] = {}
        self._by_agrum = False
        #: The tags of numbers that form no scale.
        self.unscaled: set[str] = set()

    def network(self, root: Element) -> Compilable:
        builder, nodes = self._builder, root.one("nodes").children
        refuse_nodes(
            [
                (self._name(node), node.tag, node.line)
                for node in (*nodes, *root.optional("dynamic").children)
                if node.tag not in (*CHANCE, "decision", *_VALUED)
            ],
            "Remove them, or give them tables.",
        )
        plate = Plate(root, self._unescape)
        builder.dynamic = bool(plate.nodes("plate"))

        genie = root.optional("extensions").optional("genie")
        self._by_agrum = genie.attributes.get("app", "").lower().startswith(("agrum", "pyagrum"))
        title = genie.attributes.get("name", root.attributes.get("id", ""))
        builder.metadata.update(
            name="" if title == UNNAMED else self._unescape.text(title),
            comment=self._text(genie.optional("comment")),
        )
        self._looks = {look.attributes.get("id"): look for look in genie.descendants("node")}
        variables = [node for node in nodes if node.tag not in _VALUED]
        valued = [node for node in nodes if node.tag in _VALUED]
        order = declared_order(variables, root.optional("properties"))
        for node in (*(variables[at] for at in order), *valued):
            self._declare(node)
        by_name = {self._name(node): node for node in valued}
        UtilityNodes(builder, by_name, plate, self._unescape, self._table).add()
        for node in variables:
            stages = [
                Stage(step, parents, part.line, partial(self._model, part))
                for step, parents, part in plate.versions(node)
            ]
            # A decision needs no initial definition: it does not know what lies before the start.
            first = -1 if node.tag == "decision" else 0
            define_stages(builder, self._name(node), stages[first:])
        builder.static = list(filter(builder.has, plate.nodes("", "anchor")))
        builder.final = list(filter(builder.has, plate.nodes("terminal")))
        return builder.build()

    def _name(self, element: Element) -> str:
        return self._unescape.identifier(element.attribute("id"))

    def _text(self, element: Element) -> str:
        return self._unescape.text(element.text().replace(r"\n", "\n"))

    def _declare(self, node: Element) -> None:
        name = self._name(node)
        states: Sequence[str] = ()
        if node.tag not in _VALUED:
            states, self._listed[name] = states_of(node, self._unescape)
        if not isinstance(states, Scale):
            self.unscaled.update(part.tag for part in node.all("intervals", "pointvalues"))
        look = self._looks.get(node.attribute("id"), Element("node", {}, node.line))
        label = self._text(look.optional("name"))
        self._builder.declare(
            name,
            states,
            node.line,
            kind="utility" if node.tag in _VALUED else node.tag,
            label="" if label == name else label,
            comment=self._text(look.optional("comment")),
            position=_centre(look.optional("position")),
        )

    def _in_file(self, scope: Scope) -> Scope:
        """Return the scope with the states that the file lists, padding included."""
        listed = {}
        for name in (*scope.parents, scope.child):
            plain = split_index(name)[0] if self._builder.dynamic else name
            listed[name] = self._listed.get(plain, scope.variables[name])
        return replace(scope, variables=listed)

    def _model(self, node: Element, scope: Scope) -> NoisyMax | Floats:
        return self._noisy_max(node, scope) if node.tag == "noisymax" else self._table(node, scope)

    def _table(self, node: Element, scope: Scope) -> Floats:
        """Read a full table, and put the states on each axis in their declared order."""
        in_file = self._in_file(scope)
        if node.tag == "deterministic":
            table = self._function(node.one("resultingstates"), in_file, scope)
        else:
            table = node.one("probabilities" if node.tag == "cpt" else "utilities").table(in_file)
        if self._by_agrum and node.tag == "cpt" and len(scope.parents) > 1:
            self._builder.assume(_AGRUM_ORDER, scope)
            table = in_file.first_parent_fastest(table)
        for axis, name in enumerate((*scope.parents, scope.child)):
            if in_file.variables[name] != scope.variables[name]:
                table = table.take(_places(in_file.variables[name], scope.variables[name]), axis)
        return table

    def _function(self, element: Element, in_file: Scope, scope: Scope) -> Floats:
        self._builder.reserve(in_file)
        results = list(map(self._unescape.identifier, element.text().split()))
        rows = math.prod(in_file.shape[:-1])
        if len(results) != rows:
            raise scope.error(
                f"<resultingstates> names {len(results):,} state(s), but needs {rows:,}: one for "
                "each configuration of the parents.",
                element.line,
            )
        for state in dict.fromkeys(results):
            scope.check_state(scope.child, state, element.line)
        table = np.zeros((rows, in_file.shape[-1]))
        table[np.arange(rows), _places(in_file.variables[scope.child], results)] = 1.0
        return table.reshape(in_file.shape)

    def _noisy_max(self, node: Element, scope: Scope) -> NoisyMax:
        if len(set(scope.parents)) < len(scope.parents):
            raise scope.error(f"A parent stands twice in {listing(scope.parents)}; give it once.")
        in_file = self._in_file(scope)
        (*sizes, size), listed = in_file.shape, in_file.variables
        places = {name: _places(listed[name], scope.variables[name]) for name in listed}
        parameters, ends = node.one("parameters"), np.cumsum(sizes, dtype=int)
        *blocks, (leak,) = np.split(parameters.numbers(scope, (sum(sizes) + 1, size)), ends)
        order, columns = listed[scope.child][::-1], places[scope.child]
        draws, inactive = {}, {}
        for parent, rows, states in zip(
            scope.parents, blocks, _strengths(node, scope, sizes), strict=True
        ):
            off = listed[parent][states[-1]]
            scope.check_state(parent, off, parameters.line)
            if not certain(rows[-1], size - 1):
                raise scope.error(
                    f"The last row of {parent!r}, for its distinguished state {off!r}, must give "
                    f"{order[0]!r} the probability 1. Correct it, or <strengths>.",
                    parameters.line,
                )
            draws[parent] = rows[np.argsort(states)][places[parent]][:, columns]
            inactive[parent] = scope.variables[parent].index(off)
        return noisy_max(scope, draws, leak[columns], order, inactive)


def _places(listed: Sequence[str], states: Sequence[str]) -> Ints:
    """Return the position of each of `states` among those that the file lists."""
    place = {state: number for number, state in enumerate(listed)}
    return np.array([place[state] for state in states])


def _strengths(node: Element, scope: Scope, sizes: list[int]) -> list[Ints]:
    """Return for each parent the state that each of its rows describes."""
    if not node.all("strengths"):
        return [np.arange(size) for size in sizes]
    element = node.one("strengths")
    blocks = np.split(element.numbers(scope, (sum(sizes),)), np.cumsum(sizes, dtype=int))[:-1]
    for parent, states in zip(scope.parents, blocks, strict=True):
        if sorted(states) != list(range(len(states))):
            raise scope.error(
                f"The <strengths> of {parent!r} must hold each of 0 to {len(states) - 1} once.",
                element.line,
            )
    return [states.astype(int) for states in blocks]


def _centre(position: Element) -> list[float] | None:
    """Return the middle of a rectangle: left, top, right and bottom."""
    if position.text() == UNPLACED or len(edges := position.block().numbers().tolist()) != 4:
        return None
    return [(edges[0] + edges[2]) / 2, (edges[1] + edges[3]) / 2]
