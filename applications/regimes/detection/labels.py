"""Naming regimes, and turning their probabilities into labels that do not flicker."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ..arrays import Array, Floats
from ..checks import check_count
from ..preparation.calendar import TRADING_DAYS

_FIRST_HOLD = 0.75  # Until a regime is this likely, too little is known to make a label wait.
_OUTLANDISH = 8  # Standard deviations. A regime that lasted would see such a move once in years.
CRASH = -np.log(0.8)  # No move of this size is calm, however wild the asset.
_NAMES = {
    1: ["steady"],
    2: ["calm", "turbulent"],
    3: ["calm", "normal", "turbulent"],
    4: ["calm", "normal", "turbulent", "extreme"],
    5: ["very calm", "calm", "normal", "turbulent", "extreme"],
}


def regime_names(n: int) -> list[str]:
    """Name `n` regimes, from the least volatile to the most."""
    return list(_NAMES.get(n) or (f"level {rank}" for rank in range(1, n + 1)))


def move_limits(deviations: Floats, differences: bool) -> Floats:
    """Give the largest move that each regime may explain, from their deviations in order."""
    limits = _OUTLANDISH * deviations
    if not differences:
        calm = [name.endswith(("calm", "level 1")) for name in regime_names(len(limits))]
        limits[calm] = limits[calm].clip(max=CRASH)
    return np.append(limits[:-1], np.inf)


def year_of(periods_per_year: float) -> float:
    """Count a year's periods, up to those of daily prices: regimes within a day are short."""
    return min(periods_per_year, TRADING_DAYS)


class Held(NamedTuple):
    """Where a label stands between two rows."""

    label: int = -1  # None is held yet.
    behind: int = 0  # Rows since it was the likeliest.
    wait: int = 0  # Rows before it may give way to a calmer one.
    sure: bool = False  # Whether any regime has been likely enough for `min_hold` to apply.


class LabelRule(NamedTuple):
    """Hold each label until there is good reason to take the likeliest regime instead."""

    confidence: float  # One reason is that the other regimes together are this likely.
    patience: int  # The other is that the label has not been the likeliest for so many rows.
    min_hold: int  # Neither counts towards a calmer regime until so many rows after a change.
    hasty: bool = False  # Format 1 took the likeliest regime on each of the first rows.

    @classmethod
    def checked(
        cls, confidence: float, patience: int, min_hold: int | None, periods_per_year: float
    ) -> Self:
        """Build from a user's settings; the hold is a quarter of a year by default."""
        if not 0 <= confidence < 1:
            raise ValueError(f"confidence must be at least 0 and below 1, not {confidence!r}.")
        hold = round(year_of(periods_per_year) / 4) if min_hold is None else min_hold
        return cls(
            confidence, check_count("patience", patience, 1), check_count("min_hold", hold, 0)
        )

    def labels(self, probabilities: Floats, held: Held) -> tuple[Array, Held]:
        """Label rows of shape (n_dates, n_regimes), and say where the last label stands."""
        n, parts = len(probabilities), []
        sure = np.flatnonzero(probabilities.max(axis=1) >= _FIRST_HOLD)
        if first := 0 if held.sure else _next(sure, 0, n):
            early = self._replace(min_hold=0, patience=1 if self.hasty else self.patience)
            codes, held = early._follow(probabilities[:first], held)
            parts.append(codes)
        if first < n:
            held = held if held.sure else Held(sure=True)
            codes, held = self._follow(probabilities[first:], held)
            parts.append(codes)
        return np.concatenate(parts), held

    def _follow(self, probabilities: Floats, held: Held) -> tuple[Array, Held]:
        n, likeliest = len(probabilities), probabilities.argmax(axis=1)
        rows, behinds, exits = np.arange(n), [], []
        for regime, chances in enumerate(probabilities.T):
            behind = rows - np.maximum.accumulate(
                np.where(likeliest == regime, rows, -1 - held.behind)
            )
            unlikely = (chances < 1 - self.confidence) | (behind >= self.patience)
            ways = likeliest > regime, likeliest < regime
            exits.append([np.flatnonzero(unlikely & way) for way in ways])
            behinds.append(int(behind[-1]))
        labels: Array = likeliest.astype(np.int8)
        row, regime, held_until = 0, int(likeliest[0]) if held.label < 0 else held.label, held.wait
        while True:
            rises, falls = exits[regime]
            end = min(_next(rises, row, n), _next(falls, max(row, held_until), n))
            labels[row:end] = regime
            if end == n:
                return labels, Held(regime, behinds[regime], max(held_until - n, 0), held.sure)
            row, regime, held_until = end, int(likeliest[end]), end + self.min_hold


def _next(rows: Array, earliest: int, default: int) -> int:
    position = rows.searchsorted(earliest)
    return int(rows[position]) if position < len(rows) else default


def describe_regimes(labels: pd.Series, moves: Floats, periods_per_year: float) -> pd.DataFrame:
    """Give each label's yearly return and volatility, its share of the dates and its mean stay."""
    groups = pd.Series(moves, labels.index).groupby(labels, observed=False)
    dates, stays = (
        rows.value_counts(sort=False) for rows in (labels, labels[labels != labels.shift()])
    )
    columns = {
        "return": groups.mean() * periods_per_year,
        "volatility": groups.std() * periods_per_year**0.5,
        "share": dates / len(labels),
        "length": dates / stays if len(dates) > 1 else np.nan,
    }
    return pd.DataFrame(columns).set_axis(list(labels.cat.categories)).rename_axis("regime")


# A label's code, the date on which it began, and its periods so far.
Stay = tuple[int, object, int]
NO_STAY: Stay = -1, None, 0


def with_stays(table: pd.DataFrame, before: Stay = NO_STAY) -> pd.DataFrame:
    """Add ``since`` and ``periods``, which say how long each row's ``regime`` has stood."""
    (code, since, periods), index, rows = before, table.index, np.arange(len(table))
    changed = np.diff(table["regime"].cat.codes.to_numpy(int), prepend=code)
    began = np.maximum.accumulate(np.where(changed, rows, -1))
    return table.assign(
        since=index[began].where(began >= 0, index[0] if since is None else since),
        periods=rows - began + np.where(began >= 0, 1, periods),
    )
