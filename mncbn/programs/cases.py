"""The queries of programs whose cases stand alone: those of networks and of diagrams."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mncbn.evidence.cases import Cases, encode_cases, encode_indices
from mncbn.evidence.findings import encode_case, is_one_case
from mncbn.evidence.pytrees import is_traced
from mncbn.ir.errors import EvidenceError
from mncbn.ir.values import Bools, Floats
from mncbn.options import checked_axes, checked_some
from mncbn.planning.job import Job
from mncbn.planning.plans import Plans
from mncbn.posterior import BatchPosterior
from mncbn.programs.base import Compiled, Errors, Net
from mncbn.queries import joint, sample
from mncbn.queries.beliefs import Answers, beliefs
from mncbn.queries.impossible import warn_of_impossible
from mncbn.queries.mpe import (
    BatchExplanation,
    Explanation,
    batch_explanation,
    explain_case,
    maximize,
)
from mncbn.runtime.evidence import Evidence

if TYPE_CHECKING:
    import pandas as pd

#: Answers some cases in one network. The cases that are marked as invalid need no answer.
Ask: TypeAlias = Callable[[Plans, Evidence, Bools], Answers]


class CaseProgram(Compiled[Net]):
    """A kind says which network answers a case: a diagram's follows that case's best policy."""

    _REFUSED: ClassVar = {
        ("filter", "smooth", "forecast", "stream"): (
            "it has no steps in time. Use query or query_batch, or build a DynamicNetwork."
        )
    }

    @abstractmethod
    def _plans_for(self, case: Evidence) -> Plans:
        """Return the plans of the network that answers one case."""

    @abstractmethod
    def _answers(self, ask: Ask, batch: Cases) -> Answers:
        """Ask each case of the network that answers it."""

    def query_batch(
        self,
        cases: Any = None,
        *,
        indices: ArrayLike | None = None,
        errors: Errors = "raise",
    ) -> BatchPosterior:
        """Return a `BatchPosterior`: the posteriors of many cases, with a leading case axis.

        Args:
            cases: A DataFrame or a mapping of columns, with a finding or nothing in each cell.
            indices: Or state positions of shape `(cases, len(observed))`, with -1 for no finding.
            errors: With "flag", a case with a bad cell gets NaN and `.invalid`; the rest stand.

        >>> program.query_batch({"cough": ["yes", None]})["flu"][:, 1].round(2)
        array([0.46, 0.1 ])
        """

        def ask(plans: Plans, evidence: Evidence, invalid: Bools) -> Answers:
            return beliefs(plans, self._targets.question, evidence, general=True, invalid=invalid)

        batch = self._batch(cases, indices, errors)
        answers = self._answers(ask, batch)
        impossible = (answers.log_evidence == -np.inf) & ~batch.invalid
        warn_of_impossible(impossible, batch, "their posteriors are NaN")
        return self._targets.batch_posterior(answers, impossible, batch)

    def joint(self, names: Iterable[str], evidence: Mapping[str, Any] | None = None) -> Floats:
        """Return the joint posterior of any variables, as an array with an axis for each name.

        >>> program.joint(["flu", "cold"], {"cough": "yes"}).round(2).tolist()
        [[0.04, 0.5], [0.36, 0.1]]
        """
        axes, case = checked_axes(names, self._net.variables), self._case(evidence)
        return joint.joint(self._plans_for(case), axes, case)

    def mpe(self, evidence: Mapping[str, Any] | None = None) -> Explanation:
        """Return the most probable `Explanation` of `evidence`: a state for every variable.

        >>> program.mpe({"cough": "yes"}).assignment
        {'flu': 'no', 'cold': 'yes', 'cough': 'yes'}
        """
        return self.map(self._net.variables, evidence)

    def map(self, names: Iterable[str], evidence: Mapping[str, Any] | None = None) -> Explanation:
        """Return an `Explanation`: the most probable states of `names`, with the rest summed out.

        >>> program.map(["flu"], {"cough": "yes", "cold": "no"}).assignment
        {'flu': 'yes'}
        """
        chosen, case = checked_some(names, self._net.variables, "map"), self._case(evidence)
        return explain_case(self._plans_for(case), chosen, case)

    def mpe_batch(
        self,
        cases: Any = None,
        *,
        indices: ArrayLike | None = None,
        errors: Errors = "raise",
    ) -> BatchExplanation:
        """Return a `BatchExplanation`: the `mpe` of many cases, given as to `query_batch`.

        >>> program.mpe_batch({"cough": ["yes", "no"]}).assignment["cold"].tolist()
        ['yes', 'no']
        """
        batch, variables = self._batch(cases, indices, errors), self._net.variables
        answers = self._answers(partial(maximize, tuple(variables)), batch)
        return batch_explanation(answers, variables, batch)

    def sample(
        self, n: int, evidence: Mapping[str, Any] | None = None, *, seed: int
    ) -> pd.DataFrame:
        """Return `n` independent draws from the exact posterior, with a column for each variable.

        >>> program.sample(100, {"cough": "yes"}, seed=0).shape
        (100, 3)
        """
        case = self._case(evidence)
        return sample.sample(self._plans_for(case), n, case, seed)

    def encode(
        self, evidence: Any = None, *, indices: ArrayLike | None = None
    ) -> dict[str, Floats]:
        """Return the `masks` of the pure functions: likelihoods for each variable in `evidence`.

        Many cases, given as to `query_batch`, get a leading case axis for `jax.vmap`. `indices` may
        also be one case's, and may be traced: a position out of range then gives a mask of NaN.

        >>> program.encode({"cough": "yes"})
        {'cough': array([0., 1.])}
        """
        if evidence is None and is_traced(indices):
            return self._traced_masks(indices)
        if evidence is None and getattr(indices, "shape", ()) == (len(self._observed),):
            return {n: m[0] for n, m in self.encode(indices=np.asanyarray(indices)[None]).items()}
        if indices is None and (evidence is None or is_one_case(evidence, self._net.variables)):
            case, mentioned = encode_case(evidence, self._net.variables, self._observed)
            return {name: mask[0] for name, mask in case.masks(mentioned).items()}
        batch = self._cases(evidence, indices, "raise")
        return batch.evidence.masks(batch.mentioned)

    def _case(self, evidence: Mapping[str, Any] | None) -> Evidence:
        return encode_case(evidence, self._net.variables, self._observed)[0]

    def _cases(self, cases: Any, indices: ArrayLike | None, errors: str) -> Cases:
        if (cases is None) == (indices is None):
            raise EvidenceError("Give either a table of cases or indices=, and not both.")
        if indices is not None:
            return encode_indices(indices, self._observed, errors=errors)
        named = self.targets if self._options.targets_named else ()
        variables = self._net.variables
        return encode_cases(cases, variables, self._observed, errors=errors, named_targets=named)

    def _batch(self, cases: Any, indices: ArrayLike | None, errors: Errors) -> Cases:
        """Check the cases of a query. A kind may ask more of them than `encode` does."""
        return self._cases(cases, indices, errors)


def warm_up(plans: Plans, job: Job) -> None:
    """Make the code of a plan for any evidence, and run it on a case with no findings."""
    observed = {name: plans.model.variables[name] for name in plans.options.observed}
    blank = encode_case(None, plans.model.variables, observed)[0]
    job.warm_up(plans.options.backend, plans.binding.shared(job), job.masks(blank))
