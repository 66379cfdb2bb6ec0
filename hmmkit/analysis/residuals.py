"""Pseudo-residuals: how surprising each value was, one step ahead."""

from typing import TYPE_CHECKING

import numpy as np

from hmmkit import engine
from hmmkit.analysis.forecast import blends
from hmmkit.data.batch import chunks
from hmmkit.data.sequences import Data, Shaped, ages
from hmmkit.data.tables import as_floats

if TYPE_CHECKING:
    from hmmkit.estimators.base import ModelEstimator

_CACHED = 4  # Working arrays that should fit in the cache together.


def residuals(estimator: "ModelEstimator", X: Data, rng: np.random.Generator) -> Shaped:
    """Give the normal quantile of each value's rank in its one-step forecast."""
    sequences, model = estimator._read(X), estimator._model
    rows, inputs = sequences.frame(), model.inputs(model.read(sequences), ended=False)
    if model.emission.lookback:
        rows = rows.set_axis(ages(sequences.offsets))
    found = blends(
        model, rows, model.for_emission(engine.predicted(*inputs[:4], n_jobs=estimator.n_jobs))
    )
    scores = np.empty((len(rows), len(found)))
    for j, (label, blend) in enumerate(found.items()):
        values = rows[label].to_numpy() if blend.symbolic else as_floats(rows[label])[:, 0]
        for at in chunks(len(rows), _CACHED * model.n_states):
            draws = rng.random(at.stop - at.start)
            scores[at, j] = blend.take(at).normal_scores(values[at], draws)
    return sequences.per_step(scores, list(found))
