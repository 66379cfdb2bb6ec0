"""What the estimators share: their input, their scores, their memory and walking forward."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from typing import Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from hmmkit.saved import Saved

from .arrays import Array, Date, Mask, Prices
from .filtering import Filter, Run, run
from .preparation.calendar import instants
from .preparation.moves import Moves
from .preparation.returns import Returns
from .streaming.checkpoint import Checkpoint, make_checkpoint
from .streaming.joining import DiscontinuityError
from .walking import stages

Output = TypeVar("Output", pd.Series, pd.DataFrame)

FEWEST_MOVES = 60


class DatedEstimator(Saved, BaseEstimator):
    """An estimator whose outputs say whether its fit has seen their dates."""

    fitted_dates_: Array

    def in_sample(self, dates: pd.Index) -> Mask:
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


class PriceEstimator(DatedEstimator, ABC):
    """An estimator on a series of prices, whose outputs for a date use no later price."""

    returns_: Returns
    checkpoint_: Checkpoint | None

    @abstractmethod
    def _returns(self) -> Returns:
        """Give the unfitted transformer that the settings call for."""

    @abstractmethod
    def _fit(self, moves: Moves) -> None:
        """Learn the parameters, once `returns_` is fitted."""

    @abstractmethod
    def _filter(self) -> Filter:
        """Give the fitted recursion, whose outputs include ``log_density``."""

    def migrate(self, attributes: dict[str, object], version: int) -> dict[str, object]:
        """Format 1 remembered no prices, and knew no ranges or declared splits."""
        fitted = {"checkpoint_": None} if "returns_" in attributes else {}
        return attributes | fitted | {"splits": None, "ranges": True}

    def fit(self, prices: Prices, y: None = None) -> Self:
        """Learn the parameters, and remember the latest prices for `stream`.

        Parameters
        ----------
        prices : Series of shape (n_dates,), or DataFrame
            A DataFrame holds the price and the features. Its open, high, low, volume, split and
            adjusted columns are found by their names.
        y : ignored

        Returns
        -------
        self
        """
        return self._fit_table(self._returns().table(prices))

    def _fit_table(self, table: pd.DataFrame) -> Self:
        fitted = copy(self)  # A fit that fails must leave no half of a model behind.
        fitted.returns_ = self._returns().fit_table(table)
        fitted._fit(moves := fitted.returns_.table_moves(table))
        fitted.fitted_dates_ = instants(table.index[[0, -1]])
        fitted.checkpoint_ = make_checkpoint(fitted._filter(), table, moves)
        self.__dict__.update(vars(fitted))
        return self

    def _moves(self, prices: Prices) -> Moves:
        check_is_fitted(self)
        return self.returns_.moves(prices)

    def _run(self, prices: Prices, **options: float) -> Run:
        moves = self._moves(prices)
        return run(self._filter(**options), moves)

    def _checkpoint(self, prices: Prices | None) -> Checkpoint:
        check_is_fitted(self)
        if prices is not None:
            table = self.returns_.table(prices)
            return make_checkpoint(self._filter(), table, self.returns_.table_moves(table))
        if self.checkpoint_ is None:
            raise DiscontinuityError("This model was saved before models kept their latest prices.")
        return self.checkpoint_

    def score_samples(self, prices: Prices) -> pd.Series:
        """Give the log-density of each log return, as predicted the period before.

        Returns
        -------
        Series of shape (n_returns,)
            By date, from the second. A date without a usable price has no return.
        """
        return self._marked(self._run(prices).outputs["log_density"].dropna())

    def score(self, prices: Prices, y: None = None) -> float:
        """Give the mean of `score_samples`. `y` is ignored."""
        return float(self.score_samples(prices).mean())

    def anomalies(self, prices: Prices) -> pd.DataFrame:
        """List the dates whose move is repaired or set aside; see `Returns.anomalies`."""
        check_is_fitted(self)
        return self.returns_.anomalies(prices)

    def _settled(self) -> dict[str, object]:
        """Give the automatic choices of a fit, which later refits must keep."""
        return {"differences": self.returns_.differences_}

    def _walk(
        self, prices: Prices, start: Date | None, every: str | int | None
    ) -> Iterator[tuple[Self, Moves, Moves]]:
        """Yield each refit, the moves that it has seen, and those until the next refit."""
        table, model = self._returns().table(prices), clone(self)
        changed = np.asarray(table["price"].ffill().diff().abs() > 0)
        for begin, end in stages(table.index, changed, start, every):
            model._fit_table(table.iloc[:begin]).set_params(**model._settled())
            moves = model.returns_.table_moves(table.iloc[:end])
            yield model, moves[:begin], moves[begin:]
