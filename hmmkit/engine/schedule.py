"""Cutting the steps into pieces that suit the caches, the threads and the memory.

The cuts depend on the shape of the problem alone, so results do not vary with the machine's cores.
"""

import math
from itertools import pairwise
from typing import NamedTuple

from hmmkit.engine.arrays import Ints
from hmmkit.engine.transitions import FEW_STATES, Transitions

MARGIN = 384  # Steps in which a piece's chain may forget what lies beyond them.
# Steps × states: too few to share among threads, enough to hide Python's share, and the most.
_FEWEST_VALUES, _CACHED_VALUES, _MOST_VALUES = 1 << 16, 1 << 18, 1 << 22
_BATCH_STEPS = 4096  # BLAS wants many sequences at once.


class Piece(NamedTuple):
    """Some whole sequences, or a stretch of one long sequence."""

    sequences: slice
    begin: int
    end: int
    cut_before: bool = False
    cut_after: bool = False


def pieces(offsets: Ints, transitions: Transitions) -> list[Piece]:
    """Cover sequences, none of them empty, with pieces in order."""
    n_steps, n = int(offsets[-1]), transitions.n_states
    if n_steps * n <= _FEWEST_VALUES and not transitions.varying:
        return [Piece(slice(0, len(offsets) - 1), 0, n_steps)] if n_steps else []
    most = max(_MOST_VALUES // (n * n if transitions.varying else n), 16)
    wanted = max(_CACHED_VALUES // n, 1)
    if n > FEW_STATES and not transitions.sparse:
        wanted = max(wanted, _BATCH_STEPS)
    # An even number of equal pieces keeps threads from waiting for the last.
    count = 2 * math.ceil(n_steps / wanted / 2) if n_steps * n > _FEWEST_VALUES else 1
    wanted = min(math.ceil(n_steps / count), most)
    stretch = min(max(wanted, 16 * MARGIN), most)
    found, sequence = [], 0
    while sequence < len(offsets) - 1:
        begin = int(offsets[sequence])
        stop = max(int(offsets.searchsorted(begin + wanted, "right")) - 1, sequence + 1)
        end = int(offsets[stop])
        count = max(math.ceil((end - begin) / stretch), 1)
        cuts = [begin + (end - begin) * i // count for i in range(count + 1)]
        found += [Piece(slice(sequence, stop), a, b, a > begin, b < end) for a, b in pairwise(cuts)]
        sequence = stop
    return found
