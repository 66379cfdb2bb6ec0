"""The supervised estimator."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmkit.alphabet import Alphabet, count_symbols, in_order
from hmmkit.chains.base import Chain
from hmmkit.chains.markov import Markov
from hmmkit.data.sequences import Sequences
from hmmkit.emissions.base import Emission
from hmmkit.engine import ImpossibleSequenceError
from hmmkit.engine.arrays import Array
from hmmkit.estimators.metrics import known_labels
from hmmkit.estimators.queries import Queries
from hmmkit.fitted import generator
from hmmkit.learning.data import LocalData
from hmmkit.learning.em import Climb
from hmmkit.learning.labelled import Labelled, count_moves
from hmmkit.learning.progress import Progress
from hmmkit.model import Model


class HMMTagger(Queries):
    """A hidden Markov model whose states are the labels that it is trained on.

    It is not a ``ClassifierMixin``, since stratified folds would shred a time series.

    Parameters
    ----------
    emission : Emission
    chain : Chain, optional
        By default ``Markov()``. ``SecondOrder()`` suits text.
    max_iter : int, default=1000
    tol : float, default=1e-8
        As in `HMM`. EM serves unknown labels, and emissions without a closed-form fit.
    fixed : list of str, or dict, optional
        Parameters that keep their starting values, which are rough estimates from the labelled
        steps. They are named as in `HMM`.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        Threads. By default, large inputs use as many as joblib and threadpoolctl allow.

    Attributes
    ----------
    classes_ : ndarray of shape (n_states,)
        The sorted labels. The other attributes are those of `HMM`, in this order of states.
    """

    def __init__(
        self,
        emission: Emission,
        *,
        chain: Chain | None = None,
        max_iter: int = 1000,
        tol: float = 1e-8,
        fixed: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.emission = emission
        self.chain = chain
        self.max_iter = max_iter
        self.tol = tol
        self.fixed = fixed
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @property
    def classes_(self) -> Array:
        """The labels, of shape (n_states,)."""
        return self.states_

    def fit(self, X: Any, y: Any, *, sequence_weight: ArrayLike | None = None) -> Self:
        """Learn the parameters from labelled sequences.

        Parameters
        ----------
        X : sequence or list of sequences
        y : labels of shape (n_steps,), or a list of those
            None or NaN marks an unknown label; EM then learns from those steps too.
        sequence_weight : array of shape (n_sequences,), optional
            A weight of 2 counts a sequence twice.

        Returns
        -------
        HMMTagger
        """
        if y is None:
            raise ValueError("HMMTagger requires y to be passed, but the target y is None.")
        model, sequences, rng = self._unfitted_model(), Sequences(X), generator(self.random_state)
        labels = sequences.aligned(y)
        if labels.dtype.kind == "f" and np.isinf(labels).any():
            raise ValueError("y holds infinity, which is not a label.")
        if not (n := len(names := Alphabet(in_order(count_symbols(labels))))):
            raise ValueError("y holds no labels. To learn without any, use HMM.")
        data = LocalData(model, sequences, sequence_weight, self.n_jobs)
        data.batch.labels = names.encode(labels)
        batch = data.settle().batch
        assert batch.labels is not None

        sample = data.sample(model.emission._rows_to_begin())
        model.emission._begin(sample.rows(), n, rng)
        model.emission.fit_labels(batch.rows(), batch.labels, n, rng)
        plain = model.chain.simplified()
        assert isinstance(plain, Markov)
        plain.setup(list(names.numbers), tied=False)
        # Scattered labels may never be neighbours, so they also vote on how long states last.
        known = batch.labels[batch.labels >= 0]
        stays = np.eye(n) * (known[1:] == known[:-1]).sum() * (len(known) < batch.n_steps) / n
        plain.guess(count_moves(batch.labels, n, batch)["moves"] + stays + 0.1)
        covariates = data.sample(10_000).covariate_rows()
        model = Model(deepcopy(model.chain), model.emission)
        model.chain.initialize(plain, covariates)
        model.hold(self.fixed, list(names.numbers))

        countable = len(known) == batch.n_steps and covariates is None
        with Progress() as progress:
            expect = Labelled(model, batch) if countable else data.expect
            try:
                climb = Climb(model, progress.watch(expect, "Fitting"))
            except ImpossibleSequenceError as error:
                raise ValueError(
                    f"The labels break a constraint of {model.chain}. {error}"
                ) from error
            self._climb(climb, batch.n_steps)
        model = climb.finish()
        model.widen_start(climb.stats)
        self._keep(model, names, sequences)
        self._report(climb)
        return self

    def score(self, X: Any, y: Any) -> float:
        """Give the share of the known labels in `y` that `predict` gets right."""
        sequences, inputs = self._inputs(X)
        labels = sequences.aligned(y)
        known = known_labels(labels)
        predicted = self.chain_.states(self._path(inputs, "viterbi"))
        return float((predicted == self._states.encode(labels))[known].mean())
