"""Telling a state that has collapsed onto a few points from one that belongs there.

The likelihood of a continuous family has no upper bound, so its highest peaks can be spurious.

References
----------
McLachlan and Peel (2000). Finite Mixture Models, sections 3.8 to 3.10.
"""

from hmmkit.data.batch import Batch
from hmmkit.engine.arrays import Mask
from hmmkit.learning.steps import occupancy
from hmmkit.model.component import Statistics
from hmmkit.model.model import Model

_PREDICTABLE = 0.5  # Of the way from chance to certainty.
_FEWEST_STEPS = 10  # That can show a state to be predictable.
_APART = 10.0  # Nats below the other states' own worst steps.


def are_fleeting(model: Model, stats: Statistics) -> Mask:
    """Mark the states whose coming the state before does little to foretell."""
    counts = occupancy(model, stats)
    moves = model.chain.collapse(model.chain.collapse(stats["chain"]["moves"]).T).T
    foretold = (moves * moves / (moves.sum(axis=1)[:, None] + 1e-300)).sum(axis=0)
    chance = counts / counts.sum()
    lift = foretold / (counts + 1e-300) - chance
    return (lift < _PREDICTABLE * (1 - chance) + 1e-9) | (counts < _FEWEST_STEPS)


def has_collapsed(model: Model, stats: Statistics, sample: Batch) -> bool:
    """Tell whether a state has shrunk onto scattered points that the others could explain.

    A machine that reads 0 while it is off is predictable, and a gross outlier stands apart.
    """
    counts = occupancy(model, stats)
    suspects = model.emission.collapsed(counts) & (counts > 0.5)
    if not suspects.any():
        return False
    suspects &= are_fleeting(model, stats)
    if not suspects.any() or suspects.all():
        return bool(suspects.any())
    scores = model.emission.log_likelihood(sample.rows())[:, : model.n_states]
    others = scores[:, ~suspects].max(axis=1)
    claimed = scores[:, suspects].max(axis=1) > others
    return bool(claimed.all() or (others[claimed] > others[~claimed].min() - _APART).any())
