"""The compiled influence diagram that users query."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from mncbn.evidence.cases import Cases, encode_cases
from mncbn.ir.errors import ModelError, listing, suggestion, warn
from mncbn.ir.models.table import Table
from mncbn.ir.networks.decisions import InfluenceDiagram
from mncbn.ir.networks.metadata import moved_metadata
from mncbn.ir.networks.network import Network
from mncbn.ir.traversal import descendants
from mncbn.ir.values import Bools, Ints
from mncbn.options import Options, checked_some
from mncbn.planning.job import Job
from mncbn.planning.plans import Plans
from mncbn.posterior import Posterior
from mncbn.programs.base import Errors
from mncbn.programs.cases import Ask, CaseProgram, warm_up
from mncbn.queries.beliefs import Answers
from mncbn.queries.decisions import batches
from mncbn.queries.decisions.relevance import graph_of
from mncbn.queries.decisions.solver import Solution, Solver
from mncbn.queries.decisions.values import Evaluator, Policy
from mncbn.queries.frames import states_frame
from mncbn.queries.impossible import impossible_case
from mncbn.queries.marginals import SingleCases
from mncbn.queries.sensitivity import ranked
from mncbn.runtime.cache import Cache
from mncbn.runtime.evidence import Evidence

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Strategy:
    """What `DecisionProgram.decide` returns.

    >>> mncbn.compile(diagram).decide().policy["rest"].round(1)
          choice    no   yes
    cough
    no        no  97.8  89.6
    yes      yes  54.4  80.9
    """

    expected_utility: float
    #: For each open decision, a row for each situation that matters and can arise. The index has
    #: the situation, and the columns the `choice` and each option's expected utility.
    policy: dict[str, pd.DataFrame]
    #: Whether no other policy can do better.
    optimal: bool
    #: The network in which each decision follows its policy.
    network: Network

    def _as_json(self) -> dict[str, Any]:
        policy = {name: list(_rules(table)) for name, table in self.policy.items()}
        return {
            "expected_utility": self.expected_utility,
            "optimal": self.optimal,
            "policy": policy,
        }

    def __repr__(self) -> str:
        doubt = "" if self.optimal else ", not proven"
        title = f"Expected utility {self.expected_utility:.6g}{doubt}"
        return "\n\n".join([title, *(f"{name}:\n{table}" for name, table in self.policy.items())])


class DecisionProgram(CaseProgram[InfluenceDiagram]):
    """An influence diagram, ready to be solved. Make one with `mncbn.compile`.

    Findings are known to every decision, and one on a decision fixes that choice. A finding on
    something that a still open decision would cause is an `EvidenceError`. Queries such as `query`
    and `sample` are answered with each open decision following its best policy for those findings.

    >>> mncbn.compile(diagram)
    <DecisionProgram for 1 decisions and 4 observed variables>
    """

    _REFUSED: ClassVar = CaseProgram._REFUSED | {
        ("why", "information_gain", "pure", "marginals", "log_evidence"): (
            "other findings or parameters would change the policy. To hold that as it is, compile "
            "decide().network. For what a finding is worth, use value_of_information."
        )
    }

    def __init__(
        self, net: InfluenceDiagram, options: Options, origin: Evaluator | None = None
    ) -> None:
        super().__init__(net, options)
        self._evaluator = Evaluator(net, options, origin)
        #: The plans of a network that follows a strategy, by what each decision sees in it.
        self._followed = Cache[Plans]()

    def decide(self, evidence: Mapping[str, Any] | None = None) -> Strategy:
        """Return the `Strategy` of the highest expected utility. Of tied options, the first wins.

        >>> round(mncbn.compile(diagram).decide().expected_utility, 2)
        94.77
        """
        case = self._findings(self._case(evidence))
        solver, solution = self._solved(case)
        value = float(self._evaluator.total(self._evaluator.values(case, solution.policies))[0])
        names = [name for name in self._net._known if name in solution.policies]
        policy = {name: self._table(solver, solution, name) for name in names}
        following = self._following(batches.fixed_policies(self._net, case) | solution.policies)
        return Strategy(value, policy, solution.optimal, following)

    def query(self, evidence: Mapping[str, Any] | None = None) -> Posterior:
        """Return a `Posterior`, as `Program.query` does, under the best policy for `evidence`.

        >>> mncbn.compile(diagram).query({"cough": "yes"})["rest"]
        array([0., 1.])
        """
        plans = self._plans_for(self._case(evidence))
        return SingleCases(plans, self._targets, self._observed).query(evidence)

    def sensitivity(self, evidence: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Return the derivative of the expected utility by each parameter, the largest first.

        The best policy is held as it is. The table is like that of `Program.sensitivity`.

        >>> mncbn.compile(diagram).sensitivity().loc["P(flu=yes)", "derivative"].round(1).item()
        -41.4
        """
        if isinstance(evidence, tuple):
            raise ModelError(
                "A diagram's sensitivity is that of its expected utility, so it takes no event. "
                "For that of a probability, compile decide().network."
            )
        case = self._findings(self._case(evidence))
        gradient = self._evaluator.gradient(case, self._best(case))
        return ranked(self._net._model, gradient)

    def options(self, decision: str, cases: Any, *, errors: Errors = "raise") -> pd.DataFrame:
        """Return each option's expected utility in each case, with other decisions at their best.

        `cases` is a table as for `Program.query_batch`. The result has its index, and a column for
        each option. An impossible case gets NaN, as does one with a bad cell if `errors="flag"`.

        >>> mncbn.compile(diagram).options("rest", {"cough": ["yes", None]}).round(1)
             no   yes
        0  54.4  80.9
        1  90.0  88.0
        """
        return self._scored(decision, cases, errors)[0]

    def value_of_information(
        self, name: str, before: str, evidence: Mapping[str, Any] | None = None
    ) -> float:
        """Return the gain in expected utility from knowing `name` when `before` is decided.

        >>> round(mncbn.compile(diagram).value_of_information("flu", before="rest"), 2)
        2.23
        """
        gain, proven = self._information(name, before, evidence)
        if not proven:
            warn(batches.UNPROVEN)
        return gain

    def _information(
        self, name: str, before: str, evidence: Mapping[str, Any] | None
    ) -> tuple[float, bool]:
        """Also say whether both policies are proven best."""
        net, case = self._net, self._findings(self._case(evidence))
        (name,) = checked_some([name], net.variables, "value_of_information")
        if name in {self._decision(before), *descendants(graph_of(net, net._known), before)}:
            raise ModelError(
                f"{name!r} cannot be known before {before!r}, since it depends on that decision.",
                name,
            )
        knows = dict(net._known)
        for other, known in knows.items():
            if other == before or (before in known and not net.forgetting):
                knows[other] = tuple(dict.fromkeys((*known, name)))
        wiser = DecisionProgram(replace(net, decisions=knows, forgetting=True), self._options)
        (_, first), (_, second) = self._solved(case), wiser._solved(case)
        rows = self._evaluator.at_stake(first.policies)
        without = self._evaluator.values(case, first.policies).of(rows)
        knowing = wiser._evaluator.values(case, second.policies).of(rows)
        return knowing.gain_over(without), first.optimal and second.optimal

    def _with_network(self, net: InfluenceDiagram) -> Self:
        return type(self)(net, self._options, self._evaluator)

    def _job_for(self, evidence: Any) -> Job:
        plans = self._first_plans(evidence)
        return plans.job(self._evaluator.question, plans.anything, signed=True)

    def _warm_up(self) -> None:
        warm_up(self._first_plans(None), self._general())

    def _first_plans(self, evidence: Any) -> Plans:
        """Return the plans with which solving begins: they score the last decision's options."""
        case = self._findings(self._case(evidence))
        for name, requisite in Solver(self._evaluator, case).requisites.items():
            varied = (*requisite.observations, name)
            return self._evaluator.plans([*(n for n in case.variables if n not in varied), *varied])
        return self._evaluator.plans(case.variables)

    def _plans_for(self, case: Evidence) -> Plans:
        case = self._findings(case)
        return self._plans_following(batches.fixed_policies(self._net, case) | self._best(case))

    def _batch(self, cases: Any, indices: ArrayLike | None, errors: Errors) -> Cases:
        return batches.checked(self._net, self._cases(cases, indices, errors), errors)

    def _answers(self, ask: Ask, batch: Cases) -> Answers:
        parts = [
            (rows[among], policies)
            for rows, cases in batches.groups(self._net, batch)
            for among, policies in batches.strategies(self._evaluator, cases)
        ]
        if batch.invalid.any() or not parts:  # Any strategy will do for cases that get no answer.
            first = Policy((), np.zeros((1, 1), int))
            parts.append((np.flatnonzero(batch.invalid), dict.fromkeys(self._net.decisions, first)))
        answers = [
            ask(self._plans_following(policies), batch.evidence[rows], batch.invalid[rows])
            for rows, policies in parts
        ]
        order = np.concatenate([rows for rows, _ in parts]).argsort()
        logs, values = (np.concatenate(arrays, axis=-1) for arrays in zip(*answers, strict=True))
        return Answers(logs[order], values[:, order])

    def _findings(self, case: Evidence) -> Evidence:
        """Check one case, and keep only the variables that have a finding."""
        case = case.of(case.found())
        for _, error in batches.misplaced(self._net, case):
            raise error
        return case

    def _decision(self, name: str) -> str:
        if not isinstance(name, str) or name not in self._net.decisions:
            raise ModelError(
                f"There is no decision {name!r}. {suggestion(name, self._net.decisions)}"
            )
        return name

    def _solved(self, case: Evidence) -> tuple[Solver, Solution]:
        if case.variables and not self._evaluator.values(case, {}).possible[0]:
            raise impossible_case(self._evaluator.plans(case.variables), case)
        solver = Solver(self._evaluator, case)
        return solver, solver.solve()

    def _best(self, case: Evidence) -> dict[str, Policy]:
        """Return one case's policies, for a result that cannot say whether they are proven."""
        _, solution = self._solved(case)
        if not solution.optimal:
            warn(batches.UNPROVEN)
        return solution.policies

    def _scored(
        self, decision: str, cases: Any, errors: Errors
    ) -> tuple[pd.DataFrame, Ints, Bools]:
        """Also return each case's best option, or -1, and mark the invalid cases."""
        import pandas as pd

        choices = self._net.variables[self._decision(decision)]
        batch = encode_cases(cases, self._net.variables, self._observed, errors=errors)
        if decision in batch.mentioned:
            warn(f"The column {decision!r} is left aside, since each of its options is scored.")
        batch = replace(batch, mentioned=tuple(n for n in batch.mentioned if n != decision))
        batch = batches.checked(self._net, batch, errors)
        values, best = np.full((len(batch), len(choices)), np.nan), np.empty(len(batch), int)
        for rows, group in batches.groups(self._net, batch, decision):
            values[rows], best[rows] = batches.scores(self._evaluator, decision, group)
        table, unanswered = pd.DataFrame(values, batch.index, list(choices)), np.isnan(values[:, 0])
        if (impossible := unanswered & ~batch.invalid).any():
            warn(
                f"{impossible.sum():,} of {len(batch):,} cases have probability zero, so their "
                f"values are NaN: rows {listing(table.index[impossible].tolist())}."
            )
        return table, np.where(unanswered, -1, best), batch.invalid

    def _table(self, solver: Solver, solution: Solution, name: str) -> pd.DataFrame:
        """A situation that the policies never reach has its values from random earlier choices."""
        import pandas as pd

        (sees, (choices,)), variables = solution.policies[name], self._net.variables
        (values,) = self._evaluator.total(solver.options(name, sees, solution.policies))
        if name in solution.values:
            values = np.where(
                np.isnan(values), self._evaluator.total(solution.values[name])[0], values
            )
        index: pd.Index[Any] = pd.RangeIndex(1)
        if sees:
            index = pd.MultiIndex.from_product([list(variables[n]) for n in sees], names=sees)
            index = index if sees[1:] else index.get_level_values(0)
        table = pd.DataFrame(values, index, list(variables[name]))
        chosen = states_frame({name: choices}, {name: variables[name]})[name].array
        table.insert(0, "choice", chosen, allow_duplicates=True)
        return table.iloc[np.flatnonzero(~np.isnan(values[:, 0]))]

    def _following(self, policies: Mapping[str, Policy]) -> Network:
        """Return the network in which every decision follows its policy for one case."""
        net, models, tables = self._net, dict(self._net.models), self._evaluator.tables(policies)
        for name in net.decisions:
            sees, rows = tables[name]
            shape = [len(net.variables[other]) for other in (*sees, name)]
            models[name] = Table(rows.reshape(shape), sees)
        return Network(net.variables, models, moved_metadata(net.metadata, {n: n for n in models}))

    def _plans_following(self, policies: Mapping[str, Policy]) -> Plans:
        model, options = self._following(policies)._model, self._options
        shape = tuple(policies[name].sees for name in self._net.decisions)
        return Plans(model, options, self._followed.get(shape, lambda: Plans(model, options)))

    def __repr__(self) -> str:
        return (
            f"<DecisionProgram for {len(self._net.decisions):,} decisions and "
            f"{len(self.observed):,} observed variables>"
        )


def _rules(table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    names = [name for name in table.index.names if name is not None]
    options, choices = table.columns[1:], table.iloc[:, 0].cat.codes
    for (situation, _, *values), choice in zip(table.itertuples(name=None), choices, strict=True):
        states = situation if names[1:] else [situation] * len(names)
        yield {
            "situation": dict(zip(names, states, strict=True)),
            "choice": options[choice],
            "options": dict(zip(options, values, strict=True)),
        }
