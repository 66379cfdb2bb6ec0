"""Places from which EM may start. Each labels the steps somehow, and fits the model to that."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import cycle

import numpy as np

from hmmkit.data.batch import Batch
from hmmkit.data.clustering import cluster, embed, standardise
from hmmkit.data.sequences import ages
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.learning.labelled import count_moves
from hmmkit.learning.ordering import matching_order
from hmmkit.learning.problem import Problem
from hmmkit.model.constraints import equalise
from hmmkit.model.model import Model

Start = Callable[[np.random.Generator], Model]

_WINDOWS = (12, 40, 5)
_UNSEEN_MOVES = 0.05


def blur(moves: Floats, share: float = _UNSEEN_MOVES) -> Floats:
    """Spread a little of each state's moves over all, so that EM can find those that it lacks."""
    return moves + moves.sum(axis=1, keepdims=True) * share / len(moves)


class Starts:
    """Variations on a plain model without constraints, drawn from a sample of the data."""

    def __init__(self, problem: Problem, model: Model, sample: Batch) -> None:
        self.problem, self.free, self.sample = problem, model, sample
        self.rows = sample.rows()
        self.points = model.emission.features(self.rows)
        self.ordered = not model.chain.is_symmetric()
        self._templates = {model.n_states: (model, self._constrained(model))}
        self._averages: dict[int, Floats] = {}

    def _constrained(self, model: Model) -> Model:
        self.problem.constrain(model := model.copy(), given_only=True, strict=False)
        return model

    def _template(self, n: int) -> tuple[Model, Model]:
        """Give a model of `n` states without the constraints, and with them."""
        if n not in self._templates:
            model = self.problem.plain_model(n, self.rows, np.random.default_rng(0))
            self._templates[n] = model, self._constrained(model)
        return self._templates[n]

    def varied(self, n: int) -> Iterator[Start]:
        """Yield the starting values or the emission's own start, and then others without end."""
        yield partial(self._own, n)
        if self.ordered:
            yield partial(self.from_labels, (self.progress * n).astype(np.intp), n)
        for turn, window in enumerate(cycle(_WINDOWS)):
            if (fanout := self.free.emission.fanout()) > 1:
                yield from (partial(self._grouped, n, size * n * fanout) for size in (1, 2))
            yield partial(self._clustered, n, partial(self._averaged, window))
            yield partial(self._clustered, n, lambda: self.contexts)
            yield partial(self._random, n, turn % 2 == 0)
            yield (
                partial(self._clustered, n, lambda: self.points)
                if turn % 2
                else partial(self._random, n, False)
            )

    def _own(self, n: int, rng: np.random.Generator) -> Model:
        return self._template(n)[1].copy()

    def from_labels(
        self, labels: Ints, n: int, rng: np.random.Generator, moves: Floats | None = None
    ) -> Model:
        """Fit a model to the steps' labels, -1 for none, numbered to suit the constraints."""
        free, constrained = self._template(n)
        if moves is None:
            moves = blur(count_moves(labels, n, self.sample)["moves"] + 1e-3)
        if self.problem.fixed is not None and (held := constrained.held()) and not self.ordered:
            order = matching_order(self._fitted(free, labels, moves, rng), held)
            labels, moves = np.append(order.argsort(), -1)[labels], moves[np.ix_(order, order)]
        return self._fitted(constrained, labels, moves, rng)

    def _fitted(
        self, template: Model, labels: Ints, moves: Floats, rng: np.random.Generator
    ) -> Model:
        model = template.copy()
        model.emission.fit_labels(self.rows, labels, model.n_states, rng)
        if self.problem.fixed is not None or self.problem.shared is not None:
            for slot in model.slots().values():  # A plugin's own `fit_labels` may not see to it.
                equalise(slot)
                slot.owner.restore_held()
        model.chain.initialize(moves, None)
        return model

    @cached_property
    def progress(self) -> Floats:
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
    def contexts(self) -> Floats:
        """Each point beside its neighbours, which shows states that follow one another."""
        return np.hstack([self.points, *(np.roll(self.points, lag, 0) / 1.5 for lag in (-1, 1))])

    def _in_sequence(self, labels: Ints, n: int) -> Ints:
        """Renumber labels by when they occur: constrained chains mostly run from first to last."""
        if not self.ordered:
            return labels
        times = np.bincount(labels, self.progress, n) / (np.bincount(labels, minlength=n) + 1e-9)
        return times.argsort().argsort()[labels]

    def _clustered(self, n: int, view: Callable[[], Floats], rng: np.random.Generator) -> Model:
        return self.from_labels(self._in_sequence(cluster(view(), n, rng), n), n, rng)

    def _grouped(self, n: int, n_parts: int, rng: np.random.Generator) -> Model:
        """Group small clusters that have the same neighbours, wherever they lie."""
        parts = cluster(self.points, n_parts, rng)
        return self._clustered(n, lambda: embed(parts, n_parts, n)[parts], rng)

    def _random(self, n: int, sticky: bool, rng: np.random.Generator) -> Model:
        """Let random rows found the states, and draw the transitions too."""
        centres = self.points[rng.integers(len(self.points), size=n)]
        closeness = 2 * centres @ self.points.T - np.square(centres).sum(axis=1)[:, None]
        spread = np.square(centres - centres.mean(axis=0)).sum() / n + 1e-9
        closeness += rng.standard_exponential(closeness.shape) * spread * rng.uniform(0.2, 1.5)
        moves = rng.gamma(1.0, size=(n, n)) + 0.05 + 9 * n * sticky * np.eye(n)
        return self.from_labels(closeness.argmax(axis=0), n, rng, moves)
