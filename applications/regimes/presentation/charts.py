"""The report's charts. They hold no text from the user's file."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from .analysis import Analysis
from .summary import colours

_MOST_POINTS = 10_000
_INK, _RED = "#1c2430", "#c9352f"


def _figure(height: float, **grid: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(10, height), layout="constrained")
    axes = figure.subplots(squeeze=False, **grid).ravel()
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.margins(x=0)
    return figure, axes


def _legend(axes: Any, **options: Any) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=7, frameon=False, **options)


def _time_axis(axes: Any, dates: pd.Index, by_bar: bool) -> Any:
    """Label the x axis with dates, and give their positions. Going by bar closes the nights."""
    dates = dates.tz_localize(None)
    if by_bar:
        ticks = np.linspace(0, len(dates) - 1, 7).astype(int)
        axes.set_xticks(ticks, dates[ticks].strftime("%Y-%m-%d\n%H:%M"))
        return np.arange(len(dates))
    locator = AutoDateLocator(minticks=3, maxticks=12)  # type: ignore[no-untyped-call]
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return dates.to_numpy()


def _thinned(table: Any) -> Any:
    return table.iloc[:: -(1 + len(table) // _MOST_POINTS)].iloc[::-1]


def _in_percent(axis: Any, analysis: Analysis) -> None:
    if not analysis.differences:
        axis.set_major_formatter(PercentFormatter(1))


def regimes_chart(analysis: Analysis) -> Figure:
    """Draw the prices shaded by regime, above the regimes' probabilities."""
    figure, (top, bottom) = _figure(5, nrows=2, sharex=True, height_ratios=(3, 1))
    labels, chances = _thinned(analysis.labels), _thinned(analysis.probabilities)
    prices, palette = analysis.prices.loc[labels.index], colours(list(chances))
    x = _time_axis(bottom, labels.index, analysis.period == "bar")
    for name, colour in palette.items():
        held = (labels == name).to_numpy()
        top.fill_between(
            x,
            0,
            1,
            where=held | np.append(False, held[:-1]),
            transform=top.get_xaxis_transform(),
            color=colour,
            alpha=0.3,
            linewidth=0,
        )
    top.plot(x, prices if analysis.differences else prices.where(prices > 0), color=_INK, lw=0.8)
    if not analysis.differences and prices.max() > 4 * prices[prices > 0].min():
        top.set_yscale("log")
        few_decades = prices.max() < 1000 * prices[prices > 0].min()
        top.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if few_decades else (1,)))
        top.yaxis.set_minor_formatter(NullFormatter())
    top.yaxis.set_major_formatter("{x:,.10g}")
    top.set_ylabel("Price")
    _legend(top, handles=[Patch(color=c, alpha=0.45, label=name) for name, c in palette.items()])
    bottom.stackplot(x, chances.to_numpy().T, colors=palette.values(), alpha=0.75, linewidth=0)
    bottom.set(ylim=(0, 1), ylabel="Probability")
    return figure


def returns_chart(analysis: Analysis) -> Figure:
    """Draw the returns under each label, beside that regime's fitted density."""
    detector, palette = analysis.models.detector, colours(list(analysis.probabilities))
    names = list(analysis.regimes.index)
    moves = detector.returns_.moves(analysis.table).seen[-len(analysis.labels) :]
    reach = np.nanmax(np.append(np.abs(moves), 0)) or detector.returns_.scale_
    reach = min(
        reach, 4 * analysis.regimes["volatility"].max() / detector.returns_.periods_per_year_**0.5
    )
    points = np.linspace(-reach, reach, 301)
    densities = np.exp(detector.regime_log_densities(points))
    n_rows = -(-len(palette) // 5)
    shape = {"nrows": n_rows, "ncols": min(len(palette), 5)}
    figure, axes = _figure(2.6 * n_rows, **shape, sharex=True, sharey=True)
    for each, (name, colour) in zip(axes, palette.items(), strict=False):
        own = moves[(analysis.labels == name).to_numpy() & ~np.isnan(moves)]
        counts, edges = np.histogram(own, int(np.clip(len(moves) ** 0.5, 20, 80)), (-reach, reach))
        heights = counts / max(len(own), 1) / np.diff(edges)
        each.stairs(heights, edges, fill=True, color=colour, alpha=0.55)
        each.plot(points, densities[:, names.index(name)], color=_INK, lw=1)
        each.set(title=name, yticks=[])
        each.spines["left"].set_visible(False)
        each.xaxis.set_major_locator(MaxNLocator(4, symmetric=True, prune="both"))
        _in_percent(each.xaxis, analysis)
    for spare in axes[len(palette) :]:
        spare.set_visible(False)
    return figure


def fan_chart(analysis: Analysis) -> Figure:
    """Draw the latest prices, and the ranges forecast after them."""
    figure, (axes,) = _figure(3.2)
    prices = analysis.prices if analysis.differences else analysis.prices[analysis.prices > 0]
    past = prices.to_numpy()[-max(60, 3 * analysis.horizon) :]
    axes.plot(np.arange(1 - len(past), 1), past, color=_INK, lw=1.2)
    for low, high, alpha in ((5, 95, 0.18), (25, 75, 0.4)):
        bounds = (np.append(past[-1], analysis.forecast[f"price_{q}%"]) for q in (low, high))
        style = {"color": "#2a78b5", "alpha": alpha, "linewidth": 0}
        steps = np.arange(analysis.horizon + 1)
        axes.fill_between(steps, *bounds, label=f"{high - low}% range", **style)
    axes.set(xlabel=f"{analysis.period.capitalize()}s from the last price", ylabel="Price")
    axes.yaxis.set_major_formatter("{x:,.10g}")
    _legend(axes)
    return figure


def coverage_chart(analysis: Analysis) -> Figure:
    """Draw each return against the value at risk that was forecast for it."""
    figure, (axes,) = _figure(3.2)
    table = analysis.backtest
    x = _time_axis(axes, table.index, analysis.period == "bar")
    returns, breached = table["return"].to_numpy(), table["breach"].to_numpy()
    size = float(np.clip(4000 / len(table), 2, 12))
    axes.scatter(x[~breached], returns[~breached], size, "#a9b2bf", linewidths=0, label="return")
    axes.plot(x, -table["value_at_risk"], color=_INK, lw=0.7, label="value at risk")
    axes.scatter(x[breached], returns[breached], 2 * size, _RED, linewidths=0, label="breach")
    _in_percent(axes.yaxis, analysis)
    _legend(axes, markerscale=(16 / size) ** 0.5)
    return figure
