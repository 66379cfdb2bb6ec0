"""Numbering the states the same way for every seed."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from hmmkit.data.batch import Batch
from hmmkit.data.clustering import standardise
from hmmkit.data.tables import unstructured
from hmmkit.engine.arrays import Ints
from hmmkit.learning.problem import Known
from hmmkit.model.model import Model
from hmmkit.model.parameter import STATE

_NEGLIGIBLE = 1e-6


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
