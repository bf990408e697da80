"""What writers share: full tables in place of compact models, and the notes on variables."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mncbn.ir.errors import TooLargeError
from mncbn.ir.networks.base import BaseNetwork, check_table_size
from mncbn.ir.text import quantity
from mncbn.ir.values import Floats

#: The most entries in all full tables of a file. At up to 25 bytes each, they can be loaded again.
MAX_WRITTEN_ENTRIES = 10_000_000
_REMEDY = "Save the network as .mncbn, which keeps every local model compact."


def full_tables(
    net: BaseNetwork, limit: int = MAX_WRITTEN_ENTRIES, remedy: str = _REMEDY
) -> Iterator[tuple[str, Floats]]:
    """Yield the name and full table of each chance variable, one at a time, and of each utility.

    A utility's is that of a child of one state. Tables that together pass `limit` are refused by
    this call, before any is built.
    """
    families = list(map(net._family, net.models))
    utilities = {name: utility.values[..., None] for name, utility in net.utilities.items()}
    shapes = {family.child: family.shape for family in families}
    check_shapes(shapes | {name: table.shape for name, table in utilities.items()}, limit, remedy)
    return itertools.chain(((f.child, f.table()) for f in families), utilities.items())


def check_shapes(
    shapes: Mapping[str, Sequence[int]], limit: int = MAX_WRITTEN_ENTRIES, remedy: str = _REMEDY
) -> None:
    """Refuse full tables, by their owners' names, that are too large, alone or together."""
    sizes = {name: math.prod(shape) for name, shape in shapes.items()}
    if (total := sum(sizes.values())) > limit:
        largest = max(sizes, key=sizes.__getitem__)
        raise TooLargeError(
            f"This needs full tables. That of {largest!r} would have {quantity(sizes[largest])} "
            f"entries, and all together {quantity(total)}; the limit is {limit:,}. {remedy}"
        )
    for name, shape in shapes.items():
        check_table_size(name, shape, remedy)


def notes(net: BaseNetwork, name: str) -> dict[str, Any]:
    """Return a variable's label, comment and position, each None if it has none."""
    keys = ("label", "comment", "position")
    return {key: net.metadata.get(f"{key}s", {}).get(name) for key in keys}


def written_rows(table: Floats, separator: str = " ") -> Iterator[str]:
    """Write each distribution of a table, with the fewest digits that read back as its floats."""
    return (separator.join(map(repr, row.tolist())) for row in table.reshape(-1, table.shape[-1]))
