"""Where a command's results go: all of them or, if it fails, none."""

from __future__ import annotations

import contextlib
import gzip
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, cast

from mncbn.compiler.formats.common.files import held_back, is_gzipped, replacing
from mncbn.compiler.formats.registry import check_writable
from mncbn.ir.errors import MncbnError


@contextlib.contextmanager
def destination(path: Path | None) -> Iterator[IO[bytes]]:
    """Open a draft that reaches `path`, or else standard output, if the block ends well."""
    with replacing(path) if path else held_back(sys.stdout.buffer) as file:
        if path and is_gzipped(path):
            # Higher levels take several times as long and barely shrink digits.
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as zipped:
                yield cast(IO[bytes], zipped)
        else:
            yield file


def write_text(text: str, path: Path | None) -> None:
    """Write lines of UTF-8 to `path`, or else to standard output."""
    with destination(path) as file:
        file.write(f"{text.rstrip()}\n".encode())


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the lines of a table whose columns are aligned on the left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def write_json(answer: object, path: Path | None) -> None:
    """Write one line of JSON to `path`, or else to standard output."""
    write_text(json.dumps(answer, ensure_ascii=False, allow_nan=False), path)


def check_target(output: Path, inputs: Iterable[Path | None]) -> None:
    """Find, before any work, what would keep its network from being saved."""
    check_writable(output)
    refuse_overwriting(output, inputs)
    if output.is_dir() or not output.parent.is_dir():
        raise MncbnError(f"{output} cannot be written. Name a file in a folder that exists.")


def refuse_overwriting(output: Path | None, inputs: Iterable[Path | None]) -> None:
    """Refuse an output file that is one of the command's inputs."""
    if output and output.is_file():
        for path in inputs:
            if path and path.exists() and output.samefile(path):
                raise MncbnError(
                    f"The results would replace the input {path}. Choose another name."
                )
