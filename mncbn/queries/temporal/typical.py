"""A short sequence that stands for any, and the plan of the step that repeats in it."""

from __future__ import annotations

import itertools

import numpy as np

from mncbn.ir.networks.dynamic import split_index
from mncbn.ir.request import Question
from mncbn.planning.job import Job
from mncbn.planning.steps import Steps
from mncbn.queries.temporal.passes import Passes
from mncbn.queries.temporal.sequences import Sequences
from mncbn.runtime.evidence import UNOBSERVED, Evidence

#: Up to so many bits of carry, no finding is assumed.
_AFFORDABLE_BITS = 16


def sequence(steps: Steps, question: Question) -> Sequences:
    """Return a sequence with a column for each observed variable, which is blank if it can be.

    Decisions have findings. A lagged variable that is blank must be carried, so if that is costly
    the sensors have them too: the variables on which no other depends. Failing that, all have.
    """
    net, observed = steps.net, steps.options.observed

    def bits(known: set[str]) -> float:
        carried = steps.kinds(observed, question)[-1].before
        return steps.bits(name for name in carried if split_index(name)[0] not in known)

    known = set(net.decisions)
    if bits(known) > _AFFORDABLE_BITS:
        arcs = (
            (split_index(parent)[0], split_index(key)[0])
            for key, family in net._model.families.items()
            for parent in family.parents
        )
        known |= set(observed) - {parent for parent, child in arcs if parent != child}
    if bits(known) > steps.most_bits():
        known = set(observed)
    states = np.array([[0 if name in known else UNOBSERVED for name in observed]], np.int32)
    return repeated(steps, question, Evidence({n: net.variables[n] for n in observed}, states))


def repeated(steps: Steps, question: Question, case: Evidence) -> Sequences:
    """Return a sequence with one case's findings at each step, long enough for a step to repeat.

    No decision may be left open, so one that has no finding takes its first option.
    """
    length = len(steps.kinds(tuple(case.variables), question)) + 2
    rows = case[np.zeros(length, np.intp)]
    decisions = np.array([name in steps.net.decisions for name in case.variables], bool)
    rows.indices[(rows.indices == UNOBSERVED) & decisions] = 0
    return Sequences.alone(rows)


def repeating_job(passes: Passes) -> Job:
    """Return the job that filters the longest run of steps; of several, the costliest."""
    stretches = itertools.chain.from_iterable(passes.schedule("filter"))
    return max(stretches, key=lambda one: (len(one.counts), one.job.footprint.case_flops)).job
