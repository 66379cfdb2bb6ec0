"""The features of each step, as rows of a table of weights.

The table has a block of rows for each pattern of classes and lexicon matches, then one for each
known symbol, then one for each known pair of symbols. A block's rows lie together, so that the
neighbouring steps which read it find it in the processor's cache.
"""

import numpy as np

from hmmkit.engine import compiled_viterbi, kernel

from .arrays import Array
from .lexicon import CERTAIN, KIND_SHIFT, LEVEL, LONGEST, N_KINDS, SEEN_SHIFT
from .loops import inner
from .symbols import EDGE, N_CLASSES
from .trie import ABSENT, ROOT, VALUE, child, may_have

N_FEATURES = 24
# The generative scorers use only the first three: this symbol, the one before, and their pair.
THIS, PREVIOUS, PAIR = range(3)
UNUSED = 0  # A row that stays zero

_PLACES = 10  # A place is a position in a word of 1 to 4 units.
_PATTERNS, _PATTERN_ROWS = 12, 2048
_SYMBOL_ROWS, _PAIR_ROWS = 5 + 3 * _PLACES, 4
UNKNOWN_SYMBOL = 1 + _PATTERNS * _PATTERN_ROWS
_UNKNOWN_PAIR = UNKNOWN_SYMBOL + _SYMBOL_ROWS
_STARTING, _ENDING, _CROSSING = range(3)
_LISTED, _SEEN = range(2)


def allot_rows(lengths: Array) -> tuple[Array, int]:
    """Give the first row of each known symbol or pair, and the size of the table."""
    sizes = np.where(lengths == 1, _SYMBOL_ROWS, _PAIR_ROWS)
    bounds = np.cumsum(np.append(_UNKNOWN_PAIR + _PAIR_ROWS, sizes))
    return bounds[:-1].astype(np.int32), int(bounds[-1])


@inner
def _match(
    symbols: Array, lexicon: Array, alive: Array, nodes: Array, short: Array, longest: Array
) -> None:
    """Look up every word in the text.

    `short` gets the facts of the words of 1 to 4 units that start at each step. `longest` gets,
    for listed and for seen words, the longest that starts there, ends there, and crosses into it.
    """
    # Taking one length at a time lets the processor wait for many lookups at once.
    # No word holds an EDGE, so none runs past the last step.
    n_alive = len(symbols)
    for step in range(n_alive):
        alive[step], nodes[step] = step, ROOT
    for length in range(1, LONGEST + 1):
        n_before, n_alive = n_alive, 0
        for k in range(np.uintp(n_before)):
            t = alive[k]
            last = t + np.uintp(length - 1)
            node = child(lexicon, nodes[k], symbols[last])
            alive[n_alive], nodes[n_alive] = t, node
            n_alive += node != ABSENT
        n_before, n_alive = n_alive, 0
        for k in range(np.uintp(n_before)):
            t, found = alive[k], nodes[k]
            facts = lexicon[np.uintp(found), VALUE]
            alive[n_alive], nodes[n_alive] = t, found
            n_alive += may_have(lexicon, found, symbols[t + np.uintp(length)])
            if length <= 4:
                short[t, length - 1] = facts
            if length > 1:
                last = t + np.uintp(length - 1)
                for source, known in enumerate((facts >> KIND_SHIFT, facts >> SEEN_SHIFT & 3)):
                    size = min(length, 5) * (known > 0)
                    longest[t, source, _STARTING] = max(longest[t, source, _STARTING], size)
                    longest[last, source, _ENDING] = max(longest[last, source, _ENDING], size)
                    for u in range(t + np.uintp(1), last + np.uintp(1)):
                        longest[u, source, _CROSSING] = max(longest[u, source, _CROSSING], size)


@kernel
def _likeliest_words(short: Array) -> tuple[Array, Array]:
    """Cut by word frequencies alone, and give each step's place and the facts of its word."""
    n = len(short)
    # A state counts the units that remain of the word.
    moves, ends = np.full((n, 4, 4), -np.inf), np.zeros((n, 4))
    for t in range(n):
        moves[t, 0, 0] = (short[t, 0] & LEVEL) - CERTAIN
        for k in range(1, 4):
            moves[t, 0, k] = (short[t, k] & LEVEL) - CERTAIN if short[t, k] else -np.inf
            moves[t, k, k - 1] = 0
    ends[0, 1:] = ends[n - 1, 1:] = -np.inf
    remaining = compiled_viterbi((0, 1, 2, 3), moves, ends)
    places, facts = np.empty(n, np.int32), np.empty(n, np.int32)
    begin = 0
    for t in range(n):
        k = remaining[begin]
        places[t], facts[t] = k * (k + 1) // 2 + t - begin, short[begin, k]
        begin = begin if remaining[t] else t + 1
    return places, facts


