"""Counts of independent events."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from hmmkit.data.clustering import standardise
from hmmkit.data.tables import column_means
from hmmkit.emissions.base import Marginal
from hmmkit.emissions.exponential import Exponential, check_counts
from hmmkit.emissions.family import BY_FEATURE
from hmmkit.engine.arrays import Array, Floats, Ints, log
from hmmkit.model import priors
from hmmkit.model.component import TINY, Statistics
from hmmkit.model.parameter import Parameter
from hmmkit.special import log_factorial


class Poisson(Exponential):
    """A Poisson distribution for each state and column.

    Parameters
    ----------
    mean_prior : float, or array of shape (n_features,) or (n_states, n_features), optional
    mean_precision_prior : float or array of shape (n_states,), optional
        A gamma prior on the rates: its mode, and how many steps it is worth. If only one is given,
        the other is the data's mean, or 1.
    rates_init : array of shape (n_states, n_features) or (n_states,), optional
        Starting values.

    Attributes
    ----------
    rates_ : ndarray of shape (n_states, n_features)
    """

    learns = (Parameter("rates", BY_FEATURE, "positive", limits=(0, np.inf)),)
    mean_prior: ArrayLike | None = None
    mean_precision_prior: ArrayLike | None = None
    rates_: Floats

    def __init__(
        self,
        *,
        mean_prior: ArrayLike | None = None,
        mean_precision_prior: ArrayLike | None = None,
        rates_init: ArrayLike | None = None,
    ) -> None:
        self.mean_prior = mean_prior
        self.mean_precision_prior = mean_precision_prior
        self.rates_init = rates_init

    @classmethod
    def from_params(cls, rates: ArrayLike) -> Self:
        """Build from `rates` of shape (n_states, n_features) or (n_states,)."""
        return cls(rates_init=rates).adopt_given()

    def _check_support(self, X: Floats) -> None:
        check_counts(X, self)

    def _set_defaults(self, X: Floats, n_states: int) -> None:
        super()._set_defaults(X, n_states)
        mode, weight, n = self.mean_prior, self.mean_precision_prior, X.shape[1]
        if mode is not None or weight is not None:
            mode, weight = (
                column_means(X) if mode is None else mode,
                1 if weight is None else weight,
            )
            modes = priors.read_prior("mean_prior", mode, n_states, (n,), (1,))
            weights = priors.read_prior("mean_precision_prior", weight, n_states, ())[:, None]
            priors.check_above("mean_precision_prior", weights, 0)
            if modes.min() < 0:
                raise ValueError("mean_prior cannot be negative.")
            self.prior_ = np.array(np.broadcast_arrays(weights * np.ones(n), weights * modes))

    def _sufficient(self, x: Floats) -> list[Floats]:
        return [x]

    def _natural(self) -> list[Floats]:
        return [-self.rates_, log(self.rates_)]

    def _log_base(self, x: Floats, seen: Floats) -> Floats:
        return np.asarray(-log_factorial(x).sum(axis=0))

    def _estimate(self, *averages: Floats) -> dict[str, Floats]:
        return {"rates": np.maximum(averages[0], TINY)}

    def prior_centres(self) -> dict[str, Floats]:
        """Give the prior's modes, if each state has its own."""
        if self.prior_ is None or self.prior_.shape[1:] != self.rates_.shape:
            return {}
        return {"rates": self.prior_[1] / self.prior_[0]}

    def complete_prior(self, counts: Floats) -> None:
        """Without a prior, take an exponential one whose mean is that of the states' rates."""
        if self.prior_ is None:
            usual = self.rates_.mean(axis=0, keepdims=True) + 1 / counts.sum()
            self.prior_ = np.array([1 / usual, 0 * usual])

    def draw(self, stats: Statistics, rng: np.random.Generator) -> None:
        """Draw the rates from their gamma posterior."""
        counts, sums = self._posterior(stats)
        self.rates_ = priors.leaders(self, "rates", rng.standard_gamma(sums + 1) / counts)
        self.restore_held()

    def expected_gradient(self, X: Floats, weights: Floats) -> dict[str, Floats]:
        """Differentiate by the logarithms of the rates, from the sums."""
        counts, sums = self.statistics(X, weights)["sums"]
        return {"rates": sums - counts * self.rates_}

    def features(self, X: Floats) -> Floats:
        """Give the square roots, whose spread does not depend on the rate."""
        return standardise(np.sqrt(X))

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        """Draw counts of shape (n_steps, n_features)."""
        return rng.poisson(self.rates_[states])

    def _marginal(self, column: int) -> Marginal:
        return stats.poisson(self.rates_[:, column])
