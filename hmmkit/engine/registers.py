"""Kernels for up to 64 states, which keep a step's whole state vector in registers.

They check their own arguments, so that a small problem can reach them without any preparation.
Matrix `r` leads into the steps from ``bounds[r]`` up to ``bounds[r + 1]``.
"""

import numpy as np

from hmmkit.engine import simd
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.engine.block import LARGEST, SMALLEST, Block, Mode, Sweep
from hmmkit.engine.buffers import buffer
from hmmkit.engine.jit import inline, kernel
from hmmkit.engine.simd import Lanes, lanes_for
from hmmkit.engine.tiles import scratch

MOST_STATES = 64
_LANES = {n: lanes_for(n) for n in range(1, MOST_STATES + 1)}
_UNUSED, _UNCOUNTED = np.empty((0, 0)), np.empty((0, 0, 0))
_TINY = 1e-300


def run(block: Block, mode: Mode) -> Sweep | None:
    """Work through a block, or return None if that needs the log-space kernels."""
    matrices, bounds = block.transitions.runs(mode is Mode.VITERBI, len(block.loglik))
    problem = block.log_start, matrices, bounds, block.loglik, block.offsets
    return solve(*problem, block.weights, block.counted(mode), mode, raw=False)


def solve(
    start: Floats,
    matrices: Floats,
    bounds: Ints,
    loglik: Floats,
    offsets: Ints,
    weights: Floats,
    counted: tuple[int, int],
    mode: Mode,
    raw: bool,
) -> Sweep | None:
    """Run a kernel. Unless `raw`, `start` holds logarithms, and for Viterbi `matrices` do too."""
    n_steps, n = loglik.shape
    lanes, empty = _LANES[n], np.empty if raw else buffer  # Only small problems come raw.
    totals, shifts = np.empty(len(offsets) - 1), np.empty(n_steps)
    rows = empty((n_steps, len(lanes)))
    problem = lanes, raw, start, matrices, bounds, loglik, offsets, totals, rows, shifts
    if mode is Mode.VITERBI:
        path = np.empty(n_steps, np.intp)
        return Sweep(totals, rows[:, :n], True, shifts, path) if viterbi(*problem, path) else None
    posteriors = _UNUSED if mode is Mode.FILTER else empty((n_steps, n))
    counts = empty(matrices.shape) if mode is Mode.COUNT else _UNCOUNTED
    if not _forward_backward(*problem, weights, *counted, posteriors, counts):
        return None
    return Sweep(totals, rows[:, :n], False, shifts, posteriors, counts.reshape(-1, n * n))


@inline
def _rise(offsets: Ints, n_steps: int) -> bool:
    """Tell whether the offsets cover the steps, with no empty sequence."""
    fine = offsets[0] == 0 and offsets[len(offsets) - 1] == n_steps
    for sequence in range(len(offsets) - 1):
        fine &= offsets[sequence] < offsets[sequence + 1]
    return bool(fine)


@inline
def _pad(lanes: Lanes, source: Floats, at: int, n: int, padded: Floats, fill: float) -> bool:
    """Copy the matrix at `at` to a wider one, and tell whether it holds weights from 0 up."""
    least = sums = simd.full(lanes, 0.0)
    for i in range(n):
        row = simd.load_first(lanes, source, at + i * n, n, fill)
        simd.store(padded, i * len(lanes), row)
        least, sums = simd.minimum(least, row), sums + row
    return bool(simd.within(least, 0.0, 0.0) and simd.total(sums) < np.inf)


@inline
def _transpose(square: Lanes, width: int, matrix: Floats, transposed: Floats) -> None:
    for i in range(0, width, len(square)):
        for j in range(0, width, len(square)):
            simd.transpose(
                square, matrix, i * width + j, width, matrix.size, transposed, j * width + i, width
            )


@inline
def _filled(lanes: Lanes, value: float) -> Floats:
    matrix = scratch(len(lanes) * len(lanes))
    for row in range(len(lanes)):
        simd.store(matrix, row * len(lanes), simd.full(lanes, value))
    return matrix


@inline
def _first_scores(
    lanes: Lanes, raw: bool, start: Floats, sequence: int, loglik: Floats, t: int, spare: Floats
) -> simd.Vector:
    n = loglik.shape[1]
    for j in range(n):
        weight = start[min(sequence, len(start) - 1), j]
        spare[j] = loglik[t, j] + (np.log(weight) if raw else weight)
    return simd.load_first(lanes, spare, 0, n, -np.inf)


