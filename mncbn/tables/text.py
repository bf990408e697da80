"""The cases of a CSV or TSV file.

pyarrow splits blocks of lines quickly, while each line is one whole case. From the first block in
which one is not, the `csv` module splits the rest. Neither library could replace it: pyarrow lets
an unclosed quote swallow the later rows and keeps a quote that follows a space, and pandas pads
short rows and takes a surplus cell for an index.
"""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa

from mncbn.evidence.columns import CODED_TEXT
from mncbn.evidence.spelling import Names
from mncbn.ir.errors import ParseError
from mncbn.tables.blocks import plain_tables
from mncbn.tables.rows import (
    TOP_ROWS,
    Row,
    as_frame,
    chunk_rows,
    column_labels,
    count_names,
    frames,
    header_position,
    warn_of_skipped,
)

_DELIMITERS = ",;\t|"
#: The first line by which a file tells Excel its delimiter.
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[,;\s]*', re.IGNORECASE)
#: The delimiter is judged by this many rows, from the header on.
_SNIFFED = 20
#: A chunk of plain lines holds no Python strings, so it may have this many times the cells.
_PLAIN_GAIN = 2


def text_frames(
    file: TextIO, names: Collection[str], coded: Collection[str], most_rows: int, path: Path
) -> Iterator[pd.DataFrame]:
    """Yield the cases a chunk at a time. The arguments are as in `read_chunks`."""
    top = list(itertools.islice(file, TOP_ROWS))
    declared = _DECLARATION.fullmatch(top[0]) if top else None
    if declared:
        del top[0]  # A spreadsheet does not show this line, so it has no row.
    start, delimiter = _layout(top, declared[1] if declared else _DELIMITERS, names, path)
    unread = iter(top[start:])
    rest: Iterator[str] = itertools.chain(unread, file)
    _, line, header = next(
        _rows(rest, delimiter, start + 1, start + 1 + bool(declared)), (0, 0, [])
    )
    labels = column_labels(header)
    number, line = start + 2, line + 1 + len(re.findall(r"\r\n?|\n", delimiter.join(header)))
    if labels and len(labels) == len(header) and delimiter in _DELIMITERS:
        waiting, schema = deque(filter(None, ["".join(unread)])), _schema(labels, names, coded)
        size = min(most_rows, _PLAIN_GAIN * chunk_rows(most_rows, len(labels)))
        for table in plain_tables(file, waiting, delimiter, schema, size):
            yield as_frame(table, np.arange(number, number + len(table)))
            number, line = number + len(table), line + len(table)
        if not waiting and number > start + 2:
            return
        rest = itertools.chain(io.StringIO("".join(waiting), newline=""), file)
    rows = itertools.chain([(start + 1, 0, header)], _rows(rest, delimiter, number, line))
    yield from frames(rows, most_rows, path)


def _schema(labels: list[str], names: Collection[str], coded: Collection[str]) -> Any:
    """Encode the columns that alone spell one of `coded`. Of two such, one is kept as an id."""
    spelled = dict(zip(labels, map(Names(names).named, labels), strict=True)) if coded else {}
    counts = Counter(spelled.values())
    chosen = {label for label, name in spelled.items() if name in coded and counts[name] == 1}
    return pa.schema((n, CODED_TEXT if n in chosen else pa.large_string()) for n in labels)


def _rows(lines: Iterator[str], delimiter: str, first_row: int, first_line: int) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for number, row in enumerate(reader, first_row):
            yield number, line, row
            line = first_line + reader.line_num
    except csv.Error as error:
        raise ParseError(
            f"Cannot split the row into cells ({error}). Check that each quote is closed, with a "
            "delimiter right after it, and that quotes inside a quoted cell are doubled.",
            line=line,
        ) from None


def _layout(top: list[str], delimiters: str, names: Collection[str], path: Path) -> tuple[int, str]:
    """Return the position of the header's line, and the delimiter."""
    if not top:
        return 0, delimiters[0]
    split = {mark: [_row(top[i:], mark) for i in range(len(top))] for mark in delimiters}
    counts = {mark: max(count_names(rows, names)) for mark, rows in split.items()}
    starts = {
        mark: header_position(rows, names)
        for mark, rows in split.items()
        if counts[mark] == max(counts.values())
    }
    # A line of bare delimiters looks like a title to every other delimiter.
    blank = len(list(itertools.takewhile(lambda line: not line.strip(delimiters + ' "\r\n'), top)))
    start = min(max(min(starts.values()), blank), len(top) - 1)
    # A mark inside a quoted label splits the header too, but leaves a piece that ends in a quote.
    possible = [mark for mark in starts if len(split[mark][start]) > 1] or [next(iter(starts))]
    possible = [
        m for m in possible if not any(c.endswith('"') for c in split[m][start])
    ] or possible
    delimiter = possible[0] if len(possible) == 1 else _sniffed(top[start:], possible)
    warn_of_skipped(split[delimiter], start, path)
    return start, delimiter


def _row(lines: list[str], delimiter: str) -> list[str]:
    """Split the row that starts on the first line. One that cannot be split is one cell."""
    try:
        return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return lines[:1]


def _sniffed(lines: list[str], possible: list[str]) -> str:
    """Choose among several delimiters that each split the header."""
    import clevercsv

    sample = "".join(lines[:_SNIFFED])
    dialect = clevercsv.Detector().detect(sample, delimiters=possible, method="consistency")
    if dialect is None or dialect.delimiter not in possible:
        raise ParseError(
            f"The delimiter could be {' or '.join(map(repr, possible))}. Add a first line that "
            f"says which, such as sep={possible[0]}"
        )
    return str(dialect.delimiter)
