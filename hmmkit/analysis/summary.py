"""A fitted model in tables."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from hmmkit.data.batch import INDEX
from hmmkit.data.sequences import Data, object_array
from hmmkit.engine.arrays import Floats
from hmmkit.learning import steps
from hmmkit.model.component import Component, Slot
from hmmkit.model.constraints import axis_names
from hmmkit.model.model import Model
from hmmkit.model.parameter import STATE, STATE_OR_START

if TYPE_CHECKING:
    from hmmkit.analysis.uncertainty import Fitted, Uncertainty

_NEVER = 1e-150  # The share of a state that is left for good comes out as less than this.


@dataclass(repr=False)
class Summary:
    """What ``summary`` gives. Print it, or read its tables.

    Attributes
    ----------
    states : DataFrame
        For each state, its ``start`` probability, its ``share`` of the time and the mean
        ``duration`` of a stay: in the long run, or with covariates in the data. In continuous time
        the duration is in units of time, at the covariates' means.
    parameters : DataFrame
        A row for each value, indexed by ``parameter``, ``state`` and ``of``: the column, symbol or
        next state that it belongs to. ``std_error``, ``lower`` and ``upper`` come on request, and
        are NaN for a value that is fixed, on the edge of its range or not determined by the data.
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


def listed_slots(model: Model) -> dict[str, Slot]:
    """Give the parameters in the order of a summary: the emission's, and then the chain's."""
    slots = {name: slot for name, slot in model.slots().items() if name != "startprob"}
    return dict(sorted(slots.items(), key=lambda item: item[1].owner is model.chain))


def listed_values(model: Model) -> Floats:
    """Give the values of a summary's rows."""
    arrays = (slot.values for slot in listed_slots(model).values())
    return np.concatenate(
        [np.empty(0), *(a.data if sparse.issparse(a) else a.ravel() for a in arrays)]
    )


def columns_by_part(part: Component, columns: pd.Index) -> Iterator[tuple[int, pd.Index]]:
    """Yield the id of a component and of each inside it, with the columns that it reads."""
    yield id(part), columns
    for prefix, child in part.children().items():
        yield from columns_by_part(child, part.columns_of(prefix, columns))


def parameter_index(model: Model, states: list[Hashable], columns: pd.Index) -> pd.MultiIndex:
    """Name a summary's rows."""
    own, taken = model.split_columns(pd.DataFrame(columns=columns)) if len(columns) else ([], [])
    read = dict(columns_by_part(model.emission, columns[own]))
    read[id(model.chain)] = pd.Index(["index" if at == INDEX else columns[at] for at in taken])
    rows = []
    for name, slot in listed_slots(model).items():
        axes, labels = slot.parameter.axes, slot.owner.axis_labels(read[id(slot.owner)])
        names = (
            states if slot.fanout == 1 else [f"{s}/{i}" for s in states for i in range(slot.fanout)]
        )
        entries = [
            axis_names(*axis, names, labels) for axis in zip(axes, slot.values.shape, strict=True)
        ]
        cells = product(*entries)
        if sparse.issparse(slot.values):
            cells = (
                (states[i], states[j])
                for i, j in zip(*sparse.coo_array(slot.values).coords, strict=True)
            )  # type: ignore[assignment]
        for cell in cells:
            state, *rest = cell if axes[:1] in ((STATE,), (STATE_OR_START,)) else ("all", *cell)
            rows.append((name, state, ", ".join(map(str, rest))))
    # With levels in the rows' own order, pandas counts the index as sorted, and selects quickly.
    coded = [pd.factorize(object_array([row[at] for row in rows])) for at in range(3)]
    levels = [pd.Index(level.tolist(), tupleize_cols=False) for _, level in coded]
    return pd.MultiIndex(levels, [codes for codes, _ in coded], names=["parameter", "state", "of"])


def _with_errors(table: pd.DataFrame, model: Model, errors: Floats) -> pd.DataFrame:
    ends, begin = [np.empty((2, 0))], 0
    for slot in listed_slots(model).values():
        values = np.asarray(slot.values.data if sparse.issparse(slot.values) else slot.values)
        reach = ndtri(0.975) * errors[begin : (begin := begin + values.size)].reshape(values.shape)
        with np.errstate(all="ignore"):
            ends.append(np.reshape(slot.parameter.range.interval(values, reach), (2, -1)))
    lower, upper = np.hstack(ends)
    return table.assign(std_error=errors, lower=lower, upper=upper)


def summarise(
    estimator: "Fitted",
    X: Data,
    figures: dict[str, float],
    uncertainty: "Uncertainty[Fitted] | None",
) -> Summary:
    """Describe a fitted estimator."""
    model, names, known = estimator._model.copy(), estimator.states_.tolist(), vars(estimator)
    columns = pd.Index(known.get("feature_names_in_", range(known.get("n_features_in_", 0))))
    chain = model.chain
    if X is not None:
        sequences = estimator._read(X)
        columns = sequences.frame(slice(0, 1)).columns
        if chain.columns is not None:
            chain.note_flows(steps.expect(model, model.read(sequences))["chain"]["moves"])
    shares = {
        "start": chain.startprob_,
        "share": np.where((share := chain.shares()) < _NEVER, 0, share),
        "duration": chain.stays(),
    }
    table = pd.DataFrame({"value": listed_values(model)}, parameter_index(model, names, columns))
    if uncertainty is not None:
        table = _with_errors(table, model, uncertainty.standard_errors())
    return Summary(pd.DataFrame(shares, pd.Index(names, name="state")), table, figures)
