"""Each emission with the rest of the library: chains, labels, constraints, Dask and saving."""

import dask
import dask.bag
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import expm

import hmmkit
from hmmkit import HMM, HMMTagger
from hmmkit.chains import ContinuousTime, Covariates, SecondOrder, SemiMarkov
from hmmkit.emissions import (
    GLM,
    Autoregression,
    Columns,
    Distribution,
    Gamma,
    Gaussian,
    Mixture,
    Poisson,
    Regression,
    ZeroInflated,
)
from hmmkit.plots import DensityDisplay
from tests import planted
from tests.emissions.plugins import Laplace

SLOPES = [[[0], [3], [-3]], [[0], [-3], [2]]]
laplace = Laplace()
laplace.centres_, laplace.widths_ = np.array([0.0, 4]), np.ones(2)
# An emission, the same with values, and a parameter in which those states agree or nearly so.
CASES = {
    "glm": (GLM("gamma"), GLM.from_params("gamma", [0, 2], [0.5, 0.5], [4, 6]), "coefs"),
    "softmax": (
        GLM("categorical"),
        GLM.from_params("categorical", [[0, 0.5, 0]] * 2, SLOPES, symbols=[*"abc"]),
        "intercepts",
    ),
    "scipy": (
        Distribution(stats.weibull_min, loc=0),
        Distribution.from_params(stats.weibull_min, c=[2, 2], scale=[1, 5]),
        "c",
    ),
    "zero gamma": (
        ZeroInflated(Gamma()),
        ZeroInflated.from_params([0.2, 0.1], Gamma.from_params([3, 3], [1, 6])),
        "shapes",
    ),
    "zero poisson": (
        ZeroInflated(Poisson()),
        ZeroInflated.from_params([0.2, 0.2], Poisson.from_params([2, 9])),
        "zero_probs",
    ),
    "lags": (Autoregression(), Autoregression.from_params([0, 3], [0.5, 0.5], [1, 1]), "coefs"),
    "hamilton": (
        Autoregression(2, "mean"),
        Autoregression.from_params([0, 4], [[0.5, 0.2]] * 2, [1, 1], form="mean"),
        "coefs",
    ),
    "plugin": (Laplace(), laplace, "widths"),
}


class Case:
    def __init__(self, blank, given, alike):
        self.blank, self.alike, self.source = blank, alike, planted.model(given, 0.96)
        rng, columns = np.random.default_rng(0), ["y", "x"][: 1 + isinstance(blank, GLM)]
        rows = [pd.DataFrame(rng.normal(size=(200, len(columns))), columns=columns) for _ in "1234"]
        if isinstance(blank, Laplace):
            self.states = [planted.blocks(8, 25)] * 4
            self.X = [pd.DataFrame({"y": rng.laplace(4 * states)}) for states in self.states]
        else:
            self.X, self.states = self.source.sample(given=rows, random_state=0)
        self.X = [table.mask(rng.random(table.shape) < 0.02) for table in self.X]
        self.model = HMM(blank, random_state=0).fit(self.X)

    def accuracy(self, model, X=None):
        found = np.concatenate(model.predict(self.X if X is None else X))
        share = (found == np.concatenate(self.states)).mean()
        return max(share, 1 - share)


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return Case(*CASES[request.param])


@pytest.mark.parametrize("chain", [SecondOrder(), SemiMarkov(), Covariates("z")], ids=repr)
def test_every_chain(case, chain, rng):
    X = case.X if chain.columns is None else [x.assign(z=rng.normal(size=200)) for x in case.X]
    model = HMM(case.blank, chain=chain, random_state=0).fit(X)
    assert case.accuracy(model, X) > 0.88
    assert np.diff(model.history_).min() >= 0
    if not isinstance(case.blank, Laplace):
        assert model.forecast(X[0], 3, future=X[1].dropna()[:3]).states.shape == (3, 2)
        drawn = model.sample(given=X, random_state=0)[0]
        assert abs(model.score(drawn) - model.score(X)) < 0.25
        assert abs(np.nanstd(np.concatenate(model.residuals(X, 0))) - 1) < 0.1


def test_densities_are_drawn(case):
    if not isinstance(case.blank, Laplace):
        curves = DensityDisplay.from_estimator(case.model, case.X).densities
        plt.close("all")
        step = np.diff(curves.index)[0] if curves.index.dtype.kind == "f" else 1
        assert 0.7 < curves.to_numpy().sum() * step < 1.1


def test_partial_labels(case, rng):
    labels = [np.where(rng.random(200) < 0.1, states, np.nan) for states in case.states]
    assert (
        HMMTagger(case.blank, random_state=0).fit(case.X, labels).score(case.X, case.states) > 0.88
    )
    assert HMMTagger(case.blank).fit(case.X, case.states).score(case.X, case.states) > 0.88


def test_in_columns_and_mixtures(case, rng):
    X = [x.assign(w=rng.normal(s)) for x, s in zip(case.X, case.states, strict=True)]
    both = Columns([("w", Gaussian(), "w"), ("y", case.blank, [*case.X[0]])])
    assert case.accuracy(HMM(both, random_state=0).fit(X), X) > 0.9
    if case.blank.memory:
        return
    mixed = HMM(Mixture(case.blank), n_init=3, tol=1e-5, random_state=0).fit(case.X)
    assert mixed.score(case.X) > case.model.score(case.X) - 0.002


