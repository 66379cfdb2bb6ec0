"""One fit for every estimator: start on a plain chain, take on the real one, and finish by EM."""

import numpy as np

from hmmkit.data.batch import Batch
from hmmkit.emissions import starting
from hmmkit.emissions.base import Supervision
from hmmkit.engine import ImpossibleSequenceError
from hmmkit.engine.arrays import dense
from hmmkit.learning import finalists
from hmmkit.learning.collapse import are_fleeting
from hmmkit.learning.data import Data
from hmmkit.learning.em import Expect, Run
from hmmkit.learning.labelled import Labelled, count_moves
from hmmkit.learning.problem import Problem
from hmmkit.learning.progress import Progress
from hmmkit.model import given
from hmmkit.model.component import walk
from hmmkit.model.model import Model

_RESTARTS, _RESTART_STEPS = 3, 5000  # Of another chain than the plain one, and their steps in all.
_SHOWING_STEPS = 8000  # Enough to show a value that repeats.
_FINAL_RACE = 13  # Passes over all the data before the finalists are compared.


def fit(
    problem: Problem, data: Data, rng: np.random.Generator, labelled: Batch | None = None
) -> Run:
    """Fit a model from scratch, or from the labels that a batch of all the data has."""
    run = _fit_once(problem, data, rng, labelled)
    emission = problem.model.emission
    single = problem.states is not None and len(problem.states) == 1
    if labelled is not None or single or starting.is_given(emission):
        return run
    # Only the finished fit tells: a state can slide onto a repeated value late.
    fleeting = are_fleeting(run.model, run.stats).any()
    if fleeting and emission.overlook_repeats(data.sample(_SHOWING_STEPS).rows()):
        return _fit_once(problem, data, rng, None)
    return run


def _fit_once(
    problem: Problem, data: Data, rng: np.random.Generator, labelled: Batch | None
) -> Run:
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
            model = finished(_labelled_start(plain, problem, labelled, rng))
            return _from_labels(problem, model, labelled, data, progress)
        model = finished(plain.copy())  # Bad settings are refused before any search.
        expect = progress.watch(data.expect, "Fitting")
        if not _needs_search(problem, model):
            return finish(problem, [Run(model, expect)], data)
        search = finalists.search_with_memory if emission.memory else finalists.search
        found = search(problem, plain, data, rng, progress)
        runs = [Run(finished(model), expect, history) for model, history in found]
        if model.chain.base is not model.chain and problem.n_init != 1:
            count = min(_RESTARTS, _RESTART_STEPS // data.n_steps)
            runs += [Run(finished(_shaken(found[0][0], rng)), expect) for _ in range(count)]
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
    """Tell whether two states have the same emission, so that EM may never part them."""
    slots = [
        s for s in model.slots().values() if s.parameter.by_state and s.owner is not model.chain
    ]
    if not slots:
        return False
    rows = np.hstack([slot.values.reshape(model.n_states, -1) for slot in slots])
    return len({row.tobytes() for row in rows}) < len(rows)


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
