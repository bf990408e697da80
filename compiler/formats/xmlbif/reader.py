"""The reader of XMLBIF: version 0.3, and the older form with `<PROBABILITY>` and `<VALUE>`."""

from __future__ import annotations

from functools import partial

from mncbn.compiler.formats.common.builder import NetworkBuilder, refuse_nodes
from mncbn.compiler.formats.common.files import Source
from mncbn.compiler.formats.common.numeric import SCALE, as_agrum_declares, as_property_says
from mncbn.compiler.formats.common.probability import local_model
from mncbn.compiler.formats.common.skipped import notes_in, unread
from mncbn.compiler.formats.common.tables import Row, Scope
from mncbn.compiler.formats.syntax.xml_escapes import MARK, Unescaper
from mncbn.compiler.formats.syntax.xml_tree import Element, parse
from mncbn.ir.models.base import LocalModel
from mncbn.ir.networks.definitions import Known
from mncbn.ir.networks.kinds import Compilable
from mncbn.ir.values import Floats

_STATES = ("OUTCOME", "VALUE")
_MIXED_FORMS = (
    "The file mixes the two forms of XMLBIF. The tables of {names} are read by their tags: "
    "the child slowest in <PROBABILITY>, and fastest in <DEFINITION>."
)
_PERCENT = "Every row of {names} sums to 100; they are taken as percentages."


def read(source: Source) -> Compilable:
    """Read an XMLBIF file."""
    network = parse(source, "BIF").one("NETWORK")
    reader = _XmlbifReader(source.path, Unescaper(MARK in _properties(network)))
    for owner in (network, *network.all("VARIABLE")):
        source.skipped.update(unread(_properties(owner)))
    return reader.network(network)


class _XmlbifReader:
    def __init__(self, path: str, unescape: Unescaper) -> None:
        self._builder = NetworkBuilder(path, zero_rows=True)
        self._unescape = unescape
        self._in_old_form: set[str] = set()

    def network(self, network: Element) -> Compilable:
        builder, variables = self._builder, network.all("VARIABLE")
        builder.metadata["name"] = self._text(network.optional("NAME"))
        builder.metadata["comment"] = notes_in(self._unescaped_properties(network))["comment"]
        nodes = [(self._text(v.one("NAME")), _kind(v), v) for v in variables]
        known = ("nature", "decision", "utility")
        refuse_nodes([(name, kind, v.line) for name, kind, v in nodes if kind not in known])
        for name, kind, variable in nodes:
            self._declare(name, kind, variable)
        builder.forgetting = True
        for element in network.all("DEFINITION", "PROBABILITY"):
            child, parents = self._text(element.one("FOR")), self._parents(element)
            if builder.definitions.get(child) != Known(parents):  # A decision's may be repeated.
                builder.define(child, parents, element.line, partial(self._model, element))
        builder.fill_missing_models()
        builder.definitions = {name: builder.definitions[name] for name, _, _ in nodes}
        return builder.build()

    def _parents(self, element: Element) -> list[str]:
        return [self._text(parent) for parent in element.all("GIVEN")]

    def _text(self, element: Element) -> str:
        return self._unescape.text(element.text())

    def _unescaped_properties(self, element: Element) -> dict[str, str]:
        return {key: self._unescape.text(value) for key, value in _properties(element).items()}

    def _declare(self, name: str, kind: str, variable: Element) -> None:
        labels = [self._text(state) for state in variable.all(*_STATES)]
        properties = self._unescaped_properties(variable)
        if properties.get("description") == name:  # What aGrUM writes for no description.
            del properties["description"]
        states = as_agrum_declares(labels, properties.get("fast", "").removeprefix(name))
        states = as_property_says(states, properties.get(SCALE, ""))
        self._builder.declare(name, states, variable.line, kind=kind, **notes_in(properties))
        if variable.all("VALUE"):
            self._in_old_form.add(name)

    def _model(self, element: Element, scope: Scope) -> LocalModel | Floats:
        if scope.stateless and element.all("TABLE", "ENTRY", "DEFAULT"):
            return element.one("TABLE").table(scope)
        if element.all("TABLE"):
            if element.all("ENTRY", "DEFAULT"):
                raise scope.error("A <TABLE> gives every row; remove it, or the other rows.")
            return self._table(element, scope)
        rows = [
            Row(tuple(map(self._text, entry.all(*_STATES))), entry.one("TABLE").block())
            for entry in element.all("ENTRY")
        ]
        default = element.one("DEFAULT").one("TABLE").block() if element.all("DEFAULT") else None
        return local_model(self._builder, scope, rows, default)

    def _table(self, element: Element, scope: Scope) -> Floats:
        old, numbers = element.tag == "PROBABILITY", element.one("TABLE").table(scope)
        if scope.parents and old != (scope.child in self._in_old_form):
            self._builder.assume(_MIXED_FORMS, scope)
        if old:
            numbers = scope.child_slowest(numbers)
        if 2 < abs(numbers).max() <= 100 and (abs(numbers.sum(axis=-1) - 100) <= 1).all():
            self._builder.assume(_PERCENT, scope)
            numbers = numbers / 100
        return numbers


def _kind(variable: Element) -> str:
    """Return the type of a variable, which is `nature` for a discrete chance node."""
    for kind in (variable.attributes.get("TYPE", ""), variable.optional("TYPE").text()):
        if kind.lower() not in ("", "nature", "chance", "discrete"):
            return kind.lower()
    return "nature"


def _properties(element: Element) -> dict[str, str]:
    """Return the properties that have the form `key = value`."""
    parts = (child.text().partition("=") for child in element.all("PROPERTY"))
    return {key.strip().lower(): value.strip() for key, sign, value in parts if sign}
