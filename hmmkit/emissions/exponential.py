"""Exponential families, whose log-likelihood is one matrix product and whose statistics another."""

from abc import abstractmethod

import numpy as np

from hmmkit.component import Statistics
from hmmkit.data.tables import refuse
from hmmkit.emissions.family import EMPTY, Family
from hmmkit.engine.arrays import Floats

_NEVER = -1e290  # Stands in for the logarithm of zero, which a count of zero must cancel.


def check_counts(X: Floats, family: object) -> None:
    """Refuse values that are negative or not whole."""
    rule = f"{type(family).__name__} takes whole numbers from 0 up"
    refuse(X, (X < 0) | (np.floor(X) < X), rule)


class Exponential(Family):
    """Independent columns, each with the log-density Σ η t(x) - A + h(x).

    The hooks see columns as rows: arrays of shape (n_features, n_steps), without gaps.
    """

    @abstractmethod
    def _sufficient(self, x: Floats) -> list[Floats]:
        """Give the sufficient statistics t(x)."""

    @abstractmethod
    def _natural(self) -> list[Floats]:
        """Give -A and then each η, all of shape (n_states, n_features)."""

    @abstractmethod
    def _estimate(self, *averages: Floats) -> dict[str, Floats]:
        """Give the most likely parameters by name, from the averages of t(x)."""

    def _log_base(self, x: Floats, seen: Floats) -> Floats | None:
        """Give h(x), summed over the features that are seen."""
        return None

    def _terms(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        """Give 1 and t(x) as the rows of one matrix, zero where missing; and x, and where seen."""
        x = X.T.copy()
        gaps = np.isnan(x)
        x[gaps] = 1.0  # In every family's support.
        seen = 1.0 - gaps
        return np.concatenate([seen, *(term * seen for term in self._sufficient(x))]), x, seen

    def _set_defaults(self, X: Floats, n_states: int) -> None:
        terms = self._terms(np.vstack((X, np.ones(X.shape[1]))))[0]
        counts, *sums = np.tile(terms.sum(axis=1).reshape(-1, 1, X.shape[1]), (n_states, 1))
        for name, value in self._estimate(*(total / counts for total in sums)).items():
            setattr(self, name + "_", value)

    def log_likelihood(self, X: Floats) -> Floats:
        """Give each row's log-density in each state, over the values that it has."""
        terms, x, seen = self._terms(X)
        natural = np.hstack(self._natural())
        out: Floats = terms.T @ np.maximum(natural, _NEVER).T
        if (base := self._log_base(x, seen)) is not None:
            out += base[:, None]
        if natural.min() == -np.inf:
            out[out < _NEVER / 2] = -np.inf
        return out

    def statistics(self, X: Floats, weights: Floats) -> Statistics:
        """Give the weighted sums of 1 and of the sufficient statistics."""
        sums = self._terms(X)[0] @ weights
        return {"sums": sums.reshape(-1, X.shape[1], weights.shape[1]).mT}

    def update(self, stats: Statistics) -> None:
        """Set the parameters. Those of a state or column without any weight stay as they are."""
        counts, *sums = stats["sums"]
        filled = counts > EMPTY
        averages = (np.where(filled, total, 1) / np.where(filled, counts, 1) for total in sums)
        for name, value in self._estimate(*averages).items():
            setattr(self, name + "_", np.where(filled, value, getattr(self, name + "_")))
