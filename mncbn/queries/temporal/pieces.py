"""Cuts long sequences into pieces, which run side by side as if they were many sequences.

Most chains forget: after some dozens of steps, the carry is the same whatever it started as. So
each piece guesses its first carry from the last few steps before it. The guess is then checked
against what that neighbour really hands on. If the two agree in every entry up to rounding, the
results are those of one run from end to end. A chain that does not forget gets such a run.
"""

from __future__ import annotations

import bisect
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from mncbn.ir.values import Ints
from mncbn.runtime.evidence import Evidence
from mncbn.runtime.masks import Masks, Operand, Result
from mncbn.runtime.runners.steps import Carried, Looped

#: Runs steps in time on some operands, given how many sequences reach each.
Run: TypeAlias = Callable[[Sequence[Operand | Carried], Ints], Looped]
_Columns = TypeVar("_Columns", bound=Operand | Carried)

#: So many pieces of all the sequences run side by side, and fewer than a quarter would not pay.
_WIDTH, _FEWEST_PIECES = 64, 4
#: The steps of the shortest piece. A guess takes a share of a piece's, and at least so many.
_SHORTEST, _GUESS_SHARE, _GUESS_STEPS = 256, 8, 96
#: Two carries agree if they differ no more than the steps of the shortest piece may round.
_TOLERANCE = _SHORTEST * np.finfo(float).eps
#: The pieces run again, from their neighbours' carries, while that shrinks the gap so many times.
_PROGRESS = 1000


def cuts(counts: Ints) -> Iterator[tuple[int, int]]:
    """Divide steps of `counts` sequences into stretches. Yield the steps and the pieces of each."""
    done = 0
    if len(counts) >= _FEWEST_PIECES * _SHORTEST:
        for width in range(min(counts[0], _WIDTH // _FEWEST_PIECES), 0, -1):
            first, end = (
                bisect.bisect_left(counts, -count, key=operator.neg) for count in (width, width - 1)
            )
            pieces = min(_WIDTH // width, (end - first) // _SHORTEST)
            if pieces >= _FEWEST_PIECES and 4 * pieces * width >= _WIDTH:
                if first > done:
                    yield first - done, 1
                done = end - (end - first) % pieces
                yield done - first, pieces
    if done < len(counts):
        yield len(counts) - done, 1


def interleaved(array: Result, pieces: int, width: int = 1) -> Result:
    """Cut columns into equal `pieces`, and take `width` columns from each in turn."""
    rows, columns = array.shape
    parts = array.reshape(rows, pieces, columns // (pieces * width), width)
    return parts.swapaxes(1, 2).reshape(rows, columns)


def interleaved_cases(evidence: Evidence, pieces: int, width: int = 1) -> Evidence:
    """As `interleaved`, for findings."""
    if pieces == 1:
        return evidence
    weights = {name: interleaved(a.T, pieces, width).T for name, a in evidence.weights.items()}
    return Evidence(evidence.variables, interleaved(evidence.indices.T, pieces, width).T, weights)


class Pieces:
    """The steps of `width` sequences, whose operands and results have their columns interleaved."""

    def __init__(self, run: Run, counts: Ints, pieces: int, *, reverse: bool) -> None:
        self._run, self._counts, self._pieces, self._reverse = run, counts, pieces, reverse
        self._width, self._length = int(counts[0]), len(counts) // pieces
        #: The columns of one step of all the pieces, and of all the steps.
        self._across, self._total = pieces * self._width, len(counts) * self._width
        #: The place of the operand that the loop carries. The masks, and any pasts, come before.
        self._carried = 1 + reverse

    def side_by_side(self, operands: Sequence[Any]) -> Looped | None:
        """Run the pieces at once. Return None if the chain does not forget."""
        given = operands[self._carried]
        if given.wide:
            return None
        looped, gap = self._guess(operands), np.inf
        guesses = self._last_carries(looped)
        while not guesses.wide:
            size = len(looped.taken.rows)
            given_rows = [given.rows[:size]] if given.rows.size else []
            inner = self._inner(guesses.rows[:size])
            starts = np.hstack([inner, *given_rows] if self._reverse else [*given_rows, inner])
            looped = self._run(self._with(operands, starts), np.full(self._length, self._across))
            if (guesses := self._last_carries(looped)).wide:
                break
            before, gap = gap, _gap(inner, self._inner(guesses.rows[:size]))
            if gap <= _TOLERANCE:
                return looped
            if not gap * _PROGRESS < before:
                break
        return None

    def end_to_end(self, operands: Sequence[Any]) -> Looped:
        """Run the pieces one after the other."""
        own = [
            operand if place == self._carried else self._moved(operand, self._length)
            for place, operand in enumerate(operands)
        ]
        results, taken, handed = self._run(own, self._counts)
        results = [self._moved(a, self._pieces) if a.ndim == 2 else a for a in results]
        return Looped(results, self._moved(taken, self._pieces), self._moved(handed, self._pieces))

    def _guess(self, operands: Sequence[Any]) -> Looped:
        """Run the few steps that each piece takes last, from a carry that says nothing."""
        steps = max(self._length // _GUESS_SHARE, _GUESS_STEPS)
        columns = steps * self._across
        among = slice(columns) if self._reverse else slice(self._total - columns, self._total)
        few = [
            a._replace(rows=a.rows[:, among]) if isinstance(a, Carried) else a[:, among]
            for a in operands
        ]
        # Going back, a sequence that is handed nothing ends there.
        size = len(operands[self._carried].rows)
        even = np.full((size, self._across), 1 / max(size, 1))
        blank = np.empty((0, 0), np.int32) if self._reverse else even
        return self._run(self._with(few, blank), np.full(steps, self._across))

    def _with(self, operands: Sequence[Any], carry: Result) -> list[Any]:
        return [*operands[: self._carried], Carried(carry), *operands[self._carried + 1 :]]

    def _last_carries(self, looped: Looped) -> Carried:
        """Return what each piece handed on."""
        first = 0 if self._reverse else looped.handed.rows.shape[1] - self._across
        return looped.handed.columns(first, self._across)

    def _inner(self, carries: Result) -> Result:
        """Keep those that another piece takes."""
        return carries[:, self._width :] if self._reverse else carries[:, : -self._width]

    def _moved(self, array: _Columns, pieces: int) -> _Columns:
        """Interleave columns. As many `pieces` as a piece has steps put them back in order."""
        moved: Any
        if isinstance(array, Masks):
            moved = Masks(array.layout, interleaved_cases(array.evidence, pieces, self._width))
        elif isinstance(array, Carried):
            moved = array._replace(rows=self._moved(array.rows, pieces))
        else:
            moved = interleaved(array[:, : self._total], pieces, self._width)
        return moved  # type: ignore[no-any-return]


def _gap(guessed: Result, found: Result) -> float:
    """Return the largest relative difference in any entry. Between two states it is 1."""
    differ = guessed != found
    if guessed.dtype.kind != "f" or not differ.any():
        return float(differ.any())
    a, b = guessed[differ], found[differ]
    return float((abs(a - b) / np.maximum(a, b)).max())
