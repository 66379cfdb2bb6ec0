"""The ranges of parameters, each with its check and its map to unconstrained numbers.

An unconstrained array has the shape of its values. Leading axes are batches.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, softmax

from hmmkit.engine.arrays import Floats, Mask, Sparse, log

_SUM_TOLERANCE = 1e-5  # Probabilities are often typed with six digits.


def least_and_most(values: Floats) -> tuple[float, float]:
    """Give the extremes, which are NaN if any value is. On few values this beats min and max."""
    flat = values.ravel("K")
    return (flat[flat.argmin()], flat[flat.argmax()]) if len(flat) else (np.nan, np.nan)


class Real:
    """Any finite number. The other domains say how they differ."""

    rule = "finite"
    low, high = -np.inf, np.inf

    def check(self, name: str, values: Floats) -> None:
        """Refuse values outside the domain."""
        least, most = least_and_most(values)
        if not self.low < least <= most < self.high:
            raise ValueError(f"{name} must be {self.rule}, and not NaN.")

    def link(self, values: Floats) -> Floats:
        """Map values to unconstrained numbers."""
        return values

    def unlink(self, numbers: Floats) -> Floats:
        """Map unconstrained numbers back."""
        return numbers

    def pull_back(self, values: Floats, slopes: Floats, held: Floats | None = None) -> Floats:
        """Turn derivatives by the values into derivatives by the numbers: the chain rule."""
        return slopes

    def movable(self, values: Floats) -> Mask:
        """Mark the entries that have an unconstrained number."""
        return np.ones(values.shape, bool)

    def redundant(self, values: Floats, movable: Mask) -> Mask:
        """Mark the movable entries that the others determine."""
        return np.zeros(values.shape, bool)

    def overlay(self, values: Floats, given: Floats) -> Floats:
        """Replace the entries at which `given` is not NaN, and stay within the domain."""
        return np.where(np.isnan(given), values, given)

    def difference(self, values: Floats, origin: Floats) -> Floats:
        """Give the straight way from `origin` to `values`."""
        return values - origin

    def interval(self, values: Floats, reach: Floats) -> tuple[Floats, Floats]:
        """Give each entry's Wald interval, ± `reach` on a scale on which it stays in range."""
        return values - reach, values + reach


class Angle(Real):
    """Radians."""

    def unlink(self, numbers: Floats) -> Floats:
        """Wrap into the range from -π to π."""
        return (numbers + np.pi) % (2 * np.pi) - np.pi

    def difference(self, values: Floats, origin: Floats) -> Floats:
        """Go the short way round."""
        return self.unlink(values - origin)


class Positive(Real):
    """Numbers above zero, by their logarithms."""

    rule, low = "positive", 0.0

    def link(self, values: Floats) -> Floats:
        """Take logarithms."""
        return log(np.abs(values))

    def unlink(self, numbers: Floats) -> Floats:
        """Exponentiate."""
        return np.exp(numbers)

    def pull_back(self, values: Floats, slopes: Floats, held: Floats | None = None) -> Floats:
        """Apply the chain rule."""
        return slopes * values

    def interval(self, values: Floats, reach: Floats) -> tuple[Floats, Floats]:
        """Give intervals on the scale of the logarithm."""
        factor = np.exp(reach / np.abs(values))
        return np.fmin(values / factor, values * factor), np.fmax(values / factor, values * factor)


class Probability(Real):
    """Numbers from 0 to 1, by their log-odds."""

    def check(self, name: str, values: Floats) -> None:
        """Refuse values outside the domain."""
        least, most = least_and_most(values)
        if not 0 <= least <= most <= 1:
            raise ValueError(f"{name} must be between 0 and 1, and not NaN.")

    def link(self, values: Floats) -> Floats:
        """Take log-odds."""
        return np.asarray(logit(values))

    def unlink(self, numbers: Floats) -> Floats:
        """Apply the logistic function."""
        return np.asarray(expit(numbers))

    def pull_back(self, values: Floats, slopes: Floats, held: Floats | None = None) -> Floats:
        """Apply the chain rule."""
        return slopes * values * (1 - values)

    def interval(self, values: Floats, reach: Floats) -> tuple[Floats, Floats]:
        """Give intervals on the scale of the log-odds."""
        centre, stretched = logit(values), reach / (values * (1 - values))
        return expit(centre - stretched), expit(centre + stretched)


