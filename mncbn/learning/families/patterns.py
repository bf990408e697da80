"""Reading a causal form off the rows of a table in which at most two causes are active.

Cut the effect's states into the weaker and the stronger at any point of their order, and a NAT
becomes a binary NAT of the same structure. Its row with no active cause is the likeliest to be
weak, and each row with two follows from the rows with one, by the dual rule or by the direct one.
So the order grows a state at a time, in a beam, and no permutations are listed.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mncbn.ir.values import Floats, Ints
from mncbn.learning.families.band import ROUNDING
from mncbn.learning.families.causal import CausalForm, single_cause_rows
from mncbn.learning.families.structures import from_pattern

#: The most readings in the beam, and the most inactive rows tried for each weakest state.
_WIDTH = 64
#: About the most entries that the beam handles. Large tables get a narrower one.
_WORK = 2 * 10**7
#: A row of two active causes is predicted from three rows, so may miss by this many tolerances.
_SPREAD = 5


@dataclass(frozen=True, eq=False)
class Reading:
    """A choice of inactive states, with the weakest few states of the effect."""

    inactive: tuple[int, ...]
    #: The table's rows with no active cause, with one, and with two.
    none: Floats
    ones: Floats
    twos: Floats
    #: For each of `twos`: its two rows in `ones`, and its two causes.
    members: Ints
    causes: Ints
    #: The squared errors of the dual and the direct rule, for each pair of causes.
    errors: Floats
    order: tuple[int, ...] = ()
    #: The squared amounts by which an active cause makes the effect weaker.
    disorder: float = 0.0

    @classmethod
    def of(cls, table: Floats, inactive: tuple[int, ...]) -> Reading:
        """Read a table, with no state of the effect ranked yet."""
        sizes = table.shape[:-1]
        ones = single_cause_rows(sizes, inactive)
        cause = np.repeat(np.arange(len(sizes)), [size - 1 for size in sizes])
        first, second = members = np.array(np.nonzero(cause[:, None] < cause))
        twos = ones[first] + ones[second] - inactive
        return cls(
            inactive,
            table[inactive],
            table[tuple(ones.T)],
            table[tuple(twos.T)],
            members,
            cause[first] * len(sizes) + cause[second],
            errors=np.zeros((2, len(sizes) ** 2)),
        )

    def misfit(self) -> float:
        return float(self.errors.min(axis=0).sum()) + self.disorder

    def extended(self, state: int, tolerance: float) -> Reading | None:
        """Rank `state` next, unless that rules out every NAT within `tolerance`."""
        weak = [*self.order, state]
        none, ones, twos = (rows[..., weak].sum(-1) for rows in (self.none, self.ones, self.twos))
        slack = _SPREAD * (tolerance + ROUNDING) * min(len(weak), len(self.none) - len(weak))
        disorder = np.maximum(ones - none, 0)
        first, second = np.minimum(ones / max(none, ROUNDING), 1)[self.members]
        errors = abs(twos - none * np.stack([first * second, first + second - first * second]))
        if max(disorder.max(initial=0), errors.min(axis=0).max(initial=0)) > slack:
            return None
        size = self.errors.shape[1]
        summed = [np.bincount(self.causes, error**2, size) for error in errors]
        return replace(
            self,
            errors=self.errors + summed,
            order=tuple(weak),
            disorder=self.disorder + float(disorder @ disorder),
        )

    def form(self) -> CausalForm:
        rest = [state for state in range(len(self.none)) if state not in self.order]
        dual, direct = self.errors.reshape(2, len(self.inactive), -1)
        pattern = direct - dual
        return CausalForm(
            from_pattern(pattern + pattern.T), self.inactive, (*self.order, *rest), True
        )


def plausible_forms(table: Floats, tolerance: float) -> list[CausalForm]:
    """List leaky forms, best first, leaving out those that must miss `table` by `tolerance`."""
    rows = table.reshape(-1, table.shape[-1])
    starts = []
    for state, column in enumerate(rows.T):
        best = np.argsort(-column, kind="stable")[: _width(table)]
        best = best[(column[best] > 0) & (column[best] >= column.max() - 2 * tolerance - ROUNDING)]
        starts += [(_states(row, table), state) for row in best]
    return forms_from(table, starts, tolerance)


def forms_from(
    table: Floats, starts: list[tuple[tuple[int, ...], int]], tolerance: float = 1.0
) -> list[CausalForm]:
    """Complete each start, which gives the inactive states and the effect's weakest one."""
    beam = [Reading.of(table, inactive).extended(s, tolerance) for inactive, s in starts]
    size, width = table.shape[-1], _width(table)
    for ranked in range(1, size):
        alive = sorted(filter(None, beam), key=Reading.misfit)[:width]
        if ranked < size - 1:
            beam = [
                r.extended(s, tolerance) for r in alive for s in range(size) if s not in r.order
            ]
    return [reading.form() for reading in alive]


def _width(table: Floats) -> int:
    active = [size - 1 for size in table.shape[:-1]]
    pairs = (sum(active) ** 2 - sum(count**2 for count in active)) // 2
    # A reading's fixed cost is like that of a thousand entries.
    return int(np.clip(_WORK // ((pairs + 1000) * table.shape[-1] ** 2), 1, _WIDTH))


def _states(row: int, table: Floats) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(row, table.shape[:-1])))
