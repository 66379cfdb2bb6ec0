"""Dates and times as vendors write them, read in every order that their spelling allows."""

import datetime
import re
from itertools import pairwise

import numpy as np

from ..arrays import Array
from ..vocabulary import is_filler, month_number
from .shapes import by_shape, integers

ORDERS = ("dmy", "mdy", "ymd")
# The local time under each order, and the UTC offset in minutes (NaN if none is given).
STAMP = np.dtype([("local", "M8[us]", len(ORDERS)), ("offset", "f4")])

_NEVER = np.datetime64("NaT", "us")
_SECOND = 1_000_000
_BARE = re.compile(r"\s*(?P<minus>-)?(?P<whole>0+)(?:[.,](?P<fraction>0+))?\s*")
_CLOCK = re.compile(
    r"""(?:(?P<early>[上下]午)\s*)?
    (?:(?<!0)|(?<=0{8}))(?P<hour>00?)(?:[:h时時]|(?<=0[\sT]00)(?=0000(?!0))|(?<=0{8}[\sT]00))
    (?P<minute>00)分?(?::?(?P<second>00)秒?(?:[.,:](?P<fraction>0{1,6})0*)?)?
    \s*(?P<half>[AaPp]\.?\s?[Mm]\b\.?)?\s*(?P<utc>Z\b|UTC|GMT)?
    \s*(?:(?P<sign>[-+])(?P<hours>00?):?(?P<minutes>00)?)?
    \s*(?:Uhr|[A-Z]{2,5}\b|\(.*|\[.*|[A-Z]\w+/\w+)?""",
    re.VERBOSE,
)
_TOKEN = re.compile(r"0+|[^\W\d_]+")
_PUNCTUATION = re.compile(r"[\w\s\-–/.,:'\"=()（）°]*")
_TICKS = {9: 1, 10: 1, 11: 1e3, 12: 1e3, 13: 1e3, 15: 1e6, 16: 1e6, 18: 1e9, 19: 1e9}  # by digits


def read_dates(cells: Array) -> Array:
    """Read cells as an array of `STAMP`, with NaT where an order gives no date."""
    stamps = np.empty(len(cells), STAMP)
    stamps["local"], stamps["offset"] = _NEVER, np.nan
    for shape, rows, codes in by_shape(cells):
        if bare := _BARE.fullmatch(shape):
            local, offset = _bare_number(bare, codes)
            stamps["local"][rows] = local[:, None]
            if len(bare["whole"]) == 8 and not bare["fraction"] and np.isnat(local).all():
                stamps["local"][rows] = _days(shape, codes)
        else:
            time, offset = np.zeros(1, "m8[us]"), np.array(np.nan)
            for clock in _CLOCK.finditer(shape):  # a time column may follow a date's 00:00
                elapsed, offset = _time_of_day(clock, codes)
                time = time + elapsed
                shape = shape[: clock.start()].ljust(clock.end()) + shape[clock.end() :]
            stamps["local"][rows] = _days(shape, codes) + time[:, None]
        stamps["offset"][rows] = offset
    return stamps


def _calendar(year: Array, month: Array | int, day: Array | int) -> Array:
    start = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    date = start + np.asarray(day - 1).astype("m8[D]")
    valid = (year >= 1600) & (year < 2200) & (month >= 1) & (month <= 12)
    return np.where(valid & (date.astype("M8[M]") == start), date, _NEVER)


def _serial(days: Array) -> Array:
    """Read a spreadsheet's day numbers."""
    seconds = np.rint(days * 86_400).astype("m8[s]")
    return np.where(days < 73_000, np.datetime64("1899-12-30") + seconds, _NEVER)


def _duration(hour: Array, minute: Array, second: Array) -> Array:
    time = (((hour * 60 + minute) * 60 + second) * _SECOND).astype("m8[us]")
    return np.where(
        (hour <= 24) & (minute < 60) & (second <= 60), time, np.timedelta64("NaT", "us")
    )


