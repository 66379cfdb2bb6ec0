"""The dates of a price series: their frequency, their breaks and their spelling."""

import numpy as np
import pandas as pd

from ..arrays import Array, Date, Mask

TRADING_DAYS = 252.0
DAY = np.timedelta64(1, "D")
LONGEST_HOLIDAY = 20  # Days. A longer break is a hole in the data, or a suspension.
_INTRADAY = 0.9  # Days between bars; a change of clocks shortens a day by an hour.
_WEEKEND_TRADE = 0.07  # Half of the share of Saturdays in a market that never closes.


def as_dates(index: pd.Index) -> pd.Index:
    """Give an index of dates, or of numbers if that is what the user has."""
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    elif not (isinstance(index, pd.DatetimeIndex) or pd.api.types.is_numeric_dtype(index)):
        try:
            index = pd.to_datetime(index, format="ISO8601")
        except (TypeError, ValueError) as error:
            raise ValueError("Index the prices by date, as read_prices does.") from error
    if index.hasnans:
        raise ValueError("Some prices have no date.")
    return index


def rows_before(date: Date, index: pd.Index, name: str) -> int:
    """Count the rows before a user's date; one without a time zone takes that of the index."""
    if not isinstance(index, pd.DatetimeIndex):
        if isinstance(date, int | np.integer):
            return int(index.searchsorted(date))
        raise ValueError(f"These prices have no dates, so {name} must be a number of rows.")
    try:
        time = pd.to_datetime(date, format="ISO8601")
    except ValueError:
        raise ValueError(
            f"{name.capitalize()} must be a date such as 2020-01-31, not {date!r}."
        ) from None
    time = time if time.tz and index.tz else time.tz_localize(None).tz_localize(index.tz)
    return int(np.count_nonzero(index < time))


def instants(index: pd.Index) -> Array:
    """Give an index as a plain array; dates with a zone are in UTC."""
    return np.asarray(index.tz_convert(None) if getattr(index, "tz", None) else index)


def local_days(index: pd.DatetimeIndex) -> Array:
    """Give the day of each date, in its own time zone."""
    return np.asarray(index.tz_localize(None), "M8[D]")


def long_gaps(index: pd.Index, step: float) -> Mask:
    """Mark each date that follows a break longer than any holiday. `step` is in days."""
    if not isinstance(index, pd.DatetimeIndex):
        return np.zeros(len(index), bool)
    spans = np.diff(instants(index), prepend=instants(index[:1])) / DAY
    return np.asarray(spans > max(LONGEST_HOLIDAY, 5 * step))


def usual_step(index: pd.Index) -> float:
    """Give the median number of days between dates."""
    if not isinstance(index, pd.DatetimeIndex) or len(index) < 2:
        return 1.0
    return float(np.median(np.diff(instants(index)) / DAY))


def is_intraday(step: float) -> bool:
    """Tell whether bars that are `step` days apart come several times a day."""
    return step <= _INTRADAY


def trades_at_weekends(index: pd.DatetimeIndex) -> bool:
    """Tell whether a market is open seven days a week."""
    days = index.day_of_week
    return bool(min((days == 5).mean(), (days == 6).mean()) > _WEEKEND_TRADE)


def periods_per_year(index: pd.Index) -> float:
    """Measure how many bars make a year. Rows without dates count as trading days."""
    if not isinstance(index, pd.DatetimeIndex) or len(index) < 2:
        return TRADING_DAYS
    if not is_intraday(step := usual_step(index)):
        spans = np.diff(instants(index)) / DAY
        return float(365.25 / spans[~long_gaps(index, step)[1:]].mean())
    # A few days of bars do not show the weekends and holidays, so count whole sessions instead.
    _, bars = np.unique(local_days(index), return_counts=True)
    sessions = 365.25 if trades_at_weekends(index) else TRADING_DAYS
    return float(np.quantile(bars, 0.5, method="higher") * sessions)


def period_name(step: float) -> str:
    """Name the time between two prices that are `step` days apart."""
    names = {"day": 1, "week": 7, "month": 30.4, "quarter": 91.3}
    return next((name for name, days in names.items() if abs(step / days - 1) < 0.1), "bar")


def spell(date: object) -> str:
    """Write a date, with its time of day if it has one."""
    return str(date).removesuffix(" 00:00:00")
