"""No tape and no array makes the kernels leave their memory: they refuse it, or stay in bounds."""

import collections
import contextlib
from unittest import mock

import numpy as np
import pytest

import mncbn
from benchmarks.cases import draw_cases
from mncbn.compiler.settings import using
from mncbn.ir.plan.tape import Code, Output
from mncbn.runtime.backends.native.kernels import instruction_sets
from tests import processes
from tests.backends import needs_kernels
from tests.networks import clinic, hidden_markov
from tests.runtime.backends.native.plans import wide_network
from tests.runtime.backends.native.tapes import (
    NO_TERMS,
    contraction,
    kernels,
    scratch,
    shared,
    words,
)

pytestmark = needs_kernels

_MARK = 0xA5
_EXTREMES = [-1, -(2**63), 2**24 + 1, 2**31, 2**32, 2**53, 2**56, 2**56 + 1, 2**63 - 1]


def recording():
    """Return kernels that note the arguments of `load` and of `run`, and those notes by tape."""
    real, loads, calls = mock.Mock(wraps=kernels()), {}, {}

    def load(*arguments):
        loads[tape := kernels().load(*arguments)] = arguments
        return tape

    def run(tape, *arguments):
        calls[tape] = (loads[tape], arguments)
        kernels().run(tape, *arguments)

    real.configure_mock(load=load, run=run)
    return real, calls


def real_calls():
    """Return the arguments of `load` and of `run` for queries of every kind."""
    real, calls = recording()
    net, wide = clinic(), wide_network(0, size=7, cards=(3, 5))
    cases = draw_cases(net, 21, 2, seed=0)
    with (
        mock.patch("mncbn.runtime.backends.native.executor._kernels", real),
        using(most_orders=2, most_moves=0),
    ):
        program = mncbn.compile(net, backend="native", dtype="float32")
        program.warmup().query_batch(indices=cases)
        program.mpe_batch(indices=cases)
        program.sample(21, {"work": "on"}, seed=0)
        mncbn.fit(net, {"work": ["on", "off"], "flu": ["on", None]}, backend="native")
        program = mncbn.compile(wide, backend="native")
        program.query({"v6": [1.0] * len(wide.variables["v6"])})
        program.query_batch(indices=draw_cases(wide, 9, 2, seed=0))
        mncbn.compile(wide, backend="native", memory_limit=program.cost.peak_bytes * 0.8).warmup()
        with using(cache_bytes=2**10):  # Its steps are fused.
            fused = wide_network(0, size=9, cards=(5, 9))
            mncbn.compile(fused, backend="native").query_batch(indices=draw_cases(fused, 9, 2, 0))
    return list(calls.values())


class Fenced:
    """Copies arrays between marks that show a stray write. Without marks, ASan sees any access."""

    def __init__(self, margin):
        self._margin, self._memories = margin, []

    def __call__(self, array):
        self._memories.append(memory := np.full(array.nbytes + 2 * self._margin, _MARK, np.uint8))
        copy = memory[self._margin :][: array.nbytes].view(array.dtype).reshape(array.shape)
        copy[...] = array
        return copy

    def intact(self):
        return all(
            (edge[: self._margin] == _MARK).all() for m in self._memories for edge in (m, m[::-1])
        )


def mutated(rng, code, terms):
    code, terms = code.copy(), terms.copy()
    place, kind = rng.integers(len(code)), rng.integers(6)
    if kind == 0:
        code[place] = rng.choice(_EXTREMES)
    elif kind == 1:
        code[place] = rng.choice(code)
    elif kind == 2 and len(terms):
        terms[rng.integers(len(terms))] = rng.integers(2 ** rng.integers(1, 33))
    elif kind == 3:
        code[rng.integers(5)] -= rng.integers(1, 20)
    else:
        code[rng.integers(len(code), size=2)] += rng.integers(-3, 4, size=2) * rng.choice([1, 16])
    return code, terms


def outcome(code, terms, itemsize, isa, call, fenced):
    values, _, operands, rows, results, cases, *_ = call
    try:
        tape = kernels().load(code, terms, itemsize, isa)
    except ValueError:
        return "refused"
    slices, shared_size, once_size, arena_size = code[1:5]
    if slices > 1000 or max(shared_size, once_size, arena_size) > 2**20:
        return "too long to run"
    values = fenced(np.resize(values, shared_size))
    once, arenas = (fenced(np.ones(size, values.dtype)) for size in (once_size, 2 * arena_size))
    kernels().prepare(tape, values, once, 2)
    operands, results = [*map(fenced, operands)], [*map(fenced, results)]
    with contextlib.suppress(ValueError):
        kernels().run(tape, values, arenas, operands, rows, results, cases, 2, 2)
        return "ran"
    return "does not fit"


