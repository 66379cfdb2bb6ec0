"""Telling unadjusted splits and bad prints from market moves, by the past alone."""

import numpy as np
import pandas as pd

from .shapes import Array

# A jump passes both limits of a pair: in recent standard deviations, and as a log return. The
# first pair catches a 4:3 split and spares the crash of October 1987 (-0.23). The second catches
# a slip in a quiet series, and spares the overnight gap between minute bars.
_LIMITS = (10, 0.27), (30, 0.05)
_SPIKE = 7  # Deviations that suffice if the next move undoes them.
_WINDOW = 30


def find_jumps(moves: Array, usual: float, relative: bool) -> tuple[Array, Array]:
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
    """
    sizes = np.abs(moves)
    # The upper quartile follows a crisis within days, and is not moved by a few jumps.
    quartile = pd.Series(sizes).rolling(_WINDOW, min_periods=10).quantile(0.75).shift()
    scores = sizes / (quartile / 1.15).fillna(usual).to_numpy()
    jumps, rebounds = np.zeros((2, len(moves)), bool)
    for score, size in _LIMITS if relative else [(_LIMITS[-1][0], 0)]:
        jumps |= (scores > score) & (sizes > size)
    spikes = jumps | ((scores > _SPIKE) & (sizes > _LIMITS[-1][1] * relative))
    rebounds[1:] = spikes[:-1] & (np.abs(moves[1:] + moves[:-1]) < sizes[:-1] / 4)
    return jumps, rebounds
