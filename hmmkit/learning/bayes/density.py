"""The log-posterior of some components' free values, with the paths summed out."""

import numpy as np
from scipy.special import expit

from hmmkit.data.batch import Batch
from hmmkit.engine.arrays import Floats
from hmmkit.learning import steps
from hmmkit.learning.bayes.weak import Weak, in_domain, locate
from hmmkit.model.component import slots
from hmmkit.model.coordinates import Coordinates
from hmmkit.model.model import Model

_NUDGE = 1e-6  # Of a finite difference, in a value's own scale.
_SOFTNESS = 0.1  # The width over which a value bends into its limits, in that scale too.


class Density:
    """A function of a point without bounds, which moves the model there.

    A point is the unconstrained numbers, except near a parameter's `limits`.
    """

    def __init__(self, model: Model, chosen: list[bool], batch: Batch, prior: Weak) -> None:
        self.model, self.batch, self.prior = model, batch, prior
        self.parts = locate(model, chosen)
        ends = np.cumsum([0, *(part.size for part in self.parts)])
        self.spans = [*map(slice, ends[:-1], ends[1:])]
        self.origin = np.hstack([part.free_numbers() for part in self.parts])
        self.low, self.high = np.hstack([*map(_limits, self.parts)])
        self.stretch = np.hstack([*map(_stretch, self.parts)]) * prior.own
        self.uniform = [in_domain(part, "probability", "simplex").any() for part in self.parts]
        self.names = {(id(s.owner), s.parameter.name): n for n, s in slots(model.emission).items()}

    def _bend(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        """Give the numbers, their derivatives by the point, and those of the derivatives' logs."""
        width = _SOFTNESS * self.prior.scales
        below, above = (self.low - point) / width, (point - self.high) / width
        numbers = point + width * (np.logaddexp(0, below) - np.logaddexp(0, above))
        below, above = expit(-below), expit(-above)
        slopes = below * above * -np.expm1((self.low - self.high) / width)
        return numbers, slopes, (above - below) / width

    def move(self, point: Floats) -> Floats:
        """Set the model's parameters, and give their numbers."""
        numbers = self._bend(point)[0]
        for part, span in zip(self.parts, self.spans, strict=True):
            part.shift(part.spread((numbers - self.origin)[span]))
        return numbers

    @np.errstate(all="ignore")
    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Give the log-density and its gradient; -inf where the model is not valid."""
        try:
            height, slopes = self._at(self.move(point))
        except (ValueError, ArithmeticError):
            return -np.inf, np.zeros(len(point))
        _, rates, bends = self._bend(point)
        height, slopes = height + np.log(rates).sum(), slopes * rates + bends
        return (height, slopes) if np.isfinite(height + slopes.sum()) else (-np.inf, 0 * point)

    def _at(self, numbers: Floats) -> tuple[float, Floats]:
        model, offsets = self.model, numbers - self.prior.centre
        height, (by_chain, by_emission) = steps.gradient(model, self.batch, 1)
        pull = self.prior.precision @ offsets
        height += model.chain.log_prior() + model.emission.log_prior()
        height, slopes = (
            height + float(self.stretch @ numbers - offsets @ pull / 2),
            self.stretch - pull,
        )
        for part, span, uniform in zip(self.parts, self.spans, self.uniform, strict=True):
            owner = part.component
            names = [slot.parameter.name for slot in part.slots]
            slopes[span] += part.gradient(
                by_chain
                if owner is model.chain
                else {name: by_emission[self.names[id(owner), name]] for name in names}
            )
            if uniform:
                volume, by_volume = _volume(part)
                height, slopes[span] = height + volume, slopes[span] + by_volume
            if self.prior.own[span].any():
                slopes[span] += self._prior_slopes(part, span, numbers)
        return height, slopes

    def _prior_slopes(self, part: Coordinates, span: slice, numbers: Floats) -> Floats:
        if (exact := part.component.prior_gradient()) is not None:
            return part.gradient(exact)
        level, slopes = part.component.log_prior(), np.zeros(part.size)
        here, nudges = (numbers - self.origin)[span], np.diag(_NUDGE * self.prior.scales[span])
        for i in range(part.size):
            part.shift(part.spread(here + nudges[i]), limited=False)
            slopes[i] = (part.component.log_prior() - level) / nudges[i, i]
        part.shift(part.spread(here))
        return slopes


def _limits(part: Coordinates) -> Floats:
    """Give each free value's least and largest number."""
    ends = np.tile([[-np.inf], [np.inf]], part.size)
    for slot in part.slots:
        parameter = slot.parameter
        if parameter.limits is not None and parameter.domain not in ("simplex", "covariance"):
            marks = part.table([np.full(s.values.shape, s is slot) for s in part.slots])
            ends[:, part.gather(marks) > 0] = parameter.range.link(np.c_[[*parameter.limits]])
    return ends


def _stretch(part: Coordinates) -> Floats:
    """Give the log-Jacobian of positive values and covariances, which is linear, by its slopes."""
    slopes = []
    for slot in part.slots:
        domain, shape = slot.parameter.domain, slot.values.shape
        slope = (shape[-1] + 1) * np.eye(shape[-1]) if domain == "covariance" else 0
        slopes.append(np.zeros(shape) + slope + (domain == "positive"))
    return part.gather(part.table(slopes)) / part.gather(np.ones(part.index.shape))


def _volume(part: Coordinates) -> tuple[float, Floats]:
    """Give the log-Jacobian of probabilities and its gradient. Shared values count once."""
    total, slopes = 0.0, {}
    for slot, free in zip(part.slots, part.arrays(part.movable).values(), strict=True):
        values, parameter, owner = slot.values, slot.parameter, slot.owner
        slopes[parameter.name] = np.zeros(values.shape)
        if parameter.domain in ("probability", "simplex"):
            counts = free / owner.pooled(parameter.name, np.ones(values.shape))
            single = parameter.domain == "probability"
            sizes = np.where(free, values * (1 - values) if single else values, 1)
            total += float(np.vdot(counts, np.log(sizes)))
            by_values = counts * (1 - 2 * values if single else 1) / sizes
            held = owner.held_.get(parameter.name)
            slopes[parameter.name] = parameter.range.pull_back(values, by_values, held)
    return total, part.gradient(slopes)
