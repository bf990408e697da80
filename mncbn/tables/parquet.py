"""The cases of a Parquet file, or of a folder of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa

from mncbn.ir.errors import ParseError
from mncbn.tables.rows import chunk_rows, refuse_repeats


def parquet_frames(
    source: Any, most_rows: int, on_progress: Callable[[float], None]
) -> Iterator[pd.DataFrame]:
    """Yield the cases of an open file or of a folder's `Path`, as `read_chunks` does."""
    # Until pandas has converted one of its own types, pyarrow does not know them, and would read
    # intervals as pairs and periods as bare counts.
    pa.array(pd.arrays.IntervalArray.from_breaks([0, 1]))
    what, opened = ("folder", _folder) if isinstance(source, Path) else ("file", _file)
    try:
        (schema, total, batches), done = opened(source, most_rows), 0
        refuse_repeats(schema.names)
        for batch in filter(len, batches) if total else [schema.empty_table()]:
            # Without pandas' metadata, a saved index is a column like any other id.
            frame = batch.to_pandas(ignore_metadata=True, types_mapper=_dtype)
            for field in batch.schema:
                if _is_range(field.type):
                    frame[field.name] = frame[field.name].astype("string")
            frame.index = pd.RangeIndex(done + 1, done + 1 + len(frame))
            done += len(frame)
            on_progress(done / total if total else 1.0)
            yield frame
    except pa.ArrowException as error:
        raise ParseError(f"Cannot read the {what} as Parquet: {error}") from None


def _file(file: BinaryIO, most_rows: int) -> tuple[Any, int, Iterator[Any]]:
    """Return the schema, the number of rows, and their batches."""
    import pyarrow.parquet as pq  # With its file systems, it takes 13 MiB that text does without.

    reader = pq.ParquetFile(file)
    schema = reader.schema_arrow
    return schema, reader.metadata.num_rows, reader.iter_batches(chunk_rows(most_rows, len(schema)))


def _folder(path: Path, most_rows: int) -> tuple[Any, int, Iterator[Any]]:
    """Do as `_file` does. A subfolder `ward=007` gives its rows a column of text."""
    import pyarrow.dataset as ds

    found = ds.dataset(path, partitioning="hive")
    if not found.files:
        raise ParseError("The folder holds no Parquet files. Name one file of cases.")
    # By default pyarrow would keep only the first file's columns, and take 007 for 7.
    stored = [part.physical_schema for part in found.get_fragments()]
    keys = [(name, pa.string()) for name in found.schema.names if name not in stored[0].names]
    schema = pa.unify_schemas([*stored, pa.schema(keys)], promote_options="permissive")
    hive = ds.partitioning(pa.schema(keys), flavor="hive")
    parts = sorted(ds.dataset(path, schema, partitioning=hive).get_fragments(), key=_place)
    size = chunk_rows(most_rows, len(schema))
    batches = (batch for part in parts for batch in part.to_batches(schema, batch_size=size))
    return schema, sum(part.count_rows() for part in parts), batches


def _place(part: Any) -> list[str | int]:
    """Put part.2 before part.10, as the rows were written."""
    return [int(t) if i % 2 else t for i, t in enumerate(re.split("([0-9]+)", part.path))]


def _dtype(kind: Any) -> pd.ArrowDtype | None:
    # NumPy's types would round a long integer id in just those chunks where one is missing.
    # Arrow's would widen a float32, so that 0.1 no longer names the state "0.1".
    plain = pa.types.is_dictionary(kind) or pa.types.is_floating(kind)
    return None if plain or _is_range(kind) else pd.ArrowDtype(kind)


def _is_range(kind: Any) -> bool:
    return getattr(kind, "extension_name", "") in ("pandas.interval", "pandas.period")
