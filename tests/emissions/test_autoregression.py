import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.pipeline import make_pipeline
from statsmodels.tsa.api import VAR, MarkovAutoregression

from hmmkit import HMM, Lags
from hmmkit.chains import SecondOrder
from hmmkit.emissions import Autoregression, Columns, Mixture, Poisson, Regression
from hmmkit.testing import check_emission
from tests import planted

with warnings.catch_warnings(action="ignore"):  # The module uses statsmodels' own pytest marks.
    from statsmodels.tsa.regime_switching.tests.test_markov_autoregression import rgnp

LEVELS, COEFS, NOISE = np.array([-1.0, 2]), np.array([[0.9, -0.2], [0.3, 0.4]]), np.array([1, 0.3])
MOVES = np.array([[0.9, 0.1], [0.2, 0.8]])
VECTOR = Autoregression.from_params(
    [[0, 1], [2, -1]],
    [[[0.5, 0.3, 0, 0.1], [-0.2, 0.6, 0.1, 0]], [[0.1, -0.5, 0.2, 0], [0.4, 0.2, 0, -0.3]]],
    [[[1, 0.5], [0.5, 1]], [[0.3, 0], [0, 2]]],
)
JUMPING = Autoregression.from_params(**VECTOR.parameters(), form="mean")


def scalar(form="intercept"):
    emission = Autoregression.from_params(LEVELS, COEFS, NOISE, form=form)
    return HMM.from_params([0.5, 0.5], MOVES, emission)


