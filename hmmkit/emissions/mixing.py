"""The arithmetic of mixtures: each state's density, and its components' shares in it."""

import numpy as np

from hmmkit.engine import simd
from hmmkit.engine.arrays import Floats, in_rows
from hmmkit.engine.buffers import buffer
from hmmkit.engine.jit import kernel
from hmmkit.engine.tiles import STEPS, scratch, turn, unturn

_WIDTH = 2 * simd.NATIVE
_LANES, _ROWS = (0,) * _WIDTH, _WIDTH * STEPS
_get, _put, _ = simd.of_width(_WIDTH)
_NEVER = -1e300


def mix(scores: Floats, mixing: Floats, weights: Floats | None = None) -> Floats:
    """Give the states' log-densities, or else share out their `weights` among their components.

    `scores` has a column for each entry of `mixing`, whose shape is (n_states, n_components).
    """
    n_rows, n_states = len(scores), len(mixing)
    if scores.shape[1] != mixing.size or not (
        weights is None or weights.shape == (n_rows, n_states)
    ):
        raise ValueError("The weights do not fit the numbers of states and components.")
    padded = n_rows + -n_rows % (8 * STEPS)  # As `unturn` needs.
    out = buffer((padded, n_states if weights is None else mixing.size))
    given = np.empty((0, n_states)) if weights is None else in_rows(weights)
    _mix(in_rows(scores), in_rows(mixing), given, out)
    return out[:n_rows]


@kernel
def _mix(scores: Floats, mixing: Floats, weights: Floats, out: Floats) -> None:
    n, m = mixing.shape
    parts, states = scratch(n * m * _ROWS), scratch(n * _ROWS)
    for begin in range(0, len(scores), _ROWS):
        turn(scores, begin, STEPS, parts, 0, n * m, _WIDTH)
        if len(weights):
            turn(weights, begin, STEPS, states, 0, n, _WIDTH)
        for at in range(STEPS * n):
            k, mass = at % n, 0.0
            top, total = simd.full(_LANES, _NEVER), simd.full(_LANES, 0.0)
            for j in range(m):
                if mixing[k, j] > 0:
                    top = simd.maximum(top, _get(parts, at * m + j))
            for j in range(m):
                rise = simd.minimum(_get(parts, at * m + j) - top, simd.full(_LANES, 0.0))
                part = simd.exp(rise) * mixing[k, j]
                _put(parts, at * m + j, part)
                total += part
                mass += mixing[k, j]
            if len(weights):
                scale = _get(states, at) / simd.maximum(total, 1e-300)
                for j in range(m):
                    _put(parts, at * m + j, _get(parts, at * m + j) * scale)
            else:  # Dividing by the weights' own sum leaves exact zeros for a missing row.
                _put(states, at, simd.above(total, 0.0, top + simd.log(total / mass), -np.inf))
        unturn(out, begin, STEPS, parts if len(weights) else states, 0, out.shape[1], _WIDTH)
