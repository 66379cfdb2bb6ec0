import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from hmmkit import HMM, HMMTagger
from hmmkit.emissions import Categorical, Gaussian, Poisson, VonMises
from tests import planted

Z = stats.norm.ppf(0.975)


def test_the_covariance_inverts_a_numerical_hessian():
    X = planted.model(Poisson.from_params([2, 6])).sample(500, 0)[0]
    model = HMM(Poisson(), start="stationary", tol=1e-12, random_state=0).fit(X)

    def height(values):
        a, b, *rates = values
        built = HMM.from_params("stationary", [[1 - a, a], [b, 1 - b]], Poisson.from_params(rates))
        return built.log_likelihood(X)

    best = np.append(model.transmat_[[0, 1], [1, 0]], model.emission_.rates_)
    steps = 1e-4 * np.eye(4)
    bends = [
        [sum(s * t * height(best + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in steps]
        for b in steps
    ]
    found = model.covariance(X)
    assert_allclose(
        found.iloc[[3, 4, 0, 1], [3, 4, 0, 1]], np.linalg.inv(np.array(bends) / -4e-8), 0.02, 1e-6
    )
    assert_allclose(np.sqrt(np.diag(found)), model.summary(X, errors=True).parameters["std_error"])


def test_an_interval_follows_the_scale_and_leaves_the_model_alone(rng):
    X = rng.poisson(0.05, 100)
    model = HMM(Poisson(), 1).fit(X)
    before, ends = model.log_likelihood(X), X.mean() * np.exp(np.array([-Z, Z]) / np.sqrt(X.sum()))
    assert_allclose(model.interval(X, lambda m: m.emission_.rates_.item()), ends, 5e-3)
    assert_allclose(
        model.interval(X, lambda m: np.exp(-m.emission_.rates_.item())), np.exp(-ends[::-1]), 1e-3
    )
    assert model.interval(X, lambda m: np.inf) == (np.inf, np.inf)
    assert model.log_likelihood(X) == before
    with pytest.raises(ValueError, match="level"):
        model.interval(X, lambda m: 0, 95)


def test_intervals_of_rare_moves_stay_probabilities(rng):
    path = np.repeat([0, 1, 0], 300)
    X = 5.0 * path + rng.normal(size=900)
    model = HMMTagger(Gaussian()).fit(X, path)
    lower, upper = model.interval(X, lambda m: m.transmat_, 0.99)
    assert ((lower > 0) & (lower < model.transmat_) & (model.transmat_ < upper) & (upper < 1)).all()
    table = model.summary(X, errors=True).parameters.loc["transmat"]
    assert ((table["lower"] > 0) & (table["upper"] < 1)).all()


def test_start_probabilities_have_intervals_too(rng):
    first = (rng.random(400) < 0.3).astype(int)
    X = rng.normal(9.0 * (first[:, None] ^ (np.arange(4) > rng.integers(6, size=(400, 1)))))[
        ..., None
    ]
    found = HMM(Gaussian(), random_state=0).fit(X).interval(X, lambda m: m.startprob_[1])
    assert_allclose(
        found, stats.binomtest(first.sum(), 400).proportion_ci(method="wilson"), atol=2e-3
    )


def test_an_angle_near_pi_has_a_short_interval(rng):
    X = rng.vonmises(np.pi, 2, 400)
    model = HMM(VonMises(), 1).fit(X)
    lower, upper = model.interval(X, lambda m: m.emission_.means_.item(), 0.999)
    assert lower < np.copysign(np.pi, lower) < upper < lower + 0.3


def test_what_is_fixed_or_undetermined_has_no_error(rng):
    X = rng.integers(2, size=300)
    given = planted.model(Categorical.from_params([[0.5, 0.5]] * 2))
    for fixed in ["emission"], ["emission", "transmat"]:
        model = given.set_params(fixed=fixed, n_init=1, start="stationary").fit(X)
        assert model.summary(X, errors=True).parameters["std_error"].isna().all()


def test_intervals_cover_the_truth():
    truth, hits = planted.two_levels(3), []

    def quantities(model):
        return [model.stationary_[0], 1 / model.transmat_[0, 1], np.ptp(model.emission_.means_)]

    for seed in range(120):
        X = truth.sample(600, seed)[0]
        lower, upper = planted.two_levels(3).fit(X).interval(X, quantities, 0.9)
        hits.append((lower < quantities(truth)) & (quantities(truth) < upper))
    assert 0.86 < np.mean(hits) < 0.94


def test_the_limit_is_stated():
    model = planted.model(Categorical.from_params(np.full((2, 2000), 1 / 2000)))
    with pytest.raises(ValueError, match="up to 3,000"):
        model.covariance(np.arange(2000))


def test_a_taggers_errors_count_its_labels():
    X, y = planted.two_levels(gap=1.0).sample(3000, 0)
    tagger = HMMTagger(Gaussian()).fit(X, y)
    expected = np.array([X[y == k].std() / np.sqrt(np.sum(y == k)) for k in (0, 1)])

    def errors(model, *labels):
        return model.summary(X, *labels, errors=True).parameters.std_error["means"]

    assert_allclose(errors(tagger, y), expected, rtol=1e-3)
    assert_allclose(errors(tagger), expected, rtol=0.08)
    lower, upper = tagger.interval(X, lambda m: m.emission_.means_[:, 0], y=y)
    assert_allclose(upper - lower, 2 * Z * expected, rtol=1e-3)
    few = np.where(np.arange(3000) % 50, np.nan, y)
    partly = HMMTagger(Gaussian(), random_state=0).fit(X, few)
    assert (errors(partly, few) > 1.3 * expected).all()
    assert_allclose(errors(partly), errors(partly, few), rtol=0.2)
