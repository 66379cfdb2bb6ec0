"""The unsupervised estimator."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from hmmkit.alphabet import Alphabet
from hmmkit.chains.base import Chain
from hmmkit.chains.markov import Markov
from hmmkit.checks import check_count
from hmmkit.component import Statistics
from hmmkit.data.sequences import Sequences
from hmmkit.emissions.base import Emission
from hmmkit.estimators.queries import Queries
from hmmkit.fitted import generator
from hmmkit.learning.bags import BagData, is_bag
from hmmkit.learning.data import Data, LocalData
from hmmkit.learning.em import Climb
from hmmkit.learning.online import learn_online, remembered
from hmmkit.learning.ordering import in_standard_order
from hmmkit.learning.progress import Progress
from hmmkit.learning.search import Search
from hmmkit.model import Model

_SAMPLE_STEPS, _LARGEST_SAMPLE = 8000, 200_000
_FINAL_RACE = 13  # Passes over all the data before the finalists are compared.


class HMM(Queries):
    """A hidden Markov model, learned without labels.

    Unless starting values or constraints tell them apart, the states are ordered by the first
    modelled column in which they differ: by their means, or by their standard deviations if those
    differ more. Symbols count by their rank.

    Parameters
    ----------
    emission : Emission
        The distribution of an observation in each state, such as ``Gaussian()``.
    n_states : int, default=2
    chain : Chain, optional
        How states follow one another; by default ``Markov()``, which takes constraints and priors.
    start : {"auto", "estimated", "stationary"}, default="auto"
        The start probabilities. "estimated" is maximum likelihood, which after one sequence is
        certain of its first state. "auto" then adds one sequence that begins at a random step of
        the data, at a cost of under one nat. "stationary" ties them to the transitions.
    n_init : int or "auto", default="auto"
        The number of starts. "auto" tries more until several agree, and then tries to merge and
        split states; with given emission values it takes one start.
    max_iter : int, default=1000
        The most passes over the data for one start.
    tol : float, default=1e-8
        EM has converged when a round of three passes gains less than this for each observation.
        With 0, exactly `max_iter` passes of plain EM are taken.
    startprob_init : array of shape (n_states,), optional
    transmat_init : array or sparse matrix of shape (n_states, n_states), optional
        Starting values. Zeros stay zero.
    states : list of length n_states, optional
        Names for the states; 0, 1, ... by default.
    fixed : list of str, or dict, optional
        Parameters that keep their starting values, such as ``["transmat", "means"]``, or
        ``{"probs": ["fair"]}`` for some states only. "emission" stands for all of the emission's.
    warm_start : bool, default=False
        Whether `fit` continues from the present parameters.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        Threads. By default, large inputs use as many as joblib and threadpoolctl allow.

    Attributes
    ----------
    startprob_, stationary_, states_ : ndarray of shape (n_states,)
    transmat_ : ndarray of shape (n_states, n_states)
    emission_ : Emission
    chain_ : Chain
    history_ : ndarray of shape (n_iter_,)
        The log-likelihood plus the log-prior at each pass of the best start.
    n_iter_ : int
    converged_ : bool
    """

    # The statistics from which `partial_fit` goes on; given values have none.
    _online: Statistics | None = None

    def __init__(
        self,
        emission: Emission,
        n_states: int = 2,
        *,
        chain: Chain | None = None,
        start: str = "auto",
        n_init: int | str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-8,
        startprob_init: ArrayLike | None = None,
        transmat_init: Any = None,
        states: Sequence[Any] | None = None,
        fixed: Any = None,
        warm_start: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.emission = emission
        self.n_states = n_states
        self.chain = chain
        self.start = start
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.startprob_init = startprob_init
        self.transmat_init = transmat_init
        self.states = states
        self.fixed = fixed
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs

    @classmethod
    def from_params(
        cls, startprob: Any, transmat: Any, emission: Emission, states: Sequence[Any] | None = None
    ) -> Self:
        """Build a model that predicts at once, and whose `fit` refines the given values.

        Parameters
        ----------
        startprob : array of shape (n_states,), or "stationary"
        transmat : array or sparse matrix of shape (n_states, n_states)
        emission : Emission
            With values: from its own ``from_params``, or from a fitted model.
        states : list of length n_states, optional

        Returns
        -------
        HMM
        """
        if not np.ndim(transmat):
            raise ValueError("transmat must have the shape (n_states, n_states).")
        if isinstance(startprob, str) and startprob != "stationary":
            raise ValueError(f'startprob must be an array or "stationary", not {startprob!r}.')
        # Plain arrays and lists are what `load` admits.
        transmat = sparse.csr_array(transmat) if sparse.issparse(transmat) else np.array(transmat)
        states = states.tolist() if isinstance(states, pd.Index | pd.Series) else states
        start: dict[str, Any] = (
            {"start": startprob}
            if isinstance(startprob, str)
            else {"startprob_init": np.array(startprob)}
        )
        settings: dict[str, Any] = {"n_init": 1, "transmat_init": transmat, "states": states}
        n = emission.n_states()
        hmm = cls(emission._as_given(), np.shape(transmat)[0], **start, **settings)
        if n not in (None, hmm.n_states):
            raise ValueError(f"The emission has {n} states, but transmat has {hmm.n_states}.")
        names = hmm._state_names()
        hmm._keep(Model(hmm._plain_chain(names), deepcopy(hmm.emission)), names, None)
        return hmm

    def _state_names(self) -> Alphabet:
        n = check_count("n_states", self.n_states)
        names = Alphabet(range(n) if self.states is None else self.states, "states")
        if len(names) != n:
            raise ValueError(f"states has {len(names)} names, but n_states is {n}.")
        return names

    def _plain_chain(self, names: Alphabet) -> Markov:
        if self.start not in ("auto", "estimated", "stationary"):
            raise ValueError(
                f'start must be "auto", "estimated" or "stationary", not {self.start!r}.'
            )
        chain = Markov() if self.chain is None else self.chain.simplified()
        assert isinstance(chain, Markov)
        tied = self.start == "stationary"
        chain.setup(list(names.numbers), tied, self.startprob_init, self.transmat_init)
        return chain

    def fit(self, X: Any, y: Any = None, *, sequence_weight: ArrayLike | None = None) -> Self:
        """Learn the parameters by EM.

        Parameters
        ----------
        X : sequence, list of sequences, or dask.bag.Bag of sequences
            A sequence has the shape (n_steps,) or (n_steps, n_features). NaN and None are missing.
        y : ignored
        sequence_weight : array of shape (n_sequences,), optional
            A weight of 2 counts a sequence twice.

        Returns
        -------
        HMM
        """
        names, model = self._state_names(), self._unfitted_model()
        if model.emission.needs_labels:
            raise ValueError(f"{type(self.emission).__name__} learns from labels. Use HMMTagger.")
        if warm := self.warm_start and self.__sklearn_is_fitted__():
            model = self._resumed(model, names)
        data: Data
        if is_bag(X):
            data = BagData(model, X, sequence_weight, self.n_jobs)
            sequences = self._read(data.first.rows) if warm else data.first
        else:
            sequences = self._read(X) if warm else Sequences(X)
            sequences.check_length(y)
            data = LocalData(model, sequences, sequence_weight, self.n_jobs).settle()

        with Progress() as progress:
            expect = progress.watch(data.expect, "Fitting")
            starts = [(model, [])] if warm else self._starts(model, names, data, progress)
            climbs = [Climb(start, expect, history) for start, history in starts]
            for climb in climbs if len(climbs) > 1 else ():
                climb.run(min(self.max_iter, _FINAL_RACE), self.tol * data.n_steps)
            best = max(climbs, key=lambda climb: climb.objective)
            self._climb(best, data.n_steps)
        model = best.finish()
        if self.start == "auto":
            model.widen_start(best.stats)
        self._keep(model, names, sequences)
        self._online = {"stats": best.stats, "n_steps": data.n_steps}
        self._report(best)
        return self

    def _resumed(self, wanted: Model, names: Alphabet) -> Model:
        """Copy the fitted model to go on from it, unless the settings now ask for another."""
        model, tied = self._model.copy(), self.start == "stationary"
        alike = model.emission._same_form(wanted.emission) and model.chain._same_form(wanted.chain)
        if not alike or model.n_states != len(names) or model.chain.tied_ != tied:
            raise ValueError("A warm start cannot change the states, start, emission or chain.")
        model.hold(self.fixed, list(names.numbers))
        return model

    def _starts(
        self, model: Model, names: Alphabet, data: Data, progress: Progress
    ) -> Iterator[tuple[Model, list[float]]]:
        """Yield the models that are worth finishing on all the data, with their passes so far."""
        n, rng, states = len(names), generator(self.random_state), list(names.numbers)
        n_init = None if self.n_init == "auto" else check_count("n_init", self.n_init)
        markov, emission = self._plain_chain(names), model.emission
        plain, symmetric = Model(markov, emission), markov.is_symmetric()
        given = emission._is_given()
        if (given and n_init is None) or n == 1:
            n_init = 1
        sample = data.sample(max(emission._rows_to_begin(), 30 * n))
        emission._begin(sample.rows(), n, rng)
        if n_init != 1 or not given or sample.covariates is not None:
            anywhere = markov.first_ is None and markov.last_ is None
            # On too few steps for its parameters, the search would choose the best fit to noise.
            enough = min(20 * sum(a.size for a in emission.parameters().values()), _LARGEST_SAMPLE)
            sample = data.sample(max(_SAMPLE_STEPS, 1000 * n, enough), cut=anywhere)
        plain.hold(self.fixed, states, starting=True)
        if markov._held_share("transmat") and self.transmat_init is None:
            raise ValueError("To fix transmat, give its values with from_params or transmat_init.")

        found: list[tuple[Model, list[float]]] = [(plain, [])]
        if n_init != 1:
            keep_moves = self.transmat_init is not None
            search = Search(plain, n_init, keep_moves, self.max_iter, rng, progress, self.n_jobs)
            found = [(climb.model, climb.history) for climb in search.finalists(data, sample)]
        told_apart = (
            given or self.fixed or self.startprob_init is not None or self.transmat_init is not None
        )
        for start, history in found:
            if symmetric and not told_apart:
                start = in_standard_order(start, sample, rng)
            chain = deepcopy(model.chain)
            chain.initialize(start.chain, sample.covariate_rows())
            start = Model(chain, start.emission)
            start.hold(self.fixed, states)
            yield start, history

    def partial_fit(self, X: Any, y: Any = None, *, sequence_weight: Any = None) -> Self:
        """Learn from one more batch of sequences, by online EM, in constant memory.

        It goes on from any earlier fit or given values. Without those, the first batch is fitted
        in full, so it should show every state.

        Parameters
        ----------
        X : sequence or list of sequences
        y : ignored
        sequence_weight : array of shape (n_sequences,), optional

        Returns
        -------
        HMM
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sequence_weight=sequence_weight)
        sequences, model = self._read(X, y), self._model.copy()
        data = LocalData(model, sequences, sequence_weight, self.n_jobs).settle()
        model.hold(self.fixed, list(self._states.numbers))
        online = learn_online(model, data, self._online, self.start == "auto")
        self._keep(model, self._states, sequences)
        self._online = online
        return self

    def score(self, X: Any, y: Any = None) -> float:
        """Give the mean log-likelihood of a step of `X`. `y` is ignored."""
        totals = self._totals(X, y)
        return totals["log_likelihood"] / totals["n_steps"]

    def align(self, other: Queries, X: Any) -> Self:
        """Renumber and rename the states, in place, to match those of an earlier model.

        Parameters
        ----------
        other : HMM or HMMTagger
            Fitted, with as many states.
        X : sequence or list of sequences
            States are paired so that the two models agree on these data as much as they can.

        Returns
        -------
        HMM
        """
        if len(other.states_) != len(self.states_):
            raise ValueError("Only models with the same number of states can be aligned.")
        batch = self._model.read(self._read(X))
        theirs = other._model.posteriors(other._model.read(other._read(X)))
        _, order = linear_sum_assignment(theirs.T @ self._model.posteriors(batch), maximize=True)
        if (model := self._model.reordered(order, batch)) is None:
            raise TypeError(f"{type(self.emission_).__name__} must define reorder(order) for this.")
        model.hold(self.fixed, self.states_[order].tolist())
        self.chain_, self.emission_, self._states = model.chain, model.emission, other._states
        self._online = self._online and remembered(model, batch, self._online["n_steps"])
        return self
