"""The columns of a table of cases: gathering them, and deciding which of them are evidence."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mncbn.evidence.spelling import Names, is_masked_array
from mncbn.ir.errors import EvidenceError, listing, nearest, warn
from mncbn.ir.values import Ints, Variables

#: One cell per case, or a 2-D array with one row of likelihoods per case.
Column: TypeAlias = "pd.Series[Any] | np.ndarray[Any, Any]"

#: Text whose cells are positions in a list of the distinct ones.
CODED_TEXT = pa.dictionary(pa.int32(), pa.large_string())

#: How like a variable's name a label must be to pass for a misspelling, on difflib's scale.
_NEAR = 0.75
#: The search for misspellings compares about this many pairs of a label and a variable at most.
_MOST_PAIRS = 20_000
#: So many cells of text are coded sooner in Python than by pandas.
_FEW_CELLS = 16


class Gathered(NamedTuple):
    """The columns of a table, and the labels of its rows."""

    columns: dict[Hashable, Column]
    rows: pd.Index[Any]


def gather(cases: object) -> Gathered:
    """Take apart a DataFrame, a mapping of columns or a list of cases."""
    if isinstance(cases, Gathered):
        return cases
    if isinstance(cases, pd.DataFrame):
        columns = {label: _dense(column) for label, column in cases.items()}
        if len(columns) < len(cases.columns):
            _refuse_repeats(cases.columns)
        return Gathered(columns, cases.index)
    if isinstance(cases, Mapping):
        columns = {label: _dense(_as_column(label, values)) for label, values in cases.items()}
        return Gathered(columns, _shared_index(columns))
    if isinstance(cases, list | tuple) and all(isinstance(case, Mapping) for case in cases):
        labels = dict.fromkeys(label for case in cases for label in case)
        columns = {label: _objects([case.get(label) for case in cases]) for label in labels}
        return Gathered(columns, pd.RangeIndex.from_range(range(len(cases))))
    raise EvidenceError(
        "Cases are a DataFrame, a dict of columns or a list of dicts, not this "
        f"{type(cases).__name__}. Read a file with read_cases; pass state positions as indices=."
    )


def variable_columns(labels: Iterable[Hashable], variables: Variables) -> dict[str, Hashable]:
    """Return the label of each variable that has a column."""
    names = Names(variables)
    pairs = [(name, label) for label in labels if (name := names.named(label))]
    if len(found := dict(pairs)) == len(pairs):
        return found
    spelled = [pair for pair in pairs if names.named(pair[1], loosely=False)]
    # Beside `age`, a column `Age` holds something else. Between `Age` and `AGE`, nothing decides.
    exact = dict(spelled)
    _refuse_repeats(name for name, _ in spelled + [pair for pair in pairs if pair[0] not in exact])
    return found | exact


def no_known_column(labels: Collection[Hashable], variables: Variables) -> EvidenceError:
    """Return the error for a table in which no column is a variable's."""
    some = list(labels)[: _most_compared(variables)]
    guesses = ((label, name) for label in some if (name := nearest(label, variables, _NEAR)))
    if guess := next(guesses, None):
        remedy = f"Did you mean {guess[1]!r} for {guess[0]!r}?"
    else:
        remedy = f"The header must name some of {listing(variables)}."
    return EvidenceError(
        f"None of the columns ({listing(labels):.300}) is a variable of the network. {remedy}",
        variable=next(iter(labels), None),
    )


def warn_of_doubts(
    unknown: Iterable[Hashable],
    used: Collection[str],
    variables: Variables,
    named_targets: Iterable[str],
) -> None:
    """Warn of columns that are probably meant as evidence and are not, and of the reverse."""
    names, lowered = Names(variables), [name.casefold() for name in variables]
    for count, label in enumerate(unknown):
        name = names.named(label)
        text, compared = str(label).strip().casefold(), count < _most_compared(variables)
        if name or (compared and difflib.get_close_matches(text, lowered, 1, _NEAR)):
            name = name or nearest(label, variables, _NEAR)
            guess = f" Did you mean {name!r}?" if name else ""
            warn(f"The column {label!r} is no variable, so is not evidence.{guess}")
    if keys := [name for name in named_targets if name in used]:
        warn(
            f"The column of the target {listing(keys)} is used as evidence, so the posterior only "
            "repeats it. If it is the answer key, drop the column, list the other variables as "
            "observed, or give mncbn query --hold-out."
        )


def as_frame(columns: Mapping[Hashable, Column], index: pd.Index[Any]) -> pd.DataFrame:
    """Copy `columns` into a DataFrame, by position."""
    if not columns:
        return pd.DataFrame(index=index)
    arrays = {
        label: column.array if isinstance(column, pd.Series) else _cells(column)
        for label, column in columns.items()
    }
    return pd.DataFrame(arrays, index=index, copy=True)