@kernel
def _forward_backward(
    lanes: Lanes,
    raw: bool,
    start: Floats,
    matrices: Floats,
    bounds: Ints,
    loglik: Floats,
    offsets: Ints,
    totals: Floats,
    rows: Floats,
    shifts: Floats,
    weights: Floats,
    count_from: int,
    count_to: int,
    posteriors: Floats,
    counts: Floats,
) -> bool:
    """Fill in the forward rows and, if there is room for them, the posteriors and the counts."""
    n, width = loglik.shape[1], len(lanes)
    # Spare lanes then predict the whole weight, so that the checks need not mask them.
    matrix, transposed, pairs = _filled(lanes, 1.0), scratch(width * width), _filled(lanes, 0.0)
    spare, run, zero = scratch(width), -1, simd.full(lanes, 0.0)
    if not _rise(offsets, len(loglik)):
        return False
    for sequence in range(len(totals)):
        t, end = offsets[sequence], offsets[sequence + 1]
        scores = _first_scores(lanes, raw, start, sequence, loglik, t, spare)
        predicted, total, rescaled = simd.full(lanes, 1.0), 0.0, 0.0
        while True:
            top = simd.peak(scores)
            alpha = predicted * simd.exp(scores - top)
            simd.store(rows, t * width, alpha)
            shifts[np.uintp(t)] = top + rescaled
            total += top + rescaled
            t += 1
            if t == end:
                break
            while t >= bounds[np.uintp(run + 1)]:
                run += 1
                if not _pad(lanes, matrices, run * n * n, n, matrix, 1.0):
                    return False
            before, predicted, rescaled = predicted, simd.product(alpha, n, matrix, 0), 0.0
            # Dividing at every step would double the time that a step waits for the last.
            if not simd.within(predicted, SMALLEST, LARGEST):
                # A zero is exact where no move leads to the state, as it is not after underflow.
                possible = simd.above(scores, -np.inf, simd.above(before, 0.0, 1.0, 0.0), 0.0)
                reached, mass = simd.product(possible, n, matrix, 0), simd.total(alpha)
                if not simd.within(simd.above(reached, 0.0, predicted, 1.0), SMALLEST, LARGEST):
                    predicted /= mass
                    rescaled = np.log(mass)
                safe = simd.within(simd.above(reached, 0.0, predicted, 1.0), SMALLEST, LARGEST)
                if not (safe and mass >= SMALLEST):
                    return False
            scores = simd.load_first(lanes, loglik, t * n, n, -np.inf)
        mass = simd.total(alpha)
        totals[sequence] = total + np.log(mass)
        if not (mass >= SMALLEST and total < np.inf):
            return False
    if not len(posteriors):
        return True

    run = len(matrices)
    for sequence in range(len(totals) - 1, -1, -1):
        begin, t = offsets[sequence], offsets[sequence + 1] - 1
        # The posterior is alpha * beta throughout.
        alpha = simd.load(lanes, rows, t * width)
        beta = simd.full(lanes, (weights[sequence] if len(weights) else 1.0) / simd.total(alpha))
        while True:
            while t < bounds[np.uintp(run)]:
                run -= 1
                _pad(lanes, matrices, run * n * n, n, matrix, 1.0)
                _transpose(lanes[:4], width, matrix, transposed)
            simd.store_first(posteriors, t * n, n, alpha * beta)
            if t > begin:
                before = simd.load(lanes, rows, (t - 1) * width)
                ratio = alpha / simd.maximum(simd.product(before, n, matrix, 0), _TINY) * beta
                if count_from < t <= count_to:
                    simd.add_outer(pairs, 0, before, n, ratio)
                alpha, beta = before, simd.product(ratio, n, transposed, 0)
            for i in range(n if len(counts) and t == bounds[np.uintp(run)] else 0):
                moves = simd.load(lanes, pairs, i * width) * simd.load(lanes, matrix, i * width)
                simd.store_first(counts, (run * n + i) * n, n, moves)
                simd.store(pairs, i * width, zero)
            if t == begin:
                break
            t -= 1
    return True


@kernel
def viterbi(
    lanes: Lanes,
    raw: bool,
    start: Floats,
    matrices: Floats,
    bounds: Ints,
    loglik: Floats,
    offsets: Ints,
    totals: Floats,
    rows: Floats,
    shifts: Floats,
    path: Ints,
) -> bool:
    """Fill in the best scores and path, and tell whether every sequence has a finite score."""
    n, width = loglik.shape[1], len(lanes)
    flat, padding = matrices.reshape(matrices.size), raw or n < width
    matrix = _filled(lanes, -np.inf) if padding else flat
    back, spare = np.empty((len(loglik), width), np.uint8), scratch(width)
    run, at = -1, 0
    if not _rise(offsets, len(loglik)):
        return False
    for sequence in range(len(totals)):
        begin, end = offsets[sequence], offsets[sequence + 1]
        delta = _first_scores(lanes, raw, start, sequence, loglik, begin, spare)
        simd.store(rows, begin * width, delta)
        shifts[begin] = total = 0.0
        faults = delta  # A maximum can drop a NaN; a sum keeps it.
        for t in range(begin + 1, end):
            while t >= bounds[np.uintp(run + 1)]:
                run += 1
                if not padding:
                    at = run * n * n
                elif not _pad(lanes, flat, run * n * n, n, matrix, 0.0 if raw else -np.inf) and raw:
                    return False
                for arc in range(n * width * raw):
                    matrix[np.uintp(arc)] = np.log(matrix[np.uintp(arc)])
            top = simd.peak(delta)
            scores = simd.load_first(lanes, loglik, t * n, n, -np.inf)
            delta = simd.best_product(delta, n, matrix, at, back, t * width) + (scores - top)
            simd.store(rows, t * width, delta)
            shifts[np.uintp(t)] = top
            total += top
            faults += scores
        top = simd.peak(delta)
        totals[sequence] = total + top
        if not (-np.inf < total + top < np.inf and simd.total(faults) < np.inf):
            return False
        state = np.uintp(0)
        while rows[end - 1, state] < top:
            state += np.uintp(1)
        for t in range(end - 1, begin, -1):
            path[np.uintp(t)] = state
            state = np.uintp(back[np.uintp(t), state])
        path[begin] = state
    return True