def runs_mutated_tapes(count):
    rng, outcomes = np.random.default_rng(0), collections.Counter()
    for (code, terms, itemsize, *_), call in real_calls():
        assert outcome(code, terms, itemsize, 0, call, Fenced(0)) == "ran"
        for length in rng.permutation(len(code))[:100]:
            assert outcome(code[:length], terms, itemsize, 0, call, Fenced(0)) == "refused"
        for length in rng.permutation(len(terms))[:20]:
            assert outcome(code, terms[:length], itemsize, 0, call, Fenced(0)) == "refused"
        for _ in range(count):
            fenced, isa = Fenced(rng.choice([0, 512])), rng.integers(len(instruction_sets()))
            outcomes[outcome(*mutated(rng, code, terms), itemsize, isa, call, fenced)] += 1
            assert fenced.intact()
    assert min(outcomes[name] for name in ("refused", "ran", "does not fit")) > 0, outcomes


def test_truncated_and_mutated_tapes_are_refused_or_stay_in_bounds():
    processes.run(runs_mutated_tapes, 400)


def real_loops():
    """Return the arguments of `load` and of `run` for loops, in floats and in wide numbers."""
    real, calls = recording()
    net = hidden_markov([0.5, 0.5], np.eye(2), [[1, 1e-200], [1e-200, 1]])
    table = {"unit": np.repeat(range(5), [7, 3, 1, 7, 4]), "y": np.arange(22) % 2}
    with mock.patch("mncbn.runtime.backends.native.executor._kernels", real):
        program = mncbn.compile(net, backend="native")
        program.smooth(table, by="unit")
        program.smooth({"y": table["y"]})
        program.mpe(table, by="unit")
    return list(calls.values())


def runs_mutated_loops(count):
    rng, outcomes = np.random.default_rng(0), collections.Counter()
    for (code, terms, *numbers), call in real_loops():
        values, memory, operands, rows, results, *sizes, (flags, counts, reverse) = call
        for _ in range(count):
            fenced, kind = Fenced(rng.choice([0, 512])), rng.integers(4)
            tape = mutated(rng, code, terms) if kind < 2 else (code, terms)
            if tape[0][1] > 1000:  # So many slices would take too long.
                continue
            marks = flags ^ (rng.random(flags.shape) < 0.2 * (kind == 2))
            steps = counts + rng.integers(-1, 2, len(counts)) * (kind == 3)
            inputs, outputs = [*map(fenced, operands)], [*map(fenced, results)]
            try:
                loop = kernels().load(*tape, *numbers)
                arrays = fenced(values), fenced(memory[: 2**20]), inputs, rows, outputs
                kernels().run(loop, *arrays, *sizes, (marks, steps, reverse))
                outcomes["ran"] += 1
            except ValueError:
                outcomes["refused"] += 1
            assert fenced.intact()
    assert min(outcomes["ran"], outcomes["refused"]) > 0


def test_mutated_loops_are_refused_or_stay_in_bounds():
    processes.run(runs_mutated_loops, 200)


AT_THE_EDGE = {
    "sum": lambda out, a: contraction(Code.SUM, out, a, shared(0), [(2, 4, 1, 0), (4, 1, 2, 0)]),
    "max": lambda out, a: contraction(Code.MAX, out, shared(0), a, [(8, 1, 0, 1)]),
    "terms": lambda out, a: [Code.TERMS, out, a, shared(0), 4, 1, 0, 1, 1, 1],
    "add": lambda out, a: [Code.ADD, out, shared(0), a, 8],
    "gate": lambda out, a: [Code.GATE, out, shared(0), a, 8, 1],
    "top": lambda out, a: [Code.TOP, out, a, a, 2, 1, 4, 0, 1, 0],
    "digit": lambda out, a: [Code.DIGIT, out, a, a, 1, 2],
    "choose": lambda out, a: [Code.CHOOSE, out, a, shared(0), 0, 0, 0, 0, 1, 8, 0, 1, 0, 0],
}


@pytest.mark.parametrize("instruction", AT_THE_EDGE)
def test_an_array_may_reach_the_end_of_its_region_and_no_further(instruction):
    def load(out, a):
        code = words(
            each=[AT_THE_EDGE[instruction](out, a)], lanes=8, shared_size=20, arena_size=30
        )
        return kernels().load(code, np.array([1, 1, 0], np.uint32), 8, 0)

    assert load(scratch(22), shared(12))
    for out, a in ((scratch(23), shared(12)), (scratch(22), shared(13))):
        with pytest.raises(ValueError, match="leaves its region"):
            load(out, a)
    with pytest.raises(ValueError, match="what all cases share"):
        load(shared(0), shared(12))


