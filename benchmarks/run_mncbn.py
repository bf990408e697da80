"""Measures mncbn's batches, with NumPy arrays in and out. Only `backend="jax"` imports JAX."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import mncbn
from benchmarks.cases import Indices
from benchmarks.isolation import peak_memory
from benchmarks.measurement import Measurement, check_agreement, first_cases
from benchmarks.timing import best_time, elapsed, time_batches

if TYPE_CHECKING:
    import pandas as pd

#: The first batch has about this many multiply-adds, within these bounds on its cases. It fills a
#: chunk on every core, so that padding is not timed even if noise stops the batch from growing.
_FIRST_FLOPS, _FIRST_CASES = 2**27, (128, 2**14)
FEW = 500


@dataclass(frozen=True)
class Compiled(Measurement):
    """A measurement, with what only a compiler has."""

    #: Seconds from a plan to code that has run once: the tape, or all the way through XLA.
    compiling: float
    #: The part of `compiling` spent in XLA itself, or in reading its cache.
    in_xla: float
    #: The plan's multiply-adds a case, with those that a tape skips.
    flops: int
    #: Seconds for the same batch as a DataFrame of categorical columns, if that was asked for.
    frame: float | None
    #: Seconds a case in a batch of `FEW` cases.
    in_few: float


def measure(
    net: mncbn.Network,
    cases: Indices,
    budget: float,
    dtype: str,
    backend: str = "native",
    *,
    frame: bool = False,
    **options: Any,
) -> Compiled:
    """Plan, compile and time `query_batch`. The `options` are those of `mncbn.compile`."""
    program = mncbn.compile(net, dtype=dtype, backend=backend, **options)
    planning = elapsed(lambda: program.cost)
    compiling, in_xla = _warm_up_jax(program) if backend == "jax" else (elapsed(program.warmup), 0)
    flops = program.cost.flops
    first = int(np.clip(2 ** (_FIRST_FLOPS // (flops + 1)).bit_length(), *_FIRST_CASES))
    timing = time_batches(
        lambda n: program.query_batch(indices=cases[:n]), len(cases), budget, first
    )
    peak, batch = peak_memory(), cases[: timing.cases]
    kept = first_cases(program.query_batch(indices=batch))
    seconds = None
    if frame:
        table = categorical(net, batch)
        check_agreement(first_cases(program.query_batch(table)), kept, tolerance=1e-6)
        seconds = best_time(lambda: program.query_batch(table), budget)
    few = cases[:FEW]
    in_few = best_time(lambda: program.query_batch(indices=few), budget / 2) / len(few)
    return Compiled(planning, timing, peak, kept, compiling, in_xla, flops, seconds, in_few)


def categorical(net: mncbn.Network, cases: Indices) -> pd.DataFrame:
    """Return the cases as categorical columns of state names."""
    import pandas as pd

    return pd.DataFrame(
        {
            name: pd.Categorical.from_codes(codes, pd.Index(states))
            for (name, states), codes in zip(net.variables.items(), cases.T, strict=True)
        }
    )


def _warm_up_jax(program: mncbn.Program) -> tuple[float, float]:
    import jax

    jax.devices()  # Starting JAX is like importing it: no part of one network's compile time.
    in_xla = []

    def note(event: str, duration_secs: float, **_: str | int) -> None:
        if event.endswith("/backend_compile_duration"):
            in_xla.append(duration_secs)

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        return elapsed(program.warmup), sum(in_xla)
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
