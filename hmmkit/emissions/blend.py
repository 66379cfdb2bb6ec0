"""The distribution of one column when the state is uncertain."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import i0e, i1e

from hmmkit.emissions.base import Marginal
from hmmkit.engine.arrays import Floats


class Mixed(NamedTuple):
    """A marginal whose states are mixtures of the components of another."""

    matrix: Floats  # (n_states, n_components)
    components: Marginal


class Blend:
    """A marginal weighted by `shares` of shape (n_rows, n_states). Results have one value a row."""

    def __init__(self, marginal: Marginal, shares: Floats) -> None:
        while isinstance(marginal, Mixed):
            shares, marginal = shares @ marginal.matrix, marginal.components
        self.marginal, self.shares = marginal, shares
        self.symbolic = isinstance(marginal, pd.DataFrame)
        self.discrete = self.symbolic or hasattr(marginal.dist, "pmf")
        self.circular = not self.symbolic and marginal.dist.name == "vonmises"

    def _average(self, values: Floats) -> Floats:
        return (self.shares * np.where(self.shares > 0, values, 0)).sum(axis=-1)

    def is_known(self) -> bool:
        """Tell whether every row has the inputs that its distribution needs."""
        parameters = *self.marginal.args, *self.marginal.kwds.values()
        return not any(np.isnan(values).any() for values in parameters)

    def probs(self) -> pd.DataFrame:
        """Give the probabilities of the symbols."""
        return pd.DataFrame(self.shares @ self.marginal.to_numpy(), columns=self.marginal.columns)

    def _resultant(self) -> Floats:
        kappa, direction = self.marginal.args
        return self._average(i1e(kappa) / i0e(kappa) * np.exp(1j * direction))

    def mean(self) -> Floats:
        """Give the mean, or for angles the mean direction."""
        return np.angle(self._resultant()) if self.circular else self._average(self.marginal.mean())

    def std(self) -> Floats:
        """Give the standard deviation, or for angles the circular one."""
        if self.circular:
            return np.sqrt(-2 * np.log(np.abs(self._resultant())))
        offsets = self.marginal.mean() - self.mean()[:, None]
        return np.sqrt(self._average(self.marginal.var() + offsets**2))

    def density(self, x: Floats) -> Floats:
        """Give the density or probability of values of shape (n_rows,)."""
        return self._average(
            (self.marginal.pmf if self.discrete else self.marginal.pdf)(x[:, None])
        )

    def cdf(self, x: Floats) -> Floats:
        """Give the probability of at most `x`; angles count from -π."""
        if self.circular:
            x = np.where(np.abs(x) > np.pi, (x + np.pi) % (2 * np.pi) - np.pi, x)
            return self._average(self.marginal.cdf(x[:, None]) - self.marginal.cdf(-np.pi))
        return self._average(self.marginal.cdf(x[:, None]))

    def survival(self, x: Floats) -> Floats:
        """Give the probability of more than `x`."""
        return self._average(self.marginal.sf(x[:, None]))

    def quantile(self, q: float) -> Floats:
        """Give the least value whose `cdf` reaches `q`, by bisection."""
        ends = np.array([-np.pi, np.pi]) if self.circular else self.marginal.ppf(q)
        if not self.circular and np.isnan(ends).any():  # SciPy gives up on very large counts.
            reach = self.marginal.std() / np.sqrt(min(q, 1 - q))
            ends = np.concatenate(
                np.broadcast_arrays(self.marginal.mean() - reach, self.marginal.mean() + reach), -1
            )
        low, high = (np.full(len(self.shares), end) for end in (ends.min(-1), ends.max(-1)))
        for _ in range(64):
            middle = (low + high) / 2
            reached = self.cdf(middle) >= q
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return np.round(high) if self.discrete else high
