"""The exponentials of rate matrices over many gaps of time, and their derivatives.

With λ the fastest rate of leaving, exp(Q d) is a Poisson mixture of the powers of the stochastic
matrix I + Q / λ. A long gap is halved until few powers suffice, and its result squared back. No
step subtracts, so even the least probabilities keep their digits, whatever the eigenvalues.

References
----------
Jensen (1953). Markoff chains as an aid in the study of Markoff processes.
Moler and Van Loan (2003). Nineteen dubious ways to compute the exponential of a matrix.
"""

import numpy as np
from scipy.special import pdtrc

from hmmkit.engine import simd
from hmmkit.engine.arrays import Floats, Ints, Mask
from hmmkit.engine.buffers import buffer
from hmmkit.engine.jit import kernel
from hmmkit.engine.reductions import within
from hmmkit.engine.tiles import scratch

# The mean of the Poisson distribution beyond which a gap is halved. A power is cheap if many gaps
# share it, and otherwise costs as much as a squaring.
_MOST_JUMPS, _MOST_SHARED_JUMPS = 1.0, 16.0
_NEGLIGIBLE = 1e-16
# How many terms a mixture needs, for means up to each of these steps in a unit. The farthest state
# takes up to n_states - 1 jumps more, since only then does its series begin.
_STEPS = 2
_TERMS = 1 + (
    pdtrc(np.arange(100)[:, None], np.arange(1, 2 + _STEPS * _MOST_SHARED_JUMPS) / _STEPS)
    > _NEGLIGIBLE
).sum(axis=0)
_WIDTH = 16
_LANES = (0,) * _WIDTH


class Exponentials:
    """The transition probabilities under each of some rate matrices, over each of its gaps.

    Parameters
    ----------
    rates : ndarray of shape (n_matrices, n_states, n_states)
        With zeros on the diagonals.
    gaps : ndarray of shape (n_matrices, n_gaps)

    Attributes
    ----------
    values : ndarray of shape (n_matrices, n_gaps, n_states, n_states)
    """

    def __init__(self, rates: Floats, gaps: Floats) -> None:
        n, exits = rates.shape[-1], rates.sum(axis=2)
        self._speeds = speeds = exits.max(axis=1, keepdims=True) + 1e-300
        self._means = means = gaps * speeds
        if not within(means, 0, 1e300):
            raise ValueError("Rates and gaps of time must be finite, and cannot be negative.")
        halvings, most = np.zeros(0, int), _MOST_SHARED_JUMPS if gaps.shape[1] > 1 else _MOST_JUMPS
        if (largest := means.max(initial=0)) > most:
            halvings = np.maximum(np.frexp(means / most)[1], 0)
            np.ldexp(means, -halvings, out=means)
        self._counts = _TERMS[: int(min(most, largest) * _STEPS) + 1] + n - 1
        jump = (rates + (speeds - exits)[:, None] * np.eye(n)) / speeds[:, None]
        self._powers = _powers(jump, self._counts[-1])
        self.values = buffer((*gaps.shape, n, n))
        _mix(means, np.exp(-means), self._counts, self._powers, self.values)
        # For each round of squaring: the gaps that take part, and their matrices before it.
        self._squared: list[tuple[Mask, Floats]] = []
        for done in range(halvings.max(initial=0)):
            halves = self.values[long := halvings > done]
            self._squared.append((long, halves))
            wholes = halves @ halves
            # Or the rounding in the rows' sums would double with each round.
            self.values[long] = wholes / np.einsum("gij->gi", wholes)[..., None]

    def pull_back(self, slopes: Floats) -> Floats:
        """Turn derivatives by `values`, which are overwritten, into derivatives by the rates."""
        for long, halves in reversed(self._squared):
            outer = slopes[long]
            outer -= np.einsum("gij,gij->gi", outer, halves @ halves)[..., None]
            turned = np.ascontiguousarray(halves.mT)
            slopes[long] = outer @ turned + turned @ outer
        powers = self._powers
        by_power = np.zeros(powers.shape)
        _unmix(self._means, np.exp(-self._means), self._counts, slopes, by_power)
        turned = np.ascontiguousarray(powers[:, 1].mT)
        for m in range(powers.shape[1] - 1, 1, -1):
            by_power[:, m - 1] += by_power[:, m] @ turned
        stacked = len(powers), -1, powers.shape[-1]
        by_jump = powers[:, :-1].reshape(stacked).mT @ by_power[:, 1:].reshape(stacked)
        return (by_jump - by_jump.diagonal(0, 1, 2)[..., None]) / self._speeds[:, None]


@kernel
def _mix(means: Floats, firsts: Floats, counts: Ints, powers: Floats, values: Floats) -> None:
    """Weight the powers by Poisson probabilities, of which that of zero is given."""
    size, inverses = powers[0, 0].size, 1 / np.arange(1.0, powers.shape[1] + 1)
    for matrix in range(len(means)):
        for part in range(0, size, _WIDTH):
            source, width = matrix * powers[0].size + part, size - part
            for gap in range(means.shape[1]):
                mean, weight, total = (
                    means[matrix, gap],
                    firsts[matrix, gap],
                    simd.full(_LANES, 0.0),
                )
                for m in range(np.uintp(counts[np.uintp(mean * _STEPS)])):
                    total += (
                        simd.load_first(_LANES, powers, source + np.intp(m) * size, width, 0.0)
                        * weight
                    )
                    weight *= mean * inverses[m]
                simd.store_first(
                    values, (matrix * means.shape[1] + gap) * size + part, width, total
                )


@kernel
def _unmix(means: Floats, firsts: Floats, counts: Ints, slopes: Floats, by_power: Floats) -> None:
    """Do the transpose of `_mix`."""
    size, inverses = by_power[0, 0].size, 1 / np.arange(1.0, by_power.shape[1] + 1)
    sums = scratch(len(inverses) * _WIDTH)
    for matrix in range(len(means)):
        for part in range(0, size, _WIDTH):
            sums[:], width = 0, size - part
            for gap in range(means.shape[1]):
                mean, weight = means[matrix, gap], firsts[matrix, gap]
                slope = simd.load_first(
                    _LANES, slopes, (matrix * means.shape[1] + gap) * size + part, width, 0.0
                )
                for m in range(np.uintp(counts[np.uintp(mean * _STEPS)])):
                    at = np.intp(m) * _WIDTH
                    simd.store(sums, at, simd.load(_LANES, sums, at) + slope * weight)
                    weight *= mean * inverses[m]
            for power in range(len(inverses)):
                target = (matrix * len(inverses) + power) * size + part
                simd.store_first(by_power, target, width, simd.load(_LANES, sums, power * _WIDTH))


def _powers(matrices: Floats, count: int) -> Floats:
    """Give the powers from 0 along a new second axis, doubling their number with each product."""
    size, n = matrices.shape[:2]
    powers = np.empty((size, count * n, n))
    powers[:, :n], known = np.eye(n), n
    while known < count * n:
        more = min(known, count * n - known)
        np.matmul(powers[:, :more], matrices, out=powers[:, known : known + more])
        matrices, known = matrices @ matrices, known + more
    return powers.reshape(size, count, n, n)
