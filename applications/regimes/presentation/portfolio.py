"""Working out the analysis of a portfolio."""

import numpy as np
import pandas as pd
from sklearn.base import clone

from ..detection.labels import describe_regimes, with_stays
from ..forecasting.validation import FEWEST_TESTED
from ..portfolio.book import Book
from ..portfolio.risk import PortfolioRisk
from ..preparation.calendar import spell, usual_step
from ..preparation.moves import Moves
from ..walking import FIRST_FIT
from .analysis import Analysis, Backtest, Holdings, Request
from .models import is_fitted

_TESTED = 1_000  # The value at risk is tested over this many of the latest periods.
_MOST_NOTES = 8  # On the rows that the reader dropped.


def analyse_portfolio(
    prices: dict[str, pd.DataFrame], given: PortfolioRisk, request: Request
) -> tuple[Analysis, PortfolioRisk]:
    """Analyse the tables from `read_price_tables`; also give the fitted model."""
    model = given if is_fitted(given) else clone(given).fit(prices)
    past = model._past(model._tables(prices))
    book, states, regimes = past.book, past.regimes.outputs, model.regimes_
    if model is given and len(book) < FIRST_FIT:
        raise ValueError(
            f"Too little data: a saved portfolio needs its last {FIRST_FIT} dates to find its "
            f"state, and there are {len(book)}."
        )
    believed, start = book.revised().believed, max(len(book) - _TESTED, FIRST_FIT + 1)
    if request.walk is not None:
        tested = model.walk_forward(prices, **request.walk, level=request.level)
        states, rows = with_stays(tested), book.index.get_indexer(tested.index)
        regimes = regimes.assign(
            **describe_regimes(states["regime"], believed[rows], model.periods_per_year_)
        )
    elif model is not given and len(book) >= start + 2 * FEWEST_TESTED:
        tested = model.walk_forward(prices, start, level=request.level)
    else:
        tested = model._backtest(past, request.level).dropna().iloc[-_TESTED:]
    earlier = pd.Series(np.expm1(believed[book.index < tested.index[0]]))
    seen = "fitted_until" not in tested and bool(model.in_sample(tested.index).any())

    held = {name: table for name, table in prices.items() if name in model.weights_}
    notes = [f"{name}: {note}" for name, table in held.items() for note in table.attrs["notes"]]
    analysis = Analysis(
        name=f"Portfolio of {len(model.weights_)} holding{'s' * (len(model.weights_) > 1)}",
        ticker=None,
        column=None,
        features=[],
        ranges=any(m.returns_.ranges_ for m in model.forecasters_.values()),
        request=request,
        moves=book,
        periods_per_year=model.periods_per_year_,
        differences=False,
        states=states,
        in_sample=model.in_sample(states.index) & (request.walk is None),
        min_hold=model._joint_filter().rule.min_hold,
        regimes=regimes,
        transitions=model.transitions_,
        forecast=model._forecast(past, request.horizon, request.level),
        backtest=Backtest(tested, earlier, seen),
        anomalies=model._listed(past.holdings, Moves.anomalies),
        doubts=model._listed(past.holdings, Moves.doubts),
        saved=model is given,
        step=usual_step(book.index),
        notes=_calendar_notes(book, model.weights_) + notes[:_MOST_NOTES],
        holdings=Holdings(model._contributions(past, request.level), model.correlations_),
    )
    return analysis, model


def _calendar_notes(book: Book, weights: dict[str, float]) -> list[str]:
    notes, traded = [], ~np.isnan(book.returns)
    if not np.isclose(total := sum(weights.values()), 1, atol=0.005):
        rest = "held as cash" if total < 1 else "borrowed"
        notes.append(f"The weights add up to {total:.1%}; {abs(1 - total):.1%} is {rest}.")
    firsts = traded.argmax(axis=0)
    if firsts.max() > firsts.min():
        notes.append(
            f"The last holding to be listed is {list(weights)[firsts.argmax()]}, whose first "
            f"return is on {spell(book.index[firsts.max()])}. Until then, those that are listed "
            "share all the weight."
        )
    if closed := np.count_nonzero(~traded[firsts.max() :].all(axis=1)):
        notes.append(
            f"On {closed:,} later dates some holding has no price, and keeps its last one."
        )
    return notes
