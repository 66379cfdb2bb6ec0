"""What the built-in scorers learn: a table of scores for each feature and arc."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hmmkit.engine import kernel
from hmmkit.saved import Saved

from . import trie
from .arrays import Array
from .features import N_FEATURES, allot_rows, feature_rows
from .symbols import CLASSES

_LARGEST = 1023  # Twice this for each feature fits 16 bits.


class Vocabulary(Saved):
    """Strings of symbols with a number each, as a saved model holds them.

    Parameters
    ----------
    spelling : ndarray
        The strings' symbols, with -1 after each string.
    values : ndarray of shape (n_strings,)
    """

    def __init__(self, spelling: Array, values: Array) -> None:
        self.spelling, self.values = spelling, values

    @cached_property
    def trie(self) -> Array:
        """The strings as a prefix tree."""
        return trie.build(np.array(self.spelling, np.int32), np.array(self.values, np.int32))[0]


def vocabulary(words: Sequence[str] = (), values: Any = 1) -> Vocabulary:
    """Hold words with a value each, or with one for all."""
    return Vocabulary(trie.spell(words), np.full(len(words), values, np.int32))


def index_grams(symbols: Array) -> tuple[Vocabulary, int]:
    """Give rows to the symbols and pairs of a corpus, and give the size of the table."""
    singles = np.unique(symbols)
    pairs = np.unique(symbols[:-1].astype(np.int64) << 32 | symbols[1:])
    spelling = np.concatenate(
        [
            np.column_stack([*columns, np.full(len(columns[0]), -1)]).ravel()
            for columns in ([singles], np.divmod(pairs, 1 << 32))
        ]
    )
    firsts, n_rows = allot_rows(np.repeat([1, 2], [len(singles), len(pairs)]))
    return Vocabulary(spelling.astype(np.int32), firsts), n_rows


class Weights(Saved):
    """A linear model of the arcs between tags, which every built-in scorer returns.

    Parameters
    ----------
    table : ndarray of shape (n_rows, 8)
        16-bit scores for each feature.
    grams, lexicon : Vocabulary
        The first row of each known symbol and pair, and the facts of each known word.
    """

    def __init__(self, table: Array, grams: Vocabulary, lexicon: Vocabulary) -> None:
        self.table, self.grams, self.lexicon = table, grams, lexicon

    def __call__(self, symbols: Array) -> Array:
        """Score the arcs into each step, giving an array of shape (n_steps, 8)."""
        return _score(symbols, CLASSES, self.grams.trie, self.lexicon.trie, self._packed)

    @cached_property
    def _packed(self) -> Array:
        """The table made positive, so that four scores add up as one 64-bit integer."""
        return np.ascontiguousarray(self.table + _LARGEST).view(np.uint64)


def quantise(table: Array) -> Array:
    """Round to integers, which add up exactly and compress well. Only their ratios matter."""
    scale = _LARGEST / (np.abs(table).max() or 1)
    return np.asarray(np.rint(table * scale), np.int16)


@kernel
def _score(symbols: Array, classes: Array, grams: Array, lexicon: Array, packed: Array) -> Array:
    rows = feature_rows(symbols, classes, grams, lexicon)
    sums = np.empty((len(rows), 2), np.uint64)
    for t in range(len(rows)):
        low = high = np.uint64(0)
        for k in range(N_FEATURES):
            low += packed[rows[t, k], 0]
            high += packed[rows[t, k], 1]
        sums[t, 0], sums[t, 1] = low, high
    return sums.view(np.uint16)
