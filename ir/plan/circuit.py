"""Many small contractions, written out entry by entry so that they run as a few operations."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from mncbn.ir.values import Ints

if TYPE_CHECKING:
    from mncbn.ir.plan.steps import Fill, Op

#: The rows that every circuit starts with.
ZERO_ROW, ONE_ROW = 0, 1


class Level(NamedTuple):
    """New rows, each a sum of products of two rows of earlier levels.

    Under an `operation`, a row's terms are not summed, but are that operation's operands.
    """

    #: The rows to multiply, of shape `(2, terms)`.
    factors: Ints
    #: Where the terms of each new row begin.
    starts: Ints
    operation: Op | Fill | None = None


@dataclass(frozen=True, eq=False)
class Circuit:
    """Fills an array, a row for each entry: 0, 1, rows of the operands, and then each level."""

    #: The entries taken from each operand; None for all.
    picks: tuple[Ints | None, ...]
    levels: tuple[Level, ...]
    rows: int
    #: The rows that make the result; None for all.
    kept: Ints | None


class Piece(NamedTuple):
    """Consecutive rows of a flat array."""

    start: int
    stop: int
