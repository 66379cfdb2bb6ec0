"""The protocol that every chain follows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from hmmkit.chains import scoring
from hmmkit.data.tables import ColumnChoice, Table, positions
from hmmkit.engine import Counts, Lazy, stationary
from hmmkit.engine.arrays import Floats, Ints, Mask, Sums, dense
from hmmkit.model import given
from hmmkit.model.component import TINY, Component, Extras, Statistics, slots
from hmmkit.model.coordinates import count_free
from hmmkit.model.parameter import Parameter

if TYPE_CHECKING:
    from hmmkit.chains.markov import Markov

STARTPROB = Parameter("startprob", ("state",), "simplex")

# Takes a slice of steps and their posteriors, and gives what is to be added up.
Collect = Callable[[slice, Floats], Sums]


class Chain(Component, ABC):
    """The way in which states follow one another.

    A plugin declares what it `learns`, and defines `initialize` and `transitions`. It is then
    fitted numerically, unless it also defines `update`. The start probabilities are seen to.

    Attributes
    ----------
    columns : name, position or list of those, or None
        The columns of `X` that drive the transitions. Row `t` drives the move into step `t`.
    keep_columns : bool
        Whether the emission sees those columns too. It always sees the ones that it names.
    base : Markov or None
        Constraints and priors for the plain chain from which a fit starts.
    startprob_ : ndarray of shape (n_states,)
    labels_ : ndarray of shape (n_engine_states,), or None
        A chain with a longer memory gives the engine more states. This has the model's state for
        each, and a path of the model's states must be exactly one path of the engine's.
    """

    learns: tuple[Parameter, ...] = ()
    keeps: Extras = {}
    columns: ColumnChoice = None
    keep_columns = False
    base: "Markov | None" = None
    startprob_: Floats
    labels_: Ints | None = None
    # Which states may come first and last, or None for all.
    first_: Mask | None = None
    last_: Mask | None = None
    # The states that a row without an observation cannot be in, or None.
    recorded_: Mask | None = None
    # Whether the start probabilities are the stationary ones.
    tied_ = False
    # The expected number of each move in the fit, if the transitions vary.
    flows_: Floats | None = None

    @abstractmethod
    def initialize(self, transmat: Floats, X: Floats | None) -> None:
        """Set starting parameters that behave much like a plain chain.

        Parameters
        ----------
        transmat : ndarray of shape (n_states, n_states)
            Zero for the moves that `base` forbids.
        X : ndarray of shape (n_rows, n_columns), or None
            A sample of `columns`, if there are any and the chain is not built from given values.
        """

    @abstractmethod
    def transitions(self, X: Floats | None) -> Floats:
        """Give the probabilities of the moves between the engine's states.

        Returns
        -------
        ndarray or sparse array of shape (n_states, n_states)
            With `columns`, an array of shape (n_rows, n_states, n_states): one for each row of `X`.
        """

    def update(self, stats: Statistics) -> None:
        """Set the parameters: the M-step.

        `stats` has the expected number of ``"moves"`` between the engine's states, of sequences
        that have each state ``"first"``, and with `columns` the added-up `statistics`.
        """
        scoring.update(self, stats)

    def statistics(self, X: Floats, moves: Floats) -> Statistics:
        """Summarise rows of `columns`, and the expected `moves` (n_rows, n_states, n_states)."""
        return scoring.move_statistics(self, X, moves)

    def start_statistics(self, X: Floats, first: Floats) -> Statistics:
        """Summarise first rows and their posteriors, to be added to `statistics`."""
        return scoring.start_statistics(self, X, first)

    def solves_constraints(self) -> bool:
        """Tell whether `update` is exact with fixed or shared values, or a stationary start."""
        return not (self.tied_ or self.ties_ or self.held_.keys() - {STARTPROB.name})

    def maximize(self, stats: Statistics) -> None:
        """Take the M-step that the constraints call for, and that of the start."""
        if not self.start_varies():
            first = self.collapse(stats["first"]) + (
                TINY if self.first_ is None else TINY * self.first_
            )
            self.startprob_ = first / sum(first.tolist())
        if self.columns is not None:
            self.note_flows(stats["moves"])
        self.update(stats) if self.solves_constraints() else scoring.update(self, stats)
        if self.held_:
            self.restore_held()
        self.refresh()

    def expected_counts(
        self, loglik: Lazy, offsets: Ints, weights: Floats | None, collect: Collect
    ) -> Counts | None:
        """Run a quicker E-step than the engine's, if a chain with `labels_` has one; or give None.

        `loglik` and the posteriors that `collect` gets are in the model's states.
        """
        return None

    def note_flows(self, moves: Floats) -> None:
        """Keep the expected moves in some data, by which `shares` and `stays` then go."""
        self.flows_ = self.collapse(self.collapse(moves).T).T

    def expected_gradient(self, X: Floats | None, moves: Floats) -> dict[str, Floats]:
        """Differentiate the moves' expected log-likelihood by the unconstrained numbers."""
        return scoring.move_gradient(self, X, moves)

    def start_varies(self) -> bool:
        """Tell whether the first state's probabilities follow from what the chain `learns`."""
        return self.tied_

    def entries(self) -> slice:
        """Give the engine's states in which a sequence begins, one for each of the model's."""
        return slice(len(self.startprob_))

    def start(self, X: Floats | None) -> Floats:
        """Give the probabilities of the engine's first state; if they vary, for each of `X`."""
        if self.tied_ and X is not None:
            return stationary(self.transitions(X))
        if self.labels_ is None:
            return self.startprob_
        start = np.zeros(len(self.labels_))
        start[self.entries()] = self.startprob_
        return start

    def weights(self, X: Floats | None) -> Floats:
        """Give the moves' factors in the likelihood, where those are not their probabilities."""
        return self.transitions(X)

    def screened(self, scores: Floats) -> Floats:
        """Rule out the `recorded_` states in the log-likelihoods of missing rows."""
        missing = ~scores.any(axis=1, keepdims=True)
        return np.where(
            missing & np.resize(np.array(self.recorded_), scores.shape[1]), -np.inf, scores
        )

    def expand(self, path: Ints, offsets: Ints) -> Ints | None:
        """Give the engine's path for one of the model's, so that labels are counted; or None."""
        return path if self.labels_ is None else None

    def positions(self, table: Table) -> list[int]:
        """Find `columns` in the user's table."""
        return [] if self.columns is None else positions(table, self.columns)

    def plain_base(self) -> "Markov":
        """Give `base`, or a chain without constraints."""
        from hmmkit.chains.markov import Markov

        if not isinstance(self.base, Markov | None):
            raise TypeError(f"base must be a Markov, not {self.base!r}.")
        return Markov() if self.base is None else self.base

    def plain_chain(
        self,
        states: Sequence[Hashable],
        tied: bool,
        startprob: ArrayLike | None,
        transmat: ArrayLike | None,
    ) -> "Markov":
        """Give the chain on which to search for starts; the arguments are `Markov.setup`'s."""
        return self.plain_base().setup(states, tied, startprob, transmat)

    def preferred_order(self, wanted: Ints | None) -> Ints | None:
        """As a `plain_chain` that a search has fitted, give a better numbering of the states.

        `wanted` is the one that matches the starting values, if any are given.
        """
        return None

    def refined(self, plain: "Markov", X: Floats | None) -> "Chain":
        """Give a copy that starts from a plain chain, or from its own starting values."""
        chain = self.twin()
        chain.startprob_, chain.tied_ = plain.startprob_.copy(), plain.tied_
        chain.first_, chain.last_ = plain.first_, plain.last_
        chain.initialize(dense(plain.transmat_).copy(), X)
        given.adopt(chain, given.starting_values(chain))
        chain.refresh()
        return chain

    def declared(self) -> tuple[Parameter, ...]:
        """Give the start probabilities and `learns`."""
        return STARTPROB, *self.learns

    def implied(self) -> dict[str, Mask]:
        """Mark the start probabilities if they are not learned by themselves."""
        return {STARTPROB.name: np.full(len(self.startprob_), self.start_varies())}

    def refresh(self) -> None:
        """Keep a stationary start so."""
        if self.tied_:
            self.startprob_ = stationary(self.transmat_)

    @property
    def transmat_(self) -> Floats:
        """The probability of each move between the model's states; an average if they vary."""
        flows = self.flows_
        if self.columns is None:
            flows = self.transitions(None)
            if self.labels_ is None:
                return flows
            flows = sparse.csr_array(flows) * stationary(flows, self.start(None))[:, None]
            flows = self.collapse(self.collapse(flows).T).T
        elif flows is None:  # Any start serves until the first pass.
            flows = np.ones((len(self.startprob_),) * 2)
        flows = flows + 1e-300 * np.eye(len(flows))
        return np.asarray(flows / flows.sum(axis=1, keepdims=True))

    def shares(self) -> Floats:
        """Give each state's share of the time: in the long run, or in the data if it varies."""
        if self.flows_ is None or not self.flows_.any():
            return stationary(self.transmat_, self.startprob_)
        return np.asarray(self.flows_.sum(axis=0) / self.flows_.sum())

    @np.errstate(divide="ignore", invalid="ignore")
    def stays(self) -> Floats:
        """Give the mean length of a stay in each state."""
        moves = self.transmat_ if self.flows_ is None else self.flows_
        return np.asarray(1 / (1 - moves.diagonal() / moves.sum(axis=1)))

    def collapse(self, shares: Floats) -> Floats:
        """Add up the last axis from the engine's states to the model's."""
        if self.labels_ is None:
            return shares
        return shares @ np.eye(len(self.startprob_))[self.labels_]

    def n_parameters(self) -> int:
        """Count the free parameters."""
        return sum(map(count_free, slots(self).values()))

    def assign(self, name: str, values: ArrayLike) -> None:
        """Replace a parameter, after checking the values."""
        if name not in (parameter.name for parameter in self.declared()):
            raise AttributeError(f"{type(self).__name__} derives {name}_ from its parameters.")
        given.adopt(self, {name: values})
        self.refresh()

    def widen_start(self, n_sequences: float, occupancy: Floats) -> None:
        """Add to the observed starts one sequence that begins at a random step of the data."""
        if not self.start_varies():
            shares = occupancy + TINY if self.first_ is None else (occupancy + TINY) * self.first_
            self.startprob_ = (n_sequences * self.startprob_ + shares / shares.sum()) / (
                n_sequences + 1
            )
            self.restore_held()

    def reorder(self, order: Ints) -> None:
        """Renumber the states, so that state ``order[i]`` becomes state `i`."""
        super().reorder(order)
        self.first_, self.last_ = (m if m is None else m[order] for m in (self.first_, self.last_))
        if self.flows_ is not None:
            self.flows_ = self.flows_[np.ix_(order, order)]


def start_pull(transmat: Floats, first: Floats) -> tuple[Floats, Floats]:
    """Give the stationary distribution, and the gradient of ``first @ log(it)`` by the matrix.

    The gradient has a mean of zero under each row of `transmat`. Leading axes are batches.
    """
    n = transmat.shape[-1]
    inverse = np.linalg.inv(np.eye(n) - transmat + 1)
    shares = np.maximum(inverse.sum(axis=-2), 1e-300)
    values = inverse @ (first / shares)[..., None]
    return shares, shares[..., None] * (values.mT - transmat @ values)
