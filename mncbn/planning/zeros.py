"""Where a network's parameters are zero, for the plans that rely on that."""

from __future__ import annotations

import hashlib

import numpy as np

from mncbn.ir.family import CausalFamily, Family
from mncbn.ir.model import Model
from mncbn.ir.plan.lazy import cached_property


class Zeros:
    """The zeros of `model`."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @cached_property
    def digest(self) -> bytes:
        """Tells these zeros from others of the same structure."""
        entries = np.concatenate([values.ravel() for values in self.model.params.values()])
        return hashlib.sha256(np.packbits(entries == 0).tobytes()).digest()

    @cached_property
    def rule_out_states(self) -> bool:
        """Whether they rule out some state in every case, so that skipping them can pay."""
        return any(map(_has_dead_state, self.model.families.values()))

    def hold_in(self, other: Model) -> bool:
        """Say whether they are zeros of `other` too."""
        return not any(other.params[n][rows == 0].any() for n, rows in self.model.params.items())


def _has_dead_state(family: Family) -> bool:
    """Say whether the child never takes some state, or a cause never has any effect."""
    rows = family.rows
    if isinstance(family, CausalFamily):
        effective = np.flatnonzero(np.delete(rows, family.order[0], axis=1).sum(axis=1))
        if any(map(set(effective.tolist()).isdisjoint, family.draws)):
            return True
    return not (all(rows[0].tolist()) or rows.any(axis=0).all())
