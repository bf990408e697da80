"""The reader of Ergo files: parents, tables, and then the names of variables and states."""

from __future__ import annotations

from mncbn.compiler.formats.common.builder import NetworkBuilder
from mncbn.compiler.formats.common.files import Source
from mncbn.compiler.formats.uai.words import Words, numbered
from mncbn.ir.networks.base import MAX_AXES
from mncbn.ir.networks.network import Network


def read(source: Source) -> Network:
    """Read a network. Where the file gives no names, they are "0", "1", ..."""
    words = Words(source.uncommented())
    sizes = words.cardinalities()
    parents = [
        words.indices(len(sizes), f"the parents of variable {child}", MAX_AXES - 1)
        for child in range(len(sizes))
    ]
    tables, lines = [], []
    for child, others in enumerate(parents):
        shape = [sizes[variable] for variable in (*others, child)]
        tables.append(words.table(shape, f"the table of variable {child}"))
        lines.append(words.line(back=tables[-1].size))

    builder = NetworkBuilder(source.path)
    if words.left:
        named = [(words.take(1, "the variables' names")[0], words.line()) for _ in sizes]
        for (name, line), size in zip(named, sizes, strict=True):
            builder.declare(name, words.take(size, f"the states of {name!r}"), line)
        words.finish("the states' names, which are one word each")
    else:
        for name, states in numbered(sizes).items():
            builder.declare(name, states, 1)
    names = list(builder.variables)
    for name, others, table, line in zip(names, parents, tables, lines, strict=True):
        builder.define(name, [names[other] for other in others], line, table)
    return builder.build()
