"""XLA's call into the kernels, at every level of numbers and at ragged sizes, against NumPy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mncbn
from tests.backends import needs_kernels
from tests.networks import clinic, pair

pytestmark = needs_kernels


@pytest.mark.parametrize("cases", [1, 3, 70])
def test_jitted_equals_eager_numpy(isa, dtype, cases):
    rng, net = np.random.default_rng(cases), clinic()
    scales = np.resize([300, 1, 30, 3000], cases)[:, None]
    masks = {
        n: rng.normal(0, scales, (cases, len(s))).astype(dtype) for n, s in net.variables.items()
    }

    def answers(backend):
        program = mncbn.compile(net, backend=backend)

        def case(params, masks):
            logs = program.pure.log_marginals(params, masks, log_masks=True)["flu"]
            return logs[0], program.pure.mpe(params, masks, log_masks=True)[0]

        def loss(params, masks):
            logs, states = jax.vmap(case, (None, 0))(params, masks)
            return logs.sum(), (logs, states)

        return lambda masks: jax.grad(loss, 1, has_aux=True)(program.params, masks)

    with jax.enable_x64(dtype == "float64"):
        found, expected = jax.jit(answers("native"))(masks), answers("numpy")(masks)
    tolerance = 1e-4 if dtype == "float32" else 1e-9
    jax.tree.map(lambda a, b: assert_allclose(a, b, tolerance, tolerance), found, expected)


@pytest.mark.parametrize("kind", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"])
def test_traced_positions_of_any_integer_type(kind):
    sizes = [1, 2, 3, 4, 5, 70]
    variables = {f"v{n}": list(map(str, range(n))) for n in sizes}
    net = mncbn.Network(variables, {f"v{n}": mncbn.Table(np.ones(n) / n) for n in sizes})
    indices = np.random.default_rng(0).integers(-2, np.add(sizes, 1), (75, 6)).astype(kind)
    program = mncbn.compile(net)
    with jax.enable_x64(kind == "int64"):
        found = jax.jit(lambda own: program.encode(indices=own))(indices)
    for size, column in zip(sizes, indices.T.astype(int)[..., None], strict=True):
        expected = (column == np.arange(size)) | (column == -1)
        assert_allclose(
            found[f"v{size}"], np.where((column < -1) | (column >= size), np.nan, expected)
        )


def test_a_result_does_not_depend_on_the_numbers_that_earlier_calls_needed():
    program = mncbn.compile(pair(rows=np.eye(2)))

    @jax.jit
    @jax.value_and_grad
    def total(params, gaps):
        masks = {"a": gaps[:, None] * np.array([0, -1]), "b": gaps[:, None] * np.array([-1, 0])}
        return jax.vmap(lambda own: program.log_evidence(params, own, log_masks=True))(masks).sum()

    seen = {}
    for gap in [1, 200, 200, 1, 1000, 1000, 200, 1000, 1]:
        gaps = (gap + np.linspace(0, 1, 150)).astype("f4")
        gaps[-1] = 1
        found = total(program.params, gaps)
        assert_allclose(found[0], -gaps.sum(), rtol=1e-5)
        jax.tree.map(np.testing.assert_array_equal, found, seen.setdefault(gap, found))


def test_blocks_that_underflow_send_no_later_block_to_larger_numbers():
    """Else the last digits would depend on which thread took which block."""
    program = mncbn.compile(pair(prior=(0.5, 0.5), rows=np.eye(2)))

    @jax.jit
    @jax.vmap
    def posterior(gap):
        masks = {"a": gap * np.array([0, -1]), "b": gap * np.array([-0.5, 0])}
        return program.marginals(program.params, masks, log_masks=True)["a"]

    gaps = np.random.default_rng(0).random(4096, "f4")
    hard = (np.arange(4096) // 1024 == 1).astype("f4")
    easy, mixed = posterior(gaps), posterior(gaps + 200 * hard)
    np.testing.assert_array_equal(mixed[2048:], easy[2048:])
    assert_allclose(mixed[:, 0], jax.nn.sigmoid(gaps / 2 + 100 * hard), rtol=1e-5)
