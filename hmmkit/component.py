"""What emissions and chains have in common: learned arrays that can be copied and held fixed."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import cache
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from hmmkit.engine.arrays import Array, Floats, Ints
from hmmkit.saved import Saved

# The pseudo-count that keeps a possible event from a probability of zero.
TINY = 1e-9

Axes = dict[str, list[Any]]
Value = TypeVar("Value")


def _contents(value: Any) -> Any:
    """Give something that compares quickly, and equal only for equal arrays."""
    if hasattr(value, "nnz"):
        return value.data.tobytes(), value.indices.tobytes()
    array = np.asarray(value)
    return array.tobytes() if array.size < 1000 else [array.strides, array.ravel("K").data]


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
                entry = known[self] = [_kept(each) for each in now], compute(self)
            return entry[1]

        return method

    return decorate


def check_count(name: str, value: Any, least: int = 1) -> int:
    """Refuse anything but a whole number of at least `least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_probabilities(name: str, values: Any, ndim: int) -> Floats:
    """Copy an array whose last axis must hold probabilities that sum to 1."""
    rows = np.array(values, dtype=float)
    if rows.ndim != ndim or not rows.size:
        raise ValueError(f"{name} must have {ndim} dimension(s), but its shape is {rows.shape}.")
    if not rows.min() >= 0:
        raise ValueError(f"{name} cannot hold negative values or NaN.")
    check_sums(name, rows.sum(axis=-1))
    return rows


def check_sums(name: str, sums: Floats) -> None:
    """Refuse rows of probabilities that do not sum to 1."""
    if (wrong := np.abs(sums - 1) > 1e-5).any():
        row = f"Row {np.argmax(wrong)} of " if np.ndim(sums) else ""
        raise ValueError(
            f"{row}{name} must sum to 1, but sums to {np.extract(wrong, sums)[0]:.6g}."
        )


def _is_floats(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


class Component(Saved, BaseEstimator):
    """A part of a model, whose parameters are its float arrays with names that end in ``_``."""

    # Attributes that learning never changes, and that copies can therefore share.
    _constant: ClassVar[tuple[str, ...]] = ()
    _held: dict[str, tuple[Array, Floats]] | None = None

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """Remember what scikit-learn would work out again for each clone."""
        return list(super()._get_param_names())

    def children(self) -> dict[str, "Component"]:
        """Give the fitted components inside this one, by the prefix of their parameters' names."""
        return {}

    def parameters(self) -> dict[str, Floats]:
        """Give the learned arrays by name, without the trailing underscore."""
        found = {
            name[:-1]: value
            for name, value in vars(self).items()
            if name.endswith("_") and _is_floats(value)
        }
        for prefix, child in self.children().items():
            found |= {prefix + name: value for name, value in child.parameters().items()}
        return found

    def is_given(self) -> bool:
        """Tell whether a constructor argument such as ``means_init`` gives starting values."""
        return any(
            name.endswith("_init") and value is not None for name, value in vars(self).items()
        )

    def same_form(self, other: "Component") -> bool:
        """Tell whether two components have the same class and plain settings, at every depth."""

        def form(part: Component) -> dict[str, Any]:
            settings = {"": part} | part.get_params()
            return {
                name: type(value) if isinstance(value, BaseEstimator) else value
                for name, value in settings.items()
                if isinstance(value, BaseEstimator | str | int | float) and "_init" not in name
            }

        return form(self) == form(other)

    def log_prior(self) -> float:
        """Give the log-density, up to a constant, of any prior that `update` takes into account."""
        return 0.0

    def state_arrays(self, n_states: int) -> list[str]:
        """Name the attributes whose first axis runs over the states."""
        return [
            name
            for name, value in vars(self).items()
            if _is_floats(value) and value.shape[:1] == (n_states,) and not name.endswith("_init")
        ]

    def axes(self, states: Sequence[Any], columns: pd.Index) -> Axes:
        """Label each axis of each parameter, for a summary; `states` stands for their own axis."""
        by_state = self.state_arrays(len(states))
        found: Axes = {}
        for name, array in self.parameters().items():
            found[name] = [columns if n == len(columns) else range(n) for n in array.shape]
            if name + "_" in by_state:
                found[name][0] = states
        return found

    def reorder(self, order: Ints) -> None:
        """Renumber the states, so that state ``order[i]`` becomes state `i`."""
        for name in self.state_arrays(len(order)):
            setattr(self, name, getattr(self, name)[order])
        for child in self.children().values():
            child.reorder(order)

    def hold(self, name: str, states: Array) -> None:
        """Keep a parameter at its present value in the states that a boolean mask selects."""
        for prefix, child in self.children().items():
            if name.startswith(prefix) and name.removeprefix(prefix) in child.parameters():
                child.hold(name.removeprefix(prefix), states)
                return
        values = getattr(self, attribute := name + "_")
        if states.all():
            states = np.array(True)
        elif attribute not in self.state_arrays(len(states)):
            raise ValueError(f"{name} belongs to all states, so it cannot be fixed for some.")
        self._held = (self._held or {}) | {attribute: (states, values[states].copy())}

    def restore_held(self) -> None:
        """Put the fixed parameters back.

        Fitting calls this after `update`. Call it inside `update` as well before using one new
        parameter to estimate another.
        """
        for attribute, (states, values) in (self._held or {}).items():
            getattr(self, attribute)[states] = values
        for child in self.children().values():
            child.restore_held()

    def _unless_held(self, name: str, values: Floats) -> Floats:
        """Give new values for a parameter, with the fixed ones put back."""
        if held := (self._held or {}).get(name + "_"):
            values = values.copy()
            values[held[0]] = held[1]
        return values

    def held_share(self, name: str) -> float:
        """Give the share of a parameter's values that are fixed."""
        held = (self._held or {}).get(name + "_")
        return 0.0 if held is None else float(held[0].mean())

    def release(self) -> None:
        """Free all fixed parameters."""
        for part in self.walk():
            part.__dict__.pop("_held", None)

    def walk(self) -> Iterator["Component"]:
        """Yield this component and all those inside it."""
        yield self
        for child in self.children().values():
            yield from child.walk()

    def float_arrays(self) -> list[tuple["Component", str]]:
        """List the owner and name of every float array that learning may change."""
        return [
            (part, name)
            for part in self.walk()
            for name, value in vars(part).items()
            if _is_floats(value) and not (name in part._constant or name.endswith("_init"))
        ]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = object.__new__(type(self))
        for name, value in vars(self).items():
            if isinstance(value, str | int | float | None) or name in self._constant:
                twin.__dict__[name] = value
            else:
                twin.__dict__[name] = (
                    value.copy("K") if _is_floats(value) else deepcopy(value, memo)
                )
        return twin
