"""Several components of any family in each state."""

from collections.abc import Hashable
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hmmkit.checks import check_count
from hmmkit.data.clustering import cluster
from hmmkit.data.tables import Table
from hmmkit.emissions import starting
from hmmkit.emissions.base import Emission, Marginal
from hmmkit.emissions.blend import Mixed
from hmmkit.emissions.mixing import mix
from hmmkit.emissions.wrapper import Wrapper, refuse_memory
from hmmkit.engine.arrays import Array, Floats, Ints, Mask
from hmmkit.model.component import TINY, Statistics, merged
from hmmkit.model.domains import simplex_gradient
from hmmkit.model.parameter import Parameter

_MOST_COMPONENTS = 1024


class Mixture(Wrapper):
    """A mixture of `n_components` distributions in each state. With `Gaussian`, the GMM-HMM.

    Parameters
    ----------
    emission : Emission
        The components' family.
    n_components : int, default=2
    weights_init : array of shape (n_states, n_components), optional
        Starting values.

    Attributes
    ----------
    weights_ : ndarray of shape (n_states, n_components)
    emission_ : Emission
        All components; state `k` has those from ``k * n_components`` on.
    """

    learns = (Parameter("weights", ("state", "component"), "simplex"),)
    weights_: Floats

    def __init__(
        self, emission: Emission, n_components: int = 2, *, weights_init: ArrayLike | None = None
    ) -> None:
        self.emission = emission
        self.n_components = n_components
        self.weights_init = weights_init

    @classmethod
    def from_params(cls, weights: ArrayLike, emission: Emission) -> Self:
        """Build from `weights` of shape (n_states, n_components) and all the components."""
        refuse_memory(cls, emission)
        n_components = np.atleast_2d(weights).shape[1]
        mixture = cls(emission, n_components, weights_init=weights).adopt_given()
        if emission.n_states() not in (None, size := mixture.weights_.size):
            raise ValueError(f"The weights need {size} components, not {emission.n_states()}.")
        mixture.emission_ = emission.as_given()
        return mixture.as_given()

    def fanout(self) -> int:
        """Give the number of components."""
        return self.n_components

    def overlook_repeats(self, X: Table) -> bool:
        """Let the components do so."""
        return self._inner.overlook_repeats(X)

    def initialize(self, X: Table, n_states: int, rng: np.random.Generator) -> None:
        """Start from the given values, or else from clusters within clusters."""
        m = check_count("n_components", self.n_components, 1, _MOST_COMPONENTS)
        starting.begin(self._inner, X, n_states * m, rng)
        self.weights_ = np.full((n_states, m), 1 / m)
        if not starting.is_given(self._inner):
            self.fit_labels(X, cluster(self.features(X), n_states, rng), n_states, rng)

    def fit_labels(self, X: Table, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Cluster each state's rows into its components."""
        points, parts, m = self.features(X), np.full(len(labels), -1), self.n_components
        for state in np.unique(labels[labels >= 0]):
            rows = np.flatnonzero(labels == state)
            parts[rows] = state * m + cluster(points[rows], m, rng)
        self._inner.fit_labels(X, parts, n_states * m, rng)
        sizes = np.bincount(parts + 1, minlength=n_states * m + 1)[1:].reshape(-1, m)
        self._update_weights(sizes.astype(float) + 1)

    def log_likelihood(self, X: Table) -> Floats:
        """Give each row's log-density in each state."""
        return mix(self._inner.log_likelihood(X), self.weights_)

    def _shares(self, X: Table, weights: Floats) -> tuple[Floats, Floats]:
        """Share each state's weight among its components, and add that up over the rows."""
        shares = mix(self._inner.log_likelihood(X), self.weights_, weights)
        return shares, (np.ones(len(shares)) @ shares).reshape(self.weights_.shape)

    def statistics(self, X: Table, weights: Floats) -> Statistics:
        """Give the components' sizes and statistics."""
        shares, sizes = self._shares(X, weights)
        return {"sizes": sizes, "inner": self._inner.expected_statistics(X, shares)}

    def _update_weights(self, sizes: Floats) -> None:
        sizes = self.pooled("weights", sizes)
        self.weights_ = sizes / sizes.sum(axis=1, keepdims=True)
        self.restore_held()

    def update(self, stats: Statistics) -> None:
        """Set the weights and the components."""
        self._update_weights(stats["sizes"] + TINY)
        self._inner.maximize(stats["inner"])

    def expected_gradient(self, X: Table, weights: Floats) -> dict[str, Floats]:
        """Differentiate by the weights and by the components' parameters."""
        shares, sizes = self._shares(X, weights)
        own = {"weights": simplex_gradient(self.weights_, sizes, self.held_.get("weights"))}
        return merged(own, self._inner.expected_gradient(X, shares))

    def collapsed(self, counts: Floats) -> Mask:
        """Mark the states that have a collapsed component."""
        sizes = (counts[:, None] * self.weights_).ravel()
        marks = self._inner.collapsed(sizes) & (sizes > 0.5)
        return np.asarray(marks.reshape(self.weights_.shape).any(axis=1))

    def log_prior(self) -> float:
        """Give the log-prior of the weights and the components."""
        return self._inner.log_prior() + TINY * float(np.log(self.weights_ + 1e-300).sum())

    def _components(self, states: Ints, rng: np.random.Generator) -> Ints:
        passed = self.weights_.cumsum(axis=1)[states, :-1] <= rng.random((len(states), 1))
        return np.asarray(states * self.n_components + passed.sum(axis=1))

    def sample(self, states: Ints, rng: np.random.Generator) -> Table:
        """Draw a component for each step, and an observation from it."""
        return self._inner.sample(self._components(states, rng), rng)

    def fill(
        self, X: pd.DataFrame, states: Ints, ages: Ints, rng: np.random.Generator
    ) -> dict[Hashable, Array]:
        """Draw as `sample` does, given the other columns."""
        return self._inner.fill(X, self._components(states, rng), ages, rng)

    def marginals(self, X: pd.DataFrame) -> dict[Hashable, Marginal]:
        """Give the mixture for each column."""
        matrix = (
            np.eye(len(self.weights_)).repeat(self.n_components, axis=1) * self.weights_.ravel()
        )
        return {label: Mixed(matrix, inner) for label, inner in self._inner.marginals(X).items()}
