"""Positive measurements, such as lengths and durations."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import digamma, gammaln, zeta

from hmmkit.data.clustering import standardise
from hmmkit.data.tables import column_means, refuse
from hmmkit.emissions.base import Marginal
from hmmkit.emissions.exponential import Exponential, check_spread, narrowest
from hmmkit.emissions.family import BY_FEATURE
from hmmkit.engine.arrays import Floats, Ints, Mask
from hmmkit.model.parameter import Parameter

_LARGEST_SHAPE = 1e12  # The log-density is a difference of terms of about this size.
_ASYMPTOTIC = (
    1e5  # From here on the first guess is better than the differences that would refine it.
)


class Gamma(Exponential):
    """A gamma distribution for each state and column, with the mean ``shapes_ * scales_``.

    Parameters
    ----------
    shapes_init, scales_init : array of shape (n_states, n_features) or (n_states,), optional
        Starting values.

    Attributes
    ----------
    shapes_, scales_ : ndarray of shape (n_states, n_features)
    """

    learns = (
        Parameter("shapes", BY_FEATURE, "positive", limits=(1e-300, _LARGEST_SHAPE)),
        Parameter("scales", BY_FEATURE, "positive"),
    )
    shapes_: Floats
    scales_: Floats

    def __init__(
        self, *, shapes_init: ArrayLike | None = None, scales_init: ArrayLike | None = None
    ) -> None:
        self.shapes_init = shapes_init
        self.scales_init = scales_init

    @classmethod
    def from_params(cls, shapes: ArrayLike, scales: ArrayLike) -> Self:
        """Build from arrays of shape (n_states, n_features) or (n_states,)."""
        return cls(shapes_init=shapes, scales_init=scales).adopt_given()

    def _check_support(self, X: Floats) -> None:
        refuse(X, X <= 0, "Gamma takes only positive values (and ZeroInflated zeros too)")

    def _set_defaults(self, X: Floats, n_states: int) -> None:
        means = column_means(X) + 1e-300
        check_spread(np.sqrt(column_means((X / means - 1) ** 2)).round(14), 1e-5, self)
        super()._set_defaults(X, n_states)

    def _sufficient(self, x: Floats) -> list[Floats]:
        return [x, np.log(x)]

    def _natural(self) -> list[Floats]:
        shapes, scales = self.shapes_, self.scales_
        return [-gammaln(shapes) - shapes * np.log(scales), -1 / scales, shapes - 1]

    def _estimate(self, *averages: Floats) -> dict[str, Floats]:
        mean, mean_log = averages
        gap = np.maximum(np.log(mean) - mean_log, 0.5 / _LARGEST_SHAPE)
        # Solve log(a) - digamma(a) = gap by Minka's first guess and Newton's method in 1 / a.
        a = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        rough, gap = np.minimum(a, _ASYMPTOTIC), np.maximum(gap, 0.5 / _ASYMPTOTIC)
        for _ in range(3):
            rough = 1 / (
                1 / rough
                + (np.log(rough) - digamma(rough) - gap) / (rough - rough**2 * zeta(2, rough))
            )
        a = np.where(a < _ASYMPTOTIC, rough, a)
        if (scales := self.held_.get("scales")) is not None:  # Then digamma(a) = target.
            given, target = self.shapes_, mean_log - np.log(self.scales_)
            for _ in range(20):
                given = np.maximum(given - (digamma(given) - target) / zeta(2, given), given / 10)
            a = np.where(np.isnan(scales), a, given)
        a = self._unless_held("shapes", a)
        return {"shapes": a, "scales": mean / a}

    def expected_gradient(self, X: Floats, weights: Floats) -> dict[str, Floats]:
        """Differentiate by the logarithms of the shapes and scales, from the sums."""
        counts, sums, logs = self.statistics(X, weights)["sums"]
        shapes, scales = self.shapes_, self.scales_
        by_shapes = shapes * (logs - counts * (digamma(shapes) + np.log(scales)))
        return {"shapes": by_shapes, "scales": sums / scales - counts * shapes}

    def collapsed(self, counts: Floats) -> Mask:
        """Mark the states whose shape has reached its limit."""
        return narrowest(self.shapes_, _LARGEST_SHAPE)

    def features(self, X: Floats) -> Floats:
        """Give the logarithms, whose spread does not depend on the scale."""
        return standardise(np.log(X))

    def sample(self, states: Ints, rng: np.random.Generator) -> Floats:
        """Draw values of shape (n_steps, n_features)."""
        return np.maximum(rng.gamma(self.shapes_[states], self.scales_[states]), 1e-300)

    def _marginal(self, column: int) -> Marginal:
        return stats.gamma(self.shapes_[:, column], scale=self.scales_[:, column])
