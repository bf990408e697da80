"""The rows of a table as sequences, laid out step by step with the longest sequence first."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mncbn.evidence.cases import Cases, encode_cases
from mncbn.ir.errors import EvidenceError, TooLargeError
from mncbn.ir.networks.dynamic import DynamicNetwork
from mncbn.ir.plan.lazy import cached_property
from mncbn.ir.text import byte_size
from mncbn.ir.values import Bools, Floats, Ints, Variables
from mncbn.queries.beliefs import ROUNDED_LOG_OF_ONE
from mncbn.queries.temporal.pieces import interleaved, interleaved_cases
from mncbn.runtime.evidence import UNOBSERVED, Evidence
from mncbn.runtime.masks import MaskLayout, Masks, Result

if TYPE_CHECKING:
    from mncbn.evidence.ordering import Order


class Packing(NamedTuple):
    """Some sequences, with a column for each step of each: all first steps, then all second."""

    #: How many of them reach each step.
    counts: Ints
    #: The row of the table that each column is, and those rows' findings. No rows are listed if
    #: the table is a grid: these sequences end to end, all of one length.
    rows: Ints | None
    evidence: Evidence

    def pack(self, whole: Result, columns: slice, pieces: int) -> Result:
        """Return some `columns`, which are whole steps, of an array with a column for each row."""
        if self.rows is None:
            return self._grid(whole, columns, pieces).reshape(len(whole), -1)
        return whole[:, self._listed(self.rows, columns, pieces)]

    def unpack(self, part: Result, columns: slice, pieces: int, whole: Result) -> None:
        """Write the results of some `columns` to their rows: the reverse of `pack`."""
        if self.rows is None and self.counts[0] == pieces == 1:
            whole[:, columns] = part
            return
        if self.rows is None:
            place = self._grid(whole, columns, pieces)
            place[...] = part.reshape(place.shape)
            return
        rows = self._listed(self.rows, columns, pieces)
        for source, row in zip(part, whole, strict=True):
            row[rows] = source

    def _grid(self, whole: Result, columns: slice, pieces: int) -> Result:
        """Return a view with the axes: entry, step in a piece, piece, sequence."""
        width = int(self.counts[0])
        first, end = columns.start // width, columns.stop // width
        steps = whole.reshape(len(whole), width, len(self.counts))[:, :, first:end]
        return steps.reshape(len(whole), width, pieces, (end - first) // pieces).swapaxes(1, 3)

    def _listed(self, rows: Ints, columns: slice, pieces: int) -> Ints:
        if pieces == 1:
            return rows[columns]
        width = int(self.counts[self.counts.cumsum().searchsorted(columns.start, "right")])
        return interleaved(rows[np.newaxis, columns], pieces, width).ravel()


@dataclass(frozen=True, eq=False)
class Sequences:
    """Findings, and the number of each row's sequence. Every number up to the last is in use."""

    evidence: Evidence
    codes: Ints
    _packed: dict[int, list[Packing]] = field(default_factory=dict, init=False)

    @classmethod
    def alone(cls, evidence: Evidence) -> Sequences:
        """Return one sequence."""
        return cls(evidence, np.zeros(len(evidence), np.intp))

    @cached_property
    def lengths(self) -> Ints:
        """The rows of each sequence."""
        if not (len(self.codes) and self._is_sorted):
            return np.bincount(self.codes)
        if not self.codes[-1]:
            return np.array([len(self.codes)])
        ends = self.codes.searchsorted(np.arange(self.codes[-1] + 2))
        return ends[1:] - ends[:-1]

    @cached_property
    def by_sequence(self) -> Ints:
        """All the rows, one sequence after the other."""
        return self.codes.argsort(kind="stable")

    @cached_property
    def steps(self) -> Ints:
        """Each row's place in its sequence."""
        starts = self.lengths.cumsum() - self.lengths
        in_order: Ints = np.arange(len(self.codes)) - np.repeat(starts, self.lengths)
        if self._is_sorted:
            return in_order
        steps: Ints = np.empty_like(in_order)
        steps[self.by_sequence] = in_order
        return steps

    @cached_property
    def previous(self) -> Ints:
        """The row before each in its sequence. That of a first row means nothing."""
        previous: Ints = np.empty_like(self.by_sequence)
        previous[self.by_sequence] = np.roll(self.by_sequence, 1)
        return previous

    @cached_property
    def last(self) -> Ints:
        """The last row of each row's sequence."""
        last: Ints = self.by_sequence[self.lengths.cumsum() - 1][self.codes]
        return last

    @cached_property
    def _is_sorted(self) -> bool:
        return not np.count_nonzero(self.codes[1:] < self.codes[:-1])

    def packings(self, most: int) -> list[Packing]:
        """Lay the sequences out, at most so many side by side."""
        most = min(most, len(self.lengths))
        if most not in self._packed:
            self._packed[most] = list(self._packings(most))
        return self._packed[most]

    def _packings(self, most: int) -> Iterator[Packing]:
        lengths = self.lengths
        if most == len(lengths) > 0 and self._is_sorted and (most == 1 or not np.ptp(lengths)):
            yield Packing(np.full(lengths[0], most), None, interleaved_cases(self.evidence, most))
            return
        ranked = np.argsort(-lengths, kind="stable")
        ranks = ranked.argsort()[self.codes]  # Of each row's sequence, from the longest.
        rows = np.arange(len(ranks)) if most == len(lengths) else ranks.argsort()
        end = 0
        for first in range(0, len(lengths), max(most, 1)):
            group = lengths[ranked[first : first + most]]
            counts = len(group) - np.bincount(group).cumsum()[:-1]
            among = rows[end : (end := end + group.sum())]
            order = np.empty_like(among)
            order[(counts.cumsum() - counts)[self.steps[among]] + ranks[among] - first] = among
            yield Packing(counts, order, self.evidence[order])


