"""Rows turned on their side, so that a vector holds one column of several distant rows.

Then no lane idles, whatever the number of columns. A tile has the shape (`STEPS`, n_columns,
n_lanes), and each of its lanes holds `STEPS` consecutive rows.
"""

import numpy as np

from hmmkit.engine import simd
from hmmkit.engine.arrays import Floats
from hmmkit.engine.codegen import address
from hmmkit.engine.jit import inline

STEPS = 8
_SIDE = simd.NATIVE
_SQUARE = (0,) * _SIDE
_ENDLESS = 1 << 62


@inline
def scratch(size: int) -> Floats:
    """Make a flat array that begins on a cache line, with eight values to spare."""
    spare = np.empty(size + 16)
    skip = -address(spare) // 8 % 8
    return spare[skip : skip + size + 8]


@inline
def turn(rows: Floats, row: int, gap: int, tile: Floats, at: int, n: int, n_lanes: int) -> None:
    """Fill the tile at `at` from rows of `n` columns; lane `i` begins at ``row + i * gap``.

    Rows past the last read as zeros.
    """
    for lane in range(0, n_lanes, _SIDE):
        for value in range(0, STEPS * n, _SIDE):
            source, target = (row + lane * gap) * n + value, at + value * n_lanes + lane
            simd.transpose(_SQUARE, rows, source, gap * n, rows.size, tile, target, n_lanes)


@inline
def unturn(rows: Floats, row: int, gap: int, tile: Floats, at: int, n: int, n_lanes: int) -> None:
    """Copy the other way. Lanes go in groups of up to eight; `rows` must not end within one."""
    for lane in range(0, n_lanes, _SIDE):
        if row + lane * gap >= len(rows):
            break
        for value in range(0, STEPS * n, _SIDE):
            target, source = (row + lane * gap) * n + value, at + value * n_lanes + lane
            simd.transpose(_SQUARE, tile, source, n_lanes, _ENDLESS, rows, target, gap * n)
