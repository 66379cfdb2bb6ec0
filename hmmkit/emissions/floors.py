"""The least variance that a state may have, without which the likelihood has no bound."""

import numpy as np

from hmmkit.engine.arrays import Floats

_ENOUGH = 1000  # Values that show a quantile well enough for a floor.


def _quantile(values: Floats, share: float) -> float:
    some = np.sort(values[:: 1 + len(values) // _ENOUGH])
    return float(some[int(share * len(some))])


def rounding_variance(values: Floats) -> float:
    """Give the variance that rounding adds to a column without gaps, or 0 if it is not rounded."""
    some = values[:: 1 + len(values) // _ENOUGH].copy()
    some.sort()
    spacing = some[1:] - some[:-1]
    if np.count_nonzero(spacing) >= 0.8 * len(some) or not len(values):
        return 0.0
    spacing = spacing if spacing.any() else np.abs(np.diff(values))
    return _quantile(spacing[spacing > 0], 0.25) ** 2 / 12 if spacing.any() else 0.0


def scattered_value(column: Floats) -> float:
    """Give the one value that a column repeats at scattered steps, or NaN.

    The zero return of a day without trades is one. That of a machine that is off persists.
    """
    distinct, counts = np.unique(values := column[column == column], return_counts=True)
    if len(counts) < 2:
        return np.nan
    runner_up, most = np.sort(counts)[-2:]
    repeats, chance = values == (value := distinct[counts.argmax()]), most / len(values)
    persists = np.count_nonzero(repeats[1:] & repeats[:-1]) / most > (1 + chance) / 2
    return np.nan if persists or most < 3 * runner_up + 5 or chance < 0.01 else float(value)


def measure(X: Floats, changes: Floats) -> tuple[Floats, Floats, Floats]:
    """Give each column's mean, variance, and the least variance that a state may have.

    The floor follows the noise between neighbouring rows, which neither outliers nor distant
    states inflate. For rounded data it is the variance of the rounding, so that no state gains
    by shrinking onto one repeated value. A column that is constant in `X` goes by its usual change
    in all the data, if it has any.
    """
    found = np.empty((3, X.shape[1]))
    for d, column in enumerate(X.T):
        values = column[column == column]
        moves = np.abs(values[1:] - values[:-1])
        moves = moves[moves > 0]
        if not len(moves):
            level = values[0] if len(values) else 0.0
            variance = changes[d] ** 2 or 1e3 * max(level**2, 1.0)
            found[:, d] = level, 1e-6 * variance, 1e-6 * variance
            continue
        centred = values - (mean := np.add.reduce(values) / len(values))
        variance, noise = centred @ centred / len(values), _quantile(moves, 0.1)
        if noise < 1e-140:
            raise ValueError(f"Column {d} varies by less than 1e-140, too little to square.")
        rounding = min(rounding_variance(values), 1e-3 * variance)
        found[:, d] = mean, variance, max(1e-4 * min(noise**2, variance), rounding)
    return found[0], found[1], found[2]
