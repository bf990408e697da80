"""One family's cases as weighted rows, which is all that the searches for its model see."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mncbn.ir.models.base import LocalModel
from mncbn.ir.values import Bools, Floats, Ints, Variables

#: Every row starts with at least this count in each entry, since fitting would keep a zero.
LEAST_COUNT = 1e-3


class Scored(NamedTuple):
    """A model over the parents that it uses, with numbers for `fit` to start from."""

    model: LocalModel
    #: In nats, less any charge for naming its parents. Higher is better.
    bic: float
    counts: Counts


@dataclass(frozen=True, eq=False)
class Counts:
    """The rows of a family's table that have cases. In a wide family, those are few of all."""

    child: str
    parents: tuple[str, ...]
    variables: Variables
    #: The parents' states in each row, with the axes (parent, row).
    states: Ints
    #: The weight of the cases, with the axes (row, state of the child).
    weights: Floats

    @classmethod
    def of_cases(
        cls,
        child: str,
        parents: tuple[str, ...],
        variables: Variables,
        codes: Ints,
        weights: Floats,
    ) -> Counts:
        """`codes` has a row of states for each parent and then the child, and no blank."""
        size = len(variables[child])
        rows, examples = distinct(codes[:-1], [len(variables[name]) for name in parents])
        counted = np.bincount(rows * size + codes[-1], weights, len(examples) * size).astype(float)
        return cls(child, parents, variables, codes[:-1, examples], counted.reshape(-1, size))

    def over(self, kept: Collection[str]) -> Counts:
        """Return the counts given some of the parents, in their order here."""
        axes = [axis for axis, name in enumerate(self.parents) if name in kept]
        if len(axes) == len(self.parents):
            return self
        rows, states = np.nonzero(self.weights)
        codes = np.vstack([self.states[axes][:, rows], states])
        parents = tuple(self.parents[axis] for axis in axes)
        return self.of_cases(self.child, parents, self.variables, codes, self.weights[rows, states])

    def table(self) -> Floats:
        """Return the counts with the axes `(*parents, child)`."""
        table = np.zeros((*self.sizes, self.weights.shape[1]))
        table[(*self.states, ...)] = self.weights if self.parents else self.weights.sum(axis=0)
        return table

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """How many states each parent has."""
        return tuple(len(self.variables[name]) for name in self.parents)

    @cached_property
    def starts(self) -> Ints:
        """Where each parent's states start among the `indicators`, and where the last ones end."""
        return np.cumsum([0, *self.sizes])

    @cached_property
    def indicators(self) -> Bools:
        """For each state of each parent in turn, the rows that have it."""
        axes = np.repeat(np.arange(len(self.sizes)), self.sizes)
        states = (np.arange(len(axes)) - self.starts[axes]).astype(self.states.dtype)
        return np.asarray(self.states[axes] == states[:, np.newaxis])

    @cached_property
    def margins(self) -> Floats:
        """The child's counts in each state of each parent in turn."""
        return np.asarray(self.indicators @ self.weights)

    @cached_property
    def row_price(self) -> float:
        """What BIC charges for one distribution over the child."""
        return int(self.weights.shape[1] - 1) * parameter_price(float(self.weights.sum()))


def parameter_price(cases: float) -> float:
    """Return what BIC charges for a parameter, in nats."""
    return math.log(max(cases, 2)) / 2


def best_log_likelihood(counts: Floats) -> Floats:
    """Return the log-likelihood of each row of counts under its own ratios."""
    shares = counts / (counts.sum(axis=-1, keepdims=True) + 1e-300)
    return np.asarray((counts * np.log(shares + 1e-300)).sum(axis=-1))


def ratios(counts: Floats, smoothing: float) -> Floats:
    """Turn each row of counts into a distribution with no zero."""
    mass = counts + max(smoothing, LEAST_COUNT)
    return np.asarray(mass / mass.sum(axis=-1, keepdims=True))


def distinct(codes: Ints, sizes: list[int]) -> tuple[Ints, Ints]:
    """Number the distinct columns of `codes`. Return each one's number, and an example of each."""
    numbers, span = np.zeros(codes.shape[1], np.int64), 1
    for states, size in zip(codes, sizes, strict=True):
        if span * size > 2**62:
            numbers, span = np.unique(numbers, return_inverse=True)[1], len(numbers)
        numbers *= size
        numbers += states
        span *= size
    if span > 4 * len(numbers):
        numbers, span = np.unique(numbers, return_inverse=True)[1], len(numbers)
    examples = np.full(span, -1)
    examples[numbers] = np.arange(len(numbers))
    return (np.cumsum(examples >= 0) - 1)[numbers], examples[examples >= 0]
