"""The estimator that samples a posterior."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from hmmkit import engine
from hmmkit.analysis import draws
from hmmkit.analysis.convergence import trouble
from hmmkit.analysis.forecast import Forecast
from hmmkit.analysis.pooling import PooledForecast, average, predictive
from hmmkit.analysis.summary import Summary
from hmmkit.chains.base import Chain
from hmmkit.checks import RandomState, check_count, check_level, generator
from hmmkit.data.sequences import Data, Sequences, Shaped, object_array
from hmmkit.emissions.base import Emission
from hmmkit.engine.arrays import Array, Floats
from hmmkit.estimators.hmm import HMM
from hmmkit.estimators.queries import Queries
from hmmkit.learning.bags import is_bag
from hmmkit.learning.bayes import gibbs
from hmmkit.model.constraints import Choice
from hmmkit.model.model import Inputs, Model

if TYPE_CHECKING:
    import xarray

_AVERAGED = 400  # Draws, evenly spread, that an answer for each step is averaged over.
_FORECAST_VALUES, _FEWEST_FORECASTS = 4_000_000, 10  # A long forecast takes fewer.
_UNROLLED = 1000  # Components for each state, where an emission reads its own past.
_MOST_CHAINS, _MOST_SWEEPS = 1000, 10_000_000
_TOL = 1e-6  # Of the fit from which the chains start.
_PASSED_ON = "emission n_states chain start n_init startprob_init transmat_init states fixed shared"


class BayesianHMM(Queries):
    """A hidden Markov model with a posterior over its parameters, sampled by MCMC.

    Priors are settings of the emission and the chain; those not given are weak, in the data's own
    units. State probabilities, scores, samples and forecasts are averaged over the draws. Best
    paths, streams, residuals, AIC and BIC are those of the posterior mean.

    Parameters
    ----------
    emission : Emission
    n_states : int or "auto", default=2
        "auto" is settled by the fit from which the chains start.
    n_draws : int, default=1000
        The draws that each chain keeps.
    n_chains : int, default=4
    n_warmup : int, default=200
        The draws that each chain discards first.
    chain, n_init, startprob_init, transmat_init, states, fixed, shared, random_state
        As in `HMM`.
    start : {"auto", "estimated", "stationary"}, default="auto"
        Unless they are stationary, the start probabilities have a uniform prior.
    n_jobs : int, optional
        Threads for the chains. The draws do not depend on their number.

    Attributes
    ----------
    draws_ : dict of ndarray
        For each parameter, its draws, of shape (n_chains, n_draws, ...).
    emission_, chain_, startprob_, transmat_, stationary_, states_
        As in `HMM`, at the posterior mean.
    converged_ : bool
        Whether every R-hat is below 1.05 and every effective sample size above 100.

    References
    ----------
    Scott (2002). Bayesian methods for hidden Markov models: recursive computing in the 21st
    century.
    """

    def __init__(
        self,
        emission: Emission,
        n_states: int | str = 2,
        *,
        n_draws: int = 1000,
        n_chains: int = 4,
        n_warmup: int = 200,
        chain: Chain | None = None,
        start: str = "auto",
        n_init: int | str = "auto",
        startprob_init: ArrayLike | None = None,
        transmat_init: ArrayLike | None = None,
        states: Sequence[Hashable] | None = None,
        fixed: Choice = None,
        shared: Choice = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self.emission = emission
        self.n_states = n_states
        self.n_draws = n_draws
        self.n_chains = n_chains
        self.n_warmup = n_warmup
        self.chain = chain
        self.start = start
        self.n_init = n_init
        self.startprob_init = startprob_init
        self.transmat_init = transmat_init
        self.states = states
        self.fixed = fixed
        self.shared = shared
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _plain(self) -> HMM:
        settings = {name: getattr(self, name) for name in _PASSED_ON.split()}
        return HMM(**settings, tol=_TOL, n_jobs=self.n_jobs)

    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the best fit, and sample the posterior from around it.

        Parameters
        ----------
        X : sequence or list of sequences
            A sequence has the shape (n_steps,) or (n_steps, n_features). NaN and None are missing.
        y : ignored

        Returns
        -------
        BayesianHMM
        """
        n_chains = check_count("n_chains", self.n_chains, 1, _MOST_CHAINS)
        shape = n_chains, check_count("n_draws", self.n_draws, 4, _MOST_SWEEPS)
        n_warmup = check_count("n_warmup", self.n_warmup, 0, _MOST_SWEEPS)
        if is_bag(X):
            raise TypeError("BayesianHMM needs its data in memory. Pass X.compute().")
        rng, best = generator(self.random_state), self._plain()
        best.random_state = rng
        sequences = best.fit(X, y)._read(X)
        batch = best._model.read(sequences).keep()
        model, self.draws_ = gibbs.sample(best._model, batch, shape, n_warmup, rng, self.n_jobs)
        self._keep(mean := draws.mean_model(model, self.draws_), best.state_names_)
        self._note_columns(sequences)
        if (message := trouble(draws.unwrapped(mean, self.draws_))) is not None:
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.converged_ = message is None
        return self

    def _as_hmm(self, model: Model) -> HMM:
        hmm = self._plain()
        hmm._keep(model, self.state_names_)
        hmm.__dict__.update((name, v) for name, v in vars(self).items() if name.endswith("_in_"))
        return hmm

    def _count(self) -> int:
        self._check_fitted()
        return self.draws_["startprob"][:, :, 0].size

    def _drawn(self, numbers: Sequence[int] | Array) -> Iterator[HMM]:
        for number in numbers:
            at = divmod(number, self.draws_["startprob"].shape[1])
            values = {name: each[at] for name, each in self.draws_.items()}
            yield self._as_hmm(draws.with_values(self._model, values))

    def models(self, n: int | None = None) -> Iterator[HMM]:
        """Yield each draw as a fitted `HMM`, or at most `n` that are evenly spread."""
        count = self._count()
        n = count if n is None else min(check_count("n", n), count)
        return self._drawn(np.arange(n) * count // n)

    def _each_inputs(self, sequences: Sequences, ended: bool = True) -> Iterator[Inputs]:
        batch = self._model.read(sequences).keep()
        return (hmm._model.inputs(batch, ended=ended) for hmm in self.models(_AVERAGED))

    def _posteriors(self, sequences: Sequences) -> Floats:
        return average(inputs.posteriors(self.n_jobs) for inputs in self._each_inputs(sequences))

    def predict(self, X: Data, *, method: str = "viterbi") -> Shaped:
        """Label each step with a state.

        Parameters
        ----------
        X : sequence or list of sequences
        method : {"viterbi", "posterior"}, default="viterbi"
            The most likely path at the posterior mean, or the most probable state of each step
            over the draws, where those make a possible path.

        Returns
        -------
        ndarray of shape (n_steps,)
        """
        if method == "posterior" and not is_bag(X):
            inputs = self._inputs(sequences := self._read(X))
            path = self._posteriors(sequences).argmax(axis=1)
            if np.isfinite(engine.log_likelihood(*inputs.restricted(path)[:4])).all():
                return sequences.per_step(self.states_.take(path), "state")
        return super().predict(X, method=method)

    def filter(self, X: Data) -> Shaped:
        """Give each state's probability given the observations so far, averaged over the draws.

        Returns
        -------
        ndarray of shape (n_steps, n_states)
        """
        if is_bag(X):
            return self._lazily("filter", X)
        each = self._each_inputs(sequences := self._read(X), ended=False)
        shares = average(i.collapse(engine.filtered(*i[:4], n_jobs=self.n_jobs)) for i in each)
        return sequences.per_step(shares, self.states_)

    def score_samples(self, X: Data) -> Shaped:
        """Give the posterior predictive log-density of each observation given those before it.

        Returns
        -------
        ndarray of shape (n_steps,)
        """
        if is_bag(X):
            return self._lazily("score_samples", X)
        each = self._each_inputs(sequences := self._read(X))
        densities = (engine.step_log_likelihood(*i[:4], n_jobs=self.n_jobs) for i in each)
        return sequences.per_step(predictive(densities, sequences.offsets), "log_density")

    def _totals(self, X: Data, y: Data = None) -> dict[str, float]:
        if is_bag(X):
            return super()._totals(X)
        sequences = self._read(X)
        if y is not None:
            sequences.check_length(y)
        each = self._each_inputs(sequences)
        total = average(
            (engine.log_likelihood(*i[:4], n_jobs=self.n_jobs) for i in each), logs=True
        ).sum()
        return {"log_likelihood": float(total), "n_steps": sequences.n_steps}

    def score(self, X: Data, y: Data = None) -> float:
        """Give the mean posterior predictive log-density of a step of `X`. `y` is ignored."""
        totals = self._totals(X, y)
        return totals["log_likelihood"] / totals["n_steps"]

    def _figures(self, X: Data) -> dict[str, float]:
        return self._as_hmm(self._model)._figures(X)

    def sample(
        self, n: int | None = None, random_state: RandomState = None, *, given: Data = None
    ) -> tuple[Shaped, Shaped]:
        """Draw as `HMM.sample` does, from one of the draws, picked at random."""
        rng = generator(self.random_state if random_state is None else random_state)
        return next(self._drawn(rng.integers(self._count(), size=1))).sample(n, rng, given=given)

    def sample_posterior(self, X: Data, n: int, random_state: RandomState = None) -> Array:
        """Draw `n` paths of one sequence, each under a draw of the parameters.

        Returns
        -------
        ndarray of shape (n, n_steps)
        """
        rng = generator(self.random_state if random_state is None else random_state)
        picked = rng.integers(self._count(), size=check_count("n", n))
        numbers, counts = np.unique(picked, return_counts=True)
        pairs = zip(self._drawn(numbers), counts.tolist(), strict=True)
        return rng.permutation(np.vstack([hmm.sample_posterior(X, k, rng) for hmm, k in pairs]))

    def forecast(self, X: Data, steps: int = 1, *, future: Data = None) -> Forecast:
        """Predict as `HMM.forecast` does, with the uncertainty of the parameters included."""
        size = check_count("steps", steps) * len(self.states_)
        size *= _UNROLLED if self.emission_.lookback else 1
        n = min(max(_FORECAST_VALUES // size, _FEWEST_FORECASTS), _AVERAGED)
        found = [hmm.forecast(X, steps, future=future) for hmm in self.models(n)]
        if isinstance(found[0], Forecast):
            return PooledForecast(found)
        return object_array([*map(PooledForecast, zip(*found, strict=True))])  # type: ignore[return-value]

    def summary(self, X: Data = None, *, errors: bool = True, level: float = 0.95) -> Summary:  # type: ignore[override]
        """Describe the posterior in tables.

        Parameters
        ----------
        X : sequence or list of sequences, optional
            Adds the likelihood, AIC and BIC of the posterior mean on these data.
        errors : bool, default=True
            Whether to add, to each posterior mean ``value``, its standard deviation ``std_error``,
            the credible interval from ``lower`` to ``upper``, ``r_hat``, and the effective sample
            sizes ``ess_bulk`` and ``ess_tail``.
        level : float, default=0.95
            Of the intervals, which have equal tails.

        Returns
        -------
        Summary
        """
        summary, rows = self._as_hmm(self._model).summary(X), draws.listed(self._model, self.draws_)
        more = draws.describe(rows, check_level(level)) if errors else {}
        return replace(summary, parameters=summary.parameters.assign(**more))

    def covariance(self, X: Data = None) -> pd.DataFrame:  # type: ignore[override]
        """Give the posterior covariance of the rows of ``summary().parameters``."""
        index, rows = (
            self.summary(X, errors=False).parameters.index,
            draws.listed(self._model, self.draws_),
        )
        return pd.DataFrame(np.cov(rows.reshape(-1, len(index)).T), index, index)

    def interval(  # type: ignore[override]
        self,
        X: Data | Callable[[HMM], ArrayLike],
        function: Callable[[HMM], ArrayLike] | None = None,
        level: float = 0.95,
    ) -> tuple[Floats, Floats]:
        """Give a credible interval, with equal tails, for any function of the model.

        Parameters
        ----------
        X : ignored
            `HMM.interval` needs it. Here ``interval(function)`` is enough.
        function : callable
            Takes a fitted `HMM`, and gives a number or an array. It is called for each draw, or
            for fewer if it gives very many values.
        level : float, default=0.95

        Returns
        -------
        lower, upper : float or ndarray
        """
        if not callable(chosen := X if function is None else function):
            raise TypeError("Call interval(function, level=0.95), with a function of a model.")
        check_level(level)
        first = np.array(chosen(next(self.models())), dtype=float)
        # A function of every step would otherwise take memory for each draw and step.
        most = max(_FORECAST_VALUES // max(first.size, 1), _AVERAGED // 2)
        return draws.ends(np.array([chosen(hmm) for hmm in self.models(most)], dtype=float), level)

    def to_arviz(self) -> "xarray.Dataset":
        """Give the draws as ArviZ's functions take them. This needs the ``arviz`` extra.

        Returns
        -------
        xarray.Dataset
            A variable for each parameter, over ``chain``, ``draw`` and its own labelled axes.
        """
        states, names = self.states_.tolist(), range(self.n_features_in_)
        columns = pd.Index(vars(self).get("feature_names_in_", names))
        return draws.as_dataset(self._model, self.draws_, states, columns)
