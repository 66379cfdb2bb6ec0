"""The risk of a portfolio."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from hmmkit.emissions import FactorStudentT

from ..arrays import Date, Floats
from ..checks import check_count, check_share
from ..detection.detector import MOST_REGIMES, MOVES_PER_REGIME
from ..detection.fitting import fit_regimes
from ..detection.labels import LabelRule, describe_regimes, move_limits, regime_names, year_of
from ..estimator import FEWEST_MOVES, DatedEstimator
from ..filtering import Run, run
from ..forecasting.averages import AveragesModel
from ..forecasting.forecaster import VolatilityForecaster, fit_volatility
from ..forecasting.risk import MOST_STEPS, QUANTILES, RiskFilter
from ..preparation import calendar
from ..preparation.moves import Moves
from ..preparation.returns import Splits
from ..tickers import find_ticker, matches
from ..walking import stages, walked
from .book import Book, open_book
from .holdings import Market, Weights, by_ticker, check_overlap, holding_tables, resolve_weights
from .joint import JointFilter, covariances, factor_model, fit_shocks, holding_rows, variances

Tables = dict[str, pd.DataFrame]

_HALF_LIFE = 60  # Periods in which a forecast forgets half of what the holdings said at its start.
_HISTORY = 10_000
_LABELS = 0.97, 20, None  # The detector's defaults.


class _Past(NamedTuple):
    """The runs of a portfolio's parts over some prices."""

    holdings: list[Run]
    book: Book
    regimes: Run

    @property
    def ahead(self) -> Floats:
        return np.asarray(self.regimes.outputs.filter(like="ahead "))


