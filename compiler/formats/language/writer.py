"""The writer of the `.mncbn` language. What it writes reads back as an equal network."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mncbn.compiler.formats.common.expansion import notes
from mncbn.compiler.formats.language.causal import KEYWORDS
from mncbn.compiler.formats.language.names import FROM_FORMULA, quoted, spelled, with_bare_indices
from mncbn.ir.models.base import LocalModel
from mncbn.ir.models.binary import NoisyAnd
from mncbn.ir.models.causal import CausalModel, Nat, NoisyMin
from mncbn.ir.models.contexts import DefaultTable, Rules
from mncbn.ir.models.gates import Gate
from mncbn.ir.models.table import Table
from mncbn.ir.models.tree import Edge, Split, Tree
from mncbn.ir.networks.definitions import Known, Utility
from mncbn.ir.networks.dynamic import DynamicNetwork
from mncbn.ir.networks.kinds import Compilable
from mncbn.ir.networks.markov import MarkovNetwork
from mncbn.ir.networks.network import Network
from mncbn.ir.scales import Intervals, Scale
from mncbn.ir.text import plain_number
from mncbn.ir.traversal import fold
from mncbn.ir.values import Floats, Variables

_INDENT = "    "
#: Indentation stops here, or the file of a deep tree would grow with the square of its depth.
_DEEPEST_INDENT = 12
_KEYWORD_OF = {model: keyword for keyword, model in KEYWORDS.items()}


def write(net: Compilable) -> str:
    """Return the text of a `.mncbn` file, in the lowest version that holds the network."""
    over_time = isinstance(net, DynamicNetwork)
    lines = [f"mncbn {_version(net)}{' dynamic' * over_time}{' forgetting' * net.forgetting}", ""]
    if about := _attributes(name=net.metadata.get("name"), comment=net.metadata.get("comment")):
        lines += [f"network{about}", ""]
    # With the variables first, a file that is cut short lacks a model and cannot pass for whole.
    for name, states in net.variables.items():
        closed = isinstance(states, Intervals) and states.closed == "right"
        attributes = _attributes(closed="right" * closed, **notes(net, name))
        lines.append(f"{_once(net, name)}variable {spelled(name)} {_states(states)}{attributes}")
    for text in _definitions(net):
        lines += ["", with_bare_indices(text) if over_time else text]
    return "\n".join([*lines, ""])


def _version(net: Compilable) -> int:
    if isinstance(net, Network):
        return 2 if any(isinstance(states, Scale) for states in net.variables.values()) else 1
    if isinstance(net, DynamicNetwork):
        return 3 if net.decisions or net.utilities or net.final or net.forgetting else 2
    return 3 if isinstance(net, MarkovNetwork) else 2


def _once(net: Compilable, name: str) -> str:
    return "static " if name in net.static else "final " if name in net.final else ""


def _definitions(net: Compilable) -> Iterator[str]:
    """What a network can do without comes first, so that a file cut short cannot pass for whole."""
    variables = net._model.variables
    if isinstance(net, MarkovNetwork):
        tables = (_values(values, scope, variables).lstrip() for scope, values in net.factors)
        yield f"factors {_braced(line for table in tables for line in table.splitlines())}"
    for key, utility in net._definitions.items():
        if isinstance(utility, Utility):
            table = _values(utility.values, utility.parents, variables)
            yield f"{_once(net, key)}utility {spelled(key)}{table}{_attributes(**notes(net, key))}"
    for key in sorted(net._definitions, key=net.decisions.__contains__):
        if isinstance(known := net._definitions[key], Known):
            yield f"{spelled(key)} ~ decision" + f"({_names(known)})" * bool(known)
    for key, model in net._written.items():
        yield f"{spelled(key)} ~ {_model(model, variables)}"


def _values(values: Floats, parents: tuple[str, ...], variables: Variables) -> str:
    """Write a utility or a factor, as a table whose rows have one number."""
    return _model(Table(values[..., np.newaxis], parents), variables).removeprefix("table")


def _states(states: tuple[str, ...]) -> str:
    names = f"{{ {_names(states)} }}"
    if not isinstance(states, Scale):
        return names
    numbers = ", ".join(map(plain_number, states._arguments()[0]))
    return f"{type(states).__name__.lower()}({numbers})" + f" {names}" * states._has_own_names


def _attributes(**values: Any) -> str:
    pairs = [
        f"{key} = {quoted(value) if isinstance(value, str) else value}"
        for key, value in values.items()
        if value
    ]
    return f" [{', '.join(pairs)}]" if pairs else ""


def _model(model: LocalModel, variables: Variables) -> str:
    match model:
        case Table(parents=()):
            return f"table {{ {_numbers(model.probabilities)} }}"
        case Table():
            labels = itertools.product(*(map(spelled, variables[p]) for p in model.parents))
            rows = model.probabilities.reshape(-1, model.probabilities.shape[-1])
            pairs = zip(map(", ".join, labels), rows, strict=True)
            body = _braced(_rows(pairs))
            if model._from_formula:
                body = f"{{  {FROM_FORMULA}{body[1:]}"
            return f"table({_names(model.parents)}) {body}"
        case DefaultTable():
            parents = f"({_names(model.parents)})" if model.parents else ""
            listed = [(_names(states), row) for states, row in model.rows.items()]
            return f"table{parents} {_braced(_rows([*listed, ('*', model.default)]))}"
        case Rules():
            rules = [(", ".join(map(_condition, c, c.values())) or "*", r) for c, r in model.rules]
            return f"rules {_braced(_rows(rules))}"
        case Tree(root=Split() as root):
            return "\n".join(_tree(root))
        case Tree(root=np.ndarray() as leaf):
            return f"tree {{ {_numbers(leaf)} }}"
        case Nat():
            structure = fold(model.structure, spelled, _gate)
            return f"nat {structure} {_braced(_entries(model, variables))}"
        case CausalModel() if type(model) in _KEYWORD_OF:
            return f"{_KEYWORD_OF[type(model)]} {_braced(_entries(model, variables))}"
    raise NotImplementedError(f"The language has no form for {type(model).__name__}.")


def _tree(root: Split) -> Iterator[str]:
    yield f"tree {spelled(root.parent)} {{"
    open_splits = [iter(root.branches.items())]
    while open_splits:
        indent = _INDENT * min(len(open_splits), _DEEPEST_INDENT)
        for edge, node in open_splits[-1]:
            if isinstance(node, Split):
                yield f"{indent}{_names(edge)}: {spelled(node.parent)} {{"
                open_splits.append(iter(node.branches.items()))
                break
            yield f"{indent}{_names(edge)}: {_numbers(node)}"
        else:
            open_splits.pop()
            yield _INDENT * min(len(open_splits), _DEEPEST_INDENT) + "}"


def _gate(gate: Gate, inputs: list[str]) -> str:
    return f"{gate.kind}({', '.join(inputs)})"


def _entries(model: CausalModel, variables: Variables) -> Iterator[str]:
    if model.order:
        yield f"order: {_names(model.order)}"
    inactive = model.inactive or {}
    if inactive:
        yield f"inactive: {', '.join(map(_condition, inactive, inactive.values()))}"
    substitutes = (model.substitutes if isinstance(model, NoisyAnd) else None) or {}
    for cause, causals in model.causals.items():
        states, rows = variables[cause], iter([causals] if isinstance(causals, float) else causals)
        off = None if isinstance(model, NoisyMin) else inactive.get(cause, states[0])
        for state in states:
            label = _condition(cause, state)
            if state != off:
                yield f"{label}: {_numbers(next(rows))}"
            elif cause in substitutes:
                yield f"{label}: {_numbers(substitutes[cause])}"
            elif len(states) == 1:  # Only a row makes a variable a cause.
                yield f"{label}: {'0.0' if isinstance(model, NoisyAnd) else 'idle'}"
    if model.leak is not None:
        yield f"leak: {_numbers(model.leak)}"


def _condition(parent: str, states: Edge) -> str:
    allowed = spelled(states) if isinstance(states, str) else f"{{{_names(states)}}}"
    return f"{spelled(parent)} = {allowed}"


def _rows(rows: Iterable[tuple[str, Floats]]) -> Iterator[str]:
    return (f"{label}: {_numbers(row)}" for label, row in rows)


def _braced(lines: Iterable[str]) -> str:
    return f"\n{_INDENT}".join(["{", *lines]) + "\n}"


def _names(names: str | Iterable[str]) -> str:
    return spelled(names) if isinstance(names, str) else ", ".join(map(spelled, names))


def _numbers(values: Floats | float) -> str:
    return " ".join(map(repr, values.tolist() if isinstance(values, np.ndarray) else [values]))