@kernel
def _blocks(symbols: Array, grams: Array) -> tuple[Array, Array]:
    """Find the block of each symbol, and of the pair that it ends."""
    singles, pairs = np.empty(len(symbols), np.int32), np.empty(len(symbols), np.int32)
    node = ABSENT
    for t, symbol in enumerate(symbols):
        pair = child(grams, node, symbol) if node != ABSENT else ABSENT
        node = child(grams, ROOT, symbol)
        singles[t] = grams[node, VALUE] if node != ABSENT else UNKNOWN_SYMBOL
        pairs[t] = grams[pair, VALUE] if pair != ABSENT else _UNKNOWN_PAIR
    return singles, pairs


@kernel
def feature_rows(symbols: Array, classes: Array, grams: Array, lexicon: Array) -> Array:
    """Give the rows, of shape (n_steps, N_FEATURES), for symbols that begin and end with EDGE.

    No feature looks past an EDGE, so sentences get the same words alone as together.
    """
    singles, pairs = _blocks(symbols, grams)
    n = len(symbols)
    short, longest = np.zeros((n, 4), np.int32), np.zeros((n, 2, 3), np.uint8)
    _match(symbols, lexicon, np.empty(n, np.uintp), np.empty(n, np.int32), short, longest)
    places, facts = _likeliest_words(short)
    rows = np.zeros((n, N_FEATURES), np.uint32)
    _fill(rows, symbols, classes, singles, pairs, short, longest, places, facts)
    return rows


@inner
def _lengths(a: int, b: int, c: int) -> int:
    return (a * 6 + b) * 6 + c


@inner
def _band(facts: int) -> int:
    return (facts & LEVEL) >> 2


@inner
def _fill(
    rows: Array,
    symbols: Array,
    classes: Array,
    singles: Array,
    pairs: Array,
    short: Array,
    longest: Array,
    places: Array,
    facts: Array,
) -> None:
    for step in range(1, len(symbols)):
        # Unsigned indices spare numba its check for negative ones.
        t, left, right = np.uintp(step), np.uintp(step - 1), np.uintp(step + 1)
        rows[t, THIS], rows[t, PREVIOUS], rows[t, PAIR] = singles[t], singles[left] + 1, pairs[t]
        if symbols[t] == EDGE:
            continue
        place, word = places[t], facts[t]
        rows[t, 3], rows[t, 4] = singles[right] + 2, pairs[right] + 1
        if symbols[left] != EDGE:
            rows[t, 5], rows[t, 6] = singles[np.uintp(step - 2)] + 3, pairs[left] + 2
        if symbols[right] != EDGE:
            far = np.uintp(step + 2)
            rows[t, 7], rows[t, 8] = singles[far] + 4, pairs[far] + 3
        rows[t, 9] = singles[t] + 5 + place
        rows[t, 10] = singles[left] + 5 + _PLACES + place
        rows[t, 11] = singles[right] + 5 + 2 * _PLACES + place

        shape = classes[symbols[left]] * N_CLASSES + classes[symbols[t]]
        repeats = (symbols[left] == symbols[t]) + 2 * (symbols[t] == symbols[right])
        repeats += 4 * (symbols[left] == symbols[right])
        seen, kind = word >> SEEN_SHIFT & 3, word >> KIND_SHIFT
        listed, known = longest[t, _LISTED], longest[t, _SEEN]
        patterns = (
            shape * N_CLASSES + classes[symbols[right]],
            repeats * _PLACES + place,
            _lengths(longest[left, _LISTED, _ENDING], listed[_STARTING], listed[_CROSSING]),
            _lengths(
                listed[_ENDING],
                longest[right, _LISTED, _STARTING],
                longest[right, _LISTED, _CROSSING],
            ),
            _lengths(longest[left, _SEEN, _ENDING], known[_STARTING], known[_CROSSING]),
            _lengths(
                known[_ENDING], longest[right, _SEEN, _STARTING], longest[right, _SEEN, _CROSSING]
            ),
            (places[left] * _PLACES + place) * _PLACES + places[right],
            (_band(word) * 4 + seen) * _PLACES + place,
            (kind * 4 + seen) * _PLACES + place,
            (_band(short[left, 1]) * 16 + _band(short[t, 1])) * 4 + (short[t, 1] >> SEEN_SHIFT & 3),
            (_band(short[t, 0]) * 16 + _band(short[right, 0])) * 4
            + (place == 0)
            + 2 * (places[right] == 0),
            (short[t, 1] >> KIND_SHIFT) * N_KINDS + (short[left, 1] >> KIND_SHIFT),
        )
        for k in range(_PATTERNS):
            rows[t, 12 + k] = 1 + k * _PATTERN_ROWS + patterns[k]
