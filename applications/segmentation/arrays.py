"""Array types, and text as an array of code points."""

import codecs
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def to_codes(text: str) -> Array:
    """Give the code points of any string, lone surrogates included."""
    return np.frombuffer(codecs.utf_32_le_encode(text, "surrogatepass")[0], np.int32)


def to_text(codes: Array) -> str:
    """Undo `to_codes`."""
    return codecs.utf_32_le_decode(codes.data, "surrogatepass", True)[0]
