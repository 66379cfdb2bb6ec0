"""Pseudo-residuals: how surprising each value was, one step ahead."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from hmmkit import engine
from hmmkit.analysis.forecast import blends
from hmmkit.data.sequences import Sequences
from hmmkit.data.tables import as_floats
from hmmkit.engine.arrays import Floats
from hmmkit.fitted import Fitted


def _predicted_states(estimator: Fitted, sequences: Sequences) -> Floats:
    """Give each state's probability given the observations before each step."""
    model = estimator._model
    inputs = model.inputs(model.read(sequences), ended=False)
    before = np.roll(engine.filtered(*inputs, n_jobs=estimator.n_jobs), 1, axis=0)
    moves, offsets = inputs.transitions, inputs.offsets
    if moves.varying:
        shares = np.einsum("ti,tij->tj", before, moves.values[0 : len(before)])
    else:
        shares = before @ moves.values
    filled = np.diff(offsets) > 0
    starts = np.broadcast_to(inputs.startprob, (len(filled), moves.n_states))
    shares[offsets[:-1][filled]] = starts[filled]
    return model.chain.collapse(shares)


def residuals(estimator: Fitted, X: Any, rng: np.random.Generator) -> Any:
    """Give the normal quantile of each value's rank in its one-step forecast."""
    sequences = estimator._read(X)
    rows = sequences.frame()
    found = blends(estimator._model, rows, _predicted_states(estimator, sequences))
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
