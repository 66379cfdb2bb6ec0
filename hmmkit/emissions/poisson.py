"""Counts of independent events."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from hmmkit.data.clustering import standardise
from hmmkit.emissions.base import Marginal
from hmmkit.emissions.exponential import Exponential, check_counts
from hmmkit.emissions.family import BY_FEATURE
from hmmkit.engine.arrays import Array, Floats, Ints, log
from hmmkit.model.component import TINY
from hmmkit.model.parameter import Parameter
from hmmkit.special import log_factorial


class Poisson(Exponential):
    """A Poisson distribution for each state and column.

    Parameters
    ----------
    rates_init : array of shape (n_states, n_features) or (n_states,), optional
        Starting values.

    Attributes
    ----------
    rates_ : ndarray of shape (n_states, n_features)
    """

    learns = (Parameter("rates", BY_FEATURE, "positive", limits=(0, np.inf)),)
    rates_: Floats

    def __init__(self, *, rates_init: ArrayLike | None = None) -> None:
        self.rates_init = rates_init

    @classmethod
    def from_params(cls, rates: ArrayLike) -> Self:
        """Build from `rates` of shape (n_states, n_features) or (n_states,)."""
        return cls(rates_init=rates).adopt_given()

    def _check_support(self, X: Floats) -> None:
        check_counts(X, self)

    def _sufficient(self, x: Floats) -> list[Floats]:
        return [x]

    def _natural(self) -> list[Floats]:
        return [-self.rates_, log(self.rates_)]

    def _log_base(self, x: Floats, seen: Floats) -> Floats:
        return np.asarray(-log_factorial(x).sum(axis=0))

    def _estimate(self, *averages: Floats) -> dict[str, Floats]:
        return {"rates": np.maximum(averages[0], TINY)}

    def features(self, X: Floats) -> Floats:
        """Give the square roots, whose spread does not depend on the rate."""
        return standardise(np.sqrt(X))

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        """Draw counts of shape (n_steps, n_features)."""
        return rng.poisson(self.rates_[states])

    def _marginal(self, column: int) -> Marginal:
        return stats.poisson(self.rates_[:, column])
