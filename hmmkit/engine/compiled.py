"""Viterbi for callers that are numba kernels themselves."""

import numpy as np

from hmmkit.engine.arrays import Floats, Ints
from hmmkit.engine.jit import kernel
from hmmkit.engine.registers import viterbi


@kernel
def compiled_viterbi(states: tuple[int, ...], transitions: Floats, loglik: Floats) -> Ints:
    """Find the best path of one sequence, inside a `kernel` or in about a microsecond of overhead.

    Parameters
    ----------
    states : tuple of int
        Such as ``(0, 1, 2, 3)``. Its length, 2, 4, 8, 16 or 32, tells the compiler the number of
        states. Pad a smaller model with states that score -inf.
    transitions : ndarray of shape (1 or n_steps, n_states, n_states)
        Additive scores, such as log-probabilities. Matrix `t` leads into step `t`.
    loglik : ndarray of shape (n_steps, n_states)
        Additive scores. The first row includes those of starting in each state.

    Returns
    -------
    ndarray of shape (n_steps,)
        A tie goes to the lower state.
    """
    n, n_steps = len(states), len(loglik)
    if n not in (2, 4, 8, 16, 32) or loglik.shape[1] != n:
        raise ValueError("There must be 2, 4, 8, 16 or 32 states, and a column of loglik for each.")
    if transitions.shape != (1, n, n) and transitions.shape != (n_steps, n, n):
        raise ValueError("Transitions have the shape (1 or n_steps, n_states, n_states).")
    path = np.empty(n_steps, np.intp)
    moves, scores = np.ascontiguousarray(transitions), np.ascontiguousarray(loglik)
    offsets, total, shifts = np.array([0, n_steps]), np.empty(1), np.empty(n_steps)
    bounds = offsets if len(moves) == 1 else np.arange(n_steps + 1)
    start, rows = np.zeros((1, n)), np.empty((n_steps, n))
    if n_steps and not viterbi(
        states, False, start, moves, bounds, scores, offsets, total, rows, shifts, path
    ):
        raise ValueError("No path has a finite score.")
    return path
