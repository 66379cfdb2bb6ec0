"""Rows and columns of arrays, DataFrames and sparse matrices, handled alike."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from hmmkit.engine.arrays import Array, Floats, Ints, Mask

# Rows of one sequence, or of several end to end: an array, a DataFrame or a CSR matrix. A plugin's
# `encode` decides which of them its other methods see, so no checker can know.
Table: TypeAlias = Any
# Columns by name, position, slice or boolean mask; alone or in a list.
ColumnChoice: TypeAlias = Hashable | slice | Iterable[Hashable]
Result = TypeVar("Result")

_LARGEST = 1e150  # Squares must not overflow.


class CellError(ValueError):
    """A value that an emission cannot take. Callers correct its place as it passes up."""

    def __init__(self, problem: str, row: int, column: int) -> None:
        super().__init__(problem, row, column)
        self.problem, self.row, self.column = problem, row, column
        self.label: Hashable = None
        self.sequence: int | None = None

    def __str__(self) -> str:
        sequence = "" if self.sequence is None else f"sequence {self.sequence}, "
        column = self.column if self.label is None else self.label
        return f"{self.problem}, at {sequence}row {self.row}, column {column!r}."


def refuse(X: Floats, bad: Mask, rule: str) -> None:
    """Raise a `CellError` for the first cell of `X` at which `bad` is true."""
    if bad.any():
        row, column = np.unravel_index(np.argmax(bad), X.shape)
        raise CellError(f"{rule}, but X has {X[row, column]:g}", int(row), int(column))


def take(table: Table, rows: slice | Ints | Mask) -> Table:
    """Take rows by position."""
    return table.iloc[rows] if hasattr(table, "iloc") else table[rows]


def width(table: Table) -> int:
    """Count the columns."""
    shape: tuple[int, ...] = table.shape
    return shape[1] if len(shape) > 1 else 1


def listed(columns: ColumnChoice) -> list[Hashable]:
    """Give one column, or several, as a list."""
    several = isinstance(columns, Iterable) and not isinstance(columns, str)
    return list(columns) if several else [columns]  # type: ignore[arg-type, list-item]


def names_in(*choices: ColumnChoice) -> set[str]:
    """Give the columns that are chosen by name."""
    return {column for choice in choices for column in listed(choice) if isinstance(column, str)}


def positions(table: Table, columns: ColumnChoice) -> list[int]:
    """Find columns given by name, position, slice or mask; alone or in a list."""
    n = width(table)
    names = list(getattr(table, "columns", ()))
    if isinstance(columns, slice):
        by_name = isinstance(columns.start, str) or isinstance(columns.stop, str)
        ends = columns.start, columns.stop
        return list(range(n)[pd.Index(names).slice_indexer(*ends) if by_name else columns])
    chosen, found = listed(columns), []
    if chosen and all(isinstance(column, bool | np.bool_) for column in chosen):
        if len(chosen) != n:
            raise ValueError(f"A mask of columns has {len(chosen)} entries, but X has {n} columns.")
        return [position for position, wanted in enumerate(chosen) if wanted]
    for column in chosen:
        if isinstance(column, str) and column in names:
            found.append(names.index(column))
        elif isinstance(column, int | np.integer) and -n <= column < n:
            found.append(int(column) % n)
        else:
            has = f"the columns {names}" if names else f"{n} unnamed columns"
            raise ValueError(f"X has no column {column!r}: it has {has}.")
    return found


def select(table: Table, columns: list[int]) -> Table:
    """Take columns by position."""
    if columns == list(range(width(table))) and table.ndim == 2:
        return table
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, columns]
    return (table[:, None] if table.ndim == 1 else table)[:, columns]


def encode_columns(encode: Callable[[Table], Result], table: Table, columns: list[int]) -> Result:
    """Apply `encode` to some columns, so that its errors name the right one of `table`."""
    try:
        return encode(select(table, columns))
    except CellError as error:
        error.column = columns[error.column]
        raise


def column_means(X: Floats) -> Floats:
    """Average the observed values of each column, with 0 for a column that has none."""
    means: Floats = np.nansum(X, axis=0) / np.maximum((~np.isnan(X)).sum(axis=0), 1)
    return means


def as_columns(table: Table) -> Table:
    """Give numbers in a 1-D array as the one column that scikit-learn expects."""
    numbers = isinstance(table, np.ndarray) and table.ndim == 1 and table.dtype.kind in "fiub"
    return table[:, None] if numbers else table


def as_floats(table: Table, lowest: float = -_LARGEST) -> Floats:
    """Convert to a C-ordered array of shape (n_steps, n_features), with NaN where missing."""
    if type(table) is not np.ndarray:
        if issparse(table):
            raise TypeError("This emission does not take sparse input. Use X.toarray().")
        table = table.to_numpy() if isinstance(table, pd.DataFrame) else np.asarray(table)
    if table.dtype.kind not in "fiub":
        table = _parse(table)
    X: Floats = np.ascontiguousarray(table, dtype=float)
    if X.ndim == 1:
        X = X[:, None]
    flat = X.ravel()
    # On a few values these are quicker than min and max. NaN wins both, and so is looked into.
    if len(flat) and not lowest <= flat[flat.argmin()] <= flat[flat.argmax()] <= _LARGEST:
        refuse(
            X, (lowest > X) | (X > _LARGEST), "Values cannot be infinite (infinity) or beyond 1e150"
        )
    return X


def _parse(table: Table) -> Floats:
    if table.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if table.dtype.kind in "mM":
        raise ValueError("X holds dates or times. Put them in the index, or convert them.")
    if table.ndim == 1 and len(table) and isinstance(table[0], tuple):
        table = np.array(table.tolist(), dtype=object)
    cells = np.where(pd.isna(table), np.nan, table.astype(object)).reshape(len(table), -1)
    try:
        return cells.astype(float)
    except (TypeError, ValueError):
        for (row, column), cell in np.ndenumerate(cells):
            try:
                float(cell)
            except (TypeError, ValueError):
                if not isinstance(cell, dict):
                    raise CellError(f"Expected a number, but X has {cell!r}", row, column) from None
        raise


def unstructured(rows: Array) -> Floats:
    """Give encoded rows as plain columns, also if they have named fields."""
    if rows.dtype.names:
        return np.hstack([unstructured(rows[name]) for name in rows.dtype.names])
    return np.asarray(rows, dtype=float).reshape(len(rows), -1)
