"""Transformers that respect the boundaries between sequences."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from hmmkit.checks import check_count
from hmmkit.data.sequences import Data, Sequences, Shaped, ages, lagged_columns, object_array
from hmmkit.data.tables import (
    ColumnChoice,
    Table,
    as_columns,
    as_floats,
    encode_columns,
    positions,
    take,
    width,
)
from hmmkit.engine.arrays import Array
from hmmkit.persistence.format import Saved

# Transformers of these kinds treat each row by itself, so all sequences can go in one call.
_ROW_WISE = (
    "sklearn.preprocessing._data",
    "sklearn.preprocessing._encoders",
    "sklearn.decomposition._pca",
    "sklearn.feature_extraction",
    "sklearn.impute._base",
)
_MOST_LAGS = 10_000


def _is_row_wise(transformer: BaseEstimator) -> bool:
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

    def __init__(self, transformer: BaseEstimator) -> None:
        self.transformer = transformer

    def fit(self, X: Data, y: Data = None) -> Self:
        """Fit on the pooled rows of `X`, and the pooled labels of `y` if it has one a step."""
        sequences = Sequences(X)
        sequences.check_length(y)
        if y is not None and sequences.many:
            per_step = Sequences(y, "y", check=False).many
            y = sequences.aligned(y) if per_step else np.repeat(y, np.diff(sequences.offsets))
        self.transformer_ = clone(self.transformer).fit(as_columns(sequences.table()), y)
        return self

    def transform(self, X: Data) -> Shaped:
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

    def _one(self, given: Data, rows: Table) -> Shaped:
        result = self.transformer_.transform(given if isinstance(given, pd.DataFrame) else rows)
        if isinstance(given, pd.Series | pd.DataFrame) and result.shape[0] == len(given):
            return Sequences(given).per_step(result, self._names(result))
        return result

    def _names(self, result: Table) -> Array | None:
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

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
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

    def __init__(self, n_lags: int = 1, columns: ColumnChoice = None) -> None:
        self.n_lags = n_lags
        self.columns = columns

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Data, y: Data = None) -> Self:
        """Note the columns, for `get_feature_names_out`; `transform` works without this."""
        sequences = Sequences(X)
        self.n_features_in_ = sequences.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if (names := sequences.columns) is not None:
            self.feature_names_in_ = names
        return self

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose "pandas" or "polars" to get a table for each sequence, or "default"."""
        if transform not in (None, "default", "pandas", "polars"):
            raise ValueError(
                f'transform must be "default", "pandas" or "polars", not {transform!r}.'
            )
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}  # What clone copies.
        return self

    def _lagged(self, table: Table) -> tuple[range, list[int]]:
        lags = range(1, check_count("n_lags", self.n_lags, 1, _MOST_LAGS) + 1)
        return lags, positions(table, slice(None) if self.columns is None else self.columns)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Give the names of the input's columns, and then those of their lags."""
        names = vars(self).get("feature_names_in_") if input_features is None else input_features
        if names is None:
            if "n_features_in_" not in vars(self):
                raise NotFittedError("Call fit first, or give input_features.")
            names = [f"x{column}" for column in range(self.n_features_in_)]
        own = pd.Index(names)
        lags, chosen = self._lagged(pd.DataFrame(columns=own))
        return np.array([*own, *(f"{own[at]}_lag{lag}" for lag in lags for at in chosen)], object)

    def transform(self, X: Data) -> Shaped:
        """Give each sequence with `n_lags` more copies of the lagged columns."""
        table = (sequences := Sequences(X)).table()
        lags, chosen = self._lagged(table)
        lagged = lagged_columns(
            encode_columns(as_floats, table, chosen), ages(sequences.offsets), len(lags)
        )
        output = (
            vars(self).get("_sklearn_output_config", {}).get("transform")
            or get_config()["transform_output"]
        )
        if not isinstance(table, pd.DataFrame):
            rows = np.hstack((table.reshape(-1, width(table)), lagged))
            if output == "default":
                return sequences.per_step(rows)
            names = [f"x{column}" for column in range(width(table))]
            known = vars(self).get("feature_names_in_", names)
            table = pd.DataFrame(rows[:, : len(names)], columns=known).infer_objects()
        names = self.get_feature_names_out(table.columns)[width(table) :].tolist()
        result = pd.concat([table, pd.DataFrame(lagged, table.index, names)], axis=1)
        return sequences.as_frames(result, None if output == "default" else output)
