"""The share of time that a chain spends in each state in the long run."""

import numpy as np
from numpy.typing import ArrayLike

from hmmkit.engine.arrays import Floats, Sparse


def stationary(transmat: ArrayLike | Sparse, startprob: ArrayLike | None = None) -> Floats:
    """Compute the stationary distribution.

    Parameters
    ----------
    transmat : array or sparse matrix of shape (n_states, n_states)
        An array may have leading axes, which the result then has too.
    startprob : array of shape (n_states,), optional
        Where the chain starts; uniform by default. It matters only if the chain can end up in
        several separate sets of states.

    Returns
    -------
    ndarray of shape (n_states,)
    """
    n = np.shape(transmat)[-1]
    start = np.full(n, 1 / n) if startprob is None else np.asarray(startprob, dtype=float)
    # A vanishing chance of starting again makes every chain irreducible.
    if hasattr(transmat, "tocsr"):
        from scipy.sparse import csc_array, eye_array
        from scipy.sparse.linalg import spsolve

        shares: Floats = np.abs(
            spsolve((eye_array(n) - (1 - 1e-14) * csc_array(transmat).T).tocsc(), start)
        )
    else:
        flows = np.full((*np.shape(transmat)[:-2], n + 1, n + 1), 1e-200)
        flows[..., 0, 1:], flows[..., 1:, 1:] = start, transmat
        # Grassmann-Taksar-Heyman elimination never subtracts, so rare moves stay accurate.
        for k in range(n, 0, -1):
            flows[..., :k, k] /= flows[..., k, :k].sum(axis=-1, keepdims=True)
            flows[..., :k, :k] += flows[..., :k, k, None] * flows[..., k, None, :k]
        shares = np.ones(flows.shape[:-1])
        for k in range(1, n + 1):
            shares[..., k] = np.vecdot(shares[..., :k], flows[..., :k, k])
        shares = shares[..., 1:]
    shares /= shares.sum(axis=-1, keepdims=True)
    return shares
