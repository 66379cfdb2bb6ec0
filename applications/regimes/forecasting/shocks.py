"""The forecaster's shocks: Student's t with a wider side, since falls outrun rises.

References
----------
Hansen (1994), "Autoregressive conditional density estimation".
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, stdtr, stdtrit

from ..arrays import Floats


class SkewT(NamedTuple):
    """Two halves of a t, of scale ``1 + skew`` below and ``1 - skew`` above, with a mean of 0."""

    dof: float
    skew: float

    @property
    def _log_peak(self) -> float:
        half = self.dof / 2
        return float(gammaln(half + 0.5) - gammaln(half) - np.log(np.pi * self.dof) / 2)

    @property
    def _mode_per_skew(self) -> float:
        return float(4 * self.dof / (self.dof - 1) * np.exp(self._log_peak))

    @property
    def mode(self) -> float:
        """Where the halves meet."""
        return self.skew * self._mode_per_skew

    @property
    def variance(self) -> float:
        """The mean square."""
        return (1 + 3 * self.skew**2) * self.dof / (self.dof - 2) - self.mode**2

    def _halves(self, x: Floats) -> tuple[Floats, Floats]:
        """Give each value as a plain t, and the scale of its side."""
        offsets = x - self.mode
        scales = 1 - self.skew * np.sign(offsets)
        return offsets / scales, scales

    def log_density(self, x: Floats) -> Floats:
        """Give the log-density at each of `x`."""
        falls = np.log1p(self._halves(x)[0] ** 2 / self.dof)
        return np.asarray(self._log_peak - (self.dof + 1) / 2 * falls)

    def slopes(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Differentiate `log_density` by `x`, by the degrees of freedom and by the skew."""
        (t, scales), dof = self._halves(x), self.dof
        pulls = (dof + 1) * t / (dof + t * t)
        by_x = -pulls / scales
        by_peak = (digamma((dof + 1) / 2) - digamma(dof / 2) - 1 / dof) / 2
        mode_by_dof = self.mode * (by_peak - 1 / (dof * (dof - 1)))
        by_dof = by_peak + (pulls * t / dof - np.log1p(t * t / dof)) / 2 - by_x * mode_by_dof
        return by_x, by_dof, by_x * (np.abs(t) - self._mode_per_skew)

    def cdf(self, x: Floats) -> Floats:
        """Give the probability below each of `x`."""
        t, scales = self._halves(x)
        tails = scales * stdtr(self.dof, -np.abs(t))
        return np.asarray(np.where(t < 0, tails, 1 - tails))

    def quantile(self, shares: Floats) -> Floats:
        """Invert `cdf`."""
        below = shares < (1 + self.skew) / 2
        scales = np.where(below, 1 + self.skew, 1 - self.skew)
        t = stdtrit(self.dof, np.where(below, shares, 1 - shares) / scales)
        return np.asarray(self.mode + np.where(below, t, -t) * scales)

    def draw(self, rng: np.random.Generator, n: int) -> Floats:
        """Draw `n` shocks."""
        sides = np.where(rng.random(n) < (1 + self.skew) / 2, -1, 1)
        return np.asarray(self.mode + (sides - self.skew) * np.abs(rng.standard_t(self.dof, n)))
