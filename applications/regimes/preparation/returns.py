"""From prices to the rows that the models see."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from hmmkit.saved import Saved

from ..arrays import Date, Floats, Mask, Prices
from ..vocabulary import meaning
from . import calendar, flaws
from .clock import Clock
from .compounding import looks_like_returns
from .features import is_asset, without_trend
from .moves import Moves
from .ranges import range_sizes, read_ranges
from .series import FEATURE, as_table

Splits = Mapping[str, float] | Mapping[Date, float]

_OFTEN = 0.05
_ROUNDING = 5e-7  # Adjusted prices often pass through single precision.
_NORMAL_MEDIAN = 0.6745  # The median of a standard normal's size.
_FEWEST_RANGES = 60


class Returns(Saved, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn prices into log returns, without splits and with NaN where the price is unchanged.

    `anomalies` lists every change that is made. The returns of bars within a day are divided by a
    factor for the time of day. No row depends on later prices.

    Parameters
    ----------
    differences : bool or "auto", default="auto"
        Whether to take differences instead of log returns. "auto" does so if over 5% of the
        prices are negative.
    features : list of column names, default=()
        Further columns to pass on. Another asset's price becomes its log return. A volume becomes
        its logarithm, less the mean of that over the last 250 rows, since volumes trend.
    keep_jumps : bool, default=False
        Whether to believe even the moves that look like splits or bad prints.
    splits : dict, optional
        New shares for each old one, by the first date at the new price: ``{"2020-08-31": 1.5}``.
        A ratio of 1 has that date's move believed.
    ranges : bool, default=True
        Whether to use the open, high and low where a DataFrame has them.

    Attributes
    ----------
    differences_, ranges_ : bool
        Whether differences are taken, and whether ranges are used.
    periods_per_year_ : float
    step_ : float
        The usual number of days between prices.
    scale_ : float
        A robust standard deviation of the moves that are not zero.
    assets_ : dict
        A `Returns` for each feature that is another asset's price.
    clock_ : dict or None
        For bars within a day, the ``factors`` of a pause, a night, a weekend and each time slot.
    """

    def __init__(
        self,
        differences: bool | str = "auto",
        features: Sequence[Hashable] = (),
        keep_jumps: bool = False,
        *,
        splits: Splits | None = None,
        ranges: bool = True,
    ) -> None:
        self.differences = differences
        self.features = features
        self.keep_jumps = keep_jumps
        self.splits = splits
        self.ranges = ranges

    def migrate(self, attributes: dict[str, object], version: int) -> dict[str, object]:
        """Format 1 knew no ranges and no time of day, and took other assets as they stood."""
        if "_step" in attributes:
            fitted: dict[str, object] = {"ranges_": False, "clock_": None, "assets_": {}}
            attributes |= fitted | {"step_": attributes.pop("_step")}
        return attributes | {"splits": None, "ranges": True}

    def table(self, prices: Prices) -> pd.DataFrame:
        """Give the price, the features and the rest of the bar, checked and oldest first."""
        return as_table(prices, _names(self.features))

    def fit(self, prices: Prices, y: None = None) -> Self:
        """Measure the frequency and the usual size of a move. `y` is ignored."""
        return self.fit_table(self.table(prices))

    def fit_table(self, table: pd.DataFrame) -> Self:
        """Fit on the result of `table`."""
        if self.differences not in (True, False, "auto"):
            raise ValueError(
                f'differences must be True, False or "auto", not {self.differences!r}.'
            )
        prices, index = table["price"], table.index
        if self.differences is not True and looks_like_returns(prices.to_numpy()):
            raise ValueError(
                "These look like returns, not prices. Pass compound(returns), from "
                "hmmkit_apps.regimes; or set differences=True (--differences) if they are prices."
            )
        often_negative = (prices < 0).sum() > max(2, _OFTEN * prices.count())
        self.differences_ = bool(often_negative if self.differences == "auto" else self.differences)
        self.periods_per_year_ = calendar.periods_per_year(index)
        self.step_ = calendar.usual_step(index)
        features = [table[f"{FEATURE}{name}"].rename(name) for name in _names(self.features)]
        self.assets_: dict[Hashable, Returns] = {
            values.name: Returns(False, keep_jumps=self.keep_jumps).fit(values)
            for values in features
            if is_asset(values)
        }
        sound = np.count_nonzero(~np.isnan(read_ranges(table)[0]))
        self.ranges_ = bool(self.ranges and not self.differences_ and sound >= _FEWEST_RANGES)

        raw = _changes(prices.to_numpy(), self.differences_)
        raw[~self._moved(raw) | calendar.long_gaps(index, self.step_)] = np.nan
        intraday = calendar.is_intraday(self.step_)
        self.clock_ = Clock.fit(index, raw)._asdict() if intraday else None
        sizes = np.abs(raw / self._scales(index))[~np.isnan(raw)]
        self.scale_ = float(np.median(sizes) / _NORMAL_MEDIAN) if len(sizes) else 1.0
        return self

    def _scales(self, index: pd.Index) -> Floats:
        if self.clock_ is None or not isinstance(index, pd.DatetimeIndex):
            return np.broadcast_to(1.0, len(index))
        return Clock(**self.clock_).scales(index)

    def coming_scales(self, index: pd.Index, steps: int) -> Floats:
        """Give the factor of the time of day for the `steps` bars that follow `index`."""
        if self.clock_ is None or not isinstance(index, pd.DatetimeIndex):
            return np.ones(steps)
        return Clock(**self.clock_).coming(index, steps)

    def _moved(self, moves: Floats) -> Mask:
        return np.abs(moves) > (0 if self.differences_ else _ROUNDING)

    def moves(self, prices: Prices) -> Moves:
        """Work out each date's move, and its flaws."""
        return self.table_moves(self.table(prices))

    def table_moves(self, table: pd.DataFrame) -> Moves:
        """Give `moves` for the result of `table`."""
        check_is_fitted(self)
        index, prices = table.index, table["price"].to_numpy()
        raw, scales = _changes(prices, self.differences_), self._scales(index)
        believed, priced = raw.copy(), _usable(prices, self.differences_)
        believed[np.flatnonzero(priced)[calendar.long_gaps(index[priced], self.step_)]] = np.nan
        declared = self._take_declared(believed, index, priced)
        moved = self._moved(believed)
        deviations = scales * flaws.recent_deviations(believed / scales, moved, self.scale_)
        ranges, bodies = read_ranges(table)

        withdrawn, rebounds, doubtful = np.zeros((3, len(raw)), bool)
        if not self.keep_jumps:
            tested, repaired = np.where(declared, np.nan, believed), believed.copy()
            surged = flaws.surges(tested, table)
            if not self.differences_:
                ratios, doubtful = flaws.find_ratios(tested, deviations, table, bodies, surged)
                repaired -= ratios
            relative = not self.differences_
            withdrawn = flaws.find_bad_prints(tested, repaired, deviations, surged, relative)
            rebounds[1:] = withdrawn[:-1]
            repaired[rebounds] = believed[withdrawn] + believed[rebounds]
            believed, doubtful = repaired, doubtful & ~withdrawn & ~rebounds

        seen = np.where(self._moved(believed), believed / scales, np.nan)
        sizes = np.broadcast_to(np.nan, len(raw))
        if self.ranges_:
            useless = np.isnan(seen) | rebounds
            if self.clock_ is not None:  # The first bar's range says little about the night.
                useless |= Clock(**self.clock_).resumes(index)
            ranges = np.where(useless, np.nan, ranges)
            sizes = range_sizes(believed, ranges, bodies, deviations) / scales
        columns = [self._feature(table, name) for name in _names(self.features)]
        features = np.reshape(columns, (-1, len(raw))).T
        return Moves(
            index,
            prices,
            priced,
            raw,
            believed,
            seen,
            scales,
            sizes,
            features,
            withdrawn,
            rebounds,
            doubtful,
        )

    def _take_declared(self, moves: Floats, index: pd.Index, priced: Mask) -> Mask:
        """Take the user's splits out of `moves`, and mark their rows."""
        declared, rows = np.zeros(len(moves), bool), np.flatnonzero(priced)
        if self.splits is not None and self.differences_:
            raise ValueError("Splits apply to log returns, but differences are modelled.")
        for date, ratio in dict({} if self.splits is None else self.splits).items():
            if not (isinstance(ratio, int | float | np.number) and 0 < ratio < np.inf):
                raise ValueError(f"A split's ratio must be a positive number, not {ratio!r}.")
            at = calendar.rows_before(date, index[rows], "a split's date")
            moves[rows[at : at + 1]] += np.log(ratio)
            declared[rows[at : at + 1]] = True
        return declared

    def _feature(self, table: pd.DataFrame, name: Hashable) -> Floats:
        values = table[f"{FEATURE}{name}"].rename(name)
        values = values.where(np.isfinite(values))
        if name in self.assets_:
            moves = self.assets_[name].moves(values)
            return moves.believed / moves.scales
        return np.asarray(without_trend(values) if meaning(str(name)).role == "volume" else values)

    def transform(self, prices: Prices) -> pd.DataFrame:
        """Give a table by date: the return, each feature and, if ranges are used, their log."""
        return self.rows(self.moves(prices))

    def rows(self, moves: Moves) -> pd.DataFrame:
        """Give `transform` for the result of `moves`."""
        names = [f"{FEATURE}{name}" for name in _names(self.features)]
        columns = {"return": moves.seen} | dict(zip(names, moves.features.T, strict=True))
        if self.ranges_:
            columns["log range"] = np.log(moves.sizes)
        return pd.DataFrame(columns, moves.index, copy=False)

    def anomalies(self, prices: Prices) -> pd.DataFrame:
        """List the dates whose move is repaired or set aside.

        Returns
        -------
        DataFrame
            By date: ``kind``, ``price`` and ``move``. The kind is "non-positive" for the price;
            "jump" for a split or a slipped decimal point, with the new shares for each old one in
            ``ratio``; "gap" for the move over a long break in the dates; or "rebound" for the move
            back from a bad print, whose date is in ``undoes``.
        """
        return self.moves(prices).anomalies()


def _names(features: Sequence[Hashable]) -> list[Hashable]:
    return [features] if isinstance(features, str) else list(features)


def _usable(prices: Floats, differences: bool) -> Mask:
    return np.asarray(np.isfinite(prices) & (differences | (prices > 0)))


def _changes(prices: Floats, differences: bool) -> Floats:
    """Give each usable price's move from the one before it, and NaN elsewhere."""
    usable = _usable(prices, differences)
    changes = np.full(len(prices), np.nan)
    changes[usable] = np.diff(
        prices[usable] if differences else np.log(prices[usable]), prepend=np.nan
    )
    return changes
