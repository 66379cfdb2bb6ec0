"""Working out the analysis of one series."""

from copy import copy
from typing import TypeVar

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone

from ..detection.detector import RegimeDetector
from ..detection.labels import describe_regimes, with_stays
from ..estimator import FEWEST_MOVES
from ..filtering import Run, run
from ..forecasting.forecaster import VolatilityForecaster
from ..forecasting.risk import QUANTILES
from ..forecasting.validation import FEWEST_TESTED
from ..preparation.calendar import periods_per_year, usual_step
from ..streaming.joining import DiscontinuityError, on_same_clock
from ..walking import FIRST_FIT
from .analysis import Analysis, Backtest, Request
from .models import Models, is_fitted

Estimator = TypeVar("Estimator", RegimeDetector, VolatilityForecaster)

_TESTED = 2_500  # The value at risk is tested over this many of the latest periods.
_FEWEST_FOR_FREQUENCY = 10
_OFTEN_UNCHANGED = 0.1


def analyse_series(
    table: pd.DataFrame, name: str, given: Models, request: Request
) -> tuple[Analysis, Models]:
    """Analyse a table from `read_price_tables`; also give the models, with its latest prices."""
    table, level = given.named(table), request.level
    detector, forecaster = given.fitted_on(table)
    notes = list(table.attrs.get("notes", ()))
    for model in (detector, forecaster):
        _check_frequency(table.index, model.returns_.periods_per_year_)
    own = detector._run(table)
    alike = joblib.hash(detector.returns_) == joblib.hash(forecaster.returns_)
    risk = run(forecaster._filter(), own.moves) if alike else forecaster._run(table)
    regimes, states, returns = detector.regimes_, own.outputs, detector.returns_

    if request.walk is not None:
        states = with_stays(_unfitted(detector).walk_forward(table, **request.walk))
        # The walk keeps the number of regimes that it chose first, and the tables must match.
        if (n := len(states["regime"].cat.categories)) != len(regimes):
            detector = clone(detector).set_params(n_regimes=n).fit(table)
        believed = own.moves.revised().believed[-len(states) :]
        regimes = describe_regimes(states["regime"], believed, returns.periods_per_year_)
    moves, dates = own.moves, table.index
    if is_fitted(given.detector):
        detector, resumed = _resume(detector, table, notes)
        if resumed is not None:
            states = _spliced(states, resumed.outputs)
            moves = resumed.moves[-len(table) :] if len(resumed.moves) >= len(table) else moves
    if is_fitted(given.forecaster):
        recent = table.iloc[-_TESTED - FIRST_FIT :] if len(table) > 10 * _TESTED else table
        tested = forecaster.backtest(recent, level)
        forecaster, resumed = _resume(forecaster, table, notes, level=level)
        if resumed is not None:
            risk, dates = resumed, resumed.moves.index
            tested = tested if len(table) > len(dates) else resumed.outputs.dropna()
        seen = bool(forecaster.in_sample(tested.index[-_TESTED:]).any())
        backtest = Backtest(tested.iloc[-_TESTED:], tested["return"].iloc[:-_TESTED], seen)
    else:
        backtest = _backtest(forecaster, table, risk, request, len(states))
    if forecaster.unchanged_ > _OFTEN_UNCHANGED:
        notes.append(
            f"{forecaster.unchanged_:.0%} of the prices are unchanged, which sways no regime."
        )

    analysis = Analysis(
        name=name,
        ticker=table.attrs.get("ticker"),
        column=str(table.columns[0]),
        features=[str(name) for name in detector.features],
        ranges=returns.ranges_,
        request=request,
        moves=moves,
        periods_per_year=returns.periods_per_year_,
        differences=returns.differences_,
        states=states,
        in_sample=detector.in_sample(states.index) & (request.walk is None),
        min_hold=detector._filter().rule.min_hold,
        regimes=regimes,
        transitions=detector.transitions_,
        forecast=forecaster._forecast(risk, dates, request.horizon, level, QUANTILES),
        backtest=backtest,
        anomalies=moves.anomalies(),
        doubts=moves.doubts(),
        saved=is_fitted(given.detector),
        step=returns.step_,
        notes=list(dict.fromkeys(notes)),
        hindsight_table=detector.from_format_1_,
        log_densities=detector.regime_log_densities,
    )
    if request.hindsight:
        analysis.hindsight_labels = detector.predict_hindsight(table).iloc[-len(states) :]
    return analysis, Models(detector, forecaster)


def _check_frequency(dates: pd.Index, fitted: float) -> None:
    own = periods_per_year(dates)
    # A part of one session cannot show how long a session is.
    shown = len(dates) > _FEWEST_FOR_FREQUENCY and (dates[-1] - dates[0]).days > 1
    if shown and not 0.5 < own / fitted < 2:
        raise ValueError(
            f"The model was fitted on {fitted:,.0f} bars a year, and these prices have "
            f"{own:,.0f}. Fit a new one."
        )


def _unfitted(model: Estimator) -> Estimator:
    twin: Estimator = clone(model).set_params(differences=model.returns_.differences_)
    return twin


def _resume(
    model: Estimator, table: pd.DataFrame, notes: list[str], **options: float
) -> tuple[Estimator, Run | None]:
    """Go on from a saved model's prices; give it with the new ones, and its run up to their end.

    There is no such run if the table does not join on but is long enough to stand alone.
    """
    model = copy(model)
    try:
        stream = model.stream(**options)
        records = stream.extend(table)
        if records.empty:
            raise DiscontinuityError("These prices end before those that the model remembers.")
    except DiscontinuityError as error:
        if len(table) <= FEWEST_MOVES:
            raise
        notes.append(f"{error.cause} So the model starts afresh on this file's first date.")
        model.checkpoint_ = model.stream(table).checkpoint
        return model, None
    notes += records.attrs["notes"]
    model.checkpoint_ = stream.checkpoint
    return model, stream._replay(table.index)


def _spliced(own: pd.DataFrame, resumed: pd.DataFrame) -> pd.DataFrame:
    """Take the resumed run's rows for the table's dates, and the table's own run before them."""
    if getattr(own.index, "tz", None) != getattr(resumed.index, "tz", None):
        resumed = resumed.set_axis(
            on_same_clock(resumed.index, own.index, usual_step(resumed.index))
        )
    later = resumed.loc[resumed.index.isin(own.index)]
    return pd.concat([own.iloc[: len(own) - len(later)], later])


def _backtest(
    model: VolatilityForecaster, table: pd.DataFrame, own: Run, request: Request, most: int
) -> Backtest:
    """Walk forward through the latest periods, or test in sample if there are too few."""
    changes = np.flatnonzero(~np.isnan(own.moves.seen))
    if request.walk is None and len(changes) < FIRST_FIT + 2 * FEWEST_TESTED:
        return Backtest(model.backtest(table, request.level), pd.Series(dtype=float), True)
    start = len(table) - min(_TESTED, most)
    start = start if request.walk else max(start, int(changes[FIRST_FIT]))
    every = request.walk["every"] if request.walk else None
    # Older prices would take time, and no longer sway a fit.
    first = int(changes[changes < start][-2 * model.max_history :][0])
    first = first if len(changes) > 2 * model.max_history else 0
    walked = _unfitted(model).walk_forward(table.iloc[first:], start - first, every, request.level)
    earlier = own.moves.revised().believed[:start]
    return Backtest(
        walked, pd.Series(earlier if model.returns_.differences_ else np.expm1(earlier)), False
    )
