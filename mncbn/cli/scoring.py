"""Reading a file of cases and answering them, a chunk at a time, so that memory stays flat."""

from __future__ import annotations

import contextlib
import itertools
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from mncbn.cli.results import Results
from mncbn.evidence.columns import factorize, no_known_column, variable_columns
from mncbn.evidence.findings import encode_case
from mncbn.evidence.ordering import ordered
from mncbn.evidence.quantities import takes_commas, with_decimal_points
from mncbn.evidence.spelling import folded, is_missing, variable_named
from mncbn.ir.errors import EvidenceError, listing, warn
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.networks.dynamic import DynamicNetwork
from mncbn.ir.scales import Intervals
from mncbn.learning.data.totals import total_label
from mncbn.learning.parameters.progress import shown
from mncbn.tables.reading import joined, read_chunks

#: The most numbers in the results of one chunk.
_RESULT_CELLS = 2**21
#: What the column to be predicted is commonly called.
_CLASS_NAMES = frozenset({"class", "classlabel", "label", "target", "outcome", "diagnosis"})
_IMPOSSIBLE = "impossible evidence (empty results, and -inf for any log)"
_INVALID = "a bad cell (empty results, over time for a whole sequence; --errors raise names it)"

Chunks = Iterator[pd.DataFrame]


