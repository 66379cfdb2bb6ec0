"""Running a model through the moves, so that a run in pieces equals a run in one go."""

from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from .preparation.moves import Moves

State = dict[str, object]  # Plain data and arrays, since it is saved.

_BLOCK = 16_384  # Rows at a time, which bounds the memory. Daily prices rarely need a second.


class Filter(Protocol):
    """A fitted model's recursion over time."""

    @property
    def start(self) -> State:
        """What is known before the first price."""

    def advance(self, moves: Moves, state: State) -> tuple[pd.DataFrame, State]:
        """Give a row of outputs for each move, and the state after the last."""


class Run(NamedTuple):
    """Some moves, the outputs for them, and the state that follows."""

    moves: Moves
    outputs: pd.DataFrame
    state: State


def run(model: Filter, moves: Moves, state: State | None = None) -> Run:
    """Filter at least one move. A bad print counts on its own date, and is then forgotten."""
    state = model.start if state is None else state
    cuts = np.union1d(np.arange(0, len(moves), _BLOCK), np.flatnonzero(moves.withdrawn) + 1)
    parts = []
    for begin, end in pairwise(np.union1d(cuts, len(moves))):
        piece = moves[begin:end]
        outputs, after = model.advance(piece, state)
        state = model.advance(piece.revised(), state)[1] if piece.withdrawn[-1] else after
        parts.append(outputs)
    return Run(moves, pd.concat(parts), state)
