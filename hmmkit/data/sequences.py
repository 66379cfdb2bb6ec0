"""Telling one sequence from many, pooling their rows, and shaping results to match.

The container decides. An array, Series, DataFrame or flat list is one sequence. A list of those, a
1-D object array or Series of those, a groupby or a 3-D array is many.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, compress, pairwise
from operator import attrgetter, itemgetter
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from hmmkit.data import frames
from hmmkit.data.tables import Table, take, width
from hmmkit.engine.arrays import Array, Floats, Ints, allocate

# One sequence or many, in any container; and a result, whose container follows that one.
Data: TypeAlias = Any
Shaped: TypeAlias = Any

_CONTAINERS = np.ndarray, list, pd.Series, pd.DataFrame, sparse.sparray, sparse.spmatrix
_ARRAYS = np.ndarray, pd.Series
_PANDAS = pd.Series, pd.DataFrame
_NUMBERS = int, float, np.number, np.bool_
_LARGEST_COPY = 1 << 22  # Values; more than this are pooled a block at a time.


def object_array(items: Sequence[object]) -> Array:
    """Make a 1-D array of the items, even if they are equally long."""
    return np.fromiter(items, dtype=object, count=len(items))


def as_array(values: Sequence[object]) -> Array:
    """Make a 1-D array that keeps each value as it is; NumPy would turn a mix into strings."""
    kinds = set(map(type, values))
    alike = len(kinds) == 1 or bool not in kinds
    numbers = alike and all(issubclass(kind, _NUMBERS) for kind in kinds)
    return np.array(values) if numbers else object_array(values)


def ages(offsets: Ints) -> Ints:
    """Give each step's position in its own sequence."""
    return np.arange(offsets[-1]) - offsets[:-1].repeat(np.diff(offsets))


def lagged_columns(values: Floats, ages: Ints, n_lags: int) -> Floats:
    """Put earlier rows side by side, the latest first, with NaN before a sequence begins."""
    lagged: Floats = allocate((len(values), n_lags, values.shape[1]))
    for lag in range(1, n_lags + 1):
        lagged[lag:, lag - 1] = values[: max(len(values) - lag, 0)]
        lagged[:lag, lag - 1] = lagged[ages < lag, lag - 1] = np.nan
    return lagged.reshape(len(values), -1)


def _table(sequence: Data) -> Table:
    """Give one sequence as an array, a DataFrame or a CSR matrix."""
    if type(sequence) is np.ndarray:
        return sequence
    if isinstance(sequence, np.ma.MaskedArray):
        return np.ma.filled(
            sequence.astype(float if sequence.dtype.kind in "fiub" else object), np.nan
        )
    if isinstance(sequence, pd.DataFrame):
        return sequence
    if sparse.issparse(sequence):
        return sequence.tocsr()
    if not isinstance(sequence, list | tuple | range):
        return np.asarray(sequence)
    sequence = list(sequence)
    if sequence and isinstance(sequence[0], list | np.ndarray):
        if len(set(map(len, sequence))) > 1:
            raise ValueError("The rows of a sequence must all have the same number of features.")
        return as_array(list(chain.from_iterable(sequence))).reshape(len(sequence), -1)
    return as_array(sequence)


def _all_numbers(frame: pd.DataFrame) -> bool:
    return all(isinstance(kind, np.dtype) and kind.kind in "fiub" for kind in frame.dtypes)


def _concatenate(parts: list[Table]) -> Table:
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    if all(isinstance(part, pd.DataFrame) for part in parts) and not _all_numbers(parts[0]):
        return pd.concat(parts, ignore_index=True)  # Slower, but keeps each column's type.
    arrays = parts
    if set(map(type, parts)) != {np.ndarray}:
        arrays = [part.to_numpy() if isinstance(part, pd.DataFrame) else part for part in parts]
    if len(set(map(attrgetter("ndim"), arrays))) > 1:
        arrays = [array.reshape(len(array), -1) for array in arrays]
    kinds = {dtype.kind for dtype in set(map(attrgetter("dtype"), arrays))}
    mixed = len(kinds) > 1 and not kinds <= set("fiub")
    rows = np.concatenate(arrays, dtype=object if mixed else None)
    if isinstance(parts[0], pd.DataFrame):
        return pd.DataFrame(rows, columns=parts[0].columns, copy=False)
    return rows


