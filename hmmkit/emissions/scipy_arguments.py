"""The arguments of a ``scipy.stats`` family: which are learned, their support, and first guesses.

A row of arguments has the shapes, then `loc` and then `scale`, which is 1 for a discrete family.
"""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from itertools import product
from numbers import Real

import numpy as np
from scipy import stats
from scipy.special import expit, ndtr

from hmmkit.data.tables import refuse
from hmmkit.emissions import scipy_families
from hmmkit.emissions.family import BY_FEATURE
from hmmkit.emissions.scipy_families import Range, ScipyFamily
from hmmkit.engine.arrays import Floats
from hmmkit.model.parameter import Parameter

LOC, SCALE = -2, -1
_MOST_GUESSES = 40
_QUARTILES = np.array([0.25, 0.5, 0.75])
# Gauss-Hermite quadrature over quantiles: a centre and a spread even where no moment exists.
_LEVELS, _WEIGHTS = ndtr(np.array([-1, 0, 1]) * np.sqrt(3)), np.array([1, 4, 1]) / 6
_CELLS, _CELL_REACH = 1500, 3.0  # Of the grid that stands in for a missing ppf.
_CURVED = 0.05  # The least change in a shape that needs straightening.
_NUDGE = 1e-7
_CLIFF = -10.0  # A standard log-density just inside an end of the support.
_INSIDE = 1e-9  # How far a learned shape keeps from a bound other than 0 and 1.
_MARGIN = 1e-6  # Of the data's range: how far a learned support reaches beyond the data, at least.


def resolve(family: ScipyFamily) -> ScipyFamily:
    """Give the family itself for it or its name, and refuse anything else."""
    found = getattr(stats, family, family) if isinstance(family, str) else family
    if not isinstance(found, stats.rv_continuous | stats.rv_discrete):
        raise TypeError(
            "Distribution takes a family of scipy.stats without its values, and those to hold as "
            f"keywords, such as Distribution(scipy.stats.weibull_min, loc=0); not {family!r}."
        )
    return found


