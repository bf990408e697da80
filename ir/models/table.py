"""The plain conditional probability table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from mncbn.ir.family import Family, TableFamily
from mncbn.ir.models.base import LocalModel, as_names, as_numbers, check_axes
from mncbn.ir.values import Floats, Variables


class Origin(NamedTuple):
    """What a formula's table was made from: the function, and the states along each axis."""

    function: Callable[..., Any]
    axes: tuple[tuple[str, ...], ...]


@dataclass(frozen=True, init=False, eq=False)
class Table(LocalModel):
    """A full CPT. `probabilities` has the axes `(*parents, child)`.

    >>> mncbn.Table([[0.9, 0.1], [0.3, 0.7]], parents=["flu"]).parents
    ('flu',)
    """

    probabilities: Floats
    parents: tuple[str, ...]
    #: Set on the table of a formula. It is no field, so it is not compared, pickled or saved.
    _origin: ClassVar[Origin | None] = None
    #: Marks a formula's table, which holds only for the parents' numbers. It outlasts `_origin`:
    #: a pickle and a `.mncbn` file keep it, and so do new parameters that keep one of its zeros.
    _from_formula: ClassVar[bool] = False

    def __init__(self, probabilities: ArrayLike, parents: Sequence[str] = ()) -> None:
        self._set(
            probabilities=as_numbers(probabilities, "A table"),
            parents=as_names(parents, "the parents"),
        )

    def _resolve(self, child: str, variables: Variables) -> Family:
        check_axes(self.probabilities, (*self.parents, child), variables, "The table")
        rows = self.probabilities.reshape(-1, self.probabilities.shape[-1])
        return TableFamily(child, self.parents, variables, rows)

    def _with_rows(self, family: Family, rows: Floats) -> Self:
        if np.array_equal(rows.ravel(), self.probabilities.ravel()):
            return self
        table = replace(self, probabilities=rows.reshape(family.shape))
        if self._from_formula and not (table.probabilities + self.probabilities).all():
            table._set(_from_formula=True)
        return table

    def _renamed(self, new: Callable[[str], str]) -> Self:
        table = super()._renamed(new)
        table._set(_origin=self._origin, _from_formula=self._from_formula)
        return table

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"_from_formula": True} if self._from_formula else None

    def __deepcopy__(self, memo: object) -> Self:
        return self
