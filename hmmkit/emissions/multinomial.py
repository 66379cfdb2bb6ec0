"""Counts of several outcomes that share a total."""

from collections.abc import Hashable
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats as scipy_stats

from hmmkit.data.clustering import standardise
from hmmkit.emissions import starting
from hmmkit.emissions.base import Marginal
from hmmkit.emissions.exponential import Exponential, check_counts
from hmmkit.emissions.family import BY_FEATURE
from hmmkit.engine.arrays import Array, Floats, Ints, log
from hmmkit.model.component import TINY, Statistics
from hmmkit.model.domains import simplex_gradient
from hmmkit.model.parameter import Parameter
from hmmkit.model.priors import draw_probabilities, read_pseudocount
from hmmkit.special import log_factorial


class Multinomial(Exponential):
    """Each row counts how a number of trials fell among the columns. Totals may differ by row.

    A row with gaps counts as the trials that fell in its other columns.

    Parameters
    ----------
    n_trials : int, optional
        The total for samples and forecasts; by default the data's median, or else 1.
    pseudocount : float, default=0
        Added to each state's count of each outcome: a Dirichlet prior.
    probs_init : array of shape (n_states, n_features), optional
        Starting values.

    Attributes
    ----------
    probs_ : ndarray of shape (n_states, n_features)
    """

    learns = (Parameter("probs", BY_FEATURE, "simplex"),)
    keeps = {"usual_total_": ()}
    usual_total_, pseudocount = 1, 0.0
    probs_: Floats

    def __init__(
        self,
        n_trials: int | None = None,
        *,
        pseudocount: float = 0.0,
        probs_init: ArrayLike | None = None,
    ) -> None:
        self.n_trials = n_trials
        self.pseudocount = pseudocount
        self.probs_init = probs_init

    @classmethod
    def from_params(cls, probs: ArrayLike, n_trials: int | None = None) -> Self:
        """Build from `probs` of shape (n_states, n_features), whose rows sum to 1."""
        return cls(n_trials, probs_init=probs).adopt_given()

    def _check_support(self, X: Floats) -> None:
        if X.shape[1] < 2:
            raise ValueError(
                "Multinomial takes a column for each outcome. For symbols, use Categorical."
            )
        check_counts(X, self)

    def _set_defaults(self, X: Floats, n_states: int) -> None:
        read_pseudocount(self.pseudocount)
        super()._set_defaults(X, n_states)
        self.usual_total_ = max(int(np.median(np.nansum(X, axis=1))), 1)

    def _sufficient(self, x: Floats) -> list[Floats]:
        return [x]

    def _natural(self) -> list[Floats]:
        return [np.zeros(self.probs_.shape), log(self.probs_)]

    def _log_base(self, x: Floats, seen: Floats) -> Floats:
        return np.asarray(log_factorial((x * seen).sum(axis=0)) - log_factorial(x).sum(axis=0))

    def _estimate(self, *averages: Floats) -> dict[str, Floats]:
        shares = averages[0] + TINY * 1e-3
        return {"probs": shares / shares.sum(axis=1, keepdims=True)}

    def _gaps(self, X: Floats) -> tuple[Ints, Floats, Floats]:
        """Find the rows with gaps, their totals, and each state's chance of a column they have."""
        rows = np.unique(np.flatnonzero(np.isnan(X)) // X.shape[1])
        chances = np.maximum(~np.isnan(X[rows]) @ self.probs_.T, 1e-300)
        return rows, np.nansum(X[rows], axis=1, keepdims=True), chances

    def log_likelihood(self, X: Floats) -> Floats:
        """Give each row's log-probability in each state, given its total."""
        out, (rows, totals, chances) = super().log_likelihood(X), self._gaps(X)
        out[rows] -= totals * np.log(chances)
        return out

    def statistics(self, X: Floats, weights: Floats) -> Statistics:
        """Give the weighted counts, with the expected ones in the gaps."""
        rows, totals, chances = self._gaps(X)
        unseen = (weights[rows] * totals / chances).T @ np.isnan(X[rows]) * self.probs_
        return {"counts": weights.T @ (np.nan_to_num(X) if len(rows) else X) + unseen}

    def update(self, stats: Statistics) -> None:
        """Set the probabilities in proportion to the counts."""
        counts = self.pooled("probs", stats["counts"] + self.pseudocount)
        self.probs_ = self._estimate(counts)["probs"]

    def draw(self, stats: Statistics, rng: np.random.Generator) -> None:
        """Draw the probabilities from their Dirichlet posterior."""
        draw_probabilities(self, "probs", stats["counts"] + self.pseudocount, rng)

    def log_prior(self) -> float:
        """Give the log-density of the pseudo-counts' prior, up to a constant."""
        return self.pseudocount and self.pseudocount * float(np.log(self.probs_ + 1e-300).sum())

    def expected_gradient(self, X: Floats, weights: Floats) -> dict[str, Floats]:
        """Differentiate by the probabilities, from the counts."""
        counts = self.statistics(X, weights)["counts"]
        return {"probs": simplex_gradient(self.probs_, counts, self.held_.get("probs"))}

    def features(self, X: Floats) -> Floats:
        """Give the square roots of the shares, which do not depend on the total."""
        return standardise(np.sqrt(X / np.maximum(np.nansum(X, axis=1, keepdims=True), 1)))

    def fit_labels(self, X: Floats, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Count by label, and mix in the overall frequencies so that no outcome is ruled out."""
        starting.fit_labels(self, X, labels, n_states, rng, blur=0.05)

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        """Draw counts of shape (n_steps, n_features)."""
        return rng.multinomial(self.n_trials or self.usual_total_, self.probs_[states])

    def fill(
        self, X: pd.DataFrame, states: Ints, ages: Ints, rng: np.random.Generator
    ) -> dict[Hashable, Array]:
        """Draw counts with each row's total, if it is known."""
        return dict(
            zip(X.columns, rng.multinomial(self._totals(X), self.probs_[states]).T, strict=True)
        )

    def _totals(self, X: pd.DataFrame) -> Ints:
        return np.nan_to_num(
            self.encode(X).sum(axis=1), nan=self.n_trials or self.usual_total_
        ).astype(int)

    def _marginal(self, column: int, totals: Ints | None = None) -> Marginal:
        return scipy_stats.binom(totals, self.probs_[:, column])

    def marginals(self, X: pd.DataFrame) -> dict[Hashable, Marginal]:
        """Give each column's binomial distribution, given the row's total if it is known."""
        trials = self._totals(X)[:, None]
        return {label: self._marginal(column, trials) for column, label in enumerate(X.columns)}
