"""`discover`, against every graph on a few variables and against networks that are known."""

import functools
import itertools
import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln

import mncbn
from mncbn import ModelError, NoisyOr, Table
from mncbn.learning.structure.candidates import Found, Parents
from mncbn.learning.structure.constraints import checked_constraints, compelled, group_of
from mncbn.learning.structure.graphs import find_graph
from mncbn.learning.structure.pruning import Deletion, ObservedPruning
from mncbn.learning.structure.settings import LearnSettings
from mncbn.learning.weighted import Weighted
from mncbn.queries.sample import completed
from mncbn.runtime.evidence import Evidence
from tests import reference
from tests.generators import mixed_network
from tests.networks import BINARY
from tests.shared import data_path


def family_score(cases, child, parents, kind="bic"):
    sizes = [len(cases[name].cat.categories) for name in (*parents, child)]
    counts = np.zeros(sizes)
    np.add.at(counts, tuple(cases[name].cat.codes for name in (*parents, child)), 1)
    counts = counts.reshape(-1, sizes[-1])
    if kind == "bdeu":
        cell, row = 1 / counts.size, 1 / len(counts)
        rows = gammaln(row) - gammaln(counts.sum(1) + row)
        return (gammaln(counts + cell) - gammaln(cell)).sum() + rows.sum()
    fit = sum(n * math.log(n / row.sum()) for row in counts for n in row if n)
    return fit - math.log(len(cases)) / 2 * len(counts) * (sizes[-1] - 1)


def sampled(seed, size, count):
    cases = mncbn.compile(mixed_network(seed, size)).sample(count, seed=seed)
    return cases.loc[:, cases.nunique() > 1]


def arcs_of(found):
    return set(zip(found.arcs["parent"], found.arcs["child"], strict=True))


def links_of(found):
    return set(map(frozenset, arcs_of(found)))


def drawn(models, count, seed):
    net = mncbn.Network(dict.fromkeys(models, BINARY), models)
    return mncbn.compile(net).sample(count, seed=seed)


@pytest.mark.parametrize("kind", ["bic", "bdeu"])
def test_seldom_does_any_graph_score_better(kind):
    assert sum(reaches_the_best_score(seed, kind) for seed in range(8)) >= 7


def reaches_the_best_score(seed, kind):
    cases = sampled(seed, 5, 1000)
    found = mncbn.discover(cases, score=kind, local="table")
    score = functools.cache(lambda child, parents: family_score(cases, child, parents, kind))

    def best(child, earlier):
        subsets = (itertools.combinations(sorted(earlier), n) for n in range(len(earlier) + 1))
        return max(score(child, parents) for parents in itertools.chain(*subsets))

    orders = itertools.permutations(cases)
    most = max(sum(best(name, order[:n]) for n, name in enumerate(order)) for order in orders)
    parents = found.network.parents
    assert found.score == pytest.approx(sum(score(name, parents(name)) for name in cases))
    for parent, child, gain, _ in found.arcs.itertuples(index=False):
        rest = tuple(name for name in parents(child) if name != parent)
        assert gain == pytest.approx(score(child, parents(child)) - score(child, rest))
    return found.score == pytest.approx(most)


@pytest.mark.parametrize("local", ["table", "auto"])
def test_the_order_of_the_columns_does_not_matter(local):
    cases = sampled(1, 9, 500).copy()
    cases.iloc[::7, 0] = None
    first, second = (mncbn.discover(c, local=local) for c in (cases, cases[cases.columns[::-1]]))
    assert first.arcs.equals(second.arcs)
    assert list(first.network.variables) == list(cases)


def test_directed_arcs_are_those_of_every_equivalent_graph():
    pairs = list(itertools.combinations(range(4), 2))
    for kept in itertools.product([0, 1], repeat=6):  # Every graph on four variables.
        check_directions(list(itertools.compress(pairs, kept)), [])
    rng = np.random.default_rng(0)
    for number in range(30):
        arcs = [pair for pair in itertools.combinations(range(5), 2) if rng.random() < 0.55]
        check_directions(arcs, arcs[: number % 3])


