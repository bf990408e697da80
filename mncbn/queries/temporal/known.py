"""Which earlier findings a step takes as its own, so that their variables need not be carried.

The carry is exponential in its variables. One that was observed in a single state adds nothing to
it: the next step can read that state from a column of its own, such as `sensor[-1]`.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mncbn.ir.networks.dynamic import lag_of, split_index
from mncbn.ir.networks.slices import step_earlier
from mncbn.ir.request import Question
from mncbn.ir.values import Bools, Floats, Ints
from mncbn.planning.steps import StepKind, Steps
from mncbn.queries.temporal.roles import check_decisions, with_finals_last
from mncbn.queries.temporal.sequences import Packing, Sequences
from mncbn.runtime.evidence import UNOBSERVED, Evidence

#: To plan one more kind of step takes about as long as to carry so many entries through a step.
_ENTRIES_PER_PLAN = 2**21
#: A carry of at most so many bits never repays that.
_FEW_BITS = 10


class History(NamedTuple):
    """Where a sequence stands: its next step, and the states that this step is known to follow."""

    step: int = 0
    known: Mapping[str, int] = {}


class Unrolling(NamedTuple):
    """Sequences with the columns of their known variables, and the kind of each of their steps."""

    sequences: Sequences
    #: One list for all the sequences, whose last kind serves all later steps. Or a list for each
    #: of `groups`, with a kind for every step.
    kinds: list[list[StepKind]]
    #: The rows of sequences whose steps are of the same kinds, each of shape `(steps, sequences)`.
    groups: Sequence[Ints] = ()
    #: What each row's log gains from the options of decisions that it leaves open.
    surplus: Floats | float = 0.0

    def packings(self, most: int) -> Iterator[tuple[list[StepKind], Packing]]:
        """Lay out sequences whose steps are of the same kinds, at most so many side by side."""
        if not self.groups:
            yield from ((self.kinds[0], packing) for packing in self.sequences.packings(most))
        for kinds, group in zip(self.kinds, self.groups, strict=False):
            for rows in np.split(group, range(most, group.shape[1], most), axis=1):
                counts, order = np.full(len(rows), rows.shape[1]), rows.ravel()
                yield kinds, Packing(counts, order, self.sequences.evidence[order])


def unrolling_of(steps: Steps, question: Question, sequences: Sequences) -> Unrolling:
    """Leave out of the carry what is known at every step or, if that pays, at each step alone."""
    masked = tuple(sequences.evidence.variables)
    steady = steps.kinds(masked, question)[-1]
    relevant = steps.slices(steady.wanted).names
    surplus = check_decisions(steps.net, relevant, sequences, last_may_wait=question.only_sums)
    sequences = with_finals_last(steps.net, sequences, ended=True)
    earlier = _earlier(sequences, steady.before)
    unknown = {
        name: (column == UNOBSERVED) & (sequences.steps >= max(lag_of(name), 1))
        for name, column in earlier.items()
    }
    stepwise = _finals_only_last(steps, question, relevant) or _stepwise_pays(
        steps, steady.before, unknown, len(sequences.codes)
    )
    if stepwise and len(sequences.codes):
        alike = defaultdict(list)
        for rows in np.split(sequences.by_sequence, sequences.lengths.cumsum()[:-1]):
            own = _kinds(steps, question, sequences.evidence[rows], earlier, rows, History())
            alike[tuple(own)].append(rows)
        groups = [np.transpose(rows) for rows in alike.values()]
        lists = list(map(list, alike))
        return Unrolling(_with_columns(steps, sequences, earlier), lists, groups, surplus)
    always = {name: column for name, column in earlier.items() if not unknown[name].any()}
    kinds = steps.kinds(masked, question, frozenset(always))
    return Unrolling(_with_columns(steps, sequences, always), [kinds], surplus=surplus)


def _finals_only_last(steps: Steps, question: Question, relevant: set[str]) -> bool:
    """Say whether earlier steps must drop final variables, which would add to maxima and counts."""
    adds_up = bool(question.maximized) or question.use == "count"
    return adds_up and not relevant.isdisjoint(steps.net.final)


def _stepwise_pays(
    steps: Steps, interface: tuple[str, ...], unknown: Mapping[str, Bools], rows: int
) -> bool:
    """Say whether to plan for each step's own blanks. `unknown` marks the rows that have them."""
    hidden = steps.bits(name for name in interface if name not in unknown)
    bits = hidden + steps.bits(name for name, marks in unknown.items() if marks.any())
    if bits <= _FEW_BITS or bits > steps.most_bits():
        return bits > _FEW_BITS
    own = sum(
        (marks * steps.bits([name]) for name, marks in unknown.items()), np.full(rows, hidden)
    )
    patterns = np.unique(np.array([np.zeros(rows), *unknown.values()], bool), axis=1).shape[1]
    return bool(np.exp2(own).sum() + patterns * _ENTRIES_PER_PLAN < rows * 2**bits)


