"""Observations that are symbols."""

from collections.abc import Hashable, Iterable
from typing import Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from hmmkit.alphabet import Alphabet, count_symbols, in_order
from hmmkit.data.clustering import embed
from hmmkit.data.tables import Table
from hmmkit.emissions import starting
from hmmkit.emissions.base import Emission, Marginal
from hmmkit.emissions.lookup import draw, look_up, tally
from hmmkit.engine.arrays import Array, Floats, Ints, in_rows, log
from hmmkit.model.component import TINY, Labels, Statistics
from hmmkit.model.domains import simplex_gradient
from hmmkit.model.memo import derived
from hmmkit.model.parameter import Parameter
from hmmkit.model.priors import draw_probabilities, read_pseudocount

_FEW_SYMBOLS, _MOST_FEATURES = 16, 32


def one_column(X: Table, owner: object) -> Array:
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

    learns = (Parameter("probs", ("state", "symbol"), "simplex"),)
    # The prior is one pseudo-count, or one for each symbol and state if some are forbidden.
    keeps = {"alphabet_": (), "prior_": ("symbol", "state")}
    probs_: Floats
    prior_: Floats | float
    initial_rows = 10_000
    nanoseconds = 0.5

    def __init__(
        self,
        symbols: Iterable[Hashable] | None = None,
        *,
        pseudocount: float = 0.0,
        probs_init: ArrayLike | None = None,
    ) -> None:
        self.symbols = symbols
        self.pseudocount = pseudocount
        self.probs_init = probs_init

    @classmethod
    def from_params(cls, probs: ArrayLike, symbols: Iterable[Hashable] | None = None) -> Self:
        """Build from `probs` of shape (n_states, n_symbols); `symbols` are 0, 1, ... by default."""
        emission = cls(symbols, probs_init=probs)
        emission.prepare({})
        emission.probs_ = np.ones((len(np.atleast_2d(probs)), len(emission.alphabet_)))
        return emission.adopt_given()

    @property
    def symbols_(self) -> Array:
        """The symbols, in the order of the columns of `probs_`."""
        return self.alphabet_.symbols

    def _n_codes(self) -> int:
        return len(self.alphabet_)

    def adopt_given(self) -> Self:
        """Also forbid the symbols whose given probability is zero."""
        super().adopt_given()
        if self.probs_init is not None and not self.probs_.all():
            self.prior_ = np.where(self.probs_.T > 0, self.pseudocount + TINY, 0.0)
        return self

    def survey(self, X: Table) -> Statistics:
        """Count the symbols."""
        return cast(Statistics, count_symbols(one_column(X, self)))

    def prepare(self, found: Statistics) -> None:
        """Settle the symbols. On a later batch of data, new ones join at the end."""
        read_pseudocount(self.pseudocount)
        self.__dict__.setdefault("prior_", self.pseudocount + TINY)
        if self.symbols is None and self.probs_init is None:
            known = self.alphabet_.numbers if "alphabet_" in vars(self) else {}
            new = in_order(found.keys() - known.keys())
            self.alphabet_: Alphabet = Alphabet([*known, *new])
            if known and new:
                self.probs_ = np.pad(self.probs_, [(0, 0), (0, len(new))], constant_values=TINY)
        else:
            numbers = (
                range(np.atleast_2d(np.asarray(self.probs_init)).shape[1])
                if self.symbols is None
                else self.symbols
            )
            self.alphabet_ = Alphabet(numbers)
            if strangers := in_order(found.keys() - self.alphabet_.numbers.keys()):
                raise ValueError(f"X holds {strangers[:5]}, which are not among the symbols.")
        if not len(self.alphabet_):
            raise ValueError("X holds no symbols: every value is missing.")

    def encode(self, X: Table) -> Ints:
        """Give each symbol's number, and -1 for a missing or unknown one, in one column."""
        return self.alphabet_.encode(one_column(X, self))[:, None]

    def initialize(self, X: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Start from the frequencies, shaken at random."""
        if starting.is_given(self):
            self.probs_ = np.ones((n_states, self._n_codes()))
            return
        counts = np.bincount(X.reshape(-1) + 1, minlength=self._n_codes() + 1)[1:, None] + 1
        self.update({"counts": counts * rng.gamma(1.0, size=(len(counts), n_states))})

    def features(self, X: Ints) -> Floats:
        """Give each symbol a corner of its own or, if there are many, a place by its neighbours."""
        (n_states, n), codes = self.probs_.shape, X.reshape(-1)
        if n <= _FEW_SYMBOLS:
            return np.eye(n + 1, n).take(codes, axis=0)
        return embed(codes % (n + 1), n + 1, min(n_states + 1, _MOST_FEATURES)).take(codes, axis=0)

    def fit_labels(self, X: Ints, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Count by label, and mix in the overall frequencies so that no symbol is ruled out."""
        counts = self._count_labels(X, labels, n_states)
        counts += (counts.mean(axis=1, keepdims=True) + 0.1) / 20
        self.maximize({"counts": counts * np.greater(self.prior_, 0)})

    def _count_labels(self, X: Ints, labels: Ints, n_states: int) -> Floats:
        codes, n = X.reshape(-1), self.probs_.shape[1]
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
        return look_up(self._log_table(), X.reshape(-1))

    def statistics(self, X: Ints, weights: Floats) -> Statistics:
        """Give the weighted count of each symbol, of shape (n_symbols, n_states)."""
        if len(weights) != len(X):
            raise ValueError("X and weights must have the same number of rows.")
        return {"counts": tally(X.reshape(-1), weights, self.probs_.shape[1])}

    def solves_constraints(self) -> bool:
        """Tell that it does, by pooling counts and sharing out what the fixed entries leave."""
        return True

    def update(self, stats: Statistics) -> None:
        """Set the probabilities in proportion to the counts."""
        counts = stats["counts"] + self.prior_
        if self.ties_:
            counts = self.pooled("probs", counts.T).T
        counts /= np.ones(len(counts)) @ counts
        self.probs_ = counts.T

    def draw(self, stats: Statistics, rng: np.random.Generator) -> None:
        """Draw the probabilities from their Dirichlet posterior."""
        draw_probabilities(self, "probs", (stats["counts"] + self.prior_).T, rng)

    def expected_gradient(self, X: Ints, weights: Floats) -> dict[str, Floats]:
        """Differentiate by the probabilities, from the counts."""
        counts = self.statistics(X, weights)["counts"].T
        return {"probs": simplex_gradient(self.probs_, counts, self.held_.get("probs"))}

    def log_prior(self) -> float:
        """Give the log-density of the pseudo-counts' prior, up to a constant."""
        logs = self._log_table()[:-1]
        if isinstance(self.prior_, np.ndarray):
            return float(np.vdot(self.prior_, np.maximum(logs, -1e3)))
        return float(self.prior_ * np.add.reduce(logs, axis=None))

    def as_given(self) -> Self:
        """Give a copy whose arguments hold the present symbols and probabilities."""
        twin = super().as_given()
        twin.symbols = self.symbols if self.alphabet_.is_range else self.symbols_.tolist()
        return twin

    def axis_labels(self, columns: pd.Index) -> dict[str, Labels]:
        """Label the probabilities by the symbols."""
        return {"symbol": self.symbols_}

    def sample(self, states: Ints, rng: np.random.Generator) -> Array:
        """Draw symbols, of shape (n_steps,)."""
        cumulative = in_rows(self.probs_[:, : len(self.alphabet_)]).cumsum(axis=1)
        rows, uniforms = np.asarray(states, np.intp), rng.random(len(states))
        codes = draw(cumulative, rows, uniforms)
        return codes if self.alphabet_.is_range else self.symbols_.take(codes)

    def marginals(self, X: pd.DataFrame) -> dict[Hashable, Marginal]:
        """Give the probabilities of the symbols."""
        columns = pd.Index(self.symbols_, tupleize_cols=False)
        return {X.columns[0]: pd.DataFrame(self.probs_[:, : len(columns)], columns=columns)}
