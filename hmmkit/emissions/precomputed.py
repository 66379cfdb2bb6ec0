"""Log-likelihoods that come from elsewhere."""

import numpy as np

from hmmkit.data.tables import Table, as_floats, refuse
from hmmkit.emissions.base import Emission
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.model.component import Statistics


class Precomputed(Emission):
    """`X` is the log-likelihoods themselves, of shape (n_steps, n_states), as from a network.

    -inf rules a state out, and a row of NaN is missing. Only the chain is learned, and column `k`
    is always state `k`. From a classifier's log-probabilities, subtract the logarithms of the class
    frequencies first, since the chain has those.
    """

    learns = ()
    keeps = {}
    initial_rows = 1
    nanoseconds = 0.5
    keeps_values_ = True

    def encode(self, X: Table) -> Floats:
        """Check the scores, and give a missing row zeros."""
        scores = as_floats(X, lowest=-np.inf)
        if self.n_states_ not in (None, scores.shape[1]):
            raise ValueError(
                f"X has {scores.shape[1]} columns, but Precomputed needs one for each of the "
                f"{self.n_states_} states."
            )
        if (gaps := np.isnan(scores)).any():
            rule = "A row of log-likelihoods is either whole or all NaN"
            refuse(scores, gaps & ~gaps.all(axis=1, keepdims=True), rule)
            scores = np.where(gaps, 0, scores)
        return scores

    def initialize(self, X: Floats, n_states: int, rng: np.random.Generator) -> None:
        """Do nothing, since there is nothing to learn."""

    def log_likelihood(self, X: Floats) -> Floats:
        """Give `X`."""
        return X if X.shape[1] == self.n_states_ else self.encode(X)

    def fit_labels(self, X: Floats, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Do nothing."""

    def statistics(self, X: Floats, weights: Floats) -> Statistics:
        """Give nothing."""
        return {}

    def update(self, stats: Statistics) -> None:
        """Do nothing."""
