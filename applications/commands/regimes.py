"""The ``hmmkit regimes`` command."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from .outputs import check_outputs

app = typer.Typer()


class _Emission(StrEnum):
    student = "student"
    gaussian = "gaussian"


def _panel(title: str) -> Callable[..., object]:
    def option(text: str, *flags: str, metavar: str | None = None) -> object:
        return typer.Option(*flags, help=text, rich_help_panel=title, metavar=metavar)

    return option


_input, _model, _output = _panel("Input"), _panel("Model"), _panel("Output")


@app.command()
def regimes(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Prices from any vendor: CSV, a workbook, or either packed."),
    ] = None,
    demo: Annotated[bool, _input("Use the bundled oil prices.", "--demo")] = False,
    ticker: Annotated[str | None, _input("Which series, if the file has several.")] = None,
    all_tickers: Annotated[bool, _input("Every series in the file.", "--all-tickers")] = False,
    column: Annotated[str | None, _input("The price column: its name, or number from 0.")] = None,
    date_column: Annotated[str | None, _input("The date column, likewise.")] = None,
    dayfirst: Annotated[
        bool | None, _input("How to read 01/02/2024.", "--dayfirst/--monthfirst")
    ] = None,
    decimal: Annotated[str | None, _input("The decimal mark: a point or a comma.")] = None,
    encoding: Annotated[str | None, _input("The file's encoding; detected by default.")] = None,
    returns: Annotated[
        str | None,
        _input("The column holds returns: fraction, percent, log, log-percent, gross, or no."),
    ] = None,
    split: Annotated[
        list[str] | None,
        _input("Declare a split, such as 2020-08-31=3:2. Repeatable.", metavar="DATE=RATIO"),
    ] = None,
    weights: Annotated[
        str | None, _model("A portfolio: AAPL=0.6,MSFT=0.4, equal, or a file of such pairs.")
    ] = None,
    n_regimes: Annotated[
        str | None, _model("How many regimes, or auto. By default 3.", "--regimes", "-n")
    ] = None,
    feature: Annotated[
        list[str] | None,
        _model("A further column to model, such as volume. Repeatable.", metavar="NAME"),
    ] = None,
    emission: Annotated[
        _Emission | None, _model("student (the default) or gaussian.", metavar="NAME")
    ] = None,
    differences: Annotated[
        bool | None,
        _model("By default differences if often negative.", "--differences/--log-returns"),
    ] = None,
    keep_jumps: Annotated[
        bool, _model("Believe even moves that look like splits or bad prints.", "--keep-jumps")
    ] = False,
    closes_only: Annotated[bool, _model("Ignore the open, high and low.", "--closes-only")] = False,
    walk_forward: Annotated[
        bool, _model("Label each date by a fit on earlier dates only.", "--walk-forward")
    ] = False,
    start: Annotated[str | None, _model("Walk forward from this date, such as 2020-01-31.")] = None,
    refit: Annotated[
        str | None, _model("Walk forward, refitting each year, quarter, month or N rows.")
    ] = None,
    model: Annotated[Path | None, _model("Go on with a saved model instead of fitting.")] = None,
    horizon: Annotated[int, _output("Periods to forecast.")] = 20,
    level: Annotated[float, _output("The level of the value at risk.")] = 0.95,
    csv: Annotated[Path | None, _output("Write each date's label.", "--csv", "-o")] = None,
    hindsight: Annotated[
        bool, _output("Add labels that use later prices to the CSV.", "--hindsight")
    ] = False,
    html: Annotated[Path | None, _output("Write a report with charts.")] = None,
    json: Annotated[bool, _output("Print JSON instead of the summary.", "--json")] = False,
    save: Annotated[Path | None, _output("Save the fitted model.")] = None,
) -> None:
    """Find the volatility regimes in a price file, and forecast its risk.

    \b
    Examples:
      hmmkit regimes --demo
      hmmkit regimes prices.csv --html report.html
      hmmkit regimes prices.csv --walk-forward --csv labels.csv
      hmmkit regimes portfolio.csv --all-tickers --json
      hmmkit regimes AAPL.csv MSFT.csv --weights AAPL=0.6,MSFT=0.4
      hmmkit regimes history.csv --save model.joblib
      hmmkit regimes latest.csv --model model.joblib --save model.joblib
    """  # noqa: D301
    files = files or []
    chosen = {
        "n_regimes": _whole(n_regimes),
        "features": feature or None,
        "emission": emission and emission.value,
        "differences": differences,
        "keep_jumps": keep_jumps or None,
        "ranges": False if closes_only else None,
    }
    settings = {name: value for name, value in chosen.items() if value is not None}
    walking = bool(walk_forward or start or refit)
    conflicts = {
        "Give a price file, or try --demo.": not (files or demo),
        "Give a price file or --demo, not both.": files and demo,
        "The demo has only prices, and no further column.": demo and feature,
        "Give only one of --ticker, --all-tickers and --weights.": (
            sum(map(bool, (ticker, all_tickers, weights))) > 1
        ),
        "--save keeps one ticker's model. Choose it with --ticker.": save and all_tickers,
        "--model applies a model as it was saved, and cannot be combined with options that fit.": (
            model and (settings or walking or weights)
        ),
        "--weights cannot be combined with --feature, --emission, --differences or --hindsight.": (
            weights and (feature or emission or differences or hindsight)
        ),
    }
    for message, conflict in conflicts.items():
        if conflict:
            raise ValueError(message)
    # A daily job saves over the model that it went on from.
    listed = Path(weights) if weights and "=" not in weights else None
    check_outputs([*files, listed, None if model == save else model], [csv, html, save])

    from ..regimes.presentation.analysis import Request, Walk
    from ..regimes.presentation.job import Job, Layout

    layout = Layout(
        ticker=ticker,
        column=column,
        date_column=date_column,
        dayfirst=dayfirst,
        decimal=decimal,
        encoding=encoding,
        returns=returns or ("no" if differences else None),
    )
    walk = Walk(start=start, every=_whole(refit)) if walking else None
    job = Job(files, layout, settings, split or [], Request(horizon, level, walk, hindsight))
    job.analyse(model, weights, all_tickers)
    job.write(save, csv, html)
    job.show(json, all_tickers)
    if demo and not (json or html):
        print("\nNext: hmmkit regimes --demo --html report.html, or try your own file.")


def _whole(text: str | None) -> str | int | None:
    return int(text) if text is not None and text.isdecimal() else text
