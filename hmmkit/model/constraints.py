"""An estimator's `fixed` and `shared`, as the entries that components hold and tie."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from hmmkit.checks import state_mask
from hmmkit.engine.arrays import Floats, Mask
from hmmkit.model.component import Component, Labels, Slot, first_equal
from hmmkit.model.parameter import STATE, STATE_OR_START

# Names of parameters, or for each name the states, entries or groups that are meant.
Choice = str | Iterable[str] | Mapping[str, object] | None
Slots = Mapping[str, Slot]


def release(component: Component) -> None:
    """Free every parameter of a component and of those inside it."""
    component.__dict__.pop("held_", None)
    component.__dict__.pop("ties_", None)
    for child in component.children().values():
        release(child)


def chosen(
    setting: str, choice: Choice, slots: Slots, groups: Mapping[str, list[str]], strict: bool
) -> Iterator[tuple[str, object]]:
    """Yield each parameter that a setting names, with what it says of it."""
    choice = [choice] if isinstance(choice, str) else [] if choice is None else choice
    for name, which in (choice if isinstance(choice, Mapping) else dict.fromkeys(choice)).items():
        if strict and name not in slots and name not in groups:
            raise ValueError(
                f"{setting} names {name!r}, but the parameters are {[*slots, *groups]}."
            )
        yield from ((each, which) for each in groups.get(name, [name]) if each in slots)


def hold(name: str, slot: Slot, which: object, states: Sequence[Hashable], known: Mask) -> None:
    """Keep entries of a parameter at their present values. Only `known` ones can be chosen."""
    values, owner, parameter = slot.values, slot.owner, slot.parameter
    mask = known if which is None or which is True else _entries(name, slot, which, states)
    if not known.any() or (mask > known).any():
        raise ValueError(f"To fix {name}, give its values with from_params or *_init.")
    mask = np.broadcast_to(mask, values.shape)
    if parameter.domain == "covariance" and (mask.any((-2, -1)) != mask.all((-2, -1))).any():
        raise ValueError(f"{name} can be fixed only as whole matrices. Try diagonal ones.")
    if (groups := owner.ties_.get(parameter.name)) is not None:
        mask = np.tensordot(groups[:, None] == groups, mask, 1)
    if sparse.issparse(values):
        held = sparse.coo_array(values, copy=True)
        held.data *= mask[held.coords]
        held = held.tocsr()
    else:
        held = np.where(mask, values, np.nan)
    owner.held_ = {**owner.held_, parameter.name: held}


def _entries(name: str, slot: Slot, which: object, states: Sequence[Hashable]) -> Mask:
    """Read a boolean array, some states, or tuples that each name one entry."""
    shape, setting = slot.values.shape, f"fixed[{name!r}]"
    items = list(which) if isinstance(which, Iterable) and not isinstance(which, str) else [which]
    entries = [item for item in items if isinstance(item, tuple) and item not in states]
    if entries and len(entries) == len(items):
        mask = np.zeros(shape, bool)
        for entry in entries:
            mask[_position(setting, slot, entry, states)] = True
        return mask
    flags = np.asarray(items)
    if flags.dtype == bool and flags.shape == shape[: flags.ndim] and states[0] is not False:
        return flags.reshape(flags.shape + (1,) * (len(shape) - flags.ndim))
    rows = state_mask(items, states, setting).repeat(slot.fanout)
    if rows.all():
        return np.array(True)
    if not slot.parameter.by_state or shape[0] != len(rows):
        raise ValueError(f"{name} belongs to all states, so it cannot be fixed for some.")
    return rows.reshape((-1,) + (1,) * (len(shape) - 1))


def axis_names(
    axis: str, size: int, states: Sequence[Hashable], labels: Mapping[str, Labels]
) -> list[object]:
    """Name an axis's entries by the states, by a component's `labels`, or else by position."""
    names = {**labels, STATE: states, STATE_OR_START: [*states, "(start)"]}.get(axis, ())
    return list(names if len(names) == size else range(size))


def _position(
    setting: str, slot: Slot, entry: tuple[Hashable, ...], states: Sequence[Hashable]
) -> tuple[int | slice, ...]:
    """Find an entry by its states and symbols, or else by its positions."""
    if len(entry) > len(slot.parameter.axes):
        raise ValueError(f"{setting} lists {entry}, but the axes are {slot.parameter.axes}.")
    labels, found = slot.owner.axis_labels(pd.Index([])), []
    for key, axis, size in zip(entry, slot.parameter.axes, slot.values.shape, strict=False):
        names = axis_names(axis, size // (slot.fanout if axis == STATE else 1), states, labels)
        if key not in names:
            raise ValueError(f"{setting} lists {entry}, but {key!r} is not among {names[:20]}.")
        width = slot.fanout if axis == STATE else 1
        found.append(slice(names.index(key) * width, (names.index(key) + 1) * width))
    return tuple(found)


def tie(name: str, slot: Slot, which: object, states: Sequence[Hashable], known: Mask) -> None:
    """Give groups of states one value of a parameter: a `known` one, or else their mean."""
    values, parameter = slot.values, slot.parameter
    if not parameter.by_state:
        if which is None or which is True:
            return  # It has one value for all states already.
        raise ValueError(f"{name} belongs to all states, so it cannot be shared by some.")
    if name == "startprob" or len(values) != len(states) * slot.fanout or sparse.issparse(values):
        raise ValueError(f"{name} cannot be shared.")
    if which is None or which is True:
        groups = np.zeros(len(values), np.intp)
    else:
        leaders, lists = np.arange(len(states)), list(which)  # type: ignore[call-overload]
        for group in [lists] if all(map(np.isscalar, lists)) else lists:
            members = np.isin(leaders, leaders[state_mask(group, states, f"shared[{name!r}]")])
            leaders[members] = leaders[members].min()
        groups = first_equal((leaders[:, None] * slot.fanout + np.arange(slot.fanout)).ravel())
    slot.owner.ties_ = {**slot.owner.ties_, parameter.name: groups}
    equalise(slot, np.where(known, 1.0, 1e-30))


def equalise(slot: Slot, weights: Floats | float = 1.0) -> None:
    """Replace the values of each group of tied states with their weighted mean."""
    owner, name, values = slot.owner, slot.parameter.name, slot.values
    if (groups := owner.ties_.get(name)) is not None:
        weights = np.broadcast_to(weights, values.shape)
        offsets = slot.parameter.range.difference(values, values[groups])
        slot.assign(
            values[groups] + owner.pooled(name, weights * offsets) / owner.pooled(name, weights)
        )
