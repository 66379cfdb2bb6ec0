import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.tools.numdiff import approx_hess

from hmmkit import HMM
from hmmkit.emissions import (
    GLM,
    Autoregression,
    Categorical,
    Distribution,
    Gamma,
    Gaussian,
    Mixture,
    NegativeBinomial,
    Poisson,
    ZeroInflated,
)
from hmmkit.testing import check_emission
from tests import planted
from tests.emissions.plugins import Waits

ZEROS = np.array([[0.5, 0.1], [0.2, 0.4]])
A, B = np.array([[2.0, 9], [14, 3]]), np.array([[3.0, 1], [2, 4]])
FAMILIES = {
    "gamma": (Gamma(), Gamma.from_params(A, B), stats.gamma(A, scale=B)),
    "normal": (Gaussian("diag"), Gaussian.from_params(A - 3, B, "diag"), stats.norm(A - 3, B**0.5)),
    "poisson": (Poisson(), Poisson.from_params(A), stats.poisson(A)),
    "nbinom": (
        NegativeBinomial(),
        NegativeBinomial.from_params(A, B),
        stats.nbinom(B, B / (A + B)),
    ),
    "weibull": (
        Distribution("weibull_min", loc=0),
        Distribution.from_params("weibull_min", c=B, scale=A),
        stats.weibull_min(B, scale=A),
    ),
}
each_family = pytest.mark.parametrize(("blank", "given", "frozen"), FAMILIES.values(), ids=FAMILIES)


@each_family
def test_agrees_with_the_definition_and_recovers_it(blank, given, frozen, rng):
    source = planted.model(ZeroInflated.from_params(ZEROS, given), 0.95)
    X = source.sample(4000, 0)[0].astype(float)
    x = X[:, None]
    own = frozen.pmf(x) if hasattr(frozen, "pmf") else frozen.pdf(x) * (x != 0)
    expected = ((1 - ZEROS) * own + ZEROS * (x == 0)).prod(axis=2)
    assert_allclose(np.exp(source.emission_.log_likelihood(X)), expected, atol=1e-100)
    check_emission(ZeroInflated(blank), X[:300])
    X[rng.random(X.shape) < 0.05] = np.nan
    model = HMM(ZeroInflated(blank), random_state=0).fit(X).align(source, X)
    assert 0 < model.log_likelihood(X) - source.log_likelihood(X) < 18
    assert_allclose(model.emission_.zero_probs_, ZEROS, atol=0.08)
    for column in model.residuals(X, 0).T:
        assert stats.kstest(column[column == column], "norm").pvalue > 0.005


@each_family
def test_forecast_matches_samples(blank, given, frozen):
    model = HMM.from_params([0.3, 0.7], [[0.3, 0.7]] * 2, ZeroInflated.from_params(ZEROS, given))
    X = model.sample(40_000, 0)[0]
    forecast = model.forecast(X[:5])
    assert_allclose([forecast.mean[0], forecast.std[0]], [X.mean(0), X.std(0)], 0.03, 0.03)
    for q in 0.05, 0.25, 0.4, 0.9:
        assert (forecast.quantile(q) > X).mean(axis=0).max() < q + 0.01
        assert (forecast.quantile(q) >= X).mean(axis=0).min() > q - 0.01


def test_one_state_around_a_glm_is_statsmodels_zip(rng):
    x = rng.normal(size=700)
    table = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(0.5 + x)) * (rng.random(700) > 0.3)})
    model = HMM(ZeroInflated(GLM("poisson", "y")), 1).fit(table)
    peer = sm.ZeroInflatedPoisson(table.y, sm.add_constant(x)).fit(method="newton", disp=0)
    assert_allclose(model.log_likelihood(table), peer.llf, atol=1e-4)
    found = model.summary(table, errors=True).parameters
    # statsmodels' own Hessian leaves out the terms between the zeros and the counts.
    errors = np.sqrt(np.diag(np.linalg.inv(-approx_hess(peer.params, peer.model.loglike))))
    assert_allclose(found.loc[["intercepts", "coefs"], "std_error"], errors[1:], rtol=0.01)
    again = model.sample(given=table[["x"]], random_state=0)[0]
    assert (again.y == 0).mean() == pytest.approx((table.y == 0).mean(), abs=0.06)


def test_extra_zeros_become_failures(rng):
    given = ZeroInflated.from_params([0.5], GLM.from_params("binomial", [9], [0], outputs=[0, 1]))
    X = HMM.from_params([1], [[1]], given).sample(given=np.ones((99, 3)), random_state=0)[0]
    assert {*map(tuple, X[:, :2].tolist())} == {(0, 2), (2, 0)}


@pytest.mark.parametrize(
    "emission",
    [
        ZeroInflated(Waits()),
        ZeroInflated(Mixture(Gamma())),
        Mixture(ZeroInflated(Gamma())),
        ZeroInflated(GLM("gamma", inputs=[])),
    ],
)
def test_a_state_may_be_all_zeros(emission, rng):
    wet = planted.blocks(20, 30)
    rain = rng.exponential(5, 600) * wet * (rng.random(600) > 0.1)
    assert (HMM(emission, random_state=0).fit(rain).predict(rain) == wet).mean() > 0.98


@pytest.mark.parametrize(
    ("inner", "message"),
    [
        (Gamma(), "positive values.*row 2"),
        (Categorical(), "single numbers"),
        (Autoregression(), "single numbers"),
    ],
)
def test_refusals(inner, message):
    with pytest.raises(ValueError, match=message):
        HMM(ZeroInflated(inner)).fit(np.array([0, 1.0, -1]))
