"""Array types, and text as an array of code points."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def to_codes(text: str) -> Array:
    """Give the code points of any string, lone surrogates included."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.int32)


def to_text(codes: Array) -> str:
    """Undo `to_codes`."""
    return str(codes.data, "utf-32-le", "surrogatepass")
