"""Lowerings chosen by cost, plans specialised to the evidence, and the memory limit."""

import itertools
import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import mncbn
from benchmarks import qmr
from mncbn.compiler.lowering import graph as lowering
from mncbn.compiler.scheduling.downward import with_beliefs
from mncbn.compiler.scheduling.memory import within_memory
from mncbn.compiler.scheduling.refine import refine
from tests import reference
from tests.generators import markov_network, mixed_evidence, mixed_network, rows


def assert_exact(program, net, evidence, tolerance=1e-10):
    expected, total = reference.posteriors(net, evidence)
    if not total:
        with pytest.raises(mncbn.ImpossibleEvidenceError):
            program.query(evidence)
        return
    found = program.query(evidence)
    assert found.log_evidence == pytest.approx(np.log(total), abs=tolerance)
    for name, posterior in expected.items():
        np.testing.assert_allclose(found[name], posterior, atol=tolerance)


def grid(side, columns=None, states=2):
    rng, names = np.random.default_rng(0), {}
    for row, column in itertools.product(range(side), range(columns or side)):
        above = [(row - 1, column), (row, column - 1)]
        names[f"x{row}_{column}"] = [f"x{r}_{c}" for r, c in above if min(r, c) >= 0]
    models = {
        name: mncbn.Table(rows(rng, (states,) * len(parents), states), parents=parents)
        for name, parents in names.items()
    }
    return mncbn.Network(dict.fromkeys(names, tuple(map(str, range(states)))), models)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("nat", "tree"), [("balance", "chain"), ("decausalize", "product")])
def test_the_planners_own_lowerings(nat, tree, seed, monkeypatch):
    for usual, other in (("decausalize", nat), ("transform", tree)):
        monkeypatch.setitem(lowering.LOWERINGS, usual, lowering.LOWERINGS[other])
    net = mixed_network(
        seed, kinds=("nat", "max", "min", "tree", "default"), zeros=0.2, most_parents=6
    )
    program = mncbn.compile(net, nat="decausalize", tree="transform")
    assert_exact(program, net, mixed_evidence(seed, net))


@pytest.mark.filterwarnings("ignore:Under nat='factorize'")
@pytest.mark.parametrize("seed", range(30))
def test_factorisation(seed):
    net = mixed_network(seed, kinds=("nat", "max", "min", "or", "and"), zeros=0.3 * (seed % 2))
    assert_exact(mncbn.compile(net, nat="factorize"), net, mixed_evidence(seed, net))


