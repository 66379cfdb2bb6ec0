import io
import itertools
import sys
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import gammaln, logsumexp, softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hmmkit
from hmmkit import BayesianHMM, Parameter
from hmmkit.analysis.convergence import diagnose
from hmmkit.chains import ContinuousTime, Covariates, Markov, SecondOrder, SemiMarkov
from hmmkit.emissions import (
    GLM,
    Autoregression,
    Bernoulli,
    Categorical,
    Columns,
    Distribution,
    Emission,
    Gamma,
    Gaussian,
    Mixture,
    Multinomial,
    Poisson,
    StudentT,
    VonMises,
    ZeroInflated,
)
from hmmkit.learning import progress
from tests import calibration

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

STATES = np.repeat([0, 1] * 10, 10)


def without_draw(kind):
    """Make the same family or chain take the general step."""

    def draw(self, stats, rng):
        raise NotImplementedError

    return type(kind.__name__, (kind,), {"draw": draw})


def sampled(emission, X, n_states=2, n_draws=100, **settings):
    settings = {"n_chains": 1, "n_warmup": 60, "n_init": 1, "random_state": 0} | settings
    return BayesianHMM(emission, n_states, n_draws=n_draws, **settings).fit(X)


def assert_mean(draws, expected):
    """Compare with an exact mean, to within four of the draws' own standard errors."""
    flat = draws.reshape(*draws.shape[:2], -1)
    sizes = np.nan_to_num(diagnose(flat)["ess_bulk"], nan=np.inf)
    assert sizes.min() > flat.shape[1] / 8  # A wrong gradient shows only here.
    errors = flat.std(axis=(0, 1)) / np.sqrt(sizes)
    assert np.all(np.abs(flat.mean(axis=(0, 1)) - np.ravel(expected)) <= 4 * errors + 1e-12)


@pytest.fixture(scope="module")
def series():
    return pd.DataFrame({"x": np.random.default_rng(0).normal(size=200) + 2.5 * STATES})


@pytest.fixture(scope="module")
def model(series):
    return sampled(Gaussian(), series, n_draws=20, n_chains=2, states=["low", "high"])


@pytest.mark.parametrize("general", [False, True])
def test_a_tiny_posterior_equals_enumeration(general):
    X, prior = [np.array([0, 0, 1, 2, 2]), np.array([2, 2, 0])], np.array([[4.0, 0], [1, 2]])
    symbols, logs, means, paths = np.concatenate(X), [], [], [*itertools.product((0, 1), repeat=8)]
    for path in map(np.array, paths):
        first, moves, emitted = np.ones(2), 1 + prior, np.full((2, 3), 1.5)
        np.add.at(first, path[[0, 5]], 1)
        np.add.at(moves, (np.delete(path[:-1], 4), np.delete(path[1:], 4)), 1)
        np.add.at(emitted, (path, symbols), 1)
        tables = first, moves, emitted
        logs.append(sum(gammaln(t).sum() - gammaln(t.sum(axis=-1)).sum() for t in tables))
        means.append([t / t.sum(axis=-1, keepdims=True) for t in tables])
    family, chain = (without_draw(k) if general else k for k in (Categorical, Markov))
    n_draws = 700 if general else 5000
    model = sampled(family(pseudocount=0.5), X, 2, n_draws, chain=chain(pseudocount=prior))
    for name, values in zip(
        ("startprob", "transmat", "probs"), zip(*means, strict=True), strict=True
    ):
        assert_mean(model.draws_[name], np.tensordot(softmax(logs), values, 1))
    assert_allclose(np.vstack(model.predict_proba(X))[:, 1], softmax(logs) @ paths, atol=0.05)


@pytest.mark.parametrize("family", calibration.FAMILIES)
def test_ranks_are_uniform(family):
    found = calibration.ranks(family, *((24, 1) if family == "laplace" else (60, 4)))
    assert calibration.p_values(found, 4).min() > 0.001