def _bare_number(match: re.Match[str], codes: Array) -> tuple[Array, Array]:
    """Read a year, a spreadsheet's day number, 20200102 and its kin, or an epoch time."""
    start, end = match.span("whole")
    digits, unzoned = end - start, np.array(np.nan)
    whole = integers(codes, (start, min(end, start + 19)))
    places = min(len(match["fraction"] or ""), 12)
    fraction = integers(codes, (end + 1, end + 1 + places)) / 10**places
    local = np.full(len(codes), _NEVER)
    if digits == 5 and not match["minus"]:
        return _serial(whole + fraction), unzoned
    if digits in (4, 6, 8, 12, 14, 17) and not match["minus"] and not fraction.any():
        month, day, *clock = (
            integers(codes, (start + at, min(start + at + 2, end))) for at in range(4, 14, 2)
        )
        year = integers(codes, (start, start + 4))
        local = _calendar(year, month + (digits < 6), day + (digits < 8)) + _duration(*clock)
    if digits in _TICKS and np.isnat(local).mean() > 0.5:
        ticks = int(_TICKS[digits])
        micro = whole // ticks * _SECOND + np.rint((whole % ticks + fraction) * _SECOND / ticks)
        return (-micro if match["minus"] else micro).astype(np.int64).astype("M8[us]"), np.array(0)
    return local, unzoned


def _time_of_day(clock: re.Match[str], codes: Array) -> tuple[Array, Array]:
    hour, minute, second, fraction, hours, minutes = (
        integers(codes, clock.span(part))
        for part in ("hour", "minute", "second", "fraction", "hours", "minutes")
    )
    if half := clock["half"] or clock["early"]:
        hour = hour % 12 + 12 * (half[0] in "Pp下")
    micro = (fraction * 10 ** (6 - len(clock["fraction"] or ""))).astype("m8[us]")
    offset = (hours * 60 + minutes) * (-1 if clock["sign"] == "-" else 1)
    zoned = clock["sign"] or clock["utc"]
    return _duration(hour, minute, second) + micro, offset if zoned else np.array(np.nan)


def _days(shape: str, codes: Array) -> Array:
    """Read the calendar part of one shape, as (rows, orders)."""
    days = np.full((len(codes), len(ORDERS)), _NEVER)
    tokens = list(_TOKEN.finditer(shape))
    spans = [token.span() for token in tokens if token[0][0] == "0"]
    words = [token[0] for token in tokens if token[0][0] != "0"]
    months = [month for month in map(month_number, words) if month]
    if not _PUNCTUATION.fullmatch(shape) or not all(
        month_number(word) or is_filler(word) for word in words
    ):
        return days
    if shape.strip() == "00000":
        return _serial(integers(codes, spans[0]))[:, None]
    if len(spans) == 1 and spans[0][1] - spans[0][0] == 8:
        at = spans[0][0]
        # Digits five and six are a month in 20240131, and a century in 31012024.
        year_first = np.median(integers(codes, (at + 4, at + 6))) <= 12
        spans = list(pairwise(at + cut for cut in ((0, 4, 6, 8) if year_first else (0, 2, 4, 8))))
    widths = [end - start for start, end in spans]
    quarterly = len(spans) == 2 and any(word in ("Q", "q", "T") for word in words)
    if max(widths, default=5) > 4:
        return days
    for column, layout in enumerate(_layouts(widths, bool(months), quarterly)):
        parts = {part: integers(codes, span) for part, span in zip(layout, spans, strict=False)}
        if not parts or (width := widths[layout.index("y")]) not in (2, 3, 4):
            continue
        year = parts["y"]
        if width == 2:
            year = year + np.where(year + 2000 <= datetime.date.today().year + 1, 2000, 1900)
        elif width == 3:
            year = np.where(year < 200, year + 1911, 0)  # Taiwan counts years from 1912
        month = parts["m"] if "m" in parts else months[-1]
        days[:, column] = _calendar(year, 3 * month - 2 if quarterly else month, parts.get("d", 1))
    return days


def _layouts(widths: list[int], named_month: bool, quarterly: bool) -> tuple[str, ...]:
    """Say which part each run of digits is, under each of the orders."""
    if len(widths) == 3:
        return ("ymd",) * 3 if widths[0] > 2 else ORDERS
    if len(widths) == 2 and named_month:
        return ("yd",) * 3 if widths[0] == 4 else ("dy", "dy", "yd")
    if len(widths) == 2 and (quarterly or 4 in widths):
        return ("ym" if widths[0] == 4 else "my",) * 3
    return ("y",) * 3 if len(widths) == 1 and named_month else ()
