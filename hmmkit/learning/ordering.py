"""Numbering the states the same way for every seed."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from hmmkit.data.batch import Batch
from hmmkit.data.clustering import standardise
from hmmkit.data.tables import unstructured
from hmmkit.engine.arrays import Ints
from hmmkit.learning.problem import Known, Problem
from hmmkit.model.component import Component, walk
from hmmkit.model.model import Model
from hmmkit.model.parameter import STATE

_NEGLIGIBLE = 1e-6


def numbered(problem: Problem, model: Model, sample: Batch, rng: np.random.Generator) -> Model:
    """Put the states in the standard order, and then in any that the chain prefers."""
    if _has_groups(*walk(model.emission)):
        return model
    model = _in_standard_order(problem, model, sample, rng)
    known = _known(problem, model)
    order = model.chain.preferred_order(
        matching_order(model, known, model.held()) if known else None
    )
    return model if order is None else in_order(model, order, sample, rng)


def _has_groups(*parts: Component) -> bool:
    """Tell whether some states share a value that others do not."""
    return any(groups.any() for part in parts for groups in part.ties_.values())


def _known(problem: Problem, model: Model) -> Known:
    return {name: values for name, values in problem.known(model).items() if name != "startprob"}


def _in_standard_order(
    problem: Problem, model: Model, sample: Batch, rng: np.random.Generator
) -> Model:
    """Put the states in the standard order, unless constraints, starts or priors give one."""
    if (
        _has_groups(model.chain)
        or model.chain.held_
        or (model.emission.keeps_values_ and not model.emission.parameters())
        or not model.chain.is_symmetric()
    ):
        return model
    held = model.held()
    model = in_order(model, standard_order(model, sample), sample, rng)
    known = _known(problem, model)
    for name, slot in model.slots().items():
        if (centres := slot.owner.prior_centres().get(slot.parameter.name)) is not None:
            known.setdefault(name, centres)
    return in_order(model, matching_order(model, known, held), sample, rng)


def standard_order(model: Model, sample: Batch) -> Ints:
    """Sort the states as `HMM` documents, with unused ones last."""
    shares, columns = model.posteriors(sample), unstructured(np.asarray(sample.rows()))
    sizes, seen = shares.sum(axis=0), ~np.isnan(columns)
    values, counts = standardise(columns) * seen, shares.T @ seen + 1e-300
    means = shares.T @ values / counts
    spreads = np.sqrt(np.maximum(shares.T @ values**2 / counts - means**2, 0))
    used = sizes > _NEGLIGIBLE
    keys = np.where(np.ptp(means[used], axis=0) >= np.ptp(spreads[used], axis=0), means, spreads)
    keys = keys.T[np.ptp(keys[used], axis=0) > _NEGLIGIBLE]
    return np.lexsort([-sizes, *keys[::-1].round(13), ~used])


def matching_order(model: Model, known: Known, held: Known | None = None) -> Ints:
    """Find the order in which the states are nearest to known values; ties keep the present one.

    Values that are `held` outweigh all others.
    """
    n, slots = model.n_states, model.slots()
    costs = _NEGLIGIBLE * np.square(np.subtract.outer(range(n), range(n)) / n)
    for weight, arrays in (1, known), (1 / _NEGLIGIBLE**2, held or {}):
        for name, wanted in arrays.items():
            parameter, values = slots[name].parameter, slots[name].values
            if parameter.by_state and not sparse.issparse(values):
                if parameter.axes == (STATE, STATE):
                    wanted, values = wanted.diagonal(), values.diagonal()
                gaps = parameter.range.difference(
                    wanted.reshape(n, 1, -1), values.reshape(1, n, -1)
                )
                units = np.sqrt(np.square(np.nan_to_num(gaps)).mean(axis=(0, 1))) + 1e-300
                costs = costs + weight * np.nansum(np.square(gaps / units), axis=2)
    return np.asarray(linear_sum_assignment(costs)[1])


def in_order(model: Model, order: Ints, sample: Batch, rng: np.random.Generator) -> Model:
    """Renumber a model, by fitting its emission again if that cannot renumber itself."""
    if (order == np.arange(len(order))).all():
        return model
    if (twin := model.reordered(order, sample)) is None:
        twin, labels = model.copy(), model.posteriors(sample)[:, order].argmax(axis=1)
        twin.chain.reorder(order)
        twin.emission.fit_labels(sample.rows(), labels, len(order), rng)
    return twin
