"""Finding the best optimum: racing varied starts, and regrouping the winner's states."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import numpy as np

from hmmkit.data.batch import Batch, merge
from hmmkit.engine.threads import for_each
from hmmkit.learning.data import Data
from hmmkit.learning.em import Climb, Expect
from hmmkit.learning.guesses import Guess, Guesses
from hmmkit.learning.progress import Progress
from hmmkit.model import Model

_ROUND, _MOST_STARTS = 4, 24
_CLEAR = 10.0  # Nats by which an optimum must lead on a sample to be sure of leading on all.
_RACE_PASSES = 100
_THREADED_WORK = 2e5  # Nanoseconds. Shorter passes are mostly Python, where threads only queue.


@dataclass
class Search:
    """A search from an initialized model with a plain chain; `n_init` is None for "auto"."""

    model: Model
    n_init: int | None
    keep_moves: bool
    max_iter: int
    rng: np.random.Generator
    progress: Progress
    n_jobs: int | None
    _climbs: list[Climb] = field(default_factory=list)
    _same: float = 0.0  # Nats within which two optima count as one.

    def finalists(self, data: Data, sample: Batch) -> list[Climb]:
        """Search on a sample, and give the climbs that may be best on all the data."""
        climbs = self._on(sample)
        found = climbs[:1]
        if sample.n_steps < data.n_steps:
            losses = [climbs[0].objective - climb.objective for climb in climbs]
            found += [c for c, loss in zip(climbs, losses, strict=True) if 1 < loss < _CLEAR][:1]
            # A sample can miss a rare state altogether.
            if self.n_init is None and (odd := data.oddities(found[0].model, sample)) is not None:
                found.append(self._on(merge([sample, odd]), found[0].model)[0])
        return found

    def _on(self, sample: Batch, so_far: Model | None = None) -> list[Climb]:
        """Give the climbs on a sample, the best first."""
        guesses = Guesses(self.model, sample, self.keep_moves)
        expect = self.progress.watch(partial(Model.expect, batch=sample, n_jobs=1), "Searching")
        values = sample.n_steps * self.model.n_states
        threaded = values * (self.model.emission._ns_per_value + 3) >= _THREADED_WORK
        race = partial(self._race, expect, self.n_jobs if threaded else 1)
        starts, self._climbs = guesses.starts(), []
        self._same = float(np.clip(2e-4 * sample.n_steps, 0.02, 0.3))
        first = [*islice(starts, self.n_init or _ROUND)]
        race(first if so_far is None else [lambda _: so_far.copy(), *first[1:]])
        if self.n_init is not None:
            return self._climbs

        regrouped = -np.inf
        for raced in range(_ROUND, _MOST_STARTS + 1, _ROUND):
            best = self._climbs[0].objective
            agreeing = self._agreeing()
            while (
                agreeing < _ROUND
                and (self.model.n_states > 2 or so_far)
                and best > regrouped + self._same
            ):
                race(guesses.regroupings(self._climbs[0].model, self.rng), keep=3)
                regrouped, best = best, self._climbs[0].objective
            if so_far is not None or raced == _MOST_STARTS or self._is_settled(raced, sample):
                break
            race([*islice(starts, _ROUND)])
        return self._climbs

    def _agreeing(self) -> int:
        """Count the climbs that have reached the best optimum."""
        return sum(self._climbs[0].objective - c.objective < self._same for c in self._climbs)

    def _is_settled(self, raced: int, sample: Batch) -> bool:
        """Tell whether more starts are unlikely to do better."""
        losses = [self._climbs[0].objective - climb.objective for climb in self._climbs]
        close = sum(self._same <= loss < _CLEAR for loss in losses)
        # Close rivals, or few steps for each move, mean a rugged likelihood that may hide a peak.
        doubt = close + 2 * (sample.n_steps < 12 * self.model.n_states**2)
        return self._agreeing() >= 3 + 2 * doubt or (not doubt and raced >= 2 * _ROUND)

    def _race(
        self, expect: Expect, n_jobs: int | None, guesses: Sequence[Guess], keep: int | None = None
    ) -> None:
        """Climb from all the guesses, or from the `keep` that start highest."""
        first, running = not self._climbs, []

        def begin(entry: tuple[int, np.random.Generator]) -> Climb | None:
            try:
                return Climb(guesses[entry[0]](entry[1]), expect)
            except ValueError:
                if first and not entry[0]:
                    raise
                return None  # A guess may rule out the data, or leave a plugin's state empty.

        def advance(passes: int, climb: Climb) -> bool:
            try:
                climb.run(min(passes, self.max_iter), self._same / 15)
            except ValueError:
                return False
            return not climb.converged

        def enter(entry: object, climb: Climb | None) -> None:
            if climb is not None:
                running.append(climb)
                running.sort(key=lambda climb: -climb.objective)
                del running[keep or len(running) :]

        with np.errstate(all="ignore"):
            for_each(begin, [*enumerate(self.rng.spawn(len(guesses)))], enter, n_jobs)
            self._climbs += running
            for passes in range(7, _RACE_PASSES + 1, 6):
                going: list[bool] = []
                for_each(partial(advance, passes), running, lambda _, on: going.append(on), n_jobs)  # noqa: B023
                best = max(climb.objective for climb in self._climbs)
                # EM can rest on a plateau, so a start is dropped only once it is far behind.
                running = [
                    climb
                    for climb, on in zip(running, going, strict=True)
                    if on and climb.objective + 30 * climb.gain > best
                ]
        self._climbs.sort(key=lambda climb: -climb.objective)
        del self._climbs[_MOST_STARTS // 2 :]
