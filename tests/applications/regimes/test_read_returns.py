"""A column of returns gives the moves that its prices would."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from hmmkit_apps.regimes import RegimeDetector, Returns, compound, read_price_tables, read_prices
from tests.applications.regimes.markets import switching

PRICES = switching()[0].rename_axis("Date")
CHANGES = PRICES.pct_change().dropna()


def stream(columns):
    return io.StringIO(pd.DataFrame(columns).to_csv())


@pytest.mark.parametrize(
    ("name", "values", "unit"),
    [
        ("RET", CHANGES, "fraction"),
        ("Fund", CHANGES, "fraction"),
        ("Fund", 100 * CHANGES, "percent"),
        ("Daily return (%)", 100 * CHANGES, "percent"),
        ("Return", (100 * CHANGES).astype(str) + "%", "percent"),
        ("log return", np.log1p(CHANGES), "log"),
        ("Gross return", 1 + CHANGES, "gross"),
    ],
)
def test_returns_are_compounded(name, values, unit):
    prices = read_prices(stream({name: values}))
    assert prices.attrs["returns"] == unit
    assert_allclose(prices, PRICES[1:])


def test_they_give_the_regimes_of_their_prices():
    labels = [RegimeDetector().fit(p).predict(p).tolist() for p in (compound(CHANGES), PRICES[1:])]
    assert labels[0] == labels[1]


def test_a_halving_among_returns_is_believed():
    prices = compound(CHANGES.mask(CHANGES.index == CHANGES.index[50], -0.5))
    assert Returns().fit(prices).anomalies(prices).empty


def test_a_factor_file_shares_its_unit_and_has_codes_for_missing():
    market = (100 * CHANGES).mask(CHANGES.index == CHANGES.index[9], -99.99)
    factors = {"Mkt-RF": market, "SMB": -50 * CHANGES, "HML": 70 * CHANGES, "RF": 0.01}
    tables = read_price_tables(stream(factors))
    assert [len(table) for table in tables] == [599, 600, 600, 600]
    assert_allclose(tables[3].iloc[:, 0], 100 * 1.0001 ** np.arange(1, 601))


def test_a_doubt_names_the_option():
    with pytest.raises(ValueError, match=r"fractions or percentages.*--returns"):
        read_prices(stream({"Fund": 5 * CHANGES}))
    prices = read_prices(stream({"Fund": 5 * CHANGES}), returns="percent")
    assert_allclose(prices, 100 * (1 + CHANGES / 20).cumprod())
    with pytest.raises(ValueError, match="loses everything"):
        read_prices(stream({"Fund": 100 * CHANGES}), returns="fraction")


@pytest.mark.parametrize(
    ("name", "values"), [("Total Return", PRICES), ("Spread", PRICES - PRICES.median())]
)
def test_levels_stay_as_they_are(name, values):
    assert_allclose(read_prices(stream({name: values})), values)


def test_crsps_minus_sign_marks_a_quote_and_its_returns_show_splits():
    signs = np.where(np.arange(601) % 4, 1, -1)
    split = PRICES / np.where(np.arange(601) < 300, 1, 1.5)
    (table,) = read_price_tables(
        stream({"PERMNO": 10107, "PRC": split * signs, "RET": PRICES.pct_change()}), bars=True
    )
    assert_allclose(table["PRC"], split)
    assert_allclose(Returns().fit_transform(table)["return"], np.log(PRICES).diff())
