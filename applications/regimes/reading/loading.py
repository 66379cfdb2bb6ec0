"""Converting the chosen columns of a table, a piece at a time, so that little text is held."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Array
from .columns import Source
from .dates import read_dates
from .grid import Column
from .numerals import read_numbers, settle_numbers
from .table import Table
from .timeline import settle_order


@dataclass(frozen=True)
class Rows:
    """Every row of a source, in the file's order, with NaT and NaN for what is not there."""

    source: Source
    local: Array
    offset: Array
    labels: pd.Categorical
    values: Array  # rows × source.values, and then source.bar
    notes: list[str]


class _Growing:
    """An array that grows in place. A list of pieces would leave their memory with the process."""

    def __init__(self) -> None:
        self._bytes = bytearray()

    def append(self, piece: Array) -> None:
        self._bytes += piece.tobytes()
        self._row = piece.dtype, piece.shape[1:]

    def joined(self) -> Array:
        kind, shape = self._row
        return np.frombuffer(self._bytes, kind).reshape(-1, *shape)


def load(
    table: Table, sources: list[Source], dayfirst: bool | None, decimal: str | None
) -> list[Rows]:
    """Read the rest of the table. Ambiguities are settled last, on the evidence of all rows."""
    parts, labels = sources[0].date_parts, sources[0].labels
    dates = {source.date.position for source in sources}
    asked = {column.position: column for source in sources for column in source.values}
    values = {c.position: c for source in sources for c in source.bar.values()} | asked
    wanted = {*dates, *values, *(column.position for column in (*parts, labels) if column)}
    stamps, readings = ({at: _Growing() for at in each} for each in (dates, values))
    names = []
    remarks: list[str] = []
    for chunk in _first_table(table.chunks(wanted), sources[0], remarks):
        for at in dates:
            text = sum((_spell(part, chunk[part.position]) for part in parts), chunk[at])
            stamps[at].append(found := read_dates(text))
            _check_width(chunk[at], found, chunk[len(table.columns)])
        for at in values:
            readings[at].append(read_numbers(chunk[at]))
        if labels:
            names.append(pd.Categorical(chunk[labels.position]))
    tickers = _tickers(names) if labels else None
    times = {}
    for at in dates:
        joined = stamps.pop(at).joined()
        times[at] = settle_order(joined["local"], dayfirst), joined["offset"].copy()
        del joined
    numbers = {}
    for at, column in values.items():
        cells = readings.pop(at).joined()
        try:
            numbers[at] = settle_numbers(cells, column.name, decimal, table.usual_mark)
        except ValueError:
            if at in asked:
                raise
            # Nobody asked for the rest of the bar, so keep just the cells that are beyond doubt.
            numbers[at] = np.where(cells[:, 0] == cells[:, 1], cells[:, 0], np.nan)
    loaded = []
    for source in sources:
        local, offset = times[source.date.position]
        block = np.column_stack(
            [numbers[column.position] for column in (*source.values, *source.bar.values())]
        )
        notes = remarks + _undated(source.date, local, block[:, 0])
        loaded.append(Rows(source, local, offset, tickers, block, notes))
    return loaded


def _first_table(
    chunks: Iterator[dict[int, Array]], source: Source, remarks: list[str]
) -> Iterator[dict[int, Array]]:
    """Stop at the header of a different table, such as dividends listed below the prices."""
    date, price = source.date, source.values[0]
    for chunk in chunks:
        for row in np.flatnonzero(chunk[date.position] == date.name):
            if (name := chunk[price.position][row].strip()) not in ("", price.name):
                remarks.append(f"Left out a second table, headed {name!r}.")
                yield {at: cells[:row] for at, cells in chunk.items()}
                return
        yield chunk


def _spell(part: Column, cells: Array) -> Array:
    """Spell a month, day or time of day so that it can be appended to the date."""
    which, texts = pd.factorize(cells)
    if part.meaning.role == "time":
        # Spreadsheets strip the leading zeros of 093000 and 0930.
        width = 6 if max(map(len, part.cells)) > 4 else 4
        texts = [f"{t.zfill(width)[:2]}:{t.zfill(width)[2:]}" if t.isdigit() else t for t in texts]
    return np.asarray(np.array([f" {text}" for text in texts], dtype=object)[which])


def _check_width(dates: Array, stamps: Array, spare: Array) -> None:
    """Refuse a number past the last column: an unquoted separator has shifted its row."""
    rows = np.flatnonzero((spare != "") & ~np.isnat(stamps["local"]).all(axis=1))
    if len(rows := rows[np.isfinite(read_numbers(spare[rows])).any(axis=1)]):
        raise ValueError(
            f"The row dated {dates[rows[0]]} has more fields than the header. "
            "Put quotes round numbers that contain the separator, or name every column."
        )


def _tickers(pieces: list[pd.Categorical]) -> pd.Categorical:
    """Join the pieces of a ticker column; an empty cell continues the ticker above it."""
    labels = pd.Series(pd.api.types.union_categoricals(pieces))
    tidy = {name: name.strip(" '=\"") or None for name in labels.cat.categories}
    return labels.map(tidy).astype("category").ffill().bfill().array


def _undated(date: Column, local: Array, prices: Array) -> list[str]:
    """Report prices with no date. A few are totals or typing slips; many are a misreading."""
    priced = ~np.isnan(prices)
    undated = np.isnat(local) & priced
    count = int(undated.sum())
    if not count:
        return []
    example = f"the first has the price {prices[undated][0]:.12g}"
    if count == priced.sum() or count > max(10, 0.02 * priced.sum()):
        raise ValueError(
            f"Column {date.name!r} has no readable date in {count:,} rows; {example}. Write "
            "dates like 2024-01-31, or choose another column with date_column (--date-column)."
        )
    return [f"Dropped {count:,} row{'s' * (count > 1)} with no readable date; {example}."]
