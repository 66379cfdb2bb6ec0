"""Sums and checks that every pass needs. On a few values, NumPy takes five times as long to start.

Arrays are C-ordered floats, and flat unless they are called rows.
"""

import numpy as np

from hmmkit.engine import simd
from hmmkit.engine.arrays import Floats
from hmmkit.engine.jit import kernel

_WIDTH = 16
_LANES = (0,) * _WIDTH


@kernel
def total(values: Floats) -> float:
    """Add up values."""
    sums = simd.full(_LANES, 0.0)
    for at in range(0, len(values), _WIDTH):
        sums += simd.load_first(_LANES, values, at, len(values) - at, 0.0)
    return float(simd.total(sums))


@kernel
def extremes(values: Floats) -> tuple[float, float, bool]:
    """Give the least and the largest number, and tell whether any value is NaN."""
    least, most, gaps = simd.full(_LANES, np.inf), simd.full(_LANES, -np.inf), False
    for at in range(0, len(values), _WIDTH):
        some = simd.load_first(_LANES, values, at, len(values) - at, values[0])
        least, most = simd.minimum(least, some), simd.maximum(most, some)
        gaps |= not simd.within(some, -np.inf, np.inf)
    return -simd.peak(0.0 - least), simd.peak(most), gaps


def within(values: Floats, low: float, high: float) -> bool:
    """Tell whether an array of any shape lies between two limits, and has no NaN."""
    least, most, gaps = extremes(values.ravel("K"))
    return low <= least and most <= high and not gaps


@kernel
def proportions(rows: Floats) -> Floats:
    """Divide each row by its sum."""
    shares = np.empty(rows.shape)
    for i in range(len(rows)):
        mass = 0.0
        for j in range(rows.shape[1]):
            mass += rows[i, j]
        for j in range(rows.shape[1]):
            shares[i, j] = rows[i, j] / mass
    return shares
