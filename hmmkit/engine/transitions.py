"""The three forms of transitions, and the layouts that the kernels read."""

import math
import sys
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from hmmkit.engine.arrays import Arcs, Array, Floats, Ints, Lazy, Runs, Sparse, in_rows, log
from hmmkit.engine.buffers import buffer
from hmmkit.engine.reductions import extremes, within

FEW_STATES = 32
BUNDLE = 8
RARE = 1e-60  # The least weight in a relaxed chain.

Value = TypeVar("Value")


class _Once(Generic[Value]):
    """A cached property. Python 3.11's own makes all threads wait while one computes."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, owner: Any, kind: type | None = None) -> Value:
        if owner is None:
            return self  # type: ignore[return-value]
        value = owner.__dict__[self.compute.__name__] = self.compute(owner)
        return value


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
    prepare once for many calls. Its methods are internal to hmmkit.

    Parameters
    ----------
    values : array or sparse matrix of shape (n_states, n_states), or array, Runs or Lazy of \
            shape (n_steps, n_states, n_states)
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
        self.given_runs = None
        if isinstance(values, Runs):
            self.given_runs = runs = _checked(values)
            values = Lazy((int(runs.bounds[-1]), *runs.values.shape[1:]), runs.window)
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
            and self.n_states > FEW_STATES
            and len(self._present[0]) * 16 <= self.n_states**2
        )

    def window(self, rows: slice) -> "Transitions":
        """Give the transitions of some steps."""
        if not self.varying:
            return self
        part = Transitions(self.values[rows], self._is_log)
        if part.values.shape != (shape := (rows.stop - rows.start, *self.values.shape[1:])):
            raise ValueError(f"Transitions have the shape {part.values.shape}, not {shape}.")
        return part

    @_Once
    def _present(self) -> tuple[Ints, Floats]:
        """The flat positions and the values of the arcs that a constant matrix has."""
        if self._given_sparse:
            entries = self.values.tocoo()
            return entries.row.astype(np.intp) * self.n_states + entries.col, entries.data
        positions = np.flatnonzero(self.values != (-np.inf if self._is_log else 0))
        return positions, self.values.take(positions)

    @_Once
    def arcs(self) -> Arcs:
        """The arcs that are present if `sparse`, and otherwise all pairs of states."""
        positions = self._present[0] if self.sparse else np.arange(self.n_states**2)
        return Arcs(*np.divmod(positions, self.n_states))

    @_Once
    def _flat(self) -> Floats:
        if self.sparse:
            return self._present[1][None]
        if self._given_sparse:
            flat = np.full((1, self.n_states**2), -np.inf if self._is_log else 0.0)
            flat[0, self._present[0]] = self._present[1]
            return flat
        values = self.values[0 : self.values.shape[0]]
        return in_rows(values.per_step() if isinstance(values, Runs) else values).reshape(
            -1, self.n_states**2
        )

    @_Once
    def weights(self) -> Floats:
        """Each arc's weight, of shape (1 or n_steps, n_arcs)."""
        if self._is_log:
            with np.errstate(over="ignore"):
                return np.exp(self._flat)
        if not within(self._flat, 0, np.inf):
            raise ValueError("Transition probabilities cannot be negative or NaN.")
        return self._flat

    @_Once
    def extent(self) -> tuple[float, float]:
        """The least and the largest of `weights`."""
        return extremes(self.weights.ravel())[:2]

    @_Once
    def relaxed(self) -> tuple["Transitions", Array]:
        """A dense, constant matrix with its weights lifted to `RARE`, and which arcs those are."""
        least = math.log(RARE) if self._is_log else RARE
        values = np.maximum(self._flat, least).reshape(self.values.shape)
        return Transitions(values, self._is_log), self._flat < least

    @_Once
    def stay(self) -> float:
        """The longest mean stay in a state, roughly, for a dense and constant matrix."""
        return 1 / max(1 - max(self.weights[0, :: self.n_states + 1].tolist()), 1e-300)

    @_Once
    def log_weights(self) -> Floats:
        """The logarithms of `weights`."""
        logs = self._flat if self._is_log else log(self.weights)
        if not within(logs, -np.inf, sys.float_info.max):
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
        logs = (self.window(slice(step, step + 1)) if self.varying else self).log_weights
        if self.sparse:
            ahead = np.full(self.n_states, -np.inf)
            combine.at(ahead, self.arcs.targets, scores[self.arcs.sources] + logs[0])
        else:
            ahead = combine.reduce(scores[:, None] + logs.reshape(self.n_states, -1))
        return ahead

    def runs(self, in_logs: bool, n_steps: int) -> Runs:
        """Give dense matrices of weights or of their logarithms, and the steps that each serves."""
        given, n = self.given_runs, self.n_states
        source = self if given is None else Transitions(given.values, self._is_log)
        matrices = (source.log_weights if in_logs else source.weights).reshape(-1, n, n)
        if given is not None:
            return Runs(matrices, given.bounds)
        return Runs(matrices, np.arange(n_steps + 1) if self.varying else np.array((0, n_steps)))

    @_Once
    def bundles(self) -> Bundles:
        """The arcs in the layout of the log-space kernels."""
        arcs = np.flatnonzero((self.log_weights > -np.inf).any(axis=0))
        group, lane = np.divmod(self.arcs.targets[arcs], BUNDLE)
        span = self.n_states + BUNDLE
        origin = self.arcs.sources[arcs] - lane + BUNDLE
        keys, bundle = np.unique(group * span + origin, return_inverse=True)
        slots = bundle * BUNDLE + lane
        weights = buffer((len(self.log_weights), len(keys) * BUNDLE), -np.inf)
        weights[:, slots] = self.log_weights[:, arcs]
        bounds = np.searchsorted(keys, np.arange(-(-self.n_states // BUNDLE) + 1) * span)
        return Bundles(bounds, keys % span, weights, arcs, slots)


Moves = ArrayLike | Sparse | Runs | Lazy | Transitions


def _checked(runs: Runs) -> Runs:
    values, bounds = in_rows(runs.values), np.ascontiguousarray(runs.bounds, np.intp)
    if bounds.shape != (len(values) + 1,) or bounds[0] or not (bounds[1:] > bounds[:-1]).all():
        raise ValueError("The bounds of runs must rise from 0, and be one more than their values.")
    return Runs(values, bounds)


def prepare(transitions: Moves) -> Transitions:
    """Wrap a matrix, unless it is wrapped already."""
    return transitions if isinstance(transitions, Transitions) else Transitions(transitions)
