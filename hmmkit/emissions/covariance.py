"""The four forms of covariance, kept above a floor.

Inside, covariances are stacked: of shape (n_states, n_features, n_features), or with a last axis of
1 for diagonals alone.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from hmmkit.engine.arrays import Floats, Ints, Mask
from hmmkit.model.component import Component
from hmmkit.model.parameter import Parameter

LOG_PEAK = -0.5 * math.log(2 * math.pi)  # Of a standard normal density.
MOST_FEATURES = 2000  # Of a full covariance, whose memory grows with the square and time faster.
_LARGEST_CONDITION = 1e11
# So few steps can lie close by chance, and give a state this share of the usual variance.
_STEPS_PER_VALUE, _NARROW = 4, 0.2


def declarations(axis: str) -> dict[str, Parameter]:
    """Declare each type of covariance with the shape that scikit-learn's GaussianMixture uses."""
    return {
        "full": Parameter("covariances", ("state", axis, axis), "covariance"),
        "diag": Parameter("covariances", ("state", axis), "positive"),
        "tied": Parameter("covariances", (axis, axis), "covariance"),
        "spherical": Parameter("covariances", ("state",), "positive"),
    }


def unknown_type(kind: object) -> ValueError:
    """Make the error for a wrong `covariance_type`."""
    return ValueError(f"covariance_type must be one of {list(declarations(''))}, not {kind!r}.")


def type_of(means: ArrayLike, covariances: ArrayLike) -> str:
    """Tell diagonal covariances from full ones by their shape, and refuse what could be either."""
    shape = np.shape(means)
    if len(shape) < 2 or shape[1] == 1 or np.ndim(covariances) == 3:
        return "full"
    if np.shape(covariances) != shape or shape[0] == shape[1]:
        raise ValueError(
            f"covariances of the shape {np.shape(covariances)} are not full ones. Give their "
            'covariance_type: "diag", "tied" or "spherical".'
        )
    return "diag"


def from_variances(kind: str, variances: Floats, n_states: int, n_rows: int) -> Floats:
    """Give every state the same variances and no correlation, in the public shape."""
    if kind in ("diag", "spherical"):
        return np.array([variances if kind == "diag" else variances.mean()] * n_states)
    if len(variances) > min(max(n_rows, 100), MOST_FEATURES):
        raise ValueError(
            f"X has {len(variances):,} features, too many for a {kind} covariance: the limit is "
            f'{MOST_FEATURES:,}, and no more than there are steps. Use "diag", or pass X.T if '
            "the steps are its columns."
        )
    return np.diag(variances) if kind == "tied" else np.array([np.diag(variances)] * n_states)


def stack(kind: str, covariances: Floats, n_states: int, n_features: int) -> Floats:
    """Convert from the public shape. Users may assign anything, and kernels trust the result."""
    covariances = np.asarray(covariances, float)
    last = n_features if kind in ("full", "tied") else 1
    shape = 1 if kind == "tied" else n_states, 1 if kind == "spherical" else n_features, last
    if covariances.size != shape[0] * shape[1] * last:
        raise ValueError(
            f"{kind!r} covariances of {n_states} states and {n_features} features cannot have the "
            f"shape {covariances.shape}."
        )
    stacked = covariances.reshape(shape)
    if kind == "tied":
        return stacked.repeat(n_states, axis=0)
    return stacked.repeat(n_features, axis=1) if kind == "spherical" else stacked


def unstack_slopes(kind: str, slopes: Floats) -> Floats:
    """Turn derivatives by stacked covariances into those by the public ones."""
    axes = {"full": (), "diag": (2,), "tied": (0,), "spherical": (1, 2)}
    return np.asarray(slopes.sum(axis=axes[kind]))


def variances(stacked: Floats) -> Floats:
    """Give the diagonals, of shape (n_states, n_features)."""
    return stacked[:, :, 0] if stacked.shape[2] == 1 else stacked.diagonal(0, 1, 2)


