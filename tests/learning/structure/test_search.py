"""The parts of the search over orders, each against a plain way to the same answer."""

import random

import networkx as nx
import numpy as np
import pytest

import mncbn
from mncbn.learning.structure import scores
from mncbn.learning.structure.candidates import Parents, ParentSearch
from mncbn.learning.structure.constraints import checked_constraints, group_of, members
from mncbn.learning.structure.orders import VariableOrder, crossed, total
from mncbn.learning.weighted import Weighted
from mncbn.runtime.evidence import Evidence
from tests.backends import needs_kernels
from tests.learning.structure.test_discover import sampled


@pytest.mark.parametrize("seed", range(3))
def test_moves_keep_the_families_that_the_order_gives(seed):
    cases, rng = sampled(seed, 10, 500), random.Random(seed)
    variables = {name: tuple(cases[name].cat.categories) for name in cases}
    evidence = Evidence(variables, np.array([cases[name].cat.codes for name in cases]).T)
    table = scores.Scores(Weighted(evidence, np.ones(len(cases))), "bic")
    names = list(variables)
    constraints = checked_constraints(names, {}, required=[(names[4], names[1])])
    families = [ParentSearch(n, table, constraints) for n in range(len(names))]
    for own in families:
        group = own.required | group_of(rng.sample(sorted(set(range(5)) - {own.child}), 2))
        own.offer(Parents(table.of(own.child, own.required) + 50, group))
    order = VariableOrder(families, 1e-8, rng)
    order.arrange(constraints.order)
    for _ in range(20):
        before = total(order.graph())
        gain = order.climb([rng.randrange(len(names))])
        assert total(order.graph()) == pytest.approx(before + gain, abs=1e-6)
        order.shake()
        assert total(order.graph()) > before - 1e-6
        placed = order.variables()
        afresh = {v: families[v].best(group_of(placed[:n])) for n, v in enumerate(placed)}
        assert dict(enumerate(order.graph())) == afresh
        assert placed.index(4) < placed.index(1)


def test_no_parent_that_would_gain_is_thought_too_costly():
    rng, sizes, left_out = np.random.default_rng(0), [3, 2, 4, 12, 30], 0
    codes = rng.integers(sizes, size=(300, 5))
    codes[:, 0] = codes[:, 3] % 3
    variables = {str(n): tuple(map(str, range(size))) for n, size in enumerate(sizes)}
    table = scores.Scores(Weighted(Evidence(variables, codes), np.ones(300)), "bic")
    for group in range(0, 32, 2):
        others, score = np.array(list(members(30 & ~group)), int), table.of(0, group)
        kept = table.affordable(0, group, others, score)
        assert set(others[table.with_each(0, group, others) > score]) <= set(kept)
        left_out += len(others) - len(kept)
    assert left_out > 10


def test_crossed_graphs_have_no_cycle_and_score_no_worse():
    rng, gains = np.random.default_rng(0), 0
    worth = rng.normal(size=(8, 2**8))

    def drawn():
        order = rng.permutation(8).tolist()
        groups = {
            v: group_of(p for p in order[:n] if rng.random() < 0.3) for n, v in enumerate(order)
        }
        return [Parents(worth[v, groups[v]], groups[v]) for v in range(8)]

    for first, second in ((drawn(), drawn()) for _ in range(100)):
        graph = crossed(first, second)
        arcs = [(parent, child) for child in range(8) for parent in members(graph[child].group)]
        assert nx.is_directed_acyclic_graph(nx.DiGraph(arcs))
        assert all(own in pair for own, *pair in zip(graph, first, second, strict=True))
        assert total(graph) >= max(total(first), total(second))
        gains += total(graph) > max(total(first), total(second))
    assert gains > 80


@needs_kernels
@pytest.mark.parametrize("score", ["bic", "bdeu"])
def test_the_kernels_do_not_change_the_graph(score, monkeypatch):
    cases = sampled(2, 12, 700)
    native = mncbn.discover(cases, score=score, local="table")
    monkeypatch.setattr(scores, "instruction_sets", tuple)
    assert mncbn.discover(cases, score=score, local="table").arcs.equals(native.arcs)
