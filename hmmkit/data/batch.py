"""Sequences in the form that a model reads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from hmmkit.data.sequences import Sequences
from hmmkit.data.tables import CellError, Result, Table, select, take
from hmmkit.engine.arrays import Floats, Ints

INDEX = -1
_CHUNK_VALUES = 1 << 18
_KEPT_VALUES = 1 << 22
_STRETCH, _RUN = 500, 20


def chunks(n_steps: int, n_columns: int) -> Iterator[slice]:
    """Cover the steps with slices small enough to hold in memory."""
    size = max(_CHUNK_VALUES // n_columns, 1024)
    return (slice(begin, min(begin + size, n_steps)) for begin in range(0, n_steps, size))


class Reader(Protocol):
    """What turns a user's rows into its own."""

    @property
    def lookback(self) -> int:
        """How many earlier rows it needs."""

    def encode(self, X: Table) -> Table:
        """Convert rows that stand alone."""

    def encode_steps(self, X: Table, ages: Ints) -> Table:
        """Convert consecutive rows."""


class Encoded:
    """Some columns of the user's rows, encoded when a slice of them is read.

    `columns` are positions, with `INDEX` for the index; None means all.
    """

    __slots__ = ("columns", "reader", "sequences")

    def __init__(self, sequences: Sequences, reader: Reader, columns: list[int] | None) -> None:
        self.sequences, self.reader, self.columns = sequences, reader, columns

    def apply(self, function: Callable[[Table], Result], steps: slice) -> Result:
        """Call a function on some rows, so that its errors name the user's row and column."""
        rows = self.sequences.rows
        whole = type(rows) is np.ndarray and steps.stop - steps.start == len(rows)
        table = rows if whole else take(rows, steps)
        try:
            return function(
                table if self.columns is None else self._own(table, self.columns, steps)
            )
        except CellError as error:
            self._place(error, steps.start)
            raise

    def _own(self, table: Table, columns: list[int], steps: slice) -> Table:
        table = select(table, [column for column in columns if column != INDEX])
        if INDEX in columns:
            if not self.sequences.are_labelled():
                raise ValueError("The chain reads the index, so X must be a Series or DataFrame.")
            table = pd.DataFrame(table).copy(deep=False)
            table.insert(columns.index(INDEX), "index", self.sequences.index[steps], True)
        return table

    def __getitem__(self, steps: slice) -> Table:
        reader = self.reader
        if not (lookback := reader.lookback):
            return self.apply(reader.encode, steps)
        begin, offsets = max(steps.start - lookback, 0), self.sequences.offsets
        rows = np.arange(begin, steps.stop)
        ages = rows - offsets[offsets.searchsorted(rows, "right") - 1]
        encoded = self.apply(partial(reader.encode_steps, ages=ages), slice(begin, steps.stop))
        return encoded[steps.start - begin :]

    def _place(self, error: CellError, begin: int) -> None:
        """Count an error's row and column as the user does."""
        sequences = self.sequences
        error.row += begin
        error.column = error.column if self.columns is None else self.columns[error.column]
        labels = getattr(sequences.rows, "columns", range(sequences.n_columns))
        error.label = "index" if error.column == INDEX else labels[error.column]
        if sequences.many:
            error.sequence = int(sequences.offsets.searchsorted(error.row, "right")) - 1
            error.row -= int(sequences.offsets[error.sequence])

    def kept(self) -> "Table | Encoded":
        """Encode once for many passes, unless that would take much more memory."""
        sequences = self.sequences
        objects = getattr(sequences.rows, "dtype", None) == np.dtype(object)
        if not (objects or sequences.n_steps * sequences.n_columns <= _KEPT_VALUES):
            return self
        rows = self[slice(0, sequences.n_steps)]
        return rows.reset_index(drop=True) if isinstance(rows, pd.DataFrame) else rows


