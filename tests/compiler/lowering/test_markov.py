import pickle

import jax
import numpy as np
import pytest

import mncbn
from tests import reference
from tests.generators import markov_network, mixed_evidence


@pytest.mark.parametrize("seed", range(60))
def test_posteriors_and_the_plain_sum_equal_enumeration(seed):
    net = markov_network(seed, zeros=0.2 * (seed % 2))
    evidence = mixed_evidence(seed, net)
    expected, total = reference.posteriors(net, evidence)
    program = mncbn.compile(net, backend="jax" if seed < 2 else "numpy")
    if not total:
        with pytest.raises(mncbn.ImpossibleEvidenceError):
            program.query(evidence)
        return
    found = program.query(evidence)
    assert found.log_evidence == pytest.approx(np.log(total), abs=1e-10)
    for name, posterior in expected.items():
        np.testing.assert_allclose(found[name], posterior, atol=1e-12)


def test_gradients_in_the_factors_match_finite_differences():
    net = markov_network(4)
    program, evidence = mncbn.compile(net), mixed_evidence(4, net)
    with jax.enable_x64():
        params = program.from_logits(program.logits)
        value, gradient = jax.value_and_grad(program.log_evidence)(params, program.encode(evidence))
    total = reference.joint(net, evidence).sum()
    assert float(value) == pytest.approx(np.log(total))
    for name, values in net.params.items():
        for index in np.ndindex(values.shape):
            # Z is linear in each entry, so a step of any size is exact.
            moved = values.copy()
            moved[index] += values.max()
            slope = (
                reference.joint(net.with_params({name: moved}), evidence).sum() - total
            ) / total
            assert np.asarray(gradient[name])[index] * values.max() == pytest.approx(
                slope, abs=1e-9
            )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_a_sum_far_outside_the_range_of_floats(dtype, scale):
    length, coupling = 1500, np.array([[3.0, 1.0], [1.0, 3.0]]) * scale
    variables = {f"x{i}": ["down", "up"] for i in range(length)}
    net = mncbn.MarkovNetwork(variables, [([f"x{i}", f"x{i + 1}"], coupling) for i in range(1499)])
    found = mncbn.compile(net, targets=["x1"], observed=["x0"], dtype=dtype).query({"x0": "up"})
    assert found.log_evidence == pytest.approx((length - 1) * np.log(4 * scale), rel=1e-6)
    np.testing.assert_allclose(found["x1"], [0.25, 0.75], atol=1e-6)


@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ([], "at least one factor"),
        ([(["b"], [1, 2])], "'b' is not declared"),
        ([(["a"], [1, 2, 3])], r"shape \(3,\), but needs \(2,\)"),
        ([(["a"], [1, -2])], "negative"),
        ([(["a", "a"], np.eye(2))], "more than once"),
        ([(["a"], [1e-200, 1e200])], "Split the factor"),
        ([[1, 2, 3]], "pair"),
    ],
)
def test_bad_factors_are_refused(factors, message):
    with pytest.raises(mncbn.ModelError, match=message):
        mncbn.MarkovNetwork({"a": ["0", "1"]}, factors)


def test_a_program_pickles_and_explains_itself():
    program = mncbn.compile(markov_network(0))
    assert pickle.loads(pickle.dumps(program)).query() == program.query()
    assert "MarkovNetwork of 6 variables" in program.explain()
