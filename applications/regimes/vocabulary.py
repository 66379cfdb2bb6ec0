"""What the words in a price file mean, as listed in ``vocabulary.toml``."""

import re
import tomllib
import unicodedata
from importlib.resources import files
from typing import NamedTuple

PRICE_ROLES = ("adjusted", "close", "price", "quote")  # best first
RANGE_ROLES = ("open", "high", "low")
BAR_ROLES = (*RANGE_ROLES, "close", "adjusted", "volume", "split")
DATE_ROLES = ("date", "time", "year", "month", "day")

_WORD = re.compile(r"[^\W_]+")
_UNIT = re.compile(r"[(\[（].*?[)\]）]|^\d+[a-z]?\. ")  # "Close (USD)", "4. close"
_LONGEST_NAME = 100


def fold(text: str) -> str:
    """Drop case, accents, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))


class Meaning(NamedTuple):
    """What a column's name says: its role, its rank within the role, and any ticker in it."""

    role: str = ""
    rank: int = 0
    ticker: str = ""


_WORDS = tomllib.loads((files(__package__) / "vocabulary.toml").read_text(encoding="utf-8"))
_COLUMNS = {
    fold(name): Meaning(role, rank)
    for role, names in _WORDS["columns"].items()
    for rank, name in enumerate(names)
}
_MONTHS = [
    (fold(name), number)
    for number, names in enumerate(_WORDS["calendar"]["months"], start=1)
    for name in names.split()
]
_FILLERS = [fold(word) for word in _WORDS["calendar"]["fillers"].split()]


def meaning(name: str) -> Meaning:
    """Look up a column's name, which may carry a unit or a ticker (``AAPL.Close``)."""
    if len(name) > _LONGEST_NAME:
        return Meaning()
    for spelling in (name, _UNIT.sub("", name)):
        if (known := _COLUMNS.get(fold(spelling))) and ("%" not in name or known.role == "return"):
            return known
    words = list(_WORD.finditer(name))
    roles = {_role(word[0]) for word in words}
    if "return" in roles:
        return Meaning("return", len(_COLUMNS))
    if "%" in name or roles & {"other", "split"}:
        return Meaning("other")
    splits = [(name[: word.start()], name[word.start() :]) for word in words[1:]]
    splits += [(tail, head) for head, tail in splits]
    for role in ("date", "time", "volume", "adjusted", "close", *RANGE_ROLES, "price"):
        for part, rest in sorted(splits, key=lambda split: len(split[1])):
            # "Real Price" and "Adjusted Open" name no ticker, but "LOW Adjusted" does.
            decoy = (role == "price" or _role(rest) in RANGE_ROLES) and not rest.isupper()
            if _role(part) == role and len(fold(part)) > 1 and not decoy:
                return Meaning(role, len(_COLUMNS), rest.strip(" _.,:-|'\"()"))
    return Meaning()


def _role(text: str) -> str:
    return _COLUMNS.get(fold(text), Meaning()).role


def has_word(name: str, hint: str) -> bool:
    """Tell whether a column's name holds one of the words listed for a hint."""
    words = set(map(fold, _WORD.findall(name)))
    return bool(words & set(_WORDS["hints"][hint])) or (hint == "percent" and "%" in name)


def is_signed_quote(name: str) -> bool:
    """Tell whether a column is CRSP's price, whose minus sign marks the middle of a quote."""
    return fold(name) in ("prc", "altprc")


def month_number(word: str) -> int | None:
    """Give the month that a word names or abbreviates, if there is just one."""
    start = fold(word)
    numbers = {number for name, number in _MONTHS if name.startswith(start)}
    return numbers.pop() if len(start) >= 3 and len(numbers) == 1 else None


def is_filler(word: str) -> bool:
    """Tell whether a word, such as a weekday, adds nothing to a date."""
    start = fold(word)
    return any(filler.startswith(start) for filler in _FILLERS)
