"""Telling splits, slipped decimal points and bad prints from market moves.

A price is believed unless there is evidence against it. Each function takes each date's log
return, NaN where it has none, and the recent standard deviation of each.
"""

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask

_SLIPS = np.log([10, 100, 1000, 10_000])
_SPLITS = np.log([2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100, 200, 1000, 10_000])

# In recent standard deviations:
_EXTRAORDINARY = 10  # A halving that is smaller than this is within the market's power.
_SPIKE = 7
_TWO_DAYS = 5  # Nor are the two days together that lie across a bad print.
_ORDINARY = 3  # A day's own move is rarely larger.

# As log returns:
_WIDEST_ORDINARY = 0.08  # However wild the market, a ratio that leaves more is a coincidence.
_LEAST_SPIKE = 0.05
_LEAST_ADJUSTMENT = 0.09  # Adjusted closes also allow for dividends, which are mostly smaller.
_LARGE = 0.2  # Just under a 5:4 split, the least that is usual.

_SURGE = 3  # Times the usual trade. News brings such a surge, and a split does not.
_WINDOW = 30
_FEWEST = 10
_NORMAL_QUARTILE = 1.15  # The upper quartile of a standard normal's size.


def recent_deviations(moves: Floats, moved: Mask, usual: float) -> Floats:
    """Estimate each move's standard deviation from those before it that `moved` marks.

    The upper quartile follows a crisis within days, and is not swayed by a few jumps. `usual`
    stands in until a few moves have been seen.
    """
    quartiles = pd.Series(np.abs(moves[moved])).rolling(_WINDOW, min_periods=_FEWEST).quantile(0.75)
    known = np.append(usual, (quartiles / _NORMAL_QUARTILE).fillna(usual))
    return np.asarray(known[np.cumsum(moved) - moved])


def column(table: pd.DataFrame, role: str) -> Floats:
    """Give the values of a bar's column, with NaN where they are absent or not positive."""
    if role not in table:
        return np.broadcast_to(np.nan, len(table))
    values = table[role].to_numpy()
    return np.where((values > 0) & np.isfinite(values), values, np.nan)


def surges(moves: Floats, table: pd.DataFrame) -> Mask:
    """Mark the rows on which both the number and the value of the shares traded leapt.

    A split raises at most one of them, whether or not the vendor adjusts the volume.
    """
    if "volume" not in table:
        return np.zeros(len(moves), bool)
    volumes = pd.Series(np.log(column(table, "volume")))
    rises = volumes - volumes.rolling(_WINDOW, min_periods=_FEWEST).median().shift()
    return np.asarray(rises + np.minimum(moves, 0) > np.log(_SURGE))


def find_ratios(
    moves: Floats, deviations: Floats, table: pd.DataFrame, bodies: Floats, surged: Mask
) -> tuple[Floats, Mask]:
    """Find the part of each move that is a split or a slipped decimal point.

    Parameters
    ----------
    moves, deviations : ndarray of shape (n_moves,)
    table : DataFrame
        The bars, whose ``adjusted`` and ``split`` columns settle the matter where they exist.
    bodies : ndarray of shape (n_moves,)
        The move from the open to the close of each sound bar, and NaN elsewhere.
    surged : ndarray of shape (n_moves,)

    Returns
    -------
    ratios : ndarray of shape (n_moves,)
        Logarithms to take from the moves; 0 for none.
    doubtful : ndarray of shape (n_moves,)
        The large moves that are believed, though nothing rules out a split such as 3:2.
    """
    ordinary = np.minimum(_ORDINARY * deviations, _WIDEST_ORDINARY)
    adjusted, priced = np.full(len(moves), np.nan), ~np.isnan(column(table, "price"))
    adjusted[priced] = np.diff(np.log(column(table, "adjusted")[priced]), prepend=np.nan)
    # A split happens overnight, and brings no news.
    real = surged | (np.abs(bodies) > _LARGE)
    settled = ~np.isnan(adjusted)
    if "split" in table:
        settled |= table["split"].notna().to_numpy()

    ratios = np.zeros(len(moves))
    rows = np.flatnonzero((np.abs(moves) > _EXTRAORDINARY * deviations) & ~real)
    nearest = np.where(settled[rows], _nearest(moves[rows], _SLIPS), _nearest(moves[rows], _SPLITS))
    ratios[rows] = np.where(np.abs(moves[rows] - nearest) < ordinary[rows], nearest, 0)
    if "split" in table:
        listed = _listed(column(table, "split")) * np.sign(moves)
        # A vendor may list a split that it has already adjusted for.
        shown = (np.abs(moves - listed) < np.abs(listed) / 2) & (np.abs(listed) > ordinary)
        ratios[shown] = listed[shown]
    explained = (np.abs(moves - adjusted) > _LEAST_ADJUSTMENT) & (np.abs(adjusted) < np.abs(moves))
    ratios[explained] = (moves - adjusted)[explained]
    large = np.abs(moves) > np.maximum(_LARGE, _SPIKE * deviations)
    return ratios, large & ~real & ~settled & (ratios == 0)


def _nearest(moves: Floats, ratios: Floats) -> Floats:
    closest = np.abs(np.abs(moves)[:, None] - ratios).argmin(axis=1)
    return np.asarray(np.sign(moves) * ratios[closest])


def _listed(splits: Floats) -> Floats:
    """Give the size of the split listed on each row or beside it: vendors are often a day out.

    The next row's entry is no later price, since splits are announced weeks ahead.
    """
    sizes = pd.Series(np.abs(np.log(splits))).fillna(0)
    return np.asarray(sizes.rolling(3, center=True, min_periods=1).max())


def find_bad_prints(
    moves: Floats, repaired: Floats, deviations: Floats, surged: Mask, relative: bool
) -> Mask:
    """Mark each spike that the next price undoes, to within ordinary noise.

    `repaired` is `moves` without their ratios. Differences, which are not `relative`, have no
    size that is large in itself.
    """
    spiked = (np.abs(moves) > np.maximum(_SPIKE * deviations, _LEAST_SPIKE * relative)) & ~surged
    rows, found = np.flatnonzero(spiked[:-1]), np.zeros(len(moves), bool)
    sizes, left = np.abs(moves[rows]), np.abs(moves[rows] + moves[rows + 1])
    # Two days' noise, but no real move is undone by nine tenths, and any by a little.
    undone = left < (_TWO_DAYS * deviations[rows]).clip(sizes / 10, sizes / 4)
    changed = repaired != moves
    found[rows] = undone & ~(changed[rows] & changed[rows + 1])
    # The move back from a bad print is no spike of its own.
    for row in np.flatnonzero(found[:-1] & found[1:]):
        found[row + 1] &= not found[row]
    return found
