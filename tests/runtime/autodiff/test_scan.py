"""The pure functions over strides of steps, against the forward algorithm in logarithms."""

from decimal import Decimal, localcontext
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import logsumexp
from numpy.testing import assert_allclose

import mncbn
from tests.backends import needs_kernels
from tests.generators import dynamic_network
from tests.networks import hidden_markov

pytestmark = needs_kernels

RNG = np.random.default_rng(0)
HMM = hidden_markov(*(RNG.dirichlet(np.ones(n), rows) for n, rows in [(3, ()), (3, 3), (4, 3)]))


def forward(logits, log_mask):
    rows = jax.tree.map(jax.nn.log_softmax, logits)

    def step(prior, now):
        joint = prior + logsumexp(rows["y"] + now, axis=1)
        return logsumexp(joint[:, None] + rows["x"], axis=0), None

    return logsumexp(jax.lax.scan(step, rows["x[0]"][0], log_mask)[0])


def in_logs(net):
    pure = mncbn.compile(net).pure
    return lambda logits, log_mask: pure.log_evidence(
        logits, {"y": log_mask}, log_masks=True, log_params=True
    )


def with_gradients(function, *arguments):
    each = jax.vmap(function, (None, 0))
    return jax.tree.leaves(
        jax.jit(jax.value_and_grad(lambda *given: each(*given).sum(), (0, 1)))(*arguments)
    )


@pytest.mark.parametrize(("steps", "scale"), [(1, 1), (7, 1), (65, 1), (101, 1), (101, 150)])
def test_any_length_and_any_range_in_float32(steps, scale):
    rng = np.random.default_rng(steps)
    logits = {k: scale * rng.normal(size=v.shape).astype("f4") for k, v in HMM.params.items()}
    masks = scale * rng.normal(size=(3, steps, 4)).astype("f4")
    with jax.enable_x64(True):
        expected = with_gradients(forward, *jax.tree.map(np.float64, (logits, masks)))
    found = with_gradients(in_logs(HMM), logits, masks)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=2e-5, atol=3e-5 * scale)


def test_second_derivatives():
    masks = np.random.default_rng(1).normal(size=(70, 4))
    with jax.enable_x64(True):
        logits = jax.tree.map(np.log, dict(HMM.params))
        found, expected = (jax.jit(jax.hessian(f))(logits, masks) for f in (in_logs(HMM), forward))
    for ours, theirs in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        assert_allclose(ours, theirs, atol=1e-10)


