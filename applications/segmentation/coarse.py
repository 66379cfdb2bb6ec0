"""Coarse words for a model that learnt only fine ones, guided by its word list."""

import numpy as np

from hmmkit.engine import kernel

from .arrays import Flags, Ints, Records
from .lexicon import KIND_SHIFT, KINDS, LEVEL, LONGEST
from .loops import inner
from .symbols import DATE, NUMBER, NUMERAL, PUNCTUATION, SMALL_NUMBER, YEAR
from .trie import ROOT, child, facts_of
from .units import CUT, FREE

# Levels of frequency: about one word in 8 million, in 500,000 and in 4,000.
_COMMON, _VERY_COMMON, _FUNCTION_WORD = 10, 18, 32
_NAME = KINDS.index("nr")
_WHOLES = KINDS.index("i"), KINDS.index("nrfg")  # Idioms and full names
_MAGNITUDES = tuple(map(ord, "十百千万亿"))
_ORDINAL, _YEAR, _MONTH, _DAY = map(ord, "第年月日")


@inner
def _listed(lexicon: Records, symbols: Ints, begin: int, end: int) -> int:
    """Give the facts of a word, or 0 unless the word list has it."""
    facts = facts_of(lexicon, symbols, begin, end)
    return facts if facts >> KIND_SHIFT else 0


@inner
def _is_one_word(facts: int, length: int, n_long: int) -> bool:
    """Tell whether pieces, `n_long` of them longer than a character, read as one listed word."""
    kind, level = facts >> KIND_SHIFT, facts & LEVEL
    if kind in _WHOLES or (kind == _NAME and length == 3):
        return True
    if n_long > 1:  # 资本主义 is a word, but 中国/科学院 is a phrase.
        return kind > 0 and length == 4 and level >= _VERY_COMMON
    return kind > 0 and level >= _COMMON


@inner
def _best_join(
    lexicon: Records, symbols: Ints, gaps: Ints, bounds: Ints, k: int
) -> tuple[int, int]:
    """Find the longest common word made of word `k` and the next ones: its last word and level."""
    begin, node = bounds[k], ROOT
    best, level, n_long = k, 0, 0
    for last in range(k, len(bounds) - 1):
        start, end = bounds[last], bounds[last + 1]
        if end - begin > LONGEST or (last > k and gaps[start] == CUT):
            break
        for t in range(start, end):
            node = child(lexicon, node, symbols[t])
        if not lexicon[node].parent:
            break
        facts, n_long = lexicon[node].facts, n_long + (end - start > 1)
        if last > k and _is_one_word(facts, end - begin, n_long):
            best, level = last, facts & LEVEL
    return best, level


@inner
def _is_quantity(symbols: Ints, classes: Ints, begin: int, middle: int, end: int) -> bool:
    """Tell whether two words are one date or number, as 2000/年, 3/万 and 第/3 are."""
    first, last = classes[symbols[middle - 1]], symbols[end - 1]
    if end - middle == 1 and middle - begin == 1 and symbols[begin] == _ORDINAL:
        return classes[last] in (SMALL_NUMBER, YEAR, NUMBER, NUMERAL)
    if first in (SMALL_NUMBER, YEAR, NUMBER) and end - middle <= 2:
        if symbols[middle] in _MAGNITUDES and last in _MAGNITUDES:
            return True
    elif first != NUMERAL or end - middle > 1:
        return False
    if end - middle > 1 or classes[last] != DATE:
        return False
    if last == _YEAR:  # 2000年 names a year, but 20/年 counts them.
        return first == YEAR or (first == NUMERAL and middle - begin == 4)
    return first == SMALL_NUMBER or (first == NUMERAL and last in (_MONTH, _DAY))


@kernel
def coarsen(bounds: Ints, symbols: Ints, gaps: Ints, classes: Ints, lexicon: Records) -> Ints:
    """Turn the steps at which fine words begin, and the last step, into those of coarse words."""
    begins = np.zeros(len(symbols), np.bool_)
    begins[bounds] = True
    _split(symbols, gaps, lexicon, bounds, begins)
    _join(symbols, gaps, classes, lexicon, np.flatnonzero(begins), begins)
    return np.flatnonzero(begins).astype(np.int32)


@inner
def _split(symbols: Ints, gaps: Ints, lexicon: Records, bounds: Ints, begins: Flags) -> None:
    """Part function words that the list does not join, such as 都是."""
    for k in range(len(bounds) - 1):
        t = bounds[k]
        if (
            bounds[k + 1] == t + 2
            and gaps[t + 1] == FREE
            and not _listed(lexicon, symbols, t, t + 2)
        ):
            first, second = (
                _listed(lexicon, symbols, t, t + 1),
                _listed(lexicon, symbols, t + 1, t + 2),
            )
            begins[t + 1] = min(first & LEVEL, second & LEVEL) >= _FUNCTION_WORD


@inner
def _join(
    symbols: Ints, gaps: Ints, classes: Ints, lexicon: Records, bounds: Ints, begins: Flags
) -> None:
    """Join words from left to right."""
    k = 0
    while k < len(bounds) - 2:
        last = k
        if gaps[bounds[k + 1]] == CUT or classes[symbols[bounds[k + 1]]] == PUNCTUATION:
            pass
        elif _is_quantity(symbols, classes, bounds[k], bounds[k + 1], bounds[k + 2]):
            last = k + 1
        else:
            last, level = _best_join(lexicon, symbols, gaps, bounds, k)
            # The last piece may belong with what follows instead.
            if last == k + 1 and _best_join(lexicon, symbols, gaps, bounds, last)[1] > level:
                last = k
        for joined in range(k + 1, last + 1):
            begins[bounds[joined]] = False
        k = last + 1
