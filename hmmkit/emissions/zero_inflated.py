"""A mass at zero beside any family."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hmmkit.data.clustering import cluster
from hmmkit.data.tables import Table, as_floats, encode_columns, width
from hmmkit.emissions import starting
from hmmkit.emissions.base import Emission, Marginal
from hmmkit.emissions.blend import Blend, Inflated
from hmmkit.emissions.categorical import Categorical
from hmmkit.emissions.columns import Columns
from hmmkit.emissions.conditional import Conditional
from hmmkit.emissions.glm import GLM
from hmmkit.emissions.multinomial import Multinomial
from hmmkit.emissions.precomputed import Precomputed
from hmmkit.emissions.words import Words
from hmmkit.emissions.wrapper import Wrapper
from hmmkit.engine.arrays import Array, Floats, Ints, Mask, log
from hmmkit.model.component import EMPTY, TINY, Labels, Statistics, merged, walk
from hmmkit.model.parameter import Parameter

_NOT_NUMBERS = Categorical, Columns, Multinomial, Precomputed, Words


class ZeroInflated(Wrapper):
    """Each value is zero with a probability of its state, and otherwise comes from `emission`.

    A discrete family gives zeros of its own as well. A continuous one never sees them, so it may
    be one of positive values.

    Parameters
    ----------
    emission : Emission
        A family of numbers, a `Mixture` of one, a `GLM` or a `Regression`.
    discrete : bool, optional
        Whether `emission` gives probabilities rather than densities. Only a plugin without
        `marginals` needs this, and it is then taken to be so if all values are whole numbers.
    zero_probs_init : array of shape (n_states, n_features) or (n_states,), optional
        Starting values.

    Attributes
    ----------
    zero_probs_ : ndarray of shape (n_states, n_features)
    emission_ : Emission

    References
    ----------
    Lambert (1992). Zero-inflated Poisson regression, with an application to defects in
    manufacturing.
    """

    learns = (Parameter("zero_probs", ("state", "feature"), "probability"),)
    keeps = {"discrete_": ()}
    zero_probs_: Floats

    def __init__(
        self,
        emission: Emission,
        *,
        discrete: bool | None = None,
        zero_probs_init: ArrayLike | None = None,
    ) -> None:
        self.emission = emission
        self.discrete = discrete
        self.zero_probs_init = zero_probs_init

    @classmethod
    def from_params(
        cls, zero_probs: ArrayLike, emission: Emission, *, discrete: bool | None = None
    ) -> Self:
        """Build from `zero_probs` of shape (n_states, n_features), and an emission with values."""
        inflated = cls(emission, discrete=discrete, zero_probs_init=zero_probs).adopt_given()
        inflated.emission_ = emission.as_given()
        inflated.n_states()
        inflated.discrete_ = inflated._is_discrete(None)
        return inflated.as_given()

    @property
    def _conditional(self) -> Conditional | None:
        return next((part for part in walk(self._inner) if isinstance(part, Conditional)), None)

    def _is_discrete(self, values: Floats | None) -> bool:
        if self.discrete is not None:
            return self.discrete
        if (conditional := self._conditional) is not None:
            return conditional.discrete
        with suppress(NotImplementedError):
            marginals = self._inner.marginals(pd.DataFrame(self.zero_probs_[:1]))
            return Blend(marginals[0], np.eye(len(self.zero_probs_))).discrete
        if values is None:
            raise ValueError("Say whether this emission is one of counts, with discrete=.")
        return not (np.floor(values) < values).any()

    def _without_zeros(self, X: Table) -> tuple[Table, Mask]:
        """Give the user's rows with the modelled zeros missing, and tell where those were."""
        if (conditional := self._conditional) is None:
            values = as_floats(X)
            return np.where(values == 0, np.nan, values), values == 0
        outputs = conditional.modelled(X)
        zeros = encode_columns(as_floats, X, outputs) == 0
        if conditional.discrete:
            return X, zeros
        cells = np.zeros((len(zeros), width(X)), bool)
        cells[:, outputs] = zeros
        if isinstance(X, pd.DataFrame):
            return X.mask(cells), zeros
        return np.where(cells.reshape(X.shape), np.nan, X), zeros

    def survey(self, X: Table) -> Statistics | None:
        """Check that the inner emission is one of single numbers, and let it survey."""
        for part in walk(self._inner):
            symbolic = isinstance(part, GLM) and part.family == "categorical"
            if symbolic or part.lookback or part.needs_labels or isinstance(part, _NOT_NUMBERS):
                raise ValueError(
                    f"ZeroInflated takes a family of single numbers, and not {part!r}. In Columns, "
                    "wrap the parts that have the zeros."
                )
        return self._inner.survey(self._without_zeros(X)[0])

    def encode(self, X: Table) -> Floats:
        """Encode as the inner emission does, which need not admit zeros."""
        rest, zeros = self._without_zeros(X)
        rows, d = np.array(self._inner.encode(rest), float), zeros.shape[1]
        if "zero_probs_" in vars(self) and d != (known := self.zero_probs_.shape[1]):
            raise ValueError(f"X has {d} features, but zero_probs has {known}.")
        rows[:, :d][zeros] = 0
        # Without its inputs, a row is missing whatever its outputs are.
        rows[np.isnan(rows[:, d:]).any(axis=1), :d] = np.nan
        return rows

    def _split(self, X: Floats) -> tuple[Floats, Mask, Mask]:
        """Give the rows with their zeros missing, and mark the zeros and the other values."""
        rest = X.copy()
        values = rest[:, : self.zero_probs_.shape[1]]
        values[zeros := values == 0] = np.nan
        return rest, zeros, values == values

    def _zeros(self, X: Floats, zeros: Mask) -> Iterator[tuple[Ints, Floats, Floats]]:
        """For each column: its zeros' steps, their rows, and the inner probability of each zero.

        The rows lack the other columns. Without inputs they are all alike, so one stands for all.
        """
        d = zeros.shape[1]
        for column, steps in enumerate(map(np.flatnonzero, zeros.T)):
            rows = X[steps] if X.shape[1] > d and len(steps) else np.zeros((1, X.shape[1]))
            rows[:, :d] = np.where(np.arange(d) == column, 0, np.nan)
            yield steps, rows, self._inner.log_likelihood(rows)

    def initialize(self, X: Floats, n_states: int, rng: np.random.Generator) -> None:
        """Start the inner emission from the values that are not zero."""
        d = X.shape[1] if self._conditional is None else self._conditional.n_outputs_
        self.zero_probs_ = np.full((n_states, d), 0.5)
        starting.begin(self._inner, self._split(X)[0], n_states, rng)
        self.discrete_ = self._is_discrete(X[:, :d])
        if not starting.is_given(self._inner):
            self.fit_labels(X, cluster(self.features(X), n_states, rng), n_states, rng)

    def features(self, X: Floats) -> Floats:
        """Give the inner emission's features, and where the zeros are."""
        rest, zeros, _ = self._split(X)
        marks = 2.0 * zeros  # Standardised, a rare zero would be a cluster of its own.
        return np.hstack(
            (self._inner.features(X if self.discrete_ else rest), marks - marks.mean(0))
        )

    def fit_labels(self, X: Floats, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Fit the inner emission to the other values, and keep every state open to zeros."""
        rest, zeros, others = self._split(X)
        self._inner.fit_labels(rest, labels, n_states, rng)
        members = (labels == np.arange(n_states)[:, None]).astype(float)
        self._update_probs(members @ zeros + 0.5, members @ (zeros | others) + 1)
        self.zero_probs_ = self.zero_probs_.clip(max=0.9)
        self.restore_held()

    def log_likelihood(self, X: Floats) -> Floats:
        """Give each row's log-density in each state; at a zero, that is a log-probability."""
        rest, zeros, others = self._split(X)
        log_zero, log_other = log(self.zero_probs_.T), log(1 - self.zero_probs_.T)
        out: Floats = self._inner.log_likelihood(rest) + _chosen(others, log_other)
        if not self.discrete_:
            return out + _chosen(zeros, log_zero)
        for j, (steps, _, own) in enumerate(self._zeros(X, zeros)):
            out[steps] += np.logaddexp(log_zero[j], log_other[j] + own)
        return out

    def _shares(self, X: Floats, weights: Floats) -> tuple[Floats, Floats, Statistics]:
        """Give the inner emission's rows and weights, and the expected counts of extra zeros."""
        rest, zeros, others = self._split(X)
        counts = {
            "zeros": weights.T @ zeros.astype(float),
            "seen": weights.T @ (zeros | others).astype(float),
        }
        if not self.discrete_:
            return rest, weights, counts
        all_rows, all_weights = [rest], [weights]
        for j, (steps, rows, own) in enumerate(self._zeros(X, zeros)):
            natural = (1 - self.zero_probs_[:, j]) * np.exp(own)
            shares = weights[steps] * (natural / (natural + self.zero_probs_[:, j] + 1e-300))
            counts["zeros"][:, j] -= (total := np.einsum("tk->k", shares))
            all_rows.append(rows)
            all_weights.append(shares if len(rows) == len(steps) else total[None])
        return np.vstack(all_rows), np.vstack(all_weights), counts

    def statistics(self, X: Floats, weights: Floats) -> Statistics:
        """Give the expected counts of extra zeros, and the inner emission's statistics."""
        rows, shares, counts = self._shares(X, weights)
        return counts | {"inner": self._inner.expected_statistics(rows, shares)}

    def _update_probs(self, zeros: Floats, seen: Floats) -> None:
        zeros, seen = self.pooled("zero_probs", zeros), self.pooled("zero_probs", seen)
        probs = (zeros / np.maximum(seen, EMPTY)).clip(TINY, 1 - TINY)
        self.zero_probs_ = np.where(seen > EMPTY, probs, self.zero_probs_)

    def update(self, stats: Statistics) -> None:
        """Set the probabilities of zero and the inner emission."""
        self._update_probs(stats["zeros"], stats["seen"])
        self._inner.maximize(stats["inner"])

    def expected_gradient(self, X: Floats, weights: Floats) -> dict[str, Floats]:
        """Differentiate by the log-odds of zero and by the inner emission's parameters."""
        rows, shares, counts = self._shares(X, weights)
        own = {"zero_probs": counts["zeros"] - counts["seen"] * self.zero_probs_}
        return merged(own, self._inner.expected_gradient(rows, shares))

    def log_prior(self) -> float:
        """Give that of the inner emission."""
        return self._inner.log_prior()

    def collapsed(self, counts: Floats) -> Mask | bool:
        """Mark the states whose other values have shrunk onto a point or a few."""
        others = counts * (1 - self.zero_probs_.min(axis=1))
        return self._inner.collapsed(others + 1e-300) & (others > 0.5)

    def _are_extra(self, states: Ints, rng: np.random.Generator) -> Mask:
        return rng.random((len(states), self.zero_probs_.shape[1])) < self.zero_probs_[states]

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        """Draw values of shape (n_steps, n_features)."""
        drawn, extra = np.asarray(self._inner.sample(states, rng)), self._are_extra(states, rng)
        return np.where(extra, 0, drawn.reshape(extra.shape))

    def fill(
        self, X: pd.DataFrame, states: Ints, ages: Ints, rng: np.random.Generator
    ) -> dict[Hashable, Array]:
        """Draw as `sample` does, given the other columns."""
        drawn, extras = self._inner.fill(X, states, ages, rng), self._are_extra(states, rng).T
        failures = list(drawn)[len(extras) :]  # Of a binomial GLM, whose trials stay as they are.
        for label, extra in zip(list(drawn), extras, strict=False):
            lost = drawn[label] * extra
            drawn |= {label: drawn[label] - lost} | {
                other: drawn[other] + lost for other in failures
            }
        return drawn

    def marginals(self, X: pd.DataFrame) -> dict[Hashable, Marginal]:
        """Give each column's distribution, with its mass at zero."""
        inner = self._inner.marginals(X if self._conditional is None else self._without_zeros(X)[0])
        pairs = zip(inner.items(), self.zero_probs_.T, strict=True)
        return {label: Inflated(probs, rest) for (label, rest), probs in pairs}

    def axis_labels(self, columns: pd.Index) -> dict[str, Labels]:
        """Label the probabilities by the modelled columns."""
        conditional = self._conditional
        outputs = columns if conditional is None else conditional.axis_labels(columns).get("output")
        return {"feature": columns if outputs is None else outputs}


def _chosen(cells: Mask, logs: Floats) -> Floats:
    """Add up the rows of `logs`, which may hold -inf, that each row of `cells` marks."""
    if logs.min() > -np.inf:
        return cells.astype(float) @ logs
    return np.where(cells[:, :, None], logs, 0).sum(axis=1)
