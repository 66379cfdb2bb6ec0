"""A chain in which a state depends on the two before."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from hmmkit.chains.base import Chain
from hmmkit.chains.markov import Markov
from hmmkit.checks import check_count
from hmmkit.engine import stationary
from hmmkit.engine.arrays import Floats, Ints, Mask
from hmmkit.model.component import Statistics
from hmmkit.model.domains import simplex_gradient
from hmmkit.model.parameter import STATE_OR_START, Parameter

MOST_STATES = 200  # There is a probability for each triple of them.
MOST_TIED_STATES = 30  # A stationary start solves a dense system in their pairs.


class SecondOrder(Chain):
    """Transitions that depend on the last two states. The engine's states are their pairs.

    Parameters
    ----------
    smoothing : float, default=30
        How many moves' worth of trust each pair puts in the first-order transitions.
    base : Markov, optional
        Constraints and priors for the first-order transitions.
    triples_init : array, optional
        Starting values, shaped as the attribute.

    Attributes
    ----------
    triples_ : ndarray of shape (n_states + 1, n_states, n_states)
        The probability of the third state given the first two. The last entry of the first axis
        stands for the beginning of a sequence.
    transmat_ : ndarray of shape (n_states, n_states)
        The first-order transitions toward which `triples_` are smoothed.
    """

    learns = (Parameter("triples", (STATE_OR_START, "state", "state"), "simplex"),)
    keeps = {"transmat_": ("state", "state"), "labels_": ()}
    transmat_: Floats = None  # type: ignore[assignment]
    labels_: Ints

    def __init__(
        self,
        smoothing: float = 30.0,
        base: Markov | None = None,
        *,
        triples_init: ArrayLike | None = None,
    ) -> None:
        self.smoothing = smoothing
        self.base = base
        self.triples_init = triples_init

    def initialize(self, transmat: Floats, X: None) -> None:  # type: ignore[override]
        """Start as the plain chain."""
        if not self.smoothing > 0:
            raise ValueError(f"smoothing must be positive, not {self.smoothing}.")
        if (n := len(transmat)) > MOST_STATES:
            raise ValueError(f"SecondOrder takes up to {MOST_STATES} states, not {n:,}.")
        if self.tied_:
            check_count('With start="stationary", n_states', n, 1, MOST_TIED_STATES)
        self.transmat_, self.triples_ = transmat, np.tile(transmat, (n + 1, 1, 1))
        self.labels_ = np.tile(np.arange(n), n + 1)

    def entries(self) -> slice:
        """Give the pairs of the beginning and a state."""
        return slice(-len(self.startprob_), None)

    def _arcs(self) -> tuple[Ints, Ints]:
        n = len(self.startprob_)
        before, now, after = np.indices(self.triples_.shape).reshape(3, -1)
        return before * n + now, now * n + after

    def transitions(self, X: None) -> Floats:  # type: ignore[override]
        """Give the moves from pair to pair."""
        size = len(self.labels_)
        return sparse.csr_array((self.triples_.ravel(), self._arcs()), (size, size))

    def expand(self, path: Ints, offsets: Ints) -> Ints:
        """Pair each state with the one before."""
        before = np.roll(path, 1)
        before[offsets[offsets < len(path)]] = len(self.startprob_)
        return before * len(self.startprob_) + path

    def implied(self) -> dict[str, Mask]:
        """Also mark the first move of a sequence, if that follows from the stationary pairs."""
        first_move = np.zeros(self.triples_.shape, bool)
        first_move[-1] = self.tied_
        return super().implied() | {"triples": first_move}

    def _pair_transmat(self) -> Floats:
        """Give the moves between pairs of states, without the beginning."""
        n = len(self.startprob_)
        moves = np.zeros((n * n + n, n * n))
        moves[self._arcs()] = self.triples_.ravel()
        return moves[:-n]

    def refresh(self) -> None:
        """Let a stationary sequence begin with a stationary pair."""
        if self.tied_:
            pairs = stationary(self._pair_transmat()).reshape(self.transmat_.shape)
            pairs *= self.transmat_ > 0
            self.startprob_ = pairs.sum(axis=1)
            self.triples_ = np.vstack((self.triples_[:-1], [pairs / self.startprob_[:, None]]))

    def _counts(self, moves: Floats) -> Floats:
        return moves[self._arcs()].reshape(self.triples_.shape)

    def solves_constraints(self) -> bool:
        """Tell that it does, unless a stationary start comes with fixed values."""
        return not (self.tied_ and self.held_)

    def update(self, stats: Statistics) -> None:
        """Set the probabilities in proportion to the smoothed counts."""
        counts = self._counts(stats["moves"]) + self.smoothing * self.transmat_
        if self.tied_:
            self._update_tied(counts[:-1], stats)
        else:
            self.triples_ = counts / counts.sum(axis=2, keepdims=True)

    def _update_tied(self, counts: Floats, stats: Statistics) -> None:
        """Take the step of a plain chain on the pairs, whose start is stationary."""
        n, first = len(counts), self._counts(stats["moves"])[-1]
        lone = np.maximum(self.collapse(stats["first"]) - first.sum(axis=1), 0)
        first += lone[:, None] * self.triples_[-1]  # Sequences of one step have no pair to show.
        arcs = tuple(ends[: counts.size] for ends in self._arcs())
        transmat, moves = self._pair_transmat(), np.zeros((n * n, n * n))
        moves[arcs] = counts.ravel()
        pairs = Markov().setup(range(n * n), True, None, transmat / transmat.sum(axis=1)[:, None])
        pairs.update({"moves": moves, "first": first.ravel()})
        self.triples_[:-1] = pairs.transmat_[arcs].reshape(counts.shape)

    def expected_gradient(self, X: None, moves: Floats) -> dict[str, Floats]:  # type: ignore[override]
        """Differentiate by the probabilities, from the counts."""
        if self.tied_:
            return super().expected_gradient(X, moves)
        return {
            "triples": simplex_gradient(
                self.triples_, self._counts(moves), self.held_.get("triples")
            )
        }

    def log_prior(self) -> float:
        """Give the log-density of the smoothing prior, relative to its peak."""
        learned = self.triples_[:-1] if self.tied_ else self.triples_
        ratios = (learned + 1e-300) / (self.transmat_ + 1e-300)
        return float(self.smoothing * (self.transmat_ * np.log(ratios)).sum())
