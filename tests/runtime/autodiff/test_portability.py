"""The pure functions can be exported, cached and spread over devices."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mncbn
from tests import processes
from tests.backends import LOWERINGS, needs_kernels
from tests.generators import mixed_network
from tests.networks import hidden_markov, pair
from tests.runtime.batches import on_xla

#: Log masks. The second case underflows, and the first does not.
MASKS = {"a": np.array([[0, -2.0], [-1000, 0]]), "b": np.array([[-1.0, 0], [-2000, -np.inf]])}


def training_step(program):
    def loss(params, masks):
        case = lambda masks: program.log_evidence(params, masks, log_masks=True)  # noqa: E731
        return jax.vmap(case)(masks).sum()

    return jax.jit(jax.value_and_grad(loss))


def check(value, gradient):
    """The network is `pair(rows=eye)`, in which b copies a."""
    first = np.array([0.3 * np.exp(-1), 0.7 * np.exp(-2)])
    assert_allclose(value, np.log(first.sum()) + np.log(0.3) - 3000, rtol=1e-6)
    assert_allclose(gradient["a"][0], (first / first.sum() + [1, 0]) / [0.3, 0.7] - 2, rtol=1e-4)


def copying(backend):
    return mncbn.compile(pair(rows=np.eye(2)), backend=backend)


def test_plain_xla_is_exported_with_no_exemption_for_any_platform():
    program = copying("jax")
    export = jax.export.export(training_step(program), platforms=["cpu", "cuda"])
    exported = jax.export.deserialize(export(program.params, MASKS).serialize())
    assert "callback" not in exported.mlir_module()
    check(*exported.call(program.params, MASKS))


@needs_kernels
def test_the_kernels_take_one_call_for_the_value_and_the_gradient():
    program = copying("auto")
    text = training_step(program).lower(program.params, MASKS).as_text()
    assert text.count("stablehlo.custom_call") == text.count("custom_call @mncbn_tape") == 1


def compiles(backend):
    events, program = processes.compile_events(), copying(backend)
    check(*jax.device_get(training_step(program)(program.params, MASKS)))
    print(events)


@pytest.mark.parametrize("backend", LOWERINGS)
def test_a_second_process_loads_the_callers_function(backend, tmp_path):
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    assert processes.run(compiles, backend, **cache).strip() == "['compile']"
    assert processes.run(compiles, backend, **cache).strip() == "['hit', 'compile']"


def on_two_devices(backend):
    program, spread = copying(backend), jax.P("cases")
    step, mesh = training_step(program), jax.make_mesh((2,), ("cases",))

    def summed(params, masks):
        value, gradient = step(params, masks)
        return jax.lax.psum(value, "cases"), gradient

    with jax.set_mesh(mesh):
        masks = jax.device_put(MASKS, spread)
        check(*jax.device_get(step(program.params, masks)))
        by_device = jax.shard_map(summed, in_specs=(jax.P(), spread), out_specs=jax.P())
        check(*jax.device_get(jax.jit(by_device)(program.params, masks)))
        found = jax.jit(jax.vmap(lambda m: program.pure.mpe(program.params, m, log_masks=True)))
        states, _ = found(masks)
        assert (states["a"].tolist(), states["a"].sharding.spec) == ([0, 0], spread)

    # On automatic axes, XLA itself splits the sum over the cases.
    automatic = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), mesh.axis_names), spread)
    check(*jax.device_get(step(program.params, jax.device_put(MASKS, automatic))))


@pytest.mark.parametrize("backend", LOWERINGS)
def test_a_data_parallel_gradient_prints_no_warning(backend):
    assert processes.run(on_two_devices, backend, JAX_NUM_CPU_DEVICES="2") == ""


def on_the_default_device():
    program = mncbn.compile(pair(), backend="jax")
    for device in (jax.devices()[1], jax.devices()[0]):
        with jax.default_device(device):
            assert_allclose(program.query_batch({"b": ["on"] * 3}).log_evidence, np.log(0.59))
            results = on_xla(program)._compiled.output_shardings
            assert [sharding.device_set for sharding in results] == [{device}] * 2


def test_batches_run_on_the_default_device():
    processes.run(on_the_default_device, JAX_NUM_CPU_DEVICES="2")


def answers_outside_jit():
    first, second = jax.devices()
    static = mncbn.compile(mixed_network(0, 4))
    over_time = mncbn.compile(hidden_markov([1, 0], np.eye(2), np.eye(2)))
    for program, masks in [(static, {}), (over_time, over_time.encode({"y": [0]}))]:
        params = jax.device_put(program.params, second)
        found = [program.marginals(params, masks), program.log_evidence(params, masks)]
        assert {device for a in jax.tree.leaves(found) for device in a.devices()} == {second}
    whole = jax.NamedSharding(jax.make_mesh((2,), ("cases",)), jax.P())
    assert static.log_evidence(jax.device_put(static.params, whole), {}).sharding == whole
    masks = jax.device_put({"v0": np.ones(len(static.params["v0"][0]))}, first)
    with pytest.raises(mncbn.ModelError, match="device_put"):
        static.log_evidence(jax.device_put(static.params, second), masks)


def test_results_lie_on_the_devices_of_the_arguments():
    processes.run(answers_outside_jit, XLA_FLAGS="--xla_force_host_platform_device_count=2")
