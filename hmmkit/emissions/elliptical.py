"""What the normal and Student's t distributions share."""

import math
from typing import Any

import numpy as np

from hmmkit.component import Statistics
from hmmkit.emissions import covariance
from hmmkit.emissions.family import EMPTY, Family
from hmmkit.emissions.quadratic import condition, log_kernel, moments
from hmmkit.engine.arrays import Array, Floats, Ints, add, in_rows
from hmmkit.engine.jit import kernel
from hmmkit.memo import derived

_LOG_PEAK = -0.5 * math.log(2 * math.pi)
_NO_DOFS: Floats = np.empty(0)
_NONE_HELD = np.empty(0, bool)


@kernel
def _centre(
    mass: Floats,
    sums: Floats,
    squares: Floats,
    counts: Floats,
    held: Array,
    means: Floats,
    stacked: Floats,
    origins: Floats,
    floor: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Give new means, the scatter about them and new origins, from moments about the old ones."""
    n_states, n, last = squares.shape
    means, scatter, moved = means.copy(), stacked.copy(), origins.copy()
    shifts, biases = np.empty(n), np.empty(n)
    for k in range(n_states):
        if not counts[k] > EMPTY:
            continue
        weight = max(mass[k], 1e-300)
        for d in range(n):
            shifts[d] = sums[k, d] / weight
            if not (len(held) and held[k]):
                means[k, d] = origins[k, d] + shifts[d]
            biases[d] = origins[k, d] + shifts[d] - means[k, d]
        for d in range(n):
            for e in range(last):
                other = e if last > 1 else d
                spread = squares[k, d, e] / weight - shifts[d] * shifts[other]
                scatter[k, d, e] = (spread + biases[d] * biases[other]) * (weight / counts[k])
            # Moments about a distant origin cancel. It moves rarely, to keep online sums valid.
            if shifts[d] ** 2 > 1e4 * scatter[k, d, min(d, last - 1)] + floor[d]:
                moved[k, d] = means[k, d]
    return means, scatter, moved


class Elliptical(Family):
    """A distribution with a mean and a covariance, whose density falls with the distance."""

    covariance_type: str
    means_: Floats
    covariances_: Floats
    _constant = ("_floor",)

    def _log_constant(self, n_seen: Any) -> Any:
        """Give the log-density at the mean, for an identity covariance."""
        return _LOG_PEAK * n_seen

    def _not_telling(self) -> tuple[str, ...]:
        return ("covariances_init",) * (self.covariance_type == "tied")

    def _dofs(self) -> Floats:
        return _NO_DOFS

    def _trust(self, weights: Floats, distances: Floats, n_seen: Any) -> tuple[Floats, Statistics]:
        """Give the weights with which rows enter the moments, and any further statistics."""
        return weights, {}

    def _stacked(self) -> Floats:
        stacked = np.asarray(self.covariances_, dtype=float)
        return covariance.stack(self.covariance_type, stacked, *self.means_.shape)

    @derived("covariances_")
    def _whiten(self) -> tuple[Floats, Floats]:
        return covariance.whiten(self._stacked())

    def survey(self, X: Any) -> Statistics | None:
        """Measure the columns' changes, since a sample may miss all those of a quiet one."""
        if self._is_given() or "means_" in vars(self):
            return None
        changes = np.fmax(np.abs(np.diff(self.encode(X).T)), 0)
        return {"sum": changes.sum(axis=1), "count": np.count_nonzero(changes, axis=1)}

    def prepare(self, found: Statistics) -> None:
        """Note each column's usual change."""
        self._changes = found["sum"] / np.maximum(found["count"], 1)

    def _set_defaults(self, X: Floats, n_states: int) -> None:
        shape = covariance.public_shape(self.covariance_type, n_states, X.shape[1])
        means, variances, self._floor = covariance.measure(
            X, self.__dict__.pop("_changes", np.zeros(X.shape[1]))
        )
        if self.covariance_type in ("full", "tied"):
            variances = np.diag(variances)
        self.means_ = means[None].repeat(n_states, axis=0)
        self.covariances_ = np.full(shape, variances.mean() if len(shape) == 1 else variances)
        self._origins = self.means_.copy()

    def _shaped(self, name: str, values: Floats) -> Floats:
        if name != "covariances":
            self._origins = super()._shaped(name, values).copy()
            return self._origins.copy()
        n_states, n_features = self.means_.shape
        stacked = covariance.stack(self.covariance_type, values, n_states, n_features)
        variances = covariance.variances(stacked)
        valid = variances.min() > 0
        if valid and stacked.shape[2] > 1:
            scaled = stacked / np.sqrt(variances[:, None]) / np.sqrt(variances[:, :, None])
            valid = np.allclose(scaled, scaled.mT) and np.linalg.eigvalsh(scaled).min() > 0
        if not valid:
            raise ValueError("covariances must be symmetric and positive definite.")
        self._floor = np.minimum(vars(self).get("_floor", np.inf), variances.min(axis=0))
        return values.reshape(covariance.public_shape(self.covariance_type, n_states, n_features))

    def _state_arrays(self, n_states: int) -> list[str]:
        """Name the attributes whose first axis runs over the states."""
        shared = ("_floor", "covariances_" if self.covariance_type == "tied" else None)
        return [name for name in super()._state_arrays(n_states) if name not in shared]

    def _free_values(self) -> dict[str, int]:
        """Count the free values in each parameter."""
        free = covariance.count_free(self.covariance_type, *self.means_.shape)
        return super()._free_values() | {"covariances": free}

    def _log_kernel(self, X: Floats, constants: Any, dofs: Floats) -> tuple[Floats, bool]:
        """Add the log-determinants to `constants`, or leave out both if these are None."""
        (whiteners, log_scales), means = self._whiten(), np.asarray(self.means_, dtype=float)
        if (
            X.shape[1:] != means.shape[1:]
            or whiteners.shape[:2] != means.shape
            or len(dofs) not in (0, len(means))
        ):
            raise ValueError(f"Rows of shape {X.shape[1:]} and the parameters do not fit together.")
        peaks = 0 * log_scales if constants is None else log_scales + constants
        return log_kernel(in_rows(X), means, whiteners, peaks, dofs)

    def log_likelihood(self, X: Floats) -> Floats:
        """Give each row's log-density in each state, with its missing values integrated out."""
        dofs = self._dofs()
        out, has_gaps = self._log_kernel(X, self._log_constant(X.shape[1]), dofs)
        if has_gaps:
            if np.isnan(self._whiten()[1]).any():
                raise ValueError("covariances must be symmetric and positive definite.")
            gaps = np.flatnonzero(np.isnan(X).any(axis=1))
            for part in condition(X[gaps], self.means_, self._stacked()):
                squares = part.distances
                if len(dofs):
                    squares = (dofs + part.n_seen) * np.log1p(squares / dofs)
                falls = (squares + part.log_determinants) / 2
                out[gaps[part.rows]] = self._log_constant(part.n_seen) - falls
        return out

    def statistics(self, X: Floats, weights: Floats) -> Statistics:
        """Give the weighted moments, with gaps filled by their conditional expectations."""
        fitting = self.means_.shape == self._origins.shape == (*weights.shape[1:], *X.shape[1:])
        if len(weights) != len(X) or not fitting:
            raise ValueError("X and weights do not fit the numbers of features and states.")
        stats = self._moments(X, weights)
        if not math.isnan(sum(stats["sums"][0].tolist())):
            return stats
        n_gaps = np.isnan(X).sum(axis=1)
        stats = self._moments(X[n_gaps == 0], weights[n_gaps == 0])
        partial = (n_gaps > 0) & (n_gaps < X.shape[1])
        weights = weights[partial]
        for part in condition(X[partial], self.means_, self._stacked()):
            shares = weights[part.rows]
            trusted, more = self._trust(shares, part.distances, part.n_seen)
            values = part.filled + (self.means_ - self._origins)
            product = "tk,tkd,tke->kde" if part.leftover.shape[3] > 1 else "tk,tkd,tkd->kd"
            squares = np.einsum(product, trusted, values, values).reshape(stats["squares"].shape)
            more["squares"] = squares + np.einsum("tk,tkde->kde", shares, part.leftover)
            more["sums"] = np.einsum("tk,tkd->kd", trusted, values)
            stats = add(stats, more | {"mass": trusted.sum(axis=0)})
        return stats

    def _moments(self, X: Floats, weights: Floats) -> Statistics:
        full = self.covariance_type in ("full", "tied")
        mass, sums, squares = moments(X, weights, self._origins, full)
        return {"mass": mass, "sums": sums, "squares": squares}

    def update(self, stats: Statistics) -> None:
        """Set the means and covariances. A state without any weight keeps its own."""
        counts = stats["counts" if "counts" in stats else "mass"]
        stacked, shape = self._stacked(), self.means_.shape
        if not (
            stats["squares"].shape == stacked.shape
            and stats["sums"].shape == self._origins.shape == shape
            and stats["mass"].shape + self._floor.shape == shape
            and counts.shape == shape[:1]
        ):
            raise ValueError("The statistics do not fit the numbers of features and states.")
        held = self._held and self._held.get("means_")
        self.means_, spread, self._origins = _centre(
            stats["mass"],
            stats["sums"],
            stats["squares"],
            counts,
            np.broadcast_to(held[0], len(counts)).copy() if held else _NONE_HELD,
            self._unless_held("means", np.asarray(self.means_, dtype=float)),
            stacked,
            self._origins,
            self._floor,
        )
        self.covariances_ = covariance.estimate(self.covariance_type, spread, counts, self._floor)

    def _draw_noise(self, states: Ints, rng: np.random.Generator) -> Floats:
        stacked = self._stacked()
        noise = rng.standard_normal((len(states), stacked.shape[1]))
        if stacked.shape[2] == 1:
            noise *= np.sqrt(stacked[:, :, 0]).take(states, axis=0)
            return noise
        for state, factor in enumerate(np.linalg.cholesky(stacked)):
            rows = np.flatnonzero(states == state)
            noise[rows] = noise.take(rows, axis=0) @ factor.T
        return noise

    def sample(self, states: Ints, rng: np.random.Generator) -> Floats:
        """Draw rows of shape (n_steps, n_features)."""
        return self.means_.take(states, axis=0) + self._draw_noise(states, rng)

    def _scale(self, column: int) -> Floats:
        return np.sqrt(covariance.variances(self._stacked())[:, column])
