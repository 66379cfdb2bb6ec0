"""What every family of kernels takes and gives."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from hmmkit.engine.arrays import Array, Floats, Ints, Lazy, log
from hmmkit.engine.transitions import Transitions

# Scaled arithmetic drops terms below about 1e-300. That cannot show in any result while every
# state's predicted weight stays within these limits, even if a rescaling comes in between.
SMALLEST, LARGEST = 1e-135, 1e10
UNWEIGHTED: Floats = np.empty(0)


class Mode(Enum):
    """How far to go after the forward recursion."""

    FILTER = auto()
    SMOOTH = auto()
    COUNT = auto()
    VITERBI = auto()


SMOOTHING = Mode.SMOOTH, Mode.COUNT


class Block(NamedTuple):
    """Sequences, none of them empty, that one thread works through in one go."""

    log_start: Floats  # (1 or sequences, states)
    transitions: Transitions
    loglik: Floats  # (steps, states)
    offsets: Ints  # (sequences + 1,)
    weights: Floats  # (sequences,), or empty for ones: what each row of posteriors sums to
    core: tuple[int, int]  # the steps inside the margins

    def counted(self, mode: Mode) -> tuple[int, int]:
        """Give the range of steps whose outgoing moves are counted."""
        return self.core if mode is Mode.COUNT else (0, 0)

    def first(self) -> Floats:
        """Give the scores of each sequence's first step, of shape (sequences, states)."""
        return self.loglik.take(self.offsets[:-1], axis=0) + self.log_start


class Sweep(NamedTuple):
    """A block's results.

    The forward variable is ``rows[t]`` times the exponential of the sequence's `shifts` up to and
    including `t`.
    """

    totals: Floats  # (sequences,): the log-likelihood, or the best path's score
    rows: Floats | Lazy  # (steps, states)
    in_logs: bool  # whether `rows` holds logarithms
    shifts: Floats  # (steps,)
    states: Array = np.empty(0)  # posteriors (steps, states), or the path (steps,)
    counts: Floats = np.empty(0)  # (1 or steps or runs, arcs)

    def log_rows(self, steps: slice) -> Floats:
        """Give the logarithms of some rows."""
        return self.rows[steps] if self.in_logs else log(self.rows[steps])
