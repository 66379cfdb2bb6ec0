"""Runs of states, for an emission whose density depends on the last few.

A run is numbered by its states as digits, of which the latest is the lowest. So the number modulo
`n_states` is the present state, and modulo ``n_states ** 2`` the last two.
"""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from scipy import sparse

from hmmkit.engine import Lazy, Runs, Transitions
from hmmkit.engine.arrays import Floats, Ints, Sparse, dense
from hmmkit.engine.transitions import FEW_STATES, Moves

MOST_RUNS = 4096  # The engine gets a state for each.


@cache
def runs(n_states: int, memory: int) -> Ints:
    """List the runs, in the shape (n_runs, 1 + memory), with the latest state first."""
    if memory and n_states ** (1 + memory) > MOST_RUNS:
        raise ValueError(
            f"An emission that depends on the last {memory} of {n_states} states has more than "
            f"{MOST_RUNS:,} runs of them to tell apart, the limit."
        )
    return (
        np.arange(n_states ** (1 + memory))[:, None] // n_states ** np.arange(1 + memory) % n_states
    )


def run_numbers(labels: Ints, n_states: int, memory: int) -> Ints:
    """Give the run that ends at each step. An earlier state that is -1 counts as the next."""
    numbers, earlier = labels.copy(), labels
    for lag in range(1, 1 + memory):
        shifted = np.pad(labels, (lag, 0), constant_values=-1)[: len(labels)]
        earlier = np.where(shifted < 0, earlier, shifted)
        numbers += earlier * n_states**lag
    return numbers


def widened(scores: Floats, width: int) -> Floats:
    """Repeat the columns of shorter runs for the longer ones that end with them."""
    return scores if scores.shape[1] == width else np.tile(scores, width // scores.shape[1])


def narrowed(weights: Floats, width: int) -> Floats:
    """Add up the last axis from longer runs to the shorter ones with which they end."""
    if weights.shape[-1] == width:
        return weights
    return np.einsum("...hk->...k", weights.reshape(*weights.shape[:-1], -1, width))


class Widening:
    """A chain's trellis with a copy of each state for every run of earlier states.

    Before a sequence begins, its first state stands in for the earlier ones. So a path of the
    chain's states is still exactly one path of the engine's.

    Attributes
    ----------
    labels, runs : ndarray of shape (n_engine_states,)
        The model's state, and the number of the run, that each of the engine's stands for.
    """

    def __init__(self, own_labels: Ints, n_states: int, memory: int) -> None:
        self.n_runs, self.size = len(runs(n_states, memory)), len(own_labels)
        copies = self.n_runs // n_states
        self.labels = np.tile(own_labels, copies)
        self.runs = np.arange(copies).repeat(self.size) * n_states + self.labels
        self._onward = self.runs % copies * self.size  # Where the copy begins that a move enters.
        steady = own_labels * (n_states ** np.arange(memory)).sum()
        self._entries = steady * self.size + np.arange(self.size)

    def start(self, own: Floats) -> Floats:
        """Widen the chain's start probabilities."""
        start = np.zeros((*own.shape[:-1], len(self.labels)))
        start[..., self._entries] = own
        return start

    def moves(self, own: Moves) -> Moves:
        """Widen the chain's transitions, in any of the engine's forms."""
        size = len(self.labels)
        if isinstance(own, Lazy):
            return Lazy((own.shape[0], size, size), lambda steps: self.moves(own[steps]))
        if isinstance(own, Runs):
            return Runs(self._dense(own.values), own.bounds)
        matrix = own.values if isinstance(own, Transitions) else own
        if size <= FEW_STATES:
            return self._dense(dense(matrix))  # type: ignore[arg-type]
        arcs = sparse.csr_array(matrix)[np.arange(size) % self.size].tocoo()
        targets = self._onward[arcs.row] + arcs.col
        return sparse.csr_array((arcs.data, (arcs.row, targets)), (size, size))

    def _dense(self, own: Floats) -> Floats:
        sources, size = np.arange(len(self.labels))[:, None], len(self.labels)
        moves = np.zeros((*own.shape[:-2], size, size))
        targets = self._onward[:, None] + np.arange(self.size)
        moves[..., sources, targets] = own.take(sources[:, 0] % self.size, axis=-2)
        return moves

    def by_run(self, shares: Floats) -> Floats:
        """Add up the last axis from the engine's states to the runs."""
        if len(self.runs) == self.n_runs:
            return shares
        cells = np.arange(len(self.runs)), self.runs
        return shares @ sparse.csr_array((np.ones(len(self.runs)), cells))

    def own_moves(self, counts: Floats | Sparse) -> Floats:
        """Add up the last two axes from the engine's states to the chain's."""
        if not sparse.issparse(counts):
            return narrowed(narrowed(counts, self.size).mT, self.size).mT
        arcs = counts.tocoo()  # type: ignore[union-attr]
        cells = arcs.row % self.size, arcs.col % self.size
        return sparse.csr_array((arcs.data, cells), (self.size, self.size))


def widening(own_labels: Ints | None, n_states: int, memory: int) -> Widening:
    """Give the widening of a chain with these `labels_`."""
    labels = range(n_states) if own_labels is None else tuple(own_labels.tolist())
    return _widening(labels, n_states, memory)


@lru_cache(16)
def _widening(labels: Sequence[int], n_states: int, memory: int) -> Widening:
    return Widening(np.array(labels), n_states, memory)
