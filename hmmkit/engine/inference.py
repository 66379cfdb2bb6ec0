"""The classic questions: likelihood, state probabilities, best path and expected counts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hmmkit.engine.arrays import Array, Floats, Ints, Lazy, Runs, Sparse, Sums, allocate, log
from hmmkit.engine.block import Mode
from hmmkit.engine.choice import at_once
from hmmkit.engine.reductions import proportions
from hmmkit.engine.schedule import pieces
from hmmkit.engine.solver import solve
from hmmkit.engine.task import Part, Task
from hmmkit.engine.transitions import Moves, Transitions, prepare
from hmmkit.engine.trellis import Offsets, Scores, Trellis


class Counts(NamedTuple):
    """The result of `expected_counts`.

    Attributes
    ----------
    log_likelihood : ndarray of shape (n_sequences,)
    first : ndarray of shape (n_states,)
        Expected number of sequences that start in each state.
    moves : ndarray or sparse matrix of shape (n_states, n_states)
        Expected number of moves between each pair of states.
    collected : object
        The sum of what `collect` returned.
    """

    log_likelihood: Floats
    first: Floats
    moves: Floats | Sparse
    collected: Sums


def _gather(
    trellis: Trellis,
    mode: Mode,
    take: Callable[[Part], Array],
    out: Array,
    n_jobs: int | None = None,
    **options: bool,
) -> tuple[Floats, Array]:
    """Fill `out` with the rows that `take` makes of each part."""

    def collect(part: Part) -> None:
        nonlocal out
        rows = take(part)
        if len(rows) == len(out):
            out = np.ascontiguousarray(rows)
        else:
            out[part.steps] = rows

    totals, _ = solve(Task(trellis, mode, collect, **options), n_jobs)
    return totals, out


def _states(part: Part) -> Array:
    return part.sweep.states[part.core]


def _scaled(part: Part) -> Floats:
    rows = part.sweep.rows[:]
    return np.exp(rows) if part.sweep.in_logs else rows


def _log_sums(part: Part) -> Floats:
    return log(np.einsum("tk->t", _scaled(part)))


def log_likelihood(
    startprob: ArrayLike,
    transitions: Moves,
    loglik: Scores,
    offsets: Offsets = None,
    *,
    n_jobs: int | None = None,
) -> Floats:
    """Compute the log-probability of each sequence.

    Returns
    -------
    ndarray of shape (n_sequences,)
        -inf for a sequence that the model cannot produce, and 0 for an empty one.
    """
    if sweep := at_once(startprob, transitions, loglik, offsets, Mode.FILTER):
        return sweep.totals
    trellis = Trellis(startprob, transitions, loglik, offsets)
    return solve(Task(trellis, Mode.FILTER, allow_impossible=True), n_jobs).totals


def step_log_likelihood(
    startprob: ArrayLike,
    transitions: Moves,
    loglik: Scores,
    offsets: Offsets = None,
    *,
    n_jobs: int | None = None,
) -> Floats:
    """Compute the log-density of each observation given those before it.

    Returns
    -------
    ndarray of shape (n_steps,)
        -inf from the step at which a sequence becomes impossible.
    """

    def take(part: Part) -> Floats:
        level = _log_sums(part)
        before = np.concatenate(([0.0], np.where(level[:-1] > -np.inf, level[:-1], 0)))[part.core]
        before[part.starts] = 0
        return part.sweep.shifts[part.core] + level[part.core] - before

    trellis = Trellis(startprob, transitions, loglik, offsets)
    out = allocate((trellis.n_steps,))
    return _gather(trellis, Mode.FILTER, take, out, n_jobs, allow_impossible=True)[1]


def filtered(
    startprob: ArrayLike,
    transitions: Moves,
    loglik: Scores,
    offsets: Offsets = None,
    *,
    n_jobs: int | None = None,
) -> Floats:
    """Compute each state's probability given the observations so far.

    Returns
    -------
    ndarray of shape (n_steps, n_states)
    """
    trellis = Trellis(startprob, transitions, loglik, offsets)
    out = allocate(trellis.loglik.shape)
    return _gather(trellis, Mode.FILTER, lambda p: proportions(_scaled(p))[p.core], out, n_jobs)[1]


def predicted(
    startprob: ArrayLike,
    transitions: Moves,
    loglik: Scores,
    offsets: Offsets = None,
    *,
    n_jobs: int | None = None,
) -> Floats:
    """Compute each state's probability given the observations before each step.

    Rows of zeros in `loglik` are missing observations, so adding some at the end forecasts.

    Returns
    -------
    ndarray of shape (n_steps, n_states)
    """
    trellis = Trellis(startprob, transitions, loglik, offsets)
    chain, n = trellis.transitions, trellis.transitions.n_states
    ahead = np.roll(filtered(startprob, chain, loglik, offsets, n_jobs=n_jobs), 1, axis=0)
    for piece in pieces(trellis.offsets, chain):
        rows = ahead[piece.begin : piece.end]
        weights = chain.window(slice(piece.begin, piece.end)).weights
        if chain.varying:
            rows[:] = (rows[:, None] @ weights.reshape(-1, n, n))[:, 0]
        else:
            rows[:] = rows @ chain.matrix(weights)
    ahead[trellis.offsets[:-1]] = np.exp(trellis.log_start)
    return proportions(ahead)


def last_filtered(startprob: ArrayLike, transitions: Moves, loglik: Scores) -> Floats:
    """Compute the last row of `filtered` for one sequence, without holding the others.

    Returns
    -------
    ndarray of shape (n_states,)
    """
    trellis = Trellis(startprob, transitions, loglik, None)

    def collect(part: Part) -> Floats | None:
        return proportions(_scaled(part))[-1] if part.steps.stop == trellis.n_steps else None

    return np.array(solve(Task(trellis, Mode.FILTER, collect)).collected)


def posteriors(
    startprob: ArrayLike,
    transitions: Moves,
    loglik: Scores,
    offsets: Offsets = None,
    *,
    n_jobs: int | None = None,
) -> Floats:
    """Compute γ, each state's probability given the whole sequence.

    Returns
    -------
    ndarray of shape (n_steps, n_states)
    """
    if sweep := at_once(startprob, transitions, loglik, offsets, Mode.SMOOTH):
        return sweep.states
    trellis = Trellis(startprob, transitions, loglik, offsets)
    return _gather(trellis, Mode.SMOOTH, _states, allocate(trellis.loglik.shape), n_jobs)[1]


def viterbi(
    startprob: ArrayLike,
    transitions: Moves,
    loglik: Scores,
    offsets: Offsets = None,
    *,
    n_jobs: int | None = None,
) -> tuple[Floats, Ints]:
    """Find the most likely path of each sequence. A tie goes to the lower state.

    Returns
    -------
    log_probability : ndarray of shape (n_sequences,)
        Of each path together with its observations.
    path : ndarray of shape (n_steps,)
    """
    if sweep := at_once(startprob, transitions, loglik, offsets, Mode.VITERBI):
        return sweep.totals, sweep.states
    trellis = Trellis(startprob, transitions, loglik, offsets)
    out = allocate((trellis.n_steps,), np.intp)
    return _gather(trellis, Mode.VITERBI, _states, out, n_jobs)


def expected_counts(
    startprob: ArrayLike,
    transitions: Moves,
    loglik: Scores,
    offsets: Offsets = None,
    *,
    weights: ArrayLike | None = None,
    collect: Callable[[slice, Floats, Any], Sums] | None = None,
    n_jobs: int | None = None,
) -> Counts:
    """Run the E-step, in memory that does not grow with the number of steps.

    Parameters
    ----------
    weights : array of shape (n_sequences,), optional
        Positive; they multiply each sequence's posteriors and counts.
    collect : callable, optional
        ``collect(steps, posteriors, moves)`` gets a slice of steps and their posteriors, and
        returns a number, an array or a dict of those, to be added up. If the transitions vary,
        `moves` has shape (n, n_states, n_states), and row `i` is the pair posterior of the move
        into step ``steps.start + 1 + i``. If they come as `Runs`, so does `moves`: summed over
        each run, with bounds that count all steps. It may be called from several threads.

    Returns
    -------
    Counts
    """
    if weights is None and (sweep := at_once(startprob, transitions, loglik, offsets, Mode.COUNT)):
        states, moves = sweep.states, sweep.counts.reshape(-1, sweep.states.shape[1])
        single = offsets is None or len(sweep.totals) == 1
        first = states[0].copy() if single else states[np.asarray(offsets)[:-1]].sum(axis=0)
        collected = collect and collect(slice(0, len(states)), states, moves)
        return Counts(sweep.totals, first, moves, collected)
    trellis = Trellis(startprob, transitions, loglik, offsets, weights)
    chain, n = trellis.transitions, trellis.transitions.n_states

    def count(part: Part) -> Sums:
        states, counts = _states(part), part.sweep.counts
        moves: Floats | Runs = counts
        if (runs := part.block.transitions.given_runs) is not None:
            moves = Runs(counts.reshape(-1, n, n), runs.bounds + part.steps.start - part.core.start)
        elif chain.varying:
            moves = counts[part.core.start + 1 : part.core.stop + 1].reshape(-1, n, n)
        return {
            "first": np.einsum("sk->k", states.take(part.starts, axis=0)),
            "moves": np.einsum("ta->a", counts)[None] if chain.varying else counts,
            "rest": collect and collect(part.steps, states, moves),
        }

    if not trellis.n_steps:
        raise ValueError("There are no steps to count.")
    totals, sums = solve(Task(trellis, Mode.COUNT, count), n_jobs)
    summed = sums["moves"].reshape(n, n) if chain.varying else chain.matrix(sums["moves"])
    return Counts(totals, sums["first"], summed, sums["rest"])


def pair_posteriors(
    startprob: ArrayLike, transitions: Moves, loglik: Scores, offsets: Offsets = None
) -> Floats:
    """Compute ξ, the probability of each pair of states at steps `t` and `t + 1`.

    Returns
    -------
    ndarray of shape (n_steps - 1, n_states, n_states)
        Zero where the two steps belong to different sequences.
    """
    trellis = Trellis(startprob, transitions, loglik, offsets)
    chain, n = trellis.transitions, trellis.transitions.n_states
    pairs = allocate((max(trellis.n_steps - 1, 0), n, n))
    pairs[:] = 0
    if not chain.varying:
        logs = np.full((n, n), -np.inf)
        logs[chain.arcs] = chain.log_weights[0]
        chain = Transitions(np.broadcast_to(logs, (trellis.n_steps, n, n)), log=True)

    def collect(steps: slice, states: Floats, moves: Floats) -> None:
        pairs[steps.start : steps.start + len(moves)] = moves

    if trellis.n_steps:
        each = Lazy(chain.values.shape, lambda at: chain.window(at).log_weights.reshape(-1, n, n))
        expected_counts(startprob, Transitions(each, log=True), loglik, offsets, collect=collect)
    return pairs


def log_filtered(
    startprob: ArrayLike,
    transitions: Moves,
    loglik: Scores,
    offsets: Offsets = None,
    *,
    allow_impossible: bool = False,
) -> Floats:
    """Compute the logarithms of `filtered`, exact even where it underflows."""

    @np.errstate(invalid="ignore")
    def take(part: Part) -> Floats:
        rows = (part.sweep.rows[:] - _log_sums(part)[:, None])[part.core]
        return np.where(np.isnan(rows), -np.inf, rows)

    trellis = Trellis(startprob, transitions, loglik, offsets)
    out = allocate(trellis.loglik.shape)
    options = {"allow_impossible": allow_impossible, "in_logs": True}
    return _gather(trellis, Mode.FILTER, take, out, None, **options)[1]


def forward(
    startprob: ArrayLike, transitions: Moves, loglik: Scores, offsets: Offsets = None
) -> Floats:
    """Compute log α: the probability of the observations up to a step, and of its state.

    Returns
    -------
    ndarray of shape (n_steps, n_states)
    """
    inputs = startprob, prepare(transitions), loglik, offsets
    log_alpha, steps = log_filtered(*inputs, allow_impossible=True), step_log_likelihood(*inputs)
    cuts = [] if offsets is None else np.asarray(offsets)[1:-1].tolist()
    for rows, densities in zip(np.split(log_alpha, cuts), np.split(steps, cuts), strict=True):
        rows += np.cumsum(densities, dtype=np.longdouble).astype(float)[:, None]
    return log_alpha


def backward(transitions: Moves, loglik: ArrayLike, offsets: Offsets = None) -> Floats:
    """Compute log β: the probability of the observations after a step, given its state.

    Returns
    -------
    ndarray of shape (n_steps, n_states)
    """
    # β is α of the reversed chain before it sees a step. Missing observations would hide that
    # step, so each move takes the observation that it leaves instead.
    chain = prepare(transitions)
    n = chain.n_states
    trellis = Trellis(np.ones(n), chain, loglik, offsets)
    n_steps, scores = trellis.n_steps, np.asarray(loglik, dtype=float)

    def reversed_moves(rows: slice) -> Floats:
        into = np.minimum(n_steps - np.arange(*rows.indices(n_steps)), n_steps - 1)
        window = chain.window(slice(int(into[-1]), int(into[0]) + 1))
        logs = np.full((len(into), n, n), -np.inf)
        logs[:, chain.arcs.targets, chain.arcs.sources] = window.log_weights[
            into - into[-1] if chain.varying else 0
        ]
        return np.asarray(logs + scores[into][:, :, None])

    moves = Transitions(Lazy((n_steps, n, n), reversed_moves), log=True)
    return forward(np.ones(n), moves, np.zeros((n_steps, n)), n_steps - trellis.offsets[::-1])[::-1]
