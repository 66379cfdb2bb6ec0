"""A linear model in each state."""

from collections.abc import Hashable
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats as scipy_stats

from hmmkit.data.clustering import cluster, standardise
from hmmkit.data.tables import ColumnChoice, Table, as_floats, column_means, encode_columns
from hmmkit.emissions import covariance, floors, gaps
from hmmkit.emissions.base import Marginal
from hmmkit.emissions.conditional import LINES, Conditional
from hmmkit.emissions.quadratic import moments
from hmmkit.emissions.starting import is_given
from hmmkit.engine.arrays import Array, Floats, Ints, Mask
from hmmkit.model.component import EMPTY, Statistics
from hmmkit.model.numerical import newton_step
from hmmkit.model.parameter import Parameter

_LEARNS = {kind: (*LINES, each) for kind, each in covariance.declarations("output").items()}
_ENOUGH_ROWS = 20  # To be sure that an output has only two values.


class Regression(Conditional):
    """Each state has its own linear model of some columns on others, with normal noise.

    A row with a missing input counts as missing. For its own past, see `Autoregression`.

    Parameters
    ----------
    outputs : name, position or list of those, default=0
    inputs : name, position or list of those, optional
        By default, all other columns. Strings and pandas categoricals get an indicator for each
        level but the first.
    covariance_type : {"full", "diag", "tied", "spherical"}, default="full"
        Of the noise. "tied" gives all states one variance.
    intercepts_init, coefs_init, covariances_init : array, optional
        Starting values, shaped as the attributes; for one output, its axis may be left out.

    Attributes
    ----------
    intercepts_ : ndarray of shape (n_states, n_outputs)
    coefs_ : ndarray of shape (n_states, n_outputs, n_inputs)
    covariances_ : ndarray
        Shaped as in `Gaussian`.
    """

    keeps = {
        "origins_": ("state", "column"),
        "floor_": ("output",),
        "levels_": (),
        "n_outputs_": (),
    }
    intercepts_: Floats
    covariances_: Floats

    def __init__(
        self,
        outputs: ColumnChoice = 0,
        inputs: ColumnChoice = None,
        covariance_type: str = "full",
        *,
        intercepts_init: ArrayLike | None = None,
        coefs_init: ArrayLike | None = None,
        covariances_init: ArrayLike | None = None,
    ) -> None:
        self.outputs = outputs
        self.inputs = inputs
        self.covariance_type = covariance_type
        self.intercepts_init = intercepts_init
        self.coefs_init = coefs_init
        self.covariances_init = covariances_init

    @classmethod
    def from_params(
        cls, intercepts: ArrayLike, coefs: ArrayLike, covariances: ArrayLike, **settings: object
    ) -> Self:
        """Build from known values, and the constructor's other arguments by name."""
        given = {
            "intercepts_init": intercepts,
            "coefs_init": coefs,
            "covariances_init": covariances,
        }
        return cls(**settings, **given).adopt_given()  # type: ignore[arg-type]

    @property
    def learns(self) -> tuple[Parameter, ...]:
        """The intercepts, the coefficients and the noise's covariances."""
        if self.covariance_type not in _LEARNS:
            raise covariance.unknown_type(self.covariance_type)
        return _LEARNS[self.covariance_type]

    def adopt_given(self) -> Self:
        """Also set what a fit would have measured, if there has been none."""
        super().adopt_given()
        if "origins_" not in vars(self):
            self.n_outputs_ = self.coefs_.shape[1]
            self.origins_ = np.zeros((len(self.coefs_), sum(self.coefs_.shape[1:])))
            self.floor_ = 1e-6 * covariance.variances(self._stacked()).min(axis=0)
        return self

    def encode(self, X: Table) -> Floats:
        """Give the outputs and then the inputs, as floats."""
        outputs, design = encode_columns(as_floats, X, self._columns(X)[0]), self._design(X)
        if not design.shape[1]:
            raise ValueError("Regression needs input columns; see Autoregression for its own past.")
        if "coefs_" in vars(self) and outputs.shape[1] != (known := self.coefs_.shape[1]):
            raise ValueError(f"X has {outputs.shape[1]} outputs, but coefs has {known}.")
        return np.hstack((outputs, design))

    def _stacked(self) -> Floats:
        covariances = np.asarray(self.covariances_, float)
        return covariance.stack(self.covariance_type, covariances, *self.intercepts_.shape)

    def _means(self, X: Floats) -> Floats:
        """Predict the outputs, in the shape (n_states, n_outputs, n_steps)."""
        means: Floats = self.coefs_ @ X[:, self.coefs_.shape[1] :].T + self.intercepts_[:, :, None]
        return means

    def _partial_rows(self, X: Floats) -> tuple[Mask, Ints]:
        """Tell which rows are whole, and list those that lack only some outputs."""
        missing, m = np.isnan(X.T), self.coefs_.shape[1]
        whole = ~np.logical_or.reduce(missing)
        if m == 1:
            return whole, np.empty(0, np.intp)
        return whole, np.flatnonzero(~(whole | missing[m:].any(axis=0) | missing[:m].all(axis=0)))

    def initialize(self, X: Floats, n_states: int, rng: np.random.Generator) -> None:
        """Start from clusters of one regression's residuals, unless all values are given."""
        m, kind = self.n_outputs_, self.covariance_type
        columns = [column[column == column] for column in X.T[:m]]
        if any(len(c) >= _ENOUGH_ROWS and len(np.unique(c)) == 2 for c in columns):
            raise ValueError(
                "An output has only two values, which normal noise cannot describe: each state "
                'would take one of them. Use GLM("bernoulli").'
            )
        _, variances, floor = floors.measure(self._residuals(X, m)[0], np.zeros(m))
        # Residuals hide the rounding of the outputs, onto whose values a state could shrink.
        roundings = np.array([*map(floors.rounding_variance, columns)])
        self.floor_ = np.maximum(floor, np.minimum(roundings, 0.1 * variances))
        self.covariances_ = covariance.from_variances(kind, variances, n_states, len(X))
        self.origins_ = np.tile(column_means(X), (n_states, 1))
        self.intercepts_ = self.origins_[:, :m].copy()
        self.coefs_ = np.zeros((n_states, m, X.shape[1] - m))
        if not is_given(self):
            self._start(X, n_states, rng)

    def _start(self, X: Floats, n_states: int, rng: np.random.Generator) -> None:
        self.update(self.statistics(X, np.ones((len(X), n_states))))
        self.fit_labels(X, cluster(self.features(X), n_states, rng), n_states, rng)

    def _residuals(self, X: Floats, m: int) -> tuple[Floats, Floats]:
        """Give the residuals of one regression for all rows, and its scaled inputs."""
        inputs, outputs = standardise(X[:, m:], clip=False), X[:, :m] - column_means(X[:, :m])
        outputs[np.isnan(X[:, m:]).any(axis=1)] = np.nan
        return outputs - inputs @ np.linalg.lstsq(inputs, np.nan_to_num(outputs))[0], inputs

    def features(self, X: Floats) -> Floats:
        """Give what tells regressions apart: the residuals, and their products with the inputs."""
        residuals, inputs = self._residuals(X, self.coefs_.shape[1])
        return standardise(np.hstack((residuals, residuals[:, :1] * inputs)))

    def log_likelihood(self, X: Floats) -> Floats:
        """Give the log-density of each row's outputs in each state, given its inputs."""
        whiteners, m = covariance.whiten(self._stacked()), self.coefs_.shape[1]
        residuals = X[:, :m].T - self._means(X)
        white = whiteners * residuals if whiteners.shape[2] == 1 else whiteners @ residuals
        peaks = np.log(covariance.variances(whiteners)).sum(axis=1) + m * covariance.LOG_PEAK
        whole, partial = self._partial_rows(X)
        out = np.where(whole, peaks[:, None] - np.einsum("kmt,kmt->kt", white, white) / 2, 0)
        for k in range(len(out)) if len(partial) else ():
            part = gaps.condition(centred := residuals[k].T[partial], whiteners[k])
            n_seen = (centred == centred).sum(axis=1)
            out[k, partial] = n_seen * covariance.LOG_PEAK + part.log_scales - part.distances / 2
        return out.T

    def statistics(self, X: Floats, weights: Floats) -> Statistics:
        """Give the weighted moments of the outputs and inputs together."""
        (whole, partial), m = self._partial_rows(X), self.coefs_.shape[1]
        if len(weights) != len(X):
            raise ValueError("X and weights must have the same number of rows.")
        rows, shares = X.compress(whole, axis=0), weights.compress(whole, axis=0)
        counts, sums, squares = moments(rows, shares, self.origins_, True)
        for k, means in enumerate(self._means(X[partial])) if len(partial) else ():
            rows, shares = X[partial], weights[partial, k]
            part = gaps.condition(
                rows[:, :m] - means.T, covariance.whiten(self._stacked())[k], shares
            )
            rows[:, :m] = means.T + part.filled
            rows -= self.origins_[k]
            counts[k] += shares.sum()
            sums[k] += shares @ rows
            squares[k] += rows.T * shares @ rows
            squares[k, :m, :m] += part.leftover * (np.eye(m) if part.leftover.shape[1] == 1 else 1)
        return {"counts": counts, "sums": sums, "squares": squares}

    def solves_constraints(self) -> bool:
        """Tell that it does, by generalised least squares."""
        return True

    def update(self, stats: Statistics) -> None:
        """Solve each state's weighted least squares. A state without any weight stays as it is."""
        m, counts = self.coefs_.shape[1], np.maximum(stats["counts"], 1e-300)
        shift = stats["sums"] / counts[:, None]
        spread = stats["squares"] / counts[:, None, None] - shift[:, :, None] * shift[:, None]
        averages, filled = self.origins_ + shift, (counts > EMPTY)[:, None]
        y, x = averages[:, :m], averages[:, m:, None]
        if {"intercepts", "coefs"} & {*self.held_, *self.ties_}:
            self._update_constrained(counts * filled[:, 0], averages, spread)
        else:
            # Scaling lets one small ridge cope with constant and repeated inputs in any unit.
            unit = np.sqrt(stats["squares"].diagonal(0, 1, 2)[:, None, m:] / counts[:, None, None])
            unit = unit + (unit == 0)
            ridged = spread[:, m:, m:] / unit / unit.mT + 1e-12 * np.eye(x.shape[1])
            coefs = np.linalg.solve(ridged, (spread[:, :m, m:] / unit).mT).mT / unit
            self.coefs_ = np.where(filled[:, None], coefs, self.coefs_)
            self.intercepts_ = np.where(filled, y - (self.coefs_ @ x)[:, :, 0], self.intercepts_)

        bias = (y - self.intercepts_)[:, :, None] - self.coefs_ @ x
        crossed = spread[:, :m] - self.coefs_ @ spread[:, m:]
        noise = crossed[:, :, :m] - crossed[:, :, m:] @ self.coefs_.mT + bias * bias.mT
        self._update_noise(noise, counts, filled[:, 0])

    def _update_noise(self, noise: Floats, counts: Floats, filled: Mask) -> None:
        """Set the covariances of the `filled` states, from the mean products of their errors."""
        before = self._stacked()
        noise = covariance.variances(noise)[:, :, None] if before.shape[2] == 1 else noise
        noise = np.where(filled[:, None, None], noise, before)
        self.covariances_ = covariance.estimate(
            self, self.covariance_type, noise, counts, self.floor_
        )

    def _update_constrained(self, counts: Floats, averages: Floats, spread: Floats) -> None:
        """Take the one Newton step that solves for the free intercepts and coefficients."""
        (n, m, k), precisions = self.coefs_.shape, covariance.precisions(self._stacked())
        y, x = averages[:, :m], averages[:, m:]
        # Centred inputs are far better conditioned, but they would move constrained intercepts.
        centre = x * ("intercepts" not in self.held_ and "intercepts" not in self.ties_)
        z = np.c_[np.ones(n), x - centre]
        gram = z[:, :, None] * z[:, None]
        gram[:, 1:, 1:] += spread[:, m:, m:]
        bias = (y - self.intercepts_)[:, :, None] - self.coefs_ @ x[:, :, None]
        errors = bias * z[:, None]
        errors[:, :, 1:] += spread[:, :m, m:] - self.coefs_ @ spread[:, m:, m:]
        curvature = np.einsum("n,nab,nij->naibj", counts, precisions, gram).reshape(
            n, m + m * k, -1
        )
        gradient = (counts[:, None, None] * precisions @ errors).reshape(n, -1)
        index = self._line_index()
        step = newton_step(index.reshape(n, -1), curvature, gradient).reshape(n, m, 1 + k)
        self.intercepts_ = (
            self.intercepts_ + step[:, :, 0] - (step[:, :, 1:] * centre[:, None]).sum(2)
        )
        self.coefs_ = self.coefs_ + step[:, :, 1:]

    def collapsed(self, counts: Floats) -> Mask:
        """Mark the states whose noise has reached the floor, or is low on few steps."""
        return covariance.collapsed(self._stacked(), self.floor_, counts, 1 + self.coefs_.shape[2])

    def fill(
        self, X: pd.DataFrame, states: Ints, ages: Ints, rng: np.random.Generator
    ) -> dict[Hashable, Array]:
        """Draw the outputs at each row's inputs; they are missing where an input is."""
        means = self._means(self.encode(self._blanked(X)))[states, :, np.arange(len(X))]
        drawn = means + covariance.draw(self._stacked(), states, rng)
        return dict(zip(self._output_labels(X), drawn.T, strict=True))

    def _normals(self, X: Floats) -> list[Marginal]:
        means, scales = self._means(X).T, np.sqrt(covariance.variances(self._stacked()))
        return [scipy_stats.norm(means[:, j], scale) for j, scale in enumerate(scales.T)]

    def marginals(self, X: pd.DataFrame) -> dict[Hashable, Marginal]:
        """Give each output's normal distribution at each row's inputs."""
        return dict(zip(self._output_labels(X), self._normals(self.encode(X)), strict=True))
