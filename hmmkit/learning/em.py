"""Expectation-maximisation whose objective never falls, accelerated by SQUAREM.

References
----------
Varadhan and Roland (2008). Simple and globally convergent methods for accelerating the convergence
of any EM algorithm.
"""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from hmmkit.engine import ImpossibleSequenceError
from hmmkit.engine.arrays import Floats
from hmmkit.learning import steps
from hmmkit.model.component import Statistics, walk
from hmmkit.model.model import Model

Expect = Callable[[Model], Statistics]

_ROUNDING = 1e-12  # Of the objective.
# An M-step that is itself a numerical step may overshoot. It is then cut to this, so many times.
_SHORTENING, _MOST_SHORTENINGS = 0.3, 6


class Run:
    """One run of EM, which can be paused and resumed.

    Attributes
    ----------
    model : Model
        The best so far; `stats` and `objective` belong to it.
    history : list of float
        The objective after each pass over the data.
    gain : float
        Of the last round of up to three passes.
    """

    def __init__(self, model: Model, expect: Expect, earlier: Sequence[float] = ()) -> None:
        self.expect, self.model, self.stats = expect, model, expect(model)
        self.objective = steps.objective(model, self.stats)
        self.converged, self.gain, self._reach = False, math.inf, 4.0
        # The search's passes belong to this run only if they saw the same data and model.
        same = len(earlier) and math.isclose(earlier[-1], self.objective, rel_tol=1e-10)
        self.history = [min(h, self.objective) for h in earlier[:-1]] if same else []
        self.history.append(self.objective)

    def _try(self, model: Model, slack: float = 0.0) -> float:
        """Take a pass, move to the model unless it is worse, and give what it would gain."""
        try:
            stats = self.expect(model)
            height = steps.objective(model, stats)
        except ImpossibleSequenceError:  # A numerical step can move a support off a value.
            height = -math.inf
        gain = height - self.objective
        if gain >= -slack:
            self.model, self.stats, self.objective = model, stats, max(height, self.objective)
        self.history.append(self.objective)
        return gain

    def _updated(self) -> Model:
        model = self.model.copy()
        steps.maximize(model, steps.copied(self.stats))
        return model

    def step(self, max_iter: int) -> None:
        """Take one step of EM, and shorten it until it climbs."""
        model, slack = self._updated(), _ROUNDING * abs(self.objective)
        for _ in range(min(_MOST_SHORTENINGS, max_iter - len(self.history))):
            if self._try(model, slack) >= -slack:
                return
            model.move_toward(self.model, 1 - _SHORTENING)

    def run_plain(self, max_iter: int) -> None:
        """Take exactly the textbook's steps."""
        while len(self.history) < max_iter:
            self.step(max_iter)

    def run(self, max_iter: int, tolerance: float) -> None:
        """Climb until a round gains less than `tolerance` nats."""
        tolerance = max(tolerance, _ROUNDING * abs(self.objective))
        while self.gain >= tolerance and len(self.history) < max_iter:
            start, height = self.model, self.objective
            self.step(max_iter)
            whole_round = self.objective - height < tolerance / 100
            if not whole_round and len(self.history) + 2 <= max_iter:
                whole_round = self._jump(start)
                if not whole_round and len(self.history) < max_iter:
                    self.step(max_iter)
                    whole_round = True
            if whole_round:
                self.gain = self.objective - height
        self.converged = self.gain < tolerance

    def _jump(self, start: Model) -> bool:
        """Extrapolate from two steps and take a third. Only that one need be a valid model."""
        trial, n_passes = self._updated(), len(self.history)
        length = _extrapolate(start, self.model, trial, self._reach)
        self.history.append(self.objective)
        try:
            with np.errstate(all="ignore"):
                steps.maximize(trial, self.expect(trial))
                climbed = self._try(trial) >= 0
        except (ValueError, ArithmeticError):
            climbed = False
            del self.history[n_passes + 1 :]
        self._reach = (
            self._reach * (3 if length == self._reach else 1) if climbed else max(length / 4, 2.0)
        )
        return climbed

    def finish(self) -> Model:
        """Give the model. If the last pass was not the end, its M-step is still to be taken."""
        return self.model if self.converged else self._updated()


def _arrays(model: Model) -> list[Floats]:
    parts = model.chain, *walk(model.emission)
    return [getattr(part, each.attribute) for part in parts for each in part.declared()]


@np.errstate(all="ignore")
def _extrapolate(first: Model, second: Model, third: Model, reach: float) -> float:
    """Move the last of three successive models further, and give the step's length."""
    triples = [
        (a, b, c)
        for a, b, c in zip(*map(_arrays, (first, second, third)), strict=False)
        if type(c) is np.ndarray and c.size and np.shape(a) == np.shape(b) == c.shape
    ]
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
