"""Normal observations."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from hmmkit.emissions import wishart
from hmmkit.emissions.base import Marginal
from hmmkit.emissions.covariance import type_of
from hmmkit.emissions.elliptical import Elliptical
from hmmkit.model.component import Statistics
from hmmkit.model.memo import derived


class Gaussian(Elliptical):
    """A normal distribution in each state, of one feature or many.

    No variance falls below a floor that is measured from the data, so any unit gives the same fit.

    Parameters
    ----------
    covariance_type : {"full", "diag", "tied", "spherical"}, default="full"
        As in scikit-learn's ``GaussianMixture``.
    mean_prior : float, or array of shape (n_features,) or (n_states, n_features), optional
    mean_precision_prior : float or array of shape (n_states,), optional
        A normal prior on the means: its centre, and how many steps it is worth. If only one is
        given, the other is the data's mean, or 1.
    covariance_prior : float or array, optional
    degrees_of_freedom_prior : float or array of shape (n_states,), optional
        An inverse Wishart prior on the covariances, as in ``BayesianGaussianMixture``. The scale
        has the shape of one state's covariance or of all; a number is that much on the diagonal,
        and the default is the data's variances. `HMM` finds the mode of the precisions.
    means_init, covariances_init : array, optional
        Starting values, shaped as the attributes.

    Attributes
    ----------
    means_ : ndarray of shape (n_states, n_features)
    covariances_ : ndarray
        Of shape (n_states, n_features, n_features) if full, (n_states, n_features) if diag,
        (n_features, n_features) if tied and (n_states,) if spherical.
    repeated_ : ndarray of shape (n_features,), or None
        Set if one exact value, repeated at scattered steps, would have taken a state. It then says
        nothing of the state, as if it were missing. NaN for the other columns.
    """

    nanoseconds = 0.5

    def __init__(
        self,
        covariance_type: str = "full",
        *,
        mean_prior: ArrayLike | None = None,
        mean_precision_prior: ArrayLike | None = None,
        covariance_prior: ArrayLike | None = None,
        degrees_of_freedom_prior: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        covariances_init: ArrayLike | None = None,
    ) -> None:
        self.covariance_type = covariance_type
        self.mean_prior = mean_prior
        self.mean_precision_prior = mean_precision_prior
        self.covariance_prior = covariance_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.means_init = means_init
        self.covariances_init = covariances_init

    @classmethod
    def from_params(
        cls, means: ArrayLike, covariances: ArrayLike, covariance_type: str | None = None
    ) -> Self:
        """Build from known values, shaped as the attributes, or flat for one feature.

        Full and diagonal covariances are told by their shape, unless that is ambiguous.
        """
        kind = covariance_type or type_of(means, covariances)
        return cls(kind, means_init=means, covariances_init=covariances).adopt_given()

    @derived("origins_")
    def _completed(self) -> Statistics:
        return self._imagined()

    def draw(self, stats: Statistics, rng: np.random.Generator) -> None:
        """Draw the means and covariances from their normal-Wishart posterior."""
        if self.held_ or "means" in self.ties_:
            raise NotImplementedError
        self.means_, self.covariances_ = wishart.draw(self, self._completed(), stats, rng)

    def _marginal(self, column: int) -> Marginal:
        return stats.norm(self.means_[:, column], self._scale(column))
