"""The variables and the coded cases of a table to learn from."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mncbn.evidence.cases import Cases, encode_cases
from mncbn.evidence.columns import Column, as_frame, gather, variable_columns
from mncbn.evidence.quantities import refuse_thousands
from mncbn.ir.errors import EvidenceError, ModelError, suggestion, warn
from mncbn.ir.scales import Scale
from mncbn.ir.values import Floats
from mncbn.learning import weighted
from mncbn.learning.data.bins import Bins
from mncbn.learning.data.cells import AS_CATEGORICAL, Cells, Unfit
from mncbn.learning.data.measurements import holds_measurements
from mncbn.learning.data.states import Coded, declared_states, found_states
from mncbn.learning.data.totals import above, without_totals
from mncbn.runtime.evidence import UNOBSERVED, Evidence

_TO_KEEP = (
    f"To keep one that varies, name it in bins if it holds numbers, or else {AS_CATEGORICAL}."
)


@dataclass(frozen=True, eq=False)
class Prepared(weighted.Weighted):
    """The cases of a table, on variables in the order of its columns."""

    #: Rows of totals are no cases, and have no label here.
    row_labels: pd.Index[Any]
    #: Why each other column is left out.
    left_out: Mapping[str, str]
    #: The numbers of the variables whose scales were made from them.
    measurements: Mapping[str, Floats]


def prepared(
    cases: object,
    bins: object,
    weights: object = None,
    aside: Collection[Hashable] = (),
    *,
    may_be_empty: bool = False,
) -> Prepared:
    """Make a variable of every column but ids, free text, constants and those set `aside`.

    With `may_be_empty`, a table of nothing but constant and blank columns is no error.
    """
    columns, index = _gathered(cases)
    own = [label for label in columns if label not in aside]
    labels = {str(label).strip(): label for label in own}
    if len(labels) < len(own):
        raise EvidenceError("Two columns have the same name, spaces aside; rename one.")
    asked = Bins.checked(bins, labels)
    table = without_totals(columns, index, {labels[name] for name in asked.by_name})
    index, checked = _rows(table, own, weights, index)
    coded, left_out, measurements = {}, {}, {}
    for name, label in labels.items():
        cells = table.pop(label)  # Lets go of what was worked out for the last column.
        given = isinstance(asked.by_name.get(name), Scale)
        try:
            if not name:
                raise cells.unfit("no name", "")
            states, positions = variable = _variable(cells, asked, checked)
            if not given and not np.ptp(positions[positions != UNOBSERVED]):
                raise cells.unfit("constant", "")
        except Unfit as error:
            left_out[name] = error.reason
            continue
        coded[name] = variable
        if isinstance(states, Scale) and not given and not cells.is_categorical:
            measurements[name] = cells.numbers
    if not (coded or (may_be_empty and set(left_out.values()) <= {"constant", "all blank"})):
        raise EvidenceError(f"No column can be a variable: {_reasons(left_out)}. {_TO_KEEP}")
    _refuse_thousands(coded, labels, columns)
    return Prepared(_evidence(coded, len(index)), checked, index, left_out, measurements)


def named(cases: object, names: Collection[str], bins: object, weights: object = None) -> Prepared:
    """Make variables of the columns `names`."""
    columns, index = _gathered(cases)
    labels = variable_columns(columns, dict.fromkeys(names, ()))
    for name in names:
        if name not in labels:
            raise EvidenceError(
                f"The graph names {name!r}, but the cases have no such column. "
                f"{suggestion(name, map(str, columns))} For a hidden variable, write a network "
                "and use fit.",
                name,
            )
    asked = replace(Bins.checked(bins, names), keeps_repeated=True)
    table = without_totals(columns, index, {labels[name] for name in asked.by_name})
    index, checked = _rows(table, labels.values(), weights, index)
    coded = {n: _variable(replace(table.pop(labels[n]), name=n), asked, checked) for n in names}
    _refuse_thousands(coded, labels, columns)
    return Prepared(_evidence(coded, len(index)), checked, index, {}, {})


def warn_of_left_out(left_out: Mapping[str, str]) -> None:
    """Warn once of all the columns that became no variable."""
    if left_out:
        warn(f"Some columns are left out: {_reasons(left_out)}. {_TO_KEEP}")


def _gathered(cases: object) -> tuple[Mapping[Hashable, Column], pd.Index[Any]]:
    columns, index = gather(cases)
    if not len(index):
        raise EvidenceError("There are no cases to learn from.")
    return columns, index


def _rows(
    table: Mapping[Hashable, Cells],
    used: Collection[Hashable],
    weights: object,
    whole: pd.Index[Any],
) -> tuple[pd.Index[Any], Floats]:
    """Return the labels and weights of the rows of `table`, which is `whole` less its totals."""
    index = next((cells.index for cells in table.values()), whole)
    if len(index) < len(whole) and np.shape(np.asarray(weights, object)) == (len(whole),):
        weights = above(weights, len(index))
    others = as_frame({label: c.column for label, c in table.items() if label not in used}, index)
    batch = Cases(_evidence({}, len(index)), (), index, np.zeros(len(index), bool), others)
    checked = weighted.read(batch, weights, {})[1].weights
    if (total := checked.sum()) < min(2, np.count_nonzero(checked)):
        warn(
            f"The weights sum to {total:.3g}, and BIC and smoothing take that as the number of "
            "cases. If they are shares, multiply them by the size of the sample."
        )
    return index, checked


def _refuse_thousands(
    coded: Mapping[str, Coded], labels: Mapping[str, Hashable], columns: Mapping[Hashable, Column]
) -> None:
    measured = {n: columns[labels[n]] for n, own in coded.items() if isinstance(own.states, Scale)}
    refuse_thousands(measured, columns.values())


def _variable(cells: Cells, bins: Bins, weights: Floats) -> Coded:
    """Follow `bins`, or else a categorical, and only otherwise guess what the column holds."""
    name, asked = cells.name, bins.by_name.get(cells.name)
    if isinstance(asked, Scale):
        return _on_scale(cells, asked)
    if asked and cells.words:
        raise cells.refusal(
            next(iter(cells.words)),
            f"is no number, but bins names {name!r}, whose cells are not all numbers",
        )
    if cells.is_categorical and not asked:
        variable = declared_states(cells)
    elif asked or holds_measurements(cells):
        scale = bins.scale(name, cells.numbers, weights)
        variable = Coded(scale, np.where(np.isnan(cells.numbers), -1, scale._locate(cells.numbers)))
    else:
        variable = found_states(cells)
    if (variable.positions == UNOBSERVED).all():
        raise cells.unfit("all blank", "For a hidden variable, write a network and use fit.")
    return variable


def _on_scale(cells: Cells, scale: Scale) -> Coded:
    name, variables = cells.name, {cells.name: scale}
    if len(scale) == 1:
        raise ModelError(
            f"The bins of {name!r} make one state. Give the outer edges too: 0, 18, 65, 99.", name
        )
    frame = as_frame({name: cells.column}, cells.index)
    evidence = encode_cases(frame, variables, variables).evidence
    if evidence.weights:
        raise EvidenceError(f"The column {name!r} must have one state in each cell.", name)
    return Coded(scale, evidence.indices[:, 0])


def _evidence(coded: Mapping[str, Coded], count: int) -> Evidence:
    dtype = np.min_scalar_type(-max((len(own.states) for own in coded.values()), default=1))
    indices = np.empty((count, len(coded)), dtype, order="F")
    for column, own in zip(indices.T, coded.values(), strict=True):
        column[:] = own.positions
    return Evidence({name: own.states for name, own in coded.items()}, indices)


def _reasons(left_out: Mapping[str, str]) -> str:
    return ", ".join(f"{name!r} ({reason})" for name, reason in left_out.items())
