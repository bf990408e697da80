"""Scores and fits many cases of a two-layer noisy-OR model, each with its own positive findings."""

from __future__ import annotations

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd

import mncbn
from benchmarks import machine, markdown, qmr
from mncbn.ir.values import Floats

#: The plain sweep checks so many of the cases.
_CHECKED = 20


def quickscore(net: mncbn.Network, causes: list[str], table: pd.DataFrame) -> Floats:
    """Return log P(case) by Heckerman's signed sum over the subsets of the positive findings."""
    misses, places = np.ones((table.shape[1], len(causes) + 1)), pd.Index(causes)
    for row, name in zip(misses, table.columns, strict=True):
        row[[*places.get_indexer(pd.Index(net.parents(name))), -1]] = net.params[name][:, 0]
    priors = np.array([*(net.params[name][0, 1] for name in causes), 1])
    totals = []
    for positive in (table == "present").to_numpy():
        absent, signs = misses[~positive].prod(0, keepdims=True), np.ones(1)
        for row in misses[positive]:
            absent, signs = np.vstack([absent, absent * row]), np.append(signs, -signs)
        totals.append(signs @ (1 - priors + priors * absent).prod(1))
    with np.errstate(all="ignore"):
        return np.log(totals)


def _twice(call: Callable[[], Any]) -> tuple[float, float, Any]:
    """Time a first call, and a later one."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        found = jax.block_until_ready(call())
        times.append(time.perf_counter() - start)
    return times[0], times[1], found


def _fitting(net: mncbn.Network, table: pd.DataFrame) -> tuple[float, float, None]:
    """Time a fit of two passes, and tell a pass by how much longer one of six takes."""
    times = []
    for iterations in (1, 5):
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            mncbn.fit(net, table, max_iterations=iterations, tolerance=0)
        times.append(time.perf_counter() - start)
    later = (times[1] - times[0]) / 4
    return times[0] - later, later, None


def main() -> None:
    """Print the time of a first pass over the cases, planning included, and of a later one."""
    parser = argparse.ArgumentParser("python -m benchmarks.diagnosis", description=__doc__)
    add = parser.add_argument
    for name, default in {"causes": 100, "findings": 300, "links": 3000, "cases": 1000}.items():
        add(f"--{name}", type=int, default=default)
    add("--positive", type=int, nargs=2, default=(8, 12), help="the fewest and most in a case")
    options = parser.parse_args()
    net, causes, _ = qmr.generate(options.causes, options.findings, options.links, 0, 0)
    findings = [name for name in net.variables if name not in causes]
    rng, (fewest, most) = np.random.default_rng(0), options.positive
    counts = rng.integers(fewest, most + 1, (options.cases, 1))
    positive = rng.permuted(np.arange(len(findings)) < counts, axis=1)
    table = pd.DataFrame(np.where(positive, "present", "absent"), columns=findings)
    checked = (dict(zip(findings, row, strict=True)) for row in table[:_CHECKED].to_numpy())
    expected = np.log([qmr.Sweep(qmr.Diagnosis(net, causes, case)).evidence() for case in checked])

    program = mncbn.compile(net, targets=causes, observed=findings, max_positives=most)
    arguments = jax.device_put((dict(program.params), program.encode(table)))
    logs = jax.vmap(program.pure.log_evidence, (None, 0))
    score, gradient = jax.jit(logs), jax.jit(jax.value_and_grad(lambda *given: logs(*given).sum()))
    jobs: dict[str, tuple[float, float, Any]] = {
        "`query_batch`, all causes": _twice(lambda: program.query_batch(table).log_evidence),
        "`fit`, by EM": _fitting(net, table),
        "`log_evidence`, float32": _twice(lambda: score(*arguments)),
        "Its `value_and_grad`": (*_twice(lambda: gradient(*arguments))[:2], None),
        "Quickscore in NumPy": _twice(lambda: quickscore(net, causes, table)),
    }
    rows = []
    for job, (first, later, found) in jobs.items():
        errors = None if found is None else np.abs(np.asarray(found)[:_CHECKED] - expected)
        error = "" if errors is None else f"{errors.max():.0e}"
        times = {"First pass": markdown.duration(first), "Later": markdown.duration(later)}
        rows.append({"Job": job, **times, "Error of log P(case)": error})
    print(machine.describe(["mncbn", "jax", "numpy"]), markdown.table(rows), sep="\n\n")


if __name__ == "__main__":
    main()
