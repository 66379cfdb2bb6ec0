"""Forecasts of volatility and risk."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from ..arrays import Array
from ..estimator import FEWEST_MOVES, PriceEstimator, check_count, require_moves, walked
from ..preparation.returns import Moves, Returns
from .volatility import VolatilityGrid, fit_grid

_MOST_STEPS = 2_500
_PATHS = 40_000


class VolatilityForecaster(PriceEstimator):
    """Forecast volatility, quantiles and risk from a price series. It has no skill on direction.

    The hidden state is one of a grid of volatilities. It drifts back to a usual level, and a
    fall in price can raise it more than a rise does. Returns are a skewed Student's t, with one
    constant drift. The ``attrs`` of outputs are as in `RegimeDetector`.

    Parameters
    ----------
    n_states : int, default=32
        The size of the grid.
    max_history : int, default=10_000
        The fit and the forecast use this many of the latest price changes at most.
    differences, keep_jumps
        As in `Returns`.
    random_state : int, default=0
        Seeds the paths that `forecast` simulates.

    Attributes
    ----------
    parameters_ : dict
        ``drift``, ``level``, ``persistence``, ``leverage``, ``noise``, ``dof`` and ``skew``,
        for returns in units of ``returns_.scale_``.
    grid_ : ndarray of shape (n_states,)
        The logarithms of the states' scales, in the same unit.
    unchanged_ : float
        The share of periods in which the price does not move.
    returns_ : Returns
    fitted_dates_ : ndarray of shape (2,)
    """

    def __init__(
        self,
        n_states: int = 32,
        *,
        max_history: int = 10_000,
        differences: bool | str = "auto",
        keep_jumps: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.n_states = n_states
        self.max_history = max_history
        self.differences = differences
        self.keep_jumps = keep_jumps
        self.random_state = random_state

    def _returns(self) -> Returns:
        return Returns(self.differences, keep_jumps=self.keep_jumps)

    def _recent(self, moves: Moves) -> slice:
        changes = np.flatnonzero(~np.isnan(moves.seen))
        return slice(changes[-self.max_history] if len(changes) > self.max_history else 0, None)

    def _fit(self, returns: Returns, moves: Moves) -> None:
        n_states = check_count("n_states", self.n_states, 8, 100)
        check_count("max_history", self.max_history, FEWEST_MOVES, 10**9)
        require_moves(moves, FEWEST_MOVES, "forecasting")
        recent = self._recent(moves)
        seen, believed = moves.seen[recent], moves.believed[recent]
        parameters = fit_grid(seen / returns.scale_, n_states)._asdict()
        self.grid_ = parameters.pop("grid")
        self.parameters_ = {name: float(value) for name, value in parameters.items()}
        self.unchanged_ = float(np.isnan(seen[~np.isnan(believed)]).mean())

    @property
    def _model(self) -> VolatilityGrid:
        return VolatilityGrid(self.grid_, **self.parameters_)

    def _log_densities(self, moves: Moves) -> Array:
        return np.asarray(self._one_step(moves)["log_density"])

    def _one_step(self, moves: Moves, level: float | None = None) -> pd.DataFrame:
        """Give each move's log-density and, at a `level`, the forecast made the period before."""
        model, scale, parts = self._model, self.returns_.scale_, []
        for steps, states in model.predictions(moves.seen / scale):
            raw = moves.raw[steps]
            densities = logsumexp(model.log_likelihood(raw / scale), axis=1, b=states)
            part = {"log_density": np.where(np.isnan(raw), np.nan, densities - np.log(scale))}
            if level is not None:
                part["volatility"] = self._volatility(states @ np.exp(2 * self.grid_))
                part["value_at_risk"] = -self._simple(self._quantile(states, 1 - level))
            parts.append(pd.DataFrame(part, moves.table.index[steps]))
        return pd.concat(parts).assign(**{"return": self._simple(moves.believed)})

    def _volatility(self, mean_square_scale: Array) -> Array:
        variance = mean_square_scale * self._model.law.variance * (1 - self.unchanged_)
        return np.asarray(
            np.sqrt(variance * self.returns_.periods_per_year_) * self.returns_.scale_
        )

    def _simple(self, moves: Array) -> Array:
        """Turn log returns into fractions of the price."""
        return moves if self.returns_.differences_ else np.expm1(moves.clip(max=700))

    def _quantile(self, states: Array, share: float) -> Array:
        """Invert the mixture of the states' distributions and the chance of no change."""
        model, moving = self._model, 1 - self.unchanged_
        scales = np.exp(model.grid)
        # By Chebyshev's inequality, the quantile lies within this many of the smallest scale.
        reach = np.sqrt(model.law.variance / min(share, 1 - share)) * scales[-1] / scales[0]
        points = np.sinh(np.linspace(-1, 1, 801) * np.arcsinh(reach)) * scales[0]
        below = moving * model.law.cdf(points / scales[:, None])
        cdf = states @ (below + self.unchanged_ * (points + model.drift >= 0))
        found = np.array([np.interp(share, row, points) for row in cdf])
        return np.asarray((found + model.drift) * self.returns_.scale_)

    def backtest(self, prices: Any, level: float = 0.95) -> pd.DataFrame:
        """Set each period's forecast, made the period before, beside what happened.

        Parameters
        ----------
        prices : Series of shape (n_dates,)
        level : float, default=0.95
            The value at risk should be breached in ``1 - level`` of the periods.

        Returns
        -------
        DataFrame
            By date: ``log_density``, yearly ``volatility``, ``value_at_risk``, ``return`` and
            ``breach``, in the units of `forecast`. Dates without a return, and those listed by
            `anomalies`, are left out.
        """
        table = self._one_step(self._moves(prices), _check_share("level", level))
        return self._marked(_with_breaches(table))

    def walk_forward(
        self, prices: Any, start: Any = None, every: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Run `backtest` with parameters that were fitted on earlier dates only.

        `start` and `every` are as in `RegimeDetector.walk_forward`, and so is the further column
        ``fitted_until``.
        """
        level, parts = _check_share("level", level), []
        for model, moves, begin in self._walk(prices, start, every):
            table = _with_breaches(model._one_step(moves, level).iloc[begin:])
            parts.append(table.assign(fitted_until=moves.table.index[begin - 1]))
        return walked(parts)

    def forecast(
        self,
        prices: Any,
        steps: int = 1,
        *,
        level: float = 0.95,
        quantiles: Sequence[float] = (0.05, 0.25, 0.5, 0.75, 0.95),
    ) -> pd.DataFrame:
        """Forecast the periods after the last price, from 40,000 simulated paths.

        Parameters
        ----------
        prices : Series of shape (n_dates,)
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
        steps = check_count("The number of steps", steps, 1, _MOST_STEPS)
        tail = max(round((1 - _check_share("level", level)) * _PATHS), 1)
        shares = [_check_share("A quantile", share) for share in quantiles]
        moves, rows = self._moves(prices), []
        if not len(priced := np.flatnonzero(~np.isnan(moves.raw))):
            raise ValueError("Too little data: a forecast needs at least 2 usable prices.")
        last = moves.table.iloc[priced[-1], 0]
        for states, totals in self._paths(moves.revised(), steps):
            changes = self._simple(np.sort(totals))
            returns = changes[[int(share * _PATHS) for share in shares]]
            levels = last + returns if self.returns_.differences_ else last * (1 + returns)
            volatility = self._volatility(np.exp(2 * self.grid_)[states].mean())
            rows.append([volatility, -changes[tail - 1], -changes[:tail].mean(), *returns, *levels])
        names = [f"{kind}_{100 * share:g}%" for kind in ("return", "price") for share in shares]
        columns = ["volatility", "value_at_risk", "expected_shortfall", *names]
        return pd.DataFrame(np.array(rows), pd.RangeIndex(1, steps + 1, name="step"), columns)

    def _paths(self, moves: Moves, steps: int) -> Iterator[tuple[Array, Array]]:
        """Yield, for each coming step, the paths' states and their total moves."""
        model, scale = self._model, self.returns_.scale_
        rng = np.random.default_rng(self.random_state)
        history = np.append(moves.seen[self._recent(moves)] / scale, np.nan)
        for _, block in model.predictions(history):
            chances = block[-1:]
        totals = np.zeros(_PATHS)
        for _ in range(steps):
            bounds = chances.cumsum(axis=1)[:, :-1]
            states = np.count_nonzero(bounds < rng.random((_PATHS, 1)), axis=1)
            moving = rng.random(_PATHS) >= self.unchanged_
            now, shocks = model.grid[states], moving * model.law.draw(rng, _PATHS)
            totals += moving * (model.drift + np.exp(now) * shocks) * scale
            yield states, totals
            chances = model.moves(now, shocks)


def _check_share(name: str, value: float) -> float:
    if not 0 < value < 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.95, not {value!r}.")
    return value


def _with_breaches(table: pd.DataFrame) -> pd.DataFrame:
    table = table.dropna()
    return table.assign(breach=table["return"] < -table["value_at_risk"])
