"""Routes cases to their jobs, and gathers the answers: posteriors, or the states of a maximum."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mncbn.ir.errors import warn
from mncbn.ir.plan.executable import FLOAT32, FLOAT64, Numbers, Target
from mncbn.ir.request import Question
from mncbn.ir.values import Bools, Floats, Ints
from mncbn.planning.job import Job
from mncbn.planning.plans import Plans
from mncbn.runtime.evidence import Evidence
from mncbn.runtime.masks import Result

#: Under factorisation, the sum of the terms' sizes may be this many times their sum: the digits
#: that can cancel and leave an error of about 1e-11 in float64, or 1e-5 in float32.
_MOST_CANCELLATION = {FLOAT64: 1e4, FLOAT32: 30.0}
#: Rounding leaves the log probability of no findings above this.
ROUNDED_LOG_OF_ONE = -0.01


class Answers(NamedTuple):
    """Of an impossible case, the log is minus infinity, and posteriors are NaN."""

    log_evidence: Floats
    #: A column for each case. A row for each entry of each posterior, or for each chosen state.
    values: Result


def beliefs(
    plans: Plans,
    question: Question,
    evidence: Evidence,
    *,
    general: bool,
    invalid: Bools | None = None,
) -> Answers:
    """Answer every case; with `general`, by the plan for any evidence unless that is too costly."""
    answers = gathered(plans, question, evidence, general, signed=True, invalid=invalid)
    if plans.options.method.nat == "factorize":
        lost = np.flatnonzero(np.isnan(answers.log_evidence))
        if len(lost):
            exact = gathered(plans, question, evidence[lost], general, signed=False)
            answers.log_evidence[lost], answers.values[:, lost] = exact
            if count := np.isfinite(exact.log_evidence).sum():
                warn(
                    f"Under nat='factorize', cancellation spoiled {count:,} of {len(evidence):,} "
                    "cases, so they were answered by de-causalization. nat='auto' never cancels."
                )
    return answers


def gathered(
    plans: Plans,
    question: Question,
    evidence: Evidence,
    general: bool,
    signed: bool,
    invalid: Bools | None = None,
) -> Answers:
    """Answer each case by its route. If `signed`, the log of one lost to cancellation is NaN."""
    parts: list[tuple[Ints | slice, Answers]] = []
    if general and (slots := plans.with_slots(question, evidence)):
        from mncbn.queries.folded import folded_marginals

        def score(cases: Evidence) -> Floats:
            exact = plans.with_options(dtype=FLOAT64)
            return gathered(exact, Question(), cases, True, False).log_evidence

        left = np.arange(len(evidence)) if invalid is None else np.flatnonzero(~invalid)
        done, *answers = folded_marginals(plans, *slots, question, evidence[left], score)
        parts.append((left[done], Answers(*answers)))
        if len(left := left[~done]):
            routes = plans.routes(question, evidence[left], general=True, signed=signed)
            parts += [(left[c], answer(plans, job, evidence[left[c]])) for job, c in routes]
    else:
        routes = plans.routes(question, evidence, general=general, signed=signed, invalid=invalid)
        parts += [(cases, answer(plans, job, evidence[cases])) for job, cases in routes]
    if len(parts) == 1 and len(parts[0][1].log_evidence) == len(evidence):
        return parts[0][1]
    variables, dtype = plans.model.variables, plans.options.dtype
    rows = sum(math.prod(len(variables[name]) for name in group) for group in question.beliefs)
    rows += sum(len(variables[name]) > 1 for name in question.maximized)
    values = np.zeros((rows, len(evidence)), np.int32 if question.maximized else dtype)
    whole = Answers(np.zeros(len(evidence), dtype), values)
    for cases, part in parts:
        whole.log_evidence[cases], whole.values[:, cases] = part
    return whole


def answer(plans: Plans, job: Job, evidence: Evidence) -> Answers:
    """Answer some cases by one job."""
    binding, masks, dtype = plans.binding, job.masks(evidence), plans.options.dtype
    shared = binding.shared(job)
    (logs,), values = job.run(shared, [masks], plans.options.backend)
    if job.packed.signed:
        ((sizes,),) = job.runner.run(Target("numpy", Numbers.ABSOLUTE), shared, [masks], len(logs))
        floor = math.log(np.finfo(dtype).tiny) / 2
        logs[~((logs > floor) & (sizes <= logs + math.log(_MOST_CANCELLATION[dtype])))] = np.nan
        np.clip(values, 0, 1, out=values)
    np.minimum(logs, 0, out=logs)  # Scaled factors and masks total at most 1, but for rounding.
    if binding.scaling or evidence.weights:
        logs += masks.log_scale() + binding.log_scale
    sums_to_one = not (binding.scaling or job.compilation.question.maximized)
    if sums_to_one and len(nearly_sure := np.flatnonzero(logs > ROUNDED_LOG_OF_ONE)):
        logs[evidence.blank(nearly_sure)] = 0
    return Answers(logs.astype(dtype, copy=False), values)
