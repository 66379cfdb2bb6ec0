"""A weak prior for parameters of which nothing is known but their declarations.

It is normal in the unconstrained numbers, and centred on a model whose states are all alike. A real
parameter has a unit, so its spread is measured by what one observation tells of it. Probabilities
and angles are uniform.

References
----------
Kass and Wasserman (1995). A reference Bayesian test for nested hypotheses and its relationship to
the Schwarz criterion.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from hmmkit.chains import scoring
from hmmkit.chains.base import Chain
from hmmkit.data.batch import Batch, join
from hmmkit.engine.arrays import Floats, Mask, dense
from hmmkit.model import numerical
from hmmkit.model.component import Component, walk
from hmmkit.model.coordinates import Coordinates
from hmmkit.model.model import Model

_SPREAD = 2.0  # In a logarithm, or in the standard errors of one observation.
_MOST_WIDENING = 5.0  # Of a logarithm, whose draws must not overflow in a state without steps.
_ROWS = 1000
_RIDGE = 1e-8  # Keeps the prior proper where inputs are collinear.
_FAINT = 1e-3  # Nats over a standard deviation; such a prior only keeps a fit finite.


class Weak(NamedTuple):
    """A normal prior on the free values of some components."""

    centre: Floats
    precision: Floats
    scales: Floats  # a size for each value, also where the prior is flat
    axes: Floats  # as columns, directions of that size in which the values are uncorrelated
    own: Mask  # the values that have their component's own prior instead


def in_domain(part: Coordinates, *domains: str) -> Mask:
    """Mark the free values that belong to some domains."""
    marks = [np.full(slot.values.shape, slot.parameter.domain in domains) for slot in part.slots]
    return part.gather(part.table(marks)) > 0


def locate(model: Model, chosen: list[bool]) -> list[Coordinates]:
    """Lay out what the chosen ones among the chain and the emissions learn."""
    parts = zip((model.chain, *walk(model.emission)), chosen, strict=True)
    return [Coordinates(part, part.learns) for part, wanted in parts if wanted]


def weak_prior(fitted: Model, chosen: list[bool], batch: Batch, rng: np.random.Generator) -> Weak:
    """Measure the prior on a sample of the data."""
    sample, model = batch.sample(_ROWS), fitted.copy()
    parts, alike = locate(model, chosen), _alike(fitted, sample, chosen[-1], rng)
    twins = [
        p for p, wanted in zip((alike.chain, *walk(alike.emission)), chosen, strict=True) if wanted
    ]
    centres = [*map(_numbers, parts, twins)]
    for part, centre in zip(parts, centres, strict=True):
        part.shift(part.spread(centre - part.free_numbers()), limited=False)
    # States that explain the rows much better than one can are far apart in every parameter.
    best, usual = (m.emission.log_likelihood(sample.rows()).max(axis=1) for m in (fitted, model))
    gain = max(float(np.nan_to_num(best - usual, posinf=0, neginf=0).mean()), 0)
    found = [
        _of_part(part, centre, model, sample, 0 if part.component is model.chain else gain)
        for part, centre in zip(parts, centres, strict=True)
    ]
    fields = zip(*found, strict=True)
    return Weak(*(block_diag(*each) if each[0].ndim > 1 else np.hstack(each) for each in fields))


def _alike(fitted: Model, sample: Batch, emission: bool, rng: np.random.Generator) -> Model:
    """Give a model with one chance of leaving, whose states are each fitted to all the rows."""
    model, n = fitted.copy(), fitted.n_states
    moves = dense(fitted.chain.transmat_ if fitted.chain.flows_ is None else fitted.chain.flows_)
    leaving = 1 - (moves.diagonal() / (moves.sum(axis=1) + 1e-300)).mean()
    _even_out(model.chain, max(leaving, 1 / sample.n_steps), sample)
    if emission:
        rows = sample.rows()
        model.emission.initialize(rows, n, rng)
        model.emission.fit_labels(join([rows] * n), np.arange(n).repeat(sample.n_steps), n, rng)
    return model


def _even_out(chain: Chain, leaving: float, sample: Batch) -> None:
    n, allowed = len(chain.startprob_), dense(chain.transmat_) > 0
    weights = allowed * np.where(np.eye(n), 1 - min(leaving, 0.9), leaving / max(n - 1, 1))
    first = np.ones(n) if chain.first_ is None else chain.first_
    chain.startprob_ = first / first.sum()
    chain.initialize(weights / weights.sum(axis=1, keepdims=True), sample.covariate_rows())


def _numbers(part: Coordinates, other: Component) -> Floats:
    """Give another component's free values, with even odds for probabilities."""
    links = []
    for slot in part.slots:
        values, parameter = getattr(other, slot.parameter.attribute), slot.parameter
        if parameter.domain in ("probability", "simplex"):
            even = slot.values.max(-1, keepdims=True) if parameter.domain == "simplex" else 0.5
            values = np.broadcast_to(even, slot.values.shape)
        links.append(parameter.range.link(values))
    table = np.where(part.index < 0, 0, part.table(links))
    numbers = part.gather(table) / part.gather(np.ones(table.shape))
    return np.where(np.isfinite(numbers), numbers, part.free_numbers())


