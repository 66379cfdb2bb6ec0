"""Transformers that respect the boundaries between sequences."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from hmmkit.checks import check_count
from hmmkit.data.sequences import Sequences, ages, object_array
from hmmkit.data.tables import as_columns, as_floats, encode_columns, positions, take, width
from hmmkit.engine.arrays import Array
from hmmkit.saved import Saved

# Transformers of these kinds treat each row by itself, so all sequences can go in one call.
_ROW_WISE = (
    "sklearn.preprocessing._data",
    "sklearn.preprocessing._encoders",
    "sklearn.decomposition._pca",
    "sklearn.feature_extraction",
    "sklearn.impute._base",
)


def _is_row_wise(transformer: Any) -> bool:
    if type(transformer).__module__ == "sklearn.pipeline" and hasattr(transformer, "steps"):
        return all(_is_row_wise(step) for _, step in transformer.steps)
    return type(transformer).__module__.startswith(_ROW_WISE)


class PerSequence(Saved, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Fit a transformer on the rows of all sequences, and apply it to each sequence by itself.

    Parameters
    ----------
    transformer : scikit-learn transformer
        It may look along time, as a difference does, and may change a sequence's length.

    Attributes
    ----------
    transformer_ : scikit-learn transformer
    """

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on the pooled rows of `X`, and the pooled labels of `y` if it has one a step."""
        sequences = Sequences(X)
        sequences.check_length(y)
        if y is not None and sequences.many:
            per_step = Sequences(y, "y", check=False).many
            y = sequences.aligned(y) if per_step else np.repeat(y, np.diff(sequences.offsets))
        self.transformer_ = clone(self.transformer).fit(as_columns(sequences.table()), y)
        return self

    def transform(self, X: Any) -> Any:
        """Transform one sequence, or many into a 1-D array of sequences."""
        check_is_fitted(self)
        sequences = Sequences(X)
        table = as_columns(sequences.table())
        if not sequences.many or _is_row_wise(self.transformer_):
            result = self.transformer_.transform(table)
            if result.shape[0] != sequences.n_steps:
                return result
            return sequences.per_step(result, self._names(result))
        parts = [
            self._one(given, take(table, slice(begin, end))) if end > begin else np.empty(0)
            for given, begin, end in zip(
                sequences.given, sequences.offsets, sequences.offsets[1:], strict=False
            )
        ]
        return sequences.per_sequence(object_array(parts))

    def _one(self, given: Any, rows: Any) -> Any:
        result = self.transformer_.transform(given if isinstance(given, pd.DataFrame) else rows)
        if isinstance(given, pd.Series | pd.DataFrame) and result.shape[0] == len(given):
            return Sequences(given).per_step(result, self._names(result))
        return result

    def _names(self, result: Any) -> Array | None:
        if result.ndim == 1 or not hasattr(self.transformer_, "feature_names_in_"):
            return None
        try:
            return self.get_feature_names_out()
        except AttributeError:
            return None

    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the container that the transformer gives for each sequence."""
        self.transformer.set_output(transform=transform)
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Give the names of the transformer's output columns."""
        check_is_fitted(self)
        return np.asarray(self.transformer_.get_feature_names_out(input_features))


class Lags(Saved, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Append earlier values as new columns, with NaN where they would reach out of a sequence.

    Before a `Regression` emission this gives the autoregressive HMM.

    Parameters
    ----------
    n_lags : int, default=1
    columns : name, position or list of those, optional
        The columns to lag; by default all. A DataFrame gains ``name_lag1``, ``name_lag2``, ...
    """

    def __init__(self, n_lags: int = 1, columns: Any = None) -> None:
        self.n_lags = n_lags
        self.columns = columns

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any = None) -> Self:
        """Do nothing, since there is nothing to learn."""
        return self

    def transform(self, X: Any) -> Any:
        """Give each sequence with `n_lags` more copies of the lagged columns."""
        sequences, n_lags = Sequences(X), check_count("n_lags", self.n_lags)
        table, offsets = sequences.table(), sequences.offsets
        chosen = positions(table, slice(None) if self.columns is None else self.columns)
        values = encode_columns(as_floats, table, chosen)
        age = ages(offsets)
        lags = range(1, n_lags + 1)
        lagged = np.hstack(
            [np.where(age[:, None] >= k, np.roll(values, k, 0), np.nan) for k in lags]
        )
        if isinstance(table, pd.DataFrame):
            names = [f"{table.columns[column]}_lag{lag}" for lag in lags for column in chosen]
            return sequences.per_step(table.assign(**dict(zip(names, lagged.T, strict=True))))
        return sequences.per_step(np.hstack((table.reshape(-1, width(table)), lagged)))
