"""Several components of any family in each state."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from hmmkit.checks import check_count, check_probabilities
from hmmkit.component import TINY, Axes, Statistics
from hmmkit.data.clustering import cluster
from hmmkit.emissions.base import Emission
from hmmkit.emissions.blend import Mixed
from hmmkit.engine.arrays import Array, Floats, Ints, log


class Mixture(Emission):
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

    def __init__(
        self, emission: Emission, n_components: int = 2, *, weights_init: ArrayLike | None = None
    ) -> None:
        self.emission = emission
        self.n_components = n_components
        self.weights_init = weights_init

    @classmethod
    def from_params(cls, weights: ArrayLike, emission: Emission) -> Self:
        """Build from `weights` of shape (n_states, n_components) and all the components."""
        weights = check_probabilities("weights", weights, 2)
        if emission.n_states() not in (None, weights.size):
            raise ValueError(
                f"The weights need {weights.size} components, not {emission.n_states()}."
            )
        mixture = cls(emission._as_given(), weights.shape[1], weights_init=weights)
        mixture.weights_, mixture.emission_ = weights.copy(), emission._as_given()
        return mixture

    @property
    def reads_names(self) -> bool:  # type: ignore[override]
        """Whether the components pick columns by name."""
        return self.emission.reads_names

    @property
    def _inner(self) -> Emission:
        if "emission_" not in vars(self):
            self.emission_: Emission = clone(self.emission)
        return self.emission_

    def _children(self) -> dict[str, Any]:
        """Give the components, whose parameters go by their own names."""
        return {"": self._inner}

    def survey(self, X: Any) -> Statistics | None:
        """Survey as the components do."""
        return self._inner.survey(X)

    def prepare(self, found: Statistics) -> None:
        """Prepare the components."""
        self._inner.prepare(found)

    def encode(self, X: Any) -> Any:
        """Encode as the components do."""
        return self._inner.encode(X)

    def features(self, X: Any) -> Floats:
        """Give the components' features."""
        return self._inner.features(X)

    def _is_given(self) -> bool:
        """Tell whether the components have starting values."""
        return self.emission._is_given()

    def _as_given(self) -> Self:
        """Give a copy whose arguments hold the present weights and components."""
        twin = super()._as_given()
        twin.emission = self._inner._as_given()
        return twin

    def initialize(self, X: Any, n_states: int, rng: np.random.Generator) -> None:
        """Start from the given values, or else from clusters within clusters."""
        shape = n_states, check_count("n_components", self.n_components)
        self._inner._begin(X, shape[0] * shape[1], rng)
        self.weights_ = np.full(shape, 1 / shape[1])
        if not self._is_given():
            self.fit_labels(X, cluster(self.features(X), n_states, rng), n_states, rng)
        if self.weights_init is not None:
            self.weights_ = check_probabilities("weights", self.weights_init, 2)
            if self.weights_.shape != shape:
                raise ValueError(f"weights must have the shape {shape}, not {self.weights_.shape}.")

    def fit_labels(self, X: Any, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Cluster each state's rows into its components."""
        points, parts, m = self.features(X), np.full(len(labels), -1), self.n_components
        for state in np.unique(labels[labels >= 0]):
            rows = np.flatnonzero(labels == state)
            parts[rows] = state * m + cluster(points[rows], m, rng)
        self._inner.fit_labels(X, parts, n_states * m, rng)
        sizes = np.bincount(parts + 1, minlength=n_states * m + 1)[1:].reshape(-1, m) + 1.0
        self.weights_ = sizes / sizes.sum(axis=1, keepdims=True)

    def _joint(self, X: Any) -> tuple[Floats, Floats, Floats]:
        """Give scaled densities of shape (n_components, n_steps, n_states), their sum and scale."""
        scores = self._inner.log_likelihood(X).reshape(len(X), *self.weights_.shape)
        joint = scores.transpose(2, 0, 1).copy()
        top = np.maximum(joint.max(axis=0), -1e300)
        joint -= top
        np.exp(joint, out=joint)
        joint *= self.weights_.T[:, None]
        return joint, joint.sum(axis=0), top

    def log_likelihood(self, X: Any) -> Floats:
        """Give each row's log-density in each state."""
        _, total, top = self._joint(X)
        # Dividing by the weights' own sum leaves exact zeros for a missing row.
        return top + log(total / self.weights_.T.copy().sum(axis=0))

    def statistics(self, X: Any, weights: Floats) -> Statistics:
        """Share each state's weight among its components."""
        joint, total, _ = self._joint(X)
        joint *= weights / np.maximum(total, 1e-300)
        shares = joint.transpose(1, 2, 0).reshape(len(X), self.weights_.size)
        return {"sizes": np.einsum("mtk->km", joint), "inner": self._inner.statistics(X, shares)}

    def update(self, stats: Statistics) -> None:
        """Set the weights and the components."""
        sizes = stats["sizes"] + TINY
        self.weights_ = sizes / sizes.sum(axis=1, keepdims=True)
        self._inner.update(stats["inner"])

    def log_prior(self) -> float:
        """Give the log-prior of the weights and the components."""
        return self._inner.log_prior() + TINY * float(np.log(self.weights_ + 1e-300).sum())

    def n_states(self) -> int:
        """Give the number of states."""
        return len(self._fitted("weights_"))

    def _free_values(self) -> dict[str, int]:
        """Count the free weights."""
        return {"weights": self.weights_.size - len(self.weights_)}

    def reorder(self, order: Ints) -> None:
        """Renumber the states, each with its components."""
        self.weights_ = self.weights_[order]
        self._inner.reorder(np.arange(self.weights_.size).reshape(len(order), -1)[order].ravel())

    def _hold(self, name: str, states: Array) -> None:
        """Keep the weights, or a parameter of the components, in some states."""
        super()._hold(name, states if name == "weights" else states.repeat(self.n_components))

    def _axes(self, states: Sequence[Any], columns: pd.Index) -> Axes:
        """Label the components by their state and number."""
        numbers = range(self.n_components)
        parts = [f"{state}/{number}" for state in states for number in numbers]
        return {"weights": [states, numbers]} | self._inner._axes(parts, columns)

    def sample(self, states: Ints, rng: np.random.Generator) -> Any:
        """Draw a component for each step, and an observation from it."""
        passed = self.weights_.cumsum(axis=1)[states, :-1] <= rng.random((len(states), 1))
        return self._inner.sample(states * self.n_components + passed.sum(axis=1), rng)

    def marginals(self, X: pd.DataFrame) -> dict[Any, Any]:
        """Give the mixture for each column."""
        matrix = (
            np.eye(len(self.weights_)).repeat(self.n_components, axis=1) * self.weights_.ravel()
        )
        return {label: Mixed(matrix, inner) for label, inner in self._inner.marginals(X).items()}
