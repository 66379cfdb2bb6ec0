"""What the built-in distributions of numeric columns share: starts and checks."""

from abc import abstractmethod
from collections.abc import Hashable

import numpy as np
import pandas as pd

from hmmkit.data.clustering import cluster
from hmmkit.data.tables import Table, as_floats
from hmmkit.emissions.base import Emission, Marginal
from hmmkit.emissions.starting import is_given
from hmmkit.engine.arrays import Floats
from hmmkit.model.component import Extras, Statistics
from hmmkit.model.parameter import Parameter

BY_FEATURE = ("state", "feature")


class Family(Emission):
    """A distribution whose first parameter has a value for each state and column."""

    learns: tuple[Parameter, ...] = ()
    keeps: Extras = {}
    initial_rows = 3000

    @abstractmethod
    def _set_defaults(self, X: Floats, n_states: int) -> None:
        """Set valid parameters, the same in each state, and anything measured from the data."""

    @abstractmethod
    def _marginal(self, column: int) -> Marginal:
        """Give the frozen scipy distribution of one column."""

    def _check_support(self, X: Floats) -> None:
        """Refuse values that the distribution cannot take."""

    def encode(self, X: Table) -> Floats:
        """Convert to floats, and check the number of features and the support."""
        rows, known = as_floats(X), self.__dict__.get(self.learns[0].attribute)
        if known is not None and known.shape[1] != rows.shape[1]:
            raise ValueError(
                f"X has {rows.shape[1]} features, but {type(self).__name__} is expecting "
                f"{known.shape[1]} features as input."
            )
        self._check_support(rows)
        return rows

    def initialize(self, X: Floats, n_states: int, rng: np.random.Generator) -> None:
        """Start from clusters of the rows, unless all values are given."""
        self._set_defaults(X, n_states)
        if not is_given(self):
            self.fit_labels(X, cluster(self.features(X), n_states, rng), n_states, rng)

    def marginals(self, X: pd.DataFrame) -> dict[Hashable, Marginal]:
        """Give the distribution of each column."""
        return {label: self._marginal(column) for column, label in enumerate(X.columns)}


def shape_statistics(weights: Floats, scores: Floats, value: Floats) -> Statistics:
    """Summarise rows for one positive parameter without a closed form, among others that have one.

    `scores` are the derivatives of each row's log-likelihood by the parameter's logarithm. Their
    squares estimate the curvature; doubling it halves the step, which keeps EM climbing.
    """
    weighted = weights * scores
    curvature = 2 * np.einsum("t...,t...->...", weighted, scores)
    pull = curvature * np.log(value) + np.einsum("t...->...", weighted)
    return {"curvature": curvature, "pull": pull}


def shape_step(emission: Emission, parameter: Parameter, stats: Statistics) -> Floats:
    """Move a parameter as `shape_statistics` suggest, by at most a factor of 2."""
    value = getattr(emission, parameter.attribute)
    curvature, pull = (emission.pooled(parameter.name, stats[k]) for k in ("curvature", "pull"))
    now = np.log(value)
    target = (pull + 1e-30 * now) / (curvature + 1e-30)
    moved: Floats = value * np.exp((target - now).clip(-0.7, 0.7))
    return moved.clip(*parameter.limits or (0, np.inf))
