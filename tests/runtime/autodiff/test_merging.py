"""A value and its derivative share one call into the kernels, wherever the order allows."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mncbn
from tests.backends import needs_kernels
from tests.networks import clinic

pytestmark = needs_kernels

PROGRAM = mncbn.compile(clinic())
WEIGHTS = np.arange(5.0)
MASKS = {"work": np.random.default_rng(0).random((5, 2))}


def logs(params, masks):
    return jax.vmap(PROGRAM.log_evidence, (None, 0))(params, masks)


def read_in_a_loop(params, masks):
    found = logs(params, masks)
    sums = jax.lax.map(lambda n: jax.lax.stop_gradient(found)[n] * 2, jnp.arange(5))
    return found.sum(), sums


def of_loss(loss):
    return jax.value_and_grad(lambda params, masks: loss(logs(params, masks)), (0, 1))


def along_itself(function):
    return lambda *point: jax.jvp(function, point, jax.tree.map(jnp.cos, point))


@pytest.mark.parametrize(
    ("function", "calls"),
    [
        (of_loss(lambda found: -found @ WEIGHTS), 1),
        (jax.vmap(jax.value_and_grad(PROGRAM.log_evidence), (None, 0)), 1),
        (jax.value_and_grad(read_in_a_loop, has_aux=True), 1),
        (along_itself(logs), 1),
        (along_itself(of_loss(jnp.mean)), None),
        (of_loss(lambda found: (found**2).sum()), 2),  # The cotangents need the value.
    ],
)
def test_one_call_gives_what_two_do(function, calls):
    compiled = jax.jit(function).lower(PROGRAM.params, MASKS).compile()
    assert calls in (None, compiled.as_text().count("custom-call("))
    found, expected = compiled(PROGRAM.params, MASKS), function(PROGRAM.params, MASKS)
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=1e-4, atol=1e-4), found, expected)
