"""Many cases, from a table or an array of state positions to checked `Evidence`."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mncbn.evidence.findings import encode_finding
from mncbn.evidence.spelling import find_state, is_masked_array, is_number, is_pandas
from mncbn.ir.errors import EvidenceError, ModelError, listing, nearest, warn
from mncbn.ir.scales import OUTSIDE, Intervals, Scale, is_ambiguous, misleading_names
from mncbn.ir.values import Bools, Floats, Ints, Variables
from mncbn.runtime.evidence import UNOBSERVED, Evidence

if TYPE_CHECKING:
    import pandas as pd

    from mncbn.evidence.columns import Column

#: Stands for a bad cell among state positions, until its case is refused or flagged.
_INVALID = -2


@dataclass(frozen=True, eq=False)
class Cases:
    """A batch of cases, and what the results need to know of the table that they came from."""

    evidence: Evidence
    #: The observed variables that have a column.
    mentioned: tuple[str, ...]
    #: The rows' labels, if they came from a table.
    index: pd.Index[Any] | None
    #: The cases with a bad cell. They are wholly unobserved in `evidence`.
    invalid: Bools
    #: The columns that are no variable's, such as ids, if there are any.
    carried: pd.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.evidence)


def encode_cases(
    cases: object,
    variables: Variables,
    observed: Variables,
    *,
    errors: str = "raise",
    named_targets: Iterable[str] = (),
    quiet: Container[object] = (),
) -> Cases:
    """Check a DataFrame, a mapping of columns or a list of cases.

    The columns `quiet` have some other use, and so are taken for no misspelt variable's.
    """
    from mncbn.evidence import columns as table  # Imports pandas, which `indices=` does without.
    from mncbn.evidence.quantities import refuse_thousands

    _check_policy(errors)
    columns, index = table.gather(cases)
    labels = table.variable_columns(columns, variables)
    used = {name: columns[labels[name]] for name in observed if name in labels}
    if observed and columns and len(index) and not used:
        if not labels and any(label not in quiet for label in columns):
            raise table.no_known_column(columns, variables)
        warn(f"No column is evidence: the observed variables are {listing(observed)}.")
    known = set(labels.values())
    unknown = {label: column for label, column in columns.items() if label not in known}
    table.warn_of_doubts([n for n in unknown if n not in quiet], used, variables, named_targets)
    measured = {name: used[name] for name in used if isinstance(observed[name], Intervals)}
    refuse_thousands(measured, columns.values())

    dtype = np.min_scalar_type(-max(map(len, observed.values()), default=1))
    indices = np.full((len(index), len(observed)), UNOBSERVED, dtype, order="F")
    weights: dict[str, Floats] = {}
    for positions, (name, states) in zip(indices.T, observed.items(), strict=True):
        if name in used and (soft := _encode(name, states, used[name], positions)) is not None:
            weights[name] = soft

    invalid = indices.min(axis=1, initial=0) == _INVALID
    if invalid.any():
        if errors == "raise":
            row = int(invalid.argmax())
            name = list(observed)[indices[row].argmin()]
            raise _bad_cell(name, observed[name], used[name], row, index)
        indices[invalid] = UNOBSERVED
        for soft in weights.values():
            soft[invalid] = 1
    carried = table.as_frame(unknown, index) if unknown else None
    return Cases(Evidence(observed, indices, weights), tuple(used), index, invalid, carried)


def encode_indices(indices: ArrayLike, observed: Variables, *, errors: str = "raise") -> Cases:
    """Check an array of state positions, with a column for each observed variable."""
    _check_policy(errors)
    array = _as_positions(indices, observed)
    sizes = np.array([len(states) for states in observed.values()])
    invalid: Bools = np.zeros(len(array), dtype=bool)
    if array.size and (array.min() < UNOBSERVED or (_column_maxima(array) >= sizes).any()):
        wrong = (array < UNOBSERVED) | (array >= sizes)
        if errors == "raise":
            row, column = divmod(int(wrong.argmax()), len(observed))
            name, value = list(observed)[column], int(array[row, column])
            raise EvidenceError(
                f"In row {row}, column {column} of indices: {name!r} has no state at position "
                f"{value}. Give 0 to {sizes[column] - 1}, or -1 for 'not observed'.",
                name,
                value,
                row,
            )
        invalid = np.asarray(wrong.any(axis=1))
        array = np.where(invalid[:, None], UNOBSERVED, array.astype(np.int32))
    if array.dtype.kind != "i" or array.dtype.byteorder in "<>":
        array = array.astype(np.int32)
    return Cases(Evidence(observed, array), tuple(observed), None, invalid)


def _check_policy(errors: str) -> None:
    if errors not in ("raise", "flag"):
        raise ModelError(f"errors must be 'raise' or 'flag', not {errors!r}.")


def _encode(name: str, states: tuple[str, ...], column: Column, positions: Ints) -> Floats | None:
    """Fill in `positions` from `column`, and return its weights if any cell has some."""
    from mncbn.evidence.quantities import quantities, takes_commas

    if column.ndim == 2 and column.dtype.kind in "biuf" and column.shape[1:] == (len(states),):
        with np.errstate(over="ignore"):
            weights = np.array(column, dtype=np.float64)
        if is_masked_array(column):  # A row is unobserved as a whole, or not at all.
            masked = np.ma.getmaskarray(column)
            weights[masked] = np.nan
            weights[masked.all(axis=1)] = 1
        proper = (np.isfinite(weights) & (weights >= 0)).all(axis=1) & weights.any(axis=1)
        positions[~proper] = _INVALID
        return weights

    if not isinstance(states, Scale) or _holds_names(column, states):
        return _encode_cells(name, states, column, positions)
    numbers, others = quantities(name, column, commas=takes_commas(states))
    positions[:] = states._locate(numbers)
    positions[(positions == OUTSIDE) & ~np.isnan(numbers)] = _INVALID
    if misleading := misleading_names(states):
        with np.errstate(over="ignore"):
            others |= np.isin(numbers, np.array(list(map(float, misleading)), numbers.dtype))
    if not len(rows := np.flatnonzero(others)):
        return None
    found = positions[rows]
    soft = _encode_cells(name, states, column.take(rows, axis=0), found)
    positions[rows] = found
    if soft is None:
        return None
    weights = np.ones((len(positions), len(states)))
    weights[rows] = soft
    return weights


def _holds_names(column: Column, states: tuple[str, ...]) -> bool:
    """Tell whether a column is categorical with just these states, as `sample` makes it."""
    categories = getattr(column.dtype, "categories", ())
    return len(categories) == len(states) and set(categories) == set(states)


def _encode_cells(
    name: str, states: tuple[str, ...], column: Column, positions: Ints
) -> Floats | None:
    """Match each distinct cell once."""
    from mncbn.evidence.columns import factorize

    codes, cells = factorize(column)
    # The extra entry is for the code -1, which pandas gives to a missing cell.
    found = np.full(len(cells) + 1, UNOBSERVED, positions.dtype)
    soft: dict[int, Floats] = {}
    # A categorical may have far more categories than these cells use.
    used = np.unique(codes[codes >= 0]).tolist() if isinstance(states, Scale) else range(len(cells))
    doubted = bool(misleading_names(states)) and not _holds_names(column, states)
    for code in used:
        cell = cells[code]
        finding = (
            _INVALID if doubted and is_ambiguous(states, cell) else _finding(name, states, cell)
        )
        if isinstance(finding, int):
            found[code] = finding
        else:
            soft[code] = finding
    found.take(codes, out=positions, mode="wrap")
    if not soft:
        return None
    weights = np.ones((len(found), len(states)))
    weights[list(soft)] = list(soft.values())
    return weights[codes]


def _finding(name: str, states: tuple[str, ...], cell: object) -> int | Floats:
    if isinstance(cell, str) or is_number(cell):  # Wording a refusal takes a search of the states.
        return _INVALID if (position := find_state(states, cell)) is None else position
    try:
        return encode_finding(name, states, cell)
    except EvidenceError:
        return _INVALID


def _bad_cell(
    name: str, states: tuple[str, ...], column: Column, row: int, index: pd.Index[Any]
) -> EvidenceError:
    cell = column[row] if isinstance(column, np.ndarray) else column.iloc[row]
    (label,) = index[row : row + 1].tolist()
    try:
        encode_finding(name, states, cell)
        if isinstance(states, Scale):  # Its column showed that its comma is a decimal one.
            encode_finding(name, states, str(cell).replace(",", "."))
    except EvidenceError as error:
        message = f"In row {label!r}, column {name!r}: {error}"
        # Such as N/A or a dash, but no number.
        is_number_like = isinstance(states, Scale) and any(map(str.isdigit, str(cell)))
        if isinstance(cell, str) and not is_number_like and nearest(cell, states) is None:
            message += " For 'not observed', write ? or leave the cell empty."
        return EvidenceError(message, name, error.value, label)
    raise AssertionError("a cell that was refused in its column passed alone")


def _as_positions(indices: Any, observed: Variables) -> Ints:
    def refusal(fault: str) -> EvidenceError:
        return EvidenceError(
            f"indices must be integers of shape (cases, {len(observed)}), "
            f"with the columns {listing(observed) or 'of no variable'}{fault}"
        )

    if is_pandas(indices, "DataFrame"):
        labels = [str(label) if isinstance(label, tuple) else label for label in indices.columns]
        if any(label in observed for label in labels) and labels != list(observed):
            raise refusal(f", in that order; these are {listing(labels)}.")
    try:
        rows = indices if isinstance(indices, list | tuple) else [indices]
        array = np.ma.asarray(indices) if any(map(is_masked_array, rows)) else np.asarray(indices)
    except ValueError:
        raise refusal("; these rows differ in length.") from None
    if array.shape[1:] != (len(observed),):
        raise refusal(f"; this array has shape {array.shape}.")
    if array.size and array.dtype.kind not in "iu":
        raise refusal(f"; these are {array.dtype}. Write -1 for 'not observed'.")
    if is_masked_array(array):
        # No unsigned type holds -1, and the largest unsigned numbers must not wrap round to it.
        array = np.ma.minimum(array, np.uint64(2**62)) if array.dtype.kind == "u" else array
        return np.ma.filled(array.astype(np.int64), UNOBSERVED)
    return array


def _column_maxima(array: Ints, fold: int = 128) -> Ints:
    """Return `array.max(axis=0)`, faster: NumPy is slow on short rows, so `fold` are joined."""
    whole = len(array) // fold * fold
    if whole and array.flags.c_contiguous:
        folded = array[:whole].reshape(-1, fold * array.shape[1]).max(axis=0)
        array = np.concatenate([folded.reshape(fold, -1), array[whole:]])
    maxima: Ints = array.max(axis=0)
    return maxima
