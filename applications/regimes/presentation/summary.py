"""An analysis in words and tables, for the terminal and the report."""

from typing import NamedTuple

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..preparation.series import spell
from .analysis import Analysis, number

_RAMP = "#2a78b5", "#6fb0c9", "#d9a52e", "#e0752d", "#c9352f"


class Sheet(NamedTuple):
    """A table of text."""

    title: str
    header: list[str]
    rows: list[list[str]]


def colours(names: list[str]) -> dict[str, str]:
    """Give each regime a colour, from blue for the calmest to red."""
    step = (len(_RAMP) - 1) / max(len(names) - 1, 1)
    return {name: _RAMP[round(rank * step)] for rank, name in enumerate(names)}


def scope(analysis: Analysis) -> str:
    """Say which prices were used."""
    prices = analysis.prices
    features = "".join(f" with {name}" for name in analysis.table.columns[1:])
    return (
        f"{len(prices):,} prices from column {prices.name}{features}, {spell(prices.index[0])} to "
        f"{spell(prices.index[-1])}; last {number(prices.iloc[-1])}"
    )


def verdict(analysis: Analysis) -> list[str]:
    """Say what follows the current regime's name."""
    now = analysis.current
    lines = [
        f"probability {_chance(now['probability'])}, since {spell(now['since'])} "
        f"({analysis.periods(now['periods'])})"
    ]
    likeliest, chance = max(now["probabilities"].items(), key=lambda item: item[1])
    if likeliest != now["regime"]:
        lines.append(
            f"Leaning to {likeliest} ({_chance(chance)}), but not yet surely enough to change."
        )
    if analysis.hindsight:
        agreement = (analysis.hindsight_labels == analysis.labels).mean()
        lines.append(
            f"Hindsight labels, which use later prices, agree on {agreement:.0%} of dates."
        )
    return lines


def _chance(value: float) -> str:
    return "over 99%" if value >= 0.995 else f"{value:.0%}"


def sheets(analysis: Analysis) -> list[Sheet]:
    """Tabulate the regimes, the transitions and the forecast."""
    amount, period, ahead = analysis.amount, analysis.period, analysis.forecast
    change = "Change" if analysis.differences else "Log return"
    regimes = [
        [
            name,
            amount(mean, "+"),
            amount(volatility),
            f"{share:.0%}",
            "always" if pd.isna(length) else analysis.periods(length),
        ]
        for name, mean, volatility, share, length in analysis.regimes.itertuples()
    ]
    moves = [
        [name, *(f"{chance:.1%}" for chance in row)]
        for name, *row in analysis.transitions.itertuples()
    ]
    steps = sorted({step for step in (1, 5, analysis.horizon) if step <= analysis.horizon})
    forecasts = [
        [
            analysis.periods(step),
            *(amount(row[name]) for name in ("volatility", "value_at_risk", "expected_shortfall")),
            f"{number(row['price_5%'])} to {number(row['price_95%'])}",
        ]
        for step, row in ahead.loc[steps].iterrows()
    ]
    return [
        Sheet(
            "Regimes, in hindsight, with figures by the year",
            ["Regime", change, "Volatility", "Share", "Usual length"],
            regimes,
        ),
        Sheet(
            f"Transitions from one {period} to the next",
            ["From", *(f"to {name}" for name in analysis.transitions)],
            moves,
        ),
        Sheet(
            f"Forecast of risk at {100 * analysis.level:g}%, not of direction",
            ["Ahead", "Volatility", "Value at risk", "Exp. shortfall", "90% price range"],
            forecasts,
        ),
    ]


def print_summary(analysis: Analysis, console: Console) -> None:
    """Print an analysis."""
    palette, regime = colours(list(analysis.regimes.index)), analysis.current["regime"]
    first, *more = verdict(analysis)
    console.print(plain(analysis.name, "bold"), plain(scope(analysis), "dim"), "", sep="\n")
    now = ("Now: ", "bold"), (regime, f"bold {palette[regime]}"), f", {first}"
    console.print(Text.assemble(*now), *map(plain, more), "", sep="\n")
    for sheet in sheets(analysis):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="dim")
        for position, heading in enumerate(sheet.header):
            table.add_column(heading, justify="right" if position else "left", overflow="fold")
        for name, *cells in sheet.rows:
            table.add_row(Text(name, palette.get(name, "")), *cells)
        console.print(plain(sheet.title, "bold"), table, "")
    for note in (analysis.basis, *analysis.notes):
        console.print(plain(note))


def plain(text: str, style: str = "") -> Text:
    """Keep a user's text from being read as markup or as the terminal's control codes."""
    return Text("".join(c if c.isprintable() else " " for c in text), style)
