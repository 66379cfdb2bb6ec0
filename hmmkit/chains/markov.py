"""The plain chain, in which a state depends on the one before."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import clone

from hmmkit.chains.base import Chain, start_pull
from hmmkit.checks import check_probabilities, check_sums, state_mask
from hmmkit.component import TINY, Statistics
from hmmkit.engine import Transitions, stationary
from hmmkit.engine.arrays import Array, Floats, Ints
from hmmkit.engine.reductions import proportions, total, within
from hmmkit.memo import derived


class Markov(Chain):
    """A first-order Markov chain, with optional constraints and priors.

    Parameters
    ----------
    allowed : "left-to-right", list of pairs of states, or boolean array of shape \
            (n_states, n_states), optional
        The moves that can happen. "left-to-right" starts in the first state, and stays or moves to
        the next. With a list of pairs, staying must be listed too.
    first, last : state or list of states, optional
        The states in which a sequence can begin, and end. Filters, streams, forecasts and samples
        ignore `last`, since their sequences go on.
    pseudocount : float or array of shape (n_states, n_states), default=0
        Added to the count of each allowed move: a Dirichlet prior.
    stickiness : float, default=0
        Added to the count of staying in each state, which favours long stays.

    Attributes
    ----------
    startprob_ : ndarray of shape (n_states,)
    transmat_ : ndarray or sparse array of shape (n_states, n_states)
    """

    _constant = ("_prior", "_moves", "allowed", "first_", "last_")

    def __init__(
        self,
        allowed: Any = None,
        *,
        first: Any = None,
        last: Any = None,
        pseudocount: ArrayLike = 0.0,
        stickiness: float = 0.0,
    ) -> None:
        self.allowed = allowed
        self.first = first
        self.last = last
        self.pseudocount = pseudocount
        self.stickiness = stickiness

    def setup(
        self, states: Sequence[Any], tied: bool, startprob: Any = None, transmat: Any = None
    ) -> None:
        """Start from the given probabilities, whose zeros stay zero, or else from even ones."""
        n = len(states)
        pseudocount = np.asarray(self.pseudocount, dtype=float)
        if not (within(pseudocount, 0, np.inf) and self.stickiness >= 0):
            raise ValueError("pseudocount and stickiness cannot be negative.")
        if pseudocount.shape not in ((), (n, n)):
            raise ValueError(f"pseudocount must be a number or have the shape {(n, n)}.")
        if transmat is not None and np.shape(transmat) != (n, n):
            raise ValueError(f"transmat must have the shape {(n, n)}, not {np.shape(transmat)}.")
        self.tied_, self._moves = tied, self._allowed_moves(states)
        self._set_moves(transmat, n)

        first = states[0] if self.first is None and isinstance(self.allowed, str) else self.first
        can_start = state_mask(first, states, "first")
        given = np.ones(n) if startprob is None else check_probabilities("startprob", startprob, 1)
        if len(given) != n:
            raise ValueError(f"startprob has {len(given)} entries, but there are {n} states.")
        if not (mass := total(weights := given * can_start)):
            raise ValueError("startprob gives no weight to any state that may come first.")
        self.startprob_ = weights / mass
        self.first_ = None if weights.all() else weights > 0
        self.last_ = None if self.last is None else state_mask(self.last, states, "last")
        if tied:
            if self.first_ is not None:
                raise ValueError('start="stationary" cannot be combined with given first states.')
            self.startprob_ = stationary(self.transmat_)

    def _allowed_moves(self, states: Sequence[Any]) -> Array | None:
        n, allowed = len(states), self.allowed
        if allowed is None:
            return None
        if isinstance(allowed, str):
            if allowed != "left-to-right":
                raise ValueError(f'The only name for allowed is "left-to-right", not {allowed!r}.')
            return np.eye(n, dtype=bool) | np.eye(n, k=1, dtype=bool)
        if isinstance(allowed, set) or all(isinstance(move, tuple) for move in allowed):
            moves = np.zeros((n, n), bool)
            for source, target in allowed:
                moves |= np.outer(*(state_mask([s], states, "allowed") for s in (source, target)))
            return moves
        if np.shape(allowed) != (n, n):
            raise ValueError(f"allowed must have the shape {(n, n)}, not {np.shape(allowed)}.")
        return np.array(allowed, dtype=bool)

    def _set_moves(self, transmat: Any, n: int) -> None:
        if sparse.issparse(transmat):
            weights = sparse.csr_array(transmat, dtype=float, copy=True)
            if weights.min() < 0:
                raise ValueError("transmat cannot hold negative values.")
            check_sums("transmat", weights.sum(axis=1))
        else:
            given = transmat is not None
            weights = check_probabilities("transmat", transmat, 2) if given else np.ones((n, n))
        if self._moves is not None:
            weights = weights * self._moves
            if not weights.sum(axis=1).all():
                raise ValueError("Every state needs an allowed move, if only to itself.")
        can_move = weights > 0
        self._prior = can_move * (np.asarray(self.pseudocount) + TINY)
        if self.stickiness:
            identity = sparse.eye_array(n) if sparse.issparse(weights) else np.eye(n)
            self._prior = self._prior + can_move * identity * self.stickiness
        self._moves = None if isinstance(can_move, np.ndarray) and can_move.all() else can_move
        self.transmat_ = _normalise(weights)

    def is_symmetric(self) -> bool:
        """Tell whether the constraints and priors treat all states alike."""
        unconstrained = self._moves is None and self.first_ is None and self.last_ is None
        return unconstrained and not np.ndim(self.pseudocount)

    def simplified(self) -> "Markov":
        """Give an unfitted copy."""
        return cast(Markov, clone(self))

    def initialize(self, plain: Chain, covariates: Floats | None) -> None:
        """Take over a fitted plain chain."""
        self.__dict__.update(vars(plain))

    def guess(self, weights: Floats) -> None:
        """Set the transitions in proportion to positive `weights`, within the constraints."""
        self.transmat_ = _normalise(weights if self._moves is None else self._moves * weights)
        if self.tied_:
            self.startprob_ = stationary(self.transmat_)
        self.restore_held()

    @derived("transmat_")
    def _transitions(self) -> Transitions:
        return Transitions(self.transmat_)

    def trellis(self, covariates: Any, offsets: Ints) -> tuple[Floats, Transitions]:
        """Give the engine's start probabilities and transitions."""
        return self.startprob_, self._transitions()

    def update(self, stats: Statistics) -> None:
        """Set the probabilities in proportion to the expected counts."""
        counts = self._prior + stats["moves"]
        if self.tied_:
            self._update_tied(counts, stats["first"])
        else:
            self.transmat_ = _normalise(counts)
            self._update_start(stats["first"])

    def _update_tied(self, counts: Floats, first: Floats) -> None:
        """Climb the expected log-likelihood, which has no closed form with a tied start."""
        if sparse.issparse(counts):
            raise ValueError('Fitting with start="stationary" needs a dense transmat_init.')

        def settle(transmat: Floats) -> tuple[float, Floats]:
            self.transmat_ = transmat
            self.restore_held()
            self.startprob_, pull = start_pull(transmat, first)
            logs = np.log(np.maximum(transmat, 1e-300))
            return float(np.vdot(counts, logs) + first @ np.log(self.startprob_)), pull

        before = _normalise(self.transmat_)
        height, pull = settle(before)
        # The fixed points of this ratio are the points at which the slope is zero.
        rises = counts + before * np.maximum(pull, 0)
        target = _normalise(rises / (counts.sum(axis=1, keepdims=True) + np.maximum(-pull, 0)))
        for share in (1, 0.5, 0.1, 0):
            if settle(before + share * (target - before))[0] >= height:
                break

    def log_prior(self) -> float:
        """Give the log-density of the pseudo-counts' prior, up to a constant."""
        if self._moves is None:
            return float(np.vdot(self._prior, np.log(self.transmat_ + 1e-300)))
        moves = self._transitions()
        return float(self._prior[moves.arcs] @ np.maximum(moves.log_weights[0], -1e3))

    def reorder(self, order: Ints) -> None:
        """Renumber the states."""
        super().reorder(order)
        for name in ("transmat_", "_prior", "_moves"):
            if (matrix := getattr(self, name)) is not None:
                setattr(self, name, matrix[order][:, order])

    def n_parameters(self) -> int:
        """Count the free probabilities."""
        free = np.asarray((self.transmat_ > 0).sum(axis=1)) - 1
        if held := (self._held or {}).get("transmat_"):
            free = free * ~held[0]
        return int(free.sum()) + self._free_starts()

    def _hold(self, name: str, states: Array) -> None:
        """Keep the start probabilities, or some rows of the transitions, as they are."""
        if name == "startprob" and (self.tied_ or not states.all()):
            raise ValueError('startprob can be fixed only whole, and not with start="stationary".')
        if name == "transmat" and sparse.issparse(self.transmat_):
            self._held = (self._held or {}) | {"transmat_": (states, self.transmat_)}
        else:
            super()._hold(name, states)

    def parameters(self) -> dict[str, Floats]:
        """Give the learned arrays by name."""
        return {"startprob": self.startprob_, "transmat": self.transmat_}

    def restore_held(self) -> None:
        """Put the fixed parameters back."""
        for attribute, (states, values) in (self._held or {}).items():
            if sparse.issparse(values):
                rows = states[:, None]
                self.transmat_ = sparse.csr_array(values * rows + self.transmat_ * ~rows)
            else:
                getattr(self, attribute)[states] = values


def _normalise(weights: Any) -> Any:
    if isinstance(weights, np.ndarray):
        return proportions(weights)
    return sparse.csr_array(weights / weights.sum(axis=1)[:, None])
