"""From a user's prices to one checked table, whose columns are named by their roles."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from ..arrays import Prices
from ..vocabulary import BAR_ROLES, RANGE_ROLES, is_signed_quote, meaning
from .calendar import as_dates, spell

FEATURE = "feature "  # Begins the name of a feature's column, which then cannot be a role's.


def as_table(prices: Prices, features: Sequence[Hashable] = ()) -> pd.DataFrame:
    """Give floats by date, oldest first.

    The columns are ``price``, each feature, and those of `BAR_ROLES` that the user has.
    If the price is an adjusted one, ``adjusted`` repeats it.
    """
    if not isinstance(prices, pd.Series | pd.DataFrame):
        prices = pd.DataFrame(np.asarray(prices))
    given = prices.to_frame() if isinstance(prices, pd.Series) else prices
    if not given.columns.is_unique:
        raise ValueError(f"The price and each feature must be different columns: {list(given)}.")
    if absent := [name for name in features if name not in given.columns]:
        raise ValueError(f"The feature {absent[0]!r} is not among the columns {list(given)}.")
    price = _price_column([name for name in given if name not in features], given.attrs)
    chosen = {"price": price} | {f"{FEATURE}{name}": name for name in features}
    try:
        columns = {
            role: given[name].to_numpy(float, na_value=np.nan) for role, name in chosen.items()
        }
    except (TypeError, ValueError) as error:
        raise ValueError(f"Prices and features must be numbers: {error}.") from error
    if is_signed_quote(str(price)):
        columns["price"] = np.abs(columns["price"])
    for role, name in _bar_columns(list(given), price).items():
        columns[role] = pd.to_numeric(given[name], "coerce").to_numpy(float, na_value=np.nan)
    if given.attrs.get("returns"):  # Compounded returns hold no split.
        columns["adjusted"] = columns["price"]
    table = pd.DataFrame(columns, as_dates(given.index), copy=False)
    if not table.index.is_monotonic_increasing:
        table = table.sort_index()
    if (repeated := table.index[1:] == table.index[:-1]).any():
        raise ValueError(f"There are several prices for {spell(table.index[repeated.argmax()])}.")
    if table.empty:
        raise ValueError("There are no prices.")
    return table


def _price_column(names: list[Hashable], attrs: dict[Hashable, object]) -> Hashable:
    roles = {name: meaning(str(name)).role for name in names}
    for found in (
        names,
        [name for name in names if name == attrs.get("column")],  # The reader's choice.
        [name for name in names if roles[name] == "adjusted"],
        [name for name in names if roles[name] == "close"],
        [name for name in names if roles[name] == "price"],
        [name for name in names if roles[name] not in BAR_ROLES],
    ):
        if len(found) == 1:
            return found[0]
    raise ValueError(f"Cannot tell which of {names} is the price. Pass only it and the features.")


def _bar_columns(names: list[Hashable], price: Hashable) -> dict[str, Hashable]:
    """Find the columns that describe the same security's bar."""
    own = meaning(str(price))
    if own.role in RANGE_ROLES:
        return {}
    senses = {name: meaning(str(name)) for name in names}
    best_last = sorted(names, key=lambda name: (name == price, -senses[name].rank))
    found = {senses[name].role: name for name in best_last if senses[name].ticker == own.ticker}
    if found.get("close") == price:
        del found["close"]
    return {role: found[role] for role in BAR_ROLES if role in found}
