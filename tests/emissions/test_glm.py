import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from hmmkit import HMM
from hmmkit.emissions import GLM, Regression
from hmmkit.testing import check_emission
from tests import planted

INTERCEPTS, COEFS = np.array([0.5, 1.5]), np.array([[1.0, -0.3], [-0.8, 0.5]])
SYMBOLS = ["left", "miss", "right"]
TRUTHS = {
    "bernoulli": GLM.from_params("bernoulli", INTERCEPTS - 1, 2 * COEFS),
    "binomial": GLM.from_params("binomial", INTERCEPTS, COEFS, trials=9),
    "poisson": GLM.from_params("poisson", INTERCEPTS, COEFS),
    "negative_binomial": GLM.from_params("negative_binomial", INTERCEPTS, COEFS, [3, 6]),
    "gamma": GLM.from_params("gamma", INTERCEPTS, COEFS, [3, 6]),
    "categorical": GLM.from_params(
        "categorical",
        [[0, -1, 0], [0, 1, 0.5]],
        np.stack((0 * COEFS, COEFS[::-1], 2 * COEFS), axis=1),
        symbols=SYMBOLS,
    ),
}
each_family = pytest.mark.parametrize("family", TRUTHS)


def blank(family, **settings):
    return GLM(family, trials=TRUTHS[family].trials, **settings)


def drawn(family, n, seed=0):
    inputs = pd.DataFrame(np.random.default_rng(seed).normal(size=(n, 3)), columns=[*"yab"])
    return planted.model(TRUTHS[family], 0.98).sample(given=inputs, random_state=seed)[0]


def statsmodels_fit(family, table, offset):
    y, design = table.y, sm.add_constant(table[["a", "b"]])
    if family == "categorical":
        return sm.MNLogit(y, design).fit(disp=0)
    if family == "negative_binomial":
        start = [*statsmodels_fit("poisson", table, offset).params, 0.5]
        return sm.NegativeBinomial(y, design, offset=offset).fit(start, "newton", disp=0)
    kinds = sm.families
    kind = {"poisson": kinds.Poisson(), "gamma": kinds.Gamma(kinds.links.Log())}
    y = np.c_[y, 9 - y] if family == "binomial" else y
    return sm.GLM(y, design, kind.get(family, kinds.Binomial()), offset=offset).fit(tol=1e-12)


@each_family
def test_one_state_is_statsmodels_glm(family, rng):
    table = drawn(family, 800).eval("b = 1e4 + 50 * b")
    offset = None if family == "categorical" else rng.normal(0, 0.3, 800)
    table = table if offset is None else table.assign(shift=offset)
    model = HMM(blank(family, offset=None if offset is None else "shift"), 1).fit(table)
    peer, learned = statsmodels_fit(family, table, offset), model.emission_
    lines = np.c_[learned.intercepts_[0], learned.coefs_[0]][family == "categorical" :]
    assert_allclose(lines.ravel(), np.ravel(peer.params.T)[: lines.size], rtol=1e-3)
    if family != "gamma":  # statsmodels takes that shape from the moments.
        assert_allclose(model.log_likelihood(table), peer.llf, atol=1e-4)
        assert model.n_parameters() == np.size(peer.params)
        errors = (
            model.summary(table, errors=True)
            .parameters.sort_index()
            .loc["coefs", "std_error"]
            .dropna()
        )
        assert_allclose(errors, np.ravel(peer.bse.loc[["a", "b"]].T), rtol=0.01)


@each_family
def test_recovers_planted_values_through_gaps(family, rng):
    table = drawn(family, 6000)
    check_emission(blank(family), table[:400])
    holed = table.mask(rng.random(table.shape) < 0.03)
    model = HMM(blank(family), random_state=0).fit(holed)
    order = np.argsort(-model.emission_.coefs_[:, -1, 0])
    for name, truth in TRUTHS[family].parameters().items():
        assert_allclose(model.emission_.parameters()[name][order], truth, rtol=0.25, atol=0.15)
    residuals = np.asarray(model.residuals(holed, 0))[:, 0]
    assert np.array_equal(np.isnan(residuals), holed.isna().any(axis=1))
    assert_allclose([np.nanmean(residuals), np.nanstd(residuals)], [0, 1], atol=0.05)


