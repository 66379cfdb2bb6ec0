"""Whether chains agree, and how many independent draws they are worth.

Draws have the shape (n_chains, n_draws, n_values). A value that never changes gives NaN.

References
----------
Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Rank-normalization, folding, and
localization: an improved R-hat for assessing convergence of MCMC.
"""

import numpy as np
from scipy import fft
from scipy.special import ndtri

from hmmkit.engine.arrays import Floats

_BLOCK_VALUES = 1 << 20
_MOST_R_HAT, _LEAST_SIZE = 1.05, 100


def trouble(draws: dict[str, Floats]) -> str | None:
    """Say in plain words why the draws of some parameters cannot be trusted, if they cannot."""
    found = {name: diagnose(values) for name, values in draws.items()}
    r_hat, worst = max((np.fmax.reduce(d["r_hat"], initial=1), n) for n, d in found.items())
    size, fewest = min((np.fmin.reduce(d["ess_bulk"], initial=np.inf), n) for n, d in found.items())
    if r_hat > _MOST_R_HAT:
        return (
            f"The chains disagree about {worst} (R-hat {r_hat:.2f}), so the results cannot be "
            "trusted yet. Raise n_draws, or try fewer states or stronger priors."
        )
    if size < _LEAST_SIZE:
        return (
            f"The draws of {fewest} are worth only {size:.0f} independent ones, too few for a "
            "steady interval. Raise n_draws."
        )
    return None


def diagnose(draws: Floats) -> dict[str, Floats]:
    """Give each value's ``r_hat``, ``ess_bulk`` and ``ess_tail``."""
    found = np.full((3, draws.shape[2]), np.nan)
    moving = np.flatnonzero(draws.min(axis=(0, 1)) < draws.max(axis=(0, 1)))
    for at in np.array_split(moving, 1 + draws.size // _BLOCK_VALUES):
        found[:, at] = _diagnose(np.moveaxis(draws[:, :, at], 2, 0)) if len(at) else 0
    return dict(zip(("r_hat", "ess_bulk", "ess_tail"), found, strict=True))


@np.errstate(divide="ignore", invalid="ignore")
def _diagnose(draws: Floats) -> Floats:
    half = draws.shape[2] // 2
    halves = np.concatenate((draws[:, :, :half], draws[:, :, -half:]), axis=1)
    low, middle, high = np.quantile(draws, (0.05, 0.5, 0.95), axis=(1, 2), keepdims=True)
    scores = _normal_scores(halves)
    r_hat = np.fmax(_r_hat(scores), _r_hat(_normal_scores(np.abs(halves - middle))))
    tails = np.fmin(_size(1.0 * (halves <= low)), _size(1.0 * (halves <= high)))
    return np.array([r_hat, _size(scores), tails])


def _normal_scores(draws: Floats) -> Floats:
    """Replace each draw by the normal quantile of its rank; equal ones share their mean rank."""
    flat = draws.reshape(len(draws), -1)
    n, scores = flat.shape[1], np.empty(flat.shape)
    quantiles = ndtri((np.arange(2 * n) / 2 + 5 / 8) / (n + 1 / 4))
    for row, out in zip(flat, scores, strict=True):
        _, inverse, counts = np.unique(row, return_inverse=True, return_counts=True)
        out[:] = quantiles[2 * counts.cumsum() - counts - 1][inverse]
    return scores.reshape(draws.shape)


def _variances(draws: Floats) -> tuple[Floats, Floats]:
    """Give the variance within the chains, and that of all of them together."""
    within, n = draws.var(axis=2, ddof=1).mean(axis=1), draws.shape[2]
    return within, within * (n - 1) / n + draws.mean(axis=2).var(axis=1, ddof=1)


def _r_hat(draws: Floats) -> Floats:
    within, overall = _variances(draws)
    return np.sqrt(overall / within)


def _size(draws: Floats) -> Floats:
    """Give the effective size, by Geyer's initial monotone sequence of autocorrelations."""
    (_, n_chains, n), (within, overall) = draws.shape, _variances(draws)
    spectra = fft.rfft(draws - draws.mean(axis=2, keepdims=True), 2 * n)
    covariances = fft.irfft((spectra.real**2 + spectra.imag**2).mean(axis=1))[:, :n] / n
    correlations = 1 - (within[:, None] - covariances) / overall[:, None]
    correlations[:, 0] = 1
    pairs = correlations[:, : n - 1 : 2] + correlations[:, 1::2]
    time = 2 * np.minimum.accumulate(pairs, axis=1).clip(0).sum(axis=1) - 1
    return n_chains * n / np.maximum(time, 1 / np.log10(n_chains * n))
