"""Caching what is derived from a component's parameters."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

Value = TypeVar("Value")


def _contents(value: Any) -> Any:
    """Give something that compares quickly, and equal only for equal arrays."""
    if type(value) is not np.ndarray:
        if hasattr(value, "nnz"):
            return value.data.tobytes(), value.indices.tobytes()
        value = np.asarray(value)
    return value.tobytes() if value.size < 1000 else [value.strides, value.ravel("K").data]


def _kept(contents: Any) -> Any:
    """Copy a view of memory into a bytearray, which compares with the view by memcmp."""
    return [contents[0], bytearray(contents[1])] if isinstance(contents, list) else contents


def derived(*names: str) -> Callable[[Callable[[Any], Value]], Callable[[Any], Value]]:
    """Remember a method's result while the named arrays keep their contents.

    Users may assign or edit a parameter, so contents are compared. The result lives outside the
    object, and so outside saved files.
    """

    def decorate(compute: Callable[[Any], Value]) -> Callable[[Any], Value]:
        known: WeakKeyDictionary[Any, tuple[list[Any], Value]] = WeakKeyDictionary()

        def method(self: Any) -> Value:
            now = [_contents(getattr(self, name)) for name in names]
            entry = known.get(self)
            if entry is None or entry[0] != now:
                entry = known[self] = [*map(_kept, now)], compute(self)
            return entry[1]

        return method

    return decorate
