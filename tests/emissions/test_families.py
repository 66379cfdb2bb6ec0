import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

from hmmkit import HMM, HMMTagger
from hmmkit.emissions import (
    Bernoulli,
    Categorical,
    Columns,
    Gamma,
    Gaussian,
    Mixture,
    Multinomial,
    NegativeBinomial,
    Poisson,
    Regression,
    StudentT,
    VonMises,
)
from hmmkit.testing import check_emission
from tests import planted

MEANS, FULL = np.array([[0.0, 1], [5, -3]]), np.array([[[1, 0.6], [0.6, 2]], [[2, -1], [-1, 1.5]]])
A, B = np.array([[2.0, 9], [14, 3]]), np.array([[3.0, 1], [2, 4]])
P = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])
ANGLES, WEIGHTS = np.array([[-1.0, 3], [1.5, 0]]), np.array([[0.3, 0.7], [0.5, 0.5]])
BITS = np.array([[0.1, 0.8, 0.2], [0.9, 0.3, 0.7]])

# For each family: an unfitted emission, one with values, and scipy's log-density in state k.
FAMILIES = {
    "normal": (
        Gaussian(),
        Gaussian.from_params(MEANS, FULL),
        lambda X, k: stats.multivariate_normal(MEANS[k], FULL[k]).logpdf(X),
    ),
    "diag": (
        Gaussian("diag"),
        Gaussian.from_params(MEANS, B, "diag"),
        lambda X, k: stats.norm(MEANS[k], B[k] ** 0.5).logpdf(X).sum(1),
    ),
    "t": (
        StudentT(),
        StudentT.from_params(MEANS, FULL, [3, 6]),
        lambda X, k: stats.multivariate_t(MEANS[k], FULL[k], [3, 6][k]).logpdf(X),
    ),
    "poisson": (
        Poisson(),
        Poisson.from_params(A),
        lambda X, k: stats.poisson(A[k]).logpmf(X).sum(1),
    ),
    "nbinom": (
        NegativeBinomial(),
        NegativeBinomial.from_params(A, B),
        lambda X, k: stats.nbinom(B[k], B[k] / (A[k] + B[k])).logpmf(X).sum(1),
    ),
    "bernoulli": (
        Bernoulli(),
        Bernoulli.from_params(BITS),
        lambda X, k: stats.bernoulli(BITS[k]).logpmf(X).sum(1),
    ),
    "multinomial": (
        Multinomial(),
        Multinomial.from_params(P[::-1], 6),
        lambda X, k: stats.multinomial(6, P[1 - k]).logpmf(X),
    ),
    "gamma": (
        Gamma(),
        Gamma.from_params(A, B),
        lambda X, k: stats.gamma(A[k], scale=B[k]).logpdf(X).sum(1),
    ),
    "von mises": (
        VonMises(),
        VonMises.from_params(ANGLES, B),
        lambda X, k: stats.vonmises(B[k], ANGLES[k]).logpdf(X).sum(1),
    ),
    "categorical": (Categorical(), Categorical.from_params(P), lambda X, k: np.log(P[k, X])),
    "mixture": (
        Mixture(Poisson()),
        Mixture.from_params(WEIGHTS, Poisson.from_params([1, 30, 12, 60])),
        lambda X, k: logsumexp(stats.poisson([[1, 30], [12, 60]][k]).logpmf(X), 1, WEIGHTS[k]),
    ),
    "columns": (
        Columns([("step", Gamma(), 0), ("turn", VonMises(), [1]), ("kind", Categorical(), -1)]),
        Columns.from_params(
            [
                ("step", Gamma.from_params(A[:, 0], B[:, 0]), 0),
                ("turn", VonMises.from_params(ANGLES[:, 0], B[:, 0]), [1]),
                ("kind", Categorical.from_params(P), -1),
            ]
        ),
        lambda X, k: (
            stats.gamma(A[k, 0], scale=B[k, 0]).logpdf(X[:, 0])
            + stats.vonmises(B[k, 0], ANGLES[k, 0]).logpdf(X[:, 1])
            + np.log(P[k, X[:, 2].astype(int)])
        ),
    ),
}
each_family = pytest.mark.parametrize(("blank", "given", "logpdf"), FAMILIES.values(), ids=FAMILIES)


