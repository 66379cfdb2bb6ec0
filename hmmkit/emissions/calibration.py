"""Learning, on held-out rows, how far to trust a classifier and the chain beside it."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from hmmkit import engine
from hmmkit.engine.arrays import Floats, Ints, Mask, log

_SHRINKAGE = 0.05  # A weak pull toward leaving the scores as they are.
_POWER_SHRINKAGE = 2.0  # The powers stay near 1 unless some dozens of moves say otherwise.
_SIGNIFICANT = 5.7  # Nats that three weights gain by chance one time in a hundred.


def calibrated(settings: Floats, raw: Floats) -> tuple[Floats, Floats]:
    """Add a floor to the probabilities, raise them to a power, and weight each class."""
    floored = np.logaddexp(raw, settings[0])
    return log_softmax(settings[1] * floored + settings[2:], axis=1), floored


def calibrate(raw: Floats, y: Ints, weights: Floats) -> Floats:
    """Find the floor, power and class weights that best predict held-out labels."""
    (n_rows, n), weights = raw.shape, weights[:, None] / (weights.mean() if len(y) else 1)
    # Perfect held-out predictions show only that errors are rarer than one in the number of rows.
    targets = (np.eye(n)[y] * n_rows + 1 / n) / (n_rows + 1)
    start = np.r_[-6.0, 1.0, np.zeros(n)]

    def loss(settings: Floats) -> tuple[float, Floats]:
        logs, floored = calibrated(settings, raw)
        errors, away = (np.exp(logs) - targets) * weights, settings - start
        by_floor = settings[1] * np.vdot(errors, np.exp(settings[0] - floored))
        gradient = np.r_[by_floor, np.vdot(errors, floored), errors.sum(axis=0)]
        height = _SHRINKAGE * away @ away - np.vdot(targets * weights, logs)
        return float(height), gradient + 2 * _SHRINKAGE * away

    bounds = [(-30, 0), (0, 50)] + [(None, None)] * n
    return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x)


def weigh_chain(
    logs: Floats, log_shares: Floats, transmat: Floats, y: Ints, begins: Mask, weights: Floats
) -> Floats:
    """Find the powers of the probabilities, the class shares and the transitions that predict best.

    This is a conditional random field with three weights, on runs of labels that start at `begins`.
    """
    if begins.all():
        return np.ones(3)
    offsets, moved = np.append(np.flatnonzero(begins), len(y)), ~begins[1:]
    weights, possible = weights / weights.mean(), transmat > 0
    log_moves, truth = (
        np.where(possible, log(transmat), 0),
        np.eye(len(transmat))[y] * weights[:, None],
    )
    true_moves = weights[1:][moved] @ log_moves[y[:-1][moved], y[1:][moved]]
    # A first state's probability is its share, and has the power of the transitions.
    true_moves += truth[begins].sum(axis=0) @ log_shares
    observed = np.array([np.vdot(truth, logs), -truth.sum(axis=0) @ log_shares, true_moves])

    def sums(steps: slice, posteriors: Floats, moves: Floats) -> Floats:
        return np.array([np.vdot(posteriors, logs[steps]), -posteriors.sum(axis=0) @ log_shares])

    def loss(powers: Floats) -> tuple[float, Floats]:
        start, moves = np.exp(powers[2] * log_shares), np.exp(powers[2] * log_moves) * possible
        scores, runs = powers[0] * logs - powers[1] * log_shares, weights[begins]
        counts = engine.expected_counts(start, moves, scores, offsets, weights=runs, collect=sums)
        expected = [*counts.collected, np.vdot(counts.moves, log_moves) + counts.first @ log_shares]
        away = powers - 1
        height = counts.log_likelihood @ runs - powers @ observed + _POWER_SHRINKAGE * away @ away
        return float(height), expected - observed + 2 * _POWER_SHRINKAGE * away

    bounds = [(0.05, 5), (0, 5), (0, 2)]
    best = minimize(loss, np.ones(3), jac=True, method="L-BFGS-B", bounds=bounds)
    return best.x if loss(np.ones(3))[0] - best.fun > _SIGNIFICANT else np.ones(3)
