"""The figures that steer planning and running. They change speed, and never an answer."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from mncbn.ir.plan.executable import Hardware


class Stacking(NamedTuple):
    """Which steps to stack into circuits, and how."""

    #: The multiply-adds of the largest step to stack.
    largest: int
    #: A phase of fewer steps is left as it is.
    fewest: int
    #: The most terms that one sum may have; a longer one is taken in stages.
    terms: int
    #: Whether to stack logarithms, inverses and the like too, which only wide circuits can run.
    entrywise: bool = False


@dataclass(frozen=True)
class Settings:
    """A program takes those in force when it is compiled, and passes them to every stage."""

    #: The most elimination orders to try.
    most_orders: int = 48
    #: The most rotations that annealing tries.
    most_moves: int = 1_000_000
    #: A constant of more entries is not built while planning, since it has not passed the limits.
    largest_inspected: int = 2**18
    #: Summing out early must make each case this many times cheaper,
    presum_gain: float = 2
    #: and a first case at most this many times dearer, as an optimiser pays for that at every step.
    presum_outlay: float = 4
    #: A quick plan recomputes to keep to this many bytes. Touching more memory takes about as long.
    comfortable_bytes: int = 2**31
    #: A quick plan of more multiply-adds repays all of the planner's effort in one case.
    all_effort_flops: int = 10**10
    #: A plan of more multiply-adds, about a second's worth, is compared with a specialised one.
    specialise_flops: int = 10**9
    #: Planning for particular findings takes as long as running this many clique states.
    states_per_plan: int = 2 * 10**8
    #: The least that a query's plan assumes: nothing, the observed variables, or their states.
    specialise: Literal["any", "variables", "states"] = "any"
    #: Beside a template with slots, the cost of a plan without any counts so many times,
    without_slots: float = 1
    #: and that of a plan for one case's own positive findings so many.
    own_slots: float = 1
    #: In place of what each backend would choose.
    stacking: Stacking | None = None
    #: A bound on the cases in a chunk, besides each backend's own.
    most_cases: int = 2**30
    #: The native kernels widen a block of cases while its arrays fit this many bytes,
    cache_bytes: int = 3 * 2**18
    #: and take one case at a time if the narrowest block would pass this many.
    most_arena_bytes: int = 2**29
    #: A stride repeats the plan of one step in time until it is this long.
    stride_plan_length: int = 320
    #: A chain with zeros or static variables may never forget. It tries pieces from so many rows.
    rows_worth_a_try: int = 20_000
    #: In place of what the machine has.
    hardware: Hardware | None = None


_CURRENT = ContextVar("settings", default=Settings())  # noqa: B039
current = _CURRENT.get


@contextlib.contextmanager
def using(**changes: Any) -> Iterator[None]:
    """Give other settings to the programs that are compiled inside the block."""
    token = _CURRENT.set(replace(current(), **changes))
    try:
        yield
    finally:
        _CURRENT.reset(token)
