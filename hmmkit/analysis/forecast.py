"""Predictions of what follows a sequence."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hmmkit import engine
from hmmkit.data.batch import Batch
from hmmkit.data.sequences import Data, Sequences, Shaped, object_array
from hmmkit.emissions.blend import Blend
from hmmkit.engine.arrays import Array, Floats
from hmmkit.model import trellis
from hmmkit.model.model import Model

if TYPE_CHECKING:
    from hmmkit.estimators.base import ModelEstimator


class Forecast:
    """The distribution of the steps that follow a sequence, as ``forecast`` gives it.

    For pandas input the tables are DataFrames, indexed by the steps ahead, from 1.

    Attributes
    ----------
    states : ndarray of shape (steps, n_states)
        The probability of each state.
    mean, std : ndarray of shape (steps, n_numeric_columns)
    probs : ndarray of shape (steps, n_symbols)
        The probability of each symbol, in the order of `symbols`.
    symbols : ndarray of shape (n_symbols,)
        With several columns of symbols, these are pairs of a column and a symbol.
    """

    def __init__(
        self, model: Model, shares: Floats, rows: pd.DataFrame, names: Array, labelled: bool
    ) -> None:
        self._model, self._shares, self._rows, self._labelled = model, shares, rows, labelled
        self.states = self._output(pd.DataFrame(shares, columns=names))

    def _output(self, table: pd.DataFrame) -> Shaped:
        if not self._labelled:
            return table.to_numpy(copy=True)
        return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="ahead"))

    @cached_property
    def _blends(self) -> dict[Hashable, Blend]:
        return blends(self._model, self._rows, self._shares)

    def _numeric(self, compute: Callable[[Blend], Floats]) -> Shaped:
        columns = {label: blend for label, blend in self._blends.items() if not blend.symbolic}
        if not columns:
            raise AttributeError("Symbols have no mean or quantiles. See probs.")
        if not all(blend.is_known() for blend in columns.values()):
            raise ValueError("This forecast needs the coming inputs: pass future= to forecast.")
        return self._output(pd.DataFrame({label: compute(b) for label, b in columns.items()}))

    @property
    def mean(self) -> Shaped:
        """The mean of each numeric column."""
        return self._numeric(Blend.mean)

    @property
    def std(self) -> Shaped:
        """The standard deviation of each numeric column."""
        return self._numeric(Blend.std)

    def quantile(self, q: float | Sequence[float]) -> Shaped:
        """Give quantiles of each numeric column, for `q` strictly between 0 and 1.

        Returns
        -------
        ndarray of shape (steps, n_numeric_columns)
            For a list of levels, these are stacked along a new first axis.
        """
        if isinstance(q, Iterable) and np.ndim(q):
            tables = {level: self.quantile(level) for level in q}
            return (
                pd.concat(tables, names=["q"]) if self._labelled else np.stack([*tables.values()])
            )
        if not 0 < (share := np.asarray(q, float).item()) < 1:
            raise ValueError(f"q must be between 0 and 1, not {q}.")
        return self._numeric(lambda blend: blend.quantile(share))

    @cached_property
    def _probs(self) -> pd.DataFrame:
        tables = {label: blend.probs() for label, blend in self._blends.items() if blend.symbolic}
        if not tables:
            raise AttributeError("Only symbols have probs. See mean and quantile.")
        return pd.concat(tables, axis=1) if len(tables) > 1 else tables.popitem()[1]

    @property
    def probs(self) -> Shaped:
        """The probability of each symbol."""
        return self._output(self._probs)

    @property
    def symbols(self) -> Array:
        """The symbols."""
        return np.asarray(self._probs.columns)


def blends(model: Model, rows: pd.DataFrame, shares: Floats) -> dict[Hashable, Blend]:
    """Give the distribution of each modelled column of the user's rows."""
    marginals = model.emission.marginals(rows.iloc[:, model.split_columns(rows)[0]])
    return {label: Blend(marginal, shares) for label, marginal in marginals.items()}


def _coming_rows(past: pd.DataFrame, steps: int, future: Data) -> pd.DataFrame:
    """Give the rows after `past`, with NaN for all that `future` does not say."""
    if future is None:
        return pd.DataFrame(np.nan, range(steps), past.columns)
    given = Sequences(future, "future", check=False) if not isinstance(future, list) else None
    if given is not None and given.columns is not None:
        rows = given.given.reindex(columns=past.columns)
    else:
        rows = pd.DataFrame(np.reshape(future, (-1, past.shape[1])), columns=past.columns)
    if len(rows) != steps:
        raise ValueError(f"future has {len(rows)} rows, but steps is {steps}.")
    return rows


def forecast(estimator: "ModelEstimator", X: Data, steps: int, future: Data) -> Shaped:
    """Forecast from one sequence, or from each of many."""
    sequences, model = estimator._read(X), estimator._model.copy()
    if sequences.many:
        futures = [None] * len(sequences.given) if future is None else future
        pairs = zip(sequences.given, futures, strict=True)
        return object_array([forecast(estimator, each, steps, rows) for each, rows in pairs])

    recent = slice(max(sequences.n_steps - max(model.chain.lookback, 1), 0), None)
    past = sequences.frame(recent).set_axis(sequences.index[recent])
    rows, covariates = _coming_rows(past, steps, future), None
    if model.chain.columns is not None:
        if future is None:
            raise ValueError("This forecast needs the coming covariates: pass future= to forecast.")
        both = Sequences(pd.concat([past, rows]))
        covariates = model.read(both).covariates[slice(len(past) - 1, both.n_steps)]
        if np.isnan(covariates[1:]).all():
            raise ValueError("This forecast needs the coming covariates: pass future= to forecast.")

    inputs = model.inputs(model.read(sequences), ended=False)
    coming = Batch(None, covariates, np.array((0, steps + 1)))
    moves = trellis.of_chain(model.chain, coming, predicting=True)[1]
    now = engine.last_filtered(*inputs[:3])
    ahead = engine.predicted(now, moves, np.broadcast_to(0.0, (steps + 1, len(now))))[1:]
    return Forecast(
        model, inputs.collapse(ahead), rows, estimator.states_, sequences.are_labelled()
    )
