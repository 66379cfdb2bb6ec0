"""Everything that the command works out for one series."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

import hmmkit

from ..detection.detector import RegimeDetector
from ..forecasting.forecaster import VolatilityForecaster
from ..preparation.series import period_name, periods_per_year, spell
from ..vocabulary import meaning

_CHECKED = 10_000  # The value at risk is checked over this many of the latest periods.
_SHORT = 500
_DISTINCT = 0.15
_MOST_LISTED = 8
_ANOMALIES = {
    "non-positive": "the price, {price}, is not positive and counts as missing",
    "jump": "a move of {move} looks like an unadjusted split or a bad print, and is left out",
    "rebound": "a move of {move} undoes a likely bad print on {undoes}; both are left out",
    "gap": "a move of {move} spans a long break in the dates, and is left out",
}


class Models(NamedTuple):
    """The two estimators, each fitted or not."""

    detector: RegimeDetector
    forecaster: VolatilityForecaster

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write both as a dict."""
        hmmkit.save(self._asdict(), path)

    def replaced_from(self, path: str | os.PathLike[str]) -> "Models":
        """Take the estimators in a file: one of the two, or a dict of both."""
        saved = hmmkit.load(path)
        kinds = {type(model): name for name, model in self._asdict().items()}
        found = list(saved.values()) if isinstance(saved, dict) else [saved]
        if not all(type(model) in kinds and _is_fitted(model) for model in found):
            raise ValueError(f"{path} does not hold a fitted regime detector or forecaster.")
        chosen = {kinds[type(model)]: model for model in found}
        for other in self:
            other.set_params(differences=found[0].returns_.differences_)
        return self._replace(**chosen)

    def fitted_on(self, table: pd.DataFrame) -> "Models":
        """Fit copies of the estimators that are not fitted yet."""
        detector, forecaster = self
        if not _is_fitted(detector):
            detector = clone(detector).set_params(features=list(table.columns[1:])).fit(table)
        if not _is_fitted(forecaster):
            forecaster = clone(forecaster).fit(table.iloc[:, 0])
        return Models(detector, forecaster)

    @property
    def extra_columns(self) -> list[str]:
        """What to read beside the price. A fitted volume may have another name in a new file."""
        names = [str(name) for name in self.detector.features]
        if _is_fitted(self.detector):
            return ["volume" if meaning(name).role == "volume" else name for name in names]
        return names


def _is_fitted(model: Any) -> bool:
    return hasattr(model, "returns_")