def test_an_impossible_or_bad_step_spoils_only_its_own_sequence():
    masks = np.zeros((71, 70, 4), "f4")
    masks[range(70), range(70)] = -np.inf
    logits = jax.tree.map(np.log, dict(HMM.params))
    each = jax.jit(jax.vmap(jax.value_and_grad(in_logs(HMM), 1), (None, 0)))
    logs, slopes = map(np.asarray, each(logits, masks))
    assert_allclose(logs, [-np.inf] * 70 + [0], atol=1e-4)
    assert not slopes[:70].any()
    assert_allclose(slopes[70], jax.grad(forward, 1)(logits, masks[70]), atol=1e-4)
    logs, _ = each(logits, jnp.where(masks < 0, np.nan, masks))
    assert_allclose(logs, [np.nan] * 70 + [0], atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_every_kind_of_model_and_lag_against_smoothing(seed, settings):
    settings(stride_plan_length=1000)
    net = dynamic_network(seed, zeros=0.2)
    masks = {"v1": np.random.default_rng(seed).random((53, len(net.variables["v1"])))}
    smoothed = mncbn.compile(net, backend="numpy").smooth(masks)
    pure = mncbn.compile(net).pure
    with jax.enable_x64(True):
        assert_allclose(pure.log_evidence(net.params, masks), smoothed.log_evidence.sum())
        for name, rows in jax.jit(pure.marginals)(net.params, masks).items():
            assert_allclose(rows, smoothed[name], atol=1e-10)


def test_a_state_that_is_ruled_out_may_fit_the_findings_ever_better():
    net = hidden_markov([1, 0], np.eye(2), [[0.9, 0.1], [0.1, 0.9]])
    program = mncbn.compile(net)
    masks = program.encode({"y": [1] * 200})
    assert_allclose(jax.jit(program.pure.marginals)(net.params, masks)["x"], [[1, 0]] * 200, 1e-4)
    with np.errstate(divide="ignore"):
        logits, log_mask = jax.tree.map(np.log, (dict(net.params), masks["y"]))
    slopes = jax.jit(jax.grad(in_logs(net)))(logits, log_mask)
    assert_allclose(slopes["y"], [[-180, 180], [0, 0]], rtol=1e-4)
    assert_allclose(slopes["x"], 0, atol=1e-3)


@pytest.mark.parametrize("jacobian", [jax.jacfwd, jax.jacrev])
def test_the_derivative_of_a_posterior_by_a_zero(jacobian):
    net = hidden_markov([1, 0], np.eye(2), [[0.9, 0.1], [0.1, 0.9]])
    program = mncbn.compile(net)
    masks = program.encode({"y": [1] * 3})
    slopes = jacobian(lambda params: program.pure.marginals(params, masks)["x"][0, 1])(net.params)
    assert_allclose(slopes["x[0]"], [[0, 9**3]], rtol=1e-5, atol=1e-6)


def in_decimals(params, mask):
    """Return the log evidence and the posteriors, by forward and backward in 1,000 digits."""
    rows = {key: [[p / sum(row) for p in row] for row in given] for key, given in params.items()}
    moves, fits = np.array(rows["x"]), np.array(mask) @ np.array(rows["y"]).T
    pasts, futures = [np.array(rows["x[0]"][0]) * fits[0]], [np.ones(len(moves), int)]
    for fit, later in zip(fits[1:], fits[:0:-1], strict=True):
        pasts.append(pasts[-1] @ moves * fit)
        futures.append(moves @ (later * futures[-1]))
    return pasts[-1].sum(), pasts[len(mask) // 2][1] * futures[::-1][len(mask) // 2][1]


def exact_slopes(params, mask):
    """Return the derivatives of the log evidence and of the middle posterior, by differences."""
    exact = np.vectorize(Decimal, otypes=[object])
    with localcontext(prec=1000):
        params, mask, step = jax.tree.map(exact, params), exact(mask), Decimal("1e-800")
        (total, joint), slopes = in_decimals(params, mask), [{}, {}]
        for key, rows in params.items():
            for index in np.ndindex(rows.shape):
                moved = rows.copy()
                moved[index] += step
                new_total, new_joint = in_decimals({**params, key: moved}, mask)
                changes = new_total / total - 1, new_joint / new_total - joint / total
                for found, change in zip(slopes, changes, strict=True):
                    found.setdefault(key, np.zeros(rows.shape))[index] = change / step
    return slopes


@cache
def never_changing(jacobian):
    pure = mncbn.compile(hidden_markov([1, 0], np.eye(2), np.eye(2))).pure
    log_evidence = jacobian(lambda params, mask: pure.log_evidence(params, {"y": mask}))
    posterior = jacobian(lambda params, mask: pure.marginals(params, {"y": mask})["x"][100, 1])
    return jax.jit(log_evidence), jax.jit(posterior)


@pytest.mark.parametrize(
    ("start", "findings"),
    [
        ([1, 0], [1] * 200),
        ([1, 0], [1] * 100 + [0] * 100),
        ([0.5, 0.5], [0] * 200),
        ([0.5, 0.5], [0] * 100 + [1] * 100),
        ([1, 1e-30], [1] * 31 + [0, 1] * 84 + [1]),
    ],
)
@pytest.mark.parametrize("jacobian", [jax.jacrev, jax.jacfwd])
def test_each_derivative_that_a_float_holds(start, findings, jacobian):
    params = dict(hidden_markov(start, np.eye(2), [[0.9, 0.1], [0.1, 0.9]]).params)
    mask = np.eye(2)[findings]
    functions = never_changing(jacobian)
    for function, expected in zip(functions, exact_slopes(params, mask), strict=True):
        for key, found in function(params, mask).items():
            held = abs(expected[key]) < 1e37
            assert_allclose(np.asarray(found)[held], expected[key][held], rtol=2e-3, atol=2e-3)
            assert not np.isfinite(np.asarray(found)[abs(expected[key]) > 1e39]).any()


def test_logits_with_plain_masks_and_second_derivatives_beside_a_state_that_is_ruled_out():
    program = mncbn.compile(hidden_markov([1, 0], np.eye(2), [[0.9, 0.1], [0.1, 0.9]]))
    masks = program.encode({"y": [1] * 200})
    slopes = jax.grad(program.log_evidence)(program.logits, masks, log_params=True)
    assert_allclose(slopes["y"], [[-180, 180], [0, 0]], rtol=1e-4)

    def of_one(p):
        return program.log_evidence({**program.params, "y": [[1 - p, p], [0.1, 0.9]]}, masks)

    assert_allclose(jax.jit(jax.grad(jax.grad(of_one)))(0.1), -200 / 0.1**2, rtol=1e-4)


@pytest.mark.parametrize("log_params", [False, True])
def test_no_steps_have_no_gradient(log_params):
    function = jax.value_and_grad(mncbn.compile(HMM).pure.log_evidence)
    log, slopes = function(dict(HMM.params), {"y": np.ones((0, 4))}, log_params=log_params)
    assert log == 0
    assert not any(rows.any() for rows in slopes.values())


def test_posteriors_do_not_drift_over_a_long_sequence_in_float32():
    sticky = 0.7 * np.eye(6) + 0.05
    program = mncbn.compile(hidden_markov(np.ones(6) / 6, sticky, sticky), targets=["x"])
    table = program.sample(20_000, seed=0)[["y"]]
    found = jax.jit(program.pure.marginals)(program.params, program.encode(table))
    assert_allclose(found["x"], program.smooth(table)["x"], atol=3e-6)


@pytest.mark.parametrize("traced", [False, True])
def test_indices_give_the_masks_of_a_batch_of_sequences(traced):
    program = mncbn.compile(HMM, observed=["y"])
    encode = jax.jit(program.encode) if traced else program.encode
    masks = encode(indices=np.array([[[2], [0]], [[3], [-1]]]))
    assert masks["y"].tolist() == [[[0, 0, 1, 0], [1, 0, 0, 0]], [[0, 0, 0, 1], [1, 1, 1, 1]]]
    for bad in ([[4]], [[0], [0, 1]], [0], [[0, 1]], [[0.5]], None):
        with pytest.raises(mncbn.EvidenceError, match="indices"):
            program.encode(indices=bad)
