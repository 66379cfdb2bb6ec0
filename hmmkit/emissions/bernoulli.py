"""Observations that are yes or no."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from hmmkit.data.tables import refuse
from hmmkit.emissions import starting
from hmmkit.emissions.base import Marginal
from hmmkit.emissions.exponential import Exponential
from hmmkit.emissions.family import BY_FEATURE
from hmmkit.engine.arrays import Array, Floats, Ints, log
from hmmkit.model import priors
from hmmkit.model.component import TINY, Statistics
from hmmkit.model.parameter import Parameter


class Bernoulli(Exponential):
    """A probability of 1, as against 0, for each state and column.

    Parameters
    ----------
    pseudocount : float, default=0
        Added to each state's count of ones and of zeros: a beta prior.
    probs_init : array of shape (n_states, n_features) or (n_states,), optional
        Starting values.

    Attributes
    ----------
    probs_ : ndarray of shape (n_states, n_features)
    """

    learns = (Parameter("probs", BY_FEATURE, "probability"),)
    pseudocount = 0.0
    probs_: Floats

    def __init__(self, *, pseudocount: float = 0.0, probs_init: ArrayLike | None = None) -> None:
        self.pseudocount = pseudocount
        self.probs_init = probs_init

    @classmethod
    def from_params(cls, probs: ArrayLike) -> Self:
        """Build from `probs` of shape (n_states, n_features) or (n_states,)."""
        return cls(probs_init=probs).adopt_given()

    def _check_support(self, X: Floats) -> None:
        refuse(X, np.abs(X * (1 - X)) > 0, "Bernoulli takes only 0 and 1")

    def _set_defaults(self, X: Floats, n_states: int) -> None:
        super()._set_defaults(X, n_states)
        if priors.read_pseudocount(self.pseudocount):
            self.prior_ = np.multiply.outer([2, 1, 1], np.full((1, X.shape[1]), self.pseudocount))

    def _sufficient(self, x: Floats) -> list[Floats]:
        return [x, 1 - x]

    def _natural(self) -> list[Floats]:
        return [np.zeros(self.probs_.shape), log(self.probs_), log(1 - self.probs_)]

    def _estimate(self, *averages: Floats) -> dict[str, Floats]:
        return {"probs": averages[0].clip(TINY, 1 - TINY)}

    def draw(self, stats: Statistics, rng: np.random.Generator) -> None:
        """Draw the probabilities from their beta posterior."""
        _, ones, zeros = self._posterior(stats)
        self.probs_ = priors.leaders(self, "probs", rng.beta(ones + 1, zeros + 1))
        self.restore_held()

    def expected_gradient(self, X: Floats, weights: Floats) -> dict[str, Floats]:
        """Differentiate by the log-odds, from the counts."""
        counts, ones, _ = self.statistics(X, weights)["sums"]
        return {"probs": ones - counts * self.probs_}

    def fit_labels(self, X: Floats, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Count by label, and mix in the overall frequencies so that no outcome is ruled out."""
        starting.fit_labels(self, X, labels, n_states, rng, blur=0.05)

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        """Draw zeros and ones, of shape (n_steps, n_features)."""
        probs = self.probs_[states]
        return (rng.random(probs.shape) < probs).astype(int)

    def _marginal(self, column: int) -> Marginal:
        return stats.bernoulli(self.probs_[:, column])
