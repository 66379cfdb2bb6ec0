"""Kernels for long blocks, which cut the steps into 16 equal strands and give each a vector lane.

A strand first runs from a guess. It then runs again from where its neighbour ended, until it meets
its own earlier values; from there on they stand. So the result is that of one run in order, and
the extra work is the time that the chain takes to forget. A chain that takes too long is declined.

Arrays here are flat, of shape (length, n_states, `_WIDTH`). The forward rows have one more at the
front, for the step before each strand. Bit `i` of a step's flags belongs to strand `i`.
"""

from functools import partial

import numpy as np

from hmmkit.engine import simd
from hmmkit.engine.arrays import Array, Floats, Ints, Lazy
from hmmkit.engine.block import SMALLEST, Block, Mode, Sweep
from hmmkit.engine.jit import inline, kernel
from hmmkit.engine.simd import Lanes, Vector
from hmmkit.engine.tiles import STEPS, scratch, turn, unturn

_WIDTH = 16
_LANES, _HALF = (0,) * _WIDTH, (0,) * 8
_FEWEST_STEPS, _MOST_ROUNDS = 1024, 5
_UNROLLED_STATES, _MOST_STATES = 8, 256
_MET_FORWARD, _MET_BACKWARD = 1e-13, 1e-11
_NOTHING: Array = np.empty(0)


def run(block: Block, mode: Mode) -> Sweep | None:
    """Work through a block, or return None if it does not suit these kernels."""
    log_start, transitions, loglik, offsets, weights, counted, final = block
    n_steps, n = loglik.shape
    unusual = transitions.varying or len(weights) or len(final) or log_start.size > n
    if n_steps < _FEWEST_STEPS or n > _MOST_STATES or unusual:
        return None
    # The length of this tuple makes a small number of states a constant for the compiler.
    known, best = (0,) * n if n <= _UNROLLED_STATES else (), mode is Mode.VITERBI
    matrix = transitions.log_weights if best else transitions.weights
    totals, shifts, rows, scores, starts, memory = _forward(
        known, (0,) * best, log_start.ravel(), matrix, loglik, offsets
    )
    if not memory:
        return None
    states, counts = _NOTHING, None
    if best:
        states = _backtrace(known, n, matrix, rows, starts)
    elif mode is not Mode.FILTER:
        states, counts = _smooth(known, n, matrix, rows, scores, starts, memory, *counted)
        if not len(states):
            return None
    in_order = Lazy(loglik.shape, partial(_some_rows, rows, len(starts) - 1, n_steps, n))
    return Sweep(totals, in_order, best, shifts, states[:n_steps], counts)


def _some_rows(rows: Floats, length: int, n_steps: int, n: int, steps: slice) -> Floats:
    begin, end, _ = steps.indices(n_steps)
    strands = rows[: (length + 1) * n * _WIDTH].reshape(-1, n, _WIDTH)[1:].transpose(2, 0, 1)
    if end == begin + 1:
        return np.array([strands[divmod(begin, length)]])
    return strands.reshape(-1, n)[begin:end]


@inline
def _get(array: Floats, position: int) -> Vector:
    return simd.load(_LANES, array, position * _WIDTH)


@inline
def _put(array: Floats, position: int, vector: Vector) -> None:
    simd.store(array, position * _WIDTH, vector)


@inline
def _flag(flags: Ints, begin: int, end: int) -> None:
    """Set the flags of a range of the block's steps."""
    length = len(flags) - 1
    for lane in range(_WIDTH):
        for t in range(max(begin - lane * length, 0), min(end - lane * length, length)):
            flags[np.uintp(t)] |= 1 << lane


@inline
def _plus(best: bool, a: Vector, b: Vector) -> Vector:
    return simd.maximum(a, b) if best else a + b


@inline
def _times(best: bool, a: Vector, b: Vector) -> Vector:
    return a + b if best else a * b


@inline
def _row_sum(best: bool, n: int, rows: Floats, at: int) -> Vector:
    found = _get(rows, at)
    for j in range(1, n):
        found = _plus(best, found, _get(rows, at + j))
    return found


