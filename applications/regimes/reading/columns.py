"""Choosing the columns that hold each series' dates, tickers and prices."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..checks import listing
from ..preparation.compounding import looks_like_returns
from ..vocabulary import (
    BAR_ROLES,
    DATE_ROLES,
    PRICE_ROLES,
    RANGE_ROLES,
    fold,
    is_signed_quote,
    meaning,
)
from .dates import read_dates
from .grid import Column
from .numerals import read_numbers
from .table import Table

Selector = str | int

_CLOCK = re.compile(r"\d\d?:\d\d")


@dataclass(frozen=True)
class Source:
    """The columns of one series or, with `labels`, of several stacked in long form."""

    ticker: str
    date: Column
    date_parts: tuple[Column, ...]  # any month, day and time of day that follow `date`
    labels: Column | None
    values: tuple[Column, ...]  # the price, then the extras
    bar: dict[str, Column]  # the rest of the bar, by role
    usual_return: float | None  # the size of the other columns, if they hold returns

    @property
    def in_percent(self) -> bool:
        """Whether the price column's cells carry a percent sign."""
        return any("%" in cell for cell in self.values[0].cells)


def choose_sources(
    table: Table,
    ticker: str | None,
    column: Selector | None,
    date_column: Selector | None,
    extra: Sequence[Selector],
    bars: bool,
) -> list[Source]:
    """Find every series that the table holds; `ticker` may name a column outright."""
    columns = table.columns
    date = _date(columns) if date_column is None else _select(columns, date_column)[0]
    calendar = [_best(columns, "month"), _best(columns, "day")] if _is_year(date) else []
    parts = tuple(part for part in (*calendar, _time(columns, date)) if part)
    rest = [c for c in columns if c is not date and c not in parts]
    labels = _best(rest, "ticker", "name") or next(
        (c for c in rest if c.textual and not c.dated and not c.meaning.role), None
    )
    rest = [c for c in rest if c is not labels]
    unnamed = {} if table.has_header else _unnamed_bar([c for c in rest if c.numeric], date)
    if column is not None:
        prices = [c for c in _select(columns, column) if c is not date]
    elif table.has_header:
        prices = [c for c in rest if ticker and c.name.casefold() == ticker.casefold()]
        prices = prices or _named_prices(rest)
    else:
        prices = [unnamed["close"]] if unnamed else []
    if not prices:
        found = listing(f"{c.name} ({c.cells[0]})" for c in columns)
        raise ValueError(
            f"Cannot tell which column holds the prices among {found}. Give its name or its "
            f"number, counted from 0, as the column option: column={len(columns) - 1} "
            f"(--column {len(columns) - 1}) is the last."
        )
    # Side-by-side exports repeat the date column for each security.
    dates = [c for c in columns if c.name == date.name and date_column is None]
    sources, usual_return = [], _usual_return(rest)
    for price in prices:
        own = price.meaning.ticker
        named = len(prices) > 1 or price.meaning.role not in PRICE_ROLES
        extras = [
            min(_select(columns, name), key=lambda c: c.meaning.ticker != own) for name in extra
        ]
        found_bar = unnamed if unnamed.get("close") is price else _named_bar(rest, price)
        bar = {role: c for role, c in found_bar.items() if bars and c not in (price, *extras)}
        sources.append(
            Source(
                own or (price.name if named and table.has_header else ""),
                next((c for c in reversed(dates) if c.position < price.position), date),
                parts,
                labels,
                (price, *extras),
                bar,
                usual_return,
            )
        )
    if len({source.ticker for source in sources}) < len(sources):
        raise ValueError(
            f"Several columns are called {prices[0].name!r}. Give one's number as the column "
            f"option: {listing(str(price.position) for price in prices)}."
        )
    return sources


def _select(columns: list[Column], selector: Selector) -> list[Column]:
    """Find columns by name, by number, or by what the name means ("volume" finds "成交量")."""
    text = str(selector).strip()
    found = [c for c in columns if c.name == selector]
    if isinstance(selector, str) and fold(text):
        found = found or [c for c in columns if fold(c.name) == fold(text)]
    found = found or [c for c in columns if str(c.position) == text.removeprefix("#")]
    sense = meaning(text)
    if not found and sense.role in ("date", "adjusted", "close", "volume") and not sense.ticker:
        found = _equal_best(columns, sense.role)
    if not found:
        names = listing(dict.fromkeys(c.name for c in columns))
        raise ValueError(f"There is no column {selector!r}. Choose among {names}.")
    return found


def _equal_best(columns: list[Column], role: str) -> list[Column]:
    found = [c for c in columns if c.meaning.role == role]
    rank = min((c.meaning.rank for c in found), default=0)
    return [c for c in found if c.meaning.rank == rank]


def _best(columns: list[Column], *roles: str) -> Column | None:
    return next((c for role in roles for c in _equal_best(columns, role)), None)


def _date(columns: list[Column]) -> Column:
    dated = [c for c in columns if c.dated]
    unnamed = [c for c in dated if not c.meaning.role or not c.numeric]
    unnamed.sort(key=lambda c: c.numeric)
    # A year column is the date only where nothing finer is spelled out.
    named = _best([c for c in dated if not _is_year(c)], *DATE_ROLES)
    if date := named or next(iter(unnamed), None) or _best(dated, *DATE_ROLES):
        return next((c for c in dated if _refines(c, date)), date)
    raise ValueError(
        f"None of the columns {listing(c.name for c in columns)} holds dates throughout. "
        "Name the right one with the date_column option (--date-column)."
    )


