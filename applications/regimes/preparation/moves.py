"""Each date's move, as it stands and as the models see it."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask


@dataclass(frozen=True)
class Moves:
    """Arrays with a row for each date. A move is a log return, or a difference."""

    index: pd.Index
    prices: Floats
    priced: Mask  # Whether the price is usable.
    raw: Floats  # From the last usable price; NaN on the first date, and without a usable price.
    believed: Floats  # The market's own move, with flaws taken out; NaN also over a long gap.
    seen: Floats  # The same over `scales`, and NaN also where the price is unchanged.
    scales: Floats  # The factor of the time of day; 1 for daily and slower bars.
    sizes: Floats  # The expected size of `seen` by the bar's range; NaN without a sound one.
    features: Floats  # Of shape (n_dates, n_features).
    withdrawn: Mask  # A spike that the next row shows to be a bad print.
    rebounds: Mask  # That next row. Its believed move runs from the price before the spike.
    doubtful: Mask  # A large move that is believed, though it could be a split such as 3:2.

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)})

    @property
    def scored(self) -> Floats:
        """The moves whose density is reported: those believed, and those over a gap."""
        return np.where(np.isnan(self.believed), self.raw, self.believed)

    def revised(self) -> Self:
        """Forget the bad prints, which is right from one row after each."""
        if not self.withdrawn.any():
            return self

        def blank(values: Floats) -> Floats:
            return np.where(self.withdrawn, np.nan, values)

        return replace(
            self, believed=blank(self.believed), seen=blank(self.seen), sizes=blank(self.sizes)
        )

    def require(self, needed: int, purpose: str) -> None:
        """Refuse prices that change too few times."""
        if (found := np.count_nonzero(~np.isnan(self.seen))) < needed:
            raise ValueError(
                f"Too little data: {purpose} needs at least {needed} price changes, and these "
                f"{len(self):,} prices have {found} that can be used."
            )

    def anomalies(self) -> pd.DataFrame:
        """List the flaws; see `Returns.anomalies`."""
        taken = self.believed - self.raw
        kinds = {
            "rebound": self.rebounds,
            "jump": np.abs(taken) > 0,
            "gap": np.isnan(self.believed) & ~np.isnan(self.raw),
            "non-positive": (self.prices <= 0) & ~self.priced,
        }
        rows = np.flatnonzero(np.logical_or.reduce([*kinds.values()]))
        kind = np.select([mask[rows] for mask in kinds.values()], list(kinds), "")
        columns = {
            "kind": kind,
            "price": self.prices[rows],
            "move": self.raw[rows],
            "undoes": pd.Series(self.index[rows - 1], self.index[rows]).where(kind == "rebound"),
            "ratio": np.exp(np.where(kind == "jump", taken[rows], np.nan)),
        }
        return pd.DataFrame(columns, self.index[rows])

    def doubts(self) -> pd.DataFrame:
        """List the `doubtful` moves by date."""
        return pd.DataFrame({"move": self.raw[self.doubtful]}, self.index[self.doubtful])
