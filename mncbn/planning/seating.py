"""Sorts a case's noisy-MAX findings into those that fold and those that need a slot.

`xp` is NumPy or `jax.numpy`. Arrays are for one case, or have a leading axis of cases.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mncbn.compiler.lowering.folding import Layer, Wiring


class Findings(NamedTuple):
    """Each finding as a run of equally likely states, with nothing allowed beyond it.

    A run that starts at the weakest state folds: an absent finding, or a blank. Any other is
    positive. States are counted from the weakest.
    """

    start: Any
    stop: Any
    #: The log likelihood of the states before the run, and of those in it.
    below: Any
    within: Any
    #: For each case, whether some finding has unequal likelihoods before its run, and fits no slot.
    uneven: Any

    @classmethod
    def of(cls, logs: Any, xp: Any) -> Findings:
        """Read log masks, whose last two axes are the findings and their states."""
        states = range(logs.shape[-1])
        below = within = logs[..., 0]
        start, stop = xp.zeros(below.shape, np.int8), xp.ones(below.shape, np.int8)
        for state in states[1:]:
            here = logs[..., state]
            allowed = here > -np.inf
            start = xp.where(allowed & (here != logs[..., state - 1]), state, start)
            stop, within = xp.where(allowed, state + 1, stop), xp.where(allowed, here, within)
        uneven = xp.zeros(below.shape, bool)
        for state in states[1:-1]:
            uneven |= (state < start) & (logs[..., state] != below)
        return cls(start, stop, below, within, uneven.any(-1))

    @property
    def positive(self) -> Any:
        """Mark the findings that need a slot."""
        return self.start > 0

    def folded(self, states: int, xp: Any) -> Any:
        """Mark, for each finding that folds, the last state of its run, along one flat axis."""
        marks = xp.where(self.positive, 0, self.stop)[..., None] == np.arange(1, states + 1)
        return marks.reshape(*marks.shape[:-2], -1)

    def log_scale(self, xp: Any) -> Any:
        """Return the sum of the log likelihoods of the findings that fold."""
        return xp.where(self.positive, 0, self.within).sum(-1)


class Seating(NamedTuple):
    """Which finding is in each slot, and which cause in each seat."""

    findings: Any
    #: Whether each slot holds its finding. Spare slots come first, where they cost the most.
    used: Any
    #: The free causes, by the first slot that they are linked to.
    order: Any

    @classmethod
    def of(cls, layer: Layer, positive: Any, slots: int, xp: Any) -> Seating:
        """Seat cases that have at most so many positives."""
        findings = xp.argsort(positive, axis=-1, stable=True)[..., len(layer.findings) - slots :]
        used = xp.take_along_axis(positive, findings, -1)
        linked = xp.asarray(layer.linked[:, len(layer.tied) :])[findings] & used[..., None]
        first = xp.where(linked, np.arange(slots, dtype=np.int32)[:, None], slots)
        return cls(findings, used, xp.argsort(first.min(-2, initial=slots), axis=-1, stable=True))

    def columns(self, layer: Layer, xp: Any) -> Any:
        """Return the layer's columns in the order of the seats."""
        cases, fixed = self.order.shape[:-1], layer.first_free
        free = fixed + layer.states * self.order[..., None] + np.arange(layer.states)
        same = xp.broadcast_to(np.arange(fixed), (*cases, fixed))
        return xp.concatenate([same, free.reshape(*cases, -1)], axis=-1)

    def draws(self, layer: Layer, links: Links, found: Findings, xp: Any) -> Any:
        """Return where the chances of each link's `SLOT_STATES` are in the flat spans of the rows.

        The spans have three axes: a row, a first state, and the state after the last.
        """
        width = layer.ranked.shape[1]
        findings = self.findings[..., links.slots]
        rows = xp.asarray(layer.rows)[findings, self.columns(layer, xp)[..., links.columns]]
        rows = xp.where(self.used[..., links.slots], rows, 0) * (width + 1) ** 2
        start, stop = (self._held(a, xp).astype(np.int32) for a in (found.start, found.stop))
        spans = xp.stack([start, start * (width + 1) + stop, stop * (width + 1) + width], -1)
        return rows[..., None] + spans[..., links.slots, :]

    def log_masks(self, found: Findings, xp: Any) -> Any:
        """Return each slot's log likelihoods."""
        held = [xp.where(self.used, self._held(a, xp), 0) for a in (found.below, found.within)]
        return xp.stack([*held, xp.full_like(held[0], -np.inf)], -1)

    def _held(self, values: Any, xp: Any) -> Any:
        return xp.take_along_axis(values, self.findings, -1)


class Links(NamedTuple):
    """The rows of all slots, end to end: the slot of each, and its column among the seats."""

    slots: Any
    columns: Any

    @classmethod
    def of(cls, layer: Layer, wiring: Wiring) -> Links:
        """Each slot has the rows of its causes, and then that of its leak."""
        columns = [np.append(layer.columns(seats), 0) for seats in wiring]
        slots = np.repeat(np.arange(len(wiring)), list(map(len, columns)))
        return cls(slots, np.concatenate([np.zeros(0, np.intp), *columns]))


def in_span(states: int) -> Any:
    """Mark, for each first state and each state after the last, the states between."""
    start, stop, state = np.ogrid[: states + 1, : states + 1, :states]
    return (start <= state) & (state < stop)
