"""Standard errors and intervals, from the curvature of the log-likelihood at the fit.

The curvature comes from differences of exact gradients, in the parameters' unconstrained numbers.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import ndtri

from hmmkit.analysis.summary import listed_values
from hmmkit.data.sequences import Data
from hmmkit.emissions.base import Emission
from hmmkit.engine.arrays import Floats
from hmmkit.learning import steps
from hmmkit.model.component import slots, walk
from hmmkit.model.coordinates import Coordinates
from hmmkit.model.numerical import prior_derivatives

if TYPE_CHECKING:
    from hmmkit.estimators.base import ModelEstimator

MOST_PARAMETERS = 3000
_EDGE = 1e-6  # A value this near the end of its range has a curvature that means nothing.
# Steps of the differences, in standard errors. A plugin's density may have kinks, as Laplace's
# does, which only a long step averages over.
_SHORT, _LONG = 1e-3, 0.7
# Eigenvalues of the information with a unit diagonal: too small to trust, and taken for zero.
_ILL_CONDITIONED, _FLAT = 1e-3, 1e-5


class Uncertainty:
    """The normal approximation to a fitted estimator's parameters, given the data of its fit."""

    def __init__(self, estimator: "ModelEstimator", X: Data) -> None:
        self.model, sequences = estimator._model.copy(), estimator._read(X)
        if (count := self.model.n_parameters()) > MOST_PARAMETERS:
            raise ValueError(
                f"Standard errors take up to {MOST_PARAMETERS:,} parameters, not {count:,}."
            )
        (chain := self.model.chain).refresh()
        if any(sparse.issparse(slot.values) for slot in slots(chain).values()):
            raise ValueError(
                "Standard errors need a dense transmat. Set transmat_init to an array."
            )
        self.estimator, self.batch = copy(estimator), self.model.read(sequences).keep()
        self.estimator.chain_, self.estimator.emission_ = chain, self.model.emission
        learned = (
            chain.declared() if getattr(estimator, "start", "") == "estimated" else chain.learns
        )
        self.parts = [Coordinates(chain, learned, edge=_EDGE)]
        self.parts += [Coordinates(p, p.learns, edge=_EDGE) for p in walk(self.model.emission)]
        self.bounds = np.cumsum([0, *(part.size for part in self.parts)])
        self.names = {
            (id(s.owner), s.parameter.name): n for n, s in slots(self.model.emission).items()
        }
        self.axes, self.flat = self._principal_axes()

    @contextmanager
    def _moved(self, step: Floats) -> Iterator[None]:
        """Move the model's free values for a while."""
        moves = zip(self.parts, np.split(step, self.bounds[1:-1]), strict=True)
        moved = [(part, part.spread(values)) for part, values in moves if values.any()]
        try:
            with np.errstate(all="ignore"):
                for part, table in moved:
                    part.shift(table, limited=False)
                yield
        finally:
            for part, table in moved:
                part.shift(0 * table)

    def _gradient(self, step: Floats) -> Floats:
        try:
            with self._moved(step):
                by_chain, by_emission = steps.gradient(
                    self.model, self.batch, self.estimator.n_jobs
                )[1]
        except ValueError:
            return np.full(len(step), np.nan)
        found = [self.parts[0].gradient(by_chain)]
        for part in self.parts[1:]:
            names = (slot.parameter.name for slot in part.slots)
            found.append(
                part.gradient({n: by_emission[self.names[id(part.component), n]] for n in names})
            )
        return np.concatenate(found)

    def _bend(self, direction: Floats, size: float, reach: float, level: Floats) -> Floats:
        """Multiply the information by a direction, with a step of about `reach` standard errors."""
        for _ in range(8):
            step = size * direction
            change = (
                level - self._gradient(step)
                if reach == _SHORT
                else (self._gradient(-step) - self._gradient(step)) / 2
            )
            found = float(np.sqrt(np.abs(change @ step)))
            if reach / 5 < found < reach * (30 if reach == _SHORT else 1.5):
                break
            most = 1e3 if size * np.abs(direction).max() < 1e-2 else 10
            size *= min(max(reach / (found + 1e-300), 1e-3), most) if found < np.inf else 0.03
        return np.nan_to_num(
            change / np.abs(step).max() * np.abs(direction).max(), posinf=0, neginf=0
        )

    def _principal_axes(self) -> tuple[Floats, Floats]:
        """Give directions one standard error long, and those that the data do not determine."""
        size = int(self.bounds[-1])
        level, bends = self._gradient(np.zeros(size)), []
        prior = np.concatenate([prior_derivatives(part)[1] for part in self.parts])
        rough = [type(p.component).update is Emission.update for p in self.parts]
        reaches = np.repeat(np.where(rough, _LONG, _SHORT), np.diff(self.bounds))
        numbers = np.concatenate([p.free_numbers() for p in self.parts])
        for direction, number, reach in zip(np.eye(size), numbers, reaches, strict=True):
            bends.append(self._bend(direction, reach * 0.1 * (abs(number) or 1), reach, level))
        information = np.reshape(bends, (size, size)) + np.diag(prior)
        basis = np.diag(1 / np.sqrt(np.maximum(np.abs(information.diagonal()), 1e-100)))
        values, vectors = _eigen(basis @ information @ basis)
        if size and values.min() < _ILL_CONDITIONED:
            # Errors in the differences have swamped the least curvatures, so take those again.
            basis = basis @ vectors / np.sqrt(np.maximum(np.abs(values), 1e-6))
            again = [
                self._bend(d, reaches.max(), reaches.max(), level) + prior * d for d in basis.T
            ]
            values, vectors = _eigen(np.array(again) @ basis)
        sound = values > _FLAT
        axes = basis @ vectors
        return (axes[:, sound] / np.sqrt(values[sound])).T, axes[:, ~sound].T

    def _slopes(self, function: Callable[[], Floats], directions: Floats) -> Floats:
        """Differentiate a function along directions, in the shape (n_directions, n_values)."""
        level, found = np.ravel(function()), []
        for direction in directions:
            size = min(1e-4, 1e-4 / min(np.abs(direction).max(), 1e4) * 10)
            with self._moved(size * direction):
                found.append((np.ravel(function()) - level) / size)
        return np.reshape(found, (len(directions), level.size))

    def _spread(self, function: Callable[[], Floats]) -> Floats:
        """Give a function's slopes along `axes`, with NaN for values that nothing determines."""
        slopes, loose = self._slopes(function, self.axes), self._slopes(function, self.flat)
        undetermined = np.square(loose).sum(axis=0) > np.square(slopes).sum(axis=0)
        return np.where(undetermined, np.nan, slopes)

    def standard_errors(self) -> Floats:
        """Give one for each row of a summary, and NaN where there is none."""
        variances = np.square(self._spread(partial(listed_values, self.model))).sum(axis=0)
        return np.sqrt(np.where(variances > 0, variances, np.nan))

    def covariance(self, index: pd.Index) -> pd.DataFrame:
        """Give the covariance of a summary's rows."""
        slopes = self._spread(partial(listed_values, self.model))
        slopes[:, ~(np.square(slopes).sum(axis=0) > 0)] = np.nan
        return pd.DataFrame(slopes.T @ slopes, index, index)

    def interval(self, function: Callable[[Any], ArrayLike], level: float) -> tuple[Floats, Floats]:
        """Evaluate a function at both ends of each of its values' steepest direction.

        To first order this is the delta method, and it does not depend on the value's scale.
        """

        def evaluate() -> Floats:
            return np.array(function(self.estimator), dtype=float)

        centre, slopes = evaluate(), self._spread(evaluate)
        ends = np.tile(centre.ravel(), (2, 1))
        for i, along in enumerate(slopes.T):
            if length := np.sqrt(along @ along):
                step = ndtri((1 + level) / 2) * along @ self.axes / length
                for side, sign in enumerate((-1, 1) if length > 0 else ()):
                    with self._moved(sign * step):
                        ends[side, i] = evaluate().flat[i]
                ends[:, i] += 0 * length
        lower, upper = (
            np.minimum(ends.min(axis=0), centre.ravel()),
            np.maximum(ends.max(axis=0), centre.ravel()),
        )
        return lower.reshape(centre.shape)[()], upper.reshape(centre.shape)[()]


def _eigen(matrix: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return values, vectors
