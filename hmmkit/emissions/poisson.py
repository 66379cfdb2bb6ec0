"""Counts of independent events."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from hmmkit.component import TINY
from hmmkit.data.clustering import standardise
from hmmkit.emissions.exponential import Exponential, check_counts
from hmmkit.engine.arrays import Array, Floats, Ints, log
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

    _ranges = {"rates": "at least 0"}
    rates_: Floats

    def __init__(self, *, rates_init: ArrayLike | None = None) -> None:
        self.rates_init = rates_init

    @classmethod
    def from_params(cls, rates: ArrayLike) -> Self:
        """Build from `rates` of shape (n_states, n_features) or (n_states,)."""
        return cls(rates_init=rates)._adopt()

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

    def _marginal(self, column: int) -> Any:
        return stats.poisson(self.rates_[:, column])
