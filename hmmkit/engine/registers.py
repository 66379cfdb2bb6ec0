"""Kernels for up to 64 states, which keep a step's whole state vector in registers."""

import numpy as np

from hmmkit.engine import simd
from hmmkit.engine.arrays import Array, Floats, Ints
from hmmkit.engine.block import LARGEST, SMALLEST, Block, Mode, Sweep
from hmmkit.engine.buffers import buffer
from hmmkit.engine.jit import kernel
from hmmkit.engine.simd import Lanes

MOST_STATES = 64


def run(block: Block, mode: Mode) -> Sweep | None:
    """Work through a block, or return None if that needs the log-space kernels."""
    _, transitions, loglik, offsets, weights, _ = block
    first, lanes = block.first(), transitions.lanes
    (n_steps, n), width = loglik.shape, len(lanes)
    totals, rows, shifts = np.empty(len(first)), buffer((n_steps, width)), np.empty(n_steps)
    if mode is Mode.VITERBI:
        back, path = np.empty((n_steps, width), np.uint8), np.empty(n_steps, np.intp)
        logs = transitions.padded_logs
        if not _viterbi(lanes, first, logs, loglik, offsets, totals, rows, shifts, back, path):
            return None
        return Sweep(totals, rows[:, :n], True, shifts, path)

    matrix = transitions.padded
    if not _forward(lanes, first, matrix, loglik, offsets, totals, rows, shifts):
        return None
    if mode is Mode.FILTER:
        return Sweep(totals, rows[:, :n], False, shifts)
    posteriors, pairs = np.empty((n_steps, n)), buffer(matrix.shape, 0.0)
    transposed, counted = transitions.padded_backward, block.counted(mode)
    _smooth(lanes, matrix, transposed, rows, offsets, weights, *counted, posteriors, pairs)
    counts = (
        pairs[:, :n, :n].reshape(-1, n * n) * transitions.weights if mode is Mode.COUNT else None
    )
    return Sweep(totals, rows[:, :n], False, shifts, posteriors, counts)


@kernel
def _forward(
    lanes: Lanes,
    first: Floats,
    matrix: Floats,
    loglik: Floats,
    offsets: Ints,
    totals: Floats,
    rows: Floats,
    shifts: Floats,
) -> bool:
    n, width = loglik.shape[1], len(lanes)
    stride = width * width if len(matrix) > 1 else 0
    for sequence in range(len(totals)):
        t, end = offsets[sequence], offsets[sequence + 1]
        scores = simd.load_first(lanes, first, sequence * n, n, -np.inf)
        predicted = simd.full(lanes, 1.0)
        total = rescaled = 0.0
        while True:
            top = simd.peak(scores)
            alpha = predicted * simd.exp(scores - top)
            simd.store(rows, t * width, alpha)
            shifts[np.uintp(t)] = top + rescaled
            total += top + rescaled
            t += 1
            if t == end:
                break
            scores = simd.load_first(lanes, loglik, t * n, n, -np.inf)
            predicted = simd.product(alpha, n, matrix, t * stride)
            rescaled = 0.0
            # Dividing at every step would double the time that a step waits for the last.
            if not simd.within(predicted, SMALLEST, LARGEST):
                mass = simd.total(alpha)
                predicted /= mass
                rescaled = np.log(mass)
                if not simd.within(predicted, SMALLEST, LARGEST):
                    return False
        totals[sequence] = total + np.log(simd.total(alpha))
        if not np.isfinite(totals[sequence]):
            return False
    return True


@kernel
def _smooth(
    lanes: Lanes,
    matrix: Floats,
    transposed: Floats,
    rows: Floats,
    offsets: Ints,
    weights: Floats,
    count_from: int,
    count_to: int,
    posteriors: Floats,
    pairs: Floats,
) -> None:
    n, width = posteriors.shape[1], len(lanes)
    stride = width * width if len(matrix) > 1 else 0
    for sequence in range(len(offsets) - 1):
        begin, last = offsets[sequence], offsets[sequence + 1] - 1
        # The posterior is alpha * beta throughout.
        alpha = simd.load(lanes, rows, last * width)
        beta = simd.full(lanes, (weights[sequence] if len(weights) else 1.0) / simd.total(alpha))
        for t in range(last, begin, -1):
            simd.store_first(posteriors, t * n, n, alpha * beta)
            before = simd.load(lanes, rows, (t - 1) * width)
            ratio = alpha / simd.product(before, n, matrix, t * stride) * beta
            if count_from < t <= count_to:
                simd.add_outer(pairs, t * stride, before, n, ratio)
            alpha, beta = before, simd.product(ratio, n, transposed, t * stride)
        simd.store_first(posteriors, begin * n, n, alpha * beta)


@kernel
def _viterbi(
    lanes: Lanes,
    first: Floats,
    matrix: Floats,
    loglik: Floats,
    offsets: Ints,
    totals: Floats,
    rows: Floats,
    shifts: Floats,
    back: Array,
    path: Ints,
) -> bool:
    n, width = loglik.shape[1], len(lanes)
    stride = width * width if len(matrix) > 1 else 0
    for sequence in range(len(totals)):
        begin, end = offsets[sequence], offsets[sequence + 1]
        delta = simd.load_first(lanes, first, sequence * n, n, -np.inf)
        simd.store(rows, begin * width, delta)
        shifts[begin] = total = 0.0
        faults = delta  # A maximum can drop a NaN; a sum keeps it.
        for t in range(begin + 1, end):
            top = simd.peak(delta)
            scores = simd.load_first(lanes, loglik, t * n, n, -np.inf)
            delta = simd.best_product(delta, n, matrix, t * stride, back, t * width) + (
                scores - top
            )
            simd.store(rows, t * width, delta)
            shifts[np.uintp(t)] = top
            total += top
            faults += scores
        top = simd.peak(delta)
        totals[sequence] = total + top
        if not (np.isfinite(total + top) and simd.total(faults) < np.inf):
            return False
        state = np.uintp(0)
        while rows[end - 1, state] < top:
            state += np.uintp(1)
        for t in range(end - 1, begin, -1):
            path[np.uintp(t)] = state
            state = np.uintp(back[np.uintp(t), state])
        path[begin] = state
    return True
