"""Any family of ``scipy.stats``."""

from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats as scipy_stats

from hmmkit.data.clustering import cluster, standardise
from hmmkit.data.tables import Table, as_floats
from hmmkit.emissions import scoring, starting
from hmmkit.emissions.base import Emission, Marginal
from hmmkit.emissions.scipy_arguments import Arguments, resolve
from hmmkit.emissions.scipy_families import ScipyFamily
from hmmkit.emissions.von_mises import on_circle
from hmmkit.engine.arrays import Array, Floats, Ints, Mask, add_up
from hmmkit.model import constraints, given
from hmmkit.model.component import Slot, Statistics
from hmmkit.model.numerical import (
    as_quadratic,
    is_far,
    outer_products,
    scoring_step,
    wild_terms,
    with_measured_diagonal,
)
from hmmkit.model.parameter import Parameter
from hmmkit.persistence.format import Attributes

_SHORT = 1e-4  # Of a step, over which it is as good as straight.
_Counted = tuple[int, int, Floats, Floats]

_DAMPINGS = (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)
_IMPOSSIBLE = -1e3  # The log-density of a value outside a support, when a step is judged.
_NEGLIGIBLE = 1e-10  # Of the largest weight.
_WIDE = 0.7  # The share of starts in which every state covers all the data.
_MOST_HALVINGS = 30
_START_ROWS = 100  # Of each state, that choose among the first guesses.
# A state is suspect if its quartiles are so much closer than those of all the data.
_POINT, _NARROW, _FEW_STEPS = 1e-6, 0.05, 12


