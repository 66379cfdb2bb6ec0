"""Other families for other columns."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from hmmkit.data.clustering import cluster
from hmmkit.data.tables import (
    ColumnChoice,
    Table,
    encode_columns,
    listed,
    names_in,
    positions,
    select,
)
from hmmkit.emissions import starting
from hmmkit.emissions.base import Emission, Marginal, Supervision
from hmmkit.emissions.blend import Mixed
from hmmkit.engine.arrays import Array, Floats, Ints, Mask
from hmmkit.model.component import Statistics, merged
from hmmkit.model.memory import narrowed, widened

Part = tuple[str, Emission, ColumnChoice]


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

    learns = ()
    keeps = {}
    reads_names = True

    def __init__(self, emissions: Sequence[Part]) -> None:
        self.emissions = emissions

    @classmethod
    def from_params(cls, emissions: Sequence[Part]) -> Self:
        """Build from a list of (name, Emission, columns) whose emissions have values."""
        columns = cls(emissions)
        columns.emissions_ = {name: part.as_given() for name, part, _ in columns._checked()}
        return columns.as_given()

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

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Give the constructor's arguments, and if `deep` those of the parts."""
        params: dict[str, object] = {"emissions": self.emissions}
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

    def _with_columns(self, X: Table) -> Iterator[tuple[str, Emission, list[int]]]:
        for name, _, columns in self.emissions:
            yield name, self._parts[name], positions(X, columns)

    def _with_rows(self, X: Array) -> Iterator[tuple[str, Emission, Array]]:
        for name, part in self._parts.items():
            yield name, part, np.ascontiguousarray(X[name])

    def children(self) -> dict[str, Emission]:
        """Give the parts."""
        return {name + "__": part for name, part in self._parts.items()}

    @property
    def lookback(self) -> int:  # type: ignore[override]
        """How many earlier rows the parts need."""
        return max(part.lookback for part in self._parts.values())

    @property
    def memory(self) -> int:  # type: ignore[override]
        """How many earlier states the parts depend on."""
        return max(part.memory for part in self._parts.values())

    def memoryless(self) -> Self:
        """Give a copy in which no part depends on earlier states."""
        twin = self.twin()
        twin.emissions_ = {n: p.memoryless() if p.memory else p for n, p in twin._parts.items()}
        return twin

    def _width(self, part: Emission) -> int:
        return int((self.n_states_ or 0) ** (1 + part.memory))

    def _with_weights(
        self, X: Array, weights: Floats
    ) -> Iterator[tuple[str, Emission, Array, Floats]]:
        length = self.memory
        for name, part, rows in self._with_rows(X):
            yield name, part, rows, narrowed(weights, self._width(part)) if length else weights

    def overlook_repeats(self, X: Array) -> bool:
        """Let every part do so."""
        return sum(part.overlook_repeats(rows) for _, part, rows in self._with_rows(X)) > 0

    def named_columns(self) -> set[str]:
        """Give the columns that the parts take by name."""
        return names_in(*(columns for _, _, columns in self.emissions))

    def columns_of(self, prefix: str, columns: pd.Index) -> pd.Index:
        """Give the labels of the columns that a part reads."""
        chosen = next(at for name, _, at in self.emissions if name + "__" == prefix)
        return (
            columns[positions(pd.DataFrame(columns=columns), chosen)] if len(columns) else columns
        )

    def survey(self, X: Table) -> Statistics:
        """Let each part survey its columns."""
        return {
            name: encode_columns(part.survey, X, at) for name, part, at in self._with_columns(X)
        }

    def prepare(self, found: Statistics) -> None:
        """Prepare the parts."""
        for name, part in self._parts.items():
            if found[name] is not None:
                part.prepare(found[name])

    def encode(self, X: Table) -> Array:
        """Give the parts' encoded rows as the fields of one array."""
        return self.encode_steps(X, np.arange(X.shape[0] if self.lookback else 0))

    def encode_steps(self, X: Table, ages: Ints) -> Array:
        """Encode consecutive rows."""
        blocks = {
            name: np.asarray(encode_columns(partial(part.encode_steps, ages=ages), X, at))
            for name, part, at in self._with_columns(X)
        }
        rows = np.empty(X.shape[0], [(name, b.dtype, b.shape[1:]) for name, b in blocks.items()])
        for name, block in blocks.items():
            rows[name] = block
        return rows

    def as_given(self) -> Self:
        """Give a copy whose parts' arguments hold their present parameters."""
        twin = super().as_given()
        twin.emissions = [
            (name, self._parts[name].as_given(), at) for name, _, at in self.emissions
        ]
        return twin

    def initialize(self, X: Array, n_states: int, rng: np.random.Generator) -> None:
        """Start the parts without given values from one shared guess at the states."""
        parts = [(part, rows) for _, part, rows in self._with_rows(X)]
        for part, rows in parts:
            starting.begin(part, rows, n_states, rng)
        known = (
            (part, rows) for part, rows in parts if starting.is_given(part) and not part.memory
        )
        scores = [part.log_likelihood(rows) for part, rows in known]
        labels = np.sum(scores, 0).argmax(1) if scores else cluster(self.features(X), n_states, rng)
        for part, rows in parts:
            if not starting.is_given(part):
                part.fit_labels(rows, labels, n_states, rng)

    def features(self, X: Array) -> Floats:
        """Put the parts' features side by side."""
        return np.hstack([part.features(rows) for _, part, rows in self._with_rows(X)])

    def fit_labels(self, X: Array, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Fit each part to the labels."""
        for _, part, rows in self._with_rows(X):
            part.fit_labels(rows, labels, n_states, rng)

    def supervise(self, X: Array, known: Supervision, rng: np.random.Generator) -> None:
        """Start each part from the labels, and leave the chain its full weight."""
        for _, part, rows in self._with_rows(X):
            part.supervise(rows, known._replace(transmat=None), rng)

    def log_likelihood(self, X: Array) -> Floats:
        """Add up the parts' log-likelihoods."""
        scores = [part.log_likelihood(rows) for _, part, rows in self._with_rows(X)]
        width = max(each.shape[1] for each in scores)
        return reduce(np.add, (widened(each, width) for each in scores))

    def statistics(self, X: Array, weights: Floats) -> Statistics:
        """Give the parts' statistics by name."""
        parts = self._with_weights(X, weights)
        return {name: part.expected_statistics(rows, shares) for name, part, rows, shares in parts}

    def update(self, stats: Statistics) -> None:
        """Update each part."""
        for name, part in self._parts.items():
            part.maximize(stats[name])

    def draw(self, stats: Statistics, rng: np.random.Generator) -> None:
        """Draw each part."""
        for name, part in self._parts.items():
            part.draw(stats[name], rng)

    def log_prior(self) -> float:
        """Add up the parts' log-priors."""
        return sum(part.log_prior() for part in self._parts.values())

    def expected_gradient(self, X: Array, weights: Floats) -> dict[str, Floats]:
        """Differentiate by the parts' parameters."""
        found: dict[str, Floats] = {}
        for name, part, rows, shares in self._with_weights(X, weights):
            found = merged(found, part.expected_gradient(rows, shares), name + "__")
        return found

    def collapsed(self, counts: Floats) -> Mask | bool:
        """Mark the states in which any part has collapsed."""
        return reduce(np.logical_or, (part.collapsed(counts) for part in self._parts.values()))

    def sample(self, states: Ints, rng: np.random.Generator) -> Table:
        """Draw a DataFrame if the columns go by name, and otherwise an array."""
        drawn: dict[Any, Array] = {}
        for name, _, columns in self.emissions:
            block = np.asarray(self._parts[name].sample(states, rng))
            block = block[:, None] if block.ndim == 1 else block
            if isinstance(columns, slice):
                columns = range(len(drawn), len(drawn) + block.shape[1])
            drawn |= zip(listed(columns), block.T, strict=True)
        frame = pd.DataFrame(drawn)
        if any(isinstance(label, str) for label in drawn):
            return frame
        n = max(len(drawn), max(drawn) + 1)
        return frame.rename(columns=lambda at: at % n).reindex(columns=range(n)).to_numpy()

    def fill(
        self, X: pd.DataFrame, states: Ints, ages: Ints, rng: np.random.Generator
    ) -> dict[Hashable, Array]:
        """Let each part draw its columns, given those that the parts before it drew."""
        table, drawn = X.copy(), {}
        # Parts that pick their own columns may have inputs, which others must draw first.
        for _, part, at in sorted(self._with_columns(X), key=lambda found: found[1].reads_names):
            for label, values in part.fill(select(table, at), states, ages, rng).items():
                table[label] = drawn[label] = values
        return drawn

    def marginals(self, X: pd.DataFrame) -> dict[Hashable, Marginal]:
        """Give the distributions of all the parts' columns."""
        found: dict[Hashable, Marginal] = {}
        for _, part, at in self._with_columns(X):
            own = part.marginals(select(X, at))
            if part.memory < self.memory:
                runs = widened(np.eye(self._width(part)), self._width(self)).T
                own = {label: Mixed(runs, marginal) for label, marginal in own.items()}
            found |= own
        return found
