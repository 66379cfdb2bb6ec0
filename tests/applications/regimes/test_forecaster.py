import numpy as np
import pandas as pd
import pytest
from arch import arch_model
from arch.data import sp500
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import softmax

from hmmkit_apps.regimes import VolatilityForecaster
from hmmkit_apps.regimes.forecasting import volatility
from hmmkit_apps.regimes.forecasting.shocks import SkewT
from tests.applications.regimes.markets import from_returns, spoiled, switching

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
    assert_allclose(SkewT(7, 0).log_density(x[::999]), stats.t.logpdf(x[::999], 7))


def test_densities_match_a_textbook_filter_across_blocks(forecaster, monkeypatch):
    monkeypatch.setattr(volatility, "_BLOCK", 64)
    p, h, scale = forecaster.parameters_, forecaster.grid_, forecaster.returns_.scale_
    belief, shocks, expected = softmax(-(h**2)), 0 * h, []
    for move in np.diff(np.log(PRICES)) / scale:
        push = p["leverage"] * 4 * np.tanh(shocks / 4)
        centres = (p["level"] + p["persistence"] * (h - p["level"]) + push).clip(h[0], h[-1])
        belief = belief @ (softmax(stats.norm.logpdf(h, centres[:, None], p["noise"]), 1) + 1e-9)
        shocks = (move - p["drift"]) / np.exp(h)
        belief = belief * np.exp(SkewT(p["dof"], p["skew"]).log_density(shocks) - h)
        expected.append(np.log(belief.sum() / scale))
        belief /= belief.sum()
    assert_allclose(forecaster.score_samples(PRICES), expected, atol=1e-5)


def test_the_gradient_matches_finite_differences(monkeypatch):
    monkeypatch.setattr(volatility, "_BLOCK", 64)
    returns = np.random.default_rng(0).standard_t(4, 150)
    returns[[0, 40, 41]] = np.nan
    grid, free = np.linspace(-1, 1.5, 16), np.array([0.1, 0.2, 2.5, -0.1, -2, 1.5, 0.1])

    def score(at):
        return volatility.VolatilityGrid.from_free(grid, at).score(returns)

    slopes = [(score(free + e)[0] - score(free - e)[0]) / 2e-6 for e in 1e-6 * np.eye(7)]
    assert_allclose(score(free)[1], slopes, atol=1e-4)


def test_it_beats_gjr_garch_on_later_years():
    prices = sp500.load()["Adj Close"]
    returns = 100 * np.log(prices).diff().dropna()
    fitted = arch_model(returns[:"2012"], o=1, dist="t").fit(disp="off").params
    deviations = arch_model(returns, o=1, dist="t").fix(fitted).conditional_volatility
    scales = deviations["2013":] * np.sqrt(1 - 2 / fitted["nu"])
    peer = stats.t.logpdf(returns["2013":], fitted["nu"], fitted["mu"], scales).mean()
    model = VolatilityForecaster().fit(prices[:"2012"])
    table = model.backtest(prices)["2013":]
    assert table["log_density"].mean() - np.log(100) > peer
    assert 0.035 < table["breach"].mean() < 0.065
    assert model.parameters_["leverage"] < -0.03


@pytest.mark.parametrize("end", [1, 311, 331, 351, 363, 381, 382])
def test_appending_rows_changes_no_earlier_output(forecaster, end):
    prices = spoiled(PRICES)[:400]
    for method in (forecaster.score_samples, forecaster.backtest):
        whole, part = (np.asarray(method(p), float) for p in (prices, prices[:end]))
        assert_allclose(part, whole[: len(part)], rtol=1e-10)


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
    for name in ("volatility", "value_at_risk"):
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
