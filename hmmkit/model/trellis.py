"""A chain's start and transitions, in the forms that the engine takes."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hmmkit.data.batch import Batch, Encoded
from hmmkit.engine import Lazy, Runs, Transitions
from hmmkit.engine.arrays import Floats
from hmmkit.engine.transitions import FEW_STATES, Moves
from hmmkit.model.memo import derived

if TYPE_CHECKING:
    from hmmkit.chains.base import Chain


def of_chain(
    chain: "Chain", batch: Batch, power: float = 1.0, *, predicting: bool = False
) -> tuple[Floats, Moves]:
    """Give the start probabilities and the moves' weights for a batch, raised to a `power`.

    If `predicting`, these are the moves' probabilities, even where the likelihood has densities.
    """
    if chain.columns is not None:
        start = chain.start(batch.first_covariates() if chain.start_varies() else None)
        runs = partial(
            _runs, chain.transitions if predicting else chain.weights, batch.covariates, power
        )
        return _raised(start, power), Lazy((batch.n_steps, start.shape[-1], start.shape[-1]), runs)
    start = chain.start(None)
    if power != 1:
        return _raised(start, power), _raised(chain.transitions(None), power)
    plain = len(start) <= FEW_STATES and chain.labels_ is None
    return start, chain.transitions(None) if plain else _prepared(chain)


@derived()
def _prepared(chain: "Chain") -> Transitions:
    return Transitions(chain.transitions(None))


def _runs(
    matrices: Callable[[Floats], Floats], covariates: Floats | Encoded, power: float, steps: slice
) -> Runs:
    """Work out one matrix for each run of equal rows."""
    rows = covariates[steps]
    changes = np.logical_or.reduce((rows[1:] != rows[:-1]).T.copy())
    bounds = np.concatenate(([0], np.flatnonzero(changes) + 1, [len(rows)]))
    return Runs(_raised(matrices(rows.take(bounds[:-1], axis=0)), power), bounds)


def _raised(probabilities: Floats, power: float) -> Floats:
    """Raise to a power; what is impossible stays so."""
    return probabilities if power == 1 else probabilities ** max(power, 1e-12)
