"""The E-step and the M-step of a model, and the gradient of its log-likelihood."""

from collections.abc import Callable
from copy import copy
from functools import partial

import numpy as np
from scipy import sparse

from hmmkit import engine
from hmmkit.chains import scoring
from hmmkit.data.batch import Batch
from hmmkit.data.tables import Table
from hmmkit.engine.arrays import Floats, Sums, add, dense
from hmmkit.model.component import Statistics
from hmmkit.model.domains import simplex_gradient
from hmmkit.model.memory import narrowed
from hmmkit.model.model import Model

Summarise = Callable[[Table, Floats], Sums]


def _sweep(
    model: Model,
    batch: Batch,
    n_jobs: int | None,
    emitted: Summarise,
    moved: Summarise,
    began: Summarise,
) -> Statistics:
    """Add up what three functions make of the rows, the moves and the first steps of each block."""
    chain, wide = model.chain, model.widening()

    def collect(steps: slice, posteriors: Floats, moves: engine.Runs) -> Statistics:
        shares = posteriors if chain.labels_ is None else model.for_emission(posteriors)
        stats = {"emission": emitted(batch.observations[steps], shares)}
        if chain.columns is not None:
            if wide is not None:
                posteriors = narrowed(posteriors, wide.size)
                moves = moves._replace(values=wide.own_moves(moves.values))
            rows, begins = batch.covariates[moves.bounds[0] : moves.bounds[-1]], moves.bounds[:-1]
            stats["chain"] = moved(rows.take(begins - begins[0], axis=0), moves.values)
            if chain.start_varies() and len(starts := batch.starts_within(steps)):
                first = began(rows[starts - begins[0]], posteriors[starts - steps.start])
                stats["chain"] = add(stats["chain"], first)
        return stats

    counts, plain = (
        None,
        wide is None and batch.labels is None and model.emission.chain_weight_ == 1,
    )
    if plain and chain.labels_ is not None:
        shape = batch.n_steps, model.n_states
        counts = chain.expected_counts(
            engine.Lazy(shape, partial(model.own_scores, batch, True)),
            batch.offsets,
            batch.weights,
            lambda steps, shares: {"emission": emitted(batch.observations[steps], shares)},
        )
    totals, first, moves, stats = counts or engine.expected_counts(
        *model.inputs(batch)[:4], weights=batch.weights, collect=collect, n_jobs=n_jobs
    )
    if wide is not None:
        first, moves = narrowed(first, wide.size), wide.own_moves(moves)
        is_sparse = chain.columns is None and sparse.issparse(chain.transitions(None))
        moves = sparse.csr_array(moves) if is_sparse else dense(moves)
    stats["chain"] = {**stats.get("chain", {}), "first": first, "moves": moves}
    total = np.add.reduce(totals) if batch.weights is None else totals @ batch.weights
    stats["log_likelihood"] = float(total)
    return stats


def expect(model: Model, batch: Batch, n_jobs: int | None = None) -> Statistics:
    """Run the E-step. The results of several batches add up."""
    chain, emitted = model.chain, model.emission.expected_statistics
    if chain.columns is None or chain.solves_constraints():
        return _sweep(model, batch, n_jobs, emitted, chain.statistics, chain.start_statistics)
    numerical = partial(scoring.move_statistics, chain), partial(scoring.start_statistics, chain)
    return _sweep(model, batch, n_jobs, emitted, *numerical)


def maximize(model: Model, stats: Statistics) -> None:
    """Run the M-step, which may change `stats`."""
    model.chain.maximize(stats["chain"])
    model.emission.maximize(stats["emission"])


def objective(model: Model, stats: Statistics) -> float:
    """Give what EM maximises: the log-likelihood plus the log-prior."""
    return float(stats["log_likelihood"] + model.chain.log_prior() + model.emission.log_prior())


def occupancy(model: Model, stats: Statistics) -> Floats:
    """Give the expected number of steps in each state."""
    return model.chain.collapse(stats["chain"]["first"] + stats["chain"]["moves"].sum(axis=0))


def widen_start(model: Model, stats: Statistics) -> None:
    """Let new sequences begin in any state, as ``start="auto"`` promises."""
    model.chain.widen_start(stats["chain"]["first"].sum(), occupancy(model, stats))


def gradient(
    model: Model, batch: Batch, n_jobs: int | None = None
) -> tuple[float, list[dict[str, Floats]]]:
    """Give the log-likelihood, and its derivatives by the chain's and the emission's numbers.

    By Fisher's identity they are those of the expected log-likelihood, at the present parameters.
    """
    chain, began = model.chain, partial(scoring.start_gradient, model.chain)
    stats = _sweep(
        model, batch, n_jobs, model.emission.expected_gradient, chain.expected_gradient, began
    )
    slopes = stats["chain"]
    first, moves = slopes.pop("first"), slopes.pop("moves")
    if chain.columns is None:
        slopes = add(
            chain.expected_gradient(None, moves),
            began(None, first) if chain.start_varies() else None,
        )
    held = chain.held_.get("startprob")
    slopes["startprob"] = simplex_gradient(chain.startprob_, chain.collapse(first), held)
    return stats["log_likelihood"], [slopes, stats["emission"]]


def copied(stats: Statistics) -> Statistics:
    """Copy statistics that will be used again, since a plugin's `update` may change them."""
    twin = stats.copy()
    for name, value in stats.items():
        if type(value) is np.ndarray:
            twin[name] = value.copy("K")
        elif type(value) is not float:
            twin[name] = copied(value) if isinstance(value, dict) else copy(value)
    return twin
