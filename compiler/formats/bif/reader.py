"""The reader of BIF, the Bayesian Interchange Format, in all its dialects."""

from __future__ import annotations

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
    network, variables, blocks = syntax.parse(source.uncommented("//", string=syntax.STRING))
    if ESCAPES in network.properties.items():
        network, *variables = map(_unescaped, (network, *variables))
        for block in blocks:
            block.child, *block.parents = map(unquote, (block.child, *block.parents))
            block.escaped = True
    builder = NetworkBuilder(source.path, zero_rows=True)
    builder.metadata.update(name=network.name, comment=notes_in(network.properties)["comment"])
    source.skipped.update(unread(network.properties))
    for name, states, line, properties in variables:
        if properties:
            scaled = as_property_says(states, properties.get(SCALE, ""))
            builder.declare(name, scaled, line, **notes_in(properties))
            source.skipped.update(unread(properties))
        else:
            builder.declare(name, states, line)
    for block in blocks:
        builder.define(block.child, block.parents, block.line, partial(_model, builder, block))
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


def _unescaped(block: syntax.Declaration) -> syntax.Declaration:
    name, *states = map(unquote, (block.name, *block.states))
    properties = {key: unquote(value) for key, value in block.properties.items()}
    return syntax.Declaration(name, tuple(states), block.line, properties)