@pytest.mark.parametrize("seed", range(10))
def test_factorisation_needs_no_help_without_evidence(seed):
    net = mixed_network(seed, size=5, kinds=("nat", "max", "min"))
    assert_exact(mncbn.compile(net, nat="factorize"), net, {})  # A warning would be an error.


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_cancellation_is_detected_and_mended(dtype):
    findings = {f"f{n}": mncbn.NoisyOr({"d": 0.05}, leak=0.001) for n in range(12)}
    models = {"d": mncbn.Table([0.999, 0.001]), **findings}
    net = mncbn.Network({name: ["off", "on"] for name in models}, models)
    program = mncbn.compile(net, nat="factorize", dtype=dtype)
    with pytest.warns(UserWarning, match="cancellation spoiled 1 of 1"):
        found = program.query(dict.fromkeys(findings, "on"))
    assert np.exp(found.log_evidence) == pytest.approx(3.0600622416e-19, rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_auto_costs_no_more_than_any_fixed_method(seed):
    net = mixed_network(seed, size=16, kinds=("nat", "tree", "table"), most_parents=7)
    fixed = itertools.product(["decausalize", "normalize"], ["transform", "leaf", "normalize"])
    least = min(mncbn.compile(net, nat=nat, tree=tree).cost.flops for nat, tree in fixed)
    program = mncbn.compile(net)
    assert program.cost.flops <= least
    assert f"at {program.cost.flops:,} multiply-adds" in program.explain().partition("Chosen")[2]
    assert program.explain() == mncbn.compile(net).explain()


@pytest.mark.parametrize("seed", range(10))
def test_refining_changes_no_answer(seed, monkeypatch):
    monkeypatch.setattr(
        "mncbn.compiler.driver.with_beliefs",
        lambda up, scopes: with_beliefs(refine(up, 2000), scopes),
    )
    net = mixed_network(seed, zeros=0.2)
    assert_exact(mncbn.compile(net, nat="decausalize", tree="leaf"), net, mixed_evidence(seed, net))


@pytest.mark.usefixtures("hasty")
def test_a_two_layer_model_too_wide_for_any_evidence():
    case = qmr.generate(100, 600, 9000, negative=12, positive=5, causes=(15, 30))
    program = mncbn.compile(case.net, targets=case.diseases, nat="decausalize", max_flops=10**5)
    with pytest.raises(mncbn.TooLargeError):
        program.warmup()
    found, sweep = program.query(case.evidence), qmr.Sweep(case)
    assert found.log_evidence == pytest.approx(np.log(sweep.evidence()), abs=1e-10)
    assert {name: p[1] for name, p in found.items()} == pytest.approx(sweep.posteriors(), rel=1e-9)


def test_a_dense_network_is_refused_without_a_search(monkeypatch):
    case = qmr.generate(100, 600, 9000)
    monkeypatch.setattr("mncbn.compiler.driver.cheapest", None)
    with pytest.raises(mncbn.TooLargeError, match=r"at least \d+ of these densely linked.*'d\d+'"):
        mncbn.compile(case.net).explain()


@pytest.mark.usefixtures("hasty")
def test_a_plan_that_relies_on_zeros_is_not_reused_once_they_are_filled():
    net = grid(6)
    copying = {name: np.eye(2)[np.arange(len(rows)) % 2] for name, rows in net.params.items()}
    del copying["x0_0"]
    evidence = {"x0_0": "1"}
    program = mncbn.compile(net.with_params(copying), max_flops=2000)
    assert program.query(evidence)["x5_5"].tolist() == [0, 1]
    with pytest.raises(mncbn.TooLargeError):
        program.with_params(net.params).query(evidence)


@pytest.mark.usefixtures("hasty")
def test_cases_of_one_pattern_share_a_plan(planned):
    net, wall = grid(8), sorted({f"x{a}_{b}" for i in range(8) for a, b in ((i, 4), (4, i))})
    rng = np.random.default_rng(0)
    cases = {name: rng.choice(["0", "1"], 30) for name in wall}
    free = mncbn.compile(net)
    expected = free.query_batch(cases)
    planned.clear()
    found = mncbn.compile(net, max_flops=free.cost.flops // 3).query_batch(cases)
    assert planned[-1].hard == set(wall)
    assert len(planned) <= 4  # A quick plan and a thorough one, for any evidence and for this.
    for name in net.variables:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-12)


@pytest.mark.filterwarnings("ignore:.*probability zero")
@pytest.mark.parametrize("seed", range(12))
def test_specialised_plans_answer_every_kind_of_query(seed, settings):
    settings(specialise="states" if seed % 3 else "variables")
    if seed % 2:
        settings(largest_inspected=8)
    net = mixed_network(seed, size=6, zeros=0.3) if seed < 9 else markov_network(seed, zeros=0.1)
    program = mncbn.compile(net, nat="decausalize", tree="transform")
    evidence, names = mixed_evidence(seed, net, share=0.5), list(net.variables)
    assert_exact(program, net, evidence)
    if (joint := reference.joint(net, evidence)).any():
        pair = joint.sum(axis=tuple(range(2, joint.ndim)))
        np.testing.assert_allclose(
            program.joint(names[:2], evidence), pair / pair.sum(), atol=1e-12
        )
        assert program.map(names[:2], evidence).log_probability == pytest.approx(np.log(pair.max()))
        assert program.mpe(evidence).log_probability == pytest.approx(np.log(joint.max()))
        draws = program.sample(50, evidence, seed=0)
        assert joint[tuple(draws[name].cat.codes for name in names)].all()

    first, last = (net.variables[name][end] for name, end in zip(names, (0, -1), strict=False))
    cases = [(first, None), (None, last), (first, last), (first, None)]
    found = program.query_batch(dict(zip(names, zip(*cases, strict=True), strict=False)))
    totals = [
        reference.joint(net, {n: s for n, s in zip(names, case, strict=False) if s}).sum()
        for case in cases
    ]
    np.testing.assert_allclose(np.exp(found.log_evidence), totals)


@pytest.mark.parametrize(
    ("net", "share", "means"),
    [
        (grid(5, columns=14, states=5), 1.5, r"again in the downward sweep\.$"),
        (grid(6, states=5), 2, "depth first, and runs once for each of the 5 states"),
        (grid(6, states=5), 3.5, "downward sweep, and runs once for each"),
    ],
    ids=["recomputing", "slicing", "both"],
)
@pytest.mark.usefixtures("hasty")
def test_the_memory_limit_is_kept(net, share, means):
    evidence = {"x4_5": "1", "x4_0": {"0", "3"}, "x2_2": [0.2, 0.9, 0, 1, 3]}
    free = mncbn.compile(net, backend="numpy")
    expected, limit = free.query(evidence), free.cost.peak_bytes // share
    program = mncbn.compile(net, memory_limit=limit)
    assert program.cost.peak_bytes <= limit
    assert re.search(means, program.explain(evidence), re.MULTILINE)
    program.query(evidence)
    tracemalloc.start()
    try:
        found = program.query(evidence)
        assert tracemalloc.get_traced_memory()[1] <= limit + 2**16  # Python's own objects
    finally:
        tracemalloc.stop()
    assert found.log_evidence == pytest.approx(expected.log_evidence, abs=1e-12)
    for name in net.variables:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-12)


