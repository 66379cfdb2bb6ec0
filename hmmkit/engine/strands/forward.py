"""The strands' forward recursion: in scaled probabilities or, for the `best` path, in scores."""

import numpy as np

from hmmkit.engine import simd
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.engine.block import SMALLEST
from hmmkit.engine.jit import inline, kernel
from hmmkit.engine.simd import Lanes, Vector, plus, times
from hmmkit.engine.strands.layout import LANES, WIDTH, flag, get, put, spread
from hmmkit.engine.strands.products import multiply
from hmmkit.engine.tiles import STEPS, scratch, turn, unturn

_MOST_ROUNDS, _SOON = 6, 512
_AGREEMENT = 1e-13


@kernel
def forward(
    known: Lanes,
    viterbi: Lanes,
    keep: bool,
    log_start: Floats,
    matrix: Floats,
    loglik: Floats,
    offsets: Ints,
    starts: Ints,
    totals: Floats,
    shifts: Floats,
) -> tuple[Floats, Floats, int]:
    """Give the rows, the scaled scores, and the steps that the chain took to forget; 0 on failure.

    Unless told to `keep` the scores, it holds one tile of them, which spares the caches. The last
    three arguments are filled in. `starts` flags the sequences' first steps, the padding, and in
    its extra entry what follows each strand.
    """
    n, best, length = len(known) or loglik.shape[1], len(viterbi) > 0, len(starts) - 1
    rows, scores = (
        scratch((length + 1) * n * WIDTH),
        scratch((length if keep else STEPS) * n * WIDTH),
    )
    tops, levels = scratch(STEPS * WIDTH), scratch(length // STEPS * WIDTH)
    earlier, neutral = scratch(n * WIDTH), simd.full(LANES, 0.0 if best else 1.0)
    for sequence in range(len(totals)):
        starts[offsets[sequence] % length] |= 1 << offsets[sequence] // length
    flag(starts, len(loglik), length * WIDTH)
    starts[length] = starts[0] >> 1 | 1 << WIDTH - 1
    for j in range(n):
        put(rows, j, neutral)

    # A chain that stays for longer than the block forgets only by its data, and then soon.
    stay = -np.inf
    for j in range(n):
        stay = max(stay, matrix[0, j * (n + 1)] - (not best))
    most = length + min(length, _SOON) if stay * len(loglik) > -1 else _MOST_ROUNDS * length
    met, taken = False, 0
    while not met and taken < most:
        tile, again = taken % length, taken >= length
        last, skipped = (tile + STEPS) * n, 0 if keep else tile
        if again:
            for j in range(n):
                put(earlier, j, get(rows, last + j))
                neighbours = simd.load(LANES, rows, (length * n + j) * WIDTH - 1)
                put(rows, j, simd.where(1, neutral, neighbours))
        if not (again and keep):
            turn(loglik, tile, length, scores, (tile - skipped) * n * WIDTH, n, WIDTH)
            if not _prepare(best, n, log_start, starts, tile, skipped, scores, tops):
                break
            unturn(shifts, tile, length, tops, 0, 1, WIDTH)
        if not _advance(best, n, matrix, starts, tile, skipped, scores, rows):
            break
        # Rescaling once a tile is enough, and keeps the division out of the steps' way.
        level = _row_sum(best, n, rows, last)
        put(levels, tile // STEPS, level if best else simd.log(level))
        met, inverse = again, 0.0 - level if best else 1.0 / level
        for j in range(n):
            value = times(best, get(rows, last + j), inverse)
            put(rows, last + j, value)
            room = (neutral if best else value) * _AGREEMENT
            met = met and simd.within(get(earlier, j), value - room, value + room)
        taken += STEPS

    for lane in range(WIDTH if met else 0):
        for tile in range(length // STEPS):
            end = lane * length + (tile + 1) * STEPS - 1
            shifts[np.uintp(end)] += levels[np.uintp(tile * WIDTH + lane)]
    solved = met and _add_up(best, n, offsets, shifts, rows, totals)
    return rows, scores, taken - length if solved else 0


@inline
def _row_sum(best: bool, n: int, rows: Floats, at: int) -> Vector:
    found = get(rows, at)
    for j in range(1, n):
        found = plus(best, found, get(rows, at + j))
    return found


@inline
def _prepare(
    best: bool,
    n: int,
    log_start: Floats,
    starts: Ints,
    tile: int,
    skipped: int,
    scores: Floats,
    tops: Floats,
) -> bool:
    """Take the top score out of each step of a tile, and tell whether all were numbers."""
    faults = simd.full(LANES, 0.0)
    for t in range(tile, tile + STEPS):
        fresh, at = starts[np.uintp(t)], (t - skipped) * n
        for j in range(n if fresh else 0):
            value = get(scores, at + j)
            put(scores, at + j, simd.where(fresh, value + spread(log_start, j), value))
        top = _row_sum(True, n, scores, at)
        put(tops, t - tile, top)
        for j in range(n):
            value = get(scores, at + j) - top
            faults += value  # A maximum can drop a NaN; a sum keeps it.
            put(scores, at + j, value if best else simd.exp(value))
    return bool(simd.within(faults, -np.inf, 0.0))


@inline
def _advance(
    best: bool,
    n: int,
    matrix: Floats,
    starts: Ints,
    tile: int,
    skipped: int,
    scores: Floats,
    rows: Floats,
) -> bool:
    """Take a tile's steps, and tell whether scaled arithmetic was safe."""
    least = neutral = simd.full(LANES, 0.0 if best else 1.0)
    for t in range(tile, tile + STEPS):
        fresh, at = starts[np.uintp(t)], (t - skipped) * n
        multiply(best, n, matrix, n, 1, rows, t * n, (t + 1) * n)
        for j in range(n):
            predicted = simd.where(fresh, neutral, get(rows, (t + 1) * n + j))
            least = simd.minimum(least, predicted)
            put(rows, (t + 1) * n + j, times(best, predicted, get(scores, at + j)))
    return best or simd.within(least, SMALLEST, np.inf)


@inline
def _add_up(
    best: bool, n: int, offsets: Ints, shifts: Floats, rows: Floats, totals: Floats
) -> bool:
    """Fill in each sequence's total, and tell whether all are finite."""
    for sequence in range(len(totals)):
        end, sums = offsets[sequence + 1], simd.full(LANES, 0.0)
        for t in range(offsets[sequence], end, WIDTH):
            sums += simd.load_first(LANES, shifts, t, end - t, 0.0)
        lane, t = divmod(end - 1, len(shifts) // WIDTH)
        mass = simd.peak(simd.where(1 << lane, _row_sum(best, n, rows, (t + 1) * n), -np.inf))
        totals[sequence] = simd.total(sums) + (mass if best else np.log(mass))
        if not np.isfinite(totals[sequence]):
            return False
    return True
