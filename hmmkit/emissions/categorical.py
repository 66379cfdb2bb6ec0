"""Observations that are symbols."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from hmmkit.alphabet import Alphabet, count_symbols, in_order
from hmmkit.checks import check_probabilities
from hmmkit.component import TINY, Axes, Statistics
from hmmkit.emissions.base import Emission
from hmmkit.emissions.lookup import draw, look_up, tally
from hmmkit.engine.arrays import Array, Floats, Ints, in_rows, log
from hmmkit.engine.reductions import total
from hmmkit.memo import derived

_MOST_FEATURES = 32


def one_column(X: Any, owner: object) -> Array:
    """Give the symbols of a table with one column."""
    if type(X) is not np.ndarray and issparse(X):
        raise TypeError(f"{type(owner).__name__} does not take sparse input.")
    values = np.asarray(X)
    if values.ndim == 2 and values.shape[1] != 1:
        raise ValueError(
            f"X has {values.shape[1]} features, but {type(owner).__name__} takes one column of "
            "symbols. Use Columns for several, or list(X) if each row is a sequence."
        )
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise ValueError("X holds infinity, which is not a symbol.")
    return values.reshape(-1)


class Categorical(Emission):
    """A table of symbol probabilities for each state. Symbols are strings or anything hashable.

    A symbol outside `symbols_` counts as a missing observation: it says nothing of the state.

    Parameters
    ----------
    symbols : list, optional
        By default those that occur in the data, sorted; or 0, 1, ... with `probs_init`.
    pseudocount : float, default=0
        Added to each state's count of each symbol: a Dirichlet prior.
    probs_init : array of shape (n_states, n_symbols), optional
        Starting values. Zeros stay zero.

    Attributes
    ----------
    probs_ : ndarray of shape (n_states, n_symbols)
    symbols_ : ndarray of shape (n_symbols,)
    """

    _constant = ("_prior", "probs_init", "symbols")
    _rows = 10_000
    _ns_per_value = 0.5

    def __init__(
        self,
        symbols: Iterable[Any] | None = None,
        *,
        pseudocount: float = 0.0,
        probs_init: ArrayLike | None = None,
    ) -> None:
        self.symbols = symbols
        self.pseudocount = pseudocount
        self.probs_init = probs_init

    @classmethod
    def from_params(cls, probs: ArrayLike, symbols: Iterable[Any] | None = None) -> Self:
        """Build from `probs` of shape (n_states, n_symbols); `symbols` are 0, 1, ... by default."""
        emission = cls(symbols, probs_init=probs)
        emission._adopt()
        emission.prepare({})
        emission._check_shape(len(emission.probs_))
        return emission

    @property
    def symbols_(self) -> Array:
        """The symbols, in the order of the columns of `probs_`."""
        return self._alphabet.symbols

    def _n_codes(self) -> int:
        return len(self._alphabet)

    def _adopt(self) -> None:
        self.probs_ = check_probabilities("probs", self.probs_init, 2)
        if not self.probs_.all():
            self._prior: Any = (self.pseudocount + TINY) * (self.probs_.T > 0)

    def _check_shape(self, n_states: int) -> None:
        if self.probs_.shape != (shape := (n_states, len(self._alphabet))):
            raise ValueError(f"probs must have the shape {shape}, not {self.probs_.shape}.")

    def survey(self, X: Any) -> Statistics:
        """Count the symbols."""
        return count_symbols(one_column(X, self))

    def prepare(self, found: Statistics) -> None:
        """Settle the symbols. On a later batch of data, new ones join at the end."""
        if not self.pseudocount >= 0:
            raise ValueError(f"pseudocount cannot be negative, but it is {self.pseudocount}.")
        self.__dict__.setdefault("_prior", self.pseudocount + TINY)
        if self.symbols is None and self.probs_init is None:
            known = self._alphabet.numbers if "_alphabet" in vars(self) else {}
            new = in_order(found.keys() - known.keys())
            self._alphabet: Alphabet = Alphabet([*known, *new])
            if known and new:
                self.probs_ = np.pad(self.probs_, [(0, 0), (0, len(new))], constant_values=TINY)
        else:
            numbers = (
                range(np.atleast_2d(np.asarray(self.probs_init)).shape[1])
                if self.symbols is None
                else self.symbols
            )
            self._alphabet = Alphabet(numbers)
            if strangers := in_order(found.keys() - self._alphabet.numbers.keys()):
                raise ValueError(f"X holds {strangers[:5]}, which are not among the symbols.")
        if not len(self._alphabet):
            raise ValueError("X holds no symbols: every value is missing.")

    def encode(self, X: Any) -> Ints:
        """Give each symbol's number, and -1 for a missing or unknown one, in one column."""
        return self._alphabet.encode(one_column(X, self))[:, None]

    def initialize(self, X: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Start from the given values, or else from the frequencies, shaken at random."""
        if self.probs_init is None:
            counts = np.bincount(_codes(X) + 1, minlength=self._n_codes() + 1)[1:, None] + 1
            self.update({"counts": counts * rng.gamma(1.0, size=(len(counts), n_states))})
        else:
            self._adopt()
            self._check_shape(n_states)

    def features(self, X: Ints) -> Floats:
        """Give each symbol a corner of its own, or a random direction if there are many."""
        n = self.probs_.shape[1]
        corners = np.eye(n + 1, n) if n <= _MOST_FEATURES else None
        if corners is None:
            corners = np.random.default_rng(0).normal(size=(n + 1, _MOST_FEATURES))
        return corners.take(_codes(X), axis=0)

    def fit_labels(self, X: Ints, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Count by label, and mix in the overall frequencies so that no symbol is ruled out."""
        counts = self._count_labels(X, labels, n_states)
        counts += (counts.mean(axis=1, keepdims=True) + 0.1) / 20
        self.update({"counts": counts * (self._prior > 0)})

    def _count_labels(self, X: Ints, labels: Ints, n_states: int) -> Floats:
        codes, n = _codes(X), self.probs_.shape[1]
        cells = (codes * n_states + labels)[(codes >= 0) & (labels >= 0)]
        return np.bincount(cells, minlength=n * n_states).reshape(n, n_states).astype(float)

    @derived("probs_")
    def _log_table(self) -> Floats:
        """Give a row of log-probabilities for each symbol, and zeros for the number -1."""
        table = np.zeros((self.probs_.shape[1] + 1, len(self.probs_)))
        table[:-1] = log(self.probs_.T)
        return table

    def log_likelihood(self, X: Ints) -> Floats:
        """Give each symbol's log-probability in each state."""
        return look_up(self._log_table(), _codes(X))

    def statistics(self, X: Ints, weights: Floats) -> Statistics:
        """Give the weighted count of each symbol, of shape (n_symbols, n_states)."""
        if len(weights) != len(X):
            raise ValueError("X and weights must have the same number of rows.")
        return {"counts": tally(_codes(X), weights, self.probs_.shape[1])}

    def update(self, stats: Statistics) -> None:
        """Set the probabilities in proportion to the counts."""
        counts = stats["counts"] + self._prior
        counts /= np.einsum("sk->k", counts)
        self.probs_ = counts.T

    def log_prior(self) -> float:
        """Give the log-density of the pseudo-counts' prior, up to a constant."""
        logs = self._log_table()[:-1]
        if np.ndim(self._prior):
            return float((self._prior * np.maximum(logs, -1e3)).sum())
        return float(self._prior * total(logs.ravel()))

    def _state_arrays(self, n_states: int) -> list[str]:
        """Name the attributes whose first axis runs over the states."""
        return ["probs_"]

    def reorder(self, order: Ints) -> None:
        """Renumber the states."""
        super().reorder(order)
        self._prior = self._prior[:, order] if np.ndim(self._prior) else self._prior

    def n_states(self) -> int:
        """Give the number of states that the parameters have."""
        return len(self._fitted("probs_"))

    def _as_given(self) -> Self:
        """Give a copy whose arguments hold the present symbols and probabilities."""
        self.n_states()
        twin = super()._as_given()
        twin.symbols = self.symbols if self._alphabet.is_range else self.symbols_.tolist()
        return twin

    def _axes(self, states: Sequence[Any], columns: pd.Index) -> Axes:
        """Label the probabilities by the symbols."""
        return {"probs": [states, self.symbols_]}

    def _free_values(self) -> dict[str, int]:
        """Count the free probabilities."""
        return {"probs": int(np.count_nonzero(self.probs_)) - len(self.probs_)}

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        """Draw symbols, of shape (n_steps,)."""
        cumulative = in_rows(self.probs_[:, : len(self._alphabet)]).cumsum(axis=1)
        rows, uniforms = np.asarray(states, np.intp), rng.random(len(states))
        codes = draw(cumulative, rows, uniforms)
        return codes if self._alphabet.is_range else self.symbols_.take(codes)

    def marginals(self, X: pd.DataFrame) -> dict[Any, Any]:
        """Give the probabilities of the symbols."""
        columns = pd.Index(self.symbols_, tupleize_cols=False)
        return {X.columns[0]: pd.DataFrame(self.probs_[:, : len(columns)], columns=columns)}


def _codes(X: Array) -> Ints:
    """Flatten the numbers, which are floats when they have shared a table with measurements."""
    codes = X.reshape(-1)
    return codes if codes.dtype.kind == "i" else np.nan_to_num(codes, nan=-1).astype(np.intp)
