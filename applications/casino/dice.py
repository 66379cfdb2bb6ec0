"""Models of a player who switches between dice."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hmmkit import HMM
from hmmkit.emissions import Categorical

MOST_SIDES = 100
_USUAL_SIDES = (2, 3, 4, 6, 8, 10, 12, 20, MOST_SIDES)


def dice_model(
    dice: Mapping[Any, int | Sequence[float]], transmat: ArrayLike, startprob: Any = None
) -> HMM:
    """Build the model of rolls, numbered from 1, of dice with any numbers of sides.

    Parameters
    ----------
    dice : dict
        By name, a fair die's number of sides, or the probabilities of a die's faces.
    transmat : array of shape (n_dice, n_dice)
    startprob : array of shape (n_dice,), optional
        Even by default.

    Returns
    -------
    HMM
    """
    faces = [np.full(d, 1 / d) if isinstance(d, int) else np.asarray(d) for d in dice.values()]
    sides = max(map(len, faces))
    probs = [np.pad(die, (0, sides - len(die))) for die in faces]
    start = np.full(len(dice), 1 / len(dice)) if startprob is None else startprob
    return HMM.from_params(
        start, transmat, Categorical.from_params(probs, range(1, sides + 1)), [*dice]
    )


def favouring(face: int, chance: float, sides: int) -> list[float]:
    """Give the probabilities of a die that shows one face with `chance`, and the rest alike."""
    return [chance if each == face else (1 - chance) / (sides - 1) for each in range(1, sides + 1)]


def textbook_model(sides: int = 6, loaded_sides: int | None = None) -> HMM:
    """Build the dishonest casino of Durbin et al. (1998), with the states "fair" and "loaded".

    The loaded die shows its top face half the time, or three times in four if it is a coin. It is
    taken up after 5% of the fair rolls, and put down after 10% of its own.

    Parameters
    ----------
    sides : int, default=6
    loaded_sides : int, optional
        By default as many as the fair die has.

    Returns
    -------
    HMM
    """
    top = sides if loaded_sides is None else loaded_sides
    if not (2 <= sides <= MOST_SIDES and 2 <= top <= MOST_SIDES):
        raise ValueError(f"A die has 2 to {MOST_SIDES} sides.")
    loaded = favouring(top, max(0.5, 1.5 / top), top)
    return dice_model({"fair": int(sides), "loaded": loaded}, [[0.95, 0.05], [0.1, 0.9]])


def simulate(
    n: int, random_state: Any = None, *, sides: int = 6, loaded_sides: int | None = None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Roll the dice of `textbook_model` `n` times.

    Returns
    -------
    rolls : ndarray of shape (n,)
    dice : ndarray of shape (n,)
        "fair" or "loaded".
    """
    return textbook_model(sides, loaded_sides).sample(n, random_state)


def guess_sides(rolls: NDArray[Any]) -> int:
    """Tell which of the usual dice gave the rolls; six sides unless they show otherwise."""
    top = int(rolls.max())
    sides = next((usual for usual in _USUAL_SIDES if usual >= top), None)
    if sides is None:
        raise ValueError(
            f"Roll {rolls.argmax() + 1} is {top}, but dice have up to {MOST_SIDES} sides."
        )
    if sides <= 6:
        return sides if (top / 6) ** len(rolls) < 1e-4 and len(np.unique(rolls)) == sides else 6
    if sides == 12 and rolls.min() == 2 and len(rolls) > 60:
        raise ValueError(
            "These look like totals of two dice. Give single rolls, or the sides option."
        )
    # A slip of the pen, or a smaller die among larger ones, must not pass for a larger die.
    smaller = _USUAL_SIDES[_USUAL_SIDES.index(sides) - 1]
    expected = len(rolls) * (1 - smaller / sides)
    if (
        np.sum(rolls > smaller) < expected / 2 - 2 * np.sqrt(expected)
        or (top / sides) ** len(rolls) < 1e-6
    ):
        raise ValueError(
            f"Roll {rolls.argmax() + 1} is {top}, but few rolls are above {smaller}, so the die is "
            "unclear. Correct that roll, or give the sides option, and loaded sides if they differ."
        )
    return sides
