"""Naming regimes, and turning their probabilities into labels that do not flicker."""

import numpy as np

from .shapes import Array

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


def steady_labels(probabilities: Array, confidence: float) -> Array:
    """Hold each label until the other regimes together pass `confidence`, then take the likeliest.

    Parameters
    ----------
    probabilities : ndarray of shape (n_dates, n_regimes)
    confidence : float

    Returns
    -------
    ndarray of shape (n_dates,)
    """
    if not 0 <= confidence < 1:
        raise ValueError(f"confidence must be at least 0 and below 1, not {confidence!r}.")
    n, likeliest = len(probabilities), probabilities.argmax(axis=1)
    exits = [
        np.append(np.flatnonzero((column < 1 - confidence) & (likeliest != regime)), n)
        for regime, column in enumerate(probabilities.T)
    ]
    labels, row = np.empty(n, np.int8), 0
    while row < n:
        regime = likeliest[row]
        end = exits[regime][exits[regime].searchsorted(row)]
        labels[row:end], row = regime, end
    return labels
