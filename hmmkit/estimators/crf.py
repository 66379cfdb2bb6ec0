"""The conditional random field."""

import sys
import warnings
from collections.abc import Hashable, Iterable
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from hmmkit import engine
from hmmkit.alphabet import Alphabet, in_order
from hmmkit.checks import RandomState, check_amount, check_count, generator
from hmmkit.data.sequences import Data, Sequences, Shaped
from hmmkit.engine.arrays import Array, Floats, Ints
from hmmkit.estimators.tagger import Allowed, Supervised
from hmmkit.features.design import NamedDesign, TableDesign
from hmmkit.features.steps import Steps, are_named
from hmmkit.learning.crf import adagrad, defaults, lbfgs, weights
from hmmkit.learning.crf.field import Field
from hmmkit.learning.crf.objective import Problem
from hmmkit.learning.data import check_weights
from hmmkit.model.model import Inputs
from hmmkit.schemes import count_pairs

_MOST_SCORES = 1 << 20  # More than these are worked out a block at a time.
_PATIENCE = 2.0  # Seconds before the progress bar appears


class CRFTagger(Supervised):
    """A linear-chain conditional random field.

    A step is a dict or a list of strings, with the meaning that CRFsuite gives them; a token
    described by `TokenFeatures`; or a row of an array, DataFrame or sparse matrix. Dense columns
    are standardised, a missing number counts as its column's mean, and text columns are
    categories. A feature that was not seen in training is ignored.

    Parameters
    ----------
    algorithm : {"auto", "adagrad", "lbfgs"}, default="auto"
        "adagrad" learns from small batches, and "lbfgs" finds the exact optimum. "auto" takes the
        first for many indicators, as in text, and the second for measurements and small problems.
    c1 : float, default=0
    c2 : float, optional
        The loss is minus the log-likelihood, plus `c1` times the weights' absolute sum, plus `c2`
        times their sum of squares. By default `c2` is 0.1 for "lbfgs", and 0 for "adagrad".
    max_iterations : int, optional
        Passes over the data. By default "adagrad" takes 10, or more on a small corpus, and "lbfgs"
        up to 1000.
    tol : float, default=1e-7
        "lbfgs" stops when a pass lowers the loss by less than this share.
    learning_rate : float, default=0.25
    dropout, margin : float, optional
        For "adagrad": the share of features hidden at each pass, and the lead by which a true
        label should win, which is up to four times as wide for a rare label. By default they grow
        with the number of indicators at a step, to 0.3 and 2.
    allowed : "auto", None, list of pairs of labels, boolean array or Markov, default="auto"
        The moves that can be predicted. "auto" follows the labels' scheme, if it is BIO, IOB1,
        BIOES, BILOU or BMES. ``Markov(pairs, first=..., last=...)`` also constrains the ends.
    all_possible_states, all_possible_transitions : bool, optional
        Whether a feature has weights for labels that it was not seen with, and a label for those
        that never followed it. True by default, but false as in CRFsuite if `algorithm` is "lbfgs"
        and the features are named.
    verbose : bool, optional
        Whether to show a progress bar. By default a long fit does, on a terminal or in a notebook.
    random_state : int, Generator or RandomState, default=0
    n_jobs : int, optional
        Threads. The results do not depend on them.

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
    coef_ : ndarray of shape (n_features, n_labels)
    features_ : list of str
        The names of the rows of `coef_`.
    transitions_ : ndarray of shape (n_labels, n_labels)
        The weight of moving from a row's label to a column's; -inf if that is not allowed.
    history_ : ndarray of shape (n_iter,)
        The loss at each pass. That of "adagrad" is under dropout and margin, without penalties.
    n_iter_ : int

    References
    ----------
    Lafferty, McCallum and Pereira (2001). Conditional random fields. ICML.
    """

    design_: NamedDesign | TableDesign
    field_: Field
    history_: Floats

    def __init__(
        self,
        algorithm: str = "auto",
        *,
        c1: float = 0.0,
        c2: float | None = None,
        max_iterations: int | None = None,
        tol: float = 1e-7,
        learning_rate: float = 0.25,
        dropout: float | None = None,
        margin: float | None = None,
        allowed: Allowed = "auto",
        all_possible_states: bool | None = None,
        all_possible_transitions: bool | None = None,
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
        """Learn the weights from labelled sequences.

        Parameters
        ----------
        X : sequence or list of sequences
        y : labels of shape (n_steps,), or a list of those
            None or NaN marks an unknown label, which is summed out.
        sequence_weight : array of shape (n_sequences,), optional
            A weight of 2 counts a sequence's log-likelihood twice.

        Returns
        -------
        CRFTagger
        """
        return self._learn(X, y, sequence_weight, (), online=False)

    def partial_fit(
        self,
        X: Data,
        y: Data,
        classes: Iterable[Hashable] | None = None,
        *,
        sequence_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one pass of "adagrad" over more sequences, going on from any earlier fit.

        New features and labels are taken up as they come. A table's means, scales and categories
        are those of the first batch.

        Parameters
        ----------
        X, y, sequence_weight
            As in `fit`.
        classes : list, optional
            Labels to know of before they are seen.

        Returns
        -------
        CRFTagger
        """
        return self._learn(X, y, sequence_weight, () if classes is None else classes, online=True)

    def _learn(
        self,
        X: Data,
        y: Data,
        sequence_weight: ArrayLike | None,
        classes: Iterable[Hashable],
        online: bool,
    ) -> Self:
        self._check_settings()
        resumed = online and self.__sklearn_is_fitted__()
        flat = y is not None and not Sequences(y, "y", check=False).many
        steps = self._read(X) if resumed else Steps(X, lists=flat)
        if not steps.n_steps:
            raise ValueError("X is empty: it has 0 samples, and at least 1 is needed.")
        labels, found = self._labels(steps, y)
        importance = check_weights(sequence_weight, len(steps.offsets) - 1)
        earlier = self.state_names_ if resumed else found
        names = Alphabet(in_order({*found.numbers, *earlier.numbers, *classes}))
        if resumed:
            design = self.design_
        else:
            design = NamedDesign(steps) if are_named(steps) else TableDesign(steps, importance)
        design, rows = design.learn(steps)
        field = Field(rows.shape[1], len(names))
        if resumed:
            field.take_over(self.field_, names.encode(earlier.symbols))

        path = names.encode(labels)
        field.pairs += count_pairs(path, steps.offsets, len(names))
        grammar = self._grammar(names, field.pairs)
        field.first, field.moves, field.last = grammar
        path = self._legal(names, path, steps.offsets, grammar)
        problem = Problem.of(rows, path, steps.offsets, importance, self.n_jobs)
        as_crfsuite = self.algorithm == "lbfgs" and isinstance(design, NamedDesign)
        for_all = self.all_possible_states, self.all_possible_transitions
        problem.restrict(field, *(not as_crfsuite if on is None else on for on in for_all))
        history = self._train(problem, field, online, len(self.history_) if resumed else 0)

        self.history_ = np.append(self.history_ if resumed else [], history)
        self.design_, self.field_, self.state_names_ = design, field, names
        self.n_iter_ = len(self.history_)
        if not resumed:
            self._note_columns(steps)
        return self

    def _check_settings(self) -> None:
        if self.algorithm not in ("auto", "adagrad", "lbfgs"):
            raise ValueError(
                f'algorithm must be "auto", "adagrad" or "lbfgs", not {self.algorithm!r}. '
                '"adagrad" takes the place of CRFsuite\'s online trainers.'
            )
        for name in ("c1", "c2", "tol", "margin", "dropout"):
            check_amount(name, getattr(self, name) or 0)
        if self.max_iterations is not None:
            check_count("max_iterations", self.max_iterations)
        if (self.dropout or 0) >= 1:
            raise ValueError(f"dropout must be below 1, not {self.dropout}.")
        if not 0 < self.learning_rate < np.inf:
            raise ValueError(f"learning_rate must be positive, not {self.learning_rate}.")
        if self.n_jobs == 0:
            raise ValueError("n_jobs cannot be 0.")

    def _train(self, problem: Problem, field: Field, online: bool, n_before: int) -> list[float]:
        """Run the trainer that the settings and the data call for, and give its losses."""
        chosen, history = defaults.choose(problem), []
        exact = not online and (
            chosen.exact if self.algorithm == "auto" else self.algorithm == "lbfgs"
        )
        usual = defaults.MOST_ITERATIONS if exact else chosen.n_epochs
        n_passes = 1 if online else self.max_iterations or usual
        c2 = defaults.C2 * exact if self.c2 is None else self.c2
        watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
        with tqdm(
            total=n_passes,
            unit=" passes",
            leave=bool(self.verbose),
            delay=0 if self.verbose else _PATIENCE,
            disable=not (watched if self.verbose is None else self.verbose),
        ) as bar:

            def report(loss: float) -> None:
                history.append(loss)
                bar.set_postfix_str(f"loss {loss:,.1f}", refresh=False)
                bar.update()

            if not exact:
                dropout = chosen.dropout if self.dropout is None else self.dropout
                margin = chosen.margin if self.margin is None else self.margin
                # The same optimum, with gradients of the size that the rate expects
                unit = 1.0 if online else float(problem.targets.weights.mean())
                problem.targets.weights[:] /= unit
                settings = adagrad.Settings(
                    n_passes, self.learning_rate, dropout, margin, self.c1 / unit, c2 / unit
                )
                rng = np.random.default_rng(
                    [int(generator(self.random_state).integers(2**63)), n_before]
                )
                adagrad.train(problem, field, settings, rng, report)
            elif not lbfgs.train(problem, field, self.c1, c2, n_passes, self.tol, report) and (
                self.max_iterations is None
            ):
                message = (
                    f"L-BFGS did not converge in {n_passes} passes. Raise c2 or max_iterations."
                )
                warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return history

    def _read(self, X: Data) -> Sequences:
        self._check_fitted()
        if isinstance(self.design_, TableDesign):
            return super()._read(X)
        return Steps(X, self.design_.lists)

    def _note_columns(self, sequences: Sequences) -> None:
        super()._note_columns(sequences)
        if isinstance(self.design_, NamedDesign):
            del self.n_features_in_

    def _inputs(self, sequences: Sequences, ended: bool = True) -> Inputs:
        field, n_steps, n = self.field_, sequences.n_steps, len(self.state_names_)
        scorer = self.design_.scorer(
            sequences, partial(weights.product, table=field.table, n_labels=n)
        )

        def closed(steps: slice) -> Floats:
            field.grammar.close(block := scorer(steps), sequences.offsets - steps.start)
            return block

        scores = engine.Lazy((n_steps, n), closed)
        loglik = scores if n_steps * n > _MOST_SCORES else scores[0:n_steps]
        return Inputs(*field.chain, loglik, sequences.offsets)

    def _baseline(self, inputs: Inputs) -> Floats:
        return engine.log_likelihood(*inputs[:4], n_jobs=self.n_jobs)

    @property
    def coef_(self) -> Array:
        """The weight of each feature for each label, of shape (n_features, n_labels)."""
        return self._fitted.table[:, : len(self.state_names_)]

    @property
    def features_(self) -> list[str]:
        """The features' names."""
        self._check_fitted()
        return self.design_.names()

    @property
    def transitions_(self) -> Floats:
        """The weight of each move, of shape (n_labels, n_labels); -inf if it is not allowed."""
        return np.where(self._fitted.moves, self.field_.transitions, -np.inf)

    @property
    def _fitted(self) -> Field:
        self._check_fitted()
        return self.field_

    def top_features(self, n: int | None = 20, label: Hashable = None) -> pd.DataFrame:
        """List the `n` weights that are largest in size, or all but the zeros if `n` is None.

        Parameters
        ----------
        n : int or None, default=20
        label : optional
            Only this label's weights are listed.

        Returns
        -------
        DataFrame
            With the columns ``feature``, ``label`` and ``weight``.
        """
        coef, labels = self.coef_, self.classes_
        if label is not None:
            if (at := self.state_names_.numbers.get(label)) is None:
                raise ValueError(f"{label!r} is not one of the labels {labels.tolist()}.")
            coef, labels = coef[:, at : at + 1], labels[at : at + 1]
        rows, columns = _strongest(coef, n)
        table = {"feature": self.design_.names(rows), "label": labels[columns]}
        return pd.DataFrame(table | {"weight": coef[rows, columns].astype(float)})

    def top_transitions(self, n: int | None = 20) -> pd.DataFrame:
        """List the `n` allowed moves whose weights are largest in size, or all if `n` is None.

        Returns
        -------
        DataFrame
            With the columns ``from``, ``to`` and ``weight``.
        """
        moves = np.nan_to_num(self.transitions_, neginf=0)
        rows, columns = _strongest(moves, n)
        table = {"from": self.classes_[rows], "to": self.classes_[columns]}
        return pd.DataFrame(table | {"weight": moves[rows, columns]})

    @property
    def state_features_(self) -> dict[tuple[str, Hashable], float]:
        """The weights by feature and label, as sklearn-crfsuite has them."""
        return {(a, b): weight for a, b, weight in self.top_features(None).to_numpy().tolist()}

    @property
    def transition_features_(self) -> dict[tuple[Hashable, Hashable], float]:
        """The weights by pair of labels, as sklearn-crfsuite has them."""
        table = self.top_transitions(None).astype(object)
        return {(a, b): weight for a, b, weight in table.to_numpy().tolist()}

    def predict_single(self, xseq: Data) -> list[Hashable]:
        """Give one sequence's labels as a list, as sklearn-crfsuite does."""
        return self.predict([xseq])[0].tolist()

    def predict_marginals(self, X: Data) -> Shaped:
        """Give `predict_proba` as a dict by label for each step, as sklearn-crfsuite does."""
        sequences, labels = self._read(X), self.classes_.tolist()
        steps = [
            dict(zip(labels, row, strict=True)) for row in self._posteriors(sequences).tolist()
        ]
        parts = [steps[begin:end] for begin, end in pairwise(sequences.offsets.tolist())]
        return parts if sequences.many else parts[0]

    def predict_marginals_single(self, xseq: Data) -> list[dict[Hashable, float]]:
        """Give `predict_marginals` for one sequence."""
        return self.predict_marginals([xseq])[0]


def _strongest(table: Array, n: int | None) -> tuple[Ints, Ints]:
    """Find the rows and columns of the `n` entries that are furthest from zero, in order."""
    sizes = np.abs(table).ravel()
    n = len(sizes) if n is None else min(check_count("n", n), len(sizes))
    cells = np.flatnonzero((sizes > 0) & (sizes >= (np.partition(sizes, -n)[-n] if n else 0)))
    return np.divmod(cells[np.argsort(-sizes[cells], kind="stable")[:n]], table.shape[1])
