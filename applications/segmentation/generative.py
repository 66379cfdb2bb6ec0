"""Hidden Markov models estimated by counting, written as tables of arc scores."""

import numpy as np

from .arrays import Floats, Ints
from .features import PAIR, PREVIOUS, THIS
from .layout import UNKNOWN_SYMBOL
from .tags import N_ARCS, SOURCES, TARGETS, to_arcs


def _count(groups: Ints, columns: Ints, shape: tuple[int, int]) -> Ints:
    return np.bincount(groups * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)


def _plain(counts: Ints) -> Floats:
    """Give P(symbol, tag | previous tag) from counts of shape (n_symbols, N_ARCS).

    A last row is added for unknown symbols.
    """
    by_tag = counts @ np.eye(4)[TARGETS]
    # Each tag keeps a little of a symbol's other counts, so that nothing is impossible.
    by_tag = np.vstack([by_tag, (by_tag == 1).sum(axis=0) / 10]) + 0.1
    moves = counts.sum(axis=0).reshape(4, 2) + 0.5
    moves /= moves.sum(axis=1, keepdims=True)
    return np.asarray((by_tag / by_tag.sum(axis=0))[:, TARGETS] * moves.ravel())


def plain_table(rows: Ints, tags: Ints, n_rows: int) -> Floats:
    """Score log P(tag | previous tag) + log P(symbol | tag)."""
    known, symbol = np.unique(rows[1:, THIS], return_inverse=True)
    table = np.zeros((n_rows, N_ARCS), np.float32)
    counts = _count(symbol, to_arcs(tags)[1:], (len(known), N_ARCS))
    table[np.append(known, UNKNOWN_SYMBOL)] = np.log(_plain(counts))
    return table


def context_table(rows: Ints, tags: Ints, n_rows: int, discount: float) -> Floats:
    """Score log P(symbol, tag | previous symbol, previous tag), with Kneser-Ney smoothing.

    That is the sum of three terms: the plain model's, the share that the previous symbol leaves
    to it, and what a pair that was seen gains over those two.
    """
    rows, arcs = rows[1:], to_arcs(tags)[1:]
    pairs, first, pair = np.unique(rows[:, PAIR], return_index=True, return_inverse=True)
    known, symbol = np.unique(rows[first, THIS], return_inverse=True)
    contexts, context = np.unique(rows[first, PREVIOUS], return_inverse=True)
    counts = _count(pair, arcs, (len(pairs), N_ARCS))

    which, arc = np.nonzero(counts)
    plain = _plain(_count(symbol[which], arc, (len(known), N_ARCS)))
    kinds = _count(context[which], SOURCES[arc], (len(contexts), 4))[:, SOURCES]
    totals = _count(context[pair], SOURCES[arcs], (len(contexts), 4))[:, SOURCES]
    left = np.where(totals > 0, discount * kinds / np.maximum(totals, 1), 1)
    own = np.maximum(counts - discount, 0) / np.maximum(totals[context], 1)

    table = np.zeros((n_rows, N_ARCS), np.float32)
    table[np.append(known, UNKNOWN_SYMBOL)] = np.log(plain)
    table[contexts] = np.log(left)
    table[pairs] = np.log1p(own / (left[context] * plain[symbol]))
    return table
