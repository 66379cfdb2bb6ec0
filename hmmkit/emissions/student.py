"""Heavy-tailed observations."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats as scipy_stats
from scipy.special import digamma, gammaln

from hmmkit.component import Statistics
from hmmkit.emissions.elliptical import Elliptical
from hmmkit.emissions.family import scoring_statistics, scoring_step
from hmmkit.engine.arrays import Floats, Ints


class StudentT(Elliptical):
    """Student's t distribution in each state, of one feature or many: a normal with heavy tails.

    Parameters
    ----------
    covariance_type : {"full", "diag", "tied", "spherical"}, default="full"
    min_dof : float, default=1
        The degrees of freedom are learned between this and 500. Above 2, variances exist.
    means_init, covariances_init, dofs_init : array, optional
        Starting values, shaped as the attributes. `dofs_init` may be one number.

    Attributes
    ----------
    means_ : ndarray of shape (n_states, n_features)
    covariances_ : ndarray
        The scale matrices, shaped as in `Gaussian`. The variance is ``dof / (dof - 2)`` times this.
    dofs_ : ndarray of shape (n_states,)
    """

    _ranges = {"means": "finite", "covariances": "finite", "dofs": "positive"}

    def __init__(
        self,
        covariance_type: str = "full",
        *,
        min_dof: float = 1.0,
        means_init: ArrayLike | None = None,
        covariances_init: ArrayLike | None = None,
        dofs_init: ArrayLike | None = None,
    ) -> None:
        self.covariance_type = covariance_type
        self.min_dof = min_dof
        self.means_init = means_init
        self.covariances_init = covariances_init
        self.dofs_init = dofs_init

    @classmethod
    def from_params(
        cls,
        means: ArrayLike,
        covariances: ArrayLike,
        dofs: ArrayLike,
        covariance_type: str = "full",
    ) -> Self:
        """Build from known values, shaped as the attributes, or flat for one feature."""
        model = cls(covariance_type, means_init=means, covariances_init=covariances, dofs_init=dofs)
        return model._adopt()

    def _not_telling(self) -> tuple[str, ...]:
        return *super()._not_telling(), "dofs_init"

    def _set_defaults(self, X: Floats, n_states: int) -> None:
        super()._set_defaults(X, n_states)
        self.dofs_ = np.full(n_states, max(10.0, self.min_dof))

    def _shaped(self, name: str, values: Floats) -> Floats:
        if name != "dofs":
            return super()._shaped(name, values)
        if values.shape not in ((), self.means_.shape[:1]):
            raise ValueError(
                f"dofs must be one number, or one a state, not of shape {values.shape}."
            )
        return np.full(len(self.means_), values)

    def _dofs(self) -> Floats:
        return np.asarray(self.dofs_, dtype=float)

    def _log_constant(self, n_seen: Any) -> Any:
        half = self.dofs_ / 2
        return gammaln(half + n_seen / 2) - gammaln(half) - n_seen / 2 * np.log(2 * math.pi * half)

    def _trust(self, weights: Floats, distances: Floats, n_seen: Any) -> tuple[Floats, Statistics]:
        # NumPy is quick only along a long last axis, so time goes there.
        dofs, n_seen, shares = self.dofs_[:, None], np.transpose(n_seen), weights.T.copy()
        stretch = 1 + distances.T.copy() / dofs
        precision = (1 + n_seen / dofs) / stretch
        level = 1 + digamma((dofs + n_seen) / 2) - digamma(dofs / 2)
        slopes = (level - np.log(stretch) - precision) * (dofs / 2)
        tails = scoring_statistics(shares.T, slopes.T, self.dofs_)
        return (shares * precision).T, tails | {"counts": shares.sum(axis=1)}

    def _moments(self, X: Floats, weights: Floats) -> Statistics:
        halves, _ = self._log_kernel(X, None, np.empty(0))
        trusted, more = self._trust(weights, -2 * halves, X.shape[1])
        return super()._moments(X, trusted) | more

    def update(self, stats: Statistics) -> None:
        """Set the means and scales, and take a step in the degrees of freedom."""
        super().update(stats)
        self.dofs_ = scoring_step(stats, self.dofs_, self.min_dof, 500)

    def _draw_noise(self, states: Ints, rng: np.random.Generator) -> Floats:
        dofs = self.dofs_[states, None]
        noise: Floats = super()._draw_noise(states, rng) * np.sqrt(dofs / rng.chisquare(dofs))
        return noise

    def _marginal(self, column: int) -> Any:
        return scipy_stats.t(self.dofs_, self.means_[:, column], self._scale(column))
