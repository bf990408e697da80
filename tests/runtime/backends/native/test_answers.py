"""Every kind of query on the kernels, against enumeration or NumPy's backend."""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mncbn
from benchmarks.cases import by_name, draw_cases
from mncbn.ir.plan.executable import Hardware, Numbers
from tests import reference
from tests.backends import needs_kernels
from tests.generators import markov_network, mixed_evidence, mixed_network
from tests.networks import clinic, naive_bayes
from tests.runtime.backends.native.plans import (
    assert_close,
    log_probabilities,
    stacked,
    wide_network,
)

pytestmark = [needs_kernels, pytest.mark.usefixtures("hasty", "all_native")]

#: Around the few cases that run one by one, and around each width of a block.
COUNTS = [1, 4, 5, 7, 8, 9, 16, 17, 31, 33, 64, 65, 131]
LAYOUTS = {
    "wide blocks": {"cache_bytes": 2**30},
    "narrow blocks in chunks": {"cache_bytes": 0, "most_cases": 50},
    "one case at a time": {"most_arena_bytes": 0},
}
NETWORKS = {
    "mixed": lambda: mixed_network(5, size=12, zeros=0.3),
    "wide": lambda: wide_network(1),
    "sparse": lambda: wide_network(2, zeros=0.6),
}


@pytest.fixture
def all_native(emitted):
    """Fail a test whose plans went to NumPy, where it would compare NumPy with itself."""
    yield
    assert {executable.target.backend for executable in emitted} == {"native"}


@functools.cache
def on_numpy(name):
    """Return a network, cases, their posteriors, and the logs of their maxima."""
    net = NETWORKS[name]()
    cases, program = draw_cases(net, max(COUNTS), 3, seed=0), mncbn.compile(net, backend="numpy")
    best = program.mpe_batch(indices=cases).log_probability
    return net, cases, stacked(program.query_batch(indices=cases)), best


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("network", NETWORKS)
def test_sums_and_maxima_at_ragged_sizes(network, layout, isa, dtype, settings, emitted):
    net, cases, posteriors, maxima = on_numpy(network)
    settings(**LAYOUTS[layout])
    program = mncbn.compile(net, backend="native", dtype=dtype)
    for count in COUNTS:
        found = stacked(program.query_batch(indices=cases[-count:]))
        assert_close(found, posteriors[-count:], dtype)
    for count in COUNTS[::4]:
        some, best = cases[-count:], program.mpe_batch(indices=cases[-count:])
        assert_close(best.log_probability, maxima[-count:], dtype)
        assert_close(log_probabilities(net, best.assignment), maxima[-count:], dtype)
        chosen = np.column_stack([best.assignment[name].cat.codes for name in net.variables])
        assert_array_equal(chosen[some >= 0], some[some >= 0])
    assert {executable.target.hardware.instruction_set for executable in emitted} == {isa}
    widest = max(executable.code.lanes for executable in emitted)
    assert (widest == 1) == (layout == "one case at a time")


@pytest.mark.parametrize("seed", range(4))
def test_one_case_against_enumeration(seed, isa, dtype):
    net = markov_network(seed) if seed == 3 else mixed_network(seed + 10 * isa, zeros=0.2)
    drawn = (mixed_evidence(attempt, net) for attempt in range(seed, 100))
    evidence = next(evidence for evidence in drawn if reference.joint(net, evidence).any())
    joint, names = reference.joint(net, evidence), list(net.variables)
    program = mncbn.compile(net, backend="native", dtype=dtype)

    posteriors, total = reference.posteriors(net, evidence)
    answer = program.query(evidence)
    assert_close(answer.log_evidence, np.log(total), dtype)
    for name, expected in posteriors.items():
        assert_close(answer[name], expected, dtype)

    axes = [4, 0, 2]
    some, partial = [names[axis] for axis in axes], np.einsum(joint, range(joint.ndim), axes)
    assert_close(program.joint(some, evidence), partial / total, dtype)
    for best, among, table in (
        (program.map(some, evidence), some, partial),
        (program.mpe(evidence), names, joint),
    ):
        chosen = tuple(net.variables[name].index(best.assignment[name]) for name in among)
        assert_close(
            [best.log_probability, np.log(table[chosen])], [np.log(table.max())] * 2, dtype
        )


