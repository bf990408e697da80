"""From variables and local models as they were written, to the checked `Model`."""

from __future__ import annotations

import graphlib
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from mncbn.ir.errors import ModelError, listing, suggestion, warn
from mncbn.ir.family import Family
from mncbn.ir.formulas.formula import Formula, refreshed, tabulated
from mncbn.ir.model import Model
from mncbn.ir.models import base
from mncbn.ir.models.causal import CausalModel
from mncbn.ir.models.table import Table
from mncbn.ir.scales import Scale
from mncbn.ir.values import Bools, Floats, FrozenDict, Variables, read_only

#: A row whose sum is off by more than this is refused, unless rounding explains it.
_ROW_SUM_LIMIT = 0.0101
#: The most that rounding may explain: 15 entries of 1/15, each written as 0.07, sum to 1.05.
_ROUNDED_SUM_LIMIT = 0.0501
#: A row whose sum is off by more than this is rescaled with a warning; a closer one, without.
ROW_SUM_WARNING = 0.002
_ROUNDING = 1e-14

T = TypeVar("T")


def resolved(variables: Variables, models: Mapping[str, base.LocalModel]) -> Model:
    """Check each model and the graph. A variable with no model gets no family."""
    families = {name: resolve(name, model, variables) for name, model in models.items()}
    errors = _row_errors(families)
    for name, error in errors.items():
        if not error <= _ROW_SUM_LIMIT:
            check_rows(families[name])
    if rounded := [name for name, error in errors.items() if error > ROW_SUM_WARNING]:
        warn(f"Rows of {listing(rounded)} do not quite sum to 1, and were scaled so that they do.")
    order = parents_first({name: family.parents for name, family in families.items()})
    ordered = {n: _rescaled(families[n], errors[n]) for n in order if n in families}
    return Model(variables, ordered, written_as={n: type(m) for n, m in models.items()})


def check_known(name: object, variables: Collection[str]) -> None:
    """Refuse a name that is not a variable's."""
    if not isinstance(name, str) or name not in variables:
        raise ModelError(f"There is no variable {name!r}. {suggestion(name, variables)}")


def checked_variables(given: object) -> Variables:
    """Freeze a mapping from names to states."""
    variables = {}
    for key, states in base.as_mapping(given, "variables").items():
        variables[base.as_name(key, "A variable")] = checked_states(key, states)
    if not variables:
        raise ModelError("A network needs at least one variable.")
    return FrozenDict(variables)


def checked_states(variable: object, given: object) -> tuple[str, ...]:
    """Freeze the states of one variable."""
    name = base.as_name(variable, "A variable")
    if (base.are_plain_names(given) and given) or isinstance(given, Scale):
        return given
    what = f"the states of {variable!r}"
    try:
        states = base.distinct(list(map(base.as_state, base.as_sequence(given, what))), what)
    except ModelError as error:
        raise ModelError(str(error), name) from None
    if not states:
        raise ModelError(f"{name!r} has no states; give it at least one.", name)
    return states


def checked_models(
    given: object, variables: Variables, needed: Collection[str]
) -> Mapping[str, base.LocalModel]:
    """Freeze a model for each of the variables `needed`. A formula becomes its table."""
    models = dict(base.as_mapping(given, "models"))
    for name, model in models.items():
        if name not in needed:
            raise ModelError(
                f"{name!r} has a model but is not declared. {suggestion(name, needed)}", name
            )
        if not isinstance(model, (base.LocalModel, Formula)):
            raise ModelError(
                f"The model of {name!r} must be a local model such as Table(...) or Tree(...), "
                f"not {model!r:.80}.",
                name,
            )
        models[name] = local_model(name, model, variables)
    if missing := [name for name in needed if name not in models]:
        raise ModelError(f"No model is given for {listing(missing)}; add one.", missing[0])
    return FrozenDict({name: models[name] for name in needed})


def local_model(
    name: str, model: base.LocalModel | Formula, variables: Variables
) -> base.LocalModel:
    """Return a model as it is; or for a formula, or a table made from one, that of these states."""
    if isinstance(model, Formula):
        return _in_model(partial(tabulated, model), name, model.parents, variables)
    if isinstance(model, Table) and model._origin:
        return _in_model(partial(refreshed, model), name, model.parents, variables)
    return model


