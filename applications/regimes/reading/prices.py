"""Reading any vendor's price file."""

import os
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ...text import open_text
from ..arrays import Array
from .columns import Selector, choose_sources, listing
from .loading import Rows, load
from .numerals import MARKS
from .table import Table
from .timeline import time_index


def read_prices(
    path: str | os.PathLike[str],
    ticker: str | None = None,
    column: Selector | None = None,
    *,
    date_column: Selector | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.Series:
    """Read one series of prices from a delimited text file, whatever its vendor.

    Parameters
    ----------
    path : path-like
    ticker : str, optional
        Which series to read, if the file holds several. Case is ignored.
    column : str or int, optional
        The price column, by name or by number from 0. By default the adjusted close,
        or else the close.
    date_column : str or int, optional
        The date column, likewise.
    dayfirst : bool, optional
        Whether 01/02/2024 is in February. Needed only if the file does not show it.
    decimal : {".", ","}, optional
        The decimal mark. Needed only if the file does not show it.
    encoding : str, optional
        Detected by default.

    Returns
    -------
    pandas.Series of shape (n_dates,)
        Prices by date, oldest first, named after the column used. ``attrs`` holds
        ``"column"``, ``"ticker"`` (None if the file gives none) and ``"notes"``, a list
        of sentences on the rows left out.

    Raises
    ------
    ValueError
        If the file cannot be read or is ambiguous. The message names the option to set.
    """
    tables = read_price_tables(
        path,
        ticker,
        column,
        date_column=date_column,
        dayfirst=dayfirst,
        decimal=decimal,
        encoding=encoding,
    )
    if len(tables) > 1:
        names = listing(table.attrs["ticker"] for table in tables)
        raise ValueError(f"The file holds several series: {names}. Choose with the ticker option.")
    return tables[0].iloc[:, 0]


def read_price_tables(
    path: str | os.PathLike[str],
    ticker: str | None = None,
    column: Selector | None = None,
    *,
    extra: Sequence[Selector] = (),
    date_column: Selector | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> list[pd.DataFrame]:
    """Read every ticker's prices, with further columns beside them, in one pass over a file.

    Parameters
    ----------
    path, column, date_column, dayfirst, decimal, encoding
        As in :func:`read_prices`.
    ticker : str, optional
        Read this ticker alone.
    extra : sequence of str or int
        Further columns, by name or number. ``"volume"`` finds the volume in any known language.

    Returns
    -------
    list of pandas.DataFrame of shape (n_dates, 1 + len(extra))
        One for each ticker with prices, in the file's order. ``table.iloc[:, 0]`` is what
        :func:`read_prices` gives, and ``attrs`` are the same. An empty extra cell is NaN.
    """
    if decimal not in (None, *MARKS):
        raise ValueError(f"The decimal option must be '.' or ',', not {decimal!r}.")
    ticker = None if ticker is None else str(ticker).strip()
    extra = [extra] if isinstance(extra, str) else extra
    # A stray byte in a footer must not stop the prices, which are ASCII, from being read.
    with open_text(path, encoding, errors="replace") as stream:
        table = Table(stream)
        sources = choose_sources(table, ticker, column, date_column, extra)
        if ticker is not None and len(sources) > 1 and not sources[0].labels:
            sources = [sources[at] for at in _find(ticker, [source.ticker for source in sources])]
        loaded = load(table, sources, dayfirst, decimal)
    parts = [part for rows in loaded for part in _split(rows, len(sources) > 1)]
    if ticker is not None and any(names := [name for name, _, _ in parts]):
        parts = [parts[at] for at in _find(ticker, names)]
    frames = [_tidy(name or ticker, rows, which) for name, rows, which in parts]
    if not (frames := [frame for frame in frames if len(frame)]):
        raise ValueError(f"Column {sources[0].values[0].name!r} holds no prices.")
    return frames


def _find(ticker: str, names: list[str]) -> list[int]:
    """Find a ticker as written, or else in any case and without its exchange (600519.SH)."""
    for key in (str, str.casefold, lambda name: name.replace(".", " ").casefold().split(" ")[0]):
        wanted = ticker if key is str else ticker.casefold()
        if found := [at for at, name in enumerate(names) if key(name) == wanted]:
            return found
    raise ValueError(f"There is no ticker {ticker!r}. The file holds {listing(names)}.")


def _split(rows: Rows, wide: bool) -> Iterator[tuple[str, Rows, Array]]:
    """Yield each ticker in a source, with the numbers of its rows."""
    source = rows.source
    dated = np.flatnonzero(~np.isnat(rows.local))
    if source.labels is not None:
        groups = pd.Series(dated).groupby(rows.labels[dated], observed=True, sort=False).indices
        groups = dict(sorted(groups.items(), key=lambda group: group[1][0]))
        repeats = pd.Index(rows.local[dated]).duplicated().mean() > 0.1 if len(groups) > 1 else 0
        if repeats or source.labels.meaning.role == "ticker":
            for name, members in groups.items():
                yield f"{name} {source.ticker}" if wide else name, rows, dated[members]
            return
    yield source.ticker, rows, dated


def _tidy(ticker: str | None, rows: Rows, which: Array) -> pd.DataFrame:
    """Drop the rows without a price and the repeats, and sort the rest."""
    names = [column.name for column in rows.source.values]
    notes = list(rows.notes)
    prices = rows.values[which, 0]
    if (missing := np.isnan(prices)).any():
        notes.append(_dropped("no price", rows.local[which[missing]]))
    # Zero marks a suspended day, except in a series such as a spread that often crosses it.
    zero = (prices == 0) & ((prices < 0).sum() <= max(2, 0.05 * (~missing).sum()))
    if zero.any():
        notes.append(_dropped("a price of zero", rows.local[which[zero]]))
    which = which[~missing & ~zero]
    if len(which) and rows.local[which[0]] > rows.local[which[-1]]:
        which = which[::-1]
    index = time_index(rows.local[which], rows.offset[which])
    frame = pd.DataFrame(rows.values[which], index, names, copy=False).sort_index(kind="stable")
    times, prices = frame.index.tz_localize(None).to_numpy(), frame.iloc[:, 0].to_numpy()
    repeated = np.flatnonzero(frame.index[:-1] == frame.index[1:])
    if len(repeated):
        clashes = prices[repeated] != prices[repeated + 1]
        if clashes.sum() > max(2, 0.2 * len(frame)):
            raise ValueError(
                f"Many dates have different prices, first {_when(times[repeated[clashes]])}. "
                "If the file holds several securities, head their column 'Ticker'; if the time of "
                "day is in another column, name it with the date_column option (--date-column)."
            )
        reasons = {"a repeated date": ~clashes, "a date that a later row reprices": clashes}
        notes += [
            _dropped(why, times[repeated[mask]]) for why, mask in reasons.items() if mask.any()
        ]
        frame = frame.iloc[np.delete(np.arange(len(frame)), repeated)]
    frame.attrs = {"column": names[0], "ticker": ticker or None, "notes": notes}
    return frame


def _dropped(reason: str, times: Array) -> str:
    rows = "1 row" if len(times) == 1 else f"{len(times):,} rows"
    return f"Dropped {rows} with {reason}, first on {_when(times)}."


def _when(times: Array) -> str:
    return str(pd.Timestamp(times.min())).removesuffix(" 00:00:00")
