"""The protocol that every chain follows, and the start probabilities that they share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hmmkit.checks import check_probabilities
from hmmkit.component import TINY, Axes, Component, Statistics
from hmmkit.engine import Transitions, stationary
from hmmkit.engine.arrays import Array, Floats, Ints, in_rows
from hmmkit.engine.reductions import total


class Chain(Component, ABC):
    """The way in which states follow one another.

    A chain with more memory than one step gives the engine states of its own, each of which stands
    for one of the model's. A fit searches with the chain from `simplified`, and ends with this.
    """

    startprob_: Floats
    transmat_: Any
    # The model's state for each of the engine's, or None if they are the same.
    labels_: Ints | None = None
    # Which states may come first and last, or None for all.
    first_: Array | None = None
    last_: Array | None = None
    # Whether the start probabilities are tied to the transitions.
    tied_ = False

    @abstractmethod
    def simplified(self) -> "Chain":
        """Give an unfitted plain Markov chain with the same constraints."""

    @abstractmethod
    def initialize(self, plain: "Chain", covariates: Floats | None) -> None:
        """Set starting parameters from a fitted plain chain and a sample of the covariates."""

    @abstractmethod
    def trellis(self, covariates: Any, offsets: Ints) -> tuple[Floats, Transitions]:
        """Give the engine's start probabilities and transitions."""

    @abstractmethod
    def update(self, stats: Statistics) -> None:
        """Set the parameters from the expected counts ``first`` and ``moves``, and `statistics`."""

    @abstractmethod
    def n_parameters(self) -> int:
        """Count the free parameters."""

    def covariate_columns(self) -> Any:
        """Name the columns of `X` that drive the transitions, and that the emission leaves out."""
        return None

    def statistics(
        self, covariates: Floats, posteriors: Floats, moves: Floats, starts: Ints
    ) -> Statistics:
        """Summarise a block of steps, for a chain that has covariates."""
        return {}

    def expand(self, path: Ints, offsets: Ints) -> Ints:
        """Give the engine's path for a path of the model's states."""
        return path

    def states(self, path: Ints) -> Ints:
        """Turn a path of the engine's states into the model's."""
        return path if self.labels_ is None else self.labels_.take(path)

    def collapse(self, shares: Floats) -> Floats:
        """Add up the last axis from the engine's states to the model's."""
        if self.labels_ is None:
            return shares
        return shares @ np.eye(len(self.startprob_))[self.labels_]

    def _axes(self, states: Sequence[Any], columns: pd.Index) -> Axes:
        """Label every axis by the states; one more entry stands for the beginning."""
        names = [*states, "(start)"]
        return {name: [names[:n] for n in a.shape] for name, a in self.parameters().items()}

    def assign(self, name: str, values: Any) -> None:
        """Replace the probabilities ``startprob`` or ``transmat``, after checking them."""
        shape = getattr(self, name + "_").shape
        if np.shape(values) != shape:
            raise ValueError(f"{name} must have the shape {shape}, not {np.shape(values)}.")
        setattr(self, name + "_", check_probabilities(name, values, len(shape)))
        if self.tied_:
            self.startprob_ = stationary(self.transmat_)

    def _update_start(self, first: Floats) -> None:
        counts = first + (TINY if self.first_ is None else TINY * self.first_)
        self.startprob_ = counts / total(in_rows(counts))

    def _free_starts(self) -> int:
        if self.tied_ or self._held_share("startprob"):
            return 0
        return (len(self.startprob_) if self.first_ is None else int(self.first_.sum())) - 1

    def widen_start(self, n_sequences: float, occupancy: Floats) -> None:
        """Add to the observed starts one sequence that begins at a random step of the data."""
        shares = occupancy + TINY if self.first_ is None else (occupancy + TINY) * self.first_
        self.startprob_ = (n_sequences * self.startprob_ + shares / total(shares)) / (
            n_sequences + 1
        )
        self.restore_held()

    def reorder(self, order: Ints) -> None:
        """Renumber the states, so that state ``order[i]`` becomes state `i`."""
        self.startprob_ = self.startprob_[order]
        self.first_, self.last_ = (m if m is None else m[order] for m in (self.first_, self.last_))


def start_pull(transmat: Floats, first: Floats) -> tuple[Floats, Floats]:
    """Give the stationary distribution, and the slope of ``first @ log(it)`` along each row.

    The slope has a mean of zero under each row of `transmat`. Leading axes are batches.
    """
    n = transmat.shape[-1]
    inverse = np.linalg.inv(np.eye(n) - transmat + 1)
    shares = np.maximum(inverse.sum(axis=-2), 1e-300)
    values = inverse @ (first / shares)[..., None]
    return shares, shares[..., None] * (values.mT - transmat @ values)
