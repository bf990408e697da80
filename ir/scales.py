"""States that stand for numbers. A scale is a tuple of names, so all else treats it as states."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Literal, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from mncbn.ir.errors import ModelError, listing
from mncbn.ir.models import base
from mncbn.ir.text import NUMBER, plain_number
from mncbn.ir.values import Floats, Ints, read_only

#: What `Scale._locate` gives for a number that is in no state.
OUTSIDE = -1
#: Many numbers find their places among so few values by a comparison with each.
_FEW, _MANY = 32, 1000


class StateName(str):
    """Text that is known to be a state's name, though it may spell a number in another state."""

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)  # Pickles name no private class.


class Scale(tuple[str, ...]):
    """The base of `Intervals` and `Values`.

    A scale equals the plain tuple of its names, and another scale only if their numbers agree too.
    """

    #: Each state's mean, and the length of its range. They are not finite if that is unbounded.
    _centres: Floats
    _widths: Floats
    _has_own_names: bool

    @classmethod
    def _named(cls, names: Iterable[object] | None, defaults: Sequence[str], **fields: Any) -> Self:
        what = f"the names of {cls.__name__}"
        given = defaults if names is None else base.as_sequence(names, what)
        if len(given) != len(defaults):
            raise ModelError(
                f"{cls.__name__} has {len(given):,} name(s), but needs {len(defaults):,}: one for "
                f"each of {listing(defaults)}."
            )
        states = base.distinct(list(map(base.as_state, given)), what)
        pairs = zip(states, defaults, strict=True)
        marked = (StateName(s) if s != d and re.fullmatch(NUMBER, s) else s for s, d in pairs)
        scale = tuple.__new__(cls, marked)
        vars(scale).update(fields, _has_own_names=tuple(scale) != tuple(defaults))
        return scale

    def _arguments(self) -> tuple[Any, ...]:
        raise NotImplementedError

    def _search(self, numbers: Floats) -> Ints:
        raise NotImplementedError

    def _refusal(self, number: object) -> str:
        """Say, after a variable's name, why `number` is in no state."""
        raise NotImplementedError

    def _locate(self, numbers: Floats) -> Ints:
        """Return each number's state, or `OUTSIDE`.

        They are compared in their own precision, so that float32's 0.7 is not below an edge at 0.7.
        """
        with np.errstate(over="ignore"):
            return self._search(numbers)

    @cached_property
    def _misleading_names(self) -> dict[str, int]:
        named = {name: at for at, name in enumerate(self) if re.fullmatch(NUMBER, name.strip())}
        found = self._locate(np.array(list(map(float, named)))).tolist()
        return {name: at for name, at in zip(named, found, strict=True) if at != named[name]}

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Scale):
            return type(other) is type(self) and other._arguments() == self._arguments()
        return tuple.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is read-only; make another")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments()

    def __repr__(self) -> str:
        numbers, names, *closed = self._arguments()
        parts = [f"[{', '.join(map(plain_number, numbers))}]"]
        parts += [f"names={list(names)}"] * self._has_own_names
        parts += ["closed='right'"] * (closed == ["right"])
        return f"{type(self).__name__}({', '.join(parts)})"


class Intervals(Scale):
    """States that are ranges of a number. Give it to a network in place of a list of states.

    Args:
        edges: Rising numbers, one more than the states. The outer two may be infinite, and both
            are included. An edge that is given twice makes a state of that one number.
        names: The states' names; by default such as "20..40".
        closed: Which end of a range belongs to it, "left" or "right".

    >>> list(mncbn.Intervals([20, 40, 90]))
    ['20..40', '40..90']
    """

    edges: tuple[float, ...]
    closed: Literal["left", "right"]

    def __new__(
        cls, edges: ArrayLike, names: Sequence[str] | None = None, closed: str = "left"
    ) -> Self:
        marks = _checked_numbers(edges, "The edges of Intervals", least=2)
        low, high = marks[:-1], marks[1:]
        points = low == high
        wrong = (low > high) | (points & np.isinf(low)) | (points & np.append(points[1:], False))
        if wrong.any() or points.all():
            at = int(wrong.argmax())
            raise ModelError(
                f"The edges of Intervals must rise, but {plain_number(high[at])} follows "
                f"{plain_number(low[at])}."
            )
        if closed not in ("left", "right"):
            raise ModelError(f"closed must be 'left' or 'right', not {closed!r:.80}.")
        ends = itertools.pairwise(map(plain_number, marks))
        with np.errstate(over="ignore", invalid="ignore"):
            centres, widths = read_only(low / 2 + high / 2), read_only(high - low)
        return cls._named(
            names,
            ["..".join(pair) for pair in ends],
            edges=tuple(marks.tolist()),
            closed=closed,
            _centres=centres,
            _widths=widths,
        )

    def _arguments(self) -> tuple[Any, ...]:
        return self.edges, tuple(self), self.closed

    def _search(self, numbers: Floats) -> Ints:
        edges = np.array(self.edges, numbers.dtype)
        found = edges[1:-1].searchsorted(numbers, "right" if self.closed == "left" else "left")
        for position in np.flatnonzero(self._widths == 0):
            found[numbers == edges[position]] = position
        found[~((numbers >= edges[0]) & (numbers <= edges[-1]))] = OUTSIDE
        return found

    def _refusal(self, number: object) -> str:
        low, high = map(plain_number, (self.edges[0], self.edges[-1]))
        return f"runs from {low} to {high}, and {number} is outside that."


