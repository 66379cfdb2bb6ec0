"""Any scikit-learn classifier as a tagger's emission."""

from collections.abc import Hashable
from copy import deepcopy

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from hmmkit.checks import check_count
from hmmkit.data.tables import Table, as_columns, take
from hmmkit.emissions.base import Emission, Supervision
from hmmkit.emissions.calibration import calibrate, calibrated, weigh_chain
from hmmkit.engine.arrays import Floats, Ints, Mask
from hmmkit.model.component import Statistics

_MOST_CALIBRATION_ROWS = 20_000
_UNSEEN = -700.0  # The score of a class that the estimator does not know.


class Classifier(Emission):
    """Score the states with a classifier, so that `HMMTagger` smooths its predictions over time.

    The classifier's probabilities are recalibrated on rows that it was not trained on, since it
    may be overconfident, and are divided by the class frequencies, which the chain already has.
    The scores are therefore likelihoods only up to a factor for each row. The same rows show how
    far to trust the chain, which adds little if the features already look at the neighbours.

    Parameters
    ----------
    estimator : scikit-learn classifier or pipeline
        With ``predict_proba`` or ``decision_function``. `X` is whatever it takes: an array, a
        DataFrame, a sparse matrix or a list of feature dicts. A row of only None or NaN is missing.
        A ``FrozenEstimator`` is used as it is; its classes must be the labels.
    cv : int, default=3
        The number of folds for the calibration. Each is a run of neighbouring rows of each class.

    Attributes
    ----------
    estimator_ : scikit-learn classifier
        Trained on all labelled rows; its classes are the states' numbers, unless it was frozen.
    chain_weight_ : float
        The power to which the transition probabilities are raised when labelling.
    """

    reads_names = needs_labels = True
    learns = ()
    keeps = {"estimator_": (), "calibration_": (), "log_shares_": (), "class_states_": ()}
    initial_rows = 1
    # The state of each of a frozen estimator's classes, or -1.
    class_states_: Ints | None = None

    def __init__(self, estimator: BaseEstimator, cv: int = 3) -> None:
        self.estimator = estimator
        self.cv = cv

    def encode(self, X: Table) -> Table:
        """Leave the rows to the classifier."""
        return as_columns(X)

    def initialize(self, X: Table, n_states: int, rng: np.random.Generator) -> None:
        """Do nothing: all is learned from the labels."""

    def fit_labels(self, X: Table, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Train the classifier on one sequence."""
        known = Supervision(list(range(n_states)), labels, np.ones(len(labels)), None, None)
        self.supervise(X, known, rng)

    def supervise(self, X: Table, known: Supervision, rng: np.random.Generator) -> None:
        """Train the classifier, and calibrate it and the chain on held-out folds."""
        rows, n = np.flatnonzero((known.labels >= 0) & _present(X)), len(known.states)
        X, y, weights = take(X, rows), known.labels[rows], known.weights[rows]
        sizes = np.bincount(y, weights, n)
        self.log_shares_ = np.log((sizes + 1e-3 * weights.mean()) / sizes.sum())
        template, frozen = _template(self.estimator, known.states)
        if frozen:
            self.estimator_, self.class_states_ = template, _class_states(template, known.states)
            tested, held_out = np.arange(len(y)), self._scores(template, X)
        else:
            self.estimator_ = _trained(template, X, y, weights)
            tested, held_out = self._cross_validated(template, X, y, weights)
        some = rng.permutation(tested)[:_MOST_CALIBRATION_ROWS]
        self.calibration_ = calibrate(held_out[some], y[some], weights[some])
        if known.transmat is not None and known.offsets is not None:
            tested = tested[: 3 * _MOST_CALIBRATION_ROWS]
            steps, logs = rows[tested], calibrated(self.calibration_, held_out[tested])[0]
            begins = np.isin(steps, known.offsets) | (np.diff(steps, prepend=-2) > 1)
            power, prior_power, self.chain_weight_ = weigh_chain(
                logs, self.log_shares_, known.transmat, y[tested], begins, weights[tested]
            )
            self.calibration_[1:] *= power
            self.log_shares_ *= prior_power

    def _cross_validated(
        self, template: BaseEstimator, X: Table, y: Ints, weights: Floats
    ) -> tuple[Ints, Floats]:
        """List the rows that can be held out, and score each with a fit that did not see it."""
        cv, sizes = check_count("cv", self.cv, 2), np.bincount(y)
        ranks = pd.Series(y).groupby(y).cumcount().to_numpy()
        folds = np.where(sizes[y] > 1, ranks * cv // sizes[y], -1)
        held_out = np.empty((len(y), len(self.log_shares_)))
        for fold in np.unique(folds[folds >= 0]):
            train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            trained = _trained(template, take(X, train), y[train], weights[train])
            held_out[test] = self._scores(trained, take(X, test))
        return np.flatnonzero(folds >= 0), held_out

    def _scores(self, estimator: BaseEstimator, X: Table) -> Floats:
        """Give log-probabilities, or decision values made to look like them."""
        if hasattr(estimator, "predict_proba"):
            known = np.log(np.maximum(estimator.predict_proba(X), 1e-300, dtype=float))
        else:
            values = estimator.decision_function(X)
            known = log_softmax(np.c_[-values, values] if values.ndim == 1 else values, axis=1)
        scores = np.full((X.shape[0], len(self.log_shares_) + 1), _UNSEEN)
        scores[:, estimator.classes_ if self.class_states_ is None else self.class_states_] = known
        return scores[:, :-1]

    def log_likelihood(self, X: Table) -> Floats:
        """Give the log of each state's calibrated probability over its frequency."""
        rows, out = np.flatnonzero(_present(X)), np.zeros((X.shape[0], len(self.log_shares_)))
        if len(rows):
            raw = self._scores(self.estimator_, X if len(rows) == len(out) else take(X, rows))
            out[rows] = calibrated(self.calibration_, raw)[0] - self.log_shares_
        return out

    def statistics(self, X: Table, weights: Floats) -> Statistics:
        """Give nothing: EM leaves the classifier as it is."""
        return {}

    def update(self, stats: Statistics) -> None:
        """Do nothing."""

    def n_parameters(self) -> int:
        """Refuse, since the scores are not likelihoods."""
        raise NotImplementedError("Classifier has no count of parameters, and so no AIC or BIC.")


def _present(X: Table) -> Mask:
    if issparse(X):
        return np.ones(X.shape[0], bool)
    return np.asarray(~np.asarray(pd.isna(X)).reshape(len(X), -1).all(axis=1))


def _final_step(estimator: BaseEstimator, prefix: str = "") -> tuple[BaseEstimator, str]:
    if not isinstance(estimator, Pipeline):
        return estimator, prefix
    name, step = estimator.steps[-1]
    return _final_step(step, f"{prefix}{name}__")


def _template(estimator: BaseEstimator, states: list[Hashable]) -> tuple[BaseEstimator, bool]:
    """Give an estimator that takes the states' numbers and scores each, and tell if it is frozen.

    It is trained on numbers since some estimators take no other labels.
    """
    frozen = isinstance(_final_step(estimator)[0], FrozenEstimator)
    template = deepcopy(estimator) if frozen else clone(estimator)
    adjustable = _final_step(template)[0].estimator if frozen else template
    for name, value in adjustable.get_params().items():
        if name.endswith("decision_function_shape"):  # "ovo" scores pairs of classes.
            adjustable.set_params(**{name: "ovr"})
        elif (
            name.endswith("class_weight") and isinstance(value, dict) and set(value) <= set(states)
        ):
            adjustable.set_params(**{name: {states.index(k): w for k, w in value.items()}})
    return template, frozen


def _class_states(estimator: BaseEstimator, states: list[Hashable]) -> Ints:
    classes = estimator.classes_.tolist()
    if not set(states) <= set(classes):
        raise ValueError(f"The frozen estimator's classes are {classes}, but y has {states}.")
    return np.array([states.index(label) if label in states else -1 for label in classes])


def _trained(template: BaseEstimator, X: Table, y: Ints, weights: Floats) -> BaseEstimator:
    final, prefix = _final_step(template)
    if (weights == 1).all():
        return clone(template).fit(X, y)
    if has_fit_parameter(final, "sample_weight"):
        return clone(template).fit(X, y, **{prefix + "sample_weight": weights})
    if (weights % 1).any():
        raise ValueError(f"{type(final).__name__} takes no weights, so give whole numbers only.")
    rows = np.arange(len(y)).repeat(weights.astype(int))
    return clone(template).fit(take(X, rows), y[rows])