@functools.cache
def large_case():
    net = wide_network(7, size=13, cards=(3, 4, 5, 7), parents=4)
    (case,) = draw_cases(net, 1, 2, seed=0)
    return net, by_name(net, case), large_answers(net, by_name(net, case), backend="numpy")


def large_answers(net, evidence, **options):
    program = mncbn.compile(net, **options)
    assert program.cost.flops > 2**20
    answer, joint = program.query(evidence), program.joint(["v12", "v3"], evidence)
    logs = [answer.log_evidence, program.mpe(evidence).log_probability]
    return np.concatenate([*answer.values(), joint, logs], None)


def test_threads_share_the_steps_of_one_large_case(isa, dtype):
    net, evidence, expected = large_case()
    assert_close(large_answers(net, evidence, backend="native", dtype=dtype), expected, dtype)


@pytest.mark.parametrize("kind", [np.int8, np.int16, np.int32, np.int64])
def test_positions_of_every_size_case_by_case_or_column_by_column(kind, isa):
    cases = draw_cases(net := wide_network(3, size=19, cards=(2, 3), parents=2), 150, 9, seed=0)
    expected = stacked(mncbn.compile(net, backend="numpy").query_batch(indices=cases))
    program = mncbn.compile(net, backend="native")
    for order in "CF":
        assert_close(stacked(program.query_batch(indices=cases.astype(kind, order))), expected)
    assert_close(stacked(program.query_batch(indices=cases.astype(kind)[::-2])), expected[::-2])


def test_the_number_of_threads_changes_no_posterior(settings):
    net, cases, _, _ = on_numpy("wide")
    found = []
    for cores in (1, 2, 7):
        settings(hardware=Hardware(cores))
        program = mncbn.compile(net, backend="native")
        found.append(stacked(program.query_batch(indices=np.tile(cases, (5, 1)))))
    assert_array_equal(found[1], found[0])
    assert_array_equal(found[2], found[0])


@pytest.mark.filterwarnings("ignore:.*cancellation spoiled")
@pytest.mark.parametrize("nat", ["decausalize", "factorize"])
def test_likelihoods_and_sets_in_a_batch(nat, isa, dtype, settings):
    net, rng = clinic(), np.random.default_rng(0)
    cases = {
        "fever": rng.random((37, 3)) * 10.0 ** rng.integers(-9, 9, (37, 1)),
        "work": [[{"on", "off"}, "off", None][i] for i in rng.integers(3, size=37)],
        "cold": [["on", [0.2, 3.0], None][i] for i in rng.integers(3, size=37)],
    }
    settings(most_cases=20)
    expected = mncbn.compile(net, backend="numpy")
    program = mncbn.compile(net, backend="native", dtype=dtype, nat=nat)
    assert_close(stacked(program.query_batch(cases)), stacked(expected.query_batch(cases)), dtype)
    assert program.mpe_batch(cases).assignment.equals(expected.mpe_batch(cases).assignment)


def unaligned(array):
    memory = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    memory[...] = array
    return memory


ARRANGEMENTS = {
    "by rows": np.ascontiguousarray,
    "by columns": np.asfortranarray,
    "backwards": lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    "with gaps": lambda array: array.repeat(2, 0).repeat(3, 1)[::2, ::3],
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "unaligned": unaligned,
}


@pytest.mark.parametrize(
    "kind", [*"bhilq", *"BHILQ", ">u2", ">u8", ">i2", np.dtype(">i4").newbyteorder()]
)
def test_indices_of_any_type_and_order(kind):
    net = clinic()
    cases = draw_cases(net, 37, 2 if np.dtype(kind).kind == "i" else 5, seed=0)
    expected = stacked(mncbn.compile(net, backend="numpy").query_batch(indices=cases))
    program = mncbn.compile(net, backend="native")
    for arrange in ARRANGEMENTS.values():
        assert_close(stacked(program.query_batch(indices=arrange(cases.astype(kind)))), expected)


