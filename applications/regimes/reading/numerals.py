"""Numbers as vendors write them: decimal commas, digit groups, currencies and suffixes."""

import re

import numpy as np
import regex

from ..arrays import Array
from .shapes import by_shape

MARKS = (".", ",")

_CURRENCY = r"(?:[A-Z]{0,3}\p{Sc}|[A-Z]{3,4}|GBp|zł|[kK]r\.?|Kč|Ft|Fr\.|Rs\.?|p|[元円원%])"
_SCALES = {"K": 1e3, "k": 1e3, "M": 1e6, "B": 1e9, "万": 1e4, "萬": 1e4, "亿": 1e8, "億": 1e8}
_NUMBER = regex.compile(
    rf"""[\s'="]*(?P<minus>\()?(?:(?P<minus>[-−–])|\+)?(?:{_CURRENCY}\s*)?(?P<minus>[-−–(])?
    (?P<digits>[.,]?0(?:[0.,'’\s]*0)?\.?)(?P<exponent>[eE][-+]?0+)?
    \s*(?P<scale>[{"".join(_SCALES)}])?\s*{_CURRENCY}?(?P<minus>-)?[\s)"*]*""",
    regex.VERBOSE,
)
# Groups of two are India's lakhs and crores.
_DIGITS = {
    mark: re.compile(rf"(0*|0{{1,3}}([{other}'’\s]0{{2,3}})*[{other}'’\s]000)([{mark}]0*)?")
    for mark, other in (MARKS, MARKS[::-1])
}


def read_numbers(cells: Array) -> Array:
    """Read cells with a decimal point and with a decimal comma: (cells, 2), NaN if impossible."""
    readings = np.full((len(cells), len(MARKS)), np.nan)
    for shape, rows, codes in by_shape(cells):
        if not (match := _NUMBER.fullmatch(shape)):
            continue
        factor = _SCALES.get(match["scale"], 1.0) * (-1 if match["minus"] else 1)
        for reading, mark in enumerate(MARKS):
            if not _DIGITS[mark].fullmatch(match["digits"]):
                continue
            kept = [at for at in range(*match.span("digits")) if shape[at] in ("0", mark)]
            text = codes[:, [*kept, *range(*match.span("exponent"))]].astype(np.uint8, order="C")
            text[text == ord(mark)] = ord(".")
            with np.errstate(over="ignore"):
                values = factor * text.view(f"S{text.shape[1]}").ravel().astype(float)
            if MARKS[1 - reading] in match["digits"]:  # nobody groups digits as in 0.123
                values[codes[:, match.start("digits")] == ord("0")] = np.nan
            readings[rows, reading] = values
    return np.where(np.isinf(readings), np.nan, readings)


def evident_mark(readings: Array) -> str | None:
    """Give the decimal mark under which more cells are numbers, if there is one."""
    point, comma = np.isfinite(readings).sum(axis=0)
    return None if point == comma else MARKS[int(comma > point)]


def settle_numbers(readings: Array, name: str, decimal: str | None, usual: str | None) -> Array:
    """Choose a column's reading: by the user's mark, its own cells, or the file's usual mark."""
    mark = decimal or evident_mark(readings) or usual
    chosen, other = readings.T[::-1] if mark == "," else readings.T
    if (misfits := np.isnan(chosen) & ~np.isnan(other)).any():
        raise ValueError(
            f"Column {name!r} is read with {mark!r} as its decimal mark, but holds "
            f"{other[misfits][0]:.12g} written with the other mark. Check the decimal option, "
            "or write every number the same way."
        )
    if mark is None and (differ := np.abs(chosen - other) > 0).any():
        small, large = sorted(readings[differ][0], key=abs)
        raise ValueError(
            f"The decimal mark in column {name!r} is ambiguous: a number could be {small:.12g} "
            f"or {large:.12g}. Set the decimal option to '.' or ','."
        )
    return np.array(chosen)
