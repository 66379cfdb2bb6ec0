import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from hmmkit_apps.regimes import Returns
from tests.applications.regimes.markets import from_returns, spoiled, switching

PRICES, _ = switching()


def test_returns_are_log_differences_in_any_order_or_index():
    expected = np.log(PRICES).diff()
    as_text = PRICES.set_axis(PRICES.index.strftime("%Y-%m-%d"))
    for prices in (PRICES, PRICES[::-1], as_text, PRICES.to_frame(), PRICES.to_numpy()):
        assert_allclose(Returns().fit_transform(prices)["return"], expected)


def test_each_flaw_is_listed_on_its_date_and_set_aside():
    prices = spoiled(PRICES)
    returns = Returns().fit(prices)
    found, rows = returns.anomalies(prices), prices.index.get_indexer
    assert dict(zip(rows(found.index), found["kind"], strict=True)) == {
        310: "jump",
        330: "jump",
        331: "rebound",
        342: "rebound",
        350: "non-positive",
        381: "rebound",
    }
    assert rows(found["undoes"].dropna()).tolist() == [330, 340, 380]
    seen = returns.transform(prices)["return"]
    missing = [0, 341, 342, 350, 360, 361, 362, 363, 364, 370, 381]
    assert np.flatnonzero(seen.isna()).tolist() == missing
    assert_allclose(seen.iloc[[310, 330, 331]], np.log(PRICES).diff().iloc[[310, 330, 331]])
    assert seen.iloc[351] == pytest.approx(np.log(prices.iloc[351] / prices.iloc[349]))


def test_a_crash_is_believed_and_a_split_can_be():
    moves = np.random.default_rng(0).normal(0, 0.012, 200)
    moves[[100, 150]] = -0.229, -np.log(1.5)
    prices = from_returns(moves)
    assert Returns().fit(prices).anomalies(prices).index.tolist() == [prices.index[151]]
    assert Returns(keep_jumps=True).fit(prices).anomalies(prices).empty


def test_the_move_over_a_long_break_is_set_aside():
    prices = pd.concat([PRICES[:100], PRICES[400:]])
    assert Returns().fit(prices).anomalies(prices)["kind"].to_dict() == {PRICES.index[400]: "gap"}


def test_an_often_negative_series_is_differenced():
    spread = PRICES - PRICES.median()
    assert_allclose(Returns().fit_transform(spread)["return"], spread.diff())
    assert not Returns(differences=False).fit(spread).differences_


def sessions(n_days):
    days = pd.bdate_range("2024-01-02", periods=n_days, tz="America/New_York")
    return days.repeat(390) + pd.to_timedelta(np.tile(570 + np.arange(390), n_days), "min")


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (pd.bdate_range("2020", periods=800), 261),
        (pd.date_range("2020", periods=800), 365),
        (pd.date_range("2020", periods=200, freq="W"), 52.2),
        (pd.period_range("2000", periods=200, freq="M"), 12),
        (pd.date_range("2020", periods=800, freq="h"), 24 * 365),
        (sessions(1), 390 * 252),
        (sessions(8), 390 * 252),
    ],
)
def test_a_year_follows_the_frequency(dates, expected):
    returns = Returns().fit(pd.Series(1.0, dates))
    assert returns.periods_per_year_ == pytest.approx(expected, rel=0.01)


def test_a_volume_loses_its_trend_and_the_close_is_found():
    table = pd.DataFrame({"Open": 1.0, "Close": PRICES, "Volume": np.exp(np.arange(601) / 100)})
    rows = Returns(features=["Volume"]).fit_transform(table)
    assert_allclose(rows["return"], np.log(PRICES).diff())
    assert_allclose(rows.iloc[250:, 1], 1.245)


@pytest.mark.parametrize(
    ("prices", "message"),
    [
        (PRICES[:0], "no prices"),
        (PRICES.iloc[[0, 1, 1]], "several prices for 2015-01-02"),
        (pd.DataFrame({"a": PRICES, "b": PRICES}), "which of"),
        (pd.Series(["a", "b"]), "must be numbers"),
        (pd.Series([1, 2], ["a", "b"]), "by date"),
    ],
)
def test_bad_prices_are_refused(prices, message):
    with pytest.raises(ValueError, match=message):
        Returns().fit(prices)