class Values(Scale):
    """States that are numbers. Give it to a network in place of a list of states.

    Args:
        numbers: A different finite number for each state, in any order.
        names: The states' names; by default the numbers.

    >>> mncbn.Values([0, 5, 20], ["none", "low", "high"])[1]
    'low'
    """

    numbers: tuple[float, ...]

    def __new__(cls, numbers: ArrayLike, names: Sequence[str] | None = None) -> Self:
        marks = _checked_numbers(numbers, "The numbers of Values", least=1)
        if np.isinf(marks).any():
            raise ModelError("The numbers of Values must be finite. Intervals may be unbounded.")
        return cls._named(
            names,
            base.distinct(list(map(plain_number, marks)), "the numbers of Values"),
            numbers=tuple(marks.tolist()),
            _centres=read_only(marks),
            _widths=read_only(np.zeros(len(marks))),
        )

    def _arguments(self) -> tuple[Any, ...]:
        return self.numbers, tuple(self)

    def _search(self, numbers: Floats) -> Ints:
        if len(self) <= _FEW and len(numbers) >= _MANY:
            # A binary search mispredicts a branch at every step.
            found = np.full(len(numbers), OUTSIDE, np.int8)
            marks = self._centres.astype(numbers.dtype)
            for position in reversed(self._centres.argsort()):
                found += (numbers == marks[position]) * (np.int8(position) - found)
            return found.astype(np.intp)
        order = self._centres.argsort()
        known = self._centres[order].astype(numbers.dtype)
        nearest = known[:-1].searchsorted(numbers)
        return np.where(known[nearest] == numbers, order[nearest], OUTSIDE)

    def _refusal(self, number: object) -> str:
        values = listing(map(plain_number, self.numbers)).replace("'", "")
        return f"takes the values {values}, and {number} is none of them."


def misleading_names(states: tuple[str, ...]) -> dict[str, int]:
    """Return the names that spell a number outside their own state, with the state that has it."""
    return states._misleading_names if isinstance(states, Scale) else {}


def is_ambiguous(states: tuple[str, ...], value: object) -> bool:
    """Tell whether `value` is text that names one state, and spells a number in another."""
    if isinstance(value, StateName):
        return False
    names = misleading_names(states)
    return isinstance(value, str) and names.get(value, names.get(value.strip(), OUTSIDE)) != OUTSIDE


def same_states(a: tuple[str, ...], b: tuple[str, ...]) -> bool:
    """Tell whether two variables have the same names, and the same scale or none."""
    return type(a) is type(b) and a == b


def moments(scale: Scale, probabilities: Floats) -> tuple[Floats, Floats]:
    """Return the mean and the standard deviation along the last axis, with each range uniform.

    Both are NaN where an unbounded range has any probability.
    """
    bounded, p = np.isfinite(scale._widths), np.asarray(probabilities, np.float64)
    centres, widths = (np.where(bounded, a, 0) for a in (scale._centres, scale._widths))
    unit = math.ldexp(0.5, math.frexp(max(abs(centres).max(), widths.max()))[1])  # No overflow.
    centres, widths, p = centres / unit, widths / unit, p / p.sum(axis=-1, keepdims=True)
    mean = np.where((p[..., ~bounded] > 0).any(axis=-1), np.nan, (p * centres).sum(axis=-1))
    variance = (p * ((centres - mean[..., None]) ** 2 + widths**2 / 12)).sum(axis=-1)
    return mean * unit, np.sqrt(variance) * unit


def _checked_numbers(values: object, what: str, least: int) -> Floats:
    numbers = base.as_numbers(values, what)
    if numbers.ndim != 1 or len(numbers) < least or np.isnan(numbers).any():
        raise ModelError(f"{what} must be a list of {least} or more numbers, not {values!r:.80}.")
    return numbers + 0.0  # Minus zero becomes zero.
