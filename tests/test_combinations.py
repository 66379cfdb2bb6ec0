"""Every emission with every chain, and both with everything that a model can be asked to do.

Each check meets each emission and each chain, and each emission meets each chain. With the
environment variable ``ALL_COMBINATIONS=1``, every check runs on every pair.
"""

import os
import re
from copy import deepcopy
from functools import cache, cached_property
from itertools import product

import dask
import dask.bag
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import hmmkit
from hmmkit import HMM, HMMTagger, chains, emissions
from hmmkit.chains import ContinuousTime, Covariates, Markov, SecondOrder, SemiMarkov
from hmmkit.emissions import (
    GLM,
    Autoregression,
    Bernoulli,
    Categorical,
    Classifier,
    Columns,
    Distribution,
    FactorStudentT,
    Gamma,
    Gaussian,
    Mixture,
    Multinomial,
    NegativeBinomial,
    Poisson,
    Precomputed,
    Regression,
    StudentT,
    VonMises,
    Words,
    ZeroInflated,
)
from hmmkit.plots import DensityDisplay
from tests import planted
from tests.emissions.plugins import Laplace, Waits

LENGTHS = 90, 60, 1, 70


def levels(s, rng):
    return {"y": rng.normal(4 * s)}


def vectors(s, rng):
    return dict(zip("yuv", rng.standard_t(5, (3, len(s))) + rng.normal(7 * s), strict=True))


def amounts(s, rng):
    return {"y": rng.gamma(6, 1 + 5 * s)}


def counts(s, rng):
    return {"y": rng.poisson(rng.gamma(8, (3 + 20 * s) / 8))}


def sparse_amounts(s, rng):
    return {"y": amounts(s, rng)["y"] * (rng.random(len(s)) > 0.2)}


def sparse_counts(s, rng):
    return {"y": counts(s, rng)["y"] * (rng.random(len(s)) > 0.2)}


def flags(s, rng):
    return {name: rng.binomial(1, 0.1 + 0.8 * s) for name in "yuv"}


def symbols(s, rng):
    choices = np.where(rng.random(len(s)) < 0.15, 1 - s, s) * 2 + rng.integers(2, size=len(s))
    return {"y": np.array(["ant", "bee", "cat", "dog"], object)[choices]}


def tallies(s, rng):
    drawn = rng.multinomial(9, np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]])[s])
    return dict(zip("yuv", drawn.T, strict=True))


def angles(s, rng):
    return {"y": rng.vonmises(2 * s - 1, 6)}


def scores(s, rng):
    y = rng.normal(3 * s)
    return {"y": stats.norm.logpdf(y), "u": stats.norm.logpdf(y, 3)}


def with_input(draw):
    return lambda s, rng: draw(s, rng) | {"x": rng.normal(size=len(s))}


def mixed(s, rng):
    return with_input(levels)(s, rng) | {"n": counts(s, rng)["y"], "k": symbols(s, rng)["y"]}


def parts(first):
    return Columns([("y", first, ["y", "x"]), ("n", Poisson(), "n"), ("k", Categorical(), "k")])


