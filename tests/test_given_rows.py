"""Samples and forecasts for given inputs, covariates and times."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

from hmmkit import HMM
from hmmkit.chains import ContinuousTime, Covariates
from hmmkit.emissions import (
    Columns,
    Gaussian,
    Regression,
)
from tests import planted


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
