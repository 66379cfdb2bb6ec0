"""What the built-in distributions of numbers share: given values, starts and checks."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from hmmkit.component import Statistics
from hmmkit.data.clustering import cluster
from hmmkit.data.tables import as_floats
from hmmkit.emissions.base import Emission
from hmmkit.engine.arrays import Floats
from hmmkit.engine.reductions import within

# A state with less weight than this keeps its parameters.
EMPTY = 1e-12
_LIMITS = {
    "finite": (-1e305, 1e305),
    "at least 0": (0, 1e305),
    "positive": (1e-305, 1e305),
    "between 0 and 1": (0, 1),
}


class Family(Emission):
    """A distribution whose parameter ``name_`` can be given as the argument ``name_init``."""

    # The parameters and their ranges. The first has the shape (n_states, n_features).
    _ranges: ClassVar[dict[str, str]]
    _rows = 3000

    @property
    def _first(self) -> str:
        return next(iter(self._ranges)) + "_"

    @abstractmethod
    def _set_defaults(self, X: Floats, n_states: int) -> None:
        """Set valid parameters, the same in each state, and anything measured from the data."""

    @abstractmethod
    def _marginal(self, column: int) -> Any:
        """Give the frozen scipy distribution of one column."""

    def _check_support(self, X: Floats) -> None:
        """Refuse values that the distribution cannot take."""

    def _shaped(self, name: str, values: Floats) -> Floats:
        """Check a given parameter, and bring it to its full shape."""
        values = values[:, None] if values.ndim == 1 else values
        if values.ndim != 2 or values.shape != getattr(self, self._first, values).shape:
            raise ValueError(
                f"{name} must have the shape (n_states, n_features) of the model and the data, "
                f"not {values.shape}."
            )
        return values

    def _adopt(self) -> Self:
        """Take on the values given to the constructor."""
        for name, allowed in self._ranges.items():
            if (given := getattr(self, name + "_init")) is not None:
                values = np.array(given, dtype=float)
                if not within(values, *_LIMITS[allowed]):
                    raise ValueError(f"{name} must be {allowed}, and not NaN.")
                setattr(self, name + "_", self._shaped(name, values))
        return self

    def encode(self, X: Any) -> Floats:
        """Convert to floats, and check the number of features and the support."""
        rows = as_floats(X)
        known = vars(self).get(self._first)
        if known is not None and known.shape[1] != rows.shape[1]:
            raise ValueError(
                f"X has {rows.shape[1]} features, but {type(self).__name__} is expecting "
                f"{known.shape[1]} features as input."
            )
        self._check_support(rows)
        return rows

    def initialize(self, X: Floats, n_states: int, rng: np.random.Generator) -> None:
        """Start from the given values, or else from clusters of the rows."""
        self._set_defaults(X, n_states)
        if not self._is_given():
            self.fit_labels(X, cluster(self.features(X), n_states, rng), n_states, rng)
        self._adopt()

    def n_states(self) -> int:
        """Give the number of states that the parameters have."""
        return len(self._fitted(self._first))

    def marginals(self, X: pd.DataFrame) -> dict[Any, Any]:
        """Give the distribution of each column."""
        return {label: self._marginal(column) for column, label in enumerate(X.columns)}


def scoring_statistics(weights: Floats, slopes: Floats, value: Floats) -> Statistics:
    """Summarise rows for a parameter that has no closed-form M-step.

    `slopes` are the derivatives of each row's log-likelihood by the parameter's logarithm. Their
    squares estimate the curvature; doubling it halves the step, which keeps EM climbing.
    """
    weighted = weights * slopes
    curvature = 2 * np.einsum("t...,t...->...", weighted, slopes)
    pull = curvature * np.log(value) + np.einsum("t...->...", weighted)
    return {"curvature": curvature, "pull": pull}


def scoring_step(stats: Statistics, value: Floats, low: float, high: float) -> Floats:
    """Move a positive parameter as `scoring_statistics` suggest, by a bounded factor."""
    now = np.log(value)
    target = (stats["pull"] + 1e-30 * now) / (stats["curvature"] + 1e-30)
    moved: Floats = (value * np.exp((target - now).clip(-0.7, 0.7))).clip(low, high)
    return moved
