"""Undoing label switching, by matching each drawn path to the states of the best fit.

References
----------
Papastamoulis and Iliopoulos (2010). An artificial allocations based solution to the label switching
problem in Bayesian analysis of mixtures of distributions.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from hmmkit import engine
from hmmkit.data.batch import Batch
from hmmkit.engine.arrays import Floats
from hmmkit.model.coordinates import movable_entries
from hmmkit.model.model import Model

_STEPS = 4000  # So many, evenly spread, tell the states apart.


class Labels:
    """Renumbers draws, but only in ways that leave the priors and the constraints as they are."""

    def __init__(self, model: Model, batch: Batch, shares: Floats) -> None:
        self.model, self.sample = model, batch.sample(_STEPS // 20)
        self.steps = slice(None, None, 1 + len(shares) // _STEPS)
        self.shares = shares[self.steps].T.copy()
        self._same = [*range(model.n_states)]
        self._ties = 1e-6 * np.eye(model.n_states)  # States without steps keep their numbers.
        self._symmetries: dict[bytes, bool] = {}

    def aligned(self, model: Model, path: Floats) -> Model:
        """Give the model or a renumbered copy, given a path as rows of zeros and a one."""
        order = linear_sum_assignment(self.shares @ path[self.steps] + self._ties, True)[1]
        if order.tolist() == self._same:
            return model
        if (key := order.tobytes()) not in self._symmetries:
            self._symmetries[key] = self._is_alike(self.model.reordered(order, self.sample))
        if self._symmetries[key]:
            (model := model.copy()).chain.reorder(order)
            model.emission.reorder(order)
        return model

    def _is_alike(self, renumbered: Model | None) -> bool:
        """Tell whether renumbered values are as free, and as probable, in the model as it was."""
        if renumbered is None:
            return False
        model = self.model.copy()
        for slot, other in zip(model.slots().values(), renumbered.slots().values(), strict=True):
            name, free = slot.parameter.name, movable_entries(slot)
            held, ties = slot.owner.held_.get(name, 0), slot.owner.ties_.get(name, 0)
            if not (
                np.array_equal(free, movable_entries(other))
                and np.array_equal(held, other.owner.held_.get(name, 0), equal_nan=True)
                and np.array_equal(ties, other.owner.ties_.get(name, 0))
            ):
                return False
            slot.assign(other.values)
        return bool(np.allclose(self._heights(model), self._heights(self.model), 1e-10, 1e-7))

    def _heights(self, model: Model) -> list[float]:
        likelihood = engine.log_likelihood(*model.inputs(self.sample)[:4]).sum()
        return [likelihood, model.chain.log_prior(), model.emission.log_prior()]
