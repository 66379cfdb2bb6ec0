"""The numerical M-step, applied to an emission's log-densities."""

from typing import TYPE_CHECKING

import numpy as np

from hmmkit.data.tables import Table
from hmmkit.engine.arrays import Floats
from hmmkit.model import numerical
from hmmkit.model.component import Statistics
from hmmkit.model.coordinates import Coordinates

if TYPE_CHECKING:
    from hmmkit.emissions.base import Emission


def locate(emission: "Emission") -> Coordinates:
    """Lay out an emission's own parameters, with a row for each state unless those interact."""
    return Coordinates(emission, emission.learns, by_state=not emission.memory)


def _scores(coordinates: Coordinates, emission: "Emission", X: Table, weights: Floats) -> Floats:
    """Differentiate each log-density, in the shape (n_rows, n_entries, n_terms)."""
    if (derivatives := emission.gradient(X)) is None:
        shape = -1, coordinates.n_rows
        return numerical.differences(
            coordinates, lambda: emission.log_likelihood(X).reshape(shape), weights.reshape(shape)
        )
    parts = []
    for slot in coordinates.slots:
        parameter, held = slot.parameter, emission.held_.get(slot.parameter.name)
        linked = parameter.range.pull_back(slot.values, derivatives[parameter.name], held)
        parts.append(linked.reshape(weights.size // coordinates.n_rows, coordinates.n_rows, -1).T)
    scores = np.empty((*coordinates.numbers.shape, parts[0].shape[2]))
    np.concatenate(parts, out=scores.transpose(1, 0, 2))
    if not np.isfinite(scores.sum()):
        scores[~np.isfinite(scores)] = 0
    return scores


def statistics(
    emission: "Emission", X: Table, weights: Floats, *, measure: bool = False
) -> Statistics:
    """Give the quadratic that approximates the weighted log-likelihood.

    An emission without a closed form may start anywhere, so it needs to `measure` the curvature.
    """
    coordinates = locate(twin := emission.twin())  # Other threads are reading the original.
    scores = _scores(coordinates, twin, X, weights)
    shape = -1, coordinates.n_rows
    terms = (lambda: twin.log_likelihood(X).reshape(shape)) if measure else None
    return numerical.quadratic(coordinates, scores, weights.reshape(shape), terms)


def update(emission: "Emission", stats: Statistics) -> None:
    """Step toward the peak of added-up `statistics`."""
    coordinates = locate(emission)
    coordinates.shift(numerical.scoring_step(coordinates, stats))


def expected_gradient(emission: "Emission", X: Table, weights: Floats) -> dict[str, Floats]:
    """Differentiate the weighted log-likelihood."""
    coordinates = locate(twin := emission.twin())
    scores, shares = _scores(coordinates, twin, X, weights), weights.reshape(-1, coordinates.n_rows)
    return coordinates.arrays(np.einsum("ket,tk->ke", scores, shares), summed=True)


def climb(emission: "Emission", X: Table, weights: Floats, tolerance: float, most: int) -> None:
    """Maximise the weighted log-likelihood of rows that are all at hand."""
    shape = -1, locate(emission).n_rows
    numerical.climb(
        lambda: locate(emission),
        lambda: emission.log_likelihood(X).reshape(shape),
        weights.reshape(shape),
        tolerance,
        most,
    )


def holds_whole_states(emission: "Emission") -> bool:
    """Tell whether each state has all its parameters fixed, or none."""
    rows = []
    for parameter in emission.learns:
        held = ~np.isnan(emission.held_.get(parameter.name, np.nan))
        rows += list(
            held.reshape(len(held), -1).T if held.ndim and parameter.by_state else held.flat
        )
    return all(np.all(row == rows[0]) for row in rows)
