"""The log-odds of some goals' events, and their gradient, from plans that NumPy runs.

Log-odds are log P(event, evidence) - log P(not event, evidence), so each goal is two cases of one
batch. Unlike the posterior itself, they keep their precision and their slope near 0 and 1.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mncbn.compiler.lowering.prune import prune
from mncbn.evidence.findings import encode_case
from mncbn.ir.errors import EvidenceError, ModelError
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.networks.dynamic import DynamicNetwork, split_index
from mncbn.ir.parameters import ParameterLayout
from mncbn.ir.plan.executable import FLOAT64
from mncbn.ir.request import Question
from mncbn.ir.values import Floats
from mncbn.learning.tuning.goals import Goal
from mncbn.options import checked_event
from mncbn.planning.job import Job
from mncbn.planning.plans import Plans
from mncbn.programs.compile import compile
from mncbn.queries.impossible import impossible_case
from mncbn.runtime.evidence import UNOBSERVED, Evidence


class LogOdds:
    """A function of `entries`: all the parameters end to end, with the network's own zeros."""

    def __init__(self, net: BaseNetwork, goals: Sequence[Goal]) -> None:
        flat, keys = _unrolled(net, goals)
        cases = _for_and_against(goals, flat)
        options = compile(flat, observed=cases.variables, backend="numpy")._options
        plans, model = Plans(flat._model, options), net._model
        #: Where each family lies in `entries`, by its key in `params`.
        self.layout = ParameterLayout.of(model.params, model.written_as)
        #: The present parameters.
        self.entries = self.layout.flatten(model.params)
        self._count = len(cases)
        self._batches = [
            (_Batch(job, cases[among], self.layout, keys), among)
            for job, among in plans.routes(Question(use="derive"), cases, general=True)
        ]
        #: The families that the log-odds may depend on.
        self.families = {name for batch, _ in self._batches for name in batch.families}
        for goal, logs in zip(goals, self._logs(self.entries), strict=True):
            if (logs == -np.inf).all():
                case, _ = encode_case(goal.evidence, flat.variables, cases.variables)
                error = impossible_case(plans, case)
                error.args = (f"In the goal {goal}: {error}",)
                raise error

    def __call__(self, entries: Floats) -> Floats:
        """Return each goal's log-odds, which are infinite if zeros settle its event."""
        logs = self._logs(entries)
        return logs[:, 0] - logs[:, 1]

    def gradient(self, entries: Floats, weights: Floats) -> Floats:
        """Differentiate a weighted sum of the log-odds by the logarithm of each entry."""
        signed = np.outer(weights, [1, -1]).ravel()
        return sum(
            (batch.gradient(entries, signed[among]) for batch, among in self._batches),
            np.zeros_like(entries),
        )

    def _logs(self, entries: Floats) -> Floats:
        logs = np.empty(self._count)
        for batch, among in self._batches:
            logs[among] = batch.log_evidence(entries)
        return logs.reshape(-1, 2)


class _Batch:
    """The cases that one plan answers."""

    def __init__(
        self, job: Job, cases: Evidence, layout: ParameterLayout, keys: Mapping[str, str]
    ) -> None:
        self._forward = job.function.batched((1,))
        self._backward = self._forward.linearized((0,)).transposed((2,))
        masks = job.masks(cases)
        self._masks, self._log_scale = masks.logarithms(FLOAT64), masks.log_scale()
        factors = [replace(factor, family=keys[factor.family]) for factor in job.signature.factors]
        self.families = {factor.family for factor in factors}
        self._layout, self._index = layout, layout.index(factors)

    def log_evidence(self, entries: Floats) -> Floats:
        logs, _ = self._forward(self._layout.pick(entries, self._index), self._masks)
        return logs.ravel() + self._log_scale

    def gradient(self, entries: Floats, weights: Floats) -> Floats:
        factors = self._layout.pick(entries, self._index)
        no_posteriors = np.zeros((0, len(weights)))
        (slopes,) = self._backward(factors, self._masks, weights[None], no_posteriors)
        # The derivative by a zero may overflow, and must not be multiplied by that zero.
        return self._layout.add_up(factors * np.where(factors > 0, slopes, 0), self._index)


def _unrolled(net: BaseNetwork, goals: Sequence[Goal]) -> tuple[Any, dict[str, str]]:
    """Return a network with every step that the goals name, and its families' keys in `params`."""
    if not isinstance(net, DynamicNetwork):
        return net, {name: name for name in net.models}
    names = [str(name) for goal in goals for name in (goal.event[0], *(goal.evidence or {}))]
    if finals := [name for name in names if name in net.final]:
        raise ModelError(
            f"{finals[0]!r} is final, and a goal does not say after how many steps. Tune the "
            "network that unroll(steps) gives.",
            finals[0],
        )
    steps = 1 + max(0, *(split_index(name)[1] or 0 for name in names))
    flat = net.unroll(steps)
    return flat, {net._at(t, n): net._key(n, t) for n in net.models for t in range(steps)}


def _check_decisions(net: BaseNetwork, event: str, masks: Mapping[str, Floats]) -> None:
    """Refuse a goal that leaves open a decision on which its probability depends."""
    above = {event}.union(*(family.parents for family in prune(net._model, masks)))
    for name in filter(above.__contains__, net.decisions):
        if name == event or np.count_nonzero(masks.get(name, ())) != 1:
            raise EvidenceError(
                f"The decision {name!r} has no probabilities. Give its option in the evidence, "
                "and bound the probability of a chance variable.",
                name,
            )


def _for_and_against(goals: Sequence[Goal], net: BaseNetwork) -> Evidence:
    """Return two cases for each goal: its evidence with its event, and with the opposite."""
    cases, variables = [], net.variables
    for goal in goals:
        try:
            name, state = checked_event(goal.event, variables)
            case, mentioned = encode_case(goal.evidence, variables, variables)
            masks = {n: m[0] / m.max() for n, m in case.masks([*mentioned, name]).items()}
            _check_decisions(net, name, masks)
        except EvidenceError as error:
            error.args = (f"In the goal {goal}: {error}",)
            raise
        happens = np.arange(len(variables[name])) == state
        cases += [{**masks, name: masks[name] * side} for side in (happens, ~happens)]

    observed = {n: states for n, states in variables.items() if any(n in case for case in cases)}
    indices = np.full((len(cases), len(observed)), UNOBSERVED, np.int32)
    weights = {name: np.ones((len(cases), len(states))) for name, states in observed.items()}
    for column, name in enumerate(observed):
        for row, mask in enumerate(case.get(name) for case in cases):
            if mask is not None and np.count_nonzero(mask) == mask.max() == 1:
                indices[row, column] = mask.argmax()  # A large plan can slice a hard finding out.
            elif mask is not None:
                weights[name][row] = mask
    return Evidence(observed, indices, weights)
