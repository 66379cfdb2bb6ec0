"""Chains that add to a plain one."""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from hmmkit.chains.base import Chain
from hmmkit.chains.markov import Markov
from hmmkit.component import Statistics
from hmmkit.engine import Transitions
from hmmkit.engine.arrays import Floats, Ints


class Derived(Chain):
    """A chain that starts from the plain chain `base`, and keeps its constraints."""

    base: Markov | None

    def simplified(self) -> Chain:
        """Give an unfitted copy of `base`."""
        return Markov() if self.base is None else clone(self.base)

    def _start_from(self, plain: Chain) -> Floats:
        """Take over the start and the constraints, and give the plain transitions."""
        self.startprob_, self.tied_ = plain.startprob_.copy(), plain.tied_
        self.first_, self.last_ = plain.first_, plain.last_
        return np.array(
            plain.transmat_.toarray() if sparse.issparse(plain.transmat_) else plain.transmat_
        )

    def assign(self, name: str, values: Any) -> None:
        """Replace the start probabilities; the transitions follow from other parameters."""
        if name == "transmat":
            raise AttributeError(f"{type(self).__name__} derives transmat_ from its parameters.")
        super().assign(name, values)


class Expanded(Derived):
    """A chain whose memory is kept in more states for the engine."""

    labels_: Ints

    @abstractmethod
    def _expand(self, transmat: Floats) -> None:
        """Set `labels_`, and parameters that behave like the plain transitions."""

    @abstractmethod
    def _entries(self) -> slice:
        """Give the engine's states in which a sequence begins, one for each of the model's."""

    @abstractmethod
    def _transitions(self) -> Transitions:
        """Give the transitions between the engine's states."""

    @abstractmethod
    def _update_moves(self, stats: Statistics) -> None:
        """Set the parameters of the transitions."""

    def initialize(self, plain: Chain, covariates: Floats | None) -> None:
        """Start as the plain chain."""
        if plain.tied_:
            raise ValueError(f'{type(self).__name__} does not support start="stationary".')
        self._expand(self._start_from(plain))

    def trellis(self, covariates: Any, offsets: Ints) -> tuple[Floats, Transitions]:
        """Give the engine's start probabilities and transitions."""
        start = np.zeros(len(self.labels_))
        start[self._entries()] = self.startprob_
        return start, self._transitions()

    def update(self, stats: Statistics) -> None:
        """Set the parameters from the counts between the engine's states."""
        self._update_start(stats["first"][self._entries()])
        self._update_moves(stats)
