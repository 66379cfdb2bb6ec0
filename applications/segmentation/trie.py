"""A prefix tree held in one hash table, which kernels can walk.

Each row of the table is a node: its parent, the symbol that leads to it, a value, and a mask of
its children's symbols modulo 32, which spares most lookups that would fail.
"""

from collections.abc import Iterable

import numpy as np

from hmmkit.engine import kernel

from .arrays import Array, to_codes
from .loops import inner

PARENT, SYMBOL, VALUE, CHILDREN = range(4)
ROOT = -1
ABSENT = 0  # This row stays empty, so a missing node has the value 0.
EMPTY = np.zeros((1, 4), np.int32)  # Stands for no trie at all.


def spell(words: Iterable[str]) -> Array:
    """Lay words end to end as code points, with -1 after each."""
    words = list(words)
    ends = np.cumsum(np.fromiter(map(len, words), np.intp, len(words)))
    return np.insert(to_codes("".join(words)), ends, -1)


@inner
def _slot(trie: Array, node: int, symbol: int) -> int:
    """Find the row that holds a child, or the empty one where it belongs."""
    mask = len(trie) - 2
    row = ((node * 0x1E3779B97F4A7C15 + symbol * 0x2545F4914F6CDD1D) >> 32) & mask
    while True:
        found = trie[np.uintp(row + 1)]
        if found[PARENT] == ABSENT or (found[PARENT] == node and found[SYMBOL] == symbol):
            return row + 1
        row = (row + 1) & mask


@inner
def may_have(trie: Array, node: int, symbol: int) -> int:
    """Give 0 if a node other than the root surely has no such child, and otherwise 1."""
    mask: int = trie[np.uintp(node), CHILDREN]
    return mask >> (symbol & 31) & 1


@inner
def child(trie: Array, node: int, symbol: int) -> int:
    """Follow a symbol from a node, or give ABSENT."""
    row = _slot(trie, node, symbol)
    return row if trie[np.uintp(row), PARENT] != ABSENT else ABSENT


def build(spelling: Array, values: Array) -> tuple[Array, Array]:
    """Make the tree of the words from `spell`, and give it with each word's node."""
    size = 2 << _count_nodes(spelling).bit_length()
    # NumPy asks for huge pages, which speed up scattered reads; numba's own arrays lack them.
    trie = np.zeros((size + 1, 4), np.int32)
    return trie, _insert(trie, spelling, values)


@kernel
def _count_nodes(spelling: Array) -> int:
    """Bound the number of nodes: what a word shares with the one before it needs none."""
    n_nodes, begin, previous, shared = 0, 0, 0, False
    for i, symbol in enumerate(spelling):
        if symbol < 0:
            begin, previous, shared = i + 1, begin, True
        else:
            shared = shared and symbol == spelling[previous + i - begin]
            n_nodes += not shared
    return n_nodes


@kernel
def _insert(trie: Array, spelling: Array, values: Array) -> Array:
    nodes = np.empty(len(values), np.intp)
    node, word = ROOT, 0
    for symbol in spelling:
        if symbol < 0:
            trie[node, VALUE], nodes[word] = values[word], node
            node, word = ROOT, word + 1
        else:
            row = _slot(trie, node, symbol)
            trie[row, PARENT], trie[row, SYMBOL] = node, symbol
            if node != ROOT:
                trie[node, CHILDREN] |= 1 << (symbol & 31)
            node = row
    return nodes
