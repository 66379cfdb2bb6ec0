"""Checking settings, and naming things in messages."""

from collections.abc import Iterable
from numbers import Integral, Real

_MOST_NAMED, _LONGEST_NAME = 20, 100


def check_count(name: str, value: object, least: int, most: int = 10**9) -> int:
    """Refuse anything but a whole number within limits."""
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def check_share(name: str, value: float) -> float:
    """Refuse anything but a number between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.95, not {value!r}.")
    return float(value)


def listing(names: Iterable[object]) -> str:
    """Join names for a message, cutting a long list short."""
    spelled = [f"{name!s:.{_LONGEST_NAME}}" for name in names]
    more = len(spelled) - _MOST_NAMED
    return ", ".join(spelled[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
