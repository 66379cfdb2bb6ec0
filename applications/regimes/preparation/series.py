"""Checking a user's prices, and reading their calendar."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..vocabulary import meaning

TRADING_DAYS = 252.0
_DAY = np.timedelta64(1, "D")


def as_table(prices: Any, features: Sequence[Hashable] = ()) -> pd.DataFrame:
    """Give the price and then the features as floats, oldest first."""
    if not isinstance(prices, pd.Series | pd.DataFrame):
        prices = pd.DataFrame(np.asarray(prices))
    table = prices.to_frame() if isinstance(prices, pd.Series) else prices
    if not table.columns.is_unique:
        raise ValueError(f"The price and each feature must be different columns: {list(table)}.")
    if absent := [name for name in features if name not in table.columns]:
        raise ValueError(f"The feature {absent[0]!r} is not among the columns {list(table)}.")
    table = table[[_price_column([name for name in table if name not in features]), *features]]
    try:
        table = table.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Prices and features must be numbers: {error}.") from error
    table = table.set_axis(_as_dates(table.index))
    if not table.index.is_monotonic_increasing:
        table = table.sort_index()
    if (repeated := table.index[1:] == table.index[:-1]).any():
        raise ValueError(f"There are several prices for {spell(table.index[repeated.argmax()])}.")
    if table.empty:
        raise ValueError("There are no prices.")
    return table


def _price_column(names: list[Hashable]) -> Hashable:
    if len(names) == 1:
        return names[0]
    for role in ("adjusted", "close"):
        if len(found := [name for name in names if meaning(str(name)).role == role]) == 1:
            return found[0]
    raise ValueError(f"Cannot tell which of {names} is the price. Pass only it and the features.")


def _as_dates(index: pd.Index) -> pd.Index:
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


def instants(index: pd.Index) -> Array:
    """Give an index as a plain array; dates with a zone are in UTC."""
    return np.asarray(index.tz_convert(None) if getattr(index, "tz", None) else index)


def long_gaps(index: pd.Index, step: float) -> Array:
    """Mark each date that follows a break longer than any holiday. `step` is in days."""
    if not isinstance(index, pd.DatetimeIndex):
        return np.zeros(len(index), bool)
    return np.diff(instants(index), prepend=instants(index[:1])) / _DAY > max(20, 5 * step)


def usual_step(index: pd.Index) -> float:
    """Give the median number of days between dates."""
    if not isinstance(index, pd.DatetimeIndex) or len(index) < 2:
        return 1.0
    return float(np.median(np.diff(instants(index)) / _DAY))


def periods_per_year(index: pd.Index) -> float:
    """Measure how many bars make a year. Rows without dates count as trading days."""
    if not isinstance(index, pd.DatetimeIndex) or len(index) < 2:
        return TRADING_DAYS
    step = usual_step(index)
    if step > 0.9:
        spans = np.diff(instants(index)) / _DAY
        return float(365.25 / spans[~long_gaps(index, step)[1:]].mean())
    # A few days of bars do not show the weekends and holidays, so count whole sessions instead.
    days, bars = np.unique(index.tz_localize(None).to_numpy().astype("M8[D]"), return_counts=True)
    on_saturdays = bars[np.is_busday(days, weekmask="Sat")].sum() / len(index)
    sessions = 365.25 if on_saturdays > 0.07 else TRADING_DAYS
    return float(np.quantile(bars, 0.5, method="higher") * sessions)


def period_name(index: pd.Index) -> str:
    """Name the time between two prices."""
    step = usual_step(index)
    names = {"day": 1, "week": 7, "month": 30.4, "quarter": 91.3}
    return next((name for name, days in names.items() if abs(step / days - 1) < 0.1), "bar")


def spell(date: Any) -> str:
    """Write a date, with its time of day if it has one."""
    return str(date).removesuffix(" 00:00:00")
