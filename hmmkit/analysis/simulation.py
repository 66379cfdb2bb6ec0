"""Drawing sequences from a model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hmmkit import engine
from hmmkit.data.batch import INDEX, Batch
from hmmkit.data.sequences import Data, Sequences, Shaped, ages
from hmmkit.engine.arrays import Array, Ints
from hmmkit.model import trellis
from hmmkit.model.model import Model

if TYPE_CHECKING:
    from hmmkit.estimators.base import ModelEstimator


def _draw_states(model: Model, batch: Batch, rng: np.random.Generator) -> Ints:
    start, moves = trellis.of_chain(model.chain, batch, predicting=True)
    path = engine.sample_states(start, moves, batch.n_steps, rng, batch.offsets)
    return path if model.chain.labels_ is None else model.chain.labels_.take(path)


def _completed(given: Data, known: Mapping[str, Array]) -> tuple[Data, set[str]]:
    """Add the columns that DataFrames leave out, and name those. `known` is the estimator's."""
    sequences = Sequences(given, "given", check=False)
    if sequences.columns is None and sequences.n_columns < known.get("n_features_in_", 0):
        raise ValueError(
            f"given has {sequences.n_columns} of the {known['n_features_in_']} columns of X. An "
            "array needs them all; the modelled ones may be NaN."
        )
    if sequences.columns is None or (sequences.n_columns and "feature_names_in_" not in known):
        return given, set()
    names = [*known.get("feature_names_in_", range(known.get("n_features_in_", 1)))]  # type: ignore[arg-type]
    if strangers := set(sequences.columns) - set(names):
        raise ValueError(f"given has the columns {sorted(strangers)}, but the model has {names}.")
    if sequences.columns.tolist() == names:
        return given, set()
    added = {*names} - {*sequences.columns}
    return sequences.as_frames(sequences.frame().reindex(columns=names)), added


def simulate(
    estimator: "ModelEstimator", n: int | None, given: Data, rng: np.random.Generator
) -> tuple[Shaped, Shaped]:
    """Draw `n` steps, or the modelled columns of `given` rows, with their states."""
    model, names = estimator._model, vars(estimator).get("feature_names_in_")
    if n is not None:
        if model.chain.columns is not None:
            raise ValueError(
                "This chain reads columns that it does not model. Pass them as given=."
            )
        states = _draw_states(model, Batch(None, None, np.array((0, n))), rng)
        X = model.emission.sample(states, rng)
        if isinstance(X, np.ndarray) and names is not None:
            X = pd.DataFrame(X, columns=names).infer_objects()
        return X, states if estimator.state_names_.is_range else estimator.states_.take(states)
    given, added = _completed(given, vars(estimator))
    sequences = estimator._read(given)
    table = sequences.frame().copy()
    own, taken = model.split_columns(table)
    lacking = added & {table.columns[at] for at in taken if at != INDEX}
    if not lacking:
        states = _draw_states(model, model.read(sequences), rng)
        drawn = model.emission.fill(table.iloc[:, own], states, ages(sequences.offsets), rng)
        if any(pd.isna(values).all() for values in drawn.values()):
            lacking = {name for name in added if name not in drawn}
    if lacking:
        raise ValueError(f"given lacks the columns {sorted(lacking)}, which are not modelled.")
    for label, values in drawn.items():
        table[label] = values
    labelled = sequences.columns is not None or isinstance(sequences.rows, pd.DataFrame)
    rows = table if labelled else table.to_numpy().reshape(-1, *np.shape(sequences.head().rows)[1:])
    return sequences.per_step(rows), sequences.per_step(estimator.states_.take(states), "state")
