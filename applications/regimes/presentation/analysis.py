"""Everything that the command reports on one series or one portfolio."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..forecasting.validation import FEWEST_TESTED, validate
from ..preparation.calendar import period_name
from ..preparation.moves import Moves


class Walk(TypedDict):
    """The arguments of ``walk_forward``."""

    start: str | None
    every: str | int | None


class Request(NamedTuple):
    """What the user asked to see."""

    horizon: int = 20
    level: float = 0.95
    walk: Walk | None = None
    hindsight: bool = False


class Backtest(NamedTuple):
    """Past forecasts, the returns before them, and whether their parameters saw their dates."""

    table: pd.DataFrame
    earlier: pd.Series
    in_sample: bool


class Holdings(NamedTuple):
    """What only a portfolio has."""

    contributions: pd.DataFrame
    correlations: dict[str, pd.DataFrame]


@dataclass
class Analysis:
    """The regimes and the risk of some prices."""

    name: str
    ticker: str | None
    column: str | None  # A portfolio has none.
    features: list[str]
    ranges: bool
    request: Request
    moves: Moves  # Of the user's dates.
    periods_per_year: float
    differences: bool
    states: pd.DataFrame  # By date: regime, each probability, since and periods.
    in_sample: Mask  # For each row of `states`.
    min_hold: int
    regimes: pd.DataFrame
    transitions: pd.DataFrame
    forecast: pd.DataFrame
    backtest: Backtest
    anomalies: pd.DataFrame
    doubts: pd.DataFrame  # Large moves that are believed, though they could be splits.
    saved: bool  # Whether the model came from a file.
    step: float  # Days between prices.
    notes: list[str] = field(default_factory=list)
    hindsight_labels: pd.Series | None = None
    hindsight_table: bool = False  # Models from format 1 tabulated their regimes with hindsight.
    log_densities: Callable[[Floats], Floats] | None = None  # Of returns, in each regime.
    holdings: Holdings | None = None

    @property
    def prices(self) -> pd.Series:
        """The prices, or a portfolio's value."""
        return pd.Series(self.moves.prices, self.moves.index)

    @property
    def labels(self) -> pd.Series:
        """Each date's regime."""
        return self.states["regime"]

    @property
    def probabilities(self) -> pd.DataFrame:
        """Each date's probability of each regime."""
        return self.states[list(self.regimes.index)]

    @property
    def period(self) -> str:
        """The name of the time between two prices."""
        return period_name(self.step)

    @cached_property
    def tests(self) -> pd.DataFrame | None:
        """The result of `validate`, if there are enough returns for it."""
        table, earlier, _ = self.backtest
        if len(table) < FEWEST_TESTED or len(table) + len(earlier) < 2 * FEWEST_TESTED:
            return None
        return validate(table, self.request.level, earlier)

    def amount(self, value: float, sign: str = "") -> str:
        """Write a return, a loss or a volatility."""
        if np.isnan(value):
            return "-"
        if self.differences:
            return number(value, sign)
        return f"{value:{sign},.{1 if abs(value) >= 0.01 else 2}%}"

    def periods(self, count: float) -> str:
        """Write a length of time."""
        return f"{count:,.0f} {self.period}{'' if round(count) == 1 else 's'}"


def number(value: float, sign: str = "") -> str:
    """Write a price with two decimals, or more if it is small."""
    return f"{value:{sign},.2f}" if abs(value) >= 10 else f"{value:{sign}#.4g}"
