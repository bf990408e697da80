"""Groups the cases of a batch by what a specialised plan could assume of them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from mncbn.ir.request import Pattern
from mncbn.ir.values import Ints
from mncbn.runtime.evidence import UNOBSERVED, Evidence


def by_variables(evidence: Evidence) -> Iterator[tuple[Pattern, Ints]]:
    """Yield the cases that have hard findings, and other ones, on the same variables."""
    hard = evidence.indices != UNOBSERVED
    found = hard.copy()
    names = np.array(list(evidence.variables), dtype=object)
    for column, name in enumerate(names):
        if name in evidence.weights:
            soft = np.any(evidence.weights[name] != 1, axis=1)
            found[:, column] |= soft
            hard[:, column] &= ~soft
    for cases in _groups(np.hstack([found, hard])):
        yield Pattern(tuple(names[found[cases[0]]]), frozenset(names[hard[cases[0]]])), cases


def by_states(evidence: Evidence, masked: tuple[str, ...]) -> Iterator[tuple[Pattern, Ints]]:
    """Yield the cases whose findings, which are on `masked`, allow the same states."""
    supports = [mask > 0 for mask in evidence.masks(masked).values()]
    for cases in _groups(np.hstack([np.ones((len(evidence), 0), bool), *supports])):
        allowed = tuple(tuple(np.flatnonzero(s[cases[0]]).tolist()) for s in supports)
        yield Pattern(masked, allowed=allowed, sparse=True), cases


def always_hard(evidence: Evidence) -> frozenset[str]:
    """Name the variables that are in one state in each of some cases, and have no likelihoods."""
    if not len(evidence):
        return frozenset()
    complete = (evidence.indices != UNOBSERVED).all(axis=0).tolist()
    return frozenset(itertools.compress(evidence.variables, complete)).difference(evidence.weights)


def variety(evidence: Evidence, most: int) -> int:
    """Count the different sets of hard findings in at most `most` cases, evenly spaced."""
    spaced = evidence.indices[:: len(evidence) // (most + 1) + 1][:most]
    whole, width = spaced.tobytes(), spaced[:1].nbytes or 1
    return max(len({whole[at : at + width] for at in range(0, len(whole), width)}), 1)


def _groups(flags: Any) -> list[Ints]:
    groups: dict[bytes, list[int]] = {}
    for case, row in enumerate(np.packbits(flags, axis=1)):
        groups.setdefault(row.tobytes(), []).append(case)
    return [np.array(cases) for cases in groups.values()]
