"""The normal-Wishart prior of a mean and a covariance, as the moments of imagined rows.

It is a dict of arrays whose first axis runs over the states, or has the length 1. The means' half
has ``"means"`` and ``"weights"``; the covariances' has stacked ``"scales"`` and ``"dofs"``.

References
----------
Gauvain and Lee (1994). Maximum a posteriori estimation for multivariate Gaussian mixture
observations of Markov chains.
Smith and Hocking (1972). Algorithm AS 53: Wishart variate generator.
"""

from typing import TYPE_CHECKING

import numpy as np

from hmmkit.emissions import covariance
from hmmkit.engine.arrays import Floats
from hmmkit.model import priors
from hmmkit.model.component import Statistics
from hmmkit.model.domains import DOMAINS

if TYPE_CHECKING:
    from hmmkit.emissions.elliptical import Elliptical

Prior = dict[str, Floats]

_STEPS_PER_VALUE = 4  # A state with fewer for each feature says little of a usual variance.


def read(owner: "Elliptical", means: Floats, variances: Floats) -> Prior:
    """Check the settings. Half of a pair is completed from the data's `means` and `variances`."""
    (n_states, n), kind, prior = owner.means_.shape, owner.covariance_type, Prior()
    centre, weight = owner.mean_prior, owner.mean_precision_prior
    if centre is not None or weight is not None:
        centre, weight = means if centre is None else centre, 1 if weight is None else weight
        centre = priors.read_prior("mean_prior", centre, n_states, (n,), (1,))
        weight = priors.read_prior("mean_precision_prior", weight, n_states, ())
        prior["means"] = centre * np.ones(n)
        prior["weights"] = priors.check_above("mean_precision_prior", weight, 0)
    n_own, size = 1 if kind == "tied" else n_states, n if kind in ("full", "tied") else 1
    if (dofs := owner.degrees_of_freedom_prior) is not None:
        dofs = priors.read_prior("degrees_of_freedom_prior", dofs, n_own, ())
        prior["dofs"] = priors.check_above("degrees_of_freedom_prior", dofs, size - 1)
    if (scale := owner.covariance_prior) is not None or dofs is not None:
        usual = covariance.from_variances(kind, variances + owner.floor_, 1, n)
        shape = {"diag": (n,), "spherical": ()}.get(kind, (n, n))
        scale = usual if scale is None else scale
        if np.isscalar(scale) and shape:
            scale = priors.read_prior("covariance_prior", scale, 1, ()) * (
                np.eye(n) if len(shape) == 2 else np.ones(n)
            )
        scales = priors.read_prior("covariance_prior", scale, n_own, shape)
        DOMAINS[owner.learns[1].domain].check("covariance_prior", scales)
        prior["scales"] = covariance.stack(kind, scales, len(scales), n)
    return prior


def complete(owner: "Elliptical", stacked: Floats, counts: Floats) -> Prior:
    """Add weak halves, in the units of a fit, where the user gave none.

    The scale is the harmonic mean of the states' covariances. That of all the data would blur
    states that are narrow and far apart, and so would a tight prior on their means.
    """
    n, size = stacked.shape[1:]
    telling = counts >= min(_STEPS_PER_VALUE * (size + 1), counts.max())
    precision = covariance.precisions(stacked)[telling].mean(axis=0)
    unit = np.outer(*[precision.diagonal() ** -0.5] * 2)
    scale = np.linalg.inv(precision * unit) * unit
    centre = counts @ owner.means_ / counts.sum()
    offsets = owner.means_ - centre
    farthest = np.einsum("kd,de,ke->k", offsets, precision, offsets).max()
    weak = {
        "means": centre[None],
        "weights": np.array([0.5 / (1 + farthest)]),
        "scales": (scale + scale.T)[None] / 2 if size > 1 else scale.diagonal().reshape(1, n, 1),
        "dofs": np.array([size + 2.0]),
    }
    return weak | (owner.prior_ or {}) | {"of_covariances": np.ones(1)}


