"""Joining new prices to those that a model remembers."""

import numpy as np
import pandas as pd

from ..preparation import calendar
from ..preparation.calendar import DAY, spell
from ..preparation.compounding import START
from ..vocabulary import RANGE_ROLES

_SAME = 1e-6  # Vendors' adjusted prices jitter in single precision.
_LONG_WEEKEND = 4  # Days.
_GRACE = 3  # Bars beyond the longest known break. Markets closed for a week in September 2001.


class DiscontinuityError(ValueError):
    """New prices do not go on from those that a model has seen."""

    def __init__(self, cause: str, remedy: str = "Give the whole history.") -> None:
        super().__init__(f"{cause} {remedy}")
        self.cause = cause


def on_same_clock(new: pd.Index, old: pd.Index, step: float) -> pd.Index:
    """Write new dates in the time zone of the old, which are `step` days apart."""
    if isinstance(new, pd.DatetimeIndex) != isinstance(old, pd.DatetimeIndex):
        raise DiscontinuityError("Either the model's prices or the new ones have no dates.")
    if not isinstance(new, pd.DatetimeIndex):
        return new
    if new.tz and old.tz and calendar.is_intraday(step):
        return new.tz_convert(old.tz)
    return new.tz_localize(None).tz_localize(old.tz)


def join(
    old: pd.DataFrame, new: pd.DataFrame, step: float, compounded: bool
) -> tuple[pd.DataFrame, list[str]]:
    """Append the rows of `new` that follow `old`, and give notes on the seam.

    `compounded` says that the new prices were made from returns, so that their level means nothing.
    """
    notes, last = [], old.index[-1]
    columns = [(table["adjusted"], table["price"]) for table in (old, new) if "adjusted" in table]
    adjusted = "adjusted" in old and all(one.equals(other) for one, other in columns)
    given = new["price"].loc[old.index[0] : last].dropna()
    known = old["price"].reindex(given.index)
    ratios = (given / known).where(given != known, 1)
    factor = 1.0
    if compounded:
        factor = ratios.iloc[0] if len(ratios) else START / old["price"].dropna().iloc[-1]
    elif len(ratios) > 1 and _is_rescaling(ratios):
        factor = ratios.iloc[-1]
        notes.append(
            f"The prices up to {spell(last)} are now {factor:.6g} times those that the model saw, "
            "as after a dividend or a split. Its own were rescaled to match."
        )
    if not notes and (revised := ~(np.abs(ratios / factor - 1) <= _SAME)).any():
        date = revised.idxmax()
        before = "none" if np.isnan(known[date]) else f"{known[date]:.10g}"
        raise DiscontinuityError(
            f"The price on {spell(date)} was revised: it is {given[date]:.10g}, and the model saw "
            f"{before}.",
            "Give the whole history, so that the model can start afresh.",
        )
    later = new.loc[new.index > last].reindex(columns=old.columns)
    if len(later) and last not in new.index:
        notes += _check_gap(old.index, later.index[0], step)
    if factor != 1:  # Beside a close of their own, the open, high and low need no rescaling.
        levels = ["price", *(RANGE_ROLES if "close" not in old else ())]
        old = old.assign(**{role: old[role] * factor for role in levels if role in old})
    # Vendors rescale the adjusted closes beside a plain one at each split.
    if not adjusted and "adjusted" in old and "adjusted" in new:
        shifts = (new["adjusted"].reindex(old.index) / old["adjusted"]).dropna()
        old = old.assign(adjusted=old["adjusted"] * (shifts.iloc[-1] if len(shifts) else 1))
    table = pd.concat([old, later]) if len(later) else old
    return table.assign(adjusted=table["price"]) if adjusted else table, notes


def _is_rescaling(ratios: pd.Series) -> bool:
    """Tell whether the ratios share a change that is far larger than their rounding."""
    change = abs(ratios.iloc[-1] - 1)
    return bool(ratios.gt(0).all() and change > _SAME and np.ptp(ratios) < min(change / 10, 1e-3))


def _check_gap(dates: pd.Index, following: pd.Timestamp, step: float) -> list[str]:
    """Refuse a break that no holiday explains, and note one that a holiday might."""
    if not isinstance(dates, pd.DatetimeIndex):
        return []
    span, spans = (following - dates[-1]) / DAY, np.diff(calendar.instants(dates)) / DAY
    closes = not calendar.trades_at_weekends(dates)
    between = f"between {spell(dates[-1])}, the model's last date, and {spell(following)}"
    if span > spans.max(initial=_LONG_WEEKEND * closes) + _GRACE * step:
        raise DiscontinuityError(
            f"There is a gap {between}.",
            f"Give the prices from {spell(dates[-1])} on, that date included.",
        )
    if calendar.period_name(step) == "day" and closes:
        skipped = np.busday_count(dates[-1].date(), following.date()) > 1
    else:
        skipped = span > 1.5 * step and not np.isclose(spans, span).any()
    return [f"There is a gap {between}. The market is taken to have been closed."] * int(skipped)
