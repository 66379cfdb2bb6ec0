"""What emissions and chains have in common."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import cache
from inspect import signature
from typing import NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from hmmkit.data.tables import Table, as_floats
from hmmkit.engine.arrays import Array, Floats, Ints, Mask, Sums
from hmmkit.model.parameter import STATE, STATE_OR_START, Parameter, infer_declarations
from hmmkit.persistence.format import Saved

# The pseudo-count that keeps a possible event from a probability of zero.
TINY = 1e-9
# A state with less weight than this keeps its parameters.
EMPTY = 1e-12

Statistics = dict[str, Sums]
Extras = Mapping[str, tuple[str, ...]]
Labels: TypeAlias = Sequence[object] | Array | pd.Index
Value = TypeVar("Value")
Part = TypeVar("Part", bound="Component")

_IMMUTABLE = frozenset((str, int, float, bool, type(None)))
_NEVER_EDITED: dict[type, frozenset[str]] = {}


class Component(Saved, BaseEstimator):
    """A part of a model, which declares what it learns.

    Attributes
    ----------
    learns : tuple of Parameter
    keeps : dict
        The other attributes that a fit sets, each with the names of its axes. Learning replaces
        these and never edits them, so copies share them.
    lookback : int
        How many earlier rows `encode_steps` needs.
    held_ : dict of ndarray
        For each parameter with fixed entries: their values, and NaN for the others.
    ties_ : dict of ndarray
        For each shared parameter: the first state of each state's group.
    """

    lookback = 0
    n_states_: int | None = None
    held_: Mapping[str, Floats] = {}
    ties_: Mapping[str, Ints] = {}

    @property
    def learns(self) -> tuple[Parameter, ...]:
        """The parameters, inferred unless a subclass declares them."""
        return infer_declarations(vars(self), self.n_states_)[0]

    @property
    def keeps(self) -> Extras:
        """The other fitted arrays, inferred unless a subclass declares them."""
        return infer_declarations(vars(self), self.n_states_)[1]

    def declared(self) -> tuple[Parameter, ...]:
        """Give `learns`, and any parameter that the protocol itself adds."""
        return self.learns

    def children(self) -> Mapping[str, "Component"]:
        """Give the fitted components inside this one, by the prefix of their parameters' names."""
        return {}

    def fanout(self) -> int:
        """Give the number of consecutive states that a child has for each of this one's."""
        return 1

    def survey(self, X: Table) -> Statistics | None:
        """Count what `encode` must know of the user's rows; the counts add up over chunks."""
        return None

    def prepare(self, found: Statistics) -> None:
        """Take note of the added-up `survey`, such as the symbols that occur, before a fit."""

    def encode(self, X: Table) -> Table:
        """Check some of the user's rows, and convert them to what the other methods take."""
        return as_floats(X)

    def encode_steps(self, X: Table, ages: Ints) -> Table:
        """Encode consecutive rows, given each one's position in its sequence.

        This is called in place of `encode` if there is a `lookback`. That many earlier rows come
        first, where they exist, and their results are dropped.
        """
        return self.encode(X)

    def log_prior(self) -> float:
        """Give the log-density, up to a constant, of any prior that `update` takes into account."""
        return 0.0

    def prior_gradient(self) -> dict[str, Floats] | None:
        """Differentiate `log_prior` by the unconstrained numbers, in place of differences."""
        return None

    def prior_centres(self) -> dict[str, Floats]:
        """Give what a prior that tells the states apart expects of each, by parameter."""
        return {}

    def complete_prior(self, counts: Floats) -> None:
        """Make the prior proper for sampling, from the fitted values and each state's steps.

        `log_prior` must then be a density of the declared parameters. Values on which it does not
        depend get a weak prior from the sampler.
        """

    def draw(self, stats: Statistics, rng: np.random.Generator) -> None:
        """Draw the parameters from their posterior, given the statistics of one path of states.

        This is optional, and is to `BayesianHMM` what `update` is to EM. Where it raises
        NotImplementedError, as it must for any `held_` or `ties_` that it cannot keep to, the
        parameters take steps of Hamiltonian Monte Carlo instead.
        """
        raise NotImplementedError

    def implied(self) -> dict[str, Mask]:
        """Mark the entries of parameters that are constants, or that `refresh` sets."""
        return {}

    def refresh(self) -> None:
        """Set whatever follows from the parameters, after general code has changed them."""

    def axis_labels(self, columns: pd.Index) -> dict[str, Labels]:
        """Label the axes by their names for a summary, given the labels of the columns read."""
        return {"feature": columns}

    def columns_of(self, prefix: str, columns: pd.Index) -> pd.Index:
        """Give the labels of the columns that a child reads, from those that this one does."""
        return columns

    def parameters(self) -> dict[str, Floats]:
        """Give the learned arrays by name, those of the components inside included."""
        return {name: slot.values for name, slot in slots(self).items()}

    def pooled(self, name: str, sums: Floats) -> Floats:
        """Add up an array's first axis over the states that share a parameter."""
        if (groups := self.ties_.get(name)) is None:
            return sums
        return np.tensordot(groups[:, None] == groups, sums, 1)

    def restore_held(self) -> None:
        """Put the fixed parameters back.

        Fitting calls this after `update`. Call it inside `update` as well before using one new
        parameter to estimate another.
        """
        for parameter in self.declared() if self.held_ else ():
            if (held := self.held_.get(parameter.name)) is not None:
                values = parameter.range.overlay(getattr(self, parameter.attribute), held)
                setattr(self, parameter.attribute, values)

    def reorder(self, order: Ints) -> None:
        """Renumber the states, so that state ``order[i]`` becomes state `i`.

        The search also takes some states, or one twice, in this way.
        """
        axes = dict(self.keeps) | {each.attribute: each.axes for each in self.declared()}
        self.held_ = {n: _permuted(held, axes[n + "_"], order) for n, held in self.held_.items()}
        self.ties_ = {name: first_equal(groups[order]) for name, groups in self.ties_.items()}
        for name, names in axes.items():
            if STATE in names and np.ndim(getattr(self, name, 0)):
                setattr(self, name, _permuted(getattr(self, name), names, order))
        self.n_states_, fanout = len(order), self.fanout()
        for child in self.children().values():
            child.reorder((order[:, None] * fanout + np.arange(fanout)).ravel())

    def twin(self) -> Self:
        """Give a copy that can learn without changing this one."""
        twin = object.__new__(type(self))
        twin.__dict__ = attributes = self.__dict__.copy()
        shared = _NEVER_EDITED.get(type(self)) or _never_edited(type(self))
        for name, value in attributes.items():
            if name not in shared and type(value) not in _IMMUTABLE:
                attributes[name] = value.copy("K") if type(value) is np.ndarray else _copied(value)
        return twin


