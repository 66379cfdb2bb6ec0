"""Fitting an HMM whose states are levels of volatility.

A few years of prices often have several optima of nearly equal likelihood, with very different
labels, and one bad print can swap them. So the fit is no search. It takes a fixed number of EM
steps, which makes it a smooth function of the prices, and keeps each step's weights near those
that the volatility of the surrounding month suggests.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from hmmkit import HMM, engine
from hmmkit.emissions import Emission, Gaussian, StudentT

from ..arrays import Floats
from .labels import regime_names

_MONTH = 21
_LARGEST = 6  # Times the median size of a move: four standard deviations.
_BLUR = 0.3  # The width of a group of volatilities, as a share of the spread of them all.
_ANCHOR = 0.3  # The share of each date's weight that stays with its group.
_STEPS = 20
_BLOCK = 50_000  # Rows that are summed at a time, which bounds the memory.
_FIRST_STEPS = 3  # On the groups alone, since heavy tails take a few steps to settle.
_MIN_DOF = 3.0
_PSEUDOCOUNT = 0.05  # Keeps every move possible, so that no crash has to wait its turn.
_STAY = 0.97  # At the start of the fit.
_TRACE = 1e-12  # Of each row in each regime, so that none is empty.


class Regimes(NamedTuple):
    """The parameters of a fit, in order of the returns' standard deviation."""

    shares: Floats
    transitions: Floats
    emission: Emission
    deviations: Floats

    def as_hmm(self) -> HMM:
        """Give the model with named states. New prices may begin in any of them."""
        names = regime_names(len(self.shares))
        return HMM.from_params(self.shares, self.transitions, self.emission, names)


def family(name: str, rows: pd.DataFrame) -> Emission:
    """Give the emission that a user names, once sure that it can model `rows`."""
    if name not in ("student", "gaussian"):
        raise ValueError(f'emission must be "student" or "gaussian", not {name!r}.')
    for column, values in rows.iloc[:, 1:].items():
        if not values.std() > 0:
            raise ValueError(f"The {column} is empty or never changes, so it cannot be modelled.")
    return StudentT(min_dof=_MIN_DOF) if name == "student" else Gaussian()


def fit_regimes(
    emission: Emission, rows: Floats, returns: Floats, n: int, stickiness: float
) -> Regimes:
    """Fit `n` regimes of the volatility of `returns`, in which `emission` describes `rows`.

    Parameters
    ----------
    emission : Emission
        It is fitted in place.
    rows : ndarray of shape (n_dates, n_columns)
    returns : ndarray of shape (n_dates,)
        NaN where there is none.
    n : int
    stickiness : float
        Periods of staying put that are added to each regime's count.
    """
    if not 0 <= stickiness < np.inf:
        raise ValueError(f"stickiness must be at least 0, not {stickiness!r}.")
    rows, known = np.ascontiguousarray(rows), ~np.isnan(returns)
    groups = np.full((len(rows), n), _TRACE)
    sizes = _capped(np.abs(returns[known]))
    groups[known] += _volatility_groups(sizes, n)
    weights, shares = groups, groups.sum(axis=0) / groups.sum()
    transitions = _STAY * np.eye(n) + (1 - _STAY) / n
    start_alike(emission, rows, n)
    # With tails of its own, a calmer regime could explain the largest moves best.
    emission.ties_ = {name: np.zeros(n, int) for name in emission.parameters() if name == "dofs"}
    for step in range(_STEPS):
        emission.update(_statistics(emission, rows, weights))
        if step >= _FIRST_STEPS:
            trellis = shares, transitions, emission.log_likelihood(rows)
            counts = engine.expected_counts(*trellis).moves + _PSEUDOCOUNT + stickiness * np.eye(n)
            del weights
            weights = engine.posteriors(*trellis)
            del trellis
            weights *= 1 - _ANCHOR
            weights += _ANCHOR * groups
            transitions = counts / counts.sum(axis=1, keepdims=True)
    totals = weights[known].sum(axis=0)
    deviations = np.sqrt(sizes**2 @ weights[known] / totals)
    emission.reorder(order := deviations.argsort(kind="stable"))
    transitions = transitions[np.ix_(order, order)]
    return Regimes(totals[order] / totals.sum(), transitions, emission, deviations[order])


def start_alike(emission: Emission, rows: Floats, n: int) -> None:
    """Give each of `n` states the parameters of all the rows, so that chance plays no part."""
    emission.initialize(rows[:: 1 + len(rows) // _BLOCK], 1, np.random.default_rng(0))
    emission.reorder(np.zeros(n, int))


def _statistics(emission: Emission, rows: Floats, weights: Floats) -> dict[str, Floats]:
    blocks = (slice(at, at + _BLOCK) for at in range(0, len(rows), _BLOCK))
    parts = [emission.statistics(rows[block], weights[block]) for block in blocks]
    return {name: np.sum([part[name] for part in parts], axis=0) for name in parts[0]}


def _capped(sizes: Floats) -> Floats:
    """Cap each size by those around it, or one crash would take a regime for itself."""
    usual = pd.Series(sizes).rolling(_MONTH, center=True, min_periods=1).median()
    return np.minimum(sizes, _LARGEST * usual.to_numpy())


def _volatility_groups(sizes: Floats, n: int) -> Floats:
    """Cluster the dates by soft k-means on log-volatility; of shape (n_returns, n)."""
    means = pd.Series(sizes)
    for _ in range(2):  # Two flat windows make a triangular one.
        means = means.rolling(_MONTH, center=True, min_periods=1).mean()
    levels = np.log(means.to_numpy())
    centres, width = np.quantile(levels, (np.arange(n) + 0.5) / n), _BLUR * levels.std() + _TRACE
    for _ in range(_STEPS):
        groups = softmax(-(((levels - centres[:, None]) / width) ** 2) / 2, axis=0) + _TRACE
        centres = groups @ levels / groups.sum(axis=1)
    return np.asarray(groups.T)