@each_family
def test_a_forecast_at_given_inputs_matches_samples(family):
    model = HMM.from_params([0.3, 0.7], [[0.3, 0.7]] * 2, TRUTHS[family])
    rows = pd.DataFrame({"y": np.nan, "a": np.full(20_000, 0.7), "b": -1.0})
    table = model.sample(given=rows, random_state=0)[0]
    forecast, blind = model.forecast(table[:5], 2, future=rows[:2]), model.forecast(table[:5])
    if family == "categorical":
        assert_allclose(forecast.probs.loc[2], table.y.value_counts(True)[SYMBOLS], atol=0.01)
    else:
        assert_allclose(forecast.mean.y, table.y.mean(), rtol=0.03)
        assert_allclose(forecast.std.y, table.y.std(), rtol=0.03)
    with pytest.raises(ValueError, match="future="):
        _ = blind.probs if family == "categorical" else blind.mean


@pytest.mark.parametrize("family", ["bernoulli", "categorical", "poisson"])
@pytest.mark.parametrize("n_states", [1, 2])
def test_separable_data_gives_a_finite_fit(family, n_states, rng):
    x = rng.normal(size=400)
    X = np.c_[x > 0, x] if family != "poisson" else np.c_[(x > 0) * rng.poisson(3, 400), x > 0]
    model = HMM(GLM(family), n_states, random_state=0).fit(X)
    assert model.converged_
    assert np.abs(model.emission_.coefs_).max() < 1e4
    assert model.score(X) > (-1.1 if family == "poisson" else -0.01)


def test_three_spellings_of_trials_agree(rng):
    table = drawn("binomial", 300).assign(n=9).eval("failures = n - y")
    models = [
        GLM("binomial", "y", ["a", "b"], trials=9),
        GLM("binomial", "y", ["a", "b"], trials="n"),
        GLM("binomial", ["y", "failures"], ["a", "b"]),
    ]
    fits = [HMM(each, random_state=0).fit(table) for each in models]
    assert_allclose([fit.score(table) for fit in fits], fits[0].score(table))
    again = fits[2].sample(given=table, random_state=0)[0]
    assert (again.y + again.failures == 9).all()
    assert (again.y != table.y).any()


def test_levels_and_a_penalty(rng):
    arm = rng.choice(["control", "high", "low"], 900)
    rates = {"control": 2, "high": 8, "low": 4}
    table = pd.DataFrame({"y": rng.poisson([rates[a] for a in arm]), "arm": arm})
    means, model = table.groupby("arm").y.mean(), HMM(GLM("poisson"), 1).fit(table)
    effects = model.summary().parameters.sort_index().loc[("coefs", 0), "value"]
    assert effects.index.tolist() == ["y, arm[high]", "y, arm[low]"]
    assert_allclose(effects, np.log(means.iloc[1:] / means.control), rtol=1e-5)
    with pytest.raises(ValueError, match="'new', at row 0, column 'arm'"):
        model.score(table.assign(arm="new"))
    shrunk = HMM(GLM("poisson", penalty=1000), 1).fit(table)
    assert 0 < np.ptp(shrunk.emission_.coefs_) < 0.7 * effects.max()
    assert np.isfinite(shrunk.score(table.assign(arm="new")))


def test_several_outputs_are_independent(rng):
    x = rng.normal(size=500)
    X = np.c_[rng.negative_binomial(4, 1 / (1 + np.exp(np.c_[x, 1 - x]))), x]
    X[::7, 0] = np.nan
    both = HMM(GLM("negative_binomial", [0, 1]), 1).fit(X)
    each = [HMM(GLM("negative_binomial", j, 2), 1).fit(X).log_likelihood(X) for j in (0, 1)]
    assert both.log_likelihood(X) == pytest.approx(sum(each), abs=1e-4)


@pytest.mark.parametrize(
    ("emission", "value", "message"),
    [
        (GLM("bernoulli", "y"), 2, "0 and 1.*row 2, column 'y'"),
        (GLM("poisson", "y"), 0.5, "whole.*row 2, column 'y'"),
        (GLM("gamma", "y"), 0, "positive.*row 2, column 'y'"),
        (GLM("binomial", "y", trials=3), 4, "more successes.*row 2, column 'y'"),
        (GLM("binomial", "y"), 1, "needs trials"),
        (GLM("poisson", "y", trials=3), 1, "takes no trials"),
        (GLM("categorical", "y"), 1, "number of symbols"),
        (GLM("normal", "y"), 1, "use Regression"),
    ],
)
def test_refusals(emission, value, message):
    with pytest.raises(ValueError, match=message):
        HMM(emission).fit(pd.DataFrame({"x": [1, 2, 3], "y": [1, 1, value]}))


def test_regression_sends_two_valued_outputs_here():
    with pytest.raises(ValueError, match=r'GLM\("bernoulli"\)'):
        HMM(Regression()).fit(drawn("bernoulli", 200))
