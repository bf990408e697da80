"""Variables that are written as functions of their parents, and their tables kept up to date."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mncbn.ir.errors import ModelError, listing
from mncbn.ir.formulas.tabulation import Tabulation
from mncbn.ir.models.base import as_names
from mncbn.ir.models.table import Origin, Table
from mncbn.ir.scales import Scale, same_states
from mncbn.ir.values import Variables


@dataclass(frozen=True, init=False)
class Formula:
    """A variable that its parents determine. It becomes a `Table` when the network is built.

    A parent is uniform within its interval, so a row has the chance of each state, to within 0.005.

    Args:
        function: Takes a value for each parent: its number, or else the state's name. Returns the
            child's number or state. True and False also stand for the states "yes" and "no".
        parents: The variables whose values it takes, in order.

    >>> both = mncbn.Formula(lambda flu, cold: flu == cold == "yes", parents=["flu", "cold"])
    >>> net.with_variable("both", ["no", "yes"], both).table("both")[1].tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """

    function: Callable[..., Any]
    parents: tuple[str, ...]

    def __init__(self, function: Callable[..., Any], parents: Sequence[str]) -> None:
        if not callable(function):
            raise ModelError(f"A Formula needs a function, not {function!r:.80}.")
        vars(self).update(function=function, parents=as_names(parents, "the parents"))


def tabulated(formula: Formula, child: str, variables: Variables) -> Table:
    """Return a formula's table. `variables` has the child and its parents."""
    names = (*formula.parents, child)
    axes = tuple(variables[name] for name in names)
    table = Table(Tabulation(formula.function, names, axes).probabilities(), formula.parents)
    table._set(_origin=Origin(formula.function, axes), _from_formula=True)
    return table


def refreshed(table: Table, child: str, variables: Variables) -> Table:
    """Return a table, worked out again if it was a formula and `variables` has other states."""
    names = (*table.parents, child)
    after = [variables[name] for name in names]
    if table._origin is None or all(map(same_states, table._origin.axes, after)):
        return table
    function, before = table._origin
    # A lambda that was made in a loop sees the loop's last values.
    if not np.array_equal(Tabulation(function, names, before).probabilities(), table.probabilities):
        raise ModelError(
            "The formula's function gives other results than when its table was made, so it "
            "cannot be worked out for new states. Give the Formula again."
        )
    fresh = tabulated(Formula(function, table.parents), child, variables)
    for parent, old, new in zip(table.parents, before, after, strict=False):
        # A comparison with a name that is gone would be false, and raise nothing.
        numeric = isinstance(old, Scale)
        alike = numeric == isinstance(new, Scale) and (numeric or set(old) <= set(new))
        if not alike and fresh != table:
            raise ModelError(
                f"The formula was written for the states {listing(old)} of {parent!r}. Give a "
                "Formula for the new ones."
            )
    return fresh
