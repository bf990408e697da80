"""The plans that plain XLA falls back on after underflow, run here by NumPy."""

from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mncbn
from mncbn.compiler.transforms.batching import with_pieces_in_cases
from mncbn.ir.plan.executable import FLOAT32, FLOAT64, Numbers, Target
from mncbn.ir.plan.routine import RunCircuit
from mncbn.runtime.autodiff.function import Function
from tests.generators import markov_network, mixed_network
from tests.networks import chain


def derivatives(net, order):
    """Return the functions that a derivative of a batch's log likelihood calls."""
    program = mncbn.compile(net, backend="jax")
    masks = {name: np.ones((5, len(states))) for name, states in net.variables.items()}

    def loss(params):
        return jax.vmap(partial(program.log_evidence, params))(masks).sum()

    def slope(params):
        return sum((rows**2).sum() for rows in jax.grad(loss)(params).values())

    def calls(jaxpr):
        yield from (eqn.params["function"] for eqn in jaxpr.eqns if "function" in eqn.params)
        for inner in jax.extend.core.subjaxprs(jaxpr):
            yield from calls(inner)

    traced = jax.make_jaxpr(jax.grad(loss if order == 1 else slope))(dict(program.params))
    return list(calls(traced.jaxpr))


@pytest.mark.parametrize("draw", [mixed_network, markov_network])
@pytest.mark.parametrize("seed", range(2))
def test_giving_pieces_to_the_cases_changes_no_derivative(draw, seed):
    rng, functions = np.random.default_rng(seed), derivatives(draw(seed, size=5), order=2)
    assert any(function.packed.sums_cases for function in functions)
    for function in functions:
        packed = function.packed
        operands = [rng.uniform(0.1, 1, packed.shape(port, 5)) for port in packed.operands]
        for largest in (0, 6, 1000):
            rewritten = Function(with_pieces_in_cases(packed, largest), function.compiler)
            for found, expected in zip(rewritten(*operands), function(*operands), strict=True):
                assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def test_float64_comes_before_wide_numbers_and_takes_no_more_kernels_for_more_variables():
    def kernels(length):
        function = derivatives(chain(length, [[0.9, 0.1], [0.2, 0.8]]), order=1)[-1]
        _, second, third = function.emit(Target("traced", dtype=FLOAT32, cases=64)).attempts
        assert (second.target.numbers, second.target.dtype) == (Numbers.LINEAR, FLOAT64)
        assert third.target.numbers is Numbers.WIDE
        once, per_case, _ = function.emit(second.target).code
        assert any(isinstance(kernel, RunCircuit) for kernel in per_case.kernels)
        return len(once.kernels) + len(per_case.kernels)

    assert kernels(60) <= kernels(20)
