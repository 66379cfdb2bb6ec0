"""Ways out of a local optimum: splitting some states, and merging others.

References
----------
Ueda, Nakano, Ghahramani and Hinton (2000). SMEM algorithm for mixture models.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from hmmkit import engine
from hmmkit.data.clustering import cluster, standardise
from hmmkit.data.sequences import ages
from hmmkit.engine.arrays import Floats, Ints, Mask, dense
from hmmkit.learning.labelled import count_moves
from hmmkit.learning.splitting import Group, Splitter
from hmmkit.learning.starts import Start, Starts, blur
from hmmkit.model.model import Model

_FEWEST_STEPS = 8  # That a state needs to be split.
_SPLIT_PASSES, _MERGE_PASSES = 5, 2


class Split(NamedTuple):
    """The steps that a state would hand to a new one, and the log-likelihood that this gains."""

    gain: float
    state: int
    steps: Ints


class Merge(NamedTuple):
    """A state that another would take in, or all others if it is its own, and what that costs."""

    cost: float
    state: int
    into: int


class Move(NamedTuple):
    """Splits and merges of different states, made together."""

    promise: float  # the gains less the costs
    splits: list[Split]
    merges: list[Merge]


def _survey(steps: slice, posteriors: Floats, moves: Floats) -> Floats:
    """Give about minus the log-probability that each state is never visited, and its overlap.

    A stay costs as much as its surest step, so only the rises count.
    """
    others = np.maximum(1 - posteriors, 1e-16)
    rises = np.maximum(np.diff(-np.log(others), axis=0, prepend=0), 0)
    return np.array([np.einsum("tk->k", rises), np.einsum("tk,tk->k", posteriors, others)])


class Moves:
    """The splits and merges of a fitted plain model, scored on a path drawn from its posterior."""

    def __init__(self, starts: Starts, model: Model, rng: np.random.Generator) -> None:
        self.starts, self.model, self.n, sample = starts, model, model.n_states, starts.sample
        # Moves that the fit has ruled out by chance would make every state seem needed.
        (blurred := model.copy()).chain.initialize(blur(dense(model.chain.transmat_)), None)
        inputs = blurred.inputs(sample)
        self.labels = engine.sample_posterior(*inputs[:3], 1, rng, inputs.offsets)[0]
        order = self.labels.argsort(kind="stable")
        self.members = np.split(order, np.bincount(self.labels, minlength=self.n).cumsum()[:-1])
        costs, overlaps = engine.expected_counts(*inputs[:4], collect=_survey, n_jobs=1).collected
        # The chance that two drawn paths differ at a step. If it is high, the scores mean little.
        self.ambiguity = overlaps.sum() / sample.n_steps
        # A state of few steps may owe its seeming worth to moves that were fitted to it alone.
        costs = np.minimum(costs, [*map(len, self.members)])
        deletions = [Merge(cost, state, state) for state, cost in enumerate(costs.tolist())]
        self.splits = self._splits(rng)
        self.merges = sorted(self._merges() + deletions * (self.n > 1 and not starts.ordered))

    def _gains(self, groups: list[Group], passes: int) -> tuple[Floats, list[Floats]]:
        if not groups:
            return np.empty(0), []
        starts = self.starts
        splitter = Splitter(groups, self.model.emission, starts.rows, self.labels, starts.sample)
        return splitter.run(passes, starts.ordered)

    def _halves(self, state: int, rng: np.random.Generator) -> Iterator[Mask]:
        """Yield first guesses at how to split a state's steps."""
        starts, steps = self.starts, self.members[state]
        offsets = np.append(np.flatnonzero(np.diff(steps, prepend=-2) != 1), len(steps))
        lengths = np.diff(offsets)
        if starts.ordered:  # Each stay is cut in two.
            progress = (ages(offsets) + 0.5) / lengths.repeat(lengths)
            yield from (progress > share for share in (0.2, 0.5, 0.8))
            return
        centred = starts.points[steps] - starts.points[steps].mean(axis=0)
        yield cluster(centred, 2, rng) == 1
        yield cluster(starts.contexts[steps], 2, rng) == 1
        # Whole stays that differ in level or in spread. Only what their steps share counts.
        both = standardise(np.hstack((centred, np.abs(centred))), clip=False)
        both /= np.sqrt(lengths).repeat(lengths)[:, None]
        stays = np.add.reduceat(both, offsets[:-1])
        direction = np.linalg.eigh(stays.T @ stays - both.T @ both)[1][:, -1]
        yield (stays @ direction > 0).repeat(lengths)
        own = self.model.emission.log_likelihood(starts.rows[steps])[:, state]
        yield own < (own.min() + np.median(own)) / 2

    def _splits(self, rng: np.random.Generator) -> list[Split]:
        groups = [
            Group(steps, state, second)
            for state, steps in enumerate(self.members)
            if len(steps) >= _FEWEST_STEPS
            for second in self._halves(state, rng)
        ]
        passes = min(max(self.n // 3, _SPLIT_PASSES), 4 * _SPLIT_PASSES)  # More states lie closer.
        found = [
            Split(gain, group.state, group.steps[rng.random(len(shares)) < shares])
            for group, gain, shares in zip(groups, *self._gains(groups, passes), strict=True)
        ]
        found = sorted((s for s in found if np.isfinite(s.gain)), key=lambda split: -split.gain)
        # Guesses that end with the same gain have found the same split.
        return list({(s.state, round(s.gain)): s for s in found}.values())

    def _merges(self) -> list[Merge]:
        """Try each state with the one that explains its steps best, or with those that it joins."""
        emission, n = self.model.emission, self.n
        if n < 2:
            return []
        fits = np.zeros((n, n))
        for state, steps in enumerate(self.members):
            some = steps[:: 1 + len(steps) // 200]
            if len(some):
                fits[state] = np.maximum(emission.log_likelihood(self.starts.rows[some]), -1e3).sum(
                    0
                )
        if self.starts.ordered:
            moves = count_moves(self.labels, n, self.starts.sample)["moves"]
            fits = moves + 1e-9 * self.model.chain.transmat_
        np.fill_diagonal(fits, -np.inf)
        nearest = {tuple(sorted(pair)) for pair in enumerate(fits.argmax(axis=1).tolist())}
        pairs = [pair for pair in sorted(nearest) if all(len(self.members[k]) for k in pair)]
        unions = [np.union1d(self.members[a], self.members[b]) for a, b in pairs]
        groups = [Group(s, a, self.labels[s] == b) for s, (a, b) in zip(unions, pairs, strict=True)]
        costs = np.nan_to_num(self._gains(groups, _MERGE_PASSES)[0], nan=np.inf)
        found = [Merge(cost, b, a) for cost, (a, b) in zip(costs, pairs, strict=True)]
        unused = (state for state in range(n) if not len(self.members[state]))
        return found + [Merge(0.0, state, state) for state in unused]

    def swaps(self) -> list[Move]:
        """Pair each split with the cheapest merge of other states, the most promising first."""
        found = []
        for split in self.splits:
            merges = [merge for merge in self.merges if split.state not in merge[1:]]
            found += [
                Move(split.gain - merge.cost, [split], [merge])
                for merge in merges[: 1 + (self.n < 16)]
            ]
        return sorted(found, key=lambda move: -move.promise)

    def all_that_promise(self) -> Move:
        """Pair the best splits with the cheapest merges, for as long as each pair gains."""
        taken: set[int] = set()
        move = Move(0.0, [], [])
        for split in self.splits:
            free = (m for m in self.merges if not {m.state, m.into} & {split.state, *taken})
            if split.state not in taken and (merge := next(free, None)) and split.gain > merge.cost:
                taken |= {split.state, merge.state, merge.into}
                promise = move.promise + split.gain - merge.cost
                move = Move(promise, [*move.splits, split], [*move.merges, merge])
        return move

    def resizings(self, price: float) -> list[Move]:
        """Split the states that gain more than a state's `price`, or merge those that cost less."""
        splits = list({split.state: split for split in self.splits[::-1]}.values())
        splits.sort(key=lambda split: -split.gain)
        merges, taken = [], set[int]()
        for merge in self.merges:
            if not {merge.state, merge.into} & taken:
                merges.append(merge)
                taken |= {merge.state, merge.into}
        grow = [splits[:count] for count in {1, sum(split.gain > price for split in splits)}]
        prune = [merges[:count] for count in {1, sum(merge.cost < price for merge in merges)}]
        found = [Move(sum(s.gain - price for s in some), some, []) for some in grow if some]
        found += [Move(sum(price - m.cost for m in some), [], some) for some in prune if some]
        return sorted(found, key=lambda move: -move.promise)

    def start(self, move: Move) -> Start:
        """Give the start that a move leads to."""
        labels = self.labels.copy()
        for merge in move.merges:
            labels[self.members[merge.state]] = -1 if merge.into == merge.state else merge.into
        for number, split in enumerate(move.splits, self.n):
            labels[split.steps] = number
        places = np.arange(self.n + len(move.splits), dtype=float)
        if self.starts.ordered:
            places[self.n :] = [split.state + 0.5 for split in move.splits]
        else:  # New states take the places of those that are gone, so the others keep theirs.
            for number, merge in enumerate(move.merges[: len(move.splits)], self.n):
                places[number] = merge.state
        places[[merge.state for merge in move.merges]] = np.inf
        numbers = np.append(places.argsort(kind="stable").argsort(), -1)
        return partial(self.starts.from_labels, numbers[labels], len(places) - len(move.merges))
