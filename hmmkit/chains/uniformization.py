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

from hmmkit.engine.arrays import Floats, Mask

_MOST_JUMPS = 2.0  # The mean of the Poisson distribution, beyond which a gap is halved.
_NEGLIGIBLE = 1e-15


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
        jumps = gaps * speeds
        halvings = np.maximum(np.frexp(jumps / _MOST_JUMPS)[1], 0)
        self._weights = _poisson_probabilities(np.ldexp(jumps, -halvings), n)
        self._powers = _powers(
            (rates + (speeds - exits)[:, None] * np.eye(n)) / speeds[:, None],
            self._weights.shape[1],
        )
        flat = self._powers.reshape(len(rates), -1, n * n)
        self.values = (self._weights.mT @ flat).reshape(*gaps.shape, n, n)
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
        by_power = (self._weights @ slopes.reshape(*slopes.shape[:2], -1)).reshape(powers.shape)
        turned = np.ascontiguousarray(powers[:, 1].mT)
        for m in range(powers.shape[1] - 1, 1, -1):
            by_power[:, m - 1] += by_power[:, m] @ turned
        stacked = len(powers), -1, powers.shape[-1]
        by_jump = powers[:, :-1].reshape(stacked).mT @ by_power[:, 1:].reshape(stacked)
        return (by_jump - by_jump.diagonal(0, 1, 2)[..., None]) / self._speeds[:, None]


def _poisson_probabilities(means: Floats, n_states: int) -> Floats:
    """Give those of 0, 1, ... along a new second axis, as far as any probability needs them."""
    # The farthest state takes up to n_states - 1 jumps, and only then does its series begin.
    largest, term, count = float(means.max(initial=0)), 1.0, 0
    while term > _NEGLIGIBLE:
        count += 1
        term *= largest / count
    found = np.empty((count + n_states, *means.shape))
    found[0] = np.exp(-means)
    for m in range(1, len(found)):
        np.multiply(found[m - 1], means / m, out=found[m])
    return found.swapaxes(0, 1)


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
