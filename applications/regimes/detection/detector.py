"""Volatility regimes."""

from collections.abc import Hashable, Sequence
from copy import copy
from typing import cast

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from hmmkit import HMM, engine

from ..arrays import Date, Floats, Prices
from ..checks import check_count
from ..estimator import FEWEST_MOVES, PriceEstimator
from ..filtering import State, run
from ..preparation.moves import Moves
from ..preparation.returns import Returns, Splits
from ..streaming.stream import PriceStream
from ..walking import walked
from .filter import UNLABELLED, RegimeFilter
from .fitting import family, fit_regimes
from .labels import CRASH, LabelRule, describe_regimes, move_limits, regime_names, year_of

MOVES_PER_REGIME = 30
MOST_REGIMES = 20
_MOST_TRIED = 5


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
        Columns to model beside the return, such as ``["Volume"]`` or another asset's price.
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
    differences, keep_jumps, splits, ranges
        As in `Returns`.

    Attributes
    ----------
    pipeline_ : Pipeline
        `returns_` and then `hmm_`. The detector itself also applies `limits_`, and gives a row
        with a range half its weight.
    returns_ : Returns
    hmm_ : HMM
        Its states are the regimes, from the least volatile to the most.
    regimes_ : DataFrame of shape (n_regimes, 4)
        The fitted dates by the label that `predict` gives them: their yearly log ``return`` and
        ``volatility``, their ``share``, and the mean ``length`` of a stay in periods.
    transitions_ : DataFrame of shape (n_regimes, n_regimes)
        The probability of moving from a row's regime to a column's in one period.
    limits_ : ndarray of shape (n_regimes,)
        A larger move rules a regime out on its date. The last is infinite.
    checkpoint_ : dict
        The latest prices of the fit, from which `stream` goes on.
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
        splits: Splits | None = None,
        ranges: bool = True,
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
        self.splits = splits
        self.ranges = ranges

    def migrate(self, attributes: dict[str, object], version: int) -> dict[str, object]:
        """Keep format 1's table, which used hindsight, and its labels except on a crash."""
        if "_figures" in attributes:
            figures = cast(dict[str, Floats], attributes.pop("_figures"))
            staying = cast(HMM, attributes["hmm_"]).transmat_.diagonal()
            returns = cast(Returns, attributes["returns_"])
            lengths = 1 / (1 - staying) if len(staying) > 1 else np.array([np.nan])
            deviations = figures["volatility"] / returns.periods_per_year_**0.5
            limits = move_limits(deviations, returns.differences_)
            least = np.inf if returns.differences_ else CRASH
            attributes |= {"figures_": figures | {"length": lengths}, "limits_": limits.clip(least)}
            attributes["from_format_1_"] = True
        return super().migrate(attributes, version)

    def _returns(self) -> Returns:
        return Returns(
            self.differences, self.features, self.keep_jumps, splits=self.splits, ranges=self.ranges
        )

    def _fit(self, moves: Moves) -> None:
        revised = moves.revised()
        rows = self.returns_.rows(revised)
        if self.n_regimes == "auto":
            revised.require(FEWEST_MOVES, "finding regimes")
            candidates = range(1, min(_MOST_TRIED, rows["return"].count() // MOVES_PER_REGIME) + 1)
        else:
            n = check_count("The number of regimes", self.n_regimes, 1, MOST_REGIMES)
            revised.require(max(FEWEST_MOVES, MOVES_PER_REGIME * n), f"a {n}-regime model")
            candidates = range(n, n + 1)
        year = self.returns_.periods_per_year_
        stickiness = year_of(year) if self.stickiness is None else self.stickiness
        fits = []
        for n in candidates:
            fit = fit_regimes(
                family(self.emission, rows), rows.to_numpy(), revised.seen, n, stickiness
            )
            fits.append((fit.as_hmm(), fit.deviations))
        self.hmm_, deviations = min(fits, key=lambda fit: fit[0].bic(rows)) if fits[1:] else fits[0]
        self.limits_ = move_limits(deviations, self.returns_.differences_)
        self.from_format_1_ = False
        labels = run(self._filter(), moves).outputs["regime"]
        table = describe_regimes(labels, revised.believed, year)
        self.figures_ = {name: column.to_numpy() for name, column in table.items()}

    def _filter(self) -> RegimeFilter:
        year = self.returns_.periods_per_year_
        rule = LabelRule.checked(self.confidence, self.patience, self.min_hold, year)
        return RegimeFilter(
            self.hmm_, self.limits_, rule._replace(hasty=self.from_format_1_), self.returns_
        )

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
        """Each label's yearly return and volatility, share of the dates and mean length."""
        return pd.DataFrame(self.figures_, self._names).rename_axis("regime")

    @property
    def _names(self) -> list[str]:
        return regime_names(len(self.hmm_.startprob_))

    def _settled(self) -> dict[str, object]:
        return super()._settled() | {"n_regimes": len(self._names)}

    def predict_proba(self, prices: Prices) -> pd.DataFrame:
        """Give each regime's probability on each date, given the prices up to that date.

        Returns
        -------
        DataFrame of shape (n_dates, n_regimes)
        """
        return self._marked(self._run(prices).outputs[self._names])

    def predict(self, prices: Prices) -> pd.Series:
        """Label each date from the prices up to that date.

        Returns
        -------
        Series of shape (n_dates,)
            Regime names, as an ordered categorical.
        """
        return self._marked(self._run(prices).outputs["regime"])

    def stream(self, prices: Prices | None = None) -> PriceStream:
        """Go on from `prices`, or from those of the fit, a date at a time.

        Returns
        -------
        PriceStream
        """
        return PriceStream(copy(self), self._checkpoint(prices))

    def predict_hindsight(self, prices: Prices) -> pd.Series:
        """Label each date from all the prices, later ones too. Nobody could have traded on this.

        Returns
        -------
        Series of shape (n_dates,)
            The most likely path of regimes.
        """
        dates, trellis = self._trellis(prices)
        labels = pd.Categorical.from_codes(engine.viterbi(*trellis)[1], self._names, ordered=True)
        return self._marked(pd.Series(labels, dates, name="hindsight_regime"), hindsight=True)

    def predict_proba_hindsight(self, prices: Prices) -> pd.DataFrame:
        """Give each regime's probability on each date, given all the prices, later ones too.

        Returns
        -------
        DataFrame of shape (n_dates, n_regimes)
        """
        dates, trellis = self._trellis(prices)
        table = pd.DataFrame(engine.posteriors(*trellis), dates, self._names)
        return self._marked(table, hindsight=True)

    def _trellis(self, prices: Prices) -> tuple[pd.Index, tuple[Floats, Floats, Floats]]:
        moves = self._moves(prices).revised()
        scores = self._filter().log_likelihood(moves)
        return moves.index, (self.hmm_.startprob_, self.hmm_.transmat_, scores)

    def regime_log_densities(self, returns: Floats) -> Floats:
        """Give the log-density of returns in each regime, of shape (n_returns, n_regimes)."""
        return self._filter().return_log_likelihood(returns)

    def walk_forward(
        self, prices: Prices, start: Date | None = None, every: str | int | None = None
    ) -> pd.DataFrame:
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
        parts = []
        carried: State = {}  # A refit changes the probabilities, but the label stays held.
        for model, past, coming in self._walk(prices, start, every):
            state = run(model._filter(), past).state | carried
            _, outputs, state = run(model._filter(), coming, state)
            carried = {name: state[name] for name in UNLABELLED}
            parts.append(outputs.loc[:, :"log_density"].assign(fitted_until=past.index[-1]))
        return walked(parts)
