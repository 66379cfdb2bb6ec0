"""Heavy-tailed observations."""

import math
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats as scipy_stats
from scipy.special import digamma, gammaln

from hmmkit.emissions.base import Marginal
from hmmkit.emissions.covariance import type_of
from hmmkit.emissions.elliptical import Elliptical
from hmmkit.emissions.family import shape_statistics, shape_step
from hmmkit.emissions.quadratic import log_kernel
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.model.component import Statistics
from hmmkit.model.parameter import Parameter

_MOST_DOFS = 500.0  # No sample of a usual size tells more from a normal.


@cache
def _declare_dofs(least: float) -> Parameter:
    return Parameter("dofs", ("state",), "positive", limits=(least, _MOST_DOFS))


class StudentT(Elliptical):
    """Student's t distribution in each state, of one feature or many: a normal with heavy tails.

    Parameters
    ----------
    covariance_type : {"full", "diag", "tied", "spherical"}, default="full"
    min_dof : float, default=1
        The degrees of freedom are learned between this and 500. Above 2, variances exist.
    mean_prior, mean_precision_prior, covariance_prior, degrees_of_freedom_prior : optional
        A prior on the means and scale matrices, as in `Gaussian`. The last is not about `dofs_`.
    means_init, covariances_init, dofs_init : array, optional
        Starting values, shaped as the attributes. `dofs_init` may be one number.

    Attributes
    ----------
    means_ : ndarray of shape (n_states, n_features)
    covariances_ : ndarray
        The scale matrices, shaped as in `Gaussian`. The variance is ``dof / (dof - 2)`` times this.
    dofs_ : ndarray of shape (n_states,)
    repeated_ : ndarray of shape (n_features,), or None
        Set if one exact value, repeated at scattered steps, would have taken a state. It then says
        nothing of the state, as if it were missing. NaN for the other columns.
    """

    def __init__(
        self,
        covariance_type: str = "full",
        *,
        min_dof: float = 1.0,
        mean_prior: ArrayLike | None = None,
        mean_precision_prior: ArrayLike | None = None,
        covariance_prior: ArrayLike | None = None,
        degrees_of_freedom_prior: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        covariances_init: ArrayLike | None = None,
        dofs_init: ArrayLike | None = None,
    ) -> None:
        self.covariance_type = covariance_type
        self.min_dof = min_dof
        self.mean_prior = mean_prior
        self.mean_precision_prior = mean_precision_prior
        self.covariance_prior = covariance_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.means_init = means_init
        self.covariances_init = covariances_init
        self.dofs_init = dofs_init

    @classmethod
    def from_params(
        cls,
        means: ArrayLike,
        covariances: ArrayLike,
        dofs: ArrayLike,
        covariance_type: str | None = None,
    ) -> Self:
        """Build from known values, shaped as the attributes, or flat for one feature.

        Full and diagonal covariances are told by their shape, unless that is ambiguous.
        """
        kind = covariance_type or type_of(means, covariances)
        model = cls(kind, means_init=means, covariances_init=covariances, dofs_init=dofs)
        return model.adopt_given()

    @property
    def learns(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        """The means, the scale matrices and the degrees of freedom."""
        return *super().learns, _declare_dofs(self.min_dof)

    def _set_defaults(self, X: Floats, n_states: int) -> None:
        super()._set_defaults(X, n_states)
        self.dofs_ = np.full(n_states, max(10.0, self.min_dof))

    def _peak(self, n_seen: Floats | int) -> tuple[Floats, Floats]:
        dofs = np.asarray(self.dofs_, dtype=float)
        ratio = gammaln((dofs + n_seen) / 2) - gammaln(dofs / 2)
        return ratio - n_seen / 2 * np.log(math.pi * dofs), dofs

    def _trust(
        self, weights: Floats, distances: Floats, n_seen: Floats | int
    ) -> tuple[Floats, Statistics]:
        # NumPy is quick only along a long last axis, so time goes there.
        dofs, n_seen, shares = self.dofs_[:, None], np.transpose(n_seen), weights.T.copy()
        stretch = 1 + distances.T.copy() / dofs
        precision = (1 + n_seen / dofs) / stretch
        level = 1 + digamma((dofs + n_seen) / 2) - digamma(dofs / 2)
        slopes = (level - np.log(stretch) - precision) * (dofs / 2)
        tails = shape_statistics(shares.T, slopes.T, self.dofs_)
        return (shares * precision).T, tails | {"counts": shares.sum(axis=1)}

    def _moments(self, X: Floats, weights: Floats) -> Statistics:
        halves, _ = log_kernel(X, self.means_, self._whiteners(), None, np.empty(0))
        trusted, more = self._trust(weights, -2 * halves, X.shape[1])
        return super()._moments(X, trusted) | more

    def update(self, stats: Statistics) -> None:
        """Set the means and scales, and take a step in the degrees of freedom."""
        super().update(stats)
        self.dofs_ = shape_step(self, self.learns[2], stats)

    def _slopes(self, stats: Statistics) -> dict[str, Floats]:
        by_dofs = stats["pull"] - stats["curvature"] * np.log(self.dofs_)
        return super()._slopes(stats) | {"dofs": by_dofs}

    def _draw_noise(self, states: Ints, rng: np.random.Generator) -> Floats:
        dofs = self.dofs_[states, None]
        noise: Floats = super()._draw_noise(states, rng) * np.sqrt(dofs / rng.chisquare(dofs))
        return noise

    def _marginal(self, column: int) -> Marginal:
        return scipy_stats.t(self.dofs_, self.means_[:, column], self._scale(column))
