"""The marginals of many cases whose noisy-MAX findings are mostly absent, by plans with slots."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from mncbn.compiler.lowering.folding import Layer
from mncbn.ir.request import Question
from mncbn.ir.values import Bools, Floats, Ints
from mncbn.planning.folded import Folded
from mncbn.planning.plans import Plans
from mncbn.planning.slot_plans import SlotPlans
from mncbn.runtime.evidence import UNOBSERVED, Evidence

#: Findings that are supposed, to learn their posteriors, are scored this many at a time.
_SUPPOSED = 4096


def folded_marginals(
    plans: Plans,
    slots: SlotPlans,
    otherwise: float,
    question: Question,
    evidence: Evidence,
    score: Callable[[Evidence], Floats],
) -> tuple[Bools, Floats, Floats]:
    """Mark the cases that slots answer, and return their logs and columns of their posteriors.

    A case is left out if the cost `otherwise` is less. `score` gives log P(evidence) for any.
    """
    layer, variables = slots.layer, plans.model.variables
    targets = [name for (name,) in question.beliefs]
    bounds = list(itertools.accumulate((len(variables[name]) for name in targets), initial=0))
    rows = dict(zip(targets, itertools.starmap(range, itertools.pairwise(bounds)), strict=True))
    findings = [family.child for family in layer.findings if family.child in rows]
    seats = [seat for seat, name in enumerate(layer.causes) if name in rows]
    cause_rows = [row for seat in seats for row in rows[layer.causes[seat]]]
    columns, first_free = layer.columns(seats), layer.first_free
    unknown = (evidence.of(findings).indices == UNOBSERVED).sum(axis=1)
    # Each blank target costs further runs here, and widens a plan that is made for its case.
    costs = np.minimum(otherwise / (1 + unknown), slots.planning_whole * (1 + unknown))
    costs[_causes_known(layer, evidence)] = 0

    done, logs = np.zeros(len(evidence), bool), np.zeros(len(evidence))
    values = np.zeros((bounds[-1], len(evidence)), plans.options.dtype)
    for outcome in Folded(slots, plans.binding.params).run(evidence, costs):
        cases, (beliefs,) = outcome.cases, outcome.results
        done[cases], logs[cases] = True, outcome.log_evidence
        if targets:
            free = outcome.seated[:, first_free - 1 :]
            np.put_along_axis(outcome.unseated, free, beliefs[: free.shape[1]].T, 1)
            values[_cells(cause_rows, cases)] = outcome.unseated[:, columns].T
            staying = [r for (name,) in outcome.job.question.beliefs for r in rows.get(name, ())]
            values[_cells(staying, cases)] = beliefs[free.shape[1] :]
    logs[evidence.blank(np.flatnonzero(done))] = 0
    if len(cases := np.flatnonzero(done & (logs > -np.inf))) and findings:
        own = [row for name in findings for row in rows[name]]
        values[_cells(own, cases)] = _of_findings(findings, evidence[cases], score)
    values[:, logs == -np.inf] = np.nan
    return done, logs[done].astype(values.dtype), values.compress(done, axis=1)


def _cells(rows: list[int], cases: Ints) -> tuple[Ints, Ints]:
    return np.array(rows, np.intp)[:, np.newaxis], cases


def _causes_known(layer: Layer, evidence: Evidence) -> Bools:
    """Mark the cases that observe most causes. A plan that slices those out needs no slots."""
    observed = evidence.of(name for name in layer.causes if name in evidence.variables)
    known: Bools = 2 * (observed.indices != UNOBSERVED).sum(axis=1) > len(layer.causes)
    return known


def _of_findings(
    names: list[str], evidence: Evidence, score: Callable[[Evidence], Floats]
) -> Floats:
    """Return the posteriors of findings, end to end, in possible cases.

    Where several states are allowed, each is supposed in turn. A slot for each such finding would
    double the work.
    """
    masks = evidence.masks(names)
    starts = np.cumsum([0, *(mask.shape[1] for mask in masks.values())])
    owners = np.repeat(np.arange(len(names)), np.diff(starts))
    likelihoods = np.hstack(list(masks.values()))
    several = np.add.reduceat(likelihoods > 0, starts[:-1], axis=1, dtype=int)[:, owners] > 1
    logs = np.where(likelihoods > 0, 0, -np.inf)
    places = {name: column for column, name in enumerate(evidence.variables)}
    columns = np.array([places[name] for name in names])
    wanted = np.argwhere(several & (likelihoods > 0))
    for start in range(0, len(wanted), _SUPPOSED):
        cases, entries = wanted[start : start + _SUPPOSED].T
        supposed, own = evidence[cases], owners[entries]
        supposed.indices[np.arange(len(cases)), columns[own]] = entries - starts[own]
        for number in np.unique(own):
            if names[number] in supposed.weights:
                supposed.weights[names[number]][own == number] = 1
        logs[cases, entries] = score(supposed) + np.log(likelihoods[cases, entries])
    shares = np.exp(logs - np.maximum.reduceat(logs, starts[:-1], axis=1)[:, owners])
    posteriors: Floats = shares / np.add.reduceat(shares, starts[:-1], axis=1)[:, owners]
    return posteriors.T
