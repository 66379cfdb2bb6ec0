"""Scoring labels that are nested in sequences."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score

from hmmkit.data.sequences import Data, Sequences, as_array
from hmmkit.engine.arrays import Array
from hmmkit.persistence.format import Saved


def known_labels(labels: Array) -> Array:
    """Mark the labels that are not None or NaN, and refuse to go on without any."""
    if not (known := ~np.asarray(pd.isna(labels))).any():
        raise ValueError(
            "y holds no labels to score against. In cross-validation, choose folds that each test "
            "some labelled steps, for example with PredefinedSplit."
        )
    return known


class TokenScorer(Saved):
    """A scorer from `token_scorer`."""

    def __init__(self, metric: Callable[..., float], sign: int, options: dict[str, object]) -> None:
        self.metric, self.sign, self.options = metric, sign, options

    def __call__(self, estimator: BaseEstimator, X: Data, y: Data) -> float:
        """Score an estimator's predictions."""
        predicted = Sequences(estimator.predict(X), check=False)
        labels = predicted.aligned(y), predicted.table()
        known = known_labels(labels[0])
        # Metrics reject numbers held in an array of objects, as gaps leave them.
        flat = (as_array(a[known].tolist()) if a.dtype == object else a[known] for a in labels)
        return self.sign * float(self.metric(*flat, **self.options))


def token_scorer(
    metric: Callable[..., float] = accuracy_score,
    *,
    greater_is_better: bool = True,
    **options: object,
) -> TokenScorer:
    """Make a scorer that applies a metric to the steps of all sequences together.

    Steps whose true label is None or NaN are left out.

    Parameters
    ----------
    metric : callable, default=sklearn.metrics.accuracy_score
        ``metric(y_true, y_pred, **options)``, on flat labels.
    greater_is_better : bool, default=True
        If false, the metric is negated.
    **options
        Passed to `metric`, such as ``average="macro"``.

    Returns
    -------
    callable
        For the `scoring` argument of ``GridSearchCV`` and ``cross_val_score``.
    """
    return TokenScorer(metric, 1 if greater_is_better else -1, options)
