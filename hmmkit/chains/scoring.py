"""The numerical M-step, applied to the log-probabilities of a chain's moves and first states."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from hmmkit.engine.arrays import Floats, log
from hmmkit.model import numerical
from hmmkit.model.component import Statistics
from hmmkit.model.coordinates import Coordinates

if TYPE_CHECKING:
    from hmmkit.chains.base import Chain

_STEPS, _TOLERANCE = 5, 1e-4  # Of the climb within one M-step; nats.


def locate(chain: "Chain") -> Coordinates:
    """Lay out what a chain learns, in one row."""
    return Coordinates(chain, chain.learns)


def _weighted_terms(
    probabilities: Callable[[], Floats], counts: Floats
) -> tuple[numerical.Terms, Floats]:
    """Give the log-probabilities of what has a count, and those counts, each as one column."""
    cells = counts.nonzero()

    def terms() -> Floats:
        values = probabilities()
        values = values if sparse.issparse(values) else np.broadcast_to(values, counts.shape)
        return log(values[cells])[:, None] if len(cells[0]) else np.empty((0, 1))

    return terms, np.reshape(counts[cells], (-1, 1)) if len(cells[0]) else np.empty((0, 1))


def _statistics(chain: "Chain", method: str, X: Floats | None, counts: Floats) -> Statistics:
    coordinates = locate(twin := chain.twin())  # Other threads are reading the original.
    terms, weights = _weighted_terms(partial(getattr(twin, method), X), counts)
    scores = numerical.differences(coordinates, terms, weights)
    return numerical.quadratic(coordinates, scores, weights)


def _gradient(chain: "Chain", stats: Statistics) -> dict[str, Floats]:
    coordinates = locate(chain)
    return coordinates.arrays(numerical.slope_at(stats, coordinates.numbers))


def move_statistics(chain: "Chain", X: Floats | None, moves: Floats) -> Statistics:
    """Give the quadratic that approximates the moves' expected log-likelihood."""
    return _statistics(chain, "weights", X, moves)


def start_statistics(chain: "Chain", X: Floats | None, first: Floats) -> Statistics:
    """Give the same for the first states."""
    return _statistics(chain, "start", X, first)


def move_gradient(chain: "Chain", X: Floats | None, moves: Floats) -> dict[str, Floats]:
    """Differentiate the moves' expected log-likelihood."""
    return _gradient(chain, move_statistics(chain, X, moves))


def start_gradient(chain: "Chain", X: Floats | None, first: Floats) -> dict[str, Floats]:
    """Differentiate that of the first states."""
    return _gradient(chain, start_statistics(chain, X, first))


def update(chain: "Chain", stats: Statistics) -> None:
    """Step toward the peak of added-up quadratics, or climb on the counts if nothing varies."""
    if chain.columns is not None:
        coordinates = locate(chain)
        coordinates.shift(numerical.scoring_step(coordinates, stats))
        return
    parts = [_weighted_terms(partial(chain.weights, None), stats["moves"])]
    if chain.start_varies():
        parts.append(_weighted_terms(partial(chain.start, None), stats["first"]))
    weights = np.vstack([weights for _, weights in parts])
    numerical.climb(
        partial(locate, chain),
        lambda: np.vstack([terms() for terms, _ in parts]),
        weights,
        _TOLERANCE,
        _STEPS,
    )
