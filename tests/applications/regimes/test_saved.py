"""Models saved in format 1 must keep loading and predicting the same.

To write the fixtures of a new format: python -m tests.applications.regimes.test_saved
"""

import json
from pathlib import Path

import pytest

import hmmkit
from hmmkit.datasets import load_oil_prices
from hmmkit.saved import FORMAT
from hmmkit_apps.regimes import RegimeDetector, VolatilityForecaster

FIXTURES = Path(__file__).parent / "fixtures"


def outputs(model):
    prices = load_oil_prices()["2009":"2010"]
    is_detector = isinstance(model, RegimeDetector)
    table = model.predict_proba(prices) if is_detector else model.backtest(prices)
    return [model.score(prices), *map(float, table.iloc[-1])]


@pytest.mark.parametrize("name", ["detector-1", "forecaster-1"])
def test_a_saved_model_predicts_as_it_did(name):
    expected = json.loads((FIXTURES / f"{name}.json").read_text())
    assert outputs(hmmkit.load(FIXTURES / f"{name}.joblib")) == pytest.approx(expected, rel=1e-8)


if __name__ == "__main__":
    for kind, model in {"detector": RegimeDetector(), "forecaster": VolatilityForecaster()}.items():
        hmmkit.save(
            model.fit(load_oil_prices()["2006":"2008"]), FIXTURES / f"{kind}-{FORMAT}.joblib"
        )
        (FIXTURES / f"{kind}-{FORMAT}.json").write_text(json.dumps(outputs(model)) + "\n")