@inline
def _two_products(
    best: bool, n: int, matrix: Floats, j: int, k: int, rows: Floats, at: int
) -> tuple[Vector, Vector]:
    """Carry the row at `at` into the states `j` and `k`. Two at once halve the reading."""
    value = _get(rows, at)
    a = _times(best, value, simd.full(_LANES, matrix[0, np.uintp(j)]))
    b = _times(best, value, simd.full(_LANES, matrix[0, np.uintp(k)]))
    for i in range(1, n):
        value = _get(rows, at + i)
        a = _plus(best, a, _times(best, value, simd.full(_LANES, matrix[0, np.uintp(i * n + j)])))
        b = _plus(best, b, _times(best, value, simd.full(_LANES, matrix[0, np.uintp(i * n + k)])))
    return a, b


@inline
def _close(a: Vector, b: Vector, tolerance: Vector) -> bool:
    return bool(simd.within(a, b - tolerance, b + tolerance))


@inline
def _prepare(
    best: bool, n: int, log_start: Floats, starts: Ints, tile: int, scores: Floats, tops: Floats
) -> bool:
    """Take the top score out of each step of a tile, and tell whether all were numbers."""
    faults = simd.full(_LANES, 0.0)
    for t in range(tile, tile + STEPS):
        fresh = starts[np.uintp(t)]
        for j in range(n if fresh else 0):
            value = _get(scores, t * n + j)
            _put(scores, t * n + j, simd.where(fresh, value + log_start[j], value))
        top = _row_sum(True, n, scores, t * n)
        _put(tops, t, top)
        for j in range(n):
            value = _get(scores, t * n + j) - top
            faults += value  # A maximum can drop a NaN; a sum keeps it.
            _put(scores, t * n + j, value if best else simd.exp(value))
    return bool(simd.within(faults, -np.inf, 0.0))


@inline
def _advance(
    best: bool, n: int, matrix: Floats, starts: Ints, tile: int, scores: Floats, rows: Floats
) -> bool:
    """Take a tile's steps, and tell whether scaled arithmetic was safe."""
    least = neutral = simd.full(_LANES, 0.0 if best else 1.0)
    for t in range(tile, tile + STEPS):
        fresh = starts[np.uintp(t)]
        for j in range(0, n, 2):
            k = min(j + 1, n - 1)
            a, b = _two_products(best, n, matrix, j, k, rows, t * n)
            a, b = simd.where(fresh, neutral, a), simd.where(fresh, neutral, b)
            least = simd.minimum(least, simd.minimum(a, b))
            _put(rows, (t + 1) * n + j, _times(best, a, _get(scores, t * n + j)))
            _put(rows, (t + 1) * n + k, _times(best, b, _get(scores, t * n + k)))
    return best or simd.within(least, SMALLEST, np.inf)