@pytest.mark.parametrize("general", [False, True])
@pytest.mark.parametrize("kind", ["full", "diag", "tied", "spherical", "shared"])
def test_normal_wishart_posterior_of_states_that_are_plain_to_see(kind, general, rng):
    states = np.repeat([0, 1], [7, 9])
    X = rng.normal(size=(16, 2)) @ [[1, 0.8], [0, 1]] + 40 * states[:, None]
    centres, scatters, sizes = np.array([[1, -1], [39, 40]]), [], np.array([7, 9])
    means = [(X[states == k].sum(axis=0) + 2 * centres[k]) / (sizes[k] + 2) for k in (0, 1)]
    for k, mean in enumerate(means):
        rows = np.vstack((X[states == k], centres[k], centres[k])) - mean
        scatters.append(rows.T @ rows)
    full = 3 * np.eye(2) + scatters
    variances, pooled = full.diagonal(0, 1, 2), (3 * np.eye(2) + sum(scatters)) / (6 + 16 - 3)
    expected = {
        "full": full / (6 + sizes - 3)[:, None, None],
        "diag": variances / (6 + sizes - 2)[:, None],
        "spherical": variances.sum(axis=1) / (2 * (6 + sizes) - 2),
        "tied": pooled,
        "shared": [pooled] * 2,
    }
    emission = (without_draw(Gaussian) if general else Gaussian)(kind.replace("shared", "full"))
    emission.set_params(mean_prior=centres, mean_precision_prior=2)
    emission.set_params(covariance_prior=3, degrees_of_freedom_prior=6)
    shared = ["covariances"] if kind == "shared" else None
    draws = sampled(emission, X, 2, 250 if general else 1500, shared=shared).draws_
    assert_mean(draws["means"], means)
    assert_mean(draws["covariances"], expected[kind])
    last = np.broadcast_to(np.reshape(expected[kind], (2, -1))[-1, -1], ())
    assert_mean((draws["means"][:, :, 1, 1:] - means[1][1]) ** 2, last / (9 + 2))


@pytest.mark.parametrize("general", [False, True])
@pytest.mark.parametrize(
    ("kind", "prior", "X", "expected"),
    [
        (Poisson, {"mean_prior": 4, "mean_precision_prior": 2}, [0, 1, 2.0, np.nan], 12 / 5),
        (Bernoulli, {"pseudocount": 2}, [1, 1, 1, 0], 6 / 10),
        (Multinomial, {"pseudocount": 1}, [[3, 0, 0], [1, 1, 0]], [6 / 11, 3 / 11, 2 / 11]),
    ],
)
def test_textbook_posteriors_of_one_state(kind, prior, X, expected, general):
    emission = (without_draw(kind) if general else kind)(**prior)
    model = sampled(emission, np.array(X), 1, 500 if general else 3000)
    assert_mean(model.draws_[kind.learns[0].name], expected)


def test_a_subclass_with_another_prior_does_not_inherit_the_draw():
    class Informed(Gaussian):
        def log_prior(self):
            return -float(np.sum((self.means_ - 5) ** 2)) / 2

    emission = Informed(covariances_init=[1])
    model = sampled(emission, np.array([0.5, 1, 1.5]), 1, 300, fixed=["covariances"])
    assert_mean(model.draws_["means"], (5 + 3) / 4)


def test_gaps_in_rows_keep_their_uncertainty(rng):
    X = rng.normal(size=(200, 2))
    X[20:, 1] = np.nan
    spreads = sampled(Gaussian("diag"), X, 1, 300).draws_["means"].std(axis=(0, 1))[0]
    assert_allclose(spreads, np.nanstd(X, axis=0) / np.sqrt([200, 20]), rtol=0.25)


class Bounded(Emission):
    learns = (Parameter("centres", ("state",), "real", limits=(0, 1)),)

    def initialize(self, X, n_states, rng):
        self.centres_ = np.full(n_states, 0.5)

    def log_likelihood(self, X):
        return -((X - self.centres_) ** 2) / 2

    def log_prior(self):
        return -float(self.centres_ @ self.centres_) / 2


def test_limits_cut_the_posterior_off():
    draws = sampled(Bounded(), np.array([-1.0, -0.5, -0.5]), 1, 1000).draws_["centres"]
    assert 0 <= draws.min() < draws.max() <= 1
    assert_mean(draws, stats.truncnorm(1, 3, -0.5, 0.5).mean())


class Unpriored(calibration.Laplace):
    log_prior = Emission.log_prior


@pytest.mark.parametrize("emission", [Gaussian(), StudentT(), Unpriored()], ids=repr)
def test_default_priors_have_no_unit(emission, series):
    X, name = series.to_numpy()[:60], emission.learns[0].name
    plain, scaled = (sampled(emission, rows, 2, 200).draws_[name] for rows in (X, 7e4 + 1e3 * X))
    assert_allclose((scaled.mean(axis=1) - 7e4) / 1e3, plain.mean(axis=1), atol=0.08)
    assert_allclose(scaled.std(axis=1) / 1e3, plain.std(axis=1), rtol=0.3)


def test_default_priors_leave_narrow_and_distant_states_alone(rng):
    X = rng.normal(size=200) * np.array([0.01, 30])[STATES] + 1e5 * STATES
    variances = sampled(Gaussian(), X).emission_.covariances_.ravel()
    assert_allclose(variances, [X[k == STATES].var() for k in (0, 1)], rtol=0.06)


@pytest.mark.parametrize("factor", [0, 2])
def test_a_constant_or_collinear_column_changes_little(factor, series):
    x = series["x"].to_numpy()[:60]
    alone, both = (sampled(Gaussian(), X, 2, 500) for X in (x, np.c_[x, 1 + factor * x]))
    assert_allclose(both.emission_.means_[:, 0], alone.emission_.means_[:, 0], atol=0.15)


