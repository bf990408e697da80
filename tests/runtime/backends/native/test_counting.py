"""The kernel that counts cases for the search over graphs."""

import numpy as np
import pytest

from mncbn.learning.structure import scores
from mncbn.learning.weighted import Weighted
from mncbn.runtime.evidence import Evidence
from tests.backends import needs_kernels

pytestmark = needs_kernels
SIZES = [2, 3, 1, 5, 4]


@pytest.mark.parametrize("weight", [1, 0.2])
@pytest.mark.parametrize("cases", [1, 63, 64, 65, 1000])
def test_counts_equal_a_tally_and_scores_those_of_numpy(cases, weight, monkeypatch):
    codes = np.random.default_rng(cases).integers(SIZES, size=(cases, 5)).T
    variables = {str(n): tuple("abcde"[:size]) for n, size in enumerate(SIZES)}
    cases = Weighted(Evidence(variables, codes.T), np.full(cases, weight))
    found, tallies = scores.Scores(cases, "bic"), [np.zeros((3, 2, n)) for n in SIZES[2:]]
    for other, tally in enumerate(tallies, 2):
        np.add.at(tally, (codes[1], codes[0], codes[other]), 1)
    others, counts = np.arange(2, 5), np.empty((6, 10), int)
    found._native(found._all_bits, found._starts, np.array([1, 0]), others, counts)
    assert (counts == np.concatenate(tallies, axis=2).reshape(6, 10)).all()

    def scored():
        kinds = ("bic", "bdeu")
        return np.array([scores.Scores(cases, k, 0.7).with_each(0, 0b10, others) for k in kinds])

    native = scored()
    monkeypatch.setattr(scores, "instruction_sets", tuple)
    assert (scored() == native).all()


@pytest.mark.parametrize(
    "change",
    [
        {"starts": [0, 2, 5]},
        {"starts": [-1, 1, 3]},
        {"starts": [0, 2, 2]},
        {"axes": [2]},
        {"axes": [0] * 70},
        {"others": [-1]},
        {"others": [1, 1]},
        {"counts": np.zeros((1, 3), int)},
        {"counts": np.zeros((2, 2), np.int32)},
        {"bits": np.zeros(4, np.uint64)},
        {"counts": np.zeros(2), "n_log_n": np.zeros(65)},
        {"counts": np.zeros(1), "n_log_n": np.zeros(1)},
        {"counts": np.zeros(1), "n_log_n": np.zeros(65), "axes": [0] * 70},
    ],
)
def test_arrays_that_do_not_fit_are_refused(change):
    from mncbn.runtime.backends.native import _kernels

    given = {"bits": np.ones((4, 1), np.uint64), "starts": [0, 2, 4], "axes": [0], "others": [1]}
    given["counts"] = np.zeros((2, 2), int)
    _kernels.count(*map(np.asarray, given.values()))
    with pytest.raises(ValueError, match=r"range|size|matrices"):
        _kernels.count(*map(np.asarray, (given | change).values()))
