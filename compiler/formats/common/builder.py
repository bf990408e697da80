"""A network under construction, which remembers the line that each of its parts came from."""

from __future__ import annotations

import math
from collections import ChainMap, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from mncbn.compiler.formats.common.tables import ONE_VALUE, Scope
from mncbn.ir.errors import ModelError, ParseError, listing, suggestion, warn
from mncbn.ir.models.table import Table
from mncbn.ir.networks.base import MAX_TABLE_SIZE
from mncbn.ir.networks.decisions import network_or_diagram
from mncbn.ir.networks.definitions import Definition, Known, Utility
from mncbn.ir.networks.dynamic import DynamicNetwork, split_index
from mncbn.ir.networks.metadata import moved_metadata
from mncbn.ir.networks.network import Network
from mncbn.ir.networks.resolution import checked_states
from mncbn.ir.values import Floats

#: A node's definition, or what reads it. An array is a full table, with the axes of the scope.
Make: TypeAlias = Definition | Floats | Callable[[Scope], Definition | Floats]

TABLE_BESIDE_EQUATION = (
    "The equations of {names} are not evaluated. The tables beside them are read instead; if an "
    "equation has changed since, make its table again in the program that wrote the file."
)
_NO_PROBABILITIES = "No probabilities are given for {names}; they are taken as uniform."
_NO_VALUES = "No values are given for the utilities {names}; they are taken as 0."


def refuse_nodes(
    nodes: Sequence[tuple[str, str, int]],
    remedy: str = "Remove them, or make them discrete chance nodes with tables.",
) -> None:
    """Refuse any nodes that cannot be held, given as name, kind and line."""
    names: dict[str, list[str]] = defaultdict(list)
    for name, kind, _ in nodes:
        names[kind].append(name)
    if nodes:
        found = "; ".join(f"{kind} node(s) {listing(group)}" for kind, group in names.items())
        raise ParseError(f"Cannot read the {found}. {remedy}", line=nodes[0][2])


