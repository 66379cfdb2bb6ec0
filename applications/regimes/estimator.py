"""What the detector and the forecaster share: their input, their scores and walking forward."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from numbers import Integral
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from hmmkit.saved import Saved

from .arrays import Array
from .preparation.returns import Moves, Returns
from .preparation.series import instants, spell

Output = TypeVar("Output", pd.Series, pd.DataFrame)

FEWEST_MOVES = 60
_FIRST_FIT = 250
_GROWTH = 1.2  # Refits that grow in proportion keep a whole walk linear in the number of rows.


def check_count(name: str, value: Any, least: int, most: int) -> int:
    """Refuse anything but a whole number within limits."""
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def require_moves(moves: Moves, needed: int, purpose: str) -> None:
    """Refuse prices that change too few times."""
    if (found := np.count_nonzero(~np.isnan(moves.seen))) < needed:
        jumps = moves.table.index[moves.set_aside["jump"]][:1]
        raise ValueError(
            f"Too little data: {purpose} needs at least {needed} price changes, and these "
            f"{len(moves.seen):,} prices have {found} that can be used."
            + "".join(
                f" The move on {spell(at)} looks like a split or a bad print." for at in jumps
            )
        )


class PriceEstimator(Saved, BaseEstimator, ABC):
    """An estimator on a series of prices, whose outputs for a date use no later price."""

    differences: bool | str
    keep_jumps: bool
    returns_: Returns
    fitted_dates_: Array

    @abstractmethod
    def _returns(self) -> Returns:
        """Give the unfitted transformer that the settings call for."""

    @abstractmethod
    def _fit(self, returns: Returns, moves: Moves) -> None:
        """Learn the parameters."""

    @abstractmethod
    def _log_densities(self, moves: Moves) -> Array:
        """Give each raw move's log-density, of shape (n_dates,)."""

    def fit(self, prices: Any, y: Any = None) -> Self:
        """Learn the parameters.

        Parameters
        ----------
        prices : Series of shape (n_dates,), or DataFrame of the price and the features
        y : ignored

        Returns
        -------
        self
        """
        returns = self._returns().fit(prices)
        moves = returns.moves(prices)
        self._fit(returns, moves.revised())
        self.returns_, self.fitted_dates_ = returns, instants(moves.table.index[[0, -1]])
        return self

    def _moves(self, prices: Any) -> Moves:
        check_is_fitted(self)
        return self.returns_.moves(prices)

    def score_samples(self, prices: Any) -> pd.Series:
        """Give the log-density of each raw log return, as predicted the period before.

        A return that the model sets aside is scored too, though it informs no later score.

        Returns
        -------
        Series of shape (n_returns,)
            By date, from the second. A date without a usable price has no return.
        """
        moves = self._moves(prices)
        densities = pd.Series(self._log_densities(moves), moves.table.index, name="log_density")
        return self._marked(densities[~np.isnan(moves.raw)])

    def score(self, prices: Any, y: Any = None) -> float:
        """Give the mean of `score_samples`. `y` is ignored."""
        return float(self.score_samples(prices).mean())

    def anomalies(self, prices: Any) -> pd.DataFrame:
        """List the dates whose move is set aside; see `Returns.anomalies`."""
        check_is_fitted(self)
        return self.returns_.anomalies(prices)

    def in_sample(self, dates: pd.Index) -> Array:
        """Tell for each date whether the fit saw it or a later one; of shape (n_dates,)."""
        check_is_fitted(self)
        times, last = instants(dates), self.fitted_dates_[-1]
        if (times.dtype.kind == "M") != (last.dtype.kind == "M"):
            return np.zeros(len(times), bool)
        return np.asarray(times <= last)

    def _marked(self, output: Output, hindsight: bool = False) -> Output:
        in_sample = bool(self.in_sample(output.index[:1]).any())
        output.attrs = {"in_sample": in_sample, "hindsight": hindsight}
        return output

    def _settled(self) -> dict[str, Any]:
        """Give the automatic choices of a fit, which later refits must keep."""
        return {"differences": self.returns_.differences_}

    def _walk(self, prices: Any, start: Any, every: Any) -> Iterator[tuple[Self, Moves, int]]:
        """Yield each refit, the moves until the next one, and the first row it has not seen."""
        table, model = self._returns().table(prices), clone(self)
        cuts = _refit_rows(table.index, _first_row(table, start), every)
        for begin, end in pairwise([*cuts, len(table)]):
            model.fit(table.iloc[:begin]).set_params(**model._settled())
            yield model, model._moves(table.iloc[:end]), begin


def walked(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Join the outputs of successive refits."""
    whole = pd.concat(parts)
    whole.attrs = {"in_sample": False, "hindsight": False}
    return whole


def _first_row(table: pd.DataFrame, start: Any) -> int:
    index = table.index
    if start is None:
        changes = np.flatnonzero(table.iloc[:, 0].ffill().diff().abs() > 0)
        if len(changes) <= _FIRST_FIT:
            raise ValueError(
                f"Too little data: walking forward needs over {_FIRST_FIT} price changes, and "
                f"there are {len(changes)}. An earlier start can be set with the start option."
            )
        return int(changes[_FIRST_FIT])
    if not isinstance(start, Integral):
        if not isinstance(index, pd.DatetimeIndex):
            raise ValueError("These prices have no dates, so start must be a number of rows.")
        start = np.count_nonzero(index < _date(start, index))
    if not 0 < start < len(index):
        raise ValueError(f"The start must lie between {spell(index[0])} and {spell(index[-1])}.")
    return int(start)


def _date(start: Any, index: pd.DatetimeIndex) -> pd.Timestamp:
    try:
        date = pd.to_datetime(start, format="ISO8601")
    except ValueError:
        raise ValueError(
            f"The start must be a date or a number of rows, such as 2020-01-31, not {start!r}."
        ) from None
    return date if date.tz and index.tz else date.tz_localize(None).tz_localize(index.tz)


def _refit_rows(index: pd.Index, first: int, every: Any) -> list[int]:
    if every is None:
        rows = [first]
        while (row := int(rows[-1] * _GROWTH) + 1) < len(index):
            rows.append(row)
        return rows
    if isinstance(every, Integral):
        return list(range(first, len(index), check_count("every", every, 1, 10**9)))
    if every not in ("year", "quarter", "month") or not isinstance(index, pd.DatetimeIndex):
        raise ValueError(
            f'every must be a number of rows or, with dates, "year", "quarter" or "month", '
            f"not {every!r}."
        )
    changes = np.flatnonzero(np.diff(getattr(index, every))) + 1
    return [first, *changes[changes > first].tolist()]
