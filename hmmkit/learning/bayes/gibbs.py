"""The sampler. Each sweep moves what has no conjugate draw, draws a path, and then the rest.

The first of these sums the paths out, which is valid because a new path follows at once.

References
----------
Chib (1996). Calculating posterior distributions and modal estimates in Markov mixture models.
van Dyk and Park (2008). Partially collapsed Gibbs samplers: theory and methods.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import sparse

from hmmkit import engine
from hmmkit.data.batch import Batch
from hmmkit.engine.arrays import Floats, Ints, Sums
from hmmkit.engine.threads import for_each
from hmmkit.learning import steps
from hmmkit.learning.bayes.density import Density
from hmmkit.learning.bayes.hamiltonian import Hamiltonian, approximate
from hmmkit.learning.bayes.labels import Labels
from hmmkit.learning.bayes.weak import locate, weak_prior
from hmmkit.learning.progress import Progress
from hmmkit.model.component import Component, Statistics, walk
from hmmkit.model.model import Model
from hmmkit.model.priors import draw_probabilities

MOST_VALUES = 250_000_000  # Of all the draws, which then take 2 GB.
MOST_GENERAL = 500  # Free values without a conjugate draw; their metric is a dense matrix.
_THREADED = 1 << 15  # Steps × states.
_FAR = 4.0  # Standard deviations of the prior.

Draws = dict[str, Floats]


def sample(
    fitted: Model,
    batch: Batch,
    shape: tuple[int, int],
    n_warmup: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[Model, Draws]:
    """Give the model with its priors completed, and draws of the `shape` (n_chains, n_draws)."""
    values = {name: slot.values for name, slot in fitted.slots().items()}
    if any(map(sparse.issparse, values.values())):
        raise ValueError("Sampling needs a dense transmat. Set transmat_init to an array.")
    if (size := shape[0] * shape[1] * sum(v.size for v in values.values())) > MOST_VALUES:
        raise ValueError(f"The draws would hold {size:,} values, but the limit is {MOST_VALUES:,}.")
    sampler = Sampler(fitted.copy(), batch, rng)
    draws = {name: np.empty((*shape, *v.shape)) for name, v in values.items()}
    generators = rng.spawn(shape[0])

    def run(number: int) -> None:
        model = sampler.model.copy()
        rows, own = [each[number] for each in draws.values()], [*model.slots().values()]
        sweeps = sampler.sweeps(model, n_warmup, generators[number])
        for at, path in enumerate(islice(sweeps, n_warmup + shape[1]), -n_warmup):
            progress.count()
            if at >= 0:
                aligned = sampler.labels.aligned(model, path)
                found = own if aligned is model else aligned.slots().values()
                for row, slot in zip(rows, found, strict=True):
                    row[at] = getattr(slot.owner, slot.parameter.attribute)

    # On few steps the time goes to Python, where threads only get in each other's way.
    small = batch.n_steps * fitted.n_states < _THREADED
    with Progress(shape[0] * (n_warmup + shape[1])) as progress:
        for_each(run, range(shape[0]), lambda *_: None, 1 if small else n_jobs)
    return sampler.model, draws


class Sampler:
    """What the chains share: the priors, which part takes which step, and the labels."""

    def __init__(self, model: Model, batch: Batch, rng: np.random.Generator) -> None:
        self.model, self.batch, self.rows = model, batch, batch.rows()
        shares, stats = model.posteriors(batch), steps.expect(model, batch)["chain"]
        for part in model.chain, model.emission:
            _complete_priors(part, shares.sum(axis=0))
        self.labels = Labels(model, batch, shares)
        self.draws_chain = _has_draw(model.chain) and _can_draw(model.chain.twin(), stats, rng)
        self.draws_emission = self._is_conjugate(shares, rng)
        parts = [not self.draws_emission for _ in walk(model.emission)]
        self.chosen = [not self.draws_chain, *parts]
        self.size = sum(part.size for part in locate(model, self.chosen))
        if self.size > MOST_GENERAL:
            raise ValueError(
                f"{self.size:,} values have no conjugate draw, but the limit is {MOST_GENERAL}."
            )
        if self.size:
            self.prior = weak_prior(model, self.chosen, batch, rng)
            self.mode, self.axes = self._approximate()

    def _approximate(self) -> tuple[Floats, Floats]:
        density, prior = Density(self.model.copy(), self.chosen, self.batch, self.prior), self.prior
        # A fit may have run off toward the end of a range, where nothing has a curvature.
        away = np.linalg.solve(prior.axes, density.origin - prior.centre)
        nearer = prior.centre + prior.axes @ np.where(np.abs(away) < _FAR, away, 0)
        start = max(density.origin, nearer, key=lambda point: density(point)[0])
        return approximate(density, start, prior.axes / np.sqrt(self.batch.n_steps))

    def _is_conjugate(self, shares: Floats, rng: np.random.Generator) -> bool:
        """Tell whether the emission draws, from statistics that do not depend on its parameters.

        Those that do, as where gaps are filled in, are expectations, and would give a wrong law.
        """
        emission = self.model.emission.twin()
        if emission.memory or not all(
            _has_draw(p) and p.solves_constraints() for p in walk(emission)
        ):
            return False
        stats = emission.statistics(self.rows, shares)
        drawn = _can_draw(emission, steps.copied(stats), rng)
        return drawn and _are_equal(stats, emission.statistics(self.rows, shares))

    def sweeps(self, model: Model, n_warmup: int, rng: np.random.Generator) -> Iterator[Floats]:
        """Move a copy of the model without end, and yield each path as rows of zeros and a one."""
        chain, emission, batch, n = model.chain, model.emission, self.batch, model.n_states
        if self.size:
            density = Density(model, self.chosen, batch, self.prior)
            general = Hamiltonian(density, self.mode, self.axes, n_warmup, rng)
        while True:
            if self.size:
                density.move(general.step())
            inputs = model.inputs(batch)
            path = engine.sample_posterior(*inputs[:3], 1, rng, inputs.offsets)[0]
            path = path if inputs.labels is None else inputs.labels.take(path)
            weights, moves = np.zeros((len(path), n)), np.zeros((n + 1, n))
            _tally(path, batch.offsets, weights, moves)
            if not chain.start_varies():
                draw_probabilities(chain, "startprob", moves[n], rng)
            if self.draws_chain:
                chain.draw({"first": moves[n], "moves": moves[:n]}, rng)
            if self.draws_emission:
                emission.draw(emission.statistics(self.rows, weights), rng)
            yield weights


@engine.kernel
def _tally(path: Ints, offsets: Ints, weights: Floats, moves: Floats) -> None:
    """Mark each step's state, and count the moves; the last row has those into a first step."""
    for sequence in range(len(offsets) - 1):
        before = np.uintp(len(moves) - 1)
        for t in range(offsets[sequence], offsets[sequence + 1]):
            state = np.uintp(path[np.uintp(t)])
            weights[np.uintp(t), state] = 1
            moves[before, state] += 1
            before = state


def _complete_priors(part: Component, counts: Floats) -> None:
    part.complete_prior(counts)
    for child in part.children().values():
        _complete_priors(child, counts.repeat(part.fanout()) / part.fanout())


def _has_draw(part: Component) -> bool:
    """Tell whether there is a `draw`, and no subclass has changed the law that it is for."""
    kinds = type(part).__mro__
    below = kinds[: next(at for at, kind in enumerate(kinds) if "draw" in vars(kind))]
    changed = {"log_likelihood", "transitions", "log_prior", "learns"}
    return not any(changed & vars(kind).keys() for kind in below)


def _can_draw(part: Component, stats: Statistics, rng: np.random.Generator) -> bool:
    try:
        part.draw(stats, rng)
    except NotImplementedError:
        return False
    return True


def _are_equal(a: Sums, b: Sums) -> bool:
    if isinstance(a, dict):
        return all(_are_equal(a[name], b[name]) for name in a)
    return np.array_equal(a, b)
