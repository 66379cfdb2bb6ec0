"""The settings that suit a training set."""

import math
from typing import NamedTuple

import numpy as np

from hmmkit.learning.crf.objective import Problem

C2, MOST_ITERATIONS = 0.1, 1000  # For L-BFGS

_FEW_FEATURES, _FEW_STEPS = 500, 50_000  # Within both, the exact optimum is quick to find.
_EPOCHS, _MOST_EPOCHS, _STEPS_SEEN = 10, 30, 300_000
# Hiding features helps only if others can stand in: it begins and is full at so many a step.
_REDUNDANT = 3, 15
_DROPOUT, _MARGIN = 0.3, 2.0


class Defaults(NamedTuple):
    """Whether to use L-BFGS, and else how to use AdaGrad."""

    exact: bool
    n_epochs: int
    dropout: float
    margin: float


def choose(problem: Problem) -> Defaults:
    """Choose by the size of the data, and by how many of its values are indicators."""
    rows, (n_steps, n_features) = problem.rows, problem.rows.shape
    n_indicators = 0 if isinstance(rows, np.ndarray) else np.count_nonzero(rows.data == 1)
    measured = 2 * n_indicators <= rows.size
    noise = 0.0 if measured else float(np.interp(n_indicators / n_steps, _REDUNDANT, (0, 1)))
    exact = measured or (n_features <= _FEW_FEATURES and n_steps <= _FEW_STEPS)
    n_epochs = min(max(_EPOCHS, math.ceil(_STEPS_SEEN / n_steps)), _MOST_EPOCHS)
    return Defaults(bool(exact), n_epochs, noise * _DROPOUT, noise * _MARGIN)
