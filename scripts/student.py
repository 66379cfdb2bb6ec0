"""Training the shipped perceptrons, on treebanks and on the teacher's labels."""

from collections.abc import Sequence

import numpy as np
from tqdm import trange

from hmmkit_apps.segmentation.arrays import Ints
from hmmkit_apps.segmentation.corpus import Corpus, tag_sentences
from hmmkit_apps.segmentation.layout import PATTERN_ROWS
from hmmkit_apps.segmentation.perceptron import held_out_rows, train
from hmmkit_apps.segmentation.symbols import N_CLASSES, PUNCTUATION
from hmmkit_apps.segmentation.tags import N_ARCS, TARGETS, S
from hmmkit_apps.segmentation.weights import LARGEST, Weights, index_grams, quantise

Part = tuple[list[list[str]], int]  # Sentences, and how often each pass reads them

_FEWEST = 3  # Rarer pairs of characters get no weights; they add size and no accuracy.
_LEVELS = 127  # Weights are rounded to so many levels on each side of zero.
_EPOCHS, _MARGIN, _DROPOUT = 16, 60.0, 0.15


def learn(parts: Sequence[Part], listed: dict[str, int]) -> Weights:
    """Train one model, given the facts of the word list."""
    tagged = [tag_sentences(sentences) for sentences, _ in parts]
    symbols, tags = map(np.concatenate, zip(*tagged, strict=True))
    grams, n_rows = index_grams(symbols, _FEWEST)
    rows, lexicon = held_out_rows(Corpus(symbols, tags, listed), grams)

    # A part is repeated only now, or its words would vouch for themselves from another fold.
    own: list[Ints] = np.split(np.arange(len(tags)), np.cumsum([len(t) for _, t in tagged[:-1]]))
    steps = np.concatenate([np.tile(k, n) for k, (_, n) in zip(own, parts, strict=True)])
    table = train(
        Corpus(symbols[steps], tags[steps], listed),
        rows[steps],
        np.zeros((n_rows, N_ARCS), np.float32),
        trange(_EPOCHS, desc="Training", unit="pass"),
        _MARGIN,
        _DROPOUT,
        np.random.default_rng(0),
    )
    # Only differences within a row matter, and centring them leaves more zeros.
    table = quantise(table - np.median(table, axis=1, keepdims=True), _LEVELS)
    return Weights(_with_punctuation_alone(table), grams, lexicon)


def _with_punctuation_alone(table: Ints) -> Ints:
    """Outweigh all evidence for joining a punctuation mark, by the pattern of three classes."""
    patterns = np.flatnonzero(np.arange(PATTERN_ROWS) // N_CLASSES % N_CLASSES == PUNCTUATION)
    table[1 + patterns] = np.where(TARGETS == S, LARGEST, -LARGEST)
    return table