def test_a_variable_of_more_states_than_a_byte_counts(isa, dtype):
    net = wide_network(0, size=2, cards=(263,))
    cases = np.array([[262, -1], [-1, 256], [128, 255], [-1, -1], [0, 127]])
    program = mncbn.compile(net, backend="native", dtype=dtype)
    expected = mncbn.compile(net, backend="numpy")
    found = stacked(program.query_batch(indices=cases))
    assert_close(found, stacked(expected.query_batch(indices=cases)), dtype)
    best = program.mpe_batch(indices=cases).assignment
    assert best.equals(expected.mpe_batch(indices=cases).assignment)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_draws_follow_the_posterior(layout, isa, settings):
    settings(**LAYOUTS[layout])
    net, evidence, count = clinic(), {"work": "on", "fever": [0.1, 0.7, 2.0]}, 10_007
    drawn = mncbn.compile(net, backend="native").sample(count, evidence, seed=1)
    expected = reference.joint(net, evidence)
    expected *= count / expected.sum()
    found = np.zeros_like(expected)
    np.add.at(found, tuple(drawn[name].cat.codes for name in net.variables), 1)
    assert (abs(found - expected) <= 5 * np.sqrt(expected)).all()


def test_a_seed_gives_the_draws_that_it_gives_on_numpy(isa):
    net, evidence = wide_network(2, zeros=0.6), {"v10": {"s0", "s1"}, "v9": "s1"}
    found, expected = (
        mncbn.compile(net, backend=backend).sample(203, evidence, seed=4)
        for backend in ("native", "numpy")
    )
    assert found.equals(expected)


@functools.cache
def fitted(network, backend):
    net, cases, _, _ = on_numpy(network)
    table = pd.DataFrame([by_name(net, case) for case in cases])
    weights = np.random.default_rng(0).random(len(table))
    fit = mncbn.fit(net, table, weights=weights, smoothing=0.1, max_iterations=1, backend=backend)
    return np.concatenate([*fit.network.params.values(), fit.log_likelihood], None)


@pytest.mark.filterwarnings("ignore:.*converge")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("network", ["mixed", "sparse"])
def test_expected_counts(network, layout, isa, settings):
    expected = fitted(network, "numpy")
    settings(**LAYOUTS[layout])
    assert_close(fitted.__wrapped__(network, "native"), expected)


@pytest.mark.parametrize("count", [3, 21])
def test_cases_that_underflow_are_answered_in_larger_numbers(count, isa, dtype):
    """Findings contradict each other in pairs, each of which costs a factor of 1e-30."""
    error, pairs = 1e-30, np.resize([0, 2, 12, 1, 10, 11], count)
    cases = np.where(np.arange(24) < 2 * pairs[:, np.newaxis], np.arange(24) % 2, -1)
    observed = [f"f{i}" for i in range(24)]
    program = mncbn.compile(
        naive_bayes(24, error), targets=["c"], observed=observed, backend="native", dtype=dtype
    )
    expected = np.column_stack([np.tile([0.3, 0.7], (count, 1)), pairs * np.log(error)])
    assert_close(stacked(program.query_batch(indices=cases)), expected, dtype)


@pytest.mark.parametrize("count", [2, 21])
def test_impossible_cases_leave_their_neighbours_alone(count, isa, dtype, emitted):
    net, impossible = clinic(), np.arange(count) % 3 == 1
    cases = {"fever": np.where(impossible, "2", "1"), "work": ["on"] * count}
    posteriors, total = reference.posteriors(net, {"fever": "1", "work": "on"})
    expected = np.tile(np.concatenate([*posteriors.values(), np.log(total)], None), (count, 1))
    expected[impossible, :-1], expected[impossible, -1] = np.nan, -np.inf
    program = mncbn.compile(net, backend="native", dtype=dtype)
    with pytest.warns(UserWarning, match="probability zero"):
        assert_close(stacked(program.query_batch(cases)), expected, dtype)
    with pytest.warns(UserWarning, match="probability zero"):
        assert_array_equal(program.mpe_batch(cases).impossible, impossible)
    assert Numbers.SUPPORT in {executable.target.numbers for executable in emitted}
    with pytest.raises(mncbn.ImpossibleEvidenceError):
        program.query({"fever": "2", "work": "on"})
