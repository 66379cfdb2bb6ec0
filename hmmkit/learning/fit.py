"""One fit for every estimator: start on a plain chain, take on the real one, and finish by EM."""

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from hmmkit.data.batch import Batch, merge
from hmmkit.emissions import starting
from hmmkit.emissions.base import Supervision
from hmmkit.engine import ImpossibleSequenceError
from hmmkit.engine.arrays import dense
from hmmkit.learning import ordering
from hmmkit.learning.collapse import are_fleeting
from hmmkit.learning.data import Data
from hmmkit.learning.em import Expect, Run
from hmmkit.learning.labelled import Labelled, count_moves
from hmmkit.learning.problem import Problem
from hmmkit.learning.progress import Progress
from hmmkit.learning.race import Race
from hmmkit.learning.search import CLEAR, Search
from hmmkit.learning.starts import Start, Starts
from hmmkit.model import given
from hmmkit.model.component import walk
from hmmkit.model.model import Model

_SAMPLE_STEPS, _LARGEST_SAMPLE = 8000, 200_000
_RESTARTS, _RESTART_STEPS = 3, 5000  # Of another chain than the plain one, and their steps in all.
_FRESH_STARTS, _RACED_PASSES = 3, 100  # For an emission with a memory.
_FINAL_RACE = 13  # Passes over all the data before the finalists are compared.

# A plain model that is worth finishing, and the objective at each of its passes so far.
Finalist = tuple[Model, list[float]]


