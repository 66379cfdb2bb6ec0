"""The plain chain that stands in for one in continuous time, while a fit looks for its start."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import shortest_path

from hmmkit.chains.markov import Markov
from hmmkit.engine.arrays import Floats, Mask

# A move of several jumps counts for this much less, or no numbering of the states would be
# preferred where every state can reach every other.
_DETOUR = 0.3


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

    def _direct(self) -> Mask:
        return self.jumps_ | np.eye(len(self.jumps_), dtype=bool)

    def is_symmetric(self) -> bool:
        """Tell whether the jumps too treat all states alike."""
        return super().is_symmetric() and bool(self._direct().all())

    def transitions(self, X: None) -> Floats:  # type: ignore[override]
        """Give `transmat_`, with less weight on the moves of several jumps."""
        return self.transmat_ * np.where(self._direct(), 1, _DETOUR)
