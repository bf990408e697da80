"""`discover` and `learn` on sequences, against the network that made them."""

import numpy as np
import pandas as pd
import pytest

import mncbn
from mncbn import EvidenceError, ModelError, Table
from mncbn.cli import main
from tests.networks import BINARY

STAYS, FOLLOWS = [[0.85, 0.15], [0.2, 0.8]], [[0.8, 0.2], [0.25, 0.75]]
NET = mncbn.DynamicNetwork(
    dict.fromkeys("xyzn", BINARY),
    {
        "x": Table(STAYS, ["x[-1]"]),
        "y": Table(FOLLOWS, ["x"]),
        "z": Table(FOLLOWS, ["y[-2]"]),
        "n": Table([0.5, 0.5]),
    },
    {"x": Table([0.9, 0.1]), "z": Table([0.3, 0.7])},
)
PROGRAM = mncbn.compile(NET)


def graph_of(net):
    return {key: net.parents(key) for key in net.params}


def drawn(seed, blank=0.0, steps=20, n=100):
    table = PROGRAM.sample(steps, n=n, seed=seed)
    cells = table[list("xyzn")]
    return table.assign(**cells.mask(np.random.default_rng(seed).random(cells.shape) < blank))


@pytest.mark.parametrize(("blank", "seeds", "least"), [(0, 5, 4), (0.2, 3, 2)])
def test_the_graph_is_recovered(blank, seeds, least):
    found = [mncbn.discover(drawn(seed, blank), lags=2) for seed in range(seeds)]
    right = [own for own in found if graph_of(own.network) == graph_of(NET)]
    assert len(right) >= least
    for own in right:
        assert own.arcs["directed"].all()
        for key in NET.params:
            assert own.network.table(key) == pytest.approx(NET.table(key), abs=0.12)


@pytest.mark.parametrize("blank", [0, 0.1])
def test_learn_gives_the_same_network(blank):
    table = drawn(0, blank, n=40)
    found = mncbn.discover(table, lags=2)
    graph = {name: found.network.parents(name) for name in "xyzn"}
    for given in (found.network, graph):
        assert mncbn.learn(given, table).network == found.network


def test_the_rows_may_come_in_any_order_under_any_name():
    table = drawn(1, n=30)
    expected = mncbn.discover(table, lags=2, local="table")
    shuffled = table.sample(frac=1, random_state=0).rename(columns={"sequence": "unit"})
    interleaved = table.sort_values("step", kind="stable").drop(columns="step")
    for found in (
        mncbn.discover(shuffled, lags=2, by="unit", local="table"),
        mncbn.discover(interleaved, lags=2, local="table"),
        mncbn.discover(table.set_index(["sequence", "step"]), lags=2, local="table"),
    ):
        pd.testing.assert_frame_equal(found.arcs, expected.arcs)


def test_the_score_is_the_bic_of_counts_that_stay_within_a_sequence():
    table = drawn(0, steps=4, n=200)[["sequence", "x"]]
    found = mncbn.discover(table, lags=1, smoothing=0)
    pairs = pd.crosstab(table.groupby("sequence")["x"].shift(), table["x"]).to_numpy()
    firsts = table.groupby("sequence")["x"].first().value_counts().to_numpy()
    rows = pairs / pairs.sum(axis=1, keepdims=True)
    assert found.network.table("x") == pytest.approx(rows)
    fit = np.vdot(pairs, np.log(rows)) + firsts @ np.log(firsts / 200)
    assert found.score == pytest.approx(fit - np.log(600) - np.log(200) / 2)


@pytest.mark.parametrize("local", ["auto", "table"])
def test_the_score_covers_every_step_of_every_variable(local):
    arcs = [("x[-1]", "x"), ("x", "y"), ("y[-2]", "z")]
    others = [(n + lag, c) for n in "xyzn" for lag in ("", "[-1]", "[-2]") for c in "xyzn"]
    graph = {"required": arcs, "forbidden": set(others) - set(arcs)}
    found = mncbn.discover(drawn(0, steps=4, n=200), lags=2, local=local, smoothing=0, **graph)
    steps = {"x": 3, "y": 4, "z": 2, "n": 4, "x[0]": 1, "z[0]": 2}
    price = sum(len(found.network.params[key]) * np.log(200 * n) / 2 for key, n in steps.items())
    assert found.score == pytest.approx(800 * found.log_likelihood[-1] - price)