def cases():
    rng = np.random.default_rng(1)
    x, u = rng.normal(size=200) + 4 * STATES, rng.normal(size=200)
    counts, sizes = rng.poisson(2 + 10 * STATES), rng.gamma(4, 1 + 7 * STATES)
    frame = pd.DataFrame({"y": x, "u": 1000 + 10 * u})
    parts = Columns([("a", Gaussian(), 0), ("b", Poisson(), 1)])
    yield "columns", parts, np.c_[x, counts], {}
    yield "angles", VonMises(), rng.vonmises(np.pi * STATES, 5), {}
    yield "zeros", ZeroInflated(Gamma()), sizes * (u < 1), {}
    yield "scipy", Distribution(stats.weibull_min, loc=0), sizes, {}
    yield "glm", GLM("poisson", "y", "u"), frame.assign(y=counts), {}
    yield "lags", Autoregression(1, form="mean"), x, {}
    yield "mixture", Mixture(Gaussian()), 5 * x + 60 * STATES + 200 * (u > 0), {"n_init": "auto"}
    yield "stationary", Poisson(), counts, {"start": "stationary"}
    yield "covariates", Gaussian(), frame, {"chain": Covariates("u", penalty=1)}
    yield "times", Gaussian(), frame.assign(u=sizes.cumsum()), {"chain": ContinuousTime("u")}
    yield "second", Poisson(), counts, {"chain": SecondOrder()}
    stays = np.repeat([0, 1] * 15, rng.integers(2, 9, 30))
    yield "stays", Poisson(), rng.poisson(2 + 10 * stays), {"chain": SemiMarkov()}


@pytest.mark.parametrize("case", [*cases()], ids=lambda case: case[0])
def test_any_model_agrees_with_its_standard_errors(case):
    _, emission, X, settings = case
    model = sampled(emission, X, 2, 60, n_warmup=20, **settings)
    table, best = model.summary().parameters, model._plain().set_params(random_state=0).fit(X)
    wald = best.summary(X, errors=True).parameters
    gaps = np.sin(table.value - wald.value) if case[0] == "angles" else table.value - wald.value
    assert (gaps / table.std_error)[wald.std_error > 0].abs().max() < 1.5
    assert 0.7 < (table.std_error / wald.std_error).median() < 1.5
    assert_allclose(model.score(X), best.score(X), atol=0.1)


def test_labels_are_aligned_unless_something_tells_the_states_apart(rng):
    X = rng.normal(size=16) + 2.2 * np.repeat([0, 1], 8)
    means = sampled(Gaussian(), X, n_draws=1500).draws_["means"]
    assert np.mean(means[..., 0, 0] < means[..., 1, 0]) > 0.85
    held = sampled(Gaussian(means_init=[1, np.nan]), X, fixed=["means"]).draws_["means"]
    assert_array_equal(held[..., 0, 0], 1)
    ordered = sampled(Gaussian(), X[::-1], chain=Markov("left-to-right")).draws_
    assert not ordered["transmat"][..., 1, 0].any()
    assert not ordered["startprob"][..., 1].any()


def test_answers_are_averages_over_the_draws(model, series):
    X, drawn = series[:30], [*model.models()]
    assert_array_equal(drawn[23].transmat_, model.draws_["transmat"][1, 3])
    assert_allclose(model.transmat_, model.draws_["transmat"].mean(axis=(0, 1)))
    for method in "predict_proba", "filter":
        expected = sum(getattr(hmm, method)(X) for hmm in drawn) / 40
        pd.testing.assert_frame_equal(getattr(model, method)(X), expected)
    assert_array_equal(model.predict(X, method="posterior"), model.predict_proba(X).idxmax(axis=1))
    totals = [logsumexp([hmm.log_likelihood(X[:n]) for hmm in drawn], b=1 / 40) for n in (29, 30)]
    assert_allclose(model.log_likelihood([X[:29], X]), sum(totals))
    assert_allclose(model.score_samples([X[:5], X])[1].iloc[-1], totals[1] - totals[0])
    paths = model.sample_posterior(X, 3000)
    assert_allclose((paths == "high").mean(axis=0), model.predict_proba(X)["high"], atol=0.04)
    assert model.sample(7)[0].shape == (7, 1)


