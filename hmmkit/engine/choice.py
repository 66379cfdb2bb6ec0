"""The one place that chooses among the kernels."""

from hmmkit.engine import batched, logspace, registers, relaxed, strands
from hmmkit.engine.block import SMOOTHING, Block, Mode, Sweep
from hmmkit.engine.transitions import FEW_STATES


def run_kernels(block: Block, mode: Mode, *, in_logs: bool, may_relax: bool) -> Sweep:
    """Try the quickest kernels first; the log-space ones take whatever the others decline."""
    sweep = None
    if not (in_logs or block.transitions.sparse):
        if may_relax:
            sweep = relaxed.run(block, mode, _dense)
        sweep = sweep or _dense(block, mode)
    return sweep or logspace.run(block, mode)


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
