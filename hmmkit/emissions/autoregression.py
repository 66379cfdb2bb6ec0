"""A series as a linear function of its own past."""

from collections.abc import Hashable
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import solve_discrete_lyapunov

from hmmkit.checks import check_count
from hmmkit.data.clustering import cluster, standardise
from hmmkit.data.sequences import lagged_columns
from hmmkit.data.tables import Table, as_floats
from hmmkit.emissions import covariance, gaussian_sums, hamilton
from hmmkit.emissions.base import Marginal
from hmmkit.emissions.blend import Recursive
from hmmkit.emissions.regression import Regression
from hmmkit.engine.arrays import Array, Floats, Ints, in_rows
from hmmkit.engine.jit import kernel
from hmmkit.model.component import Labels, Statistics

_MOST_LAGS = 2000  # Of all columns together; the statistics grow with their square.


class Autoregression(Regression):
    """Each state predicts all columns from their last `order` rows, with normal noise.

    The likelihood is conditional on the first `order` rows of each sequence, and again on those
    after a gap.

    Parameters
    ----------
    order : int, default=1
    form : {"intercept", "mean"}, default="intercept"
        With "intercept", ``y[t] = c[s[t]] + Σ A[s[t], k] y[t - k] + noise``, so the level drifts
        to a new state's. With "mean" it jumps there:
        ``y[t] - c[s[t]] = Σ A[s[t], k] (y[t - k] - c[s[t - k]]) + noise``. That takes
        ``n_states ** order`` times the work.
    covariance_type : {"full", "diag", "tied", "spherical"}, default="full"
    intercepts_init, coefs_init, covariances_init : array, optional
        Starting values, shaped as the attributes; for one column, its axis may be left out.

    Attributes
    ----------
    intercepts_ : ndarray of shape (n_states, n_features)
        The ``c`` above, so with ``form="mean"`` the states' means.
    coefs_ : ndarray of shape (n_states, n_features, order * n_features)
        All columns at lag 1, then all at lag 2, and so on.
    covariances_ : ndarray
        Shaped as in `Gaussian`.

    References
    ----------
    Hamilton (1989). A new approach to the economic analysis of nonstationary time series and the
    business cycle.
    Krolzig (1997). Markov-Switching Vector Autoregressions.
    """

    outputs, inputs = slice(None), ()
    reads_names = False

    def __init__(
        self,
        order: int = 1,
        form: str = "intercept",
        covariance_type: str = "full",
        *,
        intercepts_init: ArrayLike | None = None,
        coefs_init: ArrayLike | None = None,
        covariances_init: ArrayLike | None = None,
    ) -> None:
        self.order = order
        self.form = form
        self.covariance_type = covariance_type
        self.intercepts_init = intercepts_init
        self.coefs_init = coefs_init
        self.covariances_init = covariances_init

    @classmethod
    def from_params(
        cls, intercepts: ArrayLike, coefs: ArrayLike, covariances: ArrayLike, **settings: object
    ) -> Self:
        """Build from known values and the other settings. The order follows from `coefs`."""
        built = super().from_params(intercepts, coefs, covariances, **settings)
        n_features, n_lags = built.coefs_.shape[1:]
        built.order = settings.get("order", n_lags // n_features)  # type: ignore[assignment]
        if built.lookback * n_features != n_lags:
            raise ValueError(f"coefs needs {built.order} lags of each of {n_features} columns.")
        return built

    @property
    def lookback(self) -> int:  # type: ignore[override]
        """The order."""
        if self.form not in ("intercept", "mean"):
            raise ValueError(f'form must be "intercept" or "mean", not {self.form!r}.')
        return check_count("order", self.order, 1, _MOST_LAGS)

    @property
    def memory(self) -> int:  # type: ignore[override]
        """How many earlier states a density depends on."""
        return self.lookback if self.form == "mean" else 0

    def memoryless(self) -> Self:
        """Give a copy of the intercept form."""
        twin = self.twin()
        twin.form = "intercept"
        return twin

    def encode(self, X: Table) -> Floats:
        """Encode the rows of one sequence."""
        return self.encode_steps(X, np.arange(X.shape[0]))

    def encode_steps(self, X: Table, ages: Ints) -> Floats:
        """Give each row and then the rows before it, as floats."""
        values, known = as_floats(X), vars(self).get("n_outputs_")
        if known not in (None, found := values.shape[1]):
            raise ValueError(f"X has {found} features, but Autoregression is expecting {known}.")
        check_count("order times the number of columns", self.lookback * found, 1, _MOST_LAGS)
        return np.hstack((values, lagged_columns(values, ages, self.order)))

    def _regression(self) -> Regression:
        """Give the regression on the lags that has a state for each of the log-likelihoods."""
        return hamilton.by_history(self) if self.memory else self

    def _start(self, X: Floats, n_states: int, rng: np.random.Generator) -> None:
        if np.isnan(X).any(axis=1).all():
            raise ValueError(
                f"Autoregression of order {self.order} needs runs of at least {self.order + 1} "
                "rows without a gap."
            )
        if self.memory:
            levels = standardise(X[:, : self.n_outputs_])
            self.fit_labels(X, cluster(levels, n_states, rng), n_states, rng)
        else:
            super()._start(X, n_states, rng)

    def features(self, X: Floats) -> Floats:
        """Give those of a regression, or the values themselves if states are levels."""
        return standardise(X[:, : self.n_outputs_]) if self.memory else super().features(X)

    def fit_labels(self, X: Floats, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Fit to labelled rows, which are consecutive if the earlier states matter."""
        if self.memory:
            hamilton.fit_labels(self, X, labels, rng)
        else:
            super().fit_labels(X, labels, n_states, rng)

    def log_likelihood(self, X: Floats) -> Floats:
        """Give the log-density of each row in each state or run of states, given its lags."""
        return Regression.log_likelihood(self._regression(), X)

    def statistics(self, X: Floats, weights: Floats) -> Statistics:
        """Give the weighted moments of the rows and their lags together."""
        return Regression.statistics(self._regression(), X, weights)

    def update(self, stats: Statistics) -> None:
        """Solve the weighted least squares."""
        hamilton.update(self, stats) if self.memory else super().update(stats)

    def _earlier_rows(self, states: Ints, constants: Floats, rng: np.random.Generator) -> Floats:
        """Draw the lags of first rows from their states' own long run, where there is one."""
        m, d = self.coefs_.shape[1:]
        lags = self.origins_[states, m:] * (not self.memory)
        for k, (step, noise) in enumerate(zip(*gaussian_sums.companions(self), strict=True)):
            if (first := states == k).any() and np.abs(np.linalg.eigvals(step)).max() < 1 - 1e-9:
                mean = np.linalg.solve(np.eye(d) - step, np.pad(constants[k], (0, d - m)))
                spread = solve_discrete_lyapunov(step, noise)
                lags[first] = rng.multivariate_normal(mean, spread, first.sum(), "ignore")
        return lags

    def _simulate(self, kept: Floats, states: Ints, ages: Ints, rng: np.random.Generator) -> Floats:
        """Draw the values that are NaN in `kept`."""
        levels = self.intercepts_ * bool(self.memory)
        constants = self.intercepts_ - levels
        values = constants[states] + covariance.draw(self._stacked(), states, rng)
        lags = self._earlier_rows(states[ages == 0], constants, rng)
        steps = np.array((states, ages), np.intp)
        _recur(values, in_rows(kept - levels[states]), steps, in_rows(self.coefs_), in_rows(lags))
        return np.where(np.isnan(kept), values + levels[states], kept)

    def sample(self, states: Ints, rng: np.random.Generator) -> Floats:
        """Draw one sequence of shape (n_steps, n_features)."""
        blank = np.full((len(states), self.n_outputs_), np.nan)
        return self._simulate(blank, states, np.arange(len(states)), rng)

    def fill(
        self, X: pd.DataFrame, states: Ints, ages: Ints, rng: np.random.Generator
    ) -> dict[Hashable, Array]:
        """Draw sequences that go on from their first `order` rows, where those are given."""
        kept = np.where(ages[:, None] < self.order, as_floats(X), np.nan)
        return dict(zip(X.columns, self._simulate(kept, states, ages, rng).T, strict=True))

    def marginals(self, X: pd.DataFrame) -> dict[Hashable, Marginal]:
        """Give each column's distribution given the rows before, and the way to look further."""
        ages = X.index.to_numpy() if X.index.dtype.kind == "i" else np.arange(len(X))
        rows, regression = self.encode_steps(X, ages), self._regression()
        unroll = partial(gaussian_sums.unroll, regression, rows, list(X.columns))
        steps = zip(X.columns, regression._normals(rows), strict=True)
        return {label: Recursive(unroll, normal) for label, normal in steps}

    def axis_labels(self, columns: pd.Index) -> dict[str, Labels]:
        """Label the parameters by the columns and their lags."""
        lags = [f"{column}[t-{lag}]" for lag in range(1, self.order + 1) for column in columns]
        return {"output": columns, "input": lags}


@kernel
def _recur(values: Floats, kept: Floats, steps: Ints, coefs: Floats, earlier: Floats) -> None:
    """Add to each row its state's function of the rows before. `steps` has states and ages."""
    m, d, sequence = coefs.shape[1], coefs.shape[2], -1
    for t in range(len(values)):
        state, age = steps[0, t], steps[1, t]
        sequence += age == 0
        for i in range(m):
            for j in range(d):
                lag = j // m + 1
                before = values[t - lag, j % m] if lag <= age else earlier[sequence, j - age * m]
                values[t, i] += coefs[state, i, j] * before
            if kept[t, i] == kept[t, i]:
                values[t, i] = kept[t, i]
