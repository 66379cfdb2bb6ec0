"""Solving a chain that has forbidden moves as one in which they are merely very unlikely.

Forbidden moves let a state's weight sink out of the range of scaled arithmetic, and keep the chain
from forgetting, so that it cannot be cut. The relaxed chain has neither fault. It has all the true
paths at their true weights, and some more. If those have no share in its posterior, or none of them
is its best path, then its answer is the true one.
"""

from collections.abc import Callable

from hmmkit.engine.arrays import Array, Floats, Ints
from hmmkit.engine.block import Block, Mode, Sweep
from hmmkit.engine.jit import kernel
from hmmkit.engine.reductions import total

_NEGLIGIBLE = 1e-24


def run(block: Block, mode: Mode, solve: Callable[[Block, Mode], Sweep | None]) -> Sweep | None:
    """Solve the relaxed block, or return None if that might differ.

    Forward rows may hold weight that later steps rule out, so a relaxed `Mode.FILTER` is good
    only for its totals.
    """
    relaxed, lifted = block.transitions.relaxed
    best = mode is Mode.VITERBI
    sweep = solve(block._replace(transitions=relaxed), mode if best else Mode.COUNT)
    if sweep is None:
        return None
    if best:
        allowed = _keeps_off(lifted, relaxed.n_states, sweep.states, block.offsets, *block.core)
        return sweep if allowed else None
    negligible = _NEGLIGIBLE * min(block.weights.tolist(), default=1)
    if not total(sweep.counts[lifted]) <= negligible:
        return None
    if mode is not Mode.FILTER:
        # What only such paths reach, here or from a neighbour, must come out as exactly zero.
        _clear(sweep.states.ravel(), 4 * negligible)
        _clear(sweep.counts.ravel(), 4 * negligible * len(sweep.states))
    return sweep


@kernel
def _keeps_off(lifted: Array, n: int, path: Ints, offsets: Ints, begin: int, end: int) -> bool:
    """Tell whether no move out of the steps from `begin` to `end` is a lifted one."""
    found = False
    for sequence in range(len(offsets) - 1):
        for t in range(max(offsets[sequence], begin), min(offsets[sequence + 1] - 1, end)):
            found |= lifted[0, path[t] * n + path[t + 1]]
    return not found


@kernel
def _clear(values: Floats, limit: float) -> None:
    for i in range(len(values)):
        values[i] = values[i] if values[i] > limit else 0.0
