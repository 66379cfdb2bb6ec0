"""What the chains that regress their moves on covariates share."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hmmkit.chains.base import Chain
from hmmkit.data import design, frames
from hmmkit.data.tables import ColumnChoice, Table, listed
from hmmkit.engine.arrays import Floats, Mask
from hmmkit.model.component import Extras, Labels, Statistics
from hmmkit.model.linear import Scaling

# Values of the covariates, by name or by position.
Values: TypeAlias = Mapping[Hashable, ArrayLike] | pd.DataFrame | ArrayLike


class WithInputs(Chain):
    """A chain with covariates, which may be categories and are standardised for the fit."""

    keeps: Extras = {"levels_": (), "names_": (), "centre_": ("input",), "scale_": ("input",)}
    penalty = 0.0
    # Of each covariate; None where all are numbers, as with given values.
    levels_: design.Levels | None = None
    names_: list[Hashable] | None = None

    def _covariates(self) -> ColumnChoice:
        return self.columns

    def survey(self, X: Table) -> Statistics:
        """Find the covariates' labels and levels."""
        names = dict.fromkeys(X.columns) if isinstance(X, pd.DataFrame) else {}
        return {"names": names, "inputs": design.survey_levels(X)}

    def prepare(self, found: Statistics) -> None:
        """Settle the levels, on the first batch of data."""
        if "centre_" not in vars(self):
            self.levels_, self.names_ = design.settle_levels(found["inputs"]), [*found["names"]]

    def _levels(self, n_columns: int) -> design.Levels:
        return [None] * n_columns if self.levels_ is None else self.levels_

    def encode(self, X: Table) -> Floats:
        """Give the covariates as numbers."""
        inputs = design.design_matrix(X, self._levels(X.shape[1]), self.penalty > 0)
        if "centre_" in vars(self) and inputs.shape[1] != len(self.centre_):
            raise ValueError(f"X has {inputs.shape[1]} covariates, not {len(self.centre_)}.")
        return inputs

    def measure(self, inputs: Floats | None, n_inputs: int) -> None:
        """Set the centre and the scale from a sample, or leave `n_inputs` as they are."""
        if inputs is None:
            self.centre_, self.scale_ = np.zeros(n_inputs), np.ones(n_inputs)
        else:
            indicators = design.are_indicators(self._levels(inputs.shape[1]), self.penalty > 0)
            self.centre_, self.scale_ = design.centre_and_scale(inputs, indicators)

    def indicators(self) -> Mask:
        """Mark the encoded covariates that stand for levels."""
        return design.are_indicators(self._levels(len(self.centre_)), self.penalty > 0)

    @property
    def scaling(self) -> Scaling:
        """The standardisation and the penalty."""
        return Scaling(self.centre_, self.scale_, self.penalty)

    def covariate_names(self) -> list[Hashable]:
        """Give the covariates' labels in the data of the fit, or else as the settings have them."""
        return self.names_ or listed(self._covariates())

    @abstractmethod
    def transmat_at(self, covariates: Values) -> Floats:
        """Give the transitions at some values, of shape (n_rows, n_states, n_states)."""

    @abstractmethod
    def stationary_at(self, covariates: Values) -> Floats:
        """Give the long-run shares at some values, of shape (n_rows, n_states)."""

    def inputs_at(self, covariates: Values) -> Floats:
        """Encode values that a user gives by name or by position."""
        table = frames.to_pandas(covariates) if frames.library_of(covariates) else covariates
        names = self.covariate_names()
        if isinstance(table, pd.Series) and any(isinstance(label, str) for label in table.index):
            table = table.to_dict()
        if isinstance(table, Mapping):
            columns = np.broadcast_arrays(
                *(np.atleast_1d(np.array(v, object)) for v in table.values())
            )
            table = pd.DataFrame(
                dict(zip(table, columns, strict=True)), range(len(columns[0]) if columns else 1)
            )
        if isinstance(table, pd.DataFrame):
            strangers = [name for name in table.columns if name not in names]
            if strangers and not set(names) <= set(table.columns):
                raise ValueError(f"The covariates are {names}, and not {strangers}.")
            return WithInputs.encode(self, table.reindex(columns=names))
        n_columns = len(self.levels_ or self.centre_)
        return WithInputs.encode(self, np.array(table, object).reshape(-1, n_columns))

    def input_labels(self, columns: pd.Index) -> list[Hashable]:
        """Name the encoded covariates."""
        return design.design_labels(columns, self._levels(len(self.centre_)), self.penalty > 0)

    def axis_labels(self, columns: pd.Index) -> dict[str, Labels]:
        """Label the coefficients by the covariates' names."""
        return {
            "term": [
                "intercept",
                *self.input_labels(columns if len(columns) else self.names_ or []),
            ]
        }
