"""Distances from the states' means, and weighted moments: the arithmetic of normal densities.

Each row is centred before it is squared, so an offset costs no precision.
"""

import numpy as np

from hmmkit.engine import simd
from hmmkit.engine.arrays import Floats, in_rows
from hmmkit.engine.buffers import buffer
from hmmkit.engine.jit import kernel
from hmmkit.engine.tiles import STEPS, scratch, turn, unturn

_WIDTH = 4 * simd.NATIVE
_LANES, _ROWS = (0,) * _WIDTH, _WIDTH * STEPS
_get, _put, _spread = simd.of_width(_WIDTH)


def log_kernel(
    X: Floats, means: Floats, whiteners: Floats, constants: Floats | float | None, dofs: Floats
) -> tuple[Floats, bool]:
    """Give each state's log-density for rows without gaps, and tell if any is NaN.

    `whiteners` are the stacked inverse Cholesky factors, and `constants` the log-densities at the
    mean for an identity covariance; with None, only minus half the squared distance is given. If
    there are `dofs`, the distance enters as in Student's t.
    """
    n_states, n = means.shape
    if X.shape[1:] != (n,):
        raise ValueError(f"X has {X.shape[-1]} features, but the emission is expecting {n}.")
    if whiteners.shape[:2] != (n_states, n) or len(dofs) not in (0, n_states):
        raise ValueError("The shapes of the parameters do not fit together.")
    peaks = np.empty(n_states)
    peaks[:] = 0 if constants is None else constants
    out = buffer((len(X) + -len(X) % (8 * STEPS), n_states))  # Padded as `unturn` needs.
    X, means = np.ascontiguousarray(X, float), np.ascontiguousarray(means, float)
    has_gaps = _log_kernel(X, means, whiteners, peaks, constants is not None, dofs, out)
    return out[: len(X)], has_gaps


@kernel
def _log_kernel(
    X: Floats,
    means: Floats,
    whiteners: Floats,
    constants: Floats,
    scaled: bool,
    dofs: Floats,
    out: Floats,
) -> bool:
    (n_states, n), full = means.shape, whiteners.shape[2] > 1
    for k in range(n_states if scaled else 0):
        for d in range(n):
            constants[k] += np.log(whiteners[k, d, d * full])
    tile, centred, results = scratch(n * _ROWS), scratch(n * _WIDTH), scratch(n_states * _ROWS)
    gaps = simd.full(_LANES, 0.0)
    for begin in range(0, len(X), _ROWS):
        turn(X, begin, STEPS, tile, 0, n, _WIDTH)
        for k in range(n_states):
            for t in range(min(STEPS, len(X) - begin)):
                squares = simd.full(_LANES, 0.0)
                for d in range(n):
                    diagonal = (k * n + d) * whiteners.shape[2] + d * full
                    value = _get(tile, t * n + d) - means[k, d]
                    white = value * _spread(whiteners, diagonal)
                    if full:
                        _put(centred, d, value)
                        for e in range(d):
                            white += _get(centred, e) * _spread(whiteners, diagonal - d + e)
                    squares += white * white
                gaps += squares
                if len(dofs):
                    squares = simd.log(squares * (1 / dofs[k]) + 1.0) * (dofs[k] + n)
                _put(results, t * n_states + k, constants[k] - squares * 0.5)
        unturn(out, begin, STEPS, results, 0, n_states, _WIDTH)
    return not simd.within(gaps, -np.inf, np.inf)


def moments(
    X: Floats, weights: Floats, origins: Floats, full: bool
) -> tuple[Floats, Floats, Floats]:
    """Sum the weights, and the weighted first and second moments about each state's origin.

    The second have the shape (n_states, n_features, n_features), or a last axis of 1 unless `full`.
    """
    n_states, n = origins.shape
    if X.shape[1:] != (n,) or weights.shape != (len(X), n_states):
        raise ValueError("X and weights do not fit the numbers of features and states.")
    sums = np.zeros(n_states), np.zeros((n_states, n)), np.zeros((n_states, n, n if full else 1))
    _add_moments(in_rows(X), in_rows(weights), in_rows(origins), *sums)
    return sums


@kernel
def _add_moments(
    X: Floats, weights: Floats, origins: Floats, counts: Floats, sums: Floats, squares: Floats
) -> None:
    (n_states, n), full = origins.shape, squares.shape[2] > 1
    tile, shares = scratch(n * _ROWS), scratch(n_states * _ROWS)
    centred, weighted = scratch(n * _ROWS), scratch(_ROWS)
    zero = simd.full(_LANES, 0.0)
    for begin in range(0, len(X), _ROWS):
        turn(X, begin, STEPS, tile, 0, n, _WIDTH)
        turn(weights, begin, STEPS, shares, 0, n_states, _WIDTH)
        for k in range(n_states):
            for d in range(n):
                mass = first = second = zero
                for t in range(STEPS):
                    share, value = (
                        _get(shares, t * n_states + k),
                        _get(tile, t * n + d) - origins[k, d],
                    )
                    mass += share
                    first += share * value
                    second += share * value * value
                if d == 0:
                    counts[k] += simd.total(mass)
                sums[k, d] += simd.total(first)
                squares[k, d, d * full] += simd.total(second)
                for t in range(STEPS * full):
                    value = _get(tile, t * n + d) - origins[k, d]
                    _put(centred, d * STEPS + t, value)
                    _put(weighted, t, value * _get(shares, t * n_states + k))
                for e in range(d * full):
                    second = zero
                    for t in range(STEPS):
                        second += _get(weighted, t) * _get(centred, e * STEPS + t)
                    squares[k, e, d] = squares[k, d, e] = squares[k, d, e] + simd.total(second)
