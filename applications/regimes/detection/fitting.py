"""Fitting an HMM whose states are levels of volatility."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hmmkit import HMM
from hmmkit.chains import Markov
from hmmkit.emissions import Gaussian, StudentT

from ..arrays import Array
from .labels import regime_names

_MONTH = 21
_MIN_DOF = 3.0
_PSEUDOCOUNT = 0.05  # Keeps every move possible, so that no crash has to wait its turn.


class Regimes(NamedTuple):
    """A fitted HMM, and the returns' figures in each of its states."""

    hmm: HMM
    means: Array
    deviations: Array
    shares: Array


def fit_regimes(
    rows: pd.DataFrame, returns: Array, n: int, emission: str, stickiness: float
) -> Regimes:
    """Fit `n` regimes to `rows`, and order them by the deviation of `returns`.

    One start from the quantiles of monthly volatility gives the same answer every time, and
    regimes that last. Random starts often find a state that holds single outliers.
    """
    if emission not in ("student", "gaussian"):
        raise ValueError(f'emission must be "student" or "gaussian", not {emission!r}.')
    for name, column in rows.iloc[:, 1:].items():
        if not column.std() > 0:
            raise ValueError(f"The {name} is empty or never changes, so it cannot be modelled.")
    means, covariances = _starting_values(rows, n)
    given: dict[str, Any] = {"means_init": means, "covariances_init": covariances}
    family = (
        StudentT(min_dof=_MIN_DOF, dofs_init=10, **given)
        if emission == "student"
        else Gaussian(**given)
    )
    hmm = HMM(
        family,
        n,
        chain=Markov(stickiness=stickiness, pseudocount=_PSEUDOCOUNT),
        transmat_init=0.97 * np.eye(n) + 0.03 / n,
        tol=1e-6,
    ).fit(rows)

    known = ~np.isnan(returns)
    weights, returns = hmm.predict_proba(rows).to_numpy()[known] + 1e-12, returns[known]
    sizes = weights.sum(axis=0)
    means = returns @ weights / sizes
    deviations = np.sqrt(np.maximum(returns**2 @ weights / sizes - means**2, 0))
    order = deviations.argsort(kind="stable")
    shares = (sizes / sizes.sum())[order]
    return Regimes(_reordered(hmm, order, shares), means[order], deviations[order], shares)


def _starting_values(rows: pd.DataFrame, n: int) -> tuple[Array, Array]:
    moved = rows[rows["return"].notna()]
    level = moved["return"].abs().rolling(_MONTH, center=True, min_periods=1).mean()
    groups = [moved.iloc[members] for members in np.array_split(np.argsort(level.to_numpy()), n)]
    means = [group.mean().fillna(rows.mean()) for group in groups]
    floor = 1e-3 * rows.var() + 1e-12 * rows.mean() ** 2
    return np.array(means), np.array([np.diag(group.var().fillna(0) + floor) for group in groups])


def _reordered(hmm: HMM, order: Array, shares: Array) -> HMM:
    """Rebuild a model with its states in order and named. New prices may begin in any of them."""
    fitted: Any = hmm.emission_
    values = {name: value[order] for name, value in fitted.parameters().items()}
    emission = type(fitted).from_params(**values)
    transitions = hmm.transmat_[np.ix_(order, order)]
    return HMM.from_params(shares, transitions, emission, regime_names(len(order)))
