"""`load` and `save`, which choose a format by the file's extension."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mncbn.compiler.collector import collector_paused
from mncbn.compiler.formats.common.files import extension, read_source, reading, write_text
from mncbn.compiler.formats.common.stray_bytes import blaming_stray_bytes, refuse_stray_names
from mncbn.ir.errors import MncbnError, ParseError
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.networks.decisions import InfluenceDiagram
from mncbn.ir.networks.dynamic import DynamicNetwork
from mncbn.ir.networks.kinds import Compilable, checked_kind
from mncbn.ir.networks.markov import MarkovNetwork
from mncbn.ir.networks.network import Network

_XMLBIF = (".xml", ".xmlbif", ".bifxml", ".xbif")
# Functions are named, not imported, so that a format and its parser load on first use.
_READERS = {
    ".mncbn": "language.reader:read",
    ".bif": "bif.reader:read",
    **dict.fromkeys(_XMLBIF, "xmlbif.reader:read"),
    ".net": "hugin.reader:read",
    ".oobn": "hugin.reader:read",
    ".xdsl": "genie.xdsl:read",
    ".dsl": "genie.dsl:read",
    ".xbn": "microsoft.xbn:read",
    ".jgum": "agrum.jgum:read",
    ".dsc": "microsoft.dsc:read",
    ".dne": "netica.reader:read",
    ".dnet": "netica.reader:read",
    ".uai": "uai.reader:read",
    ".erg": "uai.ergo:read",
    ".pgmx": "openmarkov.reader:read",
}
#: Formats that only their own programs read, and what to do about them.
_CLOSED = {
    ".neta": "This is Netica's binary format. Open the file in Netica, choose File > Save As, and "
    "save it as text, with the extension .dne.",
    ".hkb": "This is Hugin's binary format. Open the file in Hugin, and save it as .net.",
    **dict.fromkeys(
        (".pkl", ".bgum", ".o3prm"),
        "Only pyAgrum reads this format. Open it there, and convert it with mncbn.from_pyagrum or "
        "save it as .bifxml.",
    ),
}
_WRITERS = {
    ".mncbn": "language.writer:write",
    ".bif": "bif.writer:write",
    **dict.fromkeys(_XMLBIF, "xmlbif.writer:write"),
    ".net": "hugin.writer:write",
    ".xdsl": "genie.xdsl_writer:write",
    ".uai": "uai.writer:write",
}
#: The formats that can be written of the other kinds of network.
_HOLDERS: Mapping[type, tuple[str, ...]] = {
    MarkovNetwork: (".mncbn", ".uai"),
    DynamicNetwork: (".mncbn", ".xdsl"),
    InfluenceDiagram: (".mncbn", ".xdsl", ".net", *_XMLBIF),
}


# `Any` stands for the other kinds. A type checker then knows the usual result, and still lets
# `isinstance` find the rare one, without demanding that test after every call.
def load(path: str | os.PathLike[str]) -> Network | Any:
    """Read a network in the format of the file's extension, which `.gz` may follow.

    Raises `ParseError` if the file cannot be read, and `ModelError` if what it describes is not a
    valid network. Both give the file and the line.

    Args:
        path: A file such as `.mncbn`, `.bif`, `.xml`, `.net`, `.xdsl`, `.dne` or `.uai`.

    Returns:
        A `Network`, `MarkovNetwork`, `DynamicNetwork` or `InfluenceDiagram`: what the file holds.

    >>> mncbn.save(net, "flu.mncbn")
    >>> mncbn.load("flu.mncbn") == net
    True
    """
    return load_with_skipped(Path(path))[0]


def load_with_skipped(file: Path) -> tuple[Compilable, set[str]]:
    """Return a file's network, and the keys and tags in the file that it has no place for."""
    with reading(file):
        if (suffix := extension(file)) in _CLOSED:
            raise ParseError(_CLOSED[suffix])
        if (reader := _READERS.get(suffix)) is None:
            raise ParseError(f"Cannot tell the format from the name. {_choices(_READERS)}")
        source = read_source(file)
        if suffix == ".bif" and source.text.lstrip().startswith("<"):
            reader = _READERS[".xmlbif"]  # Weka gives XMLBIF this extension.
        with blaming_stray_bytes(source), collector_paused():
            net = _function(reader)(source)
            refuse_stray_names(net, source)
        return net, source.skipped


def save(net: Compilable, path: str | os.PathLike[str]) -> None:
    """Write a network in the format of the file's extension, gzipped if `.gz` follows it.

    An existing file is replaced in one step, or left as it was if saving fails.

    Args:
        net: Its local models become full tables where the format lacks them.
        path: A `.mncbn`, `.bif`, `.xml`, `.net`, `.xdsl` or `.uai` file. Only `.mncbn` keeps every
            local model, and every kind. `.uai` also holds a `MarkovNetwork`, `.xdsl` a
            `DynamicNetwork`, and `.xdsl`, `.net` and `.xml` an `InfluenceDiagram`.

    >>> mncbn.save(net, "flu.bif.gz")
    """
    checked_kind(net, "save(net, path)", BaseNetwork)
    file = Path(path)
    check_writable(file)
    if extension(file) not in (holders := _HOLDERS.get(type(net), tuple(_WRITERS))):
        raise MncbnError(
            f"{file}: This format cannot hold this kind of network. Save the "
            f"{type(net).__name__} as {' or '.join(holders)}."
        )
    write_text(file, _function(_WRITERS[extension(file)])(net))


def check_writable(path: Path) -> None:
    """Refuse a name whose extension has no writer."""
    if extension(path) not in _WRITERS:
        raise MncbnError(f"{path}: Cannot write a format of this name. {_choices(_WRITERS)}")


def _function(name: str) -> Any:
    module, function = name.split(":")
    return getattr(importlib.import_module(f"{__package__}.{module}"), function)


def _choices(formats: Mapping[str, str]) -> str:
    return f"The extension must be one of {', '.join(formats)}, with or without .gz after it."
