"""Takes the noisy-MAX findings out of a model, and puts a few slots in their place.

An absent finding says that no cause drew more than the weakest state. That is one likelihood for
each cause, so it *folds* into them, as a blank does. Only a positive finding ties its causes
together. A case puts each of those in a slot, so one plan with k slots serves every case with at
most k positives, by an unsigned sweep over the 2^k subsets of them.

A *free* cause is a root that has only such findings for children. Free causes are alike but for
their numbers, so each case may seat them in its own order: those of its first slot first. That slot
is then finished after a few causes, and the sweep halves.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from mncbn.compiler.lowering.prune import prune
from mncbn.compiler.lowering.slots import SLOT_STATES, SlotFamily
from mncbn.ir.family import IDLE, CausalFamily, Family, GateNode, TableFamily
from mncbn.ir.model import Model
from mncbn.ir.parameters import ParameterLayout
from mncbn.ir.plan.factors import ONE, ZERO, Parameters
from mncbn.ir.values import Ints

#: For each slot, the seats of the causes that it is linked to.
Wiring: TypeAlias = tuple[tuple[int, ...], ...]

#: Every finding is padded to the states of the widest, so a very wide one stays in the model.
_MOST_STATES = 16
#: A layer has tables with an entry for each pair of a finding and a cause.
_MOST_PAIRS = 2**25


def is_noisy_max(family: Family) -> TypeGuard[CausalFamily]:
    """Say whether the child is the strongest of its causes' draws, and can be folded."""
    if not isinstance(family, CausalFamily) or not family.parents:
        return False
    return len(family.order) <= _MOST_STATES and all(gate.kind == "dual" for gate in family.gates)


def foldable(model: Model, observed: Collection[str]) -> frozenset[str]:
    """Name the noisy-MAX findings that have no children, unless a `Layer` would be too large."""
    families = model.families.values()
    noisy = frozenset(family.child for family in families if is_noisy_max(family))
    if not noisy or model.potentials:
        return frozenset()
    leaves = noisy.intersection(observed).difference(*(family.parents for family in families))
    return leaves if len(leaves) * (len(families) - len(leaves)) <= _MOST_PAIRS else frozenset()


