"""Making the strings of words, which can take longer than finding them."""

from itertools import pairwise

import numpy as np
from numba import types

from hmmkit.engine import kernel

from .arrays import CODE_BITS, Ints, to_codes
from .loops import inner
from .trie import scatter

_N_SLOTS = 2**15
_LONGEST_SHARED = 3  # So many code points fit a key.

# Slicing in Python would double the time of a large batch, so a kernel makes the lists through
# CPython's stable C interface.
_P = types.intp  # An address or a size
_acquire_gil = types.ExternalFunction("PyGILState_Ensure", types.intc())
_release_gil = types.ExternalFunction("PyGILState_Release", types.void(types.intc))
_substring = types.ExternalFunction("PyUnicode_Substring", _P(_P, _P, _P))
_new_list = types.ExternalFunction("PyList_New", _P(_P))
_put_item = types.ExternalFunction("PyList_SetItem", types.intc(_P, _P, _P))  # Takes the reference
_add_reference = types.ExternalFunction("Py_IncRef", types.void(_P))
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())


def split_at(text: str, ends: Ints) -> list[str]:
    """Give the words that end at the given offsets."""
    return [text[begin:end] for begin, end in pairwise([0, *ends.tolist()])]


class WordLists:
    """Collects lists of words, in which a short word that comes again is the same string."""

    def __init__(self) -> None:
        self._lists: list[list[str]] = []
        # A word's key and its address, which is valid for as long as `_lists` is private.
        self._slots = np.zeros((_N_SLOTS, 2), np.int64)

    def add(self, text: str, ends: Ints, bounds: Ints, n_dropped: int = 0) -> None:
        """Add a list for the words between each two `bounds`, less the last `n_dropped` of them."""
        lists: list[list[str]] = [[]] * (len(bounds) - 1)
        if not _fill(id(lists), id(text), to_codes(text), ends, bounds, n_dropped, self._slots):
            self._slots[:] = 0
            raise MemoryError("The words do not fit in memory.")
        self._lists += lists

    def append(self, words: list[str]) -> None:
        """Add a list as it is."""
        self._lists.append(words)

    def take(self) -> list[list[str]]:
        """Hand over the lists, and start afresh."""
        lists, self._lists, self._slots[:] = self._lists, [], 0
        return lists


@kernel
def _fill(
    lists: int, text: int, codes: Ints, ends: Ints, bounds: Ints, n_dropped: int, slots: Ints
) -> bool:
    """Put new lists in the list at an address, and tell whether memory sufficed."""
    gil, made = _acquire_gil(), 1
    for i in range(len(bounds) - 1):
        first, n_words = bounds[i], bounds[i + 1] - bounds[i] - n_dropped
        made = words = _new_list(n_words)
        if words:
            _put_item(lists, i, words)
        begin = ends[first - 1] if first else 0
        for k in range(n_words if words else 0):
            end = ends[np.uintp(first + k)]
            made = _string(text, codes, begin, end, slots)
            if not made:
                break
            _put_item(words, k, made)
            begin = end
        if not made:
            _clear_error()
            break
    _release_gil(gil)
    return made != 0


@inner
def _string(text: int, codes: Ints, begin: int, end: int, slots: Ints) -> int:
    """Give a new reference to a slice of the text, or 0."""
    if end - begin > _LONGEST_SHARED:
        return int(_substring(text, begin, end))
    key = 0
    for i in range(_LONGEST_SHARED):
        inside = begin + i < end
        key = key << CODE_BITS | (codes[np.uintp(begin + i * inside)] + 1) * inside
    slot = slots[np.uintp(scatter(key) & _N_SLOTS - 1)]
    if slot[0] == key:
        _add_reference(slot[1])
    else:
        slot[0], slot[1] = key, _substring(text, begin, end)
    return int(slot[1])
