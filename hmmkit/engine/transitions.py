"""The three forms of transitions, and the layouts that the kernels read."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hmmkit.engine.arrays import Arcs, Floats, Ints, Lazy, log

REGISTER_STATES = 32
BUNDLE = 8


class Bundles(NamedTuple):
    """Arcs grouped along diagonals, so that one vector instruction follows several.

    States are taken in groups of `BUNDLE`. A bundle leads into one group from as many
    consecutive states, and has a weight of -inf where an arc is absent.
    """

    bounds: Ints  # (groups + 1,): each group's range of bundles
    origins: Ints  # (bundles,): the first source, plus a margin of BUNDLE
    weights: Floats  # (1 or steps, bundles * BUNDLE), logarithms
    arcs: Ints  # the arcs that can be taken
    slots: Ints  # their columns in `weights`


class Transitions:
    """Transitions made ready for the engine.

    The engine's functions wrap a plain matrix themselves. Build this to pass logarithms, or to
    prepare once for many calls.

    Parameters
    ----------
    values : array or sparse matrix of shape (n_states, n_states), or array or Lazy of shape \
            (n_steps, n_states, n_states)
        The weight of moving from a row's state to a column's. With one matrix a step, matrix `t`
        leads into step `t`, and that of a sequence's first step is unused. Rows need not sum to 1.
    log : bool, default=False
        Whether `values` holds logarithms, or any other additive scores.

    Attributes
    ----------
    n_states : int
    varying : bool
        Whether there is one matrix a step.
    sparse : bool
        Whether there are so few arcs that the engine follows them one by one.
    """

    def __init__(self, values: Any, log: bool = False) -> None:
        self._given_sparse = hasattr(values, "tocsr")
        if self._given_sparse:
            values = values.tocsr().astype(float)
            values.sum_duplicates()
        elif not isinstance(values, Lazy):
            values = np.asarray(values, dtype=float)
        shape = values.shape
        if len(shape) not in (2, 3) or shape[-1] != shape[-2] or shape[-1] == 0:
            raise ValueError(
                "Transitions have the shape (n_states, n_states) or (n_steps, n_states, n_states), "
                f"not {shape}."
            )
        self.values, self._is_log = values, log
        self.n_states: int = shape[-1]
        self.varying = len(shape) == 3
        self.sparse = (
            not self.varying
            and self.n_states > REGISTER_STATES
            and len(self._present[0]) * 16 <= self.n_states**2
        )

    def window(self, rows: slice) -> "Transitions":
        """Give the transitions of some steps."""
        return Transitions(self.values[rows], self._is_log) if self.varying else self

    @cached_property
    def _present(self) -> tuple[Ints, Floats]:
        """The flat positions and the values of the arcs that a constant matrix has."""
        if self._given_sparse:
            entries = self.values.tocoo()
            return entries.row.astype(np.intp) * self.n_states + entries.col, entries.data
        positions = np.flatnonzero(self.values != (-np.inf if self._is_log else 0))
        return positions, self.values.take(positions)

    @cached_property
    def arcs(self) -> Arcs:
        """The arcs that are present if `sparse`, and otherwise all pairs of states."""
        positions = self._present[0] if self.sparse else np.arange(self.n_states**2)
        return Arcs(*np.divmod(positions, self.n_states))

    @cached_property
    def _flat(self) -> Floats:
        if self.sparse:
            return self._present[1][None]
        if self._given_sparse:
            flat = np.full((1, self.n_states**2), -np.inf if self._is_log else 0.0)
            flat[0, self._present[0]] = self._present[1]
            return flat
        return np.ascontiguousarray(self.values[:]).reshape(-1, self.n_states**2)

    @cached_property
    def weights(self) -> Floats:
        """Each arc's weight, of shape (1 or n_steps, n_arcs)."""
        if self._is_log:
            with np.errstate(over="ignore"):
                return np.exp(self._flat)
        if not self._flat.min(initial=0) >= 0:
            raise ValueError("Transition probabilities cannot be negative or NaN.")
        return self._flat

    @cached_property
    def log_weights(self) -> Floats:
        """The logarithms of `weights`."""
        logs = self._flat if self._is_log else log(self.weights)
        if not logs.max(initial=0) < np.inf:
            raise ValueError("Transition scores cannot be NaN or +inf.")
        return logs

    def matrix(self, per_arc: Floats) -> Any:
        """Lay out one value for each arc in the form in which the transitions were given."""
        if self._given_sparse:
            from scipy.sparse import csr_array

            return csr_array((per_arc[0], tuple(self.arcs)), shape=self.values.shape)
        if not self.sparse:
            return per_arc.reshape(self.values.shape)
        matrix = np.zeros(self.values.shape)
        matrix[self.arcs] = per_arc[0]
        return matrix

    def advance(self, scores: Floats, step: int = 0, combine: np.ufunc = np.logaddexp) -> Floats:
        """Carry log-scores of shape (n_states,) along the arcs into `step`."""
        logs = self.window(slice(step, step + 1)).log_weights[0]
        if self.sparse:
            ahead = np.full(self.n_states, -np.inf)
            combine.at(ahead, self.arcs.targets, scores[self.arcs.sources] + logs)
        else:
            ahead = combine.reduce(scores[:, None] + logs.reshape(self.n_states, -1))
        return ahead

    @cached_property
    def lanes(self) -> tuple[int, ...]:
        """A tuple as long as the narrowest vector that holds all states."""
        return (0,) * max(2, 1 << (self.n_states - 1).bit_length())

    def _pad(self, per_arc: Floats, fill: float) -> Floats:
        n, width = self.n_states, len(self.lanes)
        padded = np.full((len(per_arc), width, width), fill)
        padded[:, :n, :n] = per_arc.reshape(-1, n, n)
        return padded

    @cached_property
    def padded(self) -> Floats:
        """The matrices at the width of `lanes`."""
        padded = self._pad(self.weights, 0.0)
        # Spare lanes copy a real one, so that checks of range need not mask them.
        padded[:, :, self.n_states :] = padded[:, :, :1]
        return padded

    @cached_property
    def padded_log(self) -> Floats:
        """The log-matrices at the width of `lanes`."""
        return self._pad(self.log_weights, -np.inf)

    @cached_property
    def bundles(self) -> Bundles:
        """The arcs in the layout of the log-space kernels."""
        arcs = np.flatnonzero((self.log_weights > -np.inf).any(axis=0))
        group, lane = np.divmod(self.arcs.targets[arcs], BUNDLE)
        span = self.n_states + BUNDLE
        origin = self.arcs.sources[arcs] - lane + BUNDLE
        keys, bundle = np.unique(group * span + origin, return_inverse=True)
        slots = bundle * BUNDLE + lane
        weights = np.full((len(self.log_weights), len(keys) * BUNDLE), -np.inf)
        weights[:, slots] = self.log_weights[:, arcs]
        bounds = np.searchsorted(keys, np.arange(-(-self.n_states // BUNDLE) + 1) * span)
        return Bundles(bounds, keys % span, weights, arcs, slots)


def prepare(transitions: Any) -> Transitions:
    """Wrap a matrix, unless it is wrapped already."""
    return transitions if isinstance(transitions, Transitions) else Transitions(transitions)
