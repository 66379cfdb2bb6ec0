"""The M-step of a component that has no closed form: Fisher scoring on its declared parameters.

The expected log-likelihood is a weighted sum of terms, such as each row's log-density in each
state. Their derivatives give a gradient, and their outer products a curvature. Both are summed
over blocks.

References
----------
Berndt, Hall, Hall and Hausman (1974). Estimation and inference in nonlinear structural models.
Lange (1995). A gradient algorithm locally equivalent to the EM algorithm.
"""

from collections.abc import Callable, Collection

import numpy as np

from hmmkit.engine.arrays import Floats, Ints, Mask, add_up
from hmmkit.model.component import Statistics
from hmmkit.model.coordinates import Coordinates

# Gives the terms under the present parameters, of shape (n_terms, n_rows of its coordinates).
Terms = Callable[[], Floats]

# A finite difference should change the terms by about this, whatever the parameter's unit.
_NUDGE, _LEEWAY = 1e-6, 300.0
_PRECISION = 1e-2  # A term above the inverse of this must change by more, to outdo its rounding.
_ENOUGH_TERMS = 300  # To judge the typical score by.
_OUTLYING = 8.0  # Times the typical score.
_WILD = 20.0  # Squared scores over the squared mean size: about 2 for a normal, more with skew.
_FAR = 0.5  # The score statistic for each term, which outer products keep between 0 and 1.
_RIDGE = 1e-10  # Relative to each value's own curvature; it settles what the data do not.
_LARGEST_STEP = 2.0  # In a logarithm or an angle, beyond which a quadratic is a poor guide.
_STRETCH, _SHORTEST, _MOST_TRIES = 4.0, 0.01, 24


@np.errstate(all="ignore")
def differences(coordinates: Coordinates, terms: Terms, weights: Floats) -> Floats:
    """Differentiate each term, in the shape (n_rows, n_entries, n_terms).

    A state's terms depend on its own entries alone, so one evaluation serves all states.
    """
    numbers, base = coordinates.numbers, terms()
    shares = np.divide(weights.T, np.einsum("tk->k", weights)[:, None] + 1e-300, order="C")
    shares /= np.fmax(_PRECISION * np.abs(base.T), 1) ** 2
    scores = np.zeros((*numbers.shape, len(base)))
    shared = (coordinates.index == coordinates.index[0]).all(axis=0)
    for entry in np.flatnonzero(coordinates.movable.any(axis=0)):
        steps, at, change = np.zeros(numbers.shape), numbers[:, entry], scores[:, entry]
        size = _NUDGE * np.where(at == 0, 1, np.maximum(np.abs(at), np.abs(at).sum() / len(at)))
        for _ in range(4):
            steps[:, entry] = (at + size) - at
            coordinates.shift(steps, limited=False)
            np.multiply((terms() - base).T, 1 / steps[:, entry, None], out=change)
            if not np.isfinite(change.sum()):
                change[~np.isfinite(change)] = 0
            squares = np.vecdot(shares * change, change) * steps[:, entry] ** 2
            effect = np.sqrt(squares.mean() if shared[entry] else squares) / _NUDGE
            wrong = (effect > _LEEWAY) | ((effect < 1 / _LEEWAY) & (effect > 0))
            if not wrong.any():
                break
            size = np.maximum(size / np.where(wrong, effect, 1), 64 * np.spacing(np.abs(at)))
    coordinates.shift(np.zeros(numbers.shape))
    return scores


def quadratic(
    coordinates: Coordinates, scores: Floats, weights: Floats, terms: Terms | None = None
) -> Statistics:
    """Summarise the terms' derivatives as a quadratic in the unconstrained numbers.

    Outer products are no guide far from the peak, or where a few terms make up most of them.
    Given the `terms`, the curvature is then measured.
    """
    linked = coordinates.table(
        [np.full(s.values.shape, s.parameter.domain != "real") for s in coordinates.slots]
    )
    shares = np.multiply(weights.T, scores.any(axis=1), order="C")  # Without missing rows.
    curvature, gradient = outer_products(scores, shares, linked[0] > 0)
    if terms is not None and (wild := wild_terms(scores, shares)) is not None:
        curvature = outer_products(scores, shares * ~wild, linked[0] > 0)[0]
    if terms is not None and (
        wild is not None or is_far(coordinates, curvature, gradient, shares.sum(axis=1))
    ):
        curvature = with_measured_diagonal(curvature, coordinates, terms, weights)
    return as_quadratic(curvature, gradient, coordinates.numbers)


