"""Structural EM: fill the blanks from a network, seek a better one on the filled cases, and repeat.

The filled cases are exact draws from each case's posterior. So they stand in for the expected
counts of every family at once, however wide it is, and whether or not the network has it.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable

import numpy as np

from mncbn.ir.networks.network import Network
from mncbn.ir.values import Ints
from mncbn.learning.structure.settings import LearnSettings
from mncbn.learning.weighted import Weighted
from mncbn.queries.sample import completed
from mncbn.runtime.evidence import UNOBSERVED, Evidence

#: The most searches between fillings, and the steps of EM for the parameters before each filling.
_ROUNDS, _EM_STEPS = 5, 8
#: Each case is filled this many times, unless that would make more than so many.
_COPIES, _ENOUGH_CASES = 5, 20_000
#: A row counts as its weight in cases, and is filled for each, up to so many in all.
_MOST_DRAWS = 200_000


def has_blanks(cases: Weighted) -> bool:
    """Say whether any cell is blank."""
    return bool((cases.evidence.indices == UNOBSERVED).any())


def structural_em(
    cases: Weighted,
    net: Network,
    search: Callable[[Weighted], Network],
    rng: np.random.Generator,
    settings: LearnSettings,
) -> Weighted:
    """Alternate filling and a quick `search`, until the links stay. Return the last filling.

    The first filling is from `net`. The caller makes its thorough search on the last.
    """
    copies = copies_of(cases)
    origins = np.repeat(np.arange(len(cases)), copies)
    repeated, weights = cases.evidence[origins], (cases.weights / copies)[origins]

    def filled_by(net: Network) -> Weighted:
        with warnings.catch_warnings(action="ignore"):  # A few steps need not converge.
            rough = settings.fit(
                net, cases, smoothing=0.5, max_iterations=_EM_STEPS, progress=False
            )
        states = completed(settings.plans(rough.network), repeated, rng)
        return Weighted(Evidence(repeated.variables, states.T), weights)

    filled = filled_by(net)
    for _ in range(_ROUNDS):
        last, net = net, search(filled)
        filled = filled_by(net)
        if links(net) == links(last):
            break
    return filled


def links(net: Network) -> set[frozenset[str]]:
    """Return the arcs without their directions."""
    return {frozenset((parent, child)) for child in net.variables for parent in net.parents(child)}


def copies_of(cases: Weighted) -> Ints:
    """Say how often each row is filled. Equal weights stay equal, which keeps counting quick."""
    total = cases.weights.sum()
    rate = min(max(_ENOUGH_CASES // total, 1), _COPIES, max(_MOST_DRAWS, len(cases)) / total)
    copies = np.ceil(cases.weights * rate).clip(min=1).astype(np.intp)
    if np.ptp(cases.weights):
        copies[(cases.evidence.indices != UNOBSERVED).all(axis=1)] = 1
    return np.asarray(copies)
