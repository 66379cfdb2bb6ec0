import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import hmmkit
from hmmkit_apps.regimes import RegimeDetector, VolatilityForecaster, compound
from tests.applications.regimes.markets import bars, spoiled, switching, wandering

TABLE = bars(wandering(1500)).assign(Volume=np.random.default_rng(0).lognormal(9, 0.3, 1500))
TABLE.iloc[1410:, :4] /= 2
TABLE.iloc[1420, :4] *= 1.3
TABLE.iloc[1430, 1] = np.nan
CLOSES = TABLE["Close"]


@pytest.fixture(scope="module")
def detector():
    return RegimeDetector().fit(CLOSES[:1400])


def test_a_saved_detector_goes_on_as_a_full_run(tmp_path):
    model = RegimeDetector(features=["Volume"]).fit(TABLE[:1400])
    stream, parts = model.stream(), []
    for begin, end in ((1400, 1411), (1411, 1421), (1421, 1422), (1422, 1500)):
        hmmkit.save(stream, tmp_path / "stream")
        parts.append((stream := hmmkit.load(tmp_path / "stream")).extend(TABLE[begin:end]))
    found = pd.concat(parts)
    assert found["regime"].tolist() == model.predict(TABLE)[1400:].tolist()
    assert_allclose(found[model.regimes_.index], model.predict_proba(TABLE)[1400:], atol=1e-9)
    assert stream.last_date == TABLE.index[-1]


def test_a_forecaster_goes_on_a_bar_at_a_time():
    model = VolatilityForecaster().fit(TABLE[:900])
    stream = model.stream(TABLE[:1408], level=0.99)
    found = pd.DataFrame([stream.update(date, bar) for date, bar in TABLE[1408:1425].iterrows()])
    expected = model.backtest(TABLE, 0.99)[found.index[0] : found.index[-1]]
    assert_allclose(found.loc[expected.index, expected.columns].astype(float), 1.0 * expected)
    assert_frame_equal(stream.forecast(3), model.forecast(TABLE[:1425], 3, level=0.99))


def test_every_flaw_is_taken_as_in_a_full_run():
    prices = spoiled(switching()[0])[:385]
    model = RegimeDetector().fit(prices[:305])
    stream = model.stream()
    found = pd.DataFrame([stream.update(date, price) for date, price in prices[305:].items()])
    assert found["regime"].tolist() == model.predict(prices)[305:].tolist()
    assert_allclose(found["calm"], model.predict_proba(prices)["calm"][305:], atol=1e-9)


def test_dates_that_it_has_seen_are_skipped(detector):
    stream = detector.stream()
    first = stream.extend(CLOSES[1395:1405])
    assert_frame_equal(stream.extend(CLOSES[1395:1405]), first)
    assert stream.update(CLOSES.index[0], CLOSES.iloc[0]) is None
    assert stream.last_date == CLOSES.index[1404]
    assert detector.stream().last_date == CLOSES.index[1399]


def test_a_gap_or_a_revision_is_refused_and_changes_nothing(detector):
    stream = detector.stream()
    with pytest.raises(ValueError, match=f"gap between {CLOSES.index[1399]:%F}"):
        stream.extend(CLOSES[1440:])
    with pytest.raises(ValueError, match=f"{CLOSES.index[1398]:%F} was revised"):
        stream.extend(CLOSES[1398:1402] * [1.001, 1, 1, 1])
    assert stream.last_date == CLOSES.index[1399]
    assert "taken to have been closed" in stream.update(CLOSES.index[1401], 50)["note"]


def test_prices_adjusted_anew_for_a_dividend_join_on(detector):
    plain, rescaled = (detector.stream().extend(f * CLOSES[1395:1405]) for f in (1, 0.98))
    assert_frame_equal(plain, rescaled)
    assert "0.98 times" in rescaled.attrs["notes"][0]


def test_a_split_shows_in_adjusted_closes_that_were_rescaled():
    history, latest = CLOSES[:1410].to_frame(), CLOSES[1407:1412].to_frame()
    history["Adj Close"] = history["Close"]
    latest["Adj Close"] = latest["Close"] / np.where(latest.index < CLOSES.index[1410], 2, 1)
    history.attrs = latest.attrs = {"column": "Close"}
    found = VolatilityForecaster().fit(history).stream().extend(latest)
    assert found["return"].abs().max() < 0.1


@pytest.mark.parametrize("begin", [1395, 1400])
def test_a_file_of_returns_joins_on(begin):
    returns = CLOSES[:1408].pct_change().dropna()
    model = RegimeDetector().fit(compound(returns[:1400]))
    found = model.stream().extend(compound(returns[begin:], "fraction"))
    assert_allclose(found["calm"], model.predict_proba(compound(returns))["calm"][begin:])
