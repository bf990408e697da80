"""Long sequences run as pieces side by side, and give what one run from end to end gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mncbn
from mncbn.queries.temporal import passes
from mncbn.queries.temporal.pieces import cuts, side_by_side
from tests.backends import BACKENDS, BUILT
from tests.networks import hidden_markov

RNG = np.random.default_rng(0)
START, MIXING, READINGS = (RNG.dirichlet(np.ones(3), rows) for rows in (None, 3, 3))
VAGUE = 0.95 / 3 + 0.05 * np.eye(3)
CHAINS = {
    "forgets at once": (START, MIXING, READINGS),
    "forgets slowly": (START, 0.03 + 0.91 * np.eye(3), VAGUE),
    "never forgets": (START, np.roll(np.eye(3), 1, axis=1), VAGUE),
    "has zeros": (START, [[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]], READINGS),
}
native = pytest.mark.skipif(not BUILT, reason="NumPy takes long over so many single steps.")


@pytest.fixture(autouse=True)
def always_try(settings):
    settings(rows_worth_a_try=0)


@pytest.fixture
def serial(monkeypatch):
    """Lists the runs from end to end that the pieces fell back on."""
    runs = []

    def watched(*given, reverse):
        return side_by_side(*given, reverse=reverse) or runs.append(reverse)

    monkeypatch.setattr(passes, "side_by_side", watched)
    return runs


def peer_of(chain):
    from hmmlearn.hmm import CategoricalHMM

    peer = CategoricalHMM(3, n_iter=1, init_params="", n_features=3, implementation="scaling")
    peer.startprob_, peer.transmat_, peer.emissionprob_ = map(np.array, chain)
    return peer


def check_against_hmmlearn(chain, lengths, backend="auto"):
    y = np.random.default_rng(1).integers(3, size=sum(lengths))
    table = pd.DataFrame({"unit": np.repeat(range(len(lengths)), lengths), "y": y})
    net, peer, given = hidden_markov(*chain), peer_of(chain), (y[:, None], lengths)
    program = mncbn.compile(net, backend=backend)
    log, posteriors = peer.score_samples(*given)
    smoothed, filtered = program.smooth(table, by="unit"), program.filter(table, by="unit")
    assert_allclose(smoothed["x"], posteriors, rtol=1e-10)
    assert smoothed.log_evidence.sum() == pytest.approx(log, rel=1e-13)
    assert_allclose(filtered.log_evidence, smoothed.log_evidence, rtol=1e-12)
    assert_allclose(filtered["x"][2500], peer.predict_proba(y[:2501, None])[-1], rtol=1e-10)

    best = program.mpe(table, by="unit")
    path, firsts = best.assignment["x"].astype(int).to_numpy(), np.cumsum([0, *lengths[:-1]])
    moves = peer.transmat_[np.roll(path, 1), path]
    moves[firsts] = peer.startprob_[path[firsts]]
    of_path = np.log(moves * peer.emissionprob_[path, y]).sum()
    assert_allclose([best.log_probability.sum(), of_path], peer.decode(*given)[0], rtol=1e-11)

    peer.fit(*given)
    fitted = mncbn.fit(net, table, by="unit", max_iterations=1, backend=backend).network
    assert_allclose(fitted.table("x"), peer.transmat_, rtol=1e-9)
    assert_allclose(fitted.table("y"), peer.emissionprob_, rtol=1e-9)


@native
@pytest.mark.filterwarnings("ignore:The fit had not converged")
@pytest.mark.parametrize("lengths", [[5003], [3001] * 3, [4400, 9, 9100, 3000]], ids=str)
@pytest.mark.parametrize("chain", CHAINS)
def test_against_hmmlearn(chain, lengths, serial):
    check_against_hmmlearn(CHAINS[chain], lengths)
    if chain != "forgets slowly":
        assert bool(serial) == (chain == "never forgets")


@pytest.mark.parametrize("backend", [name for name in BACKENDS if name != "native"])
def test_on_the_other_backends(backend, serial):
    chain, y = CHAINS["forgets at once"], np.random.default_rng(1).integers(3, size=4097)
    found = mncbn.compile(hidden_markov(*chain), backend=backend).smooth({"y": y})
    assert_allclose(found["x"], peer_of(chain).predict_proba(y[:, None]), rtol=1e-10)
    assert not serial


@native
@pytest.mark.parametrize(("steps", "tries"), [(5000, 0), (6000, 1)])
def test_a_chain_with_zeros_tries_pieces_only_where_that_costs_little(
    steps, tries, settings, serial
):
    settings(rows_worth_a_try=5500)
    y = np.random.default_rng(1).integers(3, size=steps)
    mncbn.compile(hidden_markov(*CHAINS["never forgets"])).smooth({"y": y})
    assert len(serial) == tries


@native
def test_a_tiny_entry_that_is_not_forgotten_still_counts(serial):
    """Every piece agrees on the likely state to many digits. At the end, its rival wins."""
    net = hidden_markov([0.5, 0.5], np.eye(2), [[0.5, 0.4, 0.1], [0.5, 0.1, 0.4]])
    y = np.zeros(6000, int)
    y[:5000][::25], y[-201:] = 1, 2
    assert_allclose(mncbn.compile(net).smooth({"y": y})["x"], [[0.2, 0.8]] * len(y), rtol=1e-10)
    assert serial


@native
@pytest.mark.filterwarnings("ignore:The fit had not converged")
def test_the_way_back_may_give_up_after_the_way_forward_has_not(monkeypatch):
    def only_forward(*given, reverse):
        return None if reverse else side_by_side(*given, reverse=False)

    monkeypatch.setattr(passes, "side_by_side", only_forward)
    check_against_hmmlearn(CHAINS["forgets at once"], [9100, 3000])


@native
@pytest.mark.parametrize("tiny", [1e-3, 1e-200])
def test_likelihoods_blanks_and_underflow_within_a_piece(tiny):
    moves = np.array([[1 - tiny, tiny, 0], [0.3, 0.3, 0.4], [0.5, 0.25, 0.25]])
    likelihoods = np.random.default_rng(2).random((5000, 3))
    likelihoods[::7], likelihoods[1000:1003] = 1, [[1, 0, 0], [1, tiny, 1], [0, 0, 1]]
    found = mncbn.compile(hidden_markov(START, moves, READINGS)).smooth({"x": likelihoods})
    with np.errstate(divide="ignore"):
        steps = np.log(moves) + np.log(likelihoods)[1:, np.newaxis]
    forward, back = [np.log(START * likelihoods[0])], [np.zeros(3)]
    for early, late in zip(steps, steps[::-1], strict=True):
        forward.append(np.logaddexp.reduce(forward[-1][:, np.newaxis] + early))
        back.append(np.logaddexp.reduce(late + back[-1], axis=1))
    total = np.logaddexp.reduce(forward[-1])
    assert_allclose(found["x"], np.exp(np.add(forward, back[::-1]) - total), 1e-8, 1e-300)
    assert found.log_evidence.sum() == pytest.approx(total, rel=1e-12)


@native
def test_an_impossible_step_spoils_all_later_pieces():
    x = np.full(5000, None)
    x[1000:1002] = 0, 2
    with pytest.warns(UserWarning, match="at step 1001 "):
        found = mncbn.compile(hidden_markov(*CHAINS["has zeros"])).filter({"x": x})
    assert found.impossible.tolist() == [False] * 1001 + [True] * 3999


@native
@pytest.mark.filterwarnings("ignore:The fit had not converged")
@pytest.mark.parametrize("lengths", [[3000, 3000], [3000, 7500]], ids=str)
def test_a_weight_counts_as_copies_of_its_sequence(lengths):
    y = np.random.default_rng(1).integers(3, size=sum(lengths))
    chain, units = CHAINS["forgets at once"], np.repeat([0, 1], lengths)
    net, table = hidden_markov(*chain), {"unit": units, "y": y}
    fitted = mncbn.fit(net, table, by="unit", weights=2 - units, max_iterations=1).network
    peer = peer_of(chain).fit(np.append(y[: lengths[0]], y)[:, None], [lengths[0], *lengths])
    assert_allclose(fitted.table("x"), peer.transmat_, rtol=1e-9)


def test_only_steps_of_the_same_sequences_are_cut_into_equal_pieces():
    counts = np.repeat([40, 5, 3, 2, 1], [3000, 7, 4001, 300, 30_001])
    found = list(cuts(counts))
    parts = np.split(counts, np.cumsum([steps for steps, _ in found]))
    assert not len(parts.pop())
    cut = [(part, pieces) for part, (_, pieces) in zip(parts, found, strict=True) if pieces > 1]
    assert [set(part) for part, _ in cut] == [{3}, {1}]
    assert not any(len(part) % pieces for part, pieces in cut)
