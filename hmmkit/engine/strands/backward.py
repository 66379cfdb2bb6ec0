"""The strands' backward recursions: posteriors with expected moves, and the best path."""

import numpy as np

from hmmkit.engine import simd
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.engine.jit import kernel
from hmmkit.engine.simd import Lanes
from hmmkit.engine.strands.layout import LANES, WIDTH, flag, get, put
from hmmkit.engine.strands.products import add_pairs, best_source, multiply
from hmmkit.engine.tiles import STEPS, scratch, unturn

_AGREEMENT, _NEGLIGIBLE = 1e-11, 1e-16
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

    Counts cannot be mended afterwards. So the strands first rehearse the `memory` steps that lead
    back to their beginnings, which tells each one's neighbour where to start. `moves` is room for
    the flags of the counted steps.
    """
    n, length = len(known) or posteriors.shape[1], len(starts) - 1
    # For one tile: α scaled to suit β, their product, and β times the scores, with a step more.
    before, shares = scratch(STEPS * n * WIDTH), scratch(STEPS * n * WIDTH)
    after, assumed = scratch((STEPS + 1) * n * WIDTH), scratch(n * WIDTH)
    pairs = scratch(n * n * WIDTH // 2)
    flag(moves, count_from, count_to)
    for arc in range(n * n):
        _put_half(pairs, arc, 0.0)
    for j in range(n + 1):  # Reading from the neighbour goes one value past the row.
        put(after, j, 1.0)

    for remaining in range(length + memory - STEPS, -1, -STEPS):
        tile = remaining % length
        from_neighbour = tile == length - STEPS
        for j in range(n):
            if from_neighbour:
                put(assumed, j, get(shares, j))
            put(after, STEPS * n + j, simd.load(LANES, after, j * WIDTH + from_neighbour))
        for t in range(tile + STEPS - 1, tile - 1, -1):
            ends, here, row = starts[np.uintp(t + 1)], (t - tile) * n, (t + 1) * n
            multiply(False, n, matrix, 1, n, after, here + n, here)
            mass = simd.full(LANES, 0.0)
            for j in range(n):
                mass += simd.where(ends, 1.0, get(after, here + j)) * get(rows, row + j)
            scale, counted = 1.0 / mass, moves[np.uintp(t)] & ~ends
            for j in range(n):
                alpha, beta = (
                    get(rows, row + j) * scale,
                    simd.where(ends, 1.0, get(after, here + j)),
                )
                put(shares, here + j, alpha * beta)
                put(before, here + j, simd.where(counted, alpha, 0.0))
                put(after, here + j, beta * get(scores, t * n + j))
        for j in range(n):
            put(after, j, get(after, j) * scale)
        if remaining < length:
            unturn(posteriors, tile, length, shares, 0, n, WIDTH)
            if count_to:
                add_pairs(n, before, after, pairs)

    for arc in range(n * n):
        counts[0, arc] = simd.total(_get_half(pairs, arc)) * matrix[0, arc]
    agree = True
    for j in range(n):
        error = simd.where(starts[0], 0.0, get(assumed, j) - get(shares, j))
        room = get(shares, j) * _AGREEMENT + _NEGLIGIBLE
        agree &= simd.within(error, 0.0 - room, room)
    return agree


@kernel
def backtrace(
    known: Lanes, n_states: int, matrix: Floats, rows: Floats, starts: Ints, path: Floats
) -> None:
    """Fill in `path`, a view of integers. Strands are mended until they meet themselves."""
    n, length = len(known) or n_states, len(starts) - 1
    states, firsts = scratch(STEPS * WIDTH), scratch(length // STEPS * WIDTH)
    tile, again, state = length, False, simd.full(LANES, 0.0)
    while True:
        tile -= STEPS
        for t in range(tile + STEPS - 1, tile - 1, -1):
            state = best_source(n, matrix, rows, (t + 1) * n, state, starts[np.uintp(t + 1)])
            put(states, t - tile, state)
        unturn(path, tile, length, states, 0, 1, WIDTH)
        if again and simd.same_bits(state, get(firsts, tile // STEPS)):
            break
        put(firsts, tile // STEPS, state)
        if not tile:
            tile, again, state = length, True, simd.load(LANES, states, 1)
