"""Which sequence and which step each row of a table is."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mncbn.evidence import empty_rows
from mncbn.evidence.columns import Column, Gathered, gather, variable_columns
from mncbn.evidence.dates import DAYS_AS_STEPS, check_row_order
from mncbn.evidence.quantities import quantities
from mncbn.evidence.spelling import Names, is_masked_array, unused
from mncbn.ir.errors import EvidenceError, suggestion
from mncbn.ir.values import Ints, Variables


class Order(NamedTuple):
    """The places of a table's rows."""

    #: The column that tells the sequences apart, if any, and its value in each.
    by: Hashable | None
    labels: list[Any]
    #: The number of each row's sequence.
    codes: Ints
    #: The column that numbers the steps, if any, each row's step from 0, and what it calls step 0.
    numbered_by: Hashable | None = None
    numbers: Ints | None = None
    first_step: int = 0


def ordered(
    table: object, by: object, variables: Variables, gathered: Gathered | None = None
) -> Order:
    """Read the column `by`, or else `sequence`, and the column `step`. An index may hold them."""
    columns, index = gathered or gather(table)
    levels = {n: index.get_level_values(i) for i, n in enumerate(index.names) if n is not None}
    columns = {label: level.to_series(index) for label, level in levels.items()} | columns
    labels = {str(label): label for label in columns}
    names = Names(labels)
    named = names.named(unused("sequence", variables) if by is None else by)
    if by is not None and (named is None or not isinstance(by, str | int)):
        raise EvidenceError(
            f"by must name the column that tells the sequences apart, and there is none called "
            f"{by!r:.80}. {suggestion(by, labels)}"
        )
    order = Order(None, [None], np.zeros(len(index), np.intp))
    if named is not None:
        order = Order(labels[named], *_sequences(named, columns[labels[named]], index))
    if (step := names.named(unused("step", variables))) is not None and step != named:
        numbers = _steps(step, columns[labels[step]], index)
        first = _first_step(step, numbers, order)
        return order._replace(numbered_by=labels[step], numbers=numbers - first, first_step=first)
    if by is None and len(order.labels) == len(index) > 1:
        raise EvidenceError(
            f"The column {named!r} differs in every row. If it numbers the steps, rename it step. "
            f"If each row is a sequence of its own, give by={named!r} (--by)."
        )
    empty_rows.refuse_within(table, order.codes)
    taken = {order.by, *variable_columns(columns, variables).values()}
    others = {str(label): column for label, column in columns.items() if label not in taken}
    if index.dtype.kind == "M" and index.name is None:
        others["index"] = index.to_series()
    check_row_order(others, order.codes, index, has_by=named is not None)
    return order


def _sequences(name: str, column: Column, index: pd.Index[Any]) -> tuple[list[Any], Ints]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu" and column.ndim == 1:
        numbers = np.asarray(column)
        if len(numbers) and not is_masked_array(column) and (numbers[1:] >= numbers[:-1]).all():
            firsts = np.append(0, np.flatnonzero(numbers[1:] != numbers[:-1]) + 1)
            lengths = np.diff(firsts, append=len(numbers))
            return numbers[firsts].tolist(), np.arange(len(firsts)).repeat(lengths)
    try:
        codes, distinct = pd.factorize(pd.Series(column))
    except (TypeError, ValueError):
        raise EvidenceError(f"The column {name!r} must hold one name or number a row.") from None
    labels = distinct.tolist()
    named = () if distinct.dtype.kind in "iuf" else labels
    blank = [n for n, label in enumerate(named) if isinstance(label, str) and not label.strip()]
    if (missing := (codes < 0) | np.isin(codes, blank)).any():
        (row,) = index[missing][:1].tolist()
        raise EvidenceError(
            f"In row {row!r}, the column {name!r} is empty. Each row must name its sequence.",
            row=row,
        )
    return labels, codes


def _steps(name: str, column: Column, index: pd.Index[Any]) -> Ints:
    """Return each row's number."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = np.asarray(column)
    numbers, _ = quantities(name, column, commas=True)
    if (wrong := ~((numbers >= 0) & (numbers <= 2**53) & (numbers == np.floor(numbers)))).any():
        (row,) = index[wrong][:1].tolist()
        raise EvidenceError(
            f"In row {row!r}, the column {name!r} has no whole number of at least 0. Dates do not "
            f"say how long a step is: {DAYS_AS_STEPS}. If the column tells no time, rename it.",
            row=row,
        )
    return numbers.astype(np.intp)


def _first_step(name: str, numbers: Ints, order: Order) -> int:
    """Return the number at which every sequence starts, which is 0 or 1."""
    firsts = np.full(len(order.labels), numbers.max(initial=0))
    np.minimum.at(firsts, order.codes, numbers)
    first = int(numbers.min(initial=1))
    if len(numbers) and len(late := np.flatnonzero(firsts != first)):
        which = "" if order.by is None else f" for {order.by}={order.labels[late[0]]!r}"
        raise EvidenceError(
            f"The column {name!r} starts at {firsts[late[0]]:,}{which}, and sequences must all "
            "start at 0, or all at 1. Subtract each one's first number to start there, or add a "
            "row for the first step if it went unobserved. If the column tells no time, rename it."
        )
    return first if len(numbers) else 0
