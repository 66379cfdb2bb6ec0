"""What the estimators share: their fitted state, their settings and their input checks."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from hmmkit import engine
from hmmkit.alphabet import Alphabet
from hmmkit.chains.base import Chain
from hmmkit.chains.markov import Markov
from hmmkit.checks import check_count
from hmmkit.data.sequences import Sequences
from hmmkit.data.tables import width
from hmmkit.emissions.base import Emission
from hmmkit.engine.arrays import Array, Floats, Ints
from hmmkit.learning.em import Climb
from hmmkit.model import Inputs, Model
from hmmkit.saved import Saved


def generator(random_state: Any) -> np.random.Generator:
    """Make a generator from None, a seed, a generator or scikit-learn's usual RandomState."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)


class Fitted(Saved, BaseEstimator):
    """An estimator that holds a model once it is fitted."""

    emission: Emission
    chain: Chain | None
    max_iter: int
    tol: float
    fixed: Any
    random_state: Any
    n_jobs: int | None
    emission_: Emission
    chain_: Chain
    _states: Alphabet

    def __sklearn_is_fitted__(self) -> bool:
        return "chain_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def set_params(self, **params: Any) -> Any:
        """Set constructor arguments; ``chain__stickiness`` and the like work without a chain."""
        if params.get("chain", self.chain) is None and any(k.startswith("chain__") for k in params):
            params["chain"] = Markov()
        return super().set_params(**params)

    def _check_fitted(self) -> None:
        if "chain_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    @property
    def _model(self) -> Model:
        self._check_fitted()
        return Model(self.chain_, self.emission_)

    @property
    def states_(self) -> Array:
        """The states' names, of shape (n_states,)."""
        self._check_fitted()
        return self._states.symbols

    @property
    def startprob_(self) -> Floats:
        """The probability of each first state, of shape (n_states,)."""
        return self._model.chain.startprob_

    @startprob_.setter
    def startprob_(self, values: Any) -> None:
        self._model.chain.assign("startprob", values)

    @property
    def transmat_(self) -> Any:
        """The probability of each move, of shape (n_states, n_states); an average if they vary."""
        return self._model.chain.transmat_

    @transmat_.setter
    def transmat_(self, values: Any) -> None:
        self._model.chain.assign("transmat", values)

    @property
    def stationary_(self) -> Floats:
        """The share of time spent in each state in the long run, of shape (n_states,)."""
        return engine.stationary(self.transmat_, self.startprob_)

    def _read(self, X: Any, y: Any = None) -> Sequences:
        """Pool the input of a fitted model, and check its columns."""
        self._check_fitted()
        sequences = Sequences(X)
        if y is not None:
            sequences.check_length(y)
        known = vars(self)
        n_features, names = known.get("n_features_in_"), known.get("feature_names_in_")
        given = None if names is None else sequences.columns
        if names is not None and given is not None and given.tolist() != names.tolist():
            raise ValueError(
                "The feature names should match those that were passed during fit, in the same "
                f"order: {names.tolist()}, not {given.tolist()}."
            )
        if n_features not in (None, found := width(sequences.rows)):
            hint = " Reshape your data to (n_steps, n_features)." if found == 1 else ""
            raise ValueError(
                f"X has {found} features, but {type(self).__name__} is expecting {n_features} "
                f"features as input.{hint}"
            )
        if names is not None and given is None and len(sequences.rows.shape) == 2:
            by_name = self.emission_.reads_names or self.chain_.covariate_columns() is not None
            if by_name or isinstance(sequences.rows, np.ndarray):
                sequences.rows = pd.DataFrame(sequences.table(), columns=names, copy=False)
        return sequences

    def _inputs(self, X: Any, *, ended: bool = True) -> tuple[Sequences, Inputs]:
        sequences, model = self._read(X), self._model
        return sequences, model.inputs(model.read(sequences), ended=ended)

    def _one(self, X: Any, *, ended: bool = True) -> tuple[Sequences, Inputs]:
        sequences, inputs = self._inputs(X, ended=ended)
        if len(sequences.offsets) > 2:
            raise ValueError("This takes one sequence, but X holds several.")
        return sequences, inputs

    def _named(self, path: Ints) -> Array:
        """Turn a path of the engine's states into the states' names."""
        states = self.chain_.states(path)
        return states if self._states.is_range else self._states.symbols.take(states)

    def _unfitted_model(self) -> Model:
        """Check the settings that all estimators have, and copy the emission and the chain."""
        check_count("max_iter", self.max_iter)
        if not self.tol >= 0:
            raise ValueError(f"tol cannot be negative, but it is {self.tol}.")
        if self.n_jobs == 0:
            raise ValueError("n_jobs cannot be 0.")
        if not isinstance(self.emission, Emission):
            raise TypeError(
                f"emission must be an Emission such as Gaussian(), not {self.emission!r}."
            )
        if not isinstance(self.chain, Chain | None):
            raise TypeError(f"chain must be a Chain such as Markov(), not {self.chain!r}.")
        return Model(Markov() if self.chain is None else clone(self.chain), clone(self.emission))

    def _climb(self, climb: Climb, n_steps: int) -> None:
        if self.tol:
            climb.run(self.max_iter, self.tol * n_steps)
        else:
            climb.run_plain(self.max_iter)

    def _keep(self, model: Model, states: Alphabet, sequences: Sequences | None) -> None:
        self.chain_, self.emission_, self._states = model.chain, model.emission, states
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if sequences is not None:
            self.n_features_in_ = width(sequences.rows)
            if (names := sequences.columns) is not None:
                self.feature_names_in_ = names

    def _report(self, climb: Climb) -> None:
        self.history_ = np.array(climb.history)
        self.n_iter_, self.converged_ = len(climb.history), climb.converged
        if self.tol and not climb.converged:
            message = f"EM did not converge in {self.max_iter} passes. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