class SequenceTable(NamedTuple):
    """Sequences, with what results and messages need to know of their table."""

    cases: Cases
    order: Order
    #: They have a row for each step, in order, also for one that the table skips.
    sequences: Sequences
    #: Where among those each row of the table is.
    rows: Ints | slice

    @property
    def invalid(self) -> Bools:
        """Mark the sequences that have a bad cell."""
        marks = np.zeros(len(self.order.labels), bool)
        marks[self.order.codes[self.cases.invalid]] = True
        return marks

    @property
    def lengths(self) -> Ints:
        """The steps of each sequence in the table, with those that it skips."""
        order = self.order
        if order.numbers is None:
            return np.bincount(order.codes, minlength=len(order.labels))
        lengths = np.zeros(len(order.labels), np.intp)
        np.maximum.at(lengths, order.codes, order.numbers + 1)
        return lengths

    def place(self, row: int) -> str:
        """Name a row of the table by its sequence and its step."""
        order, index = self.order, self.cases.index
        sequence = "" if order.by is None else f" of {order.by}={order.labels[order.codes[row]]!r}"
        (label,) = [row] if index is None else index[row : row + 1].tolist()
        step = self.sequences.steps[self.rows][row] + order.first_step
        return f"step {step}{sequence} (row {label!r})"


def read(
    table: object,
    by: object,
    net: DynamicNetwork,
    observed: Variables,
    memory: int,
    *,
    narrow: bool = True,
    errors: str = "raise",
) -> SequenceTable:
    """Check a table with a row for each step. The column `by` tells its sequences apart.

    With `narrow`, the sequences have only the variables that have a column. With
    `errors="flag"`, a bad cell makes every row of its sequence invalid.
    """
    from mncbn.evidence.columns import gather  # Imports pandas.
    from mncbn.evidence.ordering import ordered

    gathered = gather(table)
    order = ordered(table, by, net.variables, gathered)
    quiet = [order.by, order.numbered_by, *net.utilities]
    cases = encode_cases(gathered, net.variables, observed, errors=errors, quiet=quiet)
    found = Sequences(cases.evidence.of(cases.mentioned if narrow else observed), order.codes)
    if order.numbers is None or np.array_equal(order.numbers, found.steps):
        read = SequenceTable(cases, order, found, slice(None))
    else:
        filled, rows = _by_step(found, order.numbers, net.variables, memory)
        read = SequenceTable(cases, order, filled, rows)
        if (twice := np.bincount(rows)[rows] > 1).any():
            raise EvidenceError(
                f"Several rows are {read.place(int(twice.argmax()))}. Give each step one row, or "
                "name the column that tells the sequences apart as by (--by)."
            )
    for name in found.evidence.weights.keys() & set(net.static):
        _refuse_copies(name, found)
    return _without_invalid(read, net) if cases.invalid.any() else read


