"""Positive measurements, such as lengths and durations."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import digamma, gammaln, zeta

from hmmkit.data.clustering import standardise
from hmmkit.data.tables import refuse
from hmmkit.emissions.exponential import Exponential
from hmmkit.engine.arrays import Floats, Ints

_LARGEST_SHAPE = 1e6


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

    _ranges = {"shapes": "positive", "scales": "positive"}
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
        return cls(shapes_init=shapes, scales_init=scales)._adopt()

    def _check_support(self, X: Floats) -> None:
        refuse(X, X <= 0, "Gamma takes only positive values")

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
        for _ in range(3):
            a = 1 / (1 / a + (np.log(a) - digamma(a) - gap) / (a - a * a * zeta(2, a)))
        if self._held and "scales_" in self._held:  # Then the shape solves digamma(a) = target.
            a, target = self.shapes_, mean_log - np.log(self.scales_)
            for _ in range(20):
                a = np.maximum(a - (digamma(a) - target) / zeta(2, a), a / 10)
        a = self._unless_held("shapes", a)
        return {"shapes": a, "scales": mean / a}

    def features(self, X: Floats) -> Floats:
        """Give the logarithms, whose spread does not depend on the scale."""
        return standardise(np.log(X))

    def sample(self, states: Ints, rng: np.random.Generator) -> Floats:
        """Draw values of shape (n_steps, n_features)."""
        return np.maximum(rng.gamma(self.shapes_[states], self.scales_[states]), 1e-300)

    def _marginal(self, column: int) -> Any:
        return stats.gamma(self.shapes_[:, column], scale=self.scales_[:, column])
