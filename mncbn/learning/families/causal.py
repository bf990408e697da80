"""A causal model by position, as the searches handle it, and the local model that it becomes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mncbn.ir.models.binary import NoisyOr
from mncbn.ir.models.causal import CausalModel, Nat, NoisyMax
from mncbn.ir.models.chances import from_row
from mncbn.ir.values import Floats, Ints, Variables
from mncbn.learning.families.band import ROUNDING
from mncbn.learning.families.structures import Structure, is_noisy_max, named


class CausalForm(NamedTuple):
    """All of a causal model but its numbers."""

    structure: Structure
    #: The inactive state of each cause.
    inactive: tuple[int, ...]
    #: The effect's states, weakest first.
    order: tuple[int, ...]
    leaky: bool


@dataclass(frozen=True, eq=False)
class CausalFit:
    """A NAT, which may be a noisy-MAX or a noisy-OR, over causes of `sizes` states."""

    form: CausalForm
    sizes: tuple[int, ...]
    #: The single-causals and then any leak, as in `Network.params`.
    rows: Floats

    @classmethod
    def read(cls, table: Floats, form: CausalForm) -> CausalFit:
        """Take the numbers from the rows of `table` in which at most one cause is active."""
        sizes = table.shape[:-1]
        rows = table[tuple(single_cause_rows(sizes, form.inactive).T)]
        if not form.leaky:
            return cls(form, sizes, rows)
        leak = table[form.inactive]
        below = np.cumsum(rows[:, form.order], axis=1)
        below = np.minimum(below / np.maximum(np.cumsum(leak[list(form.order)]), ROUNDING), 1)
        ranked = np.diff(np.maximum.accumulate(below, axis=1), axis=1, prepend=0)
        ranked[ranked < ROUNDING / 10] = 0
        ranked /= ranked.sum(axis=1, keepdims=True)
        return cls(form, sizes, np.vstack([ranked[:, np.argsort(form.order)], leak]))

    def model(self, child: str, parents: Sequence[str], variables: Variables) -> CausalModel:
        """Return the plainest local model that says the same."""
        structure, inactive_states, ranking, leaky = self.form
        bounds = itertools.pairwise([0, *itertools.accumulate(size - 1 for size in self.sizes)])
        causals = {p: self.rows[start:end] for p, (start, end) in zip(parents, bounds, strict=True)}
        leak = self.rows[-1] if leaky else None
        inactive = {p: variables[p][s] for p, s in zip(parents, inactive_states, strict=True)}
        order = [variables[child][state] for state in ranking]
        if not is_noisy_max(structure):
            return Nat(named(structure, parents), causals, leak, inactive, order)
        if len(order) != 2:
            return NoisyMax(causals, leak, inactive, order)
        strongest_first = list(ranking[::-1])
        strengths = {
            parent: [from_row(*row) for row in rows[:, strongest_first]]
            for parent, rows in causals.items()
        }
        chance = None if leak is None else from_row(*leak[strongest_first])
        return NoisyOr(strengths, chance, inactive, order)

    def table(self) -> Floats:
        """Return the full CPT."""
        shape = (*self.sizes, len(self.form.order))
        variables = {str(axis): tuple(map(str, range(size))) for axis, size in enumerate(shape)}
        *parents, child = variables
        return self.model(child, parents, variables)._resolve(child, variables).table()


def single_cause_rows(sizes: Sequence[int], inactive: tuple[int, ...]) -> Ints:
    """Return the states of all causes in each single-causal's row of the table."""
    rows = [
        (*inactive[:cause], state, *inactive[cause + 1 :])
        for cause, size in enumerate(sizes)
        for state in range(size)
        if state != inactive[cause]
    ]
    return np.array(rows, dtype=np.intp).reshape(-1, len(sizes))
