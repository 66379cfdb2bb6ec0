"""Training an averaged structured perceptron.

References
----------
Collins (2002). Discriminative training methods for hidden Markov models. EMNLP.
"""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from hmmkit.engine import kernel

from .arrays import Flags, Floats, Ints, to_text
from .corpus import Corpus
from .features import N_FEATURES, feature_rows
from .layout import UNUSED
from .lexicon import LONGEST, with_counts
from .symbols import EDGE, LAST_ALONE
from .tags import N_ARCS, SOURCES, TARGETS, E, S, decode, to_arcs
from .trie import spell
from .units import CUT, FREE
from .weights import Vocabulary, index

_FOLDS = 10


def _same(values: Ints | Flags) -> Floats:
    return np.asarray(values[:, None] == values, np.float32)


# An update also moves the arcs that share a tag or a cut, which matters on a small corpus.
_LIKENESS = (
    0.5 * _same(np.arange(N_ARCS))
    + _same(TARGETS)
    + 0.5 * _same(TARGETS >= E)
    + 0.5 * _same(SOURCES >= E)
) / 2.5


def held_out_rows(corpus: Corpus, grams: Vocabulary) -> tuple[Ints, Vocabulary]:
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
    numbers = {word: i for i, word in enumerate(sorted({*listed, *tokens}))}
    ids = np.array([numbers[token] for token in tokens], np.intp)
    facts = np.array([listed.get(word, 0) for word in numbers], np.int32)
    counts = np.bincount(ids, minlength=len(numbers))
    lexicon = Vocabulary(spell(numbers), with_counts(facts, counts))

    held_out, nodes = index(grams, lexicon)
    edges = np.flatnonzero(symbols == EDGE)
    bounds = np.unique(edges[np.linspace(0, len(edges) - 1, _FOLDS + 1).astype(int)])
    rows = np.zeros((len(symbols), N_FEATURES), np.uint32)
    for first, last in pairwise(bounds):
        own = np.bincount(ids[(first < begins) & (begins < last)], minlength=len(numbers))
        held_out["facts"][nodes] = with_counts(facts, counts - own)
        fold = feature_rows(symbols[first : last + 1], held_out)
        rows[first + 1 : last + 1] = fold[1:]
    return rows, lexicon


def train(
    corpus: Corpus,
    rows: Ints,
    start: Floats,
    epochs: Iterable[int],
    margin: float,
    dropout: float,
    rng: np.random.Generator,
    n_free: int = N_FEATURES,
) -> Floats:
    """Give the table of weights averaged over all updates. It and `start` are in margins.

    Only the weights of the first `n_free` features change.
    """
    symbols, arcs = corpus.symbols, to_arcs(corpus.tags)
    alone = symbols <= LAST_ALONE
    gaps = np.where(alone | np.roll(alone, 1), CUT, FREE).astype(np.uint8)
    edges = np.flatnonzero(symbols == EDGE)
    sentences = np.column_stack([edges[:-1], edges[1:] + 1])[np.diff(edges) > 1]
    weights, lag = np.asarray(start * margin, np.float32), np.zeros(start.shape, np.float32)
    clock = 0
    for _ in epochs:
        dropped = rng.integers(0, 256, rows.shape, np.uint8) < 256 * dropout
        order = rng.permutation(sentences)
        _epoch(rows * ~dropped, n_free, arcs, gaps, order, margin, _LIKENESS, weights, lag, clock)
        clock += len(order)
    return np.asarray((weights - lag / max(clock, 1)) / margin)


@kernel
def _sum_rows(rows: Ints, table: Floats) -> Floats:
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
    rows: Ints,
    n_free: int,
    arcs: Ints,
    gaps: Ints,
    sentences: Ints,
    margin: float,
    likeness: Floats,
    weights: Floats,
    lag: Floats,
    clock: int,
) -> None:
    """Update `weights` on each sentence, and in `lag` each update times when it came."""
    for i in range(len(sentences)):
        begin, end = sentences[i, 0], sentences[i, 1]
        scores = _sum_rows(rows[begin:end], weights)
        for t in range(begin, end):
            for arc in range(N_ARCS):
                scores[t - begin, arc] += margin * (TARGETS[arc] != TARGETS[arcs[t]])
        tags = np.empty(end - begin, np.int32)
        decode(scores, gaps[begin:end], tags, S)
        for t in range(begin + 1, end):
            guess = 2 * tags[t - begin - 1] + (tags[t - begin] >= E)
            if guess == arcs[t]:
                continue
            for row in rows[t, :n_free]:
                for arc in range(N_ARCS if row != UNUSED else 0):
                    change = likeness[arcs[t], arc] - likeness[guess, arc]
                    weights[row, arc] += change
                    lag[row, arc] += change * (clock + i)
