"""Standard errors, from the curvature of the log-likelihood at the fit."""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hmmkit import engine
from hmmkit.component import Component
from hmmkit.data.batch import Batch
from hmmkit.engine.arrays import Floats
from hmmkit.model import Model

_MOST_PARAMETERS = 300
_DROP = 1e-4  # Nats lost over one step of a finite difference.
_EDGE = 1e-6  # A probability below this lies on the boundary, where the curvature means nothing.


class _Direction(NamedTuple):
    """A way to change one free value while its array stays valid."""

    name: str
    array: Floats
    change: Floats


def _directions(component: Component, skip: tuple[str, ...]) -> Iterator[_Direction]:
    for name, array in component.parameters().items():
        if name in skip or not isinstance(array, np.ndarray):
            continue
        sums = array.sum(axis=-1)
        shares = array.shape[-1] > 1 and array.min() >= 0 and np.allclose(sums[sums > 0], 1, 1e-9)
        square = array.ndim > 1 and array.shape[-1] == array.shape[-2]
        symmetric = square and not shares and np.array_equal(array, array.mT)
        for index in np.ndindex(array.shape):
            change = np.zeros(array.shape)
            change[index] = 1
            if shares:
                change[*index[:-1], array[index[:-1]].argmax()] -= 1
            elif symmetric:
                change = np.maximum(change, change.mT) * (index[-1] <= index[-2])
            if change.any() and not (shares and array[index] < _EDGE):
                yield _Direction(name, array, change)


def standard_errors(model: Model, batch: Batch, free_start: bool) -> dict[str, Floats]:
    """Give an array of standard errors for each parameter, with NaN where there is none."""
    if (count := model.chain.n_parameters() + model.emission.n_parameters()) > _MOST_PARAMETERS:
        raise ValueError(f"Standard errors take up to {_MOST_PARAMETERS} parameters, not {count}.")
    model = model.copy()
    skip = () if free_start else ("startprob",)
    directions = [*_directions(model.chain, skip), *_directions(model.emission, ())]
    fitted = [(each.array, each.array.copy()) for each in directions]

    def height(*moves: tuple[_Direction, float]) -> float:
        for direction, size in moves:
            direction.array[...] += size * direction.change
        model.chain.restore_held()
        model.emission.restore_held()
        try:
            with np.errstate(all="ignore"):
                if model.chain.tied_:
                    model.chain.startprob_ = engine.stationary(model.chain.transmat_)
                return float(engine.log_likelihood(*model.inputs(batch)).sum())
        except ValueError:
            return -np.inf
        finally:
            for array, values in fitted:
                array[...] = values

    top = height()

    def drop(*moves: tuple[_Direction, float]) -> float:
        return 2 * top - height(*moves) - height(*((each, -size) for each, size in moves))

    steps = [(each, size) for each in directions if (size := _step_size(each, drop))]
    drops = [drop(step) for step in steps]
    curvature = np.diag(drops)
    for i, j in combinations(range(len(steps)), 2):
        curvature[i, j] = curvature[j, i] = (drop(steps[i], steps[j]) - drops[i] - drops[j]) / 2
    covariance = np.linalg.pinv(np.nan_to_num(curvature, posinf=0, neginf=0), hermitian=True)

    errors = {}
    for name in {each.name for each in directions}:
        shape = next(each.array.shape for each in directions if each.name == name)
        slopes = np.zeros((len(steps), *shape))
        for i, (each, size) in enumerate(steps):
            slopes[i] = each.change * size if each.name == name else 0
        variances = (np.tensordot(covariance, slopes, 1) * slopes).sum(axis=0)
        errors[name] = np.sqrt(np.where(variances > 0, variances, np.nan))
    return errors


def _step_size(direction: _Direction, drop: Callable[..., float]) -> float:
    """Find a step that loses about `_DROP`, in any unit; or 0 if the value has no effect."""
    size = 1e-4 * (float(np.abs(direction.array[direction.change > 0]).max()) or 1.0)
    for _ in range(12):
        lost = drop((direction, size))
        if _DROP / 4 < lost < _DROP * 4:
            return size
        size *= 0.1 if not np.isfinite(lost) else np.sqrt(_DROP / max(lost, _DROP / 1e4))
    return 0.0
