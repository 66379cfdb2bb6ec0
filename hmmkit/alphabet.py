"""Numbering hashable symbols."""

from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from hmmkit.data.sequences import as_array
from hmmkit.engine.arrays import Array, Ints
from hmmkit.persistence.format import Saved

_LARGEST_TABLE = 1 << 20


def count_symbols(values: Array) -> dict[Hashable, int]:
    """Count the symbols in a 1-D array, without None and NaN."""
    if values.dtype.kind in "iu" and values.min(initial=0) >= 0 and values.max(initial=0) < 1 << 16:
        counts = np.bincount(values.astype(np.intp, copy=False))
        return dict(zip(np.flatnonzero(counts).tolist(), counts[counts > 0].tolist(), strict=True))
    try:
        found = Counter(values[~pd.isna(values)].tolist())
    except TypeError as error:
        raise TypeError(f"Symbols must be hashable, such as strings or numbers: {error}.") from None
    # A gap turns a column of whole numbers into floats.
    return {int(s) if isinstance(s, float) and s.is_integer() else s: n for s, n in found.items()}


def in_order(symbols: Iterable[Any]) -> list[Hashable]:
    """Sort symbols, by type and spelling if they cannot be compared."""
    try:
        return sorted(symbols)
    except TypeError:
        return sorted(symbols, key=lambda symbol: (type(symbol).__name__, repr(symbol)))


class Alphabet(Saved):
    """Distinct symbols, numbered from 0."""

    def __init__(self, symbols: Iterable[Hashable], name: str = "symbols") -> None:
        self.symbols = as_array(symbols.tolist() if isinstance(symbols, np.ndarray) else [*symbols])
        if len(self.numbers) < len(self.symbols):
            raise ValueError(f"{name} must all be different.")

    def __len__(self) -> int:
        return len(self.symbols)

    def __deepcopy__(self, memo: object) -> "Alphabet":
        return self

    @cached_property
    def numbers(self) -> dict[Hashable, int]:
        """Each symbol's number."""
        return dict(zip(self.symbols.tolist(), range(len(self)), strict=True))

    @cached_property
    def is_range(self) -> bool:
        """Whether each symbol is its own number."""
        return self.symbols.dtype.kind == "i" and bool((self.symbols == np.arange(len(self))).all())

    @cached_property
    def _table(self) -> Ints | None:
        """The numbers of small whole symbols, and then -1."""
        symbols = self.symbols
        if symbols.dtype.kind != "i" or symbols.min() < 0 or symbols.max() > _LARGEST_TABLE:
            return None
        table = np.full(symbols.max() + 2, -1)
        table[symbols] = np.arange(len(symbols))
        return table

    def encode(self, values: Array) -> Ints:
        """Give the numbers of a 1-D array of symbols, with -1 for a missing or unknown one."""
        if values.dtype.kind in "iu" and (table := self._table) is not None:
            codes = values.astype(np.intp, copy=False)
            unsigned = codes.view(np.uintp)  # Negative values become large.
            if not len(codes) or unsigned[unsigned.argmax()] < len(table) - 1:
                return codes if self.is_range else table.take(codes)
            return table.take(np.minimum(unsigned, len(table) - 1).view(np.intp))
        return np.fromiter(map(self.numbers.get, values.tolist(), repeat(-1)), np.intp, len(values))