def _without_invalid(table: SequenceTable, net: DynamicNetwork) -> SequenceTable:
    """Put one blank step in place of each sequence that has a bad cell.

    Its blanks could otherwise make a step hand on variables that all sound sequences observe.
    """
    whole, invalid = table.sequences, table.invalid
    lost = invalid[whole.codes]
    kept = np.flatnonzero(~lost)
    evidence = whole.evidence[kept].padded(int(invalid.sum()))
    # No decision may be left open, and any option will do.
    evidence.indices[len(kept) :, [name in net.decisions for name in evidence.variables]] = 0
    sequences = Sequences(evidence, np.append(whole.codes[kept], np.flatnonzero(invalid)))
    moved = np.where(lost, len(kept) + invalid.cumsum()[whole.codes], (~lost).cumsum()) - 1
    cases = replace(table.cases, invalid=invalid[table.order.codes])
    return SequenceTable(cases, table.order, sequences, moved[table.rows])


def _by_step(
    found: Sequences, steps: Ints, variables: Variables, memory: int
) -> tuple[Sequences, Ints]:
    """Put each row at its step, with nothing observed at the others. Also say where each went."""
    lengths = np.zeros_like(found.lengths)
    np.maximum.at(lengths, found.codes, steps + 1)
    skipped = lengths.sum(dtype=float) - len(steps)
    if (needed := int(skipped) * 8 * (8 + sum(map(len, variables.values())))) > memory:
        raise TooLargeError(
            f"The column of steps skips {skipped:,.0f} numbers. Those steps need "
            f"{byte_size(needed)}, and memory_limit is {byte_size(memory)}. If it holds times "
            "rather than the numbers of steps, rename it."
        )
    rows, total = (lengths.cumsum() - lengths)[found.codes] + steps, lengths.sum()
    given = found.evidence
    indices = np.full((total, len(given.variables)), UNOBSERVED, given.indices.dtype)
    indices[rows] = given.indices
    weights = {name: np.ones((total, soft.shape[1])) for name, soft in given.weights.items()}
    for name, soft in weights.items():
        soft[rows] = given.weights[name]
    codes = np.arange(len(lengths)).repeat(lengths)
    return Sequences(Evidence(given.variables, indices, weights), codes), rows


def _refuse_copies(name: str, found: Sequences) -> None:
    """Refuse likelihoods of a static variable that stand alike in every row of a sequence."""
    weights, codes = found.evidence.weights[name], found.codes
    firsts = weights[np.unique(codes, return_index=True)[1]]
    alike = np.bincount(codes, (weights != firsts[codes]).any(axis=1)) == 0
    # Zeros and ones say the same however often they count.
    if (alike & (found.lengths > 1) & ~np.isin(firsts, (0, 1)).all(axis=1)).any():
        raise EvidenceError(
            f"{name!r} is static, and has the same likelihoods in every row of a sequence. They "
            "may be copies of one finding: give that in one row. If they are separate findings, "
            "give their product in one row.",
            name,
        )


def with_scales(logs: Floats, evidence: Evidence) -> Floats:
    """Put back what the masks were divided by. A row with no finding gets exactly zero."""
    np.minimum(logs, 0, out=logs)
    if len(certain := (logs > ROUNDED_LOG_OF_ONE).nonzero()[0]):
        logs[evidence.blank(certain)] = 0
    return logs + log_scale(evidence) if evidence.weights else logs


def log_scale(evidence: Evidence) -> Floats | float:
    """Return the log of what each row's masks are divided by."""
    return Masks(MaskLayout(evidence.weights, evidence.variables), evidence).log_scale()


def impossible(table: SequenceTable, logs: Floats) -> tuple[list[str], Bools]:
    """Name the step at which each impossible sequence became so, and mark its rows in the table."""
    codes, rows = table.order.codes, (logs[table.rows] == -np.inf).nonzero()[0]
    if not len(rows):
        return [], np.zeros(len(codes), bool)
    rows = rows[table.sequences.steps[table.rows][rows].argsort(kind="stable")]
    failed, firsts = np.unique(codes[rows], return_index=True)
    return list(map(table.place, rows[firsts])), np.isin(codes, failed)
