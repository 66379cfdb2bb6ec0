import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from hmmkit_apps.regimes import Returns
from tests.applications.regimes.markets import bars, sessions, spoiled, switching

PRICES, _ = switching()


def test_returns_are_log_differences_in_any_order_or_index():
    expected = np.log(PRICES).diff()
    as_text = PRICES.set_axis(PRICES.index.strftime("%Y-%m-%d"))
    for prices in (PRICES, PRICES[::-1], as_text, PRICES.to_frame(), PRICES.to_numpy()):
        assert_allclose(Returns().fit_transform(prices)["return"], expected)


def test_each_flaw_is_listed_on_its_date():
    prices = spoiled(PRICES)
    returns = Returns().fit(prices)
    found, rows = returns.anomalies(prices), prices.index.get_indexer
    kinds = {310: "jump", 330: "jump", 331: "jump", 350: "non-positive", 381: "rebound"}
    assert dict(zip(rows(found.index), found["kind"], strict=True)) == kinds
    assert_allclose(found["ratio"].dropna(), [2, 0.1, 10])
    assert rows(found["undoes"].dropna()).tolist() == [380]
    seen = returns.transform(prices)["return"]
    assert np.flatnonzero(seen.isna()).tolist() == [0, 341, 350, 360, 361, 362, 363, 364, 370]
    assert_allclose(seen.iloc[[310, 330, 331]], np.log(PRICES).diff().iloc[[310, 330, 331]])
    for row in (351, 381):
        assert seen.iloc[row] == pytest.approx(np.log(prices.iloc[row] / prices.iloc[row - 2]))


def test_the_move_over_a_long_break_is_set_aside():
    prices = pd.concat([PRICES[:100], PRICES[400:]])
    assert Returns().fit(prices).anomalies(prices)["kind"].to_dict() == {PRICES.index[400]: "gap"}


def test_an_often_negative_series_is_differenced():
    spread = PRICES - PRICES.median()
    assert_allclose(Returns().fit_transform(spread)["return"], spread.diff())
    assert not Returns(differences=False).fit(spread).differences_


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


def test_another_asset_becomes_its_returns_and_a_gauge_stays():
    other = switching(seed=1)[0]
    table = pd.DataFrame({"Close": PRICES, "Gold": other, "VIX": other})
    rows = Returns(features=["Gold", "VIX"]).fit_transform(table)
    assert_allclose(rows.iloc[:, 1], np.log(other).diff())
    assert_allclose(rows.iloc[:, 2], other)


def test_a_flawed_range_is_missing_and_costs_no_return():
    table = bars(np.full(200, 0.01))
    high, low = table["High"], table["Low"]
    table.iloc[100, 1:3] = low.iloc[100], high.iloc[100]
    table.iloc[110, 1], table.iloc[120, 2], table.iloc[130, 1] = np.nan, 0, 10 * high.iloc[130]
    table.iloc[140, :3] = table["Close"].iloc[140]
    rows = Returns().fit_transform(table)
    assert np.flatnonzero(rows["log range"].isna()).tolist() == [0, 100, 110, 120, 130, 140]
    assert_allclose(rows["return"], np.log(table["Close"]).diff())
    assert list(Returns(ranges=False).fit_transform(table)) == ["return"]


@pytest.mark.parametrize(
    ("prices", "message"),
    [
        (PRICES[:0], "no prices"),
        (PRICES.pct_change(), "look like returns"),
        (PRICES.iloc[[0, 1, 1]], "several prices for 2015-01-02"),
        (pd.DataFrame({"a": PRICES, "b": PRICES}), "which of"),
        (pd.Series(["a", "b"]), "must be numbers"),
        (pd.Series([1, 2], ["a", "b"]), "by date"),
    ],
)
def test_bad_prices_are_refused(prices, message):
    with pytest.raises(ValueError, match=message):
        Returns().fit(prices)
