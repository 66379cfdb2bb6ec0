"""Forecasts of volatility and risk."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Date, Floats, Prices
from ..checks import check_count, check_share
from ..estimator import FEWEST_MOVES, PriceEstimator
from ..filtering import Run, run
from ..preparation.moves import Moves
from ..preparation.returns import Returns, Splits
from ..streaming.stream import RiskStream
from ..walking import walked
from .averages import MEMORY, AveragesModel
from .grid import GridModel
from .risk import MOST_STEPS, QUANTILES, RiskFilter


class VolatilityForecaster(PriceEstimator):
    """Forecast volatility, quantiles and risk from a price series. It has no skill on direction.

    Volatility follows fast and slow averages of the size of past moves, as their bars' ranges show
    it if there are any. A fall can raise it more than a rise does. Returns are a skewed Student's
    t, with one constant drift. The ``attrs`` of outputs are as in `RegimeDetector`.

    Parameters
    ----------
    max_history : int, default=10_000
        The fit uses this many of the latest price changes at most. Their weight halves with every
        2,000 of age.
    differences, keep_jumps, splits, ranges
        As in `Returns`.
    random_state : int, default=0
        Seeds the paths that `forecast` simulates.

    Attributes
    ----------
    parameters_ : dict
        The shocks' ``drift``, ``dof`` and ``skew``, and the coefficients after ``closes`` and after
        ``ranges``: two leverages, a floor and four weights. The unit is ``returns_.scale_``.
    unchanged_ : float
        The share of recent periods in which the price did not move.
    returns_ : Returns
    checkpoint_ : dict
        The latest prices of the fit, from which `stream` goes on.
    fitted_dates_ : ndarray of shape (2,)

    References
    ----------
    Guyon and Lekeufack (2023), "Volatility is (mostly) path-dependent".
    """

    parameters_: dict[str, Any]  # The fields of the model, which differ in type.
    grid_: Floats  # Only in a model from format 1.

    def __init__(
        self,
        *,
        max_history: int = 10_000,
        differences: bool | str = "auto",
        keep_jumps: bool = False,
        splits: Splits | None = None,
        ranges: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.max_history = max_history
        self.differences = differences
        self.keep_jumps = keep_jumps
        self.splits = splits
        self.ranges = ranges
        self.random_state = random_state

    def migrate(self, attributes: dict[str, object], version: int) -> dict[str, object]:
        """Keep format 1's grid of volatilities, until the model is fitted again."""
        del attributes["n_states"]
        return super().migrate(attributes, version)

    def _returns(self) -> Returns:
        return Returns(
            self.differences, (), self.keep_jumps, splits=self.splits, ranges=self.ranges
        )

    def _fit(self, moves: Moves) -> None:
        most = check_count("max_history", self.max_history, FEWEST_MOVES)
        model = fit_volatility(moves.revised(), self.returns_.scale_, most)
        self.parameters_ = model._asdict()
        self.unchanged_ = float(self.parameters_.pop("unchanged"))

    def _filter(self, level: float | None = None) -> RiskFilter:
        values, returns = self.parameters_, self.returns_
        model = (
            GridModel(self.grid_, self.unchanged_, **values)
            if "noise" in values
            else AveragesModel(self.unchanged_, **values)
        )
        level = None if level is None else check_share("level", level)
        return RiskFilter(
            model, returns.scale_, returns.periods_per_year_, returns.differences_, level
        )

    def backtest(self, prices: Prices, level: float = 0.95) -> pd.DataFrame:
        """Set each period's forecast, made the period before, beside what happened.

        Parameters
        ----------
        prices : Series or DataFrame, as in `fit`
        level : float, default=0.95
            The value at risk should be breached in ``1 - level`` of the periods.

        Returns
        -------
        DataFrame
            By date: ``log_density``, yearly ``volatility``, ``value_at_risk``, ``return``,
            ``breach`` and ``expected_shortfall``, in the units of `forecast`. A date without a
            return of its own is left out.
        """
        return self._marked(self._run(prices, level=level).outputs.dropna())

    def walk_forward(
        self,
        prices: Prices,
        start: Date | None = None,
        every: str | int | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Run `backtest` with parameters that were fitted on earlier dates only.

        `start` and `every` are as in `RegimeDetector.walk_forward`, and so is the further column
        ``fitted_until``.
        """
        level, parts = check_share("level", level), []
        for model, past, coming in self._walk(prices, start, every):
            outputs = run(model._filter(level), coming, run(model._filter(), past).state).outputs
            parts.append(outputs.dropna().assign(fitted_until=past.index[-1]))
        return walked(parts)

    def stream(self, prices: Prices | None = None, level: float = 0.95) -> RiskStream:
        """Go on from `prices`, or from those of the fit, a date at a time.

        Returns
        -------
        RiskStream
        """
        return RiskStream(copy(self), self._checkpoint(prices), level=check_share("level", level))

    def forecast(
        self,
        prices: Prices,
        steps: int = 1,
        *,
        level: float = 0.95,
        quantiles: Sequence[float] = QUANTILES,
    ) -> pd.DataFrame:
        """Forecast the periods after the last price, from 40,000 simulated paths.

        Parameters
        ----------
        prices : Series or DataFrame, as in `fit`
        steps : int, default=1
            At most 2,500.
        level : float, default=0.95
            Of the value at risk and the expected shortfall.
        quantiles : list of float

        Returns
        -------
        DataFrame with a row for each step, from 1
            ``volatility`` is that step's, by the year. The rest cover the whole time from the last
            price: ``value_at_risk``, the loss that is exceeded with probability ``1 - level``;
            ``expected_shortfall``, the mean of such losses; and for each quantile, columns such as
            ``return_5%`` and ``price_5%``. Returns and losses are fractions of the last price, or
            in its unit if differences are modelled.
        """
        past = self._run(prices)
        return self._forecast(past, past.moves.index, steps, level, quantiles)

    def _forecast(
        self, past: Run, dates: pd.Index, steps: int, level: float, quantiles: Sequence[float]
    ) -> pd.DataFrame:
        steps = check_count("The number of steps", steps, 1, MOST_STEPS)
        if not len(prices := past.moves.prices[~np.isnan(past.moves.raw)]):
            raise ValueError("Too little data: a forecast needs at least 2 usable prices.")
        scales = self.returns_.coming_scales(dates, steps)
        seed = self.random_state
        return self._filter().forecast(past.state, prices[-1], scales, level, quantiles, seed)


def fit_volatility(moves: Moves, unit: float, max_history: int) -> AveragesModel:
    """Fit the model to the latest `max_history` price changes, in units of `unit`."""
    moves.require(FEWEST_MOVES, "forecasting")
    recent = moves[np.flatnonzero(~np.isnan(moves.seen))[-max_history:][0] :]
    share = np.isnan(recent.seen[~np.isnan(recent.believed)][-MEMORY:]).mean()
    unchanged = min(float(share), 1 - 1 / MEMORY)
    return AveragesModel.fit(recent.seen / unit, recent.sizes / unit, unchanged)
