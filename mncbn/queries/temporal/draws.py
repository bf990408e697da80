"""Sequences drawn from a dynamic network: from its prior, or given findings."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mncbn.evidence.spelling import folded, unused
from mncbn.ir.errors import ImpossibleEvidenceError, ModelError, TooLargeError, listing
from mncbn.ir.networks.dynamic import DynamicNetwork, lag_of, split_index
from mncbn.ir.networks.resolution import parents_first
from mncbn.ir.request import Question
from mncbn.ir.text import byte_size
from mncbn.planning.steps import Steps
from mncbn.queries.frames import states_frame
from mncbn.queries.temporal.known import unrolling_of
from mncbn.queries.temporal.passes import Passes
from mncbn.queries.temporal.sequences import Sequences, SequenceTable, impossible
from mncbn.runtime.runners.ancestral import Child

if TYPE_CHECKING:
    import pandas as pd


def from_prior(net: DynamicNetwork, steps: int, count: int, seed: int, memory: int) -> pd.DataFrame:
    """Return `count` sequences, one after the other. Each variable is drawn from its parents."""
    if net.decisions:
        raise ModelError(
            f"The decisions {listing(net.decisions)} have no probabilities to draw from. Set them "
            "with do, or give a table of the options to take as given=."
        )
    dtypes = {name: np.min_scalar_type(-len(states) - 2) for name, states in net.variables.items()}
    _check_room(steps * count, 16 + 2 * sum(dtype.itemsize for dtype in dtypes.values()), memory)
    families, rng = net._model.families, np.random.Generator(np.random.SFC64(seed))
    children = {key: Child(family) for key, family in families.items()}
    drawn = {name: np.zeros((steps, count), dtype) for name, dtype in dtypes.items()}
    sources = {
        key: [(drawn[split_index(parent)[0]], lag_of(parent)) for parent in family.parents]
        for key, family in families.items()
    }
    steady = max(1, *map(net._lag, net.variables))
    for step in range(steps):
        if step <= steady:
            keys = {n: net._key(n, step) for n in net.variables if not (step and n in net.static)}
            graph = {name: families[key].parents for name, key in keys.items()}
            order = [(name, keys[name]) for name in parents_first(graph) if name in keys]
        for name, key in order:
            states = children[key].draw([a[step - lag] for a, lag in sources[key]], count, rng)
            drawn[name][slice(None) if name in net.static else step] = states
    for name in drawn.keys() & set(net.final):
        drawn[name][:] = drawn[name][-1:]
    frame = states_frame({name: rows.T.ravel() for name, rows in drawn.items()}, net.variables)
    frame.insert(0, unused("step", net.variables), np.tile(np.arange(steps), count))
    frame.insert(0, unused("sequence", net.variables), np.arange(count).repeat(steps))
    return frame


def from_posterior(
    steps: Steps, table: SequenceTable, length: int | None, count: int, seed: int
) -> pd.DataFrame:
    """Return `count` paths for each sequence: filter forward, and draw backward."""
    import pandas as pd

    variables, given, order = steps.net.variables, table.sequences, table.order
    own = np.bincount(given.codes, minlength=len(order.labels))
    memory, longest = steps.options.limits().memory, sum(max(int(n), length or 0) for n in own)
    soft_bytes = sum(soft[:1].nbytes for soft in given.evidence.weights.values())
    _check_room(longest * count, 64 + 8 * len(variables) + 2 * soft_bytes, memory)
    # Each path repeats the rows of its sequence, and then an extra row, which is `blank`.
    owners = np.arange(len(own)).repeat(count)
    codes = np.arange(len(owners)).repeat(np.maximum(own, length or 0)[owners])
    numbers, whose = Sequences(given.evidence, codes).steps, owners[codes]
    by_sequence, blank = np.append(given.by_sequence, len(given.codes)), own.sum()
    rows = by_sequence[np.where(numbers < own[whose], (own.cumsum() - own)[whose] + numbers, blank)]
    paths, question = Sequences(given.evidence.padded(1)[rows], codes), Question(use="draw")
    passes = Passes(steps, question, unrolling_of(steps, question, paths))
    logs, states = passes.choose(np.random.default_rng(seed))
    by_row = np.zeros(blank + 1)
    by_row[rows] = logs
    if places := impossible(table, by_row[:-1])[0]:
        raise ImpossibleEvidenceError(
            f"The findings have probability zero at {places[0]}, so no path can be drawn."
        )
    kept = slice(None) if length is None else numbers < length
    frame = states_frame({name: drawn[kept] for name, drawn in states.items()}, variables)
    frame.insert(0, unused("step", variables), numbers[kept] + order.first_step)
    frame.insert(0, unused("sequence", variables), codes[kept])
    if order.by is not None:
        taken = folded(str(order.by)) in map(folded, frame)
        label = unused("given", map(str, frame)) if taken else order.by
        frame.insert(0, label, pd.Series(pd.Series(order.labels).array[whose[kept]]))
    return frame


def _check_room(rows: int, row_bytes: int, memory: int) -> None:
    if rows * row_bytes > memory:
        raise TooLargeError(
            f"{rows:,} rows need {byte_size(rows * row_bytes)}, and memory_limit is "
            f"{byte_size(memory)}. Draw fewer at a time, with a new seed for each call."
        )
