"""What emissions and chains have in common: learned arrays that can be copied and held fixed."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from hmmkit.engine.arrays import Array, Floats, Ints
from hmmkit.saved import Saved

# The pseudo-count that keeps a possible event from a probability of zero.
TINY = 1e-9

_IMMUTABLE = frozenset((str, int, float, bool, type(None)))

Axes = dict[str, list[Any]]
Statistics = dict[str, Any]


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

    def _children(self) -> dict[str, "Component"]:
        """Give the fitted components inside this one, by the prefix of their parameters' names."""
        return {}

    def parameters(self) -> dict[str, Floats]:
        """Give the learned arrays by name, without the trailing underscore."""
        found = {
            name[:-1]: value
            for name, value in vars(self).items()
            if name.endswith("_") and _is_floats(value)
        }
        for prefix, child in self._children().items():
            found |= {prefix + name: value for name, value in child.parameters().items()}
        return found

    def _same_form(self, other: "Component") -> bool:
        """Tell whether two components have the same class and settings, starting values aside."""

        def form(value: Any) -> Any:
            if isinstance(value, BaseEstimator):
                settings = value.get_params(deep=False).items()
                return type(value), {k: form(v) for k, v in settings if not k.endswith("_init")}
            value = value.tolist() if isinstance(value, np.ndarray) else value
            return [*map(form, value)] if isinstance(value, list | tuple | range) else value

        return bool(form(self) == form(other))

    def log_prior(self) -> float:
        """Give the log-density, up to a constant, of any prior that `update` takes into account."""
        return 0.0

    def _state_arrays(self, n_states: int) -> list[str]:
        """Name the attributes whose first axis runs over the states."""
        return [
            name
            for name, value in vars(self).items()
            if _is_floats(value) and value.shape[:1] == (n_states,) and not name.endswith("_init")
        ]

    def _axes(self, states: Sequence[Any], columns: pd.Index) -> Axes:
        """Label each axis of each parameter, for a summary; `states` stands for their own axis."""
        by_state = self._state_arrays(len(states))
        found: Axes = {}
        for name, array in self.parameters().items():
            found[name] = [columns if n == len(columns) else range(n) for n in array.shape]
            if name + "_" in by_state:
                found[name][0] = states
        return found

    def reorder(self, order: Ints) -> None:
        """Renumber the states, so that state ``order[i]`` becomes state `i`."""
        for name in self._state_arrays(len(order)):
            setattr(self, name, getattr(self, name)[order])
        for child in self._children().values():
            child.reorder(order)

    def _hold(self, name: str, states: Array) -> None:
        """Keep a parameter at its present value in the states that a boolean mask selects."""
        for prefix, child in self._children().items():
            if name.startswith(prefix) and name.removeprefix(prefix) in child.parameters():
                child._hold(name.removeprefix(prefix), states)
                return
        values = getattr(self, attribute := name + "_")
        if states.all():
            states = np.array(True)
        elif attribute not in self._state_arrays(len(states)):
            raise ValueError(f"{name} belongs to all states, so it cannot be fixed for some.")
        self._held = (self._held or {}) | {attribute: (states, values[states].copy())}

    def restore_held(self) -> None:
        """Put the fixed parameters back.

        Fitting calls this after `update`. Call it inside `update` as well before using one new
        parameter to estimate another.
        """
        for attribute, (states, values) in (self._held or {}).items():
            getattr(self, attribute)[states] = values
        for child in self._children().values():
            child.restore_held()

    def _unless_held(self, name: str, values: Floats) -> Floats:
        """Give new values for a parameter, with the fixed ones put back."""
        if held := (self._held or {}).get(name + "_"):
            values = values.copy()
            values[held[0]] = held[1]
        return values

    def _held_share(self, name: str) -> float:
        """Give the share of a parameter's values that are fixed."""
        held = (self._held or {}).get(name + "_")
        return 0.0 if held is None else float(held[0].mean())

    def _release(self) -> None:
        """Free all fixed parameters."""
        for part in self._walk():
            part.__dict__.pop("_held", None)

    def _walk(self) -> Iterator["Component"]:
        """Yield this component and all those inside it."""
        yield self
        for child in self._children().values():
            yield from child._walk()

    def _float_arrays(self) -> list[tuple["Component", str]]:
        """List the owner and name of every float array that learning may change."""
        return [
            (part, name)
            for part in self._walk()
            for name, value in vars(part).items()
            if type(value) not in _IMMUTABLE
            and _is_floats(value)
            and not (name in part._constant or name.endswith("_init"))
        ]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = attributes = vars(self).copy()
        for name, value in attributes.items():
            if type(value) not in _IMMUTABLE and name not in self._constant:
                attributes[name] = value.copy("K") if _is_floats(value) else deepcopy(value, memo)
        return twin
