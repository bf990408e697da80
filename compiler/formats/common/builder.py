"""A network under construction, which remembers the line that each of its parts came from."""

from __future__ import annotations

import math
from collections import ChainMap, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mncbn.compiler.formats.common.tables import ONE_VALUE, Scope
from mncbn.ir.errors import ModelError, ParseError, listing, suggestion, warn
from mncbn.ir.models.base import LocalModel
from mncbn.ir.models.table import Table
from mncbn.ir.networks.base import MAX_TABLE_SIZE
from mncbn.ir.networks.decisions import InfluenceDiagram
from mncbn.ir.networks.definitions import Utility
from mncbn.ir.networks.dynamic import DynamicNetwork, from_keys, split_index
from mncbn.ir.networks.metadata import moved_metadata
from mncbn.ir.networks.network import Network
from mncbn.ir.networks.resolution import checked_states
from mncbn.ir.values import Floats

TABLE_BESIDE_EQUATION = (
    "The equations of {names} are not evaluated. The tables beside them are read instead; if an "
    "equation has changed since, make its table again in the program that wrote the file."
)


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
        self._utility_nodes: set[str] = set()
        self._decisions: dict[str, Sequence[str]] = {}
        self._utilities: dict[str, Utility] = {}
        self._path = path
        self._zero_rows = zero_rows
        self._models: dict[str, LocalModel] = {}
        self._declared_on: dict[str, int] = {}
        self._defined_on: dict[str, int] = {}
        self._assumptions: dict[str, list[str]] = defaultdict(list)
        self._implied_entries = 0

    def declare(
        self,
        name: str,
        states: Sequence[str] | None,
        line: int,
        *,
        label: str = "",
        comment: str = "",
        position: Sequence[float] | None = None,
    ) -> None:
        """Add a variable or, if `states` is None, a utility node."""
        if first := self._declared_on.get(name):
            raise ParseError(f"{name!r} is already declared on line {first}; keep one.", line=line)
        self._declared_on[name] = line
        if label or comment:
            self.metadata["labels"][name], self.metadata["comments"][name] = label, comment
        if position is not None:
            self.metadata["positions"][name] = position
        if states is None:
            self._utility_nodes.add(name)
            return
        try:
            self.variables[name] = checked_states(name, states)
        except ModelError as error:
            raise ModelError(f"{self._place(line)}: {error}", name) from None

    def define(
        self, child: str, parents: Sequence[str], line: int, make: Callable[[Scope], LocalModel]
    ) -> None:
        """Add the model that `make` returns, once its names are known to be declared."""
        scope = self.scope(child, parents, line)
        try:
            model = make(scope)
        except ModelError as error:
            message = f"{self._place(line)}: In the model of {child!r}: {error}"
            raise ModelError(message, child) from None
        if self._zero_rows and isinstance(model, Table):
            model = self._without_zero_rows(child, model)
        self._models[child], self._defined_on[child] = model, line

    def has(self, name: str) -> bool:
        """Tell whether a variable or the table of a utility has been added."""
        return name in self.variables or name in self._utilities

    def model(self, child: str) -> LocalModel:
        """Return a model that has been added."""
        return self._models[child]

    def decide(self, name: str, known: Sequence[str], line: int) -> None:
        """Make a declared variable a decision."""
        self.scope(name, known, line)
        self._decisions[name], self._defined_on[name] = tuple(known), line

    def reward(
        self, name: str, parents: Sequence[str], line: int, make: Callable[[Scope], Floats]
    ) -> None:
        """Give a utility node its table, which `make` returns as that of a child of one state."""
        scope = self.scope(name, parents, line, stateless=True)
        try:
            self._utilities[name] = Utility(make(scope).reshape(scope.shape[:-1]), parents)
        except ModelError as error:
            raise ModelError(f"{self._place(line)}: In {name!r}: {error}", name) from None
        self._defined_on[name] = line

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

    def uniform(self, scope: Scope) -> Table:
        """Return the table to assume where the file gives none."""
        self.reserve(scope)
        self.assume("No probabilities are given for {names}; they are taken as uniform.", scope)
        return Table(np.broadcast_to(1 / scope.shape[-1], scope.shape), scope.parents)

    def worthless(self, scope: Scope) -> Floats:
        """Return the utilities to assume where the file gives none."""
        self.reserve(scope)
        self.assume("No values are given for the utilities {names}; they are taken as 0.", scope)
        return np.zeros(scope.shape)

    def fill_missing_models(self) -> None:
        """Make each variable that has no model a uniform root."""
        for name in self.variables:
            if name not in self._defined_on:
                self.define(name, (), self._declared_on[name], self.uniform)

    def assume(self, assumption: str, scope: Scope | str) -> None:
        """Note a guess about a model or a node. Each gets one warning, with `{names}` filled in."""
        self._assumptions[assumption].append(scope if isinstance(scope, str) else scope.child)

    def build(self) -> Network | Any:
        """Return the network, and warn of what was assumed."""
        net = self.network()
        for assumption, names in self._assumptions.items():
            warn(f"{self._path}: {assumption.format(names=listing(names))}")
        return net

    def network(self) -> Network | DynamicNetwork | InfluenceDiagram:
        """Return the network, without a warning."""
        if not self.variables:
            raise ParseError("The file declares no variable.", line=1)
        try:
            return self._network()
        except ModelError as error:
            line = (self._declared_on | self._defined_on).get(error.variable or "")
            raise ModelError(f"{self._place(line)}: {error}", error.variable) from None

    def _network(self) -> Network | DynamicNetwork | InfluenceDiagram:
        variables, models = self.variables, self._models
        # A node that only combines utilities is no part of the network, and loses its notes.
        metadata = moved_metadata(self.metadata, {n: n for n in self._declared_on if self.has(n)})
        if self.dynamic:
            defined = {**models, **self._decisions, **self._utilities}
            return from_keys(variables, defined, self.static, metadata, self.final, self.forgetting)
        if self._decisions or self._utilities:
            return InfluenceDiagram(
                variables, models, self._decisions, self._utilities, self.forgetting, metadata
            )
        return Network(variables, models, metadata)

    def scope(
        self, child: str, parents: Sequence[str], line: int, *, stateless: bool = False
    ) -> Scope:
        """Check that a model's names are declared, and that it is the child's first.

        A `stateless` child, which is a utility or a factor, counts as a variable of one state.
        """
        variables: dict[str, tuple[str, ...]] = {child: ONE_VALUE} if stateless else {}
        if valued := [parent for parent in parents if parent in self._utility_nodes]:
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
