"""The compiled dynamic network that users query."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from mncbn.evidence.cases import Cases, encode_indices
from mncbn.evidence.findings import encode_case, is_one_case
from mncbn.evidence.pytrees import is_traced
from mncbn.evidence.spelling import unused
from mncbn.ir.errors import EvidenceError, ModelError, TooLargeError, warn
from mncbn.ir.networks.dynamic import DynamicNetwork, checked_count
from mncbn.ir.plan.lazy import cached_property
from mncbn.ir.request import Question
from mncbn.ir.text import byte_size
from mncbn.ir.values import Bools, Floats, Ints
from mncbn.options import Options
from mncbn.planning.job import Job
from mncbn.planning.steps import Steps
from mncbn.posterior import BatchPosterior
from mncbn.programs import horizon
from mncbn.programs.base import Compiled, Differentiable, Errors
from mncbn.programs.decisions import Strategy
from mncbn.programs.dynamic_pure import DynamicPure
from mncbn.programs.stream import Stream
from mncbn.queries.beliefs import Answers
from mncbn.queries.frames import states_frame
from mncbn.queries.mpe import BatchExplanation
from mncbn.queries.temporal import draws, sequences, typical
from mncbn.queries.temporal.known import unrolling_of
from mncbn.queries.temporal.passes import Passes
from mncbn.queries.temporal.roles import check_decisions
from mncbn.queries.temporal.sequences import Sequences, SequenceTable, with_scales
from mncbn.runtime.evidence import UNOBSERVED

if TYPE_CHECKING:
    import pandas as pd

_MOST_NAMED = 5


class DynamicProgram(Compiled[DynamicNetwork], Differentiable):
    """A network over time, compiled once for any length. Make one with `mncbn.compile`.

    Its methods take a `table` as `Program.query_batch` does, with a row for each step. `by` names a
    column that tells sequences apart, by default `sequence`. Their lengths may differ, and their
    rows may be interleaved. A column `step` numbers the steps; without one, the rows are in order.
    A sequence with an impossible finding is marked, and a warning names the step. With
    `errors="flag"`, so is one with a bad cell, in `.invalid`, and the other sequences stand.

    >>> mncbn.compile(hmm)
    <DynamicProgram for 2 targets and 2 observed variables, in float64>
    """

    _REFUSED: ClassVar = {
        ("query", "joint", "map", "why", "information_gain", "sensitivity"): (
            "one case has no length. Use filter, smooth or forecast on a table with a row for each "
            "step, or compile net.unroll(steps)."
        ),
        ("options", "value_of_information"): (
            "that needs a horizon. Use decide(steps), or compile net.unroll(steps)."
        ),
    }

    def __init__(self, net: DynamicNetwork, options: Options, steps: Steps | None = None):
        super().__init__(net, options)
        self._steps = Steps(net, options, steps)

    @cached_property
    def pure(self) -> DynamicPure:
        """The JAX functions, for `jit`, `vmap` and `grad`."""
        return DynamicPure._of(self._net, self._options, self._steps)

    def filter(
        self, table: Any, by: str | None = None, *, errors: Errors = "raise"
    ) -> BatchPosterior:
        """Return each row's posteriors, given the findings up to that row.

        A row's `log_evidence` is that of its findings given the earlier ones.

        >>> mncbn.compile(hmm).filter({"alarm": ["no", "yes", "yes"]})["wear", "high"].round(2)
        array([0.  , 0.3 , 0.78])
        """
        read = self._read(table, by, errors)
        logs, values = self._passes(read.sequences).filter()
        _warn_of_impossible(read, logs, "the posteriors are NaN from there on")
        logs = with_scales(logs, read.sequences.evidence)[read.rows]
        return self._batch(logs, values[:, read.rows], logs == -np.inf, read.cases)

    def smooth(
        self, table: Any, by: str | None = None, *, errors: Errors = "raise"
    ) -> BatchPosterior:
        """Return each row's posteriors, given all the findings of its sequence.

        >>> mncbn.compile(hmm).smooth({"alarm": ["no", "yes", "yes"]})["wear", "high"].round(2)
        array([0.  , 0.69, 0.78])
        """
        read = self._read(table, by, errors)
        logs, values = self._passes(read.sequences).smooth()
        impossible = _warn_of_impossible(read, logs, "all its posteriors are NaN")
        logs, values = with_scales(logs, read.sequences.evidence)[read.rows], values[:, read.rows]
        if impossible.any():
            values[:, impossible] = np.nan
        return self._batch(logs, values, impossible, read.cases)

    def forecast(
        self, table: Any, steps: int, by: str | None = None, *, errors: Errors = "raise"
    ) -> BatchPosterior:
        """Return the posteriors of the next `steps` steps of each sequence, one after the other.

        In `to_frame()`, each row has its sequence and its step.

        >>> mncbn.compile(hmm).forecast({"alarm": ["no", "yes"]}, 2)["wear", "high"].round(2)
        array([0.3 , 0.31])
        """
        import pandas as pd

        read = self._read(table, by, errors)
        known, order = read.sequences, read.order
        rows, count = len(known.codes), len(order.labels)
        steps = self._horizon(steps, count)
        codes = np.arange(count).repeat(steps)
        longer = known.evidence.padded(len(codes))
        whole = Sequences(longer, np.append(known.codes, codes))
        logs, values = self._passes(whole).filter()
        _warn_of_impossible(read, logs[:rows], "its forecasts are NaN")
        labels = pd.Series(order.labels).array[codes]
        ids = pd.DataFrame({} if order.by is None else {order.by: labels})
        ids[unused("step", [*map(str, ids), *self._net.variables])] = (
            np.add.outer(read.lengths, np.arange(steps)).ravel() + order.first_step
        )
        impossible = logs[rows:] == -np.inf
        ahead = Cases(longer[rows:], (), ids.index, read.invalid[codes], ids)
        return self._batch(np.where(impossible, -np.inf, 0), values[:, rows:], impossible, ahead)

    def mpe(
        self, table: Any, by: str | None = None, *, errors: Errors = "raise"
    ) -> BatchExplanation:
        """Return the most probable path of each sequence: a state for every variable in every row.

        `log_probability` has an entry for each sequence, in the order of their first rows.

        >>> mncbn.compile(hmm).mpe({"alarm": ["no", "yes", "yes"]}).assignment["wear"].tolist()
        ['low', 'high', 'high']
        """
        return self._paths(table, by, errors)[0]

    def query_batch(
        self, cases: Any, by: str | None = None, *, errors: Errors = "raise"
    ) -> BatchPosterior:
        """The same as `smooth`, by the name that every kind of program has.

        >>> mncbn.compile(hmm).query_batch({"alarm": ["no", "yes"]})["wear", "high"].round(2)
        array([0. , 0.3])
        """
        return self.smooth(cases, by, errors=errors)

    def mpe_batch(
        self, cases: Any, by: str | None = None, *, errors: Errors = "raise"
    ) -> BatchExplanation:
        """The same as `mpe`, by the name that every kind of program has.

        >>> mncbn.compile(hmm).mpe_batch({"alarm": ["no"]}).assignment["wear"].tolist()
        ['low']
        """
        return self.mpe(cases, by, errors=errors)

    def sample(
        self,
        steps: int | None = None,
        n: int = 1,
        *,
        seed: int,
        given: Any = None,
        by: str | None = None,
    ) -> pd.DataFrame:
        """Return `n` independent sequences, with the columns `sequence`, `step` and the variables.

        With a table `given`, return `n` paths from the posterior of each of its sequences, and a
        column that tells whose each is. They are as long as that sequence, or else as `steps`.

        >>> mncbn.compile(hmm).sample(10, 3, seed=0).shape
        (30, 4)
        >>> mncbn.compile(hmm).sample(seed=0, given={"alarm": ["no", "yes"]})["alarm"].tolist()
        ['no', 'yes']
        """
        n, seed = checked_count(n, "n"), checked_count(seed, "seed")
        memory = self._options.limits().memory
        if given is None:
            if by is not None:
                raise ModelError("by names a column of the table given=, and there is none.")
            return draws.from_prior(self._net, checked_count(steps, "steps"), n, seed, memory)
        length = None if steps is None else checked_count(steps, "steps")
        return draws.from_posterior(self._steps, self._read(given, by), length, n, seed)

    def decide(self, steps: int, evidence: Mapping[str, Any] | None = None) -> Strategy:
        """Return the best `Strategy` for so many steps: that of the diagram `unroll(steps)`.

        Its names, and those in `evidence`, have their step, as in `wear[0]`.

        >>> worn = mncbn.Table([[[0.6, 0.4], [1, 0]], [[0, 1], [1, 0]]], ["wear[-1]", "mend[-1]"])
        >>> pump = hmm.with_variable("mend", ["no", "yes"], ["wear"]).with_model("wear", worn)
        >>> pump = pump.with_model("gain", mncbn.Utility([[9, 4], [0, -5]], ["wear", "mend"]))
        >>> mncbn.compile(pump).decide(3).policy["mend[1]"]["choice"].to_dict()
        {'low': 'no', 'high': 'yes'}
        """
        return horizon.decide(self._net, self._options, steps, evidence)

    def stream(self) -> Stream:
        """Return a `Stream`, which filters one sequence as its steps arrive.

        >>> mncbn.compile(hmm).stream().update({"alarm": "no"})["wear"]
        array([1., 0.])
        """
        return Stream(self)

    def encode(self, table: Any = None, *, indices: ArrayLike | None = None) -> dict[str, Floats]:
        """Return one sequence's `masks` for the pure functions, each as `(steps, states)`.

        Or give `indices`: state positions of shape `(..., steps, len(observed))`, with -1 for no
        finding. They may be traced, and leading axes are kept for `jax.vmap`.

        >>> mncbn.compile(hmm).encode({"alarm": ["yes", None]})["alarm"].tolist()
        [[0.0, 1.0], [1.0, 1.0]]
        """
        if (table is None) == (indices is None):
            raise EvidenceError("Give encode either a table or indices.")
        if indices is not None:
            return self._masks_of(indices)
        read = self._read(table, None)
        if len(read.order.labels) > 1:
            raise EvidenceError(
                f"encode takes one sequence, and the column {read.order.by!r} names "
                f"{len(read.order.labels):,}. Encode each group of rows on its own."
            )
        check_decisions(self._net, read.cases.mentioned, read.sequences)
        masks = read.sequences.evidence.masks(read.cases.mentioned)
        return {n: m for n, m in masks.items() if n not in self._net.final or (m != 1).any()}

    def _masks_of(self, indices: Any) -> dict[str, Floats]:
        if self._net.decisions:
            raise EvidenceError("A network with decisions needs a table, not indices, in encode.")
        if is_traced(indices):
            return self._traced_masks(indices)
        with contextlib.suppress(ValueError):  # Ragged rows are refused below.
            indices = np.asanyarray(indices)
        lead = getattr(indices, "shape", ())[:-1]
        rows = indices.reshape(math.prod(lead), indices.shape[-1]) if lead else indices
        masks = encode_indices(rows, self._observed).evidence.masks()
        return {name: mask.reshape(*lead, mask.shape[1]) for name, mask in masks.items()}

    def _with_network(self, net: DynamicNetwork) -> Self:
        return type(self)(net, self._options, self._steps)

    def _job_for(self, evidence: Any) -> Job:
        return typical.repeating_job(self._passes(self._example(evidence)))

    def _warm_up(self) -> None:
        passes = self._passes(self._example(None))
        passes.filter()
        passes.smooth()

    def _example(self, evidence: Any) -> Sequences:
        """Return a table's sequences, or one with a single case's findings at each step."""
        variables, question = self._net.variables, self._targets.question
        if evidence is None:
            return typical.sequence(self._steps, question)
        if is_one_case(evidence, variables):
            case, mentioned = encode_case(evidence, variables, self._observed)
            columns = (n for n in self.observed if n in mentioned or n in self._net.decisions)
            return typical.repeated(self._steps, question, case.of(columns))
        found = self._read(evidence, None).sequences
        return found if len(found.codes) else self._example(None)

    def _paths(self, table: Any, by: str | None, errors: Errors) -> tuple[BatchExplanation, Ints]:
        """Also return the number of each row's sequence."""
        read = self._read(table, by, errors)
        everything = Question(maximized=tuple(self._net.variables))
        logs, states = self._passes(read.sequences, everything).choose()
        impossible = _warn_of_impossible(read, logs, "it has no path")
        states = {name: row[read.rows] for name, row in states.items()}
        for row in states.values():
            row[impossible | read.cases.invalid] = UNOBSERVED
        logs += sequences.log_scale(read.sequences.evidence)
        totals = np.bincount(read.sequences.codes, logs, len(read.order.labels)).astype(np.float64)
        totals[read.invalid] = np.nan
        frame = states_frame(states, self._net.variables, read.cases.index)
        return BatchExplanation(frame, totals, impossible, read.cases.invalid), read.order.codes

    def _read(self, table: Any, by: str | None, errors: Errors = "raise") -> SequenceTable:
        memory = self._options.limits().memory
        return sequences.read(table, by, self._net, self._observed, memory, errors=errors)

    def _horizon(self, steps: int, sequences: int) -> int:
        """Check the steps of a forecast."""
        numbers = 8 + sum(len(self._net.variables[name]) for name in self.targets)
        needed = 8 * numbers * checked_count(steps, "steps") * sequences
        if needed > (limit := self._options.limits().memory):
            raise TooLargeError(
                f"A forecast of {steps:,} steps needs {byte_size(needed)}, and memory_limit is "
                f"{byte_size(limit)}. Ask for fewer steps."
            )
        return int(steps)

    def _passes(self, sequences: Sequences, question: Question | None = None) -> Passes:
        question = question or self._targets.question
        return Passes(self._steps, question, unrolling_of(self._steps, question, sequences))

    def _batch(
        self, logs: Floats, values: Floats, impossible: Bools, cases: Cases
    ) -> BatchPosterior:
        answers = Answers(*(a.astype(self._options.dtype, copy=False) for a in (logs, values)))
        return self._targets.batch_posterior(answers, impossible, cases)


def _warn_of_impossible(table: SequenceTable, logs: Floats, outcome: str) -> Bools:
    """Name the first impossible step of each sequence, and mark all the rows of those."""
    places, rows = sequences.impossible(table, logs)
    if places:
        more = f", and in {len(places) - _MOST_NAMED:,} more sequences" * bool(places[_MOST_NAMED:])
        warn(
            f"The findings have probability zero at {', at '.join(places[:_MOST_NAMED])}{more}. In "
            f"such a sequence {outcome}, and the rows are marked in .impossible."
        )
    return rows
