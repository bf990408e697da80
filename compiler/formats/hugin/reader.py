"""The reader of Hugin's NET language, as Hugin, SamIam, UnBBayes, bnlearn and aGrUM write it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from mncbn.compiler.formats.common.builder import (
    TABLE_BESIDE_EQUATION,
    NetworkBuilder,
    refuse_nodes,
)
from mncbn.compiler.formats.common.diagrams import forgotten
from mncbn.compiler.formats.common.files import Source
from mncbn.compiler.formats.common.skipped import unread
from mncbn.compiler.formats.common.stray_bytes import refuse_stray_names
from mncbn.compiler.formats.common.tables import Scope
from mncbn.compiler.formats.hugin.classes import Class, main_class
from mncbn.compiler.formats.hugin.clones import Clones
from mncbn.compiler.formats.hugin.flattening import flattened, outline
from mncbn.compiler.formats.hugin.states import states_of
from mncbn.compiler.formats.hugin.syntax import parse
from mncbn.compiler.formats.syntax.sections import Attribute, Section
from mncbn.ir.errors import listing, warn
from mncbn.ir.networks.kinds import Compilable
from mncbn.ir.networks.resolution import ROW_SUM_WARNING
from mncbn.ir.scales import Scale
from mncbn.ir.values import Floats

#: This attribute of the network says that its decisions know only their parents.
MEMORY = "mncbn_memory"

_CHANCE = ("node", "discrete node")
_DECISION = ("decision", "discrete decision")
_NODES = (*_CHANCE, *_DECISION, "utility")
_UNSUPPORTED = {
    "continuous node": "continuous",
    "function": "function",
    "discrete function": "function",
}
_READ = {"name", "ID", "label", "HR_Desc", "position", "states", "subtype", "data"}
_READ |= {"state_values", "model_data", "model_nodes"}


def read(source: Source) -> Compilable:
    """Read a NET file. Of several classes, that which uses the others is the network."""
    sections = parse(source)
    if any(section.kind == "class" for section in sections):
        main = main_class(source, sections, _check_class)
        attributes = [part for part in main.unit.body if isinstance(part, Attribute)]
        sections = [Section("net", "net", main.unit.line, attributes), *flattened(main)]
        for instance, _ in main.instances.values():
            source.skipped.update(instance.keys() - {"input", "output"})
    built: Compilable = _filled(source, sections).build()
    # Policies came to Hugin with limited memory, so a file without any may be meant either way.
    decisions = {section.name for section in sections if section.kind in _DECISION}
    sure = any(s.get(MEMORY) or (s.name in decisions and s.get("data")) for s in sections)
    if not sure and (lost := forgotten(built)):
        warn(
            f"{source.path}: The decisions {listing(lost)} are taken to know only their parents, "
            "though older programs let them recall earlier decisions and what those knew. For "
            "that, add the arcs, or use dataclasses.replace(diagram, forgetting=False)."
        )
    return built


def _check_class(other: Class) -> None:
    """Read a class of another file by itself, so that an error gives that file's name and line."""
    if other.nodes:
        refuse_stray_names(_filled(other.source, outline(other)).network(), other.source)


def _filled(source: Source, sections: Sequence[Section]) -> NetworkBuilder:
    """Return a builder that holds the nodes and potentials of a flat network."""
    _check_kinds(sections)
    nodes = [section for section in sections if section.kind in _NODES]
    # Our writer keeps beside each identifier the name for which it stands.
    names = {node.name: node.text("mncbn_name") or node.name for node in nodes}
    builder = NetworkBuilder(source.path, zero_rows=True)
    for net in (section for section in sections if section.kind == "net"):
        builder.metadata.update(name=net.text("name"), comment=net.text("HR_Desc"))
    for node, position in zip(nodes, _positions(nodes), strict=True):
        kind, states = node.kind.split()[-1], () if node.kind == "utility" else states_of(node)
        notes = {"label": node.text("label"), "comment": node.text("HR_Desc")}
        builder.declare(names[node.name], states, node.line, kind=kind, position=position, **notes)
        if states and not isinstance(states, Scale):
            source.skipped.update(node.keys() & {"state_values"})
    potentials = _potentials(sections, names)
    if temporal := [section for section in sections if section.kind == "temporal"]:
        clones = Clones(builder, partial(_table, builder))
        for clone in temporal:
            clones.add(clone, names)
        clones.define_steps(potentials)
    else:
        builder.forgetting = True
        for potential in potentials:
            make = partial(_table, builder, potential)
            builder.define(potential.name, potential.arguments, potential.line, make)
    source.skipped.update(*(unread(section.keys(), _READ) for section in sections))
    return builder


