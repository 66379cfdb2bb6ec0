"""Predictions of what follows a sequence."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hmmkit import engine
from hmmkit.data.sequences import object_array
from hmmkit.data.tables import as_floats
from hmmkit.emissions.blend import Blend
from hmmkit.engine.arrays import Floats, allocate
from hmmkit.fitted import Fitted
from hmmkit.model import Model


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
        self, model: Model, shares: Floats, rows: pd.DataFrame, names: Any, labelled: bool
    ) -> None:
        self._model, self._shares, self._rows, self._labelled = model, shares, rows, labelled
        self.states = self._output(pd.DataFrame(shares, columns=names))

    def _output(self, table: pd.DataFrame) -> Any:
        if not self._labelled:
            return table.to_numpy(copy=True)
        return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="ahead"))

    @cached_property
    def _blends(self) -> dict[Any, Blend]:
        return blends(self._model, self._rows, self._shares)

    def _numeric(self, compute: Callable[[Blend], Floats]) -> Any:
        columns = {label: blend for label, blend in self._blends.items() if not blend.symbolic}
        if not columns:
            raise AttributeError("Symbols have no mean or quantiles. See probs.")
        if any(np.isnan(blend.quantile(0.5)).any() for blend in columns.values()):
            raise ValueError("This forecast needs the coming inputs: pass future= to forecast.")
        return self._output(pd.DataFrame({label: compute(b) for label, b in columns.items()}))

    @property
    def mean(self) -> Any:
        """The mean of each numeric column."""
        return self._numeric(Blend.mean)

    @property
    def std(self) -> Any:
        """The standard deviation of each numeric column."""
        return self._numeric(Blend.std)

    def quantile(self, q: Any) -> Any:
        """Give quantiles of each numeric column, for `q` strictly between 0 and 1.

        Returns
        -------
        ndarray of shape (steps, n_numeric_columns)
            For a list of levels, these are stacked along a new first axis.
        """
        if np.ndim(q):
            tables = {level: self.quantile(level) for level in q}
            return (
                pd.concat(tables, names=["q"]) if self._labelled else np.stack([*tables.values()])
            )
        if not 0 < q < 1:
            raise ValueError(f"q must be between 0 and 1, not {q}.")
        return self._numeric(lambda blend: blend.quantile(q))

    @cached_property
    def _probs(self) -> pd.DataFrame:
        tables = {label: blend.probs() for label, blend in self._blends.items() if blend.symbolic}
        if not tables:
            raise AttributeError("Only symbols have probs. See mean and quantile.")
        return pd.concat(tables, axis=1) if len(tables) > 1 else tables.popitem()[1]

    @property
    def probs(self) -> Any:
        """The probability of each symbol."""
        return self._output(self._probs)

    @property
    def symbols(self) -> Any:
        """The symbols."""
        return self._probs.columns.to_numpy()


def blends(model: Model, rows: pd.DataFrame, shares: Floats) -> dict[Any, Blend]:
    """Give the distribution of each modelled column of the user's rows."""
    marginals = model.emission.marginals(rows.iloc[:, model.split_columns(rows)[0]])
    return {label: Blend(marginal, shares) for label, marginal in marginals.items()}


def forecast(estimator: Fitted, X: Any, steps: int, future: Any) -> Any:
    """Forecast from one sequence, or from each of many."""
    sequences, model = estimator._read(X), estimator._model.copy()
    if sequences.many:
        pairs = zip(
            sequences.given,
            [None] * len(sequences.given) if future is None else future,
            strict=True,
        )
        return object_array([forecast(estimator, each, steps, rows) for each, rows in pairs])

    columns = sequences.frame(slice(0, 1)).columns
    rows, covariates = pd.DataFrame(np.nan, range(steps), columns), None
    if isinstance(future, pd.DataFrame):
        rows = future.reindex(columns=columns)
    elif future is not None:
        rows = pd.DataFrame(np.reshape(future, (-1, len(columns))), columns=columns)
    if len(rows) != steps:
        raise ValueError(f"future has {len(rows)} rows, but steps is {steps}.")
    if taken := model.split_columns(rows)[1]:
        covariates = as_floats(rows.iloc[:, taken])
        if np.isnan(covariates).all():
            raise ValueError("This forecast needs the coming covariates: pass future= to forecast.")

    shares = engine.last_filtered(*model.inputs(model.read(sequences), ended=False)[:3])
    moves = model.chain.trellis(covariates, np.array((0, steps)))[1]
    ahead = allocate((steps, len(shares)))
    for step in range(steps):
        matrix = moves.values[step : step + 1][0] if moves.varying else moves.values
        shares = ahead[step] = shares @ matrix
    labelled = isinstance(X, pd.Series | pd.DataFrame)
    return Forecast(model, model.chain.collapse(ahead), rows, estimator.states_, labelled)
