"""Reading rolls as people write them."""

import csv
import os
import re
from collections import Counter
from itertools import zip_longest
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ..text import open_text
from .dice import MOST_SIDES

MOST_CHARACTERS = 50_000_000

_NAMES = re.compile(r"^(roll|face|throw|result|outcome|value|pips|dice|die)s?$|\broll|点数", re.I)
_NUMBERS = re.compile(r"[\d\s,;|\"'\[\]().]*")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_WHOLE = re.compile(r"(\d+)(?:[.,]0*)?")


def read_rolls(
    source: str | os.PathLike[str] | BinaryIO,
    column: str | None = None,
    *,
    sides: int | None = None,
    encoding: str | None = None,
) -> NDArray[Any]:
    """Read a run of digits, numbers between spaces, commas or line ends, or a column of a table.

    Titles above the rolls, empty rows and comments after ``#`` are skipped.

    Parameters
    ----------
    source : path-like or binary stream
        Of at most 50 million characters.
    column : str, optional
        A table's column, by name or by position from 0. By default, the one named like "roll", or
        the only one that can hold rolls.
    sides : int, optional
        Settles whether 12 is one roll or two. By default the rolls show it.
    encoding : str, optional
        Detected by default.

    Returns
    -------
    ndarray of shape (n_rolls,)
    """
    with open_text(source, encoding) as file:
        text = file.read(MOST_CHARACTERS + 1)
    if len(text) > MOST_CHARACTERS:
        raise ValueError(f"The input is longer than the limit of {MOST_CHARACTERS:,} characters.")
    numbered = enumerate(
        re.sub(r"(?m)(^|\s)#(?![,;\t]|[A-Z/0]+[!?]|N/A).*|^sep=.$", r"\1", text).split("\n"), 1
    )
    lines = {number: line for number, line in numbered if any(map(str.isalnum, line))}
    if not any(map(_NUMBER.search, lines.values())):
        raise ValueError("The input holds no rolls.")
    tokens = _from_table(lines, column) or _from_list(lines)
    return _as_rolls(tokens, sides)


def _from_list(lines: dict[int, str]) -> list[str]:
    """Take every number, after any title and any label such as "Rolls:"."""
    tokens: list[str] = []
    for number, line in lines.items():
        if _NUMBERS.fullmatch(body := line.rpartition(":")[2]):
            tokens += _NUMBER.findall(body)
        elif tokens or re.fullmatch(r"\W*\d+\W+\d+\W.*", line):
            stray = body[_NUMBERS.match(body).end() :][:20].strip()  # type: ignore[union-attr]
            raise ValueError(f"Line {number} holds {stray!r}, which is not a roll.")
    if not tokens:
        raise ValueError("The input holds no rolls.")
    return tokens


def _rows(lines: dict[int, str]) -> dict[int, list[str]]:
    """Split lines into cells, by the number of the line on which each row ends."""
    last, numbers, rows = list(lines.values())[-20:], list(lines), {}
    separator = next((s for s in "\t;|," if sum(s in line for line in last) * 2 > len(last)), " ")
    texts = (line.strip() if separator == " " else line for line in lines.values())
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            rows[numbers[reader.line_num - 1]] = [cell.strip() for cell in row]
    except csv.Error as error:
        line = numbers[numbers.index(max(rows)) + 1 if rows else 0]
        raise ValueError(f"Line {line} opens a quote that is never closed.") from error
    return rows


def _from_table(lines: dict[int, str], column: str | None) -> list[str] | None:
    """Take one column if the lines are a table, and not just rolls wrapped into rows."""
    if max(map(len, lines.values())) > csv.field_size_limit():
        return None
    numbers, rows = zip(*_rows(lines).items(), strict=True)
    width = Counter(map(len, rows[-20:])).most_common(1)[0][0]
    full = (
        i for i, row in enumerate(rows) if len(row) == width and any(map(_WHOLE.fullmatch, row))
    )
    if (first := next(full, None)) is None or (width == 1 and column is None):
        return None
    above = rows[first - 1] if first else []
    header = above if len(above) == width and above.count("") <= 1 else []
    table = list(zip_longest(*rows[first:], fillvalue=""))
    if (chosen := _choose(table, header, column)) is None:
        return None
    for number, cell in zip(numbers[first:], table[chosen], strict=True):
        if not _WHOLE.fullmatch(cell):
            raise ValueError(f"Line {number} holds {cell or 'nothing'!r:.80}, which is not a roll.")
    return [re.split("[.,]", cell)[0] for cell in table[chosen]]


def _choose(table: list[tuple[str, ...]], header: list[str], column: str | None) -> int | None:
    """Find the column of rolls, or give None if all the columns are rolls."""
    if column is not None:
        if column.casefold() in (names := [name.casefold() for name in header]):
            return names.index(column.casefold())
        if column.isdecimal() and int(column) < len(table):
            return int(column)
        raise ValueError(f"There is no column {column!r} among {header or len(table)!s:.500}.")
    possible = [i for i, cells in enumerate(table) if _may_be_rolls(cells)]
    named = [i for i, name in enumerate(header) if _NAMES.search(name.replace("_", " "))]
    if len(best := [i for i in named if i in possible] or named or possible) == 1:
        return best[0]
    if not (header or _counts_up(table[0])):
        return None
    choices = [header[i] if i < len(header) else i for i in best or range(len(header or table))]
    raise ValueError(f"Which column holds the rolls: {choices!s:.500}? Give the column option.")


def _counts_up(cells: tuple[str, ...]) -> bool:
    """Tell whether a column numbers the rows, from either end."""
    if len(cells) < 4 or not all(map(str.isdecimal, cells)) or max(map(len, cells)) > 15:
        return False
    return set(np.diff(np.array(cells, dtype=np.int64))) in ({1}, {-1})


def _may_be_rolls(cells: tuple[str, ...]) -> bool:
    values = [_WHOLE.fullmatch(cell) for cell in set(cells) - {""}]
    faces = all(
        value and len(value[1]) < 4 and 1 <= int(value[1]) <= MOST_SIDES for value in values
    )
    return bool(values) and faces and not _counts_up(cells)


def _as_rolls(tokens: list[str], sides: int | None) -> NDArray[Any]:
    distinct = set(tokens)
    if fractions := [token for token in distinct if not _WHOLE.fullmatch(token)]:
        raise ValueError(f"{min(fractions):.80} is not a roll: rolls are whole numbers.")
    whole = {token: token.partition(".")[0] for token in distinct}
    longest, digits = max(map(len, whole.values())), set("".join(whole.values()))
    if sides is None:
        # Pairs such as "35 61" are two rolls; a larger die would show a 0, 7, 8 or 9 as well.
        pairs = longest == 2 and digits <= set("123456") and max(map(int, whole.values())) > 20
        runs = longest > 3 or (longest == 3 and "100" not in whole.values()) or pairs
    else:
        runs = sides < 10 and longest > 1 and "0" not in digits
    # One long number among single digits is a slip, which the detector will name.
    if runs and 2 * sum(len(whole[token]) > 1 for token in tokens) >= len(tokens):
        return np.array([*map(int, "".join(map(whole.__getitem__, tokens)))])
    if longest > 3:
        raise ValueError("Digits run together cannot be told apart for dice of 10 sides or more.")
    return np.array([int(whole[token]) for token in tokens])