def _sums(terms: Terms, weights: Floats) -> Floats:
    return np.asarray(np.einsum("tk,tk->k", weights, np.where(weights > 0, terms(), 0)))


def is_far(coordinates: Coordinates, curvature: Floats, gradient: Floats, counts: Floats) -> bool:
    """Tell whether the scores mostly agree on a direction, where at the peak they would cancel."""
    gains = np.vecdot(newton_step(coordinates.index, curvature, gradient), gradient)
    return bool((gains > _FAR * counts).any())


def wild_terms(scores: Floats, weights: Floats) -> Mask | None:
    """Mark the terms with scores far beyond the typical, if they outweigh all the others."""
    squares = scores * scores
    totals, counts = squares @ weights[..., None], weights.sum(-1)[..., None, None] + 1e-300
    means = np.abs(scores) @ weights[..., None] / counts
    if not (totals / counts > _WILD * means**2).any():
        return None
    return np.asarray((squares > _WILD * totals / counts).any(axis=-2))


@np.errstate(all="ignore")
def with_measured_diagonal(
    curvature: Floats, coordinates: Coordinates, terms: Terms, weights: Floats
) -> Floats:
    """Raise each row's diagonal to the second differences of its terms, over about a nat."""
    level, curvature = _sums(terms, weights), curvature.copy()
    enough = np.maximum(1, _NUDGE * np.abs(level))
    for entry in np.flatnonzero(coordinates.movable.any(axis=0)):
        steps = np.zeros(coordinates.numbers.shape)
        steps[:, entry] = _NUDGE * np.maximum(np.abs(coordinates.numbers[:, entry]), _NUDGE)
        for tries_left in reversed(range(_MOST_TRIES)):
            bends = 2 * level
            for side in (steps, -steps):
                coordinates.shift(side, limited=False)
                bends = bends - _sums(terms, weights)
            if not (tries_left and (short := np.abs(bends) < enough).any()):
                break
            steps[short] *= 10
        measured = np.nan_to_num(bends / steps[:, entry] ** 2, posinf=0)
        curvature[:, entry, entry] = np.maximum(curvature[:, entry, entry], measured)
    coordinates.shift(np.zeros(coordinates.numbers.shape))
    return curvature