class Distribution(Emission):
    """A distribution from ``scipy.stats`` for each state and column, fitted numerically.

    As in scipy's ``fit``, every argument that is not held is learned, `loc` and `scale` too. Pass
    ``loc=0`` for positive values, and ``loc=0, scale=1`` for proportions. A discrete family keeps
    its `loc`, and a family of angles its `scale`; for angles, `loc` is the mean direction.

    Parameters
    ----------
    family : rv_continuous, rv_discrete or str
        Such as ``scipy.stats.weibull_min``, or its name.
    held : dict, optional
        The same as `keywords`, as one setting.
    **keywords : float
        The arguments to hold, by scipy's names.

    Attributes
    ----------
    c_, loc_, scale_, ... : ndarray of shape (n_states, n_features)
        Each argument that is learned, by scipy's name.
    """

    keeps = {"extremes_": (), "spreads_": ()}
    initial_rows = 3000
    nanoseconds = 40.0
    # The least and the largest value of each column in the data, and its quartiles' distance.
    extremes_: Floats | None = None
    spreads_: Floats | None = None

    def __init__(
        self, family: ScipyFamily, held: Mapping[str, float] | None = None, **keywords: float
    ) -> None:
        self.family = family
        self.held = {**(held or {}), **keywords} if keywords else held

    @classmethod
    def from_params(cls, family: ScipyFamily, **values: ArrayLike) -> Self:
        """Build from scipy's arguments, of shape (n_states, n_features) or (n_states,).

        A single number is held, as are a `loc` and a `scale` that are left out.
        """
        standard = {"loc": 0.0} | ({} if hasattr(resolve(family), "pmf") else {"scale": 1.0})
        held = standard | values
        built = cls(family, {n: v for n, v in held.items() if not np.ndim(v)})  # type: ignore[misc]
        names = {parameter.name for parameter in built.learns}
        if wrong := names ^ {name for name in values if np.ndim(values[name])}:
            raise ValueError(f"Give each state's {sorted(names)}, and check {sorted(wrong)}.")
        given.adopt(built, values)
        return built.as_given()

    def set_params(self, **params: object) -> Self:
        """Set the constructor's arguments, or held ones by scipy's names."""
        own = {name: params.pop(name) for name in ("family", "held") if name in params}
        super().set_params(**own)
        self.held = {**(self.held or {}), **params} if params else self.held  # type: ignore[dict-item]
        return self

    def __getstate__(self) -> Attributes:
        """Save one of scipy's own families by its name, which outlasts scipy's releases."""
        state, name = super().__getstate__(), getattr(self.family, "name", "")
        if type(getattr(scipy_stats, name, None)) is type(self.family):
            state["attributes"]["family"] = [name]
        return state

    def __setstate__(self, state: Attributes) -> None:
        super().__setstate__(state)
        if isinstance(self.family, list):
            self.family = resolve(self.family[0])

    @property
    def _arguments(self) -> Arguments:
        return Arguments.of(self.family, self.held or {})

    @property
    def learns(self) -> tuple[Parameter, ...]:
        """The arguments that are not held."""
        return self._arguments.learns

    def _tables(self) -> Floats:
        """Give scipy's arguments in the shape (n_features, n_states, n_arguments)."""
        arguments = self._arguments
        values = [getattr(self, parameter.attribute) for parameter in arguments.learns]
        tables = np.empty((*values[0].T.shape, len(arguments.row)))
        tables[:] = arguments.row
        tables[:, :, arguments.free] = np.array(values).T
        return tables

    def _set_tables(self, tables: Floats) -> None:
        for parameter, values in zip(self.learns, tables.T[self._arguments.free], strict=True):
            setattr(self, parameter.attribute, values.copy())
            constraints.equalise(Slot(self, parameter, 1))
        self.restore_held()

    def survey(self, X: Table) -> Statistics:
        """List the chunks' extremes."""
        values = self.encode(X)
        return {"extremes": [np.fmin.reduce(values), np.fmax.reduce(values)]}

    def prepare(self, found: Statistics) -> None:
        """Note the extremes, which a support that is learned must cover."""
        seen = found["extremes"] + ([] if self.extremes_ is None else [*self.extremes_])
        self.extremes_ = np.array([np.fmin.reduce(seen), np.fmax.reduce(seen)])

    def encode(self, X: Table) -> Floats:
        """Convert to floats, and check the number of features and the support."""
        rows, known = as_floats(X), vars(self).get(self.learns[0].attribute)
        if known is not None and known.shape[1] != rows.shape[1]:
            raise ValueError(
                f"X has {rows.shape[1]} features, but Distribution is expecting {known.shape[1]} "
                "features as input."
            )
        self._arguments.check_support(rows)
        return rows

    def initialize(self, X: Floats, n_states: int, rng: np.random.Generator) -> None:
        """Start from clusters of the rows."""
        columns = [column[column == column] for column in X.T]
        if not all(map(len, columns)):
            raise ValueError("A column of X has no values, so Distribution cannot start.")
        self.spreads_ = np.array(
            [np.ptp(np.quantile(c, (0.25, 0.75))) or np.ptp(c) or 1.0 for c in columns]
        )
        self._set_tables(np.tile(self._arguments.row, (X.shape[1], n_states, 1)))
        self.fit_labels(X, cluster(self.features(X), n_states, rng), n_states, rng)

    def features(self, X: Floats) -> Floats:
        """Give points on the circle for angles, and otherwise the values on an unbounded scale."""
        if self._arguments.circular:
            return on_circle(X)
        (low, high), pad = self._arguments.support, 0.5 if self._arguments.discrete else 1e-12
        if not (np.isfinite(low) or np.isfinite(high)):
            return standardise(X)
        above = np.log(X - low + pad) if np.isfinite(low) else 0 * X
        return standardise(above - (np.log(high - X + pad) if np.isfinite(high) else 0))

    def fit_labels(self, X: Floats, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Take for each state the best of a grid of first guesses, and climb from there."""
        # EM never sees a value outside a state's support, so most starts cover all in each state.
        tables, wide = self._tables(), self._arguments.support_moves and rng.random() < _WIDE
        for table, column in zip(tables, X.T, strict=True):
            seen = column == column
            for state in range(n_states if seen.any() else 0):
                values = column[seen & (labels == state)]
                values = np.sort(values if len(values) > 2 else column[seen])
                ranks = np.linspace(0, len(values) - 1, min(len(values), _START_ROWS))
                covered = column[seen] if wide else values
                some = values[ranks.round().astype(np.intp)]
                table[state] = self._arguments.guess(some, covered.min(), covered.max())
        self._set_tables(tables)
        if not wide:
            starting.fit_labels(self, X, labels, n_states, rng, numerical=True)
        self._cover(tables)

    def log_likelihood(self, X: Floats) -> Floats:
        """Give each row's log-density in each state, over the values that it has."""
        arguments, total = self._arguments, None
        for column, table in zip(X.T, self._tables(), strict=True):
            if arguments.discrete or np.isnan(column.sum()):
                places, values = _distinct(column, arguments.discrete)
                scores = np.c_[arguments.log_densities(values, table), np.zeros(len(table))]
                scores = scores.take(places, axis=1)
            else:
                scores = arguments.log_densities(column, table)
            total = scores if total is None else total + scores
        return np.asarray(total).T

    def _counted(self, X: Floats, weights: Floats) -> Iterator[_Counted]:
        """Yield each column and state, with the values that count there and their weights."""
        discrete, least = self._arguments.discrete, _NEGLIGIBLE * weights.max(initial=0)
        for j, column in enumerate(X.T):
            shares = weights.T
            if discrete or np.isnan(column.sum()):
                places, column = _distinct(column, discrete)
                shares = np.array([add_up(places + 1, w, len(column) + 1)[1:] for w in shares])
            for state, share in enumerate(shares):
                counted = np.flatnonzero(share > least)
                yield j, state, column.take(counted), share.take(counted)

    def statistics(self, X: Floats, weights: Floats) -> Statistics:
        """Give the numerical M-step's quadratic."""
        arguments, tables, coordinates = self._arguments, self._tables(), scoring.locate(self)
        numbers = coordinates.numbers
        curvature, gradient = np.zeros((*numbers.shape, numbers.shape[1])), np.zeros(numbers.shape)
        unitless = np.array([parameter.domain != "real" for parameter in self.learns])
        counted, tame = list(self._counted(X, weights)), True
        for j, state, values, shares in counted:
            own, row = slice(j, None, X.shape[1]), tables[j, state]
            found = outer_products(scores := arguments.scores(values, row), shares, unitless)
            curvature[state, own, own], gradient[state, own] = found
            if arguments.support_moves:
                curvature[state, own, own] += arguments.barrier(values, row, shares)
            elif (wild := wild_terms(scores, shares)) is not None:
                curvature[state, own, own] = outer_products(scores, shares * ~wild, unitless)[0]
                tame = False
        counts = ~np.isnan(X).all(axis=1) @ weights
        if not tame or is_far(coordinates, curvature, gradient, counts):
            terms = partial((twin := self.twin()).log_likelihood, X)
            curvature = with_measured_diagonal(curvature, scoring.locate(twin), terms, weights)
        # Three arguments or more can trade off along a curved ridge, which a full step leaves.
        if len(self.learns) > 2 and not self.ties_:
            curvature = self._damped(curvature, gradient, numbers, counted)
        return as_quadratic(curvature, gradient, numbers)

    def _damped(
        self, curvature: Floats, gradient: Floats, at: Floats, counted: list[_Counted]
    ) -> Floats:
        """Raise each state's diagonal, as Marquardt does, until its step climbs on these rows."""
        before, damping = self._tables(), np.zeros(len(at))
        for level in _DAMPINGS:
            damped = curvature * (1 + damping[:, None, None] * np.eye(at.shape[1]))
            (trial := self.twin()).maximize(as_quadratic(damped, gradient, at))
            after, gains = trial._tables(), np.zeros(len(at))
            for j, state, values, shares in counted:
                rows = np.array((before[j, state], after[j, state]))
                old, new = self._arguments.log_densities(values, rows).clip(_IMPOSSIBLE)
                gains[state] += shares @ (new - old)
            if gains.min() > -_NEGLIGIBLE:
                break
            damping[gains <= -_NEGLIGIBLE] = level
        return damped

    def maximize(self, stats: Statistics) -> None:
        """Take the numerical M-step, but leave no value of the data outside every support."""
        arguments, before, coordinates = self._arguments, self._tables(), scoring.locate(self)
        coordinates.shift(step := scoring_step(coordinates, stats, with_units=["loc"]))
        if arguments.is_curved(before, after := self._tables()) and not (self.held_ or self.ties_):
            coordinates.shift(step * _SHORT)
            self._set_tables(arguments.straightened(before, self._tables(), after, _SHORT))
        self._cover(before)

    def _cover(self, before: Floats) -> None:
        """Reach the extremes by `loc` and `scale`, or else by going back toward earlier values."""
        if self.extremes_ is not None and self._arguments.support_moves:
            tables = self._tables()
            for table, earlier, extremes in zip(tables, before, self.extremes_.T, strict=True):
                for _ in range(_MOST_HALVINGS):
                    if self._arguments.cover(table, *extremes):
                        break
                    table[:] = (table + earlier) / 2
            self._set_tables(tables)

    def collapsed(self, counts: Floats) -> Mask | bool:
        """Mark the states that have shrunk onto a point, and the narrow ones with few steps."""
        if self._arguments.discrete or self.spreads_ is None:
            return False
        widths = np.array([*map(self._arguments.widths, self._tables())]) / self.spreads_[:, None]
        narrow = (widths < _NARROW).any(axis=0) & (counts < _FEW_STEPS * len(self.learns))
        return np.asarray((widths < _POINT).any(axis=0) | narrow)

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        """Draw values of shape (n_steps, n_features)."""
        arguments, tables = self._arguments, self._tables()
        drawn = np.empty((len(states), len(tables)), int if arguments.discrete else float)
        for state in np.unique(states):
            steps = np.flatnonzero(states == state)
            for column, row in enumerate(tables[:, state]):
                values = arguments.by_name(row)
                drawn[steps, column] = arguments.family.rvs(
                    **values, size=len(steps), random_state=rng
                )
        if not arguments.circular:
            return drawn
        # Angles keep to the range of the data, or else to scipy's.
        signed = (
            arguments.family.name == "vonmises" if self.extremes_ is None else self.extremes_[0] < 0
        )
        return (drawn + np.pi * signed) % (2 * np.pi) - np.pi * signed

    def marginals(self, X: pd.DataFrame) -> dict[Hashable, Marginal]:
        """Give the distribution of each column."""
        arguments, pairs = self._arguments, zip(X.columns, self._tables(), strict=True)
        return {label: arguments.family(**arguments.by_name(table.T)) for label, table in pairs}


def _distinct(column: Floats, merge: bool) -> tuple[Ints, Floats]:
    """Give each row's place among the values, or -1 if it is missing; and those values."""
    if merge:
        places, values = pd.factorize(column)
        return places, values
    seen = column == column
    return np.where(seen, seen.cumsum() - 1, -1), column[seen]
