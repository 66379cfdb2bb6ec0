"""What the emissions that are built around one other share."""

from typing import Self

from sklearn.base import clone

from hmmkit.data.tables import Table
from hmmkit.emissions.base import Emission
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.model.component import Extras, Statistics


def refuse_memory(kind: type, emission: Emission) -> None:
    """Refuse an emission that depends on earlier states, since a wrapper hides those from it."""
    if emission.memory:
        raise ValueError(
            f"{kind.__name__} cannot hold {emission!r}, which depends on earlier states."
        )


class Wrapper(Emission):
    """An emission that reads its rows as the `emission` inside it does."""

    keeps: Extras = {}
    emission: Emission

    @property
    def reads_names(self) -> bool:  # type: ignore[override]
        """Whether the inner emission picks columns by name."""
        return self.emission.reads_names

    @property
    def lookback(self) -> int:  # type: ignore[override]
        """How many earlier rows the inner emission needs."""
        return self._inner.lookback

    @property
    def _inner(self) -> Emission:
        if "emission_" not in vars(self):
            if not isinstance(self.emission, Emission):
                raise TypeError(
                    f"{type(self).__name__} takes an Emission such as Gamma(), not "
                    f"{self.emission!r}."
                )
            refuse_memory(type(self), self.emission)
            self.emission_: Emission = clone(self.emission)
        return self.emission_

    def children(self) -> dict[str, Emission]:
        """Give the inner emission, whose parameters go by their own names."""
        return {"": self._inner}

    def named_columns(self) -> set[str]:
        """Give those of the inner emission."""
        return self.emission.named_columns()

    def survey(self, X: Table) -> Statistics | None:
        """Survey as the inner emission does."""
        return self._inner.survey(X)

    def prepare(self, found: Statistics) -> None:
        """Prepare the inner emission."""
        self._inner.prepare(found)

    def encode(self, X: Table) -> Table:
        """Encode as the inner emission does."""
        return self._inner.encode(X)

    def encode_steps(self, X: Table, ages: Ints) -> Table:
        """Encode consecutive rows as the inner emission does."""
        return self._inner.encode_steps(X, ages) if self.lookback else self.encode(X)

    def features(self, X: Table) -> Floats:
        """Give the inner emission's features."""
        return self._inner.features(X)

    def solves_constraints(self) -> bool:
        """Tell that it does: its own values are proportions, and the inner one sees to the rest."""
        return True

    def as_given(self) -> Self:
        """Give a copy whose arguments hold all the present parameters."""
        twin = super().as_given()
        twin.emission = self._inner.as_given()
        return twin
