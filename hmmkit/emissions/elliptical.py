"""What the normal and Student's t distributions share."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hmmkit.data.tables import Table, as_floats
from hmmkit.emissions import covariance, floors, gaps, wishart
from hmmkit.emissions.family import BY_FEATURE, Family
from hmmkit.emissions.quadratic import log_kernel, moments
from hmmkit.emissions.starting import is_given
from hmmkit.engine.arrays import Floats, Ints, Mask, add
from hmmkit.model.component import EMPTY, Statistics
from hmmkit.model.coordinates import Coordinates
from hmmkit.model.memo import derived
from hmmkit.model.numerical import newton_step
from hmmkit.model.parameter import Parameter

_MEANS = Parameter("means", BY_FEATURE)
_LEARNS = {kind: (_MEANS, each) for kind, each in covariance.declarations("feature").items()}
_NO_DOFS: Floats = np.empty(0)
# Moments about an origin this many variances away, squared, have lost four digits.
_FAR = 1e4
_TRACE = 1e-20


class Elliptical(Family):
    """A distribution with a mean and a covariance, whose density falls with the distance."""

    covariance_type: str
    means_: Floats
    covariances_: Floats
    # The moments are taken about origins that seldom move, so that online sums stay valid.
    keeps = {"origins_": BY_FEATURE, "prior_": ()} | dict.fromkeys(
        ("floor_", "changes_", "repeated_"), ("feature",)
    )
    changes_: Floats | None = None
    repeated_: Floats | None = None
    prior_: wishart.Prior | None = None
    mean_prior: ArrayLike | None = None
    mean_precision_prior: ArrayLike | None = None
    covariance_prior: ArrayLike | None = None
    degrees_of_freedom_prior: ArrayLike | None = None

    @property
    def learns(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        """The means and the covariances."""
        if self.covariance_type not in _LEARNS:
            raise covariance.unknown_type(self.covariance_type)
        return _LEARNS[self.covariance_type]

    def _peak(self, n_seen: Floats | int) -> tuple[Floats | float, Floats]:
        """Give the log-density at the mean of a unit covariance, and any degrees of freedom."""
        return covariance.LOG_PEAK * n_seen, _NO_DOFS

    def _trust(
        self, weights: Floats, distances: Floats, n_seen: Floats | int
    ) -> tuple[Floats, Statistics]:
        """Give the weights with which rows enter the moments, and any further statistics."""
        return weights, {}

    def _stacked(self) -> Floats:
        return covariance.stack(self.covariance_type, self.covariances_, *self.means_.shape)

    def _whiteners(self) -> Floats:
        kind = self.covariance_type
        if kind in ("full", "tied") and self.means_.shape[1] > 1:
            return self._factorised()
        return covariance.whiten(covariance.stack(kind, self.covariances_, *self.means_.shape))

    @derived("covariances_")
    def _factorised(self) -> Floats:
        return covariance.whiten(self._stacked())

    def encode(self, X: Table) -> Floats:
        """Convert to floats, all of which are in the support."""
        return as_floats(X)

    def survey(self, X: Table) -> Statistics | None:
        """Measure the columns' changes, since a sample may miss all those of a quiet one."""
        if "means_" in vars(self) or is_given(self):
            return None
        changes = np.fmax(np.abs(np.diff(self.encode(X).T)), 0)
        return {"sum": changes.sum(axis=1), "count": np.count_nonzero(changes, axis=1)}

    def prepare(self, found: Statistics) -> None:
        """Note each column's usual change."""
        self.changes_ = found["sum"] / np.maximum(found["count"], 1)

    def _set_defaults(self, X: Floats, n_states: int) -> None:
        changes = np.zeros(X.shape[1]) if self.changes_ is None else self.changes_
        means, variances, self.floor_ = floors.measure(X, changes)
        kind = self.covariance_type
        self.covariances_ = covariance.from_variances(kind, variances, n_states, len(X))
        self.origins_ = means[None].repeat(n_states, axis=0)
        self.means_ = self.origins_.copy()
        self.prior_ = wishart.read(self, means, variances) or None

    def adopt_given(self) -> Self:
        """Also take moments about the given means, and keep the floor below given variances."""
        super().adopt_given()
        least = covariance.variances(self._stacked()).min(axis=0)
        self.origins_ = self.means_.copy()
        self.floor_ = np.minimum(vars(self).get("floor_", 1e-6 * least), least)
        return self

    def overlook_repeats(self, X: Floats) -> bool:
        """Let a value that a column repeats at scattered steps say nothing of the state."""
        values = np.array([*map(floors.scattered_value, X.T)])
        self.repeated_ = None if np.isnan(values).all() else values
        return self.repeated_ is not None

    def log_likelihood(self, X: Floats) -> Floats:
        """Give each row's log-density in each state, with its missing values integrated out."""
        X = X if self.repeated_ is None else np.where(self.repeated_ == X, np.nan, X)
        (peak, dofs), whiteners = self._peak(X.shape[1]), self._whiteners()
        out, has_gaps = log_kernel(X, self.means_, whiteners, peak, dofs)
        if has_gaps:
            rows = np.flatnonzero(np.isnan(np.einsum("td->t", X)))
            n_seen, squares, log_scales = self._partial_distances(X[rows], whiteners)
            if len(dofs):
                squares = (dofs + n_seen) * np.log1p(squares / dofs)
            out[rows] = (self._peak(n_seen)[0] + log_scales - squares / 2) * (n_seen > 0)
        return out

    def _partial_distances(self, X: Floats, whiteners: Floats) -> tuple[Floats, Floats, Floats]:
        """Count the values of rows with gaps, and give their squared distances and log-scales."""
        n_seen, found = (
            np.einsum("td->t", (X == X).astype(float)),
            np.empty((2, len(whiteners), len(X))),
        )
        for k, (mean, whitener) in enumerate(zip(self.means_, whiteners, strict=True)):
            found[:, k] = gaps.condition(X - mean, whitener)[:2]
        return n_seen[:, None], found[0].T, found[1].T

    def statistics(self, X: Floats, weights: Floats) -> Statistics:
        """Give the weighted moments, with gaps filled by their conditional expectations."""
        X = X if self.repeated_ is None else np.where(self.repeated_ == X, np.nan, X)
        stats = self._moments(X, weights)
        if not math.isnan(sum(stats["sums"][0].tolist())):
            return stats
        n_gaps = np.einsum("td->t", np.isnan(X).astype(float))
        whole, partial = n_gaps == 0, (n_gaps > 0) & (n_gaps < X.shape[1])
        stats = self._moments(X.compress(whole, axis=0), weights.compress(whole, axis=0))
        return add(stats, self._filled_moments(X[partial], weights[partial]))

    def _moments(self, X: Floats, weights: Floats) -> Statistics:
        full = self.covariance_type in ("full", "tied")
        mass, sums, squares = moments(X, weights, self.origins_, full)
        return {"mass": mass, "sums": sums, "squares": squares}

    def _filled_moments(self, X: Floats, weights: Floats) -> Statistics:
        whiteners, trusted, stats = self._whiteners(), weights, Statistics()
        if len(self._peak(1)[1]):
            n_seen, distances, _ = self._partial_distances(X, whiteners)
            trusted, stats = self._trust(weights, distances, n_seen)
        sums, squares = np.empty(self.means_.shape), np.empty(whiteners.shape)
        for k, shares in enumerate(gaps.relevant(weights).T):
            rows = np.flatnonzero(shares)
            part = gaps.condition(X[rows] - self.means_[k], whiteners[k], shares[rows])
            values = part.filled + (self.means_[k] - self.origins_[k])
            weighted = values.T * trusted[rows, k]
            products = weighted @ values if whiteners.shape[2] > 1 else (weighted * values.T).sum(1)
            sums[k], squares[k] = (
                weighted.sum(axis=1),
                products.reshape(squares[k].shape) + part.leftover,
            )
        return stats | {"mass": trusted.sum(axis=0), "sums": sums, "squares": squares}

    def solves_constraints(self) -> bool:
        """Tell that it does, by one conditional maximisation for each parameter."""
        return True

    def update(self, stats: Statistics) -> None:
        """Set the means and covariances. A state without any weight keeps its own."""
        if self.prior_ is not None:
            stats = add({"counts": stats["mass"]} | stats, self._imagined())
        mass, counts = stats["mass"], stats["counts" if "counts" in stats else "mass"]
        filled = None if counts[counts.argmin()] > EMPTY else counts > EMPTY
        if filled is not None:
            mass, counts = np.maximum(mass, 1e-300), np.maximum(counts, 1e-300)
        shift = stats["sums"] / mass[:, None]
        means, squared = self.origins_ + shift, _outer(shift, stats["squares"])
        scatter = stats["squares"] / mass[:, None, None] - squared
        if "means" in self.held_ or "means" in self.ties_:
            means, best = self._constrained_means(means, mass), means
            scatter += _outer(means - best, scatter)
        if counts is not mass:
            scatter *= (mass / counts)[:, None, None]
        if filled is not None:
            scatter = np.where(filled[:, None, None], scatter, self._stacked())
            if "means" not in self.ties_:
                means = np.where(filled[:, None], means, self.means_)
        kind = self.covariance_type
        self.covariances_ = covariance.estimate(self, kind, scatter, counts, self.floor_)
        self.means_ = means
        far = covariance.variances(squared - _FAR * scatter) > self.floor_
        if np.count_nonzero(far):
            self.origins_ = np.where(far, means, self.origins_)

    def _imagined(self) -> Statistics:
        """Give the prior as moments of rows, with a trace of mass for a state that has none."""
        rows = wishart.imagined(self, self.prior_ or {}, self.origins_)
        return rows | {"mass": rows["mass"] + _TRACE}

    def log_prior(self) -> float:
        """Give the log-density of the normal-Wishart prior, up to a constant."""
        if self.prior_ is None:
            return 0.0
        return wishart.log_density(self, self.prior_, self._whiteners())

    def prior_gradient(self) -> dict[str, Floats] | None:
        """Differentiate the prior as the likelihood of its imagined rows, unless it is another."""
        if type(self).log_prior is not Elliptical.log_prior:
            return None
        flat = {each.name: np.zeros(getattr(self, each.attribute).shape) for each in self.learns}
        return flat | Elliptical._slopes(self, self._imagined())

    def prior_centres(self) -> dict[str, Floats]:
        """Give the prior's means or else its scales, if each state has its own."""
        prior, n_states = self.prior_ or {}, len(self.means_)
        if len(prior.get("means", ())) == n_states:
            return {"means": prior["means"]}
        if len(prior.get("scales", ())) == n_states > 1:
            usual = prior["scales"] / prior.get("dofs", np.ones(1))[:, None, None]
            spherical = self.covariance_type == "spherical"
            return {"covariances": usual[:, 0, 0] if spherical else usual}
        return {}

    def complete_prior(self, counts: Floats) -> None:
        """Add a weak normal-Wishart prior in the units of the fit, where none was given."""
        self.prior_, self.origins_ = (
            wishart.complete(self, self._stacked(), counts),
            self.means_.copy(),
        )

    def _constrained_means(self, best: Floats, mass: Floats) -> Floats:
        """Give the allowed means that are nearest to the `best`, by generalised least squares."""
        curvature = mass[:, None, None] * covariance.precisions(self._stacked())
        gradient = (curvature @ (best - self.means_)[:, :, None])[:, :, 0]
        index = Coordinates(self, [_MEANS], by_state=True).index
        return self.means_ + newton_step(index, curvature, gradient)

    def expected_gradient(self, X: Floats, weights: Floats) -> dict[str, Floats]:
        """Differentiate by the means and covariances, from the moments."""
        return self._slopes(self.statistics(X, weights))

    def _slopes(self, stats: Statistics) -> dict[str, Floats]:
        mass, counts = stats["mass"], stats["counts" if "counts" in stats else "mass"]
        precisions, offsets = covariance.precisions(self._stacked()), self.means_ - self.origins_
        sums, squares = stats["sums"] - mass[:, None] * offsets, stats["squares"]
        if squares.shape[2] == 1:
            inverse = covariance.variances(precisions)[:, :, None]
            scatter = squares - (offsets * (sums + stats["sums"]))[:, :, None]
            slopes = (scatter * inverse - counts[:, None, None]) * inverse / 2
        else:
            scatter = (
                squares
                - offsets[:, :, None] * sums[:, None]
                - stats["sums"][:, :, None] * offsets[:, None]
            )
            slopes = (precisions @ scatter @ precisions - counts[:, None, None] * precisions) / 2
        slopes = covariance.unstack_slopes(self.covariance_type, slopes)
        return {
            "means": (precisions @ sums[:, :, None])[:, :, 0],
            "covariances": self.learns[1].range.pull_back(self.covariances_, slopes),
        }

    def collapsed(self, counts: Floats) -> Mask:
        """Mark the states whose variance has reached the floor, or is low on few steps."""
        return covariance.collapsed(self._stacked(), self.floor_, counts, 1)

    def _draw_noise(self, states: Ints, rng: np.random.Generator) -> Floats:
        return covariance.draw(self._stacked(), states, rng)

    def sample(self, states: Ints, rng: np.random.Generator) -> Floats:
        """Draw rows of shape (n_steps, n_features)."""
        return self.means_.take(states, axis=0) + self._draw_noise(states, rng)

    def _scale(self, column: int) -> Floats:
        return np.sqrt(covariance.variances(self._stacked())[:, column])


def _outer(vectors: Floats, like: Floats) -> Floats:
    """Give each vector's outer product, or only its diagonal if the stacked `like` has no more."""
    columns = vectors[:, :, None]
    return columns * (columns if like.shape[2] == 1 else vectors[:, None])
