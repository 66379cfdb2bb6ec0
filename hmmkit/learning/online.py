"""Online EM: the M-step works on a running average of the batches' statistics.

References
----------
Cappé and Moulines (2009). On-line expectation-maximization algorithm for latent data models.
"""

import numpy as np

from hmmkit.data.batch import Batch
from hmmkit.engine.arrays import Ints, Sums
from hmmkit.learning import steps
from hmmkit.learning.data import Data
from hmmkit.model.component import Statistics
from hmmkit.model.model import Model

# A batch counts for about (its share of the data) ** _FORGETTING, so that statistics taken under
# early parameters fade.
_FORGETTING = 0.65
_PASSES = 3
# Given values give way to the data in a state by degrees, until it has had so many steps: at
# least, and for each of its free parameters.
_TRUSTED_STEPS, _STEPS_PER_PARAMETER = 500, 50


def learn_online(model: Model, data: Data, past: Statistics | None, widen: bool) -> Statistics:
    """Update `model` with a batch, and give what to remember of all the batches so far.

    Without a `past`, the model's values were given, and have no statistics to speak for them.
    """
    n_steps, before = data.n_steps + (past["n_steps"] if past else 0), model.copy()
    share = (data.n_steps / n_steps) ** _FORGETTING
    # For each state, the share of the given values that is left.
    given = past.get("given") if past else np.ones(model.n_states)
    trusted = max(_TRUSTED_STEPS, _STEPS_PER_PARAMETER * model.n_parameters() / model.n_states)
    for remaining in reversed(range(_PASSES)):
        stats = fresh = data.expect(model)
        if past:
            fading, growing = (
                (1 - share) * n_steps / past["n_steps"],
                share * n_steps / data.n_steps,
            )
            stats = _blend(past["stats"], fading, fresh, growing)
        steps.maximize(model, steps.copied(stats))
        if widen and not remaining:
            steps.widen_start(model, stats)
        if given is not None:
            left = np.maximum(given - steps.occupancy(model, fresh) / trusted, 0)
            model.move_toward(before, left / np.maximum(given, 1e-300))
    memory = {"stats": stats, "n_steps": n_steps}
    return memory | {"given": left} if given is not None and left.any() else memory


def renumbered(memory: Statistics, model: Model, batch: Batch, order: Ints) -> Statistics:
    """Give the memory of a renumbered model, as if all that it had seen were like the batch."""
    stats = steps.expect(model, batch)
    found = memory | {"stats": _blend(stats, memory["n_steps"] / batch.n_steps, stats, 0)}
    return found | {"given": memory["given"][order]} if "given" in memory else found


def _blend(old: Sums, old_weight: float, new: Sums, new_weight: float) -> Sums:
    if isinstance(new, dict):
        if not new.keys() <= old.keys():  # New constraints call for other statistics.
            old = new
        return {key: _blend(old[key], old_weight, new[key], new_weight) for key in new}
    if np.shape(old) != np.shape(new):  # New symbols have appeared.
        old = np.pad(old, [(0, b - a) for a, b in zip(old.shape, new.shape, strict=True)])
    return old * old_weight + new * new_weight
