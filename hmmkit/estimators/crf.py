"""The conditional random field."""

from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hmmkit import engine
from hmmkit.checks import RandomState, generator
from hmmkit.data.sequences import Data, Sequences
from hmmkit.engine.arrays import Floats
from hmmkit.estimators.tagger import Allowed, Supervised
from hmmkit.features.design import NamedDesign, Steps, TableDesign
from hmmkit.learning.crf import adagrad, lbfgs, weights
from hmmkit.learning.crf.objective import Problem, Targets
from hmmkit.learning.data import _check_weights
from hmmkit.model.model import Inputs
from hmmkit.schemes import Grammar

_MOST_SCORES = 1 << 20  # More than these are worked out a block at a time.


class CRFTagger(Supervised):
    """A linear-chain conditional random field."""

    def __init__(
        self,
        algorithm: str = "auto",
        *,
        c1: float = 0.0,
        c2: float | None = None,
        max_iterations: int | None = None,
        tol: float = 1e-7,
        learning_rate: float = 0.2,
        dropout: float = 0.3,
        margin: float = 1.0,
        allowed: Allowed = "auto",
        all_possible_states: bool = True,
        all_possible_transitions: bool = True,
        verbose: bool | None = None,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.algorithm = algorithm
        self.c1 = c1
        self.c2 = c2
        self.max_iterations = max_iterations
        self.tol = tol
        self.learning_rate = learning_rate
        self.dropout = dropout
        self.margin = margin
        self.allowed = allowed
        self.all_possible_states = all_possible_states
        self.all_possible_transitions = all_possible_transitions
        self.verbose = verbose
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, *, sequence_weight: ArrayLike | None = None) -> Self:
        """Learn the weights from labelled sequences."""
        steps = Steps(X, lists=y is not None and not Sequences(y, "y", check=False).many)
        labels, names = self._labels(steps, y)
        grammar = self._grammar(names, path := names.encode(labels), steps.offsets)
        path = self._legal(names, path, steps.offsets, grammar)
        design, rows = (NamedDesign if steps.is_named else TableDesign)(steps).learn(steps)
        n, w = len(names), _check_weights(sequence_weight, len(steps.offsets) - 1)
        offsets = np.unique(steps.offsets)
        w = np.ones(len(offsets) - 1) if w is None else w[np.diff(steps.offsets) > 0]
        problem = Problem(
            rows,
            Targets(path, offsets, w),
            grammar,
            weights.zeros(rows.shape[1], n),
            np.zeros((n, n)),
            self.c1,
            self.c2 or 0.0,
            None,
            np.ones((n, n), bool),
            self.n_jobs,
        )
        history: list[float] = []
        if self.algorithm == "lbfgs" or not steps.is_named:
            lbfgs.train(problem, self.max_iterations or 500, self.tol, history.append)
        else:
            settings = adagrad.Settings(
                self.max_iterations or 10, self.learning_rate, self.dropout, self.margin
            )
            memory = adagrad.Memory(weights.zeros(rows.shape[1], n), np.zeros((n, n)))
            adagrad.train(problem, settings, memory, generator(self.random_state), history.append)
        self.design_, self.weights_, self.transitions_ = design, problem.table, problem.transitions
        self.first_, self.allowed_, self.last_ = grammar
        self.state_names_, self.history_ = names, np.array(history)
        return self

    def _pool(self, X: Data) -> Steps:
        return Steps(X, self.design_.lists)

    def _read(self, X):
        self._check_fitted()
        return self._pool(X)

    def _scores(self, steps: Steps, at: slice) -> Floats:
        n = len(self.state_names_)
        blocks = [
            weights.product(rows, self.weights_, n) for rows in self.design_.blocks(steps, at)
        ]
        scores = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        Grammar(self.first_, self.allowed_, self.last_).close(scores, steps.offsets - at.start)
        return scores

    def _inputs(self, sequences: Sequences, ended: bool = True) -> Inputs:
        shape = sequences.n_steps, len(self.state_names_)
        scores = engine.Lazy(shape, partial(self._scores, sequences))
        moves = engine.Transitions(np.where(self.allowed_, self.transitions_, -np.inf), log=True)
        loglik = scores if shape[0] * shape[1] > _MOST_SCORES else scores[0 : shape[0]]
        return Inputs(self.first_.astype(float), moves, loglik, sequences.offsets)

    def _baseline(self, inputs: Inputs) -> Floats:
        return engine.log_likelihood(*inputs[:4], n_jobs=self.n_jobs)
