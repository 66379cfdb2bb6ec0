"""The plain chain, in which a state depends on the one before."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from hmmkit.chains.base import STARTPROB, Chain, start_pull
from hmmkit.checks import check_amount, state_mask
from hmmkit.engine.arrays import Floats, Mask
from hmmkit.model.component import TINY, Statistics, settings_of
from hmmkit.model.domains import least_and_most, simplex_gradient
from hmmkit.model.given import shaped
from hmmkit.model.parameter import Parameter
from hmmkit.model.priors import draw_probabilities

TRANSMAT = Parameter("transmat", ("state", "state"), "simplex")
MOST_DENSE_STATES = 10_000  # Their matrix takes 800 MB, and a fit holds several.

States = Hashable | Iterable[Hashable]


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

    learns = (TRANSMAT,)
    # The moves that can happen, or None for all; and what the prior adds to their counts.
    keeps = {"allowed_": ("state", "state"), "prior_": ("state", "state")}
    transmat_: Floats = None  # type: ignore[assignment]
    allowed_: Mask | None

    def __init__(
        self,
        allowed: str | Iterable[Sequence[Hashable]] | None = None,
        *,
        first: States = None,
        last: States = None,
        pseudocount: ArrayLike = 0.0,
        stickiness: float = 0.0,
    ) -> None:
        self.allowed = allowed
        self.first = first
        self.last = last
        self.pseudocount = pseudocount
        self.stickiness = stickiness

    @property
    def base(self) -> Self:  # type: ignore[override]
        """A plain chain is its own base."""
        return self

    def setup(
        self,
        states: Sequence[Hashable],
        tied: bool = False,
        startprob: ArrayLike | None = None,
        transmat: ArrayLike | None = None,
    ) -> Self:
        """Give a copy with the given probabilities, whose zeros stay zero, and else even ones."""
        chain, n = object.__new__(type(self)), len(states)
        chain.__dict__.update((name, getattr(self, name)) for name in settings_of(type(self)))
        chain.tied_ = tied
        chain._set_moves(_starting_moves(transmat, n), self.allowed_moves(states))
        first = states[0] if self.first is None and isinstance(self.allowed, str) else self.first
        weights = _starting(STARTPROB, startprob, (n,))
        if first is not None:
            weights = weights * state_mask(first, states, "first")
        if not (mass := weights.sum()):
            raise ValueError("startprob gives no weight to any state that may come first.")
        chain.startprob_, chain.first_ = weights / mass, None if weights.all() else weights > 0
        chain.last_ = None if self.last is None else state_mask(self.last, states, "last")
        if tied and chain.first_ is not None:
            raise ValueError('start="stationary" cannot be combined with given first states.')
        chain.refresh()
        return chain

    def allowed_moves(self, states: Sequence[Hashable]) -> Mask | None:
        """Read `allowed` as a mask of shape (n_states, n_states), or None for all moves."""
        n, allowed = len(states), self.allowed
        if allowed is None:
            return None
        if isinstance(allowed, str):
            if allowed != "left-to-right":
                raise ValueError(f'The only name for allowed is "left-to-right", not {allowed!r}.')
            return np.eye(n, dtype=bool) | np.eye(n, k=1, dtype=bool)
        rows = list(allowed)
        if all(isinstance(move, tuple) for move in rows):
            moves = np.zeros((n, n), bool)
            for source, target in rows:
                moves |= np.outer(*(state_mask([s], states, "allowed") for s in (source, target)))
            return moves
        if (moves := np.array(allowed, dtype=bool)).shape != (n, n):
            raise ValueError(f"allowed must have the shape {(n, n)}, not {moves.shape}.")
        return moves

    def _set_moves(self, weights: Floats, allowed: Mask | None) -> None:
        n, pseudocount = weights.shape[0], np.asarray(self.pseudocount, dtype=float)
        least, most = least_and_most(pseudocount)
        if not 0 <= least <= most < np.inf:
            raise ValueError("pseudocount cannot be negative, and must be finite.")
        if pseudocount.shape not in ((), (n, n)):
            raise ValueError(f"pseudocount must be a number or have the shape {(n, n)}.")
        if allowed is not None:
            weights = weights * allowed
            if not weights.sum(axis=1).all():
                raise ValueError("Every state needs an allowed move, if only to itself.")
        self.transmat_, can_move = _normalise(weights), weights > 0
        self.prior_ = can_move * (pseudocount + TINY)
        if check_amount("stickiness", self.stickiness):
            identity = sparse.eye_array(n) if sparse.issparse(weights) else np.eye(n)
            self.prior_ = self.prior_ + can_move * identity * self.stickiness
        self.allowed_ = None if isinstance(can_move, np.ndarray) and can_move.all() else can_move

    def is_symmetric(self) -> bool:
        """Tell whether the constraints and priors treat all states alike."""
        unconstrained = self.allowed_ is None and self.first_ is None and self.last_ is None
        return unconstrained and not np.ndim(self.pseudocount)

    def initialize(self, transmat: Floats, X: None = None) -> None:  # type: ignore[override]
        """Set the transitions in proportion to positive weights, within the constraints."""
        weights = self.pooled("transmat", transmat)
        self.transmat_ = _normalise(weights if self.allowed_ is None else self.allowed_ * weights)
        self.restore_held()
        self.refresh()

    def refined(self, plain: "Markov", X: Floats | None) -> "Markov":
        """Give the plain chain itself."""
        return plain

    def transitions(self, X: None) -> Floats:  # type: ignore[override]
        """Give `transmat_`."""
        return self.transmat_

    def solves_constraints(self) -> bool:
        """Tell that it does, by pooling counts and sharing out what the fixed entries leave."""
        return True

    def update(self, stats: Statistics) -> None:
        """Set the probabilities in proportion to the expected counts."""
        counts = self.prior_ + stats["moves"]
        if self.tied_:
            self._update_tied(counts, stats["first"])
        else:
            self.transmat_ = _normalise(self.pooled("transmat", counts) if self.ties_ else counts)

    def draw(self, stats: Statistics, rng: np.random.Generator) -> None:
        """Draw each row from its Dirichlet posterior, which a stationary start would spoil."""
        if self.tied_:
            raise NotImplementedError
        draw_probabilities(self, "transmat", self.prior_ + stats["moves"], rng)

    def _update_tied(self, counts: Floats, first: Floats) -> None:
        """Climb the expected log-likelihood, which has no closed form with a stationary start."""
        if sparse.issparse(counts):
            raise ValueError('Fitting with start="stationary" needs a dense transmat_init.')

        def settle(transmat: Floats) -> tuple[float, Floats]:
            self.transmat_ = transmat
            self.restore_held()
            self.startprob_, pull = start_pull(self.transmat_, first)
            logs = np.log(np.maximum(self.transmat_, 1e-300))
            return float(np.vdot(counts, logs) + first @ np.log(self.startprob_)), pull

        before = _normalise(self.transmat_)
        height, pull = settle(before)
        # The fixed points of this ratio are the points at which the gradient is zero.
        rises = self.pooled("transmat", counts + before * np.maximum(pull, 0))
        falls = self.pooled("transmat", counts.sum(axis=1, keepdims=True) + np.maximum(-pull, 0))
        target = _normalise(rises / falls)
        for share in (1, 0.5, 0.1, 0):
            if settle(before + share * (target - before))[0] >= height:
                break

    def expected_gradient(self, X: None, moves: Floats) -> dict[str, Floats]:  # type: ignore[override]
        """Differentiate by the probabilities, from the counts."""
        return {"transmat": simplex_gradient(self.transmat_, moves, self.held_.get("transmat"))}

    def log_prior(self) -> float:
        """Give the log-density of the pseudo-counts' prior, up to a constant."""
        prior, transmat = self.prior_, self.transmat_
        if type(transmat) is not np.ndarray:
            cells = prior.nonzero()
            prior, transmat = prior[cells], transmat[cells]
        return float(prior.ravel().dot(np.log(transmat + 1e-300).ravel()))


def _starting(parameter: Parameter, given: ArrayLike | None, shape: tuple[int, ...]) -> Floats:
    """Check given probabilities, and share evenly what they leave unknown."""
    if given is None:
        return np.full(shape, 1 / shape[-1])
    values = shaped(parameter, np.array(given, dtype=float), shape)
    if np.isnan(values).any():
        values = parameter.range.overlay(np.ones(shape), values)
    parameter.check(values)
    return values


def _starting_moves(given: ArrayLike | None, n: int) -> Floats:
    if not sparse.issparse(given):
        if n > MOST_DENSE_STATES:
            raise ValueError(f"Over {MOST_DENSE_STATES:,} states need a sparse transmat.")
        return _starting(TRANSMAT, given, (n, n))
    weights: Floats = sparse.csr_array(given, dtype=float, copy=True)
    if weights.shape != (n, n):
        raise ValueError(f"transmat must have the shape {(n, n)}, not {weights.shape}.")
    TRANSMAT.check(weights)
    return weights


def _normalise(weights: Floats) -> Floats:
    if type(weights) is np.ndarray:
        return weights / np.add.reduce(weights, 1, keepdims=True)
    return sparse.csr_array(weights / weights.sum(axis=1)[:, None])
