"""The picture of a whole network, or of some of its variables."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from mncbn.ir.model import Model
from mncbn.ir.networks.base import BaseNetwork
from mncbn.pictures import dot
from mncbn.pictures.beliefs import Belief
from mncbn.pictures.cards import bars, card, kind


def network_graph(
    net: BaseNetwork, shown: Collection[str], beliefs: Mapping[str, Belief]
) -> dot.Graph:
    """Draw the variables `shown`, any utilities, and what joins them.

    With decisions or utilities, and no bars to show, the shapes are those of an influence diagram.
    """
    model, title = net._model, _title(net, shown, beliefs)
    if model.potentials:
        graph = dot.Graph(title, directed=False, layout="neato", overlap="false", sep="+12")
    else:
        graph = dot.Graph(title)
    as_diagram = (net.decisions or net.utilities) and not beliefs
    nodes = {
        name: _add_shape(graph, net, name)
        if as_diagram or name in net.utilities
        else graph.node(_card(net, name, shown, beliefs.get(name)))
        for name in (*shown, *net.utilities)
    }
    if model.potentials:
        _add_factors(graph, model, nodes)
    else:
        _add_arcs(graph, net, nodes)
    return graph


def role(net: BaseNetwork, name: str) -> tuple[str, str]:
    """Return the word for a node's kind, and its fill. A Markov network's have no word."""
    if name in net.models:
        return kind(type(net.models[name]))
    if name in net.decisions:
        return "decision", dot.DECISION
    return ("utility", dot.UTILITY) if name in net.utilities else ("", dot.TABULAR)


def _add_shape(graph: dot.Graph, net: BaseNetwork, name: str) -> str:
    """Draw chance as an oval, a decision as a box and a utility as a diamond."""
    word, fill = role(net, name)
    shape = {"decision": "box", "utility": "diamond"}.get(word, "ellipse")
    remarks = _remarks(net, name, word if shape == "ellipse" and word != "table" else "")
    lines = [f"<b>{dot.text(name)}</b>", *(dot.small(dot.text(remark)) for remark in remarks)]
    return graph.node("<br/>".join(lines), shape=shape, style="filled", fillcolor=fill, height=0.45)


def _add_arcs(graph: dot.Graph, net: BaseNetwork, nodes: Mapping[str, str]) -> None:
    """An arc is dashed if it comes from an earlier step, or tells what a decision knows."""
    for name, node in nodes.items():
        for parent in net.parents(name):
            source, index = net._split(parent)
            if source in nodes:
                lag = dot.small(f" t\N{MINUS SIGN}{-index} ") if index else ""
                style = {"style": "dashed"} if lag or name in net.decisions else {}
                graph.edge(nodes[source], node, lag, **style)


def _remarks(net: BaseNetwork, name: str, word: str) -> list[str]:
    """Return what stands below a name: its label, a `word` for its kind, and if it exists once."""
    label = net.metadata.get("labels", {}).get(name, "")
    once = "static" if name in net.static else "final" if name in net.final else ""
    return list(filter(None, [label if label != name else "", word, once]))


def _title(net: BaseNetwork, shown: Collection[str], beliefs: Mapping[str, Belief]) -> str:
    remarks = []
    if len(shown) < len(net.variables):
        remarks.append(f"{len(shown):,} of {len(net.variables):,} variables")
    if unseen := sum(bool(b.finding) for name, b in beliefs.items() if name not in shown):
        remarks.append(f"{unseen:,} of the others with a finding")
    if any(belief.prior is not None for belief in beliefs.values()):
        remarks.append("the prior is in grey")
    return dot.small("; ".join(remarks)) if remarks else ""


def _card(net: BaseNetwork, name: str, shown: Collection[str], belief: Belief | None) -> str:
    word, fill = role(net, name)
    remarks = _remarks(net, name, word)
    sources = {net._split(parent)[0] for parent in net.parents(name)} if word else ()
    if hidden := sum(source not in shown for source in sources):
        remarks.append(f"{hidden:,} parent{'s' * (hidden > 1)} not shown")
    if belief is None:
        return card(name, remarks, fill)
    return card(name, remarks, fill, bars(belief), belief.finding)


def _add_factors(graph: dot.Graph, model: Model, nodes: Mapping[str, str]) -> None:
    """Draw a factor on two variables as a line, and one on more as a square."""
    scopes = {frozenset(scope): scope for scope, _ in model.potentials.values()}
    for scope in scopes.values():
        ends = [nodes[name] for name in scope if name in nodes]
        if len(scope) == len(ends) == 2:
            graph.edge(*ends)
        elif len(ends) > 1:
            square = graph.node(
                "", shape="square", style="filled", color=dot.INK, width=0.12, fixedsize="shape"
            )
            for end in ends:
                graph.edge(square, end)
