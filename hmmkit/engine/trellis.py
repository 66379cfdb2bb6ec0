"""The engine's inputs, checked and without their empty sequences."""

import numpy as np
from numpy.typing import ArrayLike

from hmmkit.engine.arrays import Floats, Ints, Lazy, in_rows, log
from hmmkit.engine.block import UNWEIGHTED
from hmmkit.engine.transitions import Moves, prepare

Scores = ArrayLike | Lazy
Offsets = ArrayLike | None


class ImpossibleSequenceError(ValueError):
    """No path of states can produce a sequence.

    Attributes
    ----------
    sequence : int
        Which sequence, from 0.
    position : int
        Its first step that cannot be reached, from 0.
    """

    def __init__(self, sequence: int, position: int) -> None:
        super().__init__(sequence, position)
        self.sequence, self.position = sequence, position

    def __str__(self) -> str:
        return (
            f"The model cannot produce sequence {self.sequence}: every path has probability zero "
            f"at position {self.position} (both count from 0)."
        )


class Trellis:
    """States against steps. The package's docstring describes the arguments."""

    def __init__(
        self,
        startprob: ArrayLike,
        transitions: Moves,
        loglik: Scores,
        offsets: Offsets,
        weights: ArrayLike | None = None,
    ) -> None:
        self.transitions = prepare(transitions)
        self.loglik = loglik if isinstance(loglik, Lazy) else np.asarray(loglik)
        shape, n = self.loglik.shape, self.transitions.n_states
        if len(shape) != 2 or shape[1] != n:
            raise ValueError(f"loglik has the shape {shape}, not (n_steps, {n}).")
        self.n_steps: int = shape[0]
        if self.transitions.varying and self.transitions.values.shape[0] != self.n_steps:
            raise ValueError(f"Transitions that vary need one matrix for each of {shape[0]} steps.")

        # The kernels see only the sequences that have steps.
        self.filled: Ints | None = None
        self.offsets: Ints = np.array((0, self.n_steps) if offsets is None else offsets, np.intp)
        bounds, self.n_sequences = self.offsets, len(self.offsets) - 1
        shortest = self.n_steps if len(bounds) == 2 else np.diff(bounds).min(initial=1)
        if bounds.ndim != 1 or bounds[0] != 0 or bounds[-1] != self.n_steps or shortest < 0:
            raise ValueError(f"offsets must rise from 0 to the number of steps, {self.n_steps}.")
        if not shortest:
            self.filled, self.offsets = np.flatnonzero(np.diff(bounds)), np.unique(bounds)

        start = in_rows(startprob)
        if start.shape == (n,):
            start = start[None]
        elif start.shape != (self.n_sequences, n):
            raise ValueError(f"startprob has the shape {start.shape}, not ({n},).")
        elif self.filled is not None:
            start = start[self.filled]
        self.log_start = log(start)

        self.weights = UNWEIGHTED
        if weights is not None:
            self.weights = np.array(weights, dtype=float)
            if self.weights.shape != (self.n_sequences,) or not (self.weights > 0).all():
                raise ValueError("weights must give one positive number for each sequence.")
            if self.filled is not None:
                self.weights = self.weights[self.filled]

    def scores(self, steps: slice) -> Floats:
        """Give the log-likelihoods of some steps in the form that the kernels trust."""
        loglik = in_rows(self.loglik[steps])
        expected = steps.stop - steps.start, self.transitions.n_states
        if loglik.shape != expected:
            raise ValueError(f"Log-likelihoods have the shape {loglik.shape}, not {expected}.")
        return loglik

    def start(self, sequences: slice) -> Floats:
        """Give the log start probabilities of some sequences, or one row for them all."""
        return self.log_start if len(self.log_start) == 1 else self.log_start[sequences]

    def with_empty(self, totals: Floats) -> Floats:
        """Put zeros for the empty sequences among the others' totals."""
        if self.filled is None:
            return totals
        padded = np.zeros(self.n_sequences)
        padded[self.filled] = totals
        return padded

    def impossible_at(self, step: int) -> ImpossibleSequenceError:
        """Make the error for a step that no path reaches."""
        sequence = int(self.offsets.searchsorted(step, "right")) - 1
        number = sequence if self.filled is None else int(self.filled[sequence])
        return ImpossibleSequenceError(number, step - int(self.offsets[sequence]))
