"""A chain whose transitions depend on columns of the data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hmmkit.chains.base import Chain, start_pull
from hmmkit.chains.expanded import Derived
from hmmkit.chains.markov import Markov
from hmmkit.component import Axes, Statistics
from hmmkit.data.tables import column_means
from hmmkit.engine import Lazy, Transitions
from hmmkit.engine.arrays import Floats, Ints

_RIDGE = 1e-6  # Keeps the logits finite when a covariate separates the moves perfectly.
_LARGEST_STEP = 2.0


class Covariates(Derived):
    """Each row of the transitions is a multinomial logistic function of some columns of `X`.

    The covariates in row `t` drive the move into step `t`, and the emission does not see them. A
    missing covariate takes its mean in the training data. With ``start="stationary"``, a sequence
    starts in the stationary distribution of its first row's matrix.

    Parameters
    ----------
    columns : name, position or list of those
    base : Markov, optional
        Constraints, and priors for the plain chain from which the fit starts.

    Attributes
    ----------
    logits_ : ndarray of shape (n_states, n_states, 1 + n_covariates)
        The intercept and slopes of the log-odds of each move against staying, or against the first
        allowed move if staying is forbidden.
    transmat_ : ndarray of shape (n_states, n_states)
        The transitions at the covariates' means.
    """

    _constant = ("_centre", "_scale", "_allowed", "_free")

    def __init__(self, columns: Any, base: Markov | None = None) -> None:
        self.columns = columns
        self.base = base

    def covariate_columns(self) -> Any:
        """Name the columns that drive the transitions."""
        return self.columns

    @property
    def transmat_(self) -> Floats:
        """The transitions at the covariates' means."""
        return np.asarray(self.transmat_at(self._centre[None])[0])

    def transmat_at(self, covariates: Any) -> Floats:
        """Give the transitions for `covariates` of shape (n_rows, n_covariates).

        Returns
        -------
        ndarray of shape (n_rows, n_states, n_states)
        """
        z = np.asarray(covariates, dtype=float).reshape(-1, len(self._centre))
        z = np.where(np.isnan(z), self._centre, z).T
        # Time runs along the last axis, where NumPy is quick.
        scores = (
            self.logits_[:, :, 1:] @ z
            + np.where(self._allowed, self.logits_[:, :, 0], -np.inf)[:, :, None]
        )
        odds = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -200))
        odds *= self._allowed[:, :, None]
        return np.ascontiguousarray((odds / odds.sum(axis=1, keepdims=True)).transpose(2, 0, 1))

    def initialize(self, plain: Chain, covariates: Floats | None) -> None:
        """Start as the plain chain, with no slopes."""
        assert covariates is not None
        transmat, self._centre = self._start_from(plain), column_means(covariates)
        spread = np.sqrt(column_means((covariates - self._centre) ** 2))
        self._scale = np.where(
            spread > 1e-12 * np.abs(self._centre), spread, np.abs(self._centre) + 1
        )
        n, self._allowed = len(transmat), transmat > 0
        reference = np.eye(n, dtype=bool)[(self._allowed * (1 + np.eye(n))).argmax(axis=1)]
        self._free = self._allowed & ~reference
        logs = np.log(np.maximum(transmat, 1e-4))
        self.logits_ = np.zeros((n, n, 1 + len(self._centre)))
        self.logits_[:, :, 0] = (logs - logs[reference][:, None]) * self._free

    def trellis(self, covariates: Any, offsets: Ints) -> tuple[Floats, Transitions]:
        """Give the engine's start probabilities, and a matrix for each step."""
        n, n_steps, start = len(self.startprob_), int(offsets[-1]), self.startprob_
        if self.tied_:
            begins = offsets[:-1].clip(max=n_steps - 1).tolist()
            first = self.transmat_at(np.vstack([covariates[t : t + 1] for t in begins]))
            start = start_pull(first, np.zeros(n))[0]
        return start, Transitions(Lazy((n_steps, n, n), lambda t: self.transmat_at(covariates[t])))

    def _standard(self) -> Floats:
        """Give the matrix that turns `logits_` into those of standardised covariates."""
        matrix = np.diag(np.append(1, self._scale))
        matrix[1:, 0] = self._centre
        return matrix

    def statistics(
        self, covariates: Floats, posteriors: Floats, moves: Floats, starts: Ints
    ) -> Statistics:
        """Give the quadratic that matches the expected log-likelihood at the present logits."""
        n, transmats = len(self.startprob_), self.transmat_at(covariates)
        z = np.c_[
            np.ones(len(covariates)), np.nan_to_num((covariates - self._centre) / self._scale)
        ]
        into = slice(1, 1 + len(moves))
        expected = transmats[into] * np.einsum("tij->ti", moves)[:, :, None]
        slope = np.tensordot(moves - expected, z[into], (0, 0))
        if self.tied_:
            pull = start_pull(transmats[starts], posteriors[starts])[1]
            slope += np.tensordot(transmats[starts] * pull, z[starts], (0, 0))
        spread = expected[:, :, :, None] * (np.eye(n) - transmats[into, :, None, :])
        products = z[into, :, None] * z[into, None, :]
        curvature = np.tensordot(spread, products, (0, 0)).transpose(0, 1, 3, 2, 4)
        now = self.logits_ @ self._standard()
        return {"curvature": curvature, "pull": slope + np.einsum("ijakb,ikb->ija", curvature, now)}

    def update(self, stats: Statistics) -> None:
        """Take a bounded Newton step in each row's logits."""
        standard = self._standard()
        logits = self.logits_ @ standard
        for i, free in enumerate(self._free):
            size = logits[i, free].size
            curvature = stats["curvature"][i][free][:, :, free].reshape(size, size)
            target = np.linalg.solve(
                curvature + _RIDGE * np.eye(size), stats["pull"][i, free].ravel()
            )
            step = target.reshape(logits[i, free].shape) - logits[i, free]
            logits[i, free] += step / max(1, np.abs(step).max(initial=0) / _LARGEST_STEP)
        self.logits_ = logits @ np.linalg.inv(standard)
        if self.tied_:
            self.startprob_ = start_pull(self.transmat_, stats["first"])[0]
        else:
            self._update_start(stats["first"])

    def log_prior(self) -> float:
        """Give the log-density of the ridge."""
        return -_RIDGE / 2 * float(np.square(self.logits_ @ self._standard()).sum())

    def n_parameters(self) -> int:
        """Count the free logits."""
        free = self._free.sum() * self.logits_.shape[2] * (1 - self._held_share("logits"))
        return int(round(free) + self._free_starts())

    def _axes(self, states: Sequence[Any], columns: pd.Index) -> Axes:
        """Label the logits by the covariates' names."""
        return {"startprob": [states], "logits": [states, states, ["intercept", *columns]]}

    def reorder(self, order: Ints) -> None:
        """Renumber the states."""
        super().reorder(order)
        both = np.ix_(order, order)
        self.logits_, self._allowed, self._free = (
            self.logits_[both],
            self._allowed[both],
            self._free[both],
        )
