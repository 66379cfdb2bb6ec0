"""A fitted model in tables."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hmmkit.analysis.uncertainty import standard_errors
from hmmkit.component import Component
from hmmkit.engine.arrays import Floats
from hmmkit.fitted import Fitted

_Z95 = 1.959964


@dataclass(repr=False)
class Summary:
    """What ``summary`` gives. Print it, or read its tables.

    Attributes
    ----------
    states : DataFrame
        For each state, its ``start`` probability, its long-run ``share`` of the time and the mean
        ``duration`` of a stay.
    parameters : DataFrame
        A row for each value, indexed by ``parameter``, ``state`` and ``of``: the column, symbol or
        next state that it belongs to. ``std_error``, ``lower`` and ``upper`` come on request, and
        are NaN for a value that is fixed or on the edge of its range.
    figures : dict
        With data: ``log_likelihood``, ``n_parameters``, ``aic`` and ``bic``.
    """

    states: pd.DataFrame
    parameters: pd.DataFrame
    figures: dict[str, float]

    def __repr__(self) -> str:
        tables = self.states, self.parameters
        parts = [table.to_string(float_format="{:.6g}".format, max_rows=80) for table in tables]
        figures = ", ".join(f"{name} {value:.8g}" for name, value in self.figures.items())
        return "\n\n".join([*parts, figures]).rstrip()


def _table(
    component: Component, states: list[Any], columns: pd.Index, errors: dict[str, Floats] | None
) -> pd.DataFrame:
    rows, values, spreads = [], [], []
    for name, axes in component._axes(states, columns).items():
        array = component.parameters()[name]
        if name == "startprob":
            continue
        if sparse.issparse(array):
            entries = sparse.coo_array(array)
            cells: Any = [(states[i], states[j]) for i, j in zip(*entries.coords, strict=True)]
            flat = entries.data
        else:
            cells, flat = product(*axes), array[tuple(slice(len(axis)) for axis in axes)].ravel()
        by_state = isinstance(axes[0], list)
        for cell in cells:
            state, *rest = cell if by_state else ("all", *cell)
            rows.append((name, state, ", ".join(map(str, rest))))
        values += flat.tolist()
        spreads += np.resize((errors or {}).get(name, np.nan), len(flat)).tolist()
    index = pd.MultiIndex.from_tuples(rows, names=["parameter", "state", "of"])
    table = pd.DataFrame({"value": values, "std_error": spreads}, index)
    if errors is None:
        return table[["value"]]
    reach = _Z95 * table["std_error"]
    return table.assign(lower=table["value"] - reach, upper=table["value"] + reach)


def summarise(estimator: Fitted, X: Any, figures: dict[str, float], with_errors: bool) -> Summary:
    """Describe a fitted estimator."""
    model, names = estimator._model, estimator.states_.tolist()
    if X is None and with_errors:
        raise ValueError("Standard errors need the data: pass the X of the fit.")
    known = vars(estimator)
    columns = pd.Index(known.get("feature_names_in_", range(known.get("n_features_in_", 0))))
    errors = None
    if X is not None:
        sequences = estimator._read(X)
        columns = sequences.frame(slice(0, 1)).columns
        if with_errors:
            errors = standard_errors(
                model, model.read(sequences).keep(), known.get("start") == "estimated"
            )

    with np.errstate(divide="ignore"):
        durations = 1 / (1 - estimator.transmat_.diagonal())
    shares = {"start": estimator.startprob_, "share": estimator.stationary_, "duration": durations}
    own, taken = model.split_columns(pd.DataFrame(columns=columns)) if len(columns) else ([], [])
    tables = [
        _table(model.emission, names, columns[own], errors),
        _table(model.chain, names, columns[taken], errors),
    ]
    return Summary(pd.DataFrame(shares, pd.Index(names, name="state")), pd.concat(tables), figures)
