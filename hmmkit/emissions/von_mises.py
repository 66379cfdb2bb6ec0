"""Angles."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import i0e, i1e

from hmmkit.data.tables import refuse
from hmmkit.emissions.exponential import Exponential
from hmmkit.engine.arrays import Floats, Ints


class VonMises(Exponential):
    """A von Mises distribution for each state and column of angles, in radians.

    Parameters
    ----------
    means_init, concentrations_init : array of shape (n_states, n_features) or (n_states,), optional
        Starting values.

    Attributes
    ----------
    means_ : ndarray of shape (n_states, n_features)
        The mean directions, from -π to π.
    concentrations_ : ndarray of shape (n_states, n_features)
        Near 0 for any direction, and about 1 / variance when large.
    """

    _ranges = {"means": "finite", "concentrations": "at least 0"}
    means_: Floats
    concentrations_: Floats

    def __init__(
        self, *, means_init: ArrayLike | None = None, concentrations_init: ArrayLike | None = None
    ) -> None:
        self.means_init = means_init
        self.concentrations_init = concentrations_init

    @classmethod
    def from_params(cls, means: ArrayLike, concentrations: ArrayLike) -> Self:
        """Build from arrays of shape (n_states, n_features) or (n_states,)."""
        return cls(means_init=means, concentrations_init=concentrations)._adopt()

    def _check_support(self, X: Floats) -> None:
        # Any number is an angle, but a larger one is far more likely to be in degrees.
        refuse(X, np.abs(X) > 2 * np.pi + 0.01, "VonMises takes radians from -2π to 2π")

    def _sufficient(self, x: Floats) -> list[Floats]:
        return [np.cos(x), np.sin(x)]

    def _natural(self) -> list[Floats]:
        kappa = self.concentrations_
        normaliser = np.log(2 * np.pi * i0e(kappa)) + kappa
        return [-normaliser, kappa * np.cos(self.means_), kappa * np.sin(self.means_)]

    def _estimate(self, *averages: Floats) -> dict[str, Floats]:
        cos, sin = averages
        means = self._unless_held("means", np.arctan2(sin, cos))
        length = (cos * np.cos(means) + sin * np.sin(means)).clip(1e-9, 1 - 1e-5)
        # Solve I1(kappa) / I0(kappa) = length by Banerjee's first guess and Newton's method.
        kappa = length * (2 - length**2) / (1 - length**2)
        for _ in range(4):
            ratio = i1e(kappa) / i0e(kappa)
            kappa -= (ratio - length) / (1 - ratio**2 - ratio / kappa)
        return {"means": means, "concentrations": kappa}

    def features(self, X: Floats) -> Floats:
        """Give points on the circle, so that -π and π are neighbours."""
        return np.asarray(np.nan_to_num(np.hstack(self._sufficient(X))) * np.sqrt(2))

    def sample(self, states: Ints, rng: np.random.Generator) -> Floats:
        """Draw angles from -π to π, of shape (n_steps, n_features)."""
        return rng.vonmises(self.means_[states], self.concentrations_[states])

    def _marginal(self, column: int) -> Any:
        return stats.vonmises(self.concentrations_[:, column], self.means_[:, column])
