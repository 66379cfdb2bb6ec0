"""The observed information of a fit, from differences of the log-likelihood's exact gradient."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from hmmkit import engine
from hmmkit.data.batch import Batch
from hmmkit.emissions.base import Emission
from hmmkit.engine.arrays import Floats, Mask
from hmmkit.learning import steps
from hmmkit.model.component import slots, walk
from hmmkit.model.coordinates import Coordinates
from hmmkit.model.model import Model
from hmmkit.model.numerical import prior_derivatives

_EDGE = 1e-6  # A value this near the end of its range has a curvature that means nothing.
# Steps of the differences, in standard errors. A plugin's density may have kinks, as Laplace's
# does, which only a long step averages over.
_SHORT, _LONG = 1e-3, 0.7
_MOST_TRIES = 8  # To find a step of that length.
# Eigenvalues of the information with a unit diagonal: too small to trust, and taken for zero.
_ILL_CONDITIONED, _FLAT = 1e-3, 1e-5
# A logarithm with a larger standard error says nothing. A real number may be one too, as a logit
# is: then a step of its error costs so many nats, where a parabola would cost a half.
_VAGUE, _CLIFF = 5.0, 10.0
_IN_LOGARITHMS = ("positive", "probability", "simplex")


class Likelihood:
    """A model's log-likelihood, as a function of a step in its unconstrained free values."""

    def __init__(self, model: Model, batch: Batch, n_jobs: int | None) -> None:
        self.model, self.batch, self.n_jobs = model, batch, n_jobs
        components = model.chain, *walk(model.emission)
        self.parts = [Coordinates(each, each.declared(), edge=_EDGE) for each in components]
        self.sizes = [part.size for part in self.parts]
        self.size = sum(self.sizes)

    @contextmanager
    def moved(self, step: Floats) -> Iterator[None]:
        """Move the model for a while."""
        pieces = zip(self.parts, np.split(step, np.cumsum(self.sizes)[:-1]), strict=True)
        moves = [(part, part.spread(piece)) for part, piece in pieces if piece.any()]
        try:
            with np.errstate(all="ignore"):
                for part, table in moves:
                    _shift(part, table)
                yield
        finally:
            for part, table in moves:
                part.shift(np.zeros(table.shape))

    def value(self, step: Floats) -> float:
        """Give the log-likelihood, or NaN where the model is not valid."""
        try:
            with self.moved(step):
                inputs, weights = self.model.inputs(self.batch), self.batch.weights
                totals = engine.log_likelihood(*inputs[:4], n_jobs=self.n_jobs)
                return float(totals.sum() if weights is None else totals @ weights)
        except ValueError:
            return np.nan

    def gradient(self, step: Floats) -> Floats:
        """Give its derivatives, or NaN where the model is not valid."""
        try:
            with self.moved(step):
                _, (by_chain, by_name) = steps.gradient(self.model, self.batch, self.n_jobs)
        except ValueError:
            return np.full(self.size, np.nan)
        by_owner = {id(self.model.chain): by_chain}
        for name, slot in slots(self.model.emission).items():
            by_owner.setdefault(id(slot.owner), {})[slot.parameter.name] = by_name[name]
        return np.concatenate([p.gradient(by_owner.get(id(p.component), {})) for p in self.parts])


def _shift(part: Coordinates, table: Floats) -> None:
    """Shift past any limits, and let angles pass ±π without a leap."""
    angles = [(slot, slot.values) for slot in part.slots if slot.parameter.domain == "angle"]
    part.shift(table, limited=False)
    for slot, before in angles:
        slot.assign(before + slot.parameter.range.difference(slot.values, before))


class Axes(NamedTuple):
    """Directions in the free values, one to a row."""

    sound: Floats  # uncorrelated and one standard error long: the covariance is sound.T @ sound
    flat: Floats  # those that the data do not determine


