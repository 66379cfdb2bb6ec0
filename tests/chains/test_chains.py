from itertools import groupby, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.sparse import eye_array
from scipy.sparse.linalg import spsolve
from scipy.special import expit, logsumexp

from hmmkit import HMM, HMMTagger, engine
from hmmkit.analysis.information import Likelihood
from hmmkit.chains import Covariates, Markov, SecondOrder, SemiMarkov, ages
from hmmkit.data.batch import Batch
from hmmkit.emissions import Gaussian
from hmmkit.learning import steps
from tests import planted


def regular_stays(n_stays, seed):
    rng = np.random.default_rng(seed)
    states = np.arange(n_stays) % 2
    lengths = 1 + rng.negative_binomial(30, 30 / (30 + np.array([9, 14])[states]))
    path = states.repeat(lengths)
    return 1.3 * path + rng.normal(size=len(path)), path


def semi_markov_log_probability(chain, path):
    stays = [(state, len(list(run))) for state, run in groupby(path)]
    total = np.log(chain.startprob_[path[0]])
    for i, (state, length) in enumerate(stays):
        shape, least = chain.duration_shapes_[state], chain.min_duration
        extra = stats.nbinom(shape, shape / (shape + chain.durations_[state] - least), least)
        if i == len(stays) - 1:
            return total + extra.logsf(length - 1)
        total += extra.logpmf(length) + np.log(chain.switches_[state, stays[i + 1][0]])
    raise AssertionError


def second_order_log_probability(chain, path):
    padded = [-1, *path]
    return np.log(
        chain.startprob_[path[0]] * chain.triples_[padded[:-2], path[:-1], path[1:]].prod()
    )


@pytest.mark.parametrize(
    ("chain", "oracle"),
    [(SemiMarkov(2), semi_markov_log_probability), (SecondOrder(), second_order_log_probability)],
    ids=["semi-Markov", "second order"],
)
def test_agrees_with_enumeration(chain, oracle):
    data = planted.model(Gaussian.from_params([0, 3, 6], [1, 1, 1]), 0.8).sample(400, 0)[0]
    model = HMM(Gaussian(), 3, chain=chain, random_state=0).fit(data)
    x, paths = np.array([[1.0], [2], [4], [5], [1]]), np.array([*product(range(3), repeat=5)])
    emitted = model.emission_.log_likelihood(x)[np.arange(5), paths].sum(axis=1)
    scores = emitted + [oracle(model.chain_, path.tolist()) for path in paths]

    assert_allclose(model.log_likelihood(x), logsumexp(scores))
    shares = np.tensordot(np.exp(scores - logsumexp(scores)), np.eye(3)[paths], 1)
    assert_allclose(model.predict_proba(x), shares, atol=1e-10)
    order = np.argsort(-scores)[:4]
    assert_array_equal([path for _, path in model.n_best(x, 4)], paths[order])
    assert_allclose(model.score_path([x] * 243, list(paths)), scores)
    assert (np.diff(model.history_) >= 0).all()


def test_durations_beat_the_plain_chain():
    (train, _), (test, truth) = regular_stays(200, 0), regular_stays(400, 1)
    plain = HMM(Gaussian(), random_state=0).fit(train)
    timed = HMM(Gaussian(), chain=SemiMarkov(), random_state=0).fit(train)
    assert timed.score(test) > plain.score(test) + 0.01
    assert (timed.predict(test) == truth).mean() > (plain.predict(test) == truth).mean() + 0.02
    assert_allclose(timed.chain_.durations_, [10, 15], rtol=0.1)
    assert timed.n_parameters() == 9


def test_minimum_duration_holds_in_labels_and_samples():
    data, _ = regular_stays(60, 0)
    model = HMM(Gaussian(), chain=SemiMarkov([4, 7]), random_state=0).fit(data)
    for path in model.predict(data[::-1] * 3), model.sample(2000, 0)[1]:
        stays = [(state, len(list(run))) for state, run in groupby(path)][:-1]
        assert all(length >= [4, 7][state] for state, length in stays)


def test_durations_from_labels():
    data, path = regular_stays(400, 0)
    chain = HMMTagger(Gaussian(), chain=SemiMarkov()).fit(data, path).chain_
    assert_allclose(chain.durations_, np.bincount(path) / 200, rtol=0.01)
    assert (chain.duration_shapes_ > 10).all()


def test_second_order_sees_a_pattern_that_first_order_cannot(rng):
    path = np.tile([0, 0, 1, 1], 200)
    data = path + rng.normal(size=800)
    tagger = HMMTagger(Gaussian(), chain=SecondOrder(1)).fit(data[:400], path[:400])
    assert tagger.score(data[400:], path[400:]) > 0.98


