"""How a model's table of weights is laid out. Saved models depend on it.

The table has a block of rows for each pattern of classes and lexicon matches, then one for each
known symbol, then one for each known pair of symbols. A block's rows lie together, so that the
neighbouring steps which read it find it in the processor's cache.
"""

import numpy as np

from .arrays import Ints

SHORT = 4  # The longest word in the cut by frequencies alone
N_PLACES = SHORT * (SHORT + 1) // 2  # A place is a position in such a word.

UNUSED = 0  # A row that stays zero
N_PATTERNS, PATTERN_ROWS = 12, 2048
# A symbol has a row for each of five offsets, and at the nearest three for each place too.
SYMBOL_ROWS, PAIR_ROWS = 5 + 3 * N_PLACES, 4
UNKNOWN_SYMBOL = 1 + N_PATTERNS * PATTERN_ROWS
UNKNOWN_PAIR = UNKNOWN_SYMBOL + SYMBOL_ROWS
FIRST_KNOWN = UNKNOWN_PAIR + PAIR_ROWS


def allot_rows(lengths: Ints, first: int = FIRST_KNOWN) -> tuple[Ints, int]:
    """Give the first row of each symbol or pair, and the size of the table."""
    bounds = np.cumsum(np.append(first, np.where(lengths == 1, SYMBOL_ROWS, PAIR_ROWS)))
    return bounds[:-1].astype(np.int32), int(bounds[-1])
