import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone

from hmmkit import HMM
from hmmkit.emissions import Distribution, Gamma, Gaussian, Poisson
from hmmkit.testing import check_emission
from tests import planted

# For each family: what is held, and two states' values.
FAMILIES = {
    "weibull_min": ({"loc": 0}, {"c": [1.2, 3], "scale": [1, 6]}),
    "lognorm": ({"loc": 0}, {"s": [0.8, 0.3], "scale": [1e5, 6e5]}),
    "beta": ({"loc": 0, "scale": 1}, {"a": [2, 30], "b": [9, 12]}),
    "laplace": ({}, {"loc": [1000, 1004], "scale": [1, 0.6]}),
    "skewnorm": ({}, {"a": [4, -3], "loc": [0, 6], "scale": [1, 2]}),
    "wrapcauchy": ({}, {"c": [0.7, 0.5], "loc": [-3, 0.2]}),
    "genextreme": ({}, {"c": [-0.2, 0.3], "loc": [0, 6], "scale": [1, 2]}),
    "t": ({"loc": 0}, {"df": [3, 6], "scale": [1e-3, 5e-3]}),
    "binom": ({"n": 20}, {"p": [0.2, 0.6]}),
    "nbinom": ({}, {"n": [3, 10], "p": [0.5, 0.1]}),
}
each_family = pytest.mark.parametrize("name", FAMILIES)


def truth(name):
    held, values = FAMILIES[name]
    return Distribution.from_params(getattr(stats, name), **held, **values)


@each_family
def test_agrees_with_scipy_and_passes_the_kit(name):
    # This also fails when the private parts of scipy that are used change.
    (held, values), X = FAMILIES[name], planted.model(truth(name)).sample(300, 0)[0]
    frozen = getattr(stats, name)(**held, **{k: np.array(v) for k, v in values.items()})
    within = values["loc"] + (X - values["loc"]) % (2 * np.pi) if name == "wrapcauchy" else X
    expected = frozen.logpmf(X) if hasattr(frozen, "pmf") else frozen.logpdf(within)
    assert_allclose(truth(name).log_likelihood(X.astype(float)), expected, rtol=1e-9, atol=1e-12)
    check_emission(Distribution(getattr(stats, name), **held), X)


@each_family
def test_recovers_planted_values_through_gaps(name, rng):
    source = planted.model(truth(name), 0.95)
    X = np.where(rng.random((4000, 1)) < 0.05, np.nan, source.sample(4000, 0)[0])
    model = HMM(Distribution(name, **FAMILIES[name][0]), random_state=0).fit(X).align(source, X)
    assert 0 < model.log_likelihood(X) - source.log_likelihood(X) < 12
    for key, values in FAMILIES[name][1].items():
        assert_allclose(model.emission_.parameters()[key][:, 0], values, rtol=0.3, atol=0.1)
    residuals = model.residuals(X, 0)[:, 0]
    assert stats.kstest(residuals[X[:, 0] == X[:, 0]], "norm").pvalue > 0.01


@each_family
def test_forecast_matches_samples(name):
    model = HMM.from_params([0.3, 0.7], [[0.3, 0.7]] * 2, truth(name))
    X = model.sample(20_000, 0)[0]
    forecast, circle = model.forecast(X[:5]), np.exp(1j * X)
    X, mean = (np.angle(circle), np.angle(circle.mean())) if name == "wrapcauchy" else (X, X.mean())
    assert_allclose(forecast.mean, mean, atol=0.04 * X.std())
    assert (forecast.quantile(0.77) > X).mean() < 0.785
    assert (forecast.quantile(0.77) >= X).mean() > 0.755


@pytest.mark.parametrize("name", ["weibull_min", "beta", "laplace", "skewnorm", "genextreme"])
def test_one_state_is_scipys_fit(name):
    family, (held, values) = getattr(stats, name), FAMILIES[name]
    x = family.rvs(**held, **{k: v[0] for k, v in values.items()}, size=600, random_state=0)
    best = family.logpdf(x, *family.fit(x, **{"f" + k: v for k, v in held.items()})).sum()
    assert HMM(Distribution(family, **held), 1).fit(x).log_likelihood(x) > best - 0.01


def test_two_columns_match_the_closed_form_with_its_errors():
    X = planted.model(Gamma.from_params([[2, 9], [14, 3]], [[3, 1], [2, 4]])).sample(600, 0)[0]
    X[::9, 0] = np.nan
    fits = (HMM(each, random_state=0).fit(X) for each in (Gamma(), Distribution("gamma", loc=0)))
    closed, numerical = (fit.summary(X, errors=True).parameters for fit in fits)
    assert_allclose(numerical.value, closed.value, rtol=1e-3)
    assert_allclose(numerical.std_error, closed.std_error, rtol=0.03)


