from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hmmkit import engine
from hmmkit.engine import strands
from hmmkit.engine.block import Mode
from tests.engine.test_inference import close, random_rows
from tests.oracles import textbook


@pytest.fixture
def solved(monkeypatch):
    """Record the modes that the strands did not decline, so that no test passes without them."""
    modes, run = set(), strands.run

    def recording(block, mode):
        sweep = run(block, mode)
        modes.update([] if sweep is None else [mode])
        return sweep

    monkeypatch.setattr(strands, "run", recording)
    monkeypatch.setattr("hmmkit.engine.choice.SMALL", 0)
    return modes


def check(start, moves, loglik, lengths):
    offsets = np.cumsum([0, *lengths])
    inputs = start, moves, loglik, offsets
    truths = [textbook(start, moves, loglik[a:b]) for a, b in pairwise(offsets)]

    def expected(name):
        return np.concatenate([np.atleast_1d(getattr(truth, name)) for truth in truths])

    close(engine.log_likelihood(*inputs), expected("total"))
    close(engine.step_log_likelihood(*inputs), expected("steps"))
    close(engine.filtered(*inputs), expected("filtered"))
    close(engine.posteriors(*inputs), expected("gamma"))
    assert_allclose(engine.expected_counts(*inputs).moves, expected("xi").sum(0), 1e-9, 1e-9)
    scores, path = engine.viterbi(*inputs)
    close(scores, expected("best"))
    close(engine.path_log_probability(start, moves, loglik, path, offsets), scores)


@pytest.mark.parametrize("n", [1, 2, 3, 5, 9, 14])
@pytest.mark.parametrize(
    "lengths",
    [[1024], [1025], [1151], [64] * 16, [1] * 1030, [63, 1, 1, 700, 3, 7, 8, 9, 400, 1]],
    ids=["even", "one over", "one short", "a sequence a strand", "single steps", "mixed"],
)
def test_agrees_with_the_textbook(n, lengths, solved):
    rng = np.random.default_rng(n)
    loglik = 3 * rng.normal(size=(sum(lengths), n))
    loglik[500] *= 300
    loglik[:, 1:][rng.random((len(loglik), n - 1)) < 0.1] = -np.inf
    start = random_rows(rng, n, 0.3) + np.eye(n)[0]
    check(start / 2, 0.7 * np.eye(n) + 0.3 * random_rows(rng, (n, n)), loglik, lengths)
    assert solved == set(Mode)


@pytest.mark.parametrize(("leave", "taken"), [(0.2, True), (0.07, True), (1e-3, False)])
def test_a_chain_may_remember_for_several_strands(leave, taken, solved):
    loglik = 0.05 * np.random.default_rng(0).normal(size=(1100, 2))
    check([0.99, 0.01], np.array([[1 - leave, leave], [leave, 1 - leave]]), loglik, [1100])
    assert (Mode.COUNT in solved) == taken


def test_a_backward_memory_longer_than_the_forward_one_is_noticed(monkeypatch, solved):
    smooth = strands.smooth
    monkeypatch.setattr(strands, "smooth", lambda *a: smooth(*a[:5], 8, *a[6:]))
    loglik = 0.3 * np.random.default_rng(0).normal(size=(1100, 2))
    check([0.5, 0.5], np.array([[0.8, 0.2], [0.2, 0.8]]), loglik, [1100])
    assert solved == {Mode.FILTER, Mode.VITERBI}


def test_a_state_that_underflows_in_one_strand_can_come_back():
    moves = np.array([[1, 1e-320], [1e-320, 1]])
    loglik = np.zeros((1100, 2))
    loglik[700:703, 0], loglik[703:720, 1] = -300, -55
    check([0.5, 0.5], moves, loglik, [10] * 69 + [50] + [10] * 36)


def test_ties_go_to_the_lower_state(solved):
    path = engine.viterbi(np.full(3, 1 / 3), np.full((3, 3), 1 / 3), np.zeros((2000, 3)))[1]
    assert_array_equal(path, 0)
    assert solved == {Mode.VITERBI}


def test_weights_above_one_do_not_overflow():
    moves, loglik = np.full((2, 2), 1e60), np.zeros((2000, 2))
    close(engine.log_likelihood([0.5, 0.5], moves, loglik), [1999 * np.log(2e60)])


@pytest.mark.parametrize("position", [0, 700, 1999])
@pytest.mark.parametrize("fault", [np.nan, np.inf])
@pytest.mark.parametrize("call", [engine.viterbi, engine.posteriors, engine.log_likelihood])
def test_faulty_scores_are_refused(position, fault, call):
    loglik = np.zeros((2000, 3))
    loglik[position, 1] = fault
    with pytest.raises(ValueError, match=r"NaN or \+inf"):
        call(np.full(3, 1 / 3), np.full((3, 3), 1 / 3), loglik)


@pytest.mark.parametrize("call", [engine.viterbi, engine.posteriors])
@pytest.mark.parametrize("position", [1, 707, 1999])
def test_a_forbidden_move_is_found(call, position):
    loglik = np.zeros((2000, 2))
    loglik[position - 1, 0] = loglik[position, 0] = -np.inf
    with pytest.raises(engine.ImpossibleSequenceError, match=f"position {position} "):
        call([0.5, 0.5], [[0.5, 0.5], [1, 0]], loglik)
