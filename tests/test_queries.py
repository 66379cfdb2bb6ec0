import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import hmmkit
from hmmkit import HMM
from hmmkit.chains import Covariates, SemiMarkov
from hmmkit.emissions import Categorical, Columns, Gaussian, Poisson, Regression
from tests import planted

MODEL = planted.two_levels(3, states=["low", "high"])
X = MODEL.sample(60, 0)[0]


def test_segments():
    x = pd.Series([0.0, 0, 0, 3, 3], list("abcde"))
    table = MODEL.segments(x)
    assert table.iloc[:, :4].to_numpy().tolist() == [["a", "c", 3, "low"], ["d", "e", 2, "high"]]
    assert table["confidence"][1] == pytest.approx(MODEL.predict_proba(x)["high"][3:].mean())
    many = MODEL.segments([np.zeros(2), np.empty(0), np.zeros(3)])
    assert many[["sequence", "start", "end"]].to_numpy().tolist() == [[0, 0, 1], [2, 0, 2]]


def test_posterior_decoding_avoids_forbidden_moves():
    moves = [[0, 0, 1], [0, 1, 0], [0, 0, 1]]
    model = HMM.from_params([0.4, 0.35, 0.25], moves, Categorical.from_params([[1.0]] * 3))
    assert model.predict([0, 0], method="posterior").tolist() == [0, 2]
    assert len(model.n_best([0, 0], 10)) == 3


def test_posterior_samples_have_the_posterior_means():
    draws = MODEL.sample_posterior(X, 4000, random_state=0)
    assert_allclose((draws == "high").mean(axis=0), MODEL.predict_proba(X)[:, 1], atol=0.03)


def test_forecast():
    forecast = MODEL.forecast(X, 3)
    shares = np.array(
        [MODEL.filter(X)[-1] @ np.linalg.matrix_power(MODEL.transmat_, k) for k in (1, 2, 3)]
    )
    assert_allclose(forecast.states, shares)
    assert_allclose(forecast.mean[:, 0], 3 * shares[:, 1])
    assert_allclose(forecast.std[:, 0] ** 2, 1 + 9 * shares.prod(axis=1))
    low, high = forecast.quantile([0.05, 0.9])
    assert_allclose((shares * stats.norm.cdf(low, [0, 3])).sum(axis=1), 0.05)
    assert (high > low).all()
    assert MODEL.forecast(pd.Series(X[:, 0]), 2).states.columns.tolist() == ["low", "high"]
    assert_allclose(MODEL.forecast([X[:5], X], 3)[1].states, shares)


def test_forecast_of_a_regression_needs_its_inputs():
    model = planted.model(Regression.from_params([0, 10], [1, 2], [1, 1]))
    rows = np.array([[3.0, 3.0]])
    assert_allclose(model.forecast(rows, future=[[np.nan, 5]]).mean, 0.9 * 5 + 0.1 * 20)
    with pytest.raises(ValueError, match="future="):
        _ = model.forecast(rows).mean


def test_residuals_are_normal_only_under_the_right_model():
    parts = [
        ("x", Gaussian.from_params([0, 3], [1, 4]), "x"),
        ("n", Poisson.from_params([1, 5]), "n"),
        ("s", Categorical.from_params([[0.8, 0.2], [0.3, 0.7]], ["a", "b"]), "s"),
    ]
    model = planted.model(Columns.from_params(parts))
    data = model.sample(3000, 0)[0]
    data.loc[5, "x"] = np.nan
    residuals = model.residuals(data, random_state=0)
    assert residuals.isna().sum().to_dict() == {"x": 1, "n": 0, "s": 0}
    assert all(
        stats.kstest(column.dropna(), "norm").pvalue > 0.01 for _, column in residuals.items()
    )
    assert stats.kstest(MODEL.residuals(data["x"]).dropna()["x"], "norm").pvalue < 1e-3


def test_residuals_reach_far_into_both_tails():
    model = planted.model(Gaussian.from_params([0, 0], [1, 1]))
    assert_allclose(model.residuals([-20.0, 0.5, 30.0]).ravel(), [-20, 0.5, 30])


def frame_model(chain):
    frame = pd.DataFrame({"x": X[:, 0], "z": np.sin(np.arange(60))})
    emission = Gaussian() if isinstance(chain, Covariates) else Columns([("x", Gaussian(), "x")])
    return HMM(emission, chain=chain, start="auto", random_state=0).fit(frame), frame


@pytest.mark.parametrize("chain", [None, SemiMarkov(2), Covariates("z")], ids=repr)
def test_a_stream_equals_the_batch_calls(chain, tmp_path):
    model, frame = frame_model(chain)
    frame.loc[7, "x"] = np.nan
    stream, seen = model.stream(lag=3), []
    for t, row in frame.iterrows():
        seen.append(stream.update([row, row.to_dict(), row.to_numpy()][t % 3]))
        if t == 30:
            hmmkit.save(stream, tmp_path / "stream")
            stream = hmmkit.load(tmp_path / "stream")
    assert_allclose(seen, model.filter(frame), atol=1e-12)
    assert_allclose(stream.smoothed(), model.predict_proba(frame)[-4:], atol=1e-12)
    assert stream.log_likelihood == pytest.approx(model.log_likelihood(frame))


def test_a_stream_keeps_a_state_that_underflows():
    model = HMM.from_params([1, 0], [[0.9, 0.1], [0, 1]], Gaussian.from_params([0, 10], [1, 1]))
    stream = model.stream()
    for x in [0] * 5 + [10] * 40 + [None] + [0] * 200:
        shares = stream.update(x)
    assert shares[0] == pytest.approx(1)


def test_a_refused_observation_leaves_the_stream_usable():
    stream = planted.model(Categorical.from_params([[1, 0], [1, 0]], ["a", "b"])).stream()
    with pytest.raises(ValueError, match="position 0"):
        stream.update("b")
    assert stream.update("a").tolist() == [0.5, 0.5]


def test_summary_speaks_in_the_datas_names():
    model, frame = frame_model(Covariates("z"))
    summary = model.summary(frame, errors=True)
    assert summary.parameters.loc[("means", 1, "x"), "value"] == model.emission_.means_[1, 0]
    assert summary.parameters.loc[("logits", 0, "1, z"), "std_error"] > 0
    assert f"bic {model.bic(frame):.8g}" in repr(summary)
    assert_allclose(MODEL.summary().states, [[0.5, 0.5, 10]] * 2)


def test_standard_errors_of_one_state_are_the_textbooks(rng):
    data = 1e6 + 1e-3 * rng.normal(size=400)
    errors = HMM(Gaussian(), 1).fit(data).summary(data, errors=True).parameters["std_error"]
    assert_allclose(errors[:2], [data.std() / 20, data.var() * np.sqrt(2) / 20], rtol=0.01)


def test_edited_parameters_take_effect():
    model = planted.two_levels(3)
    model.score(X)
    model.emission_.covariances_[:] = 4
    model.transmat_ = planted.sticky(2, 0.6)
    assert model.score(X) == planted.model(Gaussian.from_params([0, 3], [4, 4]), 0.6).score(X)
