"""Training to the optimum, with a pass over all the data for each step.

References
----------
Byrd, Lu, Nocedal and Zhu (1995). A limited memory algorithm for bound constrained optimization.
SIAM Journal on Scientific Computing 16(5).
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, sparse

from hmmkit.engine.arrays import Floats
from hmmkit.learning.crf.objective import Problem, loss_and_gradient

_MEMORY = 6  # Earlier steps from which the curvature is estimated, as in CRFsuite
_TYPICAL = 0.02  # The variance of a label at a step, once the model has learned something


def train(problem: Problem, max_iter: int, tol: float, report: Callable[[float], None]) -> bool:
    """Minimise the penalised loss, and tell whether that converged."""
    rows, n = problem.rows.astype(float, copy=False), len(problem.transitions)
    weights = np.vstack((problem.table[:, :n], problem.transitions))
    states, transitions = weights[:-n], weights[-n:]
    free = np.ones(weights.shape, bool)
    free[-n:] = problem.free_transitions & problem.grammar.moves
    if problem.free_states is not None:
        free[:-n] = problem.free_states[:, :n]
    cells = np.flatnonzero(free)
    # The search runs in units of like curvature, so features may be of any size or frequency.
    squares = (
        rows.power(2).sum(axis=0) if sparse.issparse(rows) else np.einsum("tf,tf->f", rows, rows)
    )
    squares = np.append(squares, np.full(n, rows.shape[0] / n)) * problem.targets.weights.mean()
    units = (squares * _TYPICAL + 2 * problem.c2 + 1e-12)[cells // n] ** -0.5
    # With an L1 penalty a weight is the difference of two positive parts, which makes that smooth.
    signs = np.array([[1.0], [-1.0]] if problem.c1 else [[1.0]])

    def place(point: Floats) -> Floats:
        values = (point.reshape(len(signs), -1) * signs).sum(axis=0) * units
        np.put(weights, cells, values)
        return values

    def objective(point: Floats) -> tuple[float, Floats]:
        values, scores = place(point), rows @ states
        loss, slopes = loss_and_gradient(
            scores, transitions, problem.grammar, problem.targets, n_jobs=problem.n_jobs
        )
        gradient = np.vstack((rows.T @ scores, slopes)).take(cells) + 2 * problem.c2 * values
        loss += problem.c2 * (values @ values)
        loss += problem.c1 * (point.reshape(len(signs), -1) @ units).sum()
        return loss, ((gradient * signs + problem.c1) * units).ravel()

    def note(intermediate_result: optimize.OptimizeResult) -> None:
        report(intermediate_result.fun)

    start = (weights.take(cells) / units * signs).ravel()
    result = optimize.minimize(
        objective,
        start.clip(0) if problem.c1 else start,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(0, np.inf) if problem.c1 else None,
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
    problem.table[:, :n], problem.transitions[:] = states, transitions
    return bool(result.status != 1)
