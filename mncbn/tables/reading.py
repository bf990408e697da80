"""Reading tables of cases from text, Parquet and workbooks, whole or a chunk at a time.

pandas and pyarrow are imported on first use.
"""

from __future__ import annotations

import gzip
import io
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mncbn.compiler.formats.common.files import extension, is_gzipped, reading
from mncbn.evidence import empty_rows
from mncbn.ir.errors import ParseError

if TYPE_CHECKING:
    import pandas as pd

PARQUET_EXTENSIONS = (".parquet", ".pq")
_WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm")
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")


def read_cases(path: str | os.PathLike[str], *, names: Collection[str] = ()) -> pd.DataFrame:
    """Read a table of cases from a CSV, TSV, Parquet or .xlsx file, which may be gzipped (`.gz`).

    Cells of text stay text, without their outer spaces: `None` and `NA` may be states, `007` may be
    an id, and an empty cell is `""`. Empty rows are skipped, and a network over time refuses a
    table in which they may be steps. Raises `ParseError`, with the file and the line, for what is
    not one table under one header.

    Args:
        path: The file, whose extension gives its format, or a folder of Parquet files.
        names: The variables' names, such as `net.variables`. They show which row is the header, if
            a title stands above it, and which sheet of a workbook holds the cases.

    Returns:
        A row for each case, as `query_batch`, `fit` and `learn` take them.

    >>> program.sample(3, seed=0).to_csv("cases.csv", index=False)
    >>> mncbn.read_cases("cases.csv").columns.tolist()
    ['flu', 'cold', 'cough']
    """
    return joined(read_chunks(Path(path), names=names), renumbered=True)


def joined(chunks: Iterable[pd.DataFrame], *, renumbered: bool = False) -> pd.DataFrame:
    """Return all the cases as one table, with a note of where empty rows were skipped."""
    import pandas as pd

    table = pd.concat(chunks)
    rows, table.attrs = table.index.to_numpy(), {}
    if renumbered:
        table.index = pd.RangeIndex(len(table))
    empty_rows.note(table, rows)
    return table


def read_chunks(
    path: Path,
    most_rows: int = sys.maxsize,
    names: Collection[str] = (),
    coded: Collection[str] = (),
    on_progress: Callable[[float], None] = lambda share: None,
) -> Iterator[pd.DataFrame]:
    """Read a table in chunks with the same columns. There is always one, if only an empty one.

    A row's label is its number as a spreadsheet shows it. The variables' `names` help to find the
    header. The columns of those in `coded` may come dictionary-encoded, which suits evidence: each
    distinct cell is then looked at once. `on_progress` gets the share of the file that has been
    read, but not from a pipe or a workbook.
    """
    from mncbn.tables.parquet import parquet_frames
    from mncbn.tables.rows import frames
    from mncbn.tables.text import text_frames

    if path.is_dir():
        with reading(path):
            yield from parquet_frames(path, most_rows, on_progress)
        return
    try:
        with reading(path), path.open("rb") as raw:
            if extension(path) in _OTHER_WORKBOOKS:
                raise ParseError(
                    "This kind of workbook is not read. Save it as .xlsx or CSV UTF-8."
                )
            file: Any = gzip.GzipFile(fileobj=raw) if is_gzipped(path) else raw
            if extension(path) in PARQUET_EXTENSIONS:
                yield from parquet_frames(file, most_rows, on_progress)
            elif extension(path) in _WORKBOOK_EXTENSIONS:
                from mncbn.tables.workbook_reader import sheet_rows  # Imports openpyxl.

                yield from frames(sheet_rows(file, names, path), most_rows, path)
            else:
                size = os.fstat(raw.fileno()).st_size if raw.seekable() else 0
                with io.TextIOWrapper(file, "utf-8-sig", newline="") as lines:
                    for frame in text_frames(lines, names, coded, most_rows, path):
                        if size:
                            on_progress(raw.tell() / size)
                        yield frame
    except UnicodeDecodeError:
        raise ParseError(
            "The text is not UTF-8. Save the file as CSV UTF-8 or, if it is no text, "
            "end its name with .parquet, .xlsx or .gz.",
            str(path),
        ) from None
