"""The tables of Netica's nodes: probabilities, functions and utilities."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Collection

import numpy as np

from mncbn.compiler.formats.common.builder import NetworkBuilder
from mncbn.compiler.formats.common.numeric import number
from mncbn.compiler.formats.common.tables import Scope
from mncbn.compiler.formats.netica.text import one_line
from mncbn.compiler.formats.syntax.sections import Attribute, Section
from mncbn.ir.scales import OUTSIDE, Intervals, Scale
from mncbn.ir.values import Floats

_IMPOSSIBLE = "@imposs"
_UNDEFINED = ("@undef", "*")
#: While a table is read, an impossible entry is minus infinity and an undefined one infinity.
_MARKS = {_IMPOSSIBLE: "-1e999", **dict.fromkeys(_UNDEFINED, "1e999")}
_MARK = re.compile(r"@imposs\b|@undef\b|\*")
_MARKED_ROW = re.compile(rf"\(\s*({_MARK.pattern})\s*\)")
_UNDEFINED_ROWS = "Some rows of {names} are undefined; they are taken as uniform, as in Netica."
_UNDEFINED_VALUES = "Some values of {names} are undefined; they are taken as 0, as in Netica."
_IMPOSSIBLE_ROWS = (
    "Some rows of {names} are marked @imposs. They are taken as uniform, which changes nothing "
    "if those states of the parents never occur together."
)
_SHORT_ROWS = (
    "The rows of {names} are one number short, as in old Netica files; each is completed to 1."
)
_IMPOSSIBLE_VALUES = (
    "Some values of {names} are marked @imposs. They are taken as 0, which changes nothing if "
    "those states of the parents never occur together."
)
_MIDPOINTS = "The utilities {names} name ranges of their levels; each is taken at its middle."


def table_of(node: Section) -> Attribute | None:
    """Return the table that Netica infers from."""
    probs, functable = node.get("probs"), node.get("functable")
    given = [table for table in (probs, functable) if table and table.text.strip("() \t\n")]
    return given[-1 if node.text("chance") == "DETERMIN" else 0] if given else None


def is_continuous(node: Section) -> bool:
    """Tell whether a node's `levels` are the edges of ranges."""
    return node.text("discrete").upper() == "FALSE"


def levels_of(node: Section) -> list[float]:
    """Return the values of a node's states, or the edges of its ranges."""
    return [number(word) for word in node.items("levels")]


def table(
    builder: NetworkBuilder, node: Section, descending: Collection[str], scope: Scope
) -> Floats:
    """Read a chance node's table. The file lists the `descending` variables highest first."""
    if (given := table_of(node)) is None:
        return np.ones(scope.shape) if scope.shape[-1] == 1 else builder.missing_table(scope)
    builder.reserve(scope)
    if given.key == "probs":
        rows = _probs(builder, given, scope)
    else:
        rows = _function(given, scope, descends=scope.child in descending)
    rows = rows.reshape(scope.shape)
    if _MARK.search(given.text):
        _fill_marks(builder, rows, scope, given.line)
    return _ascending(rows, descending, scope)


def utilities(
    builder: NetworkBuilder, node: Section, descending: Collection[str], scope: Scope
) -> Floats:
    """Read a `functable` of numbers, or of the names or `#positions` of levels."""
    if (functable := table_of(node)) is None:
        return builder.missing_table(scope)
    continuous, levels, words = is_continuous(node), levels_of(node), functable.items()
    if continuous:
        levels = [low / 2 + high / 2 for low, high in itertools.pairwise(levels)]
    named = {f"#{at}": level for at, level in enumerate(levels)}
    named.update(zip(node.items("states"), levels, strict=False))
    if continuous and not named.keys().isdisjoint(words):
        builder.assume(_MIDPOINTS, scope)
    if _IMPOSSIBLE in words:
        builder.assume(_IMPOSSIBLE_VALUES, scope)
    if not set(_UNDEFINED).isdisjoint(words):
        builder.assume(_UNDEFINED_VALUES, scope)
    values = {word: named.get(word, number(word)) for word in words} | dict.fromkeys(_MARKS, 0.0)
    for word, value in values.items():
        if not math.isfinite(value):
            raise scope.error(
                f"A utility must be a finite number or one of the node's levels, not {word!r:.40}. "
                "Fill in the table in Netica.",
                functable.line,
            )
    listed = scope.shaped(np.array([values[word] for word in words]), functable.line)
    return _ascending(listed, descending, scope)


