"""Weighted cases, and their sufficient statistics."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from mncbn.evidence.cases import Cases, encode_cases
from mncbn.evidence.spelling import has_masked_cells, is_missing, is_pandas
from mncbn.ir.errors import EvidenceError, suggestion
from mncbn.ir.request import Pattern
from mncbn.ir.values import Bools, Floats, Ints, Variables
from mncbn.runtime.evidence import UNOBSERVED, Evidence


class Statistics(NamedTuple):
    """Sums over cases, each by its weight: the log-likelihood, and each parameter's count."""

    log_likelihood: float
    counts: Floats


@dataclass(frozen=True, eq=False)
class Weighted:
    """Findings as state positions, and a weight for each case."""

    evidence: Evidence
    weights: Floats

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, cases: Ints) -> Weighted:
        return Weighted(self.evidence[cases], self.weights[cases])

    def of(self, names: Iterable[str]) -> Weighted:
        """Return the cases on some of the variables."""
        return Weighted(self.evidence.of(names), self.weights)

    def where(self, kept: Bools) -> Weighted:
        """Return the cases that are marked, with no copy if all are."""
        return self if kept.all() else self[np.flatnonzero(kept)]

    def without(self, names: Collection[str]) -> Self:
        """Return the cases with no finding on `names`."""
        variables, indices = self.evidence.variables, self.evidence.indices.copy()
        indices[:, [name in names for name in variables]] = UNOBSERVED
        soft = {name: values for name, values in self.evidence.weights.items() if name not in names}
        return replace(self, evidence=Evidence(variables, indices, soft))


def read(
    cases: object, weights: object, variables: Variables, quiet: Container[object] = ()
) -> tuple[Cases, Weighted]:
    """Check a table of cases, and `weights`: None, a number for each case, or a column's label."""
    batch = (
        cases
        if isinstance(cases, Cases)
        else encode_cases(cases, variables, variables, quiet=quiet)
    )
    if not len(batch):
        raise EvidenceError("There are no cases to learn from.")
    values = np.broadcast_to(1.0, len(batch)) if weights is None else weights_of(weights, batch)
    with np.errstate(over="ignore"):
        total = values.sum()
    if not 0 < total < np.inf:
        raise EvidenceError(f"The weights sum to {total:g}; the sum must be finite and above 0.")
    return batch, Weighted(batch.evidence, values)


def with_findings(evidence: Evidence, names: Collection[str]) -> Bools:
    """Mark the cases that have a finding on any of `names`."""
    found = np.zeros(len(evidence), dtype=bool)
    for name, column in evidence.columns().items():
        if name in names:
            found |= column != UNOBSERVED
            if name in evidence.weights:
                found |= (evidence.weights[name] != 1).any(axis=1)
    return found


def pattern_of(evidence: Evidence, predicted: Collection[str]) -> Pattern:
    """Return what a plan may assume. Complete columns keep it small however dense the graph is."""
    masked, hard = [], []
    for name, column in evidence.columns().items():
        if name in evidence.weights or column.max() != UNOBSERVED:
            masked.append(name)
        if column.min() != UNOBSERVED and name not in predicted:
            hard.append(name)
    return Pattern(tuple(masked), frozenset(hard))


def weights_of(given: Any, batch: Cases) -> Floats:
    """Check a number for each case, or take them from the column of that name."""
    import pandas as pd

    from mncbn.evidence.quantities import quantities

    if isinstance(given, str):
        columns = [] if batch.carried is None else list(batch.carried.columns)
        if batch.carried is None or given not in columns:
            raise EvidenceError(
                f"The weights must be in a column that is no variable's, and there is none called "
                f"{given!r}. {suggestion(given, map(str, columns))}"
            )
        given = batch.carried[given]
    if is_pandas(given, "Series") and not given.index.equals(batch.index):
        raise EvidenceError("The weights and the cases have different indexes. Align them first.")
    if isinstance(given, Mapping) or np.shape(np.asarray(given, object)) != (len(batch),):
        raise EvidenceError(
            f"weights must be a column's name, or a number for each of the {len(batch):,} cases."
        )
    if has_masked_cells(given):
        given = [None if is_missing(cell, ()) else cell for cell in given]
    cells = np.asarray(given)
    try:
        numbers = np.asarray(pd.to_numeric(cells, errors="coerce"))
    except OverflowError:
        raise EvidenceError("The weights must be below 1e308. Scale them all down.") from None
    values: Floats = np.where(numbers.imag == 0, numbers.real, np.nan).astype(np.float64)
    if np.isnan(values).any():  # Text with decimal commas.
        values = np.where(np.isnan(values), quantities("weights", cells, commas=True)[0], values)
    if len(wrong := np.flatnonzero(~((values >= 0) & (values < np.inf)))[:1]):
        (label,), (cell,) = row_labels(batch, wrong), cells[wrong].tolist()
        raise EvidenceError(
            f"In row {label!r}: a weight must be a finite number of at least 0, not {cell!r:.80}.",
            value=cell,
            row=label,
        )
    return values


def row_labels(batch: Cases, rows: Ints) -> list[Any]:
    """Name some rows as their table does."""
    return list((rows if batch.index is None else batch.index[rows]).tolist())
