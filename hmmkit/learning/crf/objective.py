"""The conditional log-likelihood of labels, and its gradient.

References
----------
Lafferty, McCallum and Pereira (2001). Conditional random fields. ICML.
Gimpel and Smith (2010). Softmax-margin CRFs. NAACL.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from hmmkit import engine
from hmmkit.engine.arrays import Floats, Ints, Mask, Sparse, dense
from hmmkit.engine.jit import kernel
from hmmkit.learning.crf.field import Field
from hmmkit.schemes import Grammar


class Targets(NamedTuple):
    """What is known of some sequences, none of them empty."""

    labels: Ints  # (n_steps,), -1 where unknown
    offsets: Ints
    weights: Floats  # (n_sequences,), positive


@dataclass
class Problem:
    """A training set, and the weights that may change if not all may."""

    rows: Sparse | Floats  # (n_steps, n_features)
    targets: Targets
    n_jobs: int | None
    free_states: Mask | None = None  # (n_features, n_labels)
    free_transitions: Mask | bool = True  # (n_labels, n_labels)

    @classmethod
    def of(
        cls,
        rows: Sparse | Floats,
        labels: Ints,
        offsets: Ints,
        weights: Floats | None,
        n_jobs: int | None,
    ) -> Self:
        """Leave out the sequences that teach nothing: those without labels or weight."""
        lengths, n_known = np.diff(offsets), np.diff(np.append(0, np.cumsum(labels >= 0))[offsets])
        weights = np.ones(len(lengths)) if weights is None else weights
        if not (kept := (n_known > 0) & (weights > 0)).any():
            raise ValueError("Every sequence that has labels has a sequence_weight of 0.")
        if not (steps := kept.repeat(lengths)).all():
            rows, labels = rows[steps], labels[steps]
        return cls(
            rows, Targets(labels, np.append(0, lengths[kept].cumsum()), weights[kept]), n_jobs
        )

    def restrict(self, field: Field, all_states: bool, all_transitions: bool) -> None:
        """Hold at zero, if asked, the weights of the combinations that were never seen."""
        labels, n = self.targets.labels, len(field.moves)
        if not all_states:
            known = np.flatnonzero(labels >= 0)
            marks = sparse.csr_array(
                (np.ones(len(known)), (labels[known], known)), (n, len(labels))
            )
            self.free_states = (dense(marks @ abs(self.rows)).T > 0) | (field.table[:, :n] != 0)
        if not all_transitions:
            self.free_transitions = field.pairs[:-1, :-1] > 0


def loss_and_gradient(
    scores: Floats,
    transitions: Floats,
    grammar: Grammar,
    targets: Targets,
    margins: Floats | None = None,
    n_jobs: int | None = None,
) -> tuple[float, Floats]:
    """Give minus the log-likelihood, with unknown labels summed out.

    Parameters
    ----------
    scores : ndarray of shape (n_steps, n_labels)
        They are replaced by the derivatives with respect to them.
    margins : ndarray of shape (n_labels,), optional
        They are taken off the true labels' scores, which so must win by that much.

    Returns
    -------
    loss : float
    slopes : ndarray of shape (n_labels, n_labels)
        The derivatives with respect to `transitions`.
    """
    labels, offsets, weights = targets
    moves = np.where(grammar.moves, transitions, -np.inf)
    grammar.close(scores, offsets)
    if margins is not None:
        _handicap(scores, labels, margins)
    expected = np.empty_like(scores)
    loss, counts = _expect(scores, moves, grammar, targets, expected, n_jobs)
    if labels.min() >= 0:
        loss -= _observe(scores, moves, labels, offsets, weights, expected, counts)
        scores[:] = expected
        return loss, counts
    scores[(labels[:, None] >= 0) & (labels[:, None] != np.arange(len(moves)))] = -np.inf
    observed = np.empty_like(scores)
    gain, slopes = _expect(scores, moves, grammar, targets, observed, n_jobs)
    np.subtract(expected, observed, out=scores)
    return loss - gain, counts - slopes


def _expect(
    scores: Floats,
    moves: Floats,
    grammar: Grammar,
    targets: Targets,
    out: Floats,
    n_jobs: int | None,
) -> tuple[float, Floats]:
    """Give the weighted log-partition function and expected moves, and write the posteriors."""

    def collect(steps: slice, posteriors: Floats, pairs: object) -> None:
        out[steps] = posteriors

    _, offsets, weights = targets
    counts = engine.expected_counts(
        grammar.first.astype(float),
        engine.Transitions(moves, log=True),
        scores,
        offsets,
        weights=weights,
        collect=collect,
        n_jobs=n_jobs,
    )
    return float(counts.log_likelihood @ weights), np.array(dense(counts.moves))


@kernel
def _handicap(scores: Floats, labels: Ints, margins: Floats) -> None:
    for t in range(len(labels)):
        if labels[t] >= 0:
            scores[t, labels[t]] -= margins[labels[t]]


@kernel
def _observe(
    scores: Floats,
    moves: Floats,
    labels: Ints,
    offsets: Ints,
    weights: Floats,
    states: Floats,
    counts: Floats,
) -> float:
    """Take the true path's counts off the expected ones, and give its score."""
    total = 0.0
    for sequence in range(len(weights)):
        weight = weights[sequence]
        for t in range(offsets[sequence], offsets[sequence + 1]):
            total += weight * scores[t, labels[t]]
            states[t, labels[t]] -= weight
            if t > offsets[sequence]:
                total += weight * moves[labels[t - 1], labels[t]]
                counts[labels[t - 1], labels[t]] -= weight
    return total