def _of_part(part: Coordinates, centre: Floats, model: Model, sample: Batch, gain: float) -> Weak:
    real, logs = in_domain(part, "real"), in_domain(part, "positive", "covariance")
    precision = np.diag(logs / (_SPREAD + min(gain, _MOST_WIDENING)) ** 2)
    if real.any():
        members = np.equal.outer(np.flatnonzero(real), part.index[0])
        information = members @ _information(part.component, model, sample) @ members.T
        own = information.diagonal()
        information = information + np.diag(np.where(own > 0, _RIDGE * own, 1))
        precision[np.ix_(real, real)] = information / (_SPREAD * (1 + gain)) ** 2
    scales = np.where(real | logs, precision.diagonal(), 1) ** -0.5
    scaled = precision * np.outer(scales, scales) + np.diag(~(real | logs))
    axes = scales[:, None] * np.linalg.inv(np.linalg.cholesky(scaled)).T
    own = _has_own_prior(part, centre, axes)
    # What is left is the law of the other values given those.
    rows = scaled[kept := (real | logs) & ~own]
    precision = rows.T @ np.linalg.solve(rows[:, kept], rows) / np.outer(scales, scales)
    return Weak(centre, precision, scales, axes, own)


def _information(component: Component, model: Model, sample: Batch) -> Floats:
    """Give the Fisher information of one step in each state, for each of a component's entries."""
    if component is model.chain:
        # At even odds, so that rare moves do not get a prior without bounds.
        _even_out(chain := model.chain.twin(), 0.5, sample)
        X = sample.covariate_rows()
        found = scoring.move_statistics(chain, X, chain.transitions(X))["curvature"][0]
        if chain.start_varies():
            found = found + scoring.start_statistics(chain, X, chain.start(X))["curvature"][0]
        return found / (1 if X is None else len(X))
    rows = sample.rows()
    weights = np.ones((model.emission.log_likelihood(rows).size, 1))
    scores = numerical.differences(
        Coordinates(component, component.learns),
        lambda: model.emission.log_likelihood(rows).reshape(-1, 1),
        weights,
    )[0]
    return scores @ scores.T * (model.n_states / len(weights))


@np.errstate(all="ignore")
def _has_own_prior(part: Coordinates, centre: Floats, axes: Floats) -> Mask:
    """Mark the free values on which the component's `log_prior` depends.

    It must change both when a value moves alone, and when the earlier ones make up for it, as an
    intercept does for a slope.
    """

    def height(step: Floats | float) -> float:
        part.shift(part.spread(centre + step - part.free_numbers()), limited=False)
        return part.component.log_prior()

    level, alone = height(0), np.diag(np.sqrt(np.square(axes).sum(axis=1)))
    changes = [[[height(step), height(-step)] for step in steps] for steps in (alone, axes.T)]
    return ~(np.abs(np.reshape(changes, (2, -1, 2)) - level).max(axis=2).min(axis=0) < _FAINT)
