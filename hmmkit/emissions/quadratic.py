"""Distances from the states' means, and weighted moments: the arithmetic of normal densities.

The kernels turn a tile of rows on its side, so that vectors run along time and suit any number of
states and features. Each row is centred before it is squared, so an offset costs no precision.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmmkit.engine import simd
from hmmkit.engine.arrays import Floats
from hmmkit.engine.jit import inline, kernel

_WIDTH, _TILE = 32, 128
_LANES = (0,) * _WIDTH


@inline
def _turn(rows: Floats, begin: int, tile: Floats) -> int:
    """Copy rows into the columns of `tile`, pad with zeros, and count the rows."""
    count = min(_TILE, len(rows) - begin)
    for column in range(rows.shape[1]):
        for t in range(count):
            tile[column, t] = rows[np.uintp(begin + t), column]
        for t in range(count, _TILE):
            tile[column, np.uintp(t)] = 0.0
    return count


@kernel
def log_kernel(
    X: Floats, means: Floats, whiteners: Floats, constants: Floats, dofs: Floats, out: Floats
) -> bool:
    """Write each state's constant minus half the squared distance, and tell if a row has a gap.

    `whiteners` are the inverse Cholesky factors (n_states, n_features, n_features), or only their
    diagonals, with a last axis of 1. If there are `dofs`, the distance enters as in Student's t.
    """
    (n_states, n_features), full = means.shape, whiteners.shape[2] > 1
    tile, centred = np.empty((n_features, _TILE)), np.empty((n_features, _WIDTH))
    results, gaps = np.empty(_TILE), simd.full(_LANES, 0.0)
    for begin in range(0, len(X), _TILE):
        count = _turn(X, begin, tile)
        for k in range(n_states):
            for at in range(0, count, _WIDTH):
                squares = simd.full(_LANES, 0.0)
                for d in range(n_features):
                    value = simd.load(_LANES, tile, d * _TILE + at) - means[k, d]
                    white = value * whiteners[k, d, d * full]
                    if full:
                        simd.store(centred, d * _WIDTH, value)
                        for e in range(d):
                            white += simd.load(_LANES, centred, e * _WIDTH) * whiteners[k, d, e]
                    squares += white * white
                gaps += squares
                if len(dofs):
                    squares = simd.log(squares * (1 / dofs[k]) + 1.0) * (dofs[k] + n_features)
                simd.store(results, at, constants[k] - squares * 0.5)
            for t in range(count):
                out[np.uintp(begin + t), k] = results[t]
    return bool(np.isnan(simd.total(gaps)))


@kernel
def moments(
    X: Floats, weights: Floats, origins: Floats, full: bool
) -> tuple[Floats, Floats, Floats]:
    """Sum the weights, and the weighted first and second moments about each state's origin.

    The second have the shape (n_states, n_features, n_features), or a last axis of 1 unless `full`.
    """
    n_states, n_features = origins.shape
    counts, sums = np.zeros(n_states), np.zeros(origins.shape)
    squares = np.zeros((n_states, n_features, n_features if full else 1))
    tile, shares = np.empty((n_features, _TILE)), np.empty((n_states, _TILE))
    centred, weighted = np.empty((n_features, _TILE)), np.empty(_TILE)
    zero = simd.full(_LANES, 0.0)
    for begin in range(0, len(X), _TILE):
        _turn(X, begin, tile)
        _turn(weights, begin, shares)
        for k in range(n_states):
            for d in range(n_features):
                mass = first = zero
                for at in range(0, _TILE, _WIDTH):
                    share = simd.load(_LANES, shares, k * _TILE + at)
                    value = simd.load(_LANES, tile, d * _TILE + at) - origins[k, d]
                    simd.store(centred, d * _TILE + at, value)
                    simd.store(weighted, at, share * value)
                    mass += share
                    first += share * value
                if d == 0:
                    counts[k] += simd.total(mass)
                sums[k, d] += simd.total(first)
                for e in range(0 if full else d, d + 1):
                    second = zero
                    for at in range(0, _TILE, _WIDTH):
                        other = simd.load(_LANES, centred, e * _TILE + at)
                        second += simd.load(_LANES, weighted, at) * other
                    squares[k, d, e * full] += simd.total(second)
                    if e < d:
                        squares[k, e, d] = squares[k, d, e]
    return counts, sums, squares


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