def settings_of(kind: type[Component]) -> tuple[str, ...]:
    """Name the arguments of a class's constructor."""
    return _arguments(kind.__init__)


@cache
def _arguments(constructor: Callable[..., None]) -> tuple[str, ...]:
    arguments = list(signature(constructor).parameters.values())[1:]
    return tuple(a.name for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD))


def fresh(component: Part) -> Part:
    """Give an unfitted copy as ``clone`` does, but quickly, and sharing the settings."""
    if getattr(component, "keeps_values_", False):
        return component.twin()
    return type(component)(
        **{name: getattr(component, name) for name in settings_of(type(component))}
    )


def _never_edited(kind: type[Component]) -> frozenset[str]:
    extras = kind.keeps if isinstance(kind.keeps, Mapping) else ()
    _NEVER_EDITED[kind] = frozenset((*settings_of(kind), *extras, "held_", "ties_"))
    return _NEVER_EDITED[kind]


def _copied(value: object) -> object:
    if type(value) is dict:
        return {key: _copied(each) for key, each in value.items()}
    return value.twin() if isinstance(value, Component) else deepcopy(value)


def _permuted(values: Array, axes: tuple[str, ...], order: Ints) -> Array:
    orders = {STATE: order, STATE_OR_START: np.append(order, len(order))}
    for axis, name in enumerate(axes):
        if name in orders:
            values = values[(slice(None),) * axis + (orders[name],)]
    return values


def first_equal(groups: Ints) -> Ints:
    """Name each group by its first member."""
    return np.asarray((groups[:, None] == groups).argmax(axis=1))


class Slot(NamedTuple):
    """A declared parameter, with the component that holds it."""

    owner: Component
    parameter: Parameter
    fanout: int  # the owner's states for each of the model's

    @property
    def values(self) -> Floats:
        """The present values."""
        values: Floats = getattr(self.owner, self.parameter.attribute)
        return values if sparse.issparse(values) else np.asarray(values, dtype=float)

    def assign(self, values: Floats) -> None:
        """Replace the values."""
        setattr(self.owner, self.parameter.attribute, values)


def walk(root: Component) -> Iterator[Component]:
    """Yield a component and all those inside it."""
    yield root
    for child in root.children().values():
        yield from walk(child)


def slots(root: Component, fanout: int = 1) -> dict[str, Slot]:
    """Find the parameters of a component and of those inside it, by their full names."""
    found = {parameter.name: Slot(root, parameter, fanout) for parameter in root.declared()}
    for prefix, child in root.children().items():
        found = merged(found, slots(child, fanout * root.fanout()), prefix)
    return found


def merged(own: dict[str, Value], inner: dict[str, Value], prefix: str = "") -> dict[str, Value]:
    """Add a child's entries by full name. In a mixture of mixtures, that is not the plain one."""
    names = (prefix + name for name in inner)
    full = (f"emission__{name}" if name in own else name for name in names)
    return own | dict(zip(full, inner.values(), strict=True))


def set_n_states(component: Component, n_states: int) -> None:
    """Tell a component and those inside it how many states they have."""
    component.n_states_ = n_states
    for child in component.children().values():
        set_n_states(child, n_states * component.fanout())


def same_form(one: Component, other: Component) -> bool:
    """Tell whether two components have the same class and settings, starting values aside."""

    def form(value: object) -> object:
        if isinstance(value, BaseEstimator):
            settings = value.get_params(deep=False).items()
            return type(value), {k: form(v) for k, v in settings if not k.endswith("_init")}
        value = value.tolist() if isinstance(value, np.ndarray | pd.Index | pd.Series) else value
        return [*map(form, value)] if isinstance(value, list | tuple | range) else value

    return form(one) == form(other)