def _ascending(listed: Floats, descending: Collection[str], scope: Scope) -> Floats:
    turned = [at for at, name in enumerate((*scope.parents, scope.child)) if name in descending]
    return np.flip(listed, tuple(turned))


def _fill_marks(builder: NetworkBuilder, rows: Floats, scope: Scope, line: int) -> None:
    """Make the rows that are impossible or undefined uniform, in place."""
    for mark, assumption in ((-np.inf, _IMPOSSIBLE_ROWS), (np.inf, _UNDEFINED_ROWS)):
        if (marked := (rows == mark).all(axis=-1)).any():
            builder.assume(assumption, scope)
            rows[marked] = 1 / scope.shape[-1]
    if (rows == np.inf).any():
        raise scope.error("A row is only partly defined. Complete it in Netica.", line)
    rows[rows == -np.inf] = 0


def _probs(builder: NetworkBuilder, probs: Attribute, scope: Scope) -> Floats:
    count, width = math.prod(scope.shape[:-1]), scope.shape[-1]

    def numbers(per_row: int) -> Floats:
        # A mark stands for one number or, alone in its brackets, for a row.
        text = _MARKED_ROW.sub(lambda row: f" {row[1]} " * per_row, probs.text, count)
        return probs._replace(text=_MARK.sub(lambda mark: _MARKS[mark[0]], text)).numbers()

    full = numbers(width)
    if len(full) == count * width or len(short := numbers(width - 1)) != count * (width - 1):
        return scope.shaped(full, probs.line)
    builder.assume(_SHORT_ROWS, scope)
    rows = short.reshape(count, width - 1)
    # Rounding can take the others a little past 1. `Network` refuses a row that is far past it.
    last = np.maximum(1 - rows.clip(0, 1).sum(axis=1), 0)
    if width > 1:
        last = np.where(np.isinf(rows).all(axis=1), rows[:, 0], last)
    return np.column_stack([rows, last])


def _function(functable: Attribute, scope: Scope, *, descends: bool) -> Floats:
    """Read a name, a `#position` or a number for each row. The columns are in the file's order."""
    results, states = list(map(one_line, functable.items())), scope.variables[scope.child]
    if len(results) != (count := math.prod(scope.shape[:-1])):
        raise scope.error(
            f"The functable has {len(results):,} state(s), but needs {count:,}: one for each row.",
            functable.line,
        )
    listed = states[::-1] if descends else states
    positions = {key: n for n, state in enumerate(listed) for key in (state, f"#{n}")}
    if isinstance(states, Scale):
        # A discretised node's result is a quantity, even if a title is spelled like it.
        words = list(set(results) - set(() if isinstance(states, Intervals) else positions))
        found = states._search(np.array([number(word) for word in words]))
        positions |= {
            word: len(states) - 1 - at if descends else at
            for word, at in zip(words, found.tolist(), strict=True)
            if at != OUTSIDE
        }
    marks = {word: float(mark) for word, mark in _MARKS.items() if word not in positions}
    possible = [row for row, result in enumerate(results) if result not in marks]
    for row in possible:
        if results[row] not in positions:
            if isinstance(states, Scale) and not math.isnan(number(results[row])):
                raise scope.error(f"It {states._refusal(results[row])}", functable.line)
            scope.check_state(scope.child, results[row], functable.line)
    rows = np.repeat([[marks.get(result, 0.0)] for result in results], len(states), axis=1)
    rows[possible, [positions[results[row]] for row in possible]] = 1
    return rows
