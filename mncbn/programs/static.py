"""The compiled network that users query."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from mncbn.evidence.cases import Cases
from mncbn.ir.networks.kinds import AnyNetwork
from mncbn.ir.plan.lazy import cached_property
from mncbn.options import Options, checked_event, checked_some
from mncbn.planning.job import Job
from mncbn.planning.plans import Plans
from mncbn.posterior import Posterior
from mncbn.programs.base import Differentiable
from mncbn.programs.cases import Ask, CaseProgram, warm_up
from mncbn.programs.pure import Pure
from mncbn.queries import information, sensitivity
from mncbn.queries.beliefs import Answers
from mncbn.queries.marginals import SingleCases
from mncbn.queries.why import Reasons, why
from mncbn.runtime.evidence import Evidence

if TYPE_CHECKING:
    import pandas as pd


class Program(CaseProgram[AnyNetwork], Differentiable):
    """A network, ready for queries. It never changes, can be pickled, and can serve many threads.

    Make one with `mncbn.compile`. Its methods take `evidence` as `query` does, and raise
    `TooLargeError` before they start on work that would pass `memory_limit` or `max_flops`.

    >>> mncbn.compile(net).targets
    ('flu', 'cold', 'cough')
    """

    _REFUSED: ClassVar = CaseProgram._REFUSED | {
        ("decide", "options", "value_of_information"): (
            "it has no decisions and no utilities. Use query, or build an InfluenceDiagram."
        )
    }

    def __init__(self, net: AnyNetwork, options: Options, plans: Plans | None = None) -> None:
        super().__init__(net, options)
        self._plans = plans or Plans(net._model, options)
        self._single = SingleCases(self._plans, self._targets, self._observed)

    @cached_property
    def pure(self) -> Pure:
        """The JAX functions, for `jit`, `vmap` and `grad`."""
        return Pure._of(self._net, self._options, self._plans)

    def query(self, evidence: Mapping[str, Any] | None = None) -> Posterior:
        """Return a `Posterior`: each target's distribution given `evidence`, and its log_evidence.

        `evidence` maps names to findings: a state or a number, a set of those, or likelihoods in a
        list or by state. Probability zero is an `ImpossibleEvidenceError`.

        >>> program.query({"cough": "yes", "cold": [0.2, 0.7]})["flu"].round(2)
        array([0.72, 0.28])
        """
        return self._single.query(evidence)

    def sensitivity(
        self, event: tuple[str, str], evidence: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Return the derivative of P(event | evidence) by each parameter, the largest first.

        `event` is `(name, state)`. As a parameter rises, the rest of its row falls in proportion.

        >>> program.sensitivity(("cough", "yes")).loc["P(flu=yes)", "derivative"].round(2).item()
        0.71
        """
        name, state = checked_event(event, self._net.variables)
        return sensitivity.sensitivity(self._plans, name, state, self._case(evidence))

    def why(self, event: tuple[str, Any], evidence: Mapping[str, Any] | None = None) -> Reasons:
        """Return `Reasons`: how far each finding moved P(event), and whether the findings conflict.

        `event` is `(name, state)`.

        >>> program.why(("flu", "yes"), {"cough": "yes", "cold": "no"}).findings.round(2)
                 without  impact
        finding
        cough       0.10    0.80
        cold        0.46    0.44
        """
        name, state = checked_event(event, self._net.variables)
        return why(self._plans, name, state, self._case(evidence))

    def information_gain(
        self, name: str, evidence: Mapping[str, Any] | None = None
    ) -> pd.Series[float]:
        """Return the bits that each unobserved variable would tell about `name`, the most first.

        >>> program.information_gain("flu").round(2).to_dict()
        {'cough': 0.17, 'cold': 0.0}
        """
        (name,) = checked_some([name], self._net.variables, "information_gain")
        return information.information_gain(self._plans, name, self._case(evidence))

    def _with_network(self, net: AnyNetwork) -> Self:
        return type(self)(net, self._options, Plans(net._model, self._options, self._plans))

    def _job_for(self, evidence: Any) -> Job:
        question = self._targets.question
        if evidence is None:
            return self._plans.job(question, self._plans.anything, signed=True)
        ((job, _),) = self._plans.routes(question, self._case(evidence), general=True, signed=True)
        return job

    def _warm_up(self) -> None:
        plans, question = self._plans, self._targets.question
        # Slots may answer in place of a costly plan, and theirs depend on the cases.
        if not (plans.foldable and plans.cost_to_beat(question, plans.anything, 1, False)):
            warm_up(plans, self._general())
        self._single = SingleCases(self._plans, self._targets, self._observed)

    def _plans_for(self, case: Evidence) -> Plans:
        return self._plans

    def _answers(self, ask: Ask, batch: Cases) -> Answers:
        return ask(self._plans, batch.evidence, batch.invalid)
