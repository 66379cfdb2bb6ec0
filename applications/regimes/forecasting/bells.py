"""Normal distributions rounded to an even grid, hundreds of thousands at a time."""

import numpy as np

from hmmkit import engine

from ..arrays import Array

_FLOOR = 1e-9  # The probability of any point, however far.
_REACH = 7.0  # In deviations; points beyond it are below the floor.


@engine.kernel
def _bell(centre: float, grid: Array, noise: float, row: Array) -> tuple[int, int]:
    """Write a normal's probabilities on the grid into a span of `row`, and give the span."""
    step = grid[1] - grid[0]
    at, reach = (centre - grid[0]) / step, _REACH * noise / step + 0.5
    low, high = max(int(np.ceil(at - reach)), 0), min(int(at + reach) + 1, len(grid))
    # Along an even grid, the ratio of neighbouring densities is itself geometric.
    gap, first = step / noise, (grid[low] - centre) / noise
    density, ratio, bend = 1.0, np.exp(-gap * (first + gap / 2)), np.exp(-gap * gap)
    total = 0.0
    for j in range(low, high):
        row[j] = density
        total += density
        density *= ratio
        ratio *= bend
    for j in range(low, high):
        row[j] /= total
    return low, high


@engine.kernel
def bells(centres: Array, grid: Array, noise: float) -> Array:
    """Give a row of probabilities for each centre, of shape (n_centres, n_points)."""
    rows = np.zeros((len(centres), len(grid)))
    for i in range(len(centres)):
        _bell(centres[i], grid, noise, rows[i])
        for j in range(len(grid)):
            rows[i, j] += _FLOOR
    return rows


@engine.kernel
def bell_slopes(centres: Array, grid: Array, noise: float, pairs: Array) -> tuple[Array, float]:
    """Differentiate ``sum(pairs * log(bells(...)))`` by each centre, and by log(noise)."""
    by_centre, by_noise, row = np.zeros(len(centres)), 0.0, np.empty(len(grid))
    for i in range(len(centres)):
        mass = seen = seen_square = expected = expected_square = 0.0
        low, high = _bell(centres[i], grid, noise, row)
        for j in range(low, high):
            z, weight = (grid[j] - centres[i]) / noise, pairs[i, j] * row[j] / (row[j] + _FLOOR)
            mass += weight
            seen += weight * z
            seen_square += weight * z * z
            expected += row[j] * z
            expected_square += row[j] * z * z
        by_centre[i] = (seen - mass * expected) / noise
        by_noise += seen_square - mass * expected_square
    return by_centre, by_noise
