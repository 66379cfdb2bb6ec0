"""Stochastic volatility with leverage, as an HMM whose states are a grid of log-volatilities.

    return = drift + exp(h) * shock,    shock ~ skewed Student's t
    next h = level + persistence * (h - level) + leverage * shock + noise * normal

The next h is rounded to the grid. It depends on the return, so the transitions differ at each
step. All returns here are in units of a usual move, and NaN where missing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

from hmmkit import engine

from ..arrays import Array
from .bells import bell_slopes, bells
from .shocks import SkewT

_MOST_SHOCK = 4.0  # Shocks level off here, or one rally would predict a dead calm.
_BLOCK = 4096

# Weak normal priors on the unconstrained parameters. They matter only for short histories.
_PRIOR_MEANS = np.array([0.0, 0.0, 3.5, 0.0, -2.6, 2.3, 0.0])
_PRIOR_DEVIATIONS = np.array([0.05, 1.0, 1.5, 0.1, 0.7, 1.0, 0.1])
# Roughly what one return tells about each parameter, which scales the search.
_INFORMATION = np.array([2.0, 0.05, 0.01, 10.0, 0.05, 0.005, 0.5])


class VolatilityGrid(NamedTuple):
    """The model's grid and its seven parameters."""

    grid: Array
    drift: float
    level: float
    persistence: float
    leverage: float
    noise: float
    dof: float
    skew: float

    @classmethod
    def from_free(cls, grid: Array, free: Array) -> "VolatilityGrid":
        """Build from unconstrained parameters."""
        drift, level, logit, leverage, log_noise, log_dof, skew = free.tolist()
        noise, dof = np.exp(log_noise), 2 + np.exp(log_dof)
        return cls(grid, drift, level, expit(logit), leverage, noise, dof, skew)

    @property
    def law(self) -> SkewT:
        """The distribution of a shock."""
        return SkewT(self.dof, self.skew)

    def shocks(self, returns: Array) -> Array:
        """Standardise the returns in each state, with 0 if missing; (n_steps, n_states)."""
        return np.nan_to_num(returns - self.drift)[:, None] * np.exp(-self.grid)

    def log_likelihood(self, returns: Array) -> Array:
        """Give each return's log-density in each state, with 0 if missing; (n_steps, n_states)."""
        densities = self.law.log_density(self.shocks(returns)) - self.grid
        return np.where(np.isnan(returns)[:, None], 0, densities)

    def centres(self, now: Array, shocks: Array) -> Array:
        """Give the expected next log-volatility."""
        pushes = self.leverage * _MOST_SHOCK * np.tanh(shocks / _MOST_SHOCK)
        centres = self.level + self.persistence * (now - self.level) + pushes
        return np.asarray(centres.clip(self.grid[0], self.grid[-1]))

    def moves(self, now: Array, shocks: Array) -> Array:
        """Give the next state's probabilities, along a new last axis."""
        centres = self.centres(now, shocks)
        return bells(centres.ravel(), self.grid, self.noise).reshape(*centres.shape, -1)

    def trellis(self, returns: Array) -> tuple[engine.Lazy, engine.Lazy]:
        """Give the engine's transitions and log-likelihoods."""
        before, shape = np.append(np.nan, returns[:-1]), (len(returns), len(self.grid))
        return (
            engine.Lazy(
                (*shape, len(self.grid)), lambda at: self.moves(self.grid, self.shocks(before[at]))
            ),
            engine.Lazy(shape, lambda at: self.log_likelihood(returns[at])),
        )

    @property
    def start(self) -> Array:
        """The first state's probabilities: a wide bell around a usual move."""
        weights = np.exp(-(self.grid**2))
        return np.asarray(weights / weights.sum())

    def predictions(self, returns: Array) -> Iterator[tuple[slice, Array]]:
        """Yield blocks of steps, and their states' probabilities given the steps before."""
        ahead = self.start
        for begin in range(0, len(returns), _BLOCK):
            block = returns[begin : begin + _BLOCK]
            moves = self.moves(self.grid, self.shocks(np.append(np.nan, block)))
            filtered = engine.filtered(ahead, moves[:-1], self.log_likelihood(block))
            following = (filtered[:, None] @ moves[1:])[:, 0]
            yield slice(begin, begin + len(block)), np.vstack((ahead, following[:-1]))
            ahead = following[-1]

    def score(self, returns: Array) -> tuple[float, Array]:
        """Give the log-likelihood, and its exact gradient by the unconstrained parameters.

        Each block of steps counts as a sequence. That costs about a nat a block, and halves the
        time, since this chain forgets too slowly for the engine to cut it anywhere else.
        """

        def collect(steps: slice, states: Array, pairs: Array) -> Array:
            own = returns[steps]
            leading = own[: len(pairs)]
            return self._emission_slopes(own, states) + self._move_slopes(leading, pairs)

        offsets = np.append(np.arange(0, len(returns), _BLOCK), len(returns))
        counts = engine.expected_counts(
            self.start, *self.trellis(returns), offsets, collect=collect
        )
        return float(counts.log_likelihood.sum()), counts.collected

    def _emission_slopes(self, returns: Array, states: Array) -> Array:
        states = states * ~np.isnan(returns)[:, None]
        by_shock, by_dof, by_skew = (states * by for by in self.law.slopes(self.shocks(returns)))
        by_drift = -by_shock.sum(axis=0) @ np.exp(-self.grid)
        return np.array([by_drift, 0, 0, 0, 0, by_dof.sum() * (self.dof - 2), by_skew.sum()])

    def _move_slopes(self, returns: Array, pairs: Array) -> Array:
        grid, shocks, phi = self.grid, self.shocks(returns), self.persistence
        centres, bent = self.centres(grid, shocks), np.tanh(shocks / _MOST_SHOCK)
        pulls, by_noise = bell_slopes(
            centres.ravel(), grid, self.noise, pairs.reshape(-1, len(grid))
        )
        pulls = pulls.reshape(centres.shape) * ((centres > grid[0]) & (centres < grid[-1]))
        through_shock = (pulls * (1 - bent**2))[~np.isnan(returns)].sum(axis=0) @ np.exp(-grid)
        return np.array(
            [
                -self.leverage * through_shock,
                pulls.sum() * (1 - phi),
                pulls.sum(axis=0) @ (grid - self.level) * phi * (1 - phi),
                np.sum(pulls * bent) * _MOST_SHOCK,
                by_noise,
                0,
                0,
            ]
        )


