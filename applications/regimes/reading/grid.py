"""Telling titles, headers and data apart in the first lines of a price file."""

import csv
import re
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from ..arrays import Array
from ..vocabulary import DATE_ROLES, PRICE_ROLES, RANGE_ROLES, Meaning, meaning
from .dates import read_dates
from .numerals import read_numbers

_COMMENT = re.compile(r"^\s*(#|//)\s*")
_MISSING = {"n/a", "#n/a", "#n/a n/a", "na", "nan", "nd", "null", "none"}


@dataclass(frozen=True, eq=False)
class Column:
    """A column's header, and what its first cells hold."""

    position: int
    name: str
    meaning: Meaning
    cells: Array
    dated: bool
    numeric: bool
    textual: bool


class Grid:
    """The first lines, split at one separator, with the dates and numbers among them marked."""

    def __init__(self, lines: list[str], separator: str) -> None:
        self.separator = separator
        rows = [self._split(line) for line in lines]
        # No header is much wider than the rows below it, but a paragraph of prose may be.
        width = 2 * max(len(row) for row in sorted(rows, key=len)[: len(rows) * 9 // 10 + 1]) + 50
        width = max(2, min(width, max(map(len, rows))))
        self.cells = np.array([(row + [""] * width)[:width] for row in rows], dtype=object)
        shape = self.cells.shape
        self.numbers = read_numbers(self.cells.ravel()).reshape(*shape, 2)
        self.numeric = np.asarray(np.isfinite(self.numbers).any(axis=2))
        self.dated = ~np.isnat(read_dates(self.cells.ravel())["local"]).all(axis=1).reshape(shape)
        # Prices can pass for day numbers, so the key column is a spelled-out date if there is one.
        counts = self.dated.sum(axis=0)
        spelled = (self.dated & ~self.numeric).sum(axis=0) > len(rows) / 4
        self.key = int(np.argmax(spelled if spelled.any() else counts >= 0.8 * counts.max()))
        priced = np.delete(self.numeric, self.key, axis=1).any(axis=1)
        self.records = self.dated[:, self.key] & priced

    def _split(self, line: str) -> list[str]:
        line = _COMMENT.sub("", line) if not line.startswith(f"#{self.separator}") else line
        try:
            row = next(
                csv.reader([line.strip(" \n")], delimiter=self.separator, skipinitialspace=True)
            )
        except (csv.Error, StopIteration):
            return []
        return [cell.strip() for cell in row]

    def first_record(self) -> int:
        """Find the first row of data, passing over titles that hold a date."""
        first = int(self.records.argmax())
        for row in range(min(first + 10, len(self.cells) - 1)):
            label = meaning(self.cells[row, self.key])
            if label.role in DATE_ROLES and not label.ticker and self._may_head(row):
                if row < first and self.records[first : first + 3].all():
                    break
                if self.records[row:].any() and self.records[:row].sum() < 3:
                    first = row + int(self.records[row:].argmax())
        while first and self.dated[first - 1, self.key]:
            first -= 1  # a holiday can come first
        return first

    def _may_head(self, row: int) -> bool:
        spelled = self.dated[row] & ~self.numeric[row]
        return not self.dated[row, self.key] and not spelled.any()

    def header(self, start: int) -> tuple[list[str], list[Meaning]]:
        """Name the columns from the rows above the data; one of them may give tickers."""
        filled = self.cells != ""
        used = filled[start:][self.records[start:]]
        width = int(np.flatnonzero(used.any(axis=0))[-1]) + 1
        rows = [
            row
            for row in range(start)
            if self._may_head(row) and np.delete(filled[row], self.key).any()
        ]
        senses = {row: [meaning(cell) for cell in self.cells[row]] for row in rows}

        def merit(row: int) -> tuple[bool, bool, bool, int, int]:
            covers = (filled[row] & used.any(axis=0)).sum()
            others = senses[row][: self.key] + senses[row][self.key + 1 :]
            priced = any(sense.role in PRICE_ROLES[:3] for sense in others)
            labelled = senses[row][self.key].role in DATE_ROLES
            return covers >= used.sum(axis=1).min() / 2, priced, labelled, covers, row

        if not rows or not any(merit(best := max(rows, key=merit))[:3]):
            return [""] * width, [Meaning()] * width
        names, meanings = list(self.cells[best]), senses[best]
        named = int(np.flatnonzero(filled[best])[-1]) + 1
        while self.separator == " " and named > width and _rejoin(names, meanings):
            named -= 1
        if (
            self.key == 0
            and named == width - 1
            and meanings[0].role in (*RANGE_ROLES, *PRICE_ROLES)
        ):
            return ["", *names[:named]], [Meaning(), *meanings[:named]]  # R leaves dates unnamed
        spelled = not self.numeric[start, self.key]
        named_elsewhere = any(meaning(c).role == "date" for c in self.cells[:start, self.key])
        if (spelled or named_elsewhere) and meanings[self.key].role not in DATE_ROLES:
            meanings[self.key] = Meaning()  # yfinance heads its dates "Price"
        rows.remove(best)
        rows.sort(key=lambda row: (senses[row][self.key].role != "ticker", abs(row - best)))
        prices = [sense for sense in meanings if sense.role in PRICE_ROLES]
        for row in rows:
            tickers: list[str] = list(
                accumulate(self.cells[row], lambda left, cell: cell or left)
            )  # merged cells
            given = {t for t, m in zip(tickers, meanings, strict=True) if m.role in PRICE_ROLES}
            labelled = senses[row][self.key].role == "ticker"
            if (labelled and len(given) == 1) or (
                len(given) > 1 and len(set(prices)) < len(prices)
            ):
                meanings = [m._replace(ticker=t) for m, t in zip(meanings, tickers, strict=True)]
                break
        return names[:named], meanings[:named]

    def column(self, body: Array, at: int, name: str, sense: Meaning) -> Column:
        """Describe a column by its cells in the given rows."""
        cells = self.cells[body, at]
        dated = bool(self.dated[body, at].mean() > 0.8)
        numeric = bool(self.numeric[body, at].any())
        wordy = any(re.search(r"\w", cell) and cell.lower() not in _MISSING for cell in cells)
        return Column(at, name, sense, cells, dated, numeric, wordy and not numeric)


def _rejoin(names: list[str], meanings: list[Meaning]) -> bool:
    """Mend one name, such as "Adj Close", that was split at its space."""
    for at in range(len(names) - 1):
        name = " ".join(names[at : at + 2])
        if names[at + 1] and (sense := meaning(name)).role in PRICE_ROLES and not sense.ticker:
            names[at : at + 2], meanings[at : at + 2] = [name], [sense]
            return True
    return False
