"""Pseudo-residuals: how surprising each value was, one step ahead."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from hmmkit import engine
from hmmkit.analysis.forecast import blends
from hmmkit.data.sequences import Data, Shaped
from hmmkit.data.tables import as_floats

if TYPE_CHECKING:
    from hmmkit.estimators.base import ModelEstimator


def residuals(estimator: "ModelEstimator", X: Data, rng: np.random.Generator) -> Shaped:
    """Give the normal quantile of each value's rank in its one-step forecast."""
    sequences, model = estimator._read(X), estimator._model
    rows, inputs = sequences.frame(), model.inputs(model.read(sequences), ended=False)
    found = blends(
        model, rows, inputs.collapse(engine.predicted(*inputs[:4], n_jobs=estimator.n_jobs))
    )
    scores = np.empty((len(rows), len(found)))
    for j, (label, blend) in enumerate(found.items()):
        if blend.symbolic:
            table, codes = (
                blend.marginal.to_numpy(),
                blend.marginal.columns.get_indexer(rows[label]),
            )
            upper = np.where(
                codes < 0, np.nan, (blend.shares * table.cumsum(axis=1).T[codes]).sum(1)
            )
            mass = (blend.shares * table.T[codes]).sum(axis=1)
        else:
            values = as_floats(rows[label])[:, 0]
            upper, mass = blend.cdf(values), blend.density(values) if blend.discrete else 0.0
        ranks = upper - mass * rng.random(len(rows))
        # Far above the median, one minus the rank has no digits left.
        above = 1 - ranks if blend.discrete or blend.circular else blend.survival(values)
        scores[:, j] = np.copysign(ndtri(np.minimum(ranks, above).clip(1e-300)), ranks - above)
    return sequences.per_step(scores, list(found))
