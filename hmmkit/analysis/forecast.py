"""Predictions of what follows a sequence."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from hmmkit import engine
from hmmkit.data.batch import INDEX, Batch
from hmmkit.data.sequences import Data, Sequences, Shaped, ages, object_array
from hmmkit.emissions.blend import Blend, Outlook
from hmmkit.engine.arrays import Array, Floats, Ints, Sparse
from hmmkit.model import memory
from hmmkit.model.model import Model

if TYPE_CHECKING:
    from hmmkit.estimators.base import ModelEstimator

_LONGEST_GAP = 10_000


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

    def __init__(self, ahead: "_Ahead", names: Array, labelled: bool) -> None:
        self._ahead, self._labelled = ahead, labelled
        self.states = self._output(pd.DataFrame(ahead.model.collapse(ahead.shares), columns=names))

    def _output(self, table: pd.DataFrame) -> Shaped:
        if not self._labelled:
            return table.to_numpy(copy=True)
        return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="ahead"))

    @cached_property
    def _blends(self) -> dict[Hashable, Blend]:
        return self._ahead.blends()

    def _columns(self, symbolic: bool) -> dict[Hashable, Blend]:
        found = {label: b for label, b in self._blends.items() if b.symbolic == symbolic}
        if not all(blend.is_known() for blend in found.values()):
            raise ValueError("This forecast needs the coming inputs: pass future= to forecast.")
        return found

    def _numeric(self, compute: Callable[[Blend], Floats]) -> Shaped:
        columns = self._columns(symbolic=False)
        if not columns:
            raise AttributeError("Symbols have no mean or quantiles. See probs.")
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
        tables = {label: blend.probs() for label, blend in self._columns(symbolic=True).items()}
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
    """Give the distribution of each modelled column of the user's rows.

    For an emission with a `lookback`, the rows are consecutive and indexed by their ages.
    """
    marginals = model.emission.marginals(rows.iloc[:, model.split_columns(rows)[0]])
    return {label: Blend(marginal, shares) for label, marginal in marginals.items()}


def blends_in_state(
    model: Model, table: pd.DataFrame, offsets: Ints, state: int, rows: Ints
) -> dict[Hashable, Blend]:
    """Give the distributions at some of the user's rows, if the chain stayed in one state."""
    steady = (memory.runs(model.n_states, model.emission.memory) == state).all(axis=1)
    if not model.emission.lookback:
        return blends(model, table.iloc[rows], np.tile(steady * 1.0, (len(rows), 1)))
    shares = np.broadcast_to(steady * 1.0, (len(table), len(steady)))
    found = blends(model, table.set_axis(ages(offsets)), shares)
    return {label: blend.take(rows) for label, blend in found.items()}


class _Ahead(NamedTuple):
    """The latest rows and the coming ones, with the engine's probabilities for each."""

    model: Model
    past: pd.DataFrame
    coming: pd.DataFrame
    covariates: Floats | None  # of both
    filtered: Floats
    shares: Floats

    def moves(self, row: int) -> Sparse:
        """Give the transitions into a row, counted from the first of the past."""
        rows = None if self.covariates is None else self.covariates[row : row + 1]
        found = self.model.chain.transitions(rows)
        matrix, wide = found if rows is None else found[0], self.model.widening()
        return sparse.csr_array(matrix if wide is None else wide.moves(matrix))

    def blends(self) -> dict[Hashable, Blend]:
        """Give the distribution of each modelled column at the coming rows."""
        model, n_past = self.model, len(self.past)
        if not model.emission.lookback:
            return blends(model, self.coming, model.for_emission(self.shares))
        rows = pd.concat([self.past, self.coming], ignore_index=True)
        own = rows.iloc[:, model.split_columns(rows)[0]]
        shares = model.for_emission(np.vstack((self.filtered, self.shares)))
        choices, found = model.for_emission(np.eye(self.shares.shape[1])), {}
        for label, marginal in (marginals := model.emission.marginals(own)).items():
            if (chosen := Blend(marginal, choices)).recursive is None:
                found[label] = Blend(marginal, shares).take(slice(n_past, None))
            elif label not in found:
                found |= chosen.recursive.unroll(Outlook(self.filtered, self.moves), chosen.shares)
        return {label: found[label] for label in marginals}