class PortfolioRisk(DatedEstimator):
    """Joint regimes, correlations, value at risk and expected shortfall of a portfolio.

    Each holding has its own `VolatilityForecaster`. An HMM on all their returns finds the regimes
    and the correlations in each. Together they give a scale for the portfolio's return, to which
    one more forecaster is fitted: it supplies the tails, and corrects what they miss. No output
    for a date uses a later price.

    Parameters
    ----------
    weights : dict or Series by ticker, or list in the order of the prices
        Fractions of the portfolio's value, restored every period. They may be negative, and what
        they leave of 1 is cash.
    n_regimes : int, default=3
    keep_jumps, ranges
        As in `Returns`.
    splits : dict, optional
        By ticker, as in `Returns`.
    random_state : int, default=0
        Seeds the paths that `forecast` simulates.

    Attributes
    ----------
    weights_ : dict
        By the name that the prices have for each holding.
    forecasters_ : dict of VolatilityForecaster
    hmm_ : HMM
        Its emission is a `hmmkit.emissions.FactorStudentT` of the holdings' log returns.
    regimes_, transitions_ : DataFrame
        As in `RegimeDetector`, for the portfolio; ``correlation`` is the mean over all pairs.
    correlations_ : dict of DataFrame of shape (n_holdings, n_holdings)
        By regime.
    fitted_dates_ : ndarray of shape (2,)
    """

    def __init__(
        self,
        weights: Weights,
        n_regimes: int = 3,
        *,
        keep_jumps: bool = False,
        splits: Mapping[str, Splits] | None = None,
        ranges: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.weights = weights
        self.n_regimes = n_regimes
        self.keep_jumps = keep_jumps
        self.splits = splits
        self.ranges = ranges
        self.random_state = random_state

    def fit(self, prices: Market, y: None = None) -> Self:
        """Learn the parameters.

        Parameters
        ----------
        prices : DataFrame of shape (n_dates, n_tickers), dict or list
            A column for each ticker, with NaN where it has no price; or each ticker's Series or
            DataFrame of bars, in a dict or as `read_price_tables` gives them. A holding whose
            market is closed keeps its price. Until one is listed, the others share its weight.
        y : ignored

        Returns
        -------
        self
        """
        fitted = copy(self)._fit(*self._holdings(prices))
        self.__dict__.update(vars(fitted))  # A fit that fails leaves no half of a model behind.
        return self

    def _holdings(self, prices: Market) -> tuple[Tables, dict[str, float]]:
        series = by_ticker(prices)
        weights = resolve_weights(self.weights, list(series))
        for ticker in self.splits or {}:
            find_ticker(str(ticker), list(series))
        return holding_tables(series, list(weights)), weights

    def _fit(self, tables: Tables, weights: dict[str, float]) -> Self:
        n = check_count("The number of regimes", self.n_regimes, 1, MOST_REGIMES)
        check_overlap(tables)
        self.weights_ = weights
        self.forecasters_ = {name: self._forecaster(name, table) for name, table in tables.items()}
        holdings, book = self._book(tables)
        clean = book.revised()
        clean.require(max(FEWEST_MOVES, MOVES_PER_REGIME * n), f"a {n}-regime model")
        self.fitted_dates_ = calendar.instants(book.index[[0, -1]])
        self.periods_per_year_ = year = calendar.periods_per_year(book.index)

        emission = factor_model(len(book), n)
        fit = fit_regimes(emission, holding_rows(clean), clean.seen, n, year_of(year))
        self.hmm_, self.limits_ = fit.as_hmm(), move_limits(fit.deviations, differences=False)
        past = _Past(holdings, book, run(self._joint_filter(), book))
        figures = describe_regimes(past.regimes.outputs["regime"], clean.believed, year)
        self.figures_ = {name: column.to_numpy() for name, column in figures.items()}

        self.shocks_ = fit_shocks(book, past.ahead)
        self.usual_deviations_ = np.nanmean(book.deviations / book.clocks.clip(1e-9), axis=0)
        scaled = self._scaled(past).revised()
        self.parameters_ = fit_volatility(scaled, 1.0, _HISTORY)._asdict()
        return self

    def _forecaster(self, name: str, table: pd.DataFrame) -> VolatilityForecaster:
        given = {str(ticker): splits for ticker, splits in (self.splits or {}).items()}
        splits = next((given[ticker] for ticker in given if matches(ticker, [name])), None)
        model = VolatilityForecaster(keep_jumps=self.keep_jumps, splits=splits, ranges=self.ranges)
        try:
            model._fit_table(table)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        if model.returns_.differences_:
            raise ValueError(f"{name} is often negative, so it has no returns to weigh.")
        return model

    def _book(self, tables: Tables) -> tuple[list[Run], Book]:
        models = self.forecasters_
        runs = [
            run(m._filter(), m.returns_.table_moves(tables[name])) for name, m in models.items()
        ]
        years = np.array([model.returns_.periods_per_year_ for model in models.values()])
        return runs, open_book(runs, np.array(list(self.weights_.values())), years)

    def _joint_filter(self) -> JointFilter:
        rule = LabelRule.checked(*_LABELS, self.periods_per_year_)
        return JointFilter(self.hmm_, self.limits_, rule)

    def _risk_filter(self, level: float | None = None) -> RiskFilter:
        model = AveragesModel(**self.parameters_)
        return RiskFilter(model, 1.0, self.periods_per_year_, False, level)

    def _tables(self, prices: Market) -> Tables:
        check_is_fitted(self)
        return holding_tables(by_ticker(prices), list(self.weights_))

    def _past(self, tables: Tables) -> _Past:
        holdings, book = self._book(tables)
        return _Past(holdings, book, run(self._joint_filter(), book))

    def _deviations(self, exposures: Floats, usual: Floats, ahead: Floats) -> tuple[Floats, Floats]:
        """Give the portfolio's deviation by the holdings' forecasts, and as it usually is."""
        matrices = covariances(self.shocks_)
        forecast = sum(
            ahead[:, k] * variances(exposures, matrix) for k, matrix in enumerate(matrices)
        )
        return np.sqrt(forecast), np.sqrt(
            variances(usual, np.tensordot(self.hmm_.startprob_, matrices, 1))
        )

    def _scaled(self, past: _Past) -> Book:
        """Measure the portfolio's moves against the geometric mean of `_deviations`.

        The holdings' forecasts alone do worse: errors in a large matrix of correlations add up.
        """
        book = past.book
        exposures = book.weights * np.nan_to_num(book.deviations)
        usual = book.weights * book.clocks * self.usual_deviations_
        scales = np.sqrt(np.multiply(*self._deviations(exposures, usual, past.ahead)))
        scales[np.isnan(book.raw)] = 1
        return replace(book, scales=scales, seen=book.seen * book.scales / scales)

    @property
    def _names(self) -> list[str]:
        return regime_names(len(self.hmm_.startprob_))

    @property
    def correlations_(self) -> dict[str, pd.DataFrame]:
        """The correlations of the holdings' returns in each regime."""
        matrices = cast(FactorStudentT, self.hmm_.emission_).scale_matrices()
        deviations = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
        matrices /= deviations[:, :, None] * deviations[:, None, :]
        names = list(self.weights_)
        return {
            n: pd.DataFrame(m, names, names) for n, m in zip(self._names, matrices, strict=True)
        }

    @property
    def regimes_(self) -> pd.DataFrame:
        """Each label's figures for the portfolio, and the mean correlation of its holdings."""
        pairs = ~np.eye(len(self.weights_), dtype=bool)
        means = [pd.Series(m.to_numpy()[pairs]).mean() for m in self.correlations_.values()]
        table = pd.DataFrame(self.figures_ | {"correlation": means}, self._names)
        return table.rename_axis("regime")

    @property
    def transitions_(self) -> pd.DataFrame:
        """The probability of moving from a row's regime to a column's."""
        return pd.DataFrame(self.hmm_.transmat_, self._names, self._names)

    def predict(self, prices: Market) -> pd.Series:
        """Label each date from the prices up to that date; of shape (n_dates,)."""
        return self._marked(self._past(self._tables(prices)).regimes.outputs["regime"])

    def predict_proba(self, prices: Market) -> pd.DataFrame:
        """Give each regime's probability on each date; of shape (n_dates, n_regimes)."""
        return self._marked(self._past(self._tables(prices)).regimes.outputs[self._names])

    def score_samples(self, prices: Market) -> pd.Series:
        """Give the log-density of each of the portfolio's log returns, as predicted before it."""
        return self.backtest(prices)["log_density"]

    def score(self, prices: Market, y: None = None) -> float:
        """Give the mean of `score_samples`. `y` is ignored."""
        return float(self.score_samples(prices).mean())

    def anomalies(self, prices: Market) -> pd.DataFrame:
        """List each holding's `Returns.anomalies`, with its name in ``ticker``."""
        return self._listed(self._book(self._tables(prices))[0], Moves.anomalies)

    def _listed(self, holdings: list[Run], lister: Callable[[Moves], pd.DataFrame]) -> pd.DataFrame:
        found = zip(self.weights_, holdings, strict=True)
        tables = [lister(run.moves).assign(ticker=name) for name, run in found]
        return pd.concat(tables).sort_index(kind="stable")

    def backtest(self, prices: Market, level: float = 0.95) -> pd.DataFrame:
        """Set each period's forecast, made the period before, beside what happened.

        Returns
        -------
        DataFrame
            The columns of `VolatilityForecaster.backtest`, for the portfolio. Also ``regime``; the
            ``joint_log_density`` of all the holdings' log returns; and the share of the weights
            that the listed holdings ``covered``.
        """
        return self._marked(self._backtest(self._past(self._tables(prices)), level).dropna())

    def _backtest(self, past: _Past, level: float) -> pd.DataFrame:
        outputs = run(self._risk_filter(check_share("level", level)), self._scaled(past)).outputs
        book = past.book
        scores = self.shocks_.log_likelihood(book.returns / book.deviations) + np.log(past.ahead)
        scaling = np.log(
            book.deviations, where=~np.isnan(book.returns), out=np.zeros(book.returns.shape)
        )
        return outputs.assign(
            regime=past.regimes.outputs["regime"],
            joint_log_density=np.logaddexp.reduce(scores, axis=1) - scaling.sum(axis=1),
            covered=book.covered,
        )

    def walk_forward(
        self,
        prices: Market,
        start: Date | None = None,
        every: str | int | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Run `backtest` with parameters that were fitted on earlier dates only.

        `start` and `every` are as in `RegimeDetector.walk_forward`, and so are the further columns:
        each regime's probability, and ``fitted_until``. A holding joins at the first refit at which
        it has over 90 prices; ``covered`` shows what is left out until then.
        """
        tables, weights = self._holdings(prices)
        index = pd.DataFrame({name: table["price"] for name, table in tables.items()}).index
        exposure, parts = sum(map(abs, weights.values())), []
        for begin, end in stages(index, np.arange(len(index)) > 0, start, every):
            seen = {name: table.loc[: index[begin - 1]] for name, table in tables.items()}
            known = [name for name in seen if len(seen[name]) > 1.5 * FEWEST_MOVES] or list(seen)
            covered = sum(abs(weights[name]) for name in known) / exposure
            model = clone(self)._fit(
                {n: seen[n] for n in known}, {n: weights[n] / covered for n in known}
            )
            past = model._past({name: tables[name].loc[: index[end - 1]] for name in known})
            part = model._backtest(past, level).join(past.regimes.outputs[model._names])
            part = part.assign(covered=part["covered"] * covered, fitted_until=index[begin - 1])
            parts.append(part.loc[index[begin] :].dropna())
        return walked(parts)

    def _tomorrow(self, past: _Past, steps: int) -> tuple[Floats, Floats, Floats]:
        """Give the next period's deviations and regimes, and the coming times of day's factors."""
        last, deviations, clocks = past.book.index[-1], [], []
        for (name, model), holding in zip(self.forecasters_.items(), past.holdings, strict=True):
            dates, returns = holding.moves.index, model.returns_
            if (
                dates[-1] != last
                and calendar.long_gaps(dates[-1:].append(past.book.index[-1:]), returns.step_)[1]
            ):
                raise ValueError(
                    f"{name} has no price after {calendar.spell(dates[-1])}, while the others run "
                    f"to {calendar.spell(last)}. Bring its prices up to date, or leave it out."
                )
            variance = model._filter().model.variance(np.asarray(holding.state["volatility"])[None])
            clocks.append(returns.coming_scales(dates, steps))
            deviations.append(np.sqrt(variance[0]) * returns.scale_)
        return np.array(deviations), np.asarray(past.regimes.state["ahead"]), np.array(clocks).T

    def forecast(
        self,
        prices: Market,
        steps: int = 1,
        *,
        level: float = 0.95,
        quantiles: Sequence[float] = QUANTILES,
    ) -> pd.DataFrame:
        """Forecast the periods after the last date, on each of which every holding trades.

        The result is as in `VolatilityForecaster.forecast`. Its prices are the value of the
        portfolio, which was 100 on the first date.
        """
        return self._forecast(self._past(self._tables(prices)), steps, level, quantiles)

    def _forecast(
        self, past: _Past, steps: int, level: float, quantiles: Sequence[float] = QUANTILES
    ) -> pd.DataFrame:
        steps = check_count("The number of steps", steps, 1, MOST_STEPS)
        deviations, ahead, clocks = self._tomorrow(past, steps)
        weights = clocks * np.array(list(self.weights_.values()))
        forecast, usual = self._deviations(
            weights * deviations, weights * self.usual_deviations_, ahead[None]
        )
        scales = usual * (forecast / usual) ** (0.5 ** (1 + np.arange(steps) / _HALF_LIFE))
        risk = self._risk_filter()
        state = run(risk, self._scaled(past)).state
        return risk.forecast(
            state, past.book.prices[-1], scales, level, quantiles, self.random_state
        )

    def contributions(self, prices: Market, level: float = 0.95) -> pd.DataFrame:
        """Share out the next period's risk among the holdings, by Euler's rule.

        Returns
        -------
        DataFrame of shape (n_holdings, 5)
            By holding: its ``weight``, its own yearly ``volatility``, its ``share`` of the
            portfolio's variance, and that share of the ``value_at_risk`` and of the
            ``expected_shortfall``. A hedge has a negative share.

        References
        ----------
        Tasche (2008), "Capital allocation to business units and sub-portfolios: the Euler
        principle".
        """
        return self._contributions(self._past(self._tables(prices)), level)

    def _contributions(self, past: _Past, level: float) -> pd.DataFrame:
        deviations, ahead, clocks = self._tomorrow(past, 1)
        weights = pd.Series(self.weights_).rename_axis("ticker")
        exposures = weights * deviations * clocks[0]
        parts = exposures * (
            np.tensordot(ahead, covariances(self.shocks_), 1) @ exposures.to_numpy()
        )
        years = [model.returns_.periods_per_year_ for model in self.forecasters_.values()]
        table = weights.to_frame("weight").assign(
            volatility=deviations * clocks[0] * np.sqrt(years), share=parts / parts.sum()
        )
        total = self._forecast(past, 1, level).loc[1, ["value_at_risk", "expected_shortfall"]]
        return table.assign(**{name: table["share"] * value for name, value in total.items()})