def whiten(stacked: Floats) -> Floats:
    """Give the inverse Cholesky factors, stacked."""
    if stacked.shape[2] == 1:
        flat = stacked.ravel()
        if flat[flat.argmin()] > 0:
            return np.ascontiguousarray(stacked**-0.5)
    else:
        try:
            # Scaling first keeps the inverse accurate when the columns differ in unit.
            scales = np.sqrt(np.abs(variances(stacked)))[:, None]
            inverses = np.linalg.inv(np.linalg.cholesky(stacked) / scales.mT)
            return np.ascontiguousarray(inverses * np.tri(stacked.shape[1]) / scales)
        except np.linalg.LinAlgError:
            pass
    raise ValueError("covariances must be symmetric and positive definite.")


def precisions(stacked: Floats) -> Floats:
    """Give the inverses as full matrices, of shape (n_states, n_features, n_features)."""
    whiteners = whiten(stacked)
    if stacked.shape[2] == 1:
        return whiteners**2 * np.eye(stacked.shape[1])
    return whiteners.mT @ whiteners


def draw(stacked: Floats, states: Ints, rng: np.random.Generator) -> Floats:
    """Draw normal noise of shape (n_steps, n_features), with each state's covariance."""
    noise = rng.standard_normal((len(states), stacked.shape[1]))
    if stacked.shape[2] == 1:
        noise *= np.sqrt(stacked[:, :, 0]).take(states, axis=0)
        return noise
    for state, factor in enumerate(np.linalg.cholesky(stacked)):
        rows = np.flatnonzero(states == state)
        noise[rows] = noise.take(rows, axis=0) @ factor.T
    return noise


def estimate(owner: Component, kind: str, scatter: Floats, counts: Floats, floor: Floats) -> Floats:
    """Give the most likely covariances above `floor`, in the public shape, from stacked ones."""
    if kind == "tied":
        scatter = (scatter.T @ ((counts + 1e-300) / (counts + 1e-300).sum())).T[None]
    elif "covariances" in owner.ties_:
        sizes = counts[:, None, None] + 1e-300
        scatter = owner.pooled("covariances", scatter * sizes) / owner.pooled("covariances", sizes)
    if kind == "spherical":
        return np.asarray(np.maximum(scatter.mean(axis=(1, 2)), floor.min()))
    floored = np.maximum(scatter, floor[:, None]) if scatter.shape[2] == 1 else lift(scatter, floor)
    return floored[0] if kind == "tied" else floored[:, :, 0] if kind == "diag" else floored


def _least(stacked: Floats, floor: Floats) -> Floats:
    return np.asarray(np.maximum(floor, variances(stacked) / _LARGEST_CONDITION)[:, :, None])


def lift(scatter: Floats, floor: Floats) -> Floats:
    """In units of the floor, raise the variance in every direction to at least 1."""
    least, symmetric = _least(scatter, floor), (scatter + scatter.mT) / 2
    try:
        np.linalg.cholesky(symmetric - least * np.eye(len(floor)))
    except np.linalg.LinAlgError:
        unit = np.sqrt(least)
        values, vectors = np.linalg.eigh(scatter / (unit * unit.mT))
        raised = unit * vectors * np.sqrt(np.maximum(1 - values, 0))[:, None]
        symmetric += raised @ raised.mT
    return symmetric


def collapsed(stacked: Floats, floor: Floats, counts: Floats, n_coefs: int) -> Mask:
    """Mark the states at the floor, and the narrow ones with few steps for each mean's `n_coefs`.

    Constant and collinear columns put every state at the floor, and say nothing against any.
    """
    least = _least(stacked, floor)
    ratios: Floats
    if stacked.shape[2] == 1:
        ratios = np.sort((stacked / least)[:, :, 0], axis=1)
    else:
        ratios = np.linalg.eigvalsh(stacked / np.sqrt(least) / np.sqrt(least.mT)).astype(float)
    directions = (ratios < 1.5).sum(axis=1)
    narrow = (ratios < _NARROW * (counts @ ratios) / counts.sum()).any(axis=1)
    few = counts < _STEPS_PER_VALUE * (n_coefs + stacked.shape[2])
    return np.asarray((directions > directions.min()) | (narrow & few))
