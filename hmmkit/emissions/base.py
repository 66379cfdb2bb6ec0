"""The protocol that every emission follows."""

from abc import ABC, abstractmethod
from copy import copy, deepcopy
from typing import Any, Self

import numpy as np
import pandas as pd

from hmmkit.component import Component, Statistics
from hmmkit.data.clustering import standardise
from hmmkit.data.tables import as_floats
from hmmkit.engine.arrays import Floats, Ints

_ROWS_PER_STATE = 5000


def copied(stats: Statistics) -> Statistics:
    """Copy statistics that will be used again, since a plugin's `update` may change them."""
    twin = stats.copy()
    for name, value in stats.items():
        if isinstance(value, np.ndarray):
            twin[name] = value.copy("K")
        else:
            twin[name] = copied(value) if isinstance(value, dict) else copy(value)
    return twin


class Emission(Component, ABC):
    """The distribution of an observation in each state.

    A plugin defines `initialize`, `log_likelihood`, `statistics` and `update`, and keeps what it
    learns in float arrays whose names end in ``_``, with the states along the first axis. The
    other methods are optional. `X` has the shape (n_steps, n_features), with NaN where a value is
    missing, unless `encode` is overridden.
    """

    # Whether `encode` picks columns by name, so that single rows must come as DataFrames.
    reads_names = False
    # Whether only `fit_labels` can set the parameters, so that it serves only the tagger.
    needs_labels = False
    # The share of each row that `fit_labels` gives to the other states, to avoid zeros.
    _blur = 0.0
    _keeps_values = False
    _rows = 1_000_000
    _ns_per_value = 10.0  # The rough time of one log-likelihood and its statistics.

    @abstractmethod
    def initialize(self, X: Any, n_states: int, rng: np.random.Generator) -> None:
        """Set starting parameters from the data `X`, or a sample of it, so that states differ."""

    @abstractmethod
    def log_likelihood(self, X: Any) -> Floats:
        """Give each row's log-density in each state, and zeros for a missing row.

        Returns
        -------
        ndarray of shape (n_steps, n_states)
        """

    @abstractmethod
    def statistics(self, X: Any, weights: Floats) -> Statistics:
        """Summarise rows, given the `weights` of shape (n_steps, n_states) that each state has.

        Returns
        -------
        dict of ndarray
            The arrays of several chunks of rows must add up to those of all the rows.
        """

    @abstractmethod
    def update(self, stats: Statistics) -> None:
        """Set the parameters from the added-up `statistics`: the M-step."""

    def encode(self, X: Any) -> Any:
        """Check some of the user's rows, and convert them to what the other methods take."""
        return as_floats(X)

    def survey(self, X: Any) -> Statistics | None:
        """Count what `encode` must know of the user's rows; the counts add up over chunks."""
        return None

    def prepare(self, found: Statistics) -> None:
        """Take note of the added-up `survey`, such as the symbols that occur, before a fit."""

    def features(self, X: Any) -> Floats:
        """Give rows as points of shape (n_steps, any), to be clustered for starting guesses."""
        return standardise(np.asarray(X, dtype=float).reshape(len(X), -1))

    def fit_labels(self, X: Any, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Move the initialized parameters close to those of rows with known states.

        `labels` has the shape (n_steps,), and is -1 where the state is unknown. EM follows.
        """
        sizes = np.bincount(labels + 1, minlength=n_states + 1)
        if sizes[0] or sizes.max() > _ROWS_PER_STATE:
            chances = _ROWS_PER_STATE / sizes[labels + 1]
            rows = np.flatnonzero((labels >= 0) & (rng.random(len(labels)) < chances))
            X, labels = X[rows], labels[rows]
        # The trace of every row keeps a state without any from dividing by zero.
        weights = np.eye(n_states) + self._blur / n_states + 1e-30 + 1e-6 * (sizes[1:] == 0)
        self.update(self.statistics(X, weights.take(labels, axis=0)))

    def n_states(self) -> int | None:
        """Give the number of states that the parameters have, if that is known."""
        return None

    def _fitted(self, attribute: str) -> Any:
        if attribute not in vars(self):
            name = type(self).__name__
            raise ValueError(f"This {name} has no values yet. Build it with {name}.from_params.")
        return getattr(self, attribute)

    def _as_given(self) -> Self:
        """Give a copy from whose present parameters every fit starts.

        They go into its ``*_init`` arguments. If it has none, its clones keep them instead.
        """
        twin, values = deepcopy(self), self.parameters()
        twin._release()
        names = [name for name in self.get_params(deep=False) if name.endswith("_init")]
        for name in names:
            if name[:-5] in values:
                setattr(twin, name, values[name[:-5]].copy())
        if not (names or self._children()):
            twin._keeps_values = True
        return twin

    def __sklearn_clone__(self) -> Any:
        return deepcopy(self) if self._keeps_values else super().__sklearn_clone__()

    def _is_given(self) -> bool:
        """Tell whether the starting values leave nothing to guess, or tell the states apart."""
        values = {name: value for name, value in vars(self).items() if name.endswith("_init")}
        given = {name: np.asarray(value) for name, value in values.items() if value is not None}
        telling = (v for name, v in given.items() if v.ndim and name not in self._not_telling())
        return (
            self._keeps_values
            or 0 < len(given) == len(values)
            or any((v != v[0]).any() for v in telling)
        )

    def _not_telling(self) -> tuple[str, ...]:
        """Name the starting values that do not place the states."""
        return ()

    def _has_values(self, name: str) -> bool:
        """Tell whether a parameter has starting values."""
        for prefix, child in self._children().items():
            if name.startswith(prefix) and name.removeprefix(prefix) in child.parameters():
                return bool(child._has_values(name.removeprefix(prefix)))
        return self._keeps_values or getattr(self, name + "_init", None) is not None

    def _begin(self, X: Any, n_states: int, rng: np.random.Generator) -> None:
        """Call `initialize`, unless that would overwrite given values."""
        if not (self._keeps_values and vars(self).keys() - {*self.get_params(), "_keeps_values"}):
            self.initialize(X, n_states, rng)

    def _rows_to_begin(self) -> int:
        """Give the number of rows beyond which `initialize` sees only a sample."""
        return max(
            (part._rows_to_begin() for part in self._children().values()), default=self._rows
        )

    def sample(self, states: Ints, rng: np.random.Generator) -> Any:
        """Draw one observation for each of `states`, in the form that users pass as `X`."""
        raise NotImplementedError(f"{type(self).__name__} does not define sample(states, rng).")

    def n_parameters(self) -> int:
        """Count the free parameters; by default, the values in `parameters` that are not fixed."""
        free = self._free_values().items()
        own = sum(round(count * (1 - self._held_share(name))) for name, count in free)
        return own + sum(child.n_parameters() for child in self._children().values())

    def _free_values(self) -> dict[str, int]:
        """Count the free values in each of this emission's own parameters."""
        return {name: a.size for name, a in self.parameters().items() if name + "_" in vars(self)}

    def marginals(self, X: pd.DataFrame) -> dict[Any, Any]:
        """Give the distribution of each modelled column of the user's rows `X`, by its label.

        Forecasts, residuals and plots use it. Each is a frozen ``scipy.stats`` distribution whose
        parameters have the shape (n_states,), or (n_steps, n_states) if they depend on the row;
        or, for symbols, a DataFrame of probabilities with a row for each state.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define marginals(X).")
