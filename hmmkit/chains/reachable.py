"""The plain chain that stands in for one in continuous time, while a fit looks for its start."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations, permutations

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import shortest_path

from hmmkit.chains.markov import Markov
from hmmkit.engine.arrays import Ints, Mask

_FEW_STATES = 7  # All their orders can be tried; those of more are improved a little at a time.


class Reachable(Markov):
    """Moves to any state that some allowed jumps reach, since one gap can hold many of them."""

    # These stay with the states' numbers, whichever emissions the search gives those.
    jumps_: Mask
    exact_: Mask

    @classmethod
    def of(
        cls,
        base: Markov,
        jumps: Mask,
        states: Sequence[Hashable],
        tied: bool,
        startprob: ArrayLike | None,
    ) -> "Reachable":
        """Set one up with the other constraints and the priors of `base`."""
        ordered = base.first is None and isinstance(base.allowed, str)
        settings = base.get_params() | {
            "allowed": np.isfinite(shortest_path(jumps)),
            "first": [states[0]] if ordered else base.first,
        }
        chain = cls(**settings).setup(states, tied, startprob)
        chain.jumps_ = jumps
        return chain

    def _keeps_constraints(self, order: Ints) -> bool:
        # The prior is zero for the moves that are forbidden.
        return np.array_equal(self.prior_[np.ix_(order, order)], self.prior_) and all(
            ends is None or np.array_equal(ends[order], ends) for ends in (self.first_, self.last_)
        )

    def preferred_order(self, wanted: Ints | None) -> Ints | None:
        """Find the numbering, within the constraints, under which most moves are single jumps."""
        if wanted is not None:
            return wanted if self._keeps_constraints(wanted) else None
        order = np.arange(len(self.jumps_))
        changes = np.array([*filter(self._keeps_constraints, _changes(len(order)))])
        sources, targets = self.jumps_.nonzero()
        while True:
            orders = order[changes]
            direct = self.transmat_[orders[:, sources], orders[:, targets]].sum(axis=1)
            if not (best := np.argmax(direct > direct.max() - 1e-9)):
                return order
            order = orders[best]


def _changes(n: int) -> Iterator[Ints]:
    """Yield renumberings of the states, the first of which changes nothing."""
    if n <= _FEW_STATES:
        yield from map(np.array, permutations(range(n)))
        return
    yield (same := np.arange(n))
    for a, b in combinations(range(n), 2):
        part = same[a : b + 1]
        for new in np.r_[b, part[1:-1], a], part[::-1], np.roll(part, 1), np.roll(part, -1):
            yield np.r_[:a, new, b + 1 : n]
