"""Orders of contractions use every operand once, and the exact search finds the cheapest."""

import itertools
import random

import pytest

from mncbn.compiler.scheduling.pairing import Contraction, in_turn, searched
from mncbn.ir.plan.steps import CASE


def contraction(count, seed):
    rng = random.Random(seed)
    sizes = {CASE: 64} | {label: rng.randint(2, 5) for label in range(9)}
    operands = [frozenset(rng.sample(list(sizes), rng.randint(1, 4))) for _ in range(count)]
    return Contraction(operands, frozenset().union(*operands) & {CASE, 0, 1}, sizes)


def every_order(waiting, following):
    if len(waiting) == 1:
        yield []
    for pair in itertools.combinations(waiting, 2):
        for rest in every_order(waiting - set(pair) | {following}, following + 1):
            yield [pair, *rest]


@pytest.mark.parametrize("seed", range(12))
def test_few_operands_get_the_cheapest_order(seed):
    count = 3 + seed % 3
    whole = contraction(count, seed)
    least = min(map(whole.total_price, every_order(set(range(count)), count)))
    assert whole.total_price(searched(whole, 5, second_opinion=False)) == least


@pytest.mark.parametrize("count", [1, 2, 6, 20, 80])
def test_each_value_is_used_once_after_it_is_made(count):
    whole = contraction(count, count)
    own, either = (searched(whole, 4, second_opinion=asked) for asked in (False, True))
    assert whole.total_price(either) <= whole.total_price(own)
    for pairs in (own, either, in_turn(range(count))):
        assert sorted(itertools.chain(*pairs)) == list(range(2 * count - 2))
        assert all(max(pair) < made for made, pair in enumerate(pairs, count))
