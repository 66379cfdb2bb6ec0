"""The protocol that every emission follows."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from hmmkit.data.clustering import standardise
from hmmkit.data.tables import Table, unstructured
from hmmkit.emissions import scoring, starting
from hmmkit.engine.arrays import Array, Floats, Ints, Mask
from hmmkit.model.component import Component, Statistics, slots
from hmmkit.model.coordinates import count_free

# A frozen scipy.stats distribution, a DataFrame of probabilities, or a mixture of either.
Marginal: TypeAlias = Any


class Supervision(NamedTuple):
    """What a tagger knows of its rows."""

    states: list[Hashable]
    labels: Ints  # (n_steps,), -1 where unknown
    weights: Floats  # (n_steps,)
    offsets: Ints | None  # where sequences begin
    transmat: Floats | None  # as the labels show it


class Emission(Component, ABC):
    """The distribution of an observation in each state.

    A plugin declares what it `learns`, and defines `initialize` and `log_likelihood`. It is then
    fitted numerically, unless it also defines `statistics` and `update`. `X` has the shape
    (n_steps, n_features), with NaN where a value is missing, unless `encode` is overridden.

    Attributes
    ----------
    reads_names : bool
        Whether `encode` picks columns by name, so that single rows must come as DataFrames.
    needs_labels : bool
        Whether only `fit_labels` can set the parameters, so that it serves only the tagger.
    memory : int
        How many earlier states a density depends on. Log-likelihoods, weights and marginals then
        have a column for each run of states, numbered with the latest as the lowest digit.
    initial_rows : int
        The number of rows beyond which `initialize` sees only a sample.
    nanoseconds : float
        The rough time of one log-likelihood. It decides from what size threads share the work.
    """

    reads_names = False
    needs_labels = False
    memory = 0
    initial_rows = 1_000_000
    nanoseconds = 10.0
    # Whether clones keep the parameters, as starting values that no setting can hold.
    keeps_values_ = False
    # The power of the transitions beside these scores, if those are not true likelihoods.
    chain_weight_ = 1.0

    @abstractmethod
    def initialize(self, X: Table, n_states: int, rng: np.random.Generator) -> None:
        """Set starting parameters from the data `X`, or a sample of it, so that states differ."""

    @abstractmethod
    def log_likelihood(self, X: Table) -> Floats:
        """Give each row's log-density in each state, and zeros for a missing row.

        Returns
        -------
        ndarray of shape (n_steps, n_states)
        """

    def statistics(self, X: Table, weights: Floats) -> Statistics:
        """Summarise rows, given the `weights` of shape (n_steps, n_states) that each state has.

        Returns
        -------
        dict of ndarray
            The arrays of several chunks of rows must add up to those of all the rows.
        """
        return scoring.statistics(self, X, weights, measure=True)

    def update(self, stats: Statistics) -> None:
        """Set the parameters from the added-up `statistics`: the M-step."""
        scoring.update(self, stats)

    def gradient(self, X: Table) -> Mapping[str, Floats] | None:
        """Differentiate `log_likelihood`, in place of finite differences.

        Returns
        -------
        dict of ndarray
            By parameter, of shape (n_steps, n_states, ...): the derivative of each state's
            log-density by its own entries, or by all of a parameter that has no axis of states.
        """
        return None

    def solves_constraints(self) -> bool:
        """Tell whether `update` is still exact under `held_` and `ties_`.

        If it is not, the numerical M-step takes its place. By default it is exact only where each
        state is wholly free or wholly fixed.
        """
        return not self.ties_ and scoring.holds_whole_states(self)

    def expected_statistics(self, X: Table, weights: Floats) -> Statistics:
        """Call `statistics`, or what the constraints call for instead."""
        if (self.held_ or self.ties_) and not self.solves_constraints():
            return scoring.statistics(
                self, X, weights, measure=type(self).update is Emission.update
            )
        return self.statistics(X, weights)

    def maximize(self, stats: Statistics) -> None:
        """Take the M-step for `expected_statistics`, and keep to the constraints."""
        if not (self.held_ or self.ties_):
            self.update(stats)
        else:
            self.update(stats) if self.solves_constraints() else scoring.update(self, stats)
            self.restore_held()

    def expected_gradient(self, X: Table, weights: Floats) -> dict[str, Floats]:
        """Differentiate the weighted log-likelihood by each parameter's unconstrained numbers."""
        return scoring.expected_gradient(self, X, weights)

    def features(self, X: Table) -> Floats:
        """Give rows as points of shape (n_steps, any), to be clustered for starting guesses."""
        return standardise(unstructured(np.asarray(X)))

    def fit_labels(self, X: Table, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Move the initialized parameters close to those of rows with known states.

        `labels` has the shape (n_steps,), and is -1 where the state is unknown. EM follows.
        """
        numerical = type(self).update is Emission.update
        starting.fit_labels(self, X, labels, n_states, rng, numerical=numerical)

    def supervise(self, X: Table, known: Supervision, rng: np.random.Generator) -> None:
        """Start from a tagger's labels; by default as `fit_labels` does."""
        self.fit_labels(X, known.labels, len(known.states), rng)

    def memoryless(self) -> Self:
        """Give a copy that approximates an emission with a `memory` without one, to search on."""
        raise NotImplementedError(f"{type(self).__name__} has a memory, so it needs memoryless().")

    def collapsed(self, counts: Floats) -> Mask | bool:
        """Mark the states that have shrunk onto a point or a few, given their numbers of steps."""
        return False

    def overlook_repeats(self, X: Table) -> bool:
        """Set aside repeated values that would draw a state, and tell if the rows have any.

        The fit calls this, on an emission not yet initialized, if a state fails to persist.
        """
        return False

    def named_columns(self) -> set[str]:
        """Give the columns that the settings name, which it reads even if the chain does too."""
        return set()

    def sample(self, states: Ints, rng: np.random.Generator) -> Table:
        """Draw one observation for each of `states`, in the form that users pass as `X`."""
        raise NotImplementedError(f"{type(self).__name__} does not define sample(states, rng).")

    def fill(
        self, X: pd.DataFrame, states: Ints, ages: Ints, rng: np.random.Generator
    ) -> dict[Hashable, Array]:
        """Draw the modelled columns of the user's rows, by label, given the other columns.

        `ages` are the rows' positions in their sequences. By default `sample` draws all columns.
        """
        drawn = pd.DataFrame(self.sample(states, rng))
        return {label: drawn.iloc[:, at].to_numpy() for at, label in enumerate(X.columns)}

    def marginals(self, X: pd.DataFrame) -> dict[Hashable, Marginal]:
        """Give the distribution of each modelled column of the user's rows `X`, by its label.

        Forecasts, residuals and plots use it. Each is a frozen ``scipy.stats`` distribution whose
        parameters have the shape (n_states,), or (n_steps, n_states) if they depend on the row;
        or, for symbols, a DataFrame of probabilities with a row for each state. With a `lookback`,
        the rows are consecutive, and the index has their positions in their sequences.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define marginals(X).")

    def children(self) -> Mapping[str, "Emission"]:
        """Give the fitted emissions inside this one, by the prefix of their parameters' names."""
        return {}

    def n_parameters(self) -> int:
        """Count the free parameters."""
        own = sum(count_free(slot) for slot in slots(self).values() if slot.owner is self)
        return own + sum(child.n_parameters() for child in self.children().values())

    def n_states(self) -> int | None:
        """Give the number of states that the parameters have, if that is known."""
        return starting.count_states(self)

    def adopt_given(self) -> Self:
        """Check the ``*_init`` settings, and make them the parameters."""
        starting.adopt_given(self)
        return self

    def as_given(self) -> Self:
        """Give a copy from whose present parameters every fit starts."""
        return starting.as_given(self)

    def __sklearn_clone__(self) -> Self:
        return self.twin() if self.keeps_values_ else super().__sklearn_clone__()
