"""Counts that vary more than a Poisson's."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats as scipy_stats
from scipy.special import digamma

from hmmkit.component import TINY, Statistics
from hmmkit.data.clustering import standardise
from hmmkit.data.tables import column_means
from hmmkit.emissions.exponential import check_counts
from hmmkit.emissions.family import EMPTY, Family, scoring_statistics, scoring_step
from hmmkit.engine.arrays import Array, Floats, Ints
from hmmkit.special import log_negative_binomial


class NegativeBinomial(Family):
    """A negative binomial distribution for each state and column.

    Parameters
    ----------
    means_init, shapes_init : array of shape (n_states, n_features) or (n_states,), optional
        Starting values.

    Attributes
    ----------
    means_, shapes_ : ndarray of shape (n_states, n_features)
        The variance is ``means_ + means_**2 / shapes_``, so a large shape gives the Poisson.
    """

    _ranges = {"means": "positive", "shapes": "positive"}

    def __init__(
        self, *, means_init: ArrayLike | None = None, shapes_init: ArrayLike | None = None
    ) -> None:
        self.means_init = means_init
        self.shapes_init = shapes_init

    @classmethod
    def from_params(cls, means: ArrayLike, shapes: ArrayLike) -> Self:
        """Build from arrays of shape (n_states, n_features) or (n_states,)."""
        return cls(means_init=means, shapes_init=shapes)._adopt()

    def _check_support(self, X: Floats) -> None:
        check_counts(X, self)

    def _set_defaults(self, X: Floats, n_states: int) -> None:
        self.means_ = np.tile(column_means(X) + TINY, (n_states, 1))
        self.shapes_ = np.full(self.means_.shape, 5.0)

    def _by_value(self, X: Floats) -> Iterator[tuple[Floats, Ints, Floats, Floats]]:
        """Yield each column's distinct counts, each row's place in them or -1, and parameters."""
        for column, mean, shape in zip(X.T, self.means_.T, self.shapes_.T, strict=True):
            counts = np.nan_to_num(column, nan=-1)
            if (top := counts.max(initial=0)) < len(counts):
                values, places = np.arange(top + 1), counts.astype(np.intp)
            else:
                values, places = np.unique(counts.clip(0), return_inverse=True)
                places[counts < 0] = -1
            yield values[:, None], places, mean, shape

    def log_likelihood(self, X: Floats) -> Floats:
        """Give each row's log-probability in each state, over the values that it has."""
        out = np.zeros((len(X), len(self.means_)))
        for values, places, mean, shape in self._by_value(X):
            out += np.vstack((log_negative_binomial(values, mean, shape), 0 * mean)).take(
                places, axis=0
            )
        return out

    def statistics(self, X: Floats, weights: Floats) -> Statistics:
        """Give the weighted counts and sums, and the slope and curvature in the shapes."""
        columns = []
        for values, places, mean, shape in self._by_value(X):
            table = values * np.ones(len(mean))
            slopes = digamma(table + shape) - digamma(shape) - np.log1p(mean / shape)
            slopes = shape * (slopes + (mean - table) / (mean + shape))
            shares: Any = np.array(
                [np.bincount(places + 1, w, len(values) + 1)[1:] for w in weights.T]
            ).T
            sums = {"counts": shares.sum(axis=0), "sums": (shares * table).sum(axis=0)}
            columns.append(sums | scoring_statistics(shares, slopes, shape))
        return {name: np.column_stack([each[name] for each in columns]) for name in columns[0]}

    def update(self, stats: Statistics) -> None:
        """Set the means, and take a step in the shapes."""
        means = np.maximum(stats["sums"] / np.maximum(stats["counts"], EMPTY), TINY)
        self.means_ = np.where(stats["counts"] > EMPTY, means, self.means_)
        self.shapes_ = scoring_step(stats, self.shapes_, 1e-3, 1e6)

    def features(self, X: Floats) -> Floats:
        """Give the logarithms, whose spread depends little on the mean."""
        return standardise(np.log1p(X))

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        """Draw counts of shape (n_steps, n_features)."""
        shapes = self.shapes_[states]
        return rng.negative_binomial(shapes, shapes / (shapes + self.means_[states]))

    def _marginal(self, column: int) -> Any:
        shapes = self.shapes_[:, column]
        return scipy_stats.nbinom(shapes, shapes / (shapes + self.means_[:, column]))
