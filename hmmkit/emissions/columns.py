"""Other families for other columns."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from hmmkit.component import Axes, Statistics
from hmmkit.data.clustering import cluster
from hmmkit.data.tables import encode_columns, positions, select
from hmmkit.emissions.base import Emission
from hmmkit.engine.arrays import Floats, Ints

Part = tuple[str, Emission, Any]


class Columns(Emission):
    """Emissions for different columns, independent given the state.

    Parameters
    ----------
    emissions : list of (name, Emission, columns)
        As in scikit-learn's ``ColumnTransformer``. Columns go by name, position or slice, and those
        not listed are ignored. A part's settings and parameters are named ``name__setting``.

    Attributes
    ----------
    emissions_ : dict of Emission
        The fitted parts, by name.
    """

    reads_names = True

    def __init__(self, emissions: Sequence[Part]) -> None:
        self.emissions = emissions

    @classmethod
    def from_params(cls, emissions: Sequence[Part]) -> Self:
        """Build from a list of (name, Emission, columns) whose emissions have values."""
        columns = cls(emissions)
        columns.emissions_ = {name: part._as_given() for name, part, _ in columns._checked()}
        return columns._as_given()

    def _checked(self) -> Sequence[Part]:
        parts = self.emissions
        shaped = all(isinstance(p, tuple | list) and len(p) == 3 for p in parts) and len(parts)
        if not shaped or not all(isinstance(part, Emission) for _, part, _ in parts):
            raise ValueError('Columns takes a list such as [("speed", Gamma(), "speed"), ...].')
        if len({name for name, _, _ in parts if "__" not in name}) < len(parts):
            raise ValueError(
                "The parts of Columns need different names, without double underscores."
            )
        return parts

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the constructor's arguments, and if `deep` those of the parts."""
        params: dict[str, Any] = {"emissions": self.emissions}
        for name, part, _ in self._checked() if deep else ():
            params |= {name: part} | {f"{name}__{k}": v for k, v in part.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set arguments; a part's name replaces that part."""
        self.emissions = params.pop("emissions", self.emissions)
        self.emissions = [(name, params.pop(name, e), c) for name, e, c in self._checked()]
        super().set_params(**params)
        return self

    @property
    def _parts(self) -> dict[str, Emission]:
        if "emissions_" not in vars(self):
            self.emissions_: dict[str, Emission] = {n: clone(e) for n, e, _ in self._checked()}
        return self.emissions_

    def _with_columns(self, X: Any) -> Iterator[tuple[str, Emission, list[int]]]:
        for name, _, columns in self.emissions:
            yield name, self._parts[name], positions(X, columns)

    def _with_rows(self, X: Floats) -> Iterator[tuple[str, Emission, Floats]]:
        for (name, part), span in zip(self._parts.items(), self._spans, strict=True):
            yield name, part, X[:, slice(*span)].copy()

    def _children(self) -> dict[str, Any]:
        """Give the parts."""
        return {name + "__": part for name, part in self._parts.items()}

    def survey(self, X: Any) -> Statistics:
        """Let each part survey its columns."""
        return {
            name: encode_columns(part.survey, X, at) for name, part, at in self._with_columns(X)
        }

    def prepare(self, found: Statistics) -> None:
        """Prepare the parts."""
        for name, part in self._parts.items():
            if found[name] is not None:
                part.prepare(found[name])

    def encode(self, X: Any) -> Floats:
        """Put the parts' encoded columns side by side."""
        blocks = [encode_columns(part.encode, X, at) for _, part, at in self._with_columns(X)]
        blocks = [np.asarray(block, dtype=float).reshape(X.shape[0], -1) for block in blocks]
        ends = np.cumsum([block.shape[1] for block in blocks]).tolist()
        self._spans = list(zip([0, *ends], ends, strict=False))
        return np.hstack(blocks)

    def _is_given(self) -> bool:
        """Tell whether any part has starting values."""
        return any(part._is_given() for _, part, _ in self.emissions)

    def _as_given(self) -> Self:
        """Give a copy whose parts' arguments hold their present parameters."""
        twin = super()._as_given()
        twin.emissions = [
            (name, self._parts[name]._as_given(), at) for name, _, at in self.emissions
        ]
        return twin

    def n_states(self) -> int | None:
        """Give the parts' number of states."""
        numbers = {part.n_states() for part in self._fitted("emissions_").values()} - {None}
        if len(numbers) > 1:
            raise ValueError(f"The parts have different numbers of states: {sorted(numbers)}.")
        return next(iter(numbers), None)

    def initialize(self, X: Floats, n_states: int, rng: np.random.Generator) -> None:
        """Start the parts without given values from one shared guess at the states."""
        parts = list(self._with_rows(X))
        for _, part, rows in parts:
            part._begin(rows, n_states, rng)
        scores = [part.log_likelihood(rows) for _, part, rows in parts if part._is_given()]
        labels = np.sum(scores, 0).argmax(1) if scores else cluster(self.features(X), n_states, rng)
        for _, part, rows in parts:
            if not part._is_given():
                part.fit_labels(rows, labels, n_states, rng)

    def features(self, X: Floats) -> Floats:
        """Put the parts' features side by side."""
        return np.hstack([part.features(rows) for _, part, rows in self._with_rows(X)])

    def fit_labels(self, X: Floats, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Fit each part to the labels."""
        for _, part, rows in self._with_rows(X):
            part.fit_labels(rows, labels, n_states, rng)

    def log_likelihood(self, X: Floats) -> Floats:
        """Add up the parts' log-likelihoods."""
        return np.asarray(sum(part.log_likelihood(rows) for _, part, rows in self._with_rows(X)))

    def statistics(self, X: Floats, weights: Floats) -> Statistics:
        """Give the parts' statistics by name."""
        return {name: part.statistics(rows, weights) for name, part, rows in self._with_rows(X)}

    def update(self, stats: Statistics) -> None:
        """Update each part."""
        for name, part in self._parts.items():
            part.update(stats[name])

    def log_prior(self) -> float:
        """Add up the parts' log-priors."""
        return sum(part.log_prior() for part in self._parts.values())

    def _axes(self, states: Sequence[Any], columns: pd.Index) -> Axes:
        """Label each part's parameters by its own columns."""
        return {
            f"{name}__{parameter}": labels
            for name, part, at in self._with_columns(pd.DataFrame(columns=columns))
            for parameter, labels in part._axes(states, columns[at]).items()
        }

    def sample(self, states: Ints, rng: np.random.Generator) -> Any:
        """Draw a DataFrame if the columns go by name, and otherwise an array."""
        drawn: dict[Any, Any] = {}
        for name, _, columns in self.emissions:
            block = np.asarray(self._parts[name].sample(states, rng))
            block = block[:, None] if block.ndim == 1 else block
            if isinstance(columns, slice):
                columns = range(len(drawn), len(drawn) + block.shape[1])
            drawn |= zip([columns] if np.isscalar(columns) else columns, block.T, strict=True)
        frame = pd.DataFrame(drawn)
        if any(isinstance(label, str) for label in drawn):
            return frame
        n = max(len(drawn), max(drawn) + 1)
        return frame.rename(columns=lambda at: at % n).reindex(columns=range(n)).to_numpy()

    def marginals(self, X: pd.DataFrame) -> dict[Any, Any]:
        """Give the distributions of all the parts' columns."""
        found: dict[Any, Any] = {}
        for _, part, at in self._with_columns(X):
            found |= part.marginals(select(X, at))
        return found
