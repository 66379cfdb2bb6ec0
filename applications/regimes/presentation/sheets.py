"""An analysis in tables of text, for the terminal and the report."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from . import wording
from .analysis import Analysis, Holdings, number

_RAMP = "#2a78b5", "#6fb0c9", "#d9a52e", "#e0752d", "#c9352f"
_TESTS = {
    "kupiec": "Kupiec: right rate, p",
    "christoffersen": "Christoffersen: also no clusters, p",
    "shortfall": "Expected shortfall, p",
}


class Sheet(NamedTuple):
    """A table of text."""

    title: str
    header: list[str]
    rows: list[list[str]]


def colours(names: list[str]) -> dict[str, str]:
    """Give each regime a colour, from blue for the calmest to red."""
    step = (len(_RAMP) - 1) / max(len(names) - 1, 1)
    return {name: _RAMP[round(rank * step)] for rank, name in enumerate(names)}


def sheets(analysis: Analysis, most_holdings: int | None = None) -> dict[str, Sheet]:
    """Give the tables by name, in the order in which to read them."""
    found = {
        "regimes": _regimes(analysis),
        "transitions": _transitions(analysis),
        "forecast": _forecast(analysis),
    }
    if analysis.holdings:
        found["holdings"] = _holdings(analysis, analysis.holdings, most_holdings)
    if analysis.tests is not None:
        found["backtest"] = _backtest(analysis, analysis.tests)
    return found


def _regimes(analysis: Analysis) -> Sheet:
    amount, table = analysis.amount, analysis.regimes
    columns = {
        "Regime": table.index,
        "Change" if analysis.differences else "Log return": [
            amount(v, "+") for v in table["return"]
        ],
        "Volatility": map(amount, table["volatility"]),
        "Share": [f"{share:.0%}" for share in table["share"]],
        "Usual length": ["-" if np.isnan(n) else analysis.periods(n) for n in table["length"]],
    }
    if "correlation" in table and table["correlation"].notna().all():
        columns["Correlation"] = [f"{value:.2f}" for value in table["correlation"]]
    how = "in hindsight" if analysis.hindsight_table else "as labelled"
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return Sheet(f"Regimes {how}, with figures by the year", list(columns), rows)


def _transitions(analysis: Analysis) -> Sheet:
    table = analysis.transitions
    rows = [[name, *(f"{chance:.1%}" for chance in row)] for name, *row in table.itertuples()]
    title = f"Transitions from one {analysis.period} to the next"
    return Sheet(title, ["From", *(f"to {name}" for name in table)], rows)


def _forecast(analysis: Analysis) -> Sheet:
    horizon, level = analysis.request.horizon, analysis.request.level
    rows = [
        [
            analysis.periods(step),
            *map(analysis.amount, row[["volatility", "value_at_risk", "expected_shortfall"]]),
            f"{number(row['price_5%'])} to {number(row['price_95%'])}",
        ]
        for step, row in analysis.forecast.iterrows()
        if step in (1, 5, horizon)
    ]
    what = "value" if analysis.holdings else "price"
    header = ["Ahead", "Volatility", "Value at risk", "Exp. shortfall", f"90% {what} range"]
    return Sheet(f"Forecast of risk at {100 * level:g}%, not of direction", header, rows)


def _holdings(analysis: Analysis, holdings: Holdings, most: int | None) -> Sheet:
    table = holdings.contributions.sort_values("share", key=abs, ascending=False)
    if most and len(table) > most:
        rest = table.iloc[most - 1 :]
        others = rest.drop(columns="volatility").sum().to_frame(f"{len(rest)} others").T
        table = pd.concat([table.iloc[: most - 1], others])
    rows = [
        [
            name,
            f"{weight:.1%}",
            analysis.amount(volatility),
            f"{share:.1%}",
            *(f"{r:.2%}" for r in risks),
        ]
        for name, weight, volatility, share, *risks in table.itertuples()
    ]
    header = ["Holding", "Weight", "Volatility", "Risk share", "Value at risk", "Exp. shortfall"]
    return Sheet(f"Contributions to the next {analysis.period}'s risk", header, rows)


def _backtest(analysis: Analysis, tests: pd.DataFrame) -> Sheet:
    expected = f"Breaches, {100 * (1 - analysis.request.level):.4g}% intended"
    counts = zip(tests["breaches"], tests["rate"], strict=True)
    rows = [
        [expected, *(f"{count:,} ({rate:.1%})" for count, rate in counts)],
        *([title, *map(_p_value, tests[name])] for name, title in _TESTS.items()),
        ["Basel traffic light, last 250", *tests["traffic_light"]],
    ]
    header = ["A p below 0.05 fails", *(name.removesuffix(" simulation") for name in tests.index)]
    return Sheet(wording.tested(analysis, tests), header, rows)


def _p_value(value: float) -> str:
    return "-" if np.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"