def fit(
    problem: Problem, data: Data, rng: np.random.Generator, labelled: Batch | None = None
) -> Run:
    """Fit a model from scratch, or from the labels that a batch of all the data has."""
    n = 1 if problem.states is None else len(problem.states)
    emission = problem.model.emission
    rows = max(30 * n, *(part.initial_rows for part in walk(emission) if not part.children()))
    plain = problem.plain_model(n, data.sample(rows).rows(), rng)
    covariates = (
        None if problem.model.chain.columns is None else data.sample(10_000).covariate_rows()
    )

    def finished(plain: Model) -> Model:
        model = problem.refined(plain, covariates)
        problem.constrain(model, given_only=labelled is None)
        return model

    with Progress() as progress:
        if labelled is not None:
            return _from_labels(
                problem,
                finished(_labelled_start(plain, problem, labelled, rng)),
                labelled,
                data,
                progress,
            )
        model = finished(plain.copy())  # Bad settings are refused before any search.
        expect = progress.watch(data.expect, "Fitting")
        if not _needs_search(problem, model):
            return finish(problem, [Run(model, expect)], data)
        search = _search_with_memory if emission.memory else _search
        finalists = search(problem, plain, data, rng, progress)
        runs = [Run(finished(model), expect, history) for model, history in finalists]
        if model.chain.base is not model.chain and problem.n_init != 1:
            count = min(_RESTARTS, _RESTART_STEPS // data.n_steps)
            runs += [Run(finished(_shaken(finalists[0][0], rng)), expect) for _ in range(count)]
        return finish(problem, runs, data)


def _shaken(plain: Model, rng: np.random.Generator) -> Model:
    """Revive the moves that a plain chain has all but lost, and which another may have use for."""
    model, n = plain.copy(), plain.n_states
    model.chain.initialize(dense(plain.chain.transmat_) + rng.dirichlet(np.ones(n), n) / 2, None)
    return model


def resume(problem: Problem, data: Data) -> Run:
    """Go on from a problem whose model is fitted."""
    problem.constrain(model := problem.model, given_only=False)
    with Progress() as progress:
        return finish(problem, [Run(model, progress.watch(data.expect, "Fitting"))], data)


def finish(problem: Problem, runs: list[Run], data: Data) -> Run:
    """Take the most promising of some runs to the end."""
    tolerance = problem.tol * data.n_steps
    for run in runs if len(runs) > 1 else ():
        run.run(min(problem.max_iter, len(run.history) + _FINAL_RACE), tolerance)
    penalty = np.log(data.n_steps) / 2 * (problem.states is None)
    best = max(runs, key=lambda r: r.objective - (penalty and penalty * r.model.n_parameters()))
    best.run(problem.max_iter, tolerance) if problem.tol else best.run_plain(problem.max_iter)
    return best


def _needs_search(problem: Problem, model: Model) -> bool:
    """Tell whether anything is unknown, or two states' starting values are the same."""
    if problem.states is not None and model.n_states == 1:
        return False
    if problem.n_init not in (None, 1) or not starting.is_given(model.emission):
        return True
    own = [given.starting_values(model.chain).get(each.name) for each in model.chain.learns]
    moves = problem.transmat_init
    knows_moves = (own and all(map(given.are_known, own))) or hasattr(moves, "nnz")
    knows_moves = knows_moves or (moves is not None and given.are_known(np.asarray(moves, float)))
    return not (knows_moves or problem.n_init == 1) or _has_twins(model)


def _has_twins(model: Model) -> bool:
    """Tell whether two states have one emission and one chance of staying, which EM cannot part."""
    slots = [
        s for s in model.slots().values() if s.parameter.by_state and s.owner is not model.chain
    ]
    if not slots:
        return False
    rows = np.hstack([slot.values.reshape(model.n_states, -1) for slot in slots])
    return len({row.tobytes() for row in rows}) < len(rows)


def _sample(data: Data, plain: Model) -> Batch:
    """Take enough steps that the search does not choose the best fit to noise."""
    enough = min(20 * sum(a.size for a in plain.emission.parameters().values()), _LARGEST_SAMPLE)
    anywhere = plain.chain.first_ is None and plain.chain.last_ is None
    return data.sample(max(_SAMPLE_STEPS, 1000 * plain.n_states, enough), cut=anywhere)


def _search(
    problem: Problem, plain: Model, data: Data, rng: np.random.Generator, progress: Progress
) -> list[Finalist]:
    """Search on a sample, and give the optima that may be best on all the data."""
    sample = _sample(data, plain)
    race = Search(problem, plain, sample, rng, progress).run()
    fleeting = are_fleeting(race.best.run.model, race.best.run.stats).any()
    if fleeting and problem.model.emission.overlook_repeats(sample.rows()):
        plain = problem.plain_model(plain.n_states, sample.rows(), rng)
        race = Search(problem, plain, sample, rng, progress).run()
    while (larger := _sample(data, best := race.best.run.model)).n_steps > 1.5 * sample.n_steps:
        race = Search(problem, plain, sample := larger, rng, progress).run(best)
    runs = _contenders(problem, race, data)
    # A sample can miss a rare state altogether.
    sampled = sample.n_steps < data.n_steps and problem.n_init is None
    if sampled and (outliers := data.outliers(best, sample)) is not None:
        again = Search(problem, plain, merge([sample, outliers]), rng, progress).run(best)
        runs.append(again.best.run)
    return [(_numbered(problem, run.model, sample, rng), run.history) for run in runs]


def _contenders(problem: Problem, race: Race, data: Data) -> list[Run]:
    """Give the leader, and the other optima that are close enough to overtake it."""
    runs, distinct = [race.best.run], 0.0
    # The real chain, or the rest of the data, may prefer another optimum.
    other_chain = problem.model.chain.base is not problem.model.chain
    for loss, entry in zip(race.losses(), race.entries, strict=False):
        most = (
            5
            if other_chain and race.sample.n_steps < 3000
            else 2
            if race.sample.n_steps < data.n_steps
            else 1
        )
        if distinct + race.same < loss < CLEAR * (1 + other_chain) and len(runs) < most:
            runs.append(entry.run)
            distinct = loss
    return runs


def _search_with_memory(
    problem: Problem, plain: Model, data: Data, rng: np.random.Generator, progress: Progress
) -> list[Finalist]:
    """Search without the emission's memory, and race what that finds against a few fresh starts."""
    model = Model(problem.model.chain, problem.model.emission.memoryless())
    # Two plain states have nothing to split and merge, so a few starts do as well as a search.
    few = _FRESH_STARTS if plain.n_states == 2 and model.chain.base is model.chain else None
    rough = replace(problem, model=model, start="auto", n_init=problem.n_init or few)
    sample = _sample(data, plain)
    found = _search(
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
    return [(_numbered(problem, run.model, sample, rng), run.history) for run in runs]


def _numbered(problem: Problem, model: Model, sample: Batch, rng: np.random.Generator) -> Model:
    """Put the states in the standard order, and then in any that the chain prefers."""
    model = _in_standard_order(problem, model, sample, rng)
    if any(groups.any() for part in walk(model.emission) for groups in part.ties_.values()):
        return model
    known = {name: values for name, values in problem.known(model).items() if name != "startprob"}
    wanted = ordering.matching_order(model, known, model.held()) if known else None
    order = model.chain.preferred_order(wanted)
    return model if order is None else ordering.in_order(model, order, sample, rng)


def _in_standard_order(
    problem: Problem, model: Model, sample: Batch, rng: np.random.Generator
) -> Model:
    """Put the states in the standard order, unless constraints, starts or priors give one."""
    parts = model.chain, *walk(model.emission)
    grouped = any(groups.any() for part in parts for groups in part.ties_.values())
    if (
        grouped
        or model.chain.held_
        or (model.emission.keeps_values_ and not model.emission.parameters())
        or not model.chain.is_symmetric()
    ):
        return model
    held = model.held()
    model = ordering.in_order(model, ordering.standard_order(model, sample), sample, rng)
    known = {name: values for name, values in problem.known(model).items() if name != "startprob"}
    for name, slot in model.slots().items():
        if (centres := slot.owner.prior_centres().get(slot.parameter.name)) is not None:
            known.setdefault(name, centres)
    return ordering.in_order(model, ordering.matching_order(model, known, held), sample, rng)


def _labelled_start(
    plain: Model, problem: Problem, batch: Batch, rng: np.random.Generator
) -> Model:
    """Fit the plain model roughly to the steps that have labels."""
    labels, n = np.asarray(batch.labels), plain.n_states
    # Scattered labels may never be neighbours, so they also vote on how long states last.
    known = labels[labels >= 0]
    stays = np.eye(n) * (known[1:] == known[:-1]).sum() * (len(known) < batch.n_steps) / n
    plain.chain.initialize(count_moves(labels, n, batch)["moves"] + stays + 0.1, None)
    weights = batch.step_weights(slice(0, batch.n_steps))
    supervision = Supervision(
        list(problem.names(n)), labels, weights, batch.offsets, plain.chain.transmat_
    )
    plain.emission.supervise(batch.rows(), supervision, rng)
    return plain


def _from_labels(
    problem: Problem, model: Model, batch: Batch, data: Data, progress: Progress
) -> Run:
    labels, chain = np.asarray(batch.labels), model.chain
    countable = labels.min() >= 0 and chain.columns is None and not model.emission.memory
    path = chain.expand(labels, batch.offsets) if countable else None
    expect: Expect = data.expect if path is None else Labelled(model, batch, labels, path)
    # Here the chain counts in full, or unknown labels would not be those that it learns from.
    weight, model.emission.chain_weight_ = model.emission.chain_weight_, 1.0
    try:
        run = finish(problem, [Run(model, progress.watch(expect, "Fitting"))], data)
    except ImpossibleSequenceError as error:
        raise ValueError(f"The labels break a constraint of {chain}. {error}") from error
    run.model.emission.chain_weight_ = weight
    return run
