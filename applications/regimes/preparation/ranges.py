"""The size of a period's move, as its whole bar shows it.

References
----------
Parkinson (1980), "The extreme value method for estimating the variance of the rate of return".
"""

import numpy as np
import pandas as pd

from ..arrays import Floats
from .flaws import column

_ROUNDING = 1e-4  # Vendors round the columns of one bar differently.
_LONGEST_WICK = 15  # Recent deviations. A high or low further out is a bad print of its own.
_GAP_WEIGHT = 0.2  # Overnight news says less about tomorrow than the session's trading does.
_WINDOW = 250
_PRIOR_BARS = 10
_MEAN_MOVE, _MEAN_RANGE = 0.8, 1.6  # Of a Brownian motion, in standard deviations.


def read_ranges(table: pd.DataFrame) -> tuple[Floats, Floats]:
    """Give log(high / low) and log(close / open), with NaN where a bar is flawed or missing."""
    if "high" not in table or "low" not in table:
        return (np.broadcast_to(np.nan, len(table)),) * 2
    high, low, opening = (column(table, role) for role in ("high", "low", "open"))
    close = column(table, "close" if "close" in table else "price")
    bottom, top = low * (1 - _ROUNDING), high * (1 + _ROUNDING)
    sound = (low < high) & (bottom <= close) & (close <= top)
    opened = sound & (bottom <= opening) & (opening <= top)
    return (
        np.where(sound, np.log(high / low), np.nan),
        np.where(opened, np.log(close / opening), np.nan),
    )


def range_sizes(moves: Floats, ranges: Floats, bodies: Floats, deviations: Floats) -> Floats:
    """Estimate the expected size of each move from its range and its opening gap.

    Ranges are scaled to the closes of the last year, because their relation drifts with trading
    hours, tick sizes and vendors' habits. The result is NaN where a range is of no use.
    """
    sound = ranges < np.abs(moves) + _LONGEST_WICK * deviations
    if not sound.any():
        return np.broadcast_to(np.nan, len(moves))
    gaps = np.nan_to_num(moves - bodies)
    spans = np.where(sound, np.sqrt(ranges**2 + _GAP_WEIGHT * gaps**2), np.nan)

    def total(values: Floats, usual: float) -> Floats:
        sums = pd.Series(np.where(sound, values, 0)).rolling(_WINDOW, min_periods=1).sum()
        return np.asarray(sums + _PRIOR_BARS * usual * deviations)

    return np.asarray(spans * total(np.abs(moves), _MEAN_MOVE) / total(spans, _MEAN_RANGE))
