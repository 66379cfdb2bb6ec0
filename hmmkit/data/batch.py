"""Sequences in the form that a model reads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from hmmkit.data.sequences import Sequences
from hmmkit.data.tables import CellError, take, width
from hmmkit.engine.arrays import Floats, Ints

_CHUNK_VALUES = 1 << 18
_KEPT_VALUES = 1 << 22
_STRETCH, _RUN = 500, 20


def chunks(n_steps: int, n_columns: int) -> Iterator[slice]:
    """Cover the steps with slices small enough to hold in memory."""
    size = max(_CHUNK_VALUES // n_columns, 1024)
    return (slice(begin, min(begin + size, n_steps)) for begin in range(0, n_steps, size))


class Encoded:
    """The user's rows, encoded when a slice of them is read."""

    __slots__ = ("encode", "kept", "sequences")

    def __init__(self, sequences: Sequences, encode: Callable[[Any], Any]) -> None:
        self.sequences, self.encode, self.kept = sequences, encode, None

    def keep(self) -> None:
        """Encode once for many passes, unless that would take much more memory."""
        rows = self.sequences.rows
        objects = getattr(rows, "dtype", None) == np.dtype(object)
        if objects or rows.shape[0] * width(rows) <= _KEPT_VALUES:
            self.kept = self[slice(0, rows.shape[0])]

    def __getitem__(self, steps: slice) -> Any:
        if self.kept is not None:
            return take(self.kept, steps)
        rows, offsets = self.sequences.rows, self.sequences.offsets
        try:
            return self.encode(take(rows, steps))
        except CellError as error:
            error.row += steps.start
            error.column = getattr(rows, "columns", range(width(rows)))[error.column]
            if self.sequences.many:
                error.sequence = int(offsets.searchsorted(error.row, "right")) - 1
                error.row -= int(offsets[error.sequence])
            raise


@dataclass(slots=True)
class Batch:
    """Encoded sequences, end to end, with whatever is known of them."""

    observations: Any  # gives the emission's rows for a slice of steps
    covariates: Any  # the same for the chain, or None
    offsets: Ints
    labels: Ints | None = None  # (steps,), -1 where unknown
    weights: Floats | None = None  # (sequences,)
    whole: bool = True  # whether the sequences begin and end where the user's do

    @property
    def n_steps(self) -> int:
        """The number of steps."""
        return int(self.offsets[-1])

    def rows(self) -> Any:
        """Give all the emission's rows."""
        return self.observations[0 : self.n_steps]

    def covariate_rows(self) -> Floats | None:
        """Give all the chain's rows, if it has any."""
        return None if self.covariates is None else np.asarray(self.covariates[0 : self.n_steps])

    def keep(self) -> "Batch":
        """Prepare for many passes."""
        for rows in (self.observations, self.covariates):
            if isinstance(rows, Encoded):
                rows.keep()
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

        def gather(rows: Any) -> Any:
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


def join(parts: list[Any]) -> Any:
    """Put encoded rows end to end."""
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return (
        sparse.vstack(parts, format="csr")
        if sparse.issparse(parts[0])
        else Sequences(parts).table()
    )