def factorize(column: Column) -> tuple[Ints, list[Any]]:
    """Return a code for each cell and the cell of each code, so that each is matched once."""
    values: Any = column
    if isinstance(column, pd.Series):
        # pandas 2 warns of the wrapper that `array` puts around NumPy's arrays.
        wrapped = isinstance(column.dtype, np.dtype) and column.dtype.kind not in "mM"
        values = column.to_numpy() if wrapped else column.array
    elif is_masked_array(column) and column.ndim == 1:
        shown, codes = ~np.ma.getmaskarray(column), np.full(len(column), -1)
        codes[shown], cells = factorize(np.asarray(column)[shown])
        return codes, cells
    if isinstance(values, pd.Categorical):
        return values.codes, list(values.categories.array)
    if is_coded(column):
        coded = values.__arrow_array__().combine_chunks()
        numbers = coded.indices.fill_null(-1) if coded.null_count else coded.indices
        return numbers.to_numpy(), coded.dictionary.to_pylist()
    if len(values) <= _FEW_CELLS and set(map(type, few := values.tolist())) <= {str, type(None)}:
        texts = list(dict.fromkeys(cell for cell in few if cell is not None))
        return np.array([-1 if c is None else texts.index(c) for c in few], np.intp), texts
    if values.ndim == 1:
        try:
            codes, distinct = pd.factorize(values)
        except (TypeError, NotImplementedError):
            pass  # Sets, lists and dicts have no hash.
        else:
            # Among objects, True equals 1 and yet names another state.
            if column.dtype != object or not any(cell in (0, 1) for cell in distinct):
                return codes, list(distinct)
    cells = list(values)
    identities = np.fromiter(map(id, cells), dtype=np.uintp, count=len(cells))
    _, firsts, codes = np.unique(identities, return_index=True, return_inverse=True)
    return codes, [cells[first] for first in firsts]


def is_coded(column: Column) -> bool:
    """Tell whether a column is categorical, or Arrow's dictionary-encoded text."""
    if isinstance(column.dtype, pd.ArrowDtype):
        return bool(column.dtype.pyarrow_dtype == CODED_TEXT)
    return isinstance(column.dtype, pd.CategoricalDtype)


def is_text(column: Column) -> bool:
    """Tell whether a column holds nothing but text and missing values."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.dtype.categories.inferred_type == "string"
    if isinstance(column.dtype, pd.ArrowDtype):
        kind = column.dtype.pyarrow_dtype
        return getattr(kind, "value_type", kind) in (pa.string(), pa.large_string())
    return column.ndim == 1 and pd.api.types.infer_dtype(column, skipna=True) == "string"


def trimmed_text(column: Column) -> Any:
    """Return a column of text as an Arrow array, without outer spaces."""
    text = pa.array(column, from_pandas=True).cast(pa.large_string())
    text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    return pc.utf8_trim_whitespace(text)


def _most_compared(variables: Variables) -> int:
    return max(_MOST_PAIRS // max(len(variables), 1), 8)


def _dense(column: Any) -> Any:
    return column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column


def _cells(array: np.ndarray[Any, Any]) -> list[Any]:
    return list(array.tolist() if is_masked_array(array) else array)


def _refuse_repeats(labels: Iterable[Hashable]) -> None:
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise EvidenceError(
            f"There are several columns for {listing(repeated)}; keep one.", repeated[0]
        )


def _objects(cells: Sequence[Any]) -> np.ndarray[Any, Any]:
    """Hold cells as they are, where `np.array` would make text of numbers and axes of lists."""
    return np.fromiter(cells, dtype=object, count=len(cells))


def _as_column(label: Hashable, values: Any) -> Column:
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    if isinstance(values, Sequence) and not isinstance(values, str | bytes):
        return _objects(values)
    if isinstance(values, pd.DataFrame):
        remedy = "For likelihoods, give an array with the states in their declared order."
    elif hasattr(values, "__array__") and np.ndim(values) in (1, 2):
        return values if is_masked_array(values) else np.asarray(values)
    else:
        remedy = "For one case, use query."
    raise EvidenceError(
        f"The column {label!r} must hold one finding for each case, but is a "
        f"{type(values).__name__}. {remedy}",
        label,
        values,
    )


def _shared_index(columns: Mapping[Hashable, Column]) -> pd.Index[Any]:
    """Return the row labels of columns that are read side by side, if they line up."""
    if not columns:
        return pd.RangeIndex(0)
    labelled = {label: c.index for label, c in columns.items() if isinstance(c, pd.Series)}
    first = next(iter(labelled or columns))
    index = labelled.get(first, pd.RangeIndex(len(columns[first])))
    for label, column in columns.items():
        if len(column) != len(index):
            raise EvidenceError(
                f"The column {label!r} has {len(column):,} cases, but {first!r} has "
                f"{len(index):,}. Give every column one finding per case, None if it is missing.",
                label,
            )
        if isinstance(column, pd.Series) and not column.index.equals(index):
            raise EvidenceError(
                f"The columns {first!r} and {label!r} have different indexes. "
                "Align them in a DataFrame first.",
                label,
            )
    return index
