import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import hmmkit
from hmmkit_apps.regimes import RegimeDetector, VolatilityForecaster
from tests.applications.regimes.markets import sessions

# Half-hour bars, over a change of clocks. The first holds the night, and noon is quiet.
DAYS, SHAPE = 400, np.array([5, 2, 1.5, 1, 1, 0.7, 0.7, 0.7, 0.7, 1, 1, 1.3, 1.8])
MOVES = np.random.default_rng(0).normal(0, 0.002 * np.tile(SHAPE, DAYS))
PRICES = pd.Series(100 * np.exp(MOVES.cumsum()), sessions(DAYS, minutes=30))
FITTED = 13 * 250


@pytest.fixture(scope="module")
def forecaster():
    return VolatilityForecaster().fit(PRICES[:FITTED])


def test_each_time_of_day_breaches_as_often_as_it_should(forecaster):
    tested = forecaster.backtest(PRICES)
    by_time = tested.groupby(tested.index.time)
    assert by_time["breach"].mean().between(0.02, 0.085).all()
    truth = 0.002 * SHAPE * (13 * 252) ** 0.5
    assert_allclose(by_time["volatility"].median(), truth, rtol=0.15)


@pytest.mark.parametrize("end", [FITTED + 13, FITTED + 18, FITTED + 5 * 13 - 1])
def test_a_forecast_knows_which_bars_come_next(forecaster, end):
    ahead = forecaster.forecast(PRICES[:end], 15)["volatility"]
    assert_allclose(ahead, forecaster.backtest(PRICES)["volatility"][end - 1 : end + 14], rtol=0.25)


def test_the_opening_is_no_regime():
    chances = RegimeDetector(2).fit(PRICES).predict_proba(PRICES)["turbulent"]
    assert np.ptp(chances.groupby(chances.index.time).mean()) < 0.05


def test_later_bars_change_nothing_and_a_saved_stream_agrees(forecaster, tmp_path):
    whole = forecaster.backtest(PRICES)
    assert_frame_equal(forecaster.backtest(PRICES[:1001]), whole[:1000])
    hmmkit.save(forecaster, tmp_path / "model")
    stream = hmmkit.load(tmp_path / "model").stream()
    found = stream.extend(PRICES[FITTED : FITTED + 20].tz_convert("UTC"))
    assert_allclose(found["value_at_risk"], whole["value_at_risk"][FITTED - 1 : FITTED + 19])
