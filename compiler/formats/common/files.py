"""Files on disk: read within a limit on size, and replaced atomically."""

from __future__ import annotations

import contextlib
import gzip
import io
import os
import re
import shutil
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from mncbn.ir.errors import MncbnError, ParseError, TooLargeError
from mncbn.ir.plan.lazy import cached_property
from mncbn.ir.text import byte_size

#: The most bytes in a model file, after gunzip. The largest bnlearn network has under 6 MB.
MAX_FILE_SIZE = 2**28
#: What a byte that is not UTF-8 is read as. It does no harm outside a name or a number.
STRAY = "\N{REPLACEMENT CHARACTER}"
_MAX_LINKS = 40


@dataclass(frozen=True)
class Source:
    """What a reader is given: a file's name, for messages, and its contents after gunzip."""

    path: str
    data: bytes
    #: The reader adds the keys and tags that it passes over, for `convert` to report.
    skipped: set[str] = field(default_factory=set)

    @cached_property
    def text(self) -> str:
        """The contents as text whose lines end in a line feed."""
        return io.TextIOWrapper(io.BytesIO(self.data), "utf-8-sig", "replace").read()

    def uncommented(self, marker: str = "", *, string: str = "", blocks: bool = True) -> str:
        """Return `text` with its comments blanked out, and every line at its own number.

        A comment runs from `marker` to the end of the line or, with `blocks`, from `/*` to `*/`.
        None starts inside a match of the pattern `string`.
        """

        def blank(match: re.Match[str]) -> str:
            found = match[0]
            if found.startswith("/*") and not found.endswith("*/", 2):
                line = match.string.count("\n", 0, match.start()) + 1
                raise ParseError("This comment never ends; close it with */.", line=line)
            return found if found.startswith('"') else " " + "\n" * found.count("\n")

        text = self.text
        if not ((marker and marker in text) or (blocks and "/*" in text)):
            return text
        # Were the closing quote required, each escaped quote of an open string would start
        # another search to the end of the file.
        patterns = [f"{string}?"] if string else []
        patterns += [f"{re.escape(marker)}.*"] if marker else []
        patterns += [r"/\*(?s:.*?)(?:\*/|\Z)"] if blocks else []
        return re.sub("|".join(patterns), blank, text)

    def has_stray_bytes(self) -> bool:
        """Tell whether `text` has a `STRAY` that the file does not spell out."""
        return self.text.count(STRAY) > self.data.count(STRAY.encode())


def read_source(path: Path) -> Source:
    """Read a file, but no further than the limit."""
    with reading(path), gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
        data = file.read(MAX_FILE_SIZE + 1)
    if len(data) > MAX_FILE_SIZE:
        raise ParseError(f"The contents pass the limit of {byte_size(MAX_FILE_SIZE)} for a model.")
    return Source(str(path), data)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read or gunzip `path` into a `ParseError`, and name `path` in any other."""
    try:
        yield
    except ParseError as error:
        error.path = str(path)
        raise
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ParseError(
            f"Cannot gunzip the file: {error}. Fetch it again, or drop .gz from its name if it is "
            "not gzipped as a whole.",
            str(path),
        ) from None
    except OSError as error:
        raise ParseError(f"Cannot read the file: {error.strerror or error}.", str(path)) from None


def write_text(path: Path, text: str) -> None:
    """Write a file that `read_source` can read."""
    try:
        data = text.encode()
    except UnicodeEncodeError as error:
        around = text[max(error.start - 20, 0) : error.end + 20]
        raise MncbnError(
            f"{path}: UTF-8 cannot hold {text[error.start]!r}, in {around!r:.80}. "
            "Remove it, or save the network as .mncbn."
        ) from None
    if len(data) > MAX_FILE_SIZE:
        raise TooLargeError(
            f"{path}: The file would hold {byte_size(len(data))}, and no more than "
            f"{byte_size(MAX_FILE_SIZE)} can be loaded. Make the largest tables compact."
        )
    with replacing(path) as file:
        # Without a time stamp, equal networks give equal bytes.
        file.write(gzip.compress(data, 6, mtime=0) if is_gzipped(path) else data)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a draft, whose contents reach `path` if the block ends well.

    A file is replaced, and its permissions and any symbolic link to it stay. A pipe, a device or an
    open descriptor such as /dev/stdout is written to.
    """
    try:
        if (descriptor := _descriptor(path)) is not None:
            # Opened again by name, a file that the shell appends to would start afresh.
            with os.fdopen(os.dup(descriptor), "wb") as stream, held_back(stream) as draft:
                yield draft
        elif path.exists() and not path.is_file():
            with path.open("wb") as stream, held_back(stream) as draft:
                yield draft
        else:
            with _renamed_to(Path(os.path.realpath(path))) as draft:
                yield draft
    except BrokenPipeError:
        raise  # The reader has seen enough, which is no fault.
    except OSError as error:
        raise MncbnError(f"{path}: Cannot write the file: {error.strerror}.") from None


@contextlib.contextmanager
def held_back(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """Open a draft that is copied to `stream` if the block ends well."""
    with tempfile.SpooledTemporaryFile(max_size=2**20) as draft:
        yield draft
        draft.seek(0)
        shutil.copyfileobj(draft, stream)
        stream.flush()


@contextlib.contextmanager
def _renamed_to(target: Path) -> Iterator[IO[bytes]]:
    draft = target.parent / f".{uuid.uuid4().hex}.part"
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _descriptor(path: Path) -> int | None:
    """Return the number of the open file that `path` stands for, as /dev/stdout does for 1."""
    for _ in range(_MAX_LINKS):
        if os.path.realpath(path.parent) == os.path.realpath("/dev/fd") and path.exists():
            return int(path.name) if path.name.isdecimal() else None
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def extension(path: Path) -> str:
    """Return the extension that gives a file's format, which may have `.gz` after it."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_gzipped(path: Path) -> bool:
    """Tell whether a file's name says that it is compressed."""
    return path.suffix.lower() == ".gz"
