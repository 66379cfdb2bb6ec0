"""Paths other than the single best: runners-up, random draws, and given ones."""

import numpy as np
from numpy.typing import ArrayLike

from hmmkit.engine.arrays import Array, Floats, Ints, Lazy, allocate
from hmmkit.engine.block import Mode
from hmmkit.engine.choice import at_once
from hmmkit.engine.inference import filtered, log_filtered, posteriors, viterbi
from hmmkit.engine.jit import inline, kernel
from hmmkit.engine.schedule import pieces
from hmmkit.engine.transitions import Moves, Transitions, prepare
from hmmkit.engine.trellis import Offsets, Scores, Trellis

_LEAST_WEIGHT = 1e-100
_BLOCK_VALUES = 1 << 20


def _incoming(transitions: Transitions, in_logs: bool = True) -> tuple[Ints, Ints, Floats]:
    """List the arcs by target: each target's range, and the arcs' sources and weights."""
    sources, targets = transitions.arcs
    order = np.argsort(targets, kind="stable")
    bounds = np.searchsorted(targets[order], np.arange(transitions.n_states + 1))
    weights = transitions.log_weights if in_logs else transitions.weights
    return bounds, sources[order], weights.take(order, axis=1)


def path_log_probability(
    startprob: ArrayLike,
    transitions: Moves,
    loglik: Scores,
    path: ArrayLike,
    offsets: Offsets = None,
) -> Floats:
    """Compute the joint log-probability of the observations and a `path` of shape (n_steps,).

    Returns
    -------
    ndarray of shape (n_sequences,)
    """
    trellis = Trellis(startprob, transitions, loglik, offsets)
    chain, n, states = trellis.transitions, trellis.transitions.n_states, np.asarray(path)
    if states.shape != (trellis.n_steps,) or ((states < 0) | (states >= n)).any():
        raise ValueError(f"path must give one of the {n} states for each of the steps.")
    keys = np.append(chain.arcs.sources * n + chain.arcs.targets, n * n)
    moves = np.roll(states, 1) * n + states
    begins = trellis.offsets[:-1]
    scores, moved = np.zeros((2, trellis.n_steps))
    for _, begin, end, *_ in pieces(trellis.offsets, chain):
        steps, rows = slice(begin, end), np.arange(end - begin)
        scores[steps] = trellis.scores(steps)[rows, states[steps]]
        arcs = keys.searchsorted(moves[steps])
        logs = np.pad(chain.window(steps).log_weights, [(0, 0), (0, 1)])
        moved[steps] = np.where(
            keys[arcs] == moves[steps], logs[rows * chain.varying, arcs], -np.inf
        )
    log_start = np.broadcast_to(trellis.log_start, (len(begins), n))
    moved[begins] = log_start[np.arange(len(begins)), states[begins]]
    return trellis.with_empty(np.add.reduceat(scores + moved, begins))


def posterior_path(
    startprob: ArrayLike,
    transitions: Moves,
    loglik: Scores,
    offsets: Offsets = None,
    *,
    labels: Ints | None = None,
    n_jobs: int | None = None,
) -> Ints:
    """Find the possible path with the most steps expected to be right.

    Parameters
    ----------
    labels : ndarray of shape (n_states,), optional
        States with the same label, from 0, count as equally right.

    Returns
    -------
    ndarray of shape (n_steps,)
    """
    chain = prepare(transitions)
    gamma = posteriors(startprob, chain, loglik, offsets, n_jobs=n_jobs)
    gains = gamma if labels is None else (gamma @ np.eye(labels.max() + 1)[labels])[:, labels]

    def allowed(rows: slice) -> Moves:
        window = chain.window(rows)
        return window.matrix((window.log_weights > -np.inf).astype(float))

    moves = Lazy(chain.values.shape, allowed) if chain.varying else allowed(slice(None))
    scores = np.where(gamma > 0, gains, -np.inf)
    return viterbi(np.greater(startprob, 0), moves, scores, offsets, n_jobs=n_jobs)[1]


