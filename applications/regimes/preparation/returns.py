"""From prices to the rows that the models see."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from hmmkit.saved import Saved

from ..arrays import Array
from ..vocabulary import meaning
from .jumps import find_jumps
from .series import as_table, long_gaps, periods_per_year, usual_step

_OFTEN = 0.05
_ROUNDING = 5e-7  # Adjusted prices often pass through single precision.
_VOLUME_WINDOW = 250


class Moves(NamedTuple):
    """Each date's move from the last usable price, as it stands and as the models see it."""

    table: pd.DataFrame
    raw: Array  # NaN on the first date, and where the price is unusable
    seen: Array  # NaN also where the price is unchanged, or the move is set aside unrepaired
    set_aside: dict[str, Array]  # a mask for each reason
    spikes: Array  # the row that each rebound undoes

    @property
    def believed(self) -> Array:
        """The moves that count towards a volatility: those seen, and the zeros."""
        return np.where(np.logical_or.reduce([*self.set_aside.values()]), self.seen, self.raw)

    @property
    def withdrawn(self) -> Array:
        """The spikes that the very next row undoes, less the jumps, which never counted."""
        undone = self.set_aside["rebound"][self.spikes + 1]
        return np.asarray(self.spikes[undone & ~self.set_aside["jump"][self.spikes]])

    def revised(self) -> "Moves":
        """Leave out the withdrawn spikes, which is right from one row after each."""
        if not len(withdrawn := self.withdrawn):
            return self
        raw, seen = self.raw.copy(), self.seen.copy()
        raw[withdrawn] = seen[withdrawn] = np.nan
        return self._replace(raw=raw, seen=seen)


class Returns(Saved, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn prices into log returns, with NaN for what says nothing about volatility.

    That is an unchanged price, and all that `anomalies` lists, except that a jump by a round ratio
    such as 2 or 10 leaves the return without that ratio. No row depends on later prices.

    Parameters
    ----------
    differences : bool or "auto", default="auto"
        Whether to take differences instead of log returns. "auto" does so if over 5% of the
        prices are negative.
    features : list of column names, default=()
        Further columns to pass on. A volume becomes its logarithm, less the mean of that over
        the last 250 rows, since volumes trend.
    keep_jumps : bool, default=False
        Whether to believe moves that look like splits or bad prints.

    Attributes
    ----------
    differences_ : bool
    periods_per_year_ : float
    scale_ : float
        A robust standard deviation of the moves that are not zero.
    """

    def __init__(
        self,
        differences: bool | str = "auto",
        features: Sequence[Hashable] = (),
        keep_jumps: bool = False,
    ) -> None:
        self.differences = differences
        self.features = features
        self.keep_jumps = keep_jumps

    def fit(self, prices: Any, y: Any = None) -> Self:
        """Measure the frequency and the usual size of a move. `y` is ignored."""
        if self.differences not in (True, False, "auto"):
            raise ValueError(
                f'differences must be True, False or "auto", not {self.differences!r}.'
            )
        table = self.table(prices)
        often_negative = (table.iloc[:, 0] < 0).sum() > max(2, _OFTEN * table.iloc[:, 0].count())
        self.differences_ = bool(often_negative if self.differences == "auto" else self.differences)
        raw, moved = self._raw(table.iloc[:, 0].to_numpy())
        self.scale_ = float(np.median(np.abs(raw[moved])) / 0.6745) if moved.any() else 1.0
        self.periods_per_year_ = periods_per_year(table.index)
        self._step = usual_step(table.index)
        return self

    def table(self, prices: Any) -> pd.DataFrame:
        """Give the price and then the features, checked and oldest first."""
        features = [self.features] if isinstance(self.features, str) else list(self.features)
        return as_table(prices, features)

    def _raw(self, prices: Array) -> tuple[Array, Array]:
        usable = np.isfinite(prices) & (self.differences_ | (prices > 0))
        levels = prices[usable] if self.differences_ else np.log(prices[usable])
        raw = np.full(len(prices), np.nan)
        raw[usable] = np.diff(levels, prepend=np.nan)
        return raw, np.abs(raw) > (0 if self.differences_ else _ROUNDING)

    def moves(self, prices: Any) -> Moves:
        """Work out each date's move, and which to set aside."""
        check_is_fitted(self)
        table = self.table(prices)
        values = table.iloc[:, 0].to_numpy()
        raw, moved = self._raw(values)
        gaps, jumps, rebounds = np.zeros((3, len(raw)), bool)
        priced = ~np.isnan(raw)
        gaps[priced] = long_gaps(table.index[priced], self._step)
        moved &= ~gaps
        repaired = np.full(len(raw), np.nan)
        if not self.keep_jumps:
            found = find_jumps(raw[moved], self.scale_, not self.differences_)
            jumps[moved], rebounds[moved], repaired[moved] = found
            repaired[np.abs(repaired) <= _ROUNDING] = np.nan
        set_aside = {
            "non-positive": (values <= 0) & (not self.differences_),
            "gap": gaps,
            "jump": jumps & ~rebounds,
            "rebound": rebounds,
        }
        seen = np.where(moved & ~jumps & ~rebounds, raw, repaired)
        return Moves(table, raw, seen, set_aside, np.flatnonzero(moved)[:-1][rebounds[moved][1:]])

    def transform(self, prices: Any) -> pd.DataFrame:
        """Give a table of shape (n_dates, 1 + n_features): the return, and then the features."""
        return rows_of(self.moves(prices))

    def anomalies(self, prices: Any) -> pd.DataFrame:
        """List the dates whose move is set aside.

        Returns
        -------
        DataFrame
            By date: ``price``, ``move`` and ``kind``. That is "non-positive" for the price,
            "jump" for a likely split or bad print, "gap" for the move over a long break in the
            dates, or "rebound" for a move that undoes a spike, whose date is in ``undoes``.
        """
        table, raw, _, set_aside, spikes = self.moves(prices)
        found = [
            pd.DataFrame({"kind": kind, "price": table.iloc[mask, 0], "move": raw[mask]})
            for kind, mask in set_aside.items()
        ]
        undoes = pd.Series(table.index[spikes], table.index[set_aside["rebound"]])
        anomalies = pd.concat(found).sort_index()
        return anomalies.assign(undoes=undoes.reindex(anomalies.index))


def rows_of(moves: Moves) -> pd.DataFrame:
    """Put the features beside the moves that the models see."""
    columns = {"return": moves.seen}
    for name, column in moves.table.iloc[:, 1:].items():
        column = column.where(np.isfinite(column))
        if meaning(str(name)).role == "volume":
            logs = np.log(column.where(column > 0))
            column = logs - logs.rolling(_VOLUME_WINDOW, min_periods=1).mean()
        columns[f"feature {name}"] = column.to_numpy()
    return pd.DataFrame(columns, moves.table.index, copy=False)
