"""Sampling is reproducible, and without evidence it needs no inference."""

import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mncbn
from mncbn.runtime.runners.ancestral import Child
from tests.generators import mixed_network
from tests.networks import clinic, grid, noisy_or


def test_a_grid_too_large_for_inference_is_sampled_ancestrally():
    """Every junction tree of this grid has a clique of more than 2**40 states."""
    net, count = grid(40), 400
    rows = np.array([[0.3, 0.7], [0.5, 0.5], [0.8, 0.2], [1.0, 0.0]])
    inner = [name for name in net.variables if len(net.parents(name)) == 2]
    program = mncbn.compile(net.with_params(dict.fromkeys(inner, rows)))
    frame = program.sample(count, seed=0)
    counts = np.zeros((2, 2, 2))
    for name in inner:
        np.add.at(counts, tuple(frame[n].cat.codes for n in [*net.parents(name), name]), 1)
    assert_allclose((counts / counts.sum(-1, keepdims=True)).reshape(4, 2), rows, atol=0.01)
    assert counts[1, 1, 1] == 0
    # A finding costs only as much as its ancestors.
    assert (program.sample(10, {"g2_2": "on"}, seed=0)["g2_2"] == "on").all()


def test_a_family_too_large_for_a_table_is_sampled():
    frame = mncbn.compile(noisy_or([0.05] * 200, 0.1)).sample(10_000, seed=0)
    assert (frame["y"] == "off").mean() == pytest.approx(0.995**200, abs=0.02)


@pytest.mark.parametrize("evidence", [{}, {"work": "on", "cold": [1, 3]}])
def test_the_seed_decides_the_draws(evidence):
    program = mncbn.compile(clinic())
    first = program.sample(200, evidence, seed=7)
    assert not first.equals(program.sample(200, evidence, seed=8))
    assert first.equals(program.sample(200, evidence, seed=np.int64(7)))
    for options in ({}, {"backend": "jax", "dtype": "float32"}):
        assert first.equals(mncbn.compile(clinic(), **options).sample(200, evidence, seed=7))


@pytest.mark.parametrize(("count", "seed"), [(-1, 0), (1.5, 0), (True, 0), (1, -1), (1, None)])
def test_bad_counts_and_seeds(count, seed):
    with pytest.raises(mncbn.ModelError, match="whole number"):
        mncbn.compile(clinic()).sample(count, seed=seed)


def test_too_many_draws_are_refused():
    with pytest.raises(mncbn.TooLargeError, match="Draw fewer"):
        mncbn.compile(clinic()).sample(10**15, seed=0)


@pytest.mark.parametrize("size", [1, 2, 6, 7, 13, 126, 127, 300])
@pytest.mark.parametrize("evidence", [{}, {"c": "on"}])
def test_draws_follow_rows_of_any_width_and_skip_their_zeros(size, evidence):
    rows = np.random.default_rng(size).random((2, size)) ** 4
    rows[0, 1::2] = rows[1, : size - 1 : 3] = 0
    rows /= rows.sum(axis=1, keepdims=True)
    net = mncbn.Network(
        {"a": ["off", "on"], "b": list(map(str, range(size))), "c": ["off", "on"]},
        {
            "a": mncbn.Table([0.5, 0.5]),
            "b": mncbn.Table(rows, ["a"]),
            "c": mncbn.Table([[0.5, 0.5]] * size, ["b"]),
        },
    )
    frame = mncbn.compile(net).sample(150_000, evidence, seed=0)
    counts = np.zeros(rows.shape)
    np.add.at(counts, (frame["a"].cat.codes, frame["b"].cat.codes), 1)
    assert_allclose(counts / len(frame), rows / 2, atol=0.005)
    assert not counts[rows == 0].any()


@pytest.mark.parametrize("seed", range(6))
def test_compact_models_are_drawn_from_without_their_tables(seed):
    net = mixed_network(seed, size=5, zeros=0.2)
    for family in net._model.families.values():
        table = family.table().reshape(-1, family.shape[-1])
        parents = np.indices(family.shape[:-1], np.int8).reshape(len(family.parents), len(table))
        states = Child(family, small=0).draw(
            list(parents.repeat(3000, axis=1)), 3000 * len(table), np.random.default_rng(0)
        )
        found = (states.reshape(len(table), -1, 1) == np.arange(table.shape[1])).mean(axis=1)
        assert_allclose(found, table, atol=0.045)
        assert not found[table == 0].any()


@pytest.mark.parametrize(
    ("seed", "count", "checksum"),
    [
        (0, 50, 3605969720),
        (1, 20000, 2302193604),
        (2, 140000, 2927696159),
        (3, 140000, 3232344167),
        (52, 50, 2858241020),
    ],
)
def test_a_seed_draws_what_it_did_in_the_first_release(seed, count, checksum):
    """The checksums are of that release's draws."""
    frame = mncbn.compile(mixed_network(seed, size=7)).sample(count, seed=seed)
    assert zlib.crc32(np.array([frame[name].cat.codes for name in frame], np.int8)) == checksum
