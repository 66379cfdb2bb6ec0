"""The distribution of one column when the state is uncertain."""

from collections.abc import Callable, Hashable
from copy import copy
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import i0e, i1e, ndtr, ndtri

from hmmkit.emissions import scipy_families
from hmmkit.emissions.base import Marginal
from hmmkit.engine.arrays import Array, Floats, Ints, Sparse

_TAIL = 1e-5  # Nearer to 1 than this, a rank has too few digits left.


class Mixed(NamedTuple):
    """A marginal whose states are mixtures of the components of another."""

    matrix: Floats  # (n_states, n_components)
    components: Marginal


class Inflated(NamedTuple):
    """A marginal that is zero with some probability, and otherwise another."""

    zero_probs: Floats  # (n_states,)
    rest: Marginal


class Choices(NamedTuple):
    """A marginal of symbols whose probabilities depend on the row."""

    symbols: pd.Index
    probs: Floats  # (n_rows, n_states, n_symbols)


class Outlook(NamedTuple):
    """What the chain says of some past rows and of those to come, in the engine's states."""

    filtered: Floats  # (n_past, n_engine_states)
    moves: Callable[[int], Sparse]  # gives the transitions into a row


class Recursive(NamedTuple):
    """A marginal that needs the rows before, and so must be unrolled to look further ahead."""

    # Takes each state's probability in each of the engine's too, and gives all its columns.
    unroll: Callable[[Outlook, Floats], dict[Hashable, "Blend"]]
    one_step: Marginal


