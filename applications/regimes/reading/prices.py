"""Reading any vendor's price file."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np
import pandas as pd

from ..arrays import Array
from ..checks import listing
from ..preparation.compounding import UNITS
from ..tickers import find_ticker, matches
from .columns import Selector, choose_sources
from .containers import File, texts
from .loading import Rows, load
from .numerals import MARKS
from .table import NoTableError, Table
from .tidying import tidy


def read_prices(
    path: File,
    ticker: str | None = None,
    column: Selector | None = None,
    *,
    date_column: Selector | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    returns: str | None = None,
) -> pd.Series:
    """Read one series of prices from a file, whatever its vendor.

    Parameters
    ----------
    path : path-like or open stream
        Delimited text, a workbook, or either in a ``.gz`` or ``.zip`` file.
    ticker : str, optional
        Which series to read, if the file holds several. Case and an exchange's suffix are ignored.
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
    returns : {"fraction", "percent", "log", "log-percent", "gross", "no"}, optional
        Whether the column holds returns, and in which unit; see `compound`. Needed only if the
        file does not show it.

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
        returns=returns,
    )
    if len(tables) > 1:
        names = listing(table.attrs["ticker"] for table in tables)
        raise ValueError(f"The file holds several series: {names}. Choose with the ticker option.")
    return tables[0].iloc[:, 0]


def read_price_tables(
    path: File,
    ticker: str | None = None,
    column: Selector | None = None,
    *,
    extra: Sequence[Selector] = (),
    bars: bool = False,
    date_column: Selector | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    returns: str | None = None,
) -> list[pd.DataFrame]:
    """Read every ticker's prices, with further columns beside them, in one pass over a file.

    Parameters
    ----------
    path, column, date_column, dayfirst, decimal, encoding, returns
        As in :func:`read_prices`.
    ticker : str, optional
        Read this ticker alone.
    extra : sequence of str or int
        Further columns, by name or number. ``"volume"`` finds the volume in any known language.
    bars : bool, default=False
        Whether to add whichever of ``Open``, ``High``, ``Low``, ``Close``, ``Adj Close``,
        ``Volume`` and ``Split`` the file has, for the estimators to use.

    Returns
    -------
    list of pandas.DataFrame of shape (n_dates, n_columns)
        One for each ticker with prices, in the file's order. ``table.iloc[:, 0]`` is what
        :func:`read_prices` gives, and ``attrs`` are the same. An empty extra cell is NaN.
    """
    if decimal not in (None, *MARKS):
        raise ValueError(f"The decimal option must be '.' or ',', not {decimal!r}.")
    if returns not in (None, "no", *UNITS):
        raise ValueError(f"The returns option must be {', '.join(UNITS)} or no, not {returns!r}.")
    ticker = None if ticker is None else str(ticker).strip()
    extra = [extra] if isinstance(extra, str) else extra
    found: list[tuple[str, list[Rows]]] = []
    failures: list[tuple[str, ValueError]] = []
    with closing(texts(path, encoding)) as parts:
        for part, stream in parts:
            try:
                table = Table(stream)
                sources = choose_sources(table, ticker, column, date_column, extra, bars)
                if ticker is not None and not sources[0].labels:
                    named = matches(ticker, [source.ticker for source in sources])
                    sources = [sources[at] for at in named] or sources
                found.append((part, load(table, sources, dayfirst, decimal)))
            except ValueError as error:
                failures.append((part, error))
    _raise_what_matters(failures, [part for part, _ in found], ticker)

    series = [
        (name or (part if len(found) > 1 else ""), rows, which)
        for part, loaded in found
        for rows in loaded
        for name, which in _split(rows, len(loaded) > 1)
    ]
    if ticker is not None and any(names := [name for name, _, _ in series]):
        series = [series[find_ticker(ticker, names)]]
    frames = [tidy(name or ticker, rows, which, returns) for name, rows, which in series]
    if not (frames := [frame for frame in frames if len(frame)]):
        raise ValueError(f"Column {found[0][1][0].source.values[0].name!r} holds no prices.")
    return frames


def _raise_what_matters(
    failures: list[tuple[str, ValueError]], read: list[str], ticker: str | None
) -> None:
    """Pass over only the sheets or members that hold no table, or that were not asked for."""
    if ticker is not None and matches(ticker, read):
        return
    failures.sort(key=lambda failure: isinstance(failure[1], NoTableError))
    for part, error in failures:
        if not (read and isinstance(error, NoTableError)):
            raise ValueError(f"In {part}: {error}") if part else error
    if not read:
        raise ValueError("The archive holds no file of prices.")


def _split(rows: Rows, wide: bool) -> Iterator[tuple[str, Array]]:
    """Yield each ticker in a source, with the numbers of its rows."""
    source = rows.source
    dated = np.flatnonzero(~np.isnat(rows.local))
    if source.labels is not None:
        groups = pd.Series(dated).groupby(rows.labels[dated], observed=True, sort=False).indices
        groups = dict(sorted(groups.items(), key=lambda group: group[1][0]))
        repeats = pd.Index(rows.local[dated]).duplicated().mean() > 0.1 if len(groups) > 1 else 0
        if repeats or source.labels.meaning.role == "ticker":
            for name, members in groups.items():
                yield f"{name} {source.ticker}" if wide else name, dated[members]
            return
    yield source.ticker, dated
