"""What it is worth to model some steps with two states rather than one.

Each group of steps gets a two-state HMM of its own, while all other steps keep their labels. All
groups go through the engine together, so that trying every state costs less than one pass of EM.

References
----------
Siddiqi, Gordon and Moore (2007). Fast state discovery for HMM model selection and learning.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hmmkit import engine
from hmmkit.data.batch import Batch
from hmmkit.data.tables import Table, take
from hmmkit.emissions.base import Emission
from hmmkit.engine.arrays import Floats, Ints, Mask, add_up
from hmmkit.model.constraints import release

_SMOOTHING = 0.05  # A pseudo-count for each move.
# Among many states each has its few neighbours by chance, and a split that fits those goes astray.
_CAUTION = 10.0


class Group(NamedTuple):
    """Some steps, a state that they resemble, and a first guess at which are of the second half."""

    steps: Ints
    state: int
    second: Mask


class Splitter:
    """The groups' steps end to end, in which each run of consecutive steps is a sequence."""

    def __init__(
        self, groups: Sequence[Group], emission: Emission, rows: Table, labels: Ints, sample: Batch
    ) -> None:
        self.groups, n = groups, int(labels.max()) + 1
        self.bounds = np.cumsum([0, *(len(group.steps) for group in groups)])
        steps = np.concatenate([group.steps for group in groups])
        owners = np.arange(len(groups)).repeat(np.diff(self.bounds))
        first = np.zeros(len(labels) + 1, bool)
        first[sample.offsets] = True
        new = first[steps] | (np.diff(steps, prepend=-2) != 1) | (np.diff(owners, prepend=-1) != 0)
        self.offsets = np.append(np.flatnonzero(new), len(steps))
        self.begins, self.ends = self.offsets[:-1], self.offsets[1:] - 1
        self.owners, self.width = owners[self.begins], n + 1
        # The label before and after each run; `n` stands for none.
        before, after = steps[self.begins] - 1, steps[self.ends] + 1
        self.cut_short = first[after]
        self.entries = self.owners * self.width + np.where(first[before + 1], n, labels[before])
        self.exits = self.owners * self.width + np.where(
            self.cut_short, n, labels[after % len(labels)]
        )
        self.parts = [slice(*bounds) for bounds in zip(self.bounds, self.bounds[1:], strict=False)]
        self.rows = [take(rows, group.steps) for group in groups]
        self.emissions = [emission.twin() for _ in groups]
        for pair, group in zip(self.emissions, groups, strict=True):
            release(pair)
            pair.reorder(np.array((group.state, group.state)))

    def _count(self, cells: Ints, shares: Floats, caution: float) -> Floats:
        """Count each half's entries or exits. With `caution`, rare ones follow the others."""
        n = len(self.groups)
        counts = np.stack([add_up(cells, half, n * self.width) for half in shares.T], axis=1)
        counts = counts.reshape(n, self.width, 2) + _SMOOTHING / self.width
        totals, usual = counts @ np.ones((2, 1)), np.einsum("glh->gh", counts)[:, None]
        usual /= usual.sum(axis=2, keepdims=True)
        return ((counts + caution * usual) * (totals / (totals + caution))).reshape(-1, 2)

    def _step(
        self, shares: Floats, moves: Floats, caution: float = 0.0
    ) -> tuple[Floats, Floats, Floats]:
        """Take an M-step and an E-step, and give the groups' log-likelihoods, shares and moves."""
        scores = np.empty(shares.shape)
        for emission, rows, part in zip(self.emissions, self.rows, self.parts, strict=True):
            emission.maximize(emission.expected_statistics(rows, shares[part] + 1e-9))
            scores[part] = emission.log_likelihood(rows)
        entries = self._count(self.entries, shares[self.begins], caution)
        exits = self._count(self.exits, shares[self.ends] * ~self.cut_short[:, None], caution)
        totals = moves.sum(axis=2) + exits.reshape(len(moves), -1, 2).sum(axis=1)
        scores[self.begins] += np.log(entries / entries.sum(axis=1, keepdims=True))[self.entries]
        scores[self.ends] += (
            np.log(exits[self.exits] / totals[self.owners]) * ~self.cut_short[:, None]
        )
        shares = np.empty(shares.shape)

        def collect(steps: slice, posteriors: Floats, runs: engine.Runs) -> Floats:
            shares[steps], counts = posteriors, np.zeros(moves.shape)
            counts[self.bounds.searchsorted(runs.bounds[:-1], "right") - 1] = runs.values
            return counts

        inner = engine.Runs(moves / totals[:, :, None], self.bounds)
        found = engine.expected_counts(
            np.ones(2), inner, np.maximum(scores, -1e100), self.offsets, collect=collect, n_jobs=1
        )
        return add_up(self.owners, found.log_likelihood, len(moves)), shares, found.collected

    def _moves(self, shares: Floats) -> Floats:
        pairs = shares[:-1, :, None] * shares[1:, None]
        pairs[self.ends[:-1]] = 0
        return np.add.reduceat(np.vstack((pairs, np.zeros((1, 2, 2)))), self.bounds[:-1])

    def run(self, passes: int, one_way: bool) -> tuple[Floats, list[Floats]]:
        """Give each group's gain in log-likelihood, and its steps' shares in the second half.

        If `one_way`, the second half cannot lead back to the first.
        """
        even = np.full((self.bounds[-1], 2), 0.5)
        baseline = self._step(even, self._moves(even) + _SMOOTHING)[0]
        shares = np.eye(2)[np.concatenate([group.second for group in self.groups]).astype(int)]
        moves, allowed = self._moves(shares), np.triu(np.ones((2, 2))) if one_way else 1
        for remaining in reversed(range(passes)):
            moves = (moves + _SMOOTHING) * allowed
            heights, shares, moves = self._step(shares, moves, _CAUTION * (remaining > 1))
        return heights - baseline, [shares[part, 1] for part in self.parts]
