"""`mncbn.draw`, which checks its arguments and picks the view."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from mncbn.independence.hierarchy import Hierarchy
from mncbn.independence.separation import on_paths
from mncbn.ir.errors import ModelError, listing
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.networks.decisions import InfluenceDiagram
from mncbn.ir.networks.dynamic import DynamicNetwork
from mncbn.ir.networks.kinds import Compilable, checked_kind
from mncbn.ir.networks.network import Network
from mncbn.ir.networks.resolution import check_known
from mncbn.pictures.beliefs import Belief, beliefs
from mncbn.pictures.cliques import hierarchy_graph, junction_graph
from mncbn.pictures.family import family_graph
from mncbn.pictures.network import network_graph
from mncbn.pictures.picture import Picture
from mncbn.posterior import Posterior
from mncbn.programs.base import Compiled
from mncbn.programs.compile import compile


def draw(
    net: Compilable | Compiled[Any] | Hierarchy,
    posterior: Posterior | None = None,
    *,
    variables: Iterable[str] | None = None,
    paths: bool = False,
    prior: Posterior | None = None,
    family: str | None = None,
    junction_tree: bool = False,
) -> Picture:
    """Return a picture, which has `.dot` and `.save(path)`, and shows itself in a notebook.

    Args:
        net: A network, a program compiled from one, or its hierarchy.
        posterior: The answer to one query, shown as bars, with its evidence.
        variables: Show only these variables, and the arcs between them.
        paths: Also show the findings, and the variables on paths among those and `variables`.
        prior: An earlier answer, such as `program.query()`, to show beside `posterior`.
        family: Instead of the network, show this variable's local model.
        junction_tree: Instead of the network, show its junction tree, or the program's.

    >>> mncbn.draw(net, program.query({"cough": "yes"}))
    <Picture of 3 nodes and 2 edges: use .save or .dot>
    """
    checked_kind(net, "draw", BaseNetwork, Compiled, Hierarchy)
    if prior is not None and posterior is None:
        raise ModelError("A prior is shown beside a posterior; give both.")
    views = [posterior is not None or variables is not None, family is not None, junction_tree]
    if isinstance(net, Hierarchy):
        if any(views):
            raise ModelError("A hierarchy has one view. Drop the options, or draw the network.")
        return Picture(hierarchy_graph(net))
    if sum(map(bool, views)) > 1:
        raise ModelError(
            "A picture shows the network (with any posterior and choice of variables), one family, "
            "or the junction tree. Ask for one of these."
        )
    if junction_tree:
        program = net if isinstance(net, Compiled) else compile(net)
        return Picture(junction_graph(program._general().compilation.tree))
    model: Compilable = net.network if isinstance(net, Compiled) else net
    if family is None:
        found, before = _beliefs(model, posterior), _beliefs(model, prior)
        for name in found.keys() & before.keys():
            found[name] = replace(found[name], prior=before[name].probabilities)
        shown = _shown(model, variables)
        if paths:
            ends = [*shown, *(name for name, belief in found.items() if belief.finding)]
            shown = _shown(model, on_paths(model, ends))
        return Picture(network_graph(model, shown, found))
    checked_kind(model, "draw(family=...)", Network, DynamicNetwork, InfluenceDiagram)
    model._family(family)  # It refuses a name that has no local model.
    return Picture(family_graph(model._model, str(family)))


def _shown(net: Compilable, variables: Iterable[str] | None) -> dict[str, None]:
    if variables is None:
        return dict.fromkeys(net.variables)
    names = [variables] if isinstance(variables, str) else list(variables)
    if not names:
        raise ModelError("variables is empty; name at least one, or leave it out to show all.")
    for name in names:
        check_known(name, net.variables)
    # The declared order makes the picture the same whatever the order of a set.
    wanted = set(names)
    return {name: None for name in net.variables if name in wanted}


def _beliefs(net: Compilable, posterior: Posterior | None) -> dict[str, Belief]:
    if posterior is None:
        return {}
    if not isinstance(posterior, Posterior):
        raise ModelError(
            f"The posterior to draw is one that Program.query returns, not a "
            f"{type(posterior).__name__}. Query one case."
        )
    found = beliefs(posterior)
    if foreign := [name for name in found if net.variables.get(name) != found[name].states]:
        raise ModelError(
            f"The posterior is of another network: this one lacks {listing(foreign)}, or has "
            "other states for them. Draw the network that was compiled."
        )
    return found
