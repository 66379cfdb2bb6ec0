"""The strands' backward recursions: posteriors with expected moves, and the best path."""

import numpy as np

from hmmkit.engine import simd
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.engine.jit import inline, kernel
from hmmkit.engine.simd import Lanes
from hmmkit.engine.strands.layout import LANES, WIDTH, flag, get, put, two_products
from hmmkit.engine.tiles import STEPS, scratch, unturn

_AGREEMENT = 1e-11
_get_half, _put_half, _ = simd.of_width(WIDTH // 2)


@kernel
def smooth(
    known: Lanes,
    matrix: Floats,
    rows: Floats,
    scores: Floats,
    starts: Ints,
    memory: int,
    moves: Ints,
    count_from: int,
    count_to: int,
    posteriors: Floats,
    counts: Floats,
) -> bool:
    """Fill in the last two arguments, and tell whether the strands agree where they meet.

    Counts cannot be mended afterwards. So the strands first rehearse their last `memory` steps,
    which tells each one's neighbour where to begin. `moves` is room for the counted steps' flags.
    """
    n, length = len(known) or posteriors.shape[1], len(starts) - 1
    # For one tile: α scaled to suit β, their product, and β times the scores, with a step more.
    before, shares = scratch(STEPS * n * WIDTH), scratch(STEPS * n * WIDTH)
    after, assumed, pairs = scratch((STEPS + 1) * n * WIDTH), scratch(n * WIDTH), scratch(n * n * 8)
    flag(moves, count_from, count_to)
    for arc in range(n * n):
        _put_half(pairs, arc, 0.0)
    for j in range(n + 1):
        put(after, j, 1.0)

    for remaining in range(length + memory - STEPS, -1, -STEPS):
        tile = remaining % length
        from_neighbour = tile == length - STEPS
        for j in range(n):
            if from_neighbour:
                put(assumed, j, get(after, j))
            put(after, STEPS * n + j, simd.load(LANES, after, j * WIDTH + from_neighbour))
        for t in range(tile + STEPS - 1, tile - 1, -1):
            ends, here, row = starts[np.uintp(t + 1)], (t - tile) * n, (t + 1) * n
            for j in range(0, n, 2):
                k = j + (j + 1 < n)
                a, b = two_products(False, n, matrix, j * n, k * n, 1, after, here + n)
                put(after, here + j, simd.where(ends, 1.0, a))
                put(after, here + k, simd.where(ends, 1.0, b))
            mass = get(after, here) * get(rows, row)
            for j in range(1, n):
                mass += get(after, here + j) * get(rows, row + j)
            scale, counted = 1.0 / mass, moves[np.uintp(t)] & ~ends
            for j in range(n):
                alpha, beta = get(rows, row + j) * scale, get(after, here + j)
                put(shares, here + j, alpha * beta)
                put(before, here + j, simd.where(counted, alpha, 0.0))
                put(after, here + j, beta * get(scores, t * n + j))
        for j in range(n):
            put(after, j, get(after, j) * scale)
        if remaining < length:
            unturn(posteriors, tile, length, shares, 0, n, WIDTH)
            if count_to:
                _add_pairs(pairs, n, before, after)

    for arc in range(n * n):
        counts[0, arc] = simd.total(_get_half(pairs, arc)) * matrix[0, arc]
    agree = True
    for j in range(n):
        value = get(after, j)
        error = simd.where(starts[0], 0.0, get(assumed, j) - value)
        agree &= simd.within(error, value * -_AGREEMENT, value * _AGREEMENT)
    return agree


@inline
def _add_pairs(pairs: Floats, n: int, before: Floats, after: Floats) -> None:
    """Add a tile's outer products, two states by two, to partial sums that are half as wide."""
    for i in range(0, n, 2):
        for j in range(0, n, 2):
            h, k = i + (i + 1 < n), j + (j + 1 < n)
            a, b = _get_half(pairs, i * n + j), _get_half(pairs, i * n + k)
            c, d = _get_half(pairs, h * n + j), _get_half(pairs, h * n + k)
            for half in range(2 * STEPS):
                at = half // 2 * 2 * n + half % 2
                x, y = _get_half(before, at + 2 * i), _get_half(before, at + 2 * h)
                u, v = _get_half(after, at + 2 * (n + j)), _get_half(after, at + 2 * (n + k))
                a, b, c, d = a + x * u, b + x * v, c + y * u, d + y * v
            _put_half(pairs, i * n + j, a)
            _put_half(pairs, i * n + k, b)
            _put_half(pairs, h * n + j, c)
            _put_half(pairs, h * n + k, d)


@kernel
def backtrace(
    known: Lanes, n_states: int, matrix: Floats, rows: Floats, starts: Ints, path: Ints
) -> None:
    """Trace all strands from guesses side by side, and then mend each from the one after it."""
    n, length = len(known) or n_states, len(starts) - 1
    for t in range(length - 1, -1, -1):
        ends = starts[t + 1] if t + 1 < length else -1
        for lane in range(WIDTH):
            at = lane * length + t
            following = -1 if ends >> lane & 1 else path[np.uintp(at + 1)]
            path[np.uintp(at)] = _source(matrix, n, rows, t, lane, following)
    for lane in range(WIDTH - 2, -1, -1):
        for t in range(length - 1, -1, -1):
            at = lane * length + t
            state = _source(matrix, n, rows, t, lane, path[at + 1])
            if starts[t + 1] >> lane & 1 or state == path[at]:
                break
            path[at] = state


@inline
def _source(matrix: Floats, n: int, rows: Floats, t: int, lane: int, following: int) -> int:
    """Find the best state at a step, given the state that follows, or -1 for none."""
    top, found = -np.inf, 0
    for i in range(n):
        score = rows[np.uintp(((t + 1) * n + i) * WIDTH + lane)]
        if following >= 0:
            score += matrix[0, np.uintp(i * n + following)]
        found, top = (i, score) if score > top else (found, top)
    return found