@pytest.mark.parametrize("supervised", [False, True])
def test_covariates_are_recovered_in_their_own_unit(supervised, rng):
    z, path = rng.normal(size=6000), [0]
    for t in range(1, len(z)):
        path.append(path[-1] ^ (rng.random() < expit([-2 + 1.5 * z[t], -1 - z[t]][path[-1]])))
    X = np.c_[1e6 + 1000 * z, 4.0 * np.array(path) + rng.normal(size=len(z))]
    model = (HMMTagger if supervised else HMM)(Gaussian(), chain=Covariates(0), random_state=0).fit(
        X, path
    )
    moves = model.chain_.transmat_at([1e6, 1e6 + 1000])
    assert_allclose(moves[:, [0, 1], [1, 0]], expit([[-2, -1], [-0.5, -2]]), atol=0.03)
    ahead = model.forecast(X, future=[[1e6 + 1000, np.nan]]).states
    assert_allclose(ahead, model.filter(X)[-1:] @ moves[1])


@pytest.mark.parametrize(("stay", "max_age"), [(3000, None), (100, 20)])
def test_long_stays_have_their_true_means(stay, max_age, rng):
    path = np.arange(7).repeat(stay) % 2
    data = 8.0 * path + rng.normal(size=len(path))
    model = HMM(Gaussian(), chain=SemiMarkov(max_age=max_age), random_state=0).fit(data)
    # State 0 has the last stay, which is cut short and so may have been longer.
    for found in (
        model.chain_.durations_,
        model.summary().states["duration"],
        1 / (1 - model.transmat_.diagonal()),
    ):
        assert found[1] == pytest.approx(stay, 1e-3)
        assert stay < found[0] < stay * 4 / 3
    moves = model.chain_.transitions(None)
    own = np.flatnonzero(model.chain_.labels_ == 1)
    visits = spsolve((eye_array(len(own)) - moves[own][:, own]).tocsc(), np.ones(len(own)))
    assert visits[0] == pytest.approx(model.chain_.durations_[1])


@pytest.mark.parametrize("chain", [SemiMarkov(2, max_age=30), SecondOrder(1)], ids=repr)
def test_a_stationary_start_makes_every_step_alike(chain):
    data, _ = regular_stays(80, 0)
    X = list(data[: len(data) // 15 * 15].reshape(-1, 15, 1))
    model = HMM(Gaussian(), chain=chain, start="stationary", random_state=0).fit(X)
    window, unseen = X[3][:8], np.full((11, 1), np.nan)
    assert model.log_likelihood(np.vstack((unseen, window))) == pytest.approx(
        model.log_likelihood(window)
    )
    assert_allclose(model.predict_proba(unseen), np.tile(model.startprob_, (11, 1)))
    assert (np.diff(model.history_) >= 0).all()
    likelihood = Likelihood(model._model.copy(), model._model.read(model._read(X)), 1)

    def height(step):
        with likelihood.moved(step):
            prior = likelihood.model.chain.log_prior()
        return likelihood.value(step) + prior

    nudges = 0.02 * np.eye(likelihood.size)
    assert max(map(height, [*nudges, *-nudges])) < height(0 * nudges[0]) + 1e-3


@pytest.mark.parametrize("start", ["auto", "stationary"])
@pytest.mark.parametrize(("max_age", "block"), [(5, 50), (16, 1 << 20), (None, 999)])
def test_the_sweeps_over_ages_match_the_general_engine(start, max_age, block, monkeypatch):
    data = planted.model(Gaussian.from_params([0, 2, 60], [1, 1, 1]), 0.85).sample(900, 0)[0]
    chain = SemiMarkov([1, 1, 1] if max_age == 5 else [1, 2, 1], max_age, Markov(last=[0, 1, 2]))
    model = HMM(Gaussian(), 3, chain=chain, start=start, tol=1e-3, random_state=0).fit(data)._model
    batch = Batch(data, None, np.array([0, 1, 1, 300, 333, 900]), weights=np.arange(1.0, 6))
    monkeypatch.setattr(ages, "_BLOCK_VALUES", block)
    with monkeypatch.context() as patch:
        patch.delattr(engine, "expected_counts")
        quick = steps.expect(model, batch)
    monkeypatch.setattr(SemiMarkov, "expected_counts", lambda *_: None)
    general = steps.expect(model, batch)
    assert quick["log_likelihood"] == pytest.approx(general["log_likelihood"], 1e-12)
    for name, sums in general["emission"].items():
        assert_allclose(quick["emission"][name], sums, 1e-9, 1e-8)
    assert_allclose(quick["chain"]["first"], general["chain"]["first"], atol=1e-10)
    found, expected = (stats["chain"]["moves"].toarray() for stats in (quick, general))
    assert_allclose(found[:, 3:], expected[:, 3:], atol=1e-8)
    assert_allclose(found.sum(axis=1), expected.sum(axis=1), atol=1e-8)
    assert_allclose(*(m[:, :3].reshape(-1, 3, 3).sum(axis=0) for m in (found, expected)), atol=1e-8)


def test_a_glitch_too_extreme_for_plain_probabilities_is_counted_exactly():
    data = np.repeat([0.0, 100, 0, 100, 0], [20, 1, 20, 20, 20])[:, None]
    model = HMM.from_params(
        [0.5, 0.5],
        planted.sticky(2, 0.9),
        Gaussian.from_params([0, 100], [1, 1]),
        chain=SemiMarkov(4),
    )
    stats = steps.expect(model._model, Batch(data, None, np.array([0, 81])))
    assert stats["log_likelihood"] == pytest.approx(model.log_likelihood(data))
