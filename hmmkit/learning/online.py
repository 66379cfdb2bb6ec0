"""Online EM: the M-step works on a running average of the batches' statistics."""

from typing import Any

import numpy as np

from hmmkit.component import Statistics
from hmmkit.data.batch import Batch
from hmmkit.emissions.base import copied
from hmmkit.learning.data import Data
from hmmkit.model import Model

# A batch counts for about (its share of the data) ** _FORGETTING, so that statistics taken under
# early parameters fade.
_FORGETTING = 0.65
_PASSES = 3


def learn_online(model: Model, data: Data, past: Statistics | None, widen: bool) -> Statistics:
    """Update `model` with a batch, and give what to remember of all the batches so far."""
    n_steps = data.n_steps + (past["n_steps"] if past else 0)
    share = (data.n_steps / n_steps) ** _FORGETTING
    for _ in range(_PASSES):
        stats = data.expect(model)
        if past:
            fading, growing = (
                (1 - share) * n_steps / past["n_steps"],
                share * n_steps / data.n_steps,
            )
            stats = _blend(past["stats"], fading, stats, growing)
        model.update(copied(stats))
    if widen:
        model.widen_start(stats)
    return {"stats": stats, "n_steps": n_steps}


def remembered(model: Model, batch: Batch, n_steps: int) -> Statistics:
    """Give a memory as if `model` had seen `n_steps` of data like the batch's."""
    stats = model.expect(batch, None)
    return {"stats": _blend(stats, n_steps / batch.n_steps, stats, 0), "n_steps": n_steps}


def _blend(old: Any, old_weight: float, new: Any, new_weight: float) -> Any:
    if isinstance(new, dict):
        return {key: _blend(old[key], old_weight, new[key], new_weight) for key in new}
    if np.shape(old) != np.shape(new):  # New symbols have appeared.
        old = np.pad(old, [(0, b - a) for a, b in zip(old.shape, new.shape, strict=True)])
    return old * old_weight + new * new_weight
