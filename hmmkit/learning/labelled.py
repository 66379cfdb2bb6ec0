"""Learning from states that are known, for which the E-step is plain counting."""

from functools import reduce

import numpy as np
from scipy import sparse

from hmmkit.data.batch import Batch, chunks
from hmmkit.engine.arrays import Ints, add
from hmmkit.learning.steps import expect
from hmmkit.model.component import Statistics
from hmmkit.model.model import Model


def count_moves(path: Ints, n_states: int, batch: Batch, dense: bool = True) -> Statistics:
    """Count the first states and the moves of a path, which is -1 where unknown."""
    weights = batch.step_weights(slice(0, batch.n_steps)) * (path >= 0)
    starts = batch.offsets[:-1][batch.offsets[:-1] < batch.offsets[1:]]
    first = np.bincount(path[starts].clip(0), weights[starts], n_states)
    weights[starts] = 0
    weights, path = weights[1:] * (path[:-1] >= 0), path.clip(0)
    if dense:
        moves = np.bincount(path[:-1] * n_states + path[1:], weights, n_states**2)
        return {"first": first, "moves": moves.reshape(n_states, n_states).astype(float)}
    shape = n_states, n_states
    return {"first": first, "moves": sparse.csr_array((weights, (path[:-1], path[1:])), shape)}


class Labelled:
    """The E-step for a batch in which every step has a label, and so an engine's `path`."""

    def __init__(self, model: Model, batch: Batch, labels: Ints, path: Ints) -> None:
        self.batch, self.labels, weights = batch, labels, model.chain.weights(None)
        self.counts = count_moves(path, weights.shape[0], batch, not sparse.issparse(weights))
        self.moves = sparse.coo_array(self.counts["moves"])
        self.moves.eliminate_zeros()
        self.emitted: Statistics = {}

    def __call__(self, model: Model) -> Statistics:
        """Give the statistics, and the joint log-likelihood of the observations and labels."""

        def summarise(steps: slice) -> Statistics:
            rows, labels = self.batch.observations[steps], self.labels[steps]
            cells, weights = (np.arange(len(labels)), labels), self.batch.step_weights(steps)
            shares = np.zeros((len(labels), model.n_states))
            shares[cells] = weights
            return {
                "log_likelihood": model.emission.log_likelihood(rows)[cells] @ weights,
                "emission": model.emission.expected_statistics(rows, shares),
            }

        if not (self.emitted and model.emission.needs_labels):  # Such an emission never changes.
            self.emitted = reduce(add, map(summarise, chunks(self.batch.n_steps, model.n_states)))
        stats = self.emitted.copy()
        startprob, weights = model.chain.start(None), model.chain.weights(None)
        first = self.counts["first"]
        taken = weights[self.moves.coords] if self.moves.nnz else np.empty(0)
        chances = np.concatenate((startprob[first > 0], taken))
        last, ends = model.chain.last_, np.unique(self.batch.offsets)[1:] - 1
        ends_well = last is None or last[self.labels[ends]].all()
        if not (chances.all() and ends_well) or stats["log_likelihood"] == -np.inf:
            expect(model, self.batch)  # Raises the error that says where.
        stats["log_likelihood"] += np.append(first[first > 0], self.moves.data) @ np.log(chances)
        return stats | {"chain": self.counts}