def fit_grid(returns: Array, n_states: int) -> VolatilityGrid:
    """Lay a grid over the volatilities seen, with room to spare, and fit by L-BFGS."""
    known = pd.Series(returns).dropna()
    seen = np.log(known.abs().rolling(21).mean().dropna() * 1.25)
    grid = np.linspace(min(seen.min() - 0.3, -1.2), max(seen.max() + 0.4, 2.0), n_states)
    unit = (len(known) * _INFORMATION + _PRIOR_DEVIATIONS**-2) ** -0.5

    def objective(scaled: Array) -> tuple[float, Array]:
        free = scaled * unit
        height, slopes = VolatilityGrid.from_free(grid, free).score(returns)
        pull = (free - _PRIOR_MEANS) / _PRIOR_DEVIATIONS
        return pull @ pull / 2 - height, (pull / _PRIOR_DEVIATIONS - slopes) * unit

    # With much less noise than a step of the grid, the states could not be left.
    finest = np.log((grid[1] - grid[0]) / 4)
    limits = np.array(
        [(-9, 9), grid[[0, -1]], (-2, 9), (-0.5, 0.5), (finest, 1), (0, 6), (-0.6, 0.6)]
    )
    first = _PRIOR_MEANS.clip(*limits.T)
    found = minimize(
        objective,
        first / unit,
        jac=True,
        method="L-BFGS-B",
        bounds=limits / unit[:, None],
        options={"gtol": 0.05, "maxiter": 60},
    )
    return VolatilityGrid.from_free(grid, found.x * unit)
