"""The one place that chooses among the kernels."""

import numpy as np

from hmmkit.engine import batched, logspace, registers, relaxed, strands
from hmmkit.engine.arrays import Floats, Ints, log
from hmmkit.engine.block import SMOOTHING, UNWEIGHTED, Block, Mode, Sweep
from hmmkit.engine.reductions import within
from hmmkit.engine.transitions import FEW_STATES, RARE
from hmmkit.engine.trellis import Trellis

# Steps × states up to which a problem is solved whole, since cutting it costs more than it saves.
SMALL = 1 << 17
# Those up to which the strands would save less than a user waits for them to compile.
_TINY = 1 << 13
_INT = np.dtype(np.intp)


def at_once(
    startprob: object, transmat: object, loglik: object, offsets: object, mode: Mode
) -> Sweep | None:
    """Solve a small problem in plain arrays with no preparation. Anything else gives None."""
    if not (
        type(startprob) is np.ndarray
        and type(transmat) is np.ndarray
        and type(loglik) is np.ndarray
        and loglik.ndim == 2
        and 0 < loglik.size <= SMALL
    ):
        return None
    n_steps, n = loglik.shape
    bounds = np.array((0, n_steps))
    offsets = bounds if offsets is None else offsets
    if not (
        n <= FEW_STATES
        and startprob.shape == (n,)
        and transmat.shape == (n, n)
        and type(offsets) is np.ndarray
        and offsets.dtype is _INT
        and offsets.ndim == 1
        and len(offsets) > 1
    ):
        return None
    in_rows = np.ascontiguousarray
    start, matrix = in_rows(startprob, float)[None], in_rows(transmat, float)
    problem = in_rows(loglik, float), in_rows(offsets)
    counted = 0, n_steps if mode is Mode.COUNT else 0
    if loglik.size <= _TINY or n_steps < strands.FEWEST_STEPS:
        return registers.solve(
            start, matrix[None], bounds, *problem, UNWEIGHTED, counted, mode, True
        )
    if not _are_plain(start, matrix, problem[1], n_steps):
        return None
    matrix = (np.log(matrix) if mode is Mode.VITERBI else matrix).reshape(1, -1)
    return strands.solve(log(start), matrix, *problem, counted, mode)


def _are_plain(start: Floats, matrix: Floats, offsets: Ints, n_steps: int) -> bool:
    """Tell whether all are valid, with no move forbidden and no sequence empty."""
    whole = offsets[0] == 0 and offsets[-1] == n_steps
    filled = len(offsets) == 2 or (offsets[1:] > offsets[:-1]).all()
    return bool(whole and filled and within(matrix, RARE, 1) and within(start, 0, 1))


def suits_relaxing(trellis: Trellis) -> bool:
    """Tell whether there are forbidden moves, and enough steps to repay lifting them."""
    moves, long = trellis.transitions, trellis.n_steps >= strands.FEWEST_STEPS
    return long and not (moves.varying or moves.sparse) and moves.extent[0] < RARE


def run_kernels(block: Block, mode: Mode, *, in_logs: bool, relax: bool) -> Sweep:
    """Try the quickest kernels first; the log-space ones take whatever the others decline."""
    transitions, sweep = block.transitions, None
    if not (in_logs or transitions.sparse):
        sweep = (relaxed.run(block, mode, _dense) if relax else None) or _dense(block, mode)
    sweep = sweep or logspace.run(block, mode)
    runs = transitions.given_runs
    if mode is Mode.COUNT and runs is not None and len(sweep.counts) > len(runs.values):
        return sweep._replace(counts=np.add.reduceat(sweep.counts, runs.bounds[:-1]))
    return sweep


def run_if_forgetful(block: Block, mode: Mode, *, in_logs: bool, relax: bool) -> Sweep | None:
    """Run the kernels, unless the strands show that a chain of long stays does not forget."""
    moves = block.transitions
    plain = not (in_logs or moves.varying or moves.sparse or len(block.weights))
    few = plain and moves.n_states <= registers.MOST_STATES and moves.extent[0] >= RARE
    if few and moves.stay > len(block.loglik) and moves.extent[1] <= 1:
        return strands.run(block, mode)
    return run_kernels(block, mode, in_logs=in_logs, relax=relax)


def _dense(block: Block, mode: Mode) -> Sweep | None:
    n, several = block.transitions.n_states, len(block.offsets) > 4
    # With many states, BLAS wins once it has several sequences to step.
    suits_strands = n <= registers.MOST_STATES or mode is Mode.VITERBI or not several
    if suits_strands and (sweep := strands.run(block, mode)):
        return sweep
    suits_blas = block.transitions.varying or (several and mode in SMOOTHING)
    if n <= (FEW_STATES if suits_blas else registers.MOST_STATES):
        return registers.run(block, mode)
    return None if mode is Mode.VITERBI else batched.run(block, mode)