# An emission, its columns given the states, and a parameter to fix or share.
EMISSIONS = {
    "gaussian": (Gaussian(), vectors, "covariances"),
    "student": (StudentT("diag"), vectors, "dofs"),
    "factor": (FactorStudentT(), vectors, "means"),
    "gamma": (Gamma(), amounts, "shapes"),
    "poisson": (Poisson(), counts, "rates"),
    "negative binomial": (NegativeBinomial(), counts, "shapes"),
    "bernoulli": (Bernoulli(), flags, "probs"),
    "categorical": (Categorical(), symbols, "probs"),
    "multinomial": (Multinomial(), tallies, "probs"),
    "von mises": (VonMises(), angles, "concentrations"),
    "regression": (Regression("y", "x"), with_input(levels), "coefs"),
    "glm": (GLM("gamma"), with_input(amounts), "coefs"),
    "softmax": (GLM("categorical"), with_input(symbols), "coefs"),
    "lags": (Autoregression(), levels, "coefs"),
    "hamilton": (Autoregression(2, "mean"), levels, "coefs"),
    "scipy": (Distribution(stats.weibull_min, loc=0), amounts, "c"),
    "zero gamma": (ZeroInflated(Gamma()), sparse_amounts, "shapes"),
    "zero glm": (ZeroInflated(GLM("poisson")), with_input(sparse_counts), "zero_probs"),
    "mixture": (Mixture(Gaussian()), levels, "covariances"),
    "zero mixture": (Mixture(ZeroInflated(Poisson())), sparse_counts, "weights"),
    "columns": (parts(Regression("y", "x")), mixed, "y__coefs"),
    "columns with memory": (parts(Autoregression(1, "mean")), mixed, "y__covariances"),
    "mixed columns": (Mixture(parts(Gaussian("diag"))), mixed, "weights"),
    "precomputed": (Precomputed(), scores, None),
    "classifier": (Classifier(LogisticRegression()), vectors, None),
    "words": (Words(), symbols, None),
    "two methods": (Laplace(), levels, "widths"),
    "four methods": (Waits(), lambda s, rng: {"y": rng.exponential(1 + 60 * s)}, "means"),
}
NO_DISTRIBUTION = "precomputed", "classifier", "two methods", "four methods"
# A chain, and the columns that it reads.
CHAINS = {
    "markov": (Markov(), ""),
    "second order": (SecondOrder(), ""),
    "semi-markov": (SemiMarkov(max_age=8), ""),
    "covariates": (Covariates("z"), "z"),
    "continuous": (ContinuousTime("t"), "t"),
    "index and effects": (ContinuousTime(covariates="z"), "z"),
}
CHECKS = []


def check(function):
    CHECKS.append(function)
    return function


class Pair:
    """An emission and a chain, with sequences that suit them, in which some values are missing."""

    def __init__(self, emission, chain):
        self.name, rng = emission, np.random.default_rng(0)
        self.emission, draw, self.parameter = EMISSIONS[emission]
        self.chain, self.covariates = CHAINS[chain]
        self.states = [(rng.random(n) < 0.12).cumsum() % 2 for n in LENGTHS]
        self.states[1] = 1 - self.states[1]
        self.X = []
        for states in self.states:
            table, n = pd.DataFrame(draw(states, rng)), len(states)
            self.own = [*table]
            if emission not in ("multinomial", "precomputed", "classifier"):  # Whole rows only.
                table = table.mask(rng.random(table.shape) < 0.02)
            table = table.mask(pd.Series(np.arange(n) == 20), axis=0)
            extra = {"z": rng.normal(size=n), "t": rng.uniform(0.5, 1.5, n).cumsum()}
            table = table.assign(**{name: extra[name] for name in self.covariates})
            self.X.append(table.set_axis(extra["t"]))
        self.one = self.X[0]

    def hmm(self, **settings):
        settings = {"n_init": 2, "max_iter": 12, "tol": 0, "random_state": 0} | settings
        return HMM(self.emission, chain=self.chain, **settings)

    def tagger(self, **settings):
        settings = {"max_iter": 8, "tol": 0, "random_state": 0} | settings
        return HMMTagger(self.emission, chain=self.chain, **settings)

    @cached_property
    def model(self):
        estimator = self.tagger() if self.emission.needs_labels else self.hmm()
        return estimator.fit(self.X, self.states)

    def resumed(self, **settings):
        return deepcopy(self.model).set_params(warm_start=True, max_iter=3, **settings)

    def blanked(self, table):
        """Give the rows without what is modelled."""
        inputs = (
            ["x"] if self.name in ("regression", "glm", "softmax", "zero glm", "columns") else []
        )
        table = table.fillna(dict.fromkeys(inputs, 0.0))
        return table.assign(**{name: np.nan for name in self.own if name not in inputs})

    def accuracy(self, model):
        share = np.mean(np.concatenate(model.predict(self.X)) == np.concatenate(self.states))
        return share if isinstance(model, HMMTagger) else max(share, 1 - share)

    def assert_alike(self, one, other, atol=1e-6):
        found = (np.concatenate(model.score_samples(self.X)) for model in (one, other))
        assert_allclose(*found, atol=atol)


