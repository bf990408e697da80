"""Bytes that are not UTF-8: harmless in a comment, and named as the cause anywhere else."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterator

from mncbn.compiler.formats.common.files import STRAY, Source
from mncbn.ir.errors import ModelError, ParseError
from mncbn.ir.networks.base import BaseNetwork

_NOT_UTF8 = f"The file has a byte that is not UTF-8 text, shown as {STRAY}. Save it as UTF-8."


@contextlib.contextmanager
def blaming_stray_bytes(source: Source) -> Iterator[None]:
    """Add the encoding as the cause to an error that a stray byte has led to."""
    try:
        yield
    except (ParseError, ModelError) as error:
        # UTF-16 starts with stray bytes, and may then fail in any way.
        if STRAY not in str(error) + source.text[:1] or not source.has_stray_bytes():
            raise
        if isinstance(error, ParseError):
            raise ParseError(f"{error.message} {_NOT_UTF8}", line=error.line) from None
        raise ModelError(f"{error} {_NOT_UTF8}", error.variable) from None


def refuse_stray_names(net: BaseNetwork, source: Source) -> None:
    """Refuse a name or a state that holds a stray byte. `blaming_stray_bytes` adds the cause."""
    for name in itertools.chain(net._nodes, *net.variables.values()):
        if STRAY in name and name.encode(errors="replace") not in source.data:
            if not source.has_stray_bytes():
                return
            text = source.text
            # A comment may well mention the name before the line that declares it.
            found = re.search(rf"(?m)^(?![ \t]*(?:[%#]|/[/*])).*?{re.escape(name)}", text)
            line = text.count("\n", 0, found.start()) + 1 if found else None
            raise ParseError(f"Cannot read the name {name!r:.80}.", line=line)