@pytest.mark.parametrize(
    "change",
    [
        {"words": np.zeros(0, np.int64)},
        {"words": words().astype(np.int32)},
        {"words": np.append(words(), 0)},
        {"words": words().repeat(2)[::2]},
        {"words": words(lanes=0)},
        {"words": words(lanes=2**20)},
        {"words": words(slices=0)},
        {"words": words(once=[[Code.LOAD, scratch(0), 0, 0, 0, 0, 1, 0]], arena_size=1)},
        {"terms": np.zeros(3, np.int64)},
        {"itemsize": 2},
        {"isa": -1},
        {"isa": len(instruction_sets())},
    ],
    ids=lambda change: next(iter(change)),
)
def test_load_refuses_bad_arguments(change):
    good = {"words": words(), "terms": NO_TERMS, "itemsize": 8, "isa": 0}
    assert kernels().load(*good.values())
    with pytest.raises(ValueError, match=r"Bad tape|wrong type|contiguous"):
        kernels().load(*(good | change).values())


def read_only(array):
    return np.broadcast_to(array, array.shape)


def copying_call(**changes):
    """Run a tape that copies three rows of five cases, and return the copy."""
    steps = [
        [Code.LOAD, scratch(0), 0, 0, 0, 0, 3, 0],
        [Code.STORE, *[scratch(0)] * 3, 0, 0, 3, Output.PLAIN],
    ]
    code = words(each=steps, lanes=4, shared_size=2, arena_size=12)
    arguments = {
        "tape": kernels().load(code, NO_TERMS, 8, 0),
        "shared": np.zeros(2),
        "scratch": np.zeros(12),
        "operands": [np.array([[2, 0, -1, 1, 7]])],
        "mask_rows": np.zeros(1, np.intp),
        "results": [np.zeros((3, 5))],
        "cases": 5,
        "workers": 1,
        "threads": 1,
    } | changes
    kernels().run(*arguments.values())
    return arguments["results"][0]


@pytest.mark.parametrize("threads", [-1, 0, 2**62])
def test_a_position_past_the_states_gives_an_empty_mask(threads):
    assert copying_call(threads=threads).tolist() == [
        [0, 1, 1, 0, 0],
        [0, 0, 1, 1, 0],
        [1, 0, 1, 0, 0],
    ]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("shared", np.zeros(1), "too small"),
        ("shared", np.zeros(2, np.float32), "too small"),
        ("scratch", np.zeros(11), "too small"),
        ("scratch", np.zeros(24)[::2], "contiguous"),
        ("scratch", read_only(np.zeros(12)), "read-only"),
        ("workers", 2, "too small"),
        ("workers", 0, "too small"),
        ("cases", 0, "no cases"),
        ("cases", 6, "number of cases"),
        ("operands", [], "missing"),
        ("operands", [np.zeros((2, 5))], "too few rows"),
        ("operands", [np.zeros((3, 4))], "number of cases"),
        ("operands", [np.zeros((3, 5), np.float32)], "wrong type"),
        ("operands", [np.zeros((3, 5), np.float16)], "matrices"),
        ("operands", [np.zeros((3, 5), object)], "matrices"),
        ("operands", [np.zeros(15)], "matrices"),
        ("mask_rows", np.zeros(0, np.intp), "no row"),
        ("mask_rows", np.array([1], np.intp), "out of range"),
        ("mask_rows", np.array([-1], np.intp), "out of range"),
        ("mask_rows", np.zeros(1, np.int8), "wrong type"),
        ("results", [], "missing"),
        ("results", [np.zeros((2, 5))], "too small"),
        ("results", [np.zeros((3, 4))], "too small"),
        ("results", [np.zeros((3, 5), np.float32)], "wrong type"),
        ("results", [np.zeros((3, 5), np.int64)], "wrong type"),
        ("results", [np.zeros((3, 5))[:, ::-1]], "contiguous"),
        ("results", [read_only(np.zeros((3, 5)))], "read-only"),
        ("tape", None, "PyCapsule"),
    ],
)
def test_run_refuses_arrays_that_do_not_fit(name, value, message):
    with pytest.raises(ValueError, match=message):
        copying_call(**{name: value})


@pytest.mark.parametrize("sizes", [(1, 3), (2, 2)])
def test_prepare_refuses_a_small_region(sizes):
    tape = kernels().load(words(shared_size=2, arena_size=3), NO_TERMS, 8, 0)
    with pytest.raises(ValueError, match="too small"):
        kernels().prepare(tape, *map(np.zeros, sizes), 1)
