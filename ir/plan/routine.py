"""Routines: a plan as operations on whole arrays, which NumPy and XLA run.

Neighbouring axes that play one part are merged, so no step meets a limit on axes or letters. The
case axis is written as -1, so a routine serves any number of cases.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from mncbn.ir.plan.circuit import Circuit
from mncbn.ir.plan.factors import Constant, Selector
from mncbn.ir.plan.steps import Digit, Fill, Op, Top
from mncbn.ir.values import Ints

Shape: TypeAlias = tuple[int, ...]


class View(NamedTuple):
    """A step's array, rearranged: reshaped, transposed if need be, and reshaped again."""

    step: int
    before: Shape
    axes: tuple[int, ...] | None
    shape: Shape

    def of(self, arrays: Sequence[Any]) -> Any:
        """Pick the array and rearrange it."""
        array = arrays[self.step]
        if self.axes is not None:
            array = array.reshape(self.before).transpose(self.axes)
        return array.reshape(self.shape)


class Take(NamedTuple):
    """Rows of an operand."""

    operand: int
    rows: slice


class Recall(NamedTuple):
    """An output of the routine that runs once."""

    number: int


class Fuse(NamedTuple):
    """Broadcast two arrays against each other, multiply, and sum or maximise over `axes`."""

    a: View
    b: View
    axes: tuple[int, ...]
    maximum: bool


class Matmul(NamedTuple):
    """Multiply two matrices, or two stacks of them."""

    a: View
    b: View


class Project(NamedTuple):
    """Sum or maximise over `axes`, and stack `copies` of that: as many for each case if asked."""

    a: View
    axes: tuple[int, ...]
    maximum: bool
    copies: int
    for_each_case: bool


class Apply(NamedTuple):
    """An operation on each entry. A gate goes by its `Fill`, and a state by its `Digit`."""

    op: Op | Fill | Digit
    views: tuple[View, ...]


class FindTop(NamedTuple):
    """The scale along the middle one of three axes."""

    a: View
    how: Top


class Join(NamedTuple):
    """The rows of several arrays."""

    views: tuple[View, ...]


class Scatter(NamedTuple):
    """Add each row to the one at its place in `places`, of `rows` in all."""

    a: View
    places: Ints
    rows: int


class RunCircuit(NamedTuple):
    """Each view has a row for each entry, and a column for each case or one for all."""

    circuit: Circuit
    views: tuple[View, ...]


class Cut(NamedTuple):
    """Rows of a flat array."""

    a: View
    rows: slice | Ints


class Lookup(NamedTuple):
    """A factor with a row for each entry, and how to find its terms for a choice."""

    a: View
    #: The row of each candidate, when all given states are 0.
    rows: Ints
    #: For each given state, its step and its stride among the rows.
    strides: tuple[tuple[int, int], ...]


class Choose(NamedTuple):
    """A `Choice` among the products of `factors`."""

    factors: tuple[Lookup, ...]
    uniform: View | None


Kernel: TypeAlias = (
    Take | Recall | Selector | Constant | Fuse | Matmul | Project | Apply
    | RunCircuit | Cut | Choose | FindTop | Join | Scatter
)  # fmt: skip


class Routine(NamedTuple):
    """A kernel for each step, and the views that are joined into each output."""

    kernels: tuple[Kernel, ...]
    #: For each step, the arrays that nothing needs after it.
    releases: tuple[tuple[int, ...], ...]
    outputs: tuple[tuple[View, ...], ...]


class Routines(NamedTuple):
    """`once` takes the shared operands, and `per_case` the others."""

    once: Routine
    per_case: Routine
    #: The states of each sliced variable. `per_case` runs for each joint state, and results add up.
    sliced: Mapping[int, int]