class Arguments:
    """A family with some of its arguments held.

    Attributes
    ----------
    learns : tuple of Parameter
    row : ndarray of shape (n_arguments,)
        The held values, and NaN for those that are `free`.
    """

    def __init__(self, family: ScipyFamily, held: Mapping[str, float]) -> None:
        self.family = family = resolve(family)
        self.discrete, self.ranges = hasattr(family, "pmf"), scipy_families.ranges(family)
        if strangers := held.keys() - self.ranges.keys():
            raise ValueError(f"{family.name} takes {[*self.ranges]}, and not {sorted(strangers)}.")
        self.circular = scipy_families.is_circular(family, held)
        held = {"loc": 0, **held} if self.discrete else held
        held = {**held, "scale": 1} if self.discrete or self.circular else held
        names = *scipy_families.shape_names(family), "loc", "scale"
        self.row = np.array([held.get(name, np.nan) for name in names], float)
        self.free = np.isnan(self.row)
        self.learns = tuple(self._declared(name) for name in names if name not in held)
        if not self.learns:
            raise ValueError(f"Every argument of {family.name} is held, so all states are alike.")
        if not len(self._grid):
            raise ValueError(f"{family.name} cannot take {dict(held)}.")

    @staticmethod
    def of(family: ScipyFamily, held: Mapping[str, float]) -> "Arguments":
        """Give the one instance for these settings, which keeps what it has worked out."""
        try:
            return _remembered(family, tuple(held.items()))
        except TypeError:
            resolve(family)
            wrong = [name for name, value in held.items() if not isinstance(value, Real)]
            raise TypeError(
                f"To hold {wrong}, give one number for all states. For a value of each state, use "
                "Distribution.from_params and the estimator's fixed=."
            ) from None

    def _declared(self, name: str) -> Parameter:
        low, high, whole = self.ranges[name]
        if whole:
            raise ValueError(f"{name} of {self.family.name} is a whole number. Hold it: {name}=...")
        if name == "loc" and self.circular:
            return Parameter(name, BY_FEATURE, "angle")
        domain = "probability" if (low, high) == (0, 1) else "positive" if low >= 0 else "real"
        if (low, high) == (-np.inf, np.inf):
            return Parameter(name, BY_FEATURE, domain)
        least = low + (1e-100 if (low, high) == (0, np.inf) else _INSIDE)
        return Parameter(name, BY_FEATURE, domain, (least, min(high - _INSIDE, 1e100)))

    def by_name(self, rows: Floats) -> dict[str, Floats]:
        """Give the arguments along the first axis as scipy takes them."""
        pairs = zip(self.ranges.items(), rows, strict=False)
        return {name: v.astype(int) if valid.whole else v for (name, valid), v in pairs}

    def log_densities(self, x: Floats, rows: Floats) -> Floats:
        """Give the log-densities of shape (n_rows, n_values)."""
        return scipy_families.log_densities(self.family, x, rows, self.circular)

    @np.errstate(all="ignore")
    def scores(self, x: Floats, row: Floats) -> Floats:
        """Differentiate the log-densities by the free arguments' unconstrained numbers.

        One finite difference by the standardised values serves both `loc` and `scale`.
        """
        z, free = (x - row[LOC]) / row[SCALE], np.flatnonzero(self.free[:LOC])
        rows, steps = np.empty((1 + len(free), len(row))), np.empty((len(free), 1))
        rows[:] = *row[:LOC], 0, 1
        for i, (at, shape) in enumerate(zip(free, self.learns, strict=False)):
            number = float(shape.range.link(row[at]))
            steps[i] = step = _NUDGE * max(abs(number), 1) * (-1 if number > 0 else 1)
            rows[1 + i, at] = shape.range.unlink(np.array(number + step))
        heights = self.log_densities(z, rows)
        found = np.empty((len(self.learns), len(z)))
        np.divide(heights[1:] - heights[0], steps, out=found[: len(free)])
        if self.free[LOC:].any():
            nudges = _NUDGE * (np.abs(z) + 1 if self.free[LOC] else z + (z == 0))
            slopes = (heights[0] - self.log_densities(z + nudges, rows[:1])[0]) / nudges
            if self.free[LOC]:
                found[len(free)] = slopes / row[SCALE]
            if self.free[SCALE]:
                found[-1] = slopes * z - 1
        if not np.isfinite(found.sum()):
            found[~np.isfinite(found)] = 0
        return found

    def barrier(self, x: Floats, row: Floats, weights: Floats) -> Floats:
        """Give a curvature that keeps a step from carrying a cliff of the density over the values.

        No derivative shows such an end of the support. This is Dikin's affine scaling.
        """
        found = np.zeros((len(row), len(row)))
        for end, inward in zip(self._standard_ends(row[None])[:, 0], (1e-9, -1e-9), strict=True):
            standard = np.append(row[:LOC], (0, 1))[None]
            if np.isfinite(end) and self.log_densities(np.array([end + inward]), standard) > _CLIFF:
                gaps = np.maximum(np.abs(x - row[LOC] - row[SCALE] * end), 1e-12 * row[SCALE])
                direction = np.array((1, row[SCALE] * end))
                found[LOC:, LOC:] += 2 * weights @ gaps**-2 * np.outer(direction, direction)
        return found[np.ix_(self.free, self.free)]

    def is_curved(self, before: Floats, after: Floats) -> bool:
        """Tell whether a step changes shapes enough to move what `loc` and `scale` stand for."""
        changes = np.abs(after - before)[..., :LOC]
        return bool(self.free[LOC:].all() and changes.max(initial=0) > _CURVED)

    @np.errstate(all="ignore")
    def straightened(self, before: Floats, near: Floats, after: Floats, share: float) -> Floats:
        """Mend a step's `loc` and `scale`, so that the centre and the spread go on as they set out.

        `near` is a small `share` of the way. A shape often trades off against those two along a
        curved ridge, as in the skew normal, whose straight steps stall at a shape of zero.
        """
        rows = np.array((before, near, after))
        points = self._quantiles(rows.reshape(-1, rows.shape[-1]), _LEVELS)
        centres = (_WEIGHTS @ points).reshape(rows.shape[:-1])
        spreads = np.sqrt(_WEIGHTS @ (points - centres.ravel()) ** 2).reshape(centres.shape)
        found = np.array(
            (rows[..., LOC] + rows[..., SCALE] * centres, np.log(rows[..., SCALE] * spreads))
        )
        centre, log_spread = found[:, 0] + (found[:, 1] - found[:, 0]) / share
        mended = after.copy()
        mended[..., SCALE] = np.exp(log_spread) / spreads[2]
        mended[..., LOC] = centre - mended[..., SCALE] * centres[2]
        return np.where(np.isfinite(mended).all(axis=-1, keepdims=True), mended, after)

    @cached_property
    def _grid(self) -> Floats:
        """Valid rows whose free shapes cover their usual values, at the standard loc and scale."""
        n_free = max(int(self.free[:LOC].sum()), 1)
        count = min(
            max(int((_MOST_GUESSES * (1 + 3 * self.discrete)) ** (1 / n_free)), 2),
            9 + 20 * self.discrete,
        )
        options = [
            _usual_values(valid, count, self.discrete) if value != value else [value]
            for valid, value in zip(self.ranges.values(), self.row[:LOC], strict=False)
        ]
        placed = np.where(self.free[LOC:], (0, 1), self.row[LOC:])
        grid = np.array([[*shapes, *placed] for shapes in product(*options)])
        with np.errstate(all="ignore"):
            valid = ~np.isnan(self.family.support(**self.by_name(grid.T))[0])
        return grid[np.broadcast_to(valid, len(grid))]

    def _standard_ends(self, rows: Floats) -> Floats:
        ends = scipy_families.standard_support(self.family, self.by_name(rows.T))
        return np.array([np.broadcast_to(end, len(rows)) for end in ends])

    @cached_property
    def _ends(self) -> Floats:
        """The support's ends, of shape (2, any), at values of all that is learned."""
        rows = np.vstack((self._grid, self._grid))
        rows[len(self._grid) :, LOC:] += self.free[LOC:]
        return rows[:, LOC] + rows[:, SCALE] * self._standard_ends(rows)

    @cached_property
    def support(self) -> tuple[float, float]:
        """The values that can occur for some parameters."""
        low, high = (ends[0] if (ends == ends[0]).all() else None for ends in self._ends)
        if self.circular:
            return -np.inf, np.inf
        return -np.inf if low is None else low, np.inf if high is None else high

    @cached_property
    def support_moves(self) -> bool:
        """Whether an end of the support depends on what is learned."""
        return not self.circular and bool((self._ends != self._ends[:, :1]).any())

    @cached_property
    def _open_ends(self) -> list[float]:
        """The ends of the support at which the density can be zero or infinite."""
        ends = [end for end in self.support if np.isfinite(end) and not self.discrete]
        scores = self.log_densities(np.array(ends), self._grid)
        return [end for end, column in zip(ends, scores.T, strict=True) if column.min() == -np.inf]

    def check_support(self, X: Floats) -> None:
        """Refuse values that the family cannot take."""
        (low, high), name = self.support, self.family.name
        if self.circular:
            refuse(X, np.abs(X) > 2 * np.pi + 0.01, f"{name} takes radians from -2π to 2π")
        if self.discrete:
            refuse(X, np.floor(X) < X, f"{name} takes whole numbers")
        refuse(X, (low > X) | (high < X), f"{name} takes values from {low:g} to {high:g}")
        for end in self._open_ends:
            hint = " (see ZeroInflated)" * bool(end == 0)
            refuse(X, np.equal(X, end), f"{name} has no density at {end:g}{hint}")

    @np.errstate(all="ignore")
    def _quantiles(self, rows: Floats, levels: Floats = _QUARTILES) -> Floats:
        if scipy_families.has_only_density(self.family):
            return np.array([self._summed_quantiles(row, levels) for row in rows]).T
        shapes = {**self.by_name(rows.T), "loc": 0, "scale": 1}
        return np.broadcast_to(self.family.ppf(levels[:, None], **shapes), (len(levels), len(rows)))

    def _summed_quantiles(self, row: Floats, levels: Floats) -> Floats:
        """Add up the density on a grid. scipy would search among integrals, slowly or in vain."""
        low, high = self._standard_ends(standard := np.append(row[:LOC], (0, 1))[None])[:, 0]
        edges = _usual_values(Range(low, high), _CELLS, wide=True, reach=_CELL_REACH)
        heights = self.log_densities((edges[1:] + edges[:-1]) / 2, standard)[0]
        masses = np.append(0, np.exp(heights) * np.abs(np.diff(edges))).cumsum()
        return np.interp(levels if edges[0] < edges[1] else 1 - levels, masses / masses[-1], edges)

    @cached_property
    def _grid_quartiles(self) -> Floats:
        return self._quantiles(self._grid)

    def widths(self, rows: Floats) -> Floats:
        """Give about the distance between the quartiles: the inverse of the median's density."""
        if self.free[SCALE] and not self.free[:LOC].any():
            return rows[:, SCALE] * np.ptp(self._grid_quartiles[:, 0])
        if self.circular:
            peaks = self.log_densities(np.zeros(1), rows * (np.arange(rows.shape[1]) != 1))
            return np.exp(-peaks[:, 0]) / 2
        return rows[:, SCALE] * np.ptp(self._quantiles(rows), axis=0)

    @np.errstate(all="ignore")
    def guess(self, x: Floats, least: float, most: float) -> Floats:
        """Give the likeliest row of the grid for sorted values.

        Each is first moved to match their quartiles, and to reach from `least` to `most`.
        """
        rows = self._grid.copy()
        if self.circular and self.free[LOC]:
            rows[:, LOC] = np.angle(np.exp(1j * x).mean())
        elif self.free[LOC:].any():
            (first, median, third), standard = (
                x[(_QUARTILES * len(x)).astype(int)],
                self._grid_quartiles,
            )
            if self.free[SCALE]:
                spread = third - first or x[-1] - x[0] or 1e-3 * abs(median) or 1.0
                by_median = (median - rows[:, LOC]) / standard[1]
                pinned = (standard[0] > 0) & (by_median > 0) & ~self.free[LOC]
                rows[:, SCALE] = np.where(pinned, by_median, spread / (standard[2] - standard[0]))
            if self.free[LOC]:
                rows[:, LOC] = median - rows[:, SCALE] * standard[1]
            rows = rows[np.isfinite(rows).all(axis=1)]
        for row in rows if self.support_moves else ():
            self.cover(row[None], least, most, 0.1 / len(x))
        return rows[np.maximum(self.log_densities(x, rows), -1e100).sum(axis=1).argmax()]

    @np.errstate(all="ignore")
    def cover(self, rows: Floats, least: float, most: float, margin: float = _MARGIN) -> bool:
        """Shift or stretch the nearest rows to reach both ends of the data, and tell if they do."""
        pad = margin * (most - least or abs(most) or 1)
        ends = self._standard_ends(rows)
        for side, (sign, target) in enumerate(((-1, least - pad), (1, most + pad))):
            reaches = sign * (rows[:, LOC] + rows[:, SCALE] * ends[side] - target)
            if reaches.max() > -pad or np.isfinite(self.support[side]):
                continue
            row, (end, other) = rows[k := reaches.argmax()], ends[:: 1 - 2 * side, k]
            bounds = np.flatnonzero(self.free[:LOC] & (row[:LOC] == end))  # Shapes that are ends.
            if self.free[LOC:].all() and np.isfinite(other):  # The other end stays where it is.
                row[SCALE] = max(
                    (row[LOC] + row[SCALE] * other - target) / (other - end), row[SCALE]
                )
            if self.free[LOC]:
                row[LOC] = target - row[SCALE] * end
            elif self.free[SCALE] and 0 < (scale := (target - row[LOC]) / end) < np.inf:
                row[SCALE] = scale
            for at in bounds if not self.free[LOC:].any() else ():
                near = (target - sign * pad - row[LOC]) / row[SCALE]
                row[at] = ends[side, k] = near + sign * margin * abs(near)
        lows, highs = rows[:, LOC] + rows[:, SCALE] * ends
        return not (lows.min() > least or highs.max() < most)


_remembered = lru_cache(64)(lambda family, held: Arguments(family, dict(held)))


def _usual_values(valid: Range, count: int, wide: bool, reach: float = 1.0) -> Floats:
    """Spread values over a range. None is a special case, such as the shape 0 or 1."""
    levels = np.linspace(-reach, reach, count) + 0.03
    if np.isfinite(valid.low) and np.isfinite(valid.high):
        return np.asarray(valid.low + (valid.high - valid.low) * expit(levels * (7 if wide else 3)))
    if np.isfinite(valid.low) or np.isfinite(valid.high):
        distances = np.exp(3 + 6 * levels if wide else 0.8 + 2.3 * levels)
        return valid.low + distances if np.isfinite(valid.low) else valid.high - distances
    return np.sinh(3 * levels) / 2
