"""Models saved in any format must keep loading and predicting the same.

To write the fixtures of a new format: python -m tests.applications.regimes.test_saved
"""

import json
from pathlib import Path

import pytest

import hmmkit
from hmmkit.datasets import load_oil_prices
from hmmkit.saved import FORMAT
from hmmkit_apps.regimes import PortfolioRisk, RegimeDetector, VolatilityForecaster

FIXTURES = Path(__file__).parent / "fixtures"


def market(prices):
    return prices.to_frame("oil").assign(other=prices**0.5 * prices.shift().bfill() ** 0.25)


def outputs(model):
    prices = load_oil_prices()["2009":"2010"]
    if hasattr(model, "extend"):
        return model.extend(prices).select_dtypes(float).iloc[-1].dropna().tolist()
    prices = market(prices) if isinstance(model, PortfolioRisk) else prices
    is_detector = isinstance(model, RegimeDetector)
    table = model.predict_proba(prices) if is_detector else model.backtest(prices)
    return [model.score(prices), *map(float, table.iloc[-1, :5])]


@pytest.mark.parametrize("name", sorted(path.stem for path in FIXTURES.glob("*.joblib")))
def test_a_saved_model_predicts_as_it_did(name):
    expected = json.loads((FIXTURES / f"{name}.json").read_text())
    assert outputs(hmmkit.load(FIXTURES / f"{name}.joblib")) == pytest.approx(expected, rel=1e-8)


def test_format_1_keeps_its_labels_and_forecasts_and_can_stream():
    prices = load_oil_prices()["2009":"2010"]
    detector, forecaster = (
        hmmkit.load(FIXTURES / f"{name}-1.joblib") for name in ("detector", "forecaster")
    )
    codes = detector.predict(prices).cat.codes
    assert codes.diff().to_numpy()[1:].nonzero()[0].tolist() == [2, 97, 323, 349, 498]
    assert forecaster.forecast(prices, 10).loc[10].tolist()[:3] == pytest.approx(
        [0.215795348, 0.063278105, 0.08435058]
    )
    found = detector.stream(prices[:-5]).extend(prices[-5:])
    assert found["calm"].tolist() == pytest.approx(
        detector.predict_proba(prices)["calm"][-5:].tolist()
    )
    with pytest.raises(ValueError, match="whole history"):
        detector.stream()


if __name__ == "__main__":
    past = load_oil_prices()["2006":"2008"]
    models = {
        "detector": RegimeDetector().fit(past),
        "forecaster": VolatilityForecaster().fit(past),
    }
    models |= {f"{kind}-stream": model.stream(past) for kind, model in models.items()}
    models["portfolio"] = PortfolioRisk({"oil": 0.6, "other": 0.4}).fit(market(past))
    for kind, model in models.items():
        hmmkit.save(model, FIXTURES / f"{kind}-{FORMAT}.joblib")
        (FIXTURES / f"{kind}-{FORMAT}.json").write_text(json.dumps(outputs(model)) + "\n")
