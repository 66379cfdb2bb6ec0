"""The loaded-dice detector and its report."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from hmmkit import HMM
from hmmkit.chains import Markov
from hmmkit.saved import Saved

from .dice import dice_model, guess_sides, textbook_model
from .evidence import THRESHOLD, log_evidence


@dataclass
class Report:
    """What some rolls show. Rolls count from 1.

    Attributes
    ----------
    cheating : bool
        Whether the rolls are at least 20 times likelier with cheating than without. At most 5% of
        fair sequences are.
    log10_evidence : float
        The logarithm of that ratio.
    stretches : DataFrame
        The ``start``, ``end``, ``length`` and ``confidence`` of each loaded stretch on the most
        likely path; none without `cheating`.
    rolls : DataFrame
        Each ``roll``, its ``die``, and ``p_loaded``. The probabilities allow for the chance that
        nobody cheated, so without `cheating` all are below a half.
    next_roll : Series
        The probability of each face.
    """

    cheating: bool
    log10_evidence: float
    stretches: pd.DataFrame
    rolls: pd.DataFrame
    next_roll: pd.Series


def _checked(rolls: Any, sides: int | None = None) -> NDArray[Any]:
    values = np.asarray(rolls)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1 or not len(values) or values.dtype.kind not in "iuf":
        raise ValueError("The rolls must be one list of numbers, and not empty.")
    wrong = ~((values >= 1) & (values <= (sides or 1e9)) & (values == np.floor(values)))
    if wrong.any():
        faces = "whole numbers from 1" + (f" to {sides}" if sides else "")
        raise ValueError(
            f"Roll {wrong.argmax() + 1} is {values[wrong][0]:g}, but faces are {faces}."
        )
    return values.astype(int)


class CheatDetector(Saved, BaseEstimator):
    """Find where a fair die was swapped for a loaded one.

    Parameters
    ----------
    dice : {"auto", "textbook", "learn"}, default="auto"
        Use the dice of `textbook_model`, or learn the loaded die and the switching with the fair
        die held fixed. "auto" learns unless BIC prefers the textbook's.
    sides : int, optional
        Of the fair die. By default six, unless the rolls show another of the usual dice.
    loaded_sides : int, optional
        By default as many as the fair die has.

    Attributes
    ----------
    model_ : HMM
        With the states "fair" and "loaded".
    sides_ : int
    learned_ : bool
    """

    def __init__(
        self, dice: str = "auto", *, sides: int | None = None, loaded_sides: int | None = None
    ) -> None:
        self.dice = dice
        self.sides = sides
        self.loaded_sides = loaded_sides

    def fit(self, X: Any, y: Any = None) -> Self:
        """Settle the dice from rolls `X` of shape (n_rolls,). `y` is ignored."""
        if self.dice not in ("auto", "textbook", "learn"):
            raise ValueError(f'dice must be "auto", "textbook" or "learn", not {self.dice!r}.')
        default = 6 if self.loaded_sides else None
        self.sides_ = (default or guess_sides(_checked(X))) if self.sides is None else self.sides
        self.model_, self.learned_ = textbook_model(self.sides_, self.loaded_sides), False
        rolls = self._rolls(X)
        if self.dice != "textbook":
            learned = self._learn(rolls)
            if self.dice == "learn" or learned.bic(rolls) < -2 * self.model_.log_likelihood(rolls):
                self.model_, self.learned_ = learned, True
        return self

    def _rolls(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        return _checked(X, max(self.sides_, self.loaded_sides or 0))

    def _learn(self, rolls: NDArray[Any]) -> HMM:
        sides = self.loaded_sides or self.sides_
        # Whatever is too frequent overall is the first guess at what the loaded die favours.
        excess = (np.bincount(rolls, minlength=sides + 1)[1 : sides + 1] + 1.0) ** 3
        dice = {"fair": int(self.sides_), "loaded": (excess / excess.sum()).tolist()}
        model = dice_model(dice, [[0.95, 0.05], [0.1, 0.9]]).set_params(
            fixed={"probs": ["fair"]},
            # Without the prior, a short record fits as well with a swap at every roll.
            chain=Markov(pseudocount=0.5, stickiness=5),
            emission__pseudocount=0.5,
            n_init=5,
            tol=1e-7,
            random_state=0,
        )
        # Fair rolls leave the loaded die undetermined, and any such fit serves.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model.fit(rolls)

    def report(self, X: Any) -> Report:
        """Examine rolls `X` of shape (n_rolls,).

        Returns
        -------
        Report
        """
        rolls, model = self._rolls(X), self.model_
        evidence = log_evidence(rolls, int(self.sides_), self._learn)
        belief = float(expit(evidence - np.log(THRESHOLD)))
        cheating, numbered = belief >= 0.5, pd.Series(rolls, pd.RangeIndex(1, len(rolls) + 1))
        stays = model.segments(numbered)
        stretches = stays[(stays.pop("state") == "loaded") & cheating].reset_index(drop=True)
        table = {
            "roll": numbered,
            "die": model.predict(numbered) if cheating else "fair",
            "p_loaded": belief * model.predict_proba(numbered)["loaded"],
        }
        odds = model.forecast(numbered).probs.iloc[0]
        odds = belief * odds + (1 - belief) * model.emission_.parameters()["probs"][0]
        return Report(
            cheating,
            evidence / np.log(10),
            stretches.assign(confidence=belief * stretches["confidence"]),
            pd.DataFrame(table).rename_axis("number"),
            odds.rename("probability").rename_axis("face"),
        )

    def predict(self, X: Any) -> NDArray[Any]:
        """Label each roll "fair" or "loaded", as `report` does; of shape (n_rolls,)."""
        return np.asarray(self.report(X).rolls["die"])

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Give the probabilities of fair and loaded, as `report` does; of shape (n_rolls, 2)."""
        loaded = self.report(X).rolls["p_loaded"].to_numpy()
        return np.column_stack((1 - loaded, loaded))

    def score(self, X: Any, y: Any = None) -> float:
        """Give the mean log-likelihood of a roll. `y` is ignored."""
        return self.model_.score(self._rolls(X))