def test_a_long_lag_takes_no_cases_from_the_other_families():
    # Of some 600 steps, only the last two of the first sequence have a step 6 before them.
    table = drawn(0, steps=8, n=100).query("step < 6 or sequence == 0")
    learned = mncbn.learn({"y": ["x"], "z": ["y[-6]"]}, table)
    assert learned.network.table("y") == pytest.approx(NET.table("y"), abs=0.1)
    alone = mncbn.learn({"y": ["x"]}, table)
    assert learned.report.loc["y", "bic"] == pytest.approx(alone.report.loc["y", "bic"])


def test_constraints_name_lags():
    knowledge = {"required": [("n[-1]", "n")], "forbidden": [("y[-2]", "z")]}
    net = mncbn.discover(drawn(0, n=30), lags=2, **knowledge).network
    assert "n[-1]" in net.parents("n")
    assert "y[-2]" not in net.parents("z")


def test_each_initial_model_learns_from_its_own_step():
    table = pd.DataFrame({"sequence": np.arange(40).repeat(3), "x": ["a", "b", "a"] * 40})
    net = mncbn.learn({"x": ["x[-2]"], "x[0]": [], "x[1]": []}, table, smoothing=0).network
    assert [net.table(key).tolist() for key in ("x[0]", "x[1]")] == [[1, 0], [0, 1]]


def test_an_earlier_step_is_a_root_and_no_initial_model():
    table = {"x": list("aabbabab")}
    listed = mncbn.learn({"x": ["x[-2]"], "x[-1]": []}, table)
    assert listed.network == mncbn.learn({"x": ["x[-2]"]}, table).network
    for key in ("x[-1]", "x[2]"):
        with pytest.raises(ModelError, match="count up from"):
            mncbn.learn({"x": ["x[-2]"], key: ["x[-2]"]}, table)


def test_a_column_that_was_lagged_by_hand_is_a_plain_variable():
    learned = mncbn.learn({"x": ["x[-1]"]}, {"x": BINARY, "x[-1]": BINARY})
    assert isinstance(learned.network, mncbn.Network)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"by": "sequence"}, ModelError, "needs lags"),
        ({"lags": 3}, EvidenceError, "more than 3 steps"),
        ({"lags": 10**9}, mncbn.TooLargeError, "fewer lags"),
        ({"lags": 1, "required": [("x", "y[-1]")]}, ModelError, "ends at an earlier step"),
        ({"lags": 1, "required": [("x[-2]", "y")]}, ModelError, "is no variable"),
        ({"lags": 1, "weights": range(60)}, EvidenceError, "whole sequence"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        mncbn.discover(drawn(0, steps=3, n=20), **arguments)


def test_learn_refuses_what_is_no_chance_variable_of_each_row():
    models = {"x": Table([0.5, 0.5])}
    static = mncbn.DynamicNetwork({"x": BINARY}, models, static=["x"])
    with pytest.raises(ModelError, match="static='x'"):
        mncbn.learn(static, {"x": BINARY})
    utilities = {"u": mncbn.Utility([0, 1], ["d"])}
    diagram = mncbn.InfluenceDiagram(dict.fromkeys("xd", BINARY), models, {"d": []}, utilities)
    with pytest.raises(ModelError, match="decisions='d'"):
        mncbn.learn(diagram, {"x": BINARY, "d": BINARY})


def test_the_command(tmp_path):
    data, model = tmp_path / "steps.csv", tmp_path / "found.mncbn"
    table = drawn(0, n=30).rename(columns={"sequence": "unit"}).assign(times=2)
    table.to_csv(data, index=False)
    options = "--lags 2 --by unit --weights times --smoothing 1 --required N[-1],n --max-flops 1e9"
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["learn", str(data), "-o", str(model), *options.split()])
    same = {"weights": "times", "smoothing": 1, "required": [("n[-1]", "n")]}
    found = mncbn.discover(mncbn.read_cases(data), lags=2, by="unit", **same)
    assert mncbn.load(model) == found.network
