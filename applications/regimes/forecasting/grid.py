"""The model of forecasters that were saved in format 1. No new fit uses it.

    return = drift + exp(h) * shock,    shock ~ skewed Student's t
    next h = level + persistence * (h - level) + leverage * shock + noise * normal

The hidden log-volatility h is rounded to a grid. Returns are in units of a usual move.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from hmmkit import engine

from ..arrays import Floats
from .shocks import SkewT

_MOST_SHOCK = 4.0  # Shocks level off here.
_FLOOR = 1e-9  # The probability of a move to any state, however far.
_POINTS = 801  # At which the distribution function is inverted.


class GridModel(NamedTuple):
    """Stochastic volatility with leverage. Its state is the probability of each point."""

    grid: Floats
    unchanged: float
    drift: float
    level: float
    persistence: float
    leverage: float
    noise: float
    dof: float
    skew: float

    @property
    def law(self) -> SkewT:
        """The distribution of a shock."""
        return SkewT(self.dof, self.skew)

    @property
    def start(self) -> Floats:
        """A wide bell around a usual move."""
        return np.asarray(softmax(-(self.grid**2)))

    def _shocks(self, returns: Floats) -> Floats:
        return np.nan_to_num(returns - self.drift)[:, None] * np.exp(-self.grid)

    def _log_likelihood(self, returns: Floats) -> Floats:
        densities = self.law.log_density(self._shocks(returns)) - self.grid
        return np.where(np.isnan(returns)[:, None], 0, densities)

    def _moves(self, now: Floats, shocks: Floats) -> Floats:
        """Give the next state's probabilities, along a new last axis."""
        pushes = self.leverage * _MOST_SHOCK * np.tanh(shocks / _MOST_SHOCK)
        centres = self.level + self.persistence * (now - self.level) + pushes
        distances = (self.grid - centres.clip(*self.grid[[0, -1]])[..., None]) / self.noise
        return np.asarray(softmax(-(distances**2) / 2, axis=-1) + _FLOOR)

    def states(self, returns: Floats, sizes: Floats, state: Floats) -> Floats:
        """Give the state before each return and after the last."""
        moves = self._moves(self.grid, self._shocks(np.append(np.nan, returns)))
        filtered = engine.filtered(state, moves[:-1], self._log_likelihood(returns))
        return np.vstack((state, (filtered[:, None] @ moves[1:])[:, 0]))

    def log_density(self, states: Floats, returns: Floats) -> Floats:
        """Score each return in the state before it."""
        return np.asarray(logsumexp(self._log_likelihood(returns), axis=1, b=states))

    def variance(self, states: Floats) -> Floats:
        """Give the variance of the return after each state."""
        return np.asarray(states @ np.exp(2 * self.grid) * self.law.variance * (1 - self.unchanged))

    def quantile(self, states: Floats, share: float) -> Floats:
        """Invert the mixture of the points' distributions and the chance of no change."""
        scales = np.exp(self.grid)
        # By Chebyshev's inequality, the quantile lies within this many of the smallest scale.
        reach = np.sqrt(self.law.variance / min(share, 1 - share)) * scales[-1] / scales[0]
        points = np.sinh(np.linspace(-1, 1, _POINTS) * np.arcsinh(reach)) * scales[0]
        below = (1 - self.unchanged) * self.law.cdf(points / scales[:, None])
        cdf = states @ (below + self.unchanged * (points + self.drift >= 0))
        return np.array([np.interp(share, row, points) for row in cdf]) + self.drift

    def simulate(
        self, state: Floats, n_paths: int, rng: np.random.Generator
    ) -> Iterator[tuple[float, Floats]]:
        """Yield each coming period's variance, and its return on each path."""
        chances = state[None]
        while True:
            bounds = chances.cumsum(axis=1)[:, :-1]
            points = np.count_nonzero(bounds < rng.random((n_paths, 1)), axis=1)
            moving = rng.random(n_paths) >= self.unchanged
            now, shocks = self.grid[points], moving * self.law.draw(rng, n_paths)
            shares = np.bincount(points, minlength=len(self.grid)) / n_paths
            yield float(self.variance(shares)), moving * (self.drift + np.exp(now) * shocks)
            chances = self._moves(now, shocks)
