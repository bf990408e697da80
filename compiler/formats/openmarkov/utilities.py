"""The utilities of a ProbModelXML file: tables, sums of them, and the weights of their criteria."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mncbn.compiler.formats.common.builder import NetworkBuilder
from mncbn.compiler.formats.common.diagrams import Sum, weights
from mncbn.compiler.formats.common.numeric import number
from mncbn.compiler.formats.common.tables import Scope
from mncbn.compiler.formats.syntax.xml_tree import Element
from mncbn.ir.errors import listing
from mncbn.ir.values import Floats

_TABLES = ("Table", "ProbTable", "Exact")
#: The criterion of a network that declares none.
_UNNAMED = "---"


class UtilityNode(NamedTuple):
    """A utility's `<Variable>`, its parents and its `<Potential>`."""

    variable: Element
    parents: Sequence[str]
    potential: Element


def add_utilities(builder: NetworkBuilder, root: Element, nodes: Mapping[str, UtilityNode]) -> None:
    """Add the utilities that have tables, each times its weight in the total."""
    kinds = {name: _kind(node.potential) for name, node in nodes.items()}
    for name, kind in kinds.items():
        if kind not in (*_TABLES, "Sum", "Uniform"):
            raise nodes[name].potential.error(
                f"Cannot read the utility {name!r}, of the type {kind!r:.40}. Utilities add up: "
                "make it a table or a 'Sum' in OpenMarkov."
            )
    sums = {
        name: Sum([(parent, 1) for parent in node.parents], node.potential.line)
        for name, node in nodes.items()
        if kinds[name] == "Sum"
    }
    tables = {name: node for name, node in nodes.items() if name not in sums}
    total, scales = weights(tables, sums), _scales(root, tables)
    for name, (_, parents, potential) in tables.items():
        make = partial(_values, builder, potential, total[name] * scales[name])
        builder.define(name, parents, potential.line, make)


def _kind(potential: Element) -> str:
    kind = potential.attribute("type")
    return potential.attribute("distribution") if kind == "UnivariateDistr" else kind


def _values(builder: NetworkBuilder, potential: Element, weight: float, scope: Scope) -> Floats:
    if _kind(potential) == "Uniform":
        return builder.missing_table(scope)
    values = scope.first_parent_fastest(potential.one("Values").table(scope))
    with np.errstate(over="ignore", invalid="ignore"):
        return values * weight


def _scales(root: Element, nodes: Mapping[str, UtilityNode]) -> dict[str, float]:
    """Return the factor by which OpenMarkov brings each utility's criterion to the common unit."""
    declared = root.one("ProbNet").optional("DecisionCriteria").all("Criterion")
    known = [criterion.attribute("name") for criterion in declared]
    options = root.optional("InferenceOptions").optional("MulticriteriaOptions")
    listed = options.optional("Unicriterion").optional("Scales").all("Scale")
    scales = {scale.attribute("Criterion"): number(scale.attribute("Value")) for scale in listed}
    known = known or list(scales) or [_UNNAMED]
    criteria = {}
    for name, node in nodes.items():
        own = node.variable.optional("Criterion").attributes.get("name")
        if own is None and len({scales.get(criterion) for criterion in known}) > 1:
            raise node.variable.error(
                f"The utility {name!r} does not say which of the criteria {listing(known)} it "
                "counts in, and their scales differ. Choose its criterion in OpenMarkov."
            )
        criteria[name] = known[0] if own is None else own
    used = list(dict.fromkeys(criteria.values()))
    if len(used) == 1 and not scales:
        scales[used[0]] = 1
    weighed = all(math.isfinite(scales.get(criterion, math.nan)) for criterion in used)
    if used and (not weighed or options.optional("SelectedAnalysisType").text().startswith("COST")):
        raise options.error(
            f"The utilities' criteria, {listing(used)}, are not weighed into one. Choose a "
            "unicriterion analysis in OpenMarkov, and give each its scale."
        )
    return {name: scales[criterion] for name, criterion in criteria.items()}
