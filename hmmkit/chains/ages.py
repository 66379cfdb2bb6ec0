"""The E-step of a semi-Markov chain, which never holds more than one step's ages.

The general engine would keep a value for each step, state and age. Here a backward sweep keeps a
few for each step and state, and a forward sweep then adds up the counts as it goes.

References
----------
Yu and Kobayashi (2003). An efficient forward-backward algorithm for an explicit-duration hidden
Markov model.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hmmkit.engine import Lazy, simd
from hmmkit.engine.arrays import Floats, Ints, Mask, Sums, add, in_rows
from hmmkit.engine.jit import inline, kernel

_WIDTH = 8
_LANES = (0,) * _WIDTH
_BLOCK_VALUES = 1 << 20  # Steps × states. Of several blocks, each is swept backward twice.
# While the forward message stays below the first, nothing that underflows can matter. Its entries
# below the second are dropped, since some processors crawl through subnormal numbers.
_LARGEST, _SMALLEST = 1e250, 1e-280


class Stays(NamedTuple):
    """What the E-step finds. The rows are the states, and then any first stays of their own."""

    totals: Floats  # (n_sequences,)
    first: Floats  # (n_states,)
    ended: Floats  # (n_rows, n_ages): the stays that ended at each age
    lasted: Floats  # (n_rows, n_ages): those that went on from it
    switched: Floats  # (n_rows, n_states): where they led
    collected: Sums


class _Steps(NamedTuple):
    """A block's steps, with what the backward sweep finds for the move into each."""

    begins: Mask  # (n_steps,): whether a sequence begins
    likelihoods: Floats  # (n_steps, n_states), over the largest of each step
    scales: Floats  # (n_steps,): by which the backward message is divided
    entering: Floats  # (n_steps, n_states): the backward message of beginning a stay
    leaving: Floats  # (n_steps, n_states): that of ending one


