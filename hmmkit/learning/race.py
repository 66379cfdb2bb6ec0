"""Running EM from many starts at once, and dropping those that fall far behind."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hmmkit.data.batch import Batch
from hmmkit.engine.threads import for_each
from hmmkit.learning import steps
from hmmkit.learning.collapse import has_collapsed
from hmmkit.learning.em import Run
from hmmkit.learning.progress import Progress
from hmmkit.learning.starts import Start
from hmmkit.model.model import Model

_LEG = 6  # Passes between two comparisons.
_PATIENCE = 30  # EM can rest on a plateau, so a run goes on while so many rounds could catch up.
_KEPT = 12
_THREADED_WORK = 2e5  # Nanoseconds. Shorter passes are mostly Python, where threads only queue.


class Entry(NamedTuple):
    """A run, ranked first by whether all its states are sound."""

    sound: bool
    score: float
    run: Run


class Race:
    """The runs on a sample, the best first. `price` is what a model's size costs in nats."""

    def __init__(
        self,
        sample: Batch,
        n_states: int,
        price: Callable[[Model], float],
        progress: Progress,
        n_jobs: int | None,
    ) -> None:
        self.sample, self.price, self.n_jobs = sample, price, n_jobs
        self.expect = progress.watch(
            partial(steps.expect, batch=sample, n_jobs=n_jobs), "Searching"
        )
        # Nats within which two optima count as one. With many states EM's last ones come slowly.
        self.same = min(max(2e-4 * sample.n_steps, 0.02), max(0.3, (n_states / 30) ** 2))
        self.entries: list[Entry] = []
        self.passes = 0

    @property
    def best(self) -> Entry:
        """The leader."""
        return self.entries[0]

    def losses(self) -> list[float]:
        """Give how far each run that is as sound as the leader lies behind it."""
        return [self.best.score - e.score for e in self.entries if e.sound == self.best.sound]

    def _entry(self, run: Run) -> Entry:
        sound = not has_collapsed(run.model, run.stats, self.sample)
        return Entry(sound, run.objective - self.price(run.model), run)

    def _begin(self, task: tuple[Start, np.random.Generator]) -> Run | ValueError:
        try:
            return Run(task[0](task[1]), self.expect)
        except ValueError as error:  # It may rule out the data, or leave a plugin's state empty.
            return error

    def _advance(self, most: int, run: Run) -> Entry | ValueError:
        try:
            run.run(min(len(run.history) + _LEG, most), self.same / 15)
            return self._entry(run)
        except ValueError as error:
            return error

    @np.errstate(all="ignore")
    def enter(
        self, starts: Sequence[Start], rng: np.random.Generator, most: int, work: float
    ) -> bool:
        """Race starts for `most` passes of `work` nanoseconds, and tell if the lead grew."""
        before = self.best[:2] if self.entries else (False, -math.inf)
        n_jobs = self.n_jobs if work >= _THREADED_WORK else 1
        found: list[Run | Entry | ValueError] = []

        def keep(_: object, result: Run | Entry | ValueError) -> None:
            found.append(result)

        for_each(self._begin, [*zip(starts, rng.spawn(len(starts)), strict=True)], keep, n_jobs)
        running = runs = [run for run in found if isinstance(run, Run)]
        while running:
            found.clear()
            for_each(partial(self._advance, most), running, keep, n_jobs)
            latest = [entry for entry in found if isinstance(entry, Entry)]
            self.entries = latest + [entry for entry in self.entries if entry.run not in running]
            self.entries.sort(key=lambda entry: (not entry.sound, -entry.score))
            running = [entry.run for entry in latest if self._has_hope(entry, most)]
        if not self.entries:
            raise next(error for error in found if isinstance(error, ValueError))
        self.passes += sum(len(run.history) for run in runs)
        del self.entries[_KEPT:]
        return (self.best.sound, self.best.score - self.same) > before

    def _has_hope(self, entry: Entry, most: int) -> bool:
        run = entry.run
        if run.converged or len(run.history) >= most:
            return False
        return (entry.sound, entry.score + _PATIENCE * run.gain) >= self.best[:2]
