"""The conditional log-likelihood of labels, and its gradient.

References
----------
Lafferty, McCallum and Pereira (2001). Conditional random fields. ICML.
Gimpel and Smith (2010). Softmax-margin CRFs. NAACL.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hmmkit import engine
from hmmkit.engine.arrays import Floats, Ints, Mask, Sparse, dense
from hmmkit.engine.jit import kernel
from hmmkit.learning.crf.weights import Weights
from hmmkit.schemes import Grammar


class Targets(NamedTuple):
    """What is known of some sequences, none of them empty."""

    labels: Ints  # (n_steps,), -1 where unknown
    offsets: Ints
    weights: Floats  # (n_sequences,), positive


@dataclass
class Problem:
    """What a trainer is given. It changes `table` and `transitions` in place."""

    rows: Sparse | Floats  # (n_steps, n_features)
    targets: Targets
    grammar: Grammar
    table: Weights  # (n_features, padded n_labels)
    transitions: Floats  # (n_labels, n_labels)
    c1: float
    c2: float
    free_states: Mask | None  # Shaped as `table`: the weights that may leave 0, if not all
    free_transitions: Mask
    n_jobs: int | None


def loss_and_gradient(
    scores: Floats,
    transitions: Floats,
    grammar: Grammar,
    targets: Targets,
    margin: float = 0.0,
    n_jobs: int | None = None,
) -> tuple[float, Floats]:
    """Give minus the log-likelihood, with unknown labels summed out.

    Parameters
    ----------
    scores : ndarray of shape (n_steps, n_labels)
        They are replaced by the derivatives with respect to them.
    margin : float
        Is taken off each true label's score, so that it must win by that much.

    Returns
    -------
    loss : float
    slopes : ndarray of shape (n_labels, n_labels)
        The derivatives with respect to `transitions`.
    """
    labels, offsets, weights = targets
    moves = np.where(grammar.moves, transitions, -np.inf)
    grammar.close(scores, offsets)
    if margin:
        _handicap(scores, labels, margin)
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
def _handicap(scores: Floats, labels: Ints, margin: float) -> None:
    for t in range(len(labels)):
        if labels[t] >= 0:
            scores[t, labels[t]] -= margin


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
