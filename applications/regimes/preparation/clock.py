"""How the size of a move depends on the time of day, and on a break before it.

References
----------
Andersen and Bollerslev (1997), "Intraday periodicity and volatility persistence in financial
markets".
"""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ..arrays import Array, Floats, Mask
from .calendar import instants

_HOUR, _DAY = 3600, 86_400  # All times here are in seconds.
_BREAKS = np.array([0.5, 3, 36]) * _HOUR  # A pause such as lunch, a night, and a weekend.
_NONE, _PAUSE, _NIGHT, _WEEKEND = range(4)
_LONGEST_SESSION = 10 * _DAY  # Currencies trade all week. Rarer breaks are outages.

_MOVES_PER_SLOT = 200  # They give its factor to within 6%.
_MOST_SLOTS = 100
_NIGHT_SHARE = 0.25  # A share's overnight variance over its session's, until nights have been seen.
_PRIOR_MOVES = 3
_LARGEST = 6  # Times a slot's median move. A split must not set the factor of all nights.
_LEVEL_DAYS = 5


class Clock(NamedTuple):
    """A factor on the size of a move, for each kind of break and each slot of the session.

    Time runs from the session's opening, which follows a change of clocks by itself. In a market
    that never closes, it runs from midnight.
    """

    step: float
    opening: float  # Seconds past the hour at which a session opens; NaN if it never closes.
    edges: Floats  # Where each slot but the first begins.
    factors: Floats  # Of the three breaks, and then of the slots. Their mean square is 1.

    @classmethod
    def fit(cls, index: pd.DatetimeIndex, moves: Floats) -> Self:
        """Measure the factors on `moves`, of shape (n_dates,), with NaN for those to ignore."""
        seconds = _seconds(index)
        clock = cls(float(np.quantile(np.diff(seconds), 0.25)), np.nan, np.empty(0), np.empty(0))
        breaks = clock._breaks(seconds)
        openings = seconds[np.append(True, breaks[1:] >= _NIGHT)]
        span = seconds[-1] - seconds[0]
        if span < _DAY or span < _LONGEST_SESSION * (len(openings) - 1):
            clock = clock._replace(opening=float(pd.Series(openings % _HOUR).mode()[0]))

        steady = ~np.isnan(moves) & (breaks == _NONE)
        if (n_slots := min(int(steady.sum()) // _MOVES_PER_SLOT, _MOST_SLOTS)) > 1:
            elapsed = clock._elapsed(seconds, breaks)[steady]
            edges = np.unique(np.quantile(elapsed, np.arange(n_slots) / n_slots, method="higher"))
            # Bars of a few times a day get a slot each, which quantiles would not ensure.
            times, counts = np.unique(elapsed, return_counts=True)
            edges = np.union1d(edges, times[counts >= len(elapsed) / n_slots / 2])
            clock = clock._replace(edges=edges[1:])
        slots = clock._slots(seconds)
        daily = len(seconds) / len(np.unique(seconds // _DAY))
        factors = _factors(np.abs(moves), slots, len(clock.edges) + 1, steady, daily)
        return clock._replace(factors=factors / np.sqrt(np.mean(factors[slots] ** 2)))

    def scales(self, index: pd.DatetimeIndex) -> Floats:
        """Give each bar's factor, of shape (n_dates,)."""
        return self.factors[self._slots(_seconds(index))]

    def resumes(self, index: pd.DatetimeIndex) -> Mask:
        """Mark the bars that follow a break."""
        return np.asarray(self._breaks(_seconds(index)) != _NONE)

    def coming(self, index: pd.DatetimeIndex, steps: int) -> Floats:
        """Give the factors of the bars after the last, as they were a session earlier."""
        seconds = _seconds(index)
        breaks, slots = self._breaks(seconds), self._slots(seconds)
        elapsed, sessions = self._elapsed(seconds, breaks), np.cumsum(breaks >= _NIGHT)
        alike = (elapsed <= elapsed[-1]) & (seconds <= seconds[-1] - _DAY + _HOUR)
        weekly = np.diff(seconds[np.flatnonzero(breaks >= _NIGHT)[-2:]]).sum() > 5 * _DAY
        if weekly:  # Only the same day of last week knows when the market closes.
            alike &= (sessions < sessions[-1]) & (seconds <= seconds[-1] - 7 * _DAY + _HOUR)
        if not len(rows := np.flatnonzero(alike)):
            return np.full(steps, self.factors[slots[-1]] if breaks[-1] == _NONE else 1.0)
        # Of the latest such day, take the bar that is nearest in time of day.
        day = rows[seconds[rows] >= seconds[rows[-1]] - elapsed[rows[-1]]]
        cycle = slots[day[elapsed[day].argmax()] + 1 :]
        if not weekly:
            night = _WEEKEND if index[-1].day_of_week == 4 else _NIGHT
            cycle = np.where(np.isin(cycle + 1, (_NIGHT, _WEEKEND)), night - 1, cycle)
        return self.factors.take(np.resize(cycle, steps))

    def _breaks(self, seconds: Floats) -> Array:
        spans = np.diff(seconds, prepend=seconds[:1])
        return np.where(spans > 1.5 * self.step, _BREAKS.searchsorted(spans, "right"), _NONE)

    def _elapsed(self, seconds: Floats, breaks: Array) -> Floats:
        if np.isnan(self.opening):
            return seconds % _DAY
        firsts = np.maximum.accumulate(np.where(breaks >= _NIGHT, seconds, seconds[0]))
        # A session's first bars may be missing, so go back to the usual minute.
        return np.asarray((seconds - firsts + (firsts - self.opening) % _HOUR) % _DAY)

    def _slots(self, seconds: Floats) -> Array:
        breaks = self._breaks(seconds)
        within = self.edges.searchsorted(self._elapsed(seconds, breaks), "right")
        return np.where(breaks == _NONE, len(_BREAKS) + within, breaks - 1)


def _seconds(index: pd.DatetimeIndex) -> Floats:
    return np.asarray((instants(index) - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


def _factors(sizes: Floats, slots: Array, n_slots: int, steady: Mask, daily: float) -> Floats:
    """Average each slot's sizes, against the level of the days around them."""
    window = max(round(_LEVEL_DAYS * daily), 2)
    levels = pd.Series(np.where(steady, sizes, np.nan)).rolling(window, 1, center=True).mean()
    relative = sizes / levels
    relative = relative.clip(upper=_LARGEST * relative.groupby(slots).transform("median"))
    groups = relative.groupby(slots).agg(["sum", "count"])
    sums, counts = groups.reindex(range(len(_BREAKS) + n_slots), fill_value=0).to_numpy().T

    def shrunk(slot: int | slice, prior: float) -> Floats:
        return np.asarray((sums[slot] + _PRIOR_MOVES * prior) / (counts[slot] + _PRIOR_MOVES))

    factors = shrunk(slice(None), 1)
    factors[_NIGHT - 1] = shrunk(_NIGHT - 1, np.sqrt(1 + _NIGHT_SHARE * daily))
    factors[_WEEKEND - 1] = shrunk(_WEEKEND - 1, factors[_NIGHT - 1])
    return factors
