import numpy as np
import pytest
from numpy.testing import assert_allclose

import hmmkit
from hmmkit import HMM
from hmmkit.chains import Markov
from hmmkit.emissions import Bernoulli, Gamma, Gaussian, Mixture, Multinomial, Poisson, StudentT
from hmmkit.emissions.base import Emission
from hmmkit.model.coordinates import Coordinates
from hmmkit.model.numerical import prior_derivatives

STATES = np.repeat([0, 1, 2, 0, 2, 1], 15)
WISHART = {
    "mean_prior": [1, 2],
    "mean_precision_prior": 3,
    "covariance_prior": 4,
    "degrees_of_freedom_prior": 7,
}


def rows(emission, rng):
    levels = np.c_[STATES, 2 - STATES]
    if isinstance(emission, Poisson | Multinomial | Gamma):
        return 1 + rng.poisson(1 + 9 * levels)
    if isinstance(emission, Bernoulli):
        return 1.0 * (rng.random(levels.shape) < 0.1 + 0.4 * levels)
    return rng.normal(size=levels.shape) + 5 * levels


@pytest.mark.parametrize("shared", [None, 0, -1])
@pytest.mark.parametrize(
    "emission",
    [
        *(Gaussian(kind, **WISHART) for kind in ("full", "diag", "tied", "spherical")),
        Gaussian(covariance_prior=2),
        Gaussian(mean_prior=0),
        Poisson(mean_prior=[3, 30], mean_precision_prior=2),
        Bernoulli(pseudocount=3),
        Multinomial(pseudocount=20),
    ],
    ids=repr,
)
def test_the_fit_is_the_mode_of_the_posterior(emission, shared, rng):
    X = rows(emission, rng)
    tied = shared is not None and emission.learns[shared].by_state
    groups = {emission.learns[shared].name: [[0, 1]]} if tied else None
    settings = {"start": "estimated", "tol": 1e-13, "shared": groups, "n_init": 1}
    model = HMM(emission, 3, random_state=0, **settings).fit(X)
    fitted = model.emission_
    coordinates = Coordinates(fitted, fitted.learns)
    slopes = coordinates.gradient(fitted.expected_gradient(X, model.predict_proba(X)))
    pulls = prior_derivatives(coordinates)[0]
    assert np.abs(pulls).max() > 0.05
    assert_allclose(slopes + pulls, 0, atol=5e-3)
    if (exact := fitted.prior_gradient()) is not None:
        assert_allclose(coordinates.gradient(exact), pulls, atol=1e-4)


def test_modes_by_hand():
    X = np.array([0, 1, 1, 1])
    poisson = HMM(Poisson(mean_prior=4, mean_precision_prior=2), 1).fit(X).emission_
    assert_allclose(poisson.rates_, (3 + 8) / (4 + 2))
    assert_allclose(HMM(Bernoulli(pseudocount=1), 1).fit(X).emission_.probs_, 4 / 6)


@pytest.mark.parametrize("emission", [Poisson(), Bernoulli(), Gamma()], ids=repr)
def test_exact_gradients(emission, rng):
    X, weights = rows(emission, rng), rng.random((90, 2))
    fitted = HMM(emission, n_init=1, random_state=0).fit(X).emission_
    if isinstance(fitted, Bernoulli):
        fitted.probs_ = fitted.probs_.clip(0.1, 0.9)
    for name, slopes in Emission.expected_gradient(fitted, X, weights).items():
        assert_allclose(fitted.expected_gradient(X, weights)[name], slopes, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("kind", [Gaussian, StudentT, Poisson])
def test_a_prior_for_each_state_numbers_the_states(kind, rng, tmp_path):
    X, centres = rng.poisson(np.array([5, 30, 80])[STATES]), [80, 5, 30]
    model = HMM(kind(mean_prior=centres, mean_precision_prior=0.1), 3, random_state=0).fit(X)
    assert np.mean(model.predict(X) == np.array([1, 2, 0])[STATES]) == 1
    hmmkit.save(model, tmp_path / "model")
    assert hmmkit.load(tmp_path / "model").partial_fit(X).score(X) > -4


def test_a_prior_keeps_spare_components_wide(rng):
    emission = Mixture(Gaussian("diag", covariance_prior=5, degrees_of_freedom_prior=5), 3)
    model = HMM(emission, 3, n_init=2, tol=1e-4, random_state=0).fit(rng.normal(size=30))
    assert model.emission_.emission_.covariances_.min() > 5 / (30 + 4)


@pytest.mark.parametrize(
    ("emission", "name"),
    [
        (Gaussian(mean_prior=[1, 2, 3, 4]), "mean_prior"),
        (Gaussian(mean_prior=[0, np.nan]), "mean_prior"),
        (Gaussian(mean_prior="mean"), "mean_prior"),
        (Gaussian(mean_precision_prior=0), "mean_precision_prior"),
        (Gaussian(mean_precision_prior=[1, 1]), "mean_precision_prior"),
        (Gaussian(covariance_prior=0), "covariance_prior"),
        (Gaussian(covariance_prior=[[1, 2], [2, 1]]), "covariance_prior"),
        (Gaussian(covariance_prior=np.eye(3)), "covariance_prior"),
        (Gaussian("diag", covariance_prior=[1, -1]), "covariance_prior"),
        (Gaussian("tied", covariance_prior=[np.eye(2)] * 3), "covariance_prior"),
        (Gaussian(degrees_of_freedom_prior=1), "degrees_of_freedom_prior"),
        (Gaussian("diag", degrees_of_freedom_prior=np.inf), "degrees_of_freedom_prior"),
        (Poisson(mean_prior=-1), "mean_prior"),
        (Poisson(mean_precision_prior=-1), "mean_precision_prior"),
        (Bernoulli(pseudocount=-1), "pseudocount"),
        (Bernoulli(pseudocount=[1, 2]), "pseudocount"),
        (Multinomial(pseudocount=np.nan), "pseudocount"),
    ],
    ids=repr,
)
def test_a_bad_prior_is_named(emission, name, rng):
    with pytest.raises(ValueError, match=f"^{name} "):
        HMM(emission, 3).fit(rows(emission, rng))


def test_an_endless_pseudocount_is_refused():
    with pytest.raises(ValueError, match="pseudocount"):
        HMM(Gaussian(), chain=Markov(pseudocount=np.inf)).fit(np.arange(9.0))
