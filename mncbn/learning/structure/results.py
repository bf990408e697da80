"""From the graph that a search found to its final local models, its score and its arcs."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from mncbn.ir.model import model_of
from mncbn.ir.models.table import Table
from mncbn.ir.networks.base import BaseNetwork
from mncbn.learning.blas import one_blas_thread
from mncbn.learning.families.choice import choose
from mncbn.learning.families.counts import Scored, parameter_price
from mncbn.learning.structure.constraints import Constraints, compelled, members
from mncbn.learning.structure.found import Found, compact_families
from mncbn.learning.structure.models import Graph
from mncbn.learning.structure.samples import Sample
from mncbn.learning.structure.scores import Kind, Scores, table_bdeu


def final_models(
    sample: Sample, found: Found, scores: Scores, constraints: Constraints, compact: bool
) -> tuple[Graph, dict[str, Scored]]:
    """Return the graph, less the arcs that its models have no use for, and those models."""
    number = {name: scores.names.index(name) for name in sample.variables}
    graph = {name: scores.named(found.parents[number[name]].group) for name in sample.variables}
    smoothing = sample.settings.smoothing
    if not compact and constraints.past:
        return (whole := sample.whole_graph(graph)), sample.choices(whole, tables=True)
    if not compact:  # The search's own cases will do, whose blanks are filled already.
        counts = (scores.counts(child, found.parents[child].group) for child in number.values())
        return graph, {own.child: choose(own, smoothing, "table") for own in counts}
    while True:
        choices, used = sample.choices(whole := sample.whole_graph(graph)), {}
        for name, child in number.items():
            # The choice went by BIC, and under BDeu the table may still score more.
            if scores.kind == "bdeu" and table_bdeu(choices[name].counts) >= choices[name].bic:
                choices[name] = choose(choices[name].counts, smoothing, "table")
            group = scores.group(choices[name].model.parents) | constraints.required[child]
            used[name] = scores.named(group)
        if used == graph:
            return whole, choices
        graph = used


def total(net: BaseNetwork, choices: Mapping[str, Scored], kind: Kind) -> float:
    """Add up the scores. That of a model that is no table is its BIC under either kind."""
    score = 0.0
    for key, (model, bic, counts) in choices.items():
        family = model_of(net).families[key]
        if kind == "bdeu" and isinstance(model, Table):
            score += table_bdeu(counts.over(model.parents))
        else:
            # A required cause has parameters, even if the model has no use for it.
            idle = family.num_parameters - model._resolve(key, family.variables).num_parameters
            score += bic - parameter_price(counts.weights.sum()) * idle
    return score


@one_blas_thread()
def arcs(graph: Graph, found: Found, scores: Scores, constraints: Constraints) -> pd.DataFrame:
    """List the arcs by their children's names, and then their parents'."""
    names = scores.names
    groups = [scores.group(graph.get(name, ())) for name in names]
    sure, rows = compelled(groups, constraints), []

    def best(child: int, group: int) -> float:
        pool = group if found.parents[child].model else 0
        others = compact_families(scores, child, pool, 0, len(names))
        return max([scores.of(child, group), *(other.score for other in others)])

    for child, group in enumerate(groups):
        whole = best(child, group)
        for parent in members(group):
            gain = whole - best(child, group ^ 1 << parent)
            rows.append((names[parent], names[child], gain, (parent, child) in sure))
    table = pd.DataFrame(rows, columns=["parent", "child", "gain", "directed"])
    return table.astype({"gain": float, "directed": bool})
