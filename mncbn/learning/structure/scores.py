"""The scores of full tables. All parents that could be added to a family are counted at once."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, xlogy

from mncbn.ir.values import Floats, Ints
from mncbn.learning.families.choice import MOST_ENTRIES
from mncbn.learning.families.counts import Counts, parameter_price
from mncbn.learning.structure.constraints import group_of, members
from mncbn.learning.weighted import Weighted
from mncbn.runtime.backends.native.kernels import instruction_sets

Kind = Literal["bic", "bdeu"]
Bits = NDArray[np.uint64]

#: BDeu's prior is worth this many cases.
_PRIOR_CASES = 1.0
#: The prior over graphs starts with fewer cases than this for each variable, and is whole at half.
_CASES_EACH = 10
#: Counting a cell by its index takes about as long as this many words of bits, in NumPy and in C++.
_WORDS_PER_CELL, _NATIVE_WORDS_PER_CELL = 5, 16
#: C++ counts so many words at once, and a remainder slowly.
_VECTOR = 8


def arc_cost(variables: int, cases: float) -> float:
    """Return what an arc must gain beyond its score, which is nothing unless variables are many.

    BIC lets about one in sqrt(cases) of the pairs of variables pass by chance. The extended BIC
    (Chen and Chen, 2008) also charges for the choice among them, here ln(variables ** 2 / cases).
    """
    share = min(max(_CASES_EACH * variables / cases - 1, 0), 1)
    return share * max(math.log(variables**2 / cases), 0)


def table_bdeu(counts: Counts) -> float:
    """Return the full table's BDeu, or minus infinity if it is too large."""
    if (rows := math.prod(counts.sizes)) * counts.weights.shape[1] > MOST_ENTRIES:
        return -math.inf
    return float(_bdeu(counts.weights, _PRIOR_CASES / rows).sum())


def _bdeu(counts: Floats, prior: Floats | float) -> Floats:
    """Score each row, worth `prior` cases beforehand. The child's states are the second axis."""
    cell = prior / counts.shape[1]
    cells = (gammaln(counts + cell) - gammaln(cell)).sum(axis=1)
    return np.asarray(cells + gammaln(prior) - gammaln(counts.sum(axis=1) + prior))


