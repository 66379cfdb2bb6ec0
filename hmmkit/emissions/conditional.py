"""What the emissions that model some columns given others share."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from hmmkit.data.design import Levels, design_labels, design_matrix, settle_levels, survey_levels
from hmmkit.data.tables import (
    ColumnChoice,
    Table,
    encode_columns,
    names_in,
    positions,
    select,
    width,
)
from hmmkit.emissions.base import Emission
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.model.component import Labels, Statistics
from hmmkit.model.coordinates import numbered
from hmmkit.model.parameter import Parameter

LINES = (
    Parameter("intercepts", ("state", "output")),
    Parameter("coefs", ("state", "output", "input")),
)


class Conditional(Emission):
    """A model of the columns `outputs` given the columns `inputs`, which may hold categories."""

    outputs: ColumnChoice
    inputs: ColumnChoice
    coefs_: Floats
    n_outputs_: int
    discrete = False  # Whether the outputs have probabilities rather than densities.
    reads_names = True
    initial_rows = 10_000
    # Of each input; None where all are numbers, as with given values.
    levels_: Levels | None = None

    def _other_columns(self) -> list[ColumnChoice]:
        """Give the further columns that are neither outputs nor inputs."""
        return []

    def _every_level(self) -> bool:
        """Tell whether a category's first level has an indicator too."""
        return False

    def named_columns(self) -> set[str]:
        """Give the outputs and inputs that go by name."""
        return names_in(self.outputs, self.inputs, *self._other_columns())

    def _columns(self, X: Table) -> tuple[list[int], list[int]]:
        outputs = positions(X, self.outputs)
        taken = outputs + [at for other in self._other_columns() for at in positions(X, other)]
        others = [column for column in range(width(X)) if column not in taken]
        inputs = others if self.inputs is None else positions(X, self.inputs)
        if set(inputs) & set(outputs):
            raise ValueError(f"{type(self).__name__} needs input columns other than its outputs.")
        return outputs, inputs

    def modelled(self, X: Table) -> list[int]:
        """Give the positions of the columns with which the encoded rows begin."""
        return self._columns(X)[0][: vars(self).get("n_outputs_")]

    def _line_index(self) -> Ints:
        """Give the free values' numbers, in the shape (n_states, n_outputs, 1 + n_inputs)."""
        intercepts = numbered(self, "intercepts")
        coefs = numbered(self, "coefs", first=int(intercepts.max()) + 1)
        return np.concatenate((intercepts[:, :, None], coefs), axis=2)

    def survey(self, X: Table) -> Statistics:
        """Find the inputs' levels."""
        outputs, inputs = self._columns(X)
        return {"outputs": dict.fromkeys(outputs), "inputs": survey_levels(select(X, inputs))}

    def prepare(self, found: Statistics) -> None:
        """Settle the levels, on the first batch of data."""
        if "coefs_" not in vars(self):
            self.levels_, self.n_outputs_ = settle_levels(found["inputs"]), len(found["outputs"])

    def _design(self, X: Table) -> Floats:
        """Give the inputs as numbers, of shape (n_steps, n_inputs)."""
        inputs = self._columns(X)[1]
        levels = [None] * len(inputs) if self.levels_ is None else self.levels_
        design = encode_columns(lambda t: design_matrix(t, levels, self._every_level()), X, inputs)
        if "coefs_" in vars(self) and design.shape[1] != (known := self.coefs_.shape[-1]):
            raise ValueError(f"X has {design.shape[1]} inputs, but coefs has {known}.")
        return design

    def _output_labels(self, X: pd.DataFrame) -> list[Hashable]:
        return list(X.columns[self._columns(X)[0]])

    def sample(self, states: Ints, rng: np.random.Generator) -> Table:
        """Refuse, since the inputs are not modelled."""
        name = type(self).__name__
        raise NotImplementedError(
            f"{name} does not model its inputs. Pass them as sample(given=X)."
        )

    def _blanked(self, X: pd.DataFrame) -> pd.DataFrame:
        """Give rows without their outputs, which are to be drawn whatever they hold."""
        blank = X.copy()
        blank[self._output_labels(X)] = np.nan
        return blank

    def axis_labels(self, columns: pd.Index) -> dict[str, Labels]:
        """Label the parameters by the outputs and inputs."""
        if not len(columns):
            return {}
        outputs, inputs = (columns[at] for at in self._columns(pd.DataFrame(columns=columns)))
        levels = [None] * len(inputs) if self.levels_ is None else self.levels_
        return {"output": outputs, "input": design_labels(inputs, levels, self._every_level())}
