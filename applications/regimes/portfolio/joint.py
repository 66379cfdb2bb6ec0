"""The holdings' joint regimes, and the variance of the portfolio that follows from them.

References
----------
Pelletier (2006), "Regime switching for dynamic correlations".
"""

from typing import cast

import numpy as np
import pandas as pd

from hmmkit.emissions import FactorStudentT

from ..arrays import Floats
from ..detection.filter import LabelFilter
from ..detection.fitting import start_alike
from ..filtering import State
from ..preparation.moves import Moves
from .book import Book

_MOST_FACTORS = 10  # A market and its sectors.
_RETURNS_PER_FACTOR = 100  # In each regime, or the further factors fit noise.
_MIN_DOF = 3.0
_STEPS = 15
# Holdings share swings in volatility that no regime describes, so many of them are less evidence
# than their joint density makes out. Beyond this many, it grows with the root of their number.
_FULL_EVIDENCE = 5


def factor_model(n_returns: int, n_regimes: int) -> FactorStudentT:
    """Give an emission with as many factors as the returns can bear."""
    n_factors = np.clip(n_returns // n_regimes // _RETURNS_PER_FACTOR, 2, _MOST_FACTORS)
    return FactorStudentT(int(n_factors), min_dof=_MIN_DOF)


def fit_shocks(book: Book, ahead: Floats) -> FactorStudentT:
    """Fit the returns over their forecast deviations, given each regime's chance the day before."""
    shocks = np.where(book.withdrawn[:, None], np.nan, book.returns / book.deviations)
    emission = factor_model(*ahead.shape)
    start_alike(emission, shocks, ahead.shape[1])
    for _ in range(_STEPS):
        emission.update(emission.statistics(shocks, ahead))
    return emission


def covariances(emission: FactorStudentT) -> Floats:
    """Give each regime's covariance matrix."""
    return np.asarray(
        emission.scale_matrices() * (emission.dofs_ / (emission.dofs_ - 2))[:, None, None]
    )


def variances(exposures: Floats, matrix: Floats) -> Floats:
    """Give the variance of each row of `exposures` to shocks of this covariance."""
    return np.asarray(((exposures @ matrix) * exposures).sum(axis=1))


class JointFilter(LabelFilter):
    """The forward filter of the joint regimes."""

    def advance(self, moves: Moves, state: State) -> tuple[pd.DataFrame, State]:
        """Give the outputs of a detector, and each regime's chance on the eve of each date."""
        rows = holding_rows(cast(Book, moves))
        evidence = np.sqrt(_FULL_EVIDENCE / np.isfinite(rows).sum(axis=1).clip(_FULL_EVIDENCE))
        scores = self.hmm.emission_.log_likelihood(rows) * evidence[:, None]
        scores = self.within_limits(scores, moves)
        outputs, ahead, state = self.follow(scores, moves, state)
        return outputs.join(pd.DataFrame(ahead, moves.index).add_prefix("ahead ")), state


def holding_rows(book: Book) -> Floats:
    """Give the holdings' moves, without the dates on which the portfolio's own is unknown."""
    return np.where(np.isnan(book.believed)[:, None], np.nan, book.features)
