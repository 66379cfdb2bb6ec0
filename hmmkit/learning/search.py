"""Finding the best optimum: racing varied starts, and then regrouping the winner's states."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from hmmkit.batch import Batch
from hmmkit.chains.markov import Markov
from hmmkit.clustering import cluster, standardise
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.engine.threads import for_each
from hmmkit.learning.em import Climb, Expect
from hmmkit.learning.labelled import count_moves
from hmmkit.model import Model

Guess = Callable[[np.random.Generator], Model]

_ROUND, _MOST_STARTS = 4, 24
_AGREEING = 3  # The search ends once this many starts have found the best optimum.
_SAME = 0.2  # Nats within which two optima count as one.
_RACE_PASSES, _RACE_GAIN = 100, 0.01
_WINDOWS = (12, 40, 5)


class Search:
    """A search on a sample of the data, from an initialized model with a plain chain."""

    def __init__(
        self,
        model: Model,
        sample: Batch,
        expect: Expect,
        max_iter: int,
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> None:
        self.model, self.sample, self.expect = model, sample, expect
        self.rng, self.n_jobs, self.passes = rng, n_jobs, min(max_iter, _RACE_PASSES)
        self.rows, self.n = sample.rows(), model.n_states
        self.points = model.emission.features(self.rows)
        self.climbs: list[Climb] = []
        self._averages: dict[int, Floats] = {}

    def finalists(self, n_init: int | None, keep_moves: bool) -> list[Model]:
        """Race `n_init` starts, or as many as it takes, and give the models that may be best."""
        self.keep_moves = keep_moves
        return [self._run(n_init)[0].model]

    def _run(self, n_init: int | None) -> list[Climb]:
        starts = self._starts()
        if n_init is not None:
            self._race([next(starts) for _ in range(n_init)])
            return self.climbs
        raced = 0
        while raced < _MOST_STARTS and self._agreement() < _AGREEING + (raced > _ROUND):
            self._race([next(starts) for _ in range(_ROUND)])
            raced += _ROUND
        for _ in range(self.n if self.n > 2 else 0):
            height = self.climbs[0].objective
            self._race(self._regroupings(self.climbs[0]))
            if self.climbs[0].objective < height + _SAME:
                break
        return self.climbs

    def _agreement(self) -> int:
        return sum(climb.objective > self.climbs[0].objective - _SAME for climb in self.climbs)

    def _race(self, guesses: Sequence[Guess]) -> None:
        best = self.climbs[0].objective if self.climbs else -np.inf

        def attempt(entry: tuple[Guess, np.random.Generator]) -> Climb | None:
            try:
                with np.errstate(all="ignore"):
                    climb = Climb(entry[0](entry[1]), self.expect)
                    for passes in range(16, self.passes + 15, 15):
                        climb.run(min(passes, self.passes), _RACE_GAIN)
                        # EM can rest on a plateau, so only a hopeless start is dropped early.
                        if passes > 16 and climb.objective + 100 * climb.gain < best:
                            break
            except ValueError:
                if entry[0] is self._as_initialized:
                    raise
                return None  # A guess may rule out the data, or leave a plugin's state empty.
            return climb

        def keep(entry: object, climb: Climb | None) -> None:
            if climb is not None and np.isfinite(climb.objective):
                self.climbs.append(climb)

        entries = list(zip(guesses, self.rng.spawn(len(guesses)), strict=True))
        # Short passes spend their time in Python, where threads only get in each other's way.
        for_each(
            attempt, entries, keep, self.n_jobs if self.sample.n_steps * self.n > 30_000 else 1
        )
        self.climbs.sort(key=lambda climb: -climb.objective)
        del self.climbs[_MOST_STARTS // 3 :]

    def _starts(self) -> Iterator[Guess]:
        yield self._as_initialized
        if self.model.chain.first_ is not None or self.model.chain.last_ is not None:
            yield self._in_equal_parts
        for turn in range(10**9):
            yield partial(self._clustered, _WINDOWS[turn % len(_WINDOWS)])
            yield self._by_context
            yield partial(self._random, sticky=turn % 2 == 0)
            yield partial(self._clustered, 1) if turn % 2 else partial(self._random, sticky=False)

    @cached_property
    def _as_initialized(self) -> Guess:
        return lambda rng: self.model.copy()

    def _from_labels(self, labels: Ints, rng: np.random.Generator) -> Model:
        model = self.model.copy()
        assert isinstance(model.chain, Markov)
        if not model.chain.is_symmetric():
            labels = self._by_position(labels)
        model.emission.fit_labels(self.rows, labels, self.n, rng)
        model.emission.restore_held()
        moves = count_moves(labels, self.n, self.sample)["moves"]
        model.chain.guess(moves + (moves.sum(axis=1, keepdims=True) + 1) / (20 * self.n))
        return model

    @cached_property
    def _progress(self) -> Floats:
        """How far through its sequence each step is, from 0 to 1."""
        offsets, lengths = self.sample.offsets, np.diff(self.sample.offsets)
        return (np.arange(offsets[-1]) - offsets[:-1].repeat(lengths)) / lengths.repeat(lengths)

    def _by_position(self, labels: Ints) -> Ints:
        """Order clusters as they tend to occur, which is how constrained chains mostly run."""
        sizes = np.bincount(labels, minlength=self.n) + 1e-9
        return (np.bincount(labels, self._progress, self.n) / sizes).argsort().argsort()[labels]

    def _in_equal_parts(self, rng: np.random.Generator) -> Model:
        return self._from_labels((self._progress * self.n).astype(np.intp), rng)

    def _averaged(self, window: int) -> Floats:
        """Average the points and their sizes over windows, which shows states that persist."""
        if window == 1:
            return self.points
        if window not in self._averages:
            both = np.hstack((self.points, standardise(np.sqrt(np.abs(self.points)))))
            sums = np.pad(both, [(window // 2 + 1, (window - 1) // 2), (0, 0)], "reflect").cumsum(0)
            self._averages[window] = (sums[window:] - sums[:-window]) / window
        return self._averages[window]

    def _clustered(self, window: int, rng: np.random.Generator) -> Model:
        return self._from_labels(cluster(self._averaged(window), self.n, rng), rng)

    @cached_property
    def _contexts(self) -> Floats:
        """Each point beside its neighbours, which shows states that follow one another."""
        return np.hstack(
            [np.roll(self.points, lag, axis=0) * (1 - abs(lag) / 3) for lag in (-1, 0, 1)]
        )

    def _by_context(self, rng: np.random.Generator) -> Model:
        return self._from_labels(cluster(self._contexts, self.n, rng), rng)

    def _random(self, rng: np.random.Generator, sticky: bool) -> Model:
        """Let random rows found the states, and draw the transitions too."""
        model = self.model.copy()
        assert isinstance(model.chain, Markov)
        points = self.points
        centres = points[rng.integers(len(points), size=self.n)]
        closeness = 2 * points @ centres.T - np.square(centres).sum(axis=1)
        blur = rng.gumbel(size=closeness.shape) * points.var(axis=0).sum() * rng.uniform(0.1, 1)
        model.emission.fit_labels(self.rows, (closeness + blur).argmax(axis=1), self.n, rng)
        model.emission.restore_held()
        stays = 9 * self.n * sticky * np.eye(self.n)
        model.chain.guess(rng.gamma(1.0, size=(self.n, self.n)) + 0.05 + stays)
        return model

    def _regroupings(self, climb: Climb) -> list[Guess]:
        """Propose to merge the two most alike states, and to split another with the one freed."""
        model, n = climb.model, self.n
        shares = model.posteriors(self.sample)
        labels = (
            (shares.cumsum(axis=1) < self.rng.random((len(shares), 1))).sum(axis=1).clip(max=n - 1)
        )
        sizes = shares.sum(axis=0)
        # fits[i, j] is how well state j's emission explains state i's steps.
        fits = shares.T @ np.maximum(model.emission.log_likelihood(self.rows), -1e6)
        costs = fits.diagonal()[:, None] - fits + np.diag(np.full(n, np.inf))
        victims = costs.min(axis=1).argsort()[:2]

        splits = []
        views = self.points, self._averaged(_WINDOWS[0]), self._contexts
        for state in np.flatnonzero(np.bincount(labels, minlength=n) >= 4):
            steps = np.flatnonzero(labels == state)
            for view in views:
                points = view[steps] - view[steps].mean(axis=0)
                side = cluster(points, 2, self.rng) == 1
                splits.append((state, steps[side]))

        def regroup(victim: int, steps: Ints, rng: np.random.Generator) -> Model:
            regrouped = np.where(labels == victim, costs[victim].argmin(), labels)
            regrouped[steps] = victim
            return self._from_labels(regrouped, rng)

        # One pass tells the promising proposals from the rest.
        scored: list[tuple[float, Guess]] = []

        def screen(entry: tuple[Guess, np.random.Generator]) -> float:
            try:
                with np.errstate(all="ignore"):
                    return float(self.expect(entry[0](entry[1]))["log_likelihood"])
            except ValueError:
                return -np.inf

        proposals = [
            partial(regroup, victims[int(victims[0] == state)], steps) for state, steps in splits
        ]
        entries = list(zip(proposals, self.rng.spawn(len(proposals)), strict=True))
        for_each(screen, entries, lambda entry, score: scored.append((score, entry[0])), 1)
        del sizes
        return [guess for _, guess in sorted(scored, key=lambda pair: -pair[0])[:_ROUND]]
