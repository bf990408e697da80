"""The writer of GeNIe's XDSL: `noisymax` for a family that is one, and `cpt` for the others."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import cast
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from mncbn.compiler.formats.common.diagrams import forgotten
from mncbn.compiler.formats.common.draws import Max, as_maxes
from mncbn.compiler.formats.common.expansion import (
    MAX_WRITTEN_ENTRIES,
    check_shapes,
    notes,
    written_rows,
)
from mncbn.compiler.formats.common.numeric import SCALE, rises, scale_property
from mncbn.compiler.formats.genie.xdsl import PLAIN_LOOK, UNNAMED, UNPLACED
from mncbn.compiler.formats.genie.xdsl_states import DECLARED_ORDER, PADDING
from mncbn.compiler.formats.genie.xdsl_time import Arcs, arcs_by_order
from mncbn.compiler.formats.syntax.xml_escapes import MARK, MARK_VALUE, Escaper
from mncbn.ir.errors import ModelError, TooLargeError, listing
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.networks.definitions import Utility
from mncbn.ir.networks.dynamic import DynamicNetwork
from mncbn.ir.networks.resolution import parents_first
from mncbn.ir.scales import Intervals, Values
from mncbn.ir.text import plain_number, quantity
from mncbn.ir.values import Floats

_HALF_WIDTH, _HALF_HEIGHT = 36, 24
#: The number of steps that GeNIe shows at first, and the width of the panels beside its plate.
_SLICES, _PANEL = 10, 100


def write(net: BaseNetwork) -> str:
    """Return the text of an XDSL file."""
    _check_memory(net)
    root = _XdslWriter(net).network()
    indent(root, "\t")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _check_memory(net: BaseNetwork) -> None:
    """Refuse decisions that would know more in the file than they do."""
    for name, lost in forgotten(net).items():
        raise ModelError(
            f"In XDSL a decision recalls all that earlier ones knew, but {name!r} forgets "
            f"{listing(lost)}. Save the diagram as .mncbn, .net or .xml.",
            name,
        )
    for name in net.decisions if isinstance(net, DynamicNetwork) else ():
        if net.forgetting or name in net.initial:
            raise ModelError(
                "In XDSL a decision over time recalls all that earlier ones knew, and has one list "
                f"for every step, unlike {name!r}. Save the network as .mncbn.",
                name,
            )


class _XdslWriter:
    def __init__(self, net: BaseNetwork) -> None:
        self._net = net
        self._escape = Escaper()
        nodes = net._nodes
        if isinstance(net, DynamicNetwork):
            self._arcs = {name: arcs_by_order(net, name) for name in nodes}
            self._plate = {*nodes} - {*net.static, *net.final}
        else:
            self._arcs = {name: [Arcs(0, name, net.parents(name))] for name in nodes}
            self._plate = set()
        self._maxes = {
            name: found
            for name in net.models
            if (found := as_maxes([net._family(arcs.key) for arcs in self._arcs[name]]))
        }
        self._names = _parents_first({name: self._arcs[name][0].parents for name in net.variables})

    def network(self) -> Element:
        net, title = self._net, self._net.metadata.get("name", UNNAMED)
        check_shapes(
            {
                f"{name}[{order}]" if order else name: self._shape([*parents, name])
                for name in (*net.models, *net.utilities)
                for order, _, parents in self._arcs[name]
                if name not in self._maxes
            }
        )
        # The title is read from <genie>, so this identifier alone need not mark the file.
        root = Element("smile", version="1.0", id=Escaper().identifier(title), numsamples="10000")
        properties, nodes = SubElement(root, "properties"), SubElement(root, "nodes")
        if self._names != list(net.variables):
            self._add_order(properties, net.variables)
        dynamic = SubElement(root, "dynamic", numslices=str(_SLICES))
        for name in self._names:
            self._add_variable(nodes, dynamic, name)
        for name in net.utilities:
            for arcs, part in self._add_definitions(nodes, dynamic, "utility", name):
                values = cast(Utility, net._definitions[arcs.key]).values[..., None]
                _add_numbers(part, "utilities", self._as_listed(name, values, arcs))
        if not self._plate:
            root.remove(dynamic)

        genie = SubElement(SubElement(root, "extensions"), "genie", version="1.0", app="mncbn")
        # A network that really has the placeholder for its name keeps it.
        also = rf"\A(?={UNNAMED}\Z)." if "name" in net.metadata else None
        genie.set("name", self._escape.text(title, also))
        if comment := net.metadata.get("comment"):
            self._add_text(genie, "comment", comment)
        if self._plate:
            self._add_plate(genie)
        for name in (*self._names, *net.utilities):
            self._add_look(genie, name)
        if self._escape.used:
            SubElement(properties, "property", id=MARK).text = MARK_VALUE
        if len(properties) == 0:
            root.remove(properties)
        return root

    def _plain(self, parent: str) -> str:
        return self._net._split(parent)[0]

    def _shape(self, names: Iterable[str]) -> list[int]:
        """Return the numbers of states. A utility counts as a variable of one state."""
        return [len(self._net._nodes[self._plain(name)]) or 1 for name in names]

    def _listed(self, name: str) -> list[int]:
        """Return a variable's states as the file lists them: a noisy-MAX's, strongest first.

        An only state stands twice, the second time for the state that pads it.
        """
        if (name := self._plain(name)) in self._maxes:
            return list(self._maxes[name][0].ranking)
        size = len(self._net.variables[name])
        return list(range(size)) if size > 1 else [0, 0]

    def _identifiers(self, names: Iterable[str]) -> str:
        return " ".join(map(self._escape.identifier, names))

    def _add_order(self, owner: Element, names: Iterable[str]) -> None:
        SubElement(owner, "property", id=DECLARED_ORDER).text = self._identifiers(names)

    def _add_text(self, owner: Element, tag: str, text: str) -> None:
        # GeNIe spells a line break as a backslash and an n.
        SubElement(owner, tag).text = self._escape.text(text, also=r"\\(?=n)").replace("\n", r"\n")

    def _add_definitions(
        self, nodes: Element, dynamic: Element, tag: str, name: str, states: Iterable[str] = ()
    ) -> list[tuple[Arcs, Element]]:
        """Add a node, and an element to `dynamic` for each later order, all without numbers."""
        added: list[tuple[Arcs, Element]] = []
        for arcs in self._arcs[name]:
            part = SubElement(dynamic if added else nodes, tag, id=self._escape.identifier(name))
            if added:
                part.set("order", str(arcs.order))
            elif name in self._plate or (self._plate and name in self._net.final):
                part.set("dynamic", "plate" if name in self._plate else "terminal")
            part.extend(Element("state", id=state) for state in (() if added else states))
            if parents := arcs.listed() if added else arcs.parents:
                SubElement(part, "parents").text = self._identifiers(parents)
            added.append((arcs, part))
        return added

    def _add_variable(self, nodes: Element, dynamic: Element, name: str) -> None:
        """Add a node's parts in the order of SMILE's schema: properties come last."""
        states, listed = self._net.variables[name], self._listed(name)
        identifiers = [self._escape.identifier(states[state]) for state in listed]
        if len(states) == 1:
            identifiers[1] = "not_impossible" if identifiers[0] == "impossible" else "impossible"
        chance = name in self._net.models
        tag = "noisymax" if name in self._maxes else "cpt" if chance else "decision"
        parts = self._add_definitions(nodes, dynamic, tag, name, identifiers)
        node, scale = parts[0][1], scale_property(states)
        numbers = Element("pointvalues" if isinstance(states, Values) else "intervals")
        if chance and isinstance(states, Values) and len(states) > 1:
            numbers.text, scale = " ".join(plain_number(states.numbers[at]) for at in listed), ""
        elif chance and isinstance(states, Intervals) and rises(states.edges) and rises(listed):
            numbers.text = " ".join(map(plain_number, states.edges))
            scale = "" if states.closed == "left" else scale
        if numbers.text:
            node.insert(len(identifiers), numbers)
        for at, (arcs, part) in enumerate(parts):
            if name in self._maxes:
                self._add_noisy_max(part, self._maxes[name][at], arcs.parents)
            elif chance:
                table = self._as_listed(name, self._net._family(arcs.key).table(), arcs)
                if len(states) == 1:
                    table = np.concatenate([table, np.zeros_like(table)], axis=-1)
                _add_numbers(part, "probabilities", table)
        if listed != sorted(listed):
            self._add_order(node, states)
        if scale:  # What GeNIe's own element does not say.
            SubElement(node, "property", id=SCALE).text = scale
        if len(states) == 1:
            SubElement(node, "property", id=PADDING).text = identifiers[1]

    def _as_listed(self, name: str, table: Floats, arcs: Arcs) -> Floats:
        """Give the table of the definition `arcs.key` the parents and the states of the file."""
        own = self._net.parents(arcs.key)
        axes = [*(parent for parent in arcs.parents if parent not in own), *own]
        table = np.broadcast_to(table, self._shape([*axes, name]))
        table = table.transpose([*map(axes.index, arcs.parents), len(axes)])
        padded = table.shape.count(1) - (name in self._net.utilities)
        if (size := table.size << padded) > max(MAX_WRITTEN_ENTRIES, table.size):
            raise TooLargeError(
                f"XDSL needs two states for each variable, so the table of {name!r} would have "
                f"{quantity(size)} entries. Remove its parents of one state, or save as .mncbn."
            )
        for axis, parent in enumerate(arcs.parents):
            if (listed := self._listed(parent)) != list(range(table.shape[axis])):
                table = table.take(listed, axis)
        return table

    def _add_noisy_max(self, node: Element, model: Max, parents: Sequence[str]) -> None:
        strengths: list[str] = []
        rows = []
        for parent, size in zip(parents, self._shape(parents), strict=True):
            (block, off), listed = model.draws_of(parent, size), self._listed(parent)
            last = listed.index(off)
            places = [*(place for place in range(len(listed)) if place != last), last]
            strengths.extend(map(str, places))
            rows.append(block[listed][places])
        if parents:
            SubElement(node, "strengths").text = " ".join(strengths)
        _add_numbers(node, "parameters", np.vstack([*rows, model.leak])[:, model.ranking])

    def _add_plate(self, genie: Element) -> None:
        places = self._net.metadata.get("positions", {})
        centres = np.array([places.get(name, (0, 0)) for name in self._plate])
        margin = (_PANEL + 2 * _HALF_WIDTH, 3 * _HALF_HEIGHT)
        edges = [*(centres.min(axis=0) - margin), *(centres.max(axis=0) + margin)]
        plate = SubElement(genie, "plate", leftwidth=str(_PANEL), rightwidth=str(_PANEL))
        plate.text = " ".join(str(round(edge)) for edge in edges)

    def _add_look(self, genie: Element, name: str) -> None:
        label, comment, position = notes(self._net, name).values()
        look = SubElement(genie, "node", id=self._escape.identifier(name))
        self._add_text(look, "name", label or name)
        for tag, attributes in PLAIN_LOOK.items():
            SubElement(look, tag, attributes)
        SubElement(look, "position").text = _rectangle(position) if position else UNPLACED
        if comment:
            self._add_text(look, "comment", comment)


def _add_numbers(node: Element, tag: str, table: Floats) -> None:
    SubElement(node, tag).text = " ".join(written_rows(table))


def _parents_first(parents: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the variables as declared if SMILE can read them so, and otherwise sorted."""
    rank = {name: number for number, name in enumerate(parents)}
    if all(rank[parent] < rank[name] for name in rank for parent in parents[name]):
        return list(rank)
    try:
        return parents_first(parents)
    except ModelError as error:
        raise ModelError(
            f"In XDSL every step has the same arcs, those of the initial models included. {error} "
            "Or save the network as .mncbn.",
            error.variable,
        ) from None


def _rectangle(centre: Sequence[float]) -> str:
    """Return whole-numbered edges, whose middle is `centre` to the nearest half."""
    (x, y), (dx, dy) = map(round, centre), (round(2 * (c - round(c))) for c in centre)
    return f"{x - _HALF_WIDTH} {y - _HALF_HEIGHT} {x + _HALF_WIDTH + dx} {y + _HALF_HEIGHT + dy}"
