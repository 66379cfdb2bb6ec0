"""One run of the command: reading, analysing, writing and printing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

import pandas as pd
from rich.console import Console

import hmmkit
from hmmkit.datasets import load_oil_prices

from ..checks import listing
from ..detection.detector import RegimeDetector
from ..forecasting.forecaster import VolatilityForecaster
from ..portfolio.risk import PortfolioRisk
from ..reading.prices import read_price_tables
from ..tickers import find_ticker
from . import export
from .analysis import Analysis, Request
from .models import Models, is_fitted
from .options import parse_splits, parse_weights
from .portfolio import analyse_portfolio
from .series import analyse_series
from .summary import plain, print_summary

_DEMO = "West Texas Intermediate crude oil"
_PACKED = {".gz", ".bz2", ".xz", ".zip"}


class Layout(TypedDict):
    """The options of `read_price_tables`."""

    ticker: str | None
    column: str | None
    date_column: str | None
    dayfirst: bool | None
    decimal: str | None
    encoding: str | None
    returns: str | None


@dataclass
class Job:
    """The user's files and choices. Without a file, it takes the bundled oil prices."""

    files: list[Path]
    layout: Layout
    settings: Mapping[str, object]  # Those of the detector that the user gave.
    splits: list[str]
    request: Request
    analyses: list[Analysis] = field(default_factory=list)
    fitted: object = None  # What --save writes.
    errors: Console = field(default_factory=lambda: Console(stderr=True, soft_wrap=True))

    def analyse(self, model: Path | None, weights: str | None, all_tickers: bool) -> None:
        """Analyse a portfolio, each series, or the only one."""
        saved = hmmkit.load(model) if model else None
        if weights or (isinstance(saved, PortfolioRisk) and is_fitted(saved)):
            return self._portfolio(saved, weights)
        shared = {
            k: v for k, v in self.settings.items() if k in ("differences", "keep_jumps", "ranges")
        }
        models = Models(
            RegimeDetector().set_params(**self.settings),
            VolatilityForecaster().set_params(**shared),
        )
        models = models.replaced_by(saved, model) if model else models
        tables = self._read(models.extra_columns)
        if len(tables) > 1 and not all_tickers:
            raise ValueError(
                f"The prices are of {listing(tables)}. Choose with --ticker, or give --all-tickers "
                "or --weights."
            )
        splits = self._splits(list(tables))
        for name, table in tables.items():
            try:
                with self.errors.status(plain(f"Fitting {name}")):
                    own = models.with_splits(splits.get(name, {}))
                    analysis, own = analyse_series(table, name, own, self.request)
            except ValueError as error:
                if len(tables) == 1:
                    raise
                self.errors.print(plain(f"Skipped {name}. {error}"))
            else:
                self.analyses.append(analysis)
                self.fitted = own._asdict()
        if not self.analyses:
            raise ValueError("None of the series could be modelled.")
        return None

    def _portfolio(self, saved: PortfolioRisk | None, weights: str | None) -> None:
        tables = self._read([], by_ticker=True)
        splits = self._splits(list(tables))
        if saved is None:
            settings = {k: v for k, v in self.settings.items() if k != "differences"}
            saved = PortfolioRisk(parse_weights(weights or "", list(tables)), splits=splits or None)
            saved.set_params(**settings)
        elif splits or self.request.hindsight:
            raise ValueError("A saved portfolio takes no --split or --hindsight.")
        with self.errors.status("Fitting the portfolio"):
            analysis, self.fitted = analyse_portfolio(tables, saved, self.request)
        self.analyses.append(analysis)

    def _read(self, extra: list[str], by_ticker: bool = False) -> dict[str, pd.DataFrame]:
        """Give each series by its ticker, or else by the name of its file."""
        if not self.files:
            return {_DEMO: load_oil_prices().to_frame()}
        several, tables = len(self.files) > 1, {}
        layout = self.layout | {"ticker": None} if several else self.layout
        for file in self.files:
            try:
                found = read_price_tables(file, extra=extra, bars=True, **layout)
            except ValueError as error:
                raise ValueError(f"{file}: {error}") if several else error from None
            if several and len(found) == 1 and found[0].attrs["ticker"] == found[0].columns[0]:
                found[0].attrs["ticker"] = (
                    None  # A lone column's name may be the same in each file.
                )
            stem = Path(file.stem).stem if file.suffix in _PACKED else file.stem
            for table in found:
                if several or by_ticker:
                    table.attrs["ticker"] = table.attrs["ticker"] or stem
                if (name := table.attrs["ticker"] or file.name) in tables:
                    raise ValueError(f"More than one file or sheet holds prices for {name}.")
                tables[name] = table
        if several and (ticker := self.layout["ticker"]):
            name = list(tables)[find_ticker(ticker, list(tables))]
            return {name: tables[name]}
        return tables

    def _splits(self, names: list[str]) -> dict[str, dict[str, float]]:
        splits: dict[str, dict[str, float]] = {}
        for ticker, ratios in parse_splits(self.splits).items():
            if not ticker and len(names) > 1:
                raise ValueError("Say whose split it is, like --split AAPL@2020-08-31=4.")
            splits.setdefault(names[find_ticker(ticker, names) if ticker else 0], {}).update(ratios)
        return splits

    def write(self, save: Path | None, csv: Path | None, html: Path | None) -> None:
        """Write the files. The model goes last, so that a failed run can be repeated."""
        if csv:
            export.write_labels(self.analyses, csv)
        if html:
            from .report import write_report

            with self.errors.status("Drawing the report"):
                write_report(self.analyses, html)
        if save:
            hmmkit.save(self.fitted, save)
        for path in filter(None, (save, csv, html)):
            self.errors.print(plain(f"Wrote {path}"))

    def show(self, as_json: bool, many: bool) -> None:
        """Print the JSON, or each summary."""
        if as_json:
            print(export.to_json(self.analyses, many))
            return
        console = Console(highlight=False)
        for position, analysis in enumerate(self.analyses):
            if position:
                console.rule()
            print_summary(analysis, console)
