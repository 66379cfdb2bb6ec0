"""Many heavy-tailed features that move together through a few common factors."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats as scipy_stats
from scipy.special import digamma, gammaln

from hmmkit.emissions.base import Marginal
from hmmkit.emissions.family import BY_FEATURE, Family, shape_statistics, shape_step
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.model.component import Statistics
from hmmkit.model.parameter import Parameter

_FIRST_DOF = 8.0
_MOST_DOF = 500.0
_LEAST_NOISE = 1e-4  # Of a feature's variance. Two copies of one feature would leave none.
_PRIOR_ROWS = 1e-6  # Keeps a feature's values in a state that never sees it.


class _Posterior(NamedTuple):
    """What each row says about its factors in one state."""

    means: Floats  # (n_steps, n_factors)
    covariances: Floats  # (n_patterns, n_factors, n_factors), for each pattern of missing values
    distances: Floats  # (n_steps,), squared and Mahalanobis
    log_determinants: Floats  # (n_patterns,)


class _Rows(NamedTuple):
    """Rows with zeros for what is missing, and the distinct patterns of what is seen."""

    values: Floats
    seen: Floats
    patterns: Floats
    pattern_of: Ints


def _rows(X: Floats) -> _Rows:
    seen = ~np.isnan(X)
    packed = np.ascontiguousarray(np.packbits(seen, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, pattern_of = np.unique(keys, return_index=True, return_inverse=True)
    return _Rows(np.where(seen, X, 0), seen.astype(float), seen[firsts].astype(float), pattern_of)


def _outer(rows: Floats) -> Floats:
    return rows[:, :, None] * rows[:, None, :]


class FactorStudentT(Family):
    """Student's t whose scale matrix is ``loadings @ loadings.T + diag(noises)`` in each state.

    Its parameters and its time grow linearly with the features, however many values are missing.

    Parameters
    ----------
    n_factors : int, default=1
        At most the number of features less one are used, which allows any matrix.
    min_dof : float, default=1
        The degrees of freedom are learned between this and 500. Above 2, variances exist.

    Attributes
    ----------
    means_, noises_ : ndarray of shape (n_states, n_features)
    loadings_ : ndarray of shape (n_states, n_features, n_factors)
    dofs_ : ndarray of shape (n_states,)

    References
    ----------
    McLachlan, Bean and Ben-Tovim Jones (2007), "Extension of the mixture of factor analyzers model
    to incorporate the multivariate t-distribution".
    Liu, Rubin and Wu (1998), "Parameter expansion to accelerate EM: the PX-EM algorithm".
    """

    means_: Floats
    loadings_: Floats
    noises_: Floats
    dofs_: Floats

    def __init__(self, n_factors: int = 1, *, min_dof: float = 1.0) -> None:
        self.n_factors = n_factors
        self.min_dof = min_dof

    @property
    def learns(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        """The means, the two parts of the scale matrices, and the degrees of freedom."""
        return (
            Parameter("means", BY_FEATURE),
            Parameter("loadings", (*BY_FEATURE, "factor")),
            Parameter("noises", BY_FEATURE, "positive"),
            Parameter("dofs", ("state",), "positive", limits=(self.min_dof, _MOST_DOF)),
        )

    def scale_matrices(self) -> Floats:
        """Give each state's scale matrix, of shape (n_states, n_features, n_features)."""
        diagonals = self.noises_[:, :, None] * np.eye(self.noises_.shape[1])
        return np.asarray(self.loadings_ @ self.loadings_.mT + diagonals)

    def _set_defaults(self, X: Floats, n_states: int) -> None:
        """Start from the principal components."""
        if not isinstance(self.n_factors, int | np.integer) or self.n_factors < 1:
            raise ValueError(f"n_factors must be a whole number from 1, not {self.n_factors!r}.")
        table, n_factors = pd.DataFrame(X), max(min(self.n_factors, X.shape[1] - 1), 1)
        deviations = table.std().where(table.std() > 0, 1).to_numpy()
        values, vectors = np.linalg.eigh(table.corr().fillna(0).to_numpy())
        # Half of each variance starts as noise: EM is slow to raise a noise that is near zero.
        loadings = vectors[:, -n_factors:] * np.sqrt(values[-n_factors:].clip(_LEAST_NOISE) / 2)
        spreads = np.tile(deviations, (n_states, 1))
        self.means_ = np.tile(table.mean().fillna(0), (n_states, 1))
        self.loadings_ = spreads[:, :, None] * loadings
        self.noises_ = spreads**2 / 2
        self.dofs_ = np.full(n_states, max(_FIRST_DOF, self.min_dof))

    def _posterior(self, rows: _Rows, state: int) -> _Posterior:
        """Invert only matrices of the factors' size, by Woodbury's identity."""
        loadings, noises = self.loadings_[state], self.noises_[state]
        offsets = (rows.values - self.means_[state]) * rows.seen
        precisions = np.tensordot(rows.patterns / noises, _outer(loadings), 1)
        precisions += np.eye(loadings.shape[1])
        covariances, pulls = np.linalg.inv(precisions), offsets @ (loadings / noises[:, None])
        means = np.einsum("tij,tj->ti", covariances[rows.pattern_of], pulls)
        distances = offsets**2 @ (1 / noises) - np.einsum("ti,ti->t", means, pulls)
        log_determinants = np.linalg.slogdet(precisions)[1] + rows.patterns @ np.log(noises)
        return _Posterior(means, covariances, distances.clip(0), log_determinants)

    def log_likelihood(self, X: Floats) -> Floats:
        """Give each row's log-density in each state, over the features that it has."""
        rows, columns = _rows(X), []
        n_seen = rows.patterns.sum(axis=1)
        for state, dof in enumerate(self.dofs_):
            posterior, power = self._posterior(rows, state), (dof + n_seen) / 2
            peaks = gammaln(power) - gammaln(dof / 2) - n_seen / 2 * np.log(np.pi * dof)
            peaks -= posterior.log_determinants / 2
            falls = power[rows.pattern_of] * np.log1p(posterior.distances / dof)
            columns.append(peaks[rows.pattern_of] - falls)
        return np.column_stack(columns)

    def statistics(self, X: Floats, weights: Floats) -> Statistics:
        """Sum what each feature's regression on the factors needs, in each state."""
        rows = _rows(X)
        states = [self._sums(rows, state, weights[:, state]) for state in range(len(self.dofs_))]
        return {name: np.array([sums[name] for sums in states]) for name in states[0]}

    def _sums(self, rows: _Rows, state: int, weights: Floats) -> Statistics:
        posterior, dof, n_seen = self._posterior(rows, state), self.dofs_[state], rows.seen.sum(1)
        weights = weights * (n_seen > 0)
        trust = (dof + n_seen) / (dof + posterior.distances)  # Outliers count for less.
        inputs = np.column_stack((np.ones(len(weights)), posterior.means))
        trusted = inputs * (weights * trust)[:, None]
        products = trusted[:, :, None] * inputs[:, None, :]
        products[:, 1:, 1:] += weights[:, None, None] * posterior.covariances[rows.pattern_of]
        # The slope of the log-likelihood in log(dof).
        slopes = digamma((dof + n_seen) / 2) - digamma(dof / 2) + 1 - trust
        slopes = (slopes - np.log1p(posterior.distances / dof)) * dof / 2
        return {
            "counts": weights @ rows.seen,
            "squares": (weights * trust) @ rows.values**2,
            "crosses": rows.values.T @ trusted,
            "products": np.tensordot(rows.seen.T, products, 1),
            "moments": products.sum(axis=0),
            "rows": weights.sum(),
        } | shape_statistics(weights, slopes, dof)

    def update(self, stats: Statistics) -> None:
        """Regress each feature on the factors, and take a step in the degrees of freedom."""
        old = np.concatenate((self.means_[:, :, None], self.loadings_), axis=2)
        ridge = _PRIOR_ROWS * np.eye(old.shape[2])
        crosses = stats["crosses"] + _PRIOR_ROWS * old
        fitted = np.linalg.solve(stats["products"] + ridge, crosses[..., None])[..., 0]
        squares = stats["squares"] + _PRIOR_ROWS * (self.noises_ + (old**2).sum(axis=2))
        noises = (squares - (fitted * crosses).sum(axis=2)) / (stats["counts"] + _PRIOR_ROWS)

        # Let the factors have a mean and a covariance, and fold those into the loadings.
        rows, moments = stats["rows"], stats["moments"] + ridge
        centres = moments[:, 0, 1:] / moments[:, :1, 0]
        spread = moments[:, 1:, 1:] - moments[:, :1, :1] * _outer(centres)
        roots = np.linalg.cholesky(spread / (rows + _PRIOR_ROWS)[:, None, None])
        # Likewise the mean of the trust, which the model takes to be 1.
        trust = (moments[:, 0, 0] / (rows + _PRIOR_ROWS))[:, None]
        self.means_ = fitted[:, :, 0] + (fitted[:, :, 1:] @ centres[:, :, None])[:, :, 0]
        self.loadings_ = fitted[:, :, 1:] @ roots / np.sqrt(trust)[:, :, None]
        common = (self.loadings_**2).sum(axis=2)
        self.noises_ = np.maximum(noises / trust, _LEAST_NOISE * np.maximum(common, self.noises_))
        self.dofs_ = shape_step(self, self.learns[3], stats)

    def n_parameters(self) -> int:
        """Count the free parameters; a rotation of the factors changes nothing."""
        n_states, n, k = self.loadings_.shape
        spare = max(k * (k - 1) // 2, n * (k + 1) - n * (n + 1) // 2)
        matrices = len(set(self.ties_.get("loadings", range(n_states))))
        return super().n_parameters() - ("loadings" not in self.held_) * matrices * int(spare)

    def sample(self, states: Ints, rng: np.random.Generator) -> Floats:
        """Draw a row for each of `states`."""
        factors = rng.standard_normal((len(states), self.loadings_.shape[2], 1))
        common = (self.loadings_[states] @ factors)[:, :, 0]
        normal = rng.normal(common, np.sqrt(self.noises_[states]))
        dofs = self.dofs_[states, None]
        return np.asarray(self.means_[states] + normal * np.sqrt(dofs / rng.chisquare(dofs)))

    def _marginal(self, column: int) -> Marginal:
        squares = (self.loadings_[:, column] ** 2).sum(axis=1) + self.noises_[:, column]
        return scipy_stats.t(self.dofs_, self.means_[:, column], np.sqrt(squares))
