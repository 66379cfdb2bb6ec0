"""Numbering the states the same way for every seed."""

import numpy as np

from hmmkit.data.batch import Batch
from hmmkit.data.clustering import standardise
from hmmkit.model import Model


def in_standard_order(model: Model, sample: Batch, rng: np.random.Generator) -> Model:
    """Sort the states as `HMM` documents, with unused ones last."""
    shares, rows = model.posteriors(sample), sample.rows()
    sizes = shares.sum(axis=0)
    columns = np.asarray(rows, dtype=float).reshape(len(shares), -1)
    seen = ~np.isnan(columns)
    values, counts = standardise(columns) * seen, shares.T @ seen + 1e-300
    means = shares.T @ values / counts
    spreads = np.sqrt(np.maximum(shares.T @ values**2 / counts - means**2, 0))
    used = sizes > 1e-6
    keys = np.where(np.ptp(means[used], axis=0) >= np.ptp(spreads[used], axis=0), means, spreads)
    keys = keys.T[np.ptp(keys[used], axis=0) > 1e-6]
    order = np.lexsort([-sizes, *keys[::-1].round(13), ~used])
    if (order == np.arange(len(order))).all():
        return model
    if (twin := model.reordered(order, sample)) is None:
        twin = model.copy()
        twin.chain.reorder(order)
        twin.emission.fit_labels(rows, shares[:, order].argmax(axis=1), len(order), rng)
    return twin
