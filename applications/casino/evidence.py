"""How strongly some rolls speak against a fair die."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from hmmkit import HMM

from .dice import dice_model, favouring

# Fair rolls give a likelihood ratio whose mean is 1, so at most one in 20 reaches this.
THRESHOLD = 20

_TILTS = (-0.15, 0.15, 0.4, 0.8)  # Toward certainty of a face; the negative one rules it out.
_SWITCHES = ((0.05, 0.1), (0.005, 0.02), (0.01, 0.002))


def log_evidence(rolls: NDArray[Any], sides: int, learn: Callable[[NDArray[Any]], HMM]) -> float:
    """Give the logarithm of a likelihood ratio for cheating, averaged over ways of cheating.

    No way is chosen by the rolls that test it, which is what bounds the false alarms. Half the
    weight goes to a fixed list, and half to dice learned on one half of the rolls and tried on the
    other.
    """
    if rolls.max() > sides:
        return np.inf

    def ratio(model: HMM, tested: NDArray[Any]) -> float:
        return model.log_likelihood(tested) + len(tested) * float(np.log(sides))

    listed = []
    for face, tilt, (up, down) in product(range(1, sides + 1), _TILTS, _SWITCHES):
        loaded = favouring(face, 0.1 / sides if tilt < 0 else tilt + (1 - tilt) / sides, sides)
        model = dice_model({"fair": sides, "loaded": loaded}, [[1 - up, up], [down, 1 - down]])
        listed.append(ratio(model, rolls))
    halves = np.array_split(rolls, 2)
    learned = [ratio(learn(a), b) for a, b in (halves, halves[::-1])] if len(rolls) > 1 else [0.0]
    return float(logsumexp([logsumexp(each, b=1 / len(each)) for each in (listed, learned)], b=0.5))
