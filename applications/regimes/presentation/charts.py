"""The report's charts. Tickers are the only text in them that comes from the user."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from ..arrays import Array
from .analysis import Analysis
from .sheets import colours

_MOST_POINTS = 10_000
_MOST_NAMED, _MOST_ANNOTATED = 25, 8  # Holdings in a matrix whose names, and whose figures, fit.
_INK, _RED, _BLUE = "#1c2430", "#c9352f", "#2a78b5"


def _figure(height: float, **grid: object) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(10, height), layout="constrained")
    axes = list(figure.subplots(squeeze=False, **grid).ravel())  # type: ignore[call-overload]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.margins(x=0)
    return figure, axes


def _legend(axes: Axes, **options: object) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=7, frameon=False, **options)


def _time_axis(axes: Axes, dates: pd.Index, by_bar: bool) -> Array:
    """Label the x axis with dates, and give their positions. Going by bar closes the nights."""
    dates = dates.tz_localize(None)
    if by_bar:
        ticks = np.linspace(0, len(dates) - 1, 7).astype(int)
        axes.set_xticks(ticks, dates[ticks].strftime("%Y-%m-%d\n%H:%M"))
        return np.arange(len(dates))
    locator = AutoDateLocator(minticks=3, maxticks=12)  # type: ignore[no-untyped-call]
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return np.asarray(dates)


def _thinned(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[:: -(1 + len(table) // _MOST_POINTS)].iloc[::-1]


def _in_percent(axis: Axis, analysis: Analysis) -> None:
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
    top.set_ylabel("Value" if analysis.holdings else "Price")
    _legend(top, handles=[Patch(color=c, alpha=0.45, label=name) for name, c in palette.items()])
    bottom.stackplot(x, chances.to_numpy().T, colors=palette.values(), alpha=0.75, linewidth=0)
    bottom.set(ylim=(0, 1), ylabel="Probability")
    return figure


def returns_chart(analysis: Analysis) -> Figure:
    """Draw the returns under each label, beside that regime's fitted density."""
    palette = colours(list(analysis.probabilities))
    moves = pd.Series(analysis.moves.seen, analysis.moves.index)[analysis.labels.index].to_numpy()
    widest = 4 * analysis.regimes["volatility"].max() / analysis.periods_per_year**0.5
    reach = min(np.nanmax(np.append(np.abs(moves), 0)) or widest, widest)
    points = np.linspace(-reach, reach, 301)
    n_rows = -(-len(palette) // 5)
    shape = {"nrows": n_rows, "ncols": min(len(palette), 5)}
    figure, axes = _figure(2.6 * n_rows, **shape, sharex=True, sharey=True)
    for each, (name, colour) in zip(axes, palette.items(), strict=False):
        own = moves[(analysis.labels == name).to_numpy() & ~np.isnan(moves)]
        counts, edges = np.histogram(own, int(np.clip(len(moves) ** 0.5, 20, 80)), (-reach, reach))
        heights = counts / max(len(own), 1) / np.diff(edges)
        each.stairs(heights, edges, fill=True, color=colour, alpha=0.55)
        if analysis.log_densities:
            density = np.exp(analysis.log_densities(points)[:, list(palette).index(name)])
            each.plot(points, density, color=_INK, lw=1)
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
    past = prices.to_numpy()[-max(60, 3 * analysis.request.horizon) :]
    axes.plot(np.arange(1 - len(past), 1), past, color=_INK, lw=1.2)
    for low, high, alpha in ((5, 95, 0.18), (25, 75, 0.4)):
        lower, upper = (np.append(past[-1], analysis.forecast[f"price_{q}%"]) for q in (low, high))
        steps, label = np.arange(len(lower)), f"{high - low}% range"
        axes.fill_between(steps, lower, upper, label=label, color=_BLUE, alpha=alpha, linewidth=0)
    what = "Value" if analysis.holdings else "Price"
    axes.set(xlabel=f"{analysis.period.capitalize()}s from the last price", ylabel=what)
    axes.yaxis.set_major_formatter("{x:,.10g}")
    _legend(axes)
    return figure


def coverage_chart(analysis: Analysis) -> Figure:
    """Draw each return against the value at risk that was forecast for it."""
    figure, (axes,) = _figure(3.2)
    table = analysis.backtest.table
    x = _time_axis(axes, table.index, analysis.period == "bar")
    returns, breached = table["return"].to_numpy(), table["breach"].to_numpy()
    size = float(np.clip(4000 / len(table), 2, 12))
    axes.scatter(x[~breached], returns[~breached], size, "#a9b2bf", linewidths=0, label="return")
    axes.plot(x, -table["value_at_risk"], color=_INK, lw=0.7, label="value at risk")
    axes.scatter(x[breached], returns[breached], 2 * size, _RED, linewidths=0, label="breach")
    _in_percent(axes.yaxis, analysis)
    _legend(axes, markerscale=(16 / size) ** 0.5)
    return figure


def correlations_chart(analysis: Analysis) -> Figure:
    """Draw a portfolio's matrix of correlations in each regime."""
    matrices = analysis.holdings.correlations if analysis.holdings else {}
    n_rows = -(-len(matrices) // 3)
    figure, axes = _figure(3.4 * n_rows, nrows=n_rows, ncols=min(len(matrices), 3), sharey=True)
    for each, (regime, matrix) in zip(axes, matrices.items(), strict=False):
        image = each.imshow(matrix, aspect="auto", cmap="RdBu_r", vmin=-1, vmax=1)
        # The bundled font has Latin, Greek and Cyrillic letters, which end here in Unicode.
        names = [n[:12] if max(n) < "\u0500" else f"#{at}" for at, n in enumerate(matrix, 1)]
        names = names if len(names) <= _MOST_NAMED else []
        each.tick_params(labelsize=8 if len(names) <= _MOST_ANNOTATED else 6, length=0)
        each.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
        each.set_yticks(range(len(names)), names, parse_math=False)
        each.set_title(regime)
        each.spines[:].set_visible(False)
        for (row, column), value in np.ndenumerate(
            matrix if len(matrix) <= _MOST_ANNOTATED else []
        ):
            ink = "white" if abs(value) > 0.6 else _INK
            each.text(column, row, f"{value:.2f}", ha="center", va="center", size=7, color=ink)
    for spare in axes[len(matrices) :]:
        spare.set_visible(False)
    figure.colorbar(image, ax=axes, shrink=0.7, ticks=(-1, 0, 1))
    return figure
