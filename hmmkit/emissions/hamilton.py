"""Autoregressions about a switching mean, whose density depends on the last few states.

Given such a run of states, the model is an ordinary regression on the lags. The M-step maximises in
turn over the means, the coefficients and the covariances, each in closed form.

References
----------
Hamilton (1990). Analysis of time series subject to changes in regime.
Meng and Rubin (1993). Maximum likelihood estimation via the ECM algorithm.
"""

from copy import copy
from typing import TYPE_CHECKING

import numpy as np

from hmmkit.emissions import covariance
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.model import memory
from hmmkit.model.component import EMPTY, Statistics
from hmmkit.model.coordinates import numbered
from hmmkit.model.numerical import newton_step

if TYPE_CHECKING:
    from hmmkit.emissions.autoregression import Autoregression

_START_WEIGHTS, _START_STEPS = 1 << 21, 2


def _filters(model: "Autoregression") -> Floats:
    """Give each state's matrix that turns a row and its lags, less their means, into its noise."""
    n, m, d = model.coefs_.shape
    filters = np.empty((n, m, m + d))
    filters[:, :, :m], filters[:, :, m:] = np.eye(m), -model.coefs_
    return filters


def by_history(model: "Autoregression") -> "Autoregression":
    """Give the intercept form that has a state for each run of states."""
    runs, twin = memory.runs(len(model.coefs_), model.order), copy(model)
    now, means = runs[:, 0], model.intercepts_[runs].reshape(len(runs), -1, 1)
    twin.form, twin.coefs_, twin.origins_ = "intercept", model.coefs_[now], model.origins_[now]
    twin.intercepts_ = (_filters(model)[now] @ means)[:, :, 0]
    if model.covariance_type != "tied":
        twin.covariances_ = np.asarray(model.covariances_)[now]
    return twin


def update(model: "Autoregression", stats: Statistics) -> None:
    """Take the M-step, from the moments of `by_history`."""
    (n, m, d), counts, sums = model.coefs_.shape, stats["counts"], stats["sums"]
    runs, before = memory.runs(n, model.order), model._stacked()
    now, precisions = runs[:, 0], covariance.precisions(before)

    def offsets() -> Floats:
        return model.origins_[now] - model.intercepts_[runs].reshape(len(runs), -1)

    filters = _filters(model)[now]
    errors = filters @ (sums + counts[:, None] * offsets())[:, :, None]
    # How each run's noise falls with each state's mean.
    effects = np.eye(n)[runs].mT[:, None] @ filters.reshape(len(runs), m, -1, m)
    effects = effects.reshape(len(runs), m, n * m)
    weighted = effects.mT @ precisions[now]
    curvature = (counts[:, None, None] * weighted @ effects).sum(axis=0)
    index = numbered(model, "intercepts").reshape(1, -1)
    step = newton_step(index, curvature[None], (weighted @ errors).sum(axis=0).T)
    model.intercepts_ = model.intercepts_ + step.reshape(n, m)

    shift = offsets()
    crossed = (sums + counts[:, None] * shift / 2)[:, :, None] * shift[:, None]
    squares = (stats["squares"] + crossed + crossed.mT).reshape(-1, n, m + d, m + d).sum(axis=0)
    curvature = precisions[:, :, None, :, None] * squares[:, None, m:, None, m:]
    gradient = precisions @ _filters(model) @ squares[:, :, m:]
    index = numbered(model, "coefs").reshape(n, -1)
    step = newton_step(index, curvature.reshape(n, m * d, -1), gradient.reshape(n, -1))
    model.coefs_ = model.coefs_ + step.reshape(n, m, d)

    sizes, filters = counts.reshape(-1, n).sum(axis=0) + 1e-300, _filters(model)
    model._update_noise(filters @ squares @ filters.mT / sizes[:, None, None], sizes, sizes > EMPTY)


def fit_labels(model: "Autoregression", X: Floats, labels: Ints, rng: np.random.Generator) -> None:
    """Fit to consecutive labelled rows, beginning with the means."""
    n, width = len(model.coefs_), len(memory.runs(len(model.coefs_), model.order))
    rows = np.flatnonzero(labels >= 0)
    rows = rows[rng.random(len(rows)) * len(rows) * width < _START_WEIGHTS]
    weights = np.full((len(rows), width), 1e-9)
    weights[range(len(rows)), memory.run_numbers(labels, n, model.order)[rows]] = 1
    model.coefs_ = np.zeros(model.coefs_.shape)
    model.restore_held()
    for _ in range(_START_STEPS):
        model.maximize(model.statistics(X[rows], weights))
