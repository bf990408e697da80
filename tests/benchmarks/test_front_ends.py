"""The benchmarks of time, gradients, decisions and discovery run, and their engines agree."""

import sys

import pytest

import mncbn
from benchmarks import deciding, discovering, gradients, over_time
from tests.networks import clinic


@pytest.mark.parametrize(
    ("benchmark", "options", "rows"),
    [
        (over_time, "--scale 0.003 --unrolled 2", 8),
        (deciding, "--cases 20", 1),
        (gradients, "--states 2 --cases 8 --findings 30 --networks", 9),
    ],
)
def test_a_small_run(benchmark, options, rows, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["benchmark", *options.split()])
    benchmark.main()
    assert capsys.readouterr().out.count("\n|") == rows + 2


def test_batches_of_positions_and_of_parameters():
    assert [ratio > 0 for ratio in gradients.other_batches(clinic(), 8).values()] == [True] * 3


def test_the_benchmarks_own_score_and_distance():
    cases = discovering.sampled(clinic(), 300)
    found = mncbn.discover(cases, local="table")
    assert discovering.bic(discovering.graph_of(found.network), cases) == pytest.approx(found.score)
    chain, reverse, collider = {"b": "a", "c": "b"}, {"a": "b", "b": "c"}, {"b": "ac"}
    assert discovering.distance(chain, reverse, "abc") == 0
    assert discovering.distance(chain, collider, "abc") == 2
