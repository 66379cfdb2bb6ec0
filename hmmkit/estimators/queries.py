"""The questions that a fitted model answers."""

import math
from typing import Any, cast

import numpy as np
import pandas as pd

from hmmkit import engine
from hmmkit.analysis.forecast import Forecast, forecast
from hmmkit.analysis.residuals import residuals
from hmmkit.analysis.stream import Stream
from hmmkit.analysis.summary import Summary, summarise
from hmmkit.checks import check_count
from hmmkit.data.batch import chunks
from hmmkit.engine.arrays import Array, Ints
from hmmkit.fitted import Fitted, generator
from hmmkit.learning.bags import add_up, is_bag, on_bags
from hmmkit.model import Inputs


class Queries(Fitted):
    """The methods of a fitted model.

    `X` is one sequence of shape (n_steps,) or (n_steps, n_features), or a list of them. Results
    for many sequences are a 1-D array of one result each, and pandas input gives pandas output.
    """

    @on_bags
    def predict(self, X: Any, *, method: str = "viterbi") -> Any:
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
        sequences, inputs = self._inputs(X)
        return sequences.per_step(self._named(self._path(inputs, method)), "state")

    def _path(self, inputs: Inputs, method: str) -> Ints:
        if method == "viterbi":
            return engine.viterbi(*inputs, n_jobs=self.n_jobs)[1]
        if method == "posterior":
            return engine.posterior_path(*inputs, labels=self.chain_.labels_, n_jobs=self.n_jobs)
        raise ValueError(f'method must be "viterbi" or "posterior", not {method!r}.')

    def decode(self, X: Any) -> tuple[Any, Any]:
        """Find the most likely path.

        Returns
        -------
        log_probability : float
            Of the path together with the observations.
        path : ndarray of shape (n_steps,)
        """
        sequences, inputs = self._inputs(X)
        scores, path = engine.viterbi(*inputs, n_jobs=self.n_jobs)
        return sequences.per_sequence(scores), sequences.per_step(self._named(path), "state")

    def score_path(self, X: Any, states: Any) -> Any:
        """Give the joint log-probability of the observations and `states` of shape (n_steps,)."""
        sequences, inputs = self._inputs(X)
        path = self._states.encode(names := sequences.aligned(states, "states"))
        if path.min() < 0:
            stranger = names.tolist()[path.argmin()]
            raise ValueError(f"{stranger!r} is not one of the states {self.states_.tolist()}.")
        path = self.chain_.expand(path, inputs.offsets)
        return sequences.per_sequence(
            engine.path_log_probability(*inputs[:3], path, inputs.offsets)
        )

    @on_bags
    def predict_proba(self, X: Any) -> Any:
        """Give each state's probability given the whole sequence.

        Returns
        -------
        ndarray of shape (n_steps, n_states)
        """
        sequences, inputs = self._inputs(X)
        shares = self.chain_.collapse(engine.posteriors(*inputs, n_jobs=self.n_jobs))
        return sequences.per_step(shares, self._states.symbols)

    @on_bags
    def filter(self, X: Any) -> Any:
        """Give each state's probability given only the observations so far.

        Returns
        -------
        ndarray of shape (n_steps, n_states)
        """
        sequences, inputs = self._inputs(X, ended=False)
        shares = self.chain_.collapse(engine.filtered(*inputs, n_jobs=self.n_jobs))
        return sequences.per_step(shares, self._states.symbols)

    @on_bags
    def score_samples(self, X: Any) -> Any:
        """Give the log-density of each observation given those before it.

        Returns
        -------
        ndarray of shape (n_steps,)
        """
        sequences, inputs = self._inputs(X)
        densities = engine.step_log_likelihood(*inputs, n_jobs=self.n_jobs)
        return sequences.per_step(densities, "log_density")

    def _totals(self, X: Any, y: Any = None) -> dict[str, float]:
        if is_bag(X):
            return cast(dict[str, float], add_up(self._totals, X))
        sequences, inputs = self._inputs(X)
        sequences.check_length(y)
        totals = engine.log_likelihood(*inputs, n_jobs=self.n_jobs)
        return {"log_likelihood": float(totals.sum()), "n_steps": sequences.n_steps}

    def log_likelihood(self, X: Any) -> float:
        """Give the log-probability of all the observations; -inf if they are impossible."""
        return self._totals(X)["log_likelihood"]

    def n_parameters(self) -> int:
        """Count the free parameters: those that are not fixed, tied or forbidden."""
        return self._model.chain.n_parameters() + self.emission_.n_parameters()

    def _figures(self, X: Any) -> dict[str, float]:
        batch, n_observed = self._model.read(self._read(X)), 0
        for steps in chunks(batch.n_steps, len(self._states)):
            n_observed += self.emission_.log_likelihood(batch.observations[steps]).any(axis=1).sum()
        total, count = self.log_likelihood(X), self.n_parameters()
        aic, bic = (cost * count - 2 * total for cost in (2, math.log(max(n_observed, 1))))
        return {"log_likelihood": total, "n_parameters": count, "aic": aic, "bic": bic}

    def aic(self, X: Any) -> float:
        """Give Akaike's information criterion on `X`. Lower is better."""
        return self._figures(X)["aic"]

    def bic(self, X: Any) -> float:
        """Give the Bayesian information criterion on the observed steps of `X`. Lower is better."""
        return self._figures(X)["bic"]

    def sample(self, n: int, random_state: Any = None) -> tuple[Any, Array]:
        """Draw a sequence of `n` steps. Without `random_state`, the estimator's own is used.

        Returns
        -------
        X : ndarray of shape (n, n_features), or (n,) for symbols
        states : ndarray of shape (n,)
        """
        model, n = self._model, check_count("n", n, 0)
        if model.chain.covariate_columns() is not None:
            raise ValueError("A chain with covariates cannot be sampled: it does not model them.")
        rng = generator(self.random_state if random_state is None else random_state)
        path = engine.sample_states(*model.chain.trellis(None, np.array((0, n))), n, rng)
        X = model.emission.sample(model.chain.states(path), rng)
        if isinstance(X, np.ndarray) and hasattr(self, "feature_names_in_"):
            X = pd.DataFrame(X, columns=self.feature_names_in_).infer_objects()
        return X, self._named(path)

    def n_best(self, X: Any, n: int) -> list[tuple[float, Any]]:
        """Find the `n` most likely paths of one sequence, or all that are possible if fewer.

        Returns
        -------
        list of (float, ndarray of shape (n_steps,))
            Each path's joint log-probability and its states, the best first.
        """
        sequences, inputs = self._one(X)
        scores, paths = engine.n_best(*inputs[:3], check_count("n", n))
        named = (sequences.per_step(self._named(path), "state") for path in paths)
        return list(zip(scores.tolist(), named, strict=True))

    def sample_posterior(self, X: Any, n: int, random_state: Any = None) -> Array:
        """Draw `n` paths of one sequence, given its observations.

        Returns
        -------
        ndarray of shape (n, n_steps)
        """
        rng = generator(self.random_state if random_state is None else random_state)
        return self._named(engine.sample_posterior(*self._one(X)[1][:3], check_count("n", n), rng))

    def segments(self, X: Any, *, method: str = "viterbi") -> pd.DataFrame:
        """Give the labels of `predict` as a table with a row for each stay in a state.

        Returns
        -------
        DataFrame
            ``start`` and ``end`` are the first and last step, both included: index labels for
            pandas input, and otherwise positions from 0. Then come ``length``, ``state`` and
            ``confidence``, the state's mean probability over the stay. With many sequences,
            ``sequence`` comes first.
        """
        sequences, inputs = self._inputs(X)
        path, offsets = self._path(inputs, method), inputs.offsets
        states = self.chain_.states(path)
        shares = self.chain_.collapse(engine.posteriors(*inputs, n_jobs=self.n_jobs))
        begins = np.union1d(np.flatnonzero(np.diff(states)) + 1, offsets[offsets < len(path)])
        lengths, index = np.diff(begins, append=len(path)), sequences.index()
        confidence = np.add.reduceat(shares[np.arange(len(path)), states], begins) / lengths
        table = {
            "start": index[begins].to_flat_index(),
            "end": index[begins + lengths - 1].to_flat_index(),
            "length": lengths,
            "state": self._named(path[begins]),
            "confidence": confidence,
        }
        owners = {"sequence": offsets.searchsorted(begins, "right") - 1} if sequences.many else {}
        return pd.DataFrame(owners | table)

    def forecast(self, X: Any, steps: int = 1, *, future: Any = None) -> Forecast:
        """Predict the states and observations that follow a sequence.

        Parameters
        ----------
        X : sequence or list of sequences
        steps : int, default=1
        future : sequence of shape (steps, n_features), optional
            Rows like those of `X` that hold the coming covariates or regression inputs.

        Returns
        -------
        Forecast
        """
        return cast(Forecast, forecast(self, X, check_count("steps", steps), future))

    def residuals(self, X: Any, random_state: Any = None) -> Any:
        """Give pseudo-residuals, which are standard normal if the model is right.

        Each is the normal quantile of a value's rank in its one-step forecast. A discrete value
        takes a random rank within its step, drawn from `random_state`.

        Returns
        -------
        ndarray of shape (n_steps, n_modelled_columns)
        """
        return residuals(self, X, generator(random_state))

    def stream(self, lag: int = 0) -> Stream:
        """Begin a sequence whose observations arrive one at a time.

        Parameters
        ----------
        lag : int, default=0
            How many steps back `Stream.smoothed` looks.

        Returns
        -------
        Stream
        """
        return Stream(self, check_count("lag", lag, 0))

    def summary(self, X: Any = None, *, errors: bool = False) -> Summary:
        """Describe the model in tables.

        Parameters
        ----------
        X : sequence or list of sequences, optional
            Adds the likelihood, AIC and BIC on these data.
        errors : bool, default=False
            Adds standard errors and 95% intervals. `X` must then be the data of the fit.

        Returns
        -------
        Summary
        """
        return summarise(self, X, {} if X is None else self._figures(X), errors)