@dataclass
class Analysis:
    """The regimes and the forecast of one table from `read_price_tables`, by fitted models."""

    table: pd.DataFrame
    name: str
    models: Models
    horizon: int = 20
    level: float = 0.95
    walk: dict[str, Any] | None = None  # The arguments of `walk_forward`.
    hindsight: bool = False

    def __post_init__(self) -> None:
        self.prices = self.table.iloc[:, 0]
        self.period = period_name(self.table.index)
        detector, forecaster = self.models
        if self.table.shape[1] > 1:
            self.table = self.table.set_axis([self.prices.name, *detector.features], axis=1)
        self._check_frequency()
        self.differences = detector.returns_.differences_
        if self.walk is None:
            self.probabilities = detector.predict_proba(self.table)
            self.labels = detector.predict(self.table)
            self.in_sample = detector.in_sample(self.labels.index)
        else:
            walked = self._walker(detector).walk_forward(self.table, **self.walk)
            self.probabilities, self.labels = walked.iloc[:, 1:-2], walked["regime"]
            self.in_sample = np.zeros(len(walked), bool)
            # The walk keeps the number of regimes that it chose first, and the tables must match.
            if (n := self.probabilities.shape[1]) != len(detector.regimes_):
                detector = clone(detector).set_params(n_regimes=n).fit(self.table)
                self.models = Models(detector, forecaster)
        self.regimes, self.transitions = detector.regimes_, detector.transitions_
        self.forecast = forecaster.forecast(self.prices, self.horizon, level=self.level)
        self.anomalies = detector.anomalies(self.table)

    def _check_frequency(self) -> None:
        own = periods_per_year(self.table.index)
        for model in self.models:
            fitted = model.returns_.periods_per_year_
            if len(self.table) > 10 and not 0.5 < own / fitted < 2:
                raise ValueError(
                    f"The model was fitted on {fitted:,.0f} bars a year, and these prices have "
                    f"{own:,.0f}. Fit a new one."
                )

    def _walker(self, model: Any) -> Any:
        return clone(model).set_params(differences=self.differences)

    @cached_property
    def current(self) -> dict[str, Any]:
        """The latest label, its probability, and since when it has held."""
        regime = self.labels.iloc[-1]
        began = int(np.append(-1, np.flatnonzero(self.labels != regime))[-1]) + 1
        return {
            "regime": regime,
            "probability": float(self.probabilities[regime].iloc[-1]),
            "since": self.labels.index[began],
            "periods": len(self.labels) - began,
            "probabilities": self.probabilities.iloc[-1].to_dict(),
        }

    @cached_property
    def hindsight_labels(self) -> pd.Series:
        """The labels given all the prices, on the dates of `labels`."""
        return self.models.detector.predict_hindsight(self.table).iloc[-len(self.labels) :]

    @cached_property
    def backtest(self) -> pd.DataFrame:
        """The one-period value at risk beside the returns, over the latest periods."""
        forecaster, recent = self.models.forecaster, self.prices.iloc[-2 * _CHECKED :]
        start = self.labels.index[-_CHECKED:][0]
        if self.walk is None:
            return forecaster.backtest(recent, self.level).loc[start:]
        return self._walker(forecaster).walk_forward(recent, start, self.walk["every"], self.level)

    @property
    def basis(self) -> str:
        """A sentence on what the labels and the parameters have seen."""
        causal = "Each label uses only the prices up to its date"
        if self.walk is not None:
            return (
                f"Walk-forward: {causal.lower()}, with parameters fitted before that date. "
                "The tables and the forecast come from a last fit on all the prices."
            )
        if not self.in_sample.any():
            return f"Out of sample: {causal.lower()}, and the model was fitted on earlier dates."
        if not self.in_sample.all():
            last = spell(self.labels.index[self.in_sample][-1])
            return f"In sample until {last}, where the model's fit ends. {causal}."
        return (
            f"In sample: {causal.lower()}, but the parameters were fitted on these same dates or "
            "later ones. --walk-forward refits on the past alone."
        )

    @property
    def notes(self) -> list[str]:
        """Sentences on what was dropped or set aside, and on what to distrust."""
        notes = list(self.table.attrs.get("notes", ()))
        if self.differences:
            notes.append("Differences are modelled, so figures are in the unit of the price.")
        for row in self.anomalies.iloc[-_MOST_LISTED:].itertuples():
            move = self.amount(row.move if self.differences else np.expm1(row.move), "+")
            what = _ANOMALIES[row.kind].format(
                price=number(row.price), move=move, undoes=spell(row.undoes)
            )
            notes.append(f"{spell(row.Index)}: {what}.")
        if (earlier := len(self.anomalies) - _MOST_LISTED) > 0:
            notes.append(f"{earlier:,} earlier moves are left out too; --json lists them.")
        if self.anomalies["kind"].eq("jump").any():
            notes.append("If a jump was a real move, --keep-jumps keeps it.")
        if (unchanged := self.models.forecaster.unchanged_) > 0.1:
            notes.append(f"{unchanged:.0%} of the prices are unchanged, which sways no regime.")
        if (self.regimes["volatility"].pct_change() < _DISTINCT).any():
            notes.append("Some regimes barely differ in volatility; --regimes auto may find fewer.")
        if len(self.table) < _SHORT and self.in_sample.all():
            notes.append(f"With only {len(self.table)} prices, all these figures are rough.")
        return notes

    def amount(self, value: float, sign: str = "") -> str:
        """Write a return, a loss or a volatility."""
        if self.differences:
            return number(value, sign)
        return f"{value:{sign},.{1 if abs(value) >= 0.01 else 2}%}"

    def periods(self, count: float) -> str:
        """Write a length of time."""
        return f"{count:,.0f} {self.period}{'' if round(count) == 1 else 's'}"


def number(value: float, sign: str = "") -> str:
    """Write a price with two decimals, or more if it is small."""
    return f"{value:{sign},.2f}" if abs(value) >= 10 else f"{value:{sign}#.4g}"