def principal_axes(likelihood: Likelihood) -> Axes:
    """Factorise the inverse of the information."""
    information = _Information(likelihood)
    matrix = information.matrix()
    errors = 1 / np.sqrt(np.maximum(np.abs(matrix.diagonal()), 1e-100))
    stranded = _stranded(likelihood, errors)
    basis = np.diag(errors)[~stranded]
    values, basis = _diagonalised(
        (matrix * errors * errors[:, None])[np.ix_(~stranded, ~stranded)], basis
    )
    if (weak := values < _ILL_CONDITIONED).any():
        # Errors in the differences have swamped the least curvatures, so take those again.
        lengths = np.sqrt(np.maximum(np.abs(values), 1e-6))
        basis, matrix = basis / lengths[:, None], np.diag(values / lengths**2)
        matrix[weak] = np.array([*map(information.times, basis[weak])]) @ basis.T
        matrix[:, weak] = np.where(weak[:, None], matrix[:, weak], matrix[weak].T)
        values, basis = _diagonalised(matrix, basis)
    sound = values > _FLAT
    flat = np.vstack((basis[~sound], np.diag(errors)[stranded]))
    axes = basis[sound] / np.sqrt(values[sound])[:, None]
    return Axes(axes if sound.any() else np.zeros((1, likelihood.size)), flat)


def _diagonalised(matrix: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """Give the eigenvalues of the information along some rows, and the rows turned to match."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return values, vectors.T @ basis


def _stranded(likelihood: Likelihood, errors: Floats) -> Mask:
    """Mark the values that have run off toward the end of their range, such as an unseen move's.

    A slope's error is in the user's units, so it is tried whenever a neighbour's looks large.
    """
    stranded, begin = np.zeros(likelihood.size, bool), 0
    for part in likelihood.parts:
        own = np.arange(begin, begin := begin + part.size)
        if (vague := errors[own] > _VAGUE).any():
            marks = [
                np.full(s.values.shape, s.parameter.domain in _IN_LOGARITHMS) for s in part.slots
            ]
            stranded[own] = vague & (logs := part.gather(part.table(marks)) > 0)
            lowest = likelihood.value(np.zeros(likelihood.size)) - _CLIFF
            for at in own[~logs]:
                step = errors * (np.arange(likelihood.size) == at)
                stranded[at] = not all(likelihood.value(side) > lowest for side in (step, -step))
    return stranded


class _Information:
    """Minus the Hessian of the log-likelihood and of the log-prior."""

    def __init__(self, likelihood: Likelihood) -> None:
        parts = likelihood.parts
        self.likelihood, self.level = likelihood, likelihood.gradient(np.zeros(likelihood.size))
        self.prior = np.concatenate([prior_derivatives(part)[1] for part in parts])
        numerical = [type(part.component).update is Emission.update for part in parts]
        self.reaches = np.repeat(np.where(numerical, _LONG, _SHORT), likelihood.sizes)

    def matrix(self) -> Floats:
        """Give all of it, at about one pass over the data for each row."""
        size = self.likelihood.size
        numbers = np.concatenate([part.free_numbers() for part in self.likelihood.parts])
        guesses = np.where(numbers == 0, 1, np.abs(numbers)) / 10  # Of the standard errors.
        rows = map(self._product, np.eye(size), guesses, self.reaches)
        return np.reshape([*rows], (size, size))

    def times(self, direction: Floats) -> Floats:
        """Multiply it by a direction that is about one standard error long."""
        return self._product(direction, 1.0, self.reaches.max())

    def _product(self, direction: Floats, error: float, reach: float) -> Floats:
        """Difference the gradient over about `reach` standard errors, from a guess at one."""
        gradient, size, longest = self.likelihood.gradient, reach * error, np.abs(direction).max()
        for tries_left in reversed(range(_MOST_TRIES)):
            step = size * direction
            if reach == _SHORT:
                change, (least, most) = self.level - gradient(step), (0.01, 30.0)
            else:
                change, (least, most) = (gradient(-step) - gradient(step)) / 2, (0.2, 1.5)
            covered = np.sqrt(np.abs(change @ step) + self.prior @ step**2)
            if least < covered / reach < most or not tries_left:
                break
            # A step that is large already grows with care, since it may be in a logarithm.
            growth = 1e3 if size * longest < 1e-2 else 10
            factor = float(np.clip(reach / (covered + 1e-300), 1e-3, growth))
            size *= factor if covered < np.inf else 0.03
        return np.asarray(np.nan_to_num(change / size, posinf=0, neginf=0) + self.prior * direction)
