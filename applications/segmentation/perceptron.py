"""Training an averaged structured perceptron."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from hmmkit.engine import kernel

from . import trie
from .arrays import Array, to_text
from .corpus import Corpus
from .features import N_FEATURES, UNUSED, feature_rows
from .lexicon import LONGEST, with_counts
from .symbols import CLASSES, EDGE, LAST_ALONE
from .tags import N_ARCS, SOURCES, TARGETS, E, best_tags, to_arcs
from .units import CUT, FREE
from .weights import Vocabulary

_FOLDS = 10


def _same(values: Array) -> Array:
    return np.asarray(values[:, None] == values, np.float32)


# An update also moves the arcs that share a tag or a cut, which matters on a small corpus.
_LIKENESS = (
    0.5 * _same(np.arange(N_ARCS))
    + _same(TARGETS)
    + 0.5 * _same(TARGETS >= E)
    + 0.5 * _same(SOURCES >= E)
) / 2.5


def held_out_rows(corpus: Corpus, grams: Vocabulary) -> tuple[Array, Vocabulary]:
    """Give each step's features, and the lexicon of the corpus and the word list together.

    A sentence's features come from a lexicon without its own fold. Otherwise every word would be
    known in training, and the model would trust the lexicon blindly.
    """
    symbols, tags, listed = corpus
    text, ends = to_text(symbols), np.flatnonzero(tags >= E) + 1
    begins = np.append(0, ends[:-1])
    usable = (ends - begins <= LONGEST) & (symbols[begins] > LAST_ALONE)
    begins, ends = begins[usable], ends[usable]
    tokens = [text[begin:end] for begin, end in zip(begins.tolist(), ends.tolist(), strict=True)]
    index = {word: i for i, word in enumerate(sorted({*listed, *tokens}))}
    ids = np.array([index[token] for token in tokens], np.intp)
    facts = np.array([listed.get(word, 0) for word in index], np.int32)
    counts = np.bincount(ids, minlength=len(index))
    lexicon = Vocabulary(trie.spell(index), with_counts(facts, counts))

    held_out, nodes = trie.build(lexicon.spelling, lexicon.values)
    edges = np.flatnonzero(symbols == EDGE)
    bounds = np.unique(edges[np.linspace(0, len(edges) - 1, _FOLDS + 1).astype(int)])
    rows = np.zeros((len(symbols), N_FEATURES), np.uint32)
    for first, last in pairwise(bounds):
        own = np.bincount(ids[(first < begins) & (begins < last)], minlength=len(index))
        held_out[nodes, trie.VALUE] = with_counts(facts, counts - own)
        fold = feature_rows(symbols[first : last + 1], CLASSES, grams.trie, held_out)
        rows[first + 1 : last + 1] = fold[1:]
    return rows, lexicon


def train(
    corpus: Corpus,
    rows: Array,
    n_rows: int,
    epochs: Iterable[int],
    margin: float,
    dropout: float,
    rng: np.random.Generator,
) -> Array:
    """Give the table of weights averaged over all updates, in units of the margin."""
    symbols, arcs = corpus.symbols, to_arcs(corpus.tags)
    alone = symbols <= LAST_ALONE
    gaps = np.where(alone | np.roll(alone, 1), CUT, FREE).astype(np.uint8)
    edges = np.flatnonzero(symbols == EDGE)
    sentences = np.column_stack([edges[:-1], edges[1:] + 1])[np.diff(edges) > 1]
    weights, lag = np.zeros((2, n_rows, N_ARCS), np.float32)
    clock = 0
    for _ in epochs:
        dropped = rng.integers(0, 256, rows.shape, np.uint8) < 256 * dropout
        order = rng.permutation(sentences)
        _epoch(rows * ~dropped, arcs, gaps, order, margin, _LIKENESS, weights, lag, clock)
        clock += len(order)
    return np.asarray((weights - lag / max(clock, 1)) / margin)


@kernel
def _sum_rows(rows: Array, table: Array) -> Array:
    """Add up each step's rows of the table."""
    scores = np.empty((len(rows), N_ARCS))
    for t in range(len(rows)):
        # Plain variables stay in registers; an array of sums would not.
        a = b = c = d = e = f = g = h = np.float32(0)
        for k in range(N_FEATURES):
            row = rows[t, k]
            a, b, c, d = a + table[row, 0], b + table[row, 1], c + table[row, 2], d + table[row, 3]
            e, f, g, h = e + table[row, 4], f + table[row, 5], g + table[row, 6], h + table[row, 7]
        for arc, total in enumerate((a, b, c, d, e, f, g, h)):
            scores[t, arc] = total
    return scores


@kernel
def _epoch(
    rows: Array,
    arcs: Array,
    gaps: Array,
    sentences: Array,
    margin: float,
    likeness: Array,
    weights: Array,
    lag: Array,
    clock: int,
) -> None:
    """Update `weights` on each sentence, and in `lag` each update times when it came."""
    for i in range(len(sentences)):
        begin, end = sentences[i, 0], sentences[i, 1]
        scores = _sum_rows(rows[begin:end], weights)
        for t in range(begin, end):
            for arc in range(N_ARCS):
                scores[t - begin, arc] += margin * (TARGETS[arc] != TARGETS[arcs[t]])
        tags = best_tags(scores, gaps[begin:end])
        for t in range(begin + 1, end):
            guess = 2 * tags[t - begin - 1] + (tags[t - begin] >= E)
            if guess == arcs[t]:
                continue
            for row in rows[t]:
                for arc in range(N_ARCS if row != UNUSED else 0):
                    change = likeness[arcs[t], arc] - likeness[guess, arc]
                    weights[row, arc] += change
                    lag[row, arc] += change * (clock + i)
