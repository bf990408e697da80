"""Tokens on demand, for a syntax so simple that building a parser would outlast reading a file."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from mncbn.ir.errors import ParseError

_WORD = re.compile(r"\S{1,30}")


class Terminal(NamedTuple):
    """A kind of token: what a modeller calls it, and a pattern for it and the space after it."""

    phrase: str
    pattern: re.Pattern[str]


def terminal(phrase: str, pattern: str) -> Terminal:
    """Return the terminal that matches `pattern`."""
    return Terminal(phrase, re.compile(rf"({pattern})\s*"))


def literal(text: str) -> Terminal:
    """Return the terminal that is spelt `text`."""
    return terminal(repr(text), re.escape(text))


class Scanner:
    """Takes tokens in order. An error lists all that were asked for in vain at that place."""

    def __init__(self, text: str) -> None:
        self._text, self._position = text, len(text) - len(text.lstrip())
        self._missed: list[Terminal] = []
        self._line, self._counted = 1, 0

    @property
    def line(self) -> int:
        """The line on which the next token starts."""
        self._line += self._text.count("\n", self._counted, self._position)
        self._counted = self._position
        return self._line

    @property
    def finished(self) -> bool:
        """Whether no token is left."""
        return self._position == len(self._text)

    def accept(self, wanted: Terminal) -> str:
        """Take the next token if it is of this kind. If not, return the empty string."""
        if match := wanted.pattern.match(self._text, self._position):
            self._position = match.end()
            self._missed.clear()
            return match[1]
        self._missed.append(wanted)
        return ""

    def skim(self, tokens: re.Pattern[str]) -> tuple[str, ...]:
        """Take several tokens and the space after them at once, and return the pattern's groups.

        If they do not match, nothing is taken, and no error will mention them.
        """
        if not (match := tokens.match(self._text, self._position)):
            return ()
        self._position = match.end()
        self._missed.clear()
        return match.groups("")

    def expect(self, *sequence: Terminal) -> str:
        """Take one token of each kind in turn, and return the last."""
        for wanted in sequence:
            if not (token := self.accept(wanted)):
                phrases = (missed.phrase for missed in self._missed)
                raise syntax_error(phrases, self._text, self._position)
        return token


def syntax_error(phrases: Iterable[str], text: str, position: int, advice: str = "") -> ParseError:
    """Say what could stand at `position`, and what does."""
    *others, last = sorted(set(phrases))
    expected = f"Expected {', '.join(others)} or {last}" if others else f"Expected {last}"
    if (found := _WORD.search(text, position)) is None:
        return ParseError(f"{expected}, but the file ends.", line=text.rstrip().count("\n") + 1)
    message = f"{expected}, but found {found[0]!r}. {advice}".rstrip()
    return ParseError(message, line=text.count("\n", 0, position) + 1)
