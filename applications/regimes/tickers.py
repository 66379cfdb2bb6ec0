"""Finding the ticker that a user means."""

import re
from collections.abc import Sequence

from .checks import listing

# NASDAQ:AAPL, ^GSPC, 600519.SH, AAPL US Equity, and a file called AAPL_daily.
_PARTS = re.compile(r"(?:\w+:|\^)?(?P<root>.+?)(?:[.\s_].*)?", re.DOTALL)


def matches(ticker: str, names: Sequence[str]) -> list[int]:
    """Find a ticker as written, or else in any case, or else with or without its exchange.

    Two different suffixes never match: BRK.A is not BRK.B, nor 000001.SH 000001.SZ.
    """
    wanted, folded = ticker.casefold(), [name.casefold() for name in names]
    for found in (
        [name == ticker for name in names],
        [name == wanted for name in folded],
        [_root(name) == wanted or name == _root(wanted) for name in folded],
    ):
        if any(found):
            return [at for at, matched in enumerate(found) if matched]
    return []


def find_ticker(ticker: str, names: Sequence[str]) -> int:
    """Give the position of the one name that `matches`, or say why there is none."""
    if not (found := matches(ticker, names)):
        raise ValueError(f"There is no ticker {ticker!r}. The prices are of {listing(names)}.")
    if len(found) > 1:
        raise ValueError(f"The ticker {ticker!r} could be {listing(names[at] for at in found)}.")
    return found[0]


def _root(name: str) -> str:
    parts = _PARTS.fullmatch(name)
    return parts["root"] if parts else name
