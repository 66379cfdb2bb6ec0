"""What is known of words, from a word list and from the training corpus.

A word's facts are packed into the one integer that a trie holds for it.
"""

from collections.abc import Sequence

import numpy as np

from .arrays import Ints, Numbers, Records, to_codes, to_text
from .dictionary import Entry
from .symbols import LAST_ALONE, SIGN
from .trie import find
from .units import find_units

LONGEST = 7
# The level of a word is CERTAIN + 2 log2 of its probability, and 0 if it is unknown.
CERTAIN = 56
LEVEL = 0x3F
SEEN_SHIFT, KIND_SHIFT = 6, 8  # How often the corpus has it, 0 to 3; and its kind, 0 if unlisted.
_SEEN_COUNTS = 1, 2, 5
OFTEN_SEEN = 3 << SEEN_SHIFT

# Parts of speech as jieba's list spells them. A tag counts as the longest one that it starts with.
KINDS = ("unlisted", "", "n", "nr", "nrt", "nrfg", "ns", "nt", "nz", *"vadmqrtilcpufb")
N_KINDS = len(KINDS)


def levels(counts: Numbers) -> Ints:
    """Turn counts into levels."""
    shares = np.maximum(counts, 1) / max(counts.sum(), 1)
    scale = np.maximum(np.rint(CERTAIN + 2 * np.log2(shares)), 1)
    return np.where(counts > 0, scale, 0).astype(np.int32)


def as_symbols(words: Sequence[str]) -> list[str]:
    """Spell words in symbols, with SIGN for every unit that stands alone."""
    units = find_units(to_codes("".join(f"{word}\0" for word in words)))
    symbols = np.where(units.symbols <= LAST_ALONE, SIGN, units.symbols).astype(np.int32)
    ends = np.cumsum([len(word) + 1 for word in words], dtype=np.intp) - 1
    symbols[1:][np.searchsorted(units.starts[1:], ends)] = 0
    return to_text(symbols[1:-1]).split("\0")[:-1]


def listed_facts(entries: Sequence[Entry]) -> dict[str, int]:
    """Give the facts of a word list, by each word's symbols."""
    counts: dict[str, float] = {}
    tags: dict[str, str] = {}
    # Spellings that fold together add up, and the commonest gives the tag.
    spelt = zip(as_symbols([entry.word for entry in entries]), entries, strict=True)
    for word, entry in sorted(spelt, key=lambda pair: pair[1].frequency):
        if entry.frequency and len(word) <= LONGEST and chr(SIGN) not in word:
            counts[word], tags[word] = counts.get(word, 0) + entry.frequency, entry.tag
    kinds = {
        tag: KINDS.index(max(filter(tag.startswith, KINDS), key=len)) or 1
        for tag in set(tags.values())
    }
    found = levels(np.array(list(counts.values()))).tolist()
    return {
        word: level | kinds[tags[word]] << KIND_SHIFT
        for word, level in zip(counts, found, strict=True)
    }


def facts_by_word(lexicon: Records, words: Sequence[str]) -> Ints:
    """Give the facts of words as they are written, which are 0 for unknown ones."""
    return np.asarray(find(lexicon, as_symbols(words))["facts"], np.int32)


def with_counts(facts: Ints, counts: Ints) -> Ints:
    """Add the counts in a corpus to facts. A known word keeps its level."""
    seen = np.searchsorted(_SEEN_COUNTS, counts, side="right") << SEEN_SHIFT
    seen = np.maximum(seen, facts & OFTEN_SEEN)
    return np.asarray(np.where(facts > 0, facts & ~OFTEN_SEEN, levels(counts)) | seen, np.int32)


def has_word_list(facts: Ints) -> bool:
    """Tell whether any of the words comes from a word list."""
    return bool(facts.max(initial=0) >> KIND_SHIFT)
