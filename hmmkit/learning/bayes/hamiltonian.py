"""Hamiltonian Monte Carlo with a dense metric, which starts from the curvature at the mode.

References
----------
Neal (2011). MCMC using Hamiltonian dynamics.
"""

import math
from collections.abc import Callable

import numpy as np

from hmmkit.engine.arrays import Floats

# Gives the log-density at a point, and its gradient.
Target = Callable[[Floats], tuple[float, Floats]]

_ROUNDS = 15
_ACCEPTANCE = 0.8
# About a quarter turn, which takes a normal distribution to an independent point.
_SHORTEST, _LONGEST, _MOST_LEAPS = 1.0, 2.2, 16
_ADAPTATIONS = (0.35, 0.7)  # The shares of the warm-up after which the metric is measured again.


def approximate(target: Target, point: Floats, axes: Floats) -> tuple[Floats, Floats]:
    """Find the mode by Newton's method, and axes that are one standard deviation long there.

    The gradient is differenced over whole axes, which averages over any kinks.
    """
    height, slopes = target(point)
    for _ in range(_ROUNDS):
        ends = [(target(point - axis), target(point + axis)) for axis in axes.T]
        if not (valid := np.isfinite([a[0] + b[0] for a, b in ends])).all():
            axes = axes * np.where(valid, 1, 0.2)
            continue
        bends = np.array([a[1] - b[1] for a, b in ends]) @ axes / 2
        values, vectors = np.linalg.eigh((bends + bends.T) / 2)
        values = np.abs(values).clip(0.04, 1e4)
        axes = axes @ vectors / np.sqrt(values)
        step, before = axes @ (slopes @ axes), height
        for size in 0.3 ** np.arange(6):
            if (found := target(point + size * step))[0] > height:
                point, (height, slopes) = point + size * step, found
                break
        if height - before < 0.1 and 0.4 < values.min() <= values.max() < 2.5:
            break
    return point, axes


class Hamiltonian:
    """One chain, which tunes its step and its metric over its first `n_warmup` steps."""

    def __init__(
        self, target: Target, mode: Floats, axes: Floats, n_warmup: int, rng: np.random.Generator
    ) -> None:
        self.target, self.axes, self.n_warmup, self.rng = target, axes, n_warmup, rng
        self.size, self.n_steps, self._visited = len(mode) ** -0.25, 0, list[Floats]()
        near = mode + axes @ rng.standard_normal(len(mode))
        self.point = near if target(near)[0] > -np.inf else mode

    @np.errstate(all="ignore")
    def step(self) -> Floats:
        """Take a step, and give the point. The target may have changed since the last."""
        rng, axes, point = self.rng, self.axes, self.point
        height, slopes = self.target(point)
        momentum, size = rng.standard_normal(len(point)), self.size * rng.uniform(0.6, 1.2)
        energy = momentum @ momentum / 2 - height
        for _ in range(min(math.ceil(rng.uniform(_SHORTEST, _LONGEST) / size), _MOST_LEAPS)):
            momentum = momentum + size / 2 * (slopes @ axes)
            point = point + size * (axes @ momentum)
            height, slopes = self.target(point)
            if height == -np.inf:
                break
            momentum = momentum + size / 2 * (slopes @ axes)
        gain = float(energy - (momentum @ momentum / 2 - height))
        chance = math.exp(min(gain, 0)) if gain == gain else 0.0
        if rng.random() < chance:
            self.point = point
        if self.n_steps < self.n_warmup:
            self._adapt(chance)
        return self.point

    def _adapt(self, chance: float) -> None:
        self.n_steps += 1
        self._visited.append(self.point)
        self.size *= math.exp((chance - _ACCEPTANCE) / len(self._visited) ** 0.6)
        if self.n_steps in (int(share * self.n_warmup) for share in _ADAPTATIONS):
            white = np.linalg.solve(self.axes, (self._visited - np.mean(self._visited, axis=0)).T)
            # The present metric counts as a few points for each value.
            n, trust = len(white), 10 + 3 * len(white)
            spread = (white @ white.T + trust * np.eye(n)) / (len(self._visited) + trust)
            self.axes, self._visited = self.axes @ np.linalg.cholesky(spread), []
