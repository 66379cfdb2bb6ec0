"""What a conditional random field has learned."""

from functools import cached_property

import numpy as np

from hmmkit.engine import Transitions
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.learning.crf.weights import zeros
from hmmkit.persistence.format import Saved
from hmmkit.schemes import Grammar


class Field(Saved):
    """The weights and rules of a CRF, and what training needs to go on from them.

    Attributes
    ----------
    table : ndarray of shape (n_features, padded n_labels)
    transitions : ndarray of shape (n_labels, n_labels)
    first, moves, last : boolean ndarrays
        The grammar.
    table_squares, transition_squares : ndarrays
        The sums of squared gradients, one for each feature and one for each move.
    pairs : ndarray of shape (n_labels + 1, n_labels + 1)
        How often each label followed each, with the edge of a sequence last.
    """

    def __init__(self, n_features: int, n_labels: int) -> None:
        self.table, self.table_squares = (
            zeros(n_features, n_labels),
            np.zeros(n_features, np.float32),
        )
        self.transitions, self.transition_squares = np.zeros((2, n_labels, n_labels))
        self.first, self.moves, self.last = Grammar.free(n_labels)
        self.pairs = np.zeros((n_labels + 1, n_labels + 1), np.intp)

    @property
    def grammar(self) -> Grammar:
        """The legal sequences of labels."""
        return Grammar(self.first, self.moves, self.last)

    @cached_property
    def chain(self) -> tuple[Floats, Transitions]:
        """The engine's first two arguments, once training is over."""
        moves = np.where(self.moves, self.transitions, -np.inf)
        return self.first.astype(float), Transitions(moves, log=True)

    def take_over(self, earlier: "Field", places: Ints) -> None:
        """Start from a field that has the first of the features, and the labels at `places`."""
        n_features, n = len(earlier.table), len(places)
        columns = slice(n) if n == len(self.moves) else places
        self.table[:n_features, columns] = earlier.table[:, :n]
        self.table_squares[:n_features] = earlier.table_squares
        self.transitions[np.ix_(places, places)] = earlier.transitions
        self.transition_squares[np.ix_(places, places)] = earlier.transition_squares
        self.pairs[np.ix_(*[np.append(places, -1)] * 2)] = earlier.pairs

    def scale(self, factor: float) -> None:
        """Multiply all weights."""
        self.table *= factor
        self.transitions *= factor
