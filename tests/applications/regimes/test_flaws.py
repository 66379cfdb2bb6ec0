"""A price is believed unless there is evidence against it."""

import numpy as np
import pandas as pd
import pytest
from arch.data import nasdaq
from numpy.testing import assert_allclose

from hmmkit_apps.regimes import Returns, read_price_tables
from tests.applications.regimes.markets import bars

CLEAN = bars(np.full(120, 0.012)).assign(Volume=1000.0)
PRICES = ["Open", "High", "Low", "Close"]
TRUE_MOVES = np.log(CLEAN["Close"]).diff()
ROW = 80
DATE = CLEAN.index[ROW]


def jumped(factor, length=999):
    table = CLEAN.copy()
    table.loc[DATE : CLEAN.index[ROW:][:length][-1], PRICES] *= factor
    return table


def taken_out(prices, **settings):
    """Give the factor that is taken out of the move on `DATE`."""
    returns = Returns(**settings).fit(prices)
    raw = np.log(returns.table(prices)["price"]).diff()
    return pytest.approx(np.exp(raw - returns.transform(prices)["return"])[DATE], rel=1e-6)


@pytest.mark.parametrize("factor", [1 / 2, 1 / 3, 1 / 4, 1 / 7, 1 / 20, 2, 10, 100])
def test_a_whole_ratio_is_a_split(factor):
    assert taken_out(jumped(factor)["Close"]) == factor
    assert taken_out(jumped(factor)) == factor
    assert taken_out(jumped(factor), keep_jumps=True) == 1


@pytest.mark.parametrize("factor", [0.8, 0.736, 2 / 3, 0.56, 0.44, 0.38, 1.33, 1.5])
def test_any_other_move_is_believed(factor):
    assert taken_out(jumped(factor)["Close"]) == 1


@pytest.mark.parametrize(("factor", "expected"), [(0.5, 1), (0.25, 1), (0.1, 0.1), (100, 100)])
def test_an_adjusted_column_has_only_slipped_points(factor, expected):
    assert taken_out(jumped(factor)["Close"].rename("Adj Close")) == expected


def test_other_columns_contradict_a_split():
    halved = jumped(0.5)
    assert taken_out(halved.assign(Volume=np.where(CLEAN.index == DATE, 20_000, 1000))) == 1
    assert taken_out(halved.assign(**{"Stock Splits": 0.0})) == 1
    halved.loc[DATE, ["Open", "High"]] *= 2  # It fell during the session.
    assert taken_out(halved) == 1


def test_the_shares_that_a_split_makes_are_no_surge():
    assert taken_out(jumped(0.1).assign(Volume=np.where(CLEAN.index < DATE, 1e3, 1e4))) == 0.1


@pytest.mark.parametrize("price", ["Close", "Adj Close"])
@pytest.mark.parametrize("late", [0, 1])
def test_a_listed_split_is_taken_out_if_it_shows(tmp_path, price, late):
    listed = {"Stock Splits": np.where(np.arange(120) == ROW + late, 1.5, 0)}
    for table, expected in ((jumped(2 / 3), 2 / 3), (CLEAN, 1)):
        table.rename(columns={"Close": price}).assign(**listed).to_csv(tmp_path / "file")
        assert taken_out(read_price_tables(tmp_path / "file", bars=True)[0]) == expected


def test_an_adjusted_column_settles_the_close_beside_it(tmp_path):
    for table, adjusted, expected in ((jumped(0.8), CLEAN, 0.8), (jumped(0.5), jumped(0.5), 1)):
        table.assign(**{"Adj Close": adjusted["Close"]}).to_csv(tmp_path / "file")
        (read,) = read_price_tables(tmp_path / "file", column="Close", bars=True)
        assert taken_out(read) == expected


def test_the_user_can_declare_or_deny_a_split():
    assert taken_out(jumped(2 / 3), splits={f"{DATE:%F}": 1.5}) == 2 / 3
    assert taken_out(jumped(0.5), splits={DATE: 1}) == 1
    with pytest.raises(ValueError, match="positive number"):
        Returns(splits={DATE: 0}).fit_transform(CLEAN)


def test_a_split_declared_outside_the_prices_changes_nothing():
    rows = Returns(splits={"2001-01-01": 2, "2040-01-01": 3}).fit_transform(CLEAN)
    assert_allclose(rows["return"], TRUE_MOVES)


def test_a_bad_print_is_only_what_the_next_price_undoes():
    prices = jumped(0.7, length=1)["Close"]
    assert Returns().fit(prices).anomalies(prices)["undoes"].tolist() == [DATE]
    prices.iloc[ROW + 1 :] *= 0.85  # A crash, and a rally that makes up half of it.
    assert Returns().fit(prices).anomalies(prices).empty


def test_no_day_of_a_real_index_is_touched():
    table = nasdaq.load()
    for prices in (table, table["Close"]):
        assert Returns().fit(prices).anomalies(prices).empty


def test_nearly_all_splits_in_real_closes_are_repaired():
    closes, rng = nasdaq.load()["Close"], np.random.default_rng(0)
    returns, repaired = Returns().fit(closes), []
    for row in rng.integers(100, len(closes), 100):
        prices = closes[row - 100 : row] / np.append(np.ones(99), ratio := rng.choice([2, 3, 10]))
        repaired.append(returns.anomalies(prices)["ratio"].tolist() == pytest.approx([ratio]))
    assert pd.Series(repaired).mean() >= 0.95
