"""The design matrix of any kind of step: named features, or the rows of a table."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy, deepcopy
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from hmmkit.data.sequences import Sequences
from hmmkit.data.tables import CellError, Table, as_floats, take
from hmmkit.engine.arrays import Floats, Ints, Sparse
from hmmkit.features.dicts import LISTS, StepError, read_steps
from hmmkit.features.index import FeatureIndex, Named, Rows
from hmmkit.features.steps import are_named
from hmmkit.features.templates import TokenTable
from hmmkit.persistence.format import Saved

Weigh = Callable[[Rows | Floats | Sparse], Floats]

_CHUNK = 1 << 12  # Steps; their names stay in the processor's cache.
_MARKS = ["(bias)", "(first step)", "(last step)"]


def _chunks(steps: slice) -> Iterator[slice]:
    starts = range(steps.start, max(steps.stop, steps.start + 1), _CHUNK)
    return (slice(begin, min(begin + _CHUNK, steps.stop)) for begin in starts)


def _named(rows: Table, offsets: Ints, within: slice) -> Iterator[Named]:
    """Give the features of some steps, a block at a time."""
    for at in _chunks(within):
        try:
            yield (
                rows.features(at) if isinstance(rows, TokenTable) else read_steps(rows[at].tolist())
            )
        except StepError as error:
            raise error.locate(offsets, at.start) from None


def _require_named(steps: Sequences) -> None:
    if not are_named(steps):
        raise TypeError("X holds rows of a table, but the tagger was fitted on named features.")


class NamedDesign(Saved):
    """A column for each name that was seen in training."""

    def __init__(self, steps: Sequences) -> None:
        self.index = FeatureIndex()
        self.lists = not isinstance(steps.rows, TokenTable) and isinstance(steps.rows[0], LISTS)

    def names(self, columns: Ints | slice = slice(None)) -> list[str]:
        """Name some columns."""
        return self.index.names.take(columns).tolist()

    def scorer(self, steps: Sequences, weigh: Weigh) -> Callable[[slice], Floats]:
        """Make the function that gives what `weigh` makes of a slice of the steps' rows."""

        def scores(rows: Table, within: slice) -> Floats:
            blocks = _named(rows, steps.offsets, within)
            return np.concatenate([weigh(self.index.rows(block)) for block in blocks])

        _require_named(steps)
        if not isinstance(steps.rows, TokenTable) or steps.n_steps <= _CHUNK:
            return partial(scores, steps.rows)
        # Half of a token's features depend on its word alone, and most words recur.
        alone, others = steps.rows.split()
        by_word = scores(alone, slice(0, len(alone)))
        return lambda within: scores(others, within) + by_word.take(others.words[within], axis=0)

    def learn(self, steps: Sequences) -> tuple["NamedDesign", Sparse]:
        """Give a design that has the steps' new features too, and their matrix."""
        _require_named(steps)
        design, counts = deepcopy(self), [np.zeros(1, np.intp)]
        index = design.index
        data, indices = bytearray(), bytearray()  # These grow in place, and so are held only once.
        # What a TokenTable caches goes with its copy, before the weights need the room.
        for features in _named(copy(steps.rows), steps.offsets, slice(0, steps.n_steps)):
            index.add(features)
            rows = index.rows(features)
            data += rows.data.data
            indices += rows.indices.data
            counts.append(np.diff(rows.indptr))
        index.release()
        columns = np.frombuffer(indices, np.int32)
        indptr = np.concatenate(counts).cumsum(dtype=np.int32 if len(columns) < 2**31 else np.intp)
        arrays = np.frombuffer(data, rows.data.dtype), columns, indptr
        return design, sparse.csr_array(arrays, (steps.n_steps, len(index)))


