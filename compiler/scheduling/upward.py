"""The upward sweep: each clique's message becomes contractions of two operands."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mncbn.compiler.scheduling.pairing import Contraction, Labels, Pairs, in_turn, searched
from mncbn.compiler.transforms.builder import PlanBuilder
from mncbn.ir.plan.factors import Factor, Mask, Product, Scope
from mncbn.ir.plan.junction import JunctionTree
from mncbn.ir.plan.steps import CASE, Op, Plan

#: Orders are costed for this many cases, so that work which no evidence reaches comes first.
_CASES = 64
#: Up to this many operands, every order is searched: for one case, and for a batch.
_EXACT_FOR_ONE, _EXACT_FOR_MANY = 4, 5
#: On fewer states than this, over all cases, any order takes less time than the search,
_WORTH_SEARCH = 256
#: and on more than this, a second search takes less time than it may save.
_WORTH_SECOND_OPINION = 2**17


def upward(tree: JunctionTree, maximized: frozenset[int], cases: int) -> Plan:
    """Return the plan whose one output is the product of all factors, with every variable gone.

    Those in `maximized`, which `tree` eliminates last, are maximised over; the others are summed.
    A clique's order of contractions is sought only if `cases` cases repay that.
    """
    sweep = _Sweep(dict(enumerate(tree.graph.sizes)), cases)
    inboxes: list[list[int]] = [[] for _ in tree.cliques]
    for inbox, clique in zip(inboxes, tree.cliques, strict=True):
        factors = [sweep.load(tree.graph.factors[number]) for number in clique.factors]
        summing = maximized.isdisjoint(set(clique.variables).difference(clique.separator))
        op = Op.CONTRACT if summing else Op.MAXIMIZE
        message = sweep.contract_all([*factors, *inbox], clique.separator, op)
        if clique.parent is not None:
            inboxes[clique.parent].append(message)
    return sweep.finish([message])


class _Sweep(PlanBuilder):
    """A builder that orders contractions, and knows which values evidence reaches."""

    def __init__(self, sizes: dict[int, int], cases: int) -> None:
        super().__init__(sizes)
        self._cases = cases
        self._costed_sizes = {**sizes, CASE: _CASES}
        self._varying: set[int] = set()

    def load(self, factor: Factor) -> int:
        """Return a factor's value."""
        scope, source = factor
        if isinstance(source, Product):
            return self.contract_all([self.load(part) for part in source.factors], scope)
        value = self.input(scope, source)
        if isinstance(source, Mask):
            self._varying.add(value)
        return value

    def contract_all(self, values: Sequence[int], kept: Scope, op: Op = Op.CONTRACT) -> int:
        """Multiply `values`, and sum out every variable but `kept`."""
        # Operands of one scope go first, which keeps the search small at a hub.
        alike: dict[Labels, int] = {}
        uses = dict.fromkeys(kept, 1)
        for value in values:
            for label in self.steps[value].scope:
                uses[label] = uses.get(label, 0) + 1
        for value in values:
            labels = self._labels(value)
            alike[labels] = (
                self._merge(alike[labels], value, uses, op) if labels in alike else value
            )
        operands = list(alike.values())
        for a, b in self._pairs(operands, kept):
            operands.append(self._merge(operands[a], operands[b], uses, op))
        result = operands[-1]
        summed = self.project(result, tuple([v for v in self.scope(result) if v in kept]), op)
        if result in self._varying:
            self._varying.add(summed)
        return summed

    def _merge(self, a: int, b: int, uses: dict[int, int], op: Op) -> int:
        """Contract two operands, and take them off the count of each label's `uses`."""
        first, second = self.steps[a].scope, self.steps[b].scope
        labels = [*first]
        for label in second:
            if label in first:
                uses[label] -= 1
            else:
                labels.append(label)
        product = self.contract(a, b, tuple([label for label in labels if uses[label] > 1]), op)
        if a in self._varying or b in self._varying:
            self._varying.add(product)
        return product

    def _labels(self, value: int) -> Labels:
        scope = self.steps[value].scope
        return frozenset((*scope, CASE) if value in self._varying else scope)

    def _pairs(self, operands: Sequence[int], kept: Scope) -> Pairs:
        if len(operands) <= 2:
            return [(0, 1)][: len(operands) - 1]
        inputs = [self._labels(value) for value in operands]
        labels = frozenset().union(*inputs)
        states = self._cases * math.prod([self.sizes[label] for label in labels if label != CASE])
        if states < _WORTH_SEARCH:
            return in_turn(sorted(range(len(operands)), key=lambda n: self.size(operands[n])))
        whole = Contraction(inputs, labels.intersection((*kept, CASE)), self._costed_sizes)
        exact = _EXACT_FOR_ONE if self._cases == 1 else _EXACT_FOR_MANY
        return searched(whole, exact, second_opinion=states > _WORTH_SECOND_OPINION)
