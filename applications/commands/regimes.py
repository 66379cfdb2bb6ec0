"""The ``hmmkit regimes`` command."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .outputs import check_outputs

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()


class _Emission(StrEnum):
    student = "student"
    gaussian = "gaussian"


def _panel(title: str) -> Any:
    def option(text: str, *flags: str, **settings: Any) -> Any:
        return typer.Option(*flags, help=text, rich_help_panel=title, **settings)

    return option


_input, _model, _output = _panel("Input"), _panel("Model"), _panel("Output")


@app.command()
def regimes(
    file: Annotated[
        Path | None, typer.Argument(help="A CSV file of prices, from any vendor.")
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
        bool, _model("Believe moves that look like splits or bad prints.", "--keep-jumps")
    ] = False,
    walk_forward: Annotated[
        bool, _model("Label each date by a fit on earlier dates only.", "--walk-forward")
    ] = False,
    start: Annotated[str | None, _model("Walk forward from this date, such as 2020-01-31.")] = None,
    refit: Annotated[
        str | None, _model("Walk forward, refitting each year, quarter, month or N rows.")
    ] = None,
    model: Annotated[Path | None, _model("Apply a saved model instead of fitting.")] = None,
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
      hmmkit regimes history.csv --save model.joblib
      hmmkit regimes latest.csv --model model.joblib
    """  # noqa: D301
    settings = {
        "n_regimes": _whole(n_regimes),
        "features": feature or None,
        "emission": emission and emission.value,
        "differences": differences,
        # The bundled prices are clean, so their jumps are real. A saved model has its own setting.
        "keep_jumps": keep_jumps or (demo and not model) or None,
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    walk = {"start": start, "every": _whole(refit)}
    walking = bool(walk_forward or start or refit)
    conflicts = {
        "Give a price file, or try --demo.": not (file or demo),
        "Give a price file or --demo, not both.": file and demo,
        "The demo has only prices, and no further column.": demo and feature,
        "Give --ticker or --all-tickers, not both.": ticker and all_tickers,
        "--save keeps one ticker's model. Choose it with --ticker.": save and all_tickers,
        "--model applies a model as it was saved, and cannot be combined with options that fit.": (
            model and (settings or walking)
        ),
    }
    for message, conflict in conflicts.items():
        if conflict:
            raise ValueError(message)
    check_outputs([file, model], [csv, html, save])

    from rich.console import Console

    from ..regimes import RegimeDetector, VolatilityForecaster, read_price_tables
    from ..regimes.presentation import export
    from ..regimes.presentation.analysis import Analysis, Models
    from ..regimes.presentation.summary import plain, print_summary
    from ..regimes.reading.columns import listing

    shared = {name: settings[name] for name in settings.keys() & {"differences", "keep_jumps"}}
    models = Models(RegimeDetector(**settings), VolatilityForecaster(**shared))
    models = models.replaced_from(model) if model else models
    layout: dict[str, Any] = {"dayfirst": dayfirst, "decimal": decimal, "encoding": encoding}
    if file is None:
        tables = [_oil_prices()]
    else:
        tables = read_price_tables(
            file, ticker, column, extra=models.extra_columns, date_column=date_column, **layout
        )
    if len(tables) > 1 and not all_tickers:
        names = listing(table.attrs["ticker"] for table in tables)
        raise ValueError(f"The file holds {names}. Choose with --ticker, or give --all-tickers.")

    console, errors = Console(highlight=False), Console(stderr=True, soft_wrap=True)
    analyses = []
    for table in tables:
        name = table.attrs["ticker"] or (file.name if file else "West Texas Intermediate crude oil")
        try:
            with errors.status(plain(f"Fitting {name}")):
                fitted = models.fitted_on(table)
                analyses.append(
                    Analysis(
                        table, name, fitted, horizon, level, walk if walking else None, hindsight
                    )
                )
        except ValueError as error:
            if len(tables) == 1:
                raise
            errors.print(plain(f"Skipped {name}. {error}"))
    if not analyses:
        raise ValueError("None of the file's series could be modelled.")

    if save:
        analyses[0].models.save(save)
    if csv:
        export.write_labels(analyses, csv)
    if html:
        from ..regimes.presentation.report import write_report

        with errors.status("Drawing the report"):
            write_report(analyses, html)
    if json:
        print(export.to_json(analyses, all_tickers))
    for position, analysis in enumerate(() if json else analyses):
        if position:
            console.rule()
        print_summary(analysis, console)
    for path in filter(None, (save, csv, html)):
        errors.print(plain(f"Wrote {path}"))
    if demo and not (json or html):
        console.print("\nNext: hmmkit regimes --demo --html report.html, or try your own file.")


def _whole(text: str | None) -> Any:
    return int(text) if text is not None and text.isdecimal() else text


def _oil_prices() -> "pd.DataFrame":
    from hmmkit.datasets import load_oil_prices

    table = load_oil_prices().to_frame()
    table.attrs = {"ticker": None}
    return table
