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
from hmmkit.data.clustering import cluster
from hmmkit.data.sequences import ages
from hmmkit.engine.arrays import Floats, Ints, Mask
from hmmkit.learning.labelled import count_moves
from hmmkit.learning.splitting import Group, Splitter
from hmmkit.learning.starts import WINDOWS, Start, Starts
from hmmkit.model.model import Model

_FEWEST_STEPS = 8  # That a state needs to be split.
_SPLIT_PASSES, _MERGE_PASSES = 5, 2


class Split(NamedTuple):
    """The steps that a state would hand to a new one, and the log-likelihood that this gains."""

    gain: float
    state: int
    steps: Ints


class Merge(NamedTuple):
    """A state that another would take in, and the log-likelihood that this costs."""

    cost: float
    state: int
    into: int


class Move(NamedTuple):
    """Splits and merges of different states, made together."""

    promise: float  # the gains less the costs
    splits: list[Split]
    merges: list[Merge]


class Moves:
    """The splits and merges of a fitted plain model, scored on a path drawn from its posterior."""

    def __init__(self, starts: Starts, model: Model, rng: np.random.Generator) -> None:
        self.starts, self.model, self.n, sample = starts, model, model.n_states, starts.sample
        inputs = model.inputs(sample)
        self.labels = engine.sample_posterior(*inputs[:3], 1, rng, inputs.offsets)[0]
        order = self.labels.argsort(kind="stable")
        self.members = np.split(order, np.bincount(self.labels, minlength=self.n).cumsum()[:-1])
        self.splits, self.merges = self._splits(rng), self._merges()

    def _gains(self, groups: list[Group], passes: int) -> tuple[Floats, list[Floats]]:
        if not groups:
            return np.empty(0), []
        starts = self.starts
        splitter = Splitter(groups, self.model.emission, starts.rows, self.labels, starts.sample)
        return splitter.run(passes, starts.ordered)

    def _halves(self, state: int, rng: np.random.Generator) -> Iterator[Mask]:
        """Yield first guesses at how to split a state's steps."""
        starts, steps = self.starts, self.members[state]
        if starts.ordered:  # Each stay is cut in two.
            offsets = np.append(np.flatnonzero(np.diff(steps, prepend=-2) != 1), len(steps))
            lengths = np.diff(offsets).repeat(np.diff(offsets))
            yield from ((ages(offsets) + 0.5) > share * lengths for share in (0.2, 0.5, 0.8))
            return
        for view in starts.points, starts.averaged(WINDOWS[0]), starts.contexts:
            points = view[steps] - view[steps].mean(axis=0)
            yield cluster(points / (points.std() or 1), 2, rng) == 1
        own = self.model.emission.log_likelihood(starts.rows[steps])[:, state]
        yield own < (own.min() + np.median(own)) / 2

    def _splits(self, rng: np.random.Generator) -> list[Split]:
        groups = [
            Group(steps, state, second)
            for state, steps in enumerate(self.members)
            if len(steps) >= _FEWEST_STEPS
            for second in self._halves(state, rng)
        ]
        found = [
            Split(gain, group.state, group.steps[rng.random(len(shares)) < shares])
            for group, gain, shares in zip(groups, *self._gains(groups, _SPLIT_PASSES), strict=True)
        ]
        return sorted((s for s in found if np.isfinite(s.gain)), key=lambda split: -split.gain)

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
        found += [Merge(0.0, state, state) for state in range(n) if not len(self.members[state])]
        return sorted(found)

    def swaps(self) -> list[Move]:
        """Pair each split with the cheapest merge of other states, the most promising first."""
        found = []
        for split in self.splits:
            merges = [merge for merge in self.merges if split.state not in merge[1:]]
            found += [Move(split.gain - merge.cost, [split], [merge]) for merge in merges[:2]]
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
            labels[self.members[merge.state]] = merge.into
        for number, split in enumerate(move.splits, self.n):
            labels[split.steps] = number
        # New states take the places of those that are gone, so that the others keep theirs.
        places = np.arange(self.n + len(move.splits), dtype=float)
        for number, merge in enumerate(move.merges[: len(move.splits)], self.n):
            places[number] = merge.state
        places[[merge.state for merge in move.merges]] = np.inf
        n = self.n + len(move.splits) - len(move.merges)
        labels = self.starts.in_sequence(places.argsort(kind="stable").argsort()[labels], n)
        return partial(self.starts.from_labels, labels, n)
