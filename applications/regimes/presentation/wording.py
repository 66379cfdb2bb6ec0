"""An analysis in sentences."""

import numpy as np
import pandas as pd

from ..preparation.calendar import spell
from .analysis import Analysis, number

_SHORT = 500
_DISTINCT = 0.15  # Regimes whose volatilities differ by less are hard to tell apart.
_MOST_LISTED = 8
_ANOMALIES = {
    "non-positive": "the price, {price}, is not positive and counts as missing",
    "jump": "a move of {move} is an unadjusted split or a slipped decimal point, of {ratio}, "
    "and is repaired",
    "rebound": "a move of {move} undoes a bad print on {undoes}, which is forgotten",
    "gap": "a move of {move} spans a long break in the dates, and sways no model",
}


def scope(analysis: Analysis) -> str:
    """Say which prices were used."""
    prices = analysis.prices
    many = "s" * (len(prices) > 1)
    what = f"price{many} from column {analysis.column}" if analysis.column else "values from 100"
    beside = " and ".join(analysis.features + ["ranges"] * analysis.ranges)
    features = f" with {beside}" if beside else ""
    return (
        f"{len(prices):,} {what}{features}, {spell(prices.index[0])} to "
        f"{spell(prices.index[-1])}; last {number(prices.iloc[-1])}"
    )


def held_because(analysis: Analysis) -> str | None:
    """Say why the latest label is not the likeliest regime, if it is not."""
    now, chances = analysis.states.iloc[-1], analysis.probabilities.iloc[-1]
    if (likeliest := chances.idxmax()) == now["regime"]:
        return None
    lean = f"The latest prices point to {likeliest} ({_chance(chances.max())})"
    calmer = chances.argmax() < chances.index.get_loc(now["regime"])
    if calmer and (left := analysis.min_hold - now["periods"]) >= 0:
        return (
            f"{lean}, but a label stands for {analysis.periods(analysis.min_hold)} before it gives "
            f"way to a calmer one. That leaves {analysis.periods(left)}."
        )
    return f"{lean}, but not yet surely enough, or for long enough, to change the label."


def verdict(analysis: Analysis) -> list[str]:
    """Say what follows the current regime's name."""
    now, why = analysis.states.iloc[-1], held_because(analysis)
    standing = "held" if why else f"probability {_chance(now[now['regime']])},"
    lines = [f"{standing} since {spell(now['since'])} ({analysis.periods(now['periods'])})"]
    lines += [why] if why else []
    if analysis.hindsight_labels is not None:
        agreement = (analysis.hindsight_labels == analysis.labels).mean()
        lines.append(
            f"Hindsight labels, which use later prices, agree on {agreement:.0%} of dates."
        )
    return lines


def _chance(value: float) -> str:
    return "over 99%" if value >= 0.995 else f"{value:.0%}"


def basis(analysis: Analysis) -> str:
    """Say what the labels and the parameters have seen."""
    causal = "Each label uses only the prices up to its date"
    if analysis.request.walk is not None:
        return (
            f"Walk-forward: {causal.lower()}, with parameters fitted before that date. "
            "The transitions and the forecast come from a last fit on all the prices."
        )
    if not analysis.in_sample.any():
        return f"Out of sample: {causal.lower()}, and the model was fitted on earlier dates."
    if not analysis.in_sample.all():
        last = spell(analysis.labels.index[analysis.in_sample][-1])
        return f"In sample until {last}, where the model's fit ends. {causal}."
    return (
        f"In sample: {causal.lower()}, but the parameters were fitted on these same dates or "
        "later ones. --walk-forward refits on the past alone."
    )


def notes(analysis: Analysis) -> list[str]:
    """Say what was dropped, repaired or believed, and what to distrust."""
    found = list(analysis.notes)
    if analysis.differences:
        found.append("Differences are modelled, so figures are in the unit of the price.")
    found += _anomalies(analysis) + _doubts(analysis)
    regimes = analysis.regimes
    if (regimes["volatility"].dropna().pct_change() < _DISTINCT).any() or not regimes[
        "share"
    ].all():
        advice = "--regimes 2 may do" if analysis.holdings else "--regimes auto may find fewer"
        found.append(f"Some regimes are rare or barely differ in volatility; {advice}.")
    if len(analysis.moves) < _SHORT and analysis.in_sample.all() and not analysis.saved:
        found.append(f"With only {len(analysis.moves)} prices, all these figures are rough.")
    return found


def _anomalies(analysis: Analysis) -> list[str]:
    found = []
    for row in analysis.anomalies.iloc[-_MOST_LISTED:].itertuples():
        what = _ANOMALIES[row.kind].format(
            price=number(row.price),
            move=analysis.amount(row.move if analysis.differences else np.expm1(row.move), "+"),
            undoes=spell(row.undoes),
            ratio=f"{row.ratio:.4g}:1" if row.ratio > 1 else f"1:{1 / row.ratio:.4g}",
        )
        found.append(f"{_where(row.Index, getattr(row, 'ticker', None))}: {what}.")
    if (earlier := len(analysis.anomalies) - _MOST_LISTED) > 0:
        found.append(f"There are {earlier:,} earlier flaws; --json lists them.")
    if analysis.anomalies["kind"].eq("jump").any():
        found.append(f"If such a move was real, {_split_option(analysis)}=1 believes it.")
    return found


def _doubts(analysis: Analysis) -> list[str]:
    doubts = analysis.doubts
    found = [
        f"{_where(row.Index, getattr(row, 'ticker', None))}: a move of "
        f"{analysis.amount(np.expm1(row.move), '+')} is believed."
        for row in doubts.iloc[-_MOST_LISTED:].itertuples()
    ]
    advice = f"If such a move was a split, declare it: {_split_option(analysis)}=3:2."
    return [*found, advice] if found else []


def _where(date: pd.Timestamp, ticker: str | None) -> str:
    return f"{ticker}, {spell(date)}" if ticker else spell(date)


def _split_option(analysis: Analysis) -> str:
    return "--split TICKER@DATE" if analysis.holdings else "--split DATE"


def tested(analysis: Analysis, tests: pd.DataFrame) -> str:
    """Say on what the value at risk was tested."""
    return (
        f"Backtest at {100 * analysis.request.level:g}%, "
        f"{'in' if analysis.backtest.in_sample else 'out of'} sample, on "
        f"{analysis.periods(tests['periods'].iloc[0])} from {spell(tests.attrs['first_date'])}"
    )