def enumerated(y, form, ahead):
    """Every path of states, its joint probability, and the last step's mean and deviation."""
    paths = np.array([*product(range(2), repeat=len(y) + ahead)])
    weights = 0.5 * MOVES[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    levels = LEVELS[paths] * (form == "mean")
    centred, loads = [*(y - levels[:, : len(y)]).T], [np.zeros(paths.shape)] * len(y)
    for t, now in list(enumerate(paths.T))[2:]:
        a, b = COEFS[now].T
        mean = LEVELS[now] - levels[:, t] + a * centred[t - 1] + b * centred[t - 2]
        if t < len(y):
            weights = weights * stats.norm.pdf(centred[t], mean, NOISE[now] ** 0.5)
        else:
            centred.append(mean)
            loads.append(a[:, None] * loads[t - 1] + b[:, None] * loads[t - 2])
            loads[t][:, t] = NOISE[now] ** 0.5
    return paths, weights, centred[-1] + levels[:, -1], np.linalg.norm(loads[-1], axis=1)


@pytest.mark.parametrize("form", ["intercept", "mean"])
@pytest.mark.parametrize("ahead", [1, 6, 12])
def test_a_forecast_is_the_mixture_over_all_paths(form, ahead):
    y = np.array([0.5, 1.2, 2.9, 1.1])
    _, weights, means, deviations = enumerated(y, form, ahead)
    weights, forecast = weights / weights.sum(), scalar(form).forecast(y, ahead)
    assert_allclose(forecast.mean[-1], mean := weights @ means)
    assert_allclose(forecast.std[-1] ** 2, weights @ (deviations**2 + (means - mean) ** 2))
    level = weights @ stats.norm.cdf(forecast.quantile(0.05)[-1], means, deviations)
    assert level == pytest.approx(0.05, abs=1e-9 if ahead < 10 else 2e-4)


def test_the_mean_form_sums_over_all_paths():
    y, model = np.array([0.5, 1.2, 2.9, 1.1, -2, -1, 0.4, 2.5]), scalar("mean")
    paths, weights, *_ = enumerated(y, "mean", 0)
    assert_allclose(model.log_likelihood(y), np.log(weights.sum()))
    assert_allclose(model.predict_proba(y)[:, 1], weights @ paths / weights.sum())
    assert model.predict(y).tolist() == paths[weights.argmax()].tolist()
    assert_allclose(model.score_path(y, paths[77]), np.log(weights[77]))
    assert_allclose([score for score, _ in model.n_best(y, 5)], np.log(np.sort(weights)[:-6:-1]))


@pytest.mark.parametrize("seed", range(5))
def test_hamiltons_business_cycle(seed):
    y, settings = np.array(rgnp), {"start": "stationary", "shared": ["coefs", "covariances"]}
    model = HMM(Autoregression(4, "mean"), random_state=seed, **settings).fit(y)
    assert model.log_likelihood(y) == pytest.approx(-181.26339, abs=1e-5)
    assert model.n_parameters() == 9
    assert_allclose(model.emission_.intercepts_[:, 0], [-0.358811, 1.163516], atol=1e-3)
    assert_allclose(model.emission_.coefs_[0, 0], [0.0135, -0.0575, -0.2470, -0.2129], atol=1e-3)
    assert_allclose(model.transmat_.diagonal(), [0.754673, 0.904085], atol=1e-3)
    if not seed:
        errors = model.summary(y, errors=True).parameters.std_error.to_numpy()
        peer = MarkovAutoregression(y, 2, 4, switching_ar=False)
        stays, learned = model.transmat_[:, 0], model.emission_
        values = np.r_[
            stays, learned.intercepts_[:, 0], learned.covariances_.flat[0], learned.coefs_[0, 0]
        ]
        assert_allclose(
            errors[:6], peer.smooth(values, cov_type="approx").bse[[2, 3, 5, 6, 7, 8]], rtol=0.01
        )


def test_level_shifts_under_slow_noise_are_found():
    slow = Autoregression.from_params([0, 6, 12], [[0.6, 0.2, 0.1]] * 3, [1] * 3, form="mean")
    y, states = planted.model(slow, 0.98).sample(1500, 0)
    model = HMM(Autoregression(3, "mean"), 3, shared=["coefs"], random_state=0).fit(y)
    assert (model.predict(y) == states).mean() > 0.99


def test_one_state_is_statsmodels_var():
    X = pd.DataFrame(planted.model(VECTOR).sample(300, 0)[0], columns=["u", "v"])
    model, peer = HMM(Autoregression(2), 1).fit(X), VAR(X).fit(2)
    assert_allclose(model.log_likelihood(X), peer.llf)
    slopes = model.summary().parameters.sort_index().loc[("coefs", 0), "value"]
    assert_allclose(slopes["v, u[t-2]"], peer.params.loc["L2.u", "v"])
    forecast = model.forecast(X, 8)
    assert_allclose(forecast.mean, peer.forecast(X.to_numpy(), 8))
    assert_allclose(forecast.std**2, peer.mse(8).diagonal(0, 1, 2) * peer.df_resid / peer.nobs)


def test_it_is_a_regression_on_lags_within_each_sequence():
    parts = planted.sequences(scalar(), [200, 1, 150, 3])[0]
    parts[0][50] = np.nan
    model = HMM(Autoregression(2), random_state=0).fit(parts)
    lagged = make_pipeline(Lags(2), HMM(Regression(), random_state=0)).fit(parts)
    assert_allclose(model.score(parts), lagged.score(parts))
    expected = lagged[1].residuals(lagged[0].transform(parts))
    for ours, theirs in zip(model.residuals(parts), expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize(
    "source", [scalar(), scalar("mean"), planted.model(VECTOR, 0.95), planted.model(JUMPING, 0.95)]
)
def test_recovers_planted_values_and_streams(source):
    X, form = source.sample(5000, 0)[0], source.emission_.form
    check_emission(Autoregression(2, form), X[:300])
    X[np.random.default_rng(0).random(X.shape) < 0.01] = np.nan
    model = HMM(Autoregression(2, form), random_state=0).fit(X).align(source, X)
    for name, truth in source.emission_.parameters().items():
        assert_allclose(model.emission_.parameters()[name], truth, rtol=0.3, atol=0.15)
    assert np.nanstd(model.residuals(X), axis=0) == pytest.approx(1, abs=0.03)
    stream = model.stream(lag=3)
    rows = X[:150] if X.shape[1] > 1 else X[:150, 0].tolist()
    assert_allclose([stream.update(row) for row in rows], model.filter(X[:150]), atol=1e-12)
    assert_allclose(stream.smoothed(), model.predict_proba(X[:150])[-4:], atol=1e-12)


@pytest.mark.parametrize("form", ["intercept", "mean"])
def test_a_forecast_goes_on_through_a_gap(form):
    y = (model := scalar(form)).sample(50, 0)[0][:, 0]
    whole, gapped = model.forecast(y, 5), model.forecast(np.append(y, [np.nan] * 3), 2)
    assert_allclose(gapped.quantile(0.9), whole.quantile(0.9)[3:])
    # A value after the gap counts too: the forecasts given it average to that without it.
    grid = np.linspace(-7, 10, 25)
    means = [model.forecast(np.append(y, [np.nan, value])).mean.item() for value in grid]
    _, weights, centres, deviations = enumerated(y[-8:], form, 2)
    density = stats.norm.pdf(grid[:, None], centres, deviations) @ weights
    assert np.average(means, weights=density) == pytest.approx(whole.mean[2, 0], abs=0.01)


@pytest.mark.parametrize(
    ("emission", "chain"),
    [
        (VECTOR, None),
        (JUMPING, SecondOrder()),
        (Mixture.from_params([[0.3, 0.7]], VECTOR), None),
        (
            Columns.from_params(
                [("y", scalar("mean").emission_, 0), ("n", Poisson.from_params([1, 5]), 1)]
            ),
            None,
        ),
    ],
)
def test_a_forecast_matches_sequences_that_go_on_from_given_rows(emission, chain):
    n = emission.n_states()
    moves = MOVES if n == 2 else [[1]]
    model = HMM.from_params(np.full(n, 1 / n), moves, emission, chain=chain)
    given = np.full((20_000, 7, 2), np.nan)
    given[:, :2, 0], given[:, :2, 1] = [3, 4], np.nan if isinstance(emission, Columns) else 1
    drawn = np.stack(model.sample(given=given, random_state=0)[0])
    assert (drawn[:, :2, 0] == [3, 4]).all()
    forecast = model.forecast(given[0, :2], 5)
    assert_allclose(forecast.mean, drawn[:, 2:].mean(axis=0), atol=0.07)
    assert_allclose(forecast.std, drawn[:, 2:].std(axis=0), rtol=0.03)
    assert_allclose((drawn[:, 2:, 0] < forecast.quantile(0.1)[:, 0]).mean(axis=0), 0.1, atol=0.01)


def test_a_sample_begins_in_the_long_run():
    model = HMM.from_params([1], [[1]], Autoregression.from_params([10], [0.9], [1]))
    first = np.stack(model.sample(given=np.full((4000, 1, 1), np.nan), random_state=0)[0])
    assert_allclose([first.mean(), first.var()], [100, 1 / 0.19], rtol=0.06)


@pytest.mark.parametrize(
    ("emission", "message"),
    [
        (Autoregression(0), "order must"),
        (Autoregression(10**9), "limit"),
        (Autoregression(40), "at least 41 rows"),
        (Autoregression(12, "mean"), "4,096 runs"),
        (Mixture(Autoregression(1, "mean")), "earlier states"),
        (Autoregression(1, "level"), "form must"),
    ],
)
def test_refusals(emission, message, rng):
    with pytest.raises(ValueError, match=message):
        HMM(emission).fit(rng.normal(size=30))
