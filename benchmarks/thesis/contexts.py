"""Table 3.3: how near a NAT comes to tables that have context-specific independence."""

import itertools
from typing import NamedTuple

import numpy as np

from benchmarks import markdown
from benchmarks.thesis.conversions import declared_form, nearest_nat
from benchmarks.thesis.report import Report, tracked
from mncbn.ir.values import Floats
from mncbn.learning.compression.driver import euclidean, kullback_leibler
from mncbn.learning.families.causal import CausalFit

_PARENTS = _STATES = 5
_NAT_PARAMETERS = 80


class Context(NamedTuple):
    """A row of Table 3.3, with its published figures."""

    name: str
    #: The states of the leading parents, of q, r, s, t and u, under which all rows are one.
    states: tuple[list[int], ...]
    parameters: int
    kullback_leibler: float
    euclidean: float


CONTEXTS = (
    Context("none", (), 12_500, 0.738, 0.219),
    Context("q=1, r=2, s∈{3,4}", ([1], [2], [3, 4]), 12_304, 0.710, 0.214),
    Context("q=1", ([1],), 10_004, 0.692, 0.210),
    Context("q∈{1,2,3,4}", ([1, 2, 3, 4],), 2_504, 0.501, 0.176),
)


def source(context: Context, seed: int) -> Floats:
    """Draw a table, and give all the rows in `context` the distribution of the first."""
    table = np.random.default_rng(seed).dirichlet(np.ones(_STATES), [_STATES] * _PARENTS)
    if context.states:
        inside = np.ix_(*context.states)
        table[inside] = table[inside].reshape(-1, _STATES)[0]
    return table


def parameters(table: Floats) -> int:
    """Count the free parameters of the distinct rows."""
    states: int = table.shape[-1]
    return len(np.unique(table.reshape(-1, states), axis=0)) * (states - 1)


def table_3_3(tables: int) -> Report:
    """Report the mean errors of NATs, whose sizes and sources' sizes must be the thesis's."""
    errors = np.empty((len(CONTEXTS), tables, 4))
    sizes = np.empty((len(CONTEXTS), tables, 2), dtype=int)
    jobs = list(itertools.product(range(len(CONTEXTS)), range(tables)))
    for line, seed in tracked(jobs, "Table 3.3"):
        table = source(CONTEXTS[line], seed)
        fitted, unfitted = nearest_nat(table), CausalFit.read(table, declared_form(table))
        sizes[line, seed] = parameters(table), fitted.rows[:, 1:].size
        errors[line, seed] = [
            distance(table, nat.table())
            for nat in (fitted, unfitted)
            for distance in (kullback_leibler, euclidean)
        ]

    rows, failures = [], []
    for context, counts, means in zip(CONTEXTS, sizes, errors.mean(axis=1), strict=True):
        rows.append(
            {
                "Context": context.name,
                "Parameters": f"{counts[:, 0].max():,} ({context.parameters:,})",
                "Of the NAT": f"{counts[:, 1].max()} ({_NAT_PARAMETERS})",
                "KL": f"{means[0]:.3f} ({context.kullback_leibler:.3f})",
                "ED": f"{means[1]:.3f} ({context.euclidean:.3f})",
                "KL, unfitted": f"{means[2]:.3f}",
                "ED, unfitted": f"{means[3]:.3f}",
            }
        )
        if (counts != (context.parameters, _NAT_PARAMETERS)).any():
            failures.append(f"the parameters for context {context.name} are not those of Table 3.3")
    note = f"Published figures are in brackets. Tables for each context: {tables}."
    return Report([markdown.table(rows), note], failures=failures)
