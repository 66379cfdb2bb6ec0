"""From the possible readings of a date column to one time index."""

import datetime

import numpy as np
import pandas as pd

from ..arrays import Array

_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = range(3)
_HOUR = np.timedelta64(1, "h")


def settle_order(readings: Array, dayfirst: bool | None) -> Array:
    """Choose among the day-, month- and year-first readings (rows, 3) of a whole column."""
    valid = ~np.isnat(readings)
    if dayfirst is None:
        counts = valid.sum(axis=0)
        orders = [order for order in range(3) if counts[order] == counts.max()]
    else:
        orders = [_DAY_FIRST if dayfirst else _MONTH_FIRST]
    if (misfits := ~valid[:, orders[0]] & valid[:, :_YEAR_FIRST].any(axis=1)).any() and (
        orders[0] != _YEAR_FIRST
    ):
        example = _spell(readings[misfits][0, 1 - orders[0]])
        raise ValueError(
            f"The dates are read with the {('day', 'month')[orders[0]]} first, but {example} is "
            "written the other way round. Check the dayfirst option (--dayfirst or --monthfirst), "
            "or write every date the same way."
        )
    known = readings[valid[:, orders].all(axis=1)]
    rivals = [order for order in orders if (known[:, order] != known[:, orders[0]]).any()]
    return readings[:, _likeliest(known, [orders[0], *rivals])].copy()


def _likeliest(readings: Array, orders: list[int]) -> int:
    """Tell apart orders that all give real dates, or say that it cannot be done."""
    if _YEAR_FIRST in orders[1:]:
        # Taking days for two-digit years shuffles the rows and spreads them over decades.
        best = min(orders, key=lambda order: _disorder(readings[:, order]))
        orders = [best] if best == _YEAR_FIRST else orders[:-1]
    if len(orders) == 1:
        return orders[0]
    # Monthly data read the wrong way round is twelve days of each January.
    by_day, by_month = (_unevenness(readings[:, order]) for order in orders)
    if max(by_day, by_month) > 15 * min(by_day, by_month):
        return orders[int(by_month < by_day)]
    one, other = readings[(readings[:, 0] != readings[:, 1]).argmax(), :2]
    raise ValueError(
        f"The dates are ambiguous: with the day first one is {_spell(one)}, and with the month "
        f"first it is {_spell(other)}. Set dayfirst=True or dayfirst=False (--dayfirst or "
        "--monthfirst)."
    )


def _disorder(times: Array) -> tuple[int, int]:
    steps = np.diff(times.view(np.int64))
    return int(min((steps > 0).sum(), (steps < 0).sum())), int(np.ptp(times.view(np.int64)))


def _unevenness(times: Array) -> float:
    gaps = np.diff(np.unique(times.astype("M8[D]")).view(np.int64))
    return float(gaps.max() / np.median(gaps)) if len(gaps) else 1.0


def _spell(time: np.datetime64) -> str:
    stamp = pd.Timestamp(time)
    return f"{stamp.day} {stamp.month_name()} {stamp.year}"


def time_index(local: Array, offset: Array) -> pd.DatetimeIndex:
    """Index daily and slower bars by their local date, and faster ones by their instant."""
    gaps = np.diff(np.sort(local))
    gaps = gaps[gaps > 0 * _HOUR]
    if (gaps < 20 * _HOUR).sum() <= len(gaps) / 4:
        index = pd.DatetimeIndex(local, name="date")
        # Midnight east of Greenwich, written in UTC, falls late on Sunday to Thursday.
        late = (offset == 0) & (index.hour >= 10) & (index.minute % 30 == 0)
        weekdays = set(index.day_of_week[late])
        if {0, 6} <= weekdays and not {4, 5} & weekdays:
            index = index.where(~late, index.ceil("D"))
        return index.normalize()
    if np.isnan(offset).any():
        return pd.DatetimeIndex(local, name="date")
    index = pd.DatetimeIndex(local - offset.astype(np.int64).astype("m8[m]"), name="date", tz="UTC")
    if np.ptp(offset) or not 0 < abs(offset[0]) < 24 * 60:
        return index
    return index.tz_convert(datetime.timezone(datetime.timedelta(minutes=int(offset[0]))))