def n_best(startprob: ArrayLike, transitions: Moves, loglik: Scores, n: int) -> tuple[Floats, Ints]:
    """Find the `n` most likely paths of one sequence, or all that are possible if fewer.

    Returns
    -------
    log_probability : ndarray of shape (n_paths,)
        Falling.
    paths : ndarray of shape (n_paths, n_steps)
    """
    trellis = Trellis(startprob, transitions, loglik, None)
    chain, n_steps = trellis.transitions, trellis.n_steps
    if n < 1:
        raise ValueError(f"n must be at least 1, not {n}.")
    score, path = viterbi(startprob, chain, loglik)  # Also refuses an impossible sequence.
    n = min(n, chain.n_states ** min(n_steps, 64))
    if n == 1:
        return score, path[None]
    back = allocate((n_steps, chain.n_states, n), np.int32)
    scores = trellis.scores(slice(0, n_steps))
    finals = _keep_best(trellis.log_start.ravel(), *_incoming(chain), scores, back).ravel()
    ends = np.argsort(-finals, kind="stable")[: min(n, int(np.sum(finals > -np.inf)))]
    return finals[ends], _follow(back, ends)


@kernel
def _keep_best(
    log_start: Floats, bounds: Ints, sources: Ints, weights: Floats, loglik: Floats, back: Array
) -> Floats:
    """Keep the best paths into each state, by merging the sorted lists of its sources."""
    n_steps, n_states, n = back.shape
    before, now = np.full((n_states, n), -np.inf), np.full((n_states, n), -np.inf)
    used = np.zeros(n_states, np.intp)
    before[:, 0] = log_start + loglik[0]
    for t in range(1, n_steps):
        step = min(t, len(weights) - 1)
        for state in range(n_states):
            arcs = range(bounds[state], bounds[state + 1])
            for arc in arcs:
                used[sources[arc]] = 0
            for rank in range(n):
                best, winner = -np.inf, 0
                for arc in arcs:
                    score = before[sources[arc], used[sources[arc]]] + weights[step, arc]
                    if score > best:
                        best, winner = score, sources[arc]
                now[state, rank] = best + loglik[t, state]
                back[t, state, rank] = winner * n + used[winner]
                used[winner] += 1
        before, now = now, before
    return before