@np.errstate(all="ignore")
def expected_stays(
    start: Floats,
    hazards: Floats,
    switches: Floats,
    loglik: Lazy,
    offsets: Ints,
    weights: Floats | None,
    collect: Callable[[slice, Floats], Sums],
) -> Stays | None:
    """Run the E-step, or give None if the data are too extreme for plain probabilities.

    `hazards` has the shape (n_rows, n_ages), and sequences begin in its last `n_states` rows.
    `collect` gets a slice of steps and their posteriors, and its results are added up.
    """
    (n_steps, n), (n_rows, n_ages) = loglik.shape, hazards.shape
    hazards, padding = in_rows(hazards), ((0, 0), (0, -n_ages % _WIDTH + _WIDTH))
    chain = (
        in_rows(start),
        np.pad(1 - hazards, padding),
        np.pad(hazards, padding),
        in_rows(switches),
        n_ages,
    )
    size = max(_BLOCK_VALUES // n, 1)
    blocks = [slice(begin, min(begin + size, n_steps)) for begin in range(0, n_steps, size)]

    def backward(block: slice, beta: Floats) -> tuple[_Steps, Floats]:
        scores, begins = loglik[block], np.zeros(block.stop - block.start, bool)
        begins[offsets[slice(*offsets.searchsorted((block.start, block.stop)))] - block.start] = (
            True
        )
        peaks = np.ascontiguousarray(scores.T).max(axis=0)
        found = _Steps(
            begins,
            in_rows(np.exp(scores - peaks[:, None])),
            np.empty(len(peaks)),
            *np.empty((2, *scores.shape)),
        )
        _backward(*chain, *found, beta)
        return found, peaks + np.log(found.scales)

    checkpoints = [np.ones(chain[1].shape)]
    for block in blocks[:0:-1]:
        backward(block, beta := checkpoints[-1].copy())
        checkpoints.append(beta)

    alpha, ended, cut_short = np.zeros((3, *chain[1].shape))
    shares, occupancy, switched = np.zeros(n_rows), np.zeros(n_rows), np.zeros((n_rows, n))
    totals, first, collected = np.zeros(len(offsets) - 1), np.zeros(n), None
    for block in blocks:
        found, logs = backward(block, checkpoints.pop())
        owners = np.arange(len(totals)).repeat(np.diff(offsets.clip(block.start, block.stop)))
        sizes = np.ones(len(owners)) if weights is None else weights[owners]
        posteriors, flows = np.zeros((len(owners), n)), np.zeros((len(owners), n_rows))
        state = alpha, shares, ended, cut_short, occupancy
        if not (
            np.isfinite(logs).all() and _forward(*chain, *found, sizes, *state, flows, posteriors)
        ):
            return None
        totals += np.bincount(owners, logs, len(totals))
        first += posteriors[found.begins].sum(axis=0)
        switched += flows.T @ found.entering
        collected = add(collected, collect(block, posteriors))

    ended = ended[:, :n_ages] * hazards
    reached = (ended + (cut_short + alpha)[:, :n_ages])[:, ::-1].cumsum(axis=1)[:, ::-1]
    beyond = np.maximum(occupancy - reached.sum(axis=1), 0)
    lasted = np.column_stack((reached[:, 1:], beyond))
    return Stays(
        totals, first, ended, lasted, switched * np.tile(switches, (n_rows // n, 1)), collected
    )


@kernel
def _backward(
    start: Floats,
    lasting: Floats,
    hazards: Floats,
    switches: Floats,
    n_ages: int,
    begins: Mask,
    likelihoods: Floats,
    scales: Floats,
    entering: Floats,
    leaving: Floats,
    beta: Floats,
) -> None:
    """Carry `beta` from a block's last step to the one before its first."""
    n, (n_rows, width), unscale = len(start), beta.shape, 1.0
    for t in range(len(begins) - 1, -1, -1):
        entry = n_rows - n if begins[t] else 0
        for k in range(n):
            entering[t, k] = unscale * likelihoods[t, k] * beta[entry + k, 0]
        scale = 0.0
        if begins[t]:
            for k in range(n):
                scale += start[k] * entering[t, k]
            _fill(beta, scale)
        else:
            sums = simd.full(_LANES, 0.0)
            for j in range(n):
                onward = 0.0
                for k in range(n):
                    onward += switches[j, k] * entering[t, k]
                leaving[t, j], factor = onward, unscale * likelihoods[t, j]
                for row in range(j, n_rows, n):
                    for at in range(row * width, row * width + n_ages, _WIDTH):
                        later = simd.load(_LANES, lasting, at) * simd.load(_LANES, beta, at + 1)
                        now = later * factor + simd.load(_LANES, hazards, at) * onward
                        simd.store(beta, at, now)
                        sums += now
                    beta[row, n_ages] = beta[row, n_ages - 1]  # The last age follows itself.
            scale = simd.total(sums)
        scales[t], unscale = scale, 1 / scale
        for k in range(n):
            entering[t, k] *= unscale
            leaving[t, k] *= unscale
    for at in range(0, beta.size, _WIDTH):
        simd.store(beta, at, simd.load(_LANES, beta, at) * unscale)


@kernel
def _forward(
    start: Floats,
    lasting: Floats,
    hazards: Floats,
    switches: Floats,
    n_ages: int,
    begins: Mask,
    likelihoods: Floats,
    scales: Floats,
    entering: Floats,
    leaving: Floats,
    weights: Floats,
    alpha: Floats,
    shares: Floats,
    ended: Floats,
    cut_short: Floats,
    occupancy: Floats,
    flows: Floats,
    posteriors: Floats,
) -> bool:
    """Carry `alpha` and the rows' posterior `shares` through a block; tell whether that is safe."""
    n, (n_rows, width) = len(start), alpha.shape
    arrivals, oldest = np.empty(n), (n_ages - 1) // _WIDTH * _WIDTH
    for t in range(len(begins)):
        unscale, entry, masses = 1 / scales[t], 0, simd.full(_LANES, 0.0)
        if begins[t]:
            for at in range(0, alpha.size, _WIDTH):
                simd.store(
                    cut_short, at, simd.load(_LANES, cut_short, at) + simd.load(_LANES, alpha, at)
                )
            _fill(alpha, 0.0)
            shares[:], entry = 0, n_rows - n
        for k in range(n):
            arrivals[k] = weights[t] * start[k] * begins[t]
        for j in range(0 if begins[t] else n):
            onward, factor = leaving[t, j], unscale * likelihoods[t, j]
            for row in range(j, n_rows, n):
                exits = simd.full(_LANES, 0.0)
                for at in range(row * width + oldest, row * width - 1, -_WIDTH):
                    now = simd.load(_LANES, alpha, at)
                    simd.store(ended, at, simd.load(_LANES, ended, at) + now * onward)
                    exits += now * simd.load(_LANES, hazards, at)
                    masses += now
                    older = now * simd.load(_LANES, lasting, at) * factor
                    simd.store(alpha, at + 1, simd.above(older, _SMALLEST, older, 0.0))
                alpha[row, n_ages - 1] += alpha[row, n_ages]
                alpha[row, 0] = alpha[row, n_ages] = 0
                flows[t, row] = flow = simd.total(exits)
                shares[row] -= flow * onward
                for k in range(n):
                    arrivals[k] += flow * switches[j, k]
        if not (simd.total(masses) + weights[t]) * unscale < _LARGEST * weights[t]:
            return False
        for k in range(n):
            alpha[entry + k, 0] = arrivals[k] * likelihoods[t, k] * unscale
            shares[entry + k] += arrivals[k] * entering[t, k]
            for row in range(k, n_rows, n):
                # The shares are running differences, whose rounding must not reach impossible rows.
                shares[row] = max(shares[row], 0.0) if likelihoods[t, k] else 0.0
                occupancy[row] += shares[row]
                posteriors[t, k] += shares[row]
    return True


@inline
def _fill(values: Floats, value: float) -> None:
    for at in range(0, values.size, _WIDTH):
        simd.store(values, at, simd.full(_LANES, value))