def check_directions(arcs, known):
    def colliders(graph):
        links = set(map(frozenset, graph))
        pairs = itertools.combinations(sorted(graph), 2)
        return {(a, b) for a, b in pairs if a[1] == b[1] and frozenset((a[0], b[0])) not in links}

    turned = itertools.product(*([arc] if arc in known else [arc, arc[::-1]] for arc in arcs))
    alike = [
        set(graph)
        for graph in turned
        if nx.is_directed_acyclic_graph(nx.DiGraph(graph)) and colliders(graph) == colliders(arcs)
    ]
    constraints = checked_constraints(list("01234"), {}, required=known)
    parents = [group_of(a for a, b in arcs if b == child) for child in range(5)]
    assert compelled(parents, constraints) == set.intersection(*alike)


@pytest.mark.parametrize("local", ["table", "auto"])
def test_what_the_user_knows_is_kept(local):
    cases = sampled(3, 8, 2000)
    free, (a, b, c, d, *_) = arcs_of(mncbn.discover(cases, local=local)), cases
    required, forbidden = [(d, c), (c, b)], sorted(free - {(d, c), (c, b)})[:2]
    knowledge = {"required": required, "forbidden": forbidden, "tiers": [[c, d], [a, b]]}
    found = mncbn.discover(cases, local=local, max_parents=2, **knowledge)
    assert set(required) <= arcs_of(found)
    assert arcs_of(found).isdisjoint([*forbidden, *itertools.product([a, b], [c, d])])
    assert max(len(found.network.parents(name)) for name in cases) <= 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "a -> b is forbidden too"),
        ({"required": [("a", "b")], "tiers": [["b"], ["a"]]}, "a -> b goes against the tiers"),
        ({"required": [("a", "b"), ("b", "a")]}, "cycle"),
        ({"required": [("a", "b")], "max_parents": 0}, "max_parents is 0"),
        ({"tiers": [["a"], ["a"]]}, "two tiers"),
        ({"required": ("a", "b")}, "list of pairs"),
        ({"forbidden": [("a", "c")]}, r"left out \(constant\)"),
        ({"score": "aic"}, "one of 'bic', 'bdeu'"),
    ],
)
def test_contradictions(arguments, message):
    with pytest.raises(ModelError, match=message):
        mncbn.discover({"a": BINARY, "b": BINARY, "c": ["x", "x"]}, **arguments)


