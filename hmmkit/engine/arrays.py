"""Array types and helpers that the whole library shares."""

import math
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Array = NDArray[Any]
Mask = NDArray[np.bool_]
if TYPE_CHECKING:
    from scipy.sparse import csr_array

    Sparse: TypeAlias = csr_array
else:
    Sparse = object  # SciPy is imported only by those who pass its matrices.
# A number, an array, or a nested dict of those, which adds up over blocks of steps. None is zero.
Sums = Any

_MEMORY = (
    os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
)


class Lazy:
    """An array whose rows are computed when a slice of them is asked for.

    The engine reads scores a block at a time, so that it never holds all of a lazy array.

    Parameters
    ----------
    shape : tuple of int
    rows : callable
        Takes a slice and returns those rows. It may be called from several threads, and more than
        once for a row.
    cost : float, default=10
        Roughly the nanoseconds that a value takes. It decides from what size threads share them.
    """

    __slots__ = ("cost", "rows", "shape")

    def __init__(
        self, shape: tuple[int, ...], rows: Callable[[slice], Any], cost: float = 10.0
    ) -> None:
        self.shape, self.rows, self.cost = shape, rows, cost

    def __getitem__(self, rows: slice) -> Any:
        return self.rows(rows)


class Runs(NamedTuple):
    """An array along the steps that holds one entry for each run of equal ones.

    As transitions, or as a slice of `Lazy` ones, it costs one matrix a run.

    Parameters
    ----------
    values : ndarray of shape (n_runs, ...)
    bounds : ndarray of shape (n_runs + 1,)
        The step at which each run begins, and then the end of the last. No run is empty.
    """

    values: Floats
    bounds: Ints

    def per_step(self) -> Floats:
        """Give the array with an entry for every step."""
        return self.values.repeat(np.diff(self.bounds), axis=0)

    def window(self, steps: slice) -> "Runs":
        """Give the runs of some steps, counted from the first of them."""
        begin, end, _ = steps.indices(int(self.bounds[-1]))
        first, stop = self.bounds.searchsorted(begin, "right") - 1, self.bounds.searchsorted(end)
        return Runs(self.values[first:stop], self.bounds[first : stop + 1].clip(begin, end) - begin)


class Arcs(NamedTuple):
    """The moves of a chain, ordered by source and then by target."""

    sources: Ints
    targets: Ints


@np.errstate(divide="ignore")
def log(probabilities: ArrayLike) -> Floats:
    """Take logarithms, with -inf for zero and no warning."""
    logs: Floats = np.log(probabilities, dtype=float)
    return logs


def in_rows(values: ArrayLike) -> Floats:
    """Give floats in C order, the only kind of array that vector instructions read."""
    return np.ascontiguousarray(values, float)


def dense(matrix: "Floats | Sparse") -> Floats:
    """Give a matrix that may be sparse as an array."""
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)


def allocate(shape: tuple[int, ...], dtype: DTypeLike = float) -> Array:
    """Make an empty array, or refuse at once if it is larger than the machine's memory."""
    size = math.prod(shape, start=float(np.dtype(dtype).itemsize))
    if size > _MEMORY:
        raise MemoryError(
            f"This needs an array of shape {tuple(map(int, shape))}, {size / 1e9:,.1f} GB, and the "
            f"machine has {_MEMORY / 1e9:,.1f} GB. Pass less at a time."
        )
    return np.empty(shape, dtype)


def add_up(groups: Ints, values: Floats, n_groups: int) -> Floats:
    """Give the sum of the values in each group."""
    return np.asarray(np.bincount(groups, values, n_groups), float)


def add(a: Sums, b: Sums) -> Sums:
    """Add two numbers, arrays or nested dicts of them. None counts as zero."""
    if a is None or b is None:
        return b if a is None else a
    if isinstance(a, dict):
        return {key: add(a.get(key), b.get(key)) for key in a | b}
    return a + b
