"""Checking users' settings."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from hmmkit.engine.arrays import Array, Floats
from hmmkit.engine.reductions import within


def check_count(name: str, value: Any, least: int = 1) -> int:
    """Refuse anything but a whole number of at least `least`."""
    if not isinstance(value, int | Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_probabilities(name: str, values: Any, ndim: int) -> Floats:
    """Copy an array whose last axis must hold probabilities that sum to 1."""
    rows = np.array(values, dtype=float)
    if rows.ndim != ndim or not rows.size:
        raise ValueError(f"{name} must have {ndim} dimension(s), but its shape is {rows.shape}.")
    if not within(rows, 0, np.inf):
        raise ValueError(f"{name} cannot hold negative values or NaN.")
    check_sums(name, rows.sum(axis=-1))
    return rows


def check_sums(name: str, sums: Floats) -> None:
    """Refuse rows of probabilities that do not sum to 1."""
    if not within(sums, 1 - 1e-5, 1 + 1e-5):
        wrong = ~(np.abs(sums - 1) <= 1e-5)
        row = f"Row {np.argmax(wrong)} of " if np.ndim(sums) else ""
        raise ValueError(
            f"{row}{name} must sum to 1, but sums to {np.extract(wrong, sums)[0]:.6g}."
        )


def state_mask(chosen: Any, states: Sequence[Any], name: str) -> Array:
    """Turn a state, a list of states, or None for all of them, into a boolean mask."""
    if chosen is None or chosen is True:
        return np.ones(len(states), bool)
    chosen = [chosen] if np.isscalar(chosen) else list(chosen)
    if not chosen or any(state not in states for state in chosen):
        raise ValueError(f"{name} must list some of the states {list(states)}, not {chosen}.")
    return np.array([state in chosen for state in states])
