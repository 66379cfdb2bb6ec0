"""The features of each step, as rows of a table of weights.

References
----------
Xue (2003). Chinese word segmentation as character tagging. Computational Linguistics and Chinese
Language Processing 8(1).
"""

import numpy as np

from hmmkit.engine import kernel

from .arrays import Ints, Records
from .evidence import LISTED, SEEN, STEP, Step, gather
from .layout import N_PATTERNS, N_PLACES, PATTERN_ROWS, UNUSED
from .lexicon import KIND_SHIFT, LEVEL, N_KINDS, SEEN_SHIFT
from .loops import inner
from .symbols import CLASSES, EDGE, N_CLASSES

N_FEATURES = 24
# The generative scorers use only the first three: this symbol, the one before, and their pair.
THIS, PREVIOUS, PAIR = range(3)
N_OF_SYMBOLS = N_FEATURES - N_PATTERNS  # The first features name symbols; the rest are patterns.

_BAND = LEVEL & ~3  # A rough level, which leaves two bits free
_N_LENGTHS = 6
# The length of the longest word among a source's four bits of `evidence.STEP`
_LONGEST_OF = np.array([bits and bits.bit_length() + 1 for bits in range(16)], np.uint8)


def feature_rows(symbols: Ints, trie: Records) -> Ints:
    """Give the rows, of shape (n_steps, N_FEATURES), for symbols that begin and end with EDGE."""
    rows = np.zeros((len(symbols), N_FEATURES), np.uint32)
    _fill(symbols, CLASSES, trie, rows)
    return rows


@kernel
def _fill(symbols: Ints, classes: Ints, trie: Records, rows: Ints) -> None:
    steps = np.empty(len(symbols), STEP)
    gather(symbols, classes, trie, steps, np.empty(3 * len(symbols), np.int32))
    for t in range(1, len(steps)):
        step_rows(steps, t, rows[t])


@inner
def _around(left: Step, right: Step, source: int) -> int:
    """Describe a gap by the longest words that end before it, begin after it and cross it."""
    ending: int = _LONGEST_OF[left["ending"] >> source & 15]
    starting: int = _LONGEST_OF[right["starting"] >> source & 15]
    crossing: int = _LONGEST_OF[right["crossing"] >> source & 15]
    return (ending * _N_LENGTHS + starting) * _N_LENGTHS + crossing


@inner
def step_rows(steps: Records, t: int, rows: Ints) -> None:
    """Write the rows of a step. None looks past an EDGE, so other sentences do not matter."""
    # Unsigned indices spare numba its check for negative ones.
    left, this = steps[np.uintp(t - 1)], steps[np.uintp(t)]
    rows[THIS], rows[PREVIOUS], rows[PAIR] = this.single, left.single + 1, left.pair
    if this.symbol == EDGE:
        for k in range(PAIR + 1, N_FEATURES):
            rows[k] = UNUSED
        return
    right, place = steps[np.uintp(t + 1)], this.place
    has_left, has_right = left.symbol != EDGE, right.symbol != EDGE
    far_left, far_right = steps[np.uintp(t - 1 - has_left)], steps[np.uintp(t + 1 + has_right)]
    rows[3], rows[4] = right.single + 2, this.pair + 1
    rows[5], rows[6] = (far_left.single + 3) * has_left, (far_left.pair + 2) * has_left
    rows[7], rows[8] = (far_right.single + 4) * has_right, (right.pair + 3) * has_right
    rows[9] = this.single + 5 + place
    rows[10] = left.single + 5 + N_PLACES + place
    rows[11] = right.single + 5 + 2 * N_PLACES + place

    repeats = (left.symbol == this.symbol) + 2 * (this.symbol == right.symbol)
    repeats += 4 * (left.symbol == right.symbol)
    seen, last_pair, pair = this.facts >> SEEN_SHIFT & 3, left.words[1], this.words[1]
    alone = (place == 0) + 2 * (right.place == 0)
    patterns = (
        (left.kind * N_CLASSES + this.kind) * N_CLASSES + right.kind,
        repeats * N_PLACES + place,
        _around(left, this, LISTED),
        _around(this, right, LISTED),
        _around(left, this, SEEN),
        _around(this, right, SEEN),
        (left.place * N_PLACES + place) * N_PLACES + right.place,
        ((this.facts & _BAND) + seen) * N_PLACES + place,
        ((this.facts >> KIND_SHIFT) * 4 + seen) * N_PLACES + place,
        (last_pair & _BAND) * 16 + (pair & _BAND) + (pair >> SEEN_SHIFT & 3),
        (this.words[0] & _BAND) * 16 + (right.words[0] & _BAND) + alone,
        (pair >> KIND_SHIFT) * N_KINDS + (last_pair >> KIND_SHIFT),
    )
    for k in range(N_PATTERNS):
        rows[N_OF_SYMBOLS + k] = 1 + k * PATTERN_ROWS + patterns[k]