@pytest.mark.parametrize(("dtype", "rare"), [("float64", 1e-200), ("float32", 1e-25)])
@pytest.mark.usefixtures("hasty")
def test_slices_add_up_beyond_the_range_of_floats(dtype, rare, monkeypatch):
    plain, weights = grid(4, states=4), [1, 2, 0, 4]
    signs = {
        name: mncbn.Table([[1, rare * weight] for weight in weights], parents=[parent])
        for name, parent in {"a": "x3_3", "b": "x1_2"}.items()
    }
    net = mncbn.Network(
        {**plain.variables, **dict.fromkeys(signs, ("0", "1"))}, plain.models | signs
    )
    expected = mncbn.compile(plain).query({"x3_3": weights, "x1_2": weights})

    def halved(whole, limits, itemsize, comfortable):
        half = replace(limits, memory=whole.footprint.peak_bytes(itemsize) // 2)
        return within_memory(whole, half, itemsize, comfortable)

    monkeypatch.setattr("mncbn.compiler.driver.within_memory", halved)
    program = mncbn.compile(net, dtype=dtype)
    assert "once for each" in program.explain()
    found = program.query({"a": "1", "b": "1"})
    assert found.log_evidence == pytest.approx(expected.log_evidence + 2 * np.log(rare))
    for name in plain.variables:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-6)
    with pytest.raises(mncbn.ImpossibleEvidenceError):
        program.query({"a": "1", "x3_3": "2"})


@pytest.mark.usefixtures("hasty")
def test_slicing_stops_at_max_flops():
    net = grid(6, states=5)
    free = mncbn.compile(net).cost
    limit = free.peak_bytes // 4
    sliced = mncbn.compile(net, memory_limit=limit).cost
    assert sliced.peak_bytes <= limit
    program = mncbn.compile(net, memory_limit=limit, max_flops=(free.flops + sliced.flops) // 2)
    with pytest.raises(mncbn.TooLargeError, match="memory_limit"):
        program.query()
