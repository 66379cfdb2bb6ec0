"""Names and labels for the axes of a model's parameters, as xarray needs them."""

from collections.abc import Hashable

import pandas as pd

from hmmkit.analysis.summary import _columns_by_part
from hmmkit.model.constraints import axis_names
from hmmkit.model.model import Model

Axes = dict[str, list[object]]


def labelled_axes(model: Model, states: list[Hashable], columns: pd.Index) -> dict[str, Axes]:
    """Give each parameter's axes. Two have the same name only if they have the same labels."""
    own = model.split_columns(pd.DataFrame(columns=columns))[0]
    read, known, found = dict(_columns_by_part(model.emission, columns[own])), Axes(), {}
    for name, slot in model.slots().items():
        owner, axes = slot.owner, Axes()
        labels = {} if owner is model.chain else owner.axis_labels(read[id(owner)])
        for axis, size in zip(slot.parameter.axes, slot.values.shape, strict=True):
            entries, title, n = axis_names(axis, size, states, labels), axis, 1
            while title in axes or known.setdefault(title, entries) != entries:
                title = f"{axis}_{(n := n + 1)}"
            axes[title] = entries
        found[name] = axes
    return found
