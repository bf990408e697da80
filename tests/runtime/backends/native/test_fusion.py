"""Steps that are fused into nests of loops give the answers of NumPy, which fuses none."""

import jax
import numpy as np
import pytest

import mncbn
from benchmarks.cases import draw_cases
from mncbn.compiler.codegen.tape import generator
from tests.backends import needs_kernels
from tests.runtime.backends.native.plans import assert_close, stacked, wide_network

pytestmark = [needs_kernels, pytest.mark.usefixtures("hasty")]


@pytest.fixture
def nests(settings, monkeypatch):
    """Make the cache tiny, and record the nests of every tape."""
    settings(cache_bytes=2**10)
    found, fused = [], generator.fused

    def recording(*arguments):
        found.append((schedule := fused(*arguments)).nests)
        return schedule

    monkeypatch.setattr(generator, "fused", recording)
    return found


def dense(seed):
    return wide_network(seed, size=14, cards=(5, 9))


def on_both(net, **options):
    return [mncbn.compile(net, backend=backend, **options) for backend in ("native", "numpy")]


def test_posteriors_and_maxima_of_seeded_networks(nests, dtype):
    for seed in range(3):
        cases = draw_cases(net := dense(seed), 19, 3, seed)
        ours, theirs = on_both(net, dtype=dtype)
        assert_close(*(stacked(p.query_batch(indices=cases)) for p in (ours, theirs)), dtype)
        assert_close(*(p.mpe_batch(indices=cases).log_probability for p in (ours, theirs)), dtype)
    within = [set(a.steps) < set(b.steps) for tape in nests for a in tape for b in tape]
    assert any(within)


def test_cases_that_underflow(nests):
    net, rng = dense(0), np.random.default_rng(0)
    cases = {
        name: [10.0 ** -rng.integers(200, size=len(states)) for _ in range(6)]
        for name, states in net.variables.items()
    }
    ours, theirs = (program.query_batch(cases) for program in on_both(net))
    assert_close(stacked(ours), stacked(theirs), "float64")
    assert any(nests)


def test_gradients(nests):
    cases = draw_cases(net := dense(1), 19, 3, seed=0)
    ours, theirs = on_both(net, dtype="float32")

    def total(program, params):
        masks = program.encode(indices=cases)
        return jax.vmap(lambda own: program.log_evidence(params, own))(masks).sum()

    found = jax.jit(jax.grad(lambda params: total(ours, params)))(ours.params)
    for name, wanted in jax.grad(lambda params: total(theirs, params))(theirs.params).items():
        np.testing.assert_allclose(found[name], wanted, rtol=1e-3, atol=1e-3)
    assert any(nests)
