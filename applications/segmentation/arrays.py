"""Array types, and text as an array of code points."""

import codecs
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]
Records = NDArray[np.void]
Numbers = NDArray[np.number[Any]]

N_CODES, CODE_BITS = 0x110000, 21


def to_codes(text: str) -> Ints:
    """Give the code points of any string, lone surrogates included."""
    return np.frombuffer(codecs.utf_32_le_encode(text, "surrogatepass")[0], np.int32)


def to_text(codes: Ints) -> str:
    """Undo `to_codes`."""
    return codecs.utf_32_le_decode(codes.data, "surrogatepass", True)[0]
