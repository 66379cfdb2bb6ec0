"""What the built-in scorers learn: a table of scores for each feature and arc."""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np

from hmmkit.engine import kernel
from hmmkit.saved import Saved

from . import trie
from .arrays import Floats, Ints, Records
from .evidence import STEP, gather
from .features import N_FEATURES, step_rows
from .layout import allot_rows
from .loops import prefetch, stage
from .symbols import CLASSES

_AHEAD = 12  # Steps whose rows are on their way from memory
LARGEST = 1023  # Twice this for each feature fits 16 bits.


class Vocabulary(Saved):
    """Strings of symbols with a number each, as a saved model holds them.

    Parameters
    ----------
    spelling : ndarray
        The strings' symbols, with -1 after each string.
    values : ndarray of shape (n_strings,)
    """

    def __init__(self, spelling: Ints, values: Ints) -> None:
        self.spelling, self.values = spelling, values

    @classmethod
    def of(cls, values: Mapping[str, int]) -> Self:
        """Hold the items of a mapping."""
        strings = sorted(values)
        return cls(trie.spell(strings), np.array([values[key] for key in strings], np.int32))

    def to_dict(self) -> dict[str, int]:
        """Undo `of`."""
        return dict(zip(trie.unspell(self.spelling), self.values.tolist(), strict=True))


def index_grams(symbols: Ints, fewest: int = 1) -> tuple[Vocabulary, int]:
    """Give rows to the symbols and pairs of a corpus, and give the size of the table.

    A pair needs `fewest` occurrences.
    """
    singles = np.unique(symbols)
    pairs, counts = np.unique(symbols[:-1].astype(np.int64) << 32 | symbols[1:], return_counts=True)
    pairs = pairs[counts >= fewest]
    spelling = np.concatenate(
        [
            np.column_stack([*columns, np.full(len(columns[0]), -1)]).ravel()
            for columns in ([singles], np.divmod(pairs, 1 << 32))
        ]
    )
    firsts, n_rows = allot_rows(np.repeat([1, 2], [len(singles), len(pairs)]))
    return Vocabulary(spelling.astype(np.int32), firsts), n_rows


def index(grams: Vocabulary, lexicon: Vocabulary) -> tuple[Records, Ints]:
    """Make the one trie in which features are looked up, and give it with each word's node."""
    tree, nodes = trie.build(np.concatenate([grams.spelling, lexicon.spelling]))
    of_grams, of_words = np.split(nodes, [len(grams.values)])
    tree["value"][of_grams], tree["facts"][of_words] = grams.values, lexicon.values
    return tree, of_words


class Weights(Saved):
    """A linear model of the arcs between tags, which every built-in scorer returns.

    Parameters
    ----------
    table : ndarray of shape (n_rows, 8)
        16-bit scores for each feature.
    grams, lexicon : Vocabulary
        The first row of each known symbol and pair, and the facts of each known word.
    """

    def __init__(self, table: Ints, grams: Vocabulary, lexicon: Vocabulary) -> None:
        self.table, self.grams, self.lexicon = table, grams, lexicon

    def __call__(self, symbols: Ints) -> Ints:
        """Score the arcs into each step, giving an array of shape (n_steps, 8)."""
        return _score(symbols, *self.tables)

    @cached_property
    def trie(self) -> Records:
        """The known symbols, pairs and words as one prefix tree."""
        return index(self.grams, self.lexicon)[0]

    @cached_property
    def tables(self) -> tuple[Ints, Records, Ints]:
        """The arguments that `score` takes after the symbols."""
        # Made positive, four scores add up as one 64-bit integer.
        packed = np.ascontiguousarray(self.table + LARGEST).view(np.uint64).ravel()
        return CLASSES, self.trie, packed


def quantise(table: Floats, largest: int = LARGEST) -> Ints:
    """Round to integers, which add up exactly and compress well. Only their ratios matter."""
    scale = largest / (np.abs(table).max() or 1)
    return np.asarray(np.rint(table * scale), np.int16)


@stage
def score(symbols: Ints, classes: Ints, trie: Records, packed: Ints) -> Ints:
    """Add up the rows of each step's features, given `Weights.tables`."""
    steps, rows = np.empty(len(symbols), STEP), np.empty(N_FEATURES, np.int32)
    gather(symbols, classes, trie, steps, np.empty(3 * len(symbols), np.int32))
    sums = np.empty((len(symbols), 2), np.uint64)
    sums[0, 0] = sums[0, 1] = 0
    for t in range(1, len(steps)):
        ahead = steps[np.uintp(min(t + _AHEAD, len(steps) - 1))]
        prefetch(packed, 2 * ahead.pair)
        prefetch(packed, 2 * ahead.pair + 7)
        prefetch(packed, 2 * ahead.single)
        prefetch(packed, 2 * ahead.single + 8)
        step_rows(steps, t, rows)
        low = high = np.uint64(0)
        for k in range(N_FEATURES):
            first = np.uintp(2 * rows[k])
            low, high = low + packed[first], high + packed[first + np.uintp(1)]
        sums[t, 0], sums[t, 1] = low, high
    return sums.view(np.uint16)


_score = kernel(score)