@pytest.mark.parametrize("name", ["weibull_min", "expon", "beta", "lognorm"])
def test_a_learned_support_covers_more_data_than_the_search_sees(name):
    shapes = {"weibull_min": {"c": [2, 3]}, "beta": {"a": [2, 3], "b": [3, 2]}}
    shapes["lognorm"] = {"s": [0.5, 0.3]}
    given = Distribution.from_params(name, **shapes.get(name, {}), loc=[-5, -5], scale=[1, 4])
    X = (source := planted.model(given, 0.97)).sample(20_000, 0)[0]
    model = HMM(Distribution(name), random_state=0).fit(X)
    assert model.score(X) > source.score(X) - 0.001


def test_a_skew_of_the_wrong_sign_is_undone():
    x = stats.skewnorm(-3).rvs(1000, random_state=0)
    start = Distribution.from_params("skewnorm", a=[3], loc=[-1.5], scale=[1])
    assert HMM(start, 1).fit(x).emission_.a_ == pytest.approx(-3, abs=0.6)


@pytest.mark.parametrize(
    ("name", "closed", "draw"),
    [
        ("norm", Gaussian(), lambda rng, states: 3 * states + rng.standard_t(2, len(states))),
        ("poisson", Poisson(), lambda rng, states: rng.poisson(1e7 + 1e4 * states)),
    ],
)
@pytest.mark.parametrize("n_states", [1, 2])
def test_outliers_and_far_starts_do_not_stall_the_fit(name, closed, draw, n_states, rng):
    x = draw(rng, planted.blocks(20, 50))
    fits = [HMM(each, n_states, random_state=0).fit(x) for each in (closed, Distribution(name))]
    assert fits[1].log_likelihood(x) == pytest.approx(fits[0].log_likelihood(x), abs=0.01)


def test_a_family_of_ones_own(rng):
    class Rayleigh(stats.rv_continuous):
        def _pdf(self, x, width):
            return x / width**2 * np.exp(-((x / width) ** 2) / 2)

    x = rng.rayleigh(3, 300)
    model = HMM(Distribution(Rayleigh(a=0), loc=0, scale=1), 1).fit(x)
    assert_allclose(model.emission_.width_, np.sqrt(np.mean(x**2) / 2), rtol=1e-4)


def test_held_values_are_settings():
    model = clone(HMM(Distribution(stats.t, df=4, loc=0), 1)).set_params(emission__df=7)
    assert model.fit(np.arange(20.0)).emission_.held == {"df": 7, "loc": 0}
    assert [*model.emission_.parameters()] == ["scale"]


@pytest.mark.parametrize(
    ("emission", "value", "message"),
    [
        (Distribution(stats.weibull_min, loc=0), -1, "from 0 to inf.*row 2, column 'y'"),
        (Distribution(stats.weibull_min, loc=0), 0, "ZeroInflated.*row 2, column 'y'"),
        (Distribution(stats.beta, loc=0, scale=2), 2, "no density at 2.*row 2"),
        (Distribution(stats.binom, n=5), 6, "from 0 to 5.*row 2"),
        (Distribution(stats.poisson), 0.5, "whole.*row 2"),
        (Distribution(stats.wrapcauchy), 90, "radians.*row 2"),
        (Distribution(stats.binom), 1, "Hold it"),
        (Distribution(stats.norm, mean=0), 1, "and not"),
        (Distribution(stats.gamma, a=-1), 1, "cannot take"),
        (Distribution(stats.norm(0, 1)), 1, "without its values"),
        (Distribution(stats.norm, loc=[0, 1]), 1, "one number"),
    ],
)
def test_refusals(emission, value, message):
    with pytest.raises((TypeError, ValueError), match=message):
        HMM(emission).fit(pd.DataFrame({"y": [1, 1, value]}))


@pytest.mark.parametrize("n", [100, 1000])
@pytest.mark.parametrize(
    "family", [stats.norm, stats.logistic, stats.gumbel_r], ids=["n", "l", "g"]
)
def test_an_outlier_does_not_stop_the_climb(family, n, rng):
    X = np.append(rng.normal(size=n), 1e6)
    model = HMM(Distribution(family), 1, random_state=0).fit(X)
    assert model.log_likelihood(X) > family.logpdf(X, *family.fit(X)).sum() - 1e-3


@pytest.mark.parametrize(
    ("source", "held"),
    [(stats.loguniform(0.01, 1.25), {"loc": 0, "scale": 1}), (stats.norminvgauss(2, 1), {})],
    ids=["shapes that are ends", "no quantile function"],
)
def test_awkward_families_reach_the_truths_likelihood(source, held):
    X = source.rvs(200, random_state=0)
    model = HMM(Distribution(source.dist, **held), 1, tol=1e-4, random_state=0).fit(X)
    assert model.log_likelihood(X) > source.logpdf(X).sum()
