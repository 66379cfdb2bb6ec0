"""Giving an emission its first parameters: from starting values, from the data or from labels."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from hmmkit.data.tables import Table
from hmmkit.emissions import scoring
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.model import given
from hmmkit.model.component import settings_of
from hmmkit.model.constraints import release

if TYPE_CHECKING:
    from hmmkit.emissions.base import Emission

Kind = TypeVar("Kind", bound="Emission")

# The most rows of a state that a start needs: for a closed form, and for many numerical steps.
_ROWS, _NUMERICAL_ROWS = 5000, 200
_NUMERICAL_STEPS = 12


def begin(emission: "Emission", X: Table, n_states: int, rng: np.random.Generator) -> None:
    """Call `initialize`, and lay any starting values over its guesses."""
    emission.n_states_ = n_states
    if emission.keeps_values_:
        return
    values = given.starting_values(emission)
    # A plugin's own use of its starting values need not expect gaps.
    partial = {name + given.SUFFIX for name, v in values.items() if not given.are_known(v)}
    settings = {name: getattr(emission, name) for name in partial}
    emission.__dict__.update(dict.fromkeys(partial))
    emission.initialize(X, n_states, rng)
    emission.__dict__.update(settings)
    _adopt_all(emission)


def _adopt_all(emission: "Emission") -> None:
    emission.adopt_given()
    for child in emission.children().values():
        _adopt_all(child)


def adopt_given(emission: "Emission") -> None:
    """Check an emission's own starting values, and make them its parameters."""
    given.adopt(emission, given.starting_values(emission))


def known_values(emission: "Emission") -> dict[str, Floats]:
    """Give an initialized emission's own starting values at full shape, with NaN if unknown."""
    values, found = given.starting_values(emission), {}
    for parameter in emission.learns:
        present = np.array(getattr(emission, parameter.attribute), float)
        if emission.keeps_values_:
            found[parameter.name] = present
        elif (known := values.get(parameter.name)) is not None:
            found[parameter.name] = given.shaped(parameter, known, present.shape)
    return found


def is_given(emission: "Emission") -> bool:
    """Tell whether the starting values leave nothing to guess."""
    values, children = given.starting_values(emission), emission.children().values()
    complete = all(map(given.are_known, values.values())) and all(map(is_given, children))
    return emission.keeps_values_ or (complete and bool(values or children))


def as_given(emission: Kind) -> Kind:
    """Copy an emission, with its parameters as its ``*_init`` settings, or kept by its clones."""
    twin = emission.twin()
    release(twin)
    names = [name for name in settings_of(type(twin)) if name.endswith(given.SUFFIX)]
    for parameter in twin.learns:
        if parameter.name + given.SUFFIX in names:
            values = np.copy(getattr(twin, parameter.attribute))
            setattr(twin, parameter.name + given.SUFFIX, values)
    fitted = vars(twin).keys() - set(settings_of(type(twin)))
    if fitted and not (names or twin.children()):
        twin.keeps_values_ = True
    return twin


def count_states(emission: "Emission") -> int | None:
    """Give the length of the axis of states, which must be the same throughout."""
    name, learns = type(emission).__name__, emission.learns
    if not all(hasattr(emission, parameter.attribute) for parameter in learns):
        raise ValueError(f"This {name} has no values yet. Build it with {name}.from_params.")
    numbers = {len(getattr(emission, p.attribute)) for p in learns if p.by_state}
    for child in emission.children().values():
        if n := child.n_states():
            numbers.add(n / emission.fanout())  # type: ignore[arg-type]
    if len(numbers) > 1:
        raise ValueError(
            f"The parts of {name} have different numbers of states: {sorted(numbers)}."
        )
    return int(numbers.pop()) if numbers else None


def fit_labels(
    emission: "Emission",
    X: Table,
    labels: Ints,
    n_states: int,
    rng: np.random.Generator,
    *,
    numerical: bool = False,
    blur: float = 0.0,
) -> None:
    """Take an M-step on labelled rows, each of which gives the share `blur` to all states."""
    sizes, most = (
        np.bincount(labels + 1, minlength=n_states + 1),
        _NUMERICAL_ROWS if numerical else _ROWS,
    )
    if sizes[0] or sizes.max() > most:
        rows = np.flatnonzero((labels >= 0) & (rng.random(len(labels)) < most / sizes[labels + 1]))
        X, labels = X[rows], labels[rows]
    # The trace of every row keeps a state without any from dividing by zero.
    shares = np.eye(n_states) + blur / n_states + 1e-30 + 1e-6 * (sizes[1:] == 0)
    weights = shares.take(labels, axis=0)
    if numerical or ((emission.held_ or emission.ties_) and not emission.solves_constraints()):
        scoring.climb(
            emission, X, weights * (weights > 1e-20), 0.01 * len(labels), _NUMERICAL_STEPS
        )
    else:
        emission.maximize(emission.statistics(X, weights))
