"""Telling unadjusted splits and bad prints from market moves, by the past alone."""

import numpy as np
import pandas as pd

from ..arrays import Array

# A jump passes both limits of a pair: in recent standard deviations, and as a log return. The
# first pair catches a 4:3 split and spares the crash of October 1987 (-0.23). The second catches
# a slip in a quiet series, and spares the overnight gap between minute bars.
_LIMITS = (10, 0.27), (30, 0.05)
_SPIKE = 7  # Deviations that suffice if the next move undoes them.
_WINDOW = 30
# The usual ratios of a split, and of a misplaced decimal point.
_RATIOS = np.log([1.5, 2, 3, 4, 5, 7, 8, 10, 15, 20, 50, 100, 1000])
_PLAUSIBLE = 5  # Deviations that may be left of a jump once its ratio is taken out.


def find_jumps(moves: Array, usual: float, relative: bool) -> tuple[Array, Array, Array]:
    """Mark the moves that are too large to be believed, and those that undo a spike.

    Parameters
    ----------
    moves : ndarray of shape (n_moves,)
        Without zeros or NaN.
    usual : float
        The standard deviation to assume until a few moves have been seen.
    relative : bool
        Whether the moves are log returns. Differences have no size that is large in itself.

    Returns
    -------
    jumps, rebounds : ndarray of bool, of shape (n_moves,)
    repaired : ndarray of shape (n_moves,)
        The market's own move within each jump by a round ratio, and NaN elsewhere.
    """
    sizes = np.abs(moves)
    # The upper quartile follows a crisis within days, and is not moved by a few jumps.
    quartile = pd.Series(sizes).rolling(_WINDOW, min_periods=10).quantile(0.75).shift()
    deviations = (quartile / 1.15).fillna(usual).to_numpy()
    scores = sizes / deviations
    jumps, rebounds = np.zeros((2, len(moves)), bool)
    for score, size in _LIMITS if relative else [(_LIMITS[-1][0], 0)]:
        jumps |= (scores > score) & (sizes > size)
    spikes = jumps | ((scores > _SPIKE) & (sizes > _LIMITS[-1][1] * relative))
    rebounds[1:] = spikes[:-1] & (np.abs(moves[1:] + moves[:-1]) < sizes[:-1] / 4)
    repaired = np.full(len(moves), np.nan)
    if relative:
        repaired[jumps] = _without_ratio(moves[jumps], deviations[jumps])
    return jumps, rebounds, repaired


def _without_ratio(jumps: Array, deviations: Array) -> Array:
    """Take the nearest round ratio out of each jump, or give NaN if none is near.

    A short series can have two fits of nearly equal likelihood, and one lost return can swap them.
    """
    nearest = _RATIOS[np.abs(np.abs(jumps)[:, None] - _RATIOS).argmin(axis=1)]
    left = jumps - np.sign(jumps) * nearest
    return np.where(np.abs(left) < _PLAUSIBLE * deviations, left, np.nan)
