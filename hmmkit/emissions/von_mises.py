"""Angles."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import i0e, i1e

from hmmkit.data.tables import column_means, refuse
from hmmkit.emissions.base import Marginal
from hmmkit.emissions.exponential import Exponential, check_spread, narrowest
from hmmkit.emissions.family import BY_FEATURE
from hmmkit.engine.arrays import Floats, Ints, Mask
from hmmkit.model.parameter import Parameter

_LARGEST = 1e12  # The log-density is a difference of terms of about the concentration.
_ASYMPTOTIC = 1e4  # From here on a series is better than the differences that would refine it.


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

    learns = (
        Parameter("means", BY_FEATURE, "angle"),
        Parameter("concentrations", BY_FEATURE, "positive", limits=(0, _LARGEST)),
    )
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
        return cls(means_init=means, concentrations_init=concentrations).adopt_given()

    def _check_support(self, X: Floats) -> None:
        # Any number is an angle, but a larger one is far more likely to be in degrees.
        refuse(X, np.abs(X) > 2 * np.pi + 0.01, "VonMises takes radians from -2π to 2π")

    def _set_defaults(self, X: Floats, n_states: int) -> None:
        check_spread(_spreads(_centred_points(X)).round(14), 1e-5, self)
        super()._set_defaults(X, n_states)

    def _sufficient(self, x: Floats) -> list[Floats]:
        return _cos_and_sin(x)

    def _natural(self) -> list[Floats]:
        kappa = self.concentrations_
        normaliser = np.log(2 * np.pi * i0e(kappa)) + kappa
        return [-normaliser, kappa * np.cos(self.means_), kappa * np.sin(self.means_)]

    def _estimate(self, *averages: Floats) -> dict[str, Floats]:
        cos, sin = averages
        means = self._unless_held("means", np.arctan2(sin, cos))
        length = (cos * np.cos(means) + sin * np.sin(means)).clip(1e-9, 1 - 0.5 / _LARGEST)
        # Solve I1(kappa) / I0(kappa) = length by Banerjee's first guess and Newton's method.
        rough = np.minimum(length, 1 - 0.5 / _ASYMPTOTIC)
        kappa = rough * (2 - rough**2) / (1 - rough**2)
        for _ in range(4):
            ratio = i1e(kappa) / i0e(kappa)
            kappa -= (ratio - rough) / (1 - ratio**2 - ratio / kappa)
        kappa = np.where(rough < length, 0.5 / (1 - length) + 0.25, kappa)
        return {"means": means, "concentrations": np.minimum(kappa, _LARGEST)}

    def collapsed(self, counts: Floats) -> Mask:
        """Mark the states whose concentration has reached its limit."""
        return narrowest(self.concentrations_, _LARGEST)

    def features(self, X: Floats) -> Floats:
        """Give points on the circle, so that -π and π are neighbours, with a spread of about 1."""
        return on_circle(X)

    def sample(self, states: Ints, rng: np.random.Generator) -> Floats:
        """Draw angles from -π to π, of shape (n_steps, n_features)."""
        return rng.vonmises(self.means_[states], self.concentrations_[states])

    def _marginal(self, column: int) -> Marginal:
        return stats.vonmises(self.concentrations_[:, column], self.means_[:, column])


def on_circle(X: Floats) -> Floats:
    """Give angles as centred points of the plane, with a spread of about 1."""
    points = _centred_points(X)
    return np.hstack([*(points / np.maximum(_spreads(points), 1e-300) * np.sqrt(2))])


def _cos_and_sin(x: Floats) -> list[Floats]:
    """Take both from the tangent of the half angle, which NumPy has far faster than either."""
    tangent = np.tan(x / 2)
    scale = 2 / (1 + tangent * tangent)
    return [scale - 1, scale * tangent]


def _centred_points(X: Floats) -> Floats:
    """Give the cosines and the sines less their means, and 0 where missing."""
    return np.nan_to_num([part - column_means(part) for part in _cos_and_sin(X)])


def _spreads(points: Floats) -> Floats:
    return np.sqrt(np.square(points).sum(axis=0).mean(axis=0))
