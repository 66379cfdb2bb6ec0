"""Reading the command's weights and splits."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...text import open_text
from ..reading.numerals import read_numbers
from ..vocabulary import fold, has_word, meaning

_LONGEST_LIST = 1_000_000  # Characters in a file of weights.
_SPLIT = re.compile(
    r"(?:(?P<ticker>.+)@)?(?P<date>[^=]+)=(?P<new>\d*\.?\d+)(?:[:/](?P<old>\d*\.?\d+))?"
)


def parse_weights(text: str, tickers: Sequence[str]) -> dict[str, float] | list[float]:
    """Read ``equal``, pairs such as ``A=0.6,B=40%``, a list of numbers, or a file of pairs."""
    if text == "equal":
        return [1 / len(tickers)] * len(tickers)
    if "=" in text:  # A ticker may hold that sign too, as EURUSD=X does.
        pairs = [item.strip().rpartition("=")[::2] for item in text.split(",") if item.strip()]
    elif not np.isnan(values := [_number(item) for item in text.split(",")]).any():
        return values
    elif Path(text).exists():
        pairs = _pairs_in(Path(text))
    else:
        raise ValueError(
            f"--weights takes pairs such as AAPL=0.6,MSFT=0.4, the word equal, or a file. There "
            f"is no file {text!r}."
        )
    weights: dict[str, float] = {}
    for name, value in pairs:
        if not name or np.isnan(weight := _number(value)):
            pair = f"{name}={value}" if name else value
            raise ValueError(
                f"Cannot read the weight {pair!r}. Write it like AAPL=0.6 or AAPL=60%."
            )
        if name.strip() in weights:
            raise ValueError(f"{name.strip()} has two weights.")
        weights[name.strip()] = weight
    return weights


def _pairs_in(path: Path) -> list[tuple[str, str]]:
    """Read a ticker and a weight from each row below the header, or from all without one."""
    rows = _rows_in(path)
    found = ((at, _columns(row)) for at, row in enumerate(rows))
    start, columns = next((pair for pair in found if pair[1]), (-1, None))
    if columns is None and any(len(row) != 2 for row in rows):
        raise ValueError(f"{path} needs the headings Ticker and Weight, or just such pairs.")
    ticker, weight = columns or (0, 1)
    percent = columns is not None and has_word(rows[start][weight], "percent")
    pairs = []
    for row in rows[start + 1 :]:
        if len(row) > len(rows[max(start, 0)]):
            raise ValueError(f"In {path}, the row {' '.join(row)!r} has too many cells.")
        name, value = (row[at] if at < len(row) else "" for at in (ticker, weight))
        pairs.append((name, value + "%" * (percent and "%" not in value)))
    if not pairs:
        raise ValueError(f"{path} lists no weights.")
    return pairs[:-1] if fold(pairs[-1][0]) in ("total", "sum") else pairs


def _rows_in(path: Path) -> list[list[str]]:
    with open_text(path) as file:
        text = file.read(_LONGEST_LIST + 1)
    if len(text) > _LONGEST_LIST:
        raise ValueError(f"{path} is longer than the limit of {_LONGEST_LIST:,} characters.")
    lines = [line for line in text.strip("\x1a").splitlines() if not line.startswith("#")]
    shares = {mark: 2 * sum(mark in line for line in lines) for mark in "\t;,"}
    mark = next((mark for mark, share in shares.items() if share >= len(lines)), " ")
    table = csv.reader(
        (line.rstrip(f"{mark} ") for line in lines), delimiter=mark, skipinitialspace=True
    )
    try:
        rows = [[cell.strip() for cell in row] for row in table]
    except csv.Error as error:
        raise ValueError(f"{path} is not a table of weights: {error}.") from None
    return [row for row in rows if any(row)]


def _columns(row: list[str]) -> tuple[int, int] | None:
    """Give the positions of the tickers and the weights, if this row is a header."""
    filled = [at for at, cell in enumerate(row) if cell]
    if len(row) < 2 or not np.isnan([_number(row[at]) for at in filled]).all():
        return None
    weights = [at for at in filled if has_word(row[at], "weight")]
    roles = [meaning(cell).role for cell in row]
    names = [at for role in ("ticker", "name") for at in filled if roles[at] == role]
    if names and not weights:
        weights = [at for at in filled if at not in names]
    names = names or [at for at in range(len(row)) if at not in weights]
    return (names[0], weights[0]) if names and len(weights) == 1 else None


def _number(text: str) -> float:
    """Read a weight, in which a point or a comma can only be the decimal mark."""
    value = np.fmin(*np.abs(readings := read_numbers(np.array([text.strip()], object))[0]))
    return float(np.copysign(value, np.nansum(readings))) / (100 if "%" in text else 1)


def parse_splits(texts: Sequence[str]) -> dict[str, dict[str, float]]:
    """Read ``2020-08-31=3:2`` or ``AAPL@2020-08-31=4``, by ticker; "" stands for none."""
    splits: dict[str, dict[str, float]] = {}
    for text in texts:
        if not (match := _SPLIT.fullmatch(text.strip())) or not float(match["old"] or 1):
            raise ValueError(
                f"Cannot read the split {text!r}. Write the first date at the new price, and the "
                "new shares for the old, like 2020-08-31=3:2 or AAPL@2020-08-31=4."
            )
        ratio = float(match["new"]) / float(match["old"] or 1)
        splits.setdefault(match["ticker"] or "", {})[match["date"]] = ratio
    return splits
