"""Reading, adding up and drawing a table's rows by number. NumPy is slow when rows are short."""

import numpy as np

from hmmkit.engine import simd
from hmmkit.engine.arrays import Floats, Ints, in_rows
from hmmkit.engine.buffers import buffer
from hmmkit.engine.jit import kernel
from hmmkit.engine.paths import pick
from hmmkit.engine.simd import Lanes, lanes_for

_WIDEST = 16


def look_up(table: Floats, codes: Ints) -> Floats:
    """Give the row of `table` for each code, and its last row for -1."""
    n = table.shape[1]
    if n <= _WIDEST:
        rows = np.empty((len(codes) + 1, n))  # Each vector spills into the next row.
        if _copy_rows(lanes_for(n), table, codes, rows):
            return rows[:-1]
    return table.take(codes, axis=0)


@kernel
def _copy_rows(lanes: Lanes, table: Floats, codes: Ints, rows: Floats) -> bool:
    """Also tell whether all codes were in range."""
    n, last, known = table.shape[1], np.uintp(len(table) - 1), True
    for t in range(len(codes)):
        known &= bool(np.uintp(codes[t] + 1) <= last)
        code = np.intp(min(np.uintp(codes[t]), last))
        simd.store(rows, t * n, simd.load_first(lanes, table, code * n, n, 0.0))
    return known


def tally(codes: Ints, weights: Floats, n_codes: int) -> Floats:
    """Add up the rows of `weights` for each code, in the shape (n_codes, n_columns); skip -1."""
    n = weights.shape[1]
    lanes = lanes_for(min(n, _WIDEST))
    sums = buffer((n_codes + 1, -(-n // len(lanes)) * len(lanes)), 0.0)
    _add_rows(lanes, codes, in_rows(weights), sums)
    return sums[:-1, :n]


@kernel
def _add_rows(lanes: Lanes, codes: Ints, weights: Floats, sums: Floats) -> None:
    n, width = weights.shape[1], len(lanes)
    for t in range(len(codes)):
        at = np.intp(min(np.uintp(codes[t]), np.uintp(len(sums) - 1))) * sums.shape[1]
        for k in range(0, n if width == _WIDEST else 1, width):
            shares = simd.load_first(lanes, weights, t * n + k, n - k, 0.0)
            simd.store(sums, at + k, simd.load(lanes, sums, at + k) + shares)


@kernel
def draw(cumulative: Floats, rows: Ints, uniforms: Floats) -> Ints:
    """Draw a column for each of `rows`, from running sums of shape (n_rows, n_columns)."""
    n_rows, n = cumulative.shape
    slices = 64
    while slices < 2 * n:
        slices *= 2
    # Each search begins where its slice of the unit interval does, and then seldom has to step.
    columns, guide = np.empty(len(rows), np.intp), np.empty((n_rows, slices), np.intp)
    for row in range(n_rows):
        column = 0
        for part in range(slices):
            column = pick(cumulative[row], column, n, part / slices)
            guide[row, part] = column
    for t in range(len(rows)):
        row = min(max(rows[t], 0), n_rows - 1)
        columns[t] = pick(cumulative[row], guide[row, int(uniforms[t] * slices)], n, uniforms[t])
    return columns
