"""Finding a user's entries in a text, and settling the gaps of those that are forced."""

import numpy as np

from hmmkit.engine import kernel

from .arrays import Flags, Ints, Records
from .symbols import FOREIGN
from .trie import ROOT, child, numbered, spell
from .units import CUT, JOIN, Units

_ASCII_END, _FIRST_LETTER = 128, ord("A")


def index_words(words: list[str]) -> Records:
    """Make the trie in which `find_matches` looks for words."""
    return numbered(spell(words))


@kernel
def find_matches(codes: Ints, edges: Flags, trie: Records) -> Ints:
    """Give the start, end and number of every word that lies between two edges, in order."""
    found, n_found = np.empty((len(codes) + 1, 3), np.int32), 0
    for begin in range(len(codes)):
        node = ROOT
        for end in range(begin + 1, len(codes) + 1 if edges[begin] else 0):
            node = child(trie, node, codes[end - 1])
            if not trie[node].parent:
                break
            if trie[node].value and edges[end]:
                if n_found == len(found):
                    found = np.concatenate((found, found))
                found[n_found, 0], found[n_found, 1] = begin, end
                found[n_found, 2] = trie[node].value - 1
                n_found += 1
    return found[:n_found]


def unit_edges(units: Units) -> Flags:
    """Tell for each offset whether it lies between units."""
    edges = np.zeros(units.starts[-1] + 1, np.bool_)
    edges[units.starts] = True
    return edges


def force(codes: Ints, units: Units, trie: Records) -> Units:
    """Join the longest match at the leftmost place, again and again, and cut around each."""
    edges, is_letter = unit_edges(units), codes >= _FIRST_LETTER
    # A forced entry may also end where letters meet digits or hyphens, as in Mate60-Pro.
    in_word = np.repeat(units.symbols[1:-1] == FOREIGN, np.diff(units.starts[1:]))
    in_word &= codes < _ASCII_END
    allowed = edges.copy()
    allowed[1:-1] |= in_word[1:] & in_word[:-1] & (is_letter[1:] != is_letter[:-1])
    if not len(matches := find_matches(codes, allowed, trie)):
        return units

    gaps, done = np.zeros(len(edges), np.int32), 0
    gaps[units.starts] = units.gaps
    for begin, end in dict(matches[:, :2].tolist()).items():  # The longest at each start
        if begin >= done:
            gaps[begin:end], done = JOIN, end
            gaps[begin] = gaps[end] = CUT
    starts = np.append(0, np.flatnonzero(edges | (gaps == CUT))).astype(np.int32)
    symbols = units.symbols[units.starts.searchsorted(starts, "right") - 1]
    symbols[0] = units.symbols[0]
    return Units(symbols, starts, gaps[starts])
