"""Starting values: a parameter ``name_`` is given as the setting ``name_init``, NaN if unknown."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from hmmkit.engine.arrays import Floats
from hmmkit.model.component import Component, settings_of
from hmmkit.model.parameter import STATE, Parameter

SUFFIX = "_init"


def starting_values(component: Component) -> dict[str, Floats | None]:
    """Give a component's own starting values by parameter, with None for those left out."""
    found = {}
    for name in settings_of(type(component)):
        if name.endswith(SUFFIX):
            values = getattr(component, name)
            found[name.removesuffix(SUFFIX)] = None if values is None else np.array(values, float)
    return found


def are_known(values: Floats | None) -> bool:
    """Tell whether starting values are there, without any gap."""
    return values is not None and not np.isnan(values).any()


def adopt(component: Component, given: Mapping[str, ArrayLike | None]) -> None:
    """Check starting values, and lay them over the parameters that a component has, if any."""
    sizes: dict[str, int] = {}
    for parameter in component.declared():
        present = getattr(component, parameter.attribute, None)
        if present is not None:
            sizes = dict(zip(parameter.axes, np.shape(present), strict=False))
        if (values := given.get(parameter.name)) is not None:
            known = np.shape(present) if present is not None else [*map(sizes.get, parameter.axes)]
            values = shaped(parameter, np.array(values, float), known)
            if present is not None and not are_known(values):
                values = parameter.range.overlay(present, values)
            implied = component.implied().get(parameter.name) if present is not None else None
            whole = parameter.domain in ("simplex", "covariance")
            parameter.check(values if whole or implied is None else values[~implied])
            setattr(component, parameter.attribute, values)
            sizes |= zip(parameter.axes, values.shape, strict=True)


def shaped(
    parameter: Parameter, values: Floats, known: "tuple[int, ...] | list[int | None]"
) -> Floats:
    """Bring values to a parameter's shape, of which some lengths are `known`.

    Axes of length 1 may be left out, and one number stands for all.
    """
    shape = list(known)
    if values.ndim == len(shape):
        shape = [found if n is None else n for n, found in zip(shape, values.shape, strict=True)]
    elif values.ndim and None in shape:
        if shape[0] is None and parameter.axes[0] == STATE:
            shape[0] = len(values)
        if None in shape:  # The first unknown axis takes what is left.
            shape[shape.index(None)] = max(values.size // math.prod(filter(None, shape)), 1)
    wanted = tuple(n or 1 for n in shape)
    if not values.ndim and parameter.domain not in ("simplex", "covariance"):
        return np.full(wanted, values)
    if [n for n in values.shape if n != 1] != [n for n in wanted if n != 1]:
        axes = ", ".join(f"n_{axis}s" for axis in parameter.axes)
        raise ValueError(
            f"{parameter.name} must have the shape ({axes}) of the model and the data, which is "
            f"{wanted}, not {values.shape}."
        )
    return values.reshape(wanted)
