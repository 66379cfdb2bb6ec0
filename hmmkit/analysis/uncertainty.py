"""Standard errors and confidence intervals, by the delta method.

References
----------
Zucchini, MacDonald and Langrock (2016). Hidden Markov Models for Time Series, section 3.6.
"""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import ndtri

from hmmkit.analysis.information import Likelihood, principal_axes
from hmmkit.analysis.summary import listed_values
from hmmkit.data.batch import Batch
from hmmkit.engine.arrays import Floats
from hmmkit.model.component import slots

if TYPE_CHECKING:
    from hmmkit.estimators.base import ModelEstimator

Fitted = TypeVar("Fitted", bound="ModelEstimator")

MOST_PARAMETERS = 3000  # Each costs a pass over the data, and a row of a dense matrix.
_NUDGE = 1e-3  # The step of a function's differences, in standard errors.


class Uncertainty(Generic[Fitted]):
    """The normal approximation to a fitted estimator's parameters, given the data of its fit."""

    def __init__(self, estimator: Fitted, batch: Batch) -> None:
        model = estimator._model.copy()
        if (count := model.n_parameters()) > MOST_PARAMETERS:
            raise ValueError(
                f"Standard errors take up to {MOST_PARAMETERS:,} parameters, not {count:,}."
            )
        if any(sparse.issparse(slot.values) for slot in slots(model.chain).values()):
            raise ValueError(
                "Standard errors need a dense transmat. Set transmat_init to an array."
            )
        model.chain.refresh()
        self.likelihood = Likelihood(model, batch, estimator.n_jobs)
        self.axes = principal_axes(self.likelihood)
        # This one moves with the likelihood's model, and the user's stays as it is.
        self.estimator = copy(estimator)
        self.estimator.chain_, self.estimator.emission_ = model.chain, model.emission

    def standard_errors(self) -> Floats:
        """Give one for each row of a summary, and NaN where there is none."""
        return np.asarray(np.linalg.norm(self._parameter_slopes(), axis=0))

    def covariance(self) -> Floats:
        """Give the covariance of a summary's rows, and NaN where there is none."""
        slopes = self._parameter_slopes()
        return slopes.T @ slopes

    def interval(
        self, function: Callable[[Fitted], ArrayLike], level: float
    ) -> tuple[Floats, Floats]:
        """Evaluate a function at both ends of each of its values' steepest direction.

        To first order this is the delta method. But it does not depend on the value's scale, and
        it gives only values that the function takes.
        """

        def evaluate() -> Floats:
            return np.array(function(self.estimator), dtype=float)

        centre, slopes = evaluate(), self._slopes(evaluate)
        errors, reach = np.linalg.norm(slopes, axis=0), ndtri((1 + level) / 2)
        found = np.tile(np.where(np.isnan(errors), np.nan, centre.ravel()), (3, 1))
        for at in np.flatnonzero(errors > 0):
            steepest = slopes[:, at] / errors[at] @ self.axes.sound
            for side in (-1, 1):
                with self.likelihood.moved(side * reach * steepest):
                    found[side, at] = evaluate().flat[at]
        found = found.reshape(3, *centre.shape)
        return found.min(axis=0), found.max(axis=0)

    def _parameter_slopes(self) -> Floats:
        slopes = self._slopes(partial(listed_values, self.likelihood.model))
        return np.where(slopes.any(axis=0), slopes, np.nan)

    def _slopes(self, function: Callable[[], Floats]) -> Floats:
        """Give a function's change for a standard error along each axis, as (n_axes, n_values).

        It is NaN for the values that hang on what the data do not determine.
        """
        sound, flat = (self._differences(function, axes) for axes in self.axes)
        with np.errstate(over="ignore"):
            determined = np.linalg.norm(flat, axis=0) <= np.linalg.norm(sound, axis=0)
        return np.where(determined, sound, np.nan)

    def _differences(self, function: Callable[[], Floats], directions: Floats) -> Floats:
        level = function().ravel()
        found = np.zeros((len(directions), len(level)))
        for row, direction in zip(found, directions, strict=True):
            with self.likelihood.moved(_NUDGE * direction):
                values = function().ravel()
                np.subtract(values, level, out=row, where=values != level)  # Infinities too.
        return found / _NUDGE
