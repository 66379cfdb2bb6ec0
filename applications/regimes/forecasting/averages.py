"""Volatility from fast and slow averages of past moves.

    return = drift + scale * shock,    shock ~ skewed Student's t
    scale = (floor + weights @ averages of size) * exp(leverage @ averages of direction)

A period's size is read from its bar's range, or else is that of its return. The averages do not
depend on the parameters, so a fit is quick and no forecast can feed on its own errors. Returns and
sizes are in units of a usual move, and NaN where missing.

References
----------
Corsi (2009), "A simple approximate long-memory model of realized volatility".
Guyon and Lekeufack (2023), "Volatility is (mostly) path-dependent".
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from ..arrays import Floats
from .shocks import SkewT

# A state has a column for each of these half-lives, in periods: four averages of size, from a day
# to half a year; two of direction; and the share of recent periods that had a range.
_HALF_LIVES = np.array([1, 5, 25, 125, 5, 25, 5])
_SIZE, _DIRECTION, _RANGED = slice(4), slice(4, 6), 6
_MONTHLY = 2  # The average of size against which a return's direction is measured.
_GAINS = 1 - 0.5 ** (1 / _HALF_LIVES)
# The fast averages are root mean squares, which leap on a shock. The slow ones are plain means,
# in which one outlier does not linger for a year.
_POWERS = np.array([2, 2, 1, 1, 1, 1, 1.0])
_START = np.array([1, 1, 1, 1, 0, 0, 0.0])

# Directions level off at these sizes: a rise's early, or one rally would predict a dead calm.
_MOST_RISE, _MOST_FALL = 4.0, 10.0
# Of the scale along a simulated path, over the present or the usual one. The worst crashes reach
# about this; without a limit a few paths feed on their own falls, and swamp the mean variance.
_MOST_GROWTH = 8
MEMORY = 2000  # The half-life of a return's weight in the fit: markets change over the decades.

# The searched vector: drift, log(dof - 2), skew, two leverages, the floor and four weights.
# The normal priors matter mostly for short histories. They favour heavy tails and no drift, since
# a fit knows its own dates better than it will know later ones.
_PRIOR_MEANS = np.array([0.0, 1.2, 0.05, -0.1, -0.1, 0.1, 0.15, 0.25, 0.25, 0.2])
_PRIOR_DEVIATIONS = np.array([0.025, 0.5, 0.1, 0.2, 0.2, 0.3, 0.15, 0.2, 0.2, 0.2])
_BOUNDS = np.array([(-9, 9), (-1, 6), (-0.6, 0.6), *[(-2, 2)] * 2, (1e-3, 99), *[(0, 2)] * 4])
_SHAPE = 3  # The first three describe the shocks, and the rest their scale.


def _direction(returns: Floats, monthly: Floats) -> Floats:
    most = np.where(returns < 0, _MOST_FALL, _MOST_RISE)
    return np.asarray(returns / np.hypot(monthly, returns / most))


def _averaged(values: Floats, state: Floats, column: int) -> Floats:
    series = pd.Series(np.append(state[column], values) ** _POWERS[column])
    return np.asarray(
        series.ewm(alpha=_GAINS[column], adjust=False).mean() ** (1 / _POWERS[column])
    )


def running_averages(returns: Floats, sizes: Floats, state: Floats = _START) -> Floats:
    """Give the state before each return and after the last; of shape (n_returns + 1, 7)."""
    moved = ~np.isnan(returns)
    returns, ranged = returns[moved], ~np.isnan(sizes[moved])
    sizes = np.where(ranged, sizes[moved], np.abs(returns))
    columns = [_averaged(sizes, state, column) for column in range(_SIZE.stop)]
    directions = _direction(returns, columns[_MONTHLY][:-1])
    columns += [_averaged(directions, state, column) for column in range(_SIZE.stop, _RANGED)]
    columns.append(_averaged(ranged, state, _RANGED))
    return np.column_stack(columns).take(np.append(0, moved.cumsum()), axis=0)


def _parts(coefficients: Floats, states: Floats) -> tuple[Floats, Floats]:
    """Give the two factors of the scale, from the leverages, the floor and the weights."""
    leverage, floor, weights = coefficients[:2], coefficients[2], coefficients[3:]
    return floor + states[:, _SIZE] @ weights, np.exp(states[:, _DIRECTION] @ leverage)


class AveragesModel(NamedTuple):
    """The model's parameters.

    A range tells more than a close, so it earns other coefficients. Each set holds two leverages,
    the floor and four weights, and counts as much as recent periods were of its kind.
    """

    unchanged: float
    drift: float
    dof: float
    skew: float
    closes: Floats
    ranges: Floats

    @classmethod
    def fit(cls, returns: Floats, sizes: Floats, unchanged: float) -> Self:
        """Maximise the posterior on closes alone, and then with any ranges."""
        sizes, returns = sizes[~np.isnan(returns)], returns[~np.isnan(returns)]
        states = running_averages(returns, np.full(len(returns), np.nan))[:-1]
        free = _maximise(returns, states, np.ones(len(returns)), np.zeros(len(returns)))
        closes = free[_SHAPE:]
        if not np.isnan(sizes).all():
            states = running_averages(returns, sizes)[:-1]
            shares = states[:, _RANGED]
            free = _maximise(
                returns, states, shares, (1 - shares) * np.prod(_parts(closes, states), 0)
            )
        drift, log_dof, skew = free[:_SHAPE].tolist()
        return cls(unchanged, drift, 2 + float(np.exp(log_dof)), skew, closes, free[_SHAPE:])

    @property
    def law(self) -> SkewT:
        """The distribution of a shock."""
        return SkewT(self.dof, self.skew)

    @property
    def start(self) -> Floats:
        """The state before any return: usual sizes, and no direction."""
        return _START

    def states(self, returns: Floats, sizes: Floats, state: Floats) -> Floats:
        """Give the state before each return and after the last."""
        return running_averages(returns, sizes, state)

    def scales(self, states: Floats) -> Floats:
        """Give the scale of the return after each state."""
        closes, ranges = (np.multiply(*_parts(c, states)) for c in (self.closes, self.ranges))
        return np.asarray(closes + states[:, _RANGED] * (ranges - closes))

    def log_density(self, states: Floats, returns: Floats) -> Floats:
        """Score each return in the state before it."""
        scales = self.scales(states)
        return np.asarray(self.law.log_density((returns - self.drift) / scales) - np.log(scales))

    def variance(self, states: Floats) -> Floats:
        """Give the variance of the return after each state."""
        return self.scales(states) ** 2 * self.law.variance * (1 - self.unchanged)

    def quantile(self, states: Floats, share: float) -> Floats:
        """Give a quantile of the return after each state, allowing for the chance of no change."""
        shares = (np.array([share, share - self.unchanged]) / (1 - self.unchanged)).clip(
            1e-15, 1 - 1e-15
        )
        if_falling, if_rising = self.drift + np.outer(
            self.law.quantile(shares), self.scales(states)
        )
        return np.where(if_falling < 0, if_falling, np.maximum(if_rising, 0))

    def simulate(
        self, state: Floats, n_paths: int, rng: np.random.Generator
    ) -> Iterator[tuple[float, Floats]]:
        """Yield each coming period's variance, and its return on each path.

        Each period deals out the same evenly spaced quantiles, so the first is exact.
        """
        n_moving = max(round(n_paths * (1 - self.unchanged)), 1)
        shocks = np.full(n_paths, np.nan)
        shocks[:n_moving] = self.law.quantile((np.arange(n_moving) + 0.5) / n_moving)
        states = np.tile(state[:, None], n_paths).T  # Each column is contiguous.
        most = _MOST_GROWTH * max(self.scales(states[:1])[0], 1.0)
        while True:
            scales = self.scales(states).clip(max=most)
            returns = self.drift + scales * rng.permutation(shocks)
            moved, returns = ~np.isnan(returns), np.nan_to_num(returns)
            yield float(np.mean(scales**2) * self.law.variance * (1 - self.unchanged)), returns
            sizes, directions = np.abs(returns), _direction(returns, states[:, _MONTHLY])
            for column, news in enumerate([*[sizes] * 4, directions, directions, 0]):
                power, gains = _POWERS[column], _GAINS[column] * moved
                blend = (1 - gains) * states[:, column] ** power + gains * news**power
                states[:, column] = blend ** (1 / power)


def _scores(
    free: Floats, returns: Floats, states: Floats, shares: Floats, rest: Floats
) -> tuple[Floats, Floats]:
    """Give each return's log-density, and its gradient of shape (10, n_returns).

    The searched coefficients give `shares` of the scale, and `rest` is the remainder.
    """
    law = SkewT(2 + np.exp(free[1]), free[2])
    level, lever = _parts(free[_SHAPE:], states)
    scales = shares * level * lever + rest
    shocks = (returns - free[0]) / scales
    by_shock, by_dof, by_skew = law.slopes(shocks)
    by_level = -(1 + by_shock * shocks) / scales * shares * lever
    gradient = [
        -by_shock / scales,
        by_dof * (law.dof - 2),
        by_skew,
        by_level * level * states[:, _DIRECTION].T,
        by_level,
        by_level * states[:, _SIZE].T,
    ]
    return law.log_density(shocks) - np.log(scales), np.vstack(gradient)


def _maximise(returns: Floats, states: Floats, shares: Floats, rest: Floats) -> Floats:
    """Find the posterior mode by L-BFGS, in units of each parameter's rough standard error."""
    weights = 0.5 ** (np.arange(len(returns))[::-1] / MEMORY)
    gradient = _scores(_PRIOR_MEANS, returns, states, shares, rest)[1]
    unit = (gradient**2 @ weights + _PRIOR_DEVIATIONS**-2) ** -0.5

    def objective(scaled: Floats) -> tuple[float, Floats]:
        densities, gradient = _scores(scaled * unit, returns, states, shares, rest)
        pull = (scaled * unit - _PRIOR_MEANS) / _PRIOR_DEVIATIONS
        slopes = pull / _PRIOR_DEVIATIONS - gradient @ weights
        return pull @ pull / 2 - densities @ weights, slopes * unit

    bounds, options = _BOUNDS / unit[:, None], {"gtol": 0.01, "maxiter": 200}
    found = minimize(objective, _PRIOR_MEANS / unit, jac=True, bounds=bounds, options=options)
    return np.asarray(found.x * unit)
