"""The models that the command fits, saves and applies."""

import os
from copy import deepcopy
from typing import NamedTuple, Self

import pandas as pd
from sklearn.base import BaseEstimator, clone

from ..detection.detector import RegimeDetector
from ..estimator import PriceEstimator
from ..forecasting.forecaster import VolatilityForecaster
from ..vocabulary import meaning


class Models(NamedTuple):
    """The two estimators of one series, each fitted or not."""

    detector: RegimeDetector
    forecaster: VolatilityForecaster

    def replaced_by(self, saved: object, path: str | os.PathLike[str]) -> "Models":
        """Take the estimators that a file held: one of the two, or a dict of both."""
        found = list(saved.values()) if isinstance(saved, dict) else [saved]
        fitted = [m for m in found if isinstance(m, PriceEstimator) and is_fitted(m)]
        if not fitted or len(fitted) < len(found):
            raise ValueError(f"{path} does not hold a fitted detector, forecaster or portfolio.")
        for other in self:
            other.set_params(differences=fitted[0].returns_.differences_)
        return Models(
            next((m for m in fitted if isinstance(m, RegimeDetector)), self.detector),
            next((m for m in fitted if isinstance(m, VolatilityForecaster)), self.forecaster),
        )

    def with_splits(self, splits: dict[str, float]) -> Self:
        """Give copies that also know of these splits, which take no new fit."""
        models = deepcopy(self)
        for model in models if splits else ():
            for owner in (model, model.returns_) if is_fitted(model) else (model,):
                owner.set_params(splits=dict(owner.get_params()["splits"] or {}) | splits)
        return models

    def fitted_on(self, table: pd.DataFrame) -> "Models":
        """Fit copies of the estimators that are not fitted yet, on the result of `named`."""
        detector, forecaster = self
        if not is_fitted(detector):
            features = list(table.columns[1 : 1 + len(detector.features)])
            detector = clone(detector).set_params(features=features).fit(table)
        return Models(
            detector, forecaster if is_fitted(forecaster) else clone(forecaster).fit(table)
        )

    def named(self, table: pd.DataFrame) -> pd.DataFrame:
        """Give a table's extra columns the names that a fitted detector has for them."""
        names = list(self.detector.features) if is_fitted(self.detector) else []
        return table.set_axis([table.columns[0], *names, *table.columns[1 + len(names) :]], axis=1)

    @property
    def extra_columns(self) -> list[str]:
        """What to read beside the price. A fitted volume may have another name in a new file."""
        names = [str(name) for name in self.detector.features]
        if is_fitted(self.detector):
            return ["volume" if meaning(name).role == "volume" else name for name in names]
        return names


def is_fitted(model: BaseEstimator) -> bool:
    """Tell whether one of this package's estimators has been fitted."""
    return hasattr(model, "fitted_dates_")
