"""Counts that vary more than a Poisson's."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats as scipy_stats
from scipy.special import digamma

from hmmkit.data.clustering import standardise
from hmmkit.data.tables import column_means
from hmmkit.emissions.base import Marginal
from hmmkit.emissions.exponential import check_counts
from hmmkit.emissions.family import BY_FEATURE, Family, shape_statistics, shape_step
from hmmkit.engine.arrays import Array, Floats, Ints
from hmmkit.model.component import EMPTY, TINY, Statistics
from hmmkit.model.parameter import Parameter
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

    learns = (
        Parameter("means", BY_FEATURE, "positive"),
        Parameter("shapes", BY_FEATURE, "positive", limits=(1e-3, 1e15)),
    )

    def __init__(
        self, *, means_init: ArrayLike | None = None, shapes_init: ArrayLike | None = None
    ) -> None:
        self.means_init = means_init
        self.shapes_init = shapes_init

    @classmethod
    def from_params(cls, means: ArrayLike, shapes: ArrayLike) -> Self:
        """Build from arrays of shape (n_states, n_features) or (n_states,)."""
        return cls(means_init=means, shapes_init=shapes).adopt_given()

    def _check_support(self, X: Floats) -> None:
        check_counts(X, self)

    def _set_defaults(self, X: Floats, n_states: int) -> None:
        self.means_ = np.tile(column_means(X) + TINY, (n_states, 1))
        self.shapes_ = np.full(self.means_.shape, 5.0)

    def fit_labels(self, X: Floats, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Match the means, and the variances too where they are far below what the shapes give."""
        super().fit_labels(X, labels, n_states, rng)
        members = (labels[:, None] == np.arange(n_states)).T
        squares = np.nan_to_num(X - self.means_[labels]) ** 2
        variances = (members @ squares) / np.maximum(members @ (X == X).astype(float), 1)
        matched = self.means_**2 / np.maximum(variances, self.means_)
        if not (self.held_ or self.ties_):
            self.shapes_ = np.maximum(self.shapes_, matched.min(axis=0))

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
            shares = np.array(
                [np.bincount(places + 1, w, len(values) + 1)[1:] for w in weights.T]
            ).T
            sums = {"counts": shares.sum(axis=0), "sums": (shares * table).sum(axis=0)}
            columns.append(sums | shape_statistics(shares.astype(float), slopes, shape))
        return {name: np.column_stack([each[name] for each in columns]) for name in columns[0]}

    def solves_constraints(self) -> bool:
        """Tell whether states that share a mean share a shape too, which keeps it their average."""
        groups = self.ties_.get("means")
        return groups is None or np.array_equal(groups, self.ties_.get("shapes", ()))

    def update(self, stats: Statistics) -> None:
        """Set the means, and take a step in the shapes."""
        counts, sums = (self.pooled("means", stats[name]) for name in ("counts", "sums"))
        means = np.maximum(sums / np.maximum(counts, EMPTY), TINY)
        self.means_ = np.where(counts > EMPTY, means, self.means_)
        # Beyond this, the variance is a Poisson's to a thousandth or better.
        enough = np.maximum(1e6, 1e3 * self.means_.max(axis=0))
        self.shapes_ = np.minimum(shape_step(self, self.learns[1], stats), enough)

    def features(self, X: Floats) -> Floats:
        """Give the logarithms, whose spread depends little on the mean."""
        return standardise(np.log1p(X))

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        """Draw counts of shape (n_steps, n_features)."""
        shapes = self.shapes_[states]
        return rng.negative_binomial(shapes, shapes / (shapes + self.means_[states]))

    def _marginal(self, column: int) -> Marginal:
        shapes = self.shapes_[:, column]
        return scipy_stats.nbinom(shapes, shapes / (shapes + self.means_[:, column]))
