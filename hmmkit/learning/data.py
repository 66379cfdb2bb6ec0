"""The data of a fit, held in this process."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from hmmkit.data.batch import Batch, chunks
from hmmkit.data.sequences import Sequences
from hmmkit.engine.arrays import Floats
from hmmkit.learning import steps
from hmmkit.model.component import Statistics
from hmmkit.model.model import Model

_FEW = 32


class Data(Protocol):
    """What learning asks of its data, wherever that is."""

    n_steps: int

    def sample(self, size: int, *, cut: bool = True) -> Batch:
        """Give about `size` steps of the data, in this process."""

    def outliers(self, model: Model, sample: Batch) -> Batch | None:
        """Give stretches that `model` explains much worse than all of `sample`, or None."""

    def expect(self, model: Model) -> Statistics:
        """Run the E-step over all the data."""


def _misfits(model: Model, batch: Batch) -> Floats:
    """Give, for each few steps, how badly even the best states explain them."""
    found = []
    for at in chunks(batch.n_steps, model.n_states):
        best = model.emission.log_likelihood(batch.observations[at]).T.copy().max(axis=0)
        sums = -np.add.reduceat(np.maximum(best, -1e100), np.arange(0, len(best), _FEW))
        found.append(np.c_[sums, np.arange(at.start, at.stop, _FEW)])
    return np.concatenate(found)


def misfit_limit(model: Model, sample: Batch) -> float:
    """Give a misfit that data like the sample's hardly ever reach."""
    misfits = _misfits(model, sample)[:, 0]
    return float(2 * misfits.max() - np.median(misfits))


def outlying_stretches(model: Model, limit: float, batch: Batch) -> list[Batch]:
    """Give the worst stretches beyond `limit` as a list of one batch, or of none."""
    misfits = _misfits(model, batch)
    worst = misfits[np.argsort(-misfits[:, 0])[:8]]
    marks = np.sort(worst[worst[:, 0] > limit, 1].astype(np.intp))
    return [batch.around(marks)] if len(marks) else []


class LocalData:
    """Sequences in memory or in a memory map, read by a model that has surveyed them."""

    def __init__(
        self, model: Model, sequences: Sequences, weights: ArrayLike | None, n_jobs: int | None
    ) -> None:
        model.prepare(model.survey(sequences))
        self.batch, self.n_jobs = model.read(sequences), n_jobs
        self.batch.weights = check_weights(weights, len(sequences.offsets) - 1)
        self.n_steps = sequences.n_steps

    def settle(self) -> "LocalData":
        """Drop the sequences without weight, and prepare for many passes."""
        batch = self.batch.keep()
        if batch.weights is not None and not batch.weights.all():
            kept = np.flatnonzero(batch.weights)
            self.batch = batch.stretches(batch.offsets[kept], batch.offsets[kept + 1], kept)
            self.n_steps = self.batch.n_steps
        return self

    def sample(self, size: int, *, cut: bool = True) -> Batch:
        """Give about `size` steps of the data."""
        return self.batch.sample(size, cut=cut)

    def outliers(self, model: Model, sample: Batch) -> Batch | None:
        """Give stretches that `model` explains much worse than all of `sample`, or None."""
        return next(iter(outlying_stretches(model, misfit_limit(model, sample), self.batch)), None)

    def expect(self, model: Model) -> Statistics:
        """Run the E-step over all the data."""
        return steps.expect(model, self.batch, self.n_jobs)


def check_weights(weights: ArrayLike | None, n_sequences: int) -> Floats | None:
    """Refuse anything but a weight from 0 up for each sequence."""
    if weights is None:
        return None
    checked = np.array(weights, dtype=float)
    if checked.shape != (n_sequences,):
        raise ValueError(f"sequence_weight needs one number for each of {n_sequences} sequences.")
    if not (np.isfinite(checked).all() and checked.min() >= 0 and checked.any()):
        raise ValueError("sequence_weight must be finite and not negative, and not all zero.")
    return checked
