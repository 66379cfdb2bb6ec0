import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013
from sklearn.pipeline import make_pipeline
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

from hmmkit import HMM, Lags, select_n_states
from hmmkit.chains import Covariates
from hmmkit.emissions import Categorical, Gaussian, Poisson, Regression
from tests.published import EARTHQUAKES, FEDERAL_FUNDS, GEYSER_WAITS, filardo

BALLS = Categorical.from_params([[0.5, 0.5], [0.4, 0.6], [0.7, 0.3]])


def test_weather():
    moods = [[0.15, 0.2, 0.65], [0.05, 0.7, 0.25], [0.8, 0.1, 0.1]]
    model = HMM.from_params(
        "stationary",
        [[0.1, 0.6, 0.3], [0.7, 0.1, 0.2], [0.4, 0.4, 0.2]],
        Categorical.from_params(moods, ["happy", "sad", "other"]),
        ["cloudy", "rainy", "sunny"],
    )
    assert_allclose(model.startprob_, [0.392638, 0.368098, 0.239264], atol=1e-6)
    (best, first), (second_best, second) = model.n_best(["happy", "happy", "sad"], 2)
    assert (np.exp(best), " ".join(first)) == (approx(0.008575214723926384), "sunny sunny rainy")
    assert (np.exp(second_best), " ".join(second)) == (approx(0.004823558282), "sunny cloudy rainy")
    assert model.score_path(["happy", "happy", "sad"], second) == approx(second_best)
    score, path = model.decode(["sad", "happy", "sad", "sad", "happy", "sad", "happy"])
    assert " ".join(path) == "rainy sunny rainy cloudy sunny rainy sunny"
    assert np.exp(score) == approx(1.7376287411042944e-05)


@pytest.mark.parametrize(
    ("balls", "total", "path", "best"),
    [([0, 1, 0], 0.130218, [2, 2, 2], 0.0147), ([0, 1, 0, 1], 0.0600908, [2, 1, 1, 1], 0.003024)],
)
def test_boxes(balls, total, path, best):
    moves = [[0.5, 0.2, 0.3], [0.3, 0.5, 0.2], [0.2, 0.3, 0.5]]
    model = HMM.from_params([0.2, 0.4, 0.4], moves, BALLS)
    assert np.exp(model.log_likelihood(balls)) == approx(total)
    assert model.predict(balls).tolist() == path
    assert np.exp(model.decode(balls)[0]) == approx(best)


def test_boxes_posterior():
    moves = [[0.5, 0.1, 0.4], [0.3, 0.5, 0.2], [0.2, 0.2, 0.6]]
    model = HMM.from_params([0.2, 0.3, 0.5], moves, BALLS)
    assert model.predict_proba([0, 1, 0, 0, 1, 0, 1, 1])[3, 2] == approx(0.5369518161)


@pytest.mark.parametrize(
    ("n", "start", "count", "total", "bic", "rates"),
    [
        (2, "stationary", 4, -342.3183, 703.3278, [15.472, 26.125]),
        (3, "stationary", 9, -329.4603, 700.9760, [13.146, 19.721, 29.714]),
        (4, "stationary", 16, -327.8316, 730.4284, None),
        (2, "estimated", 5, -341.8787, 707.1215, [15.421, 26.018]),
        (3, "estimated", 11, -328.5275, 708.4561, [13.134, 19.713, 29.710]),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_earthquakes(n, start, count, total, bic, rates, seed):
    model = HMM(Poisson(), n, start=start, random_state=seed).fit(EARTHQUAKES)
    assert model.n_parameters() == count
    assert model.log_likelihood(EARTHQUAKES) == approx(total, abs=0.01)
    assert model.bic(EARTHQUAKES) == approx(bic, abs=0.01)
    if rates:
        assert_allclose(model.emission_.rates_.ravel(), rates, atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_earthquakes_escape_the_usual_local_optimum(seed):
    model = HMM(Poisson(), 4, start="estimated", random_state=seed).fit(EARTHQUAKES)
    assert model.log_likelihood(EARTHQUAKES) > -326.4206


def test_bic_chooses_three_states_for_earthquakes():
    best, table = select_n_states(
        HMM(Poisson(), start="stationary", random_state=0), EARTHQUAKES, range(1, 5)
    )
    assert best.n_states == 3
    assert table.loc[3, "bic"] == approx(700.976, abs=0.01)


@pytest.mark.parametrize(("n", "total"), [(2, -1092.3995), (3, -1050.3263)])
@pytest.mark.parametrize("seed", range(3))
def test_old_faithful(n, total, seed):
    model = HMM(Gaussian(), n, start="estimated", random_state=seed).fit(GEYSER_WAITS)
    assert model.log_likelihood(GEYSER_WAITS) == approx(total, abs=0.01)


def test_federal_funds_switching_mean():
    model = HMM(Gaussian("tied"), start="stationary", random_state=0).fit(FEDERAL_FUNDS)
    assert model.log_likelihood(FEDERAL_FUNDS) == approx(-508.63592, abs=1e-3)
    assert_allclose(model.emission_.means_.ravel(), [3.70877, 9.556793], atol=1e-3)
    assert_allclose(model.emission_.covariances_**0.5, 2.107562, atol=1e-3)

    errors = model.summary(FEDERAL_FUNDS, errors=True).parameters["std_error"]
    ours = [*errors["transmat"].iloc[[0, 2]], *errors["means"], *errors["covariances"]]
    assert_allclose(ours, MarkovRegression(FEDERAL_FUNDS, 2).fit().bse, rtol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_federal_funds_with_a_lag(seed):
    model = HMM(Regression(covariance_type="tied"), start="stationary", random_state=seed)
    rows = make_pipeline(Lags(1), model).fit(FEDERAL_FUNDS)[0].transform(FEDERAL_FUNDS)
    assert model.log_likelihood(rows) == approx(-264.71069, abs=0.01)
    assert model.bic(rows) == approx(2 * 264.71069 + 7 * np.log(225), abs=0.02)
    lines = np.c_[model.emission_.intercepts_, model.emission_.coefs_[:, 0]]
    assert_allclose(lines, [[0.724457, 0.763142], [-0.098876, 1.061174]], atol=0.01)
    assert_allclose(model.emission_.covariances_**0.5, 0.691576, atol=0.01)


def test_filardo():
    data = filardo()
    chain = Covariates("leading")
    model = HMM(Gaussian("tied"), chain=chain, start="stationary", random_state=0).fit(data)
    assert model.log_likelihood(data) == approx(-604.82308, abs=0.01)
    assert_allclose(-model.chain_.logits_[0, 1], [1.543346, -1.686629], atol=0.01)
    assert_allclose(model.chain_.logits_[1, 0], [-4.045308, -2.144078], atol=0.01)
    assert_allclose(model.emission_.means_.ravel(), [-0.597468, 0.518942], atol=0.01)
    assert_allclose(model.emission_.covariances_, 0.535586, atol=0.01)
