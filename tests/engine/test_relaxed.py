import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hmmkit import engine
from hmmkit.engine import relaxed, schedule
from tests.engine.test_inference import close
from tests.engine.test_strands import check
from tests.oracles import textbook


@pytest.fixture
def verdicts(monkeypatch):
    """Record whether each relaxed answer was accepted."""
    found, run = set(), relaxed.run

    def recording(*arguments):
        sweep = run(*arguments)
        found.add(sweep is not None)
        return sweep

    monkeypatch.setattr(relaxed, "run", recording)
    monkeypatch.setattr("hmmkit.engine.choice.SMALL", 0)
    return found


@pytest.fixture(params=[False, True], ids=["whole", "in pieces"])
def cut(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(schedule, "MARGIN", 60)
        for name in "_LEAST_WORK", "_CACHED_VALUES", "_DENSE_STEPS":
            monkeypatch.setattr(schedule, name, 1)


def left_to_right(n):
    moves = 0.99 * np.eye(n) + 0.01 * np.eye(n, k=1)
    moves[-1, -1] = 1
    return np.eye(n)[0], moves


def evidence(states, n, strength, seed=0):
    noise = np.random.default_rng(seed).normal(size=(len(states), n))
    return noise - strength * (np.asarray(states)[:, None] != np.arange(n))


@pytest.mark.parametrize("lengths", [[2400], [40] * 60, [1, 1199, 1200]])
def test_data_that_follow_the_chain_are_solved_relaxed(lengths, cut, verdicts):
    states = np.concatenate([np.arange(length) * 4 // max(length, 4) for length in lengths])
    check(*left_to_right(4), evidence(states, 4, 8), lengths)
    assert verdicts == {True}


@pytest.mark.parametrize("turn", [300, 599, 600, 601, 1200, 1790])
@pytest.mark.parametrize("steps_back", [10, 20, 25, 30, 400])
def test_data_that_would_gain_by_a_forbidden_move(turn, steps_back, cut, verdicts):
    states = np.r_[np.zeros(200, int), np.ones(2200, int)]
    states[turn : turn + steps_back] = 0
    check(*left_to_right(2), evidence(states, 2, 8, turn), [2400])
    assert False in verdicts or steps_back < 400


def test_a_late_revival_of_an_early_state(cut, verdicts):
    states = np.repeat([0, 1, 0], [10, 900, 1500])
    check(*left_to_right(2), evidence(states, 2, 3), [len(states)])
    assert False in verdicts


def test_what_is_impossible_has_a_probability_of_exactly_zero(verdicts):
    inputs = *left_to_right(4), evidence(np.arange(1200) // 300, 4, 2)
    assert_array_equal(np.triu(engine.posteriors(*inputs)[:4], 1), 0)
    assert_array_equal(engine.expected_counts(*inputs).moves > 0, inputs[1] > 0)
    assert verdicts == {True}


@pytest.mark.parametrize("burst", [0, 30, 60])
def test_a_state_that_nothing_reaches_stays_empty(burst, cut):
    loglik = evidence(np.arange(2400) // 50 % 2, 3, 4)
    loglik[[598, 1198], 2] = burst
    inputs = [0.5, 0.5, 0], [[0.9, 0.1, 0], [0.1, 0.9, 0], [0.1, 0, 0.9]], loglik
    assert_array_equal(engine.posteriors(*inputs)[:, 2], 0)
    assert_array_equal(engine.expected_counts(*inputs).moves[2], 0)


def test_an_impossible_sequence_stays_impossible(cut):
    loglik = np.zeros((2400, 2))
    loglik[700, 0] = loglik[1500, 1] = -np.inf
    assert engine.log_likelihood(*left_to_right(2), loglik) == [-np.inf]
    for call in engine.viterbi, engine.posteriors:
        with pytest.raises(engine.ImpossibleSequenceError, match="position 1500 "):
            call(*left_to_right(2), loglik)


@pytest.mark.parametrize("weight", [1e-30, 1e30])
def test_weights_do_not_sway_the_verdict(weight, verdicts):
    inputs = *left_to_right(2), evidence(np.repeat([0, 1, 0], [10, 400, 700]), 2, 3)
    moves = engine.expected_counts(*inputs, weights=[weight]).moves
    close(moves / weight, textbook(*inputs).xi.sum(axis=0))
    assert verdicts == {False}


def test_scores_of_minus_infinity_are_relaxed_too(verdicts):
    start, moves = left_to_right(3)
    loglik = evidence(np.arange(1200) // 400, 3, 4)
    with np.errstate(divide="ignore"):
        scores = engine.Transitions(np.log(moves), log=True)
    close(engine.posteriors(start, scores, loglik), textbook(start, moves, loglik).gamma)
    assert verdicts == {True}