@inline
def _add_up(
    best: bool, n: int, offsets: Ints, shifts: Floats, rows: Floats, totals: Floats
) -> bool:
    """Fill in each sequence's total, and tell whether all are finite."""
    for sequence in range(len(totals)):
        end, sums = offsets[sequence + 1], simd.full(_LANES, 0.0)
        for t in range(offsets[sequence], end, _WIDTH):
            sums += simd.load_first(_LANES, shifts, t, end - t, 0.0)
        lane, t = divmod(end - 1, len(shifts) // _WIDTH)
        mass = simd.peak(simd.where(1 << lane, _row_sum(best, n, rows, (t + 1) * n), -np.inf))
        totals[sequence] = simd.total(sums) + (mass if best else np.log(mass))
        if not np.isfinite(totals[sequence]):
            return False
    return True


@kernel
def _forward(
    known: Lanes, viterbi: Lanes, log_start: Floats, matrix: Floats, loglik: Floats, offsets: Ints
) -> tuple[Floats, Floats, Floats, Floats, Ints, int]:
    """Also give the steps that the chain took to forget the guess, or 0 on failure."""
    n_steps, n, best = len(loglik), len(known) or loglik.shape[1], len(viterbi) > 0
    length = -(-n_steps // (_WIDTH * STEPS)) * STEPS
    rows, scores = scratch((length + 1) * n * _WIDTH), scratch(length * n * _WIDTH)
    tops, levels = scratch(length * _WIDTH), scratch(length // STEPS * _WIDTH)
    earlier, shifts = scratch(n * _WIDTH), np.empty(length * _WIDTH)
    totals, starts = np.empty(len(offsets) - 1), np.zeros(length + 1, np.intp)
    for sequence in range(len(totals)):
        starts[offsets[sequence] % length] |= 1 << offsets[sequence] // length
    _flag(starts, n_steps, length * _WIDTH)
    starts[length] = starts[0] >> 1 | 1 << _WIDTH - 1

    neutral = simd.full(_LANES, 0.0 if best else 1.0)
    for j in range(n):
        _put(rows, j, neutral)
    # Weights above 1 could outgrow the limits of scaled arithmetic between two rescalings.
    bounded = True
    for arc in range(0 if best else n * n):
        bounded &= matrix[0, arc] <= 1
    met, memory = False, -length
    while bounded and not met and memory < _MOST_ROUNDS * length:
        tile, again = memory % length, memory >= 0
        last = (tile + STEPS) * n
        if again:
            for j in range(n):
                _put(earlier, j, _get(rows, last + j))
                ended = simd.load(_LANES, rows, (length * n + j) * _WIDTH - 1)
                _put(rows, j, simd.where(1, neutral, ended))
        else:
            turn(loglik, tile, length, scores, tile * n * _WIDTH, n, _WIDTH)
            if not _prepare(best, n, log_start, starts, tile, scores, tops):
                break
        if not _advance(best, n, matrix, starts, tile, scores, rows):
            break
        # Rescaling once a tile is enough, and keeps the division out of the steps' way.
        level = _row_sum(best, n, rows, last)
        _put(levels, tile // STEPS, level if best else simd.log(level))
        met, inverse = again, 0.0 - level if best else 1.0 / level
        for j in range(n):
            value = _times(best, _get(rows, last + j), inverse)
            _put(rows, last + j, value)
            met = met and _close(
                _get(earlier, j), value, (neutral if best else value) * _MET_FORWARD
            )
        memory += STEPS

    for tile in range(0, length if met else 0, STEPS):
        _put(tops, tile + STEPS - 1, _get(tops, tile + STEPS - 1) + _get(levels, tile // STEPS))
        unturn(shifts, tile, length, tops, tile * _WIDTH, 1, _WIDTH)
    solved = met and _add_up(best, n, offsets, shifts, rows, totals)
    return totals, shifts[:n_steps], rows, scores, starts, memory * solved


@inline
def _transposed(matrix: Floats, n: int) -> Floats:
    """Add a row of zeros, for the steps that no state follows."""
    turned = np.zeros((1, (n + 1) * n))
    for i in range(n):
        for j in range(n):
            turned[0, j * n + i] = matrix[0, i * n + j]
    return turned


@inline
def _add_pairs(pairs: Floats, n: int, before: Floats, after: Floats) -> None:
    """Add a tile's outer products, two states by two, to partial sums in half a vector."""
    for i in range(0, n, 2):
        for j in range(0, n, 2):
            h, k = min(i + 1, n - 1), min(j + 1, n - 1)
            a, b = (
                simd.load(_HALF, pairs, (i * n + j) * 8),
                simd.load(_HALF, pairs, (i * n + k) * 8),
            )
            c, d = (
                simd.load(_HALF, pairs, (h * n + j) * 8),
                simd.load(_HALF, pairs, (h * n + k) * 8),
            )
            for t in range(STEPS):
                for half in range(2):
                    at, on = t * n * _WIDTH + half * 8, (t + 1) * n * _WIDTH + half * 8
                    x, y = (
                        simd.load(_HALF, before, at + i * _WIDTH),
                        simd.load(_HALF, before, at + h * _WIDTH),
                    )
                    u, v = (
                        simd.load(_HALF, after, on + j * _WIDTH),
                        simd.load(_HALF, after, on + k * _WIDTH),
                    )
                    a, b, c, d = a + x * u, b + x * v, c + y * u, d + y * v
            simd.store(pairs, (i * n + j) * 8, a)
            simd.store(pairs, (i * n + k) * 8, b)
            simd.store(pairs, (h * n + j) * 8, c)
            simd.store(pairs, (h * n + k) * 8, d)


@kernel
def _smooth(
    known: Lanes,
    n_states: int,
    matrix: Floats,
    rows: Floats,
    scores: Floats,
    starts: Ints,
    memory: int,
    count_from: int,
    count_to: int,
) -> tuple[Floats, Floats]:
    """Rehearse for `memory` steps to learn where strands begin. Give no rows if that was wrong."""
    n, length = len(known) or n_states, len(starts) - 1
    posteriors, counts = np.empty((length * _WIDTH, n)), np.empty((1, n * n))
    size, backwards = STEPS * n * _WIDTH, _transposed(matrix, n)
    ahead, before, shares = scratch(size + n * _WIDTH), scratch(size), scratch(size)
    assumed, pairs, counted = scratch(n * _WIDTH), scratch(n * n * 8), np.zeros(length + 1, np.intp)
    _flag(counted, count_from, count_to)
    for at in range(0, n * n * 8, 8):
        simd.store(pairs, at, simd.full(_HALF, 0.0))
    for j in range(n + 1):
        _put(ahead, j, simd.full(_LANES, 1.0))
    for left in range(length + memory - STEPS, -1, -STEPS):
        tile = left % length
        for j in range(n):
            if tile == length - STEPS:
                _put(assumed, j, _get(ahead, j))
            _put(
                ahead,
                STEPS * n + j,
                simd.load(_LANES, ahead, j * _WIDTH + (tile == length - STEPS)),
            )
        for step in range(STEPS - 1, -1, -1):
            t = tile + step
            ends = starts[np.uintp(t + 1)]
            for j in range(0, n, 2):
                k = min(j + 1, n - 1)
                a, b = _two_products(False, n, backwards, j, k, ahead, (step + 1) * n)
                _put(ahead, step * n + j, simd.where(ends, 1.0, a))
                _put(ahead, step * n + k, simd.where(ends, 1.0, b))
            mass = _get(ahead, step * n) * _get(rows, (t + 1) * n)
            for j in range(1, n):
                mass += _get(ahead, step * n + j) * _get(rows, (t + 1) * n + j)
            scale, moves = 1.0 / mass, counted[np.uintp(t)] & ~ends
            for j in range(n):
                alpha, beta = _get(rows, (t + 1) * n + j) * scale, _get(ahead, step * n + j)
                _put(shares, step * n + j, alpha * beta)
                _put(before, step * n + j, simd.where(moves, alpha, 0.0))
                _put(ahead, step * n + j, beta * _get(scores, t * n + j))
        for j in range(n):
            _put(ahead, j, _get(ahead, j) * scale)
        if left < length:
            unturn(posteriors, tile, length, shares, 0, n, _WIDTH)
            if count_to:
                _add_pairs(pairs, n, before, ahead)
    for j in range(n):
        value = _get(ahead, j)
        if not _close(simd.where(starts[0], value, _get(assumed, j)), value, value * _MET_BACKWARD):
            return posteriors[:0], counts
    for arc in range(n * n):
        counts[0, arc] = simd.total(simd.load(_HALF, pairs, arc * 8)) * matrix[0, arc]
    return posteriors, counts


@inline
def _source(backwards: Floats, n: int, rows: Floats, t: int, lane: int, state: int) -> int:
    """Find the best state at a step, given the state after it."""
    top, found = -np.inf, 0
    for i in range(n):
        score = (
            rows[np.uintp(((t + 1) * n + i) * _WIDTH + lane)]
            + backwards[0, np.uintp(state * n + i)]
        )
        found = i if score > top else found
        top = score if score > top else top
    return found


@kernel
def _backtrace(known: Lanes, n_states: int, matrix: Floats, rows: Floats, starts: Ints) -> Ints:
    """Trace all strands from guesses side by side, and then mend each from the one after it."""
    n, length = len(known) or n_states, len(starts) - 1
    path, backwards = np.empty(length * _WIDTH, np.intp), _transposed(matrix, n)
    for t in range(length - 1, -1, -1):
        ends = starts[t + 1] if t + 1 < length else -1
        for lane in range(_WIDTH):
            at = lane * length + t
            state = n if ends >> lane & 1 else path[np.uintp(at + 1)]
            path[np.uintp(at)] = _source(backwards, n, rows, t, lane, state)
    for lane in range(_WIDTH - 2, -1, -1):
        for t in range(length - 1, -1, -1):
            at = lane * length + t
            state = _source(backwards, n, rows, t, lane, path[at + 1])
            if starts[t + 1] >> lane & 1 or state == path[at]:
                break
            path[at] = state
    return path
