"""Filtering observations as they arrive."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hmmkit import engine
from hmmkit.data.batch import INDEX, Batch
from hmmkit.data.sequences import Data, Sequences, as_array
from hmmkit.data.tables import Table
from hmmkit.engine.arrays import Floats, log
from hmmkit.engine.transitions import prepare
from hmmkit.model.model import Model
from hmmkit.persistence.format import Saved

if TYPE_CHECKING:
    from hmmkit.estimators.base import ModelEstimator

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

    def __init__(self, estimator: "ModelEstimator", lag: int) -> None:
        model = estimator._model.copy()
        self.n_steps, self.log_likelihood, self.lag = 0, 0.0, lag
        self.chain_, self.emission_ = model.chain, model.emission
        self.feature_names_in_ = vars(estimator).get("feature_names_in_")
        self.n_features_in_ = vars(estimator).get("n_features_in_")
        # For each of the latest steps: the logarithms of the filter, in which no state underflows;
        # the log-likelihoods; and the chain's row.
        self.recent_: list[tuple[Floats, Floats, Floats | None]] = []
        self.earlier_rows_: list[Table] = []  # As many as the model looks back.

    @cached_property
    def _model(self) -> Model:
        return Model(self.chain_, self.emission_)

    @cached_property
    def _lookback(self) -> int:
        return max(self.chain_.lookback, self.emission_.lookback)

    @cached_property
    def _constant(self) -> tuple[Floats, engine.Transitions] | None:
        return self._trellis(None) if self.chain_.columns is None else None

    def _trellis(self, covariates: Floats | None) -> tuple[Floats, engine.Transitions]:
        offsets = _ONE_STEP if covariates is None else np.array((0, len(covariates)))
        start, moves = self._model.trellis(Batch(None, covariates, offsets))
        return start, prepare(moves)

    def _table(self, observation: Data) -> Table:
        """Make a table of one row."""
        names, n, label = self.feature_names_in_, self.n_features_in_, None
        if isinstance(observation, pd.DataFrame):
            observation = observation.squeeze(axis=0)
        if isinstance(observation, pd.Series):
            label = [observation.name]
        if isinstance(observation, dict | pd.Series):
            names = (
                list(observation.keys())
                if names is None and self.chain_.columns is not None
                else names
            )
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
        elif observation is None:
            row = np.full((1, n or 1), None)
        else:
            row = as_array([observation])
        if n is not None and row.size != n and not isinstance(observation, Mapping):
            raise ValueError(f"The observation has {row.size} features, but the model has {n}.")
        if self._constant is None or (names is not None and self.emission_.reads_names):
            table = pd.DataFrame(row.reshape(1, -1), label, names).infer_objects()
            if label is None and INDEX in self.chain_.positions(table):
                raise ValueError("The chain reads the index, so pass a row of a DataFrame.")
            return table
        return row

    def update(self, observation: Data) -> Floats:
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
        plain = (
            type(observation) is float
            and self.n_features_in_ in (None, 1)
            and not self.emission_.reads_names
            and self.chain_.columns is None
        )
        table, model = (
            np.array(observation, ndmin=2) if plain else self._table(observation),
            self._model,
        )
        if self._lookback or self._constant is None:
            tables = [*self.earlier_rows_, table]
            joined = (
                pd.concat(tables)
                if isinstance(table, pd.DataFrame)
                else np.vstack([t.reshape(1, -1) for t in tables])
            )
            batch, last = model.read(Sequences(joined)), slice(len(tables) - 1, len(tables))
            rows = batch.observations[last]
            covariates = None if batch.covariates is None else batch.covariates[last]
        else:
            rows, covariates = self.emission_.encode(table), None
        start, moves = self._constant or self._trellis(covariates)
        scores = self.emission_.log_likelihood(rows)
        if self.chain_.recorded_ is not None:
            scores = self.chain_.screened(scores)
        scores = model.expanded(scores)[0]
        before = self.recent_[-1][0] if self.n_steps else None
        joint = (log(start).ravel() if before is None else moves.advance(before)) + scores
        evidence = float(np.logaddexp.reduce(joint))
        if not evidence > -np.inf:
            raise engine.ImpossibleSequenceError(0, self.n_steps)
        self.n_steps += 1
        self.log_likelihood += evidence
        self.recent_.append((filtered := joint - evidence, scores, covariates))
        del self.recent_[: -1 - self.lag]
        if self._lookback:
            self.earlier_rows_ = [*self.earlier_rows_, table][-self._lookback :]
        return model.collapse(np.exp(filtered))

    def smoothed(self) -> Floats:
        """Give the state probabilities of the latest steps, given all the observations so far.

        Returns
        -------
        ndarray of shape (min(lag + 1, n_steps), n_states)
            Oldest first, so that the first row is the fixed-lag estimate.
        """
        if not self.recent_:
            return np.empty((0, self._model.n_states))
        filtered, scores, covariates = zip(*self.recent_, strict=True)
        moves = (self._constant or self._trellis(np.vstack(covariates)))[1]
        loglik = np.array([filtered[0], *scores[1:]])
        return self._model.collapse(engine.posteriors(np.ones(moves.n_states), moves, loglik))
