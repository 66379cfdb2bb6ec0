"""How strands lie in memory, and what the recursions in both directions share.

Arrays are flat, of shape (length, n_states, `WIDTH`), and positions count whole vectors. The
forward rows have one more at the front, for the step before each strand. Flags have an integer for
each step, whose bit `i` belongs to strand `i`.
"""

import numpy as np

from hmmkit.engine import simd
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.engine.jit import inline

WIDTH = 2 * simd.NATIVE
LANES = (0,) * WIDTH
get, put, spread = simd.of_width(WIDTH)


def in_order(rows: Floats, length: int, n_steps: int, n: int, steps: slice) -> Floats:
    """Give the forward rows of some of the block's steps."""
    begin, end, _ = steps.indices(n_steps)
    strands = rows[: (length + 1) * n * WIDTH].reshape(-1, n, WIDTH)[1:].transpose(2, 0, 1)
    if end == begin + 1:
        return np.array([strands[divmod(begin, length)]])
    return strands.reshape(-1, n)[begin:end]


@inline
def flag(flags: Ints, begin: int, end: int) -> None:
    """Set the flags of a range of the block's steps."""
    length = len(flags) - 1
    for lane in range(WIDTH):
        for t in range(max(begin - lane * length, 0), min(end - lane * length, length)):
            flags[np.uintp(t)] |= 1 << lane