class Layer:
    """The findings that can be folded, their causes, and where their numbers are.

    It holds no probabilities. An array over *columns* has one for the leak, and then one for each
    state of each cause. The causes that are not free keep the first seats in every case.
    """

    def __init__(
        self, model: Model, masked: Sequence[str], asked: Collection[str], kept: Collection[str]
    ) -> None:
        """The variables `kept` stay in the model as they are. Those `asked` escape pruning."""
        self.masked, self._variables = tuple(masked), model.variables
        families = {family.child: family for family in prune(model, [*asked, *masked])}
        leaves = set(masked).difference(kept, *(family.parents for family in families.values()))
        findings = [f for f in families.values() if f.child in leaves and is_noisy_max(f)]
        folded, parents = {f.child for f in findings}, {p for f in findings for p in f.parents}
        others = [family for name, family in families.items() if name not in folded]
        tied = set(kept).union(
            *(f.scope for f in others if f.parents or type(f) is not TableFamily)
        )
        inputs = [name for name in model.variables if name not in model.families]
        causes = [name for name in (*inputs, *families) if name in parents]
        sizes = Counter(len(model.variables[name]) for name in causes if name not in tied)
        #: The states of each free cause.
        self.states = max(sizes, key=sizes.__getitem__, default=1)
        free = {n for n in parents - tied if len(model.variables[n]) == self.states}
        self.tied = [name for name in causes if name not in free]
        self.free = [name for name in causes if name in free]
        self.causes = [*self.tied, *self.free]
        #: Those with the fewest free causes first, as they are to stand in the slots.
        self.findings = sorted(findings, key=lambda f: len(free.intersection(f.parents)))
        #: The families that stay, and the masks on them besides those of the causes.
        self.rest = {family.child: family for family in others if family.child not in free}
        self.other_masks = [n for n in masked if n not in folded and n not in parents]
        #: The first column of each cause, and then the number of columns.
        self.starts = np.cumsum([1, *(len(model.variables[name]) for name in self.causes)])
        self.first_free = int(self.starts[len(self.tied)])
        #: A prefix that no variable's name has.
        self._mark = next(
            mark
            for mark in ("#" * count for count in itertools.count(1))
            if not any(name.startswith(mark) for name in model.variables)
        )
        self._locate_parameters(model)
        self._locate_masks()
        #: The free causes of each finding.
        self.degrees = self.linked[:, len(self.tied) :].sum(axis=1)

    def _locate_parameters(self, model: Model) -> None:
        roots = [name for name in self.free if name in model.families]
        self.layout = ParameterLayout.of(model.params, [*(f.child for f in self.findings), *roots])
        width = max((len(family.order) for family in self.findings), default=1)
        seats = {name: seat for seat, name in enumerate(self.causes)}
        #: For each finding and column, the row that it draws from. Row 0 draws the weakest state.
        self.rows = np.zeros((len(self.findings), self.starts[-1]), np.int32)
        #: For each finding and cause, whether they are linked.
        self.linked = np.zeros((len(self.findings), len(self.causes)), bool)
        ranked = [np.array([[ONE, *[ZERO] * (width - 1)]])]
        first = 1
        for number, family in enumerate(self.findings):
            own = [seats[parent] for parent in family.parents]
            draws = np.fromiter(itertools.chain(*family.draws), np.intp)
            self.linked[number, own] = True
            self.rows[number, self.columns(own)] = np.where(draws == IDLE, 0, first + draws)
            first += len(family.rows)
            self.rows[number, 0] = (first - 1) * family.leaky
            index = np.full((len(family.rows), width), ZERO)
            places = np.arange(family.rows.size).reshape(family.rows.shape)
            index[:, : len(family.order)] = places[:, family.order]
            ranked.append(self.layout.index([Parameters(family.child, index)]).reshape(-1, width))
        #: The places in `layout` of each row's entries, weakest first,
        self.ranked = np.concatenate(ranked)
        #: and of each free cause's prior. A cause that has no family is given, so it gets ones.
        self.priors = np.full((len(self.free), self.states), ONE)
        for name in roots:
            self.priors[seats[name] - len(self.tied)] = self.layout.index([Parameters(name)])

    def _locate_masks(self) -> None:
        """Index the masks of `masked`, which stand end to end, and then a zero and a one."""
        sizes = [len(self._variables[name]) for name in self.masked]
        starts = dict(zip(self.masked, itertools.accumulate(sizes, initial=0), strict=False))

        def places(names: Sequence[str]) -> list[int]:
            states = ((n, state) for n in names for state in range(len(self._variables[n])))
            return [starts[name] + state if name in starts else ONE for name, state in states]

        #: The places of each finding's states, weakest first; of each column; and of the others.
        self.finding_places = np.full((len(self.findings), self.ranked.shape[1]), ZERO)
        for own, family in zip(self.finding_places, self.findings, strict=True):
            own[: len(family.order)] = starts[family.child] + np.array(family.order)
        self.column_places = np.array([ONE, *places(self.causes)])
        self.other_places = np.array(places(self.other_masks), np.intp)

    def columns(self, seats: Sequence[int]) -> Ints:
        """Return the columns of some causes, end to end."""
        ranges = (range(self.starts[seat], self.starts[seat + 1]) for seat in seats)
        return np.fromiter(itertools.chain(*ranges), np.intp)

    def wiring(self, reach: Sequence[int]) -> Wiring:
        """Link each slot to the causes that are not free, and to so many of the free ones."""
        return tuple(tuple(range(len(self.tied) + min(n, len(self.free)))) for n in reach)

    def name(self, role: str, number: int) -> str:
        """Name a variable that the model does not have."""
        return f"{self._mark}{role}{number}"

    def seat(self, number: int) -> str:
        """Name the variable for the cause in a seat."""
        return self.tied[number] if number < len(self.tied) else self.name("cause", number)

    def model(self, wiring: Wiring, seats: int) -> Model:
        """Return the rest of the model, with so many seats and these slots."""
        staying = [*self.tied, *self.other_masks, *(n for f in self.rest.values() for n in f.scope)]
        variables: dict[str, Any] = {name: self._variables[name] for name in staying}
        families = dict(self.rest)
        for name in map(self.seat, range(len(self.tied), seats)):
            variables[name] = self._variables[self.free[0]]
            families[name] = TableFamily(name, (), variables, np.ones((1, self.states)))
        for number, linked in enumerate(wiring):
            name = self.name("positive", number)
            variables[name] = SLOT_STATES
            families[name] = _slot_family(name, tuple(map(self.seat, linked)), variables)
        return Model(variables, families)


def _slot_family(name: str, parents: tuple[str, ...], variables: Mapping[str, Any]) -> SlotFamily:
    bounds = list(itertools.accumulate((len(variables[parent]) for parent in parents), initial=0))
    draws = tuple(tuple(range(*pair)) for pair in itertools.pairwise(bounds))
    gate = GateNode("dual", tuple(range(len(parents) + 1)))
    rows = np.ones((bounds[-1] + 1, len(SLOT_STATES)))
    return SlotFamily(name, parents, variables, rows, draws, True, (gate,), (0, 1, 2))
