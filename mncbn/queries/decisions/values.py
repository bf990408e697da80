"""Expected utilities under some policies, as posteriors in a network.

A utility becomes a variable whose states have probabilities in proportion to its gain, to its loss,
and to the rest. Nothing is subtracted until the end, so a huge utility in a rare outcome costs no
precision, and the plans' bounds on underflow hold.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mncbn.ir.family import Family, TableFamily
from mncbn.ir.model import Model
from mncbn.ir.networks.decisions import InfluenceDiagram
from mncbn.ir.networks.resolution import parents_first
from mncbn.ir.plan.executable import FLOAT64
from mncbn.ir.request import Question
from mncbn.ir.traversal import descendants
from mncbn.ir.values import Bools, Floats, Ints, Variables
from mncbn.options import Options
from mncbn.planning.plans import Plans
from mncbn.queries.beliefs import beliefs
from mncbn.queries.decisions.relevance import Graph, graph_of
from mncbn.queries.sensitivity import gradient_of
from mncbn.queries.variants import in_each_state
from mncbn.runtime.cache import Cache
from mncbn.runtime.evidence import UNOBSERVED, Evidence

#: Values that differ by less than this share of their gains and losses count as tied.
_TIE = 1e-13
_LEAST_SHARE = 2.0**-24
#: The parents and the rows of each of some variables.
Tables: TypeAlias = dict[str, tuple[tuple[str, ...], NDArray[Any]]]


class Policy(NamedTuple):
    """A choice for each case and each joint state of the variables that it `sees`."""

    sees: tuple[str, ...]
    choices: Ints


class Expectations(NamedTuple):
    """Expected utilities, less each one's offset, with a first axis of utilities."""

    net: Floats
    #: The gains plus the losses, which say how large a rounding error can be.
    gross: Floats
    possible: Bools

    @classmethod
    def joined(cls, parts: Iterable[Expectations]) -> Expectations:
        """Put batches end to end."""
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))

    def each(self, change: Callable[[Any], Any]) -> Expectations:
        """Change the three arrays alike."""
        return Expectations(*map(change, self))

    def of(self, rows: list[int]) -> Expectations:
        """Add up some utilities."""
        return Expectations(self.net[rows].sum(axis=0), self.gross[rows].sum(axis=0), self.possible)

    def gain_over(self, other: Expectations) -> float:
        """Return how much better one case's total is, or zero if the two are tied."""
        gain = float((self.net - other.net).sum())
        return gain if gain > _TIE * (self.gross + other.gross).sum() else 0.0

    def best(self) -> Bools:
        """Mark the entries that tie for the best along the last axis."""
        net = np.where(self.possible, self.net, -np.inf)
        top = net.argmax(axis=-1)[..., np.newaxis]
        slack = _TIE * (self.gross + np.take_along_axis(self.gross, top, -1))
        tied: Bools = self.possible & (net >= np.take_along_axis(net, top, -1) - slack)
        return tied


