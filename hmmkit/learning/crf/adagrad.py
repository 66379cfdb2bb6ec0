"""Training on small batches of sequences, touching only the weights of their features.

References
----------
Cao, Wei, Gaidon, Arechiga and Ma (2019). Learning imbalanced datasets with
label-distribution-aware margin loss. NeurIPS.
Duchi, Hazan and Singer (2011). Adaptive subgradient methods for online learning and stochastic
optimization. JMLR 12.
Wang, Wang, Wager, Liang and Manning (2013). Feature noising for log-linear structured prediction.
EMNLP.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from hmmkit.data.sequences import ages
from hmmkit.engine.arrays import Array, Floats, Ints, Mask, Sparse
from hmmkit.engine.codegen import Code, address, operation
from hmmkit.engine.jit import cgutils, kernel
from hmmkit.engine.simd import Vector, load_first, total
from hmmkit.features.index import Rows
from hmmkit.learning.crf.field import Field
from hmmkit.learning.crf.objective import Problem, Targets, loss_and_gradient
from hmmkit.learning.crf.weights import LANES, WIDTH, Weights, product, read, write, zeros
from hmmkit.schemes import Grammar

_BATCH, _FEWEST_BATCHES = 600, 20  # Steps in a batch, and batches in an epoch
_SLOWING = 0.3  # The last share of the epochs, over which the rate falls
# A margin inflates the weights by about this share for each unit. Undoing that changes no best
# path, and brings the probabilities in line with the rate of errors on held-out text.
_OVERCONFIDENCE = 0.3
_WIDEST = 4.0  # Times the margin
_FREQUENT = 3  # Occurrences
_POOLED = 0.5  # An error lies mostly in two labels, the true one and its rival.
_LONGEST = 250  # Steps
_SETTLED = 1e-5  # A step whose squared error is below this changes nothing.
_FLOOR = 0.1  # Added to the sums of squares, so that a first tiny gradient makes a tiny move


class Settings(NamedTuple):
    """How to train."""

    n_epochs: int
    learning_rate: float
    dropout: float
    margin: float
    c1: float
    c2: float


class _Memory(NamedTuple):
    """The sums of squared gradients. Most features are rare, and keep one sum for all labels."""

    places: Array  # (n_features,): the feature's row in `by_label`, or -1
    pooled: Array  # (n_features,)
    by_label: Array  # (n_frequent, padded n_labels)

    @classmethod
    def of(cls, field: Field, frequent: Mask, free: Mask | None) -> Self:
        """Spread the frequent features' sums over the labels."""
        frequent, n = frequent | (free is not None), len(field.moves)
        by_label = zeros(int(frequent.sum()), n)
        by_label[:, :n] = field.table_squares[frequent, None] / n
        if free is not None:
            by_label[:, :n][~free] = np.inf  # Which makes their steps zero
        places = np.where(frequent, frequent.cumsum(dtype=np.int32) - 1, -1)
        return cls(places, field.table_squares, by_label)

    def keep(self, field: Field) -> None:
        """Pool all sums again, so that a model is hardly larger than its weights."""
        field.table_squares[self.places >= 0] = self.by_label.sum(1, where=self.by_label < np.inf)