class NetworkBuilder:
    """Takes a file's nodes, then their models, and gives the network of its kind."""

    def __init__(self, path: str, *, zero_rows: bool = False) -> None:
        """With `zero_rows`, a table may have zeros for a configuration that was never seen."""
        self.variables: dict[str, tuple[str, ...]] = {}
        #: As `Network.metadata`.
        self.metadata: dict[str, Any] = {"labels": {}, "comments": {}, "positions": {}}
        #: Whether parents may be `name[-1]`, and initial models be defined as `name[0]`.
        self.dynamic = False
        #: As in `DynamicNetwork`, and in `InfluenceDiagram`.
        self.static: list[str] = []
        self.final: list[str] = []
        self.forgetting = False
        #: By key, as in `BaseNetwork`.
        self.definitions: dict[str, Definition] = {}
        self._path = path
        self._zero_rows = zero_rows
        self._kinds: dict[str, str] = {}
        self._declared_on: dict[str, int] = {}
        self._defined_on: dict[str, int] = {}
        self._assumptions: dict[str, list[str]] = defaultdict(list)
        self._implied_entries = 0

    def declare(
        self,
        name: str,
        states: Sequence[str],
        line: int,
        *,
        kind: str = "chance",
        label: str = "",
        comment: str = "",
        position: Sequence[float] | None = None,
    ) -> None:
        """Add a node. It is a chance variable, unless its `kind` is "decision" or "utility"."""
        if first := self._declared_on.get(name):
            raise ParseError(f"{name!r} is already declared on line {first}; keep one.", line=line)
        self._declared_on[name], self._kinds[name] = line, kind
        if label or comment:
            self.metadata["labels"][name], self.metadata["comments"][name] = label, comment
        if position is not None:
            self.metadata["positions"][name] = position
        try:
            if kind != "utility":
                self.variables[name] = checked_states(name, states)
        except ModelError as error:
            raise ModelError(f"{self._place(line)}: {error}", name) from None

    def define(
        self, child: str, parents: Sequence[str], line: int, make: Make, kind: str | None = None
    ) -> None:
        """Define a node whose names are declared. Its `kind` is by default the declared one.

        A decision knows its parents. Any table of it is a policy, so `make` is not called.
        A utility's table is read as that of a child of one state.
        """
        kind = kind or self._kinds.get(split_index(child)[0] if self.dynamic else child)
        parents = tuple(parents)
        scope = self.scope(child, parents, line, stateless=kind == "utility")
        if kind == "decision":
            make = Known(parents)
        try:
            made = make(scope) if callable(make) else make
            if isinstance(made, np.ndarray):
                made = Utility(made[..., 0], parents) if scope.stateless else Table(made, parents)
        except ModelError as error:
            what = repr(child) if scope.stateless else f"the model of {child!r}"
            raise ModelError(f"{self._place(line)}: In {what}: {error}", child) from None
        if self._zero_rows and isinstance(made, Table):
            made = self._without_zero_rows(child, made)
        self.definitions[child], self._defined_on[child] = made, line

    def has(self, name: str) -> bool:
        """Tell whether a variable or the table of a utility has been added."""
        return name in self.variables or name in self.definitions

    def reserve(self, scope: Scope) -> None:
        """Hold to the limit a table that is implied, and so not bounded by the file's size."""
        scope.check_size()
        self._implied_entries += math.prod(scope.shape)
        if self._implied_entries > MAX_TABLE_SIZE:
            raise scope.too_large(
                f"The tables that the file implies, up to that of "
                f"{scope.child!r}, would have more than {MAX_TABLE_SIZE:,} entries. "
                "Give them default rows or compact models."
            )

    def missing_table(self, scope: Scope) -> Floats:
        """Return the probabilities or the utilities to assume where the file gives none."""
        self.reserve(scope)
        if scope.stateless:
            self.assume(_NO_VALUES, scope)
            return np.zeros(scope.shape)
        self.assume(_NO_PROBABILITIES, scope)
        return np.broadcast_to(1 / scope.shape[-1], scope.shape)

    def fill_missing_models(self) -> None:
        """Define each node that is not yet, without parents."""
        for name, line in self._declared_on.items():
            if name not in self._defined_on:
                self.define(name, (), line, self.missing_table)

    def assume(self, assumption: str, scope: Scope | str) -> None:
        """Note a guess about a model or a node. Each gets one warning, with `{names}` filled in."""
        self._assumptions[assumption].append(scope if isinstance(scope, str) else scope.child)

    def build(self) -> Network | Any:
        """Return the network, and warn of what was assumed."""
        net = self.network()
        for assumption, names in self._assumptions.items():
            warn(f"{self._path}: {assumption.format(names=listing(names))}")
        return net

    def network(self) -> Network | Any:
        """Return the network, without a warning."""
        if not self.variables:
            raise ParseError("The file declares no variable.", line=1)
        # A node that only combines utilities is no part of the network, and loses its notes.
        metadata = moved_metadata(self.metadata, {n: n for n in self._declared_on if self.has(n)})
        common: dict[str, Any] = {"metadata": metadata, "forgetting": self.forgetting}
        try:
            if not self.dynamic:
                return network_or_diagram(self.variables, self.definitions, **common)
            fields = DynamicNetwork._fields(self.definitions) | common
            return DynamicNetwork(self.variables, **fields, static=self.static, final=self.final)
        except ModelError as error:
            line = (self._declared_on | self._defined_on).get(error.variable or "")
            raise ModelError(f"{self._place(line)}: {error}", error.variable) from None

    def scope(
        self, child: str, parents: Sequence[str], line: int, *, stateless: bool = False
    ) -> Scope:
        """Check that a model's names are declared, and that it is the child's first.

        A `stateless` child, which is a utility or a factor, counts as a variable of one state.
        """
        variables: dict[str, tuple[str, ...]] = {child: ONE_VALUE} if stateless else {}
        if valued := [parent for parent in parents if self._kinds.get(parent) == "utility"]:
            raise ParseError(
                f"Utilities only add up, so {listing(valued)} cannot be among the parents of "
                f"{child!r}. Give it a table over chance and decision nodes.",
                line=line,
            )
        for name in parents if stateless else (*parents, child):
            plain = split_index(name)[0] if self.dynamic else name
            if plain not in self.variables:
                advice = suggestion(name, self.variables)
                if split_index(name)[0] in self.variables:
                    advice = "For a network over time, a .mncbn file starts 'mncbn 2 dynamic'."
                raise ParseError(f"The variable {name!r} is not declared. {advice}", line=line)
            variables[name] = self.variables[plain]
        if first := self._defined_on.get(child):
            raise ParseError(f"{child!r} already has a model on line {first}; keep one.", line=line)
        extended = stateless or self.dynamic
        whole = ChainMap(variables, self.variables) if extended else self.variables
        return Scope(child, tuple(parents), whole, self._path, line)

    def _without_zero_rows(self, child: str, table: Table) -> Table:
        entries, width = table.probabilities, table.probabilities.shape[-1]
        if entries.size - np.count_nonzero(entries) < width:
            return table
        if (filled := entries.any(axis=-1, keepdims=True)).all():
            return table
        self.assume("Some rows of {names} are all zeros; they are taken as uniform.", child)
        return Table(np.where(filled, entries, 1 / width), table.parents)

    def _place(self, line: int | None) -> str:
        return self._path if line is None else f"{self._path}, line {line}"
