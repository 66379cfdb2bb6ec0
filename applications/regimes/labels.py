"""Naming regimes, and turning their probabilities into labels that do not flicker."""

import numpy as np

from .shapes import Array

_FIRST_HOLD = 0.75
_NAMES = {
    1: ["steady"],
    2: ["calm", "turbulent"],
    3: ["calm", "normal", "turbulent"],
    4: ["calm", "normal", "turbulent", "extreme"],
    5: ["very calm", "calm", "normal", "turbulent", "extreme"],
}


def regime_names(n: int) -> list[str]:
    """Name `n` regimes, from the least volatile to the most."""
    return list(_NAMES.get(n) or (f"level {rank}" for rank in range(1, n + 1)))


def steady_labels(probabilities: Array, confidence: float, patience: int) -> Array:
    """Hold each label until there is good reason to take the likeliest regime instead.

    Parameters
    ----------
    probabilities : ndarray of shape (n_dates, n_regimes)
    confidence : float
        One reason is that the other regimes together are this likely.
    patience : int
        The other is that the label has not been the likeliest for so many rows.

    Returns
    -------
    ndarray of shape (n_dates,)
    """
    if not 0 <= confidence < 1:
        raise ValueError(f"confidence must be at least 0 and below 1, not {confidence!r}.")
    n, likeliest = len(probabilities), probabilities.argmax(axis=1)
    rows, exits = np.arange(n), []
    for regime, chances in enumerate(probabilities.T):
        behind = rows - np.maximum.accumulate(np.where(likeliest == regime, rows, -1))
        leaving = (behind > 0) & ((chances < 1 - confidence) | (behind >= patience))
        exits.append(np.append(np.flatnonzero(leaving), n))
    # The first rows know too little for their label to be worth holding.
    row = int(np.append(np.flatnonzero(probabilities.max(axis=1) >= _FIRST_HOLD), n)[0])
    labels: Array = likeliest.astype(np.int8)
    while row < n:
        regime = likeliest[row]
        end = exits[regime][exits[regime].searchsorted(row)]
        labels[row:end], row = regime, end
    return labels
