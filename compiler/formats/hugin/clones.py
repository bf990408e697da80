"""Hugin's temporal clones: each is its master one step earlier, and its table starts a sequence."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mncbn.compiler.formats.common.builder import NetworkBuilder
from mncbn.compiler.formats.common.stages import Stage, define_stages
from mncbn.compiler.formats.common.tables import Scope
from mncbn.compiler.formats.hugin.states import has_blank_states, state_names
from mncbn.compiler.formats.syntax.sections import Section
from mncbn.ir.errors import listing, suggestion
from mncbn.ir.networks.dynamic import indexed
from mncbn.ir.values import Floats


class Clones:
    """The temporal clones of a file whose regular nodes have been declared."""

    def __init__(self, builder: NetworkBuilder, read: Callable[[Section, Scope], Floats]) -> None:
        self._builder, self._read = builder, read
        self._masters: dict[str, str] = {}
        #: For each clone that has an order of its own, where it lists its master's states.
        self._orders: dict[str, list[int]] = {}

    def add(self, clone: Section, names: Mapping[str, str]) -> None:
        """Check a clone against its master, which must be one of the regular nodes `names`."""
        name, (master,) = clone.name, clone.arguments
        if name in names or name in self._masters:
            raise clone.error(f"{name!r} is already declared; keep one.")
        if master not in names:
            problem = f"{name!r} must be the clone of a regular node, not of {master!r}."
            raise clone.error(f"{problem} {suggestion(master, names)}")
        if names[master] in self._masters.values():
            raise clone.error(f"{name!r} is a second clone of {master!r}; keep one.")
        self._masters[name] = names[master]
        wanted, listed = self._builder.variables[names[master]], state_names(clone)
        blank = has_blank_states(clone) and len(clone.items("states")) in (0, len(wanted))
        if blank or listed == list(wanted):
            return
        if sorted(listed) != sorted(wanted):
            raise clone.error(
                f"The clone {name!r} has the states {listing(listed)}, but its master has "
                f"{listing(wanted)}. Make them agree."
            )
        places = {state: at for at, state in enumerate(listed)}
        self._orders[name] = [places[state] for state in wanted]

    def define_steps(self, potentials: Sequence[Section]) -> None:
        """Give each variable its models, from a potential for each node. The clones are step 0."""
        builder, masters = self._builder, self._masters
        builder.dynamic = True
        first = {masters[p.name]: p for p in potentials if p.name in masters}
        own = [potential for potential in potentials if potential.name not in masters]
        carried = [masters[name] for p in own for name in p.arguments if name in masters]
        for potential in own:
            name, line, start = potential.name, potential.line, first.get(potential.name)
            parents = [indexed(masters[p], -1) if p in masters else p for p in potential.arguments]
            make = partial(self._table, potential)
            if masters.keys().isdisjoint(potential.arguments):
                if start is None or self._alike(start, potential):
                    builder.define(name, parents, line, make)
                    continue
                # Only a variable with a lag has an initial model. A carried one costs nothing.
                lagged = min(carried, key=lambda other: len(builder.variables[other]), default=name)
                parents.append(indexed(lagged, -1))
                make = partial(_ignoring_last, builder, make)
            start = start or Section("potential", name, line, ())
            initial = Stage(0, self._first_parents(start), start.line, partial(self._table, start))
            define_stages(builder, name, [initial, Stage(1, parents, line, make)])

    def _table(self, potential: Section, scope: Scope) -> Floats:
        """Read a table, and put the states of its clones in their masters' order."""
        table = self._read(potential, scope)
        for axis, name in enumerate((*potential.arguments, potential.name)):
            if name in self._orders:
                table = table.take(self._orders[name], axis)
        return table

    def _first_parents(self, potential: Section) -> list[str]:
        if others := [parent for parent in potential.arguments if parent not in self._masters]:
            raise potential.error(
                f"The parents of the temporal clone {potential.name!r} must be clones too, unlike "
                f"{listing(others)}."
            )
        return [self._masters[parent] for parent in potential.arguments]

    def _alike(self, clone: Section, master: Section) -> bool:
        """Tell whether a clone's potential repeats its master's, number for number."""
        one, other = (
            data.numbers().tolist() if (data := p.get("data")) else None for p in (clone, master)
        )
        in_order = self._orders.keys().isdisjoint([clone.name, *clone.arguments])
        return self._first_parents(clone) == list(master.arguments) and one == other and in_order


def _ignoring_last(builder: NetworkBuilder, make: Callable[..., Floats], scope: Scope) -> Floats:
    builder.reserve(scope)
    rows = make(replace(scope, parents=scope.parents[:-1]))
    return np.broadcast_to(rows[..., None, :], scope.shape)
