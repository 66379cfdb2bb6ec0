import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from hmmkit import HMM, plots
from hmmkit.chains import ContinuousTime, Covariates
from hmmkit.emissions import Categorical, Gaussian, Poisson
from tests import planted


@pytest.fixture(params=[Gaussian, Poisson, Categorical])
def fitted(request):
    counts = planted.model(Poisson.from_params([2, 9])).sample(300, 0)[0][:, 0]
    X = pd.Series(counts, pd.date_range("2020", periods=300), name="$ or $")
    yield HMM(request.param(), states=["few", "many"], random_state=0).fit(X), X
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def test_displays_draw_what_the_model_says(fitted):
    model, X = fitted
    shaded = plots.StateDisplay.from_estimator(model, X)
    assert shaded.path.tolist() == model.predict(X).tolist()
    assert [text.get_text() for text in shaded.ax_.get_legend().get_texts()] == ["few", "many"]
    causal = plots.ProbabilityDisplay.from_estimator(model, X, causal=True)
    assert_allclose(causal.probabilities, model.filter(X))
    assert_allclose(
        plots.TransitionDisplay.from_estimator(model).ax_.images[0].get_array(), model.transmat_
    )
    assert_allclose(
        plots.ConvergenceDisplay.from_estimator(model).ax_.lines[0].get_ydata(), model.history_
    )
    points = plots.ResidualDisplay.from_estimator(model, X).ax_.lines[1].get_xydata()
    assert np.corrcoef(points.T)[0, 1] > 0.97
    density = plots.DensityDisplay.from_estimator(model, X)
    total = density.densities.sum(axis=1)
    assert (total.sum() if density.discrete else np.trapezoid(total, total.index)) == pytest.approx(
        1, abs=0.06
    )


def test_symbols_are_plotted_by_name():
    ax = plots.StateDisplay.from_estimator(HMM(Categorical()).fit(X := list("aabbbcc")), X).ax_
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b", "c"]
    plt.close("all")


def test_irregular_rows_are_drawn_at_their_times():
    X = pd.DataFrame({"day": [0, 1, 5, 5.5, 9, 20], "x": [0, 0.1, 5, 5.2, 4.9, -0.1]})
    model = HMM(Gaussian(), chain=ContinuousTime("day"), random_state=0).fit(X)
    assert_allclose(plots.StateDisplay.from_estimator(model, X).ax_.lines[0].get_xydata(), X)
    assert plots.DensityDisplay.from_estimator(model, X).ax_.get_xlabel() == "x"
    plt.close("all")


@pytest.mark.parametrize(
    "chain", [Covariates(["z", "site"]), ContinuousTime("t", covariates=["z", "site"])], ids=repr
)
def test_probabilities_against_a_covariate_have_bands(chain, rng):
    x = planted.two_levels(5).sample(400, 0)[0][:, 0]
    X = pd.DataFrame({"z": rng.normal(size=400), "site": rng.choice(["n", "s"], 400), "x": x})
    X = X.assign(t=rng.random(400).cumsum()) if isinstance(chain, ContinuousTime) else X
    model = HMM(Gaussian(), chain=chain, states=["rest", "go"], random_state=0).fit(X)
    shown = plots.CovariateDisplay.from_estimator(model, X, others={"site": "s"})
    at = {"z": shown.probabilities.index, "site": "s"}
    assert_allclose(shown.ax_.lines[1].get_ydata(), model.chain_.stationary_at(at)[:, 1])
    assert_allclose(
        [shown.lower, shown.upper], model.interval(X, lambda m: m.chain_.stationary_at(at))
    )
    assert len(shown.ax_.collections) == 2
    moves = plots.CovariateDisplay.from_estimator(model, X, "site", kind="transitions")
    assert_allclose(
        moves.probabilities["go → rest"], model.chain_.transmat_at({"site": ["n", "s"]})[:, 1, 0]
    )
    assert [label.get_text() for label in moves.ax_.get_xticklabels()] == ["n", "s"]
    moves.figure_.canvas.draw()
    with pytest.raises(ValueError, match="not 'x'"):
        plots.CovariateDisplay.from_estimator(model, X, "x")
    plt.close("all")