class _Stack:
    """Sequences end to end, joined only for the rows that are asked for."""

    def __init__(self, parts: list[Table]) -> None:
        self.parts = parts
        self.offsets = np.cumsum([0] + [part.shape[0] for part in parts])
        self.shape = int(self.offsets[-1]), width(parts[0])
        if isinstance(parts[0], pd.DataFrame):
            self.columns = parts[0].columns

    def __getitem__(self, rows: slice) -> Table:
        begin, end, _ = rows.indices(self.shape[0])
        first = int(self.offsets.searchsorted(begin, "right")) - 1
        stop = max(int(self.offsets.searchsorted(end)), first + 1)
        parts = self.parts[first:stop]
        parts[-1] = take(parts[-1], slice(end - self.offsets[stop - 1]))
        parts[0] = take(parts[0], slice(begin - self.offsets[first], None))
        return parts[0] if len(parts) == 1 else _concatenate(parts)


def _holds_sequences(X: Data) -> bool:
    if isinstance(X, _ARRAYS):
        if X.ndim != 1 or X.dtype != object or not len(X):
            return X.ndim == 3
        return isinstance(X.iloc[0] if isinstance(X, pd.Series) else X[0], _CONTAINERS)
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], _CONTAINERS)


def _is_ambiguous(X: Data) -> bool:
    """Tell whether lists could as well be the rows of one sequence, as hmmlearn takes them."""
    if not (
        isinstance(X, list | tuple) and all(type(s) is list and len(s) == len(X[0]) for s in X)
    ):
        return False
    values = list(chain.from_iterable(X))
    if not all(issubclass(kind, (*_NUMBERS, type(None))) for kind in set(map(type, values))):
        return False
    return len(X[0]) == 1 < len(X) or any(isinstance(v, float) and v == v for v in values)


def ambiguity(name: str, what: str) -> ValueError:
    """Make the error that shows both spellings."""
    return ValueError(
        f"{name} is a list of {what}, which is ambiguous. Pass np.array({name}) for one sequence "
        f"of rows, or [np.array(s) for s in {name}] for many sequences."
    )