class TableDesign(Saved):
    """Standardised numbers, an indicator for each category, and marks for a sequence's ends.

    A missing number counts as its column's mean. Sparse columns stay as they are.
    """

    def __init__(self, steps: Sequences, weights: Floats | None) -> None:
        table = steps.table()
        self.labels: Sequence[object] = range(steps.n_columns)
        if isinstance(table, pd.DataFrame):
            self.labels = [str(label) for label in table.columns]
        self.categories: dict[int, list[object]] = {}
        self.means = self.scales = None
        if sparse.issparse(table):
            return
        if getattr(table, "dtype", np.dtype(object)).kind not in "fiub":
            for at, (_, column) in enumerate(pd.DataFrame(table).infer_objects().items()):
                if column.dtype.kind == "O" and column.notna().any():
                    self.categories[at] = column.dropna().unique().tolist()
        numbers = np.ma.masked_invalid(self._numbers(steps, table, 0), copy=False)
        weights = None if weights is None else weights.repeat(np.diff(steps.offsets))
        self.means = np.ma.filled(np.ma.average(numbers, 0, weights), 0)
        spreads = np.ma.filled(np.ma.average((numbers - self.means) ** 2, 0, weights), 0) ** 0.5
        self.scales = np.where(spreads > 1e-12 * np.abs(self.means), spreads, np.inf)

    def names(self, columns: Ints | slice = slice(None)) -> list[str]:
        """Name some columns."""
        numbers = [str(label) for at, label in enumerate(self.labels) if at not in self.categories]
        levels = [f"{self.labels[at]}:{c}" for at, own in self.categories.items() for c in own]
        return np.array([*numbers, *levels, *_MARKS], object)[columns].tolist()

    def _numbers(self, steps: Sequences, table: Table, first: int) -> Floats:
        kept: Sequence[int] = range(len(self.labels))
        if self.categories:
            kept = [at for at in kept if at not in self.categories]
        try:
            if sparse.issparse(table):
                if not np.isfinite(table.data).all():
                    cells = sparse.coo_array(table)
                    row, column = (int(a[np.isfinite(cells.data).argmin()]) for a in cells.coords)
                    raise CellError("Sparse values must be finite", row, column)
                return (
                    sparse.csr_array(table, dtype=float) if self.means is None else table.toarray()
                )
            return as_floats(pd.DataFrame(table).iloc[:, kept] if self.categories else table)
        except CellError as error:
            problem = f"{error.problem}, in column {self.labels[kept[error.column]]}."
            raise StepError(problem, error.row).locate(steps.offsets, first) from None

    def _matrix(self, steps: Sequences, at: slice) -> Floats | Sparse:
        if are_named(steps):
            raise TypeError("X holds named features, but the tagger was fitted on rows of a table.")
        table, positions = take(steps.rows, at), np.arange(at.start, at.stop)
        parts = [self._numbers(steps, table, at.start)]
        if self.means is not None and self.scales is not None:
            parts[0] = np.nan_to_num((parts[0] - self.means) / self.scales, copy=False)
        for column, levels in self.categories.items():
            codes = pd.Index(levels, object).get_indexer(
                pd.DataFrame(table).iloc[:, column].astype(object)
            )
            cells = np.flatnonzero(codes >= 0), codes[codes >= 0]
            parts.append(
                sparse.csr_array((np.ones(len(cells[0])), cells), (len(codes), len(levels)))
            )
        owners = steps.offsets.searchsorted(positions, "right")
        ends = steps.offsets[owners - 1] == positions, steps.offsets[owners] == positions + 1
        parts.append(np.column_stack((np.ones(len(positions)), *ends)))
        if self.means is None or self.categories:
            return sparse.hstack([*map(sparse.csr_array, parts)], format="csr")
        return np.hstack(parts)

    def scorer(self, steps: Sequences, weigh: Weigh) -> Callable[[slice], Floats]:
        """Make the function that gives what `weigh` makes of a slice of the steps' rows."""
        return lambda within: np.concatenate(
            [weigh(self._matrix(steps, at)) for at in _chunks(within)]
        )

    def learn(self, steps: Sequences) -> tuple["TableDesign", Floats | Sparse]:
        """Give this design, whose columns never change, and the steps' matrix."""
        return self, self._matrix(steps, slice(0, steps.n_steps))
