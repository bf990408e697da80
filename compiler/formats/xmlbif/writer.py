"""The writer of XMLBIF 0.3, in which every local model becomes a full table."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mncbn.compiler.formats.common.expansion import full_tables, notes, written_rows
from mncbn.compiler.formats.common.numeric import SCALE, scale_property
from mncbn.compiler.formats.syntax.xml_escapes import MARK, MARK_VALUE, Escaper
from mncbn.ir.networks.base import BaseNetwork


def write(net: BaseNetwork) -> str:
    """Return the text of an XMLBIF file. A decision gets an arc from all that it knows."""
    tables, escape, metadata = full_tables(net), Escaper(), net.metadata
    decisions, utilities = net._known, net.utilities

    def add_names(parent: Element, tag: str, *names: str) -> None:
        for name in names:
            SubElement(parent, tag).text = escape.text(name)

    def add_property(parent: Element, key: str, value: object) -> None:
        if value:
            # pgmpy cannot read a property with a second equals sign.
            SubElement(parent, "PROPERTY").text = f"{key} = {escape.text(str(value), also='=')}"

    def add_definition(name: str, parents: Sequence[str]) -> Element:
        definition = SubElement(network, "DEFINITION")
        add_names(definition, "FOR", name)
        add_names(definition, "GIVEN", *parents)
        return definition

    root = Element("BIF", VERSION="0.3")
    network = SubElement(root, "NETWORK")
    add_names(network, "NAME", metadata.get("name", ""))
    add_property(network, "comment", metadata.get("comment"))
    # pyAgrum needs an outcome of a utility too.
    for name, states in {**net.variables, **dict.fromkeys(utilities, ("0",))}.items():
        kind = "decision" if name in decisions else "utility" if name in utilities else "nature"
        variable = SubElement(network, "VARIABLE", TYPE=kind)
        add_names(variable, "NAME", name)
        add_names(variable, "OUTCOME", *states)
        for key, value in notes(net, name).items():
            add_property(variable, key, value)
        add_property(variable, SCALE, scale_property(states))
    for name, known in decisions.items():
        add_definition(name, known)
    for name, table in tables:
        definition = add_definition(name, net.parents(name))
        SubElement(definition, "TABLE").text = "\n".join(written_rows(table))
    if escape.used:
        SubElement(network, "PROPERTY").text = f"{MARK} = {MARK_VALUE}"
    indent(root)
    body = tostring(root, "unicode", short_empty_elements=False)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'