def train(
    problem: Problem,
    field: Field,
    settings: Settings,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> None:
    """Make passes over the data in random orders."""
    n_epochs, rate, dropout, margin, c1, c2 = settings
    rows, n = sparse.csr_array(problem.rows), len(field.moves)
    whole, grammar = _in_pieces(problem.targets, field.grammar)
    size = max(min(_BATCH, rows.shape[0] // _FEWEST_BATCHES), 1)
    rates, counts = _rates(rows, size)
    margins = margin * _rarity(field.pairs[:, :-1].sum(axis=0))
    memory = _Memory.of(field, counts >= _FREQUENT, problem.free_states)
    sharpness = 1 + _OVERCONFIDENCE * margin
    field.scale(sharpness)
    for epoch in range(n_epochs):
        loss, pace = 0.0, rate * min(1, (n_epochs - epoch) / (_SLOWING * n_epochs))
        paces = pace * rates
        for batch, targets in _batches(rows, whole, size, dropout, rng):
            scores = product(batch, field.table, n)
            scores *= 1 / (1 - dropout)
            part, slopes = loss_and_gradient(
                scores, field.transitions, grammar, targets, margins, 1
            )
            loss += part
            _descend(*batch, scores, paces, field.table, memory)
            slopes *= problem.free_transitions
            field.transition_squares += slopes**2
            field.transitions -= pace * slopes / np.sqrt(field.transition_squares + _FLOOR)
        if c1 or c2:
            _shrink(field.table, memory, paces, c1, c2)
            moves = _Memory(np.arange(n), np.zeros(n), field.transition_squares)
            _shrink(field.transitions, moves, np.full(n, pace), c1, c2)
        report(loss)
    field.scale(1 / sharpness)
    memory.keep(field)


def _rates(rows: Sparse, size: int) -> tuple[Weights, Weights]:
    """Give each feature a relative rate in its own units, or 0 if it does not occur; and its count.

    A feature is updated once for each occurrence in a batch, all from one gradient, so a frequent
    one would overshoot at the full rate.
    """
    largest, counts = np.zeros((2, rows.shape[1]), np.float32)
    _survey(rows.data, rows.indices, largest, counts)
    largest *= np.sqrt(1 + counts * (size / rows.shape[0] / 2))
    return np.divide(1, largest, out=largest, where=largest > 0), counts


def _rarity(counts: Ints) -> Floats:
    """Give the factors by which rare labels' margins are wider (Cao et al., 2019)."""
    return np.minimum(((counts.max() + 1) / (counts + 1)) ** 0.25, _WIDEST)


def _in_pieces(targets: Targets, grammar: Grammar) -> tuple[Targets, Grammar]:
    """Cut long sequences, which would give few updates, and so free the labels at the ends."""
    labels, offsets, weights = targets
    if np.diff(offsets).max() <= _LONGEST:
        return targets, grammar
    begins = np.flatnonzero(ages(offsets) % _LONGEST == 0)
    weights, anywhere = (
        weights[offsets.searchsorted(begins, "right") - 1],
        np.ones_like(grammar.first),
    )
    return Targets(labels, np.append(begins, len(labels)), weights), Grammar(
        anywhere, grammar.moves, anywhere
    )


def _batches(
    rows: Sparse, targets: Targets, size: int, dropout: float, rng: np.random.Generator
) -> Iterator[tuple[Rows, Targets]]:
    """Shuffle the sequences into batches, each with some of its features dropped."""
    labels, offsets, weights = targets
    order = rng.permutation(len(weights))
    begins, ends = offsets[order], offsets[order + 1]
    bounds = np.append(0, np.cumsum(ends - begins))
    entries = np.append(0, np.cumsum(rows.indptr[ends] - rows.indptr[begins]))
    cuts = np.unique(np.append(bounds.searchsorted(np.arange(0, len(labels), size)), len(order)))
    seeds = rng.integers(0, 1 << 63, len(cuts)).tolist()
    for seed, (a, b) in zip(seeds, pairwise(cuts.tolist()), strict=False):
        n_entries, n_steps = entries[b] - entries[a], bounds[b] - bounds[a]
        data, indices = np.empty(n_entries, rows.dtype), np.empty(n_entries, np.int32)
        batch, known = (
            Rows(data, indices, np.zeros(n_steps + 1, np.intp)),
            np.empty(n_steps, np.intp),
        )
        whole = Rows(rows.data, rows.indices, rows.indptr)
        _gather(whole, labels, begins[a:b], ends[a:b], dropout, seed, batch, known)
        yield batch, Targets(known, bounds[a : b + 1] - bounds[a], weights[order[a:b]])


@kernel
def _survey(data: Array, indices: Array, largest: Weights, counts: Weights) -> None:
    for i in range(len(data)):
        at = np.uintp(indices[i])
        largest[at] = max(largest[at], abs(np.float32(data[i])))
        counts[at] += 1


@kernel
def _gather(
    whole: Rows,
    labels: Ints,
    begins: Ints,
    ends: Ints,
    dropout: float,
    seed: int,
    batch: Rows,
    known: Ints,
) -> None:
    (data, indices, indptr), (new_data, new_indices, new_indptr) = whole, batch
    state, limit = np.uint64(seed), np.uint64(dropout * 2.0**64)
    size, step = np.uintp(0), 0
    for sequence in range(len(begins)):
        for t in range(begins[sequence], ends[sequence]):
            for i in range(np.uintp(indptr[t]), np.uintp(indptr[t + 1])):
                state = state * np.uint64(6364136223846793005) + np.uint64(1)  # Knuth's generator
                new_data[size], new_indices[size] = data[i], indices[i]
                size += np.uintp(state >= limit)
            known[step], new_indptr[step + 1] = labels[t], size
            step += 1


@operation(width=WIDTH)
def _root(code: Code, vector: Vector) -> Vector:
    signature = cgutils.ir.FunctionType(code.floats, [code.floats])
    root = cgutils.get_or_insert_function(code.module, signature, f"llvm.sqrt.v{WIDTH}f64")
    return code.call(root, [vector])


@kernel
def _descend(
    data: Array,
    indices: Array,
    indptr: Ints,
    errors: Floats,
    rates: Weights,
    table: Weights,
    memory: _Memory,
) -> None:
    places, pooled, by_label = memory
    weights, sums, stride, n = address(table), address(by_label), table.shape[1], errors.shape[1]
    for t in range(len(errors)):
        for first in range(0, stride, WIDTH):
            error = load_first(LANES, errors, t * n + first, n - first, 0.0)
            size = total(error * error)
            if size < _SETTLED:
                continue
            for i in range(np.uintp(indptr[t]), np.uintp(indptr[t + 1])):
                row, value = np.uintp(indices[i]), np.float64(data[i])
                slope, at = error * value, indices[i] * stride + first
                place = places[row]
                if place < 0:
                    pooled[row] += size * value * value
                    move = slope * (rates[row] / np.sqrt(pooled[row] * _POOLED + _FLOOR))
                else:
                    seen = read(sums, place * stride + first) + slope * slope
                    write(sums, place * stride + first, seen)
                    move = slope * np.float64(rates[row]) / _root(seen + _FLOOR)
                write(weights, at, read(weights, at) - move)


@kernel
def _shrink(weights: Array, memory: _Memory, rates: Array, c1: float, c2: float) -> None:
    """Take the penalties' proximal step for a whole epoch, which sets weak weights to zero."""
    places, pooled, by_label = memory
    for row in range(len(weights)):
        for k in range(weights.shape[1] if rates[row] else 0):
            seen = pooled[row] * _POOLED if places[row] < 0 else by_label[places[row], k]
            step = rates[row] / np.sqrt(seen + _FLOOR)
            size = max(abs(weights[row, k]) - step * c1, 0) / (1 + 2 * step * c2)
            weights[row, k] = np.copysign(size, weights[row, k])
