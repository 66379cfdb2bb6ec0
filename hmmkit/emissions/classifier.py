"""Any scikit-learn classifier as a tagger's emission."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.sparse import issparse
from scipy.special import log_softmax
from sklearn.base import clone

from hmmkit.checks import check_count
from hmmkit.component import Statistics
from hmmkit.data.tables import as_columns, take
from hmmkit.emissions.base import Emission
from hmmkit.engine.arrays import Array, Floats, Ints

_MOST_CALIBRATION_ROWS = 20_000


class Classifier(Emission):
    """Score the states with a classifier, so that `HMMTagger` smooths its predictions over time.

    The classifier's probabilities are recalibrated on rows that it was not trained on, since it
    may be overconfident, and are divided by the class frequencies, which the chain already has.
    The scores are therefore likelihoods only up to a factor for each row.

    Parameters
    ----------
    estimator : scikit-learn classifier or pipeline
        With ``predict_proba`` or ``decision_function``. `X` is whatever it takes: an array, a
        DataFrame, a sparse matrix or a list of feature dicts. A row of only None or NaN is missing.
    cv : int, default=3
        The number of folds for the calibration. Each is a run of neighbouring rows of each class.

    Attributes
    ----------
    estimator_ : scikit-learn classifier
        Trained on all labelled rows; its classes are the states' numbers.
    """

    reads_names = needs_labels = True
    _constant = ("estimator", "estimator_", "_calibration", "_log_shares")
    _rows = 1

    def __init__(self, estimator: Any, cv: int = 3) -> None:
        self.estimator = estimator
        self.cv = cv

    def encode(self, X: Any) -> Any:
        """Leave the rows to the classifier."""
        return as_columns(X)

    def initialize(self, X: Any, n_states: int, rng: np.random.Generator) -> None:
        """Do nothing: all is learned in `fit_labels`."""

    def fit_labels(self, X: Any, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Train the classifier, and calibrate it on held-out folds."""
        cv, rows = check_count("cv", self.cv, 2), np.flatnonzero((labels >= 0) & _present(X))
        X, y = take(X, rows), labels[rows]
        sizes = np.bincount(y, minlength=n_states)
        self.estimator_ = clone(self.estimator).fit(X, y)
        self._log_shares = np.log((sizes + 1e-3) / len(y))

        ranks = np.empty(len(y), np.intp)
        ranks[np.argsort(y, kind="stable")] = np.arange(len(y)) - (sizes.cumsum() - sizes).repeat(
            sizes
        )
        folds = np.where(sizes[y] > 1, ranks * cv // sizes[y], -1)
        held_out = np.empty((len(y), n_states))
        for fold in np.unique(folds[folds >= 0]):
            train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            trained = clone(self.estimator).fit(take(X, train), y[train])
            held_out[test] = _raw_scores(trained, take(X, test), n_states)
        tested = rng.permutation(np.flatnonzero(folds >= 0))[:_MOST_CALIBRATION_ROWS]
        self._calibration = _calibrate(held_out[tested], y[tested])

    def log_likelihood(self, X: Any) -> Floats:
        """Give the log of each state's calibrated probability over its frequency."""
        rows, n = np.flatnonzero(_present(X)), len(self._log_shares)
        out = np.zeros((X.shape[0], n))
        if len(rows):
            raw = _raw_scores(self.estimator_, X if len(rows) == len(out) else take(X, rows), n)
            out[rows] = _calibrated(self._calibration, raw)[0] - self._log_shares
        return out

    def statistics(self, X: Any, weights: Floats) -> Statistics:
        """Give nothing: EM leaves the classifier as it is."""
        return {}

    def update(self, stats: Statistics) -> None:
        """Do nothing."""

    def n_parameters(self) -> int:
        """Refuse, since the scores are not likelihoods."""
        raise NotImplementedError("Classifier has no count of parameters, and so no AIC or BIC.")


def _present(X: Any) -> Array:
    if issparse(X):
        return np.ones(X.shape[0], bool)
    return ~np.asarray(pd.isna(X)).reshape(len(X), -1).all(axis=1)  # type: ignore[return-value]


def _raw_scores(estimator: Any, X: Any, n_states: int) -> Floats:
    """Give log-probabilities, or decision values made to look like them."""
    scores = np.full((X.shape[0], n_states), -700.0)
    if hasattr(estimator, "predict_proba"):
        known = np.log(np.maximum(estimator.predict_proba(X), 1e-300, dtype=float))
    else:
        values = estimator.decision_function(X)
        known = log_softmax(np.c_[-values, values] if values.ndim == 1 else values, axis=1)
    scores[:, estimator.classes_] = known
    return scores


def _calibrated(settings: Floats, raw: Floats) -> tuple[Floats, Floats]:
    """Add a floor to the probabilities, raise them to a power, and weight each class."""
    floored = np.logaddexp(raw, settings[0])
    return log_softmax(settings[1] * floored + settings[2:], axis=1), floored


def _calibrate(raw: Floats, y: Ints) -> Floats:
    """Find the floor, power and class weights that best predict held-out labels."""
    n_rows, n = raw.shape
    # Perfect held-out predictions show only that errors are rarer than one in the number of rows.
    targets = (np.eye(n)[y] * n_rows + 1 / n) / (n_rows + 1)
    start = np.r_[-6.0, 1.0, np.zeros(n)]

    def loss(settings: Floats) -> tuple[float, Floats]:
        logs, floored = _calibrated(settings, raw)
        errors, away = np.exp(logs) - targets, settings - start
        by_floor = settings[1] * np.vdot(errors, np.exp(settings[0] - floored))
        slope = np.r_[by_floor, np.vdot(errors, floored), errors.sum(axis=0)]
        return float(0.05 * away @ away - np.vdot(targets, logs)), slope + 0.1 * away

    bounds = [(-30, 0), (0, 50)] + [(None, None)] * n
    return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x)
