"""The words that set a text apart, by TF-IDF.

References
----------
Church and Gale (1995). Inverse document frequency (IDF): a measure of deviations from Poisson.
Third Workshop on Very Large Corpora.
"""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from numbers import Integral

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from .arrays import Floats, Ints, to_codes
from .lexicon import CERTAIN, KIND_SHIFT, KINDS, LEVEL, facts_by_word
from .pretrained import pretrained_weights
from .symbols import CLASSES, FOREIGN, HAN, LETTER
from .units import find_units

_DOCUMENT_WORDS = 300  # The length of the documents whose frequencies are estimated
_RARE_LEVEL = 10  # Below one word in 8 million, counts say little. Unknown words get this too.
# Adverbs, numerals, classifiers, pronouns, times, conjunctions, prepositions, particles and places
# such as 之间 are about no topic.
_GRAMMATICAL = [KINDS.index(kind) for kind in "dmqrtcpuf"]
_GRAMMATICAL_LEVEL = 20  # The list's tags of rarer words are often wrong.


def _idf(levels: Ints) -> Floats:
    """Estimate log(documents / documents with the word) from the word's frequency, by Poisson."""
    probabilities = 2 ** ((np.maximum(levels, _RARE_LEVEL) - CERTAIN) / 2)
    return np.asarray(-np.log(-np.expm1(-_DOCUMENT_WORDS * probabilities)))


def _is_term(word: str) -> bool:
    """Tell words of two or more characters from numbers, dates, URLs and signs."""
    if len(word) < 2 or word.casefold() in ENGLISH_STOP_WORDS:
        return False
    classes = CLASSES[find_units(to_codes(word)).symbols[1:-1]].tolist()
    return not {HAN, FOREIGN, LETTER}.isdisjoint(classes[word[0] == "第" :])


def top_keywords(
    words: Iterable[str],
    n: int | None,
    entries: Mapping[str, tuple[float, str]],
    stop_words: Container[str] = (),
    idf: Mapping[str, float] | None = None,
) -> list[tuple[str, float]]:
    """Rank the terms among a text's words. Ties go to the one that comes first."""
    if not (n is None or (isinstance(n, Integral) and n >= 0)):
        raise ValueError(f"n is a number of keywords, or None for all, not {n!r}.")
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}  # Python and python are one term.
    for word, count in Counter(words).items():
        if word not in stop_words and _is_term(word):
            counts[spellings.setdefault(word.casefold(), word)] += count
    facts = facts_by_word(pretrained_weights("coarse").trie, list(counts))
    is_grammatical = np.isin(facts >> KIND_SHIFT, _GRAMMATICAL) & (
        facts & LEVEL >= _GRAMMATICAL_LEVEL
    )
    rarities = {
        word: idf.get(word, rarity) if idf else rarity
        for word, rarity, skipped in zip(
            counts, _idf(facts & LEVEL).tolist(), is_grammatical, strict=True
        )
        if not skipped or word in entries
    }
    total = sum(counts[word] for word in rarities)
    weights = [(word, counts[word] / total * rarity) for word, rarity in rarities.items()]
    return sorted(weights, key=lambda pair: -pair[1])[:n]
