"""The supervised estimator."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from hmmkit.alphabet import Alphabet, count_symbols, in_order
from hmmkit.chains.base import Chain
from hmmkit.chains.markov import Markov
from hmmkit.checks import RandomState, generator
from hmmkit.data.sequences import Data, Sequences
from hmmkit.emissions.base import Emission
from hmmkit.engine.arrays import Array, Ints
from hmmkit.estimators.labelling import Labelling
from hmmkit.estimators.metrics import known_labels
from hmmkit.estimators.queries import Queries
from hmmkit.features.dicts import StepError
from hmmkit.learning.data import LocalData
from hmmkit.learning.fit import fit
from hmmkit.learning.problem import MOST_LEARNED_STATES
from hmmkit.model.component import fresh
from hmmkit.model.constraints import Choice
from hmmkit.schemes import Grammar, count_pairs, find_grammar, respelled

Allowed = str | Iterable[Sequence[Hashable]] | Markov | None

_FEW_LEVELS = 20  # More fractions than this are measurements, unless each is repeated often.


class Supervised(Labelling):
    """An estimator whose states are the labels that it is trained on."""

    allowed: Allowed = "auto"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @property
    def classes_(self) -> Array:
        """The labels, of shape (n_states,)."""
        return self.states_

    def _labels(self, sequences: Sequences, y: Data) -> tuple[Array, Alphabet]:
        """Pool the labels, and find the distinct ones."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        labels = sequences.aligned(y)
        if labels.dtype.kind == "f" and np.isinf(labels).any():
            raise ValueError("y holds infinity, which is not a label.")
        if not (counts := count_symbols(labels)):
            raise ValueError("y holds no labels. To learn without any, use HMM.")
        fractions = sum(isinstance(label, float) for label in counts)
        if (
            fractions > max(_FEW_LEVELS, len(labels) / _FEW_LEVELS)
            or len(counts) > MOST_LEARNED_STATES
        ):
            raise ValueError(
                f"y has {len(counts):,} different values, so it looks continuous. Labels are "
                f"classes, up to {MOST_LEARNED_STATES:,} of them. Bin it, as pandas.qcut does."
            )
        return labels, Alphabet(in_order(counts))

    def _grammar(self, names: Alphabet, pairs: Ints) -> Grammar:
        """Give the rules that `allowed` asks for."""
        states = list(names.numbers)
        if self._follows_scheme():
            return find_grammar(states, pairs)
        given = self.allowed if isinstance(self.allowed, Markov) else Markov(self.allowed)
        chain = given.setup(states)
        masks = zip(
            (chain.first_, chain.allowed_, chain.last_), Grammar.free(len(names)), strict=True
        )
        return Grammar(*(free if mask is None else mask for mask, free in masks))

    def _follows_scheme(self) -> bool:
        return isinstance(self.allowed, str) and self.allowed == "auto"

    def _legal(self, names: Alphabet, path: Ints, offsets: Ints, grammar: Grammar) -> Ints:
        """Give the training path as its scheme spells it, or refuse what `allowed` forbids."""
        if self._follows_scheme():
            return respelled(list(names.numbers), path, offsets, grammar)
        if (faults := grammar.faults(path, offsets)).any():
            problem = f"allowed forbids the label {list(names.numbers)[path[faults.argmax()]]!r}."
            raise StepError(problem, int(faults.argmax())).locate(offsets)
        return path

    def score(self, X: Data, y: Data) -> float:
        """Give the share of the known labels in `y` that `predict` gets right."""
        inputs = self._inputs(sequences := self._read(X))
        known = known_labels(labels := sequences.aligned(y))
        path = self._path(inputs, "viterbi")
        states = path if inputs.labels is None else inputs.labels[path]
        return float((states == self.state_names_.encode(labels))[known].mean())


class HMMTagger(Supervised, Queries):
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
    allowed : "auto", None, list of pairs of labels, boolean array or Markov, default="auto"
        The moves that can happen, as in `CRFTagger`. "auto" follows the labels' scheme, such as
        BIO, unless the chain has constraints of its own.
    fixed : list of str, or dict, optional
        Parameters that keep their starting values, which are rough estimates from the labelled
        steps. They are named as in `HMM`.
    shared : list of str, or dict, optional
        As in `HMM`.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        Threads. By default, large inputs use as many as joblib and threadpoolctl allow.

    Attributes
    ----------
    classes_ : ndarray of shape (n_states,)
        The sorted labels. The other attributes are those of `HMM`, in this order of states.
    labelled_share_ : float
        The share of the training steps whose label was known.
    """

    labelled_share_ = 1.0

    def __init__(
        self,
        emission: Emission,
        *,
        chain: Chain | None = None,
        max_iter: int = 1000,
        tol: float = 1e-8,
        allowed: Allowed = "auto",
        fixed: Choice = None,
        shared: Choice = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self.emission = emission
        self.chain = chain
        self.max_iter = max_iter
        self.tol = tol
        self.allowed = allowed
        self.fixed = fixed
        self.shared = shared
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, *, sequence_weight: ArrayLike | None = None) -> Self:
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
        labels, names = self._labels(sequences := Sequences(X), y)
        problem = self._problem(names)
        path = self._constrain(problem.model.chain, names, names.encode(labels), sequences.offsets)
        data = LocalData(problem.model, sequences, sequence_weight, self.n_jobs)
        data.batch.labels = path
        run = fit(problem, data.settle(), generator(self.random_state), data.batch)
        self._keep_run(run, names, sequences, widen=True)
        self.labelled_share_ = float(np.mean(path >= 0))
        return self

    def _known_states(self, sequences: Sequences, y: Data) -> Ints:
        """Give the numbers of the labels, or without them as many drawn from the posterior."""
        names, rng = self.state_names_, generator(0)
        if y is None:
            each = sequences.given if sequences.many else [sequences.given]
            drawn = [self.sample_posterior(X, 1, rng)[0] for X in each if np.shape(X)[0]]
            path = names.encode(np.concatenate(drawn))
            return np.where(rng.random(len(path)) < self.labelled_share_, path, -1)
        path = names.encode(sequences.aligned(y))
        return self._constrain(self._problem(names).model.chain, names, path, sequences.offsets)

    def _constrain(self, chain: Chain, names: Alphabet, path: Ints, offsets: Ints) -> Ints:
        """Give a fresh chain the rules that `allowed` asks for, and give the path to train on."""
        base = Markov() if chain.base is None else chain.base
        if any(getattr(base, name, True) is not None for name in ("allowed", "first", "last")):
            if not (self.allowed is None or self._follows_scheme()):
                raise ValueError("Give constraints to either the chain or allowed, not both.")
            return path
        grammar = self._grammar(names, count_pairs(path, offsets, len(names)))
        if grammar.is_free():
            return path
        if base is not chain:
            chain.base = base = fresh(base)  # The user's own must not change.
        base.allowed = grammar.moves
        base.first, base.last = (
            None if mask.all() else names.symbols[mask].tolist()
            for mask in (grammar.first, grammar.last)
        )
        return self._legal(names, path, offsets, grammar)
