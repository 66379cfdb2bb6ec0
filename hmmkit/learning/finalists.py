"""Choosing the samples on which to search, and the optima that are worth finishing."""

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from hmmkit.data.batch import Batch, merge
from hmmkit.engine.arrays import dense
from hmmkit.learning import ordering
from hmmkit.learning.data import Data
from hmmkit.learning.em import Run
from hmmkit.learning.problem import Problem
from hmmkit.learning.progress import Progress
from hmmkit.learning.race import Race
from hmmkit.learning.search import CLEAR, STEPS_PER_MOVE, Search
from hmmkit.learning.starts import Start, Starts, blur
from hmmkit.model.model import Model

_SAMPLE_STEPS, _LARGEST_SAMPLE = 8000, 200_000
_FEW_STATES = 16
_FEW_STEPS = 3000  # On fewer, several optima can be finished on another chain at little cost.
_FRESH_STARTS, _RACED_PASSES = 3, 100  # For an emission with a memory.

# A plain model that is worth finishing, and the objective at each of its passes so far.
Finalist = tuple[Model, list[float]]


def _sample(data: Data, plain: Model) -> Batch:
    """Take enough steps that the search does not choose the best fit to noise."""
    enough = min(20 * sum(a.size for a in plain.emission.parameters().values()), _LARGEST_SAMPLE)
    anywhere = plain.chain.first_ is None and plain.chain.last_ is None
    return data.sample(max(_SAMPLE_STEPS, 1000 * plain.n_states, enough), cut=anywhere)


def search(
    problem: Problem, plain: Model, data: Data, rng: np.random.Generator, progress: Progress
) -> list[Finalist]:
    """Search on a sample, and give the optima that may be best on all the data."""
    sample = _sample(data, plain)
    race = Search(problem, plain, sample, rng, progress).run()
    while (larger := _sample(data, best := race.best.run.model)).n_steps > 1.5 * sample.n_steps:
        race = Search(problem, plain, sample := larger, rng, progress).run(best)
    runs = _contenders(problem, race, data)
    # A sample can miss a rare state altogether.
    sampled = sample.n_steps < data.n_steps and problem.n_init is None
    if sampled and (outliers := data.outliers(best, sample)) is not None:
        again = Search(problem, plain, merge([sample, outliers]), rng, progress).run(best)
        runs.append(again.best.run)
    found = [(ordering.numbered(problem, run.model, sample, rng), run.history) for run in runs]
    sparse_moves = data.n_steps < STEPS_PER_MOVE * best.n_states**2
    if sparse_moves and best.n_states > _FEW_STATES and problem.n_init is None:
        found.append((_evened(found[0][0]), []))
    return found


def _evened(model: Model) -> Model:
    """Even out the rare moves, which otherwise keep each doubtful step where a start put it."""
    even, moves = model.copy(), dense(model.chain.transmat_)
    stays = np.diag(moves.diagonal())
    even.chain.initialize(stays + blur(moves - stays, 20.0) / 21, None)
    return even


def _contenders(problem: Problem, race: Race, data: Data) -> list[Run]:
    """Give the leader, and the other optima that are close enough to overtake it."""
    runs, distinct = [race.best.run], 0.0
    # The real chain, or the rest of the data, may prefer another optimum.
    other_chain = problem.model.chain.base is not problem.model.chain
    small, partial_view = race.sample.n_steps < _FEW_STEPS, race.sample.n_steps < data.n_steps
    most = 5 if other_chain and small else 1 + partial_view
    for loss, entry in zip(race.losses(), race.entries, strict=False):
        if distinct + race.same < loss < CLEAR * (1 + other_chain) and len(runs) < most:
            runs.append(entry.run)
            distinct = loss
    return runs


def search_with_memory(
    problem: Problem, plain: Model, data: Data, rng: np.random.Generator, progress: Progress
) -> list[Finalist]:
    """Search for an emission with a memory, which may support more states than it does without."""

    def height(finalists: list[Finalist]) -> float:
        model = finalists[0][0]
        cost = np.log(data.n_steps) / 2 * model.n_parameters()
        return float(Run(model, data.expect).objective - cost)

    found = _raced_with_memory(problem, plain, data, rng, progress)
    while problem.states is None:
        larger = replace(problem, states=list(range(n := found[0][0].n_states + 1)))
        start = larger.plain_model(n, _sample(data, plain).rows(), rng)
        if height(more := _raced_with_memory(larger, start, data, rng, progress)) <= height(found):
            break
        found = more + found  # The real chain may prefer fewer.
    return found


def _raced_with_memory(
    problem: Problem, plain: Model, data: Data, rng: np.random.Generator, progress: Progress
) -> list[Finalist]:
    """Search without the emission's memory, and race what that finds against a few fresh starts."""
    model = Model(problem.model.chain, problem.model.emission.memoryless())
    # Two plain states have nothing to split and merge, so a few starts do as well as a search.
    few = _FRESH_STARTS if plain.n_states == 2 and model.chain.base is model.chain else None
    rough = replace(problem, model=model, start="auto", n_init=problem.n_init or few)
    sample = _sample(data, plain)
    found = search(
        rough, rough.plain_model(plain.n_states, sample.rows(), rng), data, rng, progress
    )
    starts, n = Starts(problem, plain, sample), found[0][0].n_states
    entrants: list[Start] = [
        partial(starts.from_labels, model.posteriors(sample).argmax(axis=1), model.n_states)
        for model, _ in found
        if model.n_states == n
    ]
    entrants += islice(starts.varied(n), problem.n_init or _FRESH_STARTS)
    race = Race(sample, n, lambda _: 0.0, progress, problem.n_jobs)
    race.enter(entrants, rng, min(problem.max_iter, _RACED_PASSES), 0.0)
    runs = _contenders(problem, race, data)
    return [(ordering.numbered(problem, run.model, sample, rng), run.history) for run in runs]
