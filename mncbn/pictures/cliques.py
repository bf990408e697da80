"""The pictures of trees of cliques: a junction tree, and a hierarchical Markov network."""

from __future__ import annotations

from collections.abc import Sequence

from mncbn.independence.hierarchy import Hierarchy
from mncbn.independence.hypergraphs import jointree
from mncbn.ir.plan.factors import FactorGraph, Scope
from mncbn.ir.plan.junction import JunctionTree
from mncbn.ir.text import quantity
from mncbn.pictures import dot
from mncbn.pictures.dot import cell, small, table, text

#: The most variables named in a clique or a separator.
MAX_NAMES = 16
#: Short names share a line, up to this many characters.
_WIDTH = 20
_AUXILIARY = "#a5620a"


def junction_graph(tree: JunctionTree) -> dot.Graph:
    """Draw cliques, with the root on top and separators on the edges."""
    factors, largest = tree.graph, tree.graph.size(tree.largest)
    title = f"{len(tree.cliques):,} cliques, the largest of {quantity(largest)} states"
    if any(variable.auxiliary for variable in factors.variables):
        title += f'<font color="{_AUXILIARY}"><i>; auxiliary variables in italics</i></font>'
    graph, nodes = dot.Graph(title, ranksep=0.3), []
    for number, clique in enumerate(tree.cliques):
        size = factors.size(clique.variables)
        fill, ink = (dot.BAR, dot.WHITE) if size == largest else (dot.TABULAR, dot.INK)
        rows = [
            [cell(small(f"c{number}: {quantity(size)} states", ink), bgcolor=fill, cellpadding=3)],
            [cell(_scope(factors, clique.variables, dot.INK), cellpadding=4)],
        ]
        nodes.append(graph.node(table(rows, border=1, color=dot.LINE)))
    for node, clique in zip(nodes, tree.cliques, strict=True):
        if clique.parent is not None:
            separator = _scope(factors, clique.separator, dot.MUTED)
            graph.edge(nodes[clique.parent], node, table([[cell(separator)]]), dir="none")
    return graph


def hierarchy_graph(root: Hierarchy) -> dot.Graph:
    """Draw each level as a framed jointree, with arrows from the hyperedges that hold it."""
    levels, ordered = list(root._walk()), root._levels.ordered
    legend = small("Each frame is one network. An arrow leads to the network inside a hyperedge.")
    graph = dot.Graph(legend, ranksep=0.3, compound="true", newrank="true")
    entries, arrows = {}, []
    for level in levels:
        nodes = {
            hyperedge: graph.pill(
                _names(ordered(hyperedge), dot.INK),
                dot.CAUSAL if hyperedge in level.nested else dot.TABULAR,
            )
            for hyperedge in level._listed
        }
        entries[level.hyperedges] = nodes[level._listed[0]], graph.frame(list(nodes.values()))
        arrows += [(nodes[hyperedge], inner) for hyperedge, inner in level.nested.items()]
        for parent, child in jointree(level._listed):
            ends = nodes[parent], nodes[child]
            if separator := parent & child:
                graph.edge(*ends, _names(ordered(separator), dot.MUTED), dir="none")
            else:
                graph.edge(*ends, style="invis")  # It keeps independent pieces close together.
    for node, inner in arrows:
        entry, frame = entries[inner.hyperedges]
        graph.edge(node, entry, lhead=frame, style="dashed", color=dot.BAR, minlen=2)
    return graph


def _scope(factors: FactorGraph, scope: Scope, color: str) -> str:
    variables = sorted((factors.variables[number] for number in scope), key=lambda v: v.auxiliary)
    lines = [
        small(f"<i>{text(v.name)}</i>", _AUXILIARY) if v.auxiliary else small(text(v.name), color)
        for v in variables[:MAX_NAMES]
    ]
    return _stacked(lines, len(scope))


def _names(names: Sequence[str], color: str) -> str:
    rows: list[list[str]] = []
    for name in names[:MAX_NAMES]:
        if not rows or len(", ".join([*rows[-1], name])) > _WIDTH:
            rows.append([])
        rows[-1].append(name)
    lines = [small(", ".join(map(text, row)), color) for row in rows]
    return _stacked(lines, len(names), cellspacing=1)


def _stacked(lines: list[str], count: int, **attributes: object) -> str:
    """Put the lines of the first of `count` names one below the other, and count the rest."""
    more = [small(f"{count - MAX_NAMES:,} more")] * (count > MAX_NAMES)
    return table([[cell(line)] for line in lines + more or [" "]], cellpadding=0, **attributes)
