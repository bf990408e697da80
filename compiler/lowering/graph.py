"""From families to the factor graph, by the lowering that is chosen for each."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from mncbn.compiler.lowering.decausalize import decausalize
from mncbn.compiler.lowering.factorize import factorize
from mncbn.compiler.lowering.leaf import leaf_variable
from mncbn.compiler.lowering.potentials import potential_factors
from mncbn.compiler.lowering.segment import Segment
from mncbn.compiler.lowering.slots import SlotFamily, in_pairs, slot
from mncbn.compiler.lowering.transform import transform
from mncbn.ir.family import CausalFamily, ContextFamily, Family, TreeFamily
from mncbn.ir.model import Model
from mncbn.ir.plan.factors import Factor, FactorGraph, Mask, Variable

_ENTRIES_PER_FACTOR = 8


def _table(family: Family, segment: Segment) -> None:
    segment.parameters((*segment.parents, segment.child), None)


def _normalize(family: Family, segment: Segment) -> None:
    LOWERINGS["decausalize" if isinstance(family, CausalFamily) else "leaf"](family, segment)
    segment.normalize()


LOWERINGS: Mapping[str, Callable[[Any, Segment], None]] = {
    "table": _table,
    "decausalize": decausalize,
    "balance": partial(decausalize, balanced=True),
    "factorize": factorize,
    "transform": transform,
    "chain": partial(transform, multiplexer="chain"),
    "product": partial(transform, multiplexer="product"),
    "leaf": leaf_variable,
    "normalize": _normalize,
    "slot": slot,
}


def lowerings_of(family: Family) -> tuple[str, ...]:
    """Name the lowerings that suit a family, the usual one first."""
    if isinstance(family, SlotFamily):
        return ("slot",)
    if isinstance(family, CausalFamily):
        wide = any(len(gate.inputs) > 3 for gate in family.gates)
        return ("decausalize", "normalize", "factorize", *["balance"] * wide)
    if isinstance(family, TreeFamily):
        wide = any(len(test.branches) > 2 for test in family.tests)
        return ("transform", "leaf", "normalize", "product", *["chain"] * wide)
    if isinstance(family, ContextFamily):
        return ("leaf", "normalize")
    return ("table",)


def entries_under(family: Family, lowering: str) -> int:
    """Count the entries of a family's factors, and a few more for each factor's steps."""
    if lowering == "normalize":
        return family.table_size + _ENTRIES_PER_FACTOR
    variables = [Variable(*pair) for pair in zip(family.scope, family.shape, strict=True)]
    segment = Segment(family, variables, {name: axis for axis, name in enumerate(family.scope)})
    LOWERINGS[lowering](family, segment)
    graph = FactorGraph(tuple(variables), ())
    return sum(graph.size(scope) + _ENTRIES_PER_FACTOR for scope, _ in segment.factors)


def lower(
    model: Model, families: Sequence[Family], choices: Mapping[str, str], observed: Sequence[str]
) -> FactorGraph:
    """Return the factor graph of `families`, of the model's potentials, and of the masks."""
    inputs = [name for name in model.variables if name not in model.families]
    names = [*inputs, *(family.child for family in families)]
    variables = [Variable(name, len(model.variables[name])) for name in names]
    numbers = {name: number for number, name in enumerate(names)}
    factors = potential_factors(model, numbers)
    slots: list[list[Factor]] = []
    for family in families:
        segment = Segment(family, variables, numbers, family.child in model.per_case)
        LOWERINGS[choices[family.child]](family, segment)
        if isinstance(family, SlotFamily):
            slots.append(segment.factors)
        else:
            factors += segment.factors
    factors += in_pairs(slots)
    factors += [Factor((numbers[name],), Mask(name)) for name in observed]
    return FactorGraph(tuple(variables), tuple(factors))
