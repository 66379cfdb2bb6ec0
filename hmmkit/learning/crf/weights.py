"""Tables with a row of single-precision weights for each feature, and their products."""

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from hmmkit.engine.arrays import Array, Floats, Ints, Sparse, allocate
from hmmkit.engine.codegen import Code, address, operation
from hmmkit.engine.jit import kernel
from hmmkit.engine.simd import Vector, full, store
from hmmkit.features.index import AHEAD, Rows, prefetch

Weights = NDArray[np.float32]

WIDTH = 8  # Rows are padded to whole vectors of this many labels.
LANES = (0,) * WIDTH
_SINGLES = ir.VectorType(ir.FloatType(), WIDTH)


def zeros(n_features: int, n_labels: int) -> Weights:
    """Make a table."""
    table = allocate((n_features, n_labels + -n_labels % WIDTH), np.float32)
    table[:] = 0
    return table


def product(rows: Rows | Sparse | Floats, table: Weights, n_labels: int) -> Floats:
    """Give each step's score for each label."""
    if isinstance(rows, np.ndarray):
        return rows @ table[:, :n_labels]
    scores = np.empty((len(rows.indptr) - 1) * n_labels + WIDTH)
    _add_rows(rows.data, rows.indices, rows.indptr, table, n_labels, scores)
    return scores[:-WIDTH].reshape(-1, n_labels)


@operation(width=WIDTH)
def read(code: Code, base: Vector, index: Vector) -> Vector:
    """Read weights at a flat index from an address, in double precision."""
    first = code.inttoptr(base, _SINGLES.element.as_pointer())
    return code.fpext(code.load(code.at(first, index), align=4), code.floats)


@operation(types.void, WIDTH)
def write(code: Code, base: Vector, index: Vector, vector: Vector) -> None:
    """Write them."""
    first = code.inttoptr(base, _SINGLES.element.as_pointer())
    code.store(code.fptrunc(vector, _SINGLES), code.at(first, index), align=4)


@kernel
def _add_rows(
    data: Array, indices: Array, indptr: Ints, table: Weights, n_labels: int, scores: Floats
) -> None:
    base, stride = address(table), table.shape[1]
    last = indptr[-1]
    for t in range(len(indptr) - 1):
        for i in range(min(indptr[t] + 2 * AHEAD, last), min(indptr[t + 1] + 2 * AHEAD, last)):
            row = base + table.strides[0] * indices[np.uintp(i)]
            prefetch(row)
            prefetch(row + table.itemsize * (n_labels - 1))
        for first in range(0, stride, WIDTH):
            total = full(LANES, 0.0)
            for i in range(np.uintp(indptr[t]), np.uintp(indptr[t + 1])):
                total += read(base, indices[i] * stride + first) * np.float64(data[i])
            store(scores, t * n_labels + first, total)  # The next step overwrites the padding.
