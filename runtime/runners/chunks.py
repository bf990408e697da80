"""The chunk driver: runs an executor over any number of cases."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from mncbn.ir.cancellation import checkpoint
from mncbn.ir.plan.executable import FLOAT64, Target
from mncbn.ir.plan.packed import Kind, Port
from mncbn.runtime import pages
from mncbn.runtime.executor import Executor, Shared
from mncbn.runtime.masks import Operand, Result


def result_type(port: Port, target: Target) -> np.dtype[Any]:
    """Return the type of a result's entries."""
    if port.kind is Kind.STATES:
        return np.dtype(np.int32)
    return FLOAT64 if port.kind is Kind.LOG_TOTAL else target.dtype


def run_chunks(
    executor: Executor, shared: Shared, cases: Sequence[Operand], count: int
) -> list[Result]:
    """Return the results. Sums over cases add up in order, so threads never change them."""
    checkpoint()
    executable, prepared = executor.executable, shared.prepared_by(executor)
    ports, chunk, dtype = executable.results, executable.chunk, executable.target.dtype
    results = [
        pages.matrix(shape[0], count, result_type(port, executable.target), "C")
        if port.per_case
        else np.zeros(shape, dtype)
        for port, shape in zip(ports, executable.shapes, strict=True)
    ]
    if 0 < count <= chunk:
        executor.run(prepared, cases, results)
        return results

    def work(start: int) -> list[Result]:
        part = np.s_[:, start : start + chunk]
        out = [
            a[part] if p.per_case else np.empty_like(a) for a, p in zip(results, ports, strict=True)
        ]
        executor.run(prepared, [operand[part] for operand in cases], out)
        return out

    pool = ThreadPoolExecutor(executable.threads)
    try:
        for out in (pool.map if executable.threads > 1 else map)(work, range(0, count, chunk)):
            checkpoint()
            for whole, part, port in zip(results, out, ports, strict=True):
                if not port.per_case:
                    with np.errstate(all="ignore"):
                        whole += part
    finally:
        pool.shutdown(cancel_futures=True)
    return results
