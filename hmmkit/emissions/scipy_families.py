"""Reading ``scipy.stats`` families. Whatever hmmkit needs of scipy's private parts is here.

Those are the hooks that scipy documents for subclasses, and ``_shape_info``.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.stats import rv_continuous

from hmmkit.engine.arrays import Floats

# An rv_continuous or an rv_discrete, and the same with its values; scipy ships no types.
ScipyFamily: TypeAlias = Any
Frozen: TypeAlias = Any
Values: TypeAlias = Mapping[str, Floats | float]

# The families of angles, each with the place from `loc` at which its support begins.
CIRCULAR = {"vonmises": -np.pi, "wrapcauchy": 0.0}


class Range(NamedTuple):
    """The values that an argument can take."""

    low: float
    high: float
    whole: bool = False


def shape_names(family: ScipyFamily) -> list[str]:
    """Name the arguments that come before `loc`."""
    return family.shapes.replace(",", " ").split() if family.shapes else []


def ranges(family: ScipyFamily) -> dict[str, Range]:
    """Give the range of each argument. Unless a family says otherwise, its shapes are positive."""
    found = dict.fromkeys(shape_names(family), Range(0, np.inf))
    for shape in family._shape_info() if hasattr(family, "_shape_info") else ():
        whole = shape.integrality and family.name != "nbinom"  # Its size may be any number.
        found[shape.name] = Range(float(shape.endpoints[0]), float(shape.endpoints[1]), whole)
    if hasattr(family, "pmf"):
        return found | {"loc": Range(-np.inf, np.inf, True)}
    return found | {"loc": Range(-np.inf, np.inf), "scale": Range(0, np.inf)}


def values_of(frozen: Frozen) -> dict[str, Floats]:
    """Give all the arguments of a frozen distribution by name."""
    names = *shape_names(frozen.dist), "loc", "scale"
    found = dict(zip(names, frozen.args, strict=False)) | frozen.kwds
    return {name: np.asarray(values, float) for name, values in found.items()}


def is_circular(family: ScipyFamily, values: Values) -> bool:
    """Tell whether a distribution is one of angles in radians."""
    return family.name in CIRCULAR and bool(np.all(values.get("scale", 1) == 1))


def has_only_density(family: ScipyFamily) -> bool:
    """Tell whether scipy gets a family's quantiles only by integrating its density."""
    kind = type(family)
    return bool(kind._cdf is rv_continuous._cdf and kind._ppf is rv_continuous._ppf)


def standard_support(family: ScipyFamily, values: Values) -> tuple[Floats, Floats]:
    """Give the ends of the support for a `loc` of 0 and a `scale` of 1."""
    low, high = family._get_support(*(np.asarray(values[name]) for name in shape_names(family)))
    return np.asarray(low, float), np.asarray(high, float)


@np.errstate(all="ignore")
def log_densities(family: ScipyFamily, x: Floats, table: Floats, circular: bool) -> Floats:
    """Give ``logpdf`` or ``logpmf`` of shape (n_sets, n_values), several times as fast.

    `x` has no gaps. Each row of `table` is one set of shapes, `loc` and `scale`. Where that is not
    valid, the result is -inf.
    """
    function = family._logpmf if hasattr(family, "pmf") else family._logpdf
    shapes, facts = table.T[:-2], np.empty((3, len(table)))
    facts[0] = family._argcheck(*shapes) & (table[:, -1] > 0)
    # The formula of a family of angles goes on round the circle.
    facts[1], facts[2] = (-np.inf, np.inf) if circular else family._get_support(*shapes)
    out, least, most = np.empty((len(table), len(x))), x.min(initial=np.inf), x.max(initial=-np.inf)
    rows = zip(out, table[:, :-2, None], table[:, -2:].tolist(), facts.T.tolist(), strict=True)
    for found, own, (loc, scale), (valid, low, high) in rows:
        if not valid:
            found[:] = -np.inf
            continue
        z = x - loc if loc else x
        z = z / scale if scale != 1 else z
        if len(x) and low <= (least - loc) / scale and (most - loc) / scale <= high:
            np.subtract(function(z, *own), math.log(scale), out=found)
        else:
            found[:], inside = -np.inf, (low <= z) & (z <= high)
            if inside.any():
                found[inside] = function(z[inside], *own) - math.log(scale)
    if not out.max(initial=0) < np.inf:  # NaN, or a pole on the edge of the support.
        out[~(out < np.inf)] = -np.inf
    return out
