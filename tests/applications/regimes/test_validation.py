import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from hmmkit_apps.regimes import validate
from hmmkit_apps.regimes.forecasting import validation

RETURNS = pd.Series(np.random.default_rng(0).normal(0, 0.01, 2250))


def forecasts(returns, deviation=0.01, tail=0.05):
    z = stats.norm.isf(tail)
    risks = {"value_at_risk": z, "expected_shortfall": stats.norm.pdf(z) / tail}
    return returns.to_frame("return").assign(**{k: v * deviation for k, v in risks.items()})


def test_the_tests_match_scipys():
    table = forecasts(RETURNS[250:])
    found = validate(table, 0.95, earlier=RETURNS[:250]).loc["hmmkit"]
    hits = (table["return"] < -table["value_at_risk"]).to_numpy()
    counts, moves = np.bincount(hits), pd.crosstab(hits[:-1], hits[1:])
    kupiec = stats.power_divergence(counts, [1900, 100], lambda_="log-likelihood")
    clusters = stats.chi2_contingency(moves, correction=False, lambda_="log-likelihood")
    ratios = -table["return"][hits] / table["expected_shortfall"][hits]
    expected = {
        "periods": 2000,
        "breaches": counts[1],
        "kupiec": kupiec.pvalue,
        "independence": clusters.pvalue,
        "christoffersen": stats.chi2.sf(kupiec.statistic + clusters.statistic, 2),
        "shortfall": stats.ttest_1samp(ratios, 1, alternative="greater").pvalue,
    }
    assert found[list(expected)].to_dict() == pytest.approx(expected)


def test_each_test_catches_its_fault():
    assert validate(forecasts(RETURNS, 0.007))["kupiec"]["hmmkit"] < 1e-6
    bunched = pd.Series(np.where(np.arange(2250) % 100 < 5, -0.02, 0.001))
    assert validate(forecasts(bunched))["kupiec"]["hmmkit"] > 0.5
    assert validate(forecasts(bunched))["christoffersen"]["hmmkit"] < 1e-6
    heavy = RETURNS.where(RETURNS > -0.0165, 1.5 * RETURNS)
    assert validate(forecasts(heavy))["shortfall"]["hmmkit"] < 1e-6


def test_the_traffic_light_is_basels_table():
    zones = [validation.traffic_light(breaches, 250, 0.01) for breaches in range(12)]
    assert zones == 5 * ["green"] + 5 * ["yellow"] + 2 * ["red"]


def test_the_standard_methods_use_only_earlier_returns():
    past = RETURNS.to_numpy()[:399]
    deviation = np.average(past**2, weights=0.94 ** np.arange(399)[::-1]) ** 0.5
    found = np.array(validation.riskmetrics(RETURNS.to_numpy()[:400], 0.01))[:, -1]
    assert_allclose(found, np.array([2.32635, 2.66521]) * deviation, rtol=1e-5)
    worst = np.sort(past[-250:])[:3]
    found = np.array(validation.historical_simulation(RETURNS.to_numpy()[:400], 0.01, 250))[:, -1]
    assert_allclose(found, [-worst[-1], -worst.mean()])


def test_too_few_returns_are_refused():
    with pytest.raises(ValueError, match="need 100 returns"):
        validate(forecasts(RETURNS[:80]))
