"""Numbering features by their names."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import types

from hmmkit.engine.arrays import Array, Ints
from hmmkit.engine.codegen import INT8, INT32, Code, address, operation
from hmmkit.engine.jit import cgutils, inline, kernel
from hmmkit.engine.simd import Vector
from hmmkit.features.strings import Hashes, Strings
from hmmkit.persistence.format import Saved

# A slot holds a feature's number plus one in its low bits, and 36 bits of its hash above them.
_NUMBER = np.uint64((1 << 28) - 1)
_ONE, _OFFSET = np.uint64(1), np.dtype("<i8")
AHEAD = 24  # Entries; tables are larger than the cache, so their rows are fetched this early.


class Named(NamedTuple):
    """The features of some steps, end to end."""

    hashes: Hashes  # (n_entries,): of the names
    values: Array  # (n_entries,): a zero is no feature
    bounds: Ints  # (n_steps + 1,): each step's range of entries
    names: Callable[[Ints], Strings]  # spells the names of some entries


class Rows(NamedTuple):
    """A sparse matrix of steps by features, in compressed rows."""

    data: Array
    indices: Array
    indptr: Ints


class FeatureIndex(Saved):
    """The names of the features seen so far, numbered from 0 and found by their hashes."""

    def __init__(self) -> None:
        # These grow in place: the names end to end, and where each ends.
        self.text, self.ends = bytearray(), bytearray()

    def __len__(self) -> int:
        return len(self.ends) // _OFFSET.itemsize

    @property
    def names(self) -> Strings:
        """The names, in the order of their numbers."""
        bounds = np.append(0, np.frombuffer(self.ends, _OFFSET))
        return Strings(np.frombuffer(self.text, np.uint8), bounds[:-1], bounds[1:])

    @cached_property
    def _slots(self) -> Hashes:
        return self._table(len(self))

    def _table(self, room: int) -> Hashes:
        """Make an open-addressing table that is at most half full with `room` features."""
        slots, n = np.zeros(2 << room.bit_length(), np.uint64), len(self)
        hashes = self.names.hashes()[:, 0].copy()
        _insert(slots, hashes, np.ones(n, np.int8), 0, np.empty(n, np.intp))
        return slots

    def release(self) -> None:
        """Free the table of hashes until it is needed again."""
        self.__dict__.pop("_slots", None)

    def add(self, features: Named) -> None:
        """Take up the features that are new, in the order in which they come."""
        if 2 * (room := len(self) + len(features.hashes)) > len(self._slots):
            self._slots = self._table(room)
        new = np.empty(len(features.hashes), np.intp)
        n_new = _insert(self._slots, features.hashes, features.values, len(self), new)
        names = features.names(new[:n_new])
        self.ends += (len(self.text) + names.ends).astype(_OFFSET).tobytes()
        self.text += names.text.tobytes()

    def rows(self, features: Named) -> Rows:
        """Give the steps' rows, without the features that are not known."""
        hashes, values, bounds, _ = features
        rows = Rows(np.empty_like(values), np.empty(len(values), np.int32), np.zeros_like(bounds))
        size = _look_up(self._slots, hashes, values, bounds, *rows)
        return Rows(rows.data[:size], rows.indices[:size], rows.indptr)


@operation(types.void, 1)
def prefetch(code: Code, place: Vector) -> None:
    """Begin to bring the memory at an address into the cache."""
    pointer = INT8.as_pointer()
    signature = cgutils.ir.FunctionType(cgutils.ir.VoidType(), [pointer, INT32, INT32, INT32])
    call = cgutils.get_or_insert_function(code.module, signature, "llvm.prefetch.p0")
    code.call(call, [code.inttoptr(place, pointer), INT32(0), INT32(3), INT32(1)])


@inline
def _mixed(key: np.uint64) -> np.uint64:
    key = (key ^ key >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return key ^ key >> np.uint64(32)


@inline
def _find(slots: Hashes, hashes: Hashes, i: int) -> tuple[np.uint64, np.uint64]:
    """Give the slot that holds a hash or else is free for it, and the bits that mark it."""
    mask, key = np.uint64(len(slots) - 1), _mixed(hashes[np.uintp(i)])
    later = _mixed(hashes[np.uintp(min(i + AHEAD, len(hashes) - 1))]) & mask
    prefetch(address(slots) + slots.itemsize * np.intp(later))
    mark = key & ~_NUMBER
    at = key & mask
    while (slots[at] != 0) & (slots[at] & ~_NUMBER != mark):  # One branch is easier to predict.
        at = (at + _ONE) & mask
    return at, mark


@kernel
def _insert(slots: Hashes, hashes: Hashes, values: Array, n_known: int, new: Ints) -> int:
    n_new = 0
    for i in range(len(hashes)):
        at, mark = _find(slots, hashes, i)
        if not slots[at] and values[i]:
            new[n_new] = i
            n_new += 1
            slots[at] = mark | np.uint64(n_known + n_new)
    return n_new


@kernel
def _look_up(
    slots: Hashes,
    hashes: Hashes,
    values: Array,
    bounds: Ints,
    data: Array,
    indices: Array,
    indptr: Ints,
) -> int:
    size = np.uintp(0)
    for t in range(len(bounds) - 1):
        for i in range(bounds[t], bounds[t + 1]):
            number = slots[_find(slots, hashes, i)[0]] & _NUMBER
            value = values[np.uintp(i)]
            indices[size], data[size] = number - _ONE, value
            size += np.uintp((number != 0) & (value != 0))
        indptr[t + 1] = size
    return int(size)
