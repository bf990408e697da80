"""From the rows of a text file or a sheet to DataFrames: finding the header, checking the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from mncbn.evidence.escapes import unescaped
from mncbn.evidence.spelling import folded
from mncbn.ir.errors import ParseError, listing, warn

#: A row's number as a spreadsheet shows it, the line on which it starts, and its cells.
Row = tuple[int, int, list[str]]

#: The header is looked for in this many rows.
TOP_ROWS = 50
#: The most cells in a chunk. Each is a Python string for a moment, of some 60 bytes.
_CHUNK_CELLS = 2**19
#: But a chunk may always have this many rows, among which the fixed cost of a column is shared.
LEAST_ROWS = 512
_TITLE_HINT = "If that is a title above the header, delete it, or give read_cases the names."


def count_names(rows: Sequence[Sequence[str]], names: Collection[str]) -> list[int]:
    """Return how many of the variables each row names."""
    known = set(map(folded, names))
    return [len(known.intersection(map(folded, row))) if known else 0 for row in rows]


def header_position(rows: Sequence[Sequence[str]], names: Collection[str]) -> int:
    """Return the position of the first row that names variables, or else that is not empty."""
    counts, widths = count_names(rows, names), [_width(row) for row in rows]
    if not any(counts):
        return next((position for position, width in enumerate(widths) if width), 0)
    first, best = next(i for i, count in enumerate(counts) if count), counts.index(max(counts))
    # An earlier row that names fewer variables is a title if it is short, and else the header.
    return best if widths[first] <= widths[best] / 2 else first


def warn_of_skipped(rows: Sequence[Sequence[str]], position: int, path: Path) -> None:
    """Say where the table starts, if a row above its header is too full to be a mere title."""
    if any(_width(row) >= max(_width(rows[position]), 2) for row in rows[:position]):
        warn(
            f"{path}: Row {position + 1} names the variables, so it is taken as the header, and "
            "the rows above it are skipped."
        )


def frames(rows: Iterable[Row], most_rows: int, path: Path) -> Iterator[pd.DataFrame]:
    """Yield the cases under the first row that is not empty, a chunk at a time."""
    checked = _checked(rows, path)
    _, header = next(checked, (0, []))
    if not header:
        raise ParseError("The file is empty. It needs a header that names variables.")
    names = column_labels(header)
    size = chunk_rows(most_rows, len(names))
    numbers: list[int] = []
    cells: list[str] = []
    for number, row in checked:
        if len(numbers) == size:
            yield _frame(names, numbers, cells)
            numbers, cells = [], []
        numbers.append(number)
        cells += row[: len(names)]
    yield _frame(names, numbers, cells)


def column_labels(header: list[str]) -> list[str]:
    # A delimiter at the end of every line makes columns with neither a name nor cells.
    while header and not header[-1].strip():
        header = header[:-1]
    typed = [name.strip() or f"Unnamed: {i}" for i, name in enumerate(header)]
    names: list[str] = unescaped(pa.array(typed, pa.large_string())).to_pylist()
    refuse_repeats(names)
    return names


def cleaned(cells: Any) -> Any:
    """Drop the outer spaces and the escapes from an Arrow array of text, which may be coded."""
    if pa.types.is_dictionary(cells.type):
        return pa.DictionaryArray.from_arrays(cells.indices, cleaned(cells.dictionary), safe=False)
    return unescaped(pc.utf8_trim_whitespace(cells))


def as_frame(table: Any, numbers: ArrayLike) -> pd.DataFrame:
    """Make a chunk of an Arrow table of text, whose coded columns stay as they are."""
    frame: pd.DataFrame = table.to_pandas(
        types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_dictionary(kind) else None,
        use_threads=False,
    )
    frame.index = pd.Index(np.asarray(numbers, dtype=np.int64))
    return frame


def _checked(rows: Iterable[Row], path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the header and then each case, with its row's number."""
    header: list[str] = []
    named = 0
    # Rows of empty cells may be cases with nothing observed. Skipping those at the end is
    # harmless, but skipping others puts the results out of step with the file.
    empty = skipped = first_empty = 0
    for number, line, row in rows:
        if not any(map(str.strip, row)):
            # Under a single column, a blank line is how a spreadsheet saves an empty cell.
            if header and max(len(row), 1) == len(header):
                empty, first_empty = empty + 1, first_empty or number
            continue
        if not header:
            header = row
            named = max(i for i, name in enumerate(row, 1) if name.strip())
        elif len(row) != len(header) or (named < len(row) and "".join(row[named:]).strip()):
            raise ParseError(_misfit(row, header, named), line=line)
        skipped = empty
        yield number, row
    if skipped:
        warn(
            f"{path}: Skipped {skipped:,} empty row{'s' if skipped > 1 else ''} between cases, "
            f"from row {first_empty}. For a case with nothing observed, write ? in a cell."
        )


def _misfit(row: list[str], header: list[str], named: int) -> str:
    if len(row) == len(header):
        problem = f"This row has cells past the header's last name, {header[named - 1]!r:.80}."
        remedy = "Name their column."
    else:
        problem = f"This row has {len(row):,} cell{'s' if len(row) > 1 else ''}, "
        problem += f"but the header has {len(header):,}."
        if len(row) < len(header):
            remedy = "Leave cells empty rather than out, and delete notes below the table."
        else:
            remedy = "Name the extra column or, in CSV, put quotes around a cell with a delimiter."
    if _width(header) <= _width(row) / 2:
        remedy = f"The header was taken to be {listing(header[:named]):.120}. {_TITLE_HINT}"
    return f"{problem} {remedy}"


def refuse_repeats(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ParseError(
            f"The header has several columns called {listing(repeated)}. Rename or remove all but "
            "one; if the first row is a case, add a header that names the variables."
        )


def chunk_rows(most_rows: int, columns: int) -> int:
    return max(1, min(most_rows, max(_CHUNK_CELLS // max(columns, 1), LEAST_ROWS)))


def _frame(names: list[str], numbers: list[int], cells: list[str]) -> pd.DataFrame:
    """Make columns of `cells`, which run row by row."""
    texts, starts = pa.array(cells, pa.large_string()), np.arange(len(numbers)) * len(names)
    columns = [cleaned(texts.take(starts + i)) for i in range(len(names))]
    return as_frame(pa.table(columns, names), numbers)


def _width(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())
