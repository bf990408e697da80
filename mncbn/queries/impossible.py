"""What users are told of evidence that has probability zero."""

from __future__ import annotations

import itertools

import numpy as np

from mncbn.evidence.cases import Cases
from mncbn.ir.errors import ImpossibleEvidenceError, TooLargeError, listing, warn
from mncbn.ir.request import Question
from mncbn.ir.values import Bools
from mncbn.planning.plans import Plans
from mncbn.queries.conflict import minimal_conflict
from mncbn.runtime.evidence import Evidence

#: The findings that a message spells out.
_MOST_SHOWN = 20


def impossible_case(plans: Plans, case: Evidence) -> ImpossibleEvidenceError:
    """Return the error for one impossible case, with a minimal set of findings that conflict."""

    def is_possible(part: Evidence) -> bool:
        try:
            ((job, _),) = plans.routes(Question(), part, general=True)
        except TooLargeError:
            return True  # Without some finding the plan is out of reach, so that finding stays.
        shared, masks = plans.binding.shared(job), job.masks(part)
        return bool(job.runner.possible(shared, masks, plans.options.backend)[0])

    conflict = {name: case.finding(name) for name in minimal_conflict(case, is_possible)}
    if not conflict:
        return ImpossibleEvidenceError(
            "The factors give every configuration the weight zero. Check their zeros."
        )
    findings = ", ".join(
        f"{name}={_written(finding, case.variables[name])}"
        for name, finding in itertools.islice(conflict.items(), _MOST_SHOWN)
    )
    if len(conflict) > _MOST_SHOWN:
        findings += f" and {len(conflict) - _MOST_SHOWN:,} more, all in .conflict"
    return ImpossibleEvidenceError(
        f"The evidence has probability zero: the model rules out {findings}. "
        "Correct or drop a finding, or check the model's zeros.",
        conflict,
    )


def _written(finding: object, states: tuple[str, ...]) -> str:
    """Write a set in the order of `states`, so that the message is the same in every run."""
    if isinstance(finding, set):
        return f"{{{listing(state for state in states if state in finding)}}}"
    return str(finding)


def warn_of_impossible(impossible: Bools, batch: Cases, outcome: str) -> None:
    """Warn once of the impossible cases in a batch, if there are any."""
    if impossible.any():
        rows = np.flatnonzero(impossible)
        labels = (rows if batch.index is None else batch.index[rows]).tolist()
        warn(
            f"{len(rows):,} of {len(batch):,} cases have probability zero, so {outcome}: rows "
            f"{listing(labels)}. They are marked in .impossible; query one alone to see which "
            "findings conflict."
        )
