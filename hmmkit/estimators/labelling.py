"""The questions that any model of a chain of labels answers."""

from abc import abstractmethod
from copy import deepcopy
from functools import partial

import numpy as np
import pandas as pd

from hmmkit import engine
from hmmkit.checks import RandomState, check_count, generator
from hmmkit.data.sequences import Data, Sequences, Shaped
from hmmkit.engine.arrays import Array, Floats, Ints
from hmmkit.estimators.base import SequenceEstimator
from hmmkit.learning.bags import for_each_partition, is_bag
from hmmkit.model.model import Inputs


class Labelling(SequenceEstimator):
    """The methods that label sequences.

    `X` is one sequence of shape (n_steps,) or (n_steps, n_features), or a list of them. Results
    for many sequences are a 1-D array of one result each, and a DataFrame gives a DataFrame.
    """

    @abstractmethod
    def _inputs(self, sequences: Sequences, ended: bool = True) -> Inputs:
        """Give the engine's arguments. The last states are constrained only if `ended`."""

    def _named(self, path: Ints, inputs: Inputs) -> Array:
        """Turn a path of the engine's states into the states' names."""
        states = path if inputs.labels is None else inputs.labels.take(path)
        return states if self.state_names_.is_range else self.state_names_.symbols.take(states)

    def _one(self, X: Data) -> tuple[Sequences, Inputs]:
        if len((sequences := self._read(X)).offsets) > 2:
            raise ValueError("This takes one sequence, but X holds several.")
        return sequences, self._inputs(sequences)

    def _lazily(self, method: str, bag: Data, /, **options: object) -> Shaped:
        return for_each_partition(partial(getattr(deepcopy(self), method), **options), bag)

    def predict(self, X: Data, *, method: str = "viterbi") -> Shaped:
        """Label each step with a state.

        Parameters
        ----------
        X : sequence or list of sequences
        method : {"viterbi", "posterior"}, default="viterbi"
            The most likely path, or the possible path with the most steps expected to be right.

        Returns
        -------
        ndarray of shape (n_steps,)
        """
        if type(X) is not np.ndarray and is_bag(X):
            return self._lazily("predict", X, method=method)
        inputs = self._inputs(sequences := self._read(X))
        return sequences.per_step(self._named(self._path(inputs, method), inputs), "state")

    def _path(self, inputs: Inputs, method: str) -> Ints:
        if method == "viterbi":
            return engine.viterbi(*inputs[:4], n_jobs=self.n_jobs)[1]
        if method == "posterior":
            return engine.posterior_path(*inputs[:4], labels=inputs.labels, n_jobs=self.n_jobs)
        raise ValueError(f'method must be "viterbi" or "posterior", not {method!r}.')

    def _posteriors(self, sequences: Sequences) -> Floats:
        return self._inputs(sequences).posteriors(self.n_jobs)

    def _baseline(self, inputs: Inputs) -> Floats | float:
        """Give what each sequence's path scores lack to be log-probabilities."""
        return 0.0

    def predict_proba(self, X: Data) -> Shaped:
        """Give each state's probability given the whole sequence.

        Returns
        -------
        ndarray of shape (n_steps, n_states)
        """
        if is_bag(X):
            return self._lazily("predict_proba", X)
        sequences = self._read(X)
        return sequences.per_step(self._posteriors(sequences), self.state_names_.symbols)

    def decode(self, X: Data) -> tuple[Shaped, Shaped]:
        """Find the most likely path.

        Returns
        -------
        log_probability : float
            Of the path together with the observations; for a CRF, given them.
        path : ndarray of shape (n_steps,)
        """
        inputs = self._inputs(sequences := self._read(X))
        scores, path = engine.viterbi(*inputs[:4], n_jobs=self.n_jobs)
        scores = sequences.per_sequence(scores - self._baseline(inputs))
        return scores, sequences.per_step(self._named(path, inputs), "state")

    def score_path(self, X: Data, states: Data) -> Shaped:
        """Give the log-probability of `states` of shape (n_steps,), as `decode` does."""
        inputs = self._inputs(sequences := self._read(X))
        path = self.state_names_.encode(names := sequences.aligned(states, "states"))
        if path.min() < 0:
            stranger = names.tolist()[path.argmin()]
            raise ValueError(f"{stranger!r} is not one of the states {self.states_.tolist()}.")
        if inputs.labels is None:
            scores = engine.path_log_probability(*inputs[:3], path, inputs.offsets)
        else:
            scores = engine.log_likelihood(*inputs.restricted(path)[:4], n_jobs=self.n_jobs)
        return sequences.per_sequence(scores - self._baseline(inputs))

    def n_best(self, X: Data, n: int) -> list[tuple[float, Shaped]]:
        """Find the `n` most likely paths of one sequence, or all that are possible if fewer.

        Returns
        -------
        list of (float, ndarray of shape (n_steps,))
            Each path's log-probability, as in `decode`, and its states; the best first.
        """
        sequences, inputs = self._one(X)
        scores, paths = engine.n_best(*inputs[:3], check_count("n", n))
        named = (sequences.per_step(self._named(path, inputs), "state") for path in paths)
        return list(zip((scores - self._baseline(inputs)).tolist(), named, strict=True))

    def sample_posterior(self, X: Data, n: int, random_state: RandomState = None) -> Array:
        """Draw `n` paths of one sequence, given its observations.

        Returns
        -------
        ndarray of shape (n, n_steps)
        """
        rng, inputs = (
            generator(self.random_state if random_state is None else random_state),
            self._one(X)[1],
        )
        return self._named(engine.sample_posterior(*inputs[:3], check_count("n", n), rng), inputs)

    def segments(self, X: Data, *, method: str = "viterbi") -> pd.DataFrame:
        """Give the labels of `predict` as a table with a row for each stay in a state.

        Returns
        -------
        DataFrame
            ``start`` and ``end`` are the first and last step, both included: index labels for
            pandas input, and otherwise positions from 0. Then come ``length``, ``state`` and
            ``confidence``, the state's mean probability over the stay. With many sequences,
            ``sequence`` comes first.
        """
        inputs = self._inputs(sequences := self._read(X))
        path, offsets, shares = (
            self._path(inputs, method),
            inputs.offsets,
            self._posteriors(sequences),
        )
        states = path if inputs.labels is None else inputs.labels.take(path)
        begins = np.union1d(np.flatnonzero(np.diff(states)) + 1, offsets[offsets < len(path)])
        lengths, index = np.diff(begins, append=len(path)), sequences.index
        table = {
            "start": index[begins].to_flat_index(),
            "end": index[begins + lengths - 1].to_flat_index(),
            "length": lengths,
            "state": self._named(path[begins], inputs),
            "confidence": np.add.reduceat(shares[np.arange(len(path)), states], begins) / lengths,
        }
        owners = {"sequence": offsets.searchsorted(begins, "right") - 1} if sequences.many else {}
        return pd.DataFrame(owners | table)
