"""Checking users' settings."""

from collections.abc import Hashable, Sequence
from numbers import Integral

import numpy as np

from hmmkit.engine.arrays import Mask

RandomState = int | np.random.Generator | np.random.RandomState | None


def check_count(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    """Refuse anything but a whole number within limits."""
    if not isinstance(value, int | Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if most is not None and int(value) > most:
        raise ValueError(f"{name} is {value:,}, but the limit is {most:,}.")
    return int(value)


def check_amount(name: str, value: float) -> float:
    """Refuse anything but a finite number from 0 up."""
    if not 0 <= value < np.inf:
        raise ValueError(f"{name} must be finite and cannot be negative, but it is {value}.")
    return value


def check_level(level: float) -> float:
    """Refuse anything but a probability such as 0.95."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return level


def generator(random_state: RandomState) -> np.random.Generator:
    """Make a generator. As in scikit-learn, None draws on NumPy's global state."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        random_state = (random_state or np.random).randint(2**31)
    return np.random.default_rng(random_state)


def state_mask(chosen: object, states: Sequence[Hashable], name: str) -> Mask:
    """Turn a state, a list of states, or None for all of them, into a boolean mask."""
    if chosen is None or chosen is True:
        return np.ones(len(states), bool)
    listed = [chosen] if np.isscalar(chosen) else list(chosen)  # type: ignore[call-overload]
    if not listed or any(state not in states for state in listed):
        raise ValueError(f"{name} must list some of the states {list(states)}, not {listed}.")
    return np.array([state in listed for state in states])
