"""Plots, in the manner of scikit-learn's Display classes.

Each class holds what it draws. ``from_estimator`` computes that and plots it, and ``plot`` draws it
again. Afterwards ``ax_`` and ``figure_`` are the matplotlib objects.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import ndtri

from hmmkit.analysis.forecast import blends_in_state
from hmmkit.chains import ContinuousTime
from hmmkit.chains.inputs import WithInputs
from hmmkit.chains.times import read_times
from hmmkit.data.sequences import Data
from hmmkit.data.tables import positions
from hmmkit.engine.arrays import Array, Floats
from hmmkit.estimators.queries import Queries

__all__ = [
    "ConvergenceDisplay",
    "CovariateDisplay",
    "DensityDisplay",
    "ProbabilityDisplay",
    "ResidualDisplay",
    "StateDisplay",
    "TransitionDisplay",
]

_BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False}


class _Display(ABC):
    _size = (6.0, 4.0)

    @abstractmethod
    def _draw(self, ax: Axes) -> None: ...

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or on a new figure."""
        if ax is None:
            import matplotlib.pyplot as plt

            _, ax = plt.subplots(figsize=self._size, layout="constrained")
        with mpl.rc_context({"text.parse_math": False}):  # Names may hold dollar signs.
            self._draw(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _one_table(estimator: Queries, X: Data) -> pd.DataFrame:
    sequences = estimator._one(X)[0]
    index, chain = sequences.index, estimator.chain_
    if isinstance(chain, ContinuousTime) and chain.column is not None:
        times = _column(sequences.frame(), chain.column)
        index = pd.Index(read_times(times.to_frame()), name=_title(times))
    index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
    plottable = index.dtype.kind in "iufM"
    return sequences.frame().set_axis(index if plottable else range(len(index)))


def _column(table: pd.DataFrame, column: Hashable) -> pd.Series:
    return table.iloc[:, positions(table, column)[0]]


def _modelled(estimator: Queries, table: pd.DataFrame, column: Hashable) -> pd.Series:
    """Give a column; by default the first that is not the chain's."""
    return _column(table, estimator._model.split_columns(table)[0][0] if column is None else column)


def _title(values: pd.Series) -> str:
    return values.name if isinstance(values.name, str) else "value"


@dataclass
class StateDisplay(_Display):
    """A column of data, shaded by state.

    Parameters
    ----------
    values : Series of shape (n_steps,)
    path : array of shape (n_steps,)
    states : list
    """

    values: pd.Series
    path: Array
    states: list[Hashable]
    _size = (9.0, 3.2)

    @classmethod
    def from_estimator(
        cls, estimator: Queries, X: Data, *, column: Hashable = None, ax: Axes | None = None
    ) -> Self:
        """Plot a `column` of the sequence `X`, or its first modelled one, shaded by ``predict``."""
        values = _modelled(estimator, _one_table(estimator, X), column)
        return cls(values, np.hstack(estimator.predict(X)), estimator.states_.tolist()).plot(ax)

    def _draw(self, ax: Axes) -> None:
        x, numeric = self.values.index, self.values.dtype.kind in "fiub"
        y, symbols = (
            (self.values, None) if numeric else pd.factorize(self.values.map(str), sort=True)
        )
        if symbols is not None and len(symbols) <= 30:
            ax.set_yticks(range(len(symbols)), symbols)
        ax.plot(x, y, "-" if numeric else ".", color="0.15", linewidth=0.7, markersize=3)
        changes = np.flatnonzero(np.r_[True, self.path[1:] != self.path[:-1]])
        edges, stays = x[np.append(changes, len(x) - 1)], self.path[np.append(changes, -1)]
        for k, state in enumerate(self.states):
            style: Any = {"color": f"C{k}", "alpha": 0.3, "linewidth": 0, "label": str(state)}
            ax.fill_between(
                edges, 0, stays == state, step="post", transform=ax.get_xaxis_transform(), **style
            )
        ax.set(xlabel=x.name or "step", ylabel=_title(self.values))
        ax.margins(x=0)
        ax.legend(title="state", **_BESIDE)


@dataclass
class ProbabilityDisplay(_Display):
    """The states' probabilities over time, stacked.

    Parameters
    ----------
    probabilities : DataFrame of shape (n_steps, n_states)
    """

    probabilities: pd.DataFrame
    _size = (9.0, 2.6)

    @classmethod
    def from_estimator(
        cls, estimator: Queries, X: Data, *, causal: bool = False, ax: Axes | None = None
    ) -> Self:
        """Plot ``predict_proba`` for the sequence `X`, or ``filter`` if `causal`."""
        shares = np.vstack(
            list(np.asarray((estimator.filter if causal else estimator.predict_proba)(X)))
        )
        return cls(pd.DataFrame(shares, _one_table(estimator, X).index, estimator.states_)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        table = self.probabilities
        style: Any = {
            "colors": [f"C{k}" for k in range(table.shape[1])],
            "alpha": 0.7,
            "linewidth": 0,
        }
        ax.stackplot(table.index, table.to_numpy().T, labels=[*map(str, table.columns)], **style)
        ax.set(xlabel=table.index.name or "step", ylabel="probability", ylim=(0, 1))
        ax.margins(x=0)
        ax.legend(title="state", **_BESIDE)


@dataclass
class TransitionDisplay(_Display):
    """The transition matrix.

    Parameters
    ----------
    transmat : ndarray of shape (n_states, n_states)
    states : list
    """

    transmat: Floats
    states: list[Hashable]
    _size = (4.8, 4.0)

    @classmethod
    def from_estimator(cls, estimator: Queries, *, ax: Axes | None = None) -> Self:
        """Plot ``transmat_``."""
        matrix = sparse.csr_array(estimator.transmat_).toarray()
        return cls(matrix, estimator.states_.tolist()).plot(ax)

    def _draw(self, ax: Axes) -> None:
        ax.figure.colorbar(ax.imshow(self.transmat, cmap="Blues", vmin=0, vmax=1), ax=ax)
        ax.set(xlabel="to", ylabel="from")
        if (n := len(self.states)) <= 20:
            names = [*map(str, self.states)]
            ax.set_xticks(range(n), names, rotation=90 if n > 6 else 0)
            ax.set_yticks(range(n), names)
        for (i, j), p in np.ndenumerate(self.transmat) if n <= 8 else ():
            ax.text(j, i, f"{p:.3f}", ha="center", va="center", color="w" if p > 0.5 else "k")


@dataclass
class CovariateDisplay(_Display):
    """Stationary or transition probabilities against a covariate, with confidence bands.

    Parameters
    ----------
    probabilities, lower, upper : DataFrame
        A row for each value of the covariate, and a column for each state or move.
    """

    probabilities: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame

    @classmethod
    def from_estimator(
        cls,
        estimator: Queries,
        X: Data,
        column: Hashable = None,
        *,
        kind: str = "stationary",
        others: Mapping[Hashable, ArrayLike] | None = None,
        level: float = 0.95,
        ax: Axes | None = None,
    ) -> Self:
        """Plot the chain's ``stationary_at`` or ``transmat_at`` over a covariate's range.

        Parameters
        ----------
        estimator : HMM or HMMTagger
            Fitted, with a chain that has covariates.
        X : sequence or list of sequences
            The data of the fit.
        column : name or position, optional
            By default the first covariate.
        kind : {"stationary", "transitions"}, default="stationary"
            "transitions" has a curve for each possible move to another state.
        others : dict, optional
            Values of the other covariates, which otherwise take their means.
        level : float, default=0.95
        ax : matplotlib Axes, optional
        """
        if kind not in ("stationary", "transitions"):
            raise ValueError(f'kind must be "stationary" or "transitions", not {kind!r}.')
        grid = _covariate_grid(estimator._read(X).frame(), chain := _with_inputs(estimator), column)
        values, states = {**(others or {}), grid.name: grid}, [*map(str, estimator.states_)]
        moves = chain.transmat_at(values).any(axis=0) & ~np.eye(len(states), dtype=bool)

        def curves(model: Queries) -> Floats:
            if kind == "stationary":
                return np.asarray(_with_inputs(model).stationary_at(values))
            return np.asarray(_with_inputs(model).transmat_at(values)[:, moves])

        labels = pd.Index(states, name="state")
        if kind == "transitions":
            labels = pd.Index(
                [f"{states[i]} → {states[j]}" for i, j in np.argwhere(moves)], name="move"
            )
        tables = curves(estimator), *estimator.interval(X, curves, level)
        return cls(*(pd.DataFrame(table, grid, labels) for table in tables)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        x, labels = self.probabilities.index, self.probabilities.columns
        levels = x.dtype.kind != "f"
        for k, label in enumerate(labels):
            curve, ends = self.probabilities[label], (self.lower[label], self.upper[label])
            at = np.arange(len(x)) + 0.5 * (k + 0.5) / len(labels) - 0.25 if levels else x
            ax.plot(at, curve, "o" if levels else "-", color=f"C{k}", label=label)
            if levels:
                ax.vlines(at, *ends, color=f"C{k}")
            else:
                ax.fill_between(at, *ends, color=f"C{k}", alpha=0.2, linewidth=0)
        if levels:
            ax.set_xticks(range(len(x)), [*map(str, x)])
        what = "stationary" if labels.name == "state" else "transition"
        ax.set(xlabel=str(x.name), ylabel=f"{what} probability")
        ax.set_ylim(bottom=0)
        ax.legend(title=labels.name, **_BESIDE)


def _with_inputs(estimator: Queries) -> WithInputs:
    if not (isinstance(chain := estimator.chain_, WithInputs) and chain.covariate_names()):
        raise ValueError(f"This plot needs a chain with covariates, not {chain!r}.")
    return chain


def _covariate_grid(table: pd.DataFrame, chain: WithInputs, column: Hashable) -> pd.Index:
    """Give a covariate's levels, or even steps over its range, under its name."""
    names = chain.covariate_names()
    name = names[0] if column is None else _column(table, column).name
    if name not in names:
        raise ValueError(f"The covariates are {names}, and not {name!r}.")
    if chain.levels_ and (levels := chain.levels_[names.index(name)]):
        return pd.Index(levels, object, name=name)
    values = table[name].astype(float)
    return pd.Index(np.linspace(values.min(), values.max(), 50), name=name)


@dataclass
class DensityDisplay(_Display):
    """Each state's fitted distribution, weighted by its share, over a histogram of the data.

    Parameters
    ----------
    values : Series of shape (n_steps,)
    densities : DataFrame
        A column for each state, and a row for each point or symbol.
    discrete : bool
    """

    values: pd.Series
    densities: pd.DataFrame
    discrete: bool

    @classmethod
    def from_estimator(
        cls, estimator: Queries, X: Data, *, column: Hashable = None, ax: Axes | None = None
    ) -> Self:
        """Plot a `column` of `X`, or its first modelled one. `X` is one sequence or many."""
        sequences, model = estimator._read(X), estimator._model
        table, shares = sequences.frame(), model.posteriors(model.read(sequences))
        label = (values := _modelled(estimator, table, column).dropna()).name
        # A distribution may depend on its row, so each state's is averaged over some of its rows.
        rows = np.linspace(0, len(table) - 1, min(len(table), 300)).astype(int)
        curves = {}
        for k, state in enumerate(estimator.states_.tolist()):
            found = blends_in_state(model, table, sequences.offsets, k, rows)
            if label not in found:
                raise ValueError(f"The emission does not model the column {label!r}.")
            if (blend := found[label]).symbolic:
                curve = blend.probs().iloc[0]
            else:
                low, high = values.astype(float).quantile([0.001, 0.999])
                grid = np.linspace(low, high, 200)
                grid = np.unique(grid.round()) if blend.discrete else grid
                heights = np.nan_to_num([blend.density(np.array([x])) for x in grid])
                curve = pd.Series(np.average(heights, 1, shares[rows, k] + 1e-12), grid)
            curves[state] = curve * shares[:, k].mean()
        return cls(values, pd.DataFrame(curves), blend.discrete).plot(ax)

    def _draw(self, ax: Axes) -> None:
        points, style = self.densities.index, "o-" if self.discrete else "-"
        x = points if points.dtype.kind in "fi" else points.map(str)
        if self.discrete:
            shares = self.values.value_counts(normalize=True).reindex(points, fill_value=0)
            ax.bar(x, shares, color="0.85")
        else:
            bins = int(np.clip(np.sqrt(len(self.values)), 10, 80))
            counts, edges = np.histogram(self.values.astype(float), bins, (x[0], x[-1]))
            ax.stairs(counts / len(self.values) / np.diff(edges), edges, fill=True, color="0.85")
        for state, curve in self.densities.items():
            ax.plot(x, curve, style, markersize=3, label=str(state))
        ax.plot(x, self.densities.sum(axis=1), "k--", linewidth=1, label="all")
        ax.set(xlabel=_title(self.values), ylabel="probability" if self.discrete else "density")
        ax.legend(title="state", **_BESIDE)


@dataclass
class ConvergenceDisplay(_Display):
    """The objective at each pass of EM.

    Parameters
    ----------
    history : ndarray of shape (n_iter,)
    """

    history: Floats

    @classmethod
    def from_estimator(cls, estimator: Queries, *, ax: Axes | None = None) -> Self:
        """Plot ``history_``."""
        return cls(estimator.history_).plot(ax)

    def _draw(self, ax: Axes) -> None:
        ax.plot(np.arange(1, len(self.history) + 1), self.history, ".-")
        ax.set(xlabel="pass", ylabel="log-likelihood + log-prior")
        ax.locator_params("x", integer=True)
        ax.ticklabel_format(axis="y", useOffset=False)


@dataclass
class ResidualDisplay(_Display):
    """A Q-Q plot of pseudo-residuals, which follow the line if the model is right.

    Parameters
    ----------
    residuals : ndarray of shape (n_steps,)
    """

    residuals: Floats
    _size = (4.2, 4.0)

    @classmethod
    def from_estimator(
        cls, estimator: Queries, X: Data, *, column: Hashable = 0, ax: Axes | None = None
    ) -> Self:
        """Plot the ``residuals`` of a modelled `column` of `X`, which is one sequence or many."""
        residuals = estimator.residuals(X, random_state=0)
        table = pd.concat(map(pd.DataFrame, residuals if residuals.ndim == 1 else [residuals]))
        return cls(table.iloc[:, positions(table, column)[0]].dropna().to_numpy()).plot(ax)

    def _draw(self, ax: Axes) -> None:
        n = len(self.residuals)
        ax.axline((0, 0), slope=1, color="0.6", linewidth=1)
        ax.plot(ndtri((np.arange(n) + 0.5) / n), np.sort(self.residuals), ".", markersize=4)
        ax.set(xlabel="normal quantile", ylabel="pseudo-residual")