@check
def learning(pair):
    assert pair.accuracy(pair.model) > 0.8
    assert np.diff(pair.model.history_).min(initial=0) > -1e-6
    if pair.emission.needs_labels:
        with pytest.raises(ValueError, match="Use HMMTagger"):
            pair.hmm().fit(pair.X)


@check
def likelihoods(pair):
    model, X = pair.model, pair.X
    total, steps = model.log_likelihood(X), model.score_samples(X)
    assert_allclose(sum(map(model.log_likelihood, X)), total)
    assert_allclose(np.concatenate(steps).sum(), total)
    assert_allclose(model.score_samples(pair.one[:30]), steps[0][:30], atol=1e-9)
    if pair.emission.needs_labels:
        with pytest.raises(NotImplementedError, match="no count of parameters"):
            model.aic(X)
        return
    assert_allclose(model.aic(X), 2 * model.n_parameters() - 2 * total)
    assert model.aic(X) < model.bic(X)
    assert_allclose(steps[0].iloc[20], 0, atol=1e-9)


@check
def enumeration(pair):
    model, X = pair.model, pair.one[16:21]
    paths = np.array([*product((0, 1), repeat=len(X))])
    heights = model.score_path([X] * len(paths), [*paths]).astype(float)
    assert_allclose(total := logsumexp(heights), model.log_likelihood(X))
    shares = np.exp(heights - total) @ paths
    assert_allclose(model.predict_proba(X)[1], shares, atol=1e-9)
    assert_allclose(model.filter(X).iloc[-1, 1], shares[-1], atol=1e-9)
    assert_allclose(model.sample_posterior(X, 4000, 0).mean(axis=0), shares, atol=0.04)
    height, best = model.decode(X)
    assert_allclose([height, model.score_path(X, best)], heights.max())
    for (height, path), expected in zip(model.n_best(X, 4), -np.sort(-heights), strict=False):
        assert_allclose([height, model.score_path(X, path)], expected)


@check
def many_sequences(pair):
    model, X = pair.model, [*pair.X, pair.one[:0]]
    for question in model.predict, model.predict_proba, model.filter:
        together = question(X)
        assert [len(each) for each in together] == [*LENGTHS, 0]
        for table, found in zip(pair.X, together, strict=False):
            assert found.index.equals(table.index)
            assert_allclose(found, question(table), atol=1e-9)
    for method in "viterbi", "posterior":
        stays, paths = model.segments(X, method=method), model.predict(X, method=method)
        assert_array_equal(stays.state.repeat(stays.length), np.concatenate(paths))


@check
def streams(pair, tmp_path):
    model, X = pair.model, pair.one[10:25]
    stream, found = model.stream(lag=3), []
    for at, (_, row) in enumerate(X.iterrows()):
        if at == 11:
            hmmkit.save(stream, tmp_path / "stream")
            stream = hmmkit.load(tmp_path / "stream", trusted=[Laplace, Waits])
        found.append(stream.update(row))
    assert_allclose(found, model.filter(X), atol=1e-9)
    assert_allclose(stream.smoothed(), model.predict_proba(X)[-4:], atol=1e-9)
    assert_allclose(stream.log_likelihood, model.log_likelihood(X))


@check
def forecasts(pair):
    model, past, future = pair.model, pair.one[:40], pair.blanked(pair.one[40:43])
    ahead = model.forecast(past, future=future)
    if model.emission_.chain_weight_ == 1:
        assert_allclose(ahead.states, model.filter(pd.concat([past, future]))[40:], atol=1e-9)
    if pair.covariates:
        with pytest.raises(ValueError, match="pass future="):
            model.forecast(past)
        with pytest.raises(ValueError, match=f"lacks the columns .'{pair.covariates}'"):
            model.forecast(past, future=future[pair.own])
    if pair.name in NO_DISTRIBUTION:
        with pytest.raises(NotImplementedError, match="marginals"):
            _ = ahead.mean
    elif pair.one.y.dtype.kind != "f":
        nexts = [pd.concat([past, future[:1].assign(y=symbol)]) for symbol in ahead.symbols]
        expected = [np.exp(each.iloc[-1]) for each in model.score_samples(nexts)]
        assert_allclose(ahead.probs.iloc[0], expected, atol=1e-9)
    elif pair.name != "von mises":
        low, high = (ahead.quantile(q).y for q in (0.01, 0.99))
        assert ((low <= ahead.mean.y) & (ahead.mean.y <= high) & (ahead.std.y > 0)).all()


