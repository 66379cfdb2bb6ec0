"""The design matrix of any kind of step: named features, or the rows of a table."""

from collections.abc import Iterator
from copy import copy

import numpy as np
import pandas as pd
from scipy import sparse

from hmmkit.data.sequences import Data, Sequences, object_array
from hmmkit.data.tables import CellError, Table, as_floats, take
from hmmkit.engine.arrays import Array, Floats, Sparse
from hmmkit.features.dicts import LISTS, StepError, read_steps
from hmmkit.features.index import FeatureIndex, Named, Rows
from hmmkit.features.strings import bounds_of
from hmmkit.features.templates import TokenTable
from hmmkit.persistence.format import Saved

_CHUNK = 1 << 13  # Steps; their names stay in the processor's cache.
_MARKS = ["(bias)", "(first step)", "(last step)"]


def _first(items: Data) -> object:
    return next(iter(items), None) if isinstance(items, (*LISTS, pd.Series)) else None


def _is_list(item: object) -> bool:
    return isinstance(item, (*LISTS, pd.Series)) and getattr(item, "ndim", 1) == 1


class Steps(Sequences):
    """Sequences whose steps may also be lists of strings, or come from `TokenFeatures`.

    A list of lists of strings is one sequence if `lists` says that steps are such lists.
    """

    def __init__(self, X: Data, lists: bool = False) -> None:
        self.tokens = X if isinstance(X, TokenTable) else None
        if self.tokens is not None:
            vars(self).update(vars(X.tokens))
            self.rows = X.words
            return
        X = list(X) if isinstance(X, Iterator) else X
        outer = [part for part in X if len(part)] if _is_list(X) and all(map(_is_list, X)) else []
        step = next(
            (step for part in outer for step in part if not _is_list(step) or len(step)), []
        )
        if outer and (isinstance(step, dict) or _is_list(step)) and not _numbers(step):
            self._hold(X, [step for part in outer for step in part], bounds_of(list(X)), True)
        elif outer and lists and isinstance(step, str | bytes):
            self._hold(X, list(X), np.array((0, len(X))), False)
        else:
            super().__init__(X, check=bool(outer) or not _is_list(X) or not all(map(_is_list, X)))

    def _hold(self, given: Data, steps: list[object], offsets: Array, many: bool) -> None:
        self.given, self.many, self.library, self.names = given, many, None, None
        self.rows, self.offsets = object_array(steps), offsets
        self.n_steps, self.n_columns = len(steps), 1

    @property
    def is_named(self) -> bool:
        """Whether the steps are sets of named features, and not rows of a table."""
        if self.tokens is not None or not self.n_steps:
            return True
        rows = self.rows
        if not (isinstance(rows, np.ndarray) and rows.ndim == 1 and rows.dtype.kind in "OUS"):
            return False
        return not (
            rows[0] is None or rows[0] is pd.NA or isinstance(rows[0], int | float | np.number)
        )


def _numbers(step: object) -> bool:
    return not isinstance(step, dict) and isinstance(_first(step), int | float | np.number)


def _chunks(steps: slice) -> Iterator[slice]:
    starts = range(steps.start, max(steps.stop, steps.start + 1), _CHUNK)
    return (slice(begin, min(begin + _CHUNK, steps.stop)) for begin in starts)


class NamedDesign(Saved):
    """A column for each name that was seen in training."""

    def __init__(self, steps: Steps) -> None:
        self.index = FeatureIndex()
        self.lists = steps.tokens is None and isinstance(steps.rows[0], LISTS)

    def names(self) -> list[str]:
        """Name the columns."""
        return self.index.names.tolist()

    def _features(self, steps: Steps, at: slice) -> Named:
        if steps.tokens is not None:
            return steps.tokens.features(at)
        if not steps.is_named:
            raise TypeError("X holds rows of a table, but the tagger was fitted on named features.")
        return read_steps(steps.rows[at].tolist())

    def _each(self, steps: Steps, within: slice) -> Iterator[Named]:
        for at in _chunks(within):
            try:
                yield self._features(steps, at)
            except StepError as error:
                raise error.locate(steps.offsets, at.start) from None

    def blocks(self, steps: Steps, within: slice) -> Iterator[Rows]:
        """Give the rows of some steps, a block at a time."""
        return map(self.index.rows, self._each(steps, within))

    def learn(self, steps: Steps) -> tuple["NamedDesign", Sparse]:
        """Give a design that has the steps' new features too, and their matrix."""
        design, blocks = copy(self), []
        design.index = index = self.index.twin()
        for features in self._each(steps, slice(0, steps.n_steps)):
            index.add(features)
            blocks.append(index.rows(features))
        counts = np.concatenate([[0], *(np.diff(block.indptr) for block in blocks)])
        indptr = counts.cumsum(dtype=np.int32 if counts.sum() < 2**31 else np.intp)
        data, indices = (np.concatenate([block[part] for block in blocks]) for part in (0, 1))
        return design, sparse.csr_array((data, indices, indptr), (steps.n_steps, len(index)))


class TableDesign(Saved):
    """Standardised numbers, an indicator for each category, and marks for a sequence's ends.

    A missing number counts as its column's mean. Sparse columns stay as they are.
    """

    lists = False

    def __init__(self, steps: Steps) -> None:
        table = steps.table()
        self.labels = [str(label) for label in getattr(table, "columns", range(steps.n_columns))]
        self.categories: dict[int, list[object]] = {}
        self.means = self.scales = None
        if sparse.issparse(table):
            return
        if getattr(table, "dtype", np.dtype(object)).kind not in "fiub":
            for at, (_, column) in enumerate(pd.DataFrame(table).infer_objects().items()):
                if column.dtype.kind == "O" and column.notna().any():
                    self.categories[at] = column.dropna().unique().tolist()
        numbers = np.ma.masked_invalid(self._numbers(steps, table, 0), copy=False)
        self.means, spreads = numbers.mean(axis=0).filled(0), numbers.std(axis=0).filled(0)
        self.scales = np.where(spreads > 1e-12 * np.abs(self.means), spreads, np.inf)

    def names(self) -> list[str]:
        """Name the columns."""
        numbers = [label for at, label in enumerate(self.labels) if at not in self.categories]
        levels = [f"{self.labels[at]}:{c}" for at, own in self.categories.items() for c in own]
        return [*numbers, *levels, *_MARKS]

    def _numbers(self, steps: Steps, table: Table, first: int) -> Floats:
        kept = [at for at in range(len(self.labels)) if at not in self.categories]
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

    def _matrix(self, steps: Steps, at: slice) -> Floats | Sparse:
        if steps.is_named and steps.n_steps:
            raise TypeError("X holds named features, but the tagger was fitted on rows of a table.")
        table, positions = take(steps.rows, at), np.arange(at.start, at.stop)
        parts = [self._numbers(steps, table, at.start)]
        if self.means is not None:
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

    def blocks(self, steps: Steps, within: slice) -> Iterator[Floats | Sparse]:
        """Give the rows of some steps, a block at a time."""
        return (self._matrix(steps, at) for at in _chunks(within))

    def learn(self, steps: Steps) -> tuple["TableDesign", Floats | Sparse]:
        """Give this design, whose columns never change, and the steps' matrix."""
        return self, self._matrix(steps, slice(0, steps.n_steps))
