"""The reader of aGrUM's JSON format, for Bayesian networks."""

from __future__ import annotations

import itertools
import json
import re
from functools import partial
from typing import Any

import numpy as np

from mncbn.compiler.formats.common.builder import NetworkBuilder
from mncbn.compiler.formats.common.files import Source
from mncbn.compiler.formats.common.numeric import as_agrum_declares
from mncbn.compiler.formats.common.skipped import unread
from mncbn.compiler.formats.common.tables import NUMBER, Scope
from mncbn.ir.errors import ParseError
from mncbn.ir.networks.network import Network
from mncbn.ir.values import Floats

_LABELS = re.compile(r"([^{]+)\{(.*)\}", re.DOTALL)
_RANGE = re.compile(r"(.+)\[(?:(-?[0-9]{1,18}),(-?[0-9]{1,18})|([0-9]{1,18}))\]")
_TICKS = re.compile(rf"(.+?)(\+?)\[((?:(?:{NUMBER}|-?inf),)+(?:{NUMBER}|inf))\]")


def read(source: Source) -> Network:
    """Read a `.jgum` file. aGrUM writes it on one line, which every error then names."""
    try:
        model = json.loads(source.text, parse_int=float)
    except (json.JSONDecodeError, RecursionError) as error:
        line = getattr(error, "lineno", 1)
        raise ParseError(f"The JSON is broken: {error}. Save it again.", line=line) from None
    if not isinstance(model, dict) or model.get("type") != "BN":
        problem = 'Only a Bayesian network, with "type": "BN", can be read.'
        raise ParseError(f"{problem} Save an influence diagram as .bifxml.", line=1)
    builder = NetworkBuilder(source.path, zero_rows=True)
    for node in _list(model, "nodes", str):
        name, states = _variable(node, len(source.data))
        builder.declare(name, as_agrum_declares(states, node.removeprefix(name)), 1)
    for name in builder.variables:
        parents = _list(model.get("parents"), name, str)
        numbers = _list(model.get("cpt"), name, float)
        builder.define(name, parents, 1, partial(_table, numbers))
    if isinstance(properties := model.get("properties"), dict):
        builder.metadata["name"] = properties.get("name", "")
        source.skipped.update(unread(properties, {"name"}))
    return builder.build()


def _list(owner: object, key: str, kind: type) -> list[Any]:
    items = owner.get(key) if isinstance(owner, dict) else None
    if not isinstance(items, list) or not all(isinstance(item, kind) for item in items):
        what = "names" if kind is str else "probabilities"
        raise ParseError(f"Expected a list of {what} for {key!r}, not {items!r:.60}.", line=1)
    return items


def _variable(text: str, most: int) -> tuple[str, list[str]]:
    """Read a name and its states, in the forms `a{x|y}`, `a[3]`, `a[1,4]` and `a[0,0.5,2]`."""
    if match := _LABELS.fullmatch(text):
        return match[1], match[2].split("|")
    if match := _RANGE.fullmatch(text):
        low, high = (0, int(match[4]) - 1) if match[4] else (int(match[2]), int(match[3]))
        if high - low < most:  # Each state needs a number in the file.
            return match[1], [str(value) for value in range(low, high + 1)]
    elif match := _TICKS.fullmatch(text):
        states = [f"[{low};{high}[" for low, high in itertools.pairwise(match[3].split(","))]
        states[-1] = states[-1][:-1] + (")" if match[2] else "]")
        if match[2]:  # The outer ranges are open.
            states[0] = "(" + states[0][1:]
        return match[1], states
    raise ParseError(f"Cannot read the variable {text!r:.80}. Save the model as XMLBIF.", line=1)


def _table(numbers: list[float], scope: Scope) -> Floats:
    return scope.first_parent_fastest(scope.shaped(np.array(numbers), 1))
