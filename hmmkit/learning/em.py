"""Expectation-maximisation, accelerated by Varadhan and Roland's SQUAREM."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from hmmkit.component import Statistics
from hmmkit.emissions.base import copied
from hmmkit.engine.arrays import Floats
from hmmkit.model import Model

Expect = Callable[[Model], Statistics]

_ROUNDING = 1e-12


class _Point(NamedTuple):
    model: Model
    stats: Statistics
    objective: float


class Climb:
    """One run of EM, which can be paused and resumed. Its objective never falls."""

    def __init__(self, model: Model, expect: Expect, earlier: Sequence[float] = ()) -> None:
        self.expect = expect
        self.history: list[float] = []
        self.converged = False
        self.gain = math.inf
        self._reach = 4.0
        point = self._evaluate(model)
        # The search's passes belong to this run only if they saw the same data and model.
        if earlier and math.isclose(earlier[-1], point.objective, rel_tol=1e-10):
            self.history = [min(height, point.objective) for height in earlier[:-1]]
        self._move_to(point)

    def _evaluate(self, model: Model) -> _Point:
        stats = self.expect(model)
        return _Point(model, stats, model.objective(stats))

    def _move_to(self, point: _Point | None) -> None:
        """Record a pass, which ended at `point` or else was spent in vain."""
        if point is not None:
            self.model, self.stats, self.objective = point
        self.history.append(self.objective)

    def _updated(self, model: Model, stats: Statistics) -> Model:
        model = model.copy()
        model.update(copied(stats))
        return model

    def run_plain(self, max_iter: int) -> None:
        """Take exactly the textbook's steps."""
        while len(self.history) < max_iter:
            self.model.update(self.stats)
            point = self._evaluate(self.model)
            if 0 < self.objective - point.objective < _ROUNDING * abs(self.objective):
                point = point._replace(objective=self.objective)
            self._move_to(point)

    def run(self, max_iter: int, tolerance: float) -> None:
        """Climb until a round of up to three passes gains less than `tolerance` nats."""
        tolerance = max(tolerance, _ROUNDING * abs(self.objective))
        while self.gain >= tolerance and len(self.history) < max_iter:
            start, height = self.model, self.objective
            self._step(max_iter)
            whole_round = self.objective - height < tolerance / 100
            if not whole_round and len(self.history) + 2 <= max_iter:
                whole_round = self._jump(start)
                if not whole_round and len(self.history) < max_iter:
                    self._step(max_iter)
                    whole_round = True
            if whole_round:
                self.gain = self.objective - height
        self.converged = self.gain < tolerance

    def _step(self, max_iter: int) -> None:
        model = self._updated(self.model, self.stats)
        # An M-step that is itself a numerical step may overshoot; then it is shortened.
        for _ in range(min(4, max_iter - len(self.history))):
            point = self._evaluate(model)
            self._move_to(point if point.objective >= self.objective else None)
            if point.objective >= self.objective - _ROUNDING * abs(self.objective):
                return
            for new, old in zip(_arrays(model), _arrays(self.model), strict=True):
                new += 0.7 * (old - new)

    def _jump(self, start: Model) -> bool:
        """Extrapolate from two steps and take a third. Only that one need be a valid model."""
        trial = self._updated(self.model, self.stats)
        triples = zip(_arrays(start), _arrays(self.model), _arrays(trial), strict=False)
        length = _extrapolate(
            [t for t in triples if t[0].shape == t[1].shape == t[2].shape and t[0].size],
            self._reach,
        )

        self._move_to(None)
        try:
            with np.errstate(all="ignore"):
                trial.update(self.expect(trial))
                self._move_to(None)
                point = self._evaluate(trial)
        except (ValueError, ArithmeticError):
            point = None
        if point is None or not point.objective >= self.objective:
            self._reach = max(length / 4, 2.0)
            return False
        self.history.pop()
        self._move_to(point)
        self._reach *= 3 if length == self._reach else 1
        return True

    def finish(self) -> Model:
        """Give the model. If the last pass was not the end, its M-step is still to be taken."""
        if not self.converged:
            self.model.update(self.stats)
        return self.model


@np.errstate(all="ignore")
def _extrapolate(triples: list[tuple[Floats, Floats, Floats]], reach: float) -> float:
    """Move the last of each three successive arrays further, and give the step's length."""
    a, b, c = (np.concatenate(arrays, axis=None) for arrays in zip(*triples, strict=True))
    bounds = [0, *accumulate(last.size for _, _, last in triples)]
    move = b - a
    bend = c - b - move
    # Each array gives the slowest direction's step length in its own unit.
    ratios = np.add.reduceat(move * move, bounds[:-1]) / np.add.reduceat(bend * bend, bounds[:-1])
    lengths = sorted(math.sqrt(ratio) for ratio in ratios.tolist() if 0 < ratio < math.inf)
    length = min(max(lengths[len(lengths) // 2], 1.0), reach) if lengths else 1.0
    jumped = c + (length - 1) * (2 * move + (length + 1) * bend)
    np.maximum(jumped, c / 20, out=jumped, where=np.minimum(b, c) > 0)
    for (_, _, last), (begin, end) in zip(triples, pairwise(bounds), strict=True):
        last[...] = jumped[begin:end].reshape(last.shape)
    return length


def _arrays(model: Model) -> list[Floats]:
    parts = model.chain._float_arrays() + model.emission._float_arrays()
    return [getattr(owner, name) for owner, name in parts]
