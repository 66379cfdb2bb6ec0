"""Inputs that break HMM libraries, each standing for its kind."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

from hmmkit import HMM
from hmmkit.emissions import Categorical, Gamma, Gaussian, Mixture, Poisson, StudentT
from tests import planted
from tests.planted import blocks

KINDS = ["full", "diag", "tied", "spherical"]


def fit(emission, X, n=2, seed=0):
    model = HMM(emission, n, random_state=seed).fit(X)
    assert_allclose(model.transmat_.sum(axis=1), 1)
    assert all(np.isfinite(value).all() for value in model.emission_.parameters().values())
    assert np.isfinite(model.score(X))
    assert (np.diff(model.history_) >= 0).all()
    return model


@pytest.mark.parametrize(
    ("unit", "offset"), [(1e-100, 0), (1e-6, 0), (1e100, 0), (1, 1e9), (1e-3, -1e6)]
)
@pytest.mark.parametrize("emission", [Gaussian(), StudentT()], ids=repr)
def test_any_unit_or_offset(emission, unit, offset, rng):
    states = blocks(10, 50)
    x = np.array([0.4, 1.2])[states] * rng.normal(size=500)
    plain, moved = fit(emission, x), fit(emission, x * unit + offset)
    assert (plain.predict(x) == states).mean() > 0.95
    assert_array_equal(moved.predict(x * unit + offset), plain.predict(x))
    assert_allclose(moved.emission_.covariances_, plain.emission_.covariances_ * unit**2, rtol=0.01)


@pytest.mark.parametrize("gap", [1e4, 1e10])
def test_states_far_apart_keep_their_own_variance(gap, rng):
    states = blocks(9, 60, 3)
    x = np.array([0, 6, gap])[states] + rng.normal(size=540)
    model = fit(Gaussian(), x, 3)
    assert_array_equal(model.predict(x), states)
    assert_allclose(
        model.emission_.covariances_.ravel(), [x[states == k].var() for k in range(3)], rtol=0.01
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("extra", ["sum", "copy", "constant", "zeros", "missing"])
def test_redundant_columns(kind, extra, rng):
    states = blocks(4, 50)
    a, b = 1e6 * (5.0 * states + rng.normal(size=(2, 200)))
    third = {
        "sum": a + b,
        "copy": a,
        "constant": 0 * a + 0.1,
        "zeros": 0 * a,
        "missing": a * np.nan,
    }
    X = np.column_stack([third[extra], a, b])
    assert_array_equal(fit(Gaussian(kind), X).predict(X), states)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (3, 8), (6, 40)])
def test_too_few_rows(kind, shape, rng):
    assert fit(Gaussian(kind), X := rng.normal(size=shape), 3).predict(X).shape == shape[:1]


@pytest.mark.parametrize(
    "emission",
    [Gaussian(), StudentT(), Poisson(), Gamma(), Categorical(), Mixture(Gaussian())],
    ids=repr,
)
@pytest.mark.parametrize("n_values", [1, 2])
def test_more_states_than_values(emission, n_values):
    x = 1 + 20 * blocks(6, 20, n_values)
    path = fit(emission, x, 4).predict(x)
    assert not set(path[x == 1]) & set(path[x != 1])


def test_a_column_that_is_constant_nearly_everywhere_keeps_its_unit(rng):
    x = np.zeros(100_000)
    x[29_000:29_200] = 1e-6 * (5 + rng.normal(size=200))
    assert_array_equal(fit(Gaussian(), x).predict(x), x > 0)


def test_a_state_that_is_exactly_constant(rng):
    states = blocks(8, 40)
    x = states * (1 + rng.normal(size=320))
    assert_array_equal(fit(Gaussian(), x).predict(x), states)


@pytest.mark.parametrize("outlier", [60, 1e12])
def test_an_outlier_at_the_end(outlier, rng):
    x = np.append(6.0 * blocks(4, 25) + rng.normal(size=100), outlier)
    assert fit(Gaussian(), x, 3).predict(x).tolist() == [*blocks(4, 25), 2]


@pytest.mark.parametrize(
    "emission",
    [Gaussian.from_params([0, 5, 500], [1, 1, 1]), Poisson.from_params([1, 6, 5000])],
    ids=["normal", "counts"],
)
def test_a_state_that_falls_empty_keeps_its_values(emission):
    x = planted.model(Poisson.from_params([1, 6])).sample(300, 0)[0]
    learned = planted.model(emission).fit(x).emission_
    means = next(iter(learned.parameters().values())).ravel()
    assert_allclose(means, [1, 6, next(iter(emission.parameters().values()))[2, 0]], atol=0.5)


def test_repeated_zeros_do_not_collapse_a_mixture(rng):
    x = np.where(rng.random(800) < 0.3, 0.0, (1 + 4 * blocks(8, 100)) * rng.normal(size=800))
    variances = fit(Mixture(Gaussian()), x).emission_.emission_.covariances_
    assert variances.min() > 1e-8 * x.var()


@pytest.mark.parametrize("seed", range(6))
def test_one_order_for_every_seed(seed, rng):
    x = 10.0 * blocks(9, 30, 3) + rng.normal(size=270)
    assert_allclose(fit(Gaussian(), x, 3, seed).emission_.means_.ravel(), [0, 10, 20], atol=0.3)


def test_a_new_sequence_may_start_in_another_state(rng):
    model = fit(Gaussian(), 8.0 * blocks(6, 30) + rng.normal(size=180))
    assert model.predict([8.0, 8.0, 8.0]).tolist() == [1, 1, 1]
    assert model.startprob_.min() > 0.2


def test_filter_does_not_look_ahead():
    model, x = planted.two_levels(2, stay=0.95), [0, 0, 0, 1.2, 2, 2, 2.0]
    assert_allclose(model.filter(x)[3, 1], 0.086065, atol=1e-6)
    assert_allclose(model.predict_proba(x)[3, 1], 0.5987, atol=1e-4)


@pytest.mark.parametrize("stranger", [2, 7, -1, 10**12, "x", None, 2.5])
def test_an_unseen_symbol_is_a_missing_one(stranger, rng):
    model = fit(Categorical(), 3 * blocks(4, 25) + rng.integers(0, 2, 100))
    assert model.predict([0, 1, stranger, 3, 4])[[0, 1, 3, 4]].tolist() == [0, 0, 1, 1]
    assert model.score([0, 1, stranger, 3, 4]) == model.score([0, 1, np.nan, 3, 4])


def test_gaps_under_full_covariance_reach_the_maximum_likelihood(rng):
    covariance = [[1, 0.8, 0.2], [0.8, 1, 0], [0.2, 0, 2]]
    X = rng.multivariate_normal([1, 2, 3], covariance, 300)
    X[rng.random(X.shape) < 0.3] = np.nan
    model = fit(Gaussian(), X, 1)
    mean, covariance = model.emission_.means_[0], model.emission_.covariances_[0]

    def total(mean, covariance):
        patterns = [seen for seen in np.unique(~np.isnan(X), axis=0) if seen.any()]
        return sum(
            multivariate_normal(mean[seen], covariance[seen][:, seen])
            .logpdf(X[(~np.isnan(X) == seen).all(axis=1)][:, seen])
            .sum()
            for seen in patterns
        )

    assert_allclose(model.log_likelihood(X), total(mean, covariance))
    for nudge in rng.normal(size=(20, 4, 3)) * 0.01:
        assert total(mean + nudge[0], covariance + nudge[1:] + nudge[1:].T) < total(
            mean, covariance
        )
