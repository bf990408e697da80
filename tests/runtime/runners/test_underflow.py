"""Evidence far less probable than the smallest float is answered as exactly as any other."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mncbn
from tests import reference
from tests.backends import BACKENDS
from tests.generators import mixed_network
from tests.networks import BINARY, chain, naive_bayes, pair

TOLERANCE = {"float32": 2e-5, "float64": 1e-10}
#: For each precision, a chance that it holds, and whose cube it does not.
RARE = {"float32": 1e-20, "float64": 1e-150}


def assert_close(found, expected, dtype):
    assert found.dtype == dtype
    assert_allclose(found, expected, rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype])


def alternating(length):
    return {f"x{i}": BINARY[i % 2] for i in range(length)}


def for_and_against(count):
    return {f"f{i}": BINARY[i < count] for i in range(2 * count)}


@functools.cache
def long_chain():
    return chain(5000, [[0.9, 0.1], [0.1, 0.9]])


def test_a_chain_of_5000_observed_steps(dtype):
    program = mncbn.compile(long_chain(), targets=["x2501"], dtype=dtype, backend="numpy")
    case = {**alternating(5000), "x2501": None}
    found = program.query(case)
    expected = np.log(0.5) + 4997 * np.log(0.1) + np.log(0.82)
    assert found.log_evidence == pytest.approx(expected, rel=TOLERANCE[dtype])
    assert_close(found["x2501"], [0.81 / 0.82, 0.01 / 0.82], dtype)


def test_a_chain_of_5000_observed_steps_as_a_pure_function():
    program = mncbn.compile(long_chain())
    found = program.log_evidence(program.params, program.encode(alternating(5000)))
    assert_close(found, np.log(0.5) + 4999 * np.log(0.1), "float32")


def test_a_short_chain_of_rare_steps_under_jit(dtype):
    rare = RARE[dtype]
    program = mncbn.compile(chain(6, [[1, rare], [rare, 1]]))
    function = jax.jit(jax.value_and_grad(program.log_evidence))
    value, gradient = function(program.params, program.encode(alternating(6)))
    assert_close(value, np.log(0.5) + 5 * np.log(rare), dtype)
    assert_close(gradient["x0"], [[1, -1]], dtype)
    assert_close(gradient["x3"], [[-1, 1 / rare], [0, 0]], dtype)


def test_200_findings_for_and_200_against_leave_the_prior(dtype):
    program = mncbn.compile(naive_bayes(400, 0.01), targets=["c"], dtype=dtype, backend="numpy")
    case, expected = for_and_against(200), 200 * np.log(0.99 * 0.01)
    found = program.query(case)
    assert_close(found["c"], [0.3, 0.7], dtype)
    assert found.log_evidence == pytest.approx(expected, rel=TOLERANCE[dtype])

    batch = program.query_batch([{}, case, {"f0": "on"}])
    assert_close(batch["c"], [[0.3, 0.7], [0.3, 0.7], [0.003 / 0.696, 0.693 / 0.696]], dtype)
    assert_close(batch.log_evidence, [0, expected, np.log(0.696)], dtype)

    params, masks = program.params, program.encode(case)
    assert_close(program.marginals(params, masks)["c"], [0.3, 0.7], dtype)
    gradient = jax.grad(lambda rows: program.log_evidence({**params, "f7": rows}, masks))
    assert_close(gradient(params["f7"]), [[-0.3, 29.7], [-0.7, 0.7 / 99]], dtype)


def test_the_jax_executor_mends_only_the_cases_that_need_it(dtype):
    rare = RARE[dtype]
    program = mncbn.compile(naive_bayes(6, rare), targets=["c"], dtype=dtype, backend="jax")
    batch = program.query_batch([{"f0": "on"}, for_and_against(3), {}] * 1000)
    assert_close(batch["c"], [[0, 1], [0.3, 0.7], [0.3, 0.7]] * 1000, dtype)
    assert_close(batch.log_evidence, [np.log(0.7), 3 * np.log(rare), 0] * 1000, dtype)


def test_posteriors_and_their_gradients_under_jit_and_vmap(dtype):
    program = mncbn.compile(naive_bayes(6, RARE[dtype]), targets=["c"])
    masks = program.encode([for_and_against(3), {}] * 1500)

    def total(params, masks):
        posteriors = jax.vmap(program.marginals, (None, 0))(params, masks)["c"]
        return posteriors[:, 1].mean(), posteriors

    gradient, posteriors = jax.jit(jax.grad(total, has_aux=True))(program.params, masks)
    assert_close(posteriors, [[0.3, 0.7]] * 3000, dtype)
    assert_close(gradient["c"], [[-0.7, 0.3]], dtype)


def test_second_derivatives(dtype):
    """The conflict scales P(evidence) and changes nothing else, so no derivative may notice it."""
    program = mncbn.compile(pair(rows=np.eye(2)))

    def log_evidence(logits):
        masks = {"a": np.array([0, -5000.0]), "b": np.array([-5000.0, 1])}
        params = {**program.params, **program.from_logits({"a": logits})}
        return program.log_evidence(params, masks, log_masks=True)

    posterior = 0.3 / (0.3 + 0.7 * np.e)
    curvature = (posterior * (1 - posterior) - 0.21) * np.array([[1, -1], [-1, 1]])
    found = jax.jit(jax.hessian(log_evidence))(program.logits["a"])
    assert_close(found.reshape(2, 2), curvature, dtype)


def test_a_derivative_that_overflows_at_a_zero_spoils_no_other(dtype):
    """The findings all but prove a class whose prior is zero."""
    program = mncbn.compile(naive_bayes(3, RARE[dtype], prior=[1.0, 0.0]))
    masks = program.encode({f"f{i}": "on" for i in range(3)})
    by_params = jax.jit(jax.grad(program.log_evidence))(program.params, masks)
    assert_close(by_params["c"], [[0, np.inf]], dtype)
    by_logits = jax.jit(jax.grad(lambda x: program.log_evidence(program.from_logits(x), masks)))
    gradient = by_logits(program.logits)
    assert_close(gradient["c"], [[0, 0]], dtype)
    assert_close(gradient["f0"], [[-1, 1], [0, 0]], dtype)


@pytest.mark.parametrize(
    ("on_a", "on_b", "log_scale"),
    [
        ([1e-300, 1e-300], [2e-300, 2e-300], np.log(2) - 600 * np.log(10)),
        ([1e300, 1e300], [2e300, 2e300], np.log(2) + 600 * np.log(10)),
        ([1e300, 1e-300], [1e-300, 1e300], 0),
        ([1, 1e-60], [1e-60, 1], -60 * np.log(10)),
        ([1, 5e-324], [5e-324, 1], np.log(5e-324)),
    ],
)
def test_extreme_likelihoods(on_a, on_b, log_scale, dtype):
    program = mncbn.compile(pair(rows=np.eye(2)), dtype=dtype)
    case = {"a": on_a, "b": on_b}
    found, batch = program.query(case), program.query_batch([case, {}])
    point = program.params, program.encode(case)
    for posterior in (found["a"], batch["a"][0], program.marginals(*point)["a"]):
        assert_close(posterior, [0.3, 0.7], dtype)
    logs = [found.log_evidence, batch.log_evidence[0], program.log_evidence(*point)]
    # Where the scales cancel, the error is relative to them.
    assert_allclose(logs, log_scale, rtol=TOLERANCE[dtype], atol=50 * TOLERANCE[dtype])


def test_conflicting_log_masks(dtype):
    program = mncbn.compile(pair(rows=np.eye(2)))

    def answers(depth):
        point = program.params, {"a": np.array([0, -depth]), "b": np.array([-depth, 0])}
        return [f(*point, log_masks=True) for f in (program.marginals, program.log_evidence)]

    for depth in (1e3, 1e9):
        posteriors, log_evidence = answers(depth)
        assert_close(posteriors["a"], [0.3, 0.7], dtype)
        assert_close(log_evidence, -depth, dtype)
    for stand_in_for_infinity in (1e30, float(np.finfo(dtype).max)):
        posteriors, log_evidence = answers(stand_in_for_infinity)
        assert np.isnan(posteriors["a"]).all()
        assert log_evidence == -np.inf


def test_a_parameter_below_the_smallest_float32_is_not_zero():
    program = mncbn.compile(pair(rows=[[1, 1e-60], [1, 3e-60]]), dtype="float32")
    found = program.query({"b": "on"})
    assert_close(found["a"], [0.125, 0.875], "float32")
    assert found.log_evidence == pytest.approx(np.log(2.4e-60))


@pytest.mark.filterwarnings("ignore:.*cases have probability zero")
@pytest.mark.parametrize("seed", range(20))
def test_random_networks_beside_a_conflict_equal_enumeration(seed):
    """Two copies of one variable, weighted against each other, only scale P(evidence)."""
    net = mixed_network(seed, size=6, zeros=0.4)
    both = mncbn.Network(
        {**net.variables, **pair().variables}, {**net.models, **pair(rows=np.eye(2)).models}
    )
    conflict = {"a": [1e300, 1e-300], "b": [1e-300, 1e300]}
    cases = [{"v5": state, "v4": "s0"} for state in net.variables["v5"]]
    program = mncbn.compile(both, nat="decausalize", tree=["transform", "leaf"][seed % 2])
    batch = program.query_batch([{**case, **conflict} for case in cases])
    for row, case in enumerate(cases):
        marginals, probability = reference.posteriors(net, case)
        assert batch.impossible[row] == (probability == 0)
        assert_allclose(np.exp(batch.log_evidence[row]), probability, rtol=1e-10)
        for name in marginals or ():
            assert_allclose(batch[name][row], marginals[name], atol=1e-10)


@pytest.mark.parametrize("backend", [backend for backend in BACKENDS if backend != "jax"])
@pytest.mark.parametrize("findings", [200, 1200])
def test_a_batch_with_hundreds_of_findings_skips_small_numbers(backend, findings, monkeypatch):
    from mncbn.runtime.runners import runner

    rng, names, runs = np.random.default_rng(0), [f"y{n}" for n in range(findings)], []
    tables, states = rng.dirichlet([9, 9], (findings, 2)), rng.integers(2, size=(640, findings))
    models = {name: mncbn.Table(rows, ["h"]) for name, rows in zip(names, tables, strict=True)}
    models["h"] = mncbn.Table([0.5, 0.5])
    net = mncbn.Network(dict.fromkeys(models, ("a", "b")), models)

    def counting(executor, shared, cases, count, run=runner.run_chunks):
        runs.append((executor.executable.target.itemsize, count))
        return run(executor, shared, cases, count)

    monkeypatch.setattr(runner, "run_chunks", counting)
    program = mncbn.compile(net, targets=["h"], observed=names, dtype="float32", backend=backend)
    found = program.query_batch(indices=states)["h"]
    joint = (2 * tables[range(findings), :, states]).prod(1)
    (itemsize,) = [size for size, count in runs if count == 640]
    assert (itemsize > 8) == (findings == 1200)
    assert found.dtype == np.float32
    assert_allclose(found, joint / joint.sum(axis=1, keepdims=True), atol=1e-6)
