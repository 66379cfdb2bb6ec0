"""Kernels that follow each arc in log space: exact on any input, and quick when arcs are few.

Rows have a margin of -inf on both sides, so that a bundle may reach past the first or last state.
"""

import numpy as np

from hmmkit.engine import simd
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.engine.block import SMOOTHING, Block, Mode, Sweep
from hmmkit.engine.buffers import buffer
from hmmkit.engine.jit import kernel
from hmmkit.engine.transitions import BUNDLE

_LANES = (0,) * BUNDLE
_LOWEST = -1e300  # Stands in for -inf where it would be subtracted from itself.
_NEGLIGIBLE = 1e-100


def run(block: Block, mode: Mode) -> Sweep:
    """Work through a block. From the step at which a sequence is impossible, `shifts` is -inf."""
    _, transitions, loglik, offsets, masses, _ = block
    first = block.first()
    bounds, origins, weights, arcs, slots = transitions.bundles
    graph = bounds, origins, weights
    n_steps, n = loglik.shape
    width = (len(bounds) + 1) * BUNDLE
    totals, rows, shifts = np.empty(len(first)), buffer((n_steps, width)), np.empty(n_steps)
    predicted = buffer((n_steps if mode in SMOOTHING else 0, width))
    _forward(*graph, first, loglik, offsets, mode is Mode.VITERBI, totals, rows, shifts, predicted)
    if not totals.max() < np.inf:
        raise ValueError("A log-likelihood is NaN or +inf.")
    sweep = Sweep(totals, rows[:, BUNDLE : BUNDLE + n], True, shifts)
    if mode is Mode.FILTER or totals.min() == -np.inf:
        return sweep

    lasts = rows[offsets[1:] - 1, BUNDLE : BUNDLE + n]
    if mode is Mode.VITERBI:
        path = np.empty(n_steps, np.intp)
        path[offsets[1:] - 1] = lasts.argmax(axis=1)
        _backtrace(*graph, rows, offsets, path)
        return sweep._replace(states=path)
    posteriors, pairs = np.empty((n_steps, n)), buffer(weights.shape, 0.0)
    posteriors[offsets[1:] - 1] = np.exp(lasts)
    _smooth(*graph, rows, predicted, offsets, masses, *block.counted(mode), posteriors, pairs)
    counts = np.zeros(transitions.log_weights.shape)
    counts[:, arcs] = pairs[:, slots]
    return sweep._replace(states=posteriors, counts=counts)


@kernel
def _forward(
    bounds: Ints,
    origins: Ints,
    weights: Floats,
    first: Floats,
    loglik: Floats,
    offsets: Ints,
    best_only: bool,
    totals: Floats,
    rows: Floats,
    shifts: Floats,
    predicted: Floats,
) -> None:
    n, width = loglik.shape[1], rows.shape[1]
    stride = weights.shape[1] if len(weights) > 1 else 0
    nothing, zero = simd.full(_LANES, -np.inf), simd.full(_LANES, 0.0)
    for sequence in range(len(totals)):
        begin, end = offsets[sequence], offsets[sequence + 1]
        total = 0.0
        for t in range(begin, end):
            before, here = (t - 1) * width, t * width + BUNDLE
            peaks, faults = nothing, zero
            for group in range(len(bounds) - 1):
                j = group * BUNDLE
                if t == begin:
                    scores = simd.load_first(_LANES, first, sequence * n + j, n - j, -np.inf)
                else:
                    low, high = np.uintp(bounds[group]), np.uintp(bounds[group + 1])
                    top = nothing
                    for b in range(low, high):
                        weight = simd.load(_LANES, weights, t * stride + np.intp(b) * BUNDLE)
                        top = simd.maximum(
                            top, simd.load(_LANES, rows, before + origins[b]) + weight
                        )
                    if not (best_only or simd.within(top, -np.inf, _LOWEST)):
                        base, terms = simd.maximum(top, _LOWEST), zero
                        for b in range(low, high):
                            weight = simd.load(_LANES, weights, t * stride + np.intp(b) * BUNDLE)
                            source = simd.load(_LANES, rows, before + origins[b])
                            terms += simd.exp(source + weight - base)
                        top += simd.log(simd.maximum(terms, 1.0))
                    if len(predicted):
                        simd.store(predicted, here + j, top)
                    scores = top + simd.load_first(_LANES, loglik, t * n + j, n - j, -np.inf)
                simd.store(rows, here + j, scores)
                peaks = simd.maximum(peaks, scores)
                faults += scores  # A maximum can drop a NaN; a sum keeps it.
            shifts[t] = simd.peak(peaks) if simd.total(faults) < np.inf else np.nan
            total += shifts[t]
            shift = max(shifts[t], _LOWEST)
            for at in range(here, here + n, BUNDLE):
                simd.store(rows, at, simd.load(_LANES, rows, at) - shift)
            simd.store(rows, t * width, nothing)
            simd.store(rows, (t + 1) * width - BUNDLE, nothing)
        terms = zero
        for at in range((end - 1) * width, end * width, BUNDLE):
            terms += simd.exp(simd.load(_LANES, rows, at))
        totals[sequence] = total if best_only else total + np.log(simd.total(terms))


