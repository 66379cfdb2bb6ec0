"""Many short strings in one array of UTF-8 bytes, where kernels can read them."""

from collections.abc import Collection, Sequence, Sized
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hmmkit.engine.arrays import Ints
from hmmkit.engine.jit import kernel

Bytes = NDArray[np.uint8]
Hashes = NDArray[np.uint64]

_BASE = np.uint64(0x9E3779B97F4A7C15)


def utf8(text: str) -> Bytes:
    """Give the bytes of a text."""
    return np.frombuffer(bytearray(text, "utf-8", "surrogatepass"), np.uint8)


def character_starts(text: Bytes) -> Ints:
    """Give the byte at which each character begins, and then the length."""
    return np.append(np.flatnonzero(text & 0xC0 != 0x80), len(text))


def bounds_of(strings: Collection[Sized]) -> Ints:
    """Give where each of some strings or lists would begin if they were joined, and the end."""
    bounds = np.zeros(len(strings) + 1, np.intp)
    np.fromiter(map(len, strings), np.intp, len(strings)).cumsum(out=bounds[1:])
    return bounds


class Strings(NamedTuple):
    """Slices of a text, which may overlap."""

    text: Bytes
    begins: Ints
    ends: Ints

    @classmethod
    def of(cls, strings: Sequence[str]) -> Self:
        """Encode Python's strings."""
        text = utf8("".join(strings))
        bounds = character_starts(text)[bounds_of(strings)]
        return cls(text, bounds[:-1], bounds[1:])

    def take(self, chosen: Ints | slice) -> "Strings":
        """Pick strings by their positions."""
        return Strings(self.text, self.begins[chosen], self.ends[chosen])

    def joined(self, n: int = 1) -> "Strings":
        """Copy the strings end to end, making one of every `n`."""
        bounds = np.append(0, np.cumsum(self.ends - self.begins))
        text = np.empty(bounds[-1], np.uint8)
        _copy(*self, text)
        return Strings(text, bounds[:-1:n].copy(), bounds[n::n].copy())

    def hashes(self) -> Hashes:
        """Give each string's polynomial hash and its base to the power of the length.

        The hash of ``a + b`` is ``hash(a) * power(b) + hash(b)``, so parts need not be joined
        (Karp and Rabin, 1987). Only the empty string is expected to hash to 0.

        Returns
        -------
        ndarray of shape (n_strings, 2)
        """
        out = np.empty((len(self.begins), 2), np.uint64)
        _hash(*self, out)
        return out

    def tolist(self) -> list[str]:
        """Decode to Python's strings."""
        text, bounds = (
            self.text.tobytes(),
            zip(self.begins.tolist(), self.ends.tolist(), strict=True),
        )
        return [text[begin:end].decode("utf-8", "surrogatepass") for begin, end in bounds]


@kernel
def _copy(text: Bytes, begins: Ints, ends: Ints, out: Bytes) -> None:
    size = 0
    for i in range(len(begins)):
        for at in range(begins[i], ends[i]):
            out[np.uintp(size)] = text[np.uintp(at)]
            size += 1


@kernel
def _hash(text: Bytes, begins: Ints, ends: Ints, out: Hashes) -> None:
    for i in range(len(begins)):
        value, power = np.uint64(0), np.uint64(1)
        for at in range(begins[i], ends[i]):
            value = value * _BASE + (np.uint64(text[np.uintp(at)]) + np.uint64(1))
            power *= _BASE
        out[i, 0], out[i, 1] = value, power
