"""BMES tags, and the best legal sequence of them."""

from collections.abc import Callable

import numpy as np

from .arrays import Flags, Ints, Numbers, to_codes
from .loops import inner, stage
from .units import find_units

# A unit begins a word, is in its middle, ends it, or is a single-unit word.
B, M, E, S = 0, 1, 2, 3
# Of the 16 pairs of tags, these 8 arcs are legal.
N_ARCS = 8
SOURCES = np.array([B, B, M, M, E, E, S, S])
TARGETS = np.array([M, E, M, E, B, S, B, S])
# What a cut and a join add to a path at a gap that is FREE, CUT or JOIN
_COSTS = np.array([[0, 0], [0, -np.inf], [-np.inf, 0]])
_ORDINARY_TEXT = (
    "我们今天上午在学校开会，讨论了明年的工作计划，大家都认为这个问题很重要，需要进一步研究，"
    "政府也表示将继续支持当地企业发展，并为市民提供更好的服务，他后来回到家乡，成为一名中学老师"
)


def from_cuts(cuts: Flags) -> Ints:
    """Tag units, given whether a word begins at each."""
    ends = np.append(cuts[1:], True)
    return np.where(cuts, np.where(ends, S, B), np.where(ends, E, M))


def to_arcs(tags: Ints) -> Ints:
    """Give the arc that leads into each step; the first comes from S."""
    return np.asarray(2 * np.append(S, tags[:-1]) + (tags >= E))


@stage
def best_bounds(scores: Numbers, gaps: Ints) -> Ints:
    """Give the step at which each word of the best path begins, and then the last step."""
    tags = np.empty(len(gaps), np.int32)
    decode(scores, gaps, tags, S)
    n_bounds = 0
    for t in range(1, len(tags)):  # The bounds take the place of tags that have been read.
        begins = (tags[t] == B) | (tags[t] == S)
        tags[np.uintp(n_bounds)] = t
        n_bounds += begins
    return tags[:n_bounds]


@inner
def decode(scores: Numbers, gaps: Ints, tags: Ints, first: int) -> float:
    """Write the best tags for scores of shape (n_steps, N_ARCS), keeping to the settled gaps.

    The path has the tag `first`, E or S, at the first step, and ends a word at the last. Its score
    is returned.

    This is Viterbi's algorithm for a chain in which each tag can follow only two. The engine's
    takes a full matrix for each step, which costs four times as long here.
    """
    b = m = -np.inf
    e, s = (0.0, -np.inf) if first == E else (-np.inf, 0.0)
    for t in range(1, len(gaps)):
        arcs = scores[np.uintp(t)]
        bm, be, mm, me = b + arcs[0], b + arcs[1], m + arcs[2], m + arcs[3]
        eb, es, sb, ss = e + arcs[4], e + arcs[5], s + arcs[6], s + arcs[7]
        # A bit for each tag tells whether it came from the later of its two sources.
        tags[np.uintp(t)] = (sb > eb) << B | (mm > bm) << M | (me > be) << E | (ss > es) << S
        gap = np.uintp(gaps[np.uintp(t)])
        cut, joined = _COSTS[gap, 0], _COSTS[gap, 1]
        b, s = (sb if sb > eb else eb) + cut, (ss if ss > es else es) + cut
        m, e = (mm if mm > bm else bm) + joined, (me if me > be else be) + joined
    tag = S if s > e else E
    for t in range(len(gaps) - 1, -1, -1):
        later = tags[np.uintp(t)] >> tag & 1
        tags[np.uintp(t)] = tag
        tag = 2 * ((tag == B) | (tag == S)) + later
    return float(s if s > e else e)


def typical_spread(model: Callable[[Ints], Numbers]) -> float:
    """Measure how far a model's scores differ between arcs, which sets the scale of its margins."""
    return float(model(find_units(to_codes(_ORDINARY_TEXT)).symbols)[1:].std(axis=1).mean()) or 1.0
