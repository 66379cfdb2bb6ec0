"""Recognising a column of returns, and compounding it into prices."""

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..vocabulary import has_word, meaning
from .calendar import periods_per_year, spell

UNITS = ("fraction", "percent", "log", "log-percent", "gross")
START = 100.0  # The price before the first return.

_FEWEST = 20  # Fewer values cannot show whether they wander.
_EITHER_SIGN = 0.15  # Even a steady fund's returns are negative more often than this.
_NO_MEMORY = 0.5  # A spread's autocorrelation is near 1, and a return's near 0.
_LEAST_INDEX = 5  # A positive series above this is an index, whatever its name.
# Read as fractions, a bond fund's percentages and a wild coin's fractions both have such a
# yearly volatility.
_DOUBTFUL_VOLATILITY = 1.2, 3.0


def looks_like_returns(values: Floats) -> bool:
    """Tell whether values scatter around zero, with no memory of the last one."""
    values = values[np.isfinite(values) & (values != 0)]
    if len(values) < _FEWEST or not _EITHER_SIGN < np.mean(values < 0) < 1 - _EITHER_SIGN:
        return False
    return _is_noise(values)


def _is_noise(values: Floats) -> bool:
    varied = len(values) > 2 and np.ptp(values[1:]) > 0 and np.ptp(values[:-1]) > 0
    return bool(varied and pd.Series(values).rank().autocorr() < _NO_MEMORY)


def returns_unit(
    column: pd.Series, in_percent: bool = False, usual: float | None = None
) -> str | None:
    """Give one of `UNITS` for a column of returns and None for prices, or ask which it is.

    `in_percent` says that its cells carry a percent sign. `usual` is the size of the returns in
    the columns beside it, whose unit a risk-free rate shares without looking like them.
    """
    name, values = str(column.name), column.dropna().to_numpy()
    among_returns = usual is not None and len(values) and abs(np.median(values)) < usual / 4
    if not (among_returns or looks_like_returns(values)):
        if meaning(name).role != "return" or not len(values) or values.min() > _LEAST_INDEX:
            return None
        if abs(np.median(values) - 1) < 0.02 and values.min() > 0 and _is_noise(values):
            return "gross"
        if len(values) >= _FEWEST and not _is_noise(values):
            raise _doubt(name, "is named like returns, but wanders like a price")
    log = has_word(name, "logarithm")
    size = usual if usual and among_returns else np.sqrt(np.mean(values**2))
    volatility = size * np.sqrt(periods_per_year(column.index))
    if in_percent or has_word(name, "percent") or volatility > _DOUBTFUL_VOLATILITY[1]:
        return "log-percent" if log else "percent"
    if volatility < _DOUBTFUL_VOLATILITY[0]:
        return "log" if log else "fraction"
    if values.min() < -1 and not log:
        return "percent"
    raise _doubt(name, "holds returns that could be fractions or percentages")


def _doubt(name: str, what: str) -> ValueError:
    return ValueError(
        f"Column {name!r} {what}. Set the returns option (--returns) to fraction or percent, "
        "or to no if it holds prices."
    )


def compound(returns: pd.Series, unit: str | None = None) -> pd.Series:
    """Turn returns into the prices of an investment of 100, which the estimators take.

    Parameters
    ----------
    returns : Series of shape (n_dates,)
    unit : {"fraction", "percent", "log", "log-percent", "gross"}, optional
        A rise of 1% is 0.01, 1, 0.00995, 0.995 or 1.01. By default the name and the size of the
        returns tell, and a doubt raises a `ValueError`.

    Returns
    -------
    Series of shape (n_dates,)
        Oldest first. ``attrs["returns"]`` is the unit.
    """
    returns = returns.sort_index().astype(float)
    if (unit := unit or returns_unit(returns)) not in UNITS:
        raise ValueError(f"The unit of the returns must be one of {', '.join(UNITS)}.")
    changes = returns / (100 if unit.endswith("percent") else 1) - (unit == "gross")
    if not unit.startswith("log"):
        if (ruin := changes <= -1).any():
            raise ValueError(
                f"Read as {unit} returns, {returns.name!r} loses everything on "
                f"{spell(ruin.idxmax())}. Check the returns option (--returns)."
            )
        changes = np.log1p(changes)
    if (levels := changes.cumsum()).abs().max() > np.log(np.finfo(float).max / START):
        raise ValueError(
            f"Read as {unit} returns, {returns.name!r} compounds beyond any price. Check the "
            "returns option (--returns)."
        )
    prices = START * np.exp(levels)
    prices.attrs = returns.attrs | {"returns": unit}
    return prices
