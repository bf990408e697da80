"""How each backend runs a contraction fastest. The figures are measured."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

#: XLA:CPU unrolls a sum of up to this many terms and vectorises across the cases.
_LONGEST_SUM = 32
#: With one case a call, it vectorises along a run of at least this many entries instead.
_SHORTEST_RUN = 16
#: A matrix product then has no cases to move, and pays once it uses each entry this many times.
_REUSE_ALONE = 2


class MatrixShape(NamedTuple):
    """A contraction as `batch` products of matrices, `rows` by `inner` and `inner` by `columns`."""

    batch: int
    rows: int
    inner: int
    columns: int
    #: Whether both operands vary by case. Otherwise any case axis is among the columns.
    per_case: bool
    #: Whether it sums over a batch axis, as a gradient does.
    over_cases: bool
    #: The larger operand's last entries that play one part, if its summed axes lie together before.
    run: int


class KernelForm(enum.Enum):
    """The ways to run a contraction."""

    MATMUL = enum.auto()
    #: Broadcast and sum, with the axes of the larger operand where they are.
    IN_PLACE = enum.auto()
    #: Broadcast and sum, with the summed axes gathered into one and the cases last.
    ONE_SUM = enum.auto()


Policy: TypeAlias = Callable[[MatrixShape], KernelForm]


def in_place(product: MatrixShape) -> KernelForm:
    """For numbers that have no matrix product."""
    return KernelForm.IN_PLACE


def one_sum(product: MatrixShape) -> KernelForm:
    """For such numbers in XLA, which vectorises only a sum over one axis."""
    return KernelForm.ONE_SUM


def on_numpy(product: MatrixShape) -> KernelForm:
    """For floats in NumPy."""
    work = product.rows * product.inner * product.columns
    pays = work >= 64 if product.per_case else product.batch == 1 or work >= 256
    return KernelForm.MATMUL if pays else KernelForm.IN_PLACE


def on_xla(reuse: int, product: MatrixShape) -> KernelForm:
    """A product in each case repays its transposes if it uses each entry `reuse` times."""
    _, rows, inner, columns, per_case, over_cases, _ = product
    if over_cases:  # The batch may be spread over devices, which our own reducer cannot be.
        pays = True
    elif per_case:
        pays = 1 / rows + 1 / inner + 1 / columns <= 1 / reuse
    else:
        pays = inner > _LONGEST_SUM or 1 / rows + 1 / inner <= 1 / 5
    return KernelForm.MATMUL if pays else KernelForm.ONE_SUM


def on_xla_alone(product: MatrixShape) -> KernelForm:
    """For one case a call. A transpose then moves single entries, and takes longer than a sum."""
    if product.run >= _SHORTEST_RUN and product.inner <= _LONGEST_SUM:
        return KernelForm.IN_PLACE
    return on_xla(_REUSE_ALONE, product)