def test_shared_and_fixed(case):
    tied = HMM(case.blank, shared=[case.alike], random_state=0).fit(case.X)
    values, height = tied.emission_.parameters()[case.alike], tied.log_likelihood(case.X)
    assert np.array_equal(values[0], values[1])
    assert tied.n_parameters() == case.model.n_parameters() - np.count_nonzero(values[0])
    assert -0.01 < case.model.log_likelihood(case.X) - height < 5
    held = HMM(case.source.emission, fixed=[case.alike], random_state=0).fit(case.X)
    truth = case.source.emission_.parameters()[case.alike]
    assert np.array_equal(held.emission_.parameters()[case.alike], truth)
    assert case.source.log_likelihood(case.X) < held.log_likelihood(case.X) < height + 0.01


def test_standard_errors_cover_the_truth(case):
    model = HMM(case.source.emission, random_state=0).fit(case.X)
    found, truth = model.summary(case.X, errors=True).parameters, case.source.summary().parameters
    misses = (np.abs(found.value - truth.value.to_numpy()) / found.std_error).dropna()
    assert len(misses) >= model.emission_.n_parameters()
    assert 0.3 < np.sqrt(np.mean(misses**2)) < 2


def test_dask_threads_batches_and_saving(case, tmp_path):
    with dask.config.set(scheduler="synchronous"):
        remote = HMM(case.blank, random_state=0).fit(dask.bag.from_sequence(case.X, npartitions=2))
    assert_allclose(remote.score(case.X), height := case.model.score(case.X), atol=1e-5)
    long = pd.concat(case.X * 100)
    once = HMM(case.model.emission_.as_given(), n_init=1, max_iter=2, tol=0)
    one, two = (once.set_params(n_jobs=n).fit(long).emission_.parameters() for n in (1, 2))
    assert all(np.array_equal(one[name], two[name]) for name in one)
    hmmkit.save(case.model, tmp_path / "model")
    loaded = hmmkit.load(tmp_path / "model", trusted=[Laplace])
    assert loaded.score(case.X) == height
    assert loaded.partial_fit(case.X[:2]).score(case.X) > height - 0.01
    assert loaded.set_params(warm_start=True).fit(case.X).score(case.X) > height - 1e-4


def test_sample_keeps_what_is_given_and_its_shape(rng):
    truth = Regression.from_params([0, 10], [1, -1], [0.01, 0.01], outputs="y", inputs="x")
    chain = Covariates("z", logits_init=[[[0, 0], [0, 20]], [[0, -20], [0, 0]]])
    model = HMM.from_params([1, 0], None, truth, ["low", "high"], chain=chain)
    rows = pd.DataFrame({"y": 0.0, "x": rng.normal(size=60), "z": rng.choice([-1, 1], 60)})
    rows = rows.set_axis(pd.date_range("2020", periods=60)).assign(note="kept")
    rows.iloc[0, 2], rows.iloc[5, 1] = -1, np.nan
    X, states = model.sample(given=rows, random_state=0)
    assert X.drop(columns="y").equals(rows.drop(columns="y"))
    assert (rows.y == 0).all()
    assert states.tolist() == ["high" if z > 0 else "low" for z in rows.z]
    assert_allclose(X.y, np.where(rows.z > 0, 10 - rows.x, rows.x), atol=0.4)
    fitted = HMM(Regression("y", "x"), chain=Covariates("z"), random_state=0).fit(X)
    many = fitted.sample(given=[rows[:9].drop(columns="y"), rows[9:].drop(columns="y")])[0]
    assert [part.index[0] for part in many] == [rows.index[0], rows.index[9]]
    assert [*many[1]] == [*rows]
    with pytest.raises(ValueError, match="given="):
        fitted.sample(10)
    with pytest.raises(ValueError, match=r"lacks the columns \['x'\]"):
        fitted.sample(given=rows[["z", "note"]])


def test_a_part_is_drawn_after_its_inputs():
    line = Regression.from_params([0, 0], [2, 2], [1e-4, 1e-4], outputs="y")
    parts = [("y", line, ["y", "x"]), ("x", Gaussian.from_params([0, 5], [1, 1]), "x")]
    rows = pd.DataFrame({"y": np.zeros(50), "x": 0.0})
    X = planted.model(Columns.from_params(parts)).sample(given=rows, random_state=0)[0]
    assert X.x.std() > 0.5
    assert_allclose(X.y, 2 * X.x, atol=0.05)


@pytest.mark.parametrize("name", ["y", None])
def test_times_alone_can_be_given_or_coming(name, rng):
    y = pd.Series(
        rng.normal(4 * planted.blocks(10, 20)), rng.exponential(size=200).cumsum(), name=name
    )
    model = HMM(Gaussian(), chain=ContinuousTime(), random_state=0).fit(y.to_frame() if name else y)
    times = y.index[-1] + pd.Index([1.0, 30.0])
    shares = [model.chain_.rates_ * gap for gap in (1, 30)]
    expected = [model.filter(y).iloc[-1] @ expm(each) for each in shares]
    for future in times, pd.Series(np.nan, times), pd.DataFrame(index=times):
        assert_allclose(model.forecast(y, future=future).states, expected, atol=1e-9)
    drawn, states = model.sample(given=pd.DataFrame(index=y.index), random_state=0)
    assert drawn.index.equals(y.index)
    assert_allclose(drawn.iloc[:, 0].groupby(states).mean(), [0, 4], atol=0.5)


def test_a_forecast_needs_each_of_the_chains_columns(rng):
    X = pd.DataFrame(rng.normal(size=(100, 3)), columns=[*"yab"])
    model = HMM(Gaussian(), chain=Covariates(["a", "b"]), n_init=1, random_state=0).fit(X)
    assert len(model.forecast(X, future={"a": [0, 1], "b": [1, 1]}).mean) == 2
    with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
        model.forecast(X, future=X[["a"]][:1])