@dataclass(slots=True)
class Batch:
    """Encoded sequences, end to end, with whatever is known of them."""

    observations: Table | Encoded  # gives the emission's rows for a slice of steps
    covariates: Table | Encoded  # the same for the chain, or None
    offsets: Ints
    labels: Ints | None = None  # (steps,), -1 where unknown
    weights: Floats | None = None  # (sequences,)
    whole: bool = True  # whether the sequences begin and end where the user's do

    @property
    def n_steps(self) -> int:
        """The number of steps."""
        return int(self.offsets[-1])

    def rows(self) -> Table:
        """Give all the emission's rows."""
        return self.observations[0 : self.n_steps]

    def covariate_rows(self) -> Floats | None:
        """Give all the chain's rows, if it has any."""
        return None if self.covariates is None else np.asarray(self.covariates[0 : self.n_steps])

    def starts_within(self, steps: slice) -> Ints:
        """List the steps among some at which a sequence begins."""
        return np.unique(self.offsets[slice(*self.offsets.searchsorted((steps.start, steps.stop)))])

    def first_covariates(self) -> Floats:
        """Give the chain's first row of each sequence; any row for an empty one."""
        begins = self.offsets[:-1].clip(max=self.n_steps - 1)
        parts = [
            (at, begins[slice(*begins.searchsorted((at.start, at.stop)))])
            for at in chunks(self.n_steps, 1)
        ]
        return np.vstack([self.covariates[at][rows - at.start] for at, rows in parts if len(rows)])

    def keep(self) -> "Batch":
        """Prepare for many passes."""
        if isinstance(self.observations, Encoded):
            self.observations = self.observations.kept()
        if isinstance(self.covariates, Encoded):
            self.covariates = self.covariates.kept()
        return self

    def step_weights(self, steps: slice) -> Floats:
        """Give the weight of each step's sequence."""
        if self.weights is None:
            return np.ones(steps.stop - steps.start)
        return self.weights[
            self.offsets.searchsorted(np.arange(steps.start, steps.stop), "right") - 1
        ]

    def sample(self, size: int, *, cut: bool = True) -> "Batch":
        """Take about `size` steps in evenly spread stretches; whole sequences unless `cut`."""
        if self.n_steps <= 2 * size:
            return self
        marks = np.linspace(0, self.n_steps - 1, max(size // _STRETCH, 2)).astype(np.intp)
        owners = self.offsets.searchsorted(marks, "right") - 1
        lengths = np.diff(self.offsets)
        if cut and lengths[owners].mean() > 2 * _STRETCH:
            return self.around(marks)
        filled = np.flatnonzero(lengths)
        count = min(max(size * len(filled) // self.n_steps, 2 if cut else 10), len(filled))
        # A stride could fall in step with a pattern in the order of the sequences.
        owners = np.sort(np.random.default_rng(0).choice(filled, count, replace=False))
        begins, ends = self.offsets[owners], self.offsets[owners + 1]
        if (thinning := int(lengths[owners].sum()) // size) < 4:
            return self.stretches(begins, ends, owners)
        # Very long sequences keep a run of steps now and then, and so the order of their states.
        runs = [
            np.arange(begin, end, _RUN * thinning) for begin, end in zip(begins, ends, strict=True)
        ]
        counts, begins = [*map(len, runs)], np.concatenate(runs)
        thin = self.stretches(begins, np.minimum(begins + _RUN, ends.repeat(counts)), owners)
        return replace(thin, offsets=thin.offsets[np.cumsum([0, *counts])])

    def around(self, marks: Ints) -> "Batch":
        """Copy out a stretch of its sequence around each of some steps."""
        owners = self.offsets.searchsorted(marks, "right") - 1
        begins = np.maximum(marks - _STRETCH // 2, self.offsets[owners])
        ends = np.minimum(begins + _STRETCH, self.offsets[owners + 1])
        return replace(self.stretches(begins, ends, owners), whole=False)

    def stretches(self, begins: Ints, ends: Ints, owners: Ints) -> "Batch":
        """Copy out stretches of the sequences numbered `owners`, as sequences of their own."""
        parts = [slice(*bounds) for bounds in zip(begins.tolist(), ends.tolist(), strict=True)]

        def gather(rows: Table) -> Table:
            return None if rows is None else join([rows[part] for part in parts])

        offsets = np.concatenate(([0], np.cumsum(ends - begins)))
        weights = None if self.weights is None else self.weights[owners]
        observations, covariates = gather(self.observations), gather(self.covariates)
        return Batch(observations, covariates, offsets, gather(self.labels), weights, self.whole)


def merge(batches: list[Batch]) -> Batch:
    """Put unlabelled batches that are in memory end to end."""
    offsets = np.concatenate([[0], *(np.diff(batch.offsets) for batch in batches)]).cumsum()
    observations, covariates = join([batch.rows() for batch in batches]), None
    if batches[0].covariates is not None:
        covariates = join([batch.covariate_rows() for batch in batches])
    weights = None if batches[0].weights is None else join([batch.weights for batch in batches])
    return Batch(observations, covariates, offsets, None, weights, all(b.whole for b in batches))


def join(parts: list[Table]) -> Table:
    """Put encoded rows end to end."""
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return (
        sparse.vstack(parts, format="csr")
        if sparse.issparse(parts[0])
        else Sequences(parts).table()
    )