def test_forecasts_mix_the_draws(model, series):
    forecast, drawn = model.forecast(series, 3), [*model.models()]
    shares = np.hstack([hmm.forecast(series, 3).states for hmm in drawn]) / 40
    means, variances = (model.draws_[name].ravel() for name in ("means", "covariances"))
    assert_allclose(forecast.states["high"], shares[:, 1::2].sum(axis=1))
    assert_allclose(forecast.mean["x"], shares @ means)
    assert_allclose(forecast.std["x"] ** 2, shares @ (variances + means**2) - (shares @ means) ** 2)
    ranks = stats.norm(means, np.sqrt(variances)).cdf(forecast.quantile(0.05).to_numpy())
    assert_allclose((shares * ranks).sum(axis=1), 0.05)
    symbols = sampled(Categorical(), X := list("aabaabbbbcbbaa"), n_draws=10)
    expected = np.mean([hmm.forecast(X, 2).probs for hmm in symbols.models()], axis=0)
    assert_allclose(symbols.forecast([X, X], 2)[1].probs, expected)


def test_intervals_and_summary(model, series):
    stays = model.draws_["transmat"][:, :, 1, 1]
    ends = model.interval(lambda hmm: hmm.transmat_[1, 1], level=0.8)
    assert_allclose(ends, np.quantile(stays, [0.1, 0.9]), atol=0.01)
    assert model.interval(series, lambda hmm: hmm.transmat_, 0.8)[0][1, 1] == ends[0]
    row = model.summary(level=0.8).parameters.loc["transmat", "high", "high"]
    assert_allclose(
        row[["value", "std_error", "lower", "upper"]], [stays.mean(), stays.std(), *ends]
    )
    assert_allclose(model.covariance().iloc[-1, -1], stays.var(ddof=1))


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_arviz_reads_the_draws_and_agrees(series):
    import arviz

    model = sampled(Gaussian(), series[:50], n_draws=501, n_chains=3, states=["low", "high"])
    data, table = model.to_arviz(), model.summary().parameters
    assert data["means"].sel(state="high", feature="x").dims == ("chain", "draw")
    theirs = {"r_hat": arviz.rhat(data), "ess_bulk": arviz.ess(data)}
    theirs["ess_tail"] = arviz.ess(data, method="tail", prob=(0.05, 0.95))
    for column, found in theirs.items():
        values = np.hstack([np.ravel(found[name]) for name in ("means", "covariances", "transmat")])
        assert_allclose(table[column], values, rtol=1e-4 if column == "r_hat" else 0.05)


def test_warnings_name_the_trouble(series):
    with warnings.catch_warnings(action="error"):
        assert sampled(Gaussian(), series, n_draws=300, n_chains=2).converged_
    with pytest.warns(ConvergenceWarning, match="chains disagree about"):
        assert not sampled(Gaussian(), series, 5, n_draws=15, n_chains=4).converged_
    with pytest.warns(ConvergenceWarning, match="worth only"):
        sampled(Poisson(), np.arange(9), 1, n_draws=50)


def test_threads_change_nothing_and_memory_ignores_the_number_of_draws(rng):
    X, peaks = rng.normal(size=20_000) + 3 * STATES.repeat(100), []
    one, two = (sampled(Gaussian(), X, 2, 5, n_chains=3, n_jobs=n, n_warmup=2) for n in (1, 2))
    assert_array_equal(one.draws_["means"], two.draws_["means"])
    for n_draws in 5, 50:
        tracemalloc.start()
        model = sampled(Gaussian(), X, 2, n_draws, n_warmup=0)
        model.predict_proba(X), model.score_samples(X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_progress_shows_on_a_terminal(series, monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE", -1)
    monkeypatch.setattr(
        sys, "stderr", type("Terminal", (io.StringIO,), {"isatty": lambda _: True})()
    )
    sampled(Gaussian(), series, n_draws=10)
    assert "Sampling" in sys.stderr.getvalue()
    assert "/70" in sys.stderr.getvalue()


def test_pipelines_and_files(model, series, tmp_path):
    pipeline = make_pipeline(StandardScaler(), clone(model))
    assert np.mean((pipeline.fit(series).predict(series) == "high") == STATES) > 0.9
    assert np.isfinite(cross_val_score(pipeline, series, cv=2)).all()
    hmmkit.save(model, tmp_path / "model")
    loaded = hmmkit.load(tmp_path / "model")
    assert loaded.score(series) == model.score(series)
    assert not [name for name in vars(loaded) if name.startswith("_")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_draws": 1}, "n_draws"),
        ({"n_chains": 0}, "n_chains"),
        ({"n_warmup": -1}, "n_warmup"),
        ({"n_draws": 10**7, "n_chains": 100}, "the limit is"),
        ({"transmat_init": sparse.csr_array([[0.9, 0.1], [0.1, 0.9]])}, "dense"),
    ],
)
def test_bad_settings(settings, message, series):
    with pytest.raises(ValueError, match=message):
        BayesianHMM(Gaussian(), **settings).fit(series)


@pytest.mark.parametrize("method", ["predict_proba", "score", "summary", "forecast", "filter"])
def test_unfitted(method, series):
    with pytest.raises(NotFittedError):
        getattr(BayesianHMM(Gaussian()), method)(series)
