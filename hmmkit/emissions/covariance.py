"""The four forms of covariance, and the floor that keeps them away from zero.

Inside, covariances are stacked: of shape (n_states, n_features, n_features), or with a last axis of
1 for diagonals alone.
"""

import math

import numpy as np

from hmmkit.engine.arrays import Floats
from hmmkit.engine.jit import kernel

_ENOUGH = 1000  # Values that show a quantile well enough for a floor.


def public_shape(kind: str, n_states: int, n_features: int) -> tuple[int, ...]:
    """Give the shape that scikit-learn's GaussianMixture uses for a covariance type."""
    shapes = {
        "full": (n_states, n_features, n_features),
        "diag": (n_states, n_features),
        "tied": (n_features, n_features),
        "spherical": (n_states,),
    }
    if kind not in shapes:
        raise ValueError(f"covariance_type must be one of {list(shapes)}, not {kind!r}.")
    return shapes[kind]


def stack(kind: str, covariances: Floats, n_states: int, n_features: int) -> Floats:
    """Convert from the public shape. Users may assign anything, and kernels trust the result."""
    shape = public_shape(kind, n_states, n_features)
    if covariances.shape != shape:
        if n_features > 1 or covariances.size != math.prod(shape):
            raise ValueError(
                f"{kind!r} covariances have the shape {shape}, not {covariances.shape}."
            )
        covariances = covariances.reshape(shape)
    if kind == "tied":
        return covariances[None].repeat(n_states, axis=0)
    if kind == "spherical":
        return covariances[:, None, None].repeat(n_features, axis=1)
    return covariances if kind == "full" else covariances[:, :, None]


def variances(stacked: Floats) -> Floats:
    """Give the diagonals, of shape (n_states, n_features)."""
    return stacked[:, :, 0] if stacked.shape[2] == 1 else stacked.diagonal(0, 1, 2)


def count_free(kind: str, n_states: int, n_features: int) -> int:
    """Count the free values."""
    size = math.prod(public_shape(kind, n_states, n_features))
    return size * (n_features + 1) // (2 * n_features) if kind in ("full", "tied") else size


def whiten(stacked: Floats) -> tuple[Floats, Floats]:
    """Give the inverse Cholesky factors, stacked, and the logarithms of their determinants.

    A matrix that is not positive definite gives NaN.
    """
    found = np.zeros(stacked.shape), np.zeros(len(stacked))
    _eliminate(np.array(stacked, float, order="C"), *found)
    return found


@kernel
def _eliminate(left: Floats, whiteners: Floats, log_scales: Floats) -> None:
    """Do Gaussian elimination, in less time than it takes to call LAPACK on small matrices."""
    n_states, n, last = left.shape
    for k in range(n_states):
        for d in range(n):
            diagonal = d if last > 1 else 0
            pivot = left[k, d, diagonal] if left[k, d, diagonal] > 0 else np.nan
            whiteners[k, d, diagonal] = 1
            # Eliminating this column turns the identity into the inverse factor.
            for row in range(d + 1, last):
                ratio = left[k, row, d] / pivot
                for e in range(d + 1):
                    whiteners[k, row, e] -= ratio * whiteners[k, d, e]
                for e in range(d + 1, row + 1):
                    left[k, row, e] -= ratio * left[k, e, d]
            for e in range(diagonal + 1):
                whiteners[k, d, e] /= math.sqrt(pivot)
            log_scales[k] -= math.log(pivot) / 2


def estimate(kind: str, scatter: Floats, counts: Floats, floor: Floats) -> Floats:
    """Give the most likely covariances above `floor`, in the public shape, from stacked ones."""
    if kind == "spherical":
        return np.asarray(np.maximum(scatter.mean(axis=(1, 2)), floor.min()))
    if kind == "tied":
        counts = counts + 1e-300
        scatter = (scatter.T @ (counts / counts.sum())).T[None]
    if scatter.shape[2] == 1:
        floored = np.maximum(scatter, floor[:, None])
    else:
        least = np.maximum(floor, 1e-11 * variances(scatter))[:, :, None]
        floored = (scatter + scatter.mT) / 2
        if math.isnan(whiten(floored - least * np.eye(len(floor)))[1].sum()):
            # In units of the floor, no direction may have a variance below 1.
            unit = np.sqrt(least)
            values, vectors = np.linalg.eigh(scatter / (unit * unit.mT))
            lift = unit * vectors * np.sqrt(np.maximum(1 - values, 0))[:, None]
            floored += lift @ lift.mT
    return floored[0] if kind == "tied" else floored[:, :, 0] if kind == "diag" else floored


def _quantile(values: Floats, share: float) -> float:
    some = np.sort(values[:: 1 + len(values) // _ENOUGH])
    return float(some[int(share * len(some))])


def measure(X: Floats, changes: Floats) -> tuple[Floats, Floats, Floats]:
    """Give each column's mean, variance, and the least variance that a state may have.

    The floor follows the noise between neighbouring rows, which neither outliers nor distant
    states inflate. For rounded data it is the variance of the rounding, so that no state gains
    by shrinking onto one repeated value. A column that is constant in `X` goes by its usual change
    in all the data, if it has any.
    """
    found = np.empty((3, X.shape[1]))
    for d, column in enumerate(X.T):
        values = column[~np.isnan(column)]
        moves = np.abs(values[1:] - values[:-1])
        moves = moves[moves > 0]
        if not len(moves):
            level = values[0] if len(values) else 0.0
            variance = changes[d] ** 2 or 1e3 * max(level**2, 1.0)
            found[:, d] = level, 1e-6 * variance, 1e-6 * variance
            continue
        mean = values.sum() / len(values)
        variance, noise = np.square(values - mean).sum() / len(values), _quantile(moves, 0.1)
        if noise < 1e-140:
            raise ValueError(f"Column {d} varies by less than 1e-140, too little to square.")
        some = np.sort(values[:: 1 + len(values) // _ENOUGH])
        spacing, rounding = (some[1:] - some[:-1])[some[1:] > some[:-1]], 0.0
        if len(spacing) < 0.8 * len(some):
            rounding = min(
                _quantile(spacing if len(spacing) else moves, 0.25) ** 2 / 12, 1e-3 * variance
            )
        found[:, d] = mean, variance, max(1e-4 * min(noise**2, variance), rounding)
    return found[0], found[1], found[2]
