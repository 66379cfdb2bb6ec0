"""Parts of speech, by the weights of a `hmmkit.CRFTagger`.

The estimator's checks of its input would take ten times as long as tagging a sentence, so its
weights go straight to the engine's Viterbi.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmmkit.engine import compiled_viterbi, kernel

from .arrays import Ints, Records, to_codes
from .dictionary import Entries
from .lexicon import KIND_SHIFT, LEVEL, N_KINDS
from .loops import inner, prefetch
from .pretrained import pretrained_weights
from .symbols import CLASSES, N_CLASSES
from .trie import facts_of, node_of, numbered
from .units import scan, tables
from .universal import UPOS, universal

SHIPPED = Path(__file__).with_name("tagger.npz")

# What is noted of each word. The first six are numbers of known strings, or 0.
_WORD, _FIRST, _LAST, _FIRST_TWO, _LAST_TWO, _SECOND, _KIND, _SHAPE, _LISTING = range(9)
_N_NOTES = 9
# A feature is a note of the word at some distance.
TEMPLATES = np.array(
    [(note, 0) for note in range(_N_NOTES)]
    + [(note, side) for note in (_WORD, _FIRST, _LAST, _KIND, _SHAPE) for side in (-1, 1)]
    + [(note, side) for note in (_WORD, _KIND) for side in (-2, 2)]
)
_LONG = 5  # Longer words count as this long.
_N_BANDS = LEVEL // 8 + 1
N_SMALL_NOTES = (_LONG + 1) * max(N_CLASSES**2, N_KINDS * _N_BANDS)  # A bound of the last three

_N_TAGS = len(UPOS)
_STATES = tuple(range(_N_TAGS))
_NUMBERS = {tag: number for number, tag in enumerate(UPOS, 1)}
_NAMES = np.array(UPOS, object)
STOP = "。"  # Stands before and after the words, so that their ends look like a sentence's.
_BATCH, _OVERLAP = 2**12, 32  # Words tagged at once, and those read on each side as context


class TagWeights(NamedTuple):
    """What the CRF learnt."""

    strings: Records  # A trie that numbers the known words and characters from 1
    table: Ints  # (n_strings * n_templates, n_tags)
    transitions: NDArray[np.float64]  # (1, n_tags, n_tags)


@cache
def pretrained_tags() -> TagWeights:
    """Load the weights, once for all taggers."""
    with np.load(SHIPPED) as arrays:
        return TagWeights(numbered(arrays["strings"]), arrays["table"], arrays["transitions"])


class WordTagger:
    """Gives words their parts of speech, keeping to the tags that a dictionary has."""

    def __init__(self, entries: Entries) -> None:
        self._weights = pretrained_tags()
        self._given = {word: universal(tag) for word, (_, tag) in entries.items() if tag}

    def tag(self, words: list[str]) -> list[str]:
        """Give a tag for each word. White space gets X, and is no part of the context."""
        solid = list(filter(str.strip, words))
        tags: list[str] = []
        for begin in range(0, len(solid), _BATCH):
            lead = min(begin, _OVERLAP)
            tags += self._best(solid[begin - lead : begin + _BATCH + _OVERLAP])[
                lead : lead + _BATCH
            ]
        if len(solid) == len(words):
            return tags
        rest = iter(tags)
        return [next(rest) if word.strip() else "X" for word in words]

    def _best(self, words: list[str]) -> list[str]:
        strings, table, transitions = self._weights
        listed = enumerate(words, 1) if self._given else ()
        given = {k: self._given[word] for k, word in listed if word in self._given}
        known = np.zeros(len(words) + 2, np.int8)
        for k, tag in given.items():  # A universal tag also tells about its neighbours.
            known[k] = _NUMBERS.get(tag, 0)
        tags = _NAMES.take(_best_path(word_rows(words, strings), known, table, transitions))
        for k, tag in given.items():
            tags[k] = tag
        found: list[str] = tags.tolist()[1:-1]
        return found


def word_rows(words: Sequence[str], strings: Records) -> Ints:
    """Give the features of words with a STOP on each side, of shape (n_words + 2, n_templates)."""
    padded = [STOP, *words, STOP]
    codes = to_codes("\0".join(padded))
    lengths = np.fromiter(map(len, padded), np.intp, len(padded))
    return _rows(codes, *tables(), lengths, CLASSES, strings, pretrained_weights("coarse").trie)


@inner
def _number(strings: Records, symbols: Ints, begin: int, end: int) -> int:
    number: int = strings[node_of(strings, symbols, begin, end)].value
    return number


@kernel
def _rows(
    codes: Ints,
    program: Ints,
    masks: Ints,
    plain: int,
    mark: int,
    folded: Ints,
    lengths: Ints,
    classes: Ints,
    strings: Records,
    lexicon: Records,
) -> Ints:
    symbols, starts, _ = scan(codes, program, masks, plain, mark, folded)
    notes, end = np.zeros((len(lengths), _N_NOTES), np.int32), 0
    for k, own in enumerate(notes):
        begin = end + 1  # Past the unit that parts the words
        end = begin + 1
        while starts[end] < starts[begin] + lengths[k]:
            end += 1
        size, facts = min(end - begin, _LONG), facts_of(lexicon, symbols, begin, end)
        own[_WORD] = _number(strings, symbols, begin, end)
        own[_FIRST] = _number(strings, symbols, begin, begin + 1)
        own[_LAST] = _number(strings, symbols, end - 1, end)
        if size > 2:
            own[_FIRST_TWO] = _number(strings, symbols, begin, begin + 2)
            own[_LAST_TWO] = _number(strings, symbols, end - 2, end)
            own[_SECOND] = _number(strings, symbols, begin + 1, begin + 2)
        own[_KIND] = kind = facts >> KIND_SHIFT
        own[_SHAPE] = (size * N_CLASSES + classes[symbols[begin]]) * N_CLASSES + classes[
            symbols[end - 1]
        ]
        own[_LISTING] = (size * N_KINDS + kind) * _N_BANDS + (facts & LEVEL) // 8 * (kind > 0)
    rows = np.empty((len(notes), len(TEMPLATES)), np.int32)
    for k in range(len(notes)):
        for i in range(len(TEMPLATES)):
            other = min(max(k + TEMPLATES[i, 1], 0), len(notes) - 1)
            rows[k, i] = notes[other, TEMPLATES[i, 0]] * len(TEMPLATES) + i
    return rows


@kernel
def _best_path(rows: Ints, known: Ints, table: Ints, transitions: NDArray[np.float64]) -> Ints:
    """Add up each word's rows and decode. `known` is 0, or 1 + the tag that a word must have."""
    for k in range(len(rows)):
        for i in range(len(TEMPLATES)):
            prefetch(table, rows[k, i] * _N_TAGS)
    scores, sums = np.empty((len(rows), _N_TAGS)), np.empty(_N_TAGS, np.int32)
    for k in range(len(rows)):
        sums[:] = 0
        for i in range(len(TEMPLATES)):
            row = np.uintp(rows[k, i])
            for tag in range(_N_TAGS):
                sums[tag] += table[row, tag]
        for tag in range(_N_TAGS):
            scores[k, tag] = sums[tag] if known[k] == 0 or known[k] == tag + 1 else -np.inf
    return compiled_viterbi(_STATES, transitions, scores)
