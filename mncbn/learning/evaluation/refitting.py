"""Fitting a given network so that none of its numbers, which may come from the test cases, remain.

`fit` keeps zeros and climbs from the network's own parameters, so both would carry what an earlier
fit saw into a fold. Only logic stays: gates and formulas, which are structure as the arcs are.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import compress

import numpy as np

from mncbn.ir.family import Family
from mncbn.ir.models.table import Table
from mncbn.ir.networks.network import Network
from mncbn.ir.values import Bools, Floats
from mncbn.learning.parameters.independent import countable
from mncbn.learning.structure.settings import LearnSettings
from mncbn.learning.weighted import Weighted
from mncbn.runtime.evidence import UNOBSERVED, Evidence

#: Further runs of EM, where a hidden variable gives it several peaks to end on.
_RESTARTS = 4


def refitted(net: Network, whole: Evidence, train: Bools, smoothing: float, seed: int) -> Network:
    """Fit `net` afresh to those of the cases that `train` marks."""
    families, rng = net._model.families, np.random.default_rng(seed)
    unseen = (whole.indices == UNOBSERVED).all(axis=0)
    hidden = set(compress(whole.variables, unseen)).difference(whole.weights)
    cases, start = whole[np.flatnonzero(train)], {}
    for name, family in families.items():
        model, free = net.models[name], np.ones(family.rows.shape, bool)
        if isinstance(model, Table) and model._origin:  # It was made from a Formula.
            free = family.rows > 0
        elif _is_gate(family.rows):
            free = (family.rows > 0) | _unreached(family, cases, hidden)[:, np.newaxis]
        draws = rng.uniform(0.5, 1.5, free.shape) * free  # EM cannot part equal hidden states.
        start[name] = draws / draws.sum(axis=1, keepdims=True)
    parents = {parent for family in families.values() for parent in family.parents}
    restarts = _RESTARTS * any(not _is_gate(start[name]) for name in hidden & parents)
    settings, once = LearnSettings(smoothing), Weighted(cases, np.ones(len(cases)))
    return settings.fit(net.with_params(start), once, restarts=restarts, seed=seed).network


def _is_gate(rows: Floats) -> bool:
    return bool((np.count_nonzero(rows, axis=1) == 1).all())


def _unreached(family: Family, cases: Evidence, hidden: set[str]) -> Bools:
    """Mark the rows of a gate that no case reaches. Each may be a fit's memory of a test case.

    A fit memorises no hidden variable, and no row of a causal model, which many cases share.
    """
    shown = [parent for parent in family.parents if parent not in hidden]
    if not shown or family.child in hidden or not countable(family):
        return np.zeros(len(family.rows), bool)
    numbers = np.indices(family.rows.shape, float)[0]
    row_of = replace(family, rows=numbers).table()[..., 0].astype(np.intp)
    row_of = np.moveaxis(row_of, list(map(family.parents.index, shown)), range(len(shown)))
    states = np.unique(cases.of(shown).indices, axis=0)
    reached = row_of[tuple(states[(states != UNOBSERVED).all(axis=1)].T)]
    return ~np.isin(np.arange(len(family.rows)), reached)
