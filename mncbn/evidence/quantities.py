"""The numbers in a column of cases, and whether their commas and points are decimal marks.

A column is read all at once, since it may have as many different numbers as it has cells.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mncbn.evidence.columns import Column, factorize, is_coded, is_text, trimmed_text
from mncbn.evidence.spelling import QUANTITY, THOUSANDS, is_masked_array
from mncbn.ir.errors import EvidenceError
from mncbn.ir.scales import Intervals
from mncbn.ir.values import Bools, Floats

_WITH_COMMA = r"[+-]?[0-9]+,[0-9]+(?:[eE][+-]?[0-9]{1,4})?"
_WITH_POINT = r"[+-]?[0-9]*\.[0-9]+"
_PLAIN_NUMBERS = {float, int, np.float64, np.int64, type(None)}


def takes_commas(states: tuple[str, ...]) -> bool:
    """Tell whether a column decides its decimal mark as a whole.

    Of values, "0,5" may be one or two. A name such as "1,5" is no number.
    """
    return isinstance(states, Intervals) and not any(re.fullmatch(_WITH_COMMA, s) for s in states)


def quantities(name: str, column: Column, *, commas: bool) -> tuple[Floats, Bools]:
    """Return each cell's number or NaN, and mark the cells that need a closer look.

    With `commas`, a decimal comma is read as one, if any cell leaves no doubt that it is.
    """
    is_plain = isinstance(column.dtype, np.dtype) and not is_masked_array(column)
    if is_plain and column.ndim == 1 and column.dtype.kind in "iu":
        return np.asarray(column).astype(float), np.zeros(len(column), bool)
    nothing = np.full(len(column), np.nan), np.ones(len(column), bool)
    if column.ndim != 1:
        return nothing
    series = column if isinstance(column, pd.Series) else _as_series(column)
    if series.dtype.kind in "iuf" or _kinds(series) <= _PLAIN_NUMBERS:
        size = series.dtype.itemsize if series.dtype.kind == "f" else 8  # type: ignore[union-attr]
        try:
            return series.to_numpy(f"f{size}", na_value=np.nan), np.zeros(len(series), bool)
        except OverflowError:
            return nothing
    if not is_text(series):
        return nothing
    if is_coded(series):  # Each distinct cell is parsed once.
        codes, distinct = factorize(series)
        found, _ = quantities(name, pd.Series(distinct, dtype=object), commas=commas)
        found = np.append(found, np.nan)[codes]
        return found, np.isnan(found)
    cells = trimmed_text(series)
    if commas and _may_have(cells, ","):
        mark = _DecimalMark(name)
        mark.look_at(cells)
        if mark.sure_comma:
            cells = pc.replace_substring(cells, ",", ".")
    numbers = pc.if_else(_matching(cells, QUANTITY), cells, None).cast(pa.float64())
    found = numbers.to_numpy(zero_copy_only=False)
    return found, np.isnan(found)


def refuse_thousands(measured: Mapping[str, Column], columns: Iterable[Column]) -> None:
    """Refuse a measurement such as 8.000 in a table whose `columns` have a decimal comma."""
    texts = {name: c for name, c in measured.items() if is_text(c) and c.dtype != "category"}
    if texts and (comma := _decimal_comma(columns)):
        for name, column in texts.items():
            mark = _DecimalMark(name)
            mark.look_at(trimmed_text(column))
            mark.refuse_beside(comma)


def with_decimal_points(
    chunks: Iterable[pd.DataFrame], names: Mapping[Hashable, str]
) -> Iterator[pd.DataFrame]:
    """Yield chunks that each show the decimal mark of the whole file, in the columns of `names`.

    A chunk with a cell such as 1,250 waits until another cell shows what its comma is.
    """
    marks = {label: _DecimalMark(name) for label, name in names.items()}
    waiting: list[pd.DataFrame] = []
    comma = None
    for chunk in chunks:
        for label, mark in marks.items():
            if is_text(chunk[label]):
                mark.look_at(trimmed_text(chunk[label]))
        if marks:
            comma = comma or _decimal_comma(column for _, column in chunk.items())
        waiting.append(chunk)
        if all(mark.sure_comma or not mark.doubtful_comma for mark in marks.values()):
            yield from (_settled(held, marks) for held in waiting)
            waiting.clear()
    for mark in marks.values():
        mark.refuse_beside(comma)
    yield from (_settled(held, marks) for held in waiting)


@dataclass
class _DecimalMark:
    """What the cells of one column have shown of its decimal mark so far."""

    name: str
    #: The first cell whose mark can only be a decimal one, such as 47,5 and 47.5.
    sure_comma: str | None = None
    sure_point: str | None = None
    #: The first whose mark may separate thousands, such as 1,250 and 1.250.
    doubtful_comma: str | None = None
    doubtful_point: str | None = None

    def look_at(self, cells: Any) -> None:
        """Take note of an Arrow array of trimmed text, and refuse marks that conflict."""
        self.sure_comma = self.sure_comma or _sure(cells, ",", _WITH_COMMA)
        self.sure_point = self.sure_point or _sure(cells, ".", _WITH_POINT)
        self.doubtful_comma = self.doubtful_comma or _doubtful(cells, ",")
        self.doubtful_point = self.doubtful_point or _doubtful(cells, ".")
        if self.sure_comma and self.doubtful_point:
            raise self._refusal(self.sure_comma)

    def refuse_beside(self, comma: str | None) -> None:
        """Refuse points that may all separate thousands, if another column has a decimal comma."""
        if comma and self.doubtful_point and not self.sure_point:
            raise self._refusal(comma)

    def _refusal(self, comma: str) -> EvidenceError:
        return EvidenceError(
            f"The table has a decimal comma in {comma!r}, so the point in {self.doubtful_point!r}, "
            f"in the column {self.name!r}, may separate thousands. Save the numbers with one "
            "decimal mark, and no mark for thousands.",
            self.name,
            self.doubtful_point,
        )


def _decimal_comma(columns: Iterable[Column]) -> str | None:
    """Return a cell, of any of the columns, whose comma can only be a decimal one."""
    for column in filter(is_text, columns):
        cells = np.array(factorize(column)[1], object) if is_coded(column) else column
        if sure := _sure(trimmed_text(cells), ",", _WITH_COMMA):
            return sure
    return None


def _settled(chunk: pd.DataFrame, marks: Mapping[Hashable, _DecimalMark]) -> pd.DataFrame:
    """Write 1,250 as 1,2500 where its comma is a decimal one, so that the cell alone shows it."""
    frame, doubtful = chunk.copy(deep=False), f"^{THOUSANDS.format(',')}$"
    for label, mark in marks.items():
        if mark.sure_comma and is_text(frame[label]):
            cells = pc.replace_substring_regex(trimmed_text(frame[label]), doubtful, r"\00")
            frame[label] = pd.arrays.ArrowExtensionArray(cells)
    return frame


def _matching(cells: Any, pattern: str) -> Any:
    """Mark the cells of an Arrow array that match as a whole."""
    return pc.match_substring_regex(cells, f"^{pattern}$")


def _sure(cells: Any, mark: str, number: str) -> str | None:
    """Return the first cell that matches `number`, and whose `mark` cannot separate thousands."""
    if not _may_have(cells, mark):
        return None
    doubtful = _matching(cells, THOUSANDS.format(f"[{mark}]"))
    return _first(cells, pc.and_not(_matching(cells, number), doubtful))


def _doubtful(cells: Any, mark: str) -> str | None:
    pattern = THOUSANDS.format(f"[{mark}]")
    return _first(cells, _matching(cells, pattern)) if _may_have(cells, mark) else None


def _may_have(cells: Any, mark: str) -> bool:
    """Search the bytes of all cells at once, which is far faster than to search each cell."""
    return mark.encode() in cells.buffers()[-1].to_pybytes()


def _first(cells: Any, chosen: Any) -> str | None:
    return next((cell.as_py() for cell in cells.filter(chosen)), None)


def _as_series(array: np.ndarray[Any, Any]) -> pd.Series[Any]:
    if is_masked_array(array):
        array = array.astype({"f": array.dtype, "i": float, "u": float}.get(array.dtype.kind, "O"))
        array = np.ma.filled(array, np.nan)
    return pd.Series(array, dtype=object if array.dtype == object else None, copy=False)


def _kinds(series: pd.Series[Any]) -> set[type]:
    return set(map(type, series.to_numpy())) if series.dtype == object else {object}