def flipped(heights: Sequence[float]) -> list[float]:
    """Turn a drawing upside down within its bounds, since Hugin's y grows upwards."""
    mirror = min(heights, default=0) + max(heights, default=0)
    return [mirror - y for y in heights]


def _check_kinds(sections: Sequence[Section]) -> None:
    for section in sections:
        clone = section.kind == "temporal" and section.arguments
        if not clone and section.kind not in (*_NODES, *_UNSUPPORTED, "net", "potential"):
            raise section.error(
                "Expected 'net', 'node', 'decision', 'utility', 'temporal T_X : X' or "
                f"'potential', but found {section.kind[:30]!r}."
            )
    found = {s.name: (_UNSUPPORTED[s.kind], s.line) for s in sections if s.kind in _UNSUPPORTED}
    decisions = {section.name for section in sections if section.kind in _DECISION}
    for section in sections:
        if section.items("model_data") and not (section.items("data") or section.name in decisions):
            found.setdefault(section.name, ("equation (model_data)", section.line))
    refuse_nodes([(name, kind, line) for name, (kind, line) in found.items()])
    if any(section.kind == "temporal" for section in sections):
        others = [(s.name, s.kind, s.line) for s in sections if s.kind in (*_DECISION, "utility")]
        refuse_nodes(others, "With temporal clones, only chance nodes are read; remove the others.")


def _potentials(sections: Sequence[Section], names: Mapping[str, str]) -> list[Section]:
    """Return one potential for each node and clone, which is empty if the file has none."""
    found: dict[str, Section] = {}
    for potential in (section for section in sections if section.kind == "potential"):
        child, *parents = (names.get(name, name) for name in (potential.name, *potential.arguments))
        if first := found.get(child):
            raise potential.error(f"{child!r} already has a model on line {first.line}; keep one.")
        found[child] = potential._replace(name=child, arguments=parents)
    for node in (section for section in sections if section.kind in (*_NODES, "temporal")):
        name = names.get(node.name, node.name)
        found.setdefault(name, Section("potential", name, node.line, ()))
    return list(found.values())


def _positions(nodes: Sequence[Section]) -> list[tuple[float, float] | None]:
    points = [node.point("position") for node in nodes]
    heights = iter(flipped([point[1] for point in points if point]))
    offsets = [node.point("mncbn_offset") or (0, 0) for node in nodes]
    return [
        (point[0] + right, next(heights) + down) if point else None
        for point, (right, down) in zip(points, offsets, strict=True)
    ]


def _table(builder: NetworkBuilder, potential: Section, scope: Scope) -> Floats:
    """Read a potential's data: utilities, or probabilities, which may be given as counts."""
    if (data := potential.get("data")) is None:
        return builder.missing_table(scope)
    if potential.items("model_data"):
        builder.assume(TABLE_BESIDE_EQUATION, scope)
    table = scope.shaped(data.numbers(), data.line)
    if scope.stateless:
        return table
    rows = table.reshape(-1, scope.shape[-1])
    with np.errstate(over="ignore", invalid="ignore"):
        sums = rows.sum(axis=1)
    # Rows that are not even weights stay as they are, for `Network` to refuse.
    weights = (rows >= 0).all(axis=1) & np.isfinite(sums)
    if (counts := weights & (sums > 0) & (abs(sums - 1) > ROW_SUM_WARNING)).any():
        builder.assume("Rows of {names} do not sum to 1; they are normalised as counts.", scope)
        rows[counts] /= sums[counts, None]
    return rows.reshape(scope.shape)
