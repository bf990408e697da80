"""XDSL's utility nodes as tables that add up.

A table takes its weight in the combinations that it is part of. What is not linear in a `maux`
becomes one more table, over all the variables on which it depends.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mncbn.compiler.formats.common.builder import NetworkBuilder
from mncbn.compiler.formats.common.stages import Stage, define_stages
from mncbn.compiler.formats.common.tables import ONE_VALUE, Scope
from mncbn.compiler.formats.genie.combinations import combination, total_weights
from mncbn.compiler.formats.genie.expression import parts
from mncbn.compiler.formats.genie.functions import evaluate
from mncbn.compiler.formats.genie.xdsl_time import Plate
from mncbn.compiler.formats.syntax.xml_escapes import Unescaper
from mncbn.compiler.formats.syntax.xml_tree import Element
from mncbn.ir.networks.definitions import Utility
from mncbn.ir.networks.resolution import parents_first
from mncbn.ir.text import quantity
from mncbn.ir.values import Floats

#: The most work on a file's joint tables: their entries, times the operands and operations of each.
MAX_JOINT_WORK = 2**27
#: An operation on a small table takes as long as one on so many entries.
_LEAST_ENTRIES = 1024


class UtilityNodes:
    """A file's `utility`, `mau` and `maux` nodes."""

    def __init__(
        self,
        builder: NetworkBuilder,
        nodes: Mapping[str, Element],
        plate: Plate,
        unescape: Unescaper,
        read_table: Callable[[Element, Scope], Floats],
    ) -> None:
        self._builder, self._read_table = builder, read_table
        self._versions = {name: plate.versions(node) for name, node in nodes.items()}
        self._combinations = {
            name: [combination(name, version, unescape) for version in self._versions[name]]
            for name, node in nodes.items()
            if node.tag != "utility"
        }
        lines = {name: node.line for name, node in nodes.items()}
        self._weights = total_weights(lines, self._combinations, plate)
        self._work = 0

    def add(self) -> None:
        """Give the builder each table that counts."""
        absorbed: set[str] = set()
        for name, (node, *_) in self._combinations.items():
            if node.remainder and self._weights[name]:
                below = self._below(name)
                absorbed.update(below)
                tables = (self._versions[n][0] for n in below if n not in self._combinations)
                parents = list(dict.fromkeys(p for table in tables for p in table.parents))
                line = self._versions[name][0].element.line
                self._builder.define(name, parents, line, partial(self._joint, below))
        for name, versions in self._versions.items():
            weight = self._weights[name]
            if name not in self._combinations and (weight or name not in absorbed):
                stages = [
                    Stage(order, parents, part.line, partial(self._weighted, part, weight))
                    for order, parents, part in versions
                ]
                define_stages(self._builder, name, stages)

    def _weighted(self, element: Element, weight: float, scope: Scope) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            return self._read_table(element, scope) * weight

    def _below(self, name: str) -> list[str]:
        """List the nodes that the remainder of `name` needs, each after its own parents."""
        graph: dict[str, Sequence[str]] = {}
        pending = list(self._combinations[name][0].operands.values())[::-1]
        while pending:
            if (other := pending.pop()) in graph:
                continue
            first, *later = self._versions[other]
            if later:
                raise first.element.error(
                    f"{name!r} is not linear in {other!r}, which has temporal arcs. Make "
                    f"{name!r} a weighted sum, or unroll the network in GeNIe."
                )
            graph[other] = first.parents if other in self._combinations else ()
            pending.extend(reversed(graph[other]))
        return parents_first(graph)

    def _joint(self, below: Sequence[str], scope: Scope) -> Floats:
        """Return the weighted remainder of the `maux` that is the child of `scope`."""
        self._count_work(below, scope)
        values: dict[str, Floats] = {}
        with np.errstate(all="ignore"):
            for name in below:
                if name in self._combinations:
                    terms = self._combinations[name][0].linear.terms
                    linear = sum(weight * values[term] for term, weight in terms if weight)
                    values[name] = linear + self._remainder(name, values)
                else:
                    values[name] = self._spread(name, scope)
            table = self._remainder(scope.child, values) * self._weights[scope.child]
        table = np.broadcast_to(table, scope.shape[:-1])
        if not (finite := np.isfinite(table)).all():
            where = zip(scope.parents, np.unravel_index(finite.argmin(), table.shape), strict=True)
            case = ", ".join(f"{name}={scope.variables[name][at]}" for name, at in where)
            raise scope.error(
                f"The expression gives no finite number for {case or 'any case'}. Guard a "
                "division or a logarithm with If."
            )
        return table[..., None]

    def _count_work(self, below: Sequence[str], scope: Scope) -> None:
        operations = len(below)
        for name in filter(self._combinations.__contains__, (*below, scope.child)):
            linear, remainder, _ = self._combinations[name][0]
            operations += len(linear.terms) + sum(1 for _, term in remainder for _ in parts(term))
        entries = math.prod(scope.shape)
        self._work += max(entries, _LEAST_ENTRIES) * operations
        if self._work > MAX_JOINT_WORK:
            raise scope.too_large(
                f"{scope.child!r} is not linear, so it needs one table of {quantity(entries)} "
                f"entries, made in {operations:,} operations. The limit for all such tables is "
                f"{MAX_JOINT_WORK:,} entries times operations. Let it combine fewer utilities."
            )
        scope.check_size()

    def _remainder(self, name: str, values: Mapping[str, Floats]) -> Floats:
        _, remainder, operands = self._combinations[name][0]
        given = {word: values[operand] for word, operand in operands.items()}
        return np.asarray(sum(factor * evaluate(term, given) for factor, term in remainder), float)

    def _spread(self, name: str, joint: Scope) -> Floats:
        """Return a table of utilities on the axes of `joint`, of length 1 where it has none."""
        _, parents, element = self._versions[name][0]
        variables = {name: ONE_VALUE, **{p: joint.variables[p] for p in parents}}
        scope = replace(joint, child=name, parents=tuple(parents), variables=variables)
        table = Utility(self._read_table(element, scope)[..., 0], parents).values
        absent = [parent for parent in joint.parents if parent not in parents]
        axes = map([*parents, *absent].index, joint.parents)
        return table.reshape(table.shape + (1,) * len(absent)).transpose(list(axes))
