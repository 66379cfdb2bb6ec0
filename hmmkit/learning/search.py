"""Finding the best optimum: racing varied starts, and splitting and merging the leader's states."""

import math
from itertools import islice

import numpy as np

from hmmkit.data.batch import Batch
from hmmkit.learning.moves import Move, Moves
from hmmkit.learning.problem import Problem
from hmmkit.learning.progress import Progress
from hmmkit.learning.race import Race
from hmmkit.learning.starts import Start, Starts
from hmmkit.model.model import Model

_ROUND, _MOST_STARTS = 4, 24
CLEAR = 10.0  # Nats by which an optimum must lead to leave no doubt.
STEPS_PER_MOVE = 12  # With fewer for each pair of states, most moves are seen once or never.
_AMBIGUOUS = 0.2  # The share of the steps on which two paths from the posterior differ.
# Nanoseconds of passes, by `_work`, after which only promising moves are tried, and then none.
_BUDGET, _UTMOST = 3e9, 3e11


class Search:
    """A search on a sample, from a plain model without constraints."""

    def __init__(
        self,
        problem: Problem,
        model: Model,
        sample: Batch,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.problem, self.sample, self.rng = problem, sample, rng
        self.starts = Starts(problem, model, sample)
        self.n_states, self.nanoseconds = model.n_states, model.emission.nanoseconds
        self.secure = False  # Whether every move from the leader would clearly lose.
        self.ambiguous = False
        self.race = Race(sample, self.n_states, self._price, progress, problem.n_jobs)

    def _price(self, model: Model) -> float:
        """Give BIC's price for a model's size, if the number of states is to be found."""
        if self.problem.states is not None:
            return 0.0
        return model.n_parameters() * math.log(self.sample.n_steps) / 2

    def _work(self) -> float:
        """Estimate the nanoseconds of a pass. A clock would tie the result to the machine."""
        per_value = self.nanoseconds + 2 + self.n_states / 8
        return 1e5 + self.sample.n_steps * self.n_states * per_value

    def _affords(self, passes: int, budget: float = _BUDGET) -> bool:
        return (self.race.passes + passes) * self._work() < budget

    def _enter(self, starts: list[Start]) -> bool:
        most = min(max(int(_BUDGET / 4 / self._work()), 18), 100, self.problem.max_iter)
        improved = self.race.enter(starts, self.rng, most, self._work() - 1e5)
        self.n_states = self.race.best.run.model.n_states
        return improved

    def run(self, so_far: Model | None = None) -> Race:
        """Search from scratch, or only around an earlier result."""
        starts = self.starts.varied(self.n_states)
        if self.problem.n_init is not None:
            self._enter(list(islice(starts, self.problem.n_init)))
            return self.race
        if so_far is not None:
            self._enter([lambda _: so_far.copy()])
            self._improve()
            if self.n_states > 2:  # Fewer have no pair to merge beside the one to split.
                return self.race
        if self.problem.states is None:
            self._enter([next(starts)])
            self._improve(thorough=False)
            starts = self.starts.varied(self.n_states)
        size, improved_from = next((n for n in (_ROUND, 2) if self._affords(40 * n)), 1), -math.inf
        for raced in range(size, _MOST_STARTS + 1, size):
            self._enter(list(islice(starts, size)))
            if not self._agreed() and self.race.best.score > improved_from + self.race.same:
                self._improve()
                improved_from = self.race.best.score
            if self._is_settled(raced) or not self._affords(40 * size):
                break
        return self.race

    def _agreed(self) -> bool:
        """Tell whether enough runs have reached the leader's optimum."""
        return sum(loss < self.race.same for loss in self.race.losses()) >= 3 + 2 * self._doubt()

    def _doubt(self) -> int:
        """Count signs of a rugged likelihood: close rivals, overlapping states, and few steps."""
        close = sum(self.race.same <= loss < CLEAR for loss in self.race.losses())
        return (
            close + self.ambiguous + 2 * (self.sample.n_steps < STEPS_PER_MOVE * self.n_states**2)
        )

    def _is_settled(self, raced: int) -> bool:
        """Tell whether more starts are unlikely to do better."""
        enough = self.secure or raced >= 2 * _ROUND
        return (self._agreed() or (enough and not self._doubt())) and self.race.best.sound

    def _improve(self, thorough: bool = True) -> None:
        """Split and merge the leader's states for as long as that helps."""
        # With more parameters than steps, some move always gains by fitting the noise better.
        overfit = self.race.best.run.model.n_parameters() > self.sample.n_steps
        budget = _BUDGET if overfit else _UTMOST
        while (self.problem.states is None or self.n_states > 2) and self._affords(40, budget):
            try:
                with np.errstate(all="ignore"):
                    moves = Moves(self.starts, self.race.best.run.model, self.rng)
            except (ValueError, IndexError):  # A plugin that cannot take two of its states.
                return
            self.ambiguous = moves.ambiguity > _AMBIGUOUS
            batches = self._batches(moves, thorough)
            if not any(self._enter([*map(moves.start, batch)]) for batch in batches):
                return

    def _batches(self, moves: Moves, thorough: bool) -> list[list[Move]]:
        """Order the moves that are worth a try; each batch is raced together."""
        batches = []
        if self.problem.states is None:
            model = self.race.best.run.model
            price = self._price(model) * (2 - 1 / model.n_states) / model.n_states
            batches += [[move] for move in moves.resizings(price) if move.promise > -price]
        if len((together := moves.all_that_promise()).splits) > 1:
            batches.append([together])
        swaps = moves.swaps()
        if swaps and swaps[0].promise > 0:
            batches.append([swaps.pop(0)])
        # The scores leave out what the other states gain by adapting, which grows with their size.
        margin = 5 * (CLEAR + self.race.best.run.model.emission.n_parameters() / self.n_states)
        self.secure = not batches and all(swap.promise < -margin for swap in swaps)
        close = [swap for swap in swaps if swap.promise > -margin]
        if thorough:
            batches += [swaps[:3] if self._doubt() and self._affords(40) else close[:3], close[3:6]]
        return [batch for batch in batches if batch]
