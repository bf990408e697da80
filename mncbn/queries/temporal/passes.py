"""Takes sequences through the steps' plans: forward, and then back from checkpoints."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from mncbn.ir.request import Question, Way
from mncbn.ir.values import Floats, Ints
from mncbn.planning.job import Job
from mncbn.planning.steps import StepKind, Steps, TimeStep
from mncbn.queries.temporal.known import Unrolling
from mncbn.queries.temporal.pieces import cuts, interleaved, interleaved_cases, side_by_side
from mncbn.queries.temporal.sequences import Packing
from mncbn.runtime import pages
from mncbn.runtime.executor import Shared, first_columns
from mncbn.runtime.masks import Masks, Operand, Result
from mncbn.runtime.runners.steps import Carried, Looped

#: The arrays of one call take about this many bytes, if the limit allows.
_STRETCH_BYTES = 2**26
#: The copies of a carry that a call may hold: forward and back, wide, and while it is widened.
_COPIES = 6
_WIDE_BYTES = 16
#: Rounding adds up over the steps of a chain that does not forget, so longer ones take float64.
_MOST_STEPS_IN_FLOAT32 = 2**10
#: A step of more multiply-adds gains little from having others beside it.
_MOST_FLOPS_IN_PIECES = 2**20
_ONE_STEP = np.ones(1, np.intp)
#: No sequence goes on after the last step.
_NO_FUTURE = Carried(np.empty((0, 0), np.int32))


class Stretch(NamedTuple):
    """Consecutive steps of one plan, which one call takes."""

    step: TimeStep
    job: Job
    masks: Masks
    #: The sequences at each of these steps, and how many go on after them.
    counts: Ints
    going: int
    #: Their columns in the packing.
    packing: Packing
    columns: slice
    #: The pieces that the steps are cut into. All arrays but `masks` have those interleaved.
    pieces: int

    def unpack(self, part: Result, whole: Result) -> None:
        """Write a result to its rows of the table."""
        self.packing.unpack(part, self.columns, self.pieces, whole)


#: Gives a stretch's further operands, on the way back.
_More: TypeAlias = Callable[[Stretch], list[Operand]]


class Passes:
    """Answers one question about some sequences. Each result has a column for each row."""

    def __init__(self, steps: Steps, question: Question, unrolling: Unrolling) -> None:
        self._steps, self._question, self._unrolling = steps, question, unrolling
        self._memory = steps.limits.memory
        carries = {kind.after for own in unrolling.kinds for kind in own}
        carries.update(own[0].before for own in unrolling.kinds if own)
        self._size = 2 ** min(max(map(steps.bits, carries), default=0), steps.most_bits())
        states = sum(map(len, unrolling.sequences.evidence.variables.values()))
        self._column_bytes = 8 * round(_COPIES * self._size + 2 * states + 1)
        self._rows = len(unrolling.sequences.codes)
        pages.expect(min(self._rows * self._column_bytes, self._memory // 2))
        #: Whether the chain may forget its past, so that it is worth running pieces side by side.
        self._forgets = True
        #: Gives a stretch's parameters, by default the network's own.
        self.shared: Callable[[TimeStep, Job], Shared] = lambda s, job: s.plans.binding.shared(job)

    def filter(self, start: Carried | None = None) -> tuple[Floats, Floats]:
        """Return each row's log and posteriors. A lone sequence may begin with a carry."""
        logs, values = self._results()
        for stretches in self.schedule("filter"):
            carry = start or _first_carry(stretches)
            for planned in stretches:
                stretch, looped = self._run(planned, planned.job, carry)
                for part, whole in zip(looped.results, (logs, values), strict=True):
                    stretch.unpack(part, whole)
                carry = _handed_on(stretch, looped)
        logs -= self._unrolling.surplus
        return logs[0], values

    def smooth(self) -> tuple[Floats, Floats]:
        """Return each row's log, and its posteriors given all of its sequence."""
        logs, values = self._results()
        for stretch, looped in self._forward_backward(logs):
            stretch.unpack(looped.results[1], values)
        net = self._steps.net
        owners = [name for (name,) in self._question.beliefs for _ in net.variables[name]]
        self._spread_finals(values, owners)
        logs -= self._unrolling.surplus
        return logs[0], values

    def count(self, weights: Floats, add: Callable[[TimeStep, Job, Floats], None]) -> Floats:
        """Return each row's log, and `add` each stretch's expected counts. Rows have `weights`."""
        logs, top = np.empty((1, self._rows)), weights.max(initial=0)
        equal = weights.min(initial=top) == top

        def scaled(stretch: Stretch) -> list[Operand]:
            if equal:
                return [np.broadcast_to(1.0, (1, stretch.masks.shape[1]))]
            own = stretch.packing.pack(weights[np.newaxis], stretch.columns, stretch.pieces)
            return [own / top]

        for stretch, looped in self._forward_backward(logs, scaled):
            add(stretch.step, stretch.job, looped.results[1] * top)
        return logs.ravel()

    def choose(self, rng: np.random.Generator | None = None) -> tuple[Floats, dict[str, Ints]]:
        """Return logs that add up to each sequence's, and its best path or a drawn one."""
        names = list(self._steps.net.variables)
        logs, states = np.empty((1, self._rows)), np.empty((len(names), self._rows), np.int32)

        def uniforms(stretch: Stretch) -> list[Operand]:
            choices = len(stretch.job.packed.operands[-1].sizes)
            return [rng.random((choices, stretch.masks.shape[1]))] if rng else []

        for stretch, looped in self._forward_backward(logs, uniforms):
            chosen = dict(zip(stretch.job.compilation.chosen, looped.handed.rows, strict=True))
            path = np.empty((len(names), stretch.masks.shape[1]), np.int32)
            columns = _without_ended(stretch.counts)
            for row, name in zip(path, names, strict=True):
                # A plan makes no choice for a variable of one state.
                row[:] = chosen[name][columns] if name in chosen else 0
            stretch.unpack(path, states)
        self._spread_finals(states, names)
        return logs[0], dict(zip(names, states, strict=True))

    def _spread_finals(self, results: Result, owners: Sequence[str]) -> None:
        """Give every step of a sequence the result of a final variable, which the last one has."""
        for row, name in zip(results, owners, strict=True):
            if name in self._steps.net.final:
                row[:] = row[self._unrolling.sequences.last]

    def _forward_backward(
        self, logs: Floats, more: _More = lambda _: []
    ) -> Iterator[tuple[Stretch, Looped]]:
        """Write the logs, and yield each stretch as it has run backward, on `more` operands.

        Keep every carry if there is room. Else keep some, and go forward again from each.
        """

        def forward(stretch: Stretch, carry: Carried) -> tuple[tuple[Stretch, Carried], Carried]:
            stretch, looped = self._run(stretch, stretch.job.advancing, carry)
            stretch.unpack(looped.results[0], logs)
            return (stretch, looped.taken), _handed_on(stretch, looped)

        def in_reverse(
            stretches: Sequence[Stretch], carry: Carried, room: int
        ) -> Iterator[tuple[Stretch, Carried]]:
            """Yield the stretches from the last to the first, with the carries into their steps.

            If those would pass `room` bytes, cut the stretches into parts with a checkpoint each.
            """
            width = int(stretches[0].counts[0])
            checkpoint = round(width * self._size * _WIDE_BYTES)
            columns = stretches[-1].columns.stop - stretches[0].columns.start
            needed = round((columns + len(stretches) * width) * self._size * _WIDE_BYTES)
            if needed <= room or len(stretches) == 1:
                kept = []
                for stretch in stretches:
                    taken, carry = forward(stretch, carry)
                    kept.append(taken)
                del taken
                yield from (kept.pop() for _ in stretches)
                return
            count = min(2 * needed // max(room, 1) + 1, room // (4 * checkpoint), len(stretches))
            bounds = np.linspace(0, len(stretches), max(count, 2) + 1).astype(int)
            parts, checkpoints = [stretches[a:b] for a, b in itertools.pairwise(bounds)], [carry]
            for part in parts[:-1]:
                for stretch in part:
                    carry = forward(stretch, carry)[1]
                checkpoints.append(carry)
            for part in reversed(parts):
                yield from in_reverse(part, checkpoints.pop(), room - len(parts) * checkpoint)

        for stretches in self.schedule("back"):
            end = _NO_FUTURE
            for went, pasts in in_reverse(stretches, _first_carry(stretches), self._memory // 2):
                stretch, looped = self._run(went, went.job, end, pasts, more)
                end = looped.handed.columns(0, stretch.counts[0])
                yield stretch, looped
                del looped, pasts

    def _run(
        self,
        stretch: Stretch,
        job: Job,
        carry: Carried,
        pasts: Carried | None = None,
        more: _More = lambda _: [],
    ) -> tuple[Stretch, Looped]:
        """Go forward, or back if there are `pasts`. Return the stretch with the pieces it took."""
        shared, backend = self.shared(stretch.step, job), self._steps.options.backend

        def run(cases: Sequence[Operand | Carried], counts: Ints) -> Looped:
            return job.loop(shared, cases, backend, counts)

        def operands(masks: Masks) -> list[Operand | Carried]:
            return [masks, pasts, carry, *more(stretch)] if pasts else [masks, carry]

        masks, counts, pieces = stretch.masks, stretch.counts, stretch.pieces
        if pieces > 1:
            width = int(counts[0])
            if self._forgets:
                cases = operands(job.masks(interleaved_cases(masks.evidence, pieces, width)))
                if looped := side_by_side(run, cases, counts, pieces, reverse=bool(pasts)):
                    return stretch, looped
            self._forgets, stretch = False, stretch._replace(pieces=1)
            if pasts:  # As many pieces as each has steps put the columns back in order.
                rows = pasts.rows[:, : masks.shape[1]]
                pasts = pasts._replace(rows=interleaved(rows, len(counts) // pieces, width))
        return stretch, run(operands(masks), counts)

    def schedule(self, way: Way) -> Iterator[list[Stretch]]:
        """Yield the stretches of each packing."""
        question = _going(self._question, way)
        # One step of a packing leaves room for dozens of checkpoints.
        most = max(min(self._memory // 32, _STRETCH_BYTES) // self._column_bytes, 1)
        for own, packing in self._unrolling.packings(most):
            yield list(self._stretches(question, packing, own))

    def _stretches(
        self, question: Question, packing: Packing, kinds: Sequence[StepKind]
    ) -> Iterator[Stretch]:
        """Cut the steps where their kind changes, and where a call would take too much memory."""
        counts, ends = packing.counts, packing.counts.cumsum()
        most = min(self._memory // 2, _STRETCH_BYTES) // self._column_bytes
        start = column = 0
        for kind, alike in itertools.groupby(kinds[: len(counts)]):
            end = start + len(list(alike))
            if end == len(kinds):  # The last kind of step serves all later ones.
                end = len(counts)
            step = self._steps.at(kind)
            first, last = column, int(ends[end - 1])
            evidence = packing.evidence[first:last].of(step.plans.options.observed)
            # A seed must give the same draws, whichever plans earlier calls have paid for.
            thorough = end - start > 1 or question.use == "draw"
            job = step.job(question, evidence, thorough=thorough)
            # Nor may its draws depend on how the steps are cut.
            in_pieces = question.use != "draw" and job.footprint.case_flops <= _MOST_FLOPS_IN_PIECES
            while start < end:
                stop = bisect.bisect(ends, column + most, start + 1, end)
                for steps, pieces in cuts(counts[start:stop]) if in_pieces else [(stop - start, 1)]:
                    own = counts[start : (start := start + steps)]
                    columns = slice(column, column := int(ends[start - 1]))
                    if pieces > 1 and not self._worth_a_try(step, job, column - columns.start):
                        pieces = 1
                    some = evidence[columns.start - first : column - first]
                    going = int(counts[min(start, len(counts) - 1)])
                    yield Stretch(step, job, job.masks(some), own, going, packing, columns, pieces)

    def _worth_a_try(self, step: TimeStep, job: Job, rows: int) -> bool:
        """Say whether the chain must forget, or the rows are so many that a try costs little."""
        if rows >= self._steps.options.settings.rows_worth_a_try:
            return True
        static = any(name in self._steps.net.static for name in step.slice.before)
        return not static and bool(np.asarray(self.shared(step, job).operands[0]).all())

    def _results(self) -> tuple[Floats, Floats]:
        """Make room for logs and posteriors."""
        rows = sum(len(self._steps.net.variables[name]) for (name,) in self._question.beliefs)
        values = np.empty((rows, self._rows), self._steps.options.dtype)
        return np.empty((1, self._rows)), values


def filter_once(steps: Steps, question: Question, unrolling: Unrolling, carry: Carried) -> Looped:
    """As `Passes.filter`, for one step of one sequence, which needs no packing."""
    step = steps.at(unrolling.kinds[0][0])
    evidence = unrolling.sequences.evidence.of(step.plans.options.observed)
    job = step.job(question, evidence, thorough=False)
    shared, cases = step.plans.binding.shared(job), (job.masks(evidence), carry)
    return job.loop(shared, cases, steps.options.backend, _ONE_STEP)


@functools.lru_cache(maxsize=64)
def _going(question: Question, way: Way) -> Question:
    return replace(question, way=way)


def _without_ended(counts: Ints) -> Ints | slice:
    """Pick from a lagged result the columns of the sequences that reach each step."""
    if counts[0] == counts[-1]:
        return slice(counts.sum())
    plain, lagged = first_columns(counts)
    return np.repeat(lagged - plain, counts) + np.arange(counts.sum())


def _first_carry(stretches: Sequence[Stretch]) -> Carried:
    """Return the carry into step 0: a 1 for each sequence. Its type sets the least precision."""
    counts = stretches[0].packing.counts
    dtype = np.float32 if len(counts) <= _MOST_STEPS_IN_FLOAT32 else np.float64
    return Carried(np.ones((1, counts[0]), dtype))


def _handed_on(stretch: Stretch, looped: Looped) -> Carried:
    """Return the carry out of a stretch's last step, for the sequences that go on."""
    after = looped.handed
    return after.columns(after.rows.shape[1] - stretch.counts[-1], stretch.going)
