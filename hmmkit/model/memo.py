"""Caching what is derived from a component's parameters."""

from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from hmmkit.engine.arrays import Array
from hmmkit.model.component import Component

Owner = TypeVar("Owner", bound=Component)
Value = TypeVar("Value")

_FEW = 1000  # Values that are quicker to copy than to view.


def _contents(value: Array) -> list[object]:
    """Give something that compares quickly, and equal only for equal arrays."""
    if type(value) is not np.ndarray:
        if sparse.issparse(value):
            return [value.data.tobytes(), value.indices.tobytes()]  # type: ignore[attr-defined]
        value = np.asarray(value)
    return [value.tobytes()] if value.size < _FEW else [value.strides, value.ravel("K").data]


def derived(*names: str) -> Callable[[Callable[[Owner], Value]], Callable[[Owner], Value]]:
    """Remember a method's result while the named arrays, or else all parameters, stay the same.

    Users may assign or edit a parameter, so contents are compared. The result lives outside the
    object, and so outside saved files.
    """

    def decorate(compute: Callable[[Owner], Value]) -> Callable[[Owner], Value]:
        known: WeakKeyDictionary[Owner, tuple[list[object], Value]] = WeakKeyDictionary()

        def method(self: Owner) -> Value:
            now = []
            for name in names or [parameter.attribute for parameter in self.learns]:
                now += _contents(getattr(self, name))
            entry = known.get(self)
            if entry is None or entry[0] != now:
                # A bytearray compares with a view of memory by memcmp.
                kept = [bytearray(part) if type(part) is memoryview else part for part in now]
                entry = known[self] = kept, compute(self)
            return entry[1]

        return method

    return decorate
