import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import hmmkit
from hmmkit.emissions.factor import FactorStudentT
from hmmkit_apps.regimes import PortfolioRisk
from tests.applications.regimes.markets import bars, wandering

WEIGHTS = pd.Series({"A": 0.5, "B": 0.4, "LOW": 0.3, "D": -0.2})
STATES = np.tile([0, 1], 6).repeat(200)
DEVIATIONS, CORRELATIONS = np.array([0.008, 0.02]), np.array([0.2, 0.7])
COVARIANCES = [
    d**2 * (c + (1 - c) * np.eye(4)) for d, c in zip(DEVIATIONS, CORRELATIONS, strict=True)
]
SHOCKS = np.random.default_rng(0).normal(size=(len(STATES), 4, 1))
PRICES = pd.DataFrame(
    100 * np.exp((np.linalg.cholesky(COVARIANCES)[STATES] @ SHOCKS)[:, :, 0].cumsum(axis=0)),
    pd.bdate_range("2010", periods=len(STATES)),
    WEIGHTS.index,
)


@pytest.fixture(scope="module")
def model():
    return PortfolioRisk(WEIGHTS, 2).fit(PRICES[:1200])


def test_joint_regimes_and_their_correlations_are_found(model):
    assert (model.predict(PRICES).cat.codes == STATES).mean() > 0.95
    assert_allclose(model.regimes_["correlation"], CORRELATIONS, atol=0.06)
    assert model.correlations_["turbulent"].loc["A", "D"] == pytest.approx(0.7, abs=0.06)


def test_the_value_at_risk_holds_on_later_dates(model):
    tested = model.backtest(PRICES, 0.99).iloc[-1200:]
    assert_allclose(tested["return"], (PRICES.pct_change() @ WEIGHTS).iloc[-1200:])
    assert 0.005 < tested["breach"].mean() < 0.018
    true = np.sqrt(np.array(COVARIANCES) @ WEIGHTS.to_numpy() @ WEIGHTS)[STATES[-1200:]]
    assert np.median(tested["value_at_risk"] / true) == pytest.approx(2.326, rel=0.12)
    best = stats.norm.logpdf(tested["return"], 0, true).mean()
    assert best - 0.06 < tested["log_density"].mean() < best


def test_contributions_are_eulers_and_add_up(model):
    table, total = model.contributions(PRICES, 0.99), model.forecast(PRICES, level=0.99).loc[1]
    for name in ("value_at_risk", "expected_shortfall"):
        assert table[name].sum() == pytest.approx(total[name])
    parts = WEIGHTS * (COVARIANCES[1] @ WEIGHTS)
    assert_allclose(table["share"], parts / parts.sum(), atol=0.08)


def test_a_forecast_is_the_next_days_backtest(model):
    ahead, tested = model.forecast(PRICES[:-1]).loc[1], model.backtest(PRICES).iloc[-1]
    for name in ("volatility", "value_at_risk", "expected_shortfall"):
        assert ahead[name] == pytest.approx(tested[name], rel=0.005)


def ragged():
    prices = PRICES[:700].copy()
    prices.iloc[:300, 1] = np.nan
    prices.iloc[::17, 2] = np.nan
    prices.iloc[400:, 0] /= 2
    prices.iloc[450, 3] *= 1.4
    return prices


@pytest.mark.parametrize("end", [301, 401, 451, 452])
def test_later_prices_change_no_earlier_output(model, end):
    whole, part = model.backtest(ragged()), model.backtest(ragged()[:end])
    assert_frame_equal(part, whole[: part.index[-1]])


def test_a_bad_print_in_one_holding_loses_no_other_holdings_risk(model):
    prices = ragged()
    prices.iloc[451, :2] *= 0.9
    prices.iloc[452:, :2] *= 0.9
    flawed = model.forecast(prices[:453]).loc[1, "volatility"]
    prices.iloc[450, 3] /= 1.4
    assert flawed == pytest.approx(model.forecast(prices[:453]).loc[1, "volatility"], rel=0.15)


def test_calendars_and_listing_dates_may_differ():
    prices = ragged()
    market = {name: column.dropna().rename("Close") for name, column in prices.items()}
    tested = PortfolioRisk(WEIGHTS).fit(market).backtest(market)
    assert_frame_equal(
        tested, PortfolioRisk(WEIGHTS).fit(prices).backtest(prices), check_freq=False
    )
    changes = prices.ffill().pct_change().fillna(0) @ WEIGHTS
    assert_allclose(tested["return"][prices.index[500] :], changes[500:])
    assert_allclose(tested["covered"].iloc[[200, -1]], [1 / 1.4, 1])


def test_a_walk_uses_only_earlier_fits():
    prices = ragged()
    walked = PortfolioRisk(WEIGHTS, 2).walk_forward(prices, start=350, every=200)
    assert (walked["fitted_until"] < walked.index).all()
    assert_allclose(walked["covered"].iloc[[0, -1]], [1 / 1.4, 1])
    by_hand = PortfolioRisk(WEIGHTS, 2).fit(prices[:550]).backtest(prices).iloc[-150:]
    assert_frame_equal(walked.iloc[-150:][by_hand.columns], by_hand, check_freq=False)


def test_bars_are_used_in_any_layout():
    market = {name: bars(wandering(300), seed) for seed, name in enumerate("XY")}
    joined = pd.concat(market, axis=1)
    fits = [
        PortfolioRisk({"x": 0.5, "y": 0.5}).fit(p)
        for p in (market, joined, joined.swaplevel(axis=1))
    ]
    assert all(fit.forecasters_["Y"].returns_.ranges_ for fit in fits)
    assert len({fit.score(market) for fit in fits}) == 1


def test_it_is_saved_whole(model, tmp_path):
    hmmkit.save(model, tmp_path / "model")
    loaded = hmmkit.load(tmp_path / "model", trusted=[FactorStudentT])
    assert_frame_equal(loaded.backtest(PRICES[:300]), model.backtest(PRICES[:300]))


@pytest.mark.parametrize(
    ("weights", "prices", "message"),
    [
        ({"A": 0.5, "Z": 0.5}, PRICES, "no ticker 'Z'. The prices are of A, B, LOW, D"),
        ({"A": 0.5, "a": 0.5}, PRICES, "two weights"),
        ({"A": 60, "B": 40}, PRICES, "such as 0.6 for 60%"),
        ({"A": 1}, PRICES - PRICES.median(), "A is often negative"),
        ({"A": np.nan}, PRICES, "must be a number"),
        ([0.5, 0.5], PRICES, "one for each of"),
        ([0.5, 0.5], [PRICES["A"][:500], PRICES["B"][480:]], "overlap.* there are 20"),
        ([0.5, 0.5], [PRICES["A"], PRICES["B"][::5]], "one frequency"),
    ],
)
def test_bad_input_is_explained(weights, prices, message):
    with pytest.raises(ValueError, match=message):
        PortfolioRisk(weights).fit(prices)


def test_a_holding_that_stopped_trading_is_named(model):
    with pytest.raises(ValueError, match="B has no price after"):
        model.forecast(PRICES.assign(B=PRICES["B"][:-100]))
