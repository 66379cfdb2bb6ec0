"""Distances from the states' means, and weighted moments: the arithmetic of normal densities.

Each row is centred before it is squared, so an offset costs no precision.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmmkit.engine import simd
from hmmkit.engine.arrays import Floats, in_rows
from hmmkit.engine.jit import kernel
from hmmkit.engine.tiles import STEPS, scratch, turn, unturn

_WIDTH = 4 * simd.NATIVE
_LANES, _ROWS = (0,) * _WIDTH, _WIDTH * STEPS
_get, _put, _spread = simd.of_width(_WIDTH)


@kernel
def log_kernel(
    X: Floats, means: Floats, whiteners: Floats, constants: Floats, dofs: Floats
) -> tuple[Floats, bool]:
    """Give each state's constant minus half the squared distance, and tell if any is NaN.

    `whiteners` are the inverse Cholesky factors (n_states, n_features, n_features), or only their
    diagonals, with a last axis of 1. If there are `dofs`, the distance enters as in Student's t.
    """
    (n_states, n), full = means.shape, whiteners.shape[2] > 1
    out = np.empty((len(X) + -len(X) % (8 * STEPS), n_states))  # Padded as `unturn` needs.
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
    return out[: len(X)], bool(np.isnan(simd.total(gaps)))


def moments(
    X: Floats, weights: Floats, origins: Floats, full: bool
) -> tuple[Floats, Floats, Floats]:
    """Sum the weights, and the weighted first and second moments about each state's origin.

    The second have the shape (n_states, n_features, n_features), or a last axis of 1 unless `full`.
    """
    n_states, n = origins.shape
    sums = np.zeros(n_states), np.zeros((n_states, n)), np.zeros((n_states, n, n if full else 1))
    _add_moments(in_rows(X), in_rows(weights), origins, *sums)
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


class Conditioned(NamedTuple):
    """Rows with gaps, seen from each state. The leading axes are (n_rows, n_states)."""

    rows: slice
    n_seen: Floats
    distances: Floats  # squared, over the values seen
    log_determinants: Floats  # of the covariance of the values seen
    filled: Floats  # the row minus the mean, with the conditional expectation in each gap
    leftover: Floats  # the conditional covariance of the gaps


def condition(X: Floats, means: Floats, covariances: Floats) -> Iterator[Conditioned]:
    """Condition each state's normal on the values seen, a chunk of rows at a time.

    `covariances` has the shape of the second `moments`.
    """
    size = max(1, (1 << 18) // covariances.size)
    for begin in range(0, len(X), size):
        rows = slice(begin, begin + size)
        seen = ~np.isnan(X[rows])
        centred = np.where(seen[:, None], X[rows, None] - means, 0)
        if covariances.shape[2] == 1:
            variances = covariances[:, :, 0]
            solved, filled = centred / variances, centred
            log_determinants = seen @ np.log(variances).T
            leftover = ~seen[:, None, :, None] * covariances
        else:
            keys = np.packbits(seen, axis=1)
            _, firsts, which = np.unique(keys.view(f"V{keys.shape[1]}")[:, 0], True, True)
            patterns = seen[firsts]
            both = patterns[:, None, :, None] & patterns[:, None, None, :]
            # A 1 on the diagonal takes a gap out of the inverse and the determinant.
            reduced = np.where(both, covariances, np.eye(X.shape[1]))
            precisions = np.linalg.inv(reduced) * both
            solved = np.einsum("tkde,tke->tkd", precisions[which], centred)
            filled = np.where(
                seen[:, None], centred, np.einsum("kde,tke->tkd", covariances, solved)
            )
            log_determinants = np.linalg.slogdet(reduced).logabsdet[which]
            neither = ~patterns[:, None, :, None] & ~patterns[:, None, None, :]
            leftover = ((covariances - covariances @ precisions @ covariances) * neither)[which]
        distances = np.einsum("tkd,tkd->tk", centred, solved)
        n_seen = seen.sum(axis=1, keepdims=True, dtype=float)
        yield Conditioned(rows, n_seen, distances, log_determinants, filled, leftover)
