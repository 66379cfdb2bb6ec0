"""Working arrays that are used again, since the system takes long to hand out fresh memory."""

import math
import weakref
from collections import defaultdict, deque

import numpy as np

from hmmkit.engine.arrays import Floats

_LINE = 8  # The floats in a cache line; a vector across two lines costs double.
# Floats. The allocator reuses less by itself, and more is too much to keep.
_FEWEST, _MOST = 1 << 13, 1 << 22
_KEPT = 1 << 22  # Floats that stay idle, at most, for each size.

# By the power of two that they hold.
_idle: defaultdict[int, deque[memoryview]] = defaultdict(deque)


def _on_a_line(size: int) -> Floats:
    spare = np.empty(size + _LINE)
    skip = -spare.ctypes.data // 8 % _LINE
    return spare[skip : skip + size]


def _give_back(power: int, memory: memoryview) -> None:
    if len(_idle[power]) << power < _KEPT:
        _idle[power].append(memory)


def buffer(shape: tuple[int, ...], fill: float | None = None) -> Floats:
    """Give an array of floats, whose memory is handed out again once nothing refers to it."""
    size = math.prod(shape)
    if _FEWEST <= size <= _MOST:
        power = (size - 1).bit_length()
        try:
            memory = _idle[power].pop()
        except IndexError:
            memory = _on_a_line(1 << power).data
        flat = np.frombuffer(memory, count=size)  # Every view keeps this one alive.
        weakref.finalize(flat, _give_back, power, memory).atexit = False
        array = flat.reshape(shape)
    else:
        array = np.empty(shape) if shape[-1] < _LINE else _on_a_line(size).reshape(shape)
    if fill is not None:
        array[...] = fill
    return array
