"""From moves to each regime's probability and a label, one date after another."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from hmmkit import HMM, engine

from ..arrays import Floats
from ..filtering import State
from ..preparation.moves import Moves
from ..preparation.returns import Returns
from .labels import NO_STAY, Held, LabelRule, Stay, regime_names, with_stays

UNLABELLED: State = {"held": tuple(Held()), "stay": NO_STAY}
# A range measures the day's volatility so well that it shows swings which last only days. Taken
# at full weight they double the changes of label, and the labels say less about the next day.
_RANGE_EVIDENCE = 0.5


@dataclass(frozen=True)
class LabelFilter:
    """The forward filter of an HMM of regimes, with a label for each date.

    `limits`, of shape (n_regimes,), holds the largest move that each regime may explain. Without
    them a calm regime's heavy tail would absorb a crash, since regimes change so rarely.
    """

    hmm: HMM
    limits: Floats
    rule: LabelRule

    @property
    def start(self) -> State:
        """No label is held, and each regime is as likely as it is common."""
        return UNLABELLED | {"ahead": self.hmm.startprob_}

    def within_limits(self, scores: Floats, moves: Moves) -> Floats:
        """Rule out each regime on the dates whose move is beyond its limit."""
        return np.where(np.abs(moves.seen)[:, None] > self.limits, -np.inf, scores)

    def follow(
        self, scores: Floats, moves: Moves, state: State
    ) -> tuple[pd.DataFrame, Floats, State]:
        """Filter and label some dates; also give each regime's probability on the eve of each."""
        first = np.asarray(state["ahead"])
        filtered = engine.filtered(first, self.hmm.transmat_, scores)
        ahead = np.vstack((first, filtered @ self.hmm.transmat_))
        outputs, labelled = _label(self.rule, filtered, moves.index, state)
        return outputs, ahead[:-1], labelled | {"ahead": ahead[-1]}


@dataclass(frozen=True)
class RegimeFilter(LabelFilter):
    """The recursion of a fitted detector."""

    returns: Returns

    def log_likelihood(self, moves: Moves) -> Floats:
        """Score each date's whole row in each regime; of shape (n_dates, n_regimes)."""
        scores = self.hmm.emission_.log_likelihood(self.returns.rows(moves).to_numpy())
        evidence = np.where(np.isnan(moves.sizes), 1, _RANGE_EVIDENCE)
        return self.within_limits(scores * evidence[:, None], moves)

    def return_log_likelihood(self, returns: Floats) -> Floats:
        """Score returns alone, so that models with other features can be compared."""
        rows = np.full((len(returns), self.hmm.emission_.means_.shape[1]), np.nan)
        rows[:, 0] = returns
        return np.asarray(self.hmm.emission_.log_likelihood(rows))

    def advance(self, moves: Moves, state: State) -> tuple[pd.DataFrame, State]:
        """Give ``regime``, the probabilities, ``log_density``, ``since`` and ``periods``."""
        outputs, ahead, state = self.follow(self.log_likelihood(moves), moves, state)
        scores = self.return_log_likelihood(moves.scored / moves.scales) + np.log(ahead)
        densities = np.logaddexp.reduce(scores, axis=1) - np.log(moves.scales)
        outputs.insert(
            1 + ahead.shape[1], "log_density", np.where(np.isnan(moves.raw), np.nan, densities)
        )
        return outputs, state


def _label(
    rule: LabelRule, probabilities: Floats, index: pd.Index, state: State
) -> tuple[pd.DataFrame, State]:
    """Tabulate each date's label, the probabilities, and how long the label has stood."""
    codes, held = rule.labels(probabilities, Held(*cast(tuple[int, int, int, bool], state["held"])))
    names = regime_names(probabilities.shape[1])
    outputs = pd.DataFrame(probabilities, index, names)
    outputs.insert(0, "regime", pd.Categorical.from_codes(codes, names, ordered=True))
    outputs = with_stays(outputs, cast(Stay, state["stay"]))
    stay = int(codes[-1]), outputs["since"].iloc[-1], int(outputs["periods"].iloc[-1])
    return outputs, {"held": tuple(held), "stay": stay}
