import numpy as np
import pandas as pd
import pytest
from arch import arch_model
from arch.data import sp500
from arch.univariate import SkewStudent
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import integrate, stats

from hmmkit_apps.regimes import VolatilityForecaster
from hmmkit_apps.regimes.forecasting import averages
from hmmkit_apps.regimes.forecasting.averages import AveragesModel
from hmmkit_apps.regimes.forecasting.shocks import SkewT
from tests.applications.regimes.markets import bars, from_returns, spoiled, switching, wandering

PRICES, _ = switching()


@pytest.fixture(scope="module")
def forecaster():
    return VolatilityForecaster().fit(PRICES)


def test_the_shocks_are_a_centred_distribution():
    law, x = SkewT(7, 0.3), np.linspace(-150, 150, 300_001)
    density = np.exp(law.log_density(x))
    moments = [integrate.trapezoid(density * x**power, x) for power in range(3)]
    assert_allclose(moments, [1, 0, law.variance], atol=1e-5)
    assert_allclose(law.cdf(x[1:]), integrate.cumulative_trapezoid(density, x), atol=1e-6)
    assert stats.kstest(law.draw(np.random.default_rng(0), 5000), law.cdf).pvalue > 0.01
    assert_allclose(law.quantile(law.cdf(np.arange(-5.0, 5))), np.arange(-5, 5), atol=1e-7)
    assert_allclose(SkewT(7, 0).log_density(x[::999]), stats.t.logpdf(x[::999], 7))


def test_densities_match_a_plain_loop(forecaster):
    p, unit = forecaster.parameters_, forecaster.returns_.scale_
    leverage, floor, weights = np.split(p["closes"], [2, 3])
    law = SkewT(p["dof"], p["skew"])
    fast, slow, directions, expected = np.ones(2), np.ones(2), np.zeros(2), []

    def blend(old, new, half_lives):
        return new + (old - new) * 0.5 ** (1 / np.array(half_lives))

    for move in np.diff(np.log(PRICES)) / unit:
        scale = (floor[0] + weights @ [*fast**0.5, *slow]) * np.exp(leverage @ directions)
        shock = (move - p["drift"]) / scale * law.variance**-0.5
        hansen = SkewStudent().loglikelihood([p["dof"], -p["skew"]], np.array([shock]), np.ones(1))
        expected.append(hansen - np.log(scale * unit * law.variance**0.5))
        push = move / np.hypot(slow[0], move / (4 if move > 0 else 10))
        directions = blend(directions, push, [5, 25])
        fast, slow = blend(fast, move**2, [1, 5]), blend(slow, abs(move), [25, 125])
    assert_allclose(forecaster.score_samples(PRICES), expected)


def test_the_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    returns, (shares, rest) = rng.standard_t(4, 150), rng.random((2, 150))
    states, free = averages.running_averages(returns, rest)[:-1], averages._PRIOR_MEANS + 0.03

    def score(at):
        return averages._scores(at, returns, states, shares, rest)

    slopes = [(score(free + e)[0] - score(free - e)[0]) / 2e-6 for e in 1e-6 * np.eye(10)]
    assert_allclose(score(free)[1], slopes, atol=1e-6)


def test_it_beats_gjr_garch_on_later_years():
    table = sp500.load()
    returns = 100 * np.log(table["Close"]).diff().dropna()
    fitted = arch_model(returns[:"2012"], o=1, dist="skewt").fit(disp="off").params
    fixed = arch_model(returns, o=1, dist="skewt").fix(fitted)
    scores = [
        SkewStudent().loglikelihood(
            fitted[-2:], fixed.resid["2013":], fixed.conditional_volatility["2013":] ** 2
        )
    ]
    for prices in (table["Close"], table):
        tested = VolatilityForecaster().fit(prices[:"2012"]).backtest(prices)["2013":]
        scores.append((tested["log_density"] - np.log(100)).sum())
        assert 0.035 < tested["breach"].mean() < 0.065
    assert scores == sorted(scores)


def test_ranges_track_the_true_volatility_and_may_be_missing():
    truth = wandering(1500)
    table = bars(truth)
    model, on_closes = (VolatilityForecaster().fit(p[:1000]) for p in (table, table["Close"]))

    def error(model, prices):
        found = model.backtest(prices)["volatility"].iloc[-500:] / 261**0.5
        return np.sqrt(np.mean(np.log(found / truth[-500:]) ** 2))

    assert error(model, table) < 0.85 * error(on_closes, table["Close"])
    assert error(model, table["Close"]) == pytest.approx(error(on_closes, table), rel=0.1)


