"""Finding the table in a price file from its first lines, and streaming its columns."""

import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import TextIO

import numpy as np
import pandas as pd

from ..arrays import Array
from .grid import Grid
from .numerals import evident_mark

_SEPARATORS = ",;\t| "
_SAMPLE_LINES = 500
_SAMPLE_CHARACTERS = 1_000_000
_LONGEST_LINE = 1_000_000
_MOST_LEADING_LINES = 100_000  # Counting the blank ones.
_CHUNK_ROWS = 100_000
_CHUNK_CELLS = 2_000_000
_ONE_CELL = re.compile(r'"((?:[^"]|"")*+)";*\s*')


class NoTableError(ValueError):
    """A text holds no dated rows."""


class _LineFile(io.TextIOBase):
    """Lines served as a file, for pandas."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines

    def read(self, size: int | None = -1, /) -> str:
        return "".join(islice(self._lines, 2000))


class Table:
    """The dated rows of a text stream.

    Attributes
    ----------
    columns : list of Column
        Named ``#0``, ``#1``, ... where the file gives no name.
    has_header : bool
    usual_mark : str or None
        The decimal mark that the table as a whole suggests.
    """

    def __init__(self, stream: TextIO) -> None:
        lines = _first_lines(stream)
        rest: Iterator[str] = stream
        # A spreadsheet that expects another separator saves each line as one quoted cell.
        if sum(bool(_ONE_CELL.fullmatch(line)) for line in lines) > len(lines) / 2:
            lines, rest = list(map(_unquote, lines)), map(_unquote, rest)
        grids = (Grid(lines, mark) for mark in _SEPARATORS if any(mark in line for line in lines))
        grid = None
        for other in grids:
            if grid is None or other.records.sum() > grid.records.sum():
                grid = other
            if grid.records.mean() > 0.9:
                break
        if grid is None or not grid.records.any():
            raise NoTableError(
                f"Found no rows with a date and a price in the first {_SAMPLE_LINES} lines. "
                "Expected a table such as 'Date,Close' followed by '2024-01-31,101.5'."
                if lines
                else "The file is empty."
            )
        start = grid.first_record()
        names, meanings = grid.header(start)
        body = start + np.flatnonzero(grid.dated[start:, grid.key])
        self.has_header = any(names)
        self.columns = [
            grid.column(body, at, name or f"#{at}", sense)
            for at, (name, sense) in enumerate(zip(names, meanings, strict=True))
        ]
        numbers = grid.numbers[body][:, [c.position for c in self.columns if c.numeric]]
        self.usual_mark = evident_mark(numbers.reshape(-1, 2))
        # Where commas separate fields, a point is a decimal point unless something says otherwise.
        if grid.separator == "," and not any("," in cell for cell in grid.cells[body].flat):
            self.usual_mark = "."
        self._separator = grid.separator
        # A spare column catches rows that are wider than the header.
        labels = self._separator.join(map(str, range(len(names) + 1)))
        self._rest = _LineFile(chain([labels + "\n"], lines[start:], rest))

    def chunks(self, positions: set[int]) -> Iterator[dict[int, Array]]:
        """Yield the text of some columns, and of the spare one after the last, piece by piece."""
        try:
            with pd.read_csv(
                self._rest,
                sep=r"\s+" if self._separator == " " else self._separator,
                usecols=[*positions, len(self.columns)],
                index_col=False,
                dtype=object,
                na_filter=False,
                skipinitialspace=True,
                chunksize=min(_CHUNK_ROWS, _CHUNK_CELLS // len(self.columns) + 1),
            ) as reader:
                for chunk in reader:
                    yield {int(label): cells.to_numpy() for label, cells in chunk.items()}
        except pd.errors.ParserError as error:
            raise ValueError(
                f"The table is broken, perhaps by an unclosed quote: {error}"
            ) from None


def _unquote(line: str) -> str:
    match = _ONE_CELL.fullmatch(line)
    return match[1].replace('""', '"') + "\n" if match else line


def _first_lines(stream: TextIO) -> list[str]:
    lines: list[str] = []
    size = 0
    for _ in range(_MOST_LEADING_LINES):
        enough = len(lines) >= (_SAMPLE_LINES if size < _SAMPLE_CHARACTERS else 20)
        if enough or not (line := stream.readline(_LONGEST_LINE)):
            break
        if len(line) == _LONGEST_LINE:
            raise ValueError(f"A line is longer than the limit of {_LONGEST_LINE:,} characters.")
        if line.strip():
            lines.append(line.lstrip("\ufeff").rstrip("\r\n") + "\n")
            size += len(line)
    return lines
