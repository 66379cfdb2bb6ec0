"""Training to the optimum, with a pass over all the data for each step.

References
----------
Byrd, Lu, Nocedal and Zhu (1995). A limited memory algorithm for bound constrained optimization.
SIAM Journal on Scientific Computing 16(5).
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from hmmkit.engine.arrays import Floats
from hmmkit.learning.crf.field import Field
from hmmkit.learning.crf.objective import Problem, loss_and_gradient

_MEMORY = 6  # Earlier steps from which the curvature is estimated, as in CRFsuite
_TYPICAL = 0.02  # The variance of a label at a step, once the model has learned something


def train(
    problem: Problem,
    field: Field,
    c1: float,
    c2: float,
    max_iter: int,
    tol: float,
    report: Callable[[float], None],
) -> bool:
    """Minimise the penalised loss, and tell whether that converged."""
    rows, n = problem.rows.astype(float, copy=False), len(field.transitions)
    weights: Floats = np.vstack((field.table[:, :n], field.transitions))
    states, transitions = weights[:-n], weights[-n:]
    free = np.ones(weights.shape, bool)
    free[-n:] = problem.free_transitions & field.grammar.moves
    if problem.free_states is not None:
        free[:-n] = problem.free_states
    cells = np.flatnonzero(free)
    # The search runs in units of like curvature, so features may be of any size or frequency.
    squares = (rows**2).sum(axis=0)
    squares = np.append(squares, np.full(n, rows.shape[0] / n)) * problem.targets.weights.mean()
    units = (squares * _TYPICAL + 2 * c2 + 1e-12)[cells // n] ** -0.5
    # With an L1 penalty a weight is the difference of two positive parts, which makes that smooth.
    signs = np.array([[1.0], [-1.0]] if c1 else [[1.0]])

    def place(point: Floats) -> Floats:
        values = (point.reshape(len(signs), -1) * signs).sum(axis=0) * units
        np.put(weights, cells, values)
        return values

    def objective(point: Floats) -> tuple[float, Floats]:
        values, scores = place(point), rows @ states
        loss, slopes = loss_and_gradient(
            scores, transitions, field.grammar, problem.targets, n_jobs=problem.n_jobs
        )
        gradient = np.vstack((rows.T @ scores, slopes)).take(cells) + 2 * c2 * values
        loss += c2 * float(values @ values)
        loss += c1 * (point.reshape(len(signs), -1) @ units).sum()
        return loss, ((gradient * signs + c1) * units).ravel()

    def note(intermediate_result: optimize.OptimizeResult) -> None:
        report(intermediate_result.fun)

    start = (weights.take(cells) / units * signs).ravel()
    result = optimize.minimize(
        objective,
        start.clip(0) if c1 else start,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(0, np.inf) if c1 else None,
        callback=note,
        options={
            "maxiter": max_iter,
            "maxfun": 20 * max_iter,
            "maxcor": _MEMORY,
            "ftol": tol,
            "gtol": 1e-9,
        },
    )
    place(result.x)
    field.table[:, :n], field.transitions[:] = states, transitions
    # AdaGrad, if it goes on from here, should not take a beginner's steps.
    field.table_squares[:] = _TYPICAL * n * squares[:-n]
    field.transition_squares[:] = _TYPICAL * squares[-n:]
    return bool(result.status != 1)
