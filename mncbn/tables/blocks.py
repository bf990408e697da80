"""Blocks of text in which each line is a case, split by pyarrow with no Python for a line."""

from __future__ import annotations

import csv
import itertools
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mncbn.evidence.columns import CODED_TEXT
from mncbn.tables.rows import LEAST_ROWS, cleaned

#: The characters in a block, but for the rest of its last line.
_BLOCK = 2**20
#: pyarrow splits this many bytes of a block at a time, which fit the cache.
_PIECE = 2**18
#: Blocks are split on this many threads at most. More would only wait for the caller.
_THREADS = 4


def plain_tables(
    file: TextIO, waiting: deque[str], delimiter: str, schema: Any, rows: int
) -> Iterator[Any]:
    """Yield Arrow tables of `rows` cases, and then the remainder, while each line is one case.

    `waiting` holds the text that has been read from `file` and is in no table: before, and after.
    """
    held = pa.Table.from_batches([], schema)
    for table in _split(file, waiting, delimiter, schema):
        held = pa.concat_tables([held, table])
        while len(held) >= rows:
            yield held.slice(0, rows)
            held = held.slice(rows)
    if len(held):
        yield held


def _split(file: TextIO, waiting: deque[str], delimiter: str, schema: Any) -> Iterator[Any]:
    """Yield a table for each block. The next ones are split while the caller works."""
    threads, size = min(pa.cpu_count(), _THREADS), _BLOCK * _widening(schema)
    # Only this thread reads, so that Ctrl-C ends a wait on a pipe.
    unread = iter(lambda: file.read(size) + file.readline(), "")
    with ThreadPoolExecutor(threads) as pool:
        jobs = deque(pool.submit(_plain_table, text, delimiter, schema) for text in waiting)
        while True:
            for text in itertools.islice(unread, threads + 1 - len(jobs)):
                waiting.append(text)
                jobs.append(pool.submit(_plain_table, text, delimiter, schema))
            if not jobs or (table := jobs.popleft().result()) is None:
                return
            waiting.popleft()
            yield table


def _widening(schema: Any) -> int:
    """Return how many times larger a block must be, to hold enough lines of a wide table."""
    return 1 + len(schema) * LEAST_ROWS // 2**18


def _plain_table(text: str, delimiter: str, schema: Any) -> Any:
    """Return an Arrow table of clean text, or None unless each line is a case with every cell."""
    if '"' in text and not _quotes_are_plain(text, delimiter):
        return None
    labels, piece = schema.names, _PIECE * _widening(schema)
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(column_names=labels, use_threads=False, block_size=piece),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=schema, check_utf8=False),
        )
    except pa.ArrowInvalid:  # A row of another length, whose line pyarrow does not tell.
        return None
    columns = [column.chunk(0) for column in table.combine_chunks().columns]
    texts = pa.chunked_array(c.dictionary if c.type == CODED_TEXT else c for c in columns)
    if pc.max(pc.binary_length(texts)).as_py() > csv.field_size_limit():
        return None
    columns = list(map(cleaned, columns))
    return None if _has_empty_row(columns) else pa.table(columns, labels)


def _quotes_are_plain(text: str, delimiter: str) -> bool:
    """Tell whether quotes stand only around whole cells of one line. pyarrow lets others pass."""
    ends = rf"{re.escape(delimiter)}\r\n"
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"{ends}]*)'
    block = pa.array([text], pa.large_string())
    return bool(pc.match_substring_regex(block, rf"^{cell}(?:[{ends}]{cell})*$")[0].as_py())


def _has_empty_row(columns: list[Any]) -> bool:
    rows = np.arange(len(columns[0]))
    for column in columns:
        if column.type == CODED_TEXT:
            empty = pc.binary_length(column.dictionary).to_numpy() == 0
            rows = rows.compress(empty.take(column.indices.to_numpy().take(rows)))
        else:
            rows = rows.compress(pc.binary_length(column).to_numpy().take(rows) == 0)
        if not len(rows):
            return False
    return True
