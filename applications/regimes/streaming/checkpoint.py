"""What a model remembers of its prices: the latest of them, and its state some way back.

The state is older than the last price, so that the dates since can be answered again, and so
that a bad print among them can still be forgotten.
"""

import datetime
from typing import TypedDict

import numpy as np
import pandas as pd

from ..arrays import Array, Floats
from ..filtering import Filter, State, run
from ..preparation.calendar import instants
from ..preparation.moves import Moves

REPLAYED = 500  # A year to backtest, and a year before it for historical simulation.
_CONTEXT_MOVES = 300  # Covers every rolling window of the preparation.
_CONTEXT_TIME = pd.Timedelta(days=8)  # The time of day is read from the week's opening.


class Checkpoint(TypedDict):
    """The latest rows of a table as plain arrays, and the `state` before the one at `row`."""

    dates: Array
    zone: datetime.tzinfo | None
    columns: list[str]
    values: Floats
    row: int
    state: State


def make_checkpoint(
    model: Filter, table: pd.DataFrame, moves: Moves, row: int = 0, state: State | None = None
) -> Checkpoint:
    """Remember the end of a table, given its moves and the state before one of its rows."""
    state = model.start if state is None else state
    if row < len(table) - REPLAYED:
        state, row = run(model, moves[row:-REPLAYED], state).state, len(table) - REPLAYED
    changes = np.flatnonzero(~np.isnan(moves.seen[:row]))
    first = int(changes[-_CONTEXT_MOVES]) if len(changes) > _CONTEXT_MOVES else 0
    if isinstance(table.index, pd.DatetimeIndex):
        first = min(first, int(table.index.searchsorted(table.index[row] - _CONTEXT_TIME)))
    kept = table.iloc[first:]
    return Checkpoint(
        dates=instants(kept.index).copy(),
        zone=getattr(kept.index, "tz", None),
        columns=list(kept),
        values=kept.to_numpy(copy=True),
        row=row - first,
        state=state,
    )


def remembered(checkpoint: Checkpoint) -> pd.DataFrame:
    """Give a checkpoint's table."""
    index = pd.Index(checkpoint["dates"])
    if checkpoint["zone"] is not None:
        index = index.tz_localize("UTC").tz_convert(checkpoint["zone"])
    return pd.DataFrame(checkpoint["values"], index, checkpoint["columns"])
