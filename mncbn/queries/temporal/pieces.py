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
from typing import Any, TypeAlias

import numpy as np

from mncbn.ir.values import Floats, Ints
from mncbn.runtime.evidence import Evidence
from mncbn.runtime.masks import Operand, Result
from mncbn.runtime.runners.steps import Carried, Looped

#: Runs steps in time on some operands, given how many sequences reach each.
Run: TypeAlias = Callable[[Sequence[Operand | Carried], Ints], Looped]

#: So many pieces of all the sequences run side by side, and fewer than a quarter would not pay.
_WIDTH, _FEWEST_PIECES = 64, 4
#: The steps of the shortest piece. A guess takes a share of a piece's, and at least so many.
_SHORTEST, _GUESS_SHARE, _GUESS_STEPS = 256, 8, 96
#: Two carries agree if they differ no more than the steps of the shortest piece may round.
_TOLERANCE = _SHORTEST * np.finfo(float).eps
#: The pieces may run again, from their neighbours' carries. So many runs cost about as much as
#: one from end to end.
_MOST_RUNS = 6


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


def side_by_side(
    run: Run, operands: Sequence[Any], counts: Ints, pieces: int, *, reverse: bool
) -> Looped | None:
    """Run steps in pieces. Return None if the chain does not forget, or its carry is wide.

    The results have their columns interleaved, and so must all operands but the carried one.
    """
    place = 1 + reverse  # Of that operand. The masks, and any pasts, come before.
    given, width, length = operands[place], int(counts[0]), len(counts) // pieces
    across = pieces * width
    if given.wide:
        return None

    def last_steps(steps: int, carries: Result) -> tuple[Looped, Carried]:
        """Run the steps that each piece takes last. Also return what they hand to other pieces."""
        among = slice(steps * across) if reverse else slice((length - steps) * across, None)
        own = [
            a._replace(rows=a.rows[:, among]) if isinstance(a, Carried) else a[:, among]
            for a in operands
        ]
        own[place] = Carried(carries)
        looped = run(own, np.full(steps, across))
        first = width if reverse else (steps - 1) * across
        rows, wide = looped.handed.columns(first, across - width)
        return looped, Carried(rows[: len(looped.taken.rows)], wide)

    if reverse:  # A sequence that is handed nothing ends there.
        blank: Result = np.empty((0, 0), np.int32)
    else:
        blank = np.full((len(given.rows), across), 1 / len(given.rows))
    guessing = max(length // _GUESS_SHARE, _GUESS_STEPS)
    guesses, before = last_steps(guessing, blank)[1], None
    outer = [given.rows[: len(guesses.rows)]] if given.rows.size else []
    for left in reversed(range(0 if guesses.wide else _MOST_RUNS)):
        carries = [guesses.rows, *outer] if reverse else [*outer, guesses.rows]
        looped, found = last_steps(length, np.hstack(carries))
        if found.wide:
            break
        gaps = _gaps(guesses.rows, found.rows)
        if (gap := gaps.max()) <= _TOLERANCE:
            return looped
        # The share of the gap that a run leaves. At first, a typical guess tells that.
        share = gap / before if before else np.sort(gaps)[len(gaps) // 2] ** (length / guessing)
        if not gap * share**left <= _TOLERANCE:
            break
        guesses, before = found, gap
    return None


def _gaps(guessed: Result, found: Result) -> Floats:
    """Return each carry's largest relative difference in any entry. Between two states it is 1."""
    differ = guessed != found
    gaps: Floats = differ.astype(float)
    if guessed.dtype.kind == "f":
        np.divide(abs(guessed - found), np.maximum(guessed, found), out=gaps, where=differ)
    largest: Floats = gaps.max(axis=0, initial=0)
    return largest
