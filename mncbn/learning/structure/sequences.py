"""Sequences, as `learn` and `discover` see them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from mncbn.evidence.ordering import Order
from mncbn.evidence.spelling import unused
from mncbn.ir.errors import EvidenceError, ModelError
from mncbn.ir.models.base import LocalModel
from mncbn.ir.networks.dynamic import DynamicNetwork, indexed, lag_of, split_index
from mncbn.ir.networks.network import Network
from mncbn.learning.data.training import Prepared
from mncbn.learning.families.choice import choose
from mncbn.learning.families.counts import Scored
from mncbn.learning.parameters.fit import Fit
from mncbn.learning.parameters.over_time import SequenceData
from mncbn.learning.structure.samples import Graph, Sample, counted, uniform
from mncbn.learning.structure.settings import LearnSettings
from mncbn.learning.weighted import Weighted
from mncbn.runtime.evidence import UNOBSERVED, Evidence


class SequenceSample(Sample):
    """Sequences. Models are chosen on windows: each step, with the earlier ones beside it.

    A graph has the keys of a `DynamicNetwork`'s `params`, so `x[0]` is an initial model.
    """

    def __init__(self, table: Prepared, settings: LearnSettings, order: Order) -> None:
        super().__init__(table, settings)
        variables, count = self.variables, len(table.row_labels)
        self._by = unused("sequence" if order.by is None else str(order.by), variables)
        columns: dict[str, object] = {
            name: pd.Categorical.from_codes(codes, pd.Index(list(variables[name])))
            for name, codes in table.evidence.columns().items()
        }
        columns[self._by] = pd.Index(order.labels if order.by else [0])[order.codes[:count]]
        if order.numbers is not None:
            columns[unused("step", variables)] = order.numbers[:count] + order.first_step
        self._table = pd.DataFrame(columns, index=table.row_labels)

        roots = {name: uniform(states) for name, states in variables.items()}
        net = DynamicNetwork(variables, roots)
        options = settings.plans(Network(variables, roots)).options
        # This refuses, before the search, repeated steps and weights that vary within a sequence.
        data = SequenceData(net, self._table, self._by, table.weights, options)
        rows = data.cases.codes.argsort(kind="stable")
        #: Each sequence's steps in turn, and their numbers.
        self._rows_in_order = Weighted(data.cases.evidence[rows], data.cases.weights[rows])
        self._steps = data.source.sequences.steps[rows]

    def cases(self, names: Iterable[str]) -> Weighted:
        lag = max(map(lag_of, names := list(names)))
        windows = self._windows(names, lag, np.inf)
        if not len(windows):
            raise EvidenceError(
                f"A lag of {lag:,} needs a sequence of more than {lag:,} steps, and there is none."
            )
        return windows

    def choices(self, graph: Graph, tables: bool = False) -> dict[str, Scored]:
        """Each model is chosen on all the steps that it serves, whatever the others' lags."""
        longest = {name: max(map(lag_of, graph[name]), default=0) for name in self.variables}
        choices: dict[str, Scored] = {}
        for lag in sorted(set(longest.values())):
            # The other families help to fill blanks, as far as these windows reach.
            near = {n: tuple(p for p in graph[n] if lag_of(p) <= lag) for n in self.variables}
            windows = self.cases(sorted(set(near).union(*near.values())))
            wanted = [name for name in near if longest[name] == lag]
            choices |= Sample(windows, self.settings)._choices(near, wanted, tables)
        for key, parents in graph.items():
            name, step = split_index(key)
            if step is not None:
                # A variable's only initial model serves all the steps before its longest lag.
                end = step + 1 if indexed(name, 1) in graph else longest[name]
                counts = counted(self._windows([*parents, name], step, end), name, parents)
                choices[key] = choose(counts, self.settings.smoothing, "table" if tables else "all")
        return choices

    def whole_graph(self, graph: Graph) -> Graph:
        """An initial model that `graph` lacks has its variable's parents in the same step."""
        for key in graph.keys() - self.variables:
            name, step = split_index(key)
            if step and (step < 0 or (step > 1 and indexed(name, step - 1) not in graph)):
                raise ModelError(
                    f"The graph gives parents to {key!r}. Give them to {name!r}, or to its initial "
                    f"models, which count up from {indexed(name, 0)!r}.",
                    key,
                )
        initial = {
            indexed(name, 0): tuple(parent for parent in graph[name] if not lag_of(parent))
            for name in self.variables
            if any(map(lag_of, graph[name]))
        }
        return {**graph, **{key: own for key, own in initial.items() if key not in graph}}

    def network(self, graph: Graph, models: Mapping[str, LocalModel]) -> DynamicNetwork:
        written, initial = self._on_graph(graph, models), dict[str, list[LocalModel]]()
        for key in sorted(written.keys() - self.variables, key=split_index):
            initial.setdefault(split_index(key)[0], []).append(written.pop(key))
        return DynamicNetwork(self.variables, written, initial)

    def fit(self, graph: Graph, choices: Mapping[str, Scored]) -> Fit:
        net = self.network(graph, {key: own.model for key, own in choices.items()})
        return self.settings.fit(net, self._table, by=self._by, weights=self._rows.weights)

    def _windows(self, names: list[str], first: int, end: float) -> Weighted:
        """Return the steps from `first` up to `end`. No name may lag by more than `first`."""
        given, steps = self._rows_in_order, self._steps
        seen = (given.evidence.indices != UNOBSERVED).any(axis=1) & (given.weights > 0)
        rows = np.flatnonzero(seen & (first <= steps) & (steps < end))
        columns = given.evidence.columns()
        indices = np.array([columns[split_index(n)[0]][rows - lag_of(n)] for n in names]).T
        variables = {name: self.variables[split_index(name)[0]] for name in names}
        return Weighted(Evidence(variables, indices), given.weights[rows])
