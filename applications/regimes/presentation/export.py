"""An analysis as CSV and as JSON."""

import json
import os
from collections.abc import Sequence

import pandas as pd

from hmmkit.saved import atomic_file

from ..preparation.calendar import spell
from . import wording
from .analysis import Analysis


def write_labels(analyses: Sequence[Analysis], path: str | os.PathLike[str]) -> None:
    """Write a row for each date and ticker: the price, the label and the probabilities."""
    tables = [_labels(analysis) for analysis in analyses]
    # With a number of regimes chosen for each ticker, their columns differ.
    columns = list(dict.fromkeys(name for table in tables for name in table))
    with atomic_file(path) as file:
        for table in tables:
            table.reindex(columns=columns).to_csv(file, header=table is tables[0])


def _labels(analysis: Analysis) -> pd.DataFrame:
    labels, ticker = analysis.labels, analysis.ticker
    columns = (
        {} if ticker is None else {"ticker": pd.Series(_inert(ticker), labels.index, "category")}
    )
    columns |= {"price": analysis.prices.loc[labels.index], "regime": labels}
    columns |= {f"p_{name}": chances.round(6) for name, chances in analysis.probabilities.items()}
    columns["in_sample"] = analysis.in_sample
    if analysis.hindsight_labels is not None:
        columns["hindsight_regime"] = analysis.hindsight_labels
    return pd.DataFrame(columns, copy=False).rename_axis("date")


def _inert(text: str) -> str:
    """Keep a spreadsheet from running a cell as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def to_json(analyses: Sequence[Analysis], many: bool) -> str:
    """Give one object, or a list of them if `many`."""
    objects = [_as_dict(analysis) for analysis in analyses]
    return json.dumps(objects if many else objects[0], indent=2, allow_nan=False, default=spell)


def _as_dict(analysis: Analysis) -> dict[str, object]:
    prices, now, tests = analysis.prices, analysis.states.iloc[-1], analysis.tests
    result: dict[str, object] = {
        "ticker": analysis.ticker,
        "column": analysis.column,
        "features": analysis.features,
        "ranges": analysis.ranges,
        "n_prices": len(prices),
        "first_date": prices.index[0],
        "last_date": prices.index[-1],
        "last_price": prices.iloc[-1],
        "periods_per_year": analysis.periods_per_year,
        "differences": analysis.differences,
        "in_sample": bool(analysis.in_sample.any()),
        "walk_forward": analysis.request.walk is not None,
        "current": {
            "regime": now["regime"],
            "probability": now[now["regime"]],
            "since": now["since"],
            "periods": int(now["periods"]),
            "probabilities": analysis.probabilities.iloc[-1].to_dict(),
            "held_because": wording.held_because(analysis),
        },
        "regimes": _records(analysis.regimes),
        "transitions": analysis.transitions.to_dict("index"),
        "level": analysis.request.level,
        "forecast": _records(analysis.forecast),
        "anomalies": _records(analysis.anomalies.rename_axis("date")),
        "backtest": None,
        "notes": [wording.basis(analysis), *wording.notes(analysis)],
    }
    if tests is not None:
        seen = {"in_sample": analysis.backtest.in_sample, "first_date": tests.attrs["first_date"]}
        result["backtest"] = seen | {"methods": _records(tests)}
    if holdings := analysis.holdings:
        result["holdings"] = _records(holdings.contributions)
        result["correlations"] = {name: m.to_dict() for name, m in holdings.correlations.items()}
    return result


def _records(table: pd.DataFrame) -> object:
    table = table.reset_index().astype(object)
    return table.where(table.notna(), None).to_dict("records")