class Sequences:
    """One sequence or many, as pooled rows and the offsets between them."""

    def __init__(self, X: Data, name: str = "X", *, check: bool = True) -> None:
        self.given, self.many = X, False
        self.library: str | None = None  # That of a polars or Arrow input.
        self.names: Array | None = None  # For columns that have none of their own.
        self.rows: Table
        self.offsets: Ints
        if type(X) is not np.ndarray or X.ndim > 2 or X.dtype.kind == "O":
            self.given = X = self._converted(X, name)
            self.many = _holds_sequences(X)
        if not self.many:
            self.rows = X if type(X) is np.ndarray else _table(X)
            if self.rows.ndim not in (1, 2):
                raise ValueError(
                    f"{name} must be an array of shape (n_steps, n_features) or a list of those, "
                    f"but it has {self.rows.ndim} dimensions."
                )
            self.offsets = np.array((0, self.rows.shape[0]))
        elif isinstance(X, np.ndarray) and X.ndim == 3:
            self.rows = _table(X).reshape(X.shape[0] * X.shape[1], X.shape[2])
            self.offsets = np.arange(len(X) + 1) * X.shape[1]
        elif check and _is_ambiguous(X):
            raise ambiguity(name, "equally long lists of numbers")
        else:
            self._pool(list(X), name)
        self.n_steps: int = self.rows.shape[0]
        self.n_columns: int = self.rows.shape[1] if len(self.rows.shape) > 1 else 1
        if check and not self.n_steps:
            raise ValueError(f"{name} is empty: it has 0 samples, and at least 1 is needed.")
        if check and not self.n_columns:
            raise ValueError(
                f"{name} has 0 feature(s) (shape={self.rows.shape}) while a minimum of 1 is "
                "required."
            )

    def _converted(self, X: Data, name: str) -> Data:
        """Give the input in containers of NumPy, pandas, SciPy and Python alone."""
        if isinstance(X, str):
            raise ValueError(f"{name} is a string, which is one symbol. Pass list({name}).")
        if hasattr(type(X), "ngroups"):
            return [rows for _, rows in X]
        if library := frames.library_of(X):
            self.library = library
            return frames.to_pandas(X)
        if isinstance(X, Iterator):
            raise ValueError(
                f"{name} is an iterator, which can be read only once. Pass list({name})."
            )
        if not isinstance(X, (*_CONTAINERS, tuple, range)):
            return np.asarray(X)
        listed = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim == 1)
        if listed and len(X) and (library := frames.library_of(X[0])):
            self.library = library
            return [*map(frames.to_pandas, X)]
        return X

    def _pool(self, parts: list[Table], name: str) -> None:
        kinds = set(map(type, parts))
        if not all(issubclass(kind, _CONTAINERS) for kind in kinds):
            raise ValueError(f"{name} mixes sequences with single values.")
        if kinds == {list} and not _holds_sequences(next(filter(None, parts), [])):
            self.offsets = np.cumsum([0, *map(len, parts)])
            self.rows = as_array(list(chain.from_iterable(parts)))
            return
        if kinds != {np.ndarray}:
            parts = [_table(part) for part in parts]
        # There may be millions, so no line of Python runs for each array.
        shapes = [*map(attrgetter("shape"), parts)]
        if () in (distinct := set(shapes)):
            raise ValueError(f"{name} mixes sequences with single values.")
        lengths = np.fromiter(map(itemgetter(0), shapes), np.intp, len(shapes))
        self.offsets = np.concatenate(([0], lengths.cumsum()))
        row_shapes = {shape[1:] or (1,) for shape in distinct if shape[0]}
        if len(row_shapes) > 1 or any(len(shape) > 1 for shape in row_shapes):
            raise ValueError(
                f"Each sequence in {name} must have the shape (n_steps, n_features), with the same "
                f"number of features, but their rows have the shapes {sorted(row_shapes)}."
            )
        if not lengths.all():
            parts = [*compress(parts, lengths)] or parts[:1]
        if kinds != {np.ndarray}:
            headers = [part.columns for part in parts if isinstance(part, pd.DataFrame)]
            if not all(columns.equals(headers[0]) for columns in headers):
                raise ValueError(
                    f"The sequences in {name} must have the same columns, in one order."
                )
        large = self.offsets[-1] * width(parts[0]) > _LARGEST_COPY
        self.rows = _Stack(parts) if large else _concatenate(parts)

    @property
    def columns(self) -> Array | None:
        """The column names, if all are strings."""
        names = getattr(self.rows, "columns", None)
        if names is None or not all(isinstance(name, str) for name in names):
            return None
        return np.asarray(names, dtype=object)

    def table(self) -> Table:
        """Give all rows as one array, DataFrame or sparse matrix."""
        return self.rows[:] if isinstance(self.rows, _Stack) else self.rows

    def head(self) -> "Sequences":
        """Give the first row alone, which shows the columns."""
        return Sequences(take(self.rows, slice(0, 1)))

    def are_labelled(self) -> bool:
        """Tell whether every sequence has a pandas index."""
        return all(isinstance(p, _PANDAS) for p in (self.given if self.many else [self.given]))

    def frame(self, rows: slice = slice(None)) -> pd.DataFrame:
        """Give rows as a DataFrame, with the user's column labels or else the positions."""
        table = take(self.rows, rows)
        frame = pd.DataFrame(table.toarray() if sparse.issparse(table) else table, copy=False)
        if self.names is not None:
            return frame.set_axis(self.names, axis=1)
        first = next(iter(self.given)) if self.many else self.given
        named = isinstance(first, pd.Series) and first.name is not None
        return frame.set_axis([first.name], axis=1) if named else frame

    @cached_property
    def index(self) -> pd.Index:
        """Each step's label in its pandas index, or else its position in its sequence."""
        parts = list(self.given) if self.many else [self.given]
        if self.are_labelled():
            return parts[0].index.append([part.index for part in parts[1:]])
        return pd.Index(ages(self.offsets))

    def check_length(self, y: Data) -> None:
        """Refuse a `y` of another length than `X`: it is most likely a list of lengths."""
        expected = len(self.offsets) - 1 if self.many else self.n_steps
        if (
            y is not None
            and (found := len(y if hasattr(y, "__len__") else np.asarray(y))) != expected
        ):
            raise ValueError(
                f"X has {expected} {'sequences' if self.many else 'steps'} but y has {found} "
                "entries. To give the lengths of sequences, pass hmmkit.split(X, lengths) as X."
            )

    def aligned(self, y: Data, name: str = "y") -> Array:
        """Pool one label for each step."""
        self.check_length(y)
        labels = Sequences(y, name, check=False)
        if (
            labels.offsets.shape == self.offsets.shape
            and (wrong := labels.offsets != self.offsets).any()
        ):
            at = int(wrong.argmax()) - 1
            steps, given = (int(ends[at + 1] - ends[at]) for ends in (self.offsets, labels.offsets))
            raise ValueError(
                f"X and {name} differ in the length of sequence {at}: it has {steps} steps and "
                f"{given} labels, so position {min(steps, given)} lacks one of them."
            )
        if labels.offsets.shape != self.offsets.shape or width(labels.rows) != 1:
            raise ValueError(f"{name} must hold one label for each step of each sequence in X.")
        return np.asarray(labels.table()).ravel()

    def per_step(self, values: Table, labels: Hashable | Iterable[Hashable] = None) -> Shaped:
        """Shape pooled results as the input was; `labels` names a Series, or a frame's columns."""
        if not self.many:
            return (
                values if type(self.given) is np.ndarray else self._like(self.given, values, labels)
            )
        parts = [values[begin:end] for begin, end in pairwise(self.offsets.tolist())]
        if any(issubclass(kind, _PANDAS) for kind in set(map(type, self.given))):
            parts = [self._like(*pair, labels) for pair in zip(self.given, parts, strict=True)]
        return self.per_sequence(object_array(parts))

    def as_frames(self, frame: pd.DataFrame, library: str | None = None) -> Shaped:
        """Give a table for each sequence, in `library` or else in that of the input."""
        parts = list(self.given) if self.many else [self.given]
        library = library or self.library or "pandas"
        results = []
        for given, (begin, end) in zip(parts, pairwise(self.offsets.tolist()), strict=True):
            index = given.index if isinstance(given, _PANDAS) else pd.RangeIndex(end - begin)
            result = frame.iloc[begin:end].set_axis(index)
            results.append(result if library == "pandas" else frames.from_pandas(result, library))
        return self.per_sequence(object_array(results))

    def per_sequence(self, values: Array) -> Shaped:
        """Shape one result for each sequence as the input was."""
        return self._like(self.given, values) if self.many else values.item()

    def _like(self, given: Data, values: Table, labels: object = None) -> Shaped:
        if not isinstance(given, _PANDAS) or sparse.issparse(values):
            return values
        if isinstance(values, pd.DataFrame):
            result = values.set_axis(given.index)
        elif values.ndim == 1:
            result = pd.Series(values, given.index, name=labels, copy=False)
        else:
            result = pd.DataFrame(values, given.index, labels, copy=False)
        return frames.from_pandas(result, self.library) if self.library else result


def split(X: Data, lengths: ArrayLike) -> Array:
    """Cut rows that lie end to end into sequences.

    Parameters
    ----------
    X : array, Series, DataFrame or list of length n_steps
    lengths : array of int of shape (n_sequences,)

    Returns
    -------
    ndarray of object of shape (n_sequences,)
        Slices of `X`, which every estimator takes as many sequences.
    """
    rows = X if isinstance(X, _PANDAS) or frames.library_of(X) else _table(X)
    lengths, n_rows = np.asarray(lengths), rows.shape[0] if sparse.issparse(rows) else len(rows)
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or (lengths < 0).any():
        raise ValueError("lengths must be a list of whole numbers, none negative.")
    if lengths.sum() != n_rows:
        raise ValueError(f"lengths add up to {lengths.sum()}, but X has {n_rows} rows.")
    rows = rows.iloc if isinstance(rows, _PANDAS) else rows
    return object_array([rows[a:b] for a, b in pairwise([0, *lengths.cumsum().tolist()])])
