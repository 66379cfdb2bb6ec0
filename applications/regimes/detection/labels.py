"""Naming regimes, and turning their probabilities into labels that do not flicker."""

import numpy as np

from ..arrays import Array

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


def steady_labels(probabilities: Array, confidence: float, patience: int, min_hold: int) -> Array:
    """Hold each label until there is good reason to take the likeliest regime instead.

    Parameters
    ----------
    probabilities : ndarray of shape (n_dates, n_regimes)
    confidence : float
        One reason is that the other regimes together are this likely.
    patience : int
        The other is that the label has not been the likeliest for so many rows.
    min_hold : int
        Neither counts towards a calmer regime until so many rows after the last change.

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
        exits.append(
            [np.flatnonzero(leaving & way) for way in (likeliest > regime, likeliest < regime)]
        )
    # The first rows know too little for their label to be worth holding.
    row = _next(np.flatnonzero(probabilities.max(axis=1) >= _FIRST_HOLD), 0, n)
    labels: Array = likeliest.astype(np.int8)
    held_until = 0
    while row < n:
        regime = likeliest[row]
        rises, falls = exits[regime]
        end = min(_next(rises, row, n), _next(falls, max(row, held_until), n))
        labels[row:end] = regime
        row, held_until = end, end + min_hold
    return labels


def _next(rows: Array, earliest: int, default: int) -> int:
    position = rows.searchsorted(earliest)
    return int(rows[position]) if position < len(rows) else default
