"""`mncbn fit`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np

import mncbn
from mncbn.cli import options
from mncbn.cli.options import name_list, option, passed
from mncbn.cli.output import check_target
from mncbn.evidence.cases import Cases, encode_cases
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.values import Floats
from mncbn.learning.parameters.fit import check_fittable
from mncbn.learning.weighted import weights_of
from mncbn.runtime.evidence import Evidence

if TYPE_CHECKING:
    from mncbn.cli.scoring import CaseFile

Table = Annotated[Path, option("--cases FILE", "The cases: CSV, TSV, Parquet or .xlsx.")]
Target = Annotated[Path, option("-o --output FILE", "The file for the fitted network.")]
Smoothing = Annotated[float, option("--smoothing COUNT", "Added to each entry but zeros.")]
Weights = Annotated[str | None, option("--weights COLUMN", "The column of case weights.")]


@options.passing_on(
    mncbn.fit,
    by=options.By,
    method=passed(Literal["em", "gradient"], "--method", "EM, or Adam on the logits."),
    smoothing=Smoothing,
    prior_weight=passed(
        float, "--prior-weight COUNT", "The cases that each present row counts as."
    ),
    weights=Weights,
    frozen=passed(
        list[str],
        "--frozen NAME",
        "A family to leave alone, or a decision set from outside; repeat for more.",
    ),
    tied=passed(list[str], "--tied A,B", "Families that share parameters; repeat for more."),
    restarts=passed(int, "--restarts N", "Further runs from random parameters."),
    seed=passed(int, "--seed SEED", "Of the restarts and the minibatches."),
    max_iterations=passed(int, "--max-iterations N", "The most in each run."),
    tolerance=passed(float, "--tolerance NATS", "Stop when an iteration gains less per case."),
    predict=passed(
        list[str], "--predict NAME", "Fit this variable's probability given the others (gradient)."
    ),
    batch_size=passed(int, "--batch-size N", "Cases in a minibatch (gradient). Default: 1024."),
    learning_rate=passed(float, "--learning-rate RATE", "Adam's first (gradient). Default: 0.1."),
    **options.planning("backend"),
)
def fit(model: options.Model, cases: Table, output: Target, **given: Any) -> None:
    """Learn a network's parameters from cases.

    Cells and columns may be missing. Each local model keeps its kind, and zeros stay zero. A
    decision must be given wherever a finding depends on it.
    """
    from mncbn.cli.scoring import CaseFile  # Imports pandas, which other commands may do without.

    check_target(output, [model, cases])
    net: Any = mncbn.load(model)
    check_fittable(net, given["by"])
    file = CaseFile(cases, net, {}, weights=given["weights"])
    batch: object
    if isinstance(net, mncbn.DynamicNetwork):
        (batch,) = file.chunks
    else:
        batch, given["weights"] = _encoded(file, net, given["weights"])
    given["tied"] = list(map(name_list, given["tied"]))
    result = mncbn.fit(net, batch, **given)
    mncbn.save(result.network, output)
    history = result.log_likelihood
    print(f"log-likelihood per case: {history[0]:.6f} -> {history[-1]:.6f}{result._left_out}")
    print(f"iterations: {len(history) - 1} ({'' if result.converged else 'not '}converged)")


def _encoded(file: CaseFile, net: BaseNetwork, column: str | None) -> tuple[Cases, Floats | None]:
    """Keep only state positions and weights, so that the file's text is never held whole."""
    variables = net.variables
    parts, labels, weights = [], [], []
    for chunk in file.chunks:
        with file.naming():
            batch = encode_cases(chunk, variables, variables, quiet=net.utilities)
            if column is not None:
                weights.append(weights_of(column, batch))
        parts.append(batch.evidence)
        labels.append(chunk.index)
    soft = {
        name: np.concatenate(
            [part.weights.get(name, np.ones((len(part), len(states)))) for part in parts]
        )
        for name, states in variables.items()
        if any(name in part.weights for part in parts)
    }
    evidence = Evidence(variables, np.concatenate([part.indices for part in parts]), soft)
    index, invalid = labels[0].append(labels[1:]), np.zeros(len(evidence), dtype=bool)
    whole = replace(batch, evidence=evidence, index=index, invalid=invalid, carried=None)
    return whole, np.concatenate(weights) if weights else None
