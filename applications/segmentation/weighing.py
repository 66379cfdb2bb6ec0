"""Weighing a user's entries against the words that a model finds.

An entry is evidence that grows with its length, since a long string seldom occurs by chance. Its
price is the score that the best path loses by cutting at the entry's two ends. The inside is free:
a model cannot be expected to join a word that it has never seen. The constants are in units of
`tags.typical_spread`, and were set on the development part of GSDSimp.
"""

import numpy as np

from hmmkit.engine import kernel

from .arrays import Flags, Floats, Ints, Numbers, Records
from .loops import inner
from .tags import E, S, decode
from .trie import facts_of
from .units import CUT, FREE, JOIN

_EVIDENCE = 0.6  # For each unit of an entry after its first
_FAMILIAR_EVIDENCE = 0.3  # In all, for a word that the model has already weighed
_GUESS_PRICE = 0.6  # The share of the price that is paid for breaking only unknown words
_CONTEXT = 1  # Words on each side whose tags may change when the price is found
_FREQUENCY_WEIGHT = 1e-3  # Lists count on different scales, so frequencies only break ties.


@kernel
def favour(
    matches: Ints,
    frequencies: Floats,
    familiar: Flags,
    scores: Numbers,
    spread: float,
    symbols: Ints,
    gaps: Ints,
    bounds: Ints,
    lexicon: Records,
) -> None:
    """Settle the gaps of the matches that are worth most together and do not overlap.

    `matches` has a row of first step, last step + 1 and entry for each, ordered by their starts.
    """
    # The most that can be gained from each step on, and the match that begins there to do so
    totals, choices = np.zeros(len(gaps) + 1), np.full(len(gaps), -1)
    firsts = np.searchsorted(matches[:, 0], np.arange(len(gaps) + 1))
    for begin in range(len(gaps) - 1, -1, -1):
        totals[begin] = totals[begin + 1]
        for k in range(firsts[begin], firsts[begin + 1]):
            end, entry = matches[k, 1], matches[k, 2]
            gain = _gain(
                begin, end, familiar[entry], scores, spread, symbols, gaps, bounds, lexicon
            )
            total = totals[end] + gain + _FREQUENCY_WEIGHT * np.log1p(frequencies[entry])
            if gain > 0 and frequencies[entry] and total > totals[begin]:
                totals[begin], choices[begin] = total, end
    done = 0
    for t in range(len(gaps)):
        if t >= done and choices[t] > 0:
            done = choices[t]
            gaps[t:done] = JOIN
            gaps[t] = gaps[done] = CUT


@kernel
def _gain(
    begin: int,
    end: int,
    is_familiar: bool,
    scores: Numbers,
    spread: float,
    symbols: Ints,
    gaps: Ints,
    bounds: Ints,
    lexicon: Records,
) -> float:
    """Give a match's evidence less its price."""
    if _has(gaps, begin, end + 1, JOIN):  # It meets a forced entry.
        return 0.0
    first, last = np.searchsorted(bounds, begin, "right") - 1, np.searchsorted(bounds, end)
    evidence, is_single = _EVIDENCE * (end - begin - 1), last == first + 1
    breaks_left, breaks_right = bounds[first] < begin, bounds[last] > end
    if not (breaks_left or breaks_right) and (is_single or not is_familiar):
        return evidence
    breaks_known = (
        breaks_left and facts_of(lexicon, symbols, bounds[first], bounds[first + 1]) > 0
    ) or (breaks_right and facts_of(lexicon, symbols, bounds[last - 1], bounds[last]) > 0)
    if is_single and breaks_known:  # 科学 is no reason to break up 科学院.
        return 0.0
    price = _price(scores, gaps, bounds, begin, end, JOIN if is_familiar else FREE, begin) / spread
    if is_familiar:
        return _FAMILIAR_EVIDENCE - price
    return evidence - price * (1 if breaks_known else _GUESS_PRICE)


@kernel
def part(matches: Ints, scores: Numbers, gaps: Ints, bounds: Ints) -> bool:
    """Cut each match that is a word where that costs least, and tell whether there was any."""
    changed = False
    for k in range(len(matches)):
        begin, end = matches[k, 0], matches[k, 1]
        word = np.searchsorted(bounds, begin)
        if bounds[word] != begin or bounds[word + 1] != end:
            continue
        best, least = 0, np.inf
        for t in range(begin + 1, end):
            price = _price(scores, gaps, bounds, begin, end, FREE, t)
            if gaps[t] == FREE and price < least:
                best, least = t, price
        if best:
            gaps[begin] = gaps[best] = gaps[end] = CUT
            changed = True
    return changed


@kernel
def _price(
    scores: Numbers, gaps: Ints, bounds: Ints, begin: int, end: int, inside: int, extra: int
) -> float:
    """Give the score lost by cuts at `begin`, `end` and `extra`, with the free gaps `inside` so."""
    # The window holds whole words of the model's, since `decode` begins and ends at a cut.
    word = max(int(np.searchsorted(bounds, begin, "right")) - 1 - _CONTEXT, 0)
    low, first = bounds[word] - 1, E if word and bounds[word] > bounds[word - 1] + 1 else S
    high = bounds[min(int(np.searchsorted(bounds, end)) + _CONTEXT, len(bounds) - 1)]
    settled, tags = gaps[low:high].copy(), np.empty(high - low, np.int32)
    best = decode(scores[low:high], settled, tags, first)
    for t in range(begin - low, end - low):
        settled[t] = settled[t] or inside
    settled[begin - low] = settled[extra - low] = CUT
    settled[end - low :][:1] = CUT
    return best - decode(scores[low:high], settled, tags, first)


@inner
def _has(gaps: Ints, begin: int, end: int, gap: int) -> bool:
    found = False
    for t in range(begin, end):
        found |= gaps[t] == gap
    return found
