"""What the built-in scorers learn: a table of scores for each feature and arc."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hmmkit.engine import kernel
from hmmkit.saved import Saved, exported_from

from . import trie
from .arrays import Array
from .features import N_FEATURES, UNUSED, allot_rows, feature_rows
from .symbols import CLASSES
from .tags import N_ARCS


@exported_from("hmmkit_apps.segmentation")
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

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["attributes"].pop("trie", None)
        return state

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


@exported_from("hmmkit_apps.segmentation")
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
        rows = feature_rows(symbols, CLASSES, self.grams.trie, self.lexicon.trie)
        return sum_rows(rows, self.table)


def quantise(table: Array) -> Array:
    """Round to integers, which add up exactly and compress well. Only their ratios matter."""
    scale = 1023 / (np.abs(table).max() or 1)
    return np.asarray(np.rint(table * scale), np.int16)


@kernel
def sum_rows(rows: Array, table: Array) -> Array:
    """Add up each step's rows of the table."""
    scores = np.empty((len(rows), N_ARCS))
    for t in range(len(rows)):
        # Plain variables stay in registers; an array of sums would not.
        a = b = c = d = e = f = g = h = table[UNUSED, 0] + table[UNUSED, 0]  # Zero, of the type of a sum
        for k in range(N_FEATURES):
            row = rows[t, k]
            a, b, c, d = a + table[row, 0], b + table[row, 1], c + table[row, 2], d + table[row, 3]
            e, f, g, h = e + table[row, 4], f + table[row, 5], g + table[row, 6], h + table[row, 7]
        for arc, total in enumerate((a, b, c, d, e, f, g, h)):
            scores[t, arc] = total
    return scores
