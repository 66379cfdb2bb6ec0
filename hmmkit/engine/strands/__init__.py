"""Kernels for long blocks, which cut the steps into equal strands and give each a vector lane.

A strand first runs from a guess. It then runs again from where its neighbour ended, until it meets
its own earlier values; from there on they stand. So the result is that of one run in order, and
the extra work is the time that the chain takes to forget. A chain that takes too long is declined.
"""

from functools import partial

import numpy as np

from hmmkit.engine.arrays import Array, Floats, Ints, Lazy
from hmmkit.engine.block import SMOOTHING, Block, Mode, Sweep
from hmmkit.engine.strands.backward import backtrace, smooth
from hmmkit.engine.strands.forward import forward
from hmmkit.engine.strands.layout import WIDTH, in_order
from hmmkit.engine.tiles import STEPS

FEWEST_STEPS, _MOST_STATES = 1024, 256
_UNROLLED_STATES = 8
_NOTHING: Array = np.empty(0)


def run(block: Block, mode: Mode) -> Sweep | None:
    """Work through a block, or return None if it does not suit these kernels."""
    log_start, transitions, loglik, offsets, weights, _ = block
    (n_steps, n), best = loglik.shape, mode is Mode.VITERBI
    if n_steps < FEWEST_STEPS or n > _MOST_STATES:
        return None
    if transitions.varying or len(weights) or len(log_start) > 1:
        return None
    matrix = transitions.log_weights if best else transitions.weights
    if not best and transitions.extent[1] > 1:
        return None  # Such weights could overflow between two rescalings.
    return solve(log_start, matrix, loglik, offsets, block.counted(mode), mode)


def solve(
    log_start: Floats,
    matrix: Floats,
    loglik: Floats,
    offsets: Ints,
    counted: tuple[int, int],
    mode: Mode,
) -> Sweep | None:
    """Run the kernels on checked arrays. `matrix` is one flat row, of logarithms for Viterbi."""
    (n_steps, n), best = loglik.shape, mode is Mode.VITERBI
    # The lengths of tuples are constants to the compiler, which unrolls the loops over few states.
    known, viterbi = (0,) * n if n <= _UNROLLED_STATES else (), (0,) * best
    smoothing = mode in SMOOTHING
    length = -(-n_steps // (WIDTH * STEPS)) * STEPS
    starts, moves = np.zeros(length + 1, np.intp), np.zeros(length + 1, np.intp)
    totals, shifts = np.empty(len(offsets) - 1), np.empty(length * WIDTH)
    rows, scores, memory = forward(
        known, viterbi, smoothing, log_start, matrix, loglik, offsets, starts, totals, shifts
    )
    if not memory:
        return None
    states = counts = _NOTHING
    if best:
        states = np.empty(length * WIDTH, np.intp)
        backtrace(known, n, matrix, rows, starts, states.view(float))
    elif smoothing:
        states, counts = np.empty((length * WIDTH, n)), np.empty(matrix.shape)
        if not smooth(known, matrix, rows, scores, starts, memory, moves, *counted, states, counts):
            return None
    lazy = Lazy(loglik.shape, partial(in_order, rows, length, n_steps, n))
    return Sweep(totals, lazy, best, shifts[:n_steps], states[:n_steps], counts)
