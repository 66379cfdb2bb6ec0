"""Normal observations."""

from typing import Self

from numpy.typing import ArrayLike
from scipy import stats

from hmmkit.emissions.base import Marginal
from hmmkit.emissions.elliptical import Elliptical


class Gaussian(Elliptical):
    """A normal distribution in each state, of one feature or many.

    No variance falls below a floor that is measured from the data, so any unit gives the same fit.

    Parameters
    ----------
    covariance_type : {"full", "diag", "tied", "spherical"}, default="full"
        As in scikit-learn's ``GaussianMixture``.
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
        means_init: ArrayLike | None = None,
        covariances_init: ArrayLike | None = None,
    ) -> None:
        self.covariance_type = covariance_type
        self.means_init = means_init
        self.covariances_init = covariances_init

    @classmethod
    def from_params(
        cls, means: ArrayLike, covariances: ArrayLike, covariance_type: str = "full"
    ) -> Self:
        """Build from known values, shaped as the attributes, or flat for one feature."""
        return cls(covariance_type, means_init=means, covariances_init=covariances).adopt_given()

    def _marginal(self, column: int) -> Marginal:
        return stats.norm(self.means_[:, column], self._scale(column))
