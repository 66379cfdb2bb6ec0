"""Places from which EM may start. Each labels the steps somehow, and fits the model to that."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import cycle

import numpy as np

from hmmkit.chains.markov import Markov
from hmmkit.data.batch import Batch
from hmmkit.data.clustering import cluster, standardise
from hmmkit.data.sequences import ages
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.learning.labelled import count_moves
from hmmkit.model import Model

Guess = Callable[[np.random.Generator], Model]

_WINDOWS = (12, 40, 5)


class Guesses:
    """Variations on an initialized model with a plain chain, drawn from a sample of the data."""

    def __init__(self, model: Model, sample: Batch, keep_moves: bool) -> None:
        assert isinstance(model.chain, Markov)
        self.model, self.sample, self.keep_moves = model, sample, keep_moves
        self.symmetric, self.n = model.chain.is_symmetric(), model.n_states
        self.rows = sample.rows()
        self.points = model.emission.features(self.rows)
        self._averages: dict[int, Floats] = {}

    def starts(self) -> Iterator[Guess]:
        """Yield the emission's own start, and then the kinds of guess in turn, without end."""
        yield lambda rng: self.model.copy()
        if not self.symmetric:
            yield lambda rng: self._from_labels((self._progress * self.n).astype(np.intp), rng)
        for turn, window in enumerate(cycle(_WINDOWS)):
            yield partial(self._clustered, partial(self._averaged, window))
            yield partial(self._clustered, lambda: self._contexts)
            yield partial(self._random, sticky=turn % 2 == 0)
            yield (
                partial(self._clustered, lambda: self.points)
                if turn % 2
                else partial(self._random, sticky=False)
            )

    def _fitted(self, labels: Ints, moves: Floats, rng: np.random.Generator) -> Model:
        model = self.model.copy()
        assert isinstance(model.chain, Markov)
        model.emission.fit_labels(self.rows, labels, self.n, rng)
        model.emission.restore_held()
        if not self.keep_moves:
            model.chain.guess(moves)
        return model

    def _from_labels(self, labels: Ints, rng: np.random.Generator) -> Model:
        moves = count_moves(labels, self.n, self.sample)["moves"]
        return self._fitted(labels, moves + (moves.sum(axis=1)[:, None] + 1) / (20 * self.n), rng)

    @cached_property
    def _progress(self) -> Floats:
        """How far through its sequence each step is, from 0 to 1."""
        offsets, lengths = self.sample.offsets, np.diff(self.sample.offsets)
        return ages(offsets) / lengths.repeat(lengths)

    def _averaged(self, window: int) -> Floats:
        """Average the points and their sizes over windows, which shows states that persist."""
        if window not in self._averages:
            both = np.hstack((self.points, standardise(np.sqrt(np.abs(self.points)), clip=False)))
            sums = np.pad(both, [(window // 2 + 1, (window - 1) // 2), (0, 0)], "reflect").cumsum(0)
            self._averages[window] = (sums[window:] - sums[:-window]) / window
        return self._averages[window]

    @cached_property
    def _contexts(self) -> Floats:
        """Each point beside its neighbours, which shows states that follow one another."""
        return np.hstack([self.points, *(np.roll(self.points, lag, 0) / 1.5 for lag in (-1, 1))])

    def _clustered(self, view: Callable[[], Floats], rng: np.random.Generator) -> Model:
        labels = cluster(view(), self.n, rng)
        if not self.symmetric:  # Constrained chains mostly run from the first state to the last.
            sizes = np.bincount(labels, minlength=self.n) + 1e-9
            labels = (
                (np.bincount(labels, self._progress, self.n) / sizes).argsort().argsort()[labels]
            )
        return self._from_labels(labels, rng)

    def _random(self, rng: np.random.Generator, sticky: bool) -> Model:
        """Let random rows found the states, and draw the transitions too."""
        centres = self.points[rng.integers(len(self.points), size=self.n)]
        closeness = 2 * centres @ self.points.T - np.square(centres).sum(axis=1)[:, None]
        spread = np.square(centres - centres.mean(axis=0)).sum() / self.n + 1e-9
        closeness += rng.standard_exponential(closeness.shape) * spread * rng.uniform(0.2, 1.5)
        moves = rng.gamma(1.0, size=(self.n, self.n)) + 0.05 + 9 * self.n * sticky * np.eye(self.n)
        return self._fitted(closeness.argmax(axis=0), moves, rng)

    def regroupings(self, model: Model, rng: np.random.Generator) -> list[Guess]:
        """Propose to merge the two most alike states, and to split another with the one freed."""
        shares = model.posteriors(self.sample)
        labels = (shares.cumsum(axis=1)[:, :-1] < rng.random((len(shares), 1))).sum(axis=1)
        scores = np.maximum(model.emission.log_likelihood(self.rows), -1e100)
        fits = shares.T @ scores  # How well each state's emission explains each state's steps.
        costs = fits.diagonal()[:, None] - fits + np.diag(np.full(self.n, np.inf))
        victims = costs.min(axis=1).argsort()[:2]
        own = scores[np.arange(len(labels)), labels]

        def regroup(state: int, view: Floats | None, rng: np.random.Generator) -> Model:
            victim = victims[int(victims[0] == state)]
            regrouped = np.where(labels == victim, costs[victim].argmin(), labels)
            if view is None:  # The freed state takes the steps that nothing explains.
                regrouped[own < (own.min() + np.median(own)) / 2] = victim
            else:
                steps = np.flatnonzero(labels == state)
                points = view[steps] - view[steps].mean(axis=0)
                regrouped[steps[cluster(points / (points.std() or 1), 2, rng) == 1]] = victim
            return self._from_labels(regrouped, rng)

        views = self.points, self._averaged(_WINDOWS[0]), self._contexts
        states = np.flatnonzero(np.bincount(labels) >= 4).tolist()
        splits = [(state, views[rng.integers(3)]) for state in states]
        if self.n < 6:
            splits = [(state, view) for state in states for view in views]
        return [partial(regroup, -1, None), *(partial(regroup, *split) for split in splits)]
