"""Answers of several models, pooled one model at a time, so that memory ignores their number."""

from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from functools import cached_property

import numpy as np

from hmmkit.analysis.forecast import Forecast
from hmmkit.data.sequences import ages
from hmmkit.emissions.blend import Blend
from hmmkit.engine.arrays import Floats, Ints


def average(arrays: Iterator[Floats], *, logs: bool = False) -> Floats:
    """Give the mean of some arrays; if they are `logs`, its logarithm."""
    total, count = np.array(next(arrays)), 1
    for array in arrays:
        (np.logaddexp if logs else np.add)(total, array, out=total)
        count += 1
    return total - np.log(count) if logs else total / count


@np.errstate(invalid="ignore")
def predictive(densities: Iterator[Floats], offsets: Ints) -> Floats:
    """Pool each step's log-density, with the models weighted by its sequence so far."""
    age = ages(offsets)
    begins = np.arange(len(age)) - age

    def so_far(steps: Floats) -> Floats:
        sums = np.append(0, np.where(steps > -np.inf, steps, 0).cumsum())
        return np.where(steps > -np.inf, sums[1:] - sums[begins], -np.inf)

    totals = average(map(so_far, densities), logs=True)
    return np.where(totals > -np.inf, totals - np.where(age, np.roll(totals, 1), 0), totals)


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