def _coming_rows(model: Model, past: pd.DataFrame, steps: int, future: Data) -> pd.DataFrame:
    """Give the rows after `past`, with NaN for all that `future` does not say."""
    if future is None:
        return pd.DataFrame(np.nan, range(steps), past.columns)
    if isinstance(future, pd.Index | Mapping):
        future = (
            pd.DataFrame(index=future) if isinstance(future, pd.Index) else pd.DataFrame(future)
        )
    if isinstance(future, pd.Series) and (past.shape[1] == 1 or future.name in [*past.columns]):
        future = future.to_frame(past.columns[0] if past.shape[1] == 1 else future.name)
    given = None if isinstance(future, list) else Sequences(future, "future", check=False)
    if given is not None and given.columns is not None:
        rows = given.given.reindex(columns=past.columns)
        needed = past.columns[[at for at in model.chain.positions(past) if at != INDEX]]
        if lacking := [label for label in needed if label not in given.columns]:
            raise ValueError(f"future lacks the columns {lacking}, which the chain reads.")
    else:
        cells = np.reshape(future, (-1, past.shape[1]))
        index = future.index if isinstance(future, pd.DataFrame) else None
        rows = pd.DataFrame(cells, index, past.columns)
    if steps not in (1, len(rows)) or not len(rows):
        raise ValueError(f"future has {len(rows)} rows, but steps is {steps}.")
    return rows


def forecast(estimator: "ModelEstimator", X: Data, steps: int, future: Data) -> Shaped:
    """Forecast from one sequence, or from each of many."""
    sequences, model = estimator._read(X), estimator._model.copy()
    if sequences.many:
        futures = [None] * len(sequences.given) if future is None else future
        pairs = zip(sequences.given, futures, strict=True)
        return object_array([forecast(estimator, each, steps, rows) for each, rows in pairs])

    lookback, end = model.emission.lookback, sequences.n_steps
    # An emission that reads its own past goes on from before any gap in that.
    gaps = lookback and sequences.frame(slice(max(end - lookback, 0), end)).isna().any(axis=None)
    n_past = min(max(lookback + _LONGEST_GAP * bool(gaps), model.chain.lookback, 1), end)
    past = sequences.frame(recent := slice(end - n_past, end)).set_axis(sequences.index[recent])
    rows, covariates = _coming_rows(model, past, steps, future), None
    if model.chain.columns is not None:
        if future is not None:
            both = Sequences(pd.concat([past, rows]))
            covariates = model.read(both).covariates[0 : both.n_steps]
        if covariates is None or np.isnan(covariates[n_past:]).all():
            raise ValueError("This forecast needs the coming covariates: pass future= to forecast.")

    inputs = model.inputs(model.read(sequences), ended=False)
    if gaps:
        filtered = engine.filtered(*inputs[:3])[recent].copy()
    else:  # Only the last row is then read.
        filtered = np.tile(engine.last_filtered(*inputs[:3]), (n_past, 1))
    onward = None if covariates is None else covariates[n_past - 1 :]
    coming = Batch(None, onward, np.array((0, len(rows) + 1)))
    moves = model.trellis(coming, predicting=True)[1]
    nothing = np.broadcast_to(0.0, (len(rows) + 1, filtered.shape[1]))
    shares = engine.predicted(filtered[-1], moves, nothing)[1:]
    ahead = _Ahead(model, past.copy(), rows, covariates, filtered, shares)
    return Forecast(ahead, estimator.states_, sequences.are_labelled())