class Evaluator:
    """Holds the plans of a diagram under each shape of policies."""

    def __init__(
        self, diagram: InfluenceDiagram, options: Options, origin: Evaluator | None = None
    ) -> None:
        """It shares its plans with `origin`, whose diagram differs only in its parameters."""
        self.diagram, self.options = diagram, replace(options, dtype=FLOAT64)
        self._origins: Cache[Plans] = origin._origins if origin else Cache(256)
        self._variables, self._families = dict(diagram.variables), dict(diagram._model.families)
        #: What every outcome is worth at the least, or costs at the least.
        self.offset = 0.0
        #: Each band's name, its utility's place, and its scale.
        self._bands: list[tuple[str, int, float]] = []
        for place, (name, utility) in enumerate(diagram.utilities.items()):
            offset = float(np.clip(0, utility.values.min(), utility.values.max()))
            self.offset += offset
            for scale, shares in _bands(utility.values.ravel() - offset):
                self._bands.append((band := f"{name}\0{scale}", place, scale))
                self._variables[band] = _states(3)
                rows = np.stack([shares.clip(0), (-shares).clip(0), 1 - abs(shares)], axis=1)
                self._families[band] = TableFamily(band, utility.parents, self._variables, rows)
        self.question = Question(beliefs=tuple((band,) for band, _, _ in self._bands))

    def rows(self, utilities: Iterable[str]) -> list[int]:
        """Return the places of some utilities in `Expectations`."""
        return list(map(list(self.diagram.utilities).index, utilities))

    def at_stake(self, decisions: Iterable[str]) -> list[int]:
        """Find the utilities that some decisions can change. A huge other one would hide them."""
        below = descendants(graph_of(self.diagram, {}), *decisions)
        return self.rows(filter(below.__contains__, self.diagram.utilities))

    def total(self, values: Expectations) -> Floats:
        """Add up all the utilities. An impossible case gets NaN."""
        totals: Floats = np.where(values.possible, values.net.sum(axis=0) + self.offset, np.nan)
        return totals

    def values(
        self,
        cases: Evidence,
        policies: Mapping[str, Policy],
        varied: Collection[str] = (),
        sharing: Graph | None = None,
    ) -> Expectations:
        """Return the values in each case and each joint state of the variables `varied`.

        A decision with no policy is taken at random, so that a finding on it is an intervention.
        `sharing` has what some decisions see: one plan then serves whichever of them is scored.
        """
        variables, tables = dict(self._variables), self._at_random(sharing or {})
        followed = {}  # Where cases differ in a policy, a further finding tells each one's rule.
        for name, (sees, rules) in policies.items():
            if len(rules) > 1:
                firsts, which = distinct_rows(rules)
                rules = rules[firsts]
            if len(rules) > 1:
                rule = f"{name}\0rule"
                variables[rule], followed[rule], sees = _states(len(rules)), which, (rule, *sees)
            tables |= self.tables({name: Policy(sees, rules)})
        cases = _with_columns(cases, followed, variables)
        batch = in_each_state(cases, {name: variables[name] for name in varied})
        if sharing:  # The same variables in the same order lead to the same plan.
            blank = {*sharing, *itertools.chain(*sharing.values())} - batch.variables.keys()
            batch = _with_columns(batch, dict.fromkeys(blank, UNOBSERVED), variables)
            batch = batch.of(sorted(batch.variables))
        return self._answer(variables, tables, batch)

    def trials(
        self, case: Evidence, policies: Mapping[str, Policy], tried: Mapping[str, Policy]
    ) -> Expectations:
        """Return the values of one case under many policies, which are in the rows of `tried`.

        Each is a finding on a further variable, whose states are the situations and the options.
        """
        variables, tables, weights = dict(self._variables), self.tables(policies), {}
        for name, (sees, choices) in tried.items():
            allowed = choices[..., np.newaxis] == np.arange(len(variables[name]))
            pair, size = f"{name}\0pair", allowed[0].size
            variables[pair], tables[pair] = _states(size), ((*sees, name), np.eye(size, dtype=bool))
            weights[pair] = allowed.reshape(len(choices), size).astype(FLOAT64)
        batch = _with_columns(case, dict.fromkeys(weights, UNOBSERVED), variables)
        batch = batch[np.zeros(len(choices), int)]
        return self._answer(variables, tables, replace(batch, weights={**batch.weights, **weights}))

    def gradient(self, case: Evidence, policies: Mapping[str, Policy]) -> dict[str, Floats]:
        """Return the derivatives of one case's expected utility by each family's entries."""
        plans = self.plans(case.variables, tables=self.tables(policies))
        worth = np.array([(scale, -scale, 0) for _, _, scale in self._bands]).ravel()
        return gradient_of(plans, self.question, lambda _: worth, case)

    def tables(self, policies: Mapping[str, Policy]) -> Tables:
        """Write one case's policies as tables: the parents of each decision, and its rows."""
        return {
            name: (sees, choices.reshape(-1, 1) == np.arange(len(self._variables[name])))
            for name, (sees, choices) in policies.items()
        }

    def plans(
        self,
        observed: Iterable[str],
        variables: Variables | None = None,
        tables: Tables | None = None,
    ) -> Plans:
        """Return the plans of the network with these `tables`. Other variables are uniform."""
        variables, tables = variables or self._variables, tables or {}
        families = dict(self._families)
        for name in variables.keys() - families.keys():
            size = len(variables[name])
            parents, rows = tables.get(name) or ((), np.full((1, size), 1 / size))
            families[name] = TableFamily(name, parents, variables, rows.astype(FLOAT64))
        order = parents_first({name: families[name].parents for name in variables})
        ordered: dict[str, Family] = {name: families[name] for name in order}
        model, options = Model(variables, ordered), replace(self.options, observed=tuple(observed))
        shape = tuple((name, parents, rows.shape) for name, (parents, rows) in tables.items())
        return Plans(model, options, self._origins.get(shape, lambda: Plans(model, options)))

    def _at_random(self, decisions: Graph) -> Tables:
        """Return policies that take each option equally often, whatever they see."""
        tables: Tables = {}
        for name, sees in decisions.items():
            options, *sizes = (len(self._variables[each]) for each in (name, *sees))
            tables[name] = (sees, np.full((math.prod(sizes), options), 1 / options))
        return tables

    def _answer(self, variables: Variables, tables: Tables, batch: Evidence) -> Expectations:
        plans = self.plans(batch.variables, variables, tables)
        logs, shares = beliefs(plans, self.question, batch, general=True)
        gains, losses = np.zeros((2, len(self.diagram.utilities), len(batch)))
        for number, (_, place, scale) in enumerate(self._bands):
            gains[place] += shares[3 * number] * scale
            losses[place] += shares[3 * number + 1] * scale
        return Expectations(gains - losses, gains + losses, logs > -np.inf)


def distinct_rows(rows: NDArray[Any]) -> tuple[Ints, Ints]:
    """Return the first of each distinct row, and which of those each row is."""
    # As plain bytes, rows sort ten times faster than under `axis=0`.
    whole = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel()
    _, firsts, which = np.unique(whole, return_index=True, return_inverse=True)
    return firsts, which


def _with_columns(cases: Evidence, added: Mapping[str, Any], variables: Variables) -> Evidence:
    """Add some of `variables`, each with its states in the cases, or with one for them all."""
    if not added:
        return cases
    columns = (np.broadcast_to(states, len(cases)).astype(np.int32) for states in added.values())
    observed = {name: variables[name] for name in (*cases.variables, *added)}
    return Evidence(observed, np.column_stack([cases.indices, *columns]), cases.weights)


def _bands(values: Floats) -> Iterator[tuple[float, Floats]]:
    """Split values into those of like size, as shares of a scale. A tiny share could underflow."""
    while values.any():
        scale = math.ldexp(2, math.frexp(abs(values).max())[1])
        inside = np.where(abs(values) >= scale * _LEAST_SHARE, values, 0)
        yield scale, inside / scale
        values = values - inside


def _states(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))
