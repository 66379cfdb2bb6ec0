"""Forecasts of a switching autoregression many steps ahead.

Given a path of states the forecast is normal, so it is a mixture with a component for each path.
When those grow too many, similar ones in the same state are merged by their moments. Means and
variances stay exact, and quantiles nearly so.

References
----------
Alspach and Sorenson (1972). Nonlinear Bayesian estimation using Gaussian sum approximations.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse, stats

from hmmkit.checks import check_count
from hmmkit.emissions.blend import Blend, Outlook
from hmmkit.emissions.regression import Regression
from hmmkit.engine.arrays import Floats, Ints, Sparse, add_up

_MOST_STEPS = 100_000
# The components that are kept: at most, and for all steps and for their covariances together.
_MOST_COMPONENTS, _ALL_COMPONENTS, _ALL_COVARIANCES = 2048, 1 << 20, 1 << 20
_REACH = 4.0  # Standard deviations, over which the components' means are told apart.


class _Sum(NamedTuple):
    """Normal distributions of the latest rows, each with its weight and the engine's state."""

    states: Ints
    weights: Floats
    means: Floats
    covariances: Floats

    def branched(self, chances: Sparse) -> tuple["_Sum", Ints]:
        """Repeat each component for every outcome in its state's row, and give the outcomes."""
        arcs = chances[self.states].tocoo()
        weights = self.weights[arcs.row] * arcs.data
        rows, outcomes, weights = (a[weights > 0] for a in (arcs.row, arcs.col, weights))
        return _Sum(self.states[rows], weights, self.means[rows], self.covariances[rows]), outcomes

    def observed(self, values: Floats) -> "_Sum":
        """Condition on the values of the latest row that are not missing, as Kalman does."""
        if not len(seen := np.flatnonzero(values == values)):
            return self
        errors, across = (values[seen] - self.means[:, seen])[:, :, None], self.covariances[:, seen]
        inverses = np.linalg.inv(across[:, :, seen])
        logs = np.linalg.slogdet(inverses)[1] - (errors.mT @ inverses @ errors)[:, 0, 0]
        weights, gains = self.weights * np.exp((logs - logs.max()) / 2), across.mT @ inverses
        means, covariances = (
            self.means + (gains @ errors)[..., 0],
            self.covariances - gains @ across,
        )
        return _Sum(self.states, weights / weights.sum(), means, covariances)

    def merged(self, most: int, m: int) -> "_Sum":
        """Merge the components of a state that are alike in the `m` latest means and variances."""
        if len(self.states) <= most:
            return self
        n_bins = max(int(np.sqrt(most / len(np.unique(self.states)))), 1)
        variances = self.covariances.diagonal(0, 1, 2)[:, :m].clip(1e-300)
        keys = self.states.astype(np.intp)
        for values in self.means[:, :m], np.log(variances):
            centred = values - self.weights @ values
            places = (centred / np.sqrt(self.weights @ centred**2 + 1e-300)).mean(axis=1)
            places = places.clip(-_REACH, _REACH) - max(places.min(), -_REACH)
            keys = keys * n_bins + (places / (places.max() + 1e-9) * n_bins).astype(np.intp)
        _, first, groups = np.unique(keys, return_index=True, return_inverse=True)
        weights = add_up(groups, self.weights, len(first)) + 1e-300
        average = sparse.csr_array((self.weights / weights[groups], (groups, np.arange(len(keys)))))
        means = average @ self.means
        offsets = self.means - means[groups]
        spreads = self.covariances + offsets[:, :, None] * offsets[:, None]
        covariances = (average @ spreads.reshape(len(keys), -1)).reshape(-1, *spreads.shape[1:])
        return _Sum(self.states[first], weights, means, covariances)


def companions(model: Regression) -> tuple[Floats, Floats]:
    """Give each state's matrix that moves all the lags on by a step, and its noise's covariance."""
    (n, m, d), stacked = model.coefs_.shape, model._stacked()
    steps, noises = np.tile(np.eye(d, k=-m), (n, 1, 1)), np.zeros((n, d, d))
    steps[:, :m], noises[:, :m, :m] = (
        model.coefs_,
        stacked * (np.eye(m) if stacked.shape[2] == 1 else 1),
    )
    return steps, noises


def _last_whole_run(values: Floats, order: int) -> int:
    """Find the last row with which `order` rows without a gap end."""
    whole = np.pad(~np.isnan(values).any(axis=1), (order - 1, 0))
    if not len(ends := np.flatnonzero(sliding_window_view(whole, order).all(axis=1))):
        raise ValueError(f"This forecast needs {order} recent rows without a gap.")
    return int(ends[-1])


def unroll(
    model: Regression, rows: Floats, labels: list[Hashable], outlook: Outlook, choices: Floats
) -> dict[Hashable, Blend]:
    """Give each column's distribution at the encoded `rows` that follow the outlook's past.

    `choices` has the probability of each of the model's states in each of the engine's.
    """
    (m, d), n_past = model.coefs_.shape[1:], len(outlook.filtered)
    n_ahead = check_count("For Autoregression, steps", len(rows) - n_past, 1, _MOST_STEPS)
    most = min(_MOST_COMPONENTS, _ALL_COMPONENTS // n_ahead, _ALL_COVARIANCES // d**2)
    last, (steps, noises) = _last_whole_run(rows[:n_past, :m], d // m), companions(model)
    n, chances = len(choices), sparse.csr_array(choices)
    lags = np.tile(rows[last, :d], (n, 1))
    now, found = _Sum(np.arange(n), outlook.filtered[last], lags, np.zeros((n, d, d))), []
    for t in range(last + 1, len(rows)):
        now, states = now.branched(outlook.moves(t))
        now, k = now._replace(states=states).branched(chances)
        means = (steps[k] @ now.means[:, :, None])[:, :, 0]
        means[:, :m] += model.intercepts_[k]
        now = _Sum(*now[:2], means, steps[k] @ now.covariances @ steps[k].mT + noises[k])
        now = (now.observed(rows[t, :m]) if t < n_past else now).merged(most, m)
        if t >= n_past:
            found.append(
                np.c_[now.weights, now.means[:, :m], now.covariances.diagonal(0, 1, 2)[:, :m]]
            )
    table = np.empty((n_ahead, max(map(len, found)), 1 + 2 * m))
    for padded, components in zip(table, found, strict=True):
        padded[: len(components)], padded[len(components) :] = components, [0, *components[0, 1:]]
    normals = (stats.norm(table[:, :, 1 + j], np.sqrt(table[:, :, 1 + m + j])) for j in range(m))
    return {
        label: Blend(normal, table[:, :, 0]) for label, normal in zip(labels, normals, strict=True)
    }
