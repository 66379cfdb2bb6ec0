"""Default fits on kinds of data that trap EM, against EM from the truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from benchmarks import families
from hmmkit import HMM, Lags
from hmmkit import emissions as e
from tests.emissions.test_autoregression import rgnp

NAN = np.nan


def shortfall(model, truth, X):
    return truth.fit(X).log_likelihood(X) - model.fit(X).log_likelihood(X)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "family",
    [
        families.left_to_right,
        families.rare_and_narrow,
        families.partly_known,
        families.gaussians("persistent", (24, 24), (4, 4), 1.5, 300),
        families.symbols("sticky", (8, 8), (100, 100), 0.2, 1500),
    ],
    ids=["left to right", "rare and narrow", "partly known", "overlapping", "many symbols"],
)
def test_a_default_fit_reaches_the_optimum(family, seed):
    case = family(np.random.default_rng(seed))
    assert shortfall(case.blank(seed), case.truth, case.X) < 2


@pytest.mark.parametrize("others", [NAN, 8])
def test_one_known_mean_keeps_its_state_and_the_rest_are_found(others):
    given = e.Gaussian.from_params([6, 0, 3, 10, 14], np.ones(5), "diag")
    truth = HMM.from_params("stationary", 0.9 * np.eye(5) + 0.02, given)
    X, settings = truth.sample(3000, 0)[0], {"fixed": {"means": [0]}, "random_state": 0}
    model = HMM(e.Gaussian("diag", means_init=[6] + [others] * 4), 5, **settings)
    assert shortfall(model, truth.set_params(**settings), X) < 2
    assert model.emission_.means_[0] == 6


def test_equal_starting_values_are_parted():
    given = e.Categorical.from_params([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]])
    truth = HMM.from_params("stationary", [[0.9, 0.1], [0.1, 0.9]], given)
    even = e.Categorical.from_params([[0.3, 0.4, 0.3]] * 2)
    model = HMM.from_params([0.5, 0.5], np.full((2, 2), 0.5), even).set_params(random_state=0)
    assert shortfall(model, truth, truth.sample(2000, 0)[0]) < 2


def test_no_state_collapses_onto_a_few_quarters():
    X = np.array(rgnp)
    fits = [make_pipeline(Lags(4), HMM(e.Regression(), random_state=s)).fit(X) for s in range(5)]
    assert np.ptp([fit.score(X) for fit in fits]) < 1e-4
    assert min(fit[-1].emission_.covariances_.min() for fit in fits) > 0.05


@pytest.mark.parametrize("emission", [e.StudentT(), e.Gaussian()], ids=repr)
@pytest.mark.parametrize("share", [0.05, 0.25, 0.5])
def test_scattered_zeros_take_no_state(emission, share, rng):
    wild = np.arange(3000) // 150 % 2
    x = np.where(rng.random(3000) < share, 0, (1 + 2 * wild) * rng.standard_t(5, 3000))
    assert np.mean(HMM(emission, random_state=0).fit(x).predict(x) == wild) > 0.9


def test_zeros_that_persist_are_a_state(rng):
    running = np.arange(3000) // 150 % 2
    model = HMM(e.Gaussian(), random_state=0).fit(x := running * rng.normal(size=3000))
    assert np.mean(model.predict(x) == running) > 0.999
    assert model.emission_.repeated_ is None


@pytest.mark.parametrize("n_states", [1, 2, 5, 11])
def test_the_number_of_states_is_found(n_states, rng):
    moves, given = families.moves("persistent", n_states, rng), families.normal(n_states, 4, 3, rng)
    case = families.plant(moves, given, e.Gaussian("diag"), 500 * n_states, rng)
    model = HMM(case.emission, "auto", random_state=0)
    assert shortfall(model, case.truth, case.X) < 2
    assert len(model.states_) == n_states


def test_gaps_in_many_correlated_columns(rng):
    given = families.normal(2, 12, 1, rng, "full")
    case = families.plant(families.moves("persistent", 2, rng), given, e.Gaussian(), 3000, rng)
    X = np.where(rng.random(case.X.shape) < 0.05, NAN, case.X)
    model = case.blank(0)
    assert shortfall(model, case.truth, X) < 2
    assert_allclose(np.sort(model.emission_.means_, 0), np.sort(given.means_, 0), atol=0.15)


@pytest.mark.parametrize("seed", range(8))
def test_no_state_slides_onto_zeros_after_the_search(seed):
    rng, wild = np.random.default_rng(seed), np.arange(3000) // 150 % 2
    x = np.where(rng.random(3000) < 0.25, 0, (1 + 2 * wild) * rng.standard_t(5, 3000))
    assert np.mean(HMM(e.StudentT(), random_state=seed).fit(x).predict(x) == wild) > 0.9
