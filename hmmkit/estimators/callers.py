"""Refusing what scikit-learn's cross-validation would mangle before an estimator sees it.

It has no hook for that, but asks for the estimator's tags first. So this looks at the caller's
arguments, and a test fails if their names change.
"""

import inspect

import numpy as np
import pandas as pd

from hmmkit.data.sequences import Data, Sequences

_CALLERS = {"cross_val_predict", "cross_validate", "learning_curve", "validation_curve", "fit"}
_DEPTH = 12  # Frames; enough to see through nested pipelines and searches.


def refuse_mangled_input() -> None:
    """Raise an error with the working spelling, if a caller is about to go wrong."""
    frame = inspect.currentframe()
    for _ in range(_DEPTH):
        if frame is None:
            return
        module = frame.f_globals.get("__name__", "")
        if module.startswith("sklearn.model_selection") and frame.f_code.co_name in _CALLERS:
            _check(*map(frame.f_locals.get, ("X", "y", "method")))
        frame = frame.f_back


def _check(X: Data, y: Data, method: object) -> None:
    if hasattr(type(X), "ngroups") or hasattr(type(y), "ngroups"):
        raise ValueError(
            "scikit-learn cannot split a groupby into folds. Pass [rows for _, rows in groups]."
        )
    if method == "predict_proba" and y is not None:
        labels = Sequences(y, "y", check=False)
        if labels.many or np.asarray(pd.isna(labels.table())).any():
            raise ValueError(
                'With method="predict_proba", scikit-learn recodes y as flat classes, which nested '
                "or unknown labels are not. Use hmmkit.cross_val_proba(estimator, X, y, cv=...)."
            )
