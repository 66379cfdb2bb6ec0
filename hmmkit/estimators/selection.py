"""Choosing the number of states, and probabilities out of fold."""

import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import BaseCrossValidator, check_cv, cross_val_score

from hmmkit.alphabet import Alphabet, count_symbols, in_order
from hmmkit.data.sequences import Data, Sequences, Shaped, object_array, split
from hmmkit.data.tables import take
from hmmkit.estimators.hmm import HMM


class Selection(NamedTuple):
    """The chosen model, fitted on all the data, and a table with a row for each candidate."""

    best_estimator: HMM
    table: pd.DataFrame


def select_n_states(
    estimator: HMM,
    X: Data,
    candidates: Iterable[int] = range(1, 7),
    criterion: str = "bic",
    cv: int = 5,
) -> Selection:
    """Fit a model with each number of states, and choose one.

    Parameters
    ----------
    estimator : HMM
    X : sequence or list of sequences
    candidates : iterable of int, default=range(1, 7)
    criterion : {"bic", "aic", "held_out"}, default="bic"
        "held_out" takes the fewest states whose cross-validated likelihood is within one standard
        error of the best. With fewer sequences than folds, each is cut into `cv` stretches.
    cv : int, default=5

    Returns
    -------
    best_estimator : HMM
    table : DataFrame
        By number of states: ``log_likelihood``, ``n_parameters``, ``aic``, ``bic``,
        ``converged``, and if asked for, ``held_out``, the mean log-likelihood of a held-out step.
    """
    if criterion not in ("bic", "aic", "held_out"):
        raise ValueError(f'criterion must be "bic", "aic" or "held_out", not {criterion!r}.')
    if not (numbers := sorted(set(candidates))):
        raise ValueError("candidates is empty.")
    # Too many states converge slowly, and the table says so.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        models = {n: clone(estimator).set_params(n_states=n).fit(X) for n in numbers}
        rows = {
            n: model._figures(X) | {"converged": model.converged_} for n, model in models.items()
        }
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("n_states")
        if criterion != "held_out":
            return Selection(models[table[criterion].idxmin()], table)
        parts = _at_least(cv, X)
        scores = np.array(
            [cross_val_score(m, parts, cv=cv, error_score="raise") for m in models.values()]
        )
    table["held_out"] = scores.mean(axis=1)
    losses = scores[scores.mean(axis=1).argmax()] - scores
    near = losses.mean(axis=1) <= losses.std(axis=1, ddof=1) / np.sqrt(cv)
    return Selection(models[numbers[near.argmax()]], table)


def _at_least(count: int, X: Data) -> Data:
    sequences = Sequences(X)
    parts = list(sequences.given) if sequences.many else [sequences.given]
    if len(parts) >= count:
        return sequences.given
    cut = [split(part, np.diff(np.linspace(0, len(part), count + 1).astype(int))) for part in parts]
    return [stretches[i] for i in range(count) for stretches in cut]


def cross_val_proba(
    estimator: BaseEstimator, X: Data, y: Data, *, cv: int | BaseCrossValidator = 5
) -> Shaped:
    """Give each step's probabilities from a tagger that did not see its fold.

    This is ``cross_val_predict(method="predict_proba")`` for labels that are nested or partly
    unknown, which scikit-learn cannot recode.

    Parameters
    ----------
    estimator : HMMTagger, CRFTagger, or a pipeline that ends in one
    X : sequence or list of sequences
    y : labels of shape (n_steps,), or a list of those
    cv : int or splitter, default=5
        It splits the sequences or, if there is only one, its steps.

    Returns
    -------
    ndarray of shape (n_steps, n_labels)
        With a column for each of the sorted labels; zero for one that a fold's training lacks.
    """
    labels = Sequences(y, "y", check=False)
    names = Alphabet(in_order(count_symbols(np.asarray(labels.table()).ravel())))
    sequences = Sequences(X)
    if sequences.many:
        X, y = object_array(list(sequences.given)), object_array(list(labels.given))
    else:
        X, y = sequences.rows, labels.rows
    owners = np.arange(X.shape[0]).repeat(np.diff(sequences.offsets) if sequences.many else 1)
    shares = np.full((sequences.n_steps, len(names)), np.nan)
    for train, test in check_cv(cv).split(X):
        fitted, test = clone(estimator).fit(take(X, train), take(y, train)), np.sort(test)
        found = Sequences(fitted.predict_proba(take(X, test)), check=False).table()
        columns = np.eye(len(names))[names.encode(fitted.classes_)]
        shares[np.isin(owners, test)] = np.asarray(found) @ columns
    return sequences.per_step(shares, names.symbols)
