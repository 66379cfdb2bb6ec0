"""What the estimators share: their fitted state, their settings and their input checks."""

import warnings
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags

from hmmkit.alphabet import Alphabet
from hmmkit.chains.base import Chain
from hmmkit.chains.markov import Markov
from hmmkit.checks import RandomState, check_amount, check_count
from hmmkit.data.sequences import Data, Sequences
from hmmkit.emissions.base import Emission
from hmmkit.engine.arrays import Array, Floats
from hmmkit.estimators.callers import refuse_mangled_input
from hmmkit.learning import steps
from hmmkit.learning.bags import is_bag
from hmmkit.learning.em import Run
from hmmkit.learning.problem import Problem
from hmmkit.model.component import fresh
from hmmkit.model.constraints import Choice
from hmmkit.model.model import Model
from hmmkit.persistence.format import Saved


class SequenceEstimator(Saved, BaseEstimator):
    """An estimator that has named states once it is fitted, and remembers its input's columns."""

    random_state: RandomState
    n_jobs: int | None
    state_names_: Alphabet

    def __sklearn_is_fitted__(self) -> bool:
        return "state_names_" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        refuse_mangled_input()
        return tags

    def _check_fitted(self) -> None:
        if "state_names_" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    @property
    def states_(self) -> Array:
        """The states' names, of shape (n_states,)."""
        self._check_fitted()
        return self.state_names_.symbols

    def _needs_names(self) -> bool:
        """Tell whether columns are picked by name, so that an array must be given the names."""
        return False

    def _read(self, X: Data) -> Sequences:
        """Pool the input of a fitted model, and check its columns."""
        if "state_names_" not in (known := self.__dict__):
            self._check_fitted()
        if type(X) is not np.ndarray and is_bag(X):
            raise TypeError(
                "This method needs its sequences in memory, not in a Dask bag. Pass X.compute() "
                "or X.take(n), or call it on each sequence with X.map."
            )
        sequences = Sequences(X)
        n_features, names = known.get("n_features_in_"), known.get("feature_names_in_")
        given = None if names is None else sequences.columns
        if names is not None and given is not None and given.tolist() != names.tolist():
            raise ValueError(
                "The feature names should match those that were passed during fit, in the same "
                f"order: {names.tolist()}, not {given.tolist()}."
            )
        if n_features not in (None, found := sequences.n_columns):
            hint = " Reshape your data to (n_steps, n_features)." if found == 1 else ""
            raise ValueError(
                f"X has {found} features, but {type(self).__name__} is expecting {n_features} "
                f"features as input.{hint}"
            )
        if names is not None and given is None and len(sequences.rows.shape) == 2:
            sequences.names = names
            if self._needs_names():
                sequences.rows = pd.DataFrame(sequences.table(), copy=False).set_axis(names, axis=1)
        return sequences

    def _note_columns(self, sequences: Sequences) -> None:
        self.n_features_in_ = sequences.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if (
            names := sequences.names if sequences.columns is None else sequences.columns
        ) is not None:
            self.feature_names_in_ = names


class ModelEstimator(SequenceEstimator):
    """An estimator that holds a chain and an emission."""

    emission: Emission
    chain: Chain | None
    max_iter: int
    tol: float
    fixed: Choice
    shared: Choice
    emission_: Emission
    chain_: Chain

    def set_params(self, **params: object) -> Self:
        """Set constructor arguments; ``chain__stickiness`` and the like work without a chain."""
        if params.get("chain", self.chain) is None and any(k.startswith("chain__") for k in params):
            params["chain"] = Markov()
        super().set_params(**params)
        return self

    @property
    def _model(self) -> Model:
        self._check_fitted()
        return Model(self.chain_, self.emission_)

    @property
    def startprob_(self) -> Floats:
        """The probability of each first state, of shape (n_states,)."""
        return self._model.chain.startprob_

    @startprob_.setter
    def startprob_(self, values: ArrayLike) -> None:
        self._model.chain.assign("startprob", values)

    @property
    def transmat_(self) -> Floats:
        """The probability of each move, of shape (n_states, n_states); typical if they vary."""
        return self._model.chain.transmat_

    @transmat_.setter
    def transmat_(self, values: ArrayLike) -> None:
        self._model.chain.assign("transmat", values)

    @property
    def stationary_(self) -> Floats:
        """Each state's share of the time: in the long run, or with covariates in the data."""
        return self._model.chain.shares()

    def _needs_names(self) -> bool:
        return self.emission_.reads_names or self.chain_.columns is not None

    def _problem(self, names: Alphabet | None) -> Problem:
        """Check the settings that all estimators have, and copy the emission and the chain."""
        check_count("max_iter", self.max_iter)
        check_amount("tol", min(self.tol, 1e300))
        if self.n_jobs == 0:
            raise ValueError("n_jobs cannot be 0.")
        if not isinstance(self.emission, Emission):
            raise TypeError(
                f"emission must be an Emission such as Gaussian(), not {self.emission!r}."
            )
        if not (self.chain is None or isinstance(self.chain, Chain)):
            raise TypeError(f"chain must be a Chain such as Markov(), not {self.chain!r}.")
        model = Model(Markov() if self.chain is None else fresh(self.chain), fresh(self.emission))
        states = None if names is None else list(names.numbers)
        return Problem(model, states, self.fixed, self.shared, self.max_iter, self.tol, self.n_jobs)

    def _keep(self, model: Model, names: Alphabet) -> None:
        self.chain_, self.emission_, self.state_names_ = model.chain, model.emission, names

    def _keep_run(
        self, run: Run, names: Alphabet | None, sequences: Sequences, widen: bool
    ) -> None:
        model = run.finish()
        if widen:
            steps.widen_start(model, run.stats)
        self._keep(model, Alphabet(range(model.n_states)) if names is None else names)
        self._note_columns(sequences)
        self.history_ = np.array(run.history)
        self.n_iter_, self.converged_ = len(run.history), run.converged
        if self.tol and not run.converged:
            message = f"EM did not converge in {self.max_iter} passes. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