def _is_year(column: Column) -> bool:
    return max(map(len, column.cells)) == 4


def _refines(fine: Column, coarse: Column) -> bool:
    """Tell whether one column repeats another's dates and adds the time of day."""
    if fine.meaning.role not in DATE_ROLES or len(set(fine.cells)) < 2 * len(set(coarse.cells)):
        return False
    days = [read_dates(column.cells)["local"].astype("M8[D]") for column in (fine, coarse)]
    return bool((days[0] == days[1]).any(axis=1).mean() > 0.5)


def _time(columns: list[Column], date: Column) -> Column | None:
    """Find a separate column with the time of day, as 09:30, or as 093000 if it is named so."""
    times = read_dates(date.cells)["local"]
    if (times > times.astype("M8[D]")).any():
        return None
    for column in columns:
        cells = [cell for cell in column.cells if cell]
        digits = column.meaning.role == "time" and column is not date
        if cells and all(
            _CLOCK.match(cell) or (digits and cell.isdigit() and len(cell) <= 6) for cell in cells
        ):
            return column
    return None


def _named_prices(columns: list[Column]) -> list[Column]:
    """Take the best-named price of each ticker or, with no such name, each column as a ticker."""
    columns = [c for c in columns if not c.textual and not c.name.startswith("#")]
    if len(columns) == 1 and columns[0].meaning.role != "volume":
        return columns
    bars = sum(c.meaning.role in RANGE_ROLES for c in columns) > 1
    # C, LOW and T are tickers too, when they stand among tickers.
    unknown = [
        c
        for c in columns
        if not c.meaning.role
        or (
            c.meaning.role in ("quote", *RANGE_ROLES, *DATE_ROLES)
            and c.name.isupper()
            and not c.dated
        )
    ]
    wide = len(unknown) == len(columns) > 2 and (not bars or len(unknown) > 9)
    for role in () if wide else PRICE_ROLES:
        found = _equal_best(columns, role)
        if any(c.numeric for c in found):
            # One ticker may lack the adjusted close that the others have.
            tickers = {c.meaning.ticker for c in found}
            if role == "adjusted" and all(tickers):
                closes = [c for c in _equal_best(columns, "close") if c.meaning.ticker]
                found += [c for c in closes if c.meaning.ticker not in tickers]
            return found
    returns = _equal_best(columns, "return")
    if returns and (not unknown or fold(returns[0].name) == "ret"):  # CRSP's has codes beside it.
        return returns
    return unknown if wide or not bars else []


def _named_bar(columns: list[Column], price: Column) -> dict[str, Column]:
    """Find the other columns of a price's bar."""
    own = [c for c in columns if c.numeric and c.meaning.ticker == price.meaning.ticker]
    roles = (*BAR_ROLES, "return") if is_signed_quote(price.name) else BAR_ROLES
    # A column named for its ticker has no bar: beside it, LOW and O are tickers too.
    if price.meaning.role not in PRICE_ROLES:
        return {}
    best = {role: _best(own, role) for role in roles if role != price.meaning.role}
    if price.meaning.role == "adjusted" and not best["close"]:
        best["close"] = _best(own, "price")
    return {role: column for role, column in best.items() if column}


def _usual_return(columns: list[Column]) -> float | None:
    """Give the usual root mean square of the columns, if this is a table of returns."""
    samples = [
        np.fmin(*read_numbers(c.cells).T) for c in columns if c.numeric and not c.meaning.role
    ]
    sizes = [np.sqrt(np.nanmean(sample**2)) for sample in samples if looks_like_returns(sample)]
    return float(np.median(sizes)) if len(sizes) > max(1, len(samples) / 2) else None


def _unnamed_bar(numeric: list[Column], date: Column) -> dict[str, Column]:
    """Without a header, find the only number, or an evident open, high, low and close."""
    if len(numeric) < 4:
        return {"close": numeric[0]} if len(numeric) == 1 else {}
    bars = np.column_stack([np.fmin(*read_numbers(c.cells).T) for c in numeric[:4]])
    times = min(read_dates(date.cells)["local"].T, key=lambda times: np.isnat(times).sum())
    bars = bars[np.argsort(times, kind="stable")]
    bars = bars[(bars > 0).all(axis=1)]
    if len(bars) < 2:
        return {}
    extremes = [(bars == bound(bars, axis=1)[:, None]).mean(axis=0) for bound in (np.max, np.min)]
    inner = sorted(set(range(4)) - {int(share.argmax()) for share in extremes})
    narrow = np.median(bars.max(axis=1) / bars.min(axis=1)) < 1.5
    if len(inner) != 2 or not narrow or min(share.max() for share in extremes) < 0.95:
        return {}
    # The close is the one that the next bar opens near.
    first, second = bars[:, inner].T
    closes_last = np.abs(first[1:] - second[:-1]).sum() <= np.abs(second[1:] - first[:-1]).sum()
    opening, close = inner if closes_last else inner[::-1]
    high, low = (int(share.argmax()) for share in extremes)
    positions = {"open": opening, "high": high, "low": low, "close": close}
    return {role: numeric[at] for role, at in positions.items()}