@kernel
def _smooth(
    bounds: Ints,
    origins: Ints,
    weights: Floats,
    rows: Floats,
    predicted: Floats,
    offsets: Ints,
    masses: Floats,
    count_from: int,
    count_to: int,
    posteriors: Floats,
    pairs: Floats,
) -> None:
    """Send each sequence's last posterior, in any scale, back along the arcs that led to it."""
    n, width = posteriors.shape[1], rows.shape[1]
    stride = weights.shape[1] if len(weights) > 1 else 0
    zero = simd.full(_LANES, 0.0)
    shares = np.zeros(2 * width)  # Of this step and the one before, in turns.
    for sequence in range(len(offsets) - 1):
        begin, last = offsets[sequence], offsets[sequence + 1] - 1
        mass = zero
        for j in range(0, n, BUNDLE):
            share = simd.load_first(_LANES, posteriors, last * n + j, n - j, 0.0)
            simd.store(shares, last % 2 * width + BUNDLE + j, share)
            mass += share
        for t in range(last, begin - 1, -1):
            scale, mass = (masses[sequence] if len(masses) else 1.0) / simd.total(mass), zero
            now, earlier = t % 2 * width + BUNDLE, (t + 1) % 2 * width
            for group in range(len(bounds) - 1):
                j = group * BUNDLE
                posterior = simd.load(_LANES, shares, now + j) * scale
                simd.store(shares, now + j, zero)
                simd.store_first(posteriors, t * n + j, n - j, posterior)
                if t == begin or simd.within(posterior, 0.0, _NEGLIGIBLE):
                    continue
                base = simd.maximum(simd.load(_LANES, predicted, t * width + BUNDLE + j), _LOWEST)
                for b in range(bounds[group], bounds[group + 1]):
                    at, origin = t * stride + b * BUNDLE, origins[np.uintp(b)]
                    source = simd.load(_LANES, rows, (t - 1) * width + origin)
                    flow = simd.exp(source + simd.load(_LANES, weights, at) - base) * posterior
                    to = earlier + origin
                    simd.store(shares, to, simd.load(_LANES, shares, to) + flow)
                    mass += flow
                    if count_from < t <= count_to:
                        simd.store(pairs, at, simd.load(_LANES, pairs, at) + flow)


@kernel
def _backtrace(
    bounds: Ints, origins: Ints, weights: Floats, rows: Floats, offsets: Ints, path: Ints
) -> None:
    """Find each step's one best arc again, which is cheaper than recording all of them."""
    for sequence in range(len(offsets) - 1):
        for t in range(offsets[sequence + 1] - 1, offsets[sequence], -1):
            group, lane = divmod(path[t], BUNDLE)
            step, best = min(t, len(weights) - 1), -np.inf
            for b in range(bounds[group], bounds[group + 1]):
                score = rows[t - 1, origins[b] + lane] + weights[step, b * BUNDLE + lane]
                if score > best:
                    best, path[t - 1] = score, origins[b] + lane - BUNDLE
