"""The steps of a dynamic network, each as a `Model` between what it is handed and hands on."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from mncbn.ir.model import Model
from mncbn.ir.networks.dynamic import DynamicNetwork, indexed, lag_of, split_index
from mncbn.ir.networks.resolution import parents_first
from mncbn.ir.traversal import reached


class Slice(NamedTuple):
    """One step. Decisions and earlier variables have no family, nor do static ones after step 0."""

    model: Model
    #: The variables whose joint it is handed. Then its own names for those of the next step.
    before: tuple[str, ...]
    after: tuple[str, ...]
    #: The earlier and static variables that were observed, and so come as findings instead.
    known: tuple[str, ...]
    #: Each family's key in the network's `params`.
    keys: Mapping[str, str]


class Slices:
    """The part of a network that some variables depend on, and what of it the future needs."""

    def __init__(self, net: DynamicNetwork, wanted: Collection[str]) -> None:
        self._net, families = net, net._model.families
        parents: dict[str, list[str]] = {name: [] for name in net.variables}
        for key, family in families.items():
            parents[split_index(key)[0]] += family.parents
        graph = {name: [split_index(parent)[0] for parent in own] for name, own in parents.items()}
        self.names = reached(graph, wanted)
        used = {parent for name in self.names - set(net.static) for parent in parents[name]}
        self._static = [name for name in net.static if name in used or name in wanted]
        #: How many earlier states of each variable are carried.
        self._depths = dict.fromkeys(net.variables, 0)
        for parent in used:
            name = split_index(parent)[0]
            self._depths[name] = max(self._depths[name], lag_of(parent))
        #: From this step on, every step has the same model and interface.
        self.steady = max(1, *self._depths.values())

    def interface(self, step: int) -> list[str]:
        """Name the static and the earlier variables that a step, or a later one, depends on."""
        lags = [(name, k) for name, n in self._depths.items() for k in range(1, min(n, step) + 1)]
        return [*self._static, *(indexed(name, -k) for name, k in lags)] if step else []

    def at(self, step: int, before: Sequence[str], after: Sequence[str]) -> Slice:
        """Return a step that is handed the joint of `before`, and hands on that of `after`.

        Both are named as the step that is handed them would. The rest of its interface is known.
        """
        net, families, carried = self._net, self._net._model.families, set(before)
        own = [n for n in net.variables if n in self.names and not (step and n in net.static)]
        keys = {name: net._key(name, step) for name in own if name not in net.decisions}
        known = [name for name in self.interface(step) if name not in carried]
        variables = {n: net.variables[split_index(n)[0]] for n in (*before, *known, *own)}
        order = parents_first({name: families[key].parents for name, key in keys.items()})
        model = Model(
            variables, {n: replace(families[keys[n]], child=n) for n in order if n in keys}
        )
        return Slice(model, tuple(before), tuple(map(step_earlier, after)), tuple(known), keys)


def step_earlier(name: str) -> str:
    """Return what the step before calls a variable of a step's interface."""
    plain, lag = split_index(name)[0], lag_of(name)
    return indexed(plain, 1 - lag) if lag > 1 else plain
