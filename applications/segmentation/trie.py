"""A prefix tree held in one hash table, which kernels can walk."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from hmmkit.engine import kernel

from .arrays import CODE_BITS, Ints, Records, to_codes, to_text
from .loops import inner

# Four nodes fill a cache line. `value` and `facts` are the owner's to set, and `children` has a bit
# for each child's symbol modulo 16, which spares most lookups that would fail.
NODE = np.dtype(
    [("parent", "i4"), ("symbol", "i4"), ("value", "i4"), ("facts", "u2"), ("children", "u2")]
)
ROOT = -1
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing: 2**64 over the golden ratio
_DIRECT = 0x10000  # Rows from 1 up to here hold the root's children by their symbols.


def spell(words: Iterable[str]) -> Ints:
    """Lay words end to end as code points, with -1 after each."""
    words = list(words)
    ends = np.cumsum(np.fromiter(map(len, words), np.intp, len(words)))
    return np.insert(to_codes("".join(words)), ends, -1)


def unspell(spelling: Ints) -> list[str]:
    """Undo `spell`."""
    text, ends = to_text(np.maximum(spelling, 0).astype(np.int32)), np.flatnonzero(spelling < 0)
    return [text[begin + 1 : end] for begin, end in pairwise([-1, *ends.tolist()])]


@inner
def scatter(key: int) -> int:
    """Hash a key to 32 bits. The product is unsigned, because a signed one must not overflow."""
    return int(np.intp(np.uint64(key) * _GOLDEN >> np.uint64(32)))


@inner
def home(trie: Records, node: int, symbol: int) -> int:
    """Give the first row in which to look for a child."""
    if node == ROOT and symbol + 1 < _DIRECT:
        return symbol + 1
    return _DIRECT + (scatter(node << CODE_BITS | symbol) & len(trie) - _DIRECT - 1)


@inner
def child(trie: Records, node: int, symbol: int) -> int:
    """Find the row of a child, or else the empty row where it belongs, which is all zeros."""
    row = home(trie, node, symbol)
    while True:
        found = trie[np.uintp(row)]
        # One test of a product is mispredicted less often than three tests.
        if ((found.parent ^ node) | (found.symbol ^ symbol)) * found.parent == 0:
            return row
        row = row + 1 if row + 1 < len(trie) else _DIRECT


@inner
def node_of(trie: Records, symbols: Ints, begin: int, end: int) -> int:
    """Find the row of a stretch of symbols, which is all zeros if the tree lacks it."""
    node = ROOT
    for t in range(begin, end):
        node = child(trie, node, symbols[t])
    return node


@inner
def facts_of(trie: Records, symbols: Ints, begin: int, end: int) -> int:
    """Give the facts of a stretch of symbols, or 0."""
    facts: int = trie[node_of(trie, symbols, begin, end)].facts
    return facts


def build(spelling: Ints) -> tuple[Records, Ints]:
    """Make the tree of the words from `spell`, and give it with each word's node."""
    spelling = np.array(spelling, np.int32)
    # NumPy asks for huge pages, which speed up scattered reads; numba's own arrays lack them.
    trie = np.zeros(_DIRECT + (2 << _count_nodes(spelling).bit_length()), NODE)
    nodes = np.empty(np.count_nonzero(spelling < 0), np.intp)
    _follow(trie, spelling, nodes, True)
    return trie, nodes


def numbered(spelling: Ints) -> Records:
    """Make the tree whose values number the words from 1."""
    trie, nodes = build(spelling)
    trie["value"][nodes] = np.arange(1, len(nodes) + 1)
    return trie


def find(trie: Records, words: Sequence[str]) -> Records:
    """Give the node of each word, which is all zeros if the tree lacks it."""
    nodes = np.empty(len(words), np.intp)
    _follow(trie, spell(words), nodes, False)
    return trie[nodes]


@kernel
def _count_nodes(spelling: Ints) -> int:
    """Bound the number of nodes: what a word shares with the one before it needs none."""
    n_nodes, begin, previous, shared = 0, 0, 0, False
    for i in range(len(spelling)):
        if spelling[i] < 0:
            begin, previous, shared = i + 1, begin, True
        else:
            shared = shared and spelling[i] == spelling[previous + i - begin]
            n_nodes += not shared
    return n_nodes


@kernel
def _follow(trie: Records, spelling: Ints, nodes: Ints, insert: bool) -> None:
    """Find the row of each word, which must not be empty."""
    node, word = ROOT, 0
    for symbol in spelling:
        if symbol < 0:
            nodes[word] = node
            node, word = ROOT, word + 1
            continue
        parent, node = node, child(trie, node, symbol)
        if insert:
            trie[node].parent, trie[node].symbol = parent, symbol
            if parent != ROOT:
                trie[parent].children |= 1 << (symbol & 15)
