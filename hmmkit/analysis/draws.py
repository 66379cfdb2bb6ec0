"""Draws of a model's parameters: as models, as tables, and for ArviZ."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hmmkit.analysis.convergence import diagnose
from hmmkit.analysis.summary import columns_by_part, listed_slots
from hmmkit.engine.arrays import Floats
from hmmkit.learning.bayes.gibbs import Draws
from hmmkit.model.component import walk
from hmmkit.model.constraints import axis_names
from hmmkit.model.model import Model

if TYPE_CHECKING:
    import xarray


def with_values(model: Model, values: dict[str, Floats]) -> Model:
    """Give a copy of a model with other parameters."""
    for name, slot in (model := model.copy()).slots().items():
        slot.assign(values[name].copy())
    for part in *walk(model.emission), model.chain:
        part.refresh()
    return model


def mean_model(model: Model, draws: Draws) -> Model:
    """Average the draws; angles around the circle, and constants without any rounding."""
    means = {}
    for name, slot in model.slots().items():
        values, first = draws[name], draws[name][0, 0]
        if slot.parameter.domain == "angle":
            means[name] = np.angle(np.exp(1j * values).mean(axis=(0, 1)))
        else:
            means[name] = first + (values - first).mean(axis=(0, 1))
    return with_values(model, means)


def unwrapped(mean: Model, draws: Draws) -> Draws:
    """Flatten each draw of each parameter, and bring angles within half a turn of their mean."""
    found = {}
    for name, slot in mean.slots().items():
        values, centre = draws[name], slot.values
        if slot.parameter.domain == "angle":
            values = centre + slot.parameter.range.difference(values, centre)
        found[name] = values.reshape(*values.shape[:2], centre.size)
    return found


def listed(mean: Model, draws: Draws) -> Floats:
    """Give the draws of a summary's rows, of shape (n_chains, n_draws, n_rows)."""
    flat = unwrapped(mean, draws)
    return np.concatenate([flat[name] for name in listed_slots(mean)], axis=2)


def ends(values: Floats, level: float) -> tuple[Floats, Floats]:
    """Give intervals with equal tails along the first axis. Their ends may be infinite."""
    tails = (1 - level) / 2, (1 + level) / 2
    lower, upper = np.quantile(values, tails, 0, method="closest_observation")
    return lower, upper


def describe(rows: Floats, level: float) -> dict[str, Floats]:
    """Give a summary's further columns, from the `listed` draws."""
    lower, upper = ends(np.vstack(rows), level)  # type: ignore[call-overload]
    offsets = rows - rows[0, 0]
    units = np.abs(offsets).max(axis=(0, 1)) + 1e-300
    spread = units * (offsets / units).std(axis=(0, 1))
    return {"std_error": spread, "lower": lower, "upper": upper} | diagnose(rows)


def as_dataset(
    model: Model, draws: Draws, states: list[Hashable], columns: pd.Index
) -> "xarray.Dataset":
    """Label the draws. Two axes have the same name only if they have the same labels."""
    import xarray

    own = model.split_columns(pd.DataFrame(columns=columns))[0]
    read, variables = dict(columns_by_part(model.emission, columns[own])), {}
    n_chains, n_draws = draws["startprob"].shape[:2]
    known: dict[str, list[object]] = {"chain": [*range(n_chains)], "draw": [*range(n_draws)]}
    for name, slot in model.slots().items():
        owner, titles = slot.owner, ["chain", "draw"]
        labels = {} if owner is model.chain else owner.axis_labels(read[id(owner)])
        for axis, size in zip(slot.parameter.axes, slot.values.shape, strict=True):
            entries, title, n = axis_names(axis, size, states, labels), axis, 1
            while title in titles or known.setdefault(title, entries) != entries:
                title = f"{axis}_{(n := n + 1)}"
            titles.append(title)
        variables[name] = titles, draws[name]
    return xarray.Dataset(variables, known)
