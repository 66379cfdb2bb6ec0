"""Volatility regimes."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax
from sklearn.pipeline import Pipeline

from hmmkit import HMM

from ..arrays import Array
from ..estimator import FEWEST_MOVES, PriceEstimator, check_count, require_moves, walked
from ..preparation.returns import Moves, Returns, rows_of
from ..preparation.series import TRADING_DAYS
from .fitting import fit_regimes
from .labels import regime_names, steady_labels

_MOVES_PER_REGIME = 30
_MOST_REGIMES, _MOST_TRIED = 20, 5
_BLOCK = 1 << 18


class RegimeDetector(PriceEstimator):
    """Label each date of a price series with a volatility regime, using no later price.

    The ``attrs`` of each output say whether it is ``"in_sample"``, that is, whether the parameters
    were fitted on any of its dates or on later ones, and whether it uses ``"hindsight"``.

    Parameters
    ----------
    n_regimes : int or "auto", default=3
        "auto" chooses from 1 to 5 by BIC.
    emission : {"student", "gaussian"}, default="student"
    features : list of column names, default=()
        Columns to model beside the return, such as ``["Volume"]``.
    stickiness : float, optional
        Periods of staying put that are added to each regime's count, as a prior. By default a
        year of them, and at most 252.
    confidence : float, default=0.97
        A label is held until the other regimes together are this likely. With 0 here and in
        `min_hold`, each label is the likeliest regime.
    patience : int, default=20
        A label also gives way once it has not been the likeliest for so many periods.
    min_hold : int, optional
        Periods before a new label may give way to a calmer one. By default a quarter of a year,
        and at most 63. A rise in volatility never waits.
    differences, keep_jumps
        As in `Returns`.

    Attributes
    ----------
    pipeline_ : Pipeline
        `returns_` and then `hmm_`.
    returns_ : Returns
    hmm_ : HMM
        Its states are the regimes, from the least volatile to the most.
    regimes_ : DataFrame of shape (n_regimes, 4)
        Each regime's yearly log ``return`` and ``volatility``, its ``share`` of the fitted dates
        and its expected ``length`` in periods. They weigh the fitted dates with hindsight.
    transitions_ : DataFrame of shape (n_regimes, n_regimes)
        The probability of moving from a row's regime to a column's in one period.
    fitted_dates_ : ndarray of shape (2,)
        The first and last date of the fit.
    """

    def __init__(
        self,
        n_regimes: int | str = 3,
        *,
        emission: str = "student",
        features: Sequence[Hashable] = (),
        stickiness: float | None = None,
        confidence: float = 0.97,
        patience: int = 20,
        min_hold: int | None = None,
        differences: bool | str = "auto",
        keep_jumps: bool = False,
    ) -> None:
        self.n_regimes = n_regimes
        self.emission = emission
        self.features = features
        self.stickiness = stickiness
        self.confidence = confidence
        self.patience = patience
        self.min_hold = min_hold
        self.differences = differences
        self.keep_jumps = keep_jumps

    def _returns(self) -> Returns:
        return Returns(self.differences, self.features, self.keep_jumps)

    def _fit(self, returns: Returns, moves: Moves) -> None:
        rows, believed = rows_of(moves), moves.believed
        if self.n_regimes == "auto":
            require_moves(moves, FEWEST_MOVES, "finding regimes")
            most = min(_MOST_TRIED, rows["return"].count() // _MOVES_PER_REGIME)
            candidates = range(1, most + 1)
        else:
            n = check_count("The number of regimes", self.n_regimes, 1, _MOST_REGIMES)
            require_moves(moves, max(FEWEST_MOVES, _MOVES_PER_REGIME * n), f"a {n}-regime model")
            candidates = range(n, n + 1)
        stickiness = _year(returns) if self.stickiness is None else self.stickiness
        fits = [fit_regimes(rows, believed, n, self.emission, stickiness) for n in candidates]
        best = min(fits, key=lambda fit: fit.hmm.bic(rows)) if len(fits) > 1 else fits[0]
        self.hmm_: HMM = best.hmm
        year = returns.periods_per_year_
        self._figures = {
            "return": best.means * year,
            "volatility": best.deviations * year**0.5,
            "share": best.shares,
        }

    @property
    def pipeline_(self) -> Pipeline:
        """The fitted parts, from prices to states."""
        return Pipeline([("returns", self.returns_), ("hmm", self.hmm_)])

    @property
    def transitions_(self) -> pd.DataFrame:
        """The probability of moving from a row's regime to a column's."""
        return pd.DataFrame(self.hmm_.transmat_, self._names, self._names)

    @property
    def regimes_(self) -> pd.DataFrame:
        """Each regime's yearly return and volatility, share of the dates and expected length."""
        length = 1 / (1 - self.transitions_.to_numpy().diagonal()) if len(self._names) > 1 else None
        table = pd.DataFrame(self._figures | {"length": length}, self._names, dtype=float)
        return table.rename_axis("regime")

    @property
    def _names(self) -> list[str]:
        return regime_names(len(self.hmm_.startprob_))

    def _settled(self) -> dict[str, Any]:
        return super()._settled() | {"n_regimes": len(self._names)}

    def _filter(self, moves: Moves) -> pd.DataFrame:
        """Let a spike count on its own date, and forget it once the next move has undone it."""
        filtered = self.hmm_.filter(rows_of(moves.revised()))
        if len(spikes := moves.withdrawn):
            scores = self.hmm_.emission_.log_likelihood(rows_of(moves).iloc[spikes].to_numpy())
            before = filtered.iloc[spikes - 1].to_numpy() @ self.hmm_.transmat_
            filtered.iloc[spikes] = softmax(scores + np.log(before), axis=1)
        return filtered

    def predict_proba(self, prices: Any) -> pd.DataFrame:
        """Give each regime's probability on each date, given the prices up to that date.

        Returns
        -------
        DataFrame of shape (n_dates, n_regimes)
        """
        return self._marked(self._filter(self._moves(prices)))

    def predict(self, prices: Any) -> pd.Series:
        """Label each date from the prices up to that date.

        Returns
        -------
        Series of shape (n_dates,)
            Regime names, as an ordered categorical.
        """
        return self._marked(self._labels(self.predict_proba(prices)))

    def _labels(self, probabilities: pd.DataFrame) -> pd.Series:
        patience = check_count("patience", self.patience, 1, 10**9)
        hold = round(_year(self.returns_) / 4) if self.min_hold is None else self.min_hold
        hold = check_count("min_hold", hold, 0, 10**9)
        codes = steady_labels(probabilities.to_numpy(), self.confidence, patience, hold)
        labels = pd.Categorical.from_codes(codes, list(probabilities), ordered=True)
        return pd.Series(labels, probabilities.index, name="regime")

    def predict_hindsight(self, prices: Any) -> pd.Series:
        """Label each date from all the prices, later ones too. Nobody could have traded on this.

        Returns
        -------
        Series of shape (n_dates,)
            The most likely path of regimes.
        """
        rows = rows_of(self._moves(prices).revised())
        labels = self.hmm_.predict(rows).astype(pd.CategoricalDtype(self._names, ordered=True))
        return self._marked(labels.rename("hindsight_regime"), hindsight=True)

    def predict_proba_hindsight(self, prices: Any) -> pd.DataFrame:
        """Give each regime's probability on each date, given all the prices, later ones too.

        Returns
        -------
        DataFrame of shape (n_dates, n_regimes)
        """
        rows = rows_of(self._moves(prices).revised())
        return self._marked(self.hmm_.predict_proba(rows), hindsight=True)

    def regime_log_densities(self, returns: Array) -> Array:
        """Give the log-density of returns in each regime, of shape (n_returns, n_regimes)."""
        emission: Any = self.hmm_.emission_
        rows = np.full((len(returns), emission.means_.shape[1]), np.nan)
        rows[:, 0] = returns
        return np.asarray(emission.log_likelihood(rows))

    def _log_densities(self, moves: Moves, filtered: pd.DataFrame | None = None) -> Array:
        """Score the return alone, so that models with other features can be compared."""
        before = (self._filter(moves) if filtered is None else filtered).to_numpy()[:-1]
        densities = np.full(len(moves.raw), np.nan)
        for begin in range(0, len(before), _BLOCK):
            block = slice(begin, begin + _BLOCK)
            scores = self.regime_log_densities(moves.raw[1:][block])
            densities[1:][block] = logsumexp(scores, axis=1, b=before[block] @ self.hmm_.transmat_)
        return np.where(np.isnan(moves.raw), np.nan, densities)

    def walk_forward(self, prices: Any, start: Any = None, every: Any = None) -> pd.DataFrame:
        """Label each date with parameters that were fitted on earlier dates only.

        The number of regimes is that of the first fit, and every fit orders them by volatility,
        so a name keeps its meaning. This estimator is left as it is, and need not be fitted.

        Parameters
        ----------
        prices : Series or DataFrame, as in `fit`
        start : date or int, optional
            The first date or row to label. By default it follows 250 price changes.
        every : {"year", "quarter", "month"} or int, optional
            Refit, on all earlier prices, as each of these begins or after so many rows. By
            default, whenever the history has grown by a fifth.

        Returns
        -------
        DataFrame
            By date from `start`: ``regime``, a column of probabilities for each regime,
            ``log_density`` and ``fitted_until``, the last date that the parameters saw.
        """
        parts, models = [], []
        for model, moves, begin in self._walk(prices, start, every):
            models.append(model)
            filtered = model._filter(moves)
            densities, seen = model._log_densities(moves, filtered), filtered.index[begin - 1]
            # A view would keep each refit's whole history alive.
            part = filtered.iloc[begin:].copy()
            parts.append(part.assign(log_density=densities[begin:].copy(), fitted_until=seen))
        table = walked(parts)
        # The first fit sets the rule for the labels, so that later prices cannot revise them.
        table.insert(0, "regime", models[0]._labels(table.iloc[:, :-2]))
        return table


def _year(returns: Returns) -> float:
    """Count a year's periods, up to those of daily prices: regimes within a day are short."""
    return min(returns.periods_per_year_, TRADING_DAYS)
