"""A chain in which a state depends on the two before."""

import numpy as np
from scipy import sparse

from hmmkit.chains.expanded import Expanded
from hmmkit.chains.markov import Markov
from hmmkit.component import Statistics
from hmmkit.engine import Transitions
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.memo import derived


class SecondOrder(Expanded):
    """Transitions that depend on the last two states. The engine's states are their pairs.

    Parameters
    ----------
    smoothing : float, default=30
        How many moves' worth of trust each pair puts in the first-order transitions.
    base : Markov, optional
        Constraints and priors for the first-order transitions.

    Attributes
    ----------
    triples_ : ndarray of shape (n_states + 1, n_states, n_states)
        The probability of the third state given the first two. The last entry of the first axis
        stands for the beginning of a sequence.
    transmat_ : ndarray of shape (n_states, n_states)
        The first-order transitions toward which `triples_` are smoothed.
    """

    _constant = ("_transmat", "labels_")

    def __init__(self, smoothing: float = 30.0, base: Markov | None = None) -> None:
        self.smoothing = smoothing
        self.base = base

    @property
    def transmat_(self) -> Floats:
        """The first-order transitions."""
        return self._transmat

    def _expand(self, transmat: Floats) -> None:
        if not self.smoothing > 0:
            raise ValueError(f"smoothing must be positive, not {self.smoothing}.")
        n = len(transmat)
        self._transmat, self.triples_ = transmat, np.tile(transmat, (n + 1, 1, 1))
        self.labels_ = np.tile(np.arange(n), n + 1)

    def _entries(self) -> slice:
        return slice(-len(self.startprob_), None)

    def _arcs(self) -> tuple[Ints, Ints]:
        n = len(self.startprob_)
        before, now, after = np.indices(self.triples_.shape).reshape(3, -1)
        return before * n + now, now * n + after

    @derived("triples_")
    def _transitions(self) -> Transitions:
        size = self.triples_[..., 0].size
        return Transitions(sparse.csr_array((self.triples_.ravel(), self._arcs()), (size, size)))

    def expand(self, path: Ints, offsets: Ints) -> Ints:
        """Pair each state with the one before."""
        before = np.roll(path, 1)
        before[offsets[offsets < len(path)]] = len(self.startprob_)
        return before * len(self.startprob_) + path

    def _update_moves(self, stats: Statistics) -> None:
        counts = stats["moves"][self._arcs()].reshape(self.triples_.shape)
        counts += self.smoothing * self._transmat
        self.triples_ = counts / counts.sum(axis=2, keepdims=True)

    def log_prior(self) -> float:
        """Give the log-density of the smoothing prior, relative to its peak."""
        ratios = (self.triples_ + 1e-300) / (self._transmat + 1e-300)
        return float(self.smoothing * (self._transmat * np.log(ratios)).sum())

    def n_parameters(self) -> int:
        """Count the free probabilities."""
        free = np.count_nonzero(self.triples_) - self.triples_[..., 0].size
        return round(free * (1 - self._held_share("triples"))) + self._free_starts()

    def _state_arrays(self, n_states: int) -> list[str]:
        """Name no attribute, since `triples_` has the beginning among its states."""
        return []

    def reorder(self, order: Ints) -> None:
        """Renumber the states."""
        super().reorder(order)
        self._transmat = self._transmat[np.ix_(order, order)]
        self.triples_ = self.triples_[np.ix_(np.append(order, len(order)), order, order)]