def outer_products(scores: Floats, weights: Floats, unitless: Mask) -> tuple[Floats, Floats]:
    """Give the curvature and the gradient, from scores of shape (..., n_entries, n_terms).

    Far out in a tail, a term's curvature by a logarithm grows as its score does, and not as the
    square. So outliers in the `unitless` entries count that much less, or one would stall the fit.
    """
    gradient, weighted = (scores @ weights[..., None])[..., 0], scores * weights[..., None, :]
    sizes = np.abs(scores[..., unitless, :])
    if sizes.max(initial=0) > _OUTLYING:
        some = slice(None, None, 1 + weights.shape[-1] // _ENOUGH_TERMS)
        shares = weights[..., some, None] / (weights[..., some].sum(-1)[..., None, None] + 1e-300)
        limits = _OUTLYING * np.maximum(np.expm1(np.log1p(sizes[..., some]) @ shares), 1)
        sizes = np.maximum(sizes, limits, out=sizes)
        weighted *= np.divide(limits, sizes, out=sizes).min(axis=-2, keepdims=True)
    return weighted @ scores.mT, gradient


def as_quadratic(curvature: Floats, gradient: Floats, at: Floats) -> Statistics:
    """Give a quadratic by its slope at zero, so that those of other points can be averaged."""
    return {"curvature": curvature, "pull": gradient + (curvature @ at[..., None])[..., 0]}


def slope_at(stats: Statistics, at: Floats) -> Floats:
    """Give the gradient of `as_quadratic` at a point."""
    return np.asarray(stats["pull"] - (stats["curvature"] @ at[..., None])[..., 0])


def newton_step(index: Ints, curvature: Floats, gradient: Floats) -> Floats:
    """Maximise a quadratic for each row of a table, whose free values are numbered by `index`."""
    free, size = index >= 0, int(index.max(initial=-1)) + 1
    if free.sum() > size:  # Some are tied, so the rows become one system.
        joint = np.zeros((size + 1, size + 1))
        np.add.at(joint, (index[:, :, None], index[:, None, :]), curvature)
        pull = add_up(index[free], gradient[free], size)
        step = newton_step(np.arange(size)[None], joint[None, :-1, :-1], pull[None])
        return np.asarray(np.append(step, 0)[index])
    diagonal = curvature.diagonal(0, 1, 2)
    unit = (free & (diagonal > 1e-290)) / np.sqrt(np.maximum(diagonal, 1e-290))
    scaled = curvature * unit[:, :, None] * unit[:, None] + _RIDGE * np.eye(index.shape[1])
    return np.asarray(np.linalg.solve(scaled, (gradient * unit)[..., None])[..., 0] * unit)


def prior_derivatives(coordinates: Coordinates) -> tuple[Floats, Floats]:
    """Give the log-prior's gradient and its curvature along each free value."""
    component, slopes, bends = coordinates.component, *np.zeros((2, coordinates.size))
    if not (level := component.log_prior()):
        return slopes, bends
    numbers = coordinates.free_numbers()
    for i, size in enumerate(1e-4 * np.maximum(np.abs(numbers), 1e-2)):
        heights = []
        for sign in (1, -1):
            coordinates.shift((coordinates.index == i) * sign * size, limited=False)
            heights.append(component.log_prior())
        slopes[i] = (heights[0] - heights[1]) / (2 * size)
        bends[i] = max(2 * level - sum(heights), 0) / size**2
    coordinates.shift(np.zeros(coordinates.numbers.shape))
    return slopes, bends


def scoring_step(
    coordinates: Coordinates, stats: Statistics, with_units: Collection[str] | None = None
) -> Floats:
    """Give the step toward the peak of added-up `quadratic`s and of the prior.

    It is bounded, except in the parameters `with_units`: by default, all the real ones.
    """
    index, curvature = coordinates.index, stats["curvature"]
    gradient = slope_at(stats, coordinates.numbers)
    if coordinates.component.log_prior():
        members = coordinates.gather(np.ones(index.shape))
        slopes, bends = (coordinates.spread(p / members) for p in prior_derivatives(coordinates))
        curvature, gradient = (
            curvature + bends[:, :, None] * np.eye(index.shape[1]),
            gradient + slopes,
        )
    step = newton_step(index, curvature, gradient)
    if with_units is None:
        with_units = [s.parameter.name for s in coordinates.slots if s.parameter.domain == "real"]
    bounded = coordinates.table(
        [np.full(s.values.shape, s.parameter.name not in with_units) for s in coordinates.slots]
    )
    reach = np.abs(step * bounded).max(axis=1 if _are_separate(coordinates) else None, initial=0)
    return np.asarray(step / np.maximum(reach / _LARGEST_STEP, 1)[..., None])


def _are_separate(coordinates: Coordinates) -> bool:
    return bool((coordinates.index >= 0).sum() == coordinates.size)


@np.errstate(all="ignore")
def climb(
    locate: Callable[[], Coordinates], terms: Terms, weights: Floats, tolerance: float, most: int
) -> None:
    """Take scoring steps with a line search, for terms that are all at hand."""

    def heights(coordinates: Coordinates) -> Floats:
        sums = _sums(terms, weights)
        prior = coordinates.component.log_prior()
        sums = sums if _are_separate(coordinates) and not prior else sums.sum(keepdims=True) + prior
        return np.asarray(np.nan_to_num(sums, nan=-1e300, neginf=-1e300))

    for _ in range(most):
        coordinates = locate()
        stats = quadratic(coordinates, differences(coordinates, terms, weights), weights, terms)
        step, before = scoring_step(coordinates, stats), heights(coordinates)
        best, sizes = before, np.zeros(len(before))
        size = 1.0
        for _ in range(_MOST_TRIES):  # Longer for as long as that helps, and then shorter.
            coordinates.shift(size * step)
            trial = heights(coordinates)
            best, sizes = np.maximum(best, trial), np.where(trial > best, size, sizes)
            if size >= 1 and (sizes == size).any():
                size *= _STRETCH
            elif sizes.all() or (size := min(size, 1) / _STRETCH) < _SHORTEST:
                break
        coordinates.shift(sizes[:, None] * step)
        if (best - before).sum() < tolerance:
            return
