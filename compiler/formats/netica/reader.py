"""The reader of Netica's DNET language, in `.dne` and `.dnet` files."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import partial

from mncbn.compiler.formats.common.builder import (
    TABLE_BESIDE_EQUATION,
    NetworkBuilder,
    refuse_nodes,
)
from mncbn.compiler.formats.common.diagrams import warn_of_open_order
from mncbn.compiler.formats.common.files import Source
from mncbn.compiler.formats.common.numeric import as_intervals, as_values, with_names
from mncbn.compiler.formats.common.probability import check_state_count
from mncbn.compiler.formats.common.skipped import unread
from mncbn.compiler.formats.netica.delays import define_delayed, lagged_parents
from mncbn.compiler.formats.netica.tables import (
    is_continuous,
    levels_of,
    table,
    table_of,
    utilities,
)
from mncbn.compiler.formats.netica.text import state_titles, text_of, title
from mncbn.compiler.formats.syntax.nested import parse
from mncbn.compiler.formats.syntax.sections import Attribute, Section
from mncbn.ir.errors import suggestion
from mncbn.ir.networks.dynamic import split_index
from mncbn.ir.networks.kinds import Compilable
from mncbn.ir.scales import Scale
from mncbn.ir.text import plain_number

_CAPTIONS = ("CONSTANT", "ASSUME")
#: Every attribute of a node that this reader looks at.
_INHERITED = {
    *("kind", "discrete", "chance", "equation", "evidence", "likelihood"),
    *("states", "statetitles", "levels", "numstates", "parents", "probs", "functable"),
    *("title", "comment", "delays", "persist", "value"),
}
#: The most states of a node that only counts them, and has no table to bear that out.
_MOST_UNLISTED_STATES = 1000
_FINDINGS = "The findings that the file holds for {names} are not applied; give them as evidence."
_LEFT_OUT = "{names} have tables, but are constants or assumptions; they are left out as captions."
_NO_SCALE = "The levels of {names} do not mark one range for each state; they get plain states."


def read(source: Source) -> Compilable:
    """Read a DNE file."""
    net = parse(source, "bnet")
    builder = NetworkBuilder(source.path, zero_rows=True)
    builder.metadata["name"] = title(builder, net) or net.name
    builder.metadata["comment"] = text_of(builder, net, "comment")
    declared = list(_nodes(net))
    nodes = _without_captions(builder, declared)
    refuse_nodes([(n.name, kind, n.line) for n in nodes if (kind := _unsupported_kind(n))])
    constants = {n.name: n.text("value") for n in declared if n.text("kind") in _CAPTIONS}
    parents = lagged_parents(builder, nodes, constants)
    if builder.dynamic:
        others = [(n.name, _kind(n), n.line) for n in nodes if _kind(n) != "nature"]
        refuse_nodes(others, "With delays, only chance nodes are read; remove the others.")
    descending = {node.name for node in nodes if _kind(node) != "utility" and _descends(node)}
    if builder.dynamic:
        lagged = itertools.chain(*parents.values())
        descending |= {parent for parent in lagged if split_index(parent)[0] in descending}
    for node in nodes:
        _declare(builder, node)
        if node.get("evidence") or node.get("likelihood"):
            builder.assume(_FINDINGS, node.name)
        if node.text("equation").strip() and _kind(node) != "decision":
            builder.assume(TABLE_BESIDE_EQUATION, node.name)
    for node in nodes:
        make = partial(utilities if _kind(node) == "utility" else table, builder, node, descending)
        if builder.dynamic:
            define_delayed(builder, node, parents[node.name], make)
        else:
            builder.define(node.name, parents[node.name], node.line, make)
        source.skipped.update(_skipped(node, builder))
    source.skipped.update(unread(net.keys(), {"node", "param", "define node", "title", "comment"}))
    if len(nodes) < len(declared):
        source.skipped.add("textbox")
    built: Compilable = builder.build()
    warn_of_open_order(built, source.path)
    return built


def _nodes(net: Section) -> Iterator[Section]:
    """Yield the nodes, each with the attributes that it inherits from `define node`."""
    defined: dict[str, Section] = {}
    for section in net.sections():
        if section.kind not in ("node", "param", "define node"):
            if section.get("states") or table_of(section):
                raise section.error(f"Expected 'node', but found {section.kind!r}.")
            continue
        if len(section.arguments) > 1:
            raise section.error(f"{section.name!r} may inherit from only one node.")
        for base in section.arguments:
            if base not in defined:
                raise section.error(
                    f"{section.name!r} inherits from {base!r}, which is not defined above it. "
                    f"{suggestion(base, defined)}"
                )
            own = {part.key for part in section.body if isinstance(part, Attribute)}
            inherited = [defined[base].get(key) for key in _INHERITED - own]
            section = section._replace(body=[*section.body, *filter(None, inherited)])
        if section.kind == "define node":
            defined[section.name] = section
        else:
            yield section


def _without_captions(builder: NetworkBuilder, nodes: Sequence[Section]) -> list[Section]:
    """Drop the constants on which no other kind of node depends."""
    needed = {
        name
        for node in nodes
        if node.text("kind") not in _CAPTIONS
        for name in (node.name, *node.items("parents"))
    }
    for node in nodes:
        if node.name not in needed and table_of(node):
            builder.assume(_LEFT_OUT, node.name)
    return [node for node in nodes if node.name in needed]


def _skipped(node: Section, builder: NetworkBuilder) -> set[str]:
    unused = {"evidence", "likelihood", "value", *["statetitles"] * bool(node.get("states"))}
    if not isinstance(builder.variables.get(node.name), Scale):
        unused.add("levels")
    if not builder.dynamic:
        unused.add("persist")
    return unread(node.keys(), {*_INHERITED, "visual", "belief"} - unused)


def _declare(builder: NetworkBuilder, node: Section) -> None:
    read_states = _ranges if is_continuous(node) else _states
    centers = [part.point("center") for part in node.sections("visual")]
    builder.declare(
        node.name,
        () if _kind(node) == "utility" else read_states(builder, node),
        node.line,
        kind=_kind(node),
        label=title(builder, node),
        comment=text_of(builder, node, "comment"),
        position=centers[0] if centers else None,
    )


def _kind(node: Section) -> str:
    return node.text("kind").lower()[:30] or "nature"


def _unsupported_kind(node: Section) -> str | None:
    kind, given = _kind(node), table_of(node)
    if kind not in ("nature", "decision", "utility"):
        return kind
    if kind != "utility" and is_continuous(node) and len(node.items("levels")) < 2:
        return "continuous"
    if kind != "decision" and node.text("equation").strip() and not given:
        return "equation"
    return "random utility" if kind == "utility" and given and given.key == "probs" else None


def _descends(node: Section) -> bool:
    return is_continuous(node) and (levels := levels_of(node))[0] > levels[-1]


def _ranges(builder: NetworkBuilder, node: Section) -> Sequence[str]:
    """Return a discretised node's states, lowest first. Each range includes its lower end."""
    step = -1 if _descends(node) else 1
    edges = levels_of(node)[::step]
    spans = ["..".join(pair) for pair in itertools.pairwise(map(plain_number, edges))]
    names = node.items("states") or with_names(state_titles(builder, node), spans[::step])
    states = as_intervals(names[::step], edges)
    if not isinstance(states, Scale):
        builder.assume(_NO_SCALE, node.name)
    return states


def _states(builder: NetworkBuilder, node: Section) -> Sequence[str]:
    """Name each state as the file does, or else by its title, its value or its position."""
    count = int(word) if re.fullmatch(r"[0-9]{1,9}", word := node.text("numstates")) else None
    if not (states := node.items("states")):
        titles = state_titles(builder, node)
        # The bound keeps a few bytes from asking for a billion names.
        most = max(len(given.text) if (given := table_of(node)) else 0, _MOST_UNLISTED_STATES)
        positions = range(count if count and count <= most else len(titles))
        states = with_names(titles, node.items("levels") or list(map(str, positions)))
    if count is not None:
        check_state_count(node.name, count, states, node.line)
    return as_values(states, levels_of(node)) if node.get("levels") else states
