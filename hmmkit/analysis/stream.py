"""Filtering observations as they arrive."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hmmkit import engine
from hmmkit.data.sequences import Sequences, as_array
from hmmkit.engine.arrays import Floats, log
from hmmkit.fitted import Fitted
from hmmkit.model import Model
from hmmkit.saved import Saved

_ONE_STEP = np.array((0, 1))


class Stream(Saved):
    """One sequence, filtered a step at a time in constant time and memory, as ``stream`` gives it.

    It holds its own copy of the model, and can be saved and resumed with `hmmkit.save`.

    Attributes
    ----------
    n_steps : int
    log_likelihood : float
        Of the observations so far.
    """

    def __init__(self, estimator: Fitted, lag: int) -> None:
        model = estimator._model.copy()
        self.n_steps, self.log_likelihood, self.lag = 0, 0.0, lag
        self._chain, self._emission = model.chain, model.emission
        self._names = vars(estimator).get("feature_names_in_")
        self._n_features = vars(estimator).get("n_features_in_")
        self._filtered: Floats = np.empty(0)  # Logarithms, in which no state underflows.
        self._recent: list[tuple[Floats, Floats, Floats | None]] = []
        self._prepare()

    def _prepare(self) -> None:
        constant = self._chain.covariate_columns() is None
        self._trellis = self._chain.trellis(None, _ONE_STEP) if constant else None

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        del state["attributes"]["_trellis"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._prepare()

    def _table(self, observation: Any) -> Any:
        """Make a table of one row."""
        names, n = self._names, self._n_features
        if isinstance(observation, pd.DataFrame):
            observation = observation.squeeze(axis=0)
        if isinstance(observation, dict | pd.Series) and names is not None:
            if absent := [name for name in names if name not in observation]:
                raise ValueError(f"The observation lacks the columns {absent}.")
            observation = [observation[name] for name in names]
        if isinstance(observation, np.ndarray):
            row = observation.reshape(1, -1)
        elif isinstance(observation, list | pd.Series) or (
            isinstance(observation, tuple) and n not in (None, 1)
        ):
            row = as_array(list(observation))[None]
        elif isinstance(observation, float | int) or observation is None:
            row = (
                np.full((1, n), None)
                if observation is None and n and n > 1
                else np.array([observation])
            )
        else:
            row = as_array([observation])
        if n is not None and row.size != n and not isinstance(observation, Mapping):
            raise ValueError(f"The observation has {row.size} features, but the model has {n}.")
        if names is not None and (self._emission.reads_names or self._trellis is None):
            return pd.DataFrame(row.reshape(1, -1), columns=names).infer_objects()
        return row

    def update(self, observation: Any) -> Floats:
        """Take in the next observation. One that is refused leaves the stream as it was.

        Parameters
        ----------
        observation : value, array of shape (n_features,), or dict or Series by column name
            None or NaN is missing.

        Returns
        -------
        ndarray of shape (n_states,)
            Each state's probability given the observations so far, as ``filter`` gives it.
        """
        chain, table = self._chain, self._table(observation)
        if self._trellis is None:
            batch = Model(chain, self._emission).read(Sequences(table))
            rows, covariates = batch.rows(), batch.covariates[0:1]
            start, moves = chain.trellis(covariates, _ONE_STEP)
        else:
            rows, covariates, (start, moves) = self._emission.encode(table), None, self._trellis
        scores = self._emission.log_likelihood(rows)[0]
        if chain.labels_ is not None:
            scores = scores.take(chain.labels_)
        joint = (moves.advance(self._filtered) if self.n_steps else log(start).ravel()) + scores
        evidence = float(np.logaddexp.reduce(joint))
        if not evidence > -np.inf:
            raise engine.ImpossibleSequenceError(0, self.n_steps)
        self._filtered = joint - evidence
        self.n_steps += 1
        self.log_likelihood += evidence
        self._recent.append((self._filtered, scores, covariates))
        del self._recent[: -1 - self.lag]
        return chain.collapse(np.exp(self._filtered))

    def smoothed(self) -> Floats:
        """Give the state probabilities of the latest steps, given all the observations so far.

        Returns
        -------
        ndarray of shape (min(lag + 1, n_steps), n_states)
            Oldest first, so that the first row is the fixed-lag estimate.
        """
        if not self._recent:
            return np.empty((0, len(self._chain.startprob_)))
        filtered, scores, covariates = zip(*self._recent, strict=True)
        loglik = np.array([filtered[0], *scores[1:]])
        offsets = np.array((0, len(loglik)))
        moves = (self._trellis or self._chain.trellis(np.vstack(covariates), offsets))[1]
        return self._chain.collapse(engine.posteriors(np.ones(moves.n_states), moves, loglik))