def imagined(owner: "Elliptical", prior: Prior, origins: Floats) -> Statistics:
    """Give the prior's moments about `origins`, with its ``"dofs"`` and the ``"counts"`` of rows.

    The counts are the power of each covariance's determinant. As in hmmlearn, they are those of
    the density of the precisions, unless the prior is marked ``"of_covariances"``.
    """
    (n_states, n), kind = origins.shape, owner.covariance_type
    prior = {name: priors.for_states(values, n_states) for name, values in prior.items()}
    parts = priors.shares(owner, "covariances", n_states) / (n_states if kind == "tied" else 1)
    mass, offsets = prior.get("weights", 0) * np.ones(n_states), prior.get("means", 0) - origins
    sums, counts = mass[:, None] * offsets, np.zeros(n_states)
    full = kind in ("full", "tied")
    squares = sums[:, :, None] * (offsets[:, None] if full else offsets[:, :, None])
    if "dofs" in prior:
        jacobian = n + 1 if full else 2 if kind == "diag" else 2 / n
        power = prior["dofs"] + (jacobian if "of_covariances" in prior else -jacobian)
        counts = np.maximum(parts * power + 1, 0)
    squares += parts[:, None, None] * prior.get("scales", 0)
    dofs = parts * prior.get("dofs", 0)
    return {"mass": mass, "sums": sums, "squares": squares, "counts": counts, "dofs": dofs}


def log_density(owner: "Elliptical", prior: Prior, whiteners: Floats) -> float:
    """Give the log-likelihood of the imagined rows, up to a constant."""
    rows = imagined(owner, prior, owner.means_)
    precisions = whiteners**2 if whiteners.shape[2] == 1 else whiteners.mT @ whiteners
    log_scales = np.log(covariance.variances(whiteners)).sum(axis=1)
    return float(rows["counts"] @ log_scales - np.vdot(precisions, rows["squares"]) / 2)


def draw(
    owner: "Elliptical", prior: Statistics, stats: Statistics, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draw means and covariances, given the `imagined` moments and those of the rows."""
    kind, mass, sums = (
        owner.covariance_type,
        stats["mass"] + prior["mass"],
        stats["sums"] + prior["sums"],
    )
    shift, squares = sums / mass[:, None], stats["squares"] + prior["squares"]
    (n_states, n, size), dofs = squares.shape, stats["mass"] + prior["dofs"]
    scatter = squares - sums[:, :, None] * (shift[:, None] if size > 1 else shift[:, :, None])
    if kind == "tied":
        scatter, dofs = scatter.sum(axis=0, keepdims=True), dofs.sum(keepdims=True)
    elif owner.ties_:
        scatter, dofs = owner.pooled("covariances", scatter), owner.pooled("covariances", dofs)
    # Without the floor, a constant or collinear column would draw all steps into one state.
    floor, noise = owner.floor_, rng.standard_normal((n_states, n, 1))
    if kind == "spherical":
        scatter, dofs, floor = (
            scatter.sum(axis=1, keepdims=True),
            dofs * n,
            floor.min(keepdims=True),
        )
    sizes = dofs[:, None, None]
    if size == 1:
        scatter = np.maximum(scatter, sizes * floor[:, None])
        halves = rng.standard_gamma(sizes / 2, scatter.shape)
        stacked = priors.leaders(owner, "covariances", scatter / (2 * halves + 1e-100))
        noise *= np.sqrt(stacked)
    else:
        scatter = covariance.lift(scatter / sizes, floor) * sizes
        bartlett = np.tril(rng.standard_normal(scatter.shape), -1)
        bartlett += np.sqrt(rng.chisquare(dofs[:, None] - np.arange(n)))[:, :, None] * np.eye(n)
        roots = np.linalg.cholesky(scatter) @ np.linalg.inv(bartlett).mT
        roots = priors.leaders(owner, "covariances", roots)
        stacked, noise = roots @ roots.mT, roots @ noise
    means = owner.origins_ + shift + noise[:, :, 0] / np.sqrt(mass)[:, None]
    return means, stacked.reshape(owner.covariances_.shape)
