"""When a walk forward through the dates refits its model."""

from itertools import pairwise
from numbers import Integral

import numpy as np
import pandas as pd

from .arrays import Date, Mask
from .checks import check_count
from .preparation.calendar import rows_before, spell

FIRST_FIT = 250
_GROWTH = 1.2  # Refits that grow in proportion keep a whole walk linear in the number of rows.


def stages(
    index: pd.Index, changed: Mask, start: Date | None, every: str | int | None
) -> list[tuple[int, int]]:
    """Give the span of rows that each refit answers. `changed` marks the price changes."""
    rows = _refit_rows(index, _first_row(index, changed, start), every)
    return list(pairwise([*rows, len(index)]))


def walked(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Join the outputs of successive refits."""
    whole = pd.concat(parts)
    whole.attrs = {"in_sample": False, "hindsight": False}
    return whole


def _first_row(index: pd.Index, changed: Mask, start: Date | None) -> int:
    if start is None:
        if len(changes := np.flatnonzero(changed)) <= FIRST_FIT:
            raise ValueError(
                f"Too little data: walking forward needs over {FIRST_FIT} price changes, and "
                f"there are {len(changes)}. An earlier start can be set with the start option."
            )
        return int(changes[FIRST_FIT])
    row = int(start) if isinstance(start, Integral) else rows_before(start, index, "the start")
    if not 0 < row < len(index):
        raise ValueError(f"The start must lie between {spell(index[0])} and {spell(index[-1])}.")
    return row


def _refit_rows(index: pd.Index, first: int, every: str | int | None) -> list[int]:
    if every is None:
        rows = [first]
        while (row := int(rows[-1] * _GROWTH) + 1) < len(index):
            rows.append(row)
        return rows
    if isinstance(every, Integral):
        return list(range(first, len(index), check_count("every", every, 1)))
    if every not in ("year", "quarter", "month") or not isinstance(index, pd.DatetimeIndex):
        raise ValueError(
            f'every must be a number of rows or, with dates, "year", "quarter" or "month", '
            f"not {every!r}."
        )
    changes = np.flatnonzero(np.diff(getattr(index, str(every)))) + 1
    return [first, *changes[changes > first].tolist()]
