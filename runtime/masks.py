"""The operand that carries evidence into a plan. Each backend builds it in its own way."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from mncbn.ir.values import Bools, Floats, Ints, Variables
from mncbn.runtime.evidence import UNOBSERVED, Evidence


class MaskLayout:
    """The masks of `masked` as one array, with a row for each state."""

    def __init__(self, masked: Iterable[str], observed: Variables) -> None:
        """`observed` are the columns of the evidence."""
        column = {name: position for position, name in enumerate(observed)}
        self.rows: dict[str, slice] = {}
        columns: list[int] = []
        states: list[int] = []
        for name in masked:
            size = len(observed[name])
            self.rows[name] = slice(len(states), len(states) + size)
            columns += [column[name]] * size
            states += range(size)
        #: The column of each mask's variable.
        self.variables = np.array([column[name] for name in self.rows], np.intp)
        #: For each row, its variable's column and its state.
        self.columns = np.array(columns, np.int32)
        self.states = np.array(states, np.min_scalar_type(-max(states, default=0) - 1))


@dataclass(eq=False, slots=True)
class Masks:
    """Stands for an array with a column for each case, in which each mask's largest entry is 1."""

    layout: MaskLayout
    evidence: Evidence

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.layout.columns), len(self.evidence)

    def __getitem__(self, index: tuple[slice, slice | Ints]) -> Masks:
        """Take some cases, as `array[:, cases]` does."""
        return Masks(self.layout, self.evidence[index[1]])

    def log_scale(self) -> Floats | float:
        """Return the log of what the scaling takes out of each case."""
        return sum((np.log(top) for _, _, top in self.likelihoods()), 0.0)

    def findings(self) -> float:
        """Count the findings of an average case."""
        hard = np.count_nonzero(self.evidence.indices != UNOBSERVED) / max(len(self.evidence), 1)
        return float(hard) + len(self.evidence.weights)

    def least_logs(self) -> list[float]:
        """Return the log of the least entry that is not zero, for each mask with likelihoods."""
        return [
            (np.log(a.min(axis=0, where=a > 0, initial=np.inf)) - np.log(top)).min(initial=0)
            for _, a, top in self.likelihoods()
        ]

    def linear(self, dtype: np.dtype[np.floating]) -> Floats:
        """Return the array."""
        masks = self.allowed().astype(dtype)
        for rows, weights, top in self.likelihoods():
            masks[rows] *= weights / top
        return masks

    def logarithms(self, dtype: np.dtype[np.floating]) -> Floats:
        """Return its logs, which no underflow has touched."""
        with np.errstate(divide="ignore"):
            masks = 1 - 1 / self.allowed().astype(dtype)  # The log of 0 and 1, but faster.
            for rows, weights, top in self.likelihoods():
                masks[rows] += np.log(weights) - np.log(top)
        return masks

    def allowed(self) -> Bools:
        """Return the masks of the hard findings alone."""
        found = np.ascontiguousarray(self.evidence.indices.T)[self.layout.columns]
        allowed: Bools = (found == self.layout.states[:, None]) | (found == UNOBSERVED)
        return allowed

    def likelihoods(self) -> list[tuple[slice, Floats, Floats]]:
        """List the other findings: their rows, their weights, and the scale of each case."""
        found = []
        for name, weights in self.evidence.weights.items():
            if name in self.layout.rows:  # Otherwise these cases have no finding on it.
                top = weights.max(axis=1)
                found.append((self.layout.rows[name], weights.T, np.where(top > 0, top, 1.0)))
        return found


#: What a packed plan takes.
Operand: TypeAlias = np.ndarray[Any, Any] | Masks
#: What it gives: floats, or the positions of states.
Result: TypeAlias = np.ndarray[Any, Any]
