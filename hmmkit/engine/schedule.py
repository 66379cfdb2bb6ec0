"""Cutting the steps into pieces that suit the caches, the threads and the memory.

The cuts depend on the shape of the problem alone, so results do not vary with the machine's cores.
"""

import math
from itertools import pairwise
from typing import NamedTuple

from hmmkit.engine.arrays import Ints
from hmmkit.engine.transitions import RARE, Transitions

MARGIN = 384  # The fewest steps in which a piece's chain may forget what lies beyond them.
_LEAST_WORK = 1e6  # Nanoseconds; less does not repay the cuts and the threads' start.
# Steps × states: enough to hide Python's share, and the most.
_CACHED_VALUES, _MOST_VALUES = 1 << 17, 1 << 22
# Strands want to be long, and BLAS wants many sequences at once. With few arcs, a piece need only
# outweigh its statistics.
_DENSE_STEPS, _SPARSE_STEPS = 16_384, 2048


class Piece(NamedTuple):
    """Some whole sequences, or a stretch of one long sequence."""

    sequences: slice
    begin: int
    end: int
    cut_before: bool = False
    cut_after: bool = False


def pieces(
    offsets: Ints, transitions: Transitions, cost: float = 0.0, smoothing: bool = True
) -> list[Piece]:
    """Cover sequences, none of them empty, with pieces in order; `cost` is that of a `Lazy`."""
    n_steps, n = int(offsets[-1]), transitions.n_states
    per_value = cost + 2 + n * (10 if transitions.varying else 1 / 8)
    if n_steps * n * per_value <= _LEAST_WORK:
        return [Piece(slice(0, len(offsets) - 1), 0, n_steps)] if n_steps else []
    most = max(_MOST_VALUES // (n * n if transitions.varying else n), 16)
    cached = _CACHED_VALUES * (1 if smoothing else 2)  # Smoothing holds twice the arrays.
    wanted = max(cached // n, _SPARSE_STEPS if transitions.sparse else _DENSE_STEPS)
    # An even number of equal pieces keeps threads from waiting for the last.
    count = 2 * math.ceil(n_steps / min(wanted, most) / 2)
    wanted = min(math.ceil(n_steps / count), most)
    stretch = min(max(wanted, 12 * MARGIN), most)
    found, sequence = [], 0
    while sequence < len(offsets) - 1:
        begin = int(offsets[sequence])
        stop = max(int(offsets.searchsorted(begin + wanted, "right")) - 1, sequence + 1)
        # One short sequence more keeps the remainders from adding up to a piece of their own.
        if stop < len(offsets) - 1 and offsets[stop + 1] - begin <= min(1.1 * wanted, most):
            stop += 1
        end = int(offsets[stop])
        count = math.ceil((end - begin) / stretch) if stop == sequence + 1 else 1
        cuts = [begin + (end - begin) * i // count for i in range(count + 1)]
        found += [Piece(slice(sequence, stop), a, b, a > begin, b < end) for a, b in pairwise(cuts)]
        sequence = stop
    return found


def margin(piece: Piece, transitions: Transitions) -> int:
    """Give the steps to add on each side of a stretch, or 0 if it is too short to repay them."""
    length = piece.end - piece.begin
    if length < 4 * MARGIN:
        return 0
    if transitions.varying or transitions.sparse:
        return MARGIN
    wanted = 15 * transitions.stay if transitions.extent[0] >= RARE else math.inf
    return max(MARGIN, int(min(wanted, length / 12)))


def joined(run: list[Piece], transitions: Transitions) -> list[Piece]:
    """Make fewer stretches of a sequence that one thread must solve in order."""
    width = transitions.n_states ** (1 + transitions.varying)
    size = max(8 * _CACHED_VALUES // (width * (run[0].end - run[0].begin)), 1)
    groups = (run[i : i + size] for i in range(0, len(run), size))
    return [group[0]._replace(end=group[-1].end, cut_after=group[-1].cut_after) for group in groups]
