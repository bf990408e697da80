"""The factors that replace one family, while a lowering writes them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping

import numpy as np

from mncbn.ir.family import Family
from mncbn.ir.plan.factors import Constant, Factor, Mask, Parameters, Product, Scope, Variable
from mncbn.ir.plan.lazy import cached_property
from mncbn.ir.values import Floats, Ints


def case_mask(family: str, number: int) -> str:
    """Name the mask that holds a factor of a family whose parameters come with each case."""
    return f"{family}/{number}"


class Segment:
    """Collects a family's factors, and appends its auxiliary variables to the graph's."""

    def __init__(
        self,
        family: Family,
        variables: list[Variable],
        numbers: Mapping[str, int],
        per_case: bool = False,
    ) -> None:
        """Parameters that come `per_case` are read as masks, which `case_mask` names in turn."""
        self._masks = itertools.count() if per_case else None
        self.child = numbers[family.child]
        self.parents = tuple(map(numbers.__getitem__, family.parents))
        self.factors: list[Factor] = []
        self._name = family.child
        self._variables = variables
        self._rows = family.rows

    @cached_property
    def index(self) -> Ints:
        """The index of each parameter, in the shape of the family's rows."""
        return np.arange(self._rows.size).reshape(self._rows.shape)

    def size(self, variable: int) -> int:
        """Return a variable's number of states."""
        return self._variables[variable].size

    def auxiliary(self, role: str, size: int, *, determined: bool = False) -> int:
        """Add a variable that takes no evidence and shows in no result."""
        self._variables.append(Variable(f"{self._name}/{role}", size, self._name, determined))
        return len(self._variables) - 1

    def constant(self, scope: Scope, name: str, build: Callable[[], Floats]) -> None:
        """Add a factor of fixed entries, which `build` makes when they are needed."""
        self.factors.append(Factor(scope, Constant(name, build)))

    def parameters(self, scope: Scope, index: Ints | None) -> None:
        """Add a factor whose entries are the parameters at `index`, or all of them."""
        self.factors.append(Factor(scope, self.source(index)))

    def source(self, index: Ints | None) -> Parameters | Mask:
        """Return where those entries come from."""
        if self._masks:
            return Mask(case_mask(self._name, next(self._masks)))
        return Parameters(self._name, index)

    def normalize(self) -> None:
        """Replace the factors by their product, which is the family's full table."""
        table = Product("table", tuple(self.factors), self._name)
        self.factors = [Factor((*self.parents, self.child), table)]
