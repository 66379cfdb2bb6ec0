"""The likelihood of moves across gaps of time, and its derivatives by the rates' logarithms.

Rates have the shape (n_matrices, n_states, n_states), with zeros on the diagonals, and gaps the
shape (n_matrices, n_gaps). The derivatives are by the rates that `jumps` marks.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hmmkit.chains.uniformization import Exponentials
from hmmkit.engine.arrays import Floats, Ints, Mask
from hmmkit.engine.buffers import buffer

_GROUP_VALUES = 1 << 20  # Rows × states², or with covariates of their own × jumps × powers too.
_POWERS = 16
_CROWD = 24  # So many rows with the same covariates repay a call of their own.
_NUDGE = 1e-6
_LEAST = 1e-300


class Group(NamedTuple):
    """Some rows, which all have the same covariates or else each their own."""

    rows: slice | Ints
    inputs: Floats  # (n_matrices, n_inputs)
    gaps: Floats  # (n_matrices, n_gaps)


def groups(gaps: Floats, inputs: Floats, jumps: Mask) -> list[Group]:
    """Cover rows with groups of a bounded size, and that share their rates where they can."""
    size = max(_GROUP_VALUES // jumps.size, 256)
    if not inputs.size:
        parts = (slice(begin, begin + size) for begin in range(0, len(gaps), size))
        return [Group(rows, inputs[:1], gaps[None, rows]) for rows in parts]
    order = np.lexsort(inputs.T)
    changes = (inputs[order[1:]] != inputs[order[:-1]]).any(axis=1)
    bounds = np.concatenate(([0], np.flatnonzero(changes) + 1, [len(gaps)]))
    crowded = np.diff(bounds) >= _CROWD
    found = [
        Group(rows, inputs[rows[:1]], gaps[None, rows])
        for at in np.flatnonzero(crowded)
        for rows in _cut(order[bounds[at] : bounds[at + 1]], size)
    ]
    alone = _cut(
        order[~crowded.repeat(np.diff(bounds))],
        _GROUP_VALUES // (jumps.size * (int(jumps.sum()) + 1) * _POWERS) + 1,
    )
    return found + [Group(rows, inputs[rows], gaps[rows, None]) for rows in alone]


def _cut(rows: Ints, size: int) -> list[Ints]:
    return [rows[begin : begin + size] for begin in range(0, len(rows), size)]


def weights(rates: Floats, gaps: Floats, exact: Mask) -> Floats:
    """Give the moves' factors in the likelihood, as (n_matrices, n_gaps, n_states, n_states)."""
    return _with_entries(Exponentials(rates, gaps).values, rates, exact)


def _last_jumps(rates: Floats, exact: Mask) -> Floats:
    """Give the identity matrix, with the rates into the `exact` states as their columns."""
    return np.where(exact, rates, np.eye(len(exact)))


def _with_entries(probs: Floats, rates: Floats, exact: Mask) -> Floats:
    """Replace the chance of having entered an `exact` state by the density of doing so just now."""
    if not exact.any():
        return probs
    found = (probs.reshape(len(rates), -1, len(exact)) @ _last_jumps(rates, exact)).reshape(
        probs.shape
    )
    found[..., exact, exact] = 1
    return found


def gradient(rates: Floats, gaps: Floats, exact: Mask, moves: Floats, jumps: Mask) -> Floats:
    """Differentiate ``sum(moves * log(weights))`` exactly, in the shape (n_matrices, n_jumps)."""
    probs = (exponentials := Exponentials(rates, gaps)).values
    slopes = np.maximum(_with_entries(probs, rates, exact), _LEAST, out=buffer(probs.shape))
    np.divide(moves.reshape(probs.shape), slopes, out=slopes)
    by_entry = np.zeros(rates.shape)
    if exact.any():
        slopes[..., exact, exact] = 0
        stacked = slopes.reshape(len(rates), -1, len(exact))
        by_entry = probs.reshape(stacked.shape).mT @ stacked * exact
        slopes = (stacked @ _last_jumps(rates, exact).mT).reshape(probs.shape)
    return np.asarray(((exponentials.pull_back(slopes) + by_entry) * rates)[:, jumps])


def scores(function: Callable[[Floats], Floats], rates: Floats, jumps: Mask) -> Floats:
    """Differentiate a function's logarithm roughly, as (n_matrices, n_jumps, n_values)."""
    n_jumps = int(jumps.sum())
    factors = np.ones((1 + n_jumps, *jumps.shape))
    factors[1:, jumps] += _NUDGE * np.eye(n_jumps)
    values = function((rates[:, None] * factors).reshape(-1, *jumps.shape))
    values = np.maximum(values, _LEAST).reshape(len(rates), 1 + n_jumps, -1)
    return (values[:, 1:] / values[:, :1] - 1) / _NUDGE


def curvature(rates: Floats, gaps: Floats, exact: Mask, moves: Floats, jumps: Mask) -> Floats:
    """Estimate the information by the scores' outer products, as (n_matrices, n_jumps, n_jumps).

    It only steers the steps of a fit, so gaps of about the same length count as one.
    """
    moves = moves.reshape(gaps.size, -1)
    if gaps.shape[1] > 1:
        gaps, moves = _binned(gaps[0], moves)
    nudged_gaps = gaps.repeat(1 + np.count_nonzero(jumps), axis=0)
    slopes = scores(lambda nudged: weights(nudged, nudged_gaps, exact), rates, jumps)
    return np.asarray((slopes * moves.reshape(len(rates), 1, -1)) @ slopes.mT)


def _binned(gaps: Floats, moves: Floats) -> tuple[Floats, Floats]:
    """Give the mean gap and the added-up moves of each octave."""
    octaves = np.frexp(gaps + _LEAST)[1]
    octaves -= octaves.min()
    sizes, rows = np.bincount(octaves), np.arange(len(gaps) + 1, dtype=octaves.dtype)
    octaves = (np.cumsum(sizes > 0, dtype=octaves.dtype) - 1)[octaves]
    members = sparse.csc_array((np.ones(len(gaps)), octaves, rows))
    return (members @ gaps / sizes[sizes > 0])[None], members @ moves


def rough_rates(transmat: Floats, jumps: Mask, gaps: Floats) -> Floats:
    """Give rates at which each pair of states mixes within `gaps` as much as under `transmat`.

    Two states alone have chances of leaving that add up to 1 - exp(-gap × their rates' sum).
    """
    if not (gaps := gaps[gaps > 0]).size:
        if jumps.any():
            raise ValueError("No time passes within any sequence of X, so it shows no rates.")
        return np.zeros(jumps.shape)
    gaps = np.quantile(gaps, np.linspace(0.005, 0.995, 100))
    sums = np.geomspace(1e-6 / gaps[-1], 3 / gaps[0], 200)
    mixing = -np.expm1(-np.outer(sums, gaps)).mean(axis=1)
    # No rate starts so low that its jump would have no count from which to recover.
    moves = transmat + 0.01 * (1 - transmat.diagonal()[:, None]) / len(jumps) + 1e-6
    leaving = moves / (moves + moves.diagonal()[:, None])
    both = leaving + leaving.T
    return np.asarray(jumps * np.interp(both.clip(max=0.9), mixing, sums) * leaving / both)
