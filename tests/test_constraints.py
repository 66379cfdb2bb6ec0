"""Shared and fixed values, against a general optimiser on the same likelihood."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize
from scipy.special import softmax

from hmmkit import HMM, HMMTagger, engine
from hmmkit import emissions as e

MOVES = np.array([[0.9, 0.07, 0.03], [0.05, 0.9, 0.05], [0.04, 0.06, 0.9]])
EVEN = np.full(3, 1 / 3)
HELD_CHAIN = {"startprob_init": EVEN, "transmat_init": MOVES, "fixed": ["startprob", "transmat"]}


def draw(emission, n_steps=900):
    X, states = HMM.from_params(EVEN, MOVES, emission).sample(n_steps, 0)
    return X.reshape(-1, 1), states


def peak(log_densities, start):
    """Maximise over the emission's free values, with the chain known."""
    loss = lambda values: -engine.log_likelihood(EVEN, MOVES, log_densities(values))[0]  # noqa: E731
    return minimize(loss, start, method="BFGS")


def test_one_variance_for_all_states_with_its_error_and_count():
    X, _ = draw(e.Gaussian.from_params([0, 3, 7], [1, 1, 1]))
    best = peak(lambda v: stats.norm.logpdf(X, v[:3], np.sqrt(v[3])), [0, 3, 7, 1])
    emission = e.Gaussian("diag", means_init=[0, 3, 7], covariances_init=[1, 1, 1])
    model = HMM(emission, 3, shared=["covariances"], **HELD_CHAIN).fit(X)
    assert_allclose(model.log_likelihood(X), -best.fun, atol=1e-4)
    assert_allclose(model.emission_.covariances_, best.x[3], rtol=1e-3)
    summary = model.summary(X, errors=True)
    assert summary.figures["n_parameters"] == 4
    errors = summary.parameters.loc["covariances", "std_error"]
    assert_allclose(errors, best.x[3] * np.sqrt(2 / len(X)), rtol=0.15)


@pytest.mark.parametrize(
    ("given", "shared", "log_densities", "start"),
    [
        (
            e.Gaussian.from_params([0, 5, 0], [0.2, 1, 4]),
            {"means": [[0, 2]]},
            lambda X, v: stats.norm.logpdf(X, v[[0, 1, 0]], np.exp(v[2:] / 2)),
            [0, 5, -1.5, 0, 1.4],
        ),
        (
            e.Gamma.from_params([4, 4, 4], [0.3, 1, 4]),
            ["shapes"],
            lambda X, v: stats.gamma.logpdf(X, np.exp(v[0]), scale=np.exp(v[1:])),
            [1.4, -1.2, 0, 1.4],
        ),
        (
            e.Poisson.from_params([2, 9, 2]),
            {"rates": [[0, 2]]},
            lambda X, v: stats.poisson.logpmf(X, np.exp(v[[0, 1, 0]])),
            [0.7, 2.2],
        ),
        (
            e.StudentT.from_params([0, 5, 10], [1, 1, 1], [4, 4, 4]),
            ["dofs", "covariances"],
            lambda X, v: stats.t.logpdf(X, np.exp(v[3]), v[:3], np.exp(v[4])),
            [0, 5, 10, 1.4, 0],
        ),
    ],
    ids=["means", "gamma shapes", "rates", "tails and scales"],
)
def test_shared_values_reach_the_constrained_optimum(given, shared, log_densities, start):
    X, _ = draw(given)
    model = HMM(given, 3, shared=shared, **HELD_CHAIN).fit(X)
    best = peak(lambda values: log_densities(X, values), start)
    assert_allclose(model.log_likelihood(X), -best.fun, atol=2e-3)
    assert model.summary(X).figures["n_parameters"] == len(start)
    assert (np.diff(model.history_) >= 0).all()


def test_a_default_fit_finds_which_states_share():
    given = e.Gaussian.from_params([0, 5, 0], [0.1, 1, 4])
    X, _ = draw(given, 2000)
    settings = {"states": [*"abc"], "shared": {"means": [["a", "c"]]}}
    model = HMM(e.Gaussian(), 3, random_state=0, **settings).fit(X)
    truth = HMM(given, 3, transmat_init=MOVES, **settings).fit(X)
    assert model.emission_.means_[0] == model.emission_.means_[2]
    assert model.log_likelihood(X) > truth.log_likelihood(X) - 1


def test_one_transition_is_held_and_the_rest_are_best():
    X, _ = draw(given := e.Gaussian.from_params([0, 2, 5], [1, 1, 1]))
    known = np.full((3, 3), np.nan)
    known[0, 1] = 0.2
    fixed = {"transmat": [(0, 1)], "emission": None, "startprob": None}
    model = HMM(given, 3, transmat_init=known, fixed=fixed, random_state=0).fit(X)

    def loss(values):
        rows = softmax(np.c_[values[:4].reshape(2, 2), [0, 0]], axis=1)
        stay = 0.8 / (1 + np.exp(-values[4]))
        moves = np.vstack(([stay, 0.2, 0.8 - stay], rows))
        return -engine.log_likelihood(EVEN, moves, stats.norm.logpdf(X, [0, 2, 5]))[0]

    assert model.transmat_[0, 1] == pytest.approx(0.2)
    assert_allclose(model.log_likelihood(X), -minimize(loss, np.zeros(5)).fun, atol=1e-3)
    assert model.summary(X).figures["n_parameters"] == 5


def test_the_tagger_pools_a_shared_variance():
    X, y = draw(e.Gaussian.from_params([0, 3, 7], [1, 2, 3]))
    tagger = HMMTagger(e.Gaussian("diag"), shared=["covariances"]).fit(X, y)
    means = np.array([X[y == state].mean() for state in range(3)])
    assert_allclose(tagger.emission_.covariances_, np.var(X[:, 0] - means[y]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shared": ["sizes"]}, "shared names 'sizes'"),
        ({"shared": {"means": [[0, 7]]}}, "some of the states"),
        ({"fixed": ["means"]}, "give its values"),
        ({"fixed": {"transmat": [(0, 9)]}, "transmat_init": MOVES}, "9 is not among"),
    ],
)
def test_bad_constraints_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        HMM(e.Gaussian(), 3, **settings).fit(np.sin(np.arange(99.0)))


def test_precomputed_scores_give_the_model_that_made_them():
    X, _ = draw(given := e.Gaussian.from_params([0, 2, 5], [1, 1, 1]))
    scores = stats.norm.logpdf(X, [0, 2, 5])
    theirs = HMM(given, 3, fixed=["emission"], n_init=1).fit(X)
    ours = HMM(e.Precomputed(), 3, random_state=0).fit(scores)
    assert_allclose(ours.transmat_, theirs.transmat_, atol=1e-4)
    scores[5, :2] = -np.inf
    assert_allclose(ours.predict_proba(scores)[5], [0, 0, 1])
