"""Reading a column of times as the gaps between its rows."""

from datetime import timedelta

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hmmkit.data.tables import CellError, Table
from hmmkit.engine.arrays import Array, Floats, Ints

Duration = str | timedelta | np.timedelta64


def read_times(X: Table) -> Array:
    """Give a table's first column as numbers, datetime64 or timedelta64; all must be there."""
    given = X.iloc[:, 0] if isinstance(X, pd.DataFrame) else pd.Series(X[:, 0], copy=False)
    if len(given) and isinstance(given.iloc[0], tuple):  # A panel's index: subject, then time.
        given = given.str[-1]
    times = given.dt.to_timestamp() if isinstance(given.dtype, pd.PeriodDtype) else given
    if times.dtype.kind not in "fiumM":
        times = times.astype(object).infer_objects()
    if times.dtype.kind not in "fiumM":
        numbers = pd.to_numeric(words := times.astype(str), errors="coerce")
        dated = numbers.isna().all()
        times = pd.to_datetime(words, "coerce", utc=True, format="ISO8601") if dated else numbers
    if (unread := (times.isna() | (times.dtype.kind == "f" and np.isinf(times))).to_numpy()).any():
        row = int(unread.argmax())
        problem = (
            f"Each row needs a time (a number, a datetime or 2024-01-31), not {given.iloc[row]}"
        )
        raise CellError(problem, row, 0)
    zoned = isinstance(times.dtype, pd.DatetimeTZDtype)
    return np.asarray((times.dt.tz_convert(None) if zoned else times).to_numpy())


def in_units(spans: ArrayLike | Duration, unit: Duration) -> Floats:
    """Give lengths of time as numbers. Those that are not numbers yet are counted in `unit`."""
    values = np.asarray(spans)
    if values.dtype.kind in "fiu":
        return values.astype(float)
    durations = pd.to_timedelta(values.ravel()) / pd.Timedelta(unit)
    return np.asarray(durations, float).reshape(values.shape)


def check_unit(unit: Duration) -> None:
    """Refuse anything but a length of time."""
    try:
        valid = isinstance(unit, Duration) and pd.Timedelta(unit) > pd.Timedelta(0)
    except ValueError:
        valid = False
    if not valid:
        raise ValueError(f'unit must be a length of time such as "1h" or "365.25D", not {unit!r}.')


def gaps_before(times: Array, ages: Ints, unit: Duration) -> Floats:
    """Give the time since the row before, and zero where a sequence begins."""
    follows = ages[1:] > 0
    if (backward := (times[1:] < times[:-1]) & follows).any():
        row = int(backward.argmax()) + 1
        before, after = pd.Series(times[row - 1 : row + 1])
        raise CellError(
            "Times cannot go backward: sort the rows, and give each subject a sequence of its "
            f"own, as X.groupby does. Here {after} follows {before}",
            row,
            0,
        )
    return np.append(0, np.where(follows, in_units(np.diff(times), unit), 0))