@pytest.mark.parametrize(
    ("function", "sizes"),
    [
        (lambda a, b, noise: a + b, (3, 3)),
        (lambda a, b, noise: a + b, (6, 6)),
        (lambda a, b, noise: a + b + (noise < 0.3), (3, 3)),
        (lambda a, b, noise: np.where(noise < 0.02, noise * 250 // 1, a + b), (3, 3)),
        (lambda a, b, c, noise: a + b + c, (3, 3, 3)),
        (lambda a, b, noise: a * b, (3, 3)),
        (lambda a, b, noise: np.maximum(a, b), (3, 3)),
        (lambda a, b, noise: (a > 0) ^ (b > 0), (3, 3)),
    ],
    ids=["sum", "dice", "sum with noise", "sum with errors", "three", "product", "max", "xor"],
)
def test_a_function_of_independent_causes_links_none_of_them(function, sizes):
    def is_right(seed):
        rng = np.random.default_rng(seed)
        causes = dict(zip("abc", rng.integers(sizes, size=(3000, len(sizes))).T, strict=False))
        total = pd.Categorical(function(*causes.values(), rng.random(3000)))
        return arcs_of(mncbn.discover(causes | {"total": total})) == {(c, "total") for c in causes}

    assert all(map(is_right, range(2)))


def test_a_true_triangle_with_a_tree_stays():
    below = mncbn.split("b", {"on": [0.2, 0.8], "off": [0.6, 0.4]})
    models = {"a": Table([0.5, 0.5]), "b": Table([[0.8, 0.2], [0.3, 0.7]], ["a"])}
    models["y"] = mncbn.Tree(mncbn.split("a", {"on": below, "off": [0.9, 0.1]}))
    assert all(len(mncbn.discover(drawn(models, 3000, seed)).arcs) == 3 for seed in range(3))


def test_the_causes_of_a_wide_noisy_or():
    found = wrong = whole = 0
    for seed in range(2):
        rng = np.random.default_rng(seed)
        models = {f"c{n:02}": Table([1 - p, p]) for n, p in enumerate(rng.uniform(0.08, 0.25, 30))}
        causes = rng.choice(list(models), 14, replace=False).tolist()
        models["effect"] = NoisyOr(dict(zip(causes, rng.uniform(0.3, 0.8, 14), strict=True)), 0.02)
        models["sign"] = Table([[0.9, 0.1], [0.2, 0.8]], ["effect"])
        net = mncbn.discover(drawn(models, 4000, seed)).network
        found += len(set(net.parents("effect")) & set(causes))
        wrong += len(set(net.parents("effect")) - set(causes))
        whole += isinstance(net.models["effect"], NoisyOr) and "effect" in net.parents("sign")
    assert (found >= 27, wrong <= 1, whole) == (True, True, 2)


def test_a_tree_finds_parents_that_a_table_cannot_afford():
    branch = [0.1, 0.9]
    for n in range(7):
        branch = mncbn.split(f"p{n}", {"on": [0.9, 0.1][:: (-1) ** n], "off": branch})
    models = {f"p{n}": Table([0.8, 0.2]) for n in range(7)} | {"y": mncbn.Tree(branch)}
    wins = 0
    for seed in range(4):
        cases = drawn(models, 1500, seed)
        tables, compact = (mncbn.discover(cases, local=local) for local in ("table", "auto"))
        wins += len(compact.network.parents("y")) >= 6 and compact.score > tables.score + 50
    assert wins >= 3


def test_blanks_are_drawn_from_each_cases_own_posterior():
    net = mixed_network(4, 5)
    program, (first, second, *_) = mncbn.compile(net), net.variables
    rows = [{first: state} for state in net.variables[first][:2]]
    cases = program._cases(rows * 10_000, None, "raise").evidence
    drawn = completed(program._plans, cases, np.random.default_rng(0))
    for number, row in enumerate(rows):
        expected = reference.posteriors(net, row)[0][second]
        found = np.bincount(drawn[1, number :: len(rows)], minlength=len(expected)) / 10_000
        np.testing.assert_allclose(found, expected, atol=0.02)


LINK = [[0.85, 0.15], [0.2, 0.8]]


def chain_with_blanks(seed, lacking):
    """No row is complete: each lacks so many of its six cells."""
    models = {"v0": Table([0.5, 0.5])} | {f"v{n + 1}": Table(LINK, [f"v{n}"]) for n in range(5)}
    cases = drawn(models, 2000, seed)
    return cases.mask(
        np.random.default_rng(seed + 99).random(cases.shape).argsort(axis=1) < lacking
    )


def test_blanks_seldom_add_or_hide_an_arc():
    chain = {frozenset((f"v{n}", f"v{n + 1}")) for n in range(5)}
    found = (mncbn.discover(chain_with_blanks(seed, 3), local="table") for seed in range(8))
    assert sum(links_of(own) == chain for own in found) >= 7


@pytest.mark.parametrize("seed", range(3))
def test_a_doubtful_arc_gains_what_it_adds_to_the_observed_likelihood(seed):
    cases = chain_with_blanks(seed, 3).iloc[:, :3]
    codes = np.array([cases[name].cat.codes for name in cases], np.int32)
    evidence = Evidence(dict.fromkeys(cases, tuple(BINARY)), codes.T)
    triangle = Found([Parents(0, group) for group in (0, 0b1, 0b11)], [0, 1, 2])
    given, settings = Weighted(evidence, np.ones(len(cases))), LearnSettings()
    _, scores = find_graph(given, "bic", lambda *_: triangle, np.random.default_rng(0), settings)
    judge = ObservedPruning(scores, checked_constraints(list(cases), {}), False, given, settings)
    (gain,) = judge.gains(triangle, [Deletion(2, 0, 0b10, 0)]).values()

    def table(*axes):
        mass = scores.counts(axes[-1], group_of(axes[:-1])).table() + 0.5
        return mass / mass.sum(axis=-1, keepdims=True)

    def log_likelihood(last):
        joint = (table(0)[:, None] * table(0, 1))[..., None] * last
        masks = (codes[..., None] < 0) | (codes[..., None] == [0, 1])
        return np.log(np.einsum("abc,na,nb,nc->n", joint, *masks)).sum()

    added = log_likelihood(table(0, 1, 2)) - log_likelihood(table(1, 2))
    assert gain == pytest.approx(added - math.log(2000), abs=0.05)


def test_a_table_in_which_no_row_is_complete():
    found = mncbn.discover(chain_with_blanks(0, 2), local="table", bootstrap=5)
    assert (found.arcs["confidence"] == 1).sum() >= 5
    joint = mncbn.compile(found.network).joint(["v2", "v3"])
    np.testing.assert_allclose(joint / joint.sum(1, keepdims=True), LINK, atol=0.06)


def raw_table(count=400):
    rng = np.random.default_rng(0)
    age, smoker = rng.uniform(20, 80, count).round(1), rng.random(count) < 0.4
    ill = rng.random(count) < 0.05 + 0.5 * smoker + 0.4 * (age > 50)
    return pd.DataFrame(
        {
            "PatientID": rng.permutation(10 * count)[:count],
            "note": [f"seen on day {n}" for n in range(count)],
            "site": "north",
            "empty": None,
            "age": np.where(rng.random(count) < 0.1, np.nan, age),
            "children": rng.integers(4, size=count),
            "smoker": np.where(smoker, rng.choice(["yes", "yes", "yes "], count), "no"),
            "ill": ill,
        }
    )


def test_a_raw_table():
    with pytest.warns(
        UserWarning, match="'PatientID' .ids.*'note'.*'site' .constant.*'empty'"
    ) as w:
        net = mncbn.discover(raw_table(), tiers=[["age", "smoker"], ["ill"]]).network
    assert len(w) == 1
    assert isinstance(net.variables["age"], mncbn.Intervals)
    assert (net.variables["children"].numbers, net.variables["smoker"]) == (
        (0, 1, 2, 3),
        ("no", "yes"),
    )
    assert net.parents("ill") == ("age", "smoker")
    assert mncbn.compile(net).query({"age": 99, "smoker": "yes"})["ill", True] > 0.8


def test_long_codes_stay_apart():
    codes = [5, 2**60, 2**60 + 1]
    assert mncbn.discover({"x": codes * 5}).network.variables["x"] == tuple(map(str, codes))


def test_cut_points_are_not_edges():
    with pytest.raises(ModelError, match="outer edges"):
        mncbn.discover({"age": [9, 40, 70], "b": [0, 1, 1]}, bins={"age": [18, 65]})


def test_compact_models_do_not_lower_bdeu():
    cases = {"a": [0, 0, 1, 1] * 25, "b": [0, 1, 0, 1] * 25, "y": [0, 1, 1, 1] * 25}
    tables, compact = (mncbn.discover(cases, score="bdeu", local=k) for k in ("table", "auto"))
    assert compact.score >= tables.score - 1e-6


def test_an_idle_required_cause_is_paid_for():
    models = {name: Table([0.7, 0.3]) for name in "abcdz"}
    models["y"] = NoisyOr(dict(zip("abcd", [0.3, 0.5, 0.7, 0.9], strict=True)), 0.05)
    cases = mncbn.compile(mncbn.Network(dict.fromkeys(models, BINARY), models)).sample(3000, seed=0)
    found = mncbn.discover(cases, required=[("z", "y")])
    fit = found.log_likelihood[-1] * 3000
    bic = fit - math.log(3000) / 2 * found.network.num_parameters
    assert found.score == pytest.approx(bic, abs=1)


def test_a_required_parent_with_no_effect_is_known_as_unused():
    models = {name: Table([0.5, 0.5]) for name in "az"} | {"y": Table(LINK, ["a"])}
    found = mncbn.discover(drawn(models, 2000, 0), required=[("a", "y"), ("z", "y")])
    assert found.network.parents("y") == ("a", "z")
    assert found.report.loc["y", "parents_unused"] == 1


def same_numbers(first, second):
    assert dict(first.network.variables) == dict(second.network.variables)
    assert first.report["kind"].to_dict() == second.report["kind"].to_dict()
    for key, rows in first.network.params.items():
        assert first.network.parents(key) == second.network.parents(key)
        np.testing.assert_allclose(second.network.params[key], rows, atol=1e-6)
        assert first.report["bic"][key] == pytest.approx(second.report["bic"][key])


@pytest.mark.parametrize(("seed", "blank"), [(0, 0), (1, 0), (2, 0.15), (3, 0.15)])
def test_learn_gives_the_same_network_on_the_same_graph(seed, blank):
    cases = sampled(seed, 5, 600)
    rng = np.random.default_rng(seed)
    cases["size"] = cases.iloc[:, 0].cat.codes + rng.normal(size=len(cases))
    cases = cases.mask(rng.random(cases.shape) < blank)
    same = {"bins": {"size": 3}, "smoothing": 1}
    found = mncbn.discover(cases, seed=seed, **same)
    same_numbers(found, mncbn.learn(found.network, cases, smoothing=1))

    names = sorted(cases)
    graph = {name: names[max(n - 2, 0) : n] for n, name in enumerate(names)}
    arcs = [(parent, child) for child in graph for parent in graph[child]]
    others = set(itertools.permutations(names, 2)) - set(arcs)
    found = mncbn.discover(cases, required=arcs, forbidden=others, **same)
    same_numbers(found, mncbn.learn(graph, cases, **same))


@pytest.mark.parametrize("score", ["bic", "bdeu"])
def test_a_weight_counts_as_so_many_rows(score):
    cases = sampled(2, 5, 1500)
    counted = cases.value_counts().reset_index(name="n")
    by_rows = mncbn.discover(cases, score=score)
    by_weights = mncbn.discover(counted, score=score, weights="n", bootstrap=2)
    assert links_of(by_weights) == links_of(by_rows)
    assert by_weights.score == pytest.approx(by_rows.score, abs=0.5)
    assert by_weights.arcs["confidence"].max() == 1


def test_a_weight_counts_as_so_many_rows_in_the_bins():
    counted = pd.DataFrame({"x": np.arange(30) + 0.5, "n": [*range(20, 0, -1), *[0] * 10]})
    rows = counted[["x"]].loc[counted.index.repeat(counted["n"])]
    expected = mncbn.discover(rows, bins=3).network
    assert expected.table("x") == pytest.approx(1 / 3, abs=0.03)
    assert mncbn.discover(counted, weights="n", bins=3).network == expected
    assert mncbn.learn({"x": []}, counted, weights="n", bins=3).network == expected


def test_weighted_rows_with_blanks():
    counted = chain_with_blanks(0, 2).value_counts(dropna=False).reset_index(name="n")
    found = mncbn.discover(counted, weights="n", local="table")
    assert {frozenset((f"v{n}", f"v{n + 1}")) for n in range(5)} <= links_of(found)
    assert len(found.arcs) <= 6


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"max_flops": 2}, mncbn.TooLargeError, "max_flops"),
        ({"memory_limit": "lots"}, ModelError, "memory_limit"),
        ({"smoothing": -1}, ModelError, "smoothing"),
        ({"weights": "n"}, mncbn.EvidenceError, "none called 'n'"),
    ],
)
def test_the_arguments_of_fit(arguments, error, message):
    with pytest.raises(error, match=message):
        mncbn.discover(chain_with_blanks(0, 2), **arguments)


def test_many_columns_of_noise_get_few_arcs_and_a_plain_score():
    noise = np.random.default_rng(0).integers(2, size=(150, 60))
    cases = pd.DataFrame(noise).add_prefix("c")
    cases["copy"] = cases["c0"] ^ (np.arange(150) % 5 == 0)
    cases = cases.astype("category")
    found = mncbn.discover(cases, local="table")
    assert frozenset(["c0", "copy"]) in links_of(found)
    assert len(found.arcs) <= 8  # Plain BIC takes about 45.
    plain = sum(family_score(cases, name, found.network.parents(name)) for name in cases)
    assert found.score == pytest.approx(plain)


def test_alarm_scores_no_worse_than_its_true_graph():
    net = mncbn.load(data_path("bnlearn/alarm.bif.gz"))
    cases = mncbn.compile(net).sample(5000, seed=1)
    truth = sum(family_score(cases, name, net.parents(name)) for name in cases)
    assert mncbn.discover(cases, local="table").score >= truth