def unrolling_after(
    steps: Steps, question: Question, evidence: Evidence, history: History, *, last: bool
) -> tuple[Unrolling, History]:
    """As `unrolling_of`, for more steps of one sequence, which may be its `last`."""
    masked, count = tuple(evidence.variables), len(evidence)
    kinds, sequences = steps.kinds(masked, question), Sequences.alone(evidence)
    if steps.net.decisions or steps.net.final:
        check_decisions(steps.net, steps.slices(kinds[-1].wanted).names, sequences, history.step)
        with_finals_last(steps.net, sequences, ended=False)
    if steps.bits(interface := kinds[-1].before) <= _FEW_BITS:
        unrolling = Unrolling(sequences, [kinds[history.step :] or kinds[-1:]])
        return unrolling, History(history.step + count)
    # One more row tells what the step after these will know.
    earlier = _earlier(Sequences.alone(evidence.padded(1)), interface, history.known)
    kinds = _kinds(steps, question, evidence, earlier, np.arange(count + (not last)), history)
    known = {name: int(column[-1]) for name, column in earlier.items() if column[-1] != UNOBSERVED}
    columns = {name: column[:-1] for name, column in earlier.items()}
    unrolling = Unrolling(_with_columns(steps, sequences, columns), [kinds])
    return unrolling, History(history.step + count, known)


def _earlier(
    sequences: Sequences, interface: tuple[str, ...], known: Mapping[str, int] = {}
) -> dict[str, Ints]:
    """Return a column for each variable of the `interface` that has findings, shifted by its lag.

    The first row of a lone sequence may follow some `known` states.
    """
    columns, found = sequences.evidence.columns(), dict[str, Ints]()
    for name in interface:
        if (plain := split_index(name)[0]) in columns:
            source = found[step_earlier(name)] if lag_of(name) > 1 else columns[plain]
            found[name] = column = source[sequences.previous]
            column[sequences.steps == 0] = known.get(name, UNOBSERVED)
            if name == plain:
                _spread_first(column, sequences)
    return found


def _spread_first(column: Ints, sequences: Sequences) -> None:
    """Give the first state that a static variable is known to have to all later rows."""
    (rows,) = np.nonzero(column != UNOBSERVED)
    rows = rows[sequences.steps[rows].argsort(kind="stable")]
    codes, firsts = np.unique(sequences.codes[rows], return_index=True)
    states, since = np.full((2, len(sequences.lengths)), UNOBSERVED)
    states[codes], since[codes] = column[rows[firsts]], sequences.steps[rows[firsts]]
    later = sequences.steps >= since[sequences.codes]
    column[later] = states[sequences.codes[later]]


def _with_columns(steps: Steps, sequences: Sequences, earlier: Mapping[str, Ints]) -> Sequences:
    """Add the columns of lagged variables. A static one's joins its own findings."""
    if not earlier:
        return sequences
    columns, weights = sequences.evidence.columns(), dict(sequences.evidence.weights)
    for name, column in earlier.items():
        own, given = columns.get(name, column), column != UNOBSERVED
        # A static variable that is found in two states gets a mask of zeros.
        if (clash := given & (own != UNOBSERVED) & (own != column)).any():
            ones = np.ones((len(own), len(steps.net.variables[name])))
            weights[name] = weights.get(name, ones) * ~clash[:, np.newaxis]
        columns[name] = np.where(given, column, own)
    variables = {name: steps.net.variables[split_index(name)[0]] for name in columns}
    indices = np.array(list(columns.values())).T
    return Sequences(Evidence(variables, indices, weights), sequences.codes)


def _kinds(
    steps: Steps,
    question: Question,
    evidence: Evidence,
    earlier: Mapping[str, Ints],
    rows: Ints,
    history: History,
) -> list[StepKind]:
    """Give each step of one sequence just the carries that it needs.

    `rows` are its rows in `earlier`, with one more if the sequence goes on.
    """
    masked, count = tuple(evidence.variables), len(evidence)
    whole = steps.slices(steps.wanted(masked, question))
    masks = [masked] * (count + 1)
    if len(rows) == count and question.only_sums:
        # After its last finding, a variable matters only if a target or a finding depends on it.
        ends = dict.fromkeys(steps.net.decisions, count)
        for name, mask in evidence.masks().items():
            ends.setdefault(name, np.flatnonzero((mask != 1).any(axis=1)).max(initial=-1) + 1)
        masks = [tuple(name for name in masked if step < ends[name]) for step in range(count + 1)]
    by_masks = {own: steps.wanted(own, question) for own in set(masks)}
    wanted = [by_masks[own] for own in masks]
    if _finals_only_last(steps, question, whole.names):
        finals = set(steps.net.final)
        needed = tuple(name for name in steps.net.variables if name in whole.names - finals)
        for step in range(count - 1):
            masks[step], wanted[step] = tuple(n for n in masks[step] if n not in finals), needed
    numbers = [min(history.step + step, whole.steady) for step in range(count + 1)]
    # What each step is handed. The last of a sequence hands on nothing.
    known = np.array([column[rows] != UNOBSERVED for column in earlier.values()], bool)
    carried: list[tuple[str, ...]] = [()] * (count + 1)
    for step, marks in enumerate(known.reshape(len(earlier), len(rows)).T):
        slices = steps.slices(wanted[step]) if step else whole
        given = set(itertools.compress(earlier, marks))
        carried[step] = tuple(n for n in slices.interface(numbers[step]) if n not in given)
        steps.check_carry(carried[step], f"Step {history.step + step - 1} of a sequence")
    return [
        StepKind(masks[step], wanted[step], numbers[step], *carried[step : step + 2])
        for step in range(count)
    ]
