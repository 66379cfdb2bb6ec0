"""Kernels for many densely connected states, which step all sequences at once through BLAS."""

import numpy as np

from hmmkit.engine.arrays import Floats, Ints
from hmmkit.engine.block import LARGEST, SMALLEST, Block, Mode, Sweep
from hmmkit.engine.jit import inline, kernel


@np.errstate(invalid="ignore", divide="ignore")
def run(block: Block, mode: Mode) -> Sweep | None:
    """Work through a block, or return None if that needs the log-space kernels."""
    _, transitions, loglik, offsets, weights, (count_from, count_to) = block
    n = transitions.n_states
    matrix = transitions.weights.reshape(-1, n, n)
    begins, lasts = offsets[:-1], offsets[1:] - 1
    # With the longest first, the sequences still running at any step are a prefix.
    order = np.argsort(begins - lasts, kind="stable")
    schedule = begins[order], np.diff(offsets)[order]

    rows = loglik.copy()
    rows[begins] = block.first()
    shifts = rows.max(axis=1)
    rows -= shifts[:, None]
    np.exp(rows, out=rows)
    predicted = np.empty_like(rows)
    if not _forward(matrix, *schedule, rows, predicted, shifts):
        return None
    mass = rows[lasts].sum(axis=1)
    totals = np.add.reduceat(shifts, begins) + np.log(mass)
    if not np.isfinite(totals).all():
        return None
    if mode is Mode.FILTER:
        return Sweep(totals, rows, False, shifts)

    posteriors = np.empty_like(rows)
    scale = (weights if len(weights) else 1) / mass
    posteriors[lasts] = rows[lasts] * scale[:, None]
    ratios = predicted
    _smooth(matrix, *schedule, rows, ratios, posteriors)
    if mode is Mode.SMOOTH:
        return Sweep(totals, rows, False, shifts, posteriors)
    ratios[begins] = ratios[: count_from + 1] = ratios[count_to + 1 :] = 0
    if transitions.varying:
        pairs = np.roll(rows, 1, axis=0)[:, :, None] * ratios[:, None, :]
    else:
        pairs = rows[:-1].T @ ratios[1:]
    return Sweep(totals, rows, False, shifts, posteriors, (pairs * matrix).reshape(-1, n * n))


@inline
def _multiply(vectors: Floats, matrix: Floats, out: Floats) -> None:
    if len(vectors) > 3:
        np.dot(vectors, matrix, out)
    else:  # A matrix product first repacks its matrix, which a few rows do not repay.
        for i in range(len(vectors)):
            np.dot(vectors[i], matrix, out[i])


@kernel
def _forward(
    matrix: Floats, begins: Ints, lengths: Ints, rows: Floats, predicted: Floats, shifts: Floats
) -> bool:
    running, n = len(begins), rows.shape[1]
    vectors, products = np.empty((running, n)), np.empty((running, n))
    for step in range(1, lengths[0]):
        while lengths[running - 1] <= step:
            running -= 1
        for i in range(running):
            for j in range(n):
                vectors[i, j] = rows[begins[i] + step - 1, j]
            if len(matrix) > 1:
                np.dot(vectors[i], matrix[begins[i] + step], products[i])
        if len(matrix) == 1:
            _multiply(vectors[:running], matrix[0], products[:running])
        for i in range(running):
            t = begins[i] + step
            mass = 0.0
            for j in range(n):
                mass += vectors[i, j]
            shifts[t] += np.log(mass)
            scale, safe = 1 / mass, True
            for j in range(n):
                predicted[t, j] = products[i, j]
                weight = products[i, j] * scale
                rows[t, j] *= weight
                safe &= (weight >= SMALLEST) & (weight <= LARGEST)
            if not safe:
                return False
    return True


@kernel
def _smooth(
    matrix: Floats, begins: Ints, lengths: Ints, rows: Floats, ratios: Floats, posteriors: Floats
) -> None:
    """Fill in the posteriors, and turn predicted weights in `ratios` into posterior / predicted."""
    running, n = 0, rows.shape[1]
    vectors, products = np.empty((len(begins), n)), np.empty((len(begins), n))
    for step in range(lengths[0] - 1, 0, -1):
        while running < len(begins) and lengths[running] > step:
            running += 1
        for i in range(running):
            t = begins[i] + step
            for j in range(n):
                vectors[i, j] = ratios[t, j] = posteriors[t, j] / ratios[t, j]
            if len(matrix) > 1:
                np.dot(matrix[t], vectors[i], products[i])
        if len(matrix) == 1:
            _multiply(vectors[:running], matrix[0].T, products[:running])
        for i in range(running):
            t = begins[i] + step - 1
            for j in range(n):
                posteriors[t, j] = rows[t, j] * products[i, j]
