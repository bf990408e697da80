"""Several devices, the path of an accelerator, and the persistent cache change no answer."""

import sys
from functools import partial
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mncbn
from benchmarks.cases import draw_cases
from mncbn.compiler.codegen.arrays import chunks
from mncbn.compiler.limits import Limits
from mncbn.compiler.settings import Stacking, using
from mncbn.ir.plan.executable import Hardware, Target
from mncbn.planning.economy import Economy
from tests import processes
from tests.generators import mixed_network
from tests.networks import grid
from tests.runtime.batches import check_batch, on_xla

GIB = 2**30


def machine(count=1, memory=None):
    """With `memory`, the devices are accelerators."""
    return Hardware(64, count, memory is not None, memory)


def in_circuits():
    """Run the smallest steps as circuits, as a large network does."""
    return using(stacking=Stacking(16, fewest=1, terms=4))


def on_three_devices():
    net = mixed_network(1, 4)
    program = mncbn.compile(net, backend="auto")
    assert program.query()
    assert "jax" not in sys.modules

    import jax

    events, program = processes.compile_events(), mncbn.compile(net, backend="jax")
    # The caller's own mesh is none of our business.
    with jax.set_mesh(jax.make_mesh((2,), ("theirs",))):
        check_batch(net, program, 5)
    check_batch(net, program, 30_001)
    assert events == ["compile"] * 2, events  # One for the posteriors, one for the explanations.

    executor = on_xla(program)
    results = executor._compiled.output_shardings
    assert [sharding.device_set for sharding in results] == [set(jax.devices())] * 2
    assert results[0].shard_shape((1, executor.executable.chunk)) == (
        1,
        executor.executable.chunk // 3,
    )

    other = net.with_params({n: p[:, ::-1] for n, p in net.params.items()})
    check_batch(other, program.with_params(other.params), 100)

    # The loops of circuits must work on a device's share too.
    with in_circuits():
        check_batch(net, mncbn.compile(net, backend="jax", dtype="float32"), 7000, atol=1e-5)


def test_several_devices_share_one_compilation():
    processes.run(on_three_devices, JAX_NUM_CPU_DEVICES="3")


def report_compilations():
    events, net = processes.compile_events(), mixed_network(2, 5, zeros=0.2)
    check_batch(net, mncbn.compile(net, backend="jax"), 20)
    with in_circuits():
        mncbn.compile(net, backend="jax", dtype="float32").warmup()
    print(f"{events.count('hit')} of {events.count('compile')} cached")


def test_a_second_process_compiles_nothing_whatever_its_hashes(tmp_path):
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    assert "0 of 3 cached" in processes.run(report_compilations, PYTHONHASHSEED="1", **cache)
    assert "3 of 3 cached" in processes.run(report_compilations, PYTHONHASHSEED="2", **cache)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("seed", range(2))
def test_the_path_of_an_accelerator_gives_the_right_answers(seed, settings):
    # In float64, since XLA:CPU may hand this path's plain float32 sums to a faulty library.
    from mncbn.runtime.backends.xla.arithmetic import Xla

    settings(hardware=machine(memory=2**20))
    net = mixed_network(seed, 5)
    program = mncbn.compile(net, backend="jax")
    check_batch(net, program, 3000)
    executor = on_xla(program)
    assert type(executor._traced) is Xla
    assert executor.executable.chunk * program._general().footprint.case_entries * 8 <= 2**19


@pytest.mark.usefixtures("x64")
def test_pure_functions_are_right_as_lowered_for_an_accelerator():
    import jax
    from jax.interpreters import mlir

    from mncbn.runtime.autodiff import primitive

    net = mixed_network(3, 3)
    program = mncbn.compile(net, backend="jax")
    masks = program.encode(indices=draw_cases(net, 9, findings=2, seed=0))

    def loss(params):
        return jax.vmap(program.log_evidence, (None, 0))(params, masks).sum()

    def lower_as(rule):
        mlir.register_lowering(primitive._traced_p, rule, platform="cpu")

    expected = jax.value_and_grad(loss)(program.params)
    rule = mock.Mock(side_effect=partial(primitive._as_xla, False))
    lower_as(lambda *operands, **settings: rule(*operands, **settings))
    try:
        found = jax.jit(jax.value_and_grad(loss))(program.params)
    finally:
        lower_as(partial(primitive._as_xla, True))
    assert rule.called
    for ours, theirs in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        assert_allclose(ours, theirs, atol=1e-10)


def test_a_case_too_large_for_the_accelerator_runs_on_the_host(settings):
    settings(hardware=machine(memory=64))
    net = mixed_network(1, 5)
    program = mncbn.compile(net, backend="jax")
    check_batch(net, program, 30)
    assert on_xla(program).executable.target.backend == "numpy"


@pytest.mark.parametrize(("given", "room"), [(None, 40 * GIB), (GIB, GIB), (500 * GIB, 80 * GIB)])
def test_the_default_limit_is_half_of_the_accelerator(given, room):
    limits = mncbn.compile(grid(3), memory_limit=given)._options.limits()
    spread = chunks.spread(1000, 500, limits, machine(memory=80 * GIB))
    assert spread.room + 500 == room
    assert spread.share > chunks.chunk_size(1000, room)


@pytest.mark.parametrize("memory", [None, 16 * GIB])
@pytest.mark.parametrize("count", [1, 3, 8])
def test_all_that_runs_at_once_keeps_the_limit(count, memory):
    for case, fixed, extra in (10 ** np.random.default_rng(0).uniform(0, 9, (200, 3))).astype(int):
        limit = int(case + fixed + extra)
        spread = chunks.spread(int(case), int(fixed), Limits(limit, 1), machine(count, memory))
        each = fixed + spread.threads * spread.share * case
        assert spread.share >= 1
        assert each * (1 if memory else spread.devices) <= limit


@pytest.mark.parametrize(
    ("case_bytes", "share"), [(10, 8192), (100_000, 128), (4 * 2**20, 4), (6 * 2**20, 1), (GIB, 1)]
)
def test_a_cpu_takes_no_more_cases_than_its_allocator_keeps(case_bytes, share):
    assert chunks.spread(case_bytes, 0, Limits(64 * GIB, 1), machine()).share == share


def test_an_accelerator_is_chosen_by_its_own_rates():
    def prefers_jax(cases, accelerated):
        chooser = Economy(mock.Mock(case_steps=1000, case_flops=800_000), chunk=64)
        target = Target("jax", hardware=Hardware(accelerated=accelerated))
        chooser.compiled(mock.Mock(target=target, chunk=16384))
        return chooser.prefers_jax("numpy", cases)

    assert not prefers_jax(1, accelerated=True)
    assert prefers_jax(1000, accelerated=True)
    assert not prefers_jax(1000, accelerated=False)