def test_a_crash_shows_in_that_days_risk():
    prices = sp500.load()["Close"][:"2017"].copy()
    model = VolatilityForecaster().fit(prices[:-1])
    prices.iloc[-1] *= 0.74
    assert model.backtest(prices)["return"].iloc[-1] < -0.25
    assert model.forecast(prices[:-1])["volatility"][1] < 0.1
    assert model.forecast(prices)["volatility"][1] > 0.8


@pytest.mark.parametrize("end", [1, 311, 331, 351, 363, 381, 382])
def test_appending_rows_changes_no_earlier_output(forecaster, end):
    prices = spoiled(PRICES)[:400]
    for method in (forecaster.score_samples, forecaster.backtest):
        whole, part = (np.asarray(method(p), float) for p in (prices, prices[:end]))
        assert_allclose(part, whole[: len(part)], rtol=1e-10)


@pytest.mark.parametrize("end", [70, 301, 302])
def test_later_bars_change_no_earlier_output(end):
    table = bars(wandering(400)).assign(Volume=1000.0)
    table.iloc[300] *= 1.3
    model = VolatilityForecaster().fit(table)
    part = model.backtest(table[:end])
    assert_frame_equal(part, model.backtest(table)[: table.index[end - 1]], check_freq=False)


def test_forecasts_of_a_random_walk_match_the_normal_distribution():
    moves = np.random.default_rng(0).normal(0, 1, 1500)
    prices = from_returns(0.01 * stats.zscore(moves))
    table = VolatilityForecaster().fit(prices).forecast(prices, 9, level=0.975)
    for step in (1, 9):
        law, row = stats.lognorm(0.01 * step**0.5), table.loc[step]
        assert row["volatility"] == pytest.approx(0.01 * 261**0.5, rel=0.07)
        assert row["value_at_risk"] == pytest.approx(1 - law.ppf(0.025), rel=0.08)
        shortfall = 1 - law.expect(ub=law.ppf(0.025), lb=0.5, conditional=True)
        assert row["expected_shortfall"] == pytest.approx(shortfall, rel=0.1)
        assert row["return_95%"] == pytest.approx(law.ppf(0.95) - 1, rel=0.08)
        assert row["price_95%"] == pytest.approx(prices.iloc[-1] * (1 + row["return_95%"]))


def test_simulated_and_exact_forecasts_agree_with_unchanged_prices():
    moves = np.diff(np.log(PRICES)) * (np.random.default_rng(1).random(600) > 0.3)
    prices = from_returns(moves)
    model = VolatilityForecaster().fit(prices)
    assert model.unchanged_ == pytest.approx((moves == 0).mean())
    simulated, exact = model.forecast(prices[:-1]).loc[1], model.backtest(prices).iloc[-1]
    for name in ("volatility", "value_at_risk", "expected_shortfall"):
        assert simulated[name] == pytest.approx(exact[name], rel=0.03)


def test_a_bad_print_does_not_raise_the_forecast(forecaster):
    prices = PRICES[:390].copy()
    prices.iloc[-3] *= 1.12
    clean, flawed = (forecaster.forecast(p).loc[1, "volatility"] for p in (PRICES[:390], prices))
    assert flawed == pytest.approx(clean, rel=0.2)


def test_differences_are_forecast_in_the_unit_of_the_price():
    spread = pd.Series(np.random.default_rng(0).normal(0, 2, 601).cumsum(), PRICES.index)
    row = VolatilityForecaster().fit(spread - spread.median()).forecast(spread).loc[1]
    assert row["value_at_risk"] == pytest.approx(2 * 1.645, rel=0.2)
    assert row["price_5%"] == pytest.approx(spread.iloc[-1] + row["return_5%"])


def test_a_walk_scores_with_earlier_fits():
    walked = VolatilityForecaster().walk_forward(PRICES, start=500)
    by_hand = VolatilityForecaster().fit(PRICES[:500]).score_samples(PRICES)
    assert_allclose(walked["log_density"], by_hand[walked.index])
    assert (walked["fitted_until"] == PRICES.index[499]).all()


@pytest.mark.parametrize("options", [{"steps": 0}, {"level": 95}, {"quantiles": [5]}])
def test_bad_options_are_refused(forecaster, options):
    with pytest.raises(ValueError, match="must"):
        forecaster.forecast(PRICES, **options)


@pytest.mark.parametrize("seed", range(3))
def test_a_few_runaway_paths_do_not_swamp_the_volatility_ahead(seed):
    coefficients = np.array([-0.45, -0.3, 0.1, 0.15, 0.3, 0.3, 0.2])
    model = AveragesModel(0.0, 0.0, 5.0, -0.1, coefficients, coefficients)
    paths = model.simulate(model.start, 10_000, np.random.default_rng(seed))
    variances = np.array([next(paths)[0] for _ in range(60)])
    assert np.abs(np.diff(np.log(variances))).max() < 0.4
    assert variances[19] < 9 * variances[0]