@check
def simulation(pair):
    model = pair.model
    if pair.name in NO_DISTRIBUTION:
        with pytest.raises(NotImplementedError, match="sample"):
            model.sample(given=pair.X)
        with pytest.raises(NotImplementedError, match="marginals"):
            model.residuals(pair.X)
        return
    X, states = model.sample(given=pair.X * 3, random_state=0)
    assert np.mean(np.concatenate(model.predict(X)) == np.concatenate(states)) > 0.8
    assert X[0][[*pair.covariates]].equals(pair.one[[*pair.covariates]])
    assert abs(model.score(X) - model.score(pair.X)) < 0.6
    residuals = np.concatenate(model.residuals(X, 1))
    assert_allclose([np.nanmean(residuals), np.nanstd(residuals)], [0, 1], atol=0.15)


@check
def weights(pair):
    X, y, repeats = pair.X, pair.states, [0, 0, 2, 3, 3, 3]
    if pair.emission.needs_labels:
        models = pair.tagger(), pair.tagger()
    else:
        models = pair.resumed(), pair.resumed()
    weighted = models[0].fit(X, y, sequence_weight=[2, 0, 1, 3])
    repeated = models[1].fit([X[i] for i in repeats], [y[i] for i in repeats])
    # A classifier's folds differ, and a numerical step's length may.
    pair.assert_alike(weighted, repeated, 0.5 if pair.name == "classifier" else 0.01)


@check
def labels(pair):
    rng, names = np.random.default_rng(0), np.array(["low", "top"], object)
    full = pair.tagger().fit(pair.X, [names[states] for states in pair.states])
    assert full.score(pair.X, [names[states] for states in pair.states]) > 0.8
    some = [np.where(rng.random(len(states)) < 0.4, states, np.nan) for states in pair.states]
    partial = pair.tagger().fit(pair.X, some, sequence_weight=[1, 2, 1, 1])
    assert pair.accuracy(partial) > 0.8
    assert np.diff(partial.history_).min(initial=0) > -1e-6


@check
def constraints(pair):
    if (name := pair.parameter) is None:
        with pytest.raises(ValueError, match="means"):
            pair.tagger(shared=["means"]).fit(pair.X, pair.states)
        return
    before, count = pair.model.emission_.parameters()[name], pair.model.n_parameters()
    spelled = f"emission__{name}" if name in pair.model.chain_.parameters() else name
    held = pair.resumed(fixed=[spelled]).fit(pair.X)
    assert_array_equal(held.emission_.parameters()[name], before)
    assert held.history_[-1] > pair.model.history_[-1] - 1.5
    for tied in pair.hmm(shared=[spelled], n_init=1, max_iter=4), pair.tagger(shared=[spelled]):
        values = tied.fit(pair.X, pair.states).emission_.parameters()[name]
        assert_array_equal(values[0], values[-1])
        assert held.n_parameters() < tied.n_parameters() < count
        assert np.diff(tied.history_).min(initial=0) > -1e-6


@check
def batches(pair):
    if not pair.emission.needs_labels:
        model, height = deepcopy(pair.model), pair.model.score(pair.X)
        model.partial_fit(pair.X[:2]).partial_fit(pair.X[2:], sequence_weight=[1, 2])
        assert model.partial_fit(pair.X).score(pair.X) > height - 0.05


@check
def bags(pair):
    bag, model = dask.bag.from_sequence(pair.X, npartitions=3), pair.model
    with dask.config.set(scheduler="synchronous"):
        assert_allclose(model.log_likelihood(bag), model.log_likelihood(pair.X))
        assert_allclose(model.filter(bag).compute()[1], model.filter(pair.X[1]), atol=1e-9)
        for question in model.decode, model.residuals, model.forecast, model.segments:
            with pytest.raises(TypeError, match="Dask"):
                question(bag)
        if not pair.emission.needs_labels:
            pair.assert_alike(pair.hmm().fit(bag), model, 2e-3)
            assert_allclose(model.bic(bag), model.bic(pair.X))


