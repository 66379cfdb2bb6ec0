"""Reading steps that are dicts or lists of strings, with the meaning that CRFsuite gives them.

A loop in Python over the entries would take longer than all the rest of tagging. So a kernel reads
the plain forms through CPython's stable C interface, and Python rewrites any other form as those.
"""

from collections.abc import Iterator, Mapping
from numbers import Real

import numpy as np
from numba import types

from hmmkit.engine.arrays import Array, Ints
from hmmkit.engine.jit import inline, kernel
from hmmkit.features.index import Named
from hmmkit.features.strings import Bytes, Strings

LISTS = list, tuple, set, frozenset, np.ndarray

_LARGEST = 1e18  # Its square fits single precision.
_USUAL_BYTES = 32  # Room for a name; it is doubled until all fit.
_COLON = ord(":")
_DONE, _NOT_PLAIN, _FULL = range(3)

_P = types.intp  # An address or a size
_acquire_gil = types.ExternalFunction("PyGILState_Ensure", types.intc())
_release_gil = types.ExternalFunction("PyGILState_Release", types.void(types.intc))
_new_type_reference = types.ExternalFunction("PyObject_Type", _P(_P))
_drop_reference = types.ExternalFunction("Py_DecRef", types.void(_P))
_next_item = types.ExternalFunction("PyDict_Next", types.intc(_P, _P, _P, _P))
_list_item = types.ExternalFunction("PyList_GetItem", _P(_P, _P))
_as_utf8 = types.ExternalFunction("PyUnicode_AsUTF8AndSize", _P(_P, _P))
_as_float = types.ExternalFunction("PyFloat_AsDouble", types.float64(_P))
_error = types.ExternalFunction("PyErr_Occurred", _P())
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())
_copy = types.ExternalFunction("memcpy", _P(_P, _P, _P))
_TYPES = tuple(map(id, (dict, str, float, bool, int)))


class StepError(ValueError, TypeError):
    """A step that cannot be read. It is told its place by whoever knows the sequences."""

    def __init__(self, problem: str, step: int = 0) -> None:
        super().__init__(problem, step)
        self.problem, self.step, self.place = problem, step, ""

    def locate(self, offsets: Ints, first: int = 0) -> "StepError":
        """Name the sequence and the position, given that steps were counted from `first`."""
        sequence = int(offsets.searchsorted(step := first + self.step, "right")) - 1
        self.place = f"At sequence {sequence}, position {step - offsets[sequence]}: "
        return self

    def __str__(self) -> str:
        return self.place + self.problem


def read_steps(steps: list[object]) -> Named:
    """Give the features of steps.

    ``{"w": "a"}``, ``{"w": ["a"]}``, ``{"w": {"a": 1}}``, ``{"w:a": True}`` and ``["w:a"]`` all
    say that the feature ``w:a`` has the value 1.
    """
    plain = set(map(type, steps)) <= {dict, list}
    features = _read_plain(steps) if plain else None
    features = features or _read_plain([_flat(step, at) for at, step in enumerate(steps)])
    assert features is not None
    return features


def _flat(step: object, at: int) -> dict[str, float]:
    if not isinstance(step, (Mapping, *LISTS)):
        hint = " For raw tokens, put TokenFeatures() first in a pipeline." * isinstance(step, str)
        raise StepError(f"a step must be a dict or a list of strings, not {step!r:.60}.{hint}", at)
    flat: dict[str, float] = {}
    for name, value in _entries(step, at):
        flat[name] = flat.get(name, 0.0) + value
    if wrong := [name for name, value in flat.items() if not abs(value) <= _LARGEST]:
        raise StepError(f"the feature {wrong[0]!r} is not a finite number below 1e18.", at)
    return flat


