"""Classifying whole sequences."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from hmmkit import engine
from hmmkit.data.sequences import Data, Sequences
from hmmkit.engine.arrays import Array, Floats
from hmmkit.estimators.hmm import HMM
from hmmkit.persistence.format import Saved


class HMMClassifier(Saved, ClassifierMixin, BaseEstimator):
    """Classify whole sequences by Bayes' rule, with one HMM for each class.

    Parameters
    ----------
    estimator : HMM
        Cloned for each class.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_prior_ : ndarray of shape (n_classes,)
    estimators_ : list of HMM
    """

    def __init__(self, estimator: HMM) -> None:
        self.estimator = estimator

    def fit(self, X: Data, y: ArrayLike) -> Self:
        """Fit on a list of sequences `X`, with their classes `y` of shape (n_sequences,)."""
        _require_many(X).check_length(y := column_or_1d(y))
        check_classification_targets(y)
        self.classes_, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        self.class_prior_ = counts / counts.sum()
        # Every model sees every symbol, or one that it never met would cost it nothing.
        self.estimators_ = [
            clone(self.estimator).fit(X, sequence_weight=codes == code)
            for code in range(len(counts))
        ]
        return self

    def predict_log_proba(self, X: Data) -> Floats:
        """Give the logarithms of `predict_proba`, of shape (n_sequences, n_classes)."""
        check_is_fitted(self)
        _require_many(X)
        scores = [
            engine.log_likelihood(*m._inputs(m._read(X))[:4], n_jobs=m.n_jobs)
            for m in self.estimators_
        ]
        joint = np.column_stack(scores) + np.log(self.class_prior_)
        if (impossible := joint.max(axis=1) == -np.inf).any():
            raise ValueError(f"No class's model can produce sequence {impossible.argmax()}.")
        return np.asarray(log_softmax(joint, axis=1))

    def predict_proba(self, X: Data) -> Floats:
        """Give each class's probability, of shape (n_sequences, n_classes)."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Data) -> Array:
        """Give the most likely class of each sequence, of shape (n_sequences,)."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


def _require_many(X: Data) -> Sequences:
    if not (sequences := Sequences(X)).many:
        raise ValueError(
            "X must be a list of sequences: [X] for one, or list(X) if each row is one."
        )
    return sequences
