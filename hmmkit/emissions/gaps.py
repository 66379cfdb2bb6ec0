"""Normal distributions conditioned on the values that a row has.

With the precision Λ, the gaps M of a centred row x have the mean -Λ_MM⁻¹ Λ_MO x_O and the
covariance Λ_MM⁻¹, so a row costs a solve of the size of its gaps, not of its values.
"""

from typing import NamedTuple

import numpy as np

from hmmkit.emissions.covariance import variances
from hmmkit.engine.arrays import Floats, in_rows
from hmmkit.engine.jit import inline, kernel

_NEGLIGIBLE = 1e-20  # Of a row's weight in its likeliest state.


class Conditioned(NamedTuple):
    """Rows with gaps, seen from one state."""

    distances: Floats  # (n_rows,): squared, over the values seen
    log_scales: Floats  # (n_rows,): minus half the log-determinant of their covariance
    filled: Floats  # (n_rows, n_features): with the conditional expectation in each gap
    leftover: Floats  # stacked: the weighted sum of the gaps' conditional covariances


def condition(centred: Floats, whitener: Floats, weights: Floats | None = None) -> Conditioned:
    """Condition a state's normal on the rows of `centred`, which are less its mean.

    `whitener` is its entry in `covariance.whiten`. With `weights`, `leftover` is filled in.
    """
    gaps, diagonal = np.isnan(centred), variances(whitener[None])[0]
    filled, leftover = np.where(gaps, 0, centred), np.zeros(whitener.shape)
    if whitener.shape[1] == 1:
        if weights is not None:
            leftover[:, 0] = weights @ gaps / diagonal**2
        return Conditioned(filled**2 @ diagonal**2, ~gaps @ np.log(diagonal), filled, leftover)
    log_scales = np.full(len(centred), np.log(diagonal).sum())
    shares = np.zeros(len(centred)) if weights is None else in_rows(weights)
    _fill(whitener.T @ whitener, gaps, shares, filled, log_scales, leftover)
    white = filled @ whitener.T
    return Conditioned(np.einsum("td,td->t", white, white), log_scales, filled, leftover)


def relevant(weights: Floats) -> Floats:
    """Set to zero the weights of shape (n_rows, n_states) that cannot show in any sum."""
    return np.where(weights > _NEGLIGIBLE * weights.max(axis=0, initial=0), weights, 0)


@kernel
def _fill(
    precision: Floats,
    gaps: Floats,
    weights: Floats,
    rows: Floats,
    log_scales: Floats,
    leftover: Floats,
) -> None:
    n = len(precision)
    missing, pulls, inverse = np.empty(n, np.intp), np.empty(n), np.empty((n, n))
    for t in range(len(rows)):
        m = 0
        for d in range(n):
            missing[m] = d
            m += gaps[t, d]
        for a in range(m):
            pull = 0.0
            for d in range(n):
                pull -= precision[missing[a], d] * rows[t, d]
            pulls[a] = pull
            for b in range(m):
                inverse[a, b] = precision[missing[a], missing[b]]
        log_scales[t] -= _invert(inverse, m) / 2
        for a in range(m):
            for b in range(m):
                rows[t, missing[a]] += inverse[a, b] * pulls[b]
                leftover[missing[a], missing[b]] += inverse[a, b] * weights[t]


@inline
def _invert(matrix: Floats, m: int) -> float:
    """Invert the leading block in place by Gauss-Jordan, and give its log-determinant."""
    log_determinant = 0.0
    for k in range(m):
        pivot, matrix[k, k] = matrix[k, k], 1.0
        log_determinant += np.log(pivot)
        for b in range(m):
            matrix[k, b] /= pivot
        for a in range(m):
            if a != k:
                factor, matrix[a, k] = matrix[a, k], 0.0
                for b in range(m):
                    matrix[a, b] -= factor * matrix[k, b]
    return log_determinant