def _entries(group: object, at: int, prefix: str = "") -> Iterator[tuple[str, float]]:
    if isinstance(group, set | frozenset):  # Their order changes from one process to the next.
        group = sorted(group, key=repr)
    for key in group:  # type: ignore[attr-defined]
        if not isinstance(key, str | bytes):
            raise StepError(f"a feature's name must be a string, not {key!r:.60}.", at)
        name, value = prefix + _text(key), group[key] if isinstance(group, Mapping) else 1
        if isinstance(value, str | bytes):
            yield f"{name}:{_text(value)}", 1.0
        elif isinstance(value, Real | np.bool_):
            yield name, float(value) if abs(value) <= _LARGEST else np.inf  # type: ignore[arg-type, operator]
        elif isinstance(value, (Mapping, *LISTS)):
            yield from _entries(value, at, f"{name}:")
        else:
            raise StepError(
                f"the feature {name!r} is {value!r:.60}, but must be a string, a number, a bool, "
                "a list of strings or a dict.",
                at,
            )


def _text(string: str | bytes) -> str:
    """Give a string that UTF-8 can hold, as lone surrogates are not."""
    data = string if isinstance(string, bytes) else string.encode("utf-8", "backslashreplace")
    return data.decode("utf-8", "backslashreplace")


def _read_plain(steps: list[object]) -> Named | None:
    """Read lists of strings and flat dicts, or give None if anything else is inside them."""
    bounds = np.append(0, np.fromiter(map(len, steps), np.intp, len(steps)).cumsum())  # type: ignore[arg-type]
    cuts, values = np.zeros(bounds[-1] + 1, np.intp), np.ones(bounds[-1], np.float32)
    status, room = _FULL, _USUAL_BYTES * len(cuts)
    while status == _FULL:
        text, room = np.empty(room, np.uint8), 2 * room
        status = _read(id(steps), _TYPES, bounds, np.zeros(4, np.intp), text, cuts, values)
    if status == _NOT_PLAIN:
        return None
    names = Strings(text, cuts[:-1], cuts[1:])
    return Named(names.hashes()[:, 0].copy(), values, bounds, lambda at: names.take(at).joined())


@inline
def _type_of(item: int) -> int:
    kind = _new_type_reference(item)
    _drop_reference(kind)
    return kind


@kernel
def _read(
    steps: int,
    kinds: tuple[int, ...],
    bounds: Ints,
    cells: Ints,
    text: Bytes,
    cuts: Ints,
    values: Array,
) -> int:
    gil = _acquire_gil()
    status = _walk(steps, kinds, bounds, cells, text, cuts, values)
    if _error():
        _clear_error()
        status = _NOT_PLAIN
    _release_gil(gil)
    return status


@inline
def _walk(
    steps: int,
    kinds: tuple[int, ...],
    bounds: Ints,
    cells: Ints,
    text: Bytes,
    cuts: Ints,
    values: Array,
) -> int:
    """Write the entries' names end to end, and their values. CPython answers through `cells`."""
    dict_type, str_type, float_type, bool_type, int_type = kinds
    cell, width, out, size = (
        np.intp(cells.ctypes.data),
        cells.itemsize,
        np.intp(text.ctypes.data),
        0,
    )
    for t in range(len(bounds) - 1):
        step = _list_item(steps, t)
        is_dict, cells[0] = _type_of(step) == dict_type, 0
        for entry in range(bounds[t], bounds[t + 1]):
            if not is_dict:
                key, value = _list_item(step, entry - bounds[t]), 0
            elif _next_item(step, cell, cell + width, cell + 2 * width):
                key, value = cells[1], cells[2]
            else:
                return _NOT_PLAIN
            kind = _type_of(value) if is_dict else 0
            if kind == float_type or kind == bool_type or kind == int_type:  # noqa: SIM109
                values[entry] = number = _as_float(value)
                if not abs(number) <= _LARGEST:
                    return _NOT_PLAIN
            elif is_dict and kind != str_type:
                return _NOT_PLAIN
            for part in range(2 if kind == str_type else 1):
                source = _as_utf8(value if part else key, cell + 3 * width) if key else 0
                if not source:
                    return _NOT_PLAIN
                if size + part + cells[3] >= len(text):
                    return _FULL
                text[size] = _COLON  # A key is written over it.
                _copy(out + size + part, source, cells[3])
                size += part + cells[3]
            cuts[entry + 1] = size
    return _DONE
