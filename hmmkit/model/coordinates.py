"""A component's free values as unconstrained numbers."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from hmmkit.engine.arrays import Floats, Ints, Mask
from hmmkit.model.component import Component, Slot
from hmmkit.model.parameter import STATE, Parameter


def movable_entries(slot: Slot) -> Mask:
    """Mark the entries of a dense parameter that learning can change."""
    movable = slot.parameter.range.movable(slot.values)
    _exclude_set(slot.owner, slot.parameter.name, movable)
    return movable


def _exclude_set(owner: Component, name: str, marks: Mask) -> None:
    if (held := owner.held_.get(name)) is not None:
        marks &= np.isnan(held)
    if (implied := owner.implied().get(name)) is not None:
        marks &= ~implied


def count_free(slot: Slot) -> int:
    """Count a parameter's values that are not fixed, tied, forbidden or redundant."""
    values, name = slot.values, slot.parameter.name
    if sparse.issparse(values):
        held = slot.owner.held_.get(name, 0 * values)
        return int(np.maximum((values > 0).sum(axis=1) - (held > 0).sum(axis=1) - 1, 0).sum())
    movable = movable_entries(slot)
    free = movable & ~slot.parameter.range.redundant(values, movable)
    groups = slot.owner.ties_.get(name)
    return int(free.sum() if groups is None else free[np.unique(groups)].sum())


def numbered(component: Component, name: str, first: int = 0) -> Ints:
    """Count a real parameter's free entries from `first`: tied ones alike, the others as -1."""
    free = np.ones(getattr(component, name + "_").shape, bool)
    _exclude_set(component, name, free)
    return _counted(free, component.ties_.get(name), first)


def _counted(free: Mask, groups: Ints | None, first: int) -> Ints:
    if groups is not None:
        free[groups != np.arange(len(groups))] = False
    index = np.where(free, first + free.cumsum().reshape(free.shape) - 1, -1)
    return index if groups is None else index[groups]


class Coordinates:
    """Some parameters of one component, laid out as a table of unconstrained numbers.

    If `by_state`, there is a row for each state, with its own entries and those that belong to
    all. Otherwise there is one row. Entries within `edge` of the end of their range are left out.

    Attributes
    ----------
    numbers : ndarray of shape (n_rows, n_entries)
    movable : ndarray of bool of the same shape
    index : ndarray of int of the same shape
        Each entry's free value, from 0; tied entries have the same, and the others -1.
    size : int
        The number of free values.
    """

    def __init__(
        self,
        component: Component,
        parameters: Sequence[Parameter],
        by_state: bool = False,
        edge: float = 0.0,
    ) -> None:
        self.component, self.slots = component, [Slot(component, p, 1) for p in parameters]
        self._start = [slot.values.copy() for slot in self.slots]
        self._own = [
            by_state and p.by_state and p.axes.count(STATE) == 1 and p.name != "startprob"
            for p in parameters
        ]
        lengths = [len(v) for v, own in zip(self._start, self._own, strict=True) if own]
        self.n_rows, self.size = max(lengths, default=1), 0
        links = [p.range.link(v) for p, v in zip(parameters, self._start, strict=True)]
        self._movable = [
            movable_entries(slot) & np.isfinite(link) & ~_at_edge(slot, edge)
            for slot, link in zip(self.slots, links, strict=True)
        ]
        self._links = links
        self.movable = self.table(self._movable).astype(bool)
        self.numbers = np.where(self.movable, self.table(links), 0)
        self.index = self.table([*map(self._numbered, self.slots, self._movable)]).astype(np.intp)

    def _numbered(self, slot: Slot, movable: Mask) -> Ints:
        free = movable & ~slot.parameter.range.redundant(slot.values, movable)
        index = _counted(free, self.component.ties_.get(slot.parameter.name), self.size)
        self.size = max(self.size, int(index.max(initial=-1)) + 1)
        return index

    def table(self, arrays: Sequence[Floats | Mask | Ints]) -> Floats:
        """Lay out an array for each parameter as `numbers` is."""
        parts = [
            array.reshape(self.n_rows, -1) if own else np.tile(array.ravel(), (self.n_rows, 1))
            for array, own in zip(arrays, self._own, strict=True)
        ]
        return np.concatenate([np.empty((self.n_rows, 0)), *parts], axis=1)

    def arrays(self, table: Floats, summed: bool = False) -> dict[str, Floats]:
        """Undo `table`. What belongs to all states is the first row's, or else `summed`."""
        found, begin = {}, 0
        for slot, start, own in zip(self.slots, self._start, self._own, strict=True):
            part = table[:, begin : (begin := begin + start.size // (self.n_rows if own else 1))]
            part = part if own else part.sum(axis=0) if summed else part[0]
            found[slot.parameter.name] = part.reshape(start.shape)
        return found

    def shift(self, steps: Floats, limited: bool = True) -> None:
        """Set the parameters to those of ``numbers + steps``; within their limits if `limited`."""
        parts = zip(self.slots, self._start, self._links, self._movable, strict=True)
        moves = self.arrays(steps).values()
        for (slot, start, link, movable), step in zip(parts, moves, strict=True):
            values, parameter = start.copy(), slot.parameter
            if step.any():
                values = parameter.range.unlink(link + step * movable)
                if limited and parameter.limits is not None:
                    values = values.clip(*parameter.limits)
                if parameter.domain != "covariance" and not movable.all():
                    values = parameter.range.overlay(values, np.where(movable, np.nan, start))
            slot.assign(values)
        self.component.restore_held()
        self.component.refresh()

    def free_numbers(self) -> Floats:
        """Give the present unconstrained number of each free value."""
        return self.gather(self.numbers) / np.maximum(self.gather(np.ones(self.index.shape)), 1)

    def spread(self, free: Floats) -> Floats:
        """Turn a number for each free value into a table."""
        return np.append(free, 0)[self.index]

    def gather(self, table: Floats) -> Floats:
        """Add up a table's entries for each free value."""
        return np.bincount(self.index.ravel() + 1, table.ravel(), self.size + 1)[1:].astype(float)

    def gradient(self, slopes: Mapping[str, Floats], prefix: str = "") -> Floats:
        """Collect derivatives by the entries' numbers into those by the free values."""
        return self.gather(self.table([slopes[prefix + s.parameter.name] for s in self.slots]))


def _at_edge(slot: Slot, edge: float) -> Mask:
    values, parameter = slot.values, slot.parameter
    found = np.zeros(values.shape, bool)
    if edge and parameter.domain in ("probability", "simplex"):
        found |= (values < edge) | ((values > 1 - edge) & (parameter.domain == "probability"))
    for limit in parameter.limits if edge and parameter.limits else ():
        found |= np.isclose(values, limit, edge, 0)
    return found