@each_family
def test_agrees_with_scipy_and_passes_the_kit(blank, given, logpdf):
    X = planted.model(given).sample(300, 0)[0]
    assert_allclose(
        given.log_likelihood(given.encode(X)).T, [logpdf(X, 0), logpdf(X, 1)], rtol=1e-11
    )
    check_emission(blank, X)
    check_emission(given, X)


@each_family
@pytest.mark.parametrize("supervised", [False, True])
def test_recovers_planted_values_through_gaps(blank, given, logpdf, supervised, rng):
    X, states = planted.model(given, 0.95).sample(8000, 0)
    holed = np.where(rng.random(X.shape) < 0.05, np.nan, X)
    model = (HMMTagger if supervised else HMM)(blank, random_state=0).fit(holed, states)
    assert model.n_parameters() == planted.model(given).n_parameters()
    assert model.score_samples(X).mean() > planted.model(given, 0.95).score(X) - 0.002
    for name, truth in given.parameters().items():
        learned = model.emission_.parameters()[name]
        if isinstance(blank, Mixture):  # Components have no order.
            learned, truth = np.sort(learned, axis=None), np.sort(truth, axis=None)
        assert_allclose(learned, truth, rtol=0.15, atol=0.08)


@each_family
def test_forecast_matches_samples(blank, given, logpdf):
    model = HMM.from_params([0.3, 0.7], [[0.3, 0.7]] * 2, given)
    X = model.sample(40_000, 0)[0]
    forecast = model.forecast(X[:5])
    if isinstance(given, Categorical | Columns):
        assert_allclose(forecast.probs[0], [0.3, 0.7] @ P)
        return
    mean = np.angle(np.exp(1j * X).mean(axis=0)) if isinstance(given, VonMises) else X.mean(axis=0)
    assert_allclose(forecast.mean[0], mean, atol=0.05, rtol=0.02)
    quantile = forecast.quantile(0.77)
    assert (quantile > X).mean(axis=0).max() < 0.78
    assert (quantile >= X).mean(axis=0).min() > 0.76


@pytest.mark.parametrize(
    ("emission", "margin"),
    [
        (
            StudentT.from_params(MEANS, FULL, 4),
            stats.t(4, MEANS[:, 1], FULL[:, 1, 1] ** 0.5).logpdf,
        ),
        (Gaussian.from_params(MEANS, B, "diag"), stats.norm(MEANS[:, 1], B[:, 1] ** 0.5).logpdf),
        (Poisson.from_params(A), stats.poisson(A[:, 1]).logpmf),
    ],
)
def test_a_gap_leaves_the_marginal(emission, margin):
    assert_allclose(emission.log_likelihood(np.array([[np.nan, 2.0]]))[0], margin(2))


def test_zero_rates_rule_values_out():
    scores = Poisson.from_params([0, 2]).log_likelihood(np.array([[0.0], [1]]))
    assert scores[:, 0].tolist() == [0, -np.inf]


@pytest.mark.parametrize(
    ("emission", "value"),
    [
        (Poisson(), -1),
        (Poisson(), 0.5),
        (NegativeBinomial(), 1.5),
        (Multinomial(), -2),
        (Bernoulli(), 2),
        (Gamma(), 0),
        (VonMises(), 90),
        (Mixture(Gamma()), -1),
        (Columns([("b", Poisson(), "b")]), -1),
        (Regression("b"), np.inf),
    ],
)
def test_values_outside_the_support_are_placed(emission, value):
    with pytest.raises(ValueError, match="row 2, column 'b'"):
        HMM(emission).fit(pd.DataFrame({"a": [1, 1, 1], "b": [1, 1, value]}))


