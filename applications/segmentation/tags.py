"""BMES tags, and the best legal sequence of them."""

import numpy as np

from hmmkit.engine import compiled_viterbi, kernel

from .arrays import Array
from .units import CUT, JOIN

# A unit begins a word, is in its middle, ends it, or is a single-unit word.
STATES = B, M, E, S = 0, 1, 2, 3
# Of the 16 pairs of tags, these 8 arcs are legal.
N_ARCS = 8
SOURCES = np.array([B, B, M, M, E, E, S, S])
TARGETS = np.array([M, E, M, E, B, S, B, S])


def from_cuts(cuts: Array) -> Array:
    """Tag units, given whether a word begins at each."""
    ends = np.append(cuts[1:], True)
    return np.where(cuts, np.where(ends, S, B), np.where(ends, E, M))


def to_arcs(tags: Array) -> Array:
    """Give the arc that leads into each step; the first comes from S."""
    return np.asarray(2 * np.append(S, tags[:-1]) + (tags >= E))


@kernel
def best_tags(scores: Array, gaps: Array) -> Array:
    """Decode scores of shape (n_steps, N_ARCS), keeping to the gaps that are settled."""
    n = len(gaps)
    moves, allowed = np.full((n, 4, 4), -np.inf), np.zeros((n, 4))
    for t in range(n):
        for arc in range(N_ARCS):
            moves[t, SOURCES[arc], TARGETS[arc]] = scores[t, arc]
        if gaps[t] == CUT:
            allowed[t, M] = allowed[t, E] = -np.inf
        elif gaps[t] == JOIN:
            allowed[t, B] = allowed[t, S] = -np.inf
    allowed[0, B] = allowed[n - 1, B] = allowed[n - 1, M] = -np.inf
    return compiled_viterbi(STATES, moves, allowed)
