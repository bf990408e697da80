"""Variables over time whose model changes in the first steps, as more lags come into reach."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from mncbn.compiler.formats.common.builder import Make, NetworkBuilder
from mncbn.compiler.formats.common.tables import Scope
from mncbn.ir.errors import ParseError
from mncbn.ir.models.table import Table
from mncbn.ir.networks.definitions import Definition, Utility
from mncbn.ir.networks.dynamic import indexed

#: The longest lag of a variable that has several, and so an initial model for each step before it.
MAX_STAGED_LAG = 1000


class Stage(NamedTuple):
    """A model that holds from `step` until the next stage."""

    step: int
    parents: Sequence[str]
    line: int
    make: Make


def define_stages(builder: NetworkBuilder, name: str, stages: Sequence[Stage]) -> None:
    """Give a node its lasting definition, which is the last stage, and then its initial ones."""
    last, several = stages[-1], len(stages) > 2
    if several and last.step > MAX_STAGED_LAG:
        raise ParseError(
            f"{name!r} has several lags, up to {last.step:,}; the limit for that is "
            f"{MAX_STAGED_LAG:,}. Take longer steps.",
            line=last.line,
        )
    builder.define(name, last.parents, last.line, last.make)
    for (first, parents, line, make), following in itertools.pairwise(stages):
        builder.define(indexed(name, first), parents, line, make)
        again = partial(_repeated, builder, indexed(name, first))
        for step in range(first + 1, following.step) if several else ():
            builder.define(indexed(name, step), parents, line, again)


def _repeated(builder: NetworkBuilder, key: str, scope: Scope) -> Definition:
    """Share a definition with a later step, and count each repeat of a table against the limit."""
    if isinstance(builder.definitions[key], Table | Utility):
        builder.reserve(scope)
    return builder.definitions[key]
