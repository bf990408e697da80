"""The resolved model: what every kind of network becomes, and all that the compiler reads."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from mncbn.ir.family import Family
from mncbn.ir.values import Floats, Variables


class Potential(NamedTuple):
    """A factor: `values` has an axis for each variable of `scope`."""

    scope: tuple[str, ...]
    values: Floats

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (list(self),)  # A pickle names no private class.

    @property
    def parents(self) -> tuple[str, ...]:
        """The scope, under the name that a local model has for the variables that it reads."""
        return self.scope

    def _renamed(self, new: Callable[[str], str]) -> Potential:
        return Potential(tuple(map(new, self.scope)), self.values)


@dataclass(frozen=True, eq=False)
class Model:
    """A product of conditional distributions and of potentials, which need not sum to anything."""

    variables: Variables
    #: By child, parents first. A parent with no family has no prior: only evidence bears on it.
    families: Mapping[str, Family] = field(default_factory=dict)
    potentials: Mapping[str, Potential] = field(default_factory=dict)
    #: The class of local model that each family was written as, in the order of declaration.
    written_as: Mapping[str, type] = field(default_factory=dict)
    #: The families whose parameters each case brings for itself, among its masks.
    per_case: frozenset[str] = frozenset()

    @cached_property
    def params(self) -> Mapping[str, Floats]:
        """The rows of each family, and the entries of each potential."""
        rows = {name: family.rows for name, family in self.families.items()}
        return rows | {name: potential.values for name, potential in self.potentials.items()}
