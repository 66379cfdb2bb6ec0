"""A linear model in each state."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats as scipy_stats

from hmmkit.component import Axes, Statistics
from hmmkit.data.clustering import cluster, standardise
from hmmkit.data.tables import as_floats, column_means, encode_columns, positions, width
from hmmkit.emissions import covariance
from hmmkit.emissions.base import Emission
from hmmkit.emissions.family import EMPTY
from hmmkit.emissions.gaussian import Gaussian
from hmmkit.emissions.quadratic import condition, moments
from hmmkit.engine.arrays import Floats, Ints


class Regression(Emission):
    """Each state has its own linear model of some columns on others, with normal noise.

    A row with a missing input counts as missing. `hmmkit.Lags` makes this autoregressive.

    Parameters
    ----------
    outputs : name, position or list of those, default=0
    inputs : name, position or list of those, optional
        By default, all other columns.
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

    reads_names = True
    _constant = ("_origins", "_floor")
    _rows = 10_000

    def __init__(
        self,
        outputs: Any = 0,
        inputs: Any = None,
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
        cls, intercepts: ArrayLike, coefs: ArrayLike, covariances: ArrayLike, **settings: Any
    ) -> Self:
        """Build from known values, and the constructor's first three arguments by name."""
        given: dict[str, Any] = {
            "intercepts_init": intercepts,
            "coefs_init": coefs,
            "covariances_init": covariances,
        }
        emission = cls(**settings, **given)
        emission._adopt()
        emission._origins = np.zeros((len(emission.coefs_), sum(emission.coefs_.shape[1:])))
        emission._floor = 1e-6 * covariance.variances(emission._stacked()).min(axis=0)
        return emission

    def _adopt(self) -> None:
        """Take on the given values. `Gaussian` checks those that it has too."""
        before = vars(self).get("coefs_")
        names = ("intercepts", "coefs", "covariances")
        intercepts, coefs, covariances = (
            getattr(self, name + "_") if (given := getattr(self, name + "_init")) is None else given
            for name in names
        )
        noise = Gaussian.from_params(intercepts, covariances, self.covariance_type)
        slopes = np.array(coefs, dtype=float)
        fits = not slopes.size % noise.means_.size and np.isfinite(slopes).all()
        if not fits or (before is not None and before.size != slopes.size):
            raise ValueError("coefs must be finite, of shape (n_states, n_outputs, n_inputs).")
        self.intercepts_, self.covariances_ = noise.means_, noise.covariances_
        self.coefs_ = slopes.reshape(*noise.means_.shape, -1)

    def _not_telling(self) -> tuple[str, ...]:
        return ("covariances_init",) * (self.covariance_type == "tied")

    def _columns(self, X: Any) -> tuple[list[int], list[int]]:
        outputs = positions(X, self.outputs)
        others = [column for column in range(width(X)) if column not in outputs]
        inputs = others if self.inputs is None else positions(X, self.inputs)
        if not inputs or set(inputs) & set(outputs):
            raise ValueError("Regression needs input columns other than its outputs; see Lags.")
        return outputs, inputs

    def encode(self, X: Any) -> Floats:
        """Give the outputs and then the inputs, as floats."""
        outputs, inputs = self._columns(X)
        shape = len(outputs), len(inputs)
        if "coefs_" not in vars(self):
            self._n_outputs = len(outputs)
        elif self.coefs_.shape[1:] != shape:
            raise ValueError(f"X has {shape} outputs and inputs, not {self.coefs_.shape[1:]}.")
        return as_floats(encode_columns(as_floats, X, outputs + inputs))

    def _stacked(self) -> Floats:
        return covariance.stack(self.covariance_type, self.covariances_, *self.intercepts_.shape)

    def _means(self, X: Floats) -> Floats:
        """Predict the outputs, in the shape (n_states, n_outputs, n_steps)."""
        inputs = X[:, self.coefs_.shape[1] :]
        means: Floats = self.coefs_ @ inputs.T + self.intercepts_[:, :, None]
        return means

    def _partial_rows(self, X: Floats) -> tuple[Any, Ints]:
        """Tell which rows are whole, and list those that lack only some outputs."""
        gaps, m = np.isnan(X.T), self.coefs_.shape[1]
        whole = ~gaps.any(axis=0)
        return whole, np.flatnonzero(~(whole | gaps[m:].any(axis=0) | gaps[:m].all(axis=0)))

    def initialize(self, X: Floats, n_states: int, rng: np.random.Generator) -> None:
        """Start from the given values, or else from clusters of one regression's residuals."""
        m = self.__dict__.pop("_n_outputs", None) or len(positions(X, self.outputs))
        noise = Gaussian(self.covariance_type)
        noise.initialize(self._residuals(X, m)[0], 1, rng)
        shape = covariance.public_shape(self.covariance_type, n_states, m)
        self.covariances_, self._floor = np.full(shape, noise.covariances_), noise._floor
        self._origins = np.tile(column_means(X), (n_states, 1))
        self.intercepts_ = self._origins[:, :m].copy()
        self.coefs_ = np.zeros((n_states, m, X.shape[1] - m))
        self.update(self.statistics(X, np.ones((len(X), n_states))))
        if not self._is_given():
            self.fit_labels(X, cluster(self.features(X), n_states, rng), n_states, rng)
        self._adopt()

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
        stacked, m = self._stacked(), self.coefs_.shape[1]
        residuals = X[:, :m].T - self._means(X)
        whiteners, log_scales = covariance.whiten(stacked)
        white = whiteners * residuals if stacked.shape[2] == 1 else whiteners @ residuals
        constants = log_scales[:, None] - m * math.log(2 * math.pi) / 2
        whole, partial = self._partial_rows(X)
        out = np.where(whole, constants - np.square(white).sum(axis=1) / 2, 0)
        for k in range(len(out)) if len(partial) else ():
            for part in condition(residuals[k].T[partial], np.zeros((1, m)), stacked[k, None]):
                falls = part.distances + part.log_determinants + part.n_seen * math.log(2 * math.pi)
                out[k, partial[part.rows]] = -falls[:, 0] / 2
        return out.T

    def statistics(self, X: Floats, weights: Floats) -> Statistics:
        """Give the weighted moments of the outputs and inputs together."""
        (whole, partial), m = self._partial_rows(X), self.coefs_.shape[1]
        if weights.shape != (len(X), len(self.coefs_)) or X.shape[1] != self._origins.shape[1]:
            raise ValueError("X and weights do not fit the numbers of features and states.")
        rows, shares = X.compress(whole, axis=0), weights.compress(whole, axis=0)
        counts, sums, squares = moments(rows, shares, self._origins, True)
        for k, means in enumerate(self._means(X[partial])) if len(partial) else ():
            residuals = X[partial, :m] - means.T
            for part in condition(residuals, np.zeros((1, m)), self._stacked()[k, None]):
                rows, shares = X[partial[part.rows]], weights[partial[part.rows], k]
                rows[:, :m] = means.T[part.rows] + part.filled[:, 0]
                rows -= self._origins[k]
                leftover = np.tensordot(shares, part.leftover[:, 0], 1)
                counts[k] += shares.sum()
                sums[k] += shares @ rows
                squares[k] += rows.T * shares @ rows
                squares[k, :m, :m] += leftover * np.eye(m) if leftover.shape[1] == 1 else leftover
        return {"counts": counts, "sums": sums, "squares": squares}

    def update(self, stats: Statistics) -> None:
        """Solve each state's weighted least squares. A state without any weight stays as it is."""
        m, counts = self.coefs_.shape[1], np.maximum(stats["counts"], 1e-300)
        filled = (counts > EMPTY)[:, None]
        shift = stats["sums"] / counts[:, None]
        spread = stats["squares"] / counts[:, None, None] - shift[:, :, None] * shift[:, None]
        y, x = np.hsplit(self._origins + shift, [m])
        xx, yx = spread[:, m:, m:], spread[:, :m, m:]
        if self._held_share("intercepts"):  # Then the lines turn about the intercepts.
            xx = xx + x[:, :, None] * x[:, None]
            yx = yx + (y - self.intercepts_)[:, :, None] * x[:, None]
        # Scaling lets one small ridge cope with constant and repeated inputs in any unit.
        unit = np.sqrt(stats["squares"].diagonal(0, 1, 2)[:, None, m:] / counts[:, None, None])
        unit = np.where(unit > 0, unit, 1)
        solved = np.linalg.solve(xx / unit / unit.mT + 1e-12 * np.eye(x.shape[1]), (yx / unit).mT)
        coefs = self._unless_held("coefs", np.where(filled[:, None], solved.mT / unit, self.coefs_))
        best = y - (coefs @ x[:, :, None])[:, :, 0]
        intercepts = self._unless_held("intercepts", np.where(filled, best, self.intercepts_))

        residual = np.concatenate((np.broadcast_to(np.eye(m), (len(x), m, m)), -coefs), axis=2)
        bias = (best - intercepts)[:, :, None]
        noise, old = residual @ spread @ residual.mT + bias * bias.mT, self._stacked()
        noise = covariance.variances(noise)[:, :, None] if old.shape[2] == 1 else noise
        noise = np.where(filled[:, None], noise, old)
        self.intercepts_, self.coefs_ = intercepts, coefs
        self.covariances_ = covariance.estimate(self.covariance_type, noise, counts, self._floor)

    def n_states(self) -> int:
        """Give the number of states."""
        return len(self._fitted("coefs_"))

    def _state_arrays(self, n_states: int) -> list[str]:
        """Name the attributes whose first axis runs over the states."""
        return ["intercepts_", "coefs_"] + ["covariances_"] * (self.covariance_type != "tied")

    def _free_values(self) -> dict[str, int]:
        """Count the free values in each parameter."""
        free = covariance.count_free(self.covariance_type, *self.intercepts_.shape)
        return super()._free_values() | {"covariances": free}

    def _axes(self, states: Sequence[Any], columns: pd.Index) -> Axes:
        """Label the parameters by the outputs and inputs."""
        outputs, inputs = (columns[at] for at in self._columns(pd.DataFrame(columns=columns)))
        return super()._axes(states, outputs) | {"coefs": [states, outputs, inputs]}

    def sample(self, states: Ints, rng: np.random.Generator) -> Any:
        """Refuse, since the inputs are not modelled."""
        raise NotImplementedError("Regression cannot be sampled: it does not model its inputs.")

    def marginals(self, X: pd.DataFrame) -> dict[Any, Any]:
        """Give each output's normal distribution at each row's inputs."""
        means, scales = (
            self._means(self.encode(X)).T,
            np.sqrt(covariance.variances(self._stacked())),
        )
        outputs = enumerate(X.columns[self._columns(X)[0]])
        return {label: scipy_stats.norm(means[:, j], scales[:, j]) for j, label in outputs}