@check
def copies(pair, tmp_path):
    pair.assert_alike(clone(pair.model).fit(pair.X, pair.states), pair.model, 0)
    hmmkit.save(pair.model, tmp_path / "model")
    loaded = hmmkit.load(tmp_path / "model", trusted=[Laplace, Waits])
    pair.assert_alike(loaded, pair.model, 0)
    assert loaded.summary().parameters.equals(pair.model.summary().parameters)
    if not pair.emission.needs_labels:
        original = deepcopy(pair.model)
        pair.assert_alike(loaded.partial_fit(pair.X[:2]), original.partial_fit(pair.X[:2]), 1e-9)


@check
def uncertainty(pair):
    model, X = pair.model, pair.X
    if pair.emission.needs_labels:
        with pytest.raises(NotImplementedError, match="no count of parameters"):
            model.covariance(X)
        return
    table = model.summary(X, errors=True, sequence_weight=[2, 1, 1, 1]).parameters
    for name, state, _ in table.index:
        assert len(table.loc[name].loc[state]) == len(table.loc[name, state])
    known = table.dropna()
    assert len(known)
    assert ((known.lower <= known.value) & (known.value <= known.upper)).all()
    repeated = model.covariance([*X, pair.one]).to_numpy().diagonal()
    assert_allclose(np.sqrt(repeated), table.std_error, 0.02)


@check
def rules(pair):
    """Three named states, of which one is neither first nor ever left."""
    names, base = (
        [*"abc"],
        Markov(
            [("a", "a"), ("a", "b"), ("b", "a"), ("b", "b"), ("b", "c"), ("c", "c")],
            first=["a", "b"],
        ),
    )
    chain = (
        base
        if pair.chain.get_params().get("base", 0) == 0
        else clone(pair.chain).set_params(base=base)
    )
    y = [np.array(names)[states] for states in pair.states]
    y[0][-12:] = ["b"] * 6 + ["c"] * 6
    if pair.name == "precomputed":
        with pytest.raises(ValueError, match="one for each of the 3 states"):
            pair.hmm(n_states=3).fit(pair.X)
        return
    estimator = pair.tagger() if pair.emission.needs_labels else pair.hmm(n_states=3, states=names)
    model = estimator.set_params(chain=chain).fit(pair.X, y)
    paths = [*model.predict(pair.X), *model.predict(pair.X, method="posterior")]
    for path in map("".join, [*paths, *model.sample_posterior(pair.one, 20)]):
        assert not re.search("^c|c[ab]", path)
        assert "ac" not in path or isinstance(chain, ContinuousTime)  # It passes b unseen.
    assert model.startprob_[2] == 0


@check
def search(pair):
    if not (pair.emission.needs_labels or pair.name == "precomputed"):
        settings = {"n_init": "auto", "tol": 1e-3, "max_iter": 200}
        model = pair.hmm(n_states="auto", **settings).fit(pair.X)
        # The number is chosen on the plain chain, for which a further state costs less.
        assert len(model.states_) > 2 or model.bic(pair.X) < pair.model.bic(pair.X) + 5
        single = pair.hmm(n_states=1, max_iter=3).fit(pair.X)
        assert_allclose(single.forecast(pair.one[:9], future=pair.one[9:11]).states, 1)


@check
def renumbering(pair):
    if not (pair.emission.needs_labels or pair.name == "precomputed"):
        flipped = [np.array(["b", "a"])[states] for states in pair.model.predict(pair.X)]
        tagger = pair.tagger().fit(pair.X, flipped)
        model = deepcopy(pair.model).align(tagger, pair.X)
        pair.assert_alike(model, pair.model, 1e-9)
        assert_array_equal(np.concatenate(model.predict(pair.X)), np.concatenate(flipped))
        assert model.partial_fit(pair.X).score(pair.X) > pair.model.score(pair.X) - 0.05


