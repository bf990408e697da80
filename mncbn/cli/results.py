"""The tables that commands write: a row for each case, which begins with its id columns."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import mncbn
from mncbn.evidence.columns import variable_columns
from mncbn.ir.values import Bools, Variables
from mncbn.posterior import side_by_side
from mncbn.programs.base import Errors
from mncbn.queries.frames import states_frame


class Results(NamedTuple):
    """The rows of some cases, and which of those have no answer."""

    table: pd.DataFrame
    impossible: Bools
    invalid: Bools


def posteriors(
    batch: mncbn.BatchPosterior, cases: pd.DataFrame, held_out: Collection[str]
) -> Results:
    """Give the ids, the answer keys that are `held_out`, and then the posteriors."""
    table, variables = with_moments(batch), batch._variables
    if held_out:
        labels = variable_columns(cases.columns, variables)
        keys = [_as_key(cases[labels[n]], variables[n]) for n in held_out if n in labels]
        ids = len(cases.columns) - len(labels)
        table = pd.concat([table.iloc[:, :ids], *keys, table.iloc[:, ids:]], axis=1)
    return Results(table, batch.impossible, batch.invalid)


def with_moments(answers: mncbn.Posterior | mncbn.BatchPosterior) -> pd.DataFrame:
    """Return `to_frame()`, with the mean and std of each numeric target before `log_evidence`."""
    table = answers.to_frame()
    moments = {
        f"{word}({name})": np.atleast_1d(values)
        for name, pair in answers._moments().items()
        for word, values in zip(("mean", "std"), pair, strict=True)
    }
    if not moments:
        return table
    return side_by_side(table.iloc[:, :-1], pd.DataFrame(moments, table.index), table.iloc[:, -1:])


def explanations(program: Any, by: str | None, errors: Errors, cases: pd.DataFrame) -> Results:
    """Give the most probable states. Over time, a row has the log probability of its whole path."""
    if isinstance(program, mncbn.DynamicProgram):
        best, sequences = program._paths(cases, by, errors)
        logs = best.log_probability[sequences]
    else:
        best = program.mpe_batch(cases, errors=errors)
        logs = best.log_probability
    last = pd.Series(logs, cases.index, name="log_probability")
    table = side_by_side(_ids(cases, program.network.variables), best.assignment, last)
    return Results(table, best.impossible, best.invalid)


def explanation(best: mncbn.Explanation, variables: Variables) -> pd.DataFrame:
    """Return the row of one case."""
    states = {n: np.array([variables[n].index(state)]) for n, state in best.assignment.items()}
    last = pd.Series(best.log_probability, name="log_probability")
    return side_by_side(states_frame(states, variables), last)


def scored_options(
    program: mncbn.DecisionProgram, decision: str, errors: Errors, cases: pd.DataFrame
) -> Results:
    """Give the best option of a decision, and then the expected utility of each."""
    variables = program.network.variables
    values, choices, invalid = program._scored(decision, cases, errors)
    chosen = states_frame({decision: choices}, {decision: variables[decision]}, values.index)
    table = side_by_side(_ids(cases, variables), chosen, values.add_prefix(f"{decision}="))
    return Results(table, (choices < 0) & ~invalid, invalid)


def _as_key(column: pd.Series[Any], states: tuple[str, ...]) -> pd.Series[Any]:
    """Make the column categorical, since how a state is written depends on the other states."""
    if not pd.api.types.is_string_dtype(column):
        return column
    return column.astype(
        pd.CategoricalDtype([*dict.fromkeys([*states, *column.dropna().unique()])])
    )


def _ids(cases: pd.DataFrame, variables: Variables) -> pd.DataFrame:
    return cases.drop(columns=list(variable_columns(cases.columns, variables).values()))
