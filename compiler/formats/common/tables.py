"""Blocks of numbers, and rows that are placed by their labels.

Numbers stay text until a whole table can go to NumPy at once: a token for each is too slow.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mncbn.ir.errors import ParseError, TooLargeError, listing, suggestion
from mncbn.ir.models.contexts import DefaultTable
from mncbn.ir.models.table import Table
from mncbn.ir.networks.base import check_table_size
from mncbn.ir.values import Floats, Variables

#: A decimal number. Python's `float` would also take `nan`, `1_0` and digits of other scripts.
NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
#: The states of a utility or a factor, whose table is read as that of a child of one state.
ONE_VALUE = ("the value",)
_NOT_NUMERIC = re.compile(r"[^-+.0-9eE,\s]")
_ROW_BYTES = b"-+.0123456789eE,; \t\n"
_POINT = re.compile(rf"\(\s*({NUMBER})[\s,]+({NUMBER})\s*\)")


class Block(NamedTuple):
    """The text of numbers that spaces or commas separate, and the line on which it starts."""

    text: str
    line: int

    def numbers(self) -> Floats:
        """Convert the text."""
        if not _NOT_NUMERIC.search(self.text):
            with contextlib.suppress(ValueError):
                return np.array(_words(self.text), dtype=np.float64)
        words = re.finditer(r"[^\s,]+", self.text)
        wrong = next(word for word in words if not re.fullmatch(NUMBER, word[0]))
        raise ParseError(
            f"Expected a number such as 0.25, but found {wrong[0][:30]!r}.",
            line=self.line + self.text.count("\n", 0, wrong.start()),
        )


class Row(NamedTuple):
    """A distribution, labelled with one state of each parent."""

    states: tuple[str, ...]
    block: Block


@dataclass(slots=True)
class Scope:
    """A child and its parents, all declared, and the place where their model starts."""

    child: str
    parents: tuple[str, ...]
    variables: Variables
    path: str
    line: int
    #: The shape of the full CPT.
    shape: tuple[int, ...] = field(init=False)

    def __post_init__(self) -> None:
        self.shape = tuple([len(self.variables[name]) for name in (*self.parents, self.child)])

    @property
    def stateless(self) -> bool:
        """Whether the child is a utility or a factor."""
        return self.variables[self.child] is ONE_VALUE

    def error(self, problem: str, line: int | None = None) -> ParseError:
        """Return an error about this model."""
        return ParseError(f"In the model of {self.child!r}: {problem}", line=line or self.line)

    def too_large(self, problem: str) -> TooLargeError:
        """Return an error about a model that passes a limit."""
        return TooLargeError(f"{self.path}, line {self.line}: {problem}")

    def check_size(self) -> None:
        """Refuse a full table that is too large to build."""
        remedy = "Give it a default row or a compact model."
        check_table_size(self.child, self.shape, remedy, f"{self.path}, line {self.line}: ")

    def check_state(self, name: str, state: str, line: int) -> None:
        """Refuse a state that the variable `name` lacks."""
        if state not in (states := self.variables[name]):
            raise self.error(f"{name!r} has no state {state!r}. {suggestion(state, states)}", line)

    def shaped(self, numbers: Floats, line: int) -> Floats:
        """Give numbers the shape of the table, which they must fill exactly."""
        self.check_size()
        *parents, child = self.shape
        if len(numbers) != math.prod(self.shape):
            raise self.error(
                f"The table has {len(numbers):,} number(s), but needs {math.prod(self.shape):,}: "
                f"{child} for each of {math.prod(parents):,} row(s).",
                line,
            )
        return numbers.reshape(self.shape)

    def distributions(self, blocks: Sequence[Block]) -> Floats:
        """Convert blocks that each hold one number per state of the child, to a row each."""
        states = self.variables[self.child]
        rows = [_words(block.text) for block in blocks]
        if not any(_NOT_NUMERIC.search(block.text) for block in blocks):
            with contextlib.suppress(ValueError):
                return np.array(rows, dtype=np.float64).reshape(len(blocks), len(states))
        wrong = next(block for block in blocks if len(block.numbers()) != len(states))
        raise self.error(
            f"This row has {len(wrong.numbers())} number(s), but needs {len(states)}: "
            f"one for each of {listing(states)}.",
            wrong.line,
        )

    def first_parent_fastest(self, numbers: Floats) -> Floats:
        """Shape a table in which the child runs fastest, and then the parents as listed."""
        *parents, child = self.shape
        return np.moveaxis(numbers.reshape(*parents[::-1], child).T, 0, -1)

    def child_slowest(self, numbers: Floats) -> Floats:
        """Shape a table in which the child runs slowest, and the last parent fastest."""
        return numbers.reshape(self.shape[-1], -1).T.reshape(self.shape)

    def named(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Turn labels that give the positions of states into their names."""
        states = [{str(n): s for n, s in enumerate(self.variables[p])} for p in self.parents]
        for row in rows:
            if len(row.states) != len(states):
                yield row  # To be refused with the other faults of labels.
                continue
            for parent, known, position in zip(self.parents, states, row.states, strict=True):
                if position not in known:
                    raise self.error(
                        f"The states of {parent!r} are numbered from 0 to {len(known) - 1}, "
                        f"but this row has {position!r:.40}.",
                        row.block.line,
                    )
            yield Row(tuple(map(dict.__getitem__, states, row.states)), row.block)

    def by_label(self, rows: Iterable[Row]) -> dict[tuple[str, ...], Block]:
        """Check the labels of rows, and that none is given twice."""
        known = [frozenset(self.variables[parent]) for parent in self.parents]
        blocks: dict[tuple[str, ...], Block] = {}
        for states, block in rows:
            if states and not known:
                raise self.error(
                    "A label names states of parents, and there is none. Name the parents, or "
                    "write the probabilities without labels, in the order of the states.",
                    block.line,
                )
            if len(states) != len(known):
                raise self.error(
                    f"This row names {len(states)} state(s), but needs one for each parent: "
                    f"{listing(self.parents)}.",
                    block.line,
                )
            if not all(map(frozenset.__contains__, known, states)):
                for parent, state in zip(self.parents, states, strict=True):
                    self.check_state(parent, state, block.line)
            if states in blocks:
                raise self.error(
                    f"The row for {self.describe(states)} is already on line "
                    f"{blocks[states].line}; keep one.",
                    block.line,
                )
            blocks[states] = block
        return blocks

    def table(self, rows: Iterable[Row]) -> Table:
        """Place rows by their labels. Each configuration of the parents needs one."""
        self.check_size()
        blocks, ordered = self.by_label(rows), []
        for states in itertools.product(*(self.variables[parent] for parent in self.parents)):
            if states not in blocks:
                raise self.error(f"The row for {self.describe(states)} is missing; add it.")
            ordered.append(blocks[states])
        return Table(self.distributions(ordered).reshape(self.shape), self.parents)

    def plain_table(self, run: str) -> Table | None:
        """Read rows such as `(a, b) 0.1, 0.9;` all at once, with no object for each.

        Another spelling of the labels gives None, and so does any fault, for `table` to explain.
        """
        self.check_size()
        shape, parts = self.shape, run.replace(")", "(").split("(")
        count, width = len(parts) // 2, shape[-1]
        if '"' in run or count != math.prod(shape[:-1]):
            return None
        rows = dict(zip(map(str.strip, parts[1::2]), parts[2::2], strict=True))
        labels = itertools.product(*map(self.variables.__getitem__, self.parents))
        try:
            ordered = list(map(rows.pop, map(", ".join, labels)))
        except KeyError:
            return None
        # Large tables repeat their rows, and converting a number takes longer than finding that.
        distinct = dict(zip(dict.fromkeys(ordered), itertools.count()))
        if (numbers := _terminated_rows("".join(distinct), len(distinct), width)) is None:
            return None
        if len(distinct) < count:
            numbers = numbers.take(list(map(distinct.__getitem__, ordered)), axis=0)
        return Table(numbers.reshape(shape), self.parents)

    def default_table(self, rows: Iterable[Row], default: Block) -> DefaultTable:
        """Keep the listed rows in their order, with `default` for all others."""
        blocks = self.by_label(rows)
        *listed, last = self.distributions([*blocks.values(), default])
        return DefaultTable(dict(zip(blocks, listed, strict=True)), last, self.parents)

    def describe(self, states: Sequence[str]) -> str:
        """Write a configuration of the parents, as in `a=x, b=y`."""
        return ", ".join(map("=".join, zip(self.parents, states, strict=True))) or "the prior"


def labelled(run: Block, row: re.Pattern[str]) -> Iterator[tuple[str, Block]]:
    """Split a run of rows by a pattern whose two groups are a row's label and its numbers."""
    line = run.line
    for match in row.finditer(run.text):
        yield match[1], Block(match[2], line)
        line += match[0].count("\n")


def read_point(text: str) -> tuple[float, float] | None:
    """Read coordinates such as `(10, 20)`. Any other text gives None."""
    match = _POINT.fullmatch(text)
    return (float(match[1]), float(match[2])) if match else None


def _terminated_rows(text: str, count: int, width: int) -> Floats | None:
    """Convert `count` rows that each end in a semicolon, if each is `width` numbers."""
    words = _words(text.replace(";", " ; "))
    if words[width :: width + 1] != [";"] * count or text.encode().translate(None, _ROW_BYTES):
        return None
    del words[width :: width + 1]
    try:
        return np.fromiter(map(float, words), np.float64, len(words)).reshape(count, width)
    except ValueError:
        return None


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()
