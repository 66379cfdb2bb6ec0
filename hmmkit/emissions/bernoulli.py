"""Observations that are yes or no."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from hmmkit.component import TINY
from hmmkit.data.tables import refuse
from hmmkit.emissions.exponential import Exponential
from hmmkit.engine.arrays import Array, Floats, Ints, log


class Bernoulli(Exponential):
    """A probability of 1, as against 0, for each state and column.

    Parameters
    ----------
    probs_init : array of shape (n_states, n_features) or (n_states,), optional
        Starting values.

    Attributes
    ----------
    probs_ : ndarray of shape (n_states, n_features)
    """

    _ranges = {"probs": "between 0 and 1"}
    _blur = 0.05
    probs_: Floats

    def __init__(self, *, probs_init: ArrayLike | None = None) -> None:
        self.probs_init = probs_init

    @classmethod
    def from_params(cls, probs: ArrayLike) -> Self:
        """Build from `probs` of shape (n_states, n_features) or (n_states,)."""
        return cls(probs_init=probs)._adopt()

    def _check_support(self, X: Floats) -> None:
        refuse(X, np.abs(X * (1 - X)) > 0, "Bernoulli takes only 0 and 1")

    def _sufficient(self, x: Floats) -> list[Floats]:
        return [x, 1 - x]

    def _natural(self) -> list[Floats]:
        return [np.zeros(self.probs_.shape), log(self.probs_), log(1 - self.probs_)]

    def _estimate(self, *averages: Floats) -> dict[str, Floats]:
        return {"probs": averages[0].clip(TINY, 1 - TINY)}

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        """Draw zeros and ones, of shape (n_steps, n_features)."""
        probs = self.probs_[states]
        return (rng.random(probs.shape) < probs).astype(int)

    def _marginal(self, column: int) -> Any:
        return stats.bernoulli(self.probs_[:, column])