def resolve(name: str, model: base.LocalModel, variables: Variables) -> Family:
    """Return one variable's family."""
    family = _in_model(model._resolve, name, model.parents, variables)
    if isinstance(model, CausalModel):
        _in_model(model._check_defaults, name, (), variables)
    return family


def _in_model(
    call: Callable[[str, Variables], T], name: str, parents: Collection[str], variables: Variables
) -> T:
    """Make a call once the parents are known to be declared, and name the model in any error."""
    try:
        base.check_declared(parents, variables, "The parent")
        return call(name, variables)
    except ModelError as error:
        raise ModelError(f"In the model of {name!r}: {error}", name) from error.__cause__


def _row_errors(families: Mapping[str, Family]) -> dict[str, float]:
    """Return how far the sum of each family's worst row is from 1.

    It is infinite or NaN if an entry is no probability. Rows of one length go to NumPy together,
    since a call for each family would take longer than the sums.
    """
    by_width: dict[int, list[Family]] = defaultdict(list)
    for family in families.values():
        by_width[family.rows.shape[1]].append(family)
    errors = dict.fromkeys(families, 0.0)
    with np.errstate(invalid="ignore", over="ignore"):
        for group in by_width.values():
            rows = np.concatenate([family.rows for family in group])
            rows[rows < 0] = np.inf
            owners = np.arange(len(group)).repeat([len(family.rows) for family in group])
            worst = np.zeros(len(group))
            np.maximum.at(worst, owners, abs(rows.sum(axis=1) - 1))
            errors.update(zip([family.child for family in group], worst.tolist(), strict=True))
    return errors


def sum_to_one(rows: Floats) -> Bools:
    """Tell which rows sum to 1 nearly, or as nearly as their two or three decimals let them."""
    with np.errstate(invalid="ignore", over="ignore"):
        off = abs(rows.sum(axis=1) - 1)
        near: Bools = off <= _ROW_SUM_LIMIT
        for decimals in () if near.all() else (2, 3):
            rounded = (abs(rows - rows.round(decimals)) < 1e-7).all(axis=1)
            slack = np.count_nonzero(rows, axis=1) * 0.501 / 10**decimals
            near |= rounded & (off <= np.minimum(slack, _ROUNDED_SUM_LIMIT))
    return near


def check_rows(family: Family) -> None:
    """Refuse a row that is no distribution."""
    rows = family.rows
    with np.errstate(invalid="ignore", over="ignore"):
        sums = rows.sum(axis=1)
    improper = np.any((rows < 0) | ~np.isfinite(rows), axis=1)
    wrong = improper | ~sum_to_one(rows)
    if wrong.any():
        row = int(wrong.argmax())
        problem = (
            "has an entry that is negative, infinite or NaN; each must be a probability"
            if improper[row]
            else f"sums to {sums[row]:.6g}; it must sum to 1"
        )
        raise ModelError(
            f"In the model of {family.child!r}: the row for {family.labels()[row]}, "
            f"[{listing(rows[row].tolist())}], {problem}.",
            family.child,
        )


def _rescaled(family: Family, error: float) -> Family:
    """Scale rows to sum to 1. Those that already do, to rounding, keep their exact numbers."""
    if error <= _ROUNDING:
        read_only(family.rows)
        return family
    sums = family.rows.sum(axis=1, keepdims=True)
    rows = family.rows / np.where(abs(sums - 1) > _ROUNDING, sums, 1.0)
    return replace(family, rows=read_only(rows))


def parents_first(parents: Mapping[str, Collection[str]]) -> list[str]:
    """Order the nodes of a graph, or refuse its cycle."""
    # Not networkx: its import would slow down every `load`.
    sorter = graphlib.TopologicalSorter(parents)
    try:
        return list(sorter.static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1]
        shown = cycle if len(cycle) <= 12 else [*cycle[:10], "...", cycle[-1]]
        raise ModelError(
            f"The arcs form a cycle: {' -> '.join(shown)}. Remove one of them.", cycle[0]
        ) from None
