"""Netica's links with delays, as lags."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from mncbn.compiler.formats.common.builder import Make, NetworkBuilder
from mncbn.compiler.formats.common.numeric import number
from mncbn.compiler.formats.common.stages import Stage, define_stages
from mncbn.compiler.formats.common.tables import Scope
from mncbn.compiler.formats.syntax.sections import Section
from mncbn.ir.errors import ParseError
from mncbn.ir.models.table import Table
from mncbn.ir.networks.dynamic import indexed, lag_of, split_index
from mncbn.ir.text import plain_number
from mncbn.ir.traversal import descendants

_UNROLL = "Correct it, or expand the network in Netica."
_NO_START = (
    "The file does not say how {names} start. Their parents before the first step are taken as "
    "uniform."
)
_STATIC = "No delay reaches {names}, and they have no 'persist'; they are taken as static."


def lagged_parents(
    builder: NetworkBuilder, nodes: Sequence[Section], constants: Mapping[str, str]
) -> dict[str, list[str]]:
    """Return each node's parents with their lags. Any lag makes `builder` one over time."""
    delays = {node.name: _delays(node, constants) for node in nodes}
    parents = {node.name: node.items("parents") for node in nodes}
    if not (times := [time for own in delays.values() for time in own if time]):
        return parents
    persist = {
        node.name: _time(node, " ".join(node.items("persist")), constants)
        for node in nodes
        if node.items("persist")
    }
    spans = {name: span for name, span in persist.items() if span < math.inf}
    whole = all(time.is_integer() for time in times)
    step = min(filter(None, spans.values()), default=1.0 if whole else min(times))
    for node in nodes:
        if spans.get(node.name, step) != step:
            raise node.error(
                f"{node.name!r} persists for {plain_number(spans[node.name])}, but all that "
                f"changes must do so at each step of {plain_number(step)}. {_UNROLL}"
            )
        for at, delay in enumerate(delays[node.name]):
            if delay:
                lag = _steps(node, delay, step)
                parents[node.name][at] = indexed(parents[node.name][at], -lag)
        if step != 1 and any(delays[node.name]):
            unit = f"One step is a time of {plain_number(step)} in the delays of {{names}}."
            builder.assume(unit, node.name)
    builder.dynamic, builder.static = True, _static(parents, spans)
    for node in nodes:
        if persist.get(node.name) == math.inf and node.name not in builder.static:
            raise node.error(
                f"{node.name!r} persists for ever, but is at a delayed link, or below a node that "
                f"changes. {_UNROLL}"
            )
    for name in builder.static:
        if name not in persist:
            builder.assume(_STATIC, name)
    return parents


def define_delayed(
    builder: NetworkBuilder, node: Section, parents: Sequence[str], make: Make
) -> None:
    """Define a node's table, and its means over the parents that lie before the start."""
    *early, last = sorted({0, *map(lag_of, parents)})
    start = partial(_start, builder, node.name)
    stages = [Stage(n, [p for p in parents if lag_of(p) <= n], node.line, start) for n in early]
    define_stages(builder, node.name, [*stages, Stage(last, parents, node.line, make)])
    if early:
        builder.assume(_NO_START, node.name)


def _start(builder: NetworkBuilder, name: str, scope: Scope) -> Table:
    table = builder.definitions[name]
    assert isinstance(table, Table)
    absent = [axis for axis, parent in enumerate(table.parents) if parent not in scope.parents]
    with np.errstate(over="ignore", invalid="ignore"):
        return Table(table.probabilities.mean(axis=tuple(absent)), scope.parents)


def _delays(node: Section, constants: Mapping[str, str]) -> list[float]:
    """Read a delay for each link, bare or in brackets of its own. A blank one is none."""
    if (delays := node.get("delays")) is None or set(delays.items()) <= {"0"}:
        return []
    entries = delays.text.strip().removeprefix("(").removesuffix(")").split(",")
    if len(entries) != (count := len(node.items("parents"))):
        raise ParseError(
            f"{node.name!r} has {len(entries):,} delay(s), but needs {count:,}: one for each "
            f"parent, in time alone. {_UNROLL}",
            line=delays.line,
        )
    return [_time(node, re.sub(r'[()"]', "", entry).strip() or "0", constants) for entry in entries]


def _time(node: Section, word: str, constants: Mapping[str, str]) -> float:
    if not (time := number(constants.get(word, word))) >= 0:
        raise node.error(
            f"{node.name!r} has the time {word!r:.40}, which must be a number from 0, or a "
            f"constant with such a value. {_UNROLL}"
        )
    return time


def _steps(node: Section, delay: float, step: float) -> int:
    if not 0.5 < (lag := delay / step) < 1e9 - 1 or abs(lag - round(lag)) > 1e-6:
        raise node.error(
            f"{node.name!r} has the delay {plain_number(delay)}, which is no count of steps of "
            f"{plain_number(step)}. {_UNROLL}"
        )
    return round(lag)


def _static(parents: Mapping[str, Sequence[str]], brief: Iterable[str]) -> list[str]:
    """Return the nodes that are neither `brief`, nor at a delayed link, nor below such nodes."""
    graph = {child: [split_index(parent)[0] for parent in own] for child, own in parents.items()}
    changing = {*brief, *(split_index(p)[0] for own in parents.values() for p in own if lag_of(p))}
    changing |= descendants(graph, *changing)
    return [name for name in parents if name not in changing]
