"""How a weighted sum of posteriors moves with each parameter, from one gradient."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mncbn.ir.errors import ModelError
from mncbn.ir.family import Family
from mncbn.ir.model import Model
from mncbn.ir.parameters import ParameterLayout
from mncbn.ir.plan.executable import FLOAT64
from mncbn.ir.request import Question
from mncbn.ir.values import Floats
from mncbn.planning.job import Job
from mncbn.planning.patterns import by_variables
from mncbn.planning.plans import Plans
from mncbn.queries.impossible import impossible_case
from mncbn.runtime.evidence import Evidence

if TYPE_CHECKING:
    import pandas as pd


def sensitivity(plans: Plans, name: str, state: int, case: Evidence) -> pd.DataFrame:
    """Return a row for each parameter, by the size of the derivative of P(name=state | case)."""
    if plans.model.potentials:
        raise ModelError(
            "sensitivity needs a Bayesian network. For a Markov network, take jax.grad of "
            "program.marginals."
        )

    def weights(posterior: Floats) -> Floats:
        # Rounding scales with the probability, so near 1 differentiate minus that of the rest.
        weights: Floats = np.eye(len(posterior))[state] - (posterior[state] > 0.5)
        return weights

    return ranked(plans.model, gradient_of(plans, Question(beliefs=((name,),)), weights, case))


def ranked(net: Model, gradient: Mapping[str, Floats]) -> pd.DataFrame:
    """Return a row for each parameter of the families, the largest derivative first."""
    families = [net.families[name] for name in net.variables if name in net.families]
    derivatives = (_covaried(family.rows, gradient[family.child]) for family in families)
    frame = parameter_table(families, value=(f.rows for f in families), derivative=derivatives)
    return frame.sort_values("derivative", key=lambda column: -column.abs(), kind="stable")


def parameter_table(families: Sequence[Family], **columns: Iterable[Floats]) -> pd.DataFrame:
    """Return a row for each parameter, by name. Each column has an array for each family."""
    import pandas as pd

    labels = [
        (family.parameter_name(row, outcome), family.child, row, outcome)
        for family in families
        for row in family.labels()
        for outcome in family.variables[family.child]
    ]
    frame = pd.DataFrame(labels, columns=["parameter", "variable", "row", "state"])
    for column, arrays in columns.items():
        frame[column] = np.concatenate([[], *arrays], axis=None)
    return frame.set_index("parameter")


def gradient_of(
    plans: Plans, question: Question, weights: Callable[[Floats], Floats], case: Evidence
) -> dict[str, Floats]:
    """Differentiate a sum of the question's posteriors, which `weights` is shown and weighs.

    The derivatives are by each entry on its own, and are exact at zeros too.
    """
    # Hard findings are sliced out. A plan for these very states would lose the zeros' derivatives.
    ((pattern, _),) = by_variables(case)
    job = plans.job(replace(question, use="derive"), pattern, cases=1)
    job.check_limits()
    factors, params = job.signature.factors, plans.binding.params
    operands = [plans.binding.entries(factors), job.masks(case).logarithms(FLOAT64)[:, 0]]
    log_evidence, posterior = job.function(*operands)
    if log_evidence == -np.inf:
        raise impossible_case(plans, case)
    slopes = _by_entries(job, operands, posterior, weights(posterior))
    layout = ParameterLayout.of(params, params)
    return layout.unflatten(layout.add_up(slopes, layout.index(factors)))


def _by_entries(job: Job, operands: list[Floats], posterior: Floats, weights: Floats) -> Floats:
    """Return the derivatives of `weights @ posterior` by the first operand, less rounding noise.

    Each is a difference of two terms, which are huge for a tiny parameter that the evidence needs.
    Where they agree to rounding, what is left of them would outrank every true derivative.
    """
    function = job.function
    backward = function.linearized((0,)).transposed((len(operands),))
    job.compiler.limits.check(job.compilation.tree, backward.packed.footprint, FLOAT64.itemsize)
    (flat,) = backward(*operands, np.zeros(1), weights)
    rounding = len(function.packed.plan.steps) * np.finfo(np.float64).eps * abs(weights) @ posterior
    (noise,) = backward(*operands, np.full(1, rounding), np.zeros_like(weights))
    return np.where(abs(flat) < noise, 0.0, flat)


def _covaried(rows: Floats, gradient: Floats) -> Floats:
    """Let the rest of a row give way in proportion, or equally where it is all zeros."""
    if rows.shape[1] == 1:
        return np.zeros_like(rows)
    with np.errstate(invalid="ignore"):
        shares = of_others(rows)
        weighted = of_others(np.where(rows > 0, rows * gradient, 0)) / shares
        return gradient - np.where(shares > 0, weighted, of_others(gradient) / (rows.shape[1] - 1))


def of_others(rows: Floats) -> Floats:
    """Add up the other entries of each row. Subtracting one from the row's sum would cancel."""
    sums = np.zeros_like(rows)
    sums[:, 1:] += np.cumsum(rows[:, :-1], axis=1)
    sums[:, :-1] += np.cumsum(rows[:, :0:-1], axis=1)[:, ::-1]
    return sums
