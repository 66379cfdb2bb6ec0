"""From a user's prices and weights to each holding's table, on calendars that can be joined."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from ..arrays import Prices
from ..checks import listing
from ..estimator import FEWEST_MOVES
from ..preparation import calendar
from ..preparation.calendar import spell
from ..preparation.series import as_table
from ..tickers import find_ticker
from ..vocabulary import meaning

Market: TypeAlias = pd.DataFrame | Mapping[Hashable, Prices] | Sequence[pd.Series | pd.DataFrame]
Weights: TypeAlias = Mapping[Hashable, float] | pd.Series | Sequence[float]

MOST_HOLDINGS = 1_000
_MOST_EXPOSURE = 10  # Weights that add up to more are percentages or amounts.


def by_ticker(prices: Market) -> dict[str, Prices]:
    """Part the user's prices by ticker."""
    if isinstance(prices, Mapping):
        return {str(name): values for name, values in prices.items()}
    if isinstance(prices, list | tuple) and all(hasattr(table, "attrs") for table in prices):
        names = [
            str(t.attrs.get("ticker") or getattr(t, "name", at)) for at, t in enumerate(prices)
        ]
        series = list(prices)
    elif (frame := pd.DataFrame(prices)).columns.nlevels == 2:
        level = (
            0
            if {"close", "adjusted"} & {meaning(str(n)).role for n in frame.columns.unique(1)}
            else 1
        )
        names = list(frame.columns.unique(level))
        series = [frame.xs(name, axis=1, level=level) for name in names]
    else:  # A ticker such as LOW must not be taken for a part of the bar.
        names, series = list(frame), [column.rename("Close") for _, column in frame.items()]
    if len(repeated := pd.Index(names)[pd.Index(names).duplicated()]):
        raise ValueError(f"There are several series of prices for {listing(repeated.unique())}.")
    return dict(zip(map(str, names), series, strict=True))


def resolve_weights(weights: Weights, names: list[str]) -> dict[str, float]:
    """Give each weight that is not zero under the name that the prices have for its ticker."""
    if isinstance(weights, Mapping | pd.Series):
        pairs = [(names[find_ticker(str(key), names)], value) for key, value in weights.items()]
    elif np.ndim(weights) == 1 and len(weights) == len(names):
        pairs = list(zip(names, weights, strict=True))
    else:
        raise ValueError(f"Give the weights by ticker, or one for each of {listing(names)}.")
    if len(dict(pairs)) < len(pairs):
        raise ValueError(f"A holding has two weights among {listing(name for name, _ in pairs)}.")
    for name, value in pairs:
        if not isinstance(value, int | float | np.number) or not np.isfinite(value):
            raise ValueError(f"The weight of {name} must be a number, not {value!r}.")
    held = {name: float(value) for name, value in pairs if value}
    if not 0 < len(held) <= MOST_HOLDINGS:
        raise ValueError(f"A portfolio needs from 1 to {MOST_HOLDINGS:,} weights that are not 0.")
    if (exposure := sum(map(abs, held.values()))) > _MOST_EXPOSURE:
        raise ValueError(
            f"The weights' sizes add up to {exposure:,.6g}. Give them as fractions of the "
            "portfolio's value, such as 0.6 for 60%."
        )
    return held


def holding_tables(prices: dict[str, Prices], names: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Give each holding's table on the dates on which it has a price."""
    tables = {}
    for name in names:
        try:
            table = as_table(prices[list(prices)[find_ticker(name, list(prices))]])
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        if (table := table[table["price"].notna()]).empty:
            raise ValueError(f"There are no prices for {name}.")
        if getattr(table.index, "tz", None):  # Markets share a date, or within a day an instant.
            intraday = calendar.is_intraday(calendar.usual_step(table.index))
            table = table.tz_convert("UTC") if intraday else table.tz_localize(None)
        tables[name] = table
    kinds = {
        (table.index.dtype.kind == "M", getattr(table.index, "tz", None) is None): name
        for name, table in tables.items()
    }
    if len(kinds) > 1:
        raise ValueError(
            f"Of {listing(kinds.values())}, some have dates or time zones and some not."
        )
    return tables


def check_overlap(tables: dict[str, pd.DataFrame]) -> None:
    """Refuse holdings whose bars differ in length, or two that share too few dates."""
    steps = pd.Series({name: calendar.usual_step(table.index) for name, table in tables.items()})
    priced = pd.DataFrame({name: table["price"] for name, table in tables.items()}).notna()
    shared = priced.T.to_numpy(float) @ priced.to_numpy(float)
    pair = [priced.columns[at] for at in np.unravel_index(shared.argmin(), shared.shape)]
    if shared.min() <= FEWEST_MOVES:
        spans = [f"{n} runs from {' to '.join(map(spell, tables[n].index[[0, -1]]))}" for n in pair]
        raise ValueError(
            f"Too little overlap: the holdings need over {FEWEST_MOVES} dates in common, and "
            f"there are {shared.min():.0f}. {'; '.join(dict.fromkeys(spans))}."
        )
    if steps.max() > 2 * steps.min():
        raise ValueError(
            f"{steps.idxmin()} has prices every {steps.min():.3g} days, but {steps.idxmax()} every "
            f"{steps.max():.3g}. Give all the holdings at one frequency."
        )