def test_columns_by_name_with_nested_settings():
    parts = [
        ("size", Gaussian.from_params([0, 4], [1, 1]), "size"),
        ("kind", Categorical.from_params(P, list("abc")), "kind"),
    ]
    frame = planted.model(Columns.from_params(parts)).sample(500, 0)[0].assign(note="ignored")
    model = HMM(
        Columns([("size", Gaussian(), ["size"]), ("kind", Categorical(), "kind")]), random_state=0
    )
    model.set_params(emission__size__covariance_type="tied").fit(frame)
    assert model.emission_.emissions_["size"].covariances_.shape == (1, 1)
    assert model.summary().parameters.loc[("kind__probs", 0, "a"), "value"] == pytest.approx(
        0.7, abs=0.1
    )
    assert model.score(frame.to_numpy()) == model.score(frame)


@pytest.mark.parametrize("kind", ["full", "diag", "tied"])
def test_regression_with_two_outputs_and_gaps(kind, rng):
    states, inputs = planted.blocks(40, 50), 100 + rng.normal(size=(2000, 2))
    coefs = np.array([[[1.0, 2], [0, -1]], [[-1, 2], [3, 1]]])
    noise = rng.multivariate_normal([0, 0], FULL[0], 2000)
    X = np.c_[np.einsum("toi,ti->to", coefs[states], inputs - 100) + noise, inputs]
    X[rng.random(X.shape) < 0.05] = np.nan
    check_emission(Regression([0, 1], covariance_type=kind), X[:300])
    model = HMM(Regression([0, 1], covariance_type=kind), random_state=0).fit(X)
    learned = model.emission_
    assert_allclose(learned.coefs_[np.argsort(-learned.coefs_[:, 0, 0])], coefs, atol=0.15)
    row = X[~np.isnan(X).any(axis=1)][:1]
    covariance = {"full": learned.covariances_[0], "tied": learned.covariances_}.get(
        kind, np.diag(learned.covariances_[0])
    )
    normal = stats.multivariate_normal(
        learned.intercepts_[0] + learned.coefs_[0] @ row[0, 2:], covariance
    )
    assert_allclose(learned.log_likelihood(row)[0, 0], normal.logpdf(row[0, :2]))


@pytest.mark.parametrize(
    ("emission", "centre", "deviation"), [(Gamma(), 10_000, 1), (VonMises(), 3, 0.001)]
)
def test_narrow_states_are_parted(emission, centre, deviation, rng):
    states = planted.blocks(40, 50)
    x = rng.normal(centre + 3 * deviation * states, deviation)
    model = HMM(emission, random_state=0).fit(x)
    assert (model.predict(x) == states).mean() > 0.99
    assert model.score(x) == pytest.approx(
        HMM(Gaussian(), random_state=0).fit(x).score(x), abs=1e-3
    )


def test_a_forecast_of_huge_counts():
    forecast = planted.model(Poisson.from_params([1e12, 1e12])).forecast(np.array([10**12]))
    assert_allclose([forecast.mean, forecast.std], [[[1e12]], [[1e6]]])
    assert forecast.quantile(0.975).item() - 1e12 == pytest.approx(1.96e6, rel=1e-3)


@pytest.mark.parametrize(
    ("emission", "frozen"),
    [
        (Gaussian.from_params([0], [1]), stats.norm()),
        (Gamma.from_params([2], [1]), stats.gamma(2)),
    ],
)
def test_residuals_keep_their_digits_in_both_tails(emission, frozen):
    scores = np.array([-20, -6, 0.1, 4, 6, 20])
    x = np.where(scores < 0, frozen.ppf(stats.norm.cdf(scores)), frozen.isf(stats.norm.sf(scores)))
    assert_allclose(HMM.from_params([1], [[1]], emission).residuals(x)[:, 0], scores, rtol=1e-8)


@pytest.mark.parametrize("n_rows", [1, 130, 1000])
def test_a_mixture_with_impossible_and_unused_components(n_rows, rng):
    weights, rates = np.array([[0.2, 0.8, 0], [0.5, 0.3, 0.2]]), [[0, 0, 5], [0, 3, 900]]
    mixture = Mixture.from_params(weights, Poisson.from_params(np.ravel(rates)))
    X = rng.choice([0.0, 4, 1000], (n_rows, 1))
    expected = logsumexp(stats.poisson(rates).logpmf(X[:, None]), 2, weights)
    assert_allclose(mixture.log_likelihood(X), expected, atol=1e-12)
