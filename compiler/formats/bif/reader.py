"""The reader of BIF, the Bayesian Interchange Format, in all its dialects."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from urllib.parse import unquote

from mncbn.compiler.formats.bif import syntax
from mncbn.compiler.formats.common.builder import NetworkBuilder
from mncbn.compiler.formats.common.files import Source
from mncbn.compiler.formats.common.numeric import SCALE, as_property_says
from mncbn.compiler.formats.common.probability import local_model
from mncbn.compiler.formats.common.skipped import notes_in, unread
from mncbn.compiler.formats.common.tables import Scope
from mncbn.ir.models.base import LocalModel
from mncbn.ir.networks.network import Network
from mncbn.ir.values import Floats

#: BIF has no escapes. This property of the network says that its strings have those of a URL.
ESCAPES = ("mncbn_escapes", "percent")


def read(source: Source) -> Network:
    """Read a BIF file."""
    blocks = syntax.parse(source.uncommented("//", string=syntax.STRING))
    first = blocks[0] if blocks else None
    if isinstance(first, syntax.NetworkBlock) and ESCAPES in first.properties.items():
        blocks = [_unescaped(block) for block in blocks]
    builder = NetworkBuilder(source.path, zero_rows=True)
    for block in blocks:
        if isinstance(block, syntax.NetworkBlock):
            builder.metadata.update(name=block.name, comment=notes_in(block.properties)["comment"])
        elif isinstance(block, syntax.VariableBlock) and not block.properties:
            builder.declare(block.name, block.states, block.line)
        elif isinstance(block, syntax.VariableBlock):
            states = as_property_says(block.states, block.properties.get(SCALE, ""))
            builder.declare(block.name, states, block.line, **notes_in(block.properties))
    for block in blocks:
        if isinstance(block, syntax.ProbabilityBlock):
            builder.define(block.child, block.parents, block.line, partial(_model, builder, block))
        elif block.properties:
            source.skipped.update(unread(block.properties))
    builder.fill_missing_models()
    return builder.build()


def _model(
    builder: NetworkBuilder, block: syntax.ProbabilityBlock, scope: Scope
) -> LocalModel | Floats:
    """Read a full table in the usual spelling as a whole, and anything else row by row."""
    if block.table:
        if block.runs or block.default:
            raise scope.error("A 'table' gives every row; remove it, or the other rows.")
        return scope.child_slowest(scope.shaped(block.table.numbers(), block.table.line))
    only_rows = len(block.runs) == 1 and not (block.default or block.is_max or block.escaped)
    if only_rows and (table := scope.plain_table(block.runs[0].text)):
        return table
    return local_model(builder, scope, list(block.rows()), block.default, is_max=block.is_max)


def _unescaped(block: syntax.AnyBlock) -> syntax.AnyBlock:
    if isinstance(block, syntax.ProbabilityBlock):
        child, *parents = map(unquote, (block.child, *block.parents))
        return replace(block, child=child, parents=parents, escaped=True)
    if isinstance(block, syntax.VariableBlock):
        block = block._replace(states=tuple(map(unquote, block.states)))
    properties = {key: unquote(value) for key, value in block.properties.items()}
    return block._replace(name=unquote(block.name), properties=properties)