@kernel
def _follow(back: Array, ends: Ints) -> Ints:
    n_steps, _, n = back.shape
    paths = np.empty((len(ends), n_steps), np.intp)
    for i, entry in enumerate(ends):
        for t in range(n_steps - 1, -1, -1):
            paths[i, t] = entry // n
            entry = back[t, entry // n, entry % n]
    return paths


def sample_posterior(
    startprob: ArrayLike,
    transitions: Moves,
    loglik: Scores,
    n: int,
    rng: np.random.Generator,
    offsets: Offsets = None,
) -> Ints:
    """Draw `n` paths given the observations, by filtering forward and sampling backward.

    Returns
    -------
    ndarray of shape (n, n_steps)
    """
    if sweep := at_once(startprob, transitions, loglik, offsets, Mode.FILTER):
        rows, matrix = sweep.rows[:], np.asarray(transitions, float)
        if matrix.min() >= _LEAST_WEIGHT:
            cuts = np.asarray((0, len(rows)) if offsets is None else offsets)
            paths, into = np.empty((n, len(rows)), np.intp), np.ones((len(matrix) + 1, len(matrix)))
            into[:-1] = matrix.T
            _draw_dense(into, rows, cuts, rng.random(paths.shape[::-1]), paths)
            return paths
    trellis = Trellis(startprob, transitions, loglik, offsets)
    chain, paths = trellis.transitions, allocate((n, trellis.n_steps), np.intp)
    if not trellis.n_steps:
        return paths
    # Where every move has some weight, a state whose own weight underflows is never drawn.
    in_logs = chain.sparse or chain.extent[0] < _LEAST_WEIGHT
    rows = (log_filtered if in_logs else filtered)(startprob, chain, loglik, offsets)
    bounds, sources, weights = _incoming(chain, in_logs)
    for path, uniforms in zip(paths, rng.random(paths.shape[::-1])[::-1].T, strict=True):
        _draw_backward(
            bounds, sources, weights, in_logs, rows, trellis.offsets, uniforms.copy(), path
        )
    return paths


@kernel
def _draw_dense(into: Floats, rows: Floats, offsets: Ints, uniforms: Floats, paths: Ints) -> None:
    """Draw backward under one matrix, by target, with a row of ones for the last step."""
    n_steps, n = rows.shape
    for i in range(len(paths)):
        for sequence in range(len(offsets) - 1):
            state = n
            for step in range(offsets[sequence + 1] - 1, offsets[sequence] - 1, -1):
                t, after, total = np.uintp(step), np.uintp(state), 0.0
                for j in range(n):
                    total += rows[t, j] * into[after, j]
                level = uniforms[np.uintp(n_steps - 1 - step), i] * total
                state, total = 0, rows[t, 0] * into[after, 0]
                while total <= level and state < n - 1:
                    state += 1
                    total += rows[t, np.uintp(state)] * into[after, np.uintp(state)]
                paths[i, t] = state


@inline
def pick(cumulative: Floats, low: int, high: int, uniform: float) -> int:
    """Draw a position from running sums that start at `low`."""
    level = uniform * cumulative[high - 1]
    while low < high - 1 and cumulative[low] <= level:
        low += 1
    return low


@kernel
def _draw_backward(
    bounds: Ints,
    sources: Ints,
    weights: Floats,
    in_logs: bool,
    rows: Floats,
    offsets: Ints,
    uniforms: Floats,
    path: Ints,
) -> None:
    n, cumulative = rows.shape[1], np.empty(rows.shape[1])
    for sequence in range(len(offsets) - 1):
        last, running = offsets[sequence + 1] - 1, 0.0
        for j in range(n):
            running += np.exp(rows[last, j]) if in_logs else rows[last, j]
            cumulative[j] = running
        state = path[last] = pick(cumulative, 0, n, uniforms[last])
        for t in range(last - 1, offsets[sequence] - 1, -1):
            step, low, top, running = min(t + 1, len(weights) - 1), bounds[state], -np.inf, 0.0
            count = bounds[state + 1] - low
            for arc in range(low, low + count * in_logs):
                top = max(top, rows[t, sources[arc]] + weights[step, arc])
            for i in range(count):
                before, weight = rows[t, np.uintp(sources[low + i])], weights[step, low + i]
                running += np.exp(before + weight - top) if in_logs else before * weight
                cumulative[i] = running
            state = path[t] = sources[low + pick(cumulative, 0, count, uniforms[t])]


def sample_states(
    startprob: ArrayLike,
    transitions: Moves,
    n: int,
    rng: np.random.Generator,
    offsets: Offsets = None,
) -> Ints:
    """Draw a path of `n` steps from the chain alone.

    Returns
    -------
    ndarray of shape (n,)
    """
    chain, path = prepare(transitions), allocate((n,), np.intp)
    if chain.varying and chain.values.shape[0] < n:
        raise ValueError("Sampling needs a matrix for every step.")
    sources, targets = chain.arcs
    bounds = np.searchsorted(sources, np.arange(chain.n_states + 1))
    if (np.diff(bounds) == 0).any():
        raise ValueError("Sampling needs a way out of every state.")
    cuts = np.asarray((0, n) if offsets is None else offsets)
    filled, starts = np.diff(cuts) > 0, np.atleast_2d(np.asarray(startprob, dtype=float)).cumsum(1)
    levels = rng.random((len(cuts) - 1, 1)) * starts[:, -1:]
    path[:] = -1
    path[cuts[:-1][filled]] = (starts[:, :-1] <= levels).sum(axis=1)[filled]
    size = max(_BLOCK_VALUES // len(sources) if chain.varying else n, 1)
    for begin in range(0, n, size):
        weights = chain.window(steps := slice(begin, min(begin + size, n))).weights
        cumulative = np.hstack([row.cumsum(axis=1) for row in np.hsplit(weights, bounds[1:-1])])
        _draw_forward(bounds, targets, cumulative, rng.random(steps.stop - begin), begin, path)
    return path


@kernel
def _draw_forward(
    bounds: Ints, targets: Ints, cumulative: Floats, uniforms: Floats, begin: int, path: Ints
) -> None:
    """Draw the states that are still -1, from the step `begin`."""
    for i in range(len(uniforms)):
        if path[begin + i] < 0:
            sums, state = cumulative[min(i, len(cumulative) - 1)], path[begin + i - 1]
            path[begin + i] = targets[pick(sums, bounds[state], bounds[state + 1], uniforms[i])]
