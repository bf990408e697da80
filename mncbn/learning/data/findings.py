"""A raw table as findings on variables that exist already, read as a table to learn from is."""

from __future__ import annotations

import contextlib

import numpy as np
import pandas as pd

from mncbn.evidence.cases import Cases, encode_cases
from mncbn.evidence.columns import gather
from mncbn.evidence.quantities import refuse_thousands
from mncbn.ir.errors import EvidenceError, listing, warn
from mncbn.ir.scales import Intervals, Scale
from mncbn.ir.values import Floats, Ints, Variables
from mncbn.learning.data.cells import Cells
from mncbn.learning.data.totals import without_totals
from mncbn.runtime.evidence import UNOBSERVED, Evidence


def checked_cases(cases: object, variables: Variables) -> Cases:
    """Read the cases above any totals, and refuse a value that its variable lacks."""
    columns, index = gather(cases)
    table = without_totals(columns, index, refuse_doubt=False)
    columns = {label: cells.column for label, cells in table.items()}
    return encode_cases(columns, variables, variables)


def nearest_findings(table: pd.DataFrame, variables: Variables) -> Evidence:
    """Give a new number the nearest state. Any other new value is unobserved, with a warning."""
    indices = np.full((len(table), len(variables)), UNOBSERVED, np.int32, order="F")
    weights: dict[str, Floats] = {}
    unseen, beyond = [], []
    scales = [name for name, states in variables.items() if isinstance(states, Scale)]
    refuse_thousands({name: table[name] for name in scales}, (table[label] for label in table))
    for found, (name, states) in zip(indices.T, variables.items(), strict=True):
        column = table[name]
        one = encode_cases({name: column}, {name: states}, {name: states}, errors="flag")
        found[:], unknown = one.evidence.indices[:, 0], one.invalid
        weights |= one.evidence.weights
        if unknown.any() and isinstance(states, Scale):
            with contextlib.suppress(EvidenceError):  # Sets of states hold no numbers.
                numbers = Cells(name, column, table.index).numbers
                new = unknown & ~np.isnan(numbers)
                found[new], unknown = _nearest(states, numbers[new]), unknown & ~new
                known = states.edges if isinstance(states, Intervals) else states._centres
                far = numbers[new & ((numbers < min(known)) | (numbers > max(known)))]
                beyond += [f"{name}={number:g}" for number in far[:1]]
        if unknown.any():
            unseen.append(f"{name}={table[name].iloc[int(unknown.argmax())]}")
    if beyond:
        warn(f"Numbers beyond those of training take the nearest state: {listing(beyond)}.")
    if unseen:
        warn(f"Values that were not seen in training count as unobserved: {listing(unseen)}.")
    return Evidence(variables, indices, weights)


def _nearest(scale: Scale, numbers: Floats) -> Ints:
    """Return the state that is nearest to each number: the higher one, of two that are as near."""
    if isinstance(scale, Intervals):
        return np.where(numbers < scale.edges[0], 0, len(scale) - 1)
    order = scale._centres.argsort()
    halves = scale._centres[order] / 2
    return order[(halves[:-1] + halves[1:]).searchsorted(numbers, "right")]