class Simplex(Probability):
    """Probabilities that sum to 1 along the last axis, by their logarithms. Zeros stay zero."""

    def check(self, name: str, values: Floats) -> None:
        """Refuse negative values, and rows that do not sum to 1."""
        if not least_and_most(values.data if sparse.issparse(values) else values)[0] >= 0:  # type: ignore[arg-type]
            raise ValueError(f"{name} cannot hold negative values or NaN.")
        sums = np.asarray(values.sum(axis=-1))
        if least_and_most(np.abs(sums - 1))[1] > _SUM_TOLERANCE:
            worst = np.abs(sums - 1).argmax()
            row = f"Row {worst} of " if sums.ndim else ""
            raise ValueError(f"{row}{name} must sum to 1, but sums to {sums.flat[worst]:.6g}.")

    def link(self, values: Floats) -> Floats:
        """Take logarithms."""
        return log(values)

    def unlink(self, numbers: Floats) -> Floats:
        """Apply the softmax."""
        return np.asarray(softmax(numbers, axis=-1))

    def pull_back(self, values: Floats, slopes: Floats, held: Floats | None = None) -> Floats:
        """Apply the chain rule."""
        return simplex_gradient(values, slopes * values, held)

    def movable(self, values: Floats) -> Mask:
        """Mark the entries that are not zero."""
        return values > 0

    def redundant(self, values: Floats, movable: Mask) -> Mask:
        """Mark the largest movable entry of each row."""
        largest = (values * movable).argmax(axis=-1)[..., None]
        return np.asarray(movable & (np.arange(values.shape[-1]) == largest))

    def overlay(self, values: Floats, given: Floats) -> Floats:
        """Put in the given entries, and share what they leave in proportion among the others."""
        known, rest = _entries_of(given, values)
        left, mass = 1 - known.sum(axis=-1), rest.sum(axis=-1)
        return known + rest * (left / (mass + (mass == 0)))[..., None]


def simplex_gradient(probs: Floats, counts: Floats, held: Floats | None = None) -> Floats:
    """Differentiate ``sum(counts * log(probs))`` by the unconstrained numbers."""
    if held is not None:
        probs, counts = probs * np.isnan(held), counts * np.isnan(held)
    mass = np.maximum(probs.sum(axis=-1, keepdims=True), 1e-300)
    return np.asarray(counts - counts.sum(axis=-1, keepdims=True) * probs / mass)


def _entries_of(given: Floats | Sparse, values: Floats | Sparse) -> tuple[Floats, Floats]:
    """Give the given entries and the others' values, each with zeros elsewhere."""
    if sparse.issparse(given):  # It stores just the entries that it gives.
        return given, values - values * (given > 0)
    return np.nan_to_num(given), values * np.isnan(given)


class Covariance(Real):
    """Positive definite matrices on the last two axes, by their Cholesky factors.

    The diagonal holds its logarithms, and each row is divided by it, so no number has a unit.
    """

    def check(self, name: str, values: Floats) -> None:
        """Refuse matrices that are not symmetric and positive definite."""
        variances = values.diagonal(0, -2, -1)
        valid = bool(least_and_most(variances)[0] > 0 and least_and_most(values)[1] < np.inf)
        if valid and values.shape[-1] > 1:
            scaled = values / _outer(np.sqrt(variances))
            valid = np.allclose(scaled, scaled.mT) and bool(np.linalg.eigvalsh(scaled).min() > 0)
        if not valid:
            raise ValueError(f"{name} must be symmetric and positive definite.")

    def link(self, values: Floats) -> Floats:
        """Factorise."""
        factor = np.linalg.cholesky(values)
        scales = factor.diagonal(0, -2, -1)[..., None]
        return np.where(np.eye(values.shape[-1]), np.log(scales), factor / scales)

    def _factor(self, numbers: Floats) -> Floats:
        """Give the Cholesky factors that unconstrained numbers stand for."""
        scales = np.exp(numbers.diagonal(0, -2, -1))[..., None]
        return np.asarray((np.tril(numbers, -1) + np.eye(numbers.shape[-1])) * scales)

    def unlink(self, numbers: Floats) -> Floats:
        """Multiply the factors out."""
        factor = self._factor(numbers)
        return factor @ factor.mT

    def pull_back(self, values: Floats, slopes: Floats, held: Floats | None = None) -> Floats:
        """Apply the chain rule."""
        factor = np.linalg.cholesky(values)
        by_factor = (slopes + slopes.mT) @ factor
        by_scale = (by_factor * factor).sum(axis=-1, keepdims=True)
        by_ratio = np.tril(by_factor * factor.diagonal(0, -2, -1)[..., None], -1)
        return np.asarray(by_ratio + by_scale * np.eye(values.shape[-1]))

    def movable(self, values: Floats) -> Mask:
        """Mark the lower triangles."""
        return np.broadcast_to(np.tri(values.shape[-1], dtype=bool), values.shape).copy()

    def overlay(self, values: Floats, given: Floats) -> Floats:
        """Put in the given entries. Where only variances are given, keep the correlations."""
        ratios = np.nan_to_num(given.diagonal(0, -2, -1) / values.diagonal(0, -2, -1), nan=1)
        return super().overlay(values * _outer(np.sqrt(np.abs(ratios))), given)

    def interval(self, values: Floats, reach: Floats) -> tuple[Floats, Floats]:
        """Give the variances' intervals on the scale of the logarithm."""
        ends = zip(Positive().interval(values, reach), super().interval(values, reach), strict=True)
        lower, upper = (np.where(np.eye(values.shape[-1]), *pair) for pair in ends)
        return lower, upper


def _outer(scales: Floats) -> Floats:
    return scales[..., :, None] * scales[..., None, :]


DOMAINS: dict[str, Real] = {
    "real": Real(),
    "positive": Positive(),
    "probability": Probability(),
    "simplex": Simplex(),
    "covariance": Covariance(),
    "angle": Angle(),
}
