"""A forecast that is the average of those of several models."""

from collections.abc import Hashable, Sequence
from copy import copy
from functools import cached_property

import numpy as np

from hmmkit.analysis.forecast import Forecast
from hmmkit.emissions.blend import Blend


class PooledForecast(Forecast):
    """An even mixture of forecasts of the same steps, by models of one form."""

    def __init__(self, forecasts: Sequence[Forecast]) -> None:
        self._forecasts, self._labelled = forecasts, forecasts[0]._labelled
        mean = np.mean([np.asarray(each.states) for each in forecasts], axis=0)
        self.states = 0 * forecasts[0].states + mean

    @cached_property
    def _blends(self) -> dict[Hashable, Blend]:
        parts = [each._ahead.blends() for each in self._forecasts]
        return {label: _pooled([part[label] for part in parts]) for label in parts[0]}


def _pooled(blends: list[Blend]) -> Blend:
    """Give one blend with the components of all."""
    pool = copy(blends[0])
    pool.shares = np.hstack([blend.shares for blend in blends]) / len(blends)
    if pool.at_zero is not None:
        pool.at_zero = np.mean([np.asarray(blend.at_zero) for blend in blends], axis=0)
    # Probabilities of symbols have one more axis, after that of the components.
    tail = (1,) * pool.symbolic
    pool.values = {
        name: np.concatenate(
            [blend.values[name] * np.ones((1, blend.shares.shape[1], *tail)) for blend in blends], 1
        )
        for name in pool.values
    }
    return pool