class Blend:
    """A marginal weighted by `shares` of shape (n_rows, n_states). Results have one value a row."""

    def __init__(self, marginal: Marginal, shares: Floats) -> None:
        self.at_zero: Floats | None = None
        self.recursive: Recursive | None = None
        while isinstance(marginal, Mixed | Inflated | Recursive):
            if isinstance(marginal, Recursive):
                self.recursive = marginal
            elif isinstance(marginal, Mixed):
                shares = shares @ marginal.matrix
            else:
                before = 0 if self.at_zero is None else self.at_zero
                self.at_zero = before + shares @ marginal.zero_probs
                shares = shares * (1 - marginal.zero_probs)
            marginal = marginal[1]
        if isinstance(marginal, pd.DataFrame):
            marginal = Choices(marginal.columns, marginal.to_numpy()[None])
        self.shares, self.symbolic = shares, isinstance(marginal, Choices)
        self.discrete, self.circular = True, False
        if self.symbolic:
            self.symbols, self.values = marginal.symbols, {"probs": marginal.probs}
        else:
            self.family, self.values = marginal.dist, scipy_families.values_of(marginal)
            self.discrete = hasattr(self.family, "pmf")
            self.circular = scipy_families.is_circular(self.family, self.values)

    def take(self, rows: Ints | slice) -> Self:
        """Give the distribution of some rows."""
        part = copy(self)
        part.shares = self.shares[rows]
        part.at_zero = None if self.at_zero is None else self.at_zero[rows]
        part.values = {k: v[rows] if _by_row(v) else v for k, v in self.values.items()}
        return part

    def _average(self, values: Array) -> Floats:
        values = np.broadcast_to(values, self.shares.shape)
        found = np.einsum("tk,tk->t", self.shares, values)
        if np.isfinite(found).all():
            return found
        return (self.shares * np.where(self.shares > 0, values, 0)).sum(axis=-1)

    def _at(self, method: str, x: Floats) -> Floats:
        """Average one of scipy's functions over the states, without any extra mass at zero."""
        function, values = getattr(self.family, method), self.values
        if self.family.name == "norm" and method == "cdf":  # scipy's checks take longer than this.
            return self._average(ndtr((x[:, None] - values.get("loc", 0)) / values.get("scale", 1)))
        if self.discrete and not any(map(_by_row, values.values())):
            codes, distinct = pd.factorize(x, use_na_sentinel=False)
            return self._average(function(distinct[:, None], **values).take(codes, axis=0))
        return self._average(function(x[:, None], **values))

    def _plus_zero(self, found: Floats, where: Array) -> Floats:
        return found if self.at_zero is None else found + self.at_zero * where

    def is_known(self) -> bool:
        """Tell whether every row has the inputs that its distribution needs."""
        return not any(np.isnan(values).any() for values in self.values.values())

    def probs(self) -> pd.DataFrame:
        """Give the probabilities of the symbols."""
        table = self.values["probs"]
        found = (self.shares[:, None] @ table)[:, 0] if len(table) > 1 else self.shares @ table[0]
        return pd.DataFrame(found, columns=self.symbols)

    def _resultant(self) -> Floats:
        shape = self.values[self.family.shapes]
        length = i1e(shape) / i0e(shape) if self.family.name == "vonmises" else shape
        return self._average(length * np.exp(1j * self.values.get("loc", 0)))

    def mean(self) -> Floats:
        """Give the mean, or for angles the mean direction."""
        if self.circular:
            return np.angle(self._plus_zero(self._resultant(), np.array(1)))
        return self._average(self.family.mean(**self.values))

    def std(self) -> Floats:
        """Give the standard deviation, or for angles the circular one."""
        if self.circular:
            return np.sqrt(-2 * np.log(np.abs(self._plus_zero(self._resultant(), np.array(1)))))
        (means, variances), mean = self.family.stats(**self.values), self.mean()
        spread = self._average(variances + (means - mean[:, None]) ** 2)
        return np.sqrt(self._plus_zero(spread, mean**2))

    def density(self, x: Floats) -> Floats:
        """Give the density or probability of values of shape (n_rows,)."""
        if self.circular:
            return self._average(self._turned("pdf", x[:, None])[0])
        return self._plus_zero(self._at("pmf", x), x == 0) if self.discrete else self._at("pdf", x)

    def _turned(self, method: str, x: Floats | float) -> tuple[Floats, Floats]:
        """Evaluate a function of angles within scipy's range, and count the turns to get there."""
        begin = self.values.get("loc", 0) + scipy_families.CIRCULAR[self.family.name]
        turns, rest = np.divmod(x - begin, 2 * np.pi)
        return getattr(self.family, method)(begin + rest, **self.values), turns

    def cdf(self, x: Floats) -> Floats:
        """Give the probability of at most `x`; angles count from -π."""
        if not self.circular:
            return self._plus_zero(self._at("cdf", x), x >= 0)
        x = np.where(np.abs(x) > np.pi, (x + np.pi) % (2 * np.pi) - np.pi, x)
        swept = np.add(*self._turned("cdf", x[:, None])) - np.add(*self._turned("cdf", -np.pi))
        return self._plus_zero(self._average(swept), x >= 0)

    def _mass(self, x: Floats) -> Floats:
        return self.density(x) if self.discrete else self._plus_zero(np.zeros(len(x)), x == 0)

    def normal_scores(self, x: Array, draws: Floats) -> Floats:
        """Give the normal quantile of each value's rank. Uniform `draws` break the ties."""
        if self.symbolic:
            codes, table = self.symbols.get_indexer(x), self.values["probs"]
            rows = np.arange(len(x)) * (len(table) > 1)
            upper, mass = (self._average(t[rows, :, codes]) for t in (table.cumsum(axis=2), table))
            ranks = np.where(codes < 0, np.nan, upper - mass * draws)
        else:
            ranks = self.cdf(x) - (slack := self._mass(x) * draws)
        scores: Floats = ndtri(ranks.clip(1e-300, 1 - 1e-16))
        if not (self.symbolic or self.circular) and len(far := np.flatnonzero(ranks > 1 - _TAIL)):
            tail = self.take(far)
            above = tail._plus_zero(tail._at("sf", x[far]), x[far] < 0) + slack[far]
            scores[far] = -ndtri(above.clip(1e-300))
        return scores

    def _bracket(self, q: float) -> Floats:
        """Give values between which each row's quantile lies, along the last axis."""
        if self.circular:
            return np.array([-np.pi, np.pi])
        levels = np.array([q])
        if self.at_zero is not None:  # The level within the rest, below zero and above it.
            rest = np.maximum(1 - self.at_zero, 1e-300)
            levels = (np.array([q + 0 * rest, q - self.at_zero]) / rest).clip(1e-15, 1 - 1e-15)
        ends = [self.family.ppf(np.reshape(level, (-1, 1)), **self.values) for level in levels]
        if np.isnan(ends).any():  # SciPy gives up on very large counts.
            means, variances = self.family.stats(**self.values)
            reach = np.sqrt(variances / min(q, 1 - q))
            ends = [means - reach, means + reach]
        return np.concatenate(ends + [0 * ends[0]] * (self.at_zero is not None), axis=-1)

    def quantile(self, q: float) -> Floats:
        """Give the least value whose `cdf` reaches `q`, by bisection."""
        ends = self._bracket(q)
        low, high = (np.full(len(self.shares), end) for end in (ends.min(-1), ends.max(-1)))
        for _ in range(64):
            middle = (low + high) / 2
            reached = self.cdf(middle) >= q
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        if self.at_zero is not None:
            upper = self.cdf(0 * high)
            high[(upper >= q) & (upper - self.at_zero < q)] = 0
        return np.round(high) if self.discrete else high


def _by_row(values: Floats) -> bool:
    return values.ndim > 1 and len(values) > 1
