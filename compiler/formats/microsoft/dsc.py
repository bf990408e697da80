"""The reader of DSC, as Microsoft's tools and bnlearn write it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from lark import Token, v_args

from mncbn.compiler.formats.common.builder import NetworkBuilder, refuse_nodes
from mncbn.compiler.formats.common.files import Source
from mncbn.compiler.formats.common.probability import check_state_count, local_model
from mncbn.compiler.formats.common.skipped import unread
from mncbn.compiler.formats.common.tables import Block, Row, Scope, labelled
from mncbn.compiler.formats.syntax.grammar import Grammar, check_nesting, line_of
from mncbn.compiler.formats.syntax.sections import PHRASES, Attribute, Section, Sections
from mncbn.ir.errors import ParseError
from mncbn.ir.models.base import LocalModel
from mncbn.ir.networks.network import Network
from mncbn.ir.values import Floats

#: bnlearn writes a backslash as it is, so strings have no escapes.
_STRING = r'"[^"\n]*"'
_READ = {"name", "type", "comment", "description", "position", "function", "label"}
_STATE = re.compile(r'"([^"\n]*)"|([^\s",]+)')
_TYPE = re.compile(r"discrete\s*\[\s*([0-9]{1,9})\s*\]\s*=?\s*\{(.*)\}", re.DOTALL)
_ROW = re.compile(r"\(([^)]*)\)\s*[:=]([^;]*);\s*")


def read(source: Source) -> Network:
    """Read a DSC file."""
    text = source.uncommented("//", string=_STRING)
    check_nesting(text, string=_STRING)
    net: Section = _GRAMMAR.parse(text)
    nodes = net.sections("node")
    refuse_nodes(
        [(n.name, "continuous", n.line) for n in nodes if n.text("type").startswith("contin")]
    )
    builder = NetworkBuilder(source.path, zero_rows=True)
    builder.metadata["name"] = "" if net.name == "unknown" else net.name
    for node in nodes:
        builder.declare(
            node.name,
            _states(node),
            node.line,
            label=_string(node, "name"),  # Its `label` is a role in troubleshooting.
            comment=_string(node, "comment") or _string(node, "description"),
            position=node.point("position"),
        )
        source.skipped.update(unread(node.keys(), _READ), ["diagnosis"] * bool(node.get("label")))
    source.skipped.update(section.name for section in net.sections("other"))
    by_name = {node.name: node for node in nodes}
    for block in net.sections("probability"):
        make = partial(_model, builder, block, by_name.get(block.name, block))
        builder.define(block.name, block.arguments, block.line, make)
    builder.fill_missing_models()
    return builder.build()


@v_args(inline=True)
class _DscRules(Sections):
    def start(self, header: Token, *body: Section) -> Section:
        return Section("network", header.partition("network")[2].strip().strip('"'), 1, body)

    def node(self, name: Token, body: Sequence[Attribute]) -> Section:
        return Section("node", str(name), line_of(name), body)

    def other(self, name: Token) -> Section:
        return Section("other", str(name), line_of(name), ())

    def probability(self, child: Token, parents: list[str], *body: Attribute) -> Section:
        return Section("probability", str(child), line_of(child), body, parents)

    def rows(self, run: Token) -> Attribute:
        return Attribute("", run, line_of(run))


_GRAMMAR = Grammar(
    Path(__file__).with_name("dsc.lark"),
    _DscRules(),
    phrases={
        "HEADER": "a header such as 'belief network \"name\"'",
        **PHRASES,
        "KEY": "an attribute",
        "NUMBERS": "probabilities",
        "ROWS": "a row such as '(0, 1): 0.1, 0.9;'",
        "_FILLER": "text",
    },
)


def _string(node: Section, key: str) -> str:
    attribute = node.get(key)
    return attribute.text.strip('"') if attribute else ""


def _states(node: Section) -> list[str]:
    kind = node.get("type")
    if not (kind and (match := _TYPE.fullmatch(kind.text))):
        raise ParseError(
            f'{node.name!r} needs a type such as: type: discrete[2] = {{ "no", "yes" }};',
            line=(kind or node).line,
        )
    states = [quoted or bare for quoted, bare in _STATE.findall(match[2])]
    check_state_count(node.name, int(match[1]), states, kind.line)
    return states


def _model(
    builder: NetworkBuilder, block: Section, node: Section, scope: Scope
) -> LocalModel | Floats:
    function = (block.text("function") or node.text("function")).lower()
    if function not in ("", "max"):
        raise scope.error(f"Only 'function: max' can be read, not {function!r:.40}. List all rows.")
    default = Block(given.text, given.line) if (given := block.get("default")) else None
    rows = list(scope.named(_rows(block)))
    return local_model(builder, scope, rows, default, is_max=function == "max")


def _rows(block: Section) -> Iterator[Row]:
    """Read the attributes that have no key: a prior, or rows labelled with positions of states."""
    runs = (part for part in block.body if isinstance(part, Attribute) and not part.key)
    for run in (Block(text, line) for _, text, line in runs):
        if not run.text.startswith("("):
            yield Row((), run)
        for label, numbers in labelled(run, _ROW):
            yield Row(tuple(label.replace(",", " ").split()), numbers)
