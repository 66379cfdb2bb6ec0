"""From the rows of one ticker to its table of prices."""

import numpy as np
import pandas as pd

from ..arrays import Array, Floats
from ..preparation.calendar import spell
from ..preparation.compounding import compound, returns_unit
from ..vocabulary import fold, is_signed_quote
from .loading import Rows
from .timeline import time_index

_OFTEN = 0.05
# The codes for a missing return in Kenneth French's files, and in CRSP's RET.
_NO_RETURN, _NO_RET = (-99.99, -999), (-44, -55, -66, -77, -88, -99)
_BAR_NAMES = {"adjusted": "Adj Close", "split": "Split", "return": "Adj Close"}


def tidy(ticker: str | None, rows: Rows, which: Array, returns: str | None) -> pd.DataFrame:
    """Drop the rows without a price and the repeats, sort the rest, and compound any returns."""
    source, notes = rows.source, list(rows.notes)
    name, prices = source.values[0].name, rows.values[which, 0]
    codes = np.isin(prices, _NO_RETURN + _NO_RET * (fold(name) in ("ret", "retx")))
    values = pd.Series(prices[~codes], pd.DatetimeIndex(rows.local[which[~codes]]), name=name)
    unit = None if returns == "no" else returns
    if returns is None and not is_signed_quote(name):
        values = values[~values.index.duplicated()].sort_index()
        unit = returns_unit(values, source.in_percent, source.usual_return)
    if (missing := np.isnan(prices) | (codes & bool(unit))).any():
        notes.append(_dropped("no return" if unit else "no price", rows.local[which[missing]]))
    # Zero marks a suspended day, except in a series such as a spread that often crosses it.
    crosses = (prices < 0).sum() > max(2, _OFTEN * (~missing).sum()) and not is_signed_quote(name)
    if (zero := (prices == 0) & (not unit and not crosses)).any():
        notes.append(_dropped("a price of zero", rows.local[which[zero]]))
    frame = _without_repeats(_framed(rows, which[~missing & ~zero]), notes)
    if unit:
        frame.isetitem(0, compound(frame.iloc[:, 0], unit))
        notes.append(f"Column {name!r} holds {unit} returns, which are compounded from 100.")
    elif is_signed_quote(name):
        frame.isetitem(0, frame.iloc[:, 0].abs())
    frame.attrs = {"column": name, "ticker": ticker or None, "notes": notes}
    frame.attrs |= {"returns": unit} if unit else {}
    return frame


def _framed(rows: Rows, which: Array) -> pd.DataFrame:
    if len(which) and rows.local[which[0]] > rows.local[which[-1]]:
        which = which[::-1]
    source, index = rows.source, time_index(rows.local[which], rows.offset[which])
    names = [column.name for column in source.values]
    names += [_BAR_NAMES.get(role, role.title()) for role in source.bar]
    frame = pd.DataFrame(rows.values[which], index, names, copy=False).sort_index(kind="stable")
    if "return" in source.bar:
        frame["Adj Close"] = _total_return(frame["Adj Close"].to_numpy())
    return frame


def _total_return(returns: Floats) -> Floats:
    """Compound CRSP's returns, which allow for the splits that its prices show."""
    return np.where(returns > -1, np.cumprod(1 + np.where(returns > -1, returns, 0)), np.nan)


def _without_repeats(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    times, prices = frame.index.tz_localize(None).to_numpy(), frame.iloc[:, 0].to_numpy()
    if not len(repeated := np.flatnonzero(frame.index[:-1] == frame.index[1:])):
        return frame
    clashes = prices[repeated] != prices[repeated + 1]
    if clashes.sum() > max(2, 0.2 * len(frame)):
        raise ValueError(
            f"Many dates have different prices, first {_when(times[repeated[clashes]])}. "
            "If the file holds several securities, head their column 'Ticker'; if the time of "
            "day is in another column, name it with the date_column option (--date-column)."
        )
    reasons = {"a repeated date": ~clashes, "a date that a later row reprices": clashes}
    notes += [_dropped(why, times[repeated[mask]]) for why, mask in reasons.items() if mask.any()]
    return frame.iloc[np.delete(np.arange(len(frame)), repeated)].copy()


def _dropped(reason: str, times: Array) -> str:
    rows = "1 row" if len(times) == 1 else f"{len(times):,} rows"
    return f"Dropped {rows} with {reason}, first on {_when(times)}."


def _when(times: Array) -> str:
    return spell(pd.Timestamp(times.min()))
