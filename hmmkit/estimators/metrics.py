"""Scoring labels that are nested in sequences."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from sklearn.metrics import accuracy_score

from hmmkit.data.sequences import Sequences, as_array


def token_scorer(
    metric: Callable[..., float] = accuracy_score, *, greater_is_better: bool = True, **options: Any
) -> Callable[[Any, Any, Any], float]:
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

    def scorer(estimator: Any, X: Any, y: Any) -> float:
        predicted = Sequences(estimator.predict(X), check=False)
        labels = predicted.aligned(y), predicted.table()
        known = ~pd.isna(labels[0])
        # Metrics reject numbers held in an array of objects, as gaps leave them.
        flat = (as_array(a[known].tolist()) if a.dtype == object else a[known] for a in labels)
        return float(metric(*flat, **options)) * (1 if greater_is_better else -1)

    return scorer
