"""Cutting the steps into pieces that suit the caches, the threads and the memory.

The cuts depend on the shape of the problem alone, so results do not vary with the machine's cores.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hmmkit.engine.arrays import Ints
from hmmkit.engine.transitions import REGISTER_STATES, Transitions

MARGIN = 384  # Steps in which a piece's chain may forget what lies beyond them.
_CACHED_VALUES = 1 << 17
_MOST_VALUES = 1 << 22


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
    most = max(_MOST_VALUES // (n * n if transitions.varying else n), 16)
    wanted = _CACHED_VALUES // max(n, 4)
    if n > REGISTER_STATES and not transitions.sparse:
        wanted = max(wanted, min(n_steps // 4, 8192))  # BLAS wants many sequences at once.
    wanted = max(min(wanted, most), 1)
    if n_steps <= wanted:
        return [Piece(slice(0, len(offsets) - 1), 0, n_steps)] if n_steps else []

    stretch = min(max(wanted, 16 * MARGIN), most)
    found, sequence = [], 0
    while sequence < len(offsets) - 1:
        begin = int(offsets[sequence])
        stop = max(int(offsets.searchsorted(begin + wanted, "right")) - 1, sequence + 1)
        end = int(offsets[stop])
        cuts = np.linspace(begin, end, -(-(end - begin) // stretch) + 1).round().astype(int)
        found += [
            Piece(slice(sequence, stop), a, b, a > begin, b < end)
            for a, b in pairwise(cuts.tolist())
        ]
        sequence = stop
    return found
