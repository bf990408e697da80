"""A file that is only a run of words, as UAI and Ergo are: counts, indices and tables."""

from __future__ import annotations

import bisect
import contextlib
import itertools
import math
import re
from collections.abc import Sequence

from mncbn.compiler.formats.common.tables import NUMBER, Block
from mncbn.ir.errors import ParseError
from mncbn.ir.networks.base import MAX_AXES, MAX_TABLE_SIZE
from mncbn.ir.text import quantity
from mncbn.ir.values import Floats

#: The most states of all variables together. A few digits could ask for billions of names.
MAX_STATES = 2**22


class Words:
    """Hands out the words of a text in order. A table goes to NumPy whole."""

    def __init__(self, text: str) -> None:
        self._words = text.split()
        #: The number of words on each line.
        self.per_line = [len(line.split()) for line in text.split("\n")]
        self._line_ends = list(itertools.accumulate(self.per_line))
        self._taken = 0

    @property
    def left(self) -> int:
        """The number of words not yet taken."""
        return len(self._words) - self._taken

    def line(self, back: int = 0) -> int:
        """Return the line of the last word taken, or of an earlier one."""
        return bisect.bisect_left(self._line_ends, self._taken - back) + 1

    def error(self, problem: str, back: int = 0) -> ParseError:
        """Return an error about the last word taken, or about an earlier one."""
        return ParseError(problem, line=self.line(back))

    def take(self, count: int, what: str) -> list[str]:
        """Take words as they are."""
        start, self._taken = self._taken, min(self._taken + count, len(self._words))
        if self._taken < start + count:
            raise self.error(
                f"The file ends before the end of {what}. It is cut short, or a count is wrong."
            )
        return self._words[start : self._taken]

    def integers(self, count: int, what: str, low: int = 0, high: int | None = None) -> list[int]:
        """Take whole numbers from `low` to `high`."""
        words, top = self.take(count, what), math.inf if high is None else high
        for position, word in enumerate(words, 1):
            if not (
                word.isascii() and word.isdigit() and len(word) < 19 and low <= int(word) <= top
            ):
                bounds = "" if high is None else f" from {low:,} to {high:,}"
                raise self.error(
                    f"Expected a whole number{bounds} for {what}, but found {word[:30]!r}.",
                    count - position,
                )
        return list(map(int, words))

    def integer(self, what: str, low: int = 0, high: int | None = None) -> int:
        """Take one whole number from `low` to `high`."""
        return self.integers(1, what, low, high)[0]

    def cardinalities(self) -> list[int]:
        """Take the number of variables, and the number of states of each."""
        count = self.integer("the number of variables", 1, MAX_STATES)
        sizes = self.integers(count, "the numbers of states", 1, MAX_STATES)
        if sum(sizes) > MAX_STATES:
            raise self.error(
                f"The variables have {sum(sizes):,} states in all; the limit is {MAX_STATES:,}."
            )
        return sizes

    def indices(self, variables: int, what: str, most: int = MAX_AXES) -> list[int]:
        """Take a count, and then that many distinct variables."""
        count = self.integer(f"the length of {what}", 0, most)
        indices = self.integers(count, what, 0, variables - 1)
        if len(set(indices)) < count:
            raise self.error(f"A variable stands twice in {what}; give it once.")
        return indices

    def table(self, shape: Sequence[int], what: str) -> Floats:
        """Take a count, and then that many non-negative numbers, the last axis fastest."""
        size, needed = self.integer(f"the size of {what}"), math.prod(shape)
        if size != needed:
            raise self.error(
                f"The size of {what} is given as {quantity(size)}, but its variables make it "
                f"{quantity(needed)}. Check them, and the length of the table before."
            )
        if size > MAX_TABLE_SIZE:
            raise self.error(
                f"There are {quantity(size)} entries in {what}; the limit is {MAX_TABLE_SIZE:,}."
            )
        words = self.take(size, what)
        with contextlib.suppress(ParseError):
            values = Block(text := " ".join(words), 1).numbers()
            # A block takes a comma as a separator; here it would be a decimal one.
            if "," not in text and values.min() >= 0 and values.max() < math.inf:
                return values.reshape(shape)
        weights = [bool(re.fullmatch(NUMBER, w)) and 0 <= float(w) < math.inf for w in words]
        position = weights.index(False)
        raise self.error(
            f"Expected a number such as 0.25, finite and not negative, in {what}, "
            f"but found {words[position][:30]!r}.",
            size - 1 - position,
        )

    def only_lines_of_integers_left(self) -> bool:
        """Tell whether words are left, all of them whole numbers on lines of their own."""
        return (
            self.line() < self.line(back=-1)
            and self.left > 0
            and all(word.isdecimal() for word in self._words[self._taken :])
        )

    def finish(self, what: str) -> None:
        """Refuse any word that is left."""
        if self.left:
            (word,) = self.take(1, what)
            raise self.error(
                f"Expected the file to end after {what}, but found {word[:30]!r}. "
                "Delete the rest, or correct the count that leaves it over."
            )


def numbered(sizes: Sequence[int]) -> dict[str, tuple[str, ...]]:
    """Name variables and their states "0", "1", ..."""
    states = {size: tuple(map(str, range(size))) for size in set(sizes)}
    return {str(number): states[size] for number, size in enumerate(sizes)}
