"""The questions that a fitted model answers."""

import math
from collections.abc import Callable
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hmmkit import engine
from hmmkit.analysis.forecast import Forecast, forecast
from hmmkit.analysis.residuals import residuals
from hmmkit.analysis.simulation import simulate
from hmmkit.analysis.stream import Stream
from hmmkit.analysis.summary import Summary, summarise
from hmmkit.analysis.uncertainty import Uncertainty
from hmmkit.checks import RandomState, check_count, check_level, generator
from hmmkit.data.batch import chunks
from hmmkit.data.sequences import Data, Sequences, Shaped
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.estimators.base import ModelEstimator
from hmmkit.estimators.labelling import Labelling
from hmmkit.learning.bags import add_up, is_bag
from hmmkit.learning.data import check_weights
from hmmkit.model.model import Inputs, Model

_MOST_AHEAD = 1_000_000


class Queries(ModelEstimator, Labelling):
    """The further methods of a model that describes the observations too."""

    def _inputs(self, sequences: Sequences, ended: bool = True) -> Inputs:
        model = Model(self.chain_, self.emission_)
        return model.inputs(model.read(sequences), ended=ended)

    def filter(self, X: Data) -> Shaped:
        """Give each state's probability given only the observations so far.

        Returns
        -------
        ndarray of shape (n_steps, n_states)
        """
        if is_bag(X):
            return self._lazily("filter", X)
        inputs = self._inputs(sequences := self._read(X), ended=False)
        shares = inputs.collapse(engine.filtered(*inputs[:4], n_jobs=self.n_jobs))
        return sequences.per_step(shares, self.state_names_.symbols)

    def score_samples(self, X: Data) -> Shaped:
        """Give the log-density of each observation given those before it.

        Returns
        -------
        ndarray of shape (n_steps,)
        """
        if is_bag(X):
            return self._lazily("score_samples", X)
        inputs = self._inputs(sequences := self._read(X))
        densities = engine.step_log_likelihood(*inputs[:4], n_jobs=self.n_jobs)
        return sequences.per_step(densities, "log_density")

    def _totals(self, X: Data, y: Data = None) -> dict[str, float]:
        if is_bag(X):
            return dict(add_up(self._totals, X))
        sequences = self._read(X)
        if y is not None:
            sequences.check_length(y)
        totals = engine.log_likelihood(*self._inputs(sequences)[:4], n_jobs=self.n_jobs)
        return {"log_likelihood": float(np.add.reduce(totals)), "n_steps": sequences.n_steps}

    def log_likelihood(self, X: Data) -> float:
        """Give the log-probability of all the observations; -inf if they are impossible."""
        return self._totals(X)["log_likelihood"]

    def n_parameters(self) -> int:
        """Count the free parameters: those that are not fixed, tied or forbidden."""
        return self._model.n_parameters()

    def _counts(self, X: Data) -> dict[str, float]:
        """Add to the totals the number of steps at which something was observed."""
        batch, n_observed = self._model.read(self._read(X)), 0
        for steps in chunks(batch.n_steps, len(self.state_names_)):
            scores = self.emission_.log_likelihood(batch.observations[steps])
            n_observed += int(np.count_nonzero(np.einsum("tk->t", np.abs(scores))))
        return self._totals(X) | {"n_observed": n_observed}

    def _figures(self, X: Data) -> dict[str, float]:
        found, count = (
            add_up(self._counts, X) if is_bag(X) else self._counts(X),
            self.n_parameters(),
        )
        total, n_observed = found["log_likelihood"], found["n_observed"]
        aic, bic = (cost * count - 2 * total for cost in (2, math.log(max(n_observed, 1))))
        return {"log_likelihood": total, "n_parameters": count, "aic": aic, "bic": bic}

    def aic(self, X: Data) -> float:
        """Give Akaike's information criterion on `X`. Lower is better."""
        return self._figures(X)["aic"]

    def bic(self, X: Data) -> float:
        """Give the Bayesian information criterion on the observed steps of `X`. Lower is better."""
        return self._figures(X)["bic"]

    def sample(
        self, n: int | None = None, random_state: RandomState = None, *, given: Data = None
    ) -> tuple[Shaped, Shaped]:
        """Draw a sequence. Without `random_state`, the estimator's own is used.

        Parameters
        ----------
        n : int, optional
            The number of steps, unless rows are `given`.
        random_state : int, Generator or RandomState, optional
        given : sequence or list of sequences, optional
            Rows like those of `X`, whose inputs, covariates and times are kept. The modelled
            columns are drawn, and a DataFrame may leave them out.

        Returns
        -------
        X : ndarray of shape (n, n_features), or (n,) for symbols; or shaped as `given`
        states : ndarray of shape (n,)
        """
        if (n is None) == (given is None):
            raise ValueError("Give either the number of steps or given=, the rows to fill in.")
        rng = generator(self.random_state if random_state is None else random_state)
        return simulate(self, n if n is None else check_count("n", n, 0), given, rng)

    def forecast(self, X: Data, steps: int = 1, *, future: Data = None) -> Forecast:
        """Predict the states and observations that follow a sequence.

        Parameters
        ----------
        X : sequence or list of sequences
        steps : int, default=1
            How far to look ahead. `future` sets this to its number of rows.
        future : DataFrame, dict, Series, Index or array of shape (steps, n_features), optional
            The coming times, covariates or regression inputs; a list of those for many sequences.
            A DataFrame, a dict of columns or a named Series may leave out the modelled columns,
            but none that the chain reads. An array has NaN for them. An Index holds times.

        Returns
        -------
        Forecast
        """
        return forecast(self, X, check_count("steps", steps, 1, _MOST_AHEAD), future)

    def residuals(self, X: Data, random_state: RandomState = None) -> Shaped:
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

    def _known_states(self, sequences: Sequences, y: Data) -> Ints | None:
        """Give the states that the fit was told, with -1 for the unknown ones."""
        return None

    def _uncertainty(self, X: Data, y: Data, weights: ArrayLike | None) -> Uncertainty[Self]:
        batch = self._model.read(sequences := self._read(X)).keep()
        batch.labels = self._known_states(sequences, y)
        batch.weights = check_weights(weights, len(sequences.offsets) - 1)
        return Uncertainty(self, batch)

    def summary(
        self,
        X: Data = None,
        y: Data = None,
        *,
        errors: bool = False,
        sequence_weight: ArrayLike | None = None,
    ) -> Summary:
        """Describe the model in tables.

        Parameters
        ----------
        X : sequence or list of sequences, optional
            Adds the likelihood, AIC and BIC on these data.
        y : labels, optional
        errors : bool, default=False
            Adds standard errors and 95% intervals. `X`, `y` and `sequence_weight` must then be
            those of the fit, as in `covariance`.
        sequence_weight : array of shape (n_sequences,), optional

        Returns
        -------
        Summary
        """
        if X is None and errors:
            raise ValueError("Standard errors need the data: pass the X of the fit.")
        figures = {} if X is None else self._figures(X)
        uncertainty = self._uncertainty(X, y, sequence_weight) if errors else None
        return summarise(self, X, figures, uncertainty)

    def covariance(
        self, X: Data, y: Data = None, *, sequence_weight: ArrayLike | None = None
    ) -> pd.DataFrame:
        """Give the covariance of the parameters' estimates, from the observed information.

        Parameters
        ----------
        X : sequence or list of sequences
            The data of the fit.
        y : labels, optional
            Those of a tagger's fit. Without them, as many labels are drawn from the tagger's
            posterior, which gives about the same result if the model is right.
        sequence_weight : array of shape (n_sequences,), optional
            Those of the fit.

        Returns
        -------
        DataFrame
            Its rows and its columns are those of ``summary().parameters``. It is NaN for a value
            that is fixed, on the edge of its range, or not determined by the data.
        """
        covariance = self._uncertainty(X, y, sequence_weight).covariance()
        index = self.summary(X).parameters.index
        return pd.DataFrame(covariance, index, index)

    def interval(
        self,
        X: Data,
        function: Callable[[Self], ArrayLike],
        level: float = 0.95,
        *,
        y: Data = None,
        sequence_weight: ArrayLike | None = None,
    ) -> tuple[Floats, Floats]:
        """Give a confidence interval for any function of the fitted model.

        Parameters
        ----------
        X : sequence or list of sequences
            The data of the fit.
        function : callable
            Takes a model like this one, and gives a number or an array.
        level : float, default=0.95
        y, sequence_weight : optional
            As in `covariance`.

        Returns
        -------
        lower, upper : float or ndarray
            Each is a value that `function` takes, so the interval stays within its range.
            They are NaN where the data do not determine it. A parameter on the edge of its range
            counts as known.
        """
        return self._uncertainty(X, y, sequence_weight).interval(function, check_level(level))
