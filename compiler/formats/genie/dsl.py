"""The reader of DSL, GeNIe's older format, which aGrUM still writes."""

from __future__ import annotations

from functools import partial

from mncbn.compiler.formats.common.builder import NetworkBuilder, refuse_nodes
from mncbn.compiler.formats.common.files import Source
from mncbn.compiler.formats.common.skipped import unread
from mncbn.compiler.formats.common.tables import Scope
from mncbn.compiler.formats.syntax.nested import parse
from mncbn.compiler.formats.syntax.sections import Section
from mncbn.ir.networks.network import Network
from mncbn.ir.values import Floats

_READ = {"node", "TYPE", "HEADER", "PARENTS", "DEFINITION"}


def read(source: Source) -> Network:
    """Read a DSL file whose nodes are all tables."""
    net = parse(source, "net")
    for part in net.sections():
        if part.kind != "node" and _group(part, "DEFINITION").body:
            raise part.error(f"Expected 'node', but found {part.kind[:30]!r}.")
    nodes = net.sections("node")
    kinds = ((node, node.text("TYPE") or "untyped") for node in nodes)
    refuse_nodes([(node.name, kind[:30], node.line) for node, kind in kinds if kind != "CPT"])
    builder, header = NetworkBuilder(source.path, zero_rows=True), _group(net, "HEADER")
    builder.metadata.update(name=header.text("NAME") or net.name, comment=header.text("COMMENT"))
    for node in nodes:
        header = _group(node, "HEADER")
        builder.declare(
            node.name,
            _group(node, "DEFINITION").items("NAMESTATES"),
            node.line,
            label="" if header.text("NAME") == node.name else header.text("NAME"),
            comment=header.text("COMMENT"),
        )
    for node in nodes:
        builder.define(node.name, node.items("PARENTS"), node.line, partial(_table, builder, node))
    source.skipped.update(*(unread(section.keys(), _READ) for section in (net, *nodes)))
    return builder.build()


def _group(owner: Section, kind: str) -> Section:
    """Return the only group of this kind, or an empty one."""
    found = owner.sections(kind)
    if len(found) > 1:
        raise found[1].error(f"{kind} is given twice; keep one.")
    return found[0] if found else Section(kind, "", owner.line, ())


def _table(builder: NetworkBuilder, node: Section, scope: Scope) -> Floats:
    if (data := _group(node, "DEFINITION").get("PROBABILITIES")) is None:
        return builder.missing_table(scope)
    return scope.shaped(data.numbers(), data.line)
