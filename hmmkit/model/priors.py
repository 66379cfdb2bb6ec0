"""What conjugate priors share: checks of their settings, and draws of probabilities."""

import numpy as np
from numpy.typing import ArrayLike

from hmmkit.checks import check_amount
from hmmkit.engine.arrays import Floats
from hmmkit.model.component import Component


def read_prior(name: str, given: ArrayLike, n_states: int, *shapes: tuple[int, ...]) -> Floats:
    """Check a setting that has one of some `shapes`, for all states or for each.

    The result has a first axis of length 1 or `n_states`. Other axes of length 1 may be left out.
    """
    try:
        values = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a number or an array, not {given!r}.") from None
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite, and not NaN.")
    allowed = [(n, *shape) for shape in shapes for n in (1, n_states)]
    exact = [shape for shape in allowed if values.shape == shape[shape[0] == 1 :]]
    for shape in exact or allowed:
        if [n for n in shape if n != 1] == [n for n in values.shape if n != 1]:
            return values.reshape(shape)
    listed = dict.fromkeys(str(shape[shape[0] == 1 :]) for shape in allowed)
    raise ValueError(f"{name} must have the shape {' or '.join(listed)}, not {values.shape}.")


def read_pseudocount(given: float) -> float:
    """Refuse anything but one finite number from 0 up."""
    if np.ndim(given):
        raise ValueError(f"pseudocount must be one number, not of the shape {np.shape(given)}.")
    return check_amount("pseudocount", given)


def check_above(name: str, values: Floats, least: float) -> Floats:
    """Refuse values with which a prior would be improper."""
    if values.min() <= least:
        raise ValueError(f"{name} must be above {least:g}, or the prior is improper.")
    return values


def for_states(values: Floats, n_states: int) -> Floats:
    """Give a prior's rows; their average while the search tries another number of states."""
    return values if len(values) in (1, n_states) else values.mean(axis=0, keepdims=True)


def shares(owner: Component, name: str, n_states: int) -> Floats:
    """Give each state's part of a prior, which counts once for the states that share its value."""
    return 1 / owner.pooled(name, np.ones(n_states))


def leaders(owner: Component, name: str, drawn: Floats) -> Floats:
    """Give the states that share a parameter the first one's draw."""
    return drawn[owner.ties_[name]] if name in owner.ties_ else drawn


def draw_probabilities(
    owner: Component, name: str, counts: Floats, rng: np.random.Generator
) -> None:
    """Draw a simplex from the Dirichlet distribution whose mode has the proportions of `counts`.

    Zeros stay zero. The free entries share what the fixed ones leave, which keeps their law.
    """
    possible = getattr(owner, name + "_") > 0
    weights = leaders(owner, name, rng.standard_gamma(owner.pooled(name, counts) + 1)) * possible
    setattr(owner, name + "_", weights / np.add.reduce(weights, -1, keepdims=True))
    owner.restore_held()
