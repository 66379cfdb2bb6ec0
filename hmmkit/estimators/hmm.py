"""The unsupervised estimator."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from hmmkit.alphabet import Alphabet
from hmmkit.chains.base import Chain
from hmmkit.checks import RandomState, check_count, generator
from hmmkit.data.sequences import Data, Sequences, ambiguity
from hmmkit.emissions.base import Emission
from hmmkit.emissions.starting import is_given
from hmmkit.estimators.queries import Queries
from hmmkit.learning import online
from hmmkit.learning.bags import BagData, is_bag
from hmmkit.learning.data import LocalData
from hmmkit.learning.fit import fit, resume
from hmmkit.learning.problem import MOST_LEARNED_STATES, Problem
from hmmkit.model.component import Statistics, same_form, set_n_states
from hmmkit.model.constraints import Choice
from hmmkit.model.model import Model

_MOST_STATES, _MOST_STARTS = 1_000_000, 10_000
# More states than this need so many steps each, or the search would take long to fit noise.
_FEW_STATES, _STEPS_PER_STATE = 128, 20
_FEW_COLUMNS = 5  # Many lists that are no longer than this are as likely to be rows.


class HMM(Queries):
    """A hidden Markov model, learned without labels.

    Unless starting values or constraints tell them apart, the states are ordered by the first
    modelled column in which they differ: by their means, or by their standard deviations if those
    differ more. Symbols count by their rank.

    Parameters
    ----------
    emission : Emission
        The distribution of an observation in each state, such as ``Gaussian()``.
    n_states : int or "auto", default=2
        "auto" grows and prunes the states in one search, by BIC.
    chain : Chain, optional
        How states follow one another; by default ``Markov()``, which takes constraints and priors.
    start : {"auto", "estimated", "stationary"}, default="auto"
        The start probabilities. "estimated" is maximum likelihood, which after one sequence is
        certain of its first state. "auto" then adds one sequence that begins at a random step of
        the data, at a cost of under one nat. "stationary" ties them to the transitions.
    n_init : int or "auto", default="auto"
        The number of starts. "auto" tries more until several agree, and merges and splits
        states. Only complete starting values that tell all states apart skip this.
    max_iter : int, default=1000
        The most passes over the data for one start.
    tol : float, default=1e-8
        EM has converged when a round of three passes gains less than this for each observation.
        With 0, exactly `max_iter` passes of plain EM are taken.
    startprob_init : array of shape (n_states,), optional
    transmat_init : array or sparse matrix of shape (n_states, n_states), optional
        Starting values. Zeros stay zero and, as in all starting values, NaN is unknown.
    states : list of length n_states, optional
        Names for the states; 0, 1, ... by default.
    fixed : list of str, or dict, optional
        Parameters that keep their starting values, such as ``["transmat", "means"]``, or
        ``{"probs": ["fair"]}`` for some states only. "emission" stands for all of the emission's.
        Single entries are tuples, as in ``{"transmat": [("a", "b")]}``, or a boolean array.
    shared : list of str, or dict, optional
        Parameters that have one value for all states, such as ``["covariances"]``, or one for
        each listed group, as in ``{"means": [["a", "c"]]}``.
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
    history_ : ndarray of shape (n_iter,)
        The log-likelihood plus the log-prior at each pass of the best start.
    n_iter_ : int
    converged_ : bool
    """

    # The statistics from which `partial_fit` goes on; given values have none.
    running_statistics_: Statistics | None = None

    def __init__(
        self,
        emission: Emission,
        n_states: int | str = 2,
        *,
        chain: Chain | None = None,
        start: str = "auto",
        n_init: int | str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-8,
        startprob_init: ArrayLike | None = None,
        transmat_init: ArrayLike | None = None,
        states: Sequence[Hashable] | None = None,
        fixed: Choice = None,
        shared: Choice = None,
        warm_start: bool = False,
        random_state: RandomState = None,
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
        self.shared = shared
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs

    @classmethod
    def from_params(
        cls,
        startprob: ArrayLike,
        transmat: ArrayLike,
        emission: Emission,
        states: Sequence[Hashable] | None = None,
        *,
        chain: Chain | None = None,
    ) -> Self:
        """Build a model that predicts at once, and whose `fit` refines the given values.

        Parameters
        ----------
        startprob : array of shape (n_states,), or "stationary"
        transmat : array or sparse matrix of shape (n_states, n_states)
        emission : Emission
            With values: from its own ``from_params``, or from a fitted model.
        states : list of length n_states, optional
        chain : Chain, optional
            It takes its values from its ``*_init`` settings, and those that it lacks from
            `transmat`, which may be None if it lacks none.

        Returns
        -------
        HMM
        """
        if isinstance(startprob, str) and startprob != "stationary":
            raise ValueError(f'startprob must be an array or "stationary", not {startprob!r}.')
        if not np.ndim(transmat) and (transmat is not None or chain is None):
            raise ValueError("transmat must have the shape (n_states, n_states).")
        n = emission.n_states()
        size = np.shape(transmat)[0] if transmat is not None else n or len(np.atleast_1d(startprob))
        if n not in (None, size):
            raise ValueError(f"The emission has {n} states, but transmat has {size}.")
        set_n_states(emission := emission.twin(), size)
        hmm = cls(emission.as_given(), size, chain=chain)
        hmm.states = states.tolist() if isinstance(states, pd.Index | pd.Series) else states
        if transmat is not None:
            hmm.transmat_init = (
                sparse.csr_array(transmat) if sparse.issparse(transmat) else np.array(transmat)
            )
        if isinstance(startprob, str):
            hmm.start = startprob
        else:
            hmm.startprob_init = np.array(startprob)
        problem, names = hmm._settings()
        model = problem.refined(Model(problem.plain_chain(size), hmm.emission.twin()), None)
        hmm._keep(model, names or Alphabet(range(size)))
        return hmm

    def _settings(self) -> tuple[Problem, Alphabet | None]:
        """Check the settings. The states have no names yet if their number is to be found."""
        if self.start not in ("auto", "estimated", "stationary"):
            raise ValueError(
                f'start must be "auto", "estimated" or "stationary", not {self.start!r}.'
            )
        names = None
        if self.n_states != "auto":
            n = check_count("n_states", self.n_states, 1, _MOST_STATES)
            names = Alphabet(range(n) if self.states is None else self.states, "states")
            if len(names) != n:
                raise ValueError(f"states has {len(names)} names, but n_states is {n}.")
        problem = self._problem(names)
        problem.start, problem.startprob_init = self.start, self.startprob_init
        problem.transmat_init = self.transmat_init
        if self.n_init != "auto":
            problem.n_init = check_count("n_init", self.n_init, 1, _MOST_STARTS)
        if names is None:
            self._check_auto(problem)
        return problem, names

    def _check_auto(self, problem: Problem) -> None:
        values = self.get_params().items()
        sized = [n for n, v in values if v is not None and n.endswith("_init") and n != "n_init"]
        sized += ["states"] * (self.states is not None) + ["n_init"] * (self.n_init != "auto")
        sized += ["emission"] * problem.model.emission.keeps_values_
        if sized:
            raise ValueError(f'n_states="auto" cannot be combined with {sized[0]}.')

    def fit(self, X: Data, y: Data = None, *, sequence_weight: ArrayLike | None = None) -> Self:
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
        problem, names = self._settings()
        if problem.model.emission.needs_labels:
            raise ValueError(f"{type(self.emission).__name__} learns from labels. Use HMMTagger.")
        if warm := self.warm_start and self.__sklearn_is_fitted__():
            problem = self._resumed(problem)
        data: BagData | LocalData
        if is_bag(X):
            data = BagData(problem.model, X, sequence_weight, self.n_jobs)
            sequences = self._read(data.first.rows) if warm else data.first
        else:
            sequences = self._read(X) if warm else Sequences(X)
            if y is not None:
                sequences.check_length(y)
            if sequences.many and not warm:
                self._check_sequences(sequences)
            data = LocalData(problem.model, sequences, sequence_weight, self.n_jobs).settle()
        if (
            names is not None
            and len(names) > _FEW_STATES
            and not (warm or is_given(problem.model.emission))
        ):
            most = min(max(data.n_steps // _STEPS_PER_STATE, _FEW_STATES), MOST_LEARNED_STATES)
            check_count(f"For {data.n_steps:,} steps, n_states", len(names), 1, most)
        run = resume(problem, data) if warm else fit(problem, data, generator(self.random_state))
        self._keep_run(run, names, sequences, widen=self.start == "auto")
        self.running_statistics_ = {"stats": run.stats, "n_steps": data.n_steps}
        return self

    def _check_sequences(self, sequences: Sequences) -> None:
        """Refuse many short sequences that are more likely the rows of one."""
        lengths = np.diff(sequences.offsets)
        if len(lengths) > 1 and lengths.max() == 1 and self.n_states != 1:
            raise ValueError(
                "Each sequence in X has one step, so no transition can be learned. If these are "
                "the rows of one sequence, pass np.array(X) or np.concatenate(X)."
            )
        short = lengths.min() == lengths.max() <= min(_FEW_COLUMNS, len(lengths) / 10)
        lists = short and type(next(iter(sequences.given))) is list and sequences.n_columns == 1
        if lists and not hasattr(self.emission, "symbols") and sequences.rows.dtype.kind in "iub":
            raise ambiguity("X", "equally short lists of numbers")

    def _resumed(self, wanted: Problem) -> Problem:
        """Go on from a copy of the fitted model, unless the settings now ask for another."""
        model, tied = self._model.copy(), self.start == "stationary"
        alike = same_form(model.emission, wanted.model.emission) and same_form(
            model.chain, wanted.model.chain
        )
        if (
            not alike
            or len(wanted.names(model.n_states)) != model.n_states
            or model.chain.tied_ != tied
        ):
            raise ValueError("A warm start cannot change the states, start, emission or chain.")
        return replace(wanted, model=model)

    def partial_fit(
        self, X: Data, y: Data = None, *, sequence_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from one more batch of sequences, by online EM, in constant memory.

        It goes on from any earlier fit or given values. A state's given values give way to the
        data over its first 500 steps, or 50 for each of its parameters. Without either, the first
        batch is fitted in full, so it should show every state.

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
        sequences, model = self._read(X), self._model.copy()
        sequences.check_length(y)
        data = LocalData(model, sequences, sequence_weight, self.n_jobs).settle()
        self._problem(self.state_names_).constrain(model, given_only=False)
        memory = online.learn_online(model, data, self.running_statistics_, self.start == "auto")
        self._keep(model, self.state_names_)
        self._note_columns(sequences)
        self.running_statistics_ = memory
        return self

    def score(self, X: Data, y: Data = None) -> float:
        """Give the mean log-likelihood of a step of `X`. `y` is ignored."""
        totals = self._totals(X, y)
        return totals["log_likelihood"] / totals["n_steps"]

    def align(self, other: Queries, X: Data) -> Self:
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
        self._keep(model, other.state_names_)
        if self.running_statistics_ is not None:
            self.running_statistics_ = online.renumbered(
                self.running_statistics_, model, batch, order
            )
        return self
