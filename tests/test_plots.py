import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from hmmkit import HMM, plots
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
