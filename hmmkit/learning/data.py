"""The data of a fit, held in this process."""

from typing import Any, Protocol

import numpy as np

from hmmkit.batch import Batch
from hmmkit.emissions.base import Statistics
from hmmkit.engine.arrays import Floats
from hmmkit.model import Model
from hmmkit.sequences import Sequences


class Data(Protocol):
    """What learning asks of its data, wherever that is."""

    n_steps: int

    def sample(self, size: int, *, cut: bool = True) -> Batch:
        """Give about `size` steps of the data, in this process."""

    def expect(self, model: Model) -> Statistics:
        """Run the E-step over all the data."""


class LocalData:
    """Sequences in memory or in a memory map, read by a model that has surveyed them."""

    def __init__(
        self, model: Model, sequences: Sequences, weights: Any, n_jobs: int | None
    ) -> None:
        if (found := model.survey(sequences)) is not None:
            model.emission.prepare(found)
        self.batch, self.n_jobs = model.read(sequences), n_jobs
        self.batch.weights = _check_weights(weights, len(sequences.offsets) - 1)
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

    def expect(self, model: Model) -> Statistics:
        """Run the E-step over all the data."""
        return model.expect(self.batch, self.n_jobs)


def _check_weights(weights: Any, n_sequences: int) -> Floats | None:
    if weights is None:
        return None
    checked = np.array(weights, dtype=float)
    if checked.shape != (n_sequences,):
        raise ValueError(f"sequence_weight needs one number for each of {n_sequences} sequences.")
    if not (np.isfinite(checked).all() and checked.min() >= 0 and checked.any()):
        raise ValueError("sequence_weight must be finite and not negative, and not all zero.")
    return checked
