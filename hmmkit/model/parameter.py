"""The declaration of a learned array."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from hmmkit.engine.arrays import Floats
from hmmkit.model.domains import DOMAINS, Real, least_and_most

STATE = "state"
STATE_OR_START = "state or start"  # The states, and then the time before a sequence begins.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Parameter:
    """An array that an emission or a chain learns, and keeps in the attribute ``name + "_"``.

    Starting values, `fixed`, `shared`, renumbering, AIC, summaries, standard errors and the
    numerical M-step all follow from this declaration.

    Parameters
    ----------
    name : str
    axes : tuple of str
        A name for each axis. ``"state"`` runs over the states and ``"feature"`` over the columns;
        any other name is the component's own. With no axes, the parameter is one number.
    domain : {"real", "positive", "probability", "simplex", "covariance", "angle"}, default="real"
        A simplex sums to 1 along the last axis, and a covariance takes the last two.
    limits : (float, float), optional
        The least and the largest value that learning may give. Both ends are valid values.
    """

    name: str
    axes: tuple[str, ...] = (STATE,)
    domain: str = "real"
    limits: tuple[float, float] | None = None
    attribute: str = field(init=False, repr=False)
    range: Real = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.domain not in DOMAINS:
            raise ValueError(f"domain must be one of {list(DOMAINS)}, not {self.domain!r}.")
        axes = (self.axes,) if isinstance(self.axes, str) else tuple(self.axes)
        if len(axes) < {"simplex": 1, "covariance": 2}.get(self.domain, 0):
            raise ValueError(f"{self.name} has too few axes for a {self.domain}: {axes}.")
        self.__dict__.update(axes=axes, attribute=self.name + "_", range=DOMAINS[self.domain])

    @property
    def by_state(self) -> bool:
        """Whether the first axis runs over the states."""
        return self.axes[:1] == (STATE,)

    def check(self, values: Floats) -> None:
        """Refuse values that are neither in the domain nor within the limits."""
        if self.limits is not None:
            least, most = least_and_most(values)
            if self.limits[0] <= least <= most <= self.limits[1] and most < np.inf:
                return
        self.range.check(self.name, values)


def infer_declarations(
    attributes: Mapping[str, object], n_states: int | None
) -> tuple[tuple[Parameter, ...], dict[str, tuple[str, ...]]]:
    """Guess the `learns` and `keeps` of a plugin that declares neither. Nothing else guesses.

    Its parameters are its float arrays whose names end in ``_``. Any float array that is as long
    as there are states runs over them.
    """
    arrays = {
        name: value
        for name, value in attributes.items()
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and not name.endswith("_init")
    }
    lengths = Counter(
        len(array) for name, array in arrays.items() if array.ndim and name[-1] == "_"
    )
    n_states = n_states or max(lengths, key=lengths.__getitem__, default=None)
    learns, keeps = [], {}
    for name, array in arrays.items():
        axes = [f"{name}{axis}" for axis in range(array.ndim)]
        if array.shape[:1] == (n_states,):
            axes[0] = STATE
        if name.endswith("_"):
            learns.append(Parameter(name[:-1], tuple(axes), _domain_of(array, STATE in axes)))
        keeps[name] = tuple(axes)
    return tuple(learns), keeps


def _domain_of(array: Floats, by_state: bool) -> str:
    own_axes = array.ndim - by_state
    if not (own_axes and array.shape[-1] > 1 and np.isfinite(array).all()):
        return "real"
    if array.min() >= 0 and np.abs(array.sum(axis=-1) - 1).max() < _ROUNDING:
        return "simplex"
    square = own_axes > 1 and array.shape[-1] == array.shape[-2]
    symmetric = square and np.allclose(array, array.mT, _ROUNDING, 0)
    return "covariance" if symmetric and np.linalg.eigvalsh(array).min() > 0 else "real"
