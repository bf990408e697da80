"""Orders a product of several operands as contractions of two."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from opt_einsum import paths

from mncbn.ir.plan.steps import CASE

Labels: TypeAlias = frozenset[int]
#: Contractions in order. The operands are numbered from 0, and each result takes the next number.
Pairs: TypeAlias = list[tuple[int, int]]

#: For more operands, looking through all of them for each partner would take too long.
_MOST_FOR_PARTNERS = 64


class Contraction(NamedTuple):
    """The product of `operands`, summed over every label but those that are `kept`."""

    operands: Sequence[Labels]
    kept: Labels
    sizes: Mapping[int, int]

    def size(self, labels: Labels) -> int:
        """Count the joint states of some labels."""
        return math.prod(map(self.sizes.__getitem__, labels))

    def price(self, a: Labels, b: Labels) -> int:
        """Count a pair's multiply-adds, with those of the message down to each that has cases."""
        return self.size(a | b) * (1 + (CASE in a) + (CASE in b))

    def total_price(self, pairs: Pairs) -> int:
        """Add up the prices of an order."""
        waiting, total = dict(enumerate(self.operands)), 0
        for number, (a, b) in enumerate(pairs, len(self.operands)):
            first, second = waiting.pop(a), waiting.pop(b)
            waiting[number] = product = (first | second) & self.kept.union(*waiting.values())
            # A label that only one operand has is summed out beforehand, in any order.
            total += self.price(first & (second | product), second & (first | product))
        return total


def in_turn(order: Sequence[int]) -> Pairs:
    """Multiply the operands, in this order, into one running product."""
    products = [order[0], *range(len(order), 2 * len(order) - 2)]
    return list(zip(order[1:], products, strict=False))


def searched(whole: Contraction, exact: int, *, second_opinion: bool) -> Pairs:
    """Return a good order, whose last `exact` operands are joined in the best way.

    With `second_opinion`, opt_einsum's greedy order is taken if it is cheaper.
    """
    if len(whole.operands) <= exact:
        return _best(whole)
    if len(whole.operands) > _MOST_FOR_PARTNERS:
        return _greedy(whole)
    pairs = _smallest_first(whole, exact)
    return min(pairs, _greedy(whole), key=whole.total_price) if second_opinion else pairs


def _best(whole: Contraction) -> Pairs:
    """Try every split of every subset of the operands. A subset has a bit for each."""
    held: list[Labels] = [frozenset()]
    for labels in whole.operands:
        held += [labels | others for others in held]
    everything = len(held) - 1
    left = [labels & (whole.kept | held[everything - subset]) for subset, labels in enumerate(held)]
    costs: list[float] = [0] * len(held)
    halves = [0] * len(held)
    for subset in range(1, everything + 1):
        part = rest = subset & (subset - 1)  # The first operand stays in the other half.
        least = math.inf
        while part:
            if (cost := costs[part] + costs[subset - part]) < least:
                cost += whole.price(left[part], left[subset - part])
                if cost < least:
                    least, costs[subset], halves[subset] = cost, cost, part
            part = (part - 1) & rest

    pairs: Pairs = []
    _write_out(everything, halves, len(whole.operands), pairs)
    return pairs


def _write_out(subset: int, halves: Sequence[int], count: int, pairs: Pairs) -> int:
    """Append the contractions of a subset of `count` operands, and return its product's number."""
    if not (half := halves[subset]):
        return subset.bit_length() - 1
    first = _write_out(subset - half, halves, count, pairs)
    pairs.append((first, _write_out(half, halves, count, pairs)))
    return count + len(pairs) - 1


def _smallest_first(whole: Contraction, exact: int) -> Pairs:
    """Join the smallest operand to its cheapest partner, until only `exact` are left."""
    count, waiting = len(whole.operands), dict(enumerate(whole.operands))
    entries = list(map(whole.size, whole.operands))
    pairs: Pairs = []
    while len(waiting) > exact:
        a = min(waiting, key=entries.__getitem__)
        labels = waiting.pop(a)
        _, b = min([(entries[n] * whole.size(labels - other), n) for n, other in waiting.items()])
        labels = (labels | waiting.pop(b)) & whole.kept.union(*waiting.values())
        waiting[len(entries)] = labels
        entries.append(whole.size(labels))
        pairs.append((a, b))
    numbers = [*waiting, *range(len(entries), 2 * count)]
    rest = _best(whole._replace(operands=list(waiting.values())))
    return pairs + [(numbers[a], numbers[b]) for a, b in rest]


def _greedy(whole: Contraction) -> Pairs:
    search: Any = paths.greedy  # Its types ask for letters, but it takes any hashable label.
    count = len(whole.operands)
    waiting, pairs = list(range(count)), Pairs()
    for group in search(list(whole.operands), whole.kept, whole.sizes):
        value, *others = (waiting.pop(position) for position in sorted(group, reverse=True))
        for other in others:
            pairs.append((other, value))
            value = count + len(pairs) - 1
        waiting.append(value)
    return pairs