class CaseFile:
    """A file's cases as evidence on a network. The arguments are a command's options.

    The findings `common` hold in every case, and each case's results are `result_width` numbers.
    """

    #: The variables that carry evidence. A program for just these can prune the rest.
    observed: list[str]
    #: The cases above any totals, with the `common` findings added. They can be read once.
    chunks: Chunks
    #: The share of the file that has been read, if that is known.
    _share: float | None = None

    def __init__(
        self,
        path: Path,
        net: BaseNetwork,
        common: Mapping[str, object],
        result_width: int = 1,
        observed: Sequence[str] | None = None,
        by: str | None = None,
        held_out: Sequence[str] = (),
        weights: str | None = None,
    ) -> None:
        if "ARROW_DEFAULT_MEMORY_POOL" not in os.environ:
            # Arrow's own allocator keeps tens of MiB of what its threads have freed.
            pa.set_memory_pool(pa.system_memory_pool())
        self._path, self._net, self._common, variables = path, net, common, net.variables
        allowed = {name: variables[name] for name in observed} if observed else variables
        encode_case(common, variables, allowed)
        # Other columns are copied to the results, or hold numbers that seldom repeat.
        coded = {name for name, states in variables.items() if not isinstance(states, Intervals)}
        coded -= {*held_out, *common}
        most_rows = max(_RESULT_CELLS // result_width, 1)
        first = next(rest := read_chunks(path, most_rows, variables, coded, self._advance))
        with self.naming():
            self._labels = labels = variable_columns(first.columns, variables)
            if not labels:
                raise no_known_column(first.columns, variables)
            if twice := [n for n in common if variable_named(labels.get(n), [n], loosely=False)]:
                message = f"{listing(twice)} has both a column and -e; keep one."
                raise EvidenceError(message, twice[0])
        if absent := [name for name in held_out if name not in labels]:
            warn(f"{path} has no column for {listing(absent)}, which --hold-out names.")
        self.observed = [n for n in allowed if (n in labels or n in common) and n not in held_out]
        if absent := [name for name in observed or () if name not in self.observed]:
            warn(f"{path} has no column for {listing(absent)}, which --observed names.")

        ids = [label for label in first.columns if label not in labels.values()]
        own = (name for name in self.observed if name not in common)
        numeric = {labels[name]: name for name in own if takes_commas(variables[name])}
        numeric |= {label: label for label in ids if label == weights}
        cases = self._above_totals(itertools.chain([first], rest), ids)
        self.chunks = self._with_findings(with_decimal_points(cases, numeric))
        if isinstance(net, DynamicNetwork):
            self.chunks = self._whole(self.chunks, by)

    def scored(self, answer: Callable[[pd.DataFrame], Results]) -> Chunks:
        """Yield each chunk's results, then warn once of all the cases that have none."""
        counts: Counter[str] = Counter()
        first_rows: dict[str, int] = {}
        total = 0
        with shown(True, steady=True) as show:
            for chunk in self.chunks:
                with self.naming(), warnings.catch_warnings():
                    # That warning counts one chunk's cases; the one below counts the file's.
                    warnings.filterwarnings("ignore", r"[\d,]+ of .* probability zero", UserWarning)
                    results, impossible, invalid = answer(chunk)
                for kind, flags in ((_IMPOSSIBLE, impossible), (_INVALID, invalid)):
                    if flags.any():
                        counts[kind] += int(flags.sum())
                        first_rows.setdefault(kind, chunk.index[int(flags.argmax())])
                yield results
                total += len(chunk)
                show(self._share, f"{total:,} cases")
        for kind, count in counts.items():
            warn(
                f"{self._path}: {count:,} of {total:,} cases {'has' if count == 1 else 'have'} "
                f"{kind}. The first is in row {first_rows[kind]}."
            )

    def watch_for_keys(self) -> None:
        """Warn at the end if the table seems to give the answer away.

        It does if a column without blanks is named as a class is, or if no variable lacks a column.
        """
        variables, labels = self._net.variables, self._labels
        names = [name for name in labels if name not in self._common]
        complete = len(self.observed) == len(variables)
        classes = [name for name in names if folded(name) in _CLASS_NAMES]

        def watched(chunks: Chunks, full: list[str]) -> Chunks:
            for chunk in chunks:
                full = [name for name in full if _is_full(chunk[labels[name]], variables[name])]
                yield chunk
            if full:
                warn(
                    f"{self._path}: The column{'s' * (len(full) > 1)} of {listing(full)} "
                    f"{'are' if len(full) > 1 else 'is'} evidence, so those posteriors only repeat "
                    "the cells. To predict a variable from the others, give --hold-out NAME."
                )

        self.chunks = watched(self.chunks, classes or (names if complete else []))

    @contextlib.contextmanager
    def naming(self) -> Iterator[None]:
        """Add the file's name to an error in its evidence."""
        try:
            yield
        except EvidenceError as error:
            raise EvidenceError(
                f"{self._path}: {error}", error.variable, error.value, error.row
            ) from None

    def _advance(self, share: float) -> None:
        self._share = share

    def _above_totals(self, chunks: Chunks, ids: list[str]) -> Chunks:
        """Leave out the last row if one of the columns `ids` calls it, and no other, a total."""
        for chunk in chunks:
            while label := total_label(chunk[ids]):
                if (later := next(chunks, None)) is None:
                    row, chunk = chunk.index[-1], chunk[:-1]
                    warn(
                        f"{self._path}: The last row, {row}, is called {label!r}, and is left out."
                    )
                    break
                yield chunk
                chunk = later
            yield chunk

    def _with_findings(self, chunks: Chunks) -> Chunks:
        with self.naming():
            for chunk in chunks:
                added = {name: [value] * len(chunk) for name, value in self._common.items()}
                yield (
                    pd.concat([chunk, pd.DataFrame(added, chunk.index)], axis=1) if added else chunk
                )

    def _whole(self, chunks: Chunks, by: str | None) -> Chunks:
        """Yield all of a table as one chunk, since the rows of its sequences may lie anywhere.

        A common finding on a static variable stays only in a sequence's first row, to count once.
        """
        table = joined(chunks)
        if static := [name for name in self._common if name in self._net.static]:
            order = ordered(table, by, self._net.variables)
            by_step = np.arange(len(table)) if order.numbers is None else order.numbers.argsort()
            first = np.zeros(len(table), bool)
            first[by_step[np.unique(order.codes[by_step], return_index=True)[1]]] = True
            for name in static:
                table[name] = table[name].astype(object).where(first, None)
        yield table


def _is_full(column: pd.Series[str], states: tuple[str, ...]) -> bool:
    codes, cells = factorize(column)
    return bool(len(codes) and codes.min() >= 0) and not any(is_missing(c, states) for c in cells)