class Scores:
    """Scores families on cases with no blank. Variables go by their positions."""

    def __init__(self, cases: Weighted, kind: Kind, arc_cost: float = 0) -> None:
        """Each arc costs `arc_cost` nats, as a prior over graphs."""
        self.cases, self.kind, self.arc_cost = cases, kind, arc_cost
        self.variables, self.names = cases.evidence.variables, list(cases.evidence.variables)
        self._codes = codes = np.ascontiguousarray(cases.evidence.indices.T)
        self._sizes = sizes = list(map(len, self.variables.values()))
        self.sizes, self.total, count = np.array(sizes), float(cases.weights.sum()), len(cases)
        #: What BIC charges for a parameter.
        self.price = parameter_price(self.total)
        #: What it takes to name one variable among all.
        self.naming = max(math.log(len(sizes)), arc_cost)
        # Cases of one weight are counted in whole numbers of it, by bits.
        self._weights = cases.weights if np.ptp(cases.weights) else None
        self._unit = cases.weights[0] if self._weights is None else 1.0
        terms = xlogy(*[np.arange(count + 1) * self._unit] * 2)
        # Sums of multiples of this are exact, so C++ and NumPy agree to the last bit.
        grain = np.spacing(4 * (abs(terms[-1]) + count * abs(terms[1])))
        self._n_log_n: Floats = np.round(terms / grain) * grain
        #: For each variable and state, a bit for each case.
        self._bits: list[Bits] = []
        self._starts, words = np.cumsum([0, *sizes]), -(-count // 64)
        words += -words % _VECTOR if words > _VECTOR else 0
        self._all_bits = np.empty((self._starts[-1], words), np.uint64)
        for row, size, start in zip(codes, sizes, self._starts, strict=False):
            flags = np.zeros((size, words * 64), bool)
            flags[:, :count] = row == np.arange(size)[:, np.newaxis]
            self._bits.append(self._all_bits[start : start + size])
            self._bits[-1][:] = np.packbits(flags, axis=1).view(np.uint64)
        self._count, self._widest, self._native = count, max(sizes), None
        if instruction_sets() and self._weights is None:
            from mncbn.runtime.backends.native import _kernels

            self._native = _kernels.count
        self._known: dict[tuple[int, int], float] = {}

    def of(self, child: int, parents: int) -> float:
        """Return a family's score, or minus infinity if its table is too large."""
        if (key := (child, parents)) not in self._known:
            if last := parents.bit_length():
                score = self.with_each(child, parents ^ 1 << last - 1, np.array([last - 1]))[0]
            else:
                counts = np.bincount(self._codes[child], self._weights, self._sizes[child])
                score = self._scored(counts.reshape(1, -1, 1), np.ones(1, int))[0]
            self._known[key] = float(score)
        return self._known[key]

    def rows(self, parents: int) -> int:
        """Count the joint states of some variables."""
        return math.prod(map(self._sizes.__getitem__, members(parents)))

    def counts(self, child: int, parents: int) -> Counts:
        """Return a family's counts, from which its models are sought."""
        names, codes = self.named(parents), self._codes[[*members(parents), child]]
        return Counts.of_cases(self.names[child], names, self.variables, codes, self.cases.weights)

    def group(self, names: Iterable[str]) -> int:
        """Return the set of the variables of these names."""
        return group_of(map(self.names.index, names))

    def named(self, group: int) -> tuple[str, ...]:
        """Name a set of variables."""
        return tuple(self.names[number] for number in members(group))

    def affordable(self, child: int, parents: int, others: Ints, least: float) -> Ints:
        """Leave out the further parents with which even a perfect fit would score below `least`."""
        price = self.price * self.rows(parents) * (self._sizes[child] - 1)
        if self.kind != "bic" or price * self._widest <= -least:
            return others
        return np.asarray(others[price * self.sizes[others] <= -least])

    def with_each(self, child: int, parents: int, others: Ints) -> Floats:
        """Return the family's score with each of `others` as a further parent."""
        axes, sizes, count = [*members(parents), child], self.sizes[others], len(others)
        size, cells = self._sizes[child], math.prod([self._sizes[axis] for axis in axes])
        entries = cells * sum(sizes.tolist())
        if cells * 2 > MOST_ENTRIES or not count or (count == 1 and entries > MOST_ENTRIES):
            return np.full(count, -np.inf)
        if count > 1 and max(entries, count * self._count / 8) > MOST_ENTRIES:
            parts = [self.with_each(child, parents, part) for part in np.array_split(others, 2)]
            return np.concatenate(parts)
        words, arcs = entries / count / 64, self.arc_cost * len(axes)
        if self._native and words < _NATIVE_WORDS_PER_CELL:
            given = self._all_bits, self._starts, np.array(axes), others
            if self.kind == "bic":
                self._native(*given, fits := np.empty(count), self._n_log_n)
                return np.asarray(fits - (self.price * (cells - cells // size) * sizes + arcs))
            self._native(*given, counts := np.empty((cells, entries // cells), np.int64))
        elif self._weights is None and words < _WORDS_PER_CELL:
            counts = self._by_bits(axes, others)
        else:
            counts = self._by_index(axes, others, cells)
        return self._scored(counts.reshape(cells // size, size, -1), sizes, arcs)

    def _fit(self, counts: Ints) -> Floats:
        """Return the log-likelihood of counts along the second axis, under their own ratios."""
        sums = counts.sum(axis=1)
        if self._weights is None:
            return np.asarray(self._n_log_n[counts].sum(axis=1) - self._n_log_n[sums])
        return np.asarray(xlogy(counts, counts).sum(axis=1) - xlogy(sums, sums))

    def _cells(self, axes: Sequence[int]) -> Ints:
        cells: Ints = self._codes[axes[0]].astype(np.intp)
        for axis in axes[1:]:
            cells *= self.sizes[axis]
            cells += self._codes[axis]
        return cells

    def _by_bits(self, axes: Sequence[int], others: Ints) -> Ints:
        """Count no empty cell, and find each last state by subtraction."""
        cells = self._bits[axes[0]]
        for axis in axes[1:]:
            cells = (cells[:, np.newaxis] & self._bits[axis]).reshape(-1, cells.shape[1])
        totals, sizes = np.bitwise_count(cells).sum(axis=1, dtype=int), self.sizes[others]
        seen, lasts = np.flatnonzero(totals), sizes.cumsum() - 1
        counts, counted = np.zeros((len(cells), lasts[-1] + 1), int), np.ones(lasts[-1] + 1, bool)
        counted[lasts] = False
        if counted.any():
            bits = np.concatenate([self._bits[other][:-1] for other in others])
            counts[seen[:, np.newaxis], counted] = _common(cells[seen], bits)
        counts[:, lasts] = totals[:, np.newaxis] - np.add.reduceat(
            counts, lasts + 1 - sizes, axis=1
        )
        return counts

    def _by_index(self, axes: Sequence[int], others: Ints, count: int) -> Ints:
        cells, parts = self._cells(axes), []
        starts = {size: cells * size for size in set(self.sizes[others].tolist())}
        for other in others:
            size = int(self.sizes[other])
            found = np.bincount(starts[size] + self._codes[other], self._weights, count * size)
            parts.append(found.reshape(count, size))
        return np.concatenate(parts, axis=1)

    def _scored(self, counts: Ints, sizes: Ints, arcs: float = 0) -> Floats:
        """The axes are the parents' states, the child's, and those of each other in turn."""
        (rows, size, _), starts = counts.shape, sizes.cumsum() - sizes
        if self.kind == "bic":
            fits = np.add.reduceat(self._fit(counts).sum(axis=0), starts)
            return np.asarray(fits - (self.price * (rows * (size - 1)) * sizes + arcs))
        terms = _bdeu(counts * self._unit, _PRIOR_CASES / (rows * sizes.repeat(sizes)))
        return np.asarray(np.add.reduceat(terms.sum(axis=0), starts) - arcs)


def _common(first: Bits, second: Bits) -> Ints:
    """Count the bits that each row of the first has in common with each of the second."""
    step = max(2**15 // second.size, 1)  # So much stays in the cache.
    parts = [
        np.bitwise_count(first[start : start + step, np.newaxis] & second).sum(
            axis=2, dtype=np.int32
        )
        for start in range(0, len(first), step)
    ]
    return np.concatenate(parts)