@check
def containers(pair):
    model, X = pair.model, pair.X
    expected = np.concatenate(model.score_samples(X))
    forms = [[table.convert_dtypes() for table in X], [table.astype(object) for table in X]]
    if pair.chain.get_params().get("column", "") is not None:  # Arrays have no index.
        forms.append([table.to_numpy() for table in X])
    for form in forms:
        assert_allclose(np.concatenate(model.score_samples(form)), expected, atol=1e-9)
    gaps = [*X, pair.one[:5].assign(**dict.fromkeys(pair.own, np.nan))]
    assert_allclose(model.filter(gaps)[-1].sum(axis=1), 1)
    if not pair.emission.needs_labels:
        assert_allclose(model.score_samples(gaps)[-1], 0, atol=1e-9)
        nullable = pair.hmm().fit([*forms[0], pair.one[:0]])
        pair.assert_alike(nullable, model, 1e-6)


@check
def densities(pair):
    if pair.name not in NO_DISTRIBUTION:
        curves = DensityDisplay.from_estimator(pair.model, pair.X).densities
        plt.close("all")
        step = np.diff(curves.index)[0] if curves.index.dtype.kind == "f" else 1
        assert 0.7 < curves.to_numpy().sum() * step < 1.1


@cache
def prepared(emission, chain):
    return Pair(emission, chain)


def combinations():
    numbered = product(enumerate(EMISSIONS), enumerate(CHAINS), enumerate(CHECKS))
    for (i, emission), (j, chain), (k, function) in numbered:
        if (i + k) % len(CHAINS) == j or os.environ.get("ALL_COMBINATIONS"):
            yield pytest.param(
                emission, chain, function, id=f"{emission}-{chain}-{function.__name__}"
            )


@pytest.mark.parametrize(("emission", "chain", "function"), [*combinations()])
def test_combination(emission, chain, function, tmp_path):
    function(*[prepared(emission, chain), tmp_path][: function.__code__.co_argcount])


def test_the_tables_leave_nothing_out():
    for module, table in (emissions, EMISSIONS), (chains, CHAINS):
        listed = {type(row[0]).__name__ for row in table.values()}
        assert set(module.__all__) - listed <= {"Emission", "Chain"}


SOURCES = {
    "glm": GLM.from_params("gamma", [0, 2], [0.5, 0.5], [4, 6]),
    "softmax": GLM.from_params(
        "categorical", [[0, 0.5, 0]] * 2, [[[0], [3], [-3]], [[0], [-3], [2]]], symbols=[*"abc"]
    ),
    "scipy": Distribution.from_params(stats.weibull_min, c=[2, 2], scale=[1, 5]),
    "zero gamma": ZeroInflated.from_params([0.2, 0.1], Gamma.from_params([3, 3], [1, 6])),
    "hamilton": Autoregression.from_params([0, 4], [[0.5, 0.2]] * 2, [1, 1], form="mean"),
}


@pytest.mark.parametrize("name", SOURCES)
def test_errors_cover_the_truth_and_threads_change_nothing(name, rng):
    source, columns = (
        planted.model(SOURCES[name], 0.96),
        ["y", "x"][: 1 + isinstance(SOURCES[name], GLM)],
    )
    rows = pd.DataFrame(rng.normal(size=(800, len(columns))), columns=columns)
    X = source.sample(given=rows, random_state=0)[0]
    model = HMM(source.emission, random_state=0).fit(X)
    found, truth = model.summary(X, errors=True).parameters, source.summary().parameters
    misses = (np.abs(found.value - truth.value.to_numpy()) / found.std_error).dropna()
    assert len(misses) >= model.emission_.n_parameters()
    assert 0.3 < np.sqrt(np.mean(misses**2)) < 2
    long, once = pd.concat([X] * 100), HMM(source.emission, n_init=1, max_iter=2, tol=0)
    one, two = (once.set_params(n_jobs=n).fit(long).emission_.parameters() for n in (1, 2))
    assert all(np.array_equal(one[name], two[name]) for name in one)
