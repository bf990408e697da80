"""What the decisions and the final variables of a network ask of its sequences.

A decision has no probabilities, so the findings must say what was done. A final variable exists
once, after the last step. A step's model has it all the same: there it is what it would be if the
sequence ended at that step, and without a finding it bears on nothing else.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from mncbn.ir.errors import EvidenceError
from mncbn.ir.networks.dynamic import DynamicNetwork, split_index
from mncbn.ir.values import Floats
from mncbn.queries.temporal.sequences import Sequences
from mncbn.runtime.evidence import UNOBSERVED, Evidence


def check_decisions(
    net: DynamicNetwork,
    relevant: Collection[str],
    sequences: Sequences,
    first_step: int = 0,
    *,
    last_may_wait: bool = False,
) -> Floats | float:
    """Refuse sequences that leave open one of the `relevant` decisions.

    With `last_may_wait`, a last row may leave one open if only later steps depend on it. A plan
    sums over its options, so return the log of their number, to take off that row's log.
    """
    surplus: Floats | float = 0.0
    columns = sequences.evidence.columns() if net.decisions else {}
    for name in filter(relevant.__contains__, net.decisions):
        if name in net.final:
            raise EvidenceError(
                f"The answer depends on the final decision {name!r}. Set it with do, or leave it "
                "and its children out of the targets and the findings.",
                name,
            )
        steps = sequences.steps + first_step
        open_ = columns.get(name, np.full(len(steps), UNOBSERVED)) == UNOBSERVED
        if name in net.static:
            open_ &= steps == 0
        elif last_may_wait and open_.any() and not _acts_at_once(net, name, relevant):
            waiting = open_ & (sequences.last == np.arange(len(steps)))
            waiting &= name in columns and name not in sequences.evidence.weights
            surplus, open_ = surplus + waiting * np.log(len(net.variables[name])), open_ & ~waiting
        if open_.any():
            raise EvidenceError(
                f"This step or a later one depends on the decision {name!r}, which is not given at "
                f"step {steps[open_][0]}. Give the option that was taken, also in a row for each "
                "step to forecast; or set it with do, or choose it with decide.",
                name,
            )
    return surplus


def _acts_at_once(net: DynamicNetwork, decision: str, relevant: Collection[str]) -> bool:
    """Say whether a decision is a parent of something `relevant` in its own step."""
    families = net._model.families.items()
    return any(decision in f.parents for key, f in families if split_index(key)[0] in relevant)


def with_finals_last(net: DynamicNetwork, sequences: Sequences, *, ended: bool) -> Sequences:
    """Keep a final variable's finding in the last row alone, which earlier rows may repeat.

    Sequences that have not `ended` have no last row yet.
    """
    evidence = sequences.evidence
    if not (finals := [name for name in net.final if name in evidence.variables]):
        return sequences
    indices, last = evidence.indices.copy(), sequences.last
    early = (last != np.arange(len(last))) | (not ended)
    for name in finals:
        column = indices[:, list(evidence.variables).index(name)]
        wrong = (column != UNOBSERVED) & ((column != column[last]) | (not ended))
        if name in evidence.weights:
            wrong |= (evidence.weights[name] != 1).any(axis=1)
        if (wrong & early).any():
            raise EvidenceError(
                f"{name!r} is final, so its finding belongs in the last row of a table's sequence, "
                "and not in a stream or before a forecast. Use filter or smooth.",
                name,
            )
        column[early] = UNOBSERVED
    return Sequences(Evidence(evidence.variables, indices, evidence.weights), sequences.codes)
